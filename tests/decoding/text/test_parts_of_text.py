"""What the layer makes of a line before a model sees it."""

import pytest
from models_for_tests import small_vocabulary

from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.decoding.text.casing import Case, Recaser, case_of, in_capitals
from fairseq_mnmt.decoding.text.invisible import as_read
from fairseq_mnmt.decoding.text.literals import find_literals
from fairseq_mnmt.decoding.text.sentence import Sentence
from fairseq_mnmt.decoding.text.sentences import lay_out

LITERALS = {
    "placeholder": [
        *("%s", "%d", "%1$s", "%05.2f", "%(name)s", "%lld", "%@", "%1", "%%", "%PRODUCTNAME"),
        *("%PATH%", "{}", "{0}", "{name}", "{{ user.name }}", "{0:>8}", "{n, number, integer}"),
        *("{n, plural, one {# dog.} other {# Dogs}}", "%{count}", "$1", "$HOME", "${x:-1}"),
        *("$(ARG1)", "$name$", "#name#", "&amp;", "&nbsp;", "`ls -l`", "\\n"),
    ],
    "tag": ["<b>", "</b>", "<br/>", "<x:g id='1'>", '<a href="https://a.org/?b=>">', "<0>"],
    "address": [
        *("https://example.org/a7?x=1", "www.example.org", "anna.b+c@example.co.uk"),
        "https://de.wikipedia.org/wiki/Köln_(Stadt)",
    ],
    "emoji": ["🙂", "👍🏽", "👩‍👩‍👧", "🇩🇪", "❤️", "1️⃣", "©"],
    "number": ["7", "4827", "1,250.75", "-5", "€20", "50%", "2026-12-29", "4th", "A4", "१२३"],
}


@pytest.mark.parametrize("frame", ["{}", "It is {}.", "It ({}), too", "这是{}。"])
@pytest.mark.parametrize("kind", LITERALS)
def test_literals_are_found_whole(kind, frame):
    for text in LITERALS[kind]:
        if frame[0] != "这" or text != "-5":
            assert [(x.kind, x.text) for x in find_literals(frame.format(text))] == [(kind, text)]


@pytest.mark.parametrize(
    "text", ["a < b and c > d", "Tom & Jerry; so", "a % of it", "caf&eacute;", "at: home", "3月"]
)
def test_ordinary_text_has_none(text):
    assert not find_literals(text)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "[Dr. Smith runs.] [Does he?]  [Yes!]"),
        ("de", "\t  [Er kam am 3. Mai z. B. früh.] [Gut.] "),
        ("fr", "[M. Dupont court.] [Oui !]"),
        ("zho_Hans", "[你好。][我很好！]"),
        ("hi", "[यह है।] [वह है।]"),
        ("qqq", "[One.] [Two.]"),
        ("en", "  - [One]\r\n\n  ## [Two]\t[Three]"),
        ("en", "[See https://a.org/?Q=a!B or File.Open now.] [Then {a. B} goes.]"),
        ("en", "[<b>One.</b>] [<i>Two.] [Three.</i>]"),
        ("en", "<p>[One]<br>[Two]</p><li>%s</li>"),
        ("en", "[It is fun.] 🎉"),
        ("en", " * * * "),
        ("en", "https://example.org 2031 {name}"),
    ],
)
def test_sentences_are_cut_out_and_the_rest_is_kept(language, marked):
    layout = lay_out(marked.replace("[", "").replace("]", ""), language)
    sentences = [f"[{each.text}]" for each in layout.sentences]
    assert "".join(map(str.__add__, layout.gaps, [*sentences, ""])) == marked


def test_sentences_are_joined_as_the_target_is_written():
    assert (
        lay_out(" One. Two.\nThree.", "en").join(["一。", "二。", "三。"], "zh")
        == " 一。二。\n三。"
    )
    assert lay_out("一。二。", "zh").join(["One.", "Two."], "en") == "One. Two."
    assert lay_out("One. Two.", "en").join(["看 www.a.org", "二。"], "ja") == "看 www.a.org 二。"


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Kin\u00adder\u00a0spie\u200blen\u202f \u2003hier\ufeff\u200e\x00", "Kinder spielen hier"),
        ("Auf\u200clage", "Auflage"),
        ("caf&eacute; isn&#39;t &amp;", "café isn't &amp;"),
        *((text, text) for text in ("می\u200cخواهم", "ශ්\u200dරී", "ខ្ញុំ\u200bទៅ")),
    ],
)
def test_only_invisible_characters_that_a_script_needs_stay(text, read):
    assert as_read(text) == read


@pytest.mark.parametrize(
    ("case", "texts"),
    [
        (Case.CAPITALS, ["A DOG RUNS.", "OK", "DIE STRAßE", "СОБАКА БЕЖИТ"]),
        (Case.TITLE, ["A Dog Runs", "The Dog on the Beach", "Собака Бежит Домой"]),
        (
            Case.ORDINARY,
            ["I", "A dog.", "Ein Hund", "Save as PDF", "导出为 PDF", "Ein Hund rennt am Strand"],
        ),
    ],
)
def test_a_sentences_case(case, texts):
    assert [case_of(text) for text in texts] == [case] * len(texts)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Der große Hund läuft mit dem BMX über die Straße."),
        ("en", "Today I think Anna isn't here."),
        ("tr", "İyi kız ılık suyu içti."),
    ],
)
def test_words_get_the_case_that_the_vocabulary_knows(language, text):
    recaser = Recaser(train_segmenter([text] * 5, 400), language)
    assert recaser.recase([in_capitals(text, language)]) == [text]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("{name} runs to %s, and <b>sits</b> 🐶", "runs to, and sits"),
        ("The file '%1' (%2) is gone.", "The file is gone."),
        ("An <b>un</b>happy a&nbsp;b", "An unhappy a b"),
    ],
)
def test_hidden_literals_leave_no_trace(text, shown):
    (passage,) = lay_out(text, "en").sentences
    sentence = Sentence.of(passage, Recaser(small_vocabulary().shared, "en"), None)
    assert sentence.shown == text
    assert sentence.hiding(range(len(sentence.literals))).shown == shown
