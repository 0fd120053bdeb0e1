"""Bad weights reach no checkpoint, and end a run unless they recover."""

import math

import fairseq_jobs
import pytest
import torch
from runs_for_tests import (
    LAST,
    SMALL,
    all_of,
    busy,
    contents,
    scale_weights,
    signal_at,
    start_workers,
    updates_in,
)

from fairseq_mnmt.tasks.health import GRACE, Health

pytestmark = pytest.mark.slow

BLOWN = 64  # a power of two, so that dividing by it gives the weights back


def brief(folder, *more):
    flags = [*SMALL, "--arch", "mnmt_emb", "--directions", "de-en", "--save-dir", folder]
    return [*flags, "--save-interval-updates", 2, "--keep-interval-updates", 1, *more]


def test_a_rate_that_is_far_too_high_ends_the_run_long_before_its_end(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--max-update", 10**6, "--lr", 10, "--optimizer", "adam"]
    line = fairseq_jobs.refusal(
        fairseq_jobs.run("train", demo_data, *flags, "--save-dir", tmp_path)
    )
    assert f"has not recovered in {GRACE} updates. No checkpoint was saved." in line
    assert updates_in(tmp_path) == {}


@pytest.mark.parametrize(
    ("factors", "finding"),
    [
        ({6: BLOWN}, "by update 6: the loss is"),  # No update's own loss shows it.
        ({4: math.nan}, "by update 5: the gradients are not finite"),
    ],
)
def test_the_last_good_checkpoint_is_kept_and_named(factors, finding, demo_data, tmp_path):
    flags = brief(tmp_path, "--max-update", 6)
    result = fairseq_jobs.run("train", demo_data, *flags, before=scale_weights(factors))
    line, good = fairseq_jobs.refusal(result), 4 if 6 in factors else 2
    assert f"Training diverged {finding}" in line
    assert f"{tmp_path / LAST}, of update {good}." in line
    names = [f"checkpoint_1_{good}.pt", "checkpoint_best.pt", LAST]
    assert updates_in(tmp_path) == dict.fromkeys(names, good)


def test_a_signal_saves_no_bad_weights(demo_data, tmp_path):
    before = all_of(scale_weights({3: BLOWN}), signal_at(3))
    flags = brief(tmp_path, "--max-update", 6, "--disable-validation")
    result = fairseq_jobs.run("train", demo_data, *flags, before=before)
    assert result.returncode == 143
    assert f"The last good checkpoint is {tmp_path / LAST}, of update 2." in result.stdout
    assert updates_in(tmp_path) == {"checkpoint_1_2.pt": 2, LAST: 2}


def test_all_workers_stop_and_a_resumed_run_names_its_origin(finished, demo_data):
    before, flags = contents(finished), [*busy("mnmt_attn", finished, 2), "--max-update", 9]
    for job in start_workers(demo_data, flags, [scale_weights({9: BLOWN})] * 2):
        assert f"{finished / LAST}, of update 8." in fairseq_jobs.refusal(job.wait())
    assert contents(finished) == before


def test_a_spike_costs_only_the_save_that_falls_in_it(demo_data, tmp_path):
    flags = brief(tmp_path, "--max-update", 6, "--keep-interval-updates", 5)
    spike = scale_weights({3: BLOWN, 5: 1 / BLOWN})
    result = fairseq_jobs.run("train", demo_data, *flags, before=spike)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("update 4 is neither validated nor saved") == 1
    assert sorted(set(updates_in(tmp_path).values())) == [2, 6]


def test_fine_tuning_may_start_far_worse_than_a_uniform_guess(finished, demo_data, tmp_path):
    state = torch.load(finished / LAST, weights_only=True)
    state["model"] = {name: 4 * x for name, x in state["model"].items()}
    torch.save(state, tmp_path / "strange.pt")
    flags = [*SMALL, "--finetune-from-model", tmp_path / "strange.pt", "--max-update", 2]
    result = fairseq_jobs.run("train", demo_data, *flags, "--save-dir", tmp_path / "tuned")
    assert result.returncode == 0, result.stderr
    assert "Unless this text is new to these weights" in result.stdout


def survived(losses, probed):
    """How many of the updates a fresh run lives through, if its probe always gives `probed`."""
    health = Health(uniform=10, start=11, lowest=11)
    verdicts = [health.survives(loss, lambda: probed) for loss in losses]
    return [*verdicts, False].index(False)


@pytest.mark.parametrize(
    ("losses", "probed", "updates"),
    [
        ([20] * 300, 20, 300),  # It has not learned yet, and has nothing to lose.
        ([3] + [20] * 300, 20, GRACE),
        ([3] + [math.nan] * 300, math.nan, GRACE),
        (([3] + [90] * (GRACE - 1)) * 3, 90, 3 * GRACE),  # spikes
        ([3] + [20] * 300, 4, 301),  # only some hard directions
    ],
)
def test_only_a_lasting_loss_ends_a_run(losses, probed, updates):
    assert survived(losses, probed) == updates


def test_good_directions_do_not_hide_weights_that_the_probe_has_refused():
    health = Health(uniform=10, start=11, lowest=2)
    assert not health.accepts(40)
    assert [health.survives(2, lambda: 40) for _ in range(GRACE)].index(False) == GRACE - 1
