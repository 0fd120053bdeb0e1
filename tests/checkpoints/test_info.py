from dataclasses import replace
from itertools import combinations, permutations

import pytest
from models_for_tests import untrained_checkpoint
from stores import random_store

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network

CODES = [f"x{number:02}" for number in range(30)]
PAIRS = [f"{a}-{b}" for a, b in combinations(CODES, 2)]


@pytest.fixture
def info(capsys):
    def run(*arguments):
        assert main(["info", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def model(tmp_path):
    path = untrained_checkpoint(tmp_path / "model.pt", "mnmt_emb")
    small = Checkpoint.load(path)
    total = sum(range(len(PAIRS)))
    card = replace(
        small.card,
        languages=CODES,
        targets=CODES,
        supervised=[Direction(*pair) for pair in permutations(CODES, 2)],
        budget=[BudgetRow(pair, 10, 5, n, n / total) for n, pair in enumerate(PAIRS)],
    )
    network = Network(small.arch, small.options, card.vocabulary, CODES)
    small.save_derived(path, network.state_dict(), card)
    return path


def check_summary(short, whole):
    assert len(short.splitlines()) < 35 and max(map(len, short.splitlines())) < 300
    assert "x19 and 10 more" in short and "and 850 more" in short and "--all" in short
    assert all(pair in whole for pair in PAIRS) and "more" not in whole and "--all" not in whole


def test_a_model_of_many_languages_is_summarised(info, model):
    short = info(model)
    check_summary(short, info(model, "--all"))
    rows = [line.split() for line in short.splitlines()[-13:-2]]
    assert (rows[0][0], rows[-1][0]) == (PAIRS[-1], PAIRS[0])
    assert rows[5][:5] == ["425", "others", "4,250", "2,125", "2.00"]


def test_a_data_folder_of_many_languages_is_summarised(info, tmp_path):
    random_store(tmp_path, dict.fromkeys(PAIRS, 2) | {PAIRS[7]: 9}, mono={"x00": 3})
    short = info(tmp_path)
    check_summary(short, info(tmp_path, "--all"))
    rows = [line.split() for line in short.splitlines()]
    assert ["train", "435", "30", "877", "2", "9"] in rows and ["mono", *"11333"] in rows


def test_a_small_model_is_shown_whole(info, tmp_path):
    path = untrained_checkpoint(tmp_path / "model.pt")
    assert info(path) == info(path, "--all")


def test_an_error_lists_few_of_many_directions(model):
    with pytest.raises(MnmtError, match=r"It has x00-x00, .* x00-x19 and 880 more\.$"):
        Translator.load(model).model.require(Direction("de", "en"))
