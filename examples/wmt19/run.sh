#!/usr/bin/env bash
# Hokamp et al. (2019): four architectures on WMT19, under four evaluations. See docs/recipes.md.
# fetch.sh fills CORPUS_DIR. Further flags go to fairseq-train and override the recipe's.
# A second run goes on from the first.
set -euo pipefail

fail() { echo "error: $*" >&2; exit 1; }

if [[ $# -lt 3 || $1 == -* || $2 == -* || ! $3 =~ ^(paper|tiny)$ ]]; then
    echo "usage: $0 CORPUS_DIR OUT_DIR paper|tiny [fairseq-train flags]" >&2
    exit 2
fi
corpus=$1 out=$2/$3 scale=$3
shift 3
here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"

if [[ $scale == paper ]]; then
    pieces=32000
    size=(--model-size base --max-tokens 2048 --max-update 100000 --warmup-updates 4000)
    search=(--beam 5)
else
    pieces=1000
    size=(--model-size tiny --max-tokens 256 --max-update 20 --warmup-updates 10 --valid-lines 2)
    search=(--beam 1 --limit 2)
fi

command -v mnmt >/dev/null || fail "mnmt is not on PATH. Run scripts/setup.sh and activate .venv."
# These would otherwise be missed only after training. `mnmt prepare` checks the rest.
for table in "$corpus"/all_talks_{dev,test}.tsv; do
    [[ -e $table ]] || fail "$table does not exist. Run $here/fetch.sh first."
done

mkdir -p "$out"
ln -sfn "$(cd "$corpus" && pwd)" "$out/corpus"
[[ -e $out/corpora.yaml ]] || cp "$here/corpora.yaml" "$out"
if [[ ! -e $out/data/data.json ]]; then
    mnmt prepare --corpus-list "$out/corpora.yaml" --vocab-size $pieces --destdir "$out/data"
fi

models=()
for scheme in prepend emb dec attn; do
    # Workers times --update-freq must be 8, however many GPUs there are.
    fairseq-train "$out/data" --user-dir fairseq_mnmt --preset paper --save-dir "$out/$scheme" \
        --arch mnmt_$scheme "${size[@]}" --distributed-world-size 1 --update-freq 8 \
        --optimizer adam --adam-betas '(0.9, 0.98)' --adam-eps 1e-9 \
        --lr 0.0007 --lr-scheduler inverse_sqrt --dropout 0.1 --label-smoothing 0.1 \
        --save-interval-updates 2000 --keep-interval-updates 1 "$@"
    models+=("$scheme=$out/$scheme/checkpoint_last.pt")
done

# No prefix finds these two by their own names.
ln -sf corpus/dev/euelections_dev2019.fr-de.tgt.de "$out/euelections_dev2019.de"
ln -sf corpus/dev/euelections_dev2019.fr-de.src.fr "$out/euelections_dev2019.fr"
# A round trip starts from the first set with its language, so German's is newstest2018.
sets=()
for name in corpus/dev/{newstest2018-en{cs,de,fi,ru,tr,zh},newsdev2019-en{gu,kk,lt}} \
    euelections_dev2019; do
    sets+=(--testpref "$out/$name")
done

mnmt evaluate "${models[@]}" "${sets[@]}" "${search[@]}" --destdir "$out/report" \
    --ted "$corpus/all_talks_dev.tsv" --ted "$corpus/all_talks_test.tsv" \
    --evaluations supervised,zero-shot,round-trip,parallel-pivot --unrestricted-langid
