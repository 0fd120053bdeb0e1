# shellcheck shell=bash disable=SC2034
# What the recipe and the comparisons share: the recipe's settings, and its steps.

ARCHS=(prepend emb attn dec cpg)

WATCH=(--save-interval-updates 800 --valid-lines 300 --log-interval 200)
RECIPE=(--preset quick --max-update 3200)

# The studies of the papers' methods take about as long. Their settings were chosen on the
# validation set, as the preset's were.
UPDATES=2400
BASE=(
    --preset paper --model-size tiny --dropout 0
    --max-tokens 1024 --update-freq 2 --max-update "$UPDATES"
    --optimizer mnmt_muon --lr 0.009 --momentum 0.85 --weight-decay 0.05
    --warmup-updates 50 --decay-fraction 0.7
)
# Auto-encoding teaches the model to heed the target language. After a third of the run it
# translates well enough for back-translation to take over.
REMEDIES=(
    --restrict-output --autoencode 0.15 --autoencode-noise 0.2 --autoencode-end 0.3333
    --back-translate 0.45 --synthetic-start 0.3333
)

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
