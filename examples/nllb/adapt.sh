#!/usr/bin/env bash
# Adapts NLLB-200 or M2M-100 to one of its small languages in three ways, and scores them beside the
# model as it was. CORPUS_DIR holds train, valid and test in English and LANG. See docs/pretrained.md.
# Further flags go to every fairseq-train. A second run goes on from the first.
set -euo pipefail

if [[ $# -lt 4 || ! -d $2 || $4 == -* ]]; then
    echo "usage: $0 MODEL CORPUS_DIR LANG OUT_DIR [fairseq-train flags]" >&2
    echo "MODEL is a folder, or a name such as facebook/nllb-200-distilled-600M." >&2
    [[ $# -lt 4 || -d $2 ]] || echo "error: $2 is not a folder." >&2
    exit 2
fi
model=$1 corpus=$2 language=$3 out=$4
shift 4
extra=("$@")

mkdir -p "$out"
[[ -e $out/base.pt ]] || mnmt import "$model" --languages "en,$language" --output "$out/base.pt"
[[ -e $out/data/data.json ]] || mnmt prepare --vocab-from "$out/base.pt" \
    --lang-pairs "en:$language" --trainpref "$corpus/train" --validpref "$corpus/valid" \
    --destdir "$out/data"

systems=("base=$out/base.pt")
# adapt NAME FLAGS
adapt() {
    fairseq-train "$out/data" --user-dir fairseq_mnmt --preset finetune \
        --finetune-from-model "$out/base.pt" --max-update 2000 --save-dir "$out/$1" \
        "${@:2}" "${extra[@]}"
    systems+=("$1=$out/$1")
}
# These two train only what LANG owns, so only the direction into it can change.
OWN_PARTS=(--private-rank 16 --train-only "$language" --directions "en:$language" --lr 0.001)
adapt attn --arch mnmt_attn "${OWN_PARTS[@]}"
adapt dec --arch mnmt_dec "${OWN_PARTS[@]}"
adapt shared

mnmt evaluate "${systems[@]}" --testpref "$corpus/test" --destdir "$out/report" \
    --evaluations supervised,zero-shot --table "en:$language,$language:en"
