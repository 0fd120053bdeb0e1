#!/usr/bin/env bash
# Runs one comparison on Multi30k, and leaves its models and report under OUT_DIR/STUDY.
# Further flags go to every fairseq-train. A second run goes on from the first.
set -euo pipefail

studies='pivot|thirds|remedies|plain|autoencoding|baselines|generator'
if [[ $# -lt 3 || $1 == -* || $2 == -* || ! $3 =~ ^($studies)$ ]]; then
    echo "usage: $0 CORPUS_DIR|download OUT_DIR $studies [fairseq-train flags]" >&2
    exit 2
fi
corpus=$1 out=$2 study=$3
shift 3
extra=("$@")
# shellcheck source=examples/multi30k/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

ARCHS=(prepend emb attn dec cpg)
AUTOENCODE=(--autoencode 0.15 --autoencode-noise 0.2)
data=$out/data folder=$out/$study checkpoint=checkpoint_last.pt systems=()

# system NAME FLAGS
system() {
    train "$data" "$folder/$1" "${@:2}" "${extra[@]}"
    systems+=("$1=$folder/$1/$checkpoint")
}

report() {
    mnmt evaluate "${systems[@]}" --testpref "$corpus/test" --destdir "$folder/report"
    systems=()
}

# With no synthetic pairs to make, the plain model gets through a quarter more updates in the time.
pivot() {
    system recipe --arch mnmt_prepend "${REMEDIES[@]}"
    system plain --arch mnmt_prepend --restrict-output --max-update $((UPDATES * 5 / 4))
    report
}

# Each pair gets its own third of the lines, so no English sentence links two other languages.
thirds() {
    local remainder=0 language side
    mkdir -p "$folder/text"
    for language in de fr cs; do
        for side in en "$language"; do
            awk "NR % 3 == $remainder" "$corpus/train.$side" >"$folder/text/train.en-$language.$side"
        done
        remainder=$((remainder + 1))
    done
    data=$folder/data
    prepare "$data" --trainpref "$folder/text/train"
    pivot
}

# every_arch FLAGS
every_arch() {
    local arch
    for arch in "${ARCHS[@]}"; do
        system "$arch" --arch "mnmt_$arch" "$@"
    done
    report
}

remedies() { every_arch "${REMEDIES[@]}"; }
plain() { every_arch; }
autoencoding() { every_arch "${AUTOENCODE[@]}"; }

# CPG beside a model for each direction and a universal one, on less and less parallel text.
baselines() {
    local fraction direction arch
    local early=(--best-checkpoint-metric bleu --save-interval-updates 100 --patience 3)
    checkpoint=checkpoint_best.pt
    for fraction in 1 0.1 0.01; do
        folder=$out/$study/parallel-$fraction
        data=$folder/data
        prepare "$data" --keep-fraction "$fraction"
        for direction in en-de de-en en-fr fr-en en-cs cs-en; do
            train "$data" "$folder/pairwise/$direction" --arch mnmt_prepend \
                --directions "$direction" "${early[@]}" "${extra[@]}"
        done
        for arch in prepend cpg; do
            system "$arch" --arch "mnmt_$arch" "${early[@]}"
            system "$arch-autoencoding" --arch "mnmt_$arch" "${AUTOENCODE[@]}" "${early[@]}"
        done
        systems+=("pairwise=$folder/pairwise")
        report
    done
}

# The size M of a language vector, the rank M' of controlled sharing, and the paper's backbone.
generator() {
    local size rank
    for size in 2 8 32; do
        system "m$size" --arch mnmt_cpg --language-dim "$size"
    done
    for rank in 1 2 4; do
        system "m8-rank$rank" --arch mnmt_cpg --generator-rank "$rank"
    done
    system lstm --arch mnmt_cpg --backbone lstm
    report
}

[[ $study =~ ^(thirds|baselines)$ ]] || prepare "$data"
"$study"
