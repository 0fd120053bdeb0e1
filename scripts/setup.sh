#!/usr/bin/env bash
# Builds .venv in the checkout, or brings it up to date. Does nothing if nothing has changed.
# PYTHON=python3.13 chooses the Python, and replaces a .venv that has another.
set -euo pipefail
trap 'exit 130' INT # pip ends on Ctrl-C as it does on a failure, after which this may carry on.
[[ ${PYTHON:-} != [!/]*/* ]] || PYTHON=$PWD/$PYTHON
cd "$(dirname "${BASH_SOURCE[0]}")/.."

python_versions=(3.14 3.13 3.12 3.11) # These two are as in pyproject.toml.
fairseq_version=0.12.2
torch_version=2.13.0
needed="Python ${python_versions[*]: -1} to ${python_versions[0]} is needed"
python=.venv/bin/python
log=.venv/setup.log
stamp=.venv/setup.stamp

say() { echo "$*" >&2; }
fail() { say "error: $*"; exit 1; }

# An editable install sees changes to every file but these.
installed_from() { pwd -P; cat pyproject.toml setup.py scripts/setup.sh fairseq_mnmt/tasks/startup_hook.py; }

minor_version() { [[ "$("$1" --version 2>/dev/null)" =~ ^Python\ ([0-9]+\.[0-9]+) ]] && echo "${BASH_REMATCH[1]}"; }
is_supported() { [[ " ${python_versions[*]} " == *" $(minor_version "$1") "* ]]; }
has_venv_module() { "$1" -c 'import ensurepip, venv' 2>/dev/null; }
build_of() { "$1" -c 'import sys; print(sys.version)' 2>/dev/null; }

# Some of these do not run: pyenv has a shim for every version, selected or not.
pythons() {
    local version
    if [[ -n ${PYTHON:-} ]]; then
        type -ap "$PYTHON" || true
        if command -v pyenv >/dev/null; then pyenv whence --path "$PYTHON" || true; fi
        return
    fi
    type -ap python3 python "${python_versions[@]/#/python}" || true
    for version in "${python_versions[@]}"; do
        if command -v pyenv >/dev/null; then pyenv whence --path "python$version" || true; fi
        if command -v uv >/dev/null; then uv python find --system "$version" || true; fi
    done
} 2>/dev/null

find_python() {
    local candidate
    local problem="$needed, and none was found. Install one, for instance with \
'uv python install ${python_versions[0]}' or 'pyenv install ${python_versions[0]}'."
    [[ -z ${PYTHON:-} ]] || problem="$needed, and PYTHON=$PYTHON is another version or does not run."
    while IFS= read -r candidate; do
        if ! is_supported "$candidate"; then
            continue
        elif has_venv_module "$candidate"; then
            echo "$candidate"
            return
        fi
        problem="$candidate lacks its venv module. On Debian or Ubuntu, run \
'apt install python$(minor_version "$candidate")-venv'."
    done <<<"$(pythons)"
    fail "$problem"
}

# False if creating it was interrupted, if its Python is gone, or if the checkout was moved or
# copied: an environment's commands hold its absolute path.
venv_works() {
    # shellcheck source=/dev/null
    [[ -f .venv/bin/activate && "$(. .venv/bin/activate && echo "$VIRTUAL_ENV")" -ef .venv ]] &&
        "$python" -c '' 2>/dev/null
}

create_venv() {
    if [[ ! -f .venv/pyvenv.cfg && -e .venv && -n "$(find -H .venv -type f)" ]]; then
        fail "$PWD/.venv is not a virtual environment. Move it away and run this again."
    fi
    say "Creating .venv with $1"
    "$1" -m venv --clear .venv
}

choose_venv() {
    local base
    if [[ -z ${PYTHON:-} ]] && venv_works; then return; fi
    base="$(find_python)"
    if venv_works; then
        [[ "$(build_of "$base")" != "$(build_of "$python")" ]] || return 0
        say "Replacing .venv, whose $("$python" --version) is not the one that PYTHON names."
    elif [[ -f .venv/pyvenv.cfg ]]; then
        say "Replacing .venv, which is unfinished, broken or has been moved."
    fi
    create_venv "$base"
}

# pip writes INSTALLER last, yet would take a package without one for installed.
forget_half_installed_packages() {
    local package
    for package in .venv/lib/python*/site-packages/*.dist-info; do
        [[ -f "$package/INSTALLER" ]] || rm -rf "$package"
    done
}

logged() {
    "$@" >>"$log" 2>&1 && return
    tail -n 20 "$log" >&2
    fail "Setting up failed. The whole log is $PWD/$log. Mend the cause and run this again."
}

# Only a build can tell whether there is a compiler that works, and Python's headers. pip's cache is
# left out: it would give a wheel without extensions to every later install, by any Python.
install_fairseq() {
    local install=("$python" -m pip install --no-deps --no-cache-dir "fairseq==$fairseq_version")
    say "Installing fairseq $fairseq_version. Compiling its extensions takes a few minutes."
    "${install[@]}" >>"$log" 2>&1 && return
    logged env READTHEDOCS=1 "${install[@]}" # fairseq's own switch for a build in pure Python.
    say "fairseq is installed without its extensions, which did not compile. Only its own tasks and \
the benchmark need them; 'mnmt doctor' says how to add them."
}

install_packages() {
    rm -f "$stamp" "$log"
    forget_half_installed_packages
    "$python" -m pip --version >/dev/null 2>&1 || logged "$python" -m ensurepip
    logged "$python" -m pip install 'pip<24.1' # Later ones refuse omegaconf 2.0, which fairseq needs.
    say "Installing torch $torch_version. pip's output goes to $log."
    logged "$python" -m pip install "torch==$torch_version"
    install_fairseq
    say "Installing fairseq_mnmt and what it needs."
    logged "$python" -m pip install "torch==$torch_version" --editable '.[dev]'
    installed_from >"$stamp"
}

choose_venv
is_supported "$python" ||
    fail "$needed, and $PWD/.venv has $("$python" --version). Remove it and run this again."
installed_from | cmp -s - "$stamp" || install_packages
