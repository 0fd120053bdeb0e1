"""A report's folder loses none of a user's files, and has one writer."""

import errno
import os
import shutil

import pytest
from fake_systems import FakeModel, run, write_lines, write_report, write_test_set

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation import report as steps
from fairseq_mnmt.evaluation.options import Evaluation

pytestmark = pytest.mark.slow

USERS = ["tables/paper.tex", "tables/global.old.csv", "tables/direct.comet.md", "notes.md"]
USERS += ["outputs/a/notes.txt", "outputs/a/ru-fr.txt", "outputs/b/en-de.txt", "kept/mine.json"]


def report(folder, **settings):
    write_report(*run(folder, FakeModel("a", "en-de"), **settings), folder / "report")


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    report(folder := tmp_path_factory.mktemp("first"))
    return folder / "report"


@pytest.fixture(params=["with a record", "as the first release wrote it"])
def destdir(request, first_run, tmp_path):
    folder = shutil.copytree(first_run, tmp_path / "report")
    if request.param != "with a record":
        (folder / ".written").unlink()
        shutil.rmtree(folder / "lines")
        (folder / "review.csv").unlink()
    return folder


def test_a_second_run_removes_only_what_the_first_wrote(destdir):
    edited = ["tables/round-trip.bleu.tex"]
    for name in USERS + edited:
        write_lines(destdir / name, ["mine"])
    (destdir / "tables/folder.md").mkdir()
    before = contents(destdir)
    report(destdir.parent, evaluations=[Evaluation.SUPERVISED], limit=3)
    after = contents(destdir)
    assert {name for name, content in after.items() if content == b"mine\n"} == {*USERS, *edited}
    outdated = ("round-trip", "en-de-", "de-en-", "lines/")
    gone = {name for name in before if any(part in name for part in outdated)}
    assert before.keys() - after.keys() == gone - {*edited}
    assert {"outputs/a/de-en-de.pivot.txt", "tables/round-trip.bleu.md"} <= before.keys()
    assert not (destdir / "set-aside").exists()


def test_a_users_file_that_is_in_the_way_is_set_aside(destdir, caplog):
    for number in (1, 2):
        path = write_lines(destdir / "tables/global.tex", [f"edit {number}"])
        report(destdir.parent)
        assert "toprule" in path.read_text()
    assert contents(destdir / "set-aside") == {
        "1/tables/global.tex": b"edit 1\n",
        "2/tables/global.tex": b"edit 2\n",
    }
    assert str(destdir / "set-aside/2/tables/global.tex") in caplog.text


def test_a_second_run_is_refused_while_the_first_writes(tmp_path, monkeypatch, capsys):
    system = write_lines(tmp_path / "system/en-de.txt", ["Ein Hund"]).parent
    prefix = write_test_set(tmp_path / "test", rows=slice(1))
    command = ["evaluate", str(system), "--testpref", prefix, "--destdir", str(tmp_path / "report")]
    statuses = []

    def write_beside_a_rival(*arguments):
        monkeypatch.undo()
        statuses.append(main(command))
        steps.write_report(*arguments)

    monkeypatch.setattr("fairseq_mnmt.api.evaluate.write_report", write_beside_a_rival)
    assert (main(command), statuses) == (0, [1])
    assert f"Another run is writing {tmp_path / 'report'}" in capsys.readouterr().err
    assert main(command) == 0


@pytest.mark.parametrize("name", ["de.en.json", "de-en.txt", "results.json", "index.html"])
def test_a_full_disk_names_the_file_and_the_next_run_continues(tmp_path, monkeypatch, name):
    def fsync(descriptor):
        for path in tmp_path.rglob(f".{name}*"):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(MnmtError, match=f"report/.*{name}.*No space left"):
            report(tmp_path, evaluations=[Evaluation.SUPERVISED])
    report(tmp_path, evaluations=[Evaluation.SUPERVISED])
    assert (tmp_path / "report/index.html").exists()
    assert not (tmp_path / "report/set-aside").exists()
