#!/usr/bin/env bash
# Trains one model on Multi30k's en-de, en-fr and en-cs, and scores all 12 directions.
# CORPUS_DIR holds train.en, valid.en, test.en and so on; the word `download` fetches them.
# Further flags go to fairseq-train and override the recipe's. A second run goes on from the first.
set -euo pipefail

if [[ $# -lt 2 || $1 == -* || $2 == -* ]]; then
    echo "usage: $0 CORPUS_DIR|download OUT_DIR [fairseq-train flags]" >&2
    exit 2
fi
corpus=$1 out=$2
shift 2
here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
if ! command -v mnmt >/dev/null; then
    "$here/../../scripts/setup.sh"
    PATH=$here/../../.venv/bin:$PATH
fi
if [[ $corpus == download ]]; then
    corpus=$out/corpus
    "$here/download.sh" "$corpus"
fi

[[ -e $out/data/data.json ]] || mnmt prepare --lang-pairs en-de,en-fr,en-cs --destdir "$out/data" \
    --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$corpus/test"
fairseq-train "$out/data" --user-dir fairseq_mnmt --max-update 2400 --save-dir "$out/model" "$@"
mnmt evaluate "$out/model" --testpref "$corpus/test" --destdir "$out/report"
