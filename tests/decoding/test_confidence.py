"""A translation's confidence: what lowers it, and what must not change it."""

from pathlib import Path

import pytest

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.decoding.dictionary_model import write_dictionary

DE_EN = {"source": "de", "target": "en"}
STORED = Path(__file__).parents[1] / "fixtures" / "v1" / "export"


@pytest.fixture(scope="module")
def words(demo_data, tmp_path_factory):
    write_dictionary(Store(demo_data), [], path := tmp_path_factory.mktemp("words") / "words.json")
    return path


@pytest.fixture(scope="module", params=["network", "dictionary", "both"])
def translator(request, trained, words):
    dictionary = Translator.load(words)
    if request.param == "dictionary":
        return dictionary
    network = Translator.load(trained("mnmt_attn"))
    network.model.identifier = dictionary.model.identifier
    network.model.dictionary = dictionary.model.dictionary if request.param == "both" else None
    return network


def test_each_kind_of_fault_lowers_it(translator, test_set):
    for row in range(8):
        source, right = test_set["de"][row], test_set["en"][row]
        first, second, *_ = right.split()
        wrong = [test_set["en"][row + 50], test_set["tr"][row], source, f"{first} {second}."]
        wrong += [f"{right[:-1]}{f' {second}' * 6}.", ""]
        best, *others = translator.confidence([source] * 7, [right, *wrong], **DE_EN)
        assert 1 >= best > max(others) and min(others) == others[-1] == 0


def test_neighbours_markup_and_capitals_change_nothing(translator, test_set):
    pairs = list(zip(test_set["de"][:6], test_set["en"][:6], strict=True))
    alone = [translator.confidence([a], [b], **DE_EN)[0] for a, b in pairs]
    for dress in (str, "<p>{} 🐕</p>".format, lambda x: f"{x} {x}"):
        dressed = ([dress(text) for text in side] for side in zip(*pairs, strict=True))
        assert translator.confidence(*dressed, **DE_EN) == pytest.approx(alone, abs=1e-4)
    loud = translator.confidence(*([text.upper()] for text in pairs[0]), **DE_EN)
    assert loud == pytest.approx(alone[:1], abs=0.05)


def test_a_line_without_words_is_right_only_as_a_copy(translator):
    pairs = [("", ""), (" ", " "), ("1.200,5", "1,200.5"), ("", "Dog"), ("12", "13")]
    assert translator.confidence(*zip(*pairs, strict=True), **DE_EN) == [1, 1, 1, 0, 0]
    assert translator.confidence([], [], **DE_EN) == []


def test_long_lines_and_unequal_sentences_get_a_figure(translator, test_set):
    source, right = (test_set[code][:5] for code in ("de", "en"))
    merged = " ".join([right[0].replace(".", ","), *right[1:]])
    lines = [" ".join(source), " ".join(source), "Hund " * 700, "1" * 3000 + " Hund"]
    texts = [" ".join(right), merged, "dog " * 700, "1" * 3000 + " dog"]
    whole, joined, *long = translator.confidence(lines, texts, **DE_EN)
    assert joined == pytest.approx(whole, rel=0.5)
    assert all(0 < figure < 1 for figure in long)


def test_through_a_pivot_plain_text_gets_the_figure_of_what_nbest_gave(translator, test_set):
    lines, way = [*test_set["de"][:3], ""], {"source": "de", "target": "ru", "pivot": "en"}
    found = [best for (best,) in translator.nbest(lines, 1, **way)]
    figures = translator.confidence(lines, found, **way)
    assert translator.confidence(lines, [each.text for each in found], **way) == figures
    assert translator.confidence(lines[:1], [found[1].text], **way)[0] < figures[0]
    with pytest.raises(MnmtError, match="Give the `pivot`"):
        translator.confidence(lines, found, source="de", target="ru")
    with pytest.raises(MnmtError, match="4 lines and 1 translations"):
        translator.confidence(lines, found[:1], **way)


def test_a_one_way_export_needs_no_reverse_direction(words):
    translator, lines = Translator.load(STORED), ["Der Hund schläft.", ""]
    assert not translator.can_translate(("en", "de"))
    translator.model.identifier = Translator.load(words).model.identifier
    assert 0 < translator.confidence(lines[:1], ["The dog sleeps."], **DE_EN)[0] < 1


def test_the_command_prints_it_before_each_text(mnmt, words):
    translator, lines = Translator.load(words), ["Der Hund schläft.", ""]
    texts = translator.translate(lines, **DE_EN)
    figure, _ = translator.confidence(lines, texts, **DE_EN)
    command, stdin = ["translate", words, "-s", "de", "-t", "en", "--confidence"], "\n".join(lines)
    assert mnmt(*command, stdin=f"{stdin}\n".encode())[1] == f"{figure:.3f}\t{texts[0]}\n1.000\t\n"
    listed = mnmt(*command, "--nbest", "1", stdin=stdin.encode())[1]
    assert listed == f"1\t0.0000\t{figure:.3f}\t{texts[0]}\n"
