"""A run that is stopped and started again equals an unbroken one."""

import signal

import fairseq_jobs
import pytest
from models_for_tests import ARCHS, train
from runs_for_tests import LAST, SMALL, assert_same_run, busy, contents, signal_at

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

# For each architecture another moment: the update, and what the trainer is doing.
STOPS = {
    "mnmt_prepend": (1, "update"),  # before synthetic pairs and any score
    "mnmt_emb": (4, "update"),  # a validation and a save are due
    "mnmt_dec": (6, "validation"),  # in the middle of a validation
    "mnmt_attn": (8, "update"),  # only the last validation is left
    "mnmt_cpg": (5, "update"),
}


@pytest.mark.parametrize("arch", ARCHS)
def test_resuming_is_exact(arch, unbroken, demo_data, tmp_path):
    update, step = STOPS[arch]
    flags = busy(arch, tmp_path)
    stopped = fairseq_jobs.run("train", demo_data, *flags, before=signal_at(update, step=step))
    assert (stopped.returncode, stopped.stderr) == (143, "")
    saved = Checkpoint.load(tmp_path / LAST)
    assert saved.updates == update
    is_pooled = "--synthetic-pool" in flags
    assert bool(saved.state["extra_state"]["train_iterator"]["translations"]) == is_pooled
    assert ("--lexical-init" in saved.card.remedies) == ("--lexical-init" in flags)
    assert [entry["update"] for entry in saved.card.validations] == list(range(2, update, 2))

    resumed = Checkpoint.load(train(demo_data, tmp_path, *flags))
    assert_same_run(tmp_path, unbroken(arch).folder)
    kinds = {row.name.partition(" ")[2] for row in resumed.card.budget if row.batches}
    assert {"auto-encoding", "back-translation"} <= kinds
    seconds = [entry["seconds"] for entry in resumed.card.validations]
    assert seconds == sorted(set(seconds))


def test_ctrl_c_from_outside_saves_at_once(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--max-update", 10**6, "--log-interval", 1]
    flags += ["--save-interval-updates", 10**6, "--no-save-optimizer-state"]
    job = fairseq_jobs.start("train", demo_data, *flags, "--save-dir", tmp_path)
    job.wait_for("num_updates=2,")
    job.send(signal.SIGINT)
    result = job.wait()
    assert (result.returncode, result.stderr) == (130, "")
    assert [path.name for path in tmp_path.glob("*.pt")] == [LAST]
    saved = Checkpoint.load(tmp_path / LAST)
    assert f"SIGINT: stopping after update {saved.updates}" in result.stdout
    assert saved.card.validations == []
    assert saved.state["last_optimizer_state"]["state"]


def test_patience_counts_across_a_stop_and_then_the_run_is_finished(demo_data, tmp_path):
    """At a rate of 0 no validation improves on the first. There are two subsets to be between."""
    flags = [*SMALL, "--arch", "mnmt_emb", "--lr", 0, "--patience", 3, "--directions", "en-de"]
    flags += ["--validate-interval-updates", 1, "--valid-subset", "valid,test"]
    flags += ["--checkpoint-suffix=-a", "--save-dir", tmp_path]
    last = tmp_path / "checkpoint_last-a.pt"
    fairseq_jobs.run("train", demo_data, *flags, before=signal_at(3, signal.SIGHUP, "validation"))
    assert Checkpoint.load(last).updates == 3

    train(demo_data, tmp_path, *flags)
    history = Checkpoint.load(last).card.validations
    assert [entry["update"] for entry in history] == [1, 1, 2, 2, 3, 3, 4, 4]

    before = contents(tmp_path)
    assert "nothing to do" in fairseq_jobs.run("train", demo_data, *flags).stdout
    assert contents(tmp_path) == before


def test_a_time_limit_validates_and_saves_and_then_the_run_is_finished(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--stop-time-hours", 1e-9, "--save-dir", tmp_path]
    saved = Checkpoint.load(train(demo_data, tmp_path, *flags))
    assert [entry["update"] for entry in saved.card.validations] == [saved.updates] == [1]
    assert "nothing to do" in fairseq_jobs.run("train", demo_data, *flags).stdout


def test_a_finished_run_does_nothing_until_it_is_given_more_updates(finished, demo_data):
    before, flags = contents(finished), busy("mnmt_attn", finished)
    train(demo_data, finished, *flags)
    assert contents(finished) == before

    changes = ["--max-update", 9, "--max-tokens", 96, "--valid-zero-shot"]
    changes += ["--best-checkpoint-metric", "bleu", "--reset-dataloader"]
    longer = Checkpoint.load(train(demo_data, finished, *flags, *changes))
    assert longer.updates == longer.state["extra_state"]["train_iterator"]["stream"]["updates"] == 9
    assert sum(row.batches for row in longer.card.budget) == 4
    assert longer.state["extra_state"]["best"] == longer.card.validations[-1]["bleu"]


@pytest.mark.parametrize(
    "start", [["--finetune-from-model"], ["--reset-optimizer", "--restore-file"]], ids=" ".join
)
def test_fine_tuning_on_fewer_languages_resumes(start, unbroken, demo_data, tmp_path):
    """A requeued job repeats its command, which must not take it back to the beginning."""
    base = Checkpoint.load(unbroken("mnmt_attn").folder / LAST)
    flags = [*start, base.path, "--directions", "de-en", "--max-update", 3, "--max-tokens", 48]
    flags += ["--valid-lines", 2, "--save-dir", tmp_path]
    fairseq_jobs.run("train", demo_data, *flags, before=signal_at(2))
    result = fairseq_jobs.run("train", demo_data, *flags)
    assert f"resuming {tmp_path / LAST}, of update 2" in result.stdout
    tuned = Checkpoint.load(tmp_path / LAST)
    assert tuned.card.languages == base.card.languages
    assert [entry["update"] for entry in tuned.card.validations] == [3]
    assert sum(row.batches for row in tuned.card.budget) == 3
