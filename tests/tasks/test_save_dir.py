import re

import pytest

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.patches.save_dir import claiming


def test_claiming_removes_only_this_runs_leftovers(tmp_path):
    kept = {"checkpoint_last.pt", ".checkpoint_last-b.pt.partial", ".notes.partial"}
    for name in [*kept, ".checkpoint_1_40.pt.partial", ".checkpoint_best.pt.partial"]:
        (tmp_path / name).touch()
    with claiming(tmp_path, "-b"):
        (tmp_path / ".checkpoint_last-b.pt.partial").touch()
        with claiming(tmp_path, ""):
            assert {path.name for path in tmp_path.iterdir()} == {*kept, ".lock", ".lock-b"}


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file" / "run"
    message = re.escape(f"--save-dir: cannot write to {folder}")
    with pytest.raises(MnmtError, match=message), claiming(folder, ""):
        pass
