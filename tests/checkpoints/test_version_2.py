"""The files of an imported model, in format version 2. Every later release must pass this."""

from pathlib import Path

import pytest
from models_for_tests import train

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v2"
DATA, MODEL, EXPORT = FIXTURES / "data", FIXTURES / "checkpoint.pt", FIXTURES / "export"
ROWS = (FIXTURES / "checkpoint.txt").read_text(encoding="utf-8").splitlines()
ENGLISH, GERMAN = map(list, zip(*(row.split("\t") for row in ROWS), strict=True))


def test_the_data_holds_the_same_text():
    store = Store(DATA)
    sides = store.bitext("train", Direction("eng_Latn", "deu_Latn"))
    text = [[store.vocabulary.shared.decode(side[i]) for i in range(len(side))] for side in sides]
    assert text == [ENGLISH, GERMAN]


@pytest.mark.parametrize(("path", "engine"), [(MODEL, "torch"), (EXPORT, "ctranslate2")])
def test_it_translates_the_same(path, engine):
    translator = Translator.load(path, engine=engine)
    assert translator.translate(ENGLISH, source="en", target="de") == GERMAN


def test_its_run_resumes(tmp_path):
    flags = ["--restore-file", MODEL, "--preset", "finetune", "--disable-validation"]
    resumed = train(DATA, tmp_path, *flags, "--max-update", 402)
    assert Checkpoint.load(resumed).updates == 402
    assert Translator.load(resumed).translate(ENGLISH, source="en", target="de") == GERMAN
