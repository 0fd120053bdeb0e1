#!/usr/bin/env bash
# Sets up .venv, then checks style, types and the import order, and runs the tests.
# --quick leaves out the slow tests. Other arguments go to pytest, which runs in the checkout's root.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

[[ ${1:-} != --quick ]] || set -- -m "not slow" "${@:2}"

"$root/scripts/setup.sh"
cd "$root"
PATH="$PWD/.venv/bin:$PATH"

ruff check
ruff format --check
mypy
lint-imports
# The tests start many processes, which under PYTHONDONTWRITEBYTECODE would each compile the source.
python -m compileall -q fairseq_mnmt
# Tiny models gain nothing from threads.
OMP_NUM_THREADS=1 exec pytest --numprocesses 2 --dist loadfile "$@"
