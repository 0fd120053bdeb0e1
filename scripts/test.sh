#!/usr/bin/env bash
# Sets up .venv, then checks style, types and the import order, and runs the tests.
# --quick leaves out the slow tests. Other arguments go to pytest, which runs in the checkout's root.
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

[[ ${1:-} != --quick ]] || set -- -m "not slow" "${@:2}"

"$root/scripts/setup.sh"
cd "$root"
PATH="$PWD/.venv/bin:$PATH"

# The tests start many processes, which under PYTHONDONTWRITEBYTECODE would each compile the source.
python -m compileall -q -j 0 fairseq_mnmt tests/helpers
ruff check
ruff format --check
lint-imports

# mypy would leave a core idle, so it runs beside the tests, and reports after them.
types="$(mktemp)"
mypy >"$types" 2>&1 &
mypy=$!
trap 'kill $(jobs -pr) 2>/dev/null || true; rm -f "$types"' EXIT
status=0
# Tiny models gain nothing from threads. tests/conftest.py orders the files.
OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@" || status=$?
wait $mypy || status=1
cat "$types"
exit $status
