"""What `Translator` and the commands make of wrong and extreme arguments."""

import math
from pathlib import PurePath

import numpy as np
import pytest

from fairseq_mnmt import MnmtError, Translator

DE_EN = {"source": "de", "target": "en"}


@pytest.fixture(scope="module")
def translator(babbler):
    return Translator.load(PurePath(babbler()))


@pytest.mark.parametrize("bad", [None, math.nan, 7, b"Hund", ["Hund"], "Hu\udce4nd"])
def test_a_line_that_is_not_text_is_named_by_its_index(translator, bad):
    with pytest.raises(MnmtError, match="at index 2 ") as caught:
        translator.translate(["Hund", "", bad], **DE_EN)
    str(caught.value).encode()  # The message itself can be printed.
    with pytest.raises(MnmtError, match="at index 0 "):
        translator.nbest(iter([bad]), 1, **DE_EN)


@pytest.mark.parametrize("lines", ["Hund", b"Hund", None])
def test_what_is_no_list_of_lines_can_be_caught_as_either_class(translator, lines):
    with pytest.raises(TypeError, match="list of lines") as caught:
        translator.translate(lines, **DE_EN)
    assert isinstance(caught.value, MnmtError)


@pytest.mark.parametrize(
    ("keyword", "values", "message"),
    [
        ("beam", [1001, 10**8], "--beam must be at most 1,000"),
        ("beam", [True, 2.5, "5", None, math.nan, math.inf], "beam must be a whole number"),
        ("n", [0, 6, 10**8], "--nbest must be from 1"),
        ("n", [True, 1.0, None], "n must be a whole number"),
        ("length_penalty", [math.inf, -math.inf, 11], "--lenpen must be"),
        ("length_penalty", [True, "1", 1j], "length_penalty must be a number"),
        ("wu_penalty", ["no", 0.6, []], "wu_penalty must be True or False"),
        ("source", [None, 1, ["de"]], "source must be a string"),
        ("pivot", [False, ["ru"]], "pivot must be a string"),
    ],
)
def test_a_wrong_option_is_named(translator, keyword, values, message):
    for value in values:
        with pytest.raises(MnmtError, match=message):
            translator.nbest(["Hund"], **DE_EN | {"n": 1, keyword: value})


def test_the_widest_beam_and_numpys_values_are_taken(translator):
    assert len(translator.nbest(["a"], 1000, beam=1000, **DE_EN)[0]) == 1000
    options = {"beam": np.int64(2), "length_penalty": np.float32(1), "wu_penalty": np.False_}
    expected = translator.translate(["Hund"], beam=2, **DE_EN)
    assert translator.translate(np.array(["Hund"]), **options, **DE_EN) == expected


@pytest.mark.parametrize("path", [None, 5, b"m.pt", [None], "a\0b", "~nobody-at-all/m", "x" * 300])
def test_what_names_no_model_is_refused(path):
    with pytest.raises(MnmtError, match=r"named by a path|does not exist|name too long"):
        Translator.load(path)


def test_other_wrong_types_are_refused(translator, babbler):
    with pytest.raises(MnmtError, match="int8 must be True or False"):
        Translator.load(babbler(), int8="no")
    for direction in ("de-en", "de", None, ("de", "en", "ru")):
        with pytest.raises(MnmtError, match="Give a pair"):
            translator.can_translate(direction)


def test_a_huge_beam_is_refused_before_the_model_is_opened(mnmt):
    status, _, error = mnmt("translate", "missing.pt", "-s", "de", "-t", "en", "--beam", 10**8)
    assert (status, error) == (1, "error: --beam must be at most 1,000, not 100,000,000.\n")
