"""What holds for any document of any format, whatever a model writes."""

import re

import lxml.etree
import polib
import pytest
from documents_for_tests import DOCUMENTS, frame_of, shouted, translated
from hypothesis import given, settings
from hypothesis import strategies as st

from fairseq_mnmt.decoding.documents import Document

CATALOGUES = ("po", "xliff")
MARK = re.compile(r"(</?x\d+/?>|\{\d+\})")
MARKUP = [
    *("<script>", "</p>", "<!--", "]]>", "&amp;", "&", '"', "'", "\\", "\n\n", "\r", "\0", "<i "),
    *("# ", "- ", "1. ", "> ", "*", "**", "_", "`", "```", "~~", "|", "[a](b)", "[ref]", "!", "["),
    *("]", "(c)", ":", "---", "{", "}", "#", "{\\b1}", " --> ", "<x9>", "word", " ", "“", "%n"),
]


@pytest.mark.parametrize("format", [each for each in DOCUMENTS if each not in CATALOGUES])
@settings(max_examples=20)
@given(st.data())
def test_a_translator_that_returns_its_input_gives_the_same_bytes(format, data):
    content = data.draw(DOCUMENTS[format])
    assert translated(content, format, str) == content


@settings(max_examples=20)
@given(DOCUMENTS["po"])
def test_it_fills_a_catalogue_with_its_sources_and_changes_no_other_byte(content):
    new = translated(content, "po", str)
    for entry in polib.pofile(new.decode().replace("\u2028", " ")):
        if not entry.obsolete and entry.msgstr != "Da":
            assert entry.fuzzy and (entry.msgstr or entry.msgstr_plural[0]) == entry.msgid
    emptied = re.sub(rb'(?m)^(msgstr(?:\[\d\])?) ".*"', rb'\1 ""', new)
    assert re.sub(rb"#, fuzzy\r?\n| fuzzy,", b"", emptied) == content


@settings(max_examples=20)
@given(DOCUMENTS["xliff"])
def test_it_fills_xliff_with_its_sources_and_changes_no_other_byte(content):
    new = translated(content, "xliff", str)
    for source in lxml.etree.fromstring(new).iter("{*}source"):
        texts = [list(each.itertext()) for each in (source, source.getnext())]
        assert texts[1] in (texts[0], ["Da"])
    added = rb"\s*<target/>|\s*<target state=.*?</target>"
    assert re.sub(added, b"", new) == re.sub(added, b"", content)


@pytest.mark.parametrize("format", ["html", "markdown", "json", "srt", "vtt", "docx"])
@settings(max_examples=20)
@given(st.data())
def test_each_translation_is_read_back_from_its_place(format, data):
    content = data.draw(DOCUMENTS[format])
    texts = Document(content, format, "de").texts
    again = Document(translated(content, format, shouted), format, "de").texts
    assert set(again) == set(map(shouted, texts))


@pytest.mark.parametrize("format", DOCUMENTS)
@settings(max_examples=20)
@given(st.data(), st.randoms(use_true_random=True))
def test_no_output_of_a_model_becomes_markup(format, data, random):
    def hostile(line):
        parts = MARK.split(line)
        parts[::2] = ["".join(random.choices(MARKUP, k=3)) for _ in parts[::2]]
        if random.random() < 0.5:
            random.shuffle(parts)
        if random.random() < 0.2:
            parts = random.choices(parts, k=len(parts))
        return "".join(parts)

    content = data.draw(DOCUMENTS[format])
    new = translated(content, format, hostile)
    assert frame_of(new, format) == frame_of(translated(content, format, str), format)
    Document(new, format, "de")  # An ICU message that is broken would be refused.
