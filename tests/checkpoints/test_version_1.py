"""A data folder and a checkpoint of format version 1. Every later release must pass this."""

import json
from pathlib import Path

import fairseq_jobs
import pytest
from models_for_tests import train

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v1"
DATA, MODEL = FIXTURES / "data", FIXTURES / "checkpoint.pt"
ROWS = (FIXTURES / "checkpoint.txt").read_text(encoding="utf-8").splitlines()
ENGLISH, GERMAN = map(list, zip(*(row.split("\t") for row in ROWS), strict=True))


def test_the_data_holds_the_same_text():
    store = Store(DATA)
    sides = store.bitext("train", Direction("en", "de"))
    text = [[store.vocabulary.shared.decode(side[i]) for i in range(len(side))] for side in sides]
    assert text == [ENGLISH, GERMAN]


def test_the_checkpoint_translates_the_same():
    translator = Translator.load(MODEL, engine="torch")
    assert translator.translate(ENGLISH, source="en", target="de") == GERMAN


def test_it_validates_to_the_scores_that_it_holds():
    """fairseq-validate is given no training flag."""
    result = fairseq_jobs.run("validate", DATA, "--path", MODEL, "--log-format", "json")
    assert result.returncode == 0, result.stderr
    scores = json.loads(result.stdout.splitlines()[-1].partition("| valid | ")[2])
    history = Checkpoint.load(MODEL).card.validations
    for key in ("loss", "bleu", "loss_de-en", "loss_en-de"):
        assert float(scores[f"valid_{key}"]) == pytest.approx(history[-1][key], abs=0.002)


def test_its_run_resumes(tmp_path):
    flags = ["--restore-file", MODEL, "--max-update", 302]
    card = Checkpoint.load(train(DATA, tmp_path, *flags)).card
    before, after = card.validations
    assert (before["update"], after["update"]) == (300, 302)
    assert after["loss"] == pytest.approx(before["loss"], abs=0.1)
    assert sum(row.batches for row in card.budget) == 302
