import sys
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path

import pytest

from fairseq_mnmt.cli import doctor
from fairseq_mnmt.cli.doctor import NOTE, OK, PROBLEM
from fairseq_mnmt.cli.main import main

pytestmark = pytest.mark.slow


def pretend_installed(monkeypatch, **versions):
    real = doctor._installed_version
    monkeypatch.setattr(doctor, "_installed_version", lambda name: versions.get(name, real(name)))


def test_this_installation_is_healthy(capsys):
    assert main(["doctor"]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    healthy = {row[1] for row in rows if row[0] == "ok"}
    assert healthy >= {"Python", "libraries", "hook", "CPU", "torch", "fairseq"}
    is_compiled = find_spec("fairseq.data.data_utils_fast") is not None
    assert rows[-1 if is_compiled else -2][:2] == ["ok" if is_compiled else "note", "extensions"]


@pytest.mark.parametrize(
    ("version", "health"),
    [("23.3.2", "ok"), ("24.0", "ok"), ("24.1", "note"), ("24.1b1", "note"), ("26.0.1", "note")],
)
def test_pip_from_24_1_gets_a_note(monkeypatch, version, health):
    pretend_installed(monkeypatch, pip=version)
    finding = doctor.check_pip()
    assert finding.health == health
    assert ("'pip<24.1'" in finding.remedy) == (health == "note")


def test_a_library_that_is_too_old_comes_with_the_command_that_mends_it(monkeypatch):
    pretend_installed(monkeypatch, sacrebleu="1.5.1", pip="25.0")
    finding = doctor.check_libraries()
    assert finding.health == PROBLEM
    assert "found 1.5.1" in finding.detail
    older_pip, install = finding.remedy.split(" && ")
    assert older_pip.endswith("'pip<24.1'") and "pip install 'sacrebleu" in install


def test_without_pip_fairseq_comes_by_an_older_pip_and_not_by_uv(monkeypatch):
    pretend_installed(monkeypatch, fairseq=None, pip=None)
    older_pip, install = doctor.check_libraries().remedy.split(" && ")
    assert older_pip.startswith("uv pip install") and older_pip.endswith("'pip<24.1'")
    assert install.endswith(" -m pip install fairseq==0.12.2")


def test_a_hook_from_another_version(monkeypatch):
    monkeypatch.setitem(sys.modules, "_fairseq_mnmt_hook", doctor)
    assert "another version" in doctor.check_hook().detail


@pytest.mark.parametrize(
    ("limit", "version"), [("_OLDEST_PYTHON", (4, 0)), ("_NEWEST_PYTHON", (3, 1))]
)
def test_an_unsupported_python(monkeypatch, limit, version):
    monkeypatch.setattr(doctor, limit, version)
    assert doctor.check_python().health == PROBLEM


@pytest.mark.parametrize("is_compiled", [True, False])
def test_says_which_kind_of_fairseq_and_mends_it_in_kind(tmp_path, monkeypatch, is_compiled):
    (tmp_path / "fairseq").mkdir()
    (tmp_path / "fairseq/__init__.py").touch()
    if is_compiled:
        (tmp_path / f"fairseq/libbleu{EXTENSION_SUFFIXES[0]}").touch()
    monkeypatch.syspath_prepend(tmp_path)
    finding = doctor.check_extensions()
    assert finding.health == (OK if is_compiled else NOTE)
    assert finding.remedy.endswith("--no-cache-dir fairseq==0.12.2") != is_compiled
    assert "READTHEDOCS" not in finding.remedy

    monkeypatch.setattr(doctor, "_TRY_FAIRSEQ", "raise ImportError")
    assert ("READTHEDOCS=1 " in doctor.check_fairseq().remedy) != is_compiled


@pytest.mark.parametrize(
    ("module", "detail"),
    [
        ("raise ImportError('undefined symbol')", "ImportError: undefined symbol"),
        ("import os; os.kill(os.getpid(), 9)", "Python crashed with status -9"),
    ],
)
@pytest.mark.parametrize("name", ["torch", "fairseq"])
def test_a_library_that_fails_or_crashes_on_import(tmp_path, monkeypatch, name, module, detail):
    (tmp_path / f"{name}.py").write_text(module)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    finding = getattr(doctor, f"check_{name}")()
    assert (finding.health, finding.detail) == (PROBLEM, detail)
    assert f"--force-reinstall --no-deps --no-cache-dir {name}==" in finding.remedy


def install_plugins(folder, monkeypatch, **modules):
    for name, code in modules.items():
        (folder / f"{name}.py").write_text(code)
        record = folder / f"{name}-1.0.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (record / "entry_points.txt").write_text(f"[fairseq_mnmt]\n{name} = {name}\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", f"{folder}:{Path(doctor.__file__).parents[2]}")


def test_each_plugin_is_listed_and_tried_in_another_process(tmp_path, monkeypatch):
    install_plugins(tmp_path, monkeypatch, broken="import not_there", sound="print('hello')")
    broken, sound = doctor.check_plugins()
    assert broken.health == PROBLEM
    assert broken.detail.startswith("broken 1.0") and "No module named 'not_there'" in broken.detail
    assert (sound.health, sound.detail) == (OK, "sound 1.0 (sound)")
    assert "sound" not in sys.modules


def test_plugins_that_work_only_apart_are_a_problem(tmp_path, monkeypatch):
    clash = "import sys; assert 'first' not in sys.modules, 'the name is taken'"
    install_plugins(tmp_path, monkeypatch, first="", second=clash)
    *alone, together = doctor.check_plugins()
    assert [finding.health for finding in alone] == [OK, OK]
    assert together.health == PROBLEM and "the name is taken" in together.detail


@pytest.mark.parametrize(
    ("outcome", "health", "remedy"),
    [
        ((True, ""), OK, ""),
        ((False, "Library libcublas.so.12 is not found"), NOTE, "nvidia/cublas/lib"),
    ],
)
def test_a_gpu_is_also_tried_with_ctranslate2(monkeypatch, outcome, health, remedy):
    outcomes = {doctor._TRY_CTRANSLATE2: outcome, doctor._TRY_GPUS: (True, "A100 with 80 GiB")}
    monkeypatch.setattr(doctor, "_try", lambda code, *_: outcomes.get(code, (True, "")))
    (finding,) = [each for each in doctor.examine() if each.subject == "decoding"]
    assert finding.health == health and outcome[1] in finding.detail and remedy in finding.remedy
    del outcomes[doctor._TRY_GPUS]
    assert "decoding" not in [each.subject for each in doctor.examine()]
