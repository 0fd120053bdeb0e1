#!/usr/bin/env bash
# Checks and times training and decoding on this machine's GPU. It needs no data and no network.
# Usage: scripts/check_gpu.sh [--device cuda|cpu] [--destdir DIR] [--archs LIST] [--help]
#        scripts/check_gpu.sh --bundle DIR [--python-version 3.12]   packs it for another machine
set -euo pipefail
root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"

python=python # of the environment that is active, if the project is installed there
if ! command -v mnmt >/dev/null; then
    "$root/scripts/setup.sh"
    python=$root/.venv/bin/python
fi
program=check_gpu.py
[[ " $* " != *" --bundle"[\ =]* ]] || program=bundle.py
exec "$python" "$root/scripts/benchmarks/$program" "$@"
