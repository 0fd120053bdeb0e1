# shellcheck shell=bash
# What iwslt15.sh and iwslt17.sh share: their arguments, and the settings of Platanios et al. (2018).

fail() { echo "error: $*" >&2; exit 1; }

if [[ $# -lt 3 || $1 == -* || $2 == -* || ! $3 =~ ^(paper|tiny)$ ]]; then
    echo "usage: $0 CORPUS_DIR OUT_DIR paper|tiny [fairseq-train flags]" >&2
    exit 2
fi
recipe=$(basename "$0" .sh)
corpus=$1 out=$2/$recipe-$3 scale=$3
shift 3

if [[ $scale == paper ]]; then
    pieces=32000
    size=(--model-size base --batch-size 128 --max-update 1000000 "$@")
    search=(--beam 10)
else
    pieces=1000
    size=(--model-size tiny --batch-size 8 --max-update 20 --valid-lines 2 "$@")
    search=(--beam 2 --limit 2)
fi

command -v mnmt >/dev/null || fail "mnmt is not on PATH. Run scripts/setup.sh and activate .venv."
[[ -d $corpus ]] || fail "$corpus is not a folder. The top of $0 says what CORPUS_DIR must hold."
mkdir -p "$out"
ln -sfn "$(cd "$corpus" && pwd)" "$out/corpus"
cp "$(dirname "$0")/$recipe.yaml" "$out/corpora.yaml"

# The next three work in the folder $run.

prepare() {
    [[ -e $run/data/data.json ]] && return
    mnmt prepare --corpus-list "$out/corpora.yaml" --vocab-size $pieces --max-length 300 \
        --destdir "$run/data" "$@"
}

# train NAME FLAGS
train() {
    fairseq-train "$run/data" --user-dir fairseq_mnmt --preset paper --save-dir "$run/$1" "${@:2}" \
        --backbone lstm --dropout 0.2 --label-smoothing 0.1 --sampling-policy uniform \
        --optimizer adam --lr 0.001 --lr-scheduler fixed --distributed-world-size 1 \
        --best-checkpoint-metric bleu --save-interval-updates 1000 --patience 20 \
        --keep-interval-updates 1 "${size[@]}"
}

# A model's folder stands for its best checkpoint.
evaluate() {
    mnmt evaluate "$@" "${search[@]}" --wu-penalty --lenpen 0.6 --destdir "$run/report"
}

# One model for each direction of the pairs.
train_pairwise() {
    local pair direction
    for pair in "$@"; do
        for direction in "$pair" "${pair#*-}-${pair%-*}"; do
            train "pairwise/$direction" --arch mnmt_prepend --directions "$direction"
        done
    done
}
