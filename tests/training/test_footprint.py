import fairseq_jobs
import pytest
import torch
from models_for_tests import ARCHS, untrained_checkpoint

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training import hardware

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("arch", ARCHS)
def test_a_model_fits_in_just_its_weights_and_shared_gradients(arch, tmp_path, monkeypatch):
    saved = Checkpoint.load(untrained_checkpoint(tmp_path / "model.pt", arch))
    counts = saved.network().parameter_counts()

    def check(memory):
        monkeypatch.setattr(hardware, "memory_of", lambda _: memory)
        parts = (arch, saved.options, saved.card.vocabulary, saved.card.languages)
        hardware.check_fits(lambda: Network(*parts), torch.device("cpu"))

    check(4 * (counts.total + counts.shared))
    with pytest.raises(MnmtError, match=f"{counts.total:,} parameters"):
        check(4 * (counts.total + counts.shared) - 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--language-dim", 100_000], "GB. Lower --language-dim."),
        (["--encoder-embed-dim", 10**12], "--encoder-embed-dim must be at most 1,000,000"),
        (["--decoder-layers", 10**8], "--decoder-layers must be at most 1,000"),
    ],
)
def test_a_huge_model_is_refused_in_one_line(flags, message, demo_data, tmp_path):
    flags = [*flags, "--arch", "mnmt_cpg", "--max-update", 1, "--save-dir", tmp_path, "--cpu"]
    assert message in fairseq_jobs.refusal(fairseq_jobs.run("train", demo_data, *flags))
