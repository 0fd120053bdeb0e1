#!/usr/bin/env bash
# A bundle's check_gpu.sh. It installs the bundle in a temporary environment, which borrows torch
# from $PYTHON (default: python3), and checks and times the GPU there. Try --help.
set -euo pipefail
bundle="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
python=${PYTHON:-python3}
fail() { echo "error: $*" >&2; exit 2; }

archives=("$bundle"/packages-*.tar.xz)
[[ -f ${archives[0]} ]] || fail "$bundle is no bundle. Make one with scripts/check_gpu.sh --bundle DIR."
wanted="$(basename "${archives[0]}" | cut -d- -f2) on Linux x86_64"
version=$("$python" -c 'import sys; print(*sys.version_info[:2], sep=".")')
[[ "$version on $(uname -sm)" == "$wanted" ]] ||
    fail "This bundle is for Python $wanted, and $python is $version on $(uname -sm). Set PYTHON," \
        "or make the bundle with --python-version $version."
"$python" -c 'import importlib.util as u; raise SystemExit(not u.find_spec("torch"))' ||
    fail "$python has no torch. Set PYTHON to one that has."

environment=$(mktemp -d)
trap 'rm -rf "$environment"' EXIT
site=$environment/lib/python$version/site-packages
"$python" -m venv --without-pip "$environment"
"$python" -W ignore -m tarfile --extract "${archives[0]}" "$site"
"$python" -m zipfile --extract "$bundle"/fairseq_mnmt-*.whl "$site"
cp -R "$bundle/benchmarks" "$environment"
# --system-site-packages would miss a torch that is itself in a virtual environment.
"$python" -P -c 'import sys; print(f"import site; list(map(site.addsitedir, {sys.path!a}))")' \
    >"$site/machine.pth"
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
"$environment/bin/python" "$environment/benchmarks/check_gpu.py" "$@"
