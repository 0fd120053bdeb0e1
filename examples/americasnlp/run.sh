#!/usr/bin/env bash
# Trains one model for an hour on AmericasNLP 2021 (Mager et al.), and scores all 90 directions.
# The text is at https://github.com/AmericasNLP/americasnlp2021. CORPUS_DIR holds it as
#   train.es-aym.es with train.es-aym.aym, and so on for each pair; the same for dev;
#   test.es, test.aym and so on; and mono.aym for each language that has such text.
# dev is only validated on. A folder in CORPUS_DIR that has es-aym.txt and so on is another system's
# output, and joins the report.
# Further flags go to fairseq-train and override the recipe's. A second run goes on from the first.
set -euo pipefail

if [[ $# -lt 2 || ! -d $1 || $2 == -* ]]; then
    echo "usage: $0 CORPUS_DIR OUT_DIR [fairseq-train flags]" >&2
    [[ $# -lt 2 || -d $1 ]] || echo "error: $1 is not a folder." >&2
    exit 2
fi
corpus=$1 out=$2
shift 2
here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
if ! command -v mnmt >/dev/null; then
    "$here/../../scripts/setup.sh"
    PATH=$here/../../.venv/bin:$PATH
fi

pairs=es-aym,es-bzd,es-cni,es-gn,es-hch,es-nah,es-oto,es-shp,es-tar
systems=("ours=$out/model")
for file in "$corpus"/*/es-aym.txt; do
    [[ ! -e $file ]] || systems+=("${file%/*}")
done

[[ -e $out/data/data.json ]] || mnmt prepare --lang-pairs $pairs --destdir "$out/data" \
    --trainpref "$corpus/train" --validpref "$corpus/dev" --testpref "$corpus/test" \
    --monopref "$corpus/mono"
fairseq-train "$out/data" --user-dir fairseq_mnmt --stop-time-hours 1 --save-dir "$out/model" "$@"
mnmt evaluate "${systems[@]}" --testpref "$corpus/test" --destdir "$out/report"
