"""The layer's promises, for arbitrary text and for models that have learned nothing."""

import re
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_mnmt import Translator

DE_EN = {"source": "de", "target": "en", "beam": 2}

# None holds another, so each can be counted as a substring.
LITERALS = [
    *("%s", "%d", "%1$s", "{name}", "{n, plural, one {# x} other {# y}}", "$HOME", "${path}"),
    *("https://example.org/a?x=y", "anna@example.net", "🎉", "👩‍🔬", "🇩🇪", "4827", "1:02:35"),
    *("-16 °C", "#tag", "/etc/hosts", "--dry-run", "東京"),
]
words = st.sampled_from(
    [
        "der",
        "Hund",
        "Kind",
        "ALTEN",
        "Stuhl",
        "heute.",
        "狗",
        "собака",
        "Rin\u00adg!",
        "und,",
        "(so)",
    ]
)
plain = st.lists(words | st.sampled_from(LITERALS), min_size=1, max_size=6).map(" ".join)
markup = st.recursive(
    plain,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(" ".join)
        | st.builds("<{0}>{1}</{0}>".format, st.sampled_from(["b", "i", "em", "p"]), inner)
    ),
    max_leaves=5,
)
noise = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from(" .%${}<>&\\\t\n'aB1"))


@pytest.fixture(scope="module", params=["trained", "untrained", "untrained on torch", "lstm"])
def translator(request, babbler, fluent):
    if request.param == "trained":
        return fluent
    if request.param == "lstm":
        return Translator.load(babbler(backbone="lstm", restrict_output=True))
    return Translator.load(babbler(), engine="torch" if "torch" in request.param else "auto")


def nesting(text):
    """Each element's path. The text between tags may be anything."""
    tags = "".join(re.findall("</?(?:b|i|em|p)>", text))

    def paths(element):
        return [f"{x.tag}/{path}" for x in element for path in ["", *paths(x)]]

    return sorted(paths(ElementTree.fromstring(f"<root>{tags}</root>")))


@given(lines=st.lists(markup, min_size=1, max_size=3), pivot=st.sampled_from([None, None, "ru"]))
def test_each_literal_comes_out_once_and_tags_nest_as_they_did(translator, lines, pivot):
    outputs = translator.translate(lines, pivot=pivot, max_len_b=16, **DE_EN)
    for line, output in zip(lines, outputs, strict=True):
        assert list(map(output.count, LITERALS)) == list(map(line.count, LITERALS))
        assert nesting(output) == nesting(line)
        assert re.findall("%[sd]", output) == re.findall("%[sd]", line)


@given(lines=st.lists(noise, max_size=4))
def test_line_n_stays_line_n_whatever_the_text(translator, lines):
    lines = [f" {line} 🎉 {{name}} ({number})" for number, line in enumerate(lines, start=4827)]
    outputs = translator.translate(lines, max_len_b=16, glossary={"a": "Quax"}, **DE_EN)
    for number, (line, output) in enumerate(zip(lines, outputs, strict=True), start=4827):
        assert output.startswith(" ")
        for kept in ("\n", "🎉", "{name}", str(number)):
            assert output.count(kept) == line.count(kept)


@given(line=markup)
def test_each_term_comes_out(translator, line):
    glossary = {"Hund": "Quax", "stuhl": "Zor Blat"}
    (output,) = translator.translate([line], glossary=glossary, max_len_b=16, **DE_EN)
    assert [output.count("Quax"), output.count("Zor Blat")] == [
        line.count("Hund"),
        line.count("Stuhl"),
    ]
