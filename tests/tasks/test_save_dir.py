import re

import pytest

from fairseq_mnmt.checkpoints.save_dir import RunFolder
from fairseq_mnmt.errors import MnmtError


def test_claiming_removes_only_this_runs_leftovers(tmp_path):
    kept = {"checkpoint_last.pt", ".checkpoint_last-b.pt.partial", ".notes.partial"}
    for name in [*kept, ".checkpoint_1_40.pt.partial", ".checkpoint_best.pt.partial"]:
        (tmp_path / name).touch()
    with RunFolder(tmp_path, "-b").claimed():
        (tmp_path / ".checkpoint_last-b.pt.partial").touch()
        with RunFolder(tmp_path).claimed():
            assert {path.name for path in tmp_path.iterdir() if path.suffix != ".lock"} == kept


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "run"
    message = re.escape(f"--save-dir: cannot write {folder}")
    with pytest.raises(MnmtError, match=message), RunFolder(folder).claimed():
        pass
