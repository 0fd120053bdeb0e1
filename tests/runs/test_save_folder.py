"""A save folder never loses a model, and never passes one off as another."""

import os
import shutil

import fairseq_jobs
import pytest
import torch
from models_for_tests import train
from runs_for_tests import (
    LAST,
    SMALL,
    assert_same_run,
    busy,
    contents,
    during,
    kill_before_renaming_to,
    signal_at,
    updates_in,
)

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.save_dir import checkpoint_of
from fairseq_mnmt.data.store import PackedBlock, Store, StoreWriter

pytestmark = pytest.mark.slow

BEST = "checkpoint_best.pt"


def again(data, folder, *flags, **options):
    """The command of the `finished` run, and more flags."""
    return fairseq_jobs.run("train", data, *busy("mnmt_attn", folder), *flags, **options)


def go_on(data, folder, *flags):
    result = again(data, folder, *flags)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(data, folder, *flags):
    before, settings = contents(folder), (folder / "settings.yaml").read_text()
    line = fairseq_jobs.refusal(again(data, folder, *flags))
    assert (contents(folder), (folder / "settings.yaml").read_text()) == (before, settings)
    return line


def edit(path, change):
    state = torch.load(path, weights_only=True)
    change(state["extra_state"])
    torch.save(state, path)


def make_unbeatable(folder):
    for name in (LAST, BEST, "checkpoint_1_8.pt"):
        edit(folder / name, lambda extra: extra.update(best=0.0, val_loss=0.0))


def with_other_text(data, split, folder):
    """As many lines, of the same lengths, but one piece in each table of a split is another."""
    store = Store(data)
    folder.mkdir()
    writer = StoreWriter(folder, store.vocabulary)
    for table in store.tables:
        cells = [cell for row in zip(*table.columns.values(), strict=True) for cell in row]
        if table.split == split:
            cells[0][0] = cells[0][1]
        writer.add_table(table.split, list(table.columns), [PackedBlock.of(cells)])
    writer.finish(store.directions)
    return folder


@pytest.mark.parametrize("left", [BEST, "checkpoint_1_4.pt"])
def test_a_new_run_leaves_a_folder_that_has_lost_its_last(left, finished, demo_data):
    for path in finished.glob("*.pt"):
        if path.name != left:
            path.unlink()
    assert f"--restore-file {finished / left}" in refusal(demo_data, finished, "--seed", 2)


@pytest.mark.parametrize("flag", ["--restore-file", "--finetune-from-model", "--continue-once"])
def test_another_run_is_kept_out(flag, finished, unbroken, demo_data):
    if flag == "--continue-once":
        (finished / LAST).unlink()
    other = unbroken("mnmt_attn").folder / "checkpoint_1_4.pt"
    assert "holds another run" in refusal(demo_data, finished, flag, other)


def test_a_run_does_not_begin_again_over_itself(finished, demo_data):
    assert "would overwrite" in refusal(demo_data, finished, "--reset-optimizer")


def test_fine_tuning_resumes_only_from_its_own_base(finished, demo_data, tmp_path):
    base, folder = shutil.copy(finished / LAST, tmp_path / "base.pt"), tmp_path / "tuned"
    flags = [*SMALL, "--finetune-from-model", base, "--save-dir", folder, "--max-update"]
    train(demo_data, folder, *flags, 1)
    assert Checkpoint.load(train(demo_data, folder, *flags, 2)).updates == 2
    shutil.copy(finished / "checkpoint_1_4.pt", base)
    result = fairseq_jobs.run("train", demo_data, *flags, 2)
    assert "did not begin with the model in" in fairseq_jobs.refusal(result)


