#!/usr/bin/env bash
# Copies Multi30k with each pair on its own third of the lines, so that no English sentence links
# two other languages. Give the copy to a study as its --corpus.
set -euo pipefail

if [[ $# -ne 2 || ! -d $1 ]]; then
    echo "usage: $0 CORPUS_DIR NEW_DIR" >&2
    exit 2
fi
mkdir -p "$2"
cp "$1"/valid.* "$1"/test.* "$2"
remainder=0
for language in de fr cs; do
    for side in en "$language"; do
        awk "NR % 3 == $remainder" <"$1/train.$side" >"$2/train.en-$language.$side"
    done
    remainder=$((remainder + 1))
done
