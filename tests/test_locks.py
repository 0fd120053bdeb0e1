import errno
import fcntl
import os
import signal
import subprocess
import sys

import pytest

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import locked, new_folder

HOLDER = """
import os, sys
from pathlib import Path
from fairseq_mnmt.files import locked
with locked(Path(sys.argv[1]), "--output"):
    if not os.fork():
        print("held", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@pytest.mark.parametrize("name", ["model.pt", "new/folders/results", "."])
def test_a_destination_has_one_holder_and_nothing_is_left(tmp_path, name):
    path = tmp_path / "here" / name
    (tmp_path / "here").mkdir()
    with locked(path, "--output"), locked(path.with_name("other"), "--output"):
        for _ in range(2):
            with pytest.raises(MnmtError, match="Another run"), locked(path, "--output"):
                pass
    with locked(path, "--output"):
        pass
    assert list(tmp_path.rglob("*")) == [tmp_path / "here"]


def test_a_folder_made_by_the_holder_is_held_under_any_name(tmp_path):
    with locked(tmp_path / "results", "--destdir"):
        (tmp_path / "results").mkdir()
        (tmp_path / "link").symlink_to("results")
        with pytest.raises(MnmtError, match="Another run"), locked(tmp_path / "link", "--destdir"):
            pass


def test_a_lock_ends_with_its_killed_holder_though_a_worker_lives_on(tmp_path):
    path = tmp_path / "model.pt"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER, path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(MnmtError, match="Another run"), locked(path, "--output"):
            pass
        holder.send_signal(signal.SIGKILL)
        holder.wait()
        with locked(path, "--output"):
            pass
    assert not any(tmp_path.iterdir())


def test_work_goes_on_where_the_file_system_has_no_locks(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    with locked(tmp_path / "model.pt", "--output"):
        (tmp_path / "model.pt").touch()
    assert list(tmp_path.iterdir()) == [tmp_path / "model.pt"]
    (tmp_path / ".data.partial-live").mkdir()
    with new_folder(tmp_path / "data"):
        assert (tmp_path / ".data.partial-live").exists()


def test_a_destination_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(MnmtError, match=r"--output: cannot write .*file/model.pt: Not a directory"):
        locked(tmp_path / "file" / "model.pt", "--output").__enter__()


def test_a_second_run_for_a_new_folder_is_refused_before_its_work(tmp_path):
    with new_folder(tmp_path / "data") as first:
        with pytest.raises(MnmtError, match="Another run"):
            new_folder(tmp_path / "data").__enter__()
        (first / "file").write_text("whole")
    assert (tmp_path / "data" / "file").read_text() == "whole"


def test_an_error_in_a_new_folder_names_it_but_one_elsewhere_does_not(tmp_path):
    path, missing = tmp_path / "data", tmp_path / "input"
    with pytest.raises(FileNotFoundError) as inside, new_folder(path) as folder:
        (folder / "no" / "file").touch()
    with pytest.raises(FileNotFoundError) as outside, new_folder(path):
        missing.read_text()
    assert (inside.value.filename, outside.value.filename) == (str(path), str(missing))


def test_runs_with_other_suffixes_share_a_save_folder(tmp_path):
    last, other = (tmp_path / "run" / f"checkpoint_last{suffix}.pt" for suffix in ("", "-b"))
    with locked(last, "--save-dir"), locked(other, "--save-dir"):
        last.write_text("weights")
        with pytest.raises(MnmtError, match="another --save-dir"), locked(last, "--save-dir"):
            pass
    assert list((tmp_path / "run").iterdir()) == [last]


def test_a_folder_in_a_read_only_one_is_locked_from_inside(tmp_path, monkeypatch):
    (path := tmp_path / "report").mkdir()
    monkeypatch.setattr(os, "access", lambda folder, _: folder != tmp_path)
    with locked(path, "--destdir"):
        assert list(tmp_path.iterdir()) == [path]
        with pytest.raises(MnmtError, match="Another run"), locked(path, "--destdir"):
            pass
    assert not any(path.iterdir())
