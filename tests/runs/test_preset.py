"""`fairseq-train --preset`."""

from pathlib import Path

import fairseq_jobs
import pytest
import torch
from fairseq import options
from models_for_tests import train
from runs_for_tests import LAST, SMALL

import fairseq_mnmt.tasks  # noqa: F401 (registers the plugin)
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.errors import MnmtError

pytestmark = pytest.mark.slow

QUICK = ["--preset", "quick", *SMALL, "--max-update", 4, "--disable-validation"]


def parse(flags):
    words = f"data --max-update 5 {flags}".split()
    return options.parse_args_and_arch(options.get_training_parser(), words)


def test_a_file_wins_over_the_preset_and_the_command_line_over_both(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    args = parse("--preset quick")
    assert (args.task, args.arch, args.lexical_init, args.rotary) == ("mnmt", "mnmt_prepend", 1, 1)
    Path("run.yaml").write_text("preset: quick\nlexical-init: false\nlr: 0.5\ndropout: 0.4\n")
    args = parse("--config run.yaml --arch mnmt_cpg --lr 0.25")
    assert (args.arch, args.lexical_init, args.rotary) == ("mnmt_cpg", False, True)
    assert (args.lr, args.dropout) == ([0.25], 0.4)
    assert not getattr(parse("--preset quick --rotary=false"), "rotary", False)
    assert parse("--preset quick --optimizer adam").optimizer == "adam"


def test_an_unknown_preset_is_refused():
    with pytest.raises(
        MnmtError, match="--preset: 'fast' is not one of auto, finetune, paper, quick"
    ):
        parse("--preset fast")


def test_its_settings_repeat_the_run_and_its_remedies_are_named(demo_data, tmp_path):
    first = Checkpoint.load(train(demo_data, tmp_path / "first", *QUICK))
    assert {"--lexical-init", "--restrict-output"} <= set(first.card.remedies)
    assert any(row.batches for row in first.card.budget if "back-translation" in row.name)
    again = train(demo_data, tmp_path / "again", "--config", tmp_path / "first/settings.yaml")
    torch.testing.assert_close(Checkpoint.load(again).weights, first.weights, rtol=0, atol=0)


def test_it_leaves_out_what_an_lstm_or_a_single_pair_cannot_use(demo_data, tmp_path):
    flags = ["--preset", "quick", "--backbone", "lstm", "--directions", "en-de,de-en"]
    flags += ["--encoder-embed-dim", 16, "--max-update", 2, "--disable-validation", "--cpu"]
    saved = Checkpoint.load(train(demo_data, tmp_path, *flags))
    assert saved.card.remedies == ["--lexical-init", "--restrict-output"]


def test_a_checkpoint_from_before_a_flag_cannot_be_given_it(finished, demo_data, tmp_path):
    state = torch.load(finished / LAST)
    del state["cfg"]["model"]["rotary"]
    torch.save(state, tmp_path / "old.pt")
    flags = ["--finetune-from-model", tmp_path / "old.pt", "--max-update", 1, "--lexical-init"]
    flags += ["--save-dir", tmp_path / "new", "--disable-validation", "--cpu"]
    refused = fairseq_jobs.run("train", demo_data, *flags, "--rotary")
    assert "has --rotary False, not True" in fairseq_jobs.refusal(refused)
    assert "ignored: --lexical-init" in fairseq_jobs.run("train", demo_data, *flags).stdout
    assert "--lexical-init" not in Checkpoint.load(tmp_path / "new" / LAST).card.remedies
