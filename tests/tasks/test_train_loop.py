"""The patches apply to this plugin's task, and to no other."""

import pytest
from fairseq_jobs import Job

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.errors import MnmtError

pytestmark = pytest.mark.slow


def test_another_task_trains_as_without_the_plugin(fairseq_extensions, tmp_path):
    for language in ("de", "en"):
        (tmp_path / f"dict.{language}.txt").write_text("a 1\nb 1\n")
        for split in ("train", "valid"):
            (tmp_path / f"{split}.de-en.{language}").write_text("a b\nb a\n")
    flags = ["--arch", "lstm", "--dataset-impl", "raw", "--optimizer", "sgd", "--batch-size", 8]
    flags += ["--encoder-embed-dim", 4, "--decoder-embed-dim", 4, "--decoder-out-embed-dim", 4]
    flags += ["--max-epoch", 1, "--disable-validation", "--num-workers", 0, "--cpu"]
    folder = tmp_path / "run"
    result = Job(
        "train", tmp_path, "--user-dir", "fairseq_mnmt", *flags, "--save-dir", folder
    ).wait()
    assert result.returncode == 0, result.stderr
    assert {path.name for path in folder.iterdir()} == {"checkpoint1.pt", "checkpoint_last.pt"}
    assert not (folder / "checkpoint1.pt").samefile(folder / "checkpoint_last.pt")
    with pytest.raises(MnmtError, match="is a fairseq checkpoint, but not one of this plugin"):
        Checkpoint.load(folder / "checkpoint_last.pt")
