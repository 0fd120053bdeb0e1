"""The files of format version 3. Every later release must pass this."""

import json
from pathlib import Path

import pytest
from models_for_tests import train, untrained_checkpoint

from fairseq_mnmt import Translator, __version__, evaluate
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.stored import FORMAT_VERSION

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v3"
DATA, MODEL, EXPORT = FIXTURES / "data", FIXTURES / "checkpoint.pt", FIXTURES / "export"
ROWS = (FIXTURES / "checkpoint.txt").read_text(encoding="utf-8").splitlines()
ENGLISH, GERMAN = map(list, zip(*(row.split("\t") for row in ROWS), strict=True))


def test_the_data_holds_the_same_text():
    store = Store(DATA)
    sides = store.bitext("train", Direction("en", "de"))
    text = [[store.vocabulary.shared.decode(side[i]) for i in range(len(side))] for side in sides]
    assert text == [ENGLISH, GERMAN]


@pytest.mark.parametrize(("path", "engine"), [(MODEL, "torch"), (EXPORT, "ctranslate2")])
def test_it_translates_the_same(path, engine):
    translator = Translator.load(path, engine=engine)
    assert translator.translate(ENGLISH, source="en", target="de", search="beam") == GERMAN


def test_the_dictionary_translates_the_same():
    expected = (FIXTURES / "dictionary.txt").read_text(encoding="utf-8").splitlines()
    translator = Translator.load(FIXTURES / "dictionary.json")
    assert translator.translate(ENGLISH, source="en", target="de") == expected != ENGLISH


@pytest.mark.parametrize("path", [MODEL, EXPORT])
def test_a_model_keeps_its_dictionary_its_searches_and_its_identifier(path):
    expected = (FIXTURES / "dictionary.txt").read_text(encoding="utf-8").splitlines()
    translator = Translator.load(path)
    assert translator.translate(ENGLISH, source="en", target="de") == expected
    assert translator.model.card.searches["en-de"].method == "dictionary"
    assert translator.model.identifier.classify(GERMAN) == ["de"] * len(GERMAN)


def test_its_run_resumes(tmp_path):
    resumed = train(DATA, tmp_path, "--restore-file", MODEL, "--max-update", 302)
    assert [each["update"] for each in Checkpoint.load(resumed).card.validations] == [300, 302]


def test_all_that_is_stored_names_the_format_and_the_release(demo_corpus, demo_data, tmp_path):
    model = untrained_checkpoint(tmp_path / "model.pt")
    assert main(["export", str(model), "--directions=en-de", f"--destdir={tmp_path}/export"]) == 0
    scope = {"evaluations": "supervised", "languages": "en,de", "limit": 1, "beam": 1}
    evaluate(model, testpref=demo_corpus / "test", destdir=tmp_path / "report", **scope)
    files = [demo_data / "data.json", *tmp_path.glob("[er]*/[er]*.json")]
    states = [
        Checkpoint.load(model).state["task_state"],
        *(json.loads(x.read_text()) for x in files),
    ]
    assert [(x["format_version"], x["release"]) for x in states] == [
        (FORMAT_VERSION, __version__)
    ] * 4
