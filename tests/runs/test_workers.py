"""Several workers, as real processes on gloo."""

import os
import signal

import fairseq_jobs
import pytest
import torch
from models_for_tests import train
from runs_for_tests import LAST, SMALL, assert_same_run, busy, signal_at, start_workers

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.models.bank import split_key
from fairseq_mnmt.tasks.launch import supervising

pytestmark = pytest.mark.slow

TOLERANCE = 1e-5


def finish(jobs):
    return [job.wait() for job in jobs]


def training_logs(output):
    """All that is logged of each interval, but for speeds and times."""
    kept = ("loss", "nll_loss", "wpb", "bsz", "gnorm")
    return [
        {key: float(x) for key, x in entry.items() if x and key.startswith(kept)}
        for entry in fairseq_jobs.logged(output, "train_inner")
    ]


# mnmt_attn is compared below, and the weights of mnmt_prepend are a part of these.
@pytest.mark.parametrize("arch", ["mnmt_emb", "mnmt_dec", "mnmt_cpg"])
def test_two_workers_equal_one(arch, unbroken, demo_data, tmp_path):
    # With buckets of 0 MB each gradient travels alone. By default they all share one.
    buckets = ["--bucket-cap-mb", 0, "--ddp-backend", "legacy_ddp"] * (arch == "mnmt_dec")
    first, second = finish(start_workers(demo_data, [*busy(arch, tmp_path, 2), *buckets]))
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert_same_run(tmp_path, unbroken(arch).folder, TOLERANCE)

    logs, expected = training_logs(first.stdout), training_logs(unbroken(arch).log)
    assert sum(key.startswith("loss_") for key in expected[0]) > 4  # They draw many directions.
    assert logs == [pytest.approx(interval, abs=0.0011) for interval in expected]


def test_idle_languages_stay_still(finished, demo_data, tmp_path):
    """Weight decay moves whatever gets a gradient, even one of zero."""
    flags = [*SMALL, "--finetune-from-model", finished / LAST, "--directions", "en-de,de-en"]
    flags += ["--weight-decay", 0.1, "--max-update", 4, "--save-dir", tmp_path]
    finish(start_workers(demo_data, flags))
    before, after = (Checkpoint.load(folder / LAST).weights for folder in (finished, tmp_path))
    owners = {name: split_key(name)[1] for name in before}
    assert {"ru", "tr"} <= set(owners.values())
    moved = {owners[name] for name in before if not torch.equal(before[name], after[name])}
    assert moved == {"*", "de", "en"}


def test_a_signal_to_one_stops_all_and_one_worker_resumes(unbroken, demo_data, tmp_path):
    mishaps = (None, signal_at(6, step="validation"))
    results = finish(start_workers(demo_data, busy("mnmt_attn", tmp_path, 2), mishaps))
    assert [(result.returncode, result.stderr) for result in results] == [(143, "")] * 2
    assert Checkpoint.load(tmp_path / LAST).updates == 6

    train(demo_data, tmp_path, *busy("mnmt_attn", tmp_path))
    assert_same_run(tmp_path, unbroken("mnmt_attn").folder, TOLERANCE)


def test_a_dead_worker_ends_the_job_and_two_workers_resume(unbroken, demo_data, tmp_path):
    flags = busy("mnmt_attn", tmp_path, 2)
    survivor, dead = finish(start_workers(demo_data, flags, (None, signal_at(5, signal.SIGKILL))))
    assert dead.returncode == -signal.SIGKILL
    assert "Lost contact with another worker" in fairseq_jobs.refusal(survivor)
    assert Checkpoint.load(tmp_path / LAST).updates == 4

    finish(start_workers(demo_data, flags))
    assert_same_run(tmp_path, unbroken("mnmt_attn").folder, TOLERANCE)


def test_a_frozen_worker_ends_the_job_after_the_timeout(demo_data, tmp_path):
    flags = [*busy("mnmt_emb", tmp_path, 2), "--heartbeat-timeout", 8]
    survivor, frozen = start_workers(demo_data, flags, (None, signal_at(1, signal.SIGSTOP)))
    try:
        assert "Timed out" in fairseq_jobs.refusal(survivor.wait())
    finally:
        frozen.send(signal.SIGKILL)
        frozen.wait()


def test_a_worker_that_cannot_see_the_checkpoint_is_noticed(finished, demo_data, tmp_path):
    elsewhere = ((), ("--save-dir", tmp_path / "another disk"))
    flags = [*busy("mnmt_attn", finished, 2), "--max-update", 9]
    for result in finish(start_workers(demo_data, flags, own_flags=elsewhere)):
        assert "shared file system" in fairseq_jobs.refusal(result)


def test_fairseqs_own_spawn_passes_a_signal_on(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--max-update", 10**6, "--log-interval", 1]
    flags += ["--max-tokens", 10**6, "--batch-size", 3, "--distributed-world-size", 2]
    env = {"GLOO_SOCKET_IFNAME": "lo"}
    job = fairseq_jobs.start("train", demo_data, *flags, "--save-dir", tmp_path, env=env)
    try:
        job.wait_for("bsz=6, num_updates=2,")
    finally:
        job.send(signal.SIGTERM)
        result = job.wait()
    assert result.returncode == 143
    assert "Traceback" not in result.stderr
    saved = Checkpoint.load(tmp_path / LAST)
    assert sum(row.batches for row in saved.card.budget) == 2 * saved.updates


@pytest.mark.parametrize(("given", "threads"), [({}, "4"), ({"OMP_NUM_THREADS": "3"}, "3")])
def test_spawned_workers_share_the_cores_unless_told_otherwise(given, threads, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(given))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 9)
    with supervising(cpu_workers=2):
        assert os.environ["OMP_NUM_THREADS"] == threads
    assert os.environ == given
