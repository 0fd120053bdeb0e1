"""scripts/setup.sh with real virtual environments, whose pip only records what it is asked."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
FILES = [
    "pyproject.toml",
    "setup.py",
    "scripts/setup.sh",
    "fairseq_mnmt/tasks/startup_hook.py",
]
TOOLS = ["bash", "basename", "cat", "cmp", "cp", "dirname", "env", "find", "rm", "tail", "uname"]
FAIRSEQ = "install --no-deps --no-cache-dir fairseq==0.12.2"
INSTALLS = [
    "install pip<24.1",
    "install torch==2.13.0",
    FAIRSEQ,
    "install torch==2.13.0 --editable .[dev]",
]
RECORDING_PIP = """
import os, pathlib, shutil, sys
if sys.argv[1] == "install":
    if pathlib.Path("offline").exists():
        sys.exit("No route to the index")
    is_pure = "READTHEDOCS" in os.environ
    if "fairseq==0.12.2" in sys.argv and not (is_pure or shutil.which("g++")):
        sys.exit("No such file or directory: 'g++'")
    print(*["pure"] * is_pure, *sys.argv[1:], file=open("installs", "a"))
"""


class Machine:
    """A checkout, and a PATH that holds only what a test puts there."""

    def __init__(self, folder):
        self.checkout, self.bin = folder / "a clone", folder / "bin"
        for name in FILES:
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.checkout / name)
        self.bin.mkdir()
        for tool in TOOLS:
            (self.bin / tool).symlink_to(shutil.which(tool))
        (folder / "pip.py").write_text(RECORDING_PIP)
        python, pip = shlex.quote(sys.executable), shlex.quote(str(folder / "pip.py"))
        self.add_command("g++", "")
        self.add_command(
            "python3",
            f'[[ $2 == venv ]] || exec {python} "$@"\n'
            f'{python} "$@" --without-pip && cp {pip} .venv/lib/python*/site-packages',
        )

    def add_command(self, name, body):
        (self.bin / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (self.bin / name).chmod(0o755)

    def add_other_python(self, name):
        """One that claims to be another build, and marks the environments that it makes."""
        self.add_command(
            name,
            "[[ $2 != *sys.version* ]] || { echo another build; exit; }\n"
            'python3 "$@" && if [[ $2 == venv ]]; then : > .venv/other; fi',
        )

    def run(self, **variables):
        script, env = self.checkout / "scripts/setup.sh", {"PATH": str(self.bin), **variables}
        return subprocess.run([script], cwd=self.bin, env=env, capture_output=True, text=True)

    def installs(self, **variables):
        """Run the script, and return what it asked pip to install."""
        record = self.checkout / "installs"
        record.write_text("")
        done = self.run(**variables)
        assert done.returncode == 0, done.stderr
        return record.read_text().splitlines()

    def error(self, **variables):
        done = self.run(**variables)
        assert done.returncode == 1
        return done.stderr


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_installs_once_and_again_when_dependencies_change(machine):
    assert machine.installs() == INSTALLS
    assert machine.installs() == []
    users_file = machine.checkout / ".venv/kept"
    users_file.touch()
    with (machine.checkout / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    assert machine.installs() == INSTALLS
    assert users_file.exists()


def test_passes_over_a_shim_that_does_not_run(machine):
    (machine.bin / "python3").rename(machine.bin / "python3.12")
    machine.add_command("python3", "echo 'pyenv: python3: command not found' >&2; exit 127")
    assert machine.installs() == INSTALLS


@pytest.mark.parametrize("python", ["", "python3.13"])
def test_finds_a_pyenv_version_that_is_not_selected(machine, python):
    hidden = (machine.bin / "python3").rename(machine.bin / "hidden")
    machine.add_command("pyenv", f"echo {shlex.quote(str(hidden))}")
    assert machine.installs(PYTHON=python) == INSTALLS


def test_takes_the_default_python_before_a_newer_one(machine):
    machine.add_other_python("python3.14")
    assert machine.installs() == INSTALLS
    assert not (machine.checkout / ".venv/other").exists()


@pytest.mark.parametrize("python", ["python3.13", "./python3.13"])
def test_a_chosen_python_replaces_only_the_environment_of_another(machine, python):
    machine.add_other_python("python3.13")
    machine.installs()
    assert machine.installs(PYTHON="python3") == []
    assert machine.installs(PYTHON=python) == INSTALLS
    assert machine.installs() == []
    assert (machine.checkout / ".venv/other").exists()


def test_a_chosen_python_that_will_not_do_leaves_the_environment(machine):
    machine.add_command("python3.10", "echo Python 3.10.13")
    machine.installs()
    for python in ("python3.10", "missing", "/no/such/python"):
        assert f"PYTHON={python} is another version or does not run" in machine.error(PYTHON=python)
    assert machine.installs() == []


@pytest.mark.parametrize(
    ("python", "advice"),
    [
        ("echo Python 3.10.13", "Python 3.11 to 3.14 is needed"),
        ("echo Python 3.15.0", "Python 3.11 to 3.14 is needed"),
        ("echo Python 3.1.5", "Python 3.11 to 3.14 is needed"),
        ("[[ $1 == --version ]] && echo Python 3.12.3", "apt install python3.12-venv"),
    ],
)
def test_says_what_is_wrong_with_python(machine, python, advice):
    machine.add_command("python3", python)
    assert advice in machine.error()
    assert not (machine.checkout / ".venv").exists()


def test_installs_fairseq_without_extensions_if_they_do_not_compile(machine):
    (machine.bin / "g++").unlink()
    done = machine.run()
    assert done.returncode == 0
    assert "without its extensions" in done.stderr
    installs = (machine.checkout / "installs").read_text().splitlines()
    assert installs == [f"pure {line}" if line == FAIRSEQ else line for line in INSTALLS]


def test_carries_on_after_an_interrupted_install(machine):
    (machine.checkout / "offline").touch()
    assert "No route to the index" in machine.error()
    (machine.checkout / "offline").unlink()
    (site,) = machine.checkout.glob(".venv/lib/python*/site-packages")
    for name in ("half-1.dist-info/METADATA", "whole-1.dist-info/INSTALLER"):
        (site / name).parent.mkdir()
        (site / name).touch()
    assert machine.installs() == INSTALLS
    assert [path.name for path in site.glob("*.dist-info")] == ["whole-1.dist-info"]


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_rebuilds_in_a_checkout_that_was_moved_or_copied(machine, tmp_path, relocate):
    machine.installs()
    machine.checkout = Path(relocate(machine.checkout, tmp_path / "elsewhere"))
    assert machine.installs() == INSTALLS
    assert "elsewhere" in (machine.checkout / ".venv/bin/activate").read_text()


def test_never_clears_a_folder_that_is_no_virtual_environment(machine):
    users_file = machine.checkout / ".venv/notes"
    users_file.parent.mkdir()
    users_file.touch()
    assert "is not a virtual environment" in machine.error()
    assert users_file.exists()
