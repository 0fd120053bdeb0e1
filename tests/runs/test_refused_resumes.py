"""A resume that would not be the same run is refused by name, and touches nothing."""

import json
import shutil

import fairseq_jobs
import pytest
import torch
from models_for_tests import train
from runs_for_tests import LAST, SMALL, contents

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import MANIFEST, Store, spots, vocabulary_file
from fairseq_mnmt.stored import checksum

pytestmark = pytest.mark.slow


def refusal(data, folder, *flags):
    before = contents(folder)
    result = fairseq_jobs.run(
        "train", data, *SMALL, "--max-update", 9, "--save-dir", folder, *flags
    )
    assert contents(folder) == before
    return fairseq_jobs.refusal(result)


@pytest.fixture
def data_copy(demo_data, tmp_path):
    return shutil.copytree(demo_data, tmp_path / "data")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--directions", "en-de,de-en"], "the languages de, en, ru, tr, not de, en."),
        (["--directions", "en-de,en-ru,en-tr"], "ru-en, tr-en, not en-de, en-ru, en-tr."),
        (["--encoder-layers", 2], "has --encoder-layers 1, not 2"),
        (["--optimizer", "adam"], "--optimizer 'mnmt_muon', not 'adam'"),
        (["--train-only", "de"], "--train-only '', not 'de'"),
    ],
)
def test_other_flags(flags, words, finished, demo_data):
    assert words in refusal(demo_data, finished, *flags)


def test_as_many_languages_but_another(finished, data_copy):
    manifest = data_copy / MANIFEST
    text = manifest.read_text()
    for old, new in [('"tr"', '"az"'), ('"tr-', '"az-'), ('-tr"', '-az"')]:
        text = text.replace(old, new)
    manifest.write_text(text)
    assert "knows de, en, ru, tr, but not az" in refusal(data_copy, finished)


def test_another_vocabulary_of_equal_size(finished, demo_data, data_copy):
    model = data_copy / vocabulary_file()
    model.write_bytes(model.read_bytes().replace(b"teacher", b"teachex"))
    manifest = json.loads((data_copy / MANIFEST).read_text())
    manifest["checksums"][model.name] = checksum(spots(model))
    (data_copy / MANIFEST).write_text(json.dumps(manifest))
    assert len(Store(data_copy).vocabulary.shared) == len(Store(demo_data).vocabulary.shared)
    assert f"has another vocabulary than {data_copy}" in refusal(data_copy, finished)


def test_other_text(finished, data_copy):
    manifest = json.loads((data_copy / MANIFEST).read_text())
    first, second = [table for table in manifest["tables"] if table["split"] == "train"][:2]
    first["lines"], second["lines"] = first["lines"] - 1, second["lines"] + 1
    (data_copy / MANIFEST).write_text(json.dumps(manifest))
    assert "3,000 lines of de-en, not 2,999" in refusal(data_copy, finished)


def test_no_optimizer_state(finished, demo_data):
    state = torch.load(finished / LAST, weights_only=True)
    del state["last_optimizer_state"]
    torch.save(state, finished / LAST)
    assert "--no-save-optimizer-state" in refusal(demo_data, finished)


def test_an_average_can_be_fine_tuned_but_not_resumed(finished, demo_data, tmp_path):
    mean = tmp_path / "mean.pt"
    assert main(["average", *map(str, finished.glob("checkpoint_1_*")), "--output", str(mean)]) == 0
    flags = [*SMALL, "--restore-file", mean, "--max-update", 9, "--save-dir", tmp_path / "new"]
    result = fairseq_jobs.run("train", demo_data, *flags)
    assert "--finetune-from-model" in fairseq_jobs.refusal(result)
    flags = ["--finetune-from-model", mean, "--max-update", 1, "--disable-validation"]
    assert "holds another run" in refusal(demo_data, finished, *flags)
    assert Checkpoint.load(train(demo_data, tmp_path / "tuned", *SMALL, *flags)).updates == 1
