# shellcheck shell=bash disable=SC2034
# The recipe's settings, and its steps.

WATCH=(--save-interval-updates 800 --valid-lines 300 --log-interval 200)
RECIPE=(--preset quick --max-update 3200)

here="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
if ! command -v mnmt >/dev/null; then
    "$here/../../scripts/setup.sh"
    PATH=$here/../../.venv/bin:$PATH
fi
if [[ $corpus == download ]]; then
    corpus=$out/corpus
    "$here/download.sh" "$corpus"
fi

# prepare DATA [FLAGS]
prepare() {
    [[ -e $1/data.json ]] && return
    mnmt prepare --lang-pairs en-de,en-fr,en-cs --vocab-size 8000 --destdir "$1" \
        --trainpref "$corpus/train" --validpref "$corpus/valid" --testpref "$corpus/test" "${@:2}"
}

# train DATA SAVE_DIR FLAGS
train() {
    fairseq-train "$1" --user-dir fairseq_mnmt --save-dir "$2" "${WATCH[@]}" "${@:3}"
}
