"""The demo's edges. tests/install runs the whole of it, from a wheel."""

import shlex

import pytest

from fairseq_mnmt.cli import demo
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.errors import MnmtError


def test_refuses_a_folder_that_holds_other_files(tmp_path, capsys):
    (tmp_path / "model").mkdir()
    assert main(["demo", "--destdir", str(tmp_path)]) == 1
    assert "Give another --destdir" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_running_again_removes_only_what_the_demo_wrote(tmp_path):
    demo._clear(tmp_path)
    (tmp_path / "model").mkdir()
    (tmp_path / "model/checkpoint_last.pt").touch()
    (tmp_path / "my_model").mkdir()
    demo._clear(tmp_path)
    assert not (tmp_path / "model").exists()
    assert (tmp_path / "my_model").exists()


def test_a_command_to_paste_has_a_path_unless_the_shell_finds_it(monkeypatch, tmp_path):
    script = demo._script("mnmt")
    monkeypatch.setenv("PATH", str(script.parent))
    assert demo._as_typed("mnmt", "info", "a b") == "mnmt info 'a b'"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert shlex.split(demo._as_typed("mnmt", "info")) == [str(script), "info"]


def test_a_failed_command_names_its_log_and_quotes_the_cause(tmp_path):
    with pytest.raises(MnmtError, match=r"train\.log ends: .*invalid choice: 'nonsense'"):
        demo._train("mnmt", "nonsense", log=tmp_path / "train.log")
