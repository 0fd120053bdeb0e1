"""Kills, full disks and crashes lose at most the work since the last save."""

import signal

import fairseq_jobs
import pytest
from models_for_tests import train
from runs_for_tests import (
    LAST,
    assert_same_run,
    busy,
    contents,
    during,
    fail_in_next_backward_pass,
    kill_before_renaming_to,
    limit_file_size,
    signal_at,
    updates_in,
)

pytestmark = pytest.mark.slow


def test_a_kill_in_any_part_of_a_save_leaves_only_whole_checkpoints(unbroken, demo_data, tmp_path):
    reference, flags = unbroken("mnmt_attn").folder, busy("mnmt_attn", tmp_path)
    half = (reference / LAST).stat().st_size // 2
    older = {"checkpoint_1_4.pt": 4, "checkpoint_best.pt": 4, LAST: 4}
    newer = {"checkpoint_1_8.pt": 8, "checkpoint_best.pt": 8}
    for mishap, number, left in [
        ((limit_file_size, half, True), signal.SIGXFSZ, older),
        ((kill_before_renaming_to, LAST), signal.SIGKILL, older | newer),
    ]:
        before = during("update", 5, *mishap)
        assert fairseq_jobs.run("train", demo_data, *flags, before=before).returncode == -number
        assert updates_in(tmp_path) == left
        assert len(list(tmp_path.glob(".*.partial"))) == 1  # It did die in the middle of a save.

    train(demo_data, tmp_path, *flags)
    assert_same_run(tmp_path, reference)


def test_a_full_disk(finished, demo_data):
    before = contents(finished)
    full = during("update", 9, limit_file_size, (finished / LAST).stat().st_size // 2)
    flags = [*busy("mnmt_attn", finished), "--max-update", 9]
    line = fairseq_jobs.refusal(fairseq_jobs.run("train", demo_data, *flags, before=full))
    assert f"Cannot write {finished}" in line
    assert "File too large. Earlier checkpoints are untouched." in line
    assert contents(finished) == before


def test_a_truncated_checkpoint_names_the_way_out(finished, unbroken, demo_data):
    for name in (LAST, "checkpoint_1_8.pt", "checkpoint_best.pt"):
        (finished / name).write_bytes((finished / name).read_bytes()[:50_000])
    flags, good = busy("mnmt_attn", finished), finished / "checkpoint_1_4.pt"
    line = fairseq_jobs.refusal(fairseq_jobs.run("train", demo_data, *flags))
    assert f"{finished / LAST} is damaged (it is truncated" in line
    assert f"{good}, of update 4" in line

    train(demo_data, finished, *flags, "--restore-file", good)
    assert_same_run(finished, unbroken("mnmt_attn").folder)


def test_a_crash_in_an_update_saves_no_half_made_checkpoint(demo_data, tmp_path):
    crash = during("update", 1, fail_in_next_backward_pass)
    result = fairseq_jobs.run("train", demo_data, *busy("mnmt_emb", tmp_path), before=crash)
    assert result.returncode == 1
    assert "ValueError: a fault in the model" in result.stderr
    assert updates_in(tmp_path) == {}


def test_a_missing_data_folder_is_one_line(tmp_path):
    result = fairseq_jobs.run("train", tmp_path / "gone", *busy("mnmt_emb", tmp_path))
    assert "gone does not exist" in fairseq_jobs.refusal(result)


def test_two_runs_cannot_share_a_folder(demo_data, tmp_path):
    flags = [*busy("mnmt_emb", tmp_path), "--log-interval", 1]
    first = fairseq_jobs.start("train", demo_data, *flags, before=signal_at(2, signal.SIGSTOP))
    try:
        first.wait_for("train_inner |")
        second = fairseq_jobs.run("train", demo_data, *flags)
    finally:
        first.send(signal.SIGKILL)
        first.wait()
    assert f"Another run is writing {tmp_path}" in fairseq_jobs.refusal(second)