def test_a_copy_onto_the_last_changes_no_other_and_is_noticed(unbroken, demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_attn", "--save-interval-updates", 1, "--max-update", 1]
    shutil.copyfile(unbroken("mnmt_attn").folder / LAST, train(demo_data, tmp_path, *flags))
    assert updates_in(tmp_path) == {LAST: 8, BEST: 1, "checkpoint_1_1.pt": 1}
    assert "is of another run than" in refusal(demo_data, tmp_path, "--max-update", 9)


def test_going_back_keeps_what_came_later(finished, demo_data):
    later = {name: (finished / name).read_bytes() for name in (LAST, BEST, "checkpoint_1_8.pt")}
    flags = ["--restore-file", finished / "checkpoint_1_4.pt", "--max-update", 5, "--lr", 0]
    go_on(demo_data, finished, *flags)
    assert {x.name: x.read_bytes() for x in (finished / "superseded-1").iterdir()} == later
    assert updates_in(finished) == {LAST: 5, BEST: 5, "checkpoint_1_4.pt": 4}  # A tie wins.


def test_a_kill_in_the_first_save_is_resumed(unbroken, demo_data, tmp_path):
    kill = during("update", 1, kill_before_renaming_to, BEST)
    again(demo_data, tmp_path, before=kill)
    assert updates_in(tmp_path) == {"checkpoint_1_4.pt": 4}
    again(demo_data, tmp_path, before=signal_at(5))
    assert updates_in(tmp_path) == {"checkpoint_1_4.pt": 4, BEST: 4, LAST: 5}
    go_on(demo_data, tmp_path)
    assert_same_run(tmp_path, unbroken("mnmt_attn").folder)


@pytest.mark.parametrize(
    "flags", [[], ["--valid-lines", 3], ["--reset-meters"], ["--disable-validation"]], ids=str
)
def test_an_old_best_score_does_not_rule_other_validation(flags, finished, demo_data, tmp_path):
    make_unbeatable(finished)
    old = (finished / BEST).read_bytes()
    data = demo_data if flags else with_other_text(demo_data, "valid", tmp_path / "data")
    go_on(data, finished, "--max-update", 9, "--patience", -1, *flags)
    assert Checkpoint.load(checkpoint_of(finished)).updates == 9
    assert (finished / "superseded-1" / BEST).read_bytes() == old


def test_the_best_stays_through_what_may_change(finished, demo_data, tmp_path):
    make_unbeatable(finished)
    flags = ["--max-update", 9, "--lr", 0.001, "--max-tokens", 64, "--update-freq", 2]
    flags += ["--dropout", 0, "--sampling-temperature", 2, "--valid-zero-shot"]
    flags += ["--autoencode", 0, "--autoencode-noise", 0]
    go_on(with_other_text(demo_data, "test", tmp_path / "data"), finished, *flags)
    assert updates_in(finished).items() >= {LAST: 9, BEST: 8}.items()


def test_other_text_of_as_many_lines(finished, demo_data, tmp_path):
    data = with_other_text(demo_data, "train", tmp_path / "data")
    assert "other text for de-en parallel" in refusal(data, finished, "--max-update", 9)
    assert "ends at update 8, with other text" in refusal(data, finished, "--reset-dataloader")
    go_on(data, finished, "--max-update", 9, "--reset-dataloader")
    assert updates_in(finished)[LAST] == 9


def test_another_seed(finished, demo_data):
    assert "--seed 1, not 2" in refusal(demo_data, finished, "--max-update", 9, "--seed", 2)


def test_a_finished_run_is_not_passed_off_as_one_of_other_flags(finished, demo_data):
    flags = {"--lr": 0.001, "--dropout": 0.3, "--max-tokens": 64, "--update-freq": 2}
    flags |= {"--max-update": 6, "--momentum": 0.5, "--warmup-updates": 3, "--autoencode": 0.1}
    line = refusal(demo_data, finished, *(word for pair in flags.items() for word in pair))
    assert "--lr 0.003, not 0.001" in line
    assert [flag for flag in flags if f"{flag} " not in line] == []


@pytest.mark.parametrize("optimizer", ["mnmt_muon", "sgd"])
def test_a_finished_run_takes_flags_that_change_no_weight(optimizer, demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--optimizer", optimizer, "--max-update", 1]
    train(demo_data, tmp_path / "a", *flags)
    flags += ["--save-dir", (tmp_path / "a").rename(tmp_path / "b"), "--log-interval", 7]
    data = shutil.copytree(demo_data, tmp_path / "moved")
    result = fairseq_jobs.run("train", data, *flags, "--pass-tokens", 999)
    assert "nothing to do" in result.stdout, result.stderr


def test_a_folder_with_hard_links_and_no_checksums_of_text_resumes(finished, demo_data):
    def age(extra):
        extra["run"] = {key: extra["run"][key] for key in ("command", "languages", "directions")}

    make_unbeatable(finished)
    for name in ("checkpoint_1_4.pt", LAST):
        edit(finished / name, age)
    for name in (BEST, "checkpoint_1_8.pt"):
        (finished / name).unlink()
        os.link(finished / LAST, finished / name)
    assert "nothing to do" in go_on(demo_data, finished)
    go_on(demo_data, finished, "--max-update", 9)
    assert updates_in(finished).items() >= {LAST: 9, BEST: 8, "checkpoint_1_4.pt": 4}.items()
    assert {path.stat().st_nlink for path in finished.glob("*.pt")} == {1}


def test_a_data_folder_without_checksums_of_its_tables_gives_the_same(demo_data, tmp_path):
    current = with_other_text(demo_data, "train", tmp_path / "current")
    data = shutil.copytree(current, tmp_path / "data")
    text = (data / "data.json").read_text()
    (data / "data.json").write_text(text.replace('"format_version": 3', '"format_version": 2'))
    stores = Store(current), Store(data)
    listed, read = ([x.table_checksum(n) for n in range(len(x.tables))] for x in stores)
    assert read == listed == stores[0].manifest.table_checksums
    assert not stores[1].manifest.table_checksums


def test_the_flags_that_keep_checkpoints(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_emb", "--directions", "de-en", "--optimizer", "sgd", "--lr", 1]
    flags += ["--max-update", 8, "--save-interval-updates", 1, "--validate-after-updates", 3]
    flags += ["--keep-interval-updates", 2, "--keep-interval-updates-pattern", 2]
    history = Checkpoint.load(
        train(demo_data, tmp_path, *flags, "--keep-best-checkpoints", 3)
    ).card.validations
    assert [entry["update"] for entry in history] == [3, 4, 5, 6, 7, 8]
    saved = updates_in(tmp_path)
    assert {x for name, x in saved.items() if name.startswith("checkpoint_1")} == {4, 5, 6, 7, 8}
    best = [entry["update"] for entry in sorted(history, key=lambda entry: entry["loss"])]
    assert {x for name, x in saved.items() if ".best_loss_" in name} == set(best[:3])
    assert saved[BEST] == best[0]

    flags = ["--path", tmp_path / LAST, "--log-format", "json"]
    (scores,) = fairseq_jobs.logged(fairseq_jobs.run("validate", demo_data, *flags).stdout, "valid")
    assert float(scores["valid_loss"]) == history[-1]["loss"]
