"""A resumed run's rate rises no faster than a new run's."""

import fairseq_jobs
import pytest
import torch
from runs_for_tests import LAST, SMALL, assert_same_run, busy, signal_at

from fairseq_mnmt.tasks.config import TrapezoidConfig
from fairseq_mnmt.tasks.parts import Trapezoid

pytestmark = pytest.mark.slow

PLAN = {"warmup_updates": 10, "decay_fraction": 0.5, "lr": [1.0], "max_update": 100}


def trapezoid(**changes):
    return Trapezoid(TrapezoidConfig(**PLAN | changes), None)


@pytest.mark.parametrize(
    ("stop", "changes", "rates"),
    [
        (100, {"max_update": 400}, [0.1, 0.2, 0.3]),
        (80, {"max_update": 400}, [0.5, 0.6, 0.7]),
        (80, {"decay_fraction": 0}, [0.5, 0.6, 0.7]),
        (30, {"lr": [2.0]}, [1.2, 1.4, 1.6]),
        (100, {"max_update": 110}, [0.1, 9 / 55, 8 / 55]),  # It meets the new decay.
        (30, {"lr": [0.5]}, [0.5, 0.5, 0.5]),  # A fall needs no care.
    ],
)
def test_it_rises_from_where_it_stopped(stop, changes, rates):
    schedule = trapezoid(**changes)
    schedule.warm_up_again(stop, trapezoid()._rate(stop))
    assert [schedule._rate(stop + n) for n in range(3)] == pytest.approx(rates)


def test_the_same_flags_change_nothing_at_any_update():
    for stop in range(101):
        schedule = trapezoid()
        schedule.warm_up_again(stop, schedule._rate(stop))
        assert schedule.state_dict()["restart"] is None


def test_a_finished_run_goes_on_gently_and_can_be_stopped_meanwhile(finished, demo_data, tmp_path):
    state = torch.load(finished / LAST, weights_only=True)
    del state["extra_state"]["health"]  # These two are newer than the checkpoint format.
    del state["optimizer_history"][-1]["lr_scheduler_state"]["restart"]
    torch.save(state, tmp_path / "old.pt")

    def run(folder, **options):
        flags = [*busy("mnmt_attn", tmp_path / folder, 1), "--restore-file", tmp_path / "old.pt"]
        flags += ["--max-update", 12, "--warmup-updates", 4, "--decay-fraction", 0, "--lr", 0.004]
        flags += ["--log-interval", 1, "--validate-interval-updates", 0]
        return fairseq_jobs.run("train", demo_data, *flags, **options).stdout

    log = run("unbroken")
    assert "rate of 0, and these flags give it 0.004: warming up again over 3 updates" in log
    # fairseq logs the rate of the next update.
    rates = [float(entry["lr"]) for entry in fairseq_jobs.logged(log, "train_inner")]
    assert rates == pytest.approx([0.002, 0.003, 0.004, 0.004])

    assert "stopping after update 9" in run("broken", before=signal_at(9))
    assert "warming up again" not in run("broken")
    assert_same_run(tmp_path / "broken", tmp_path / "unbroken")


def test_another_schedule_gets_a_warning(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--lr-scheduler", "inverse_sqrt", "--disable-validation"]
    flags += ["--save-dir", tmp_path]
    logs = [
        fairseq_jobs.run("train", demo_data, *flags, "--max-update", end, "--lr", rate).stdout
        for end, rate in [(1, 0.001), (2, 0.001), (3, 0.004)]
    ]
    assert ["learning rate jumps" in log for log in logs] == [False, False, True]
