"""What the layer makes of a line before a model sees it."""

import pytest
from models_for_tests import small_vocabulary

from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.decoding.text.literals import find_literals
from fairseq_mnmt.decoding.text.masking import Sentence
from fairseq_mnmt.decoding.text.sentences import join_line, split_line
from fairseq_mnmt.decoding.text.words import Casing, Recaser, as_read, case_of, in_capitals
from fairseq_mnmt.languages import Direction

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
    "number": [
        *("7", "4827", "1,250.75", "-5", "€20", "50%", "2026-12-29", "4th", "A4", "१२३", "20 €"),
        *("US$ 5", "$5-$10", "15 %", "-12 °C", "2.5 kg", "120 km/h", "3–4 m", "3 × 4 cm", "1 1/2"),
        *("1:02:35", "9:30 am", "1 299,50 Kč", "20,- €", "%50", "1.5e-10", "CO₂", "8 GB"),
    ],
    "identifier": [
        *("#summer_dog", "#Köln2030", "@sam_k", "@a.b@example.social", "/etc/hosts", "~/a/b.txt"),
        *(r"C:\Temp\new.txt", r"C:\Program Files\App", r"\\host\share", "../run.sh", "src/main.py"),
        *("example.org", "shop.example.co.uk/a?b=1", "--dry-run", "--out=/tmp/x", "user_name"),
        "AT&T",
    ],
}


def split(line, language):
    return split_line(line, find_literals(line, language), language)


@pytest.mark.parametrize("frame", ["{}", "It is {}.", "It ({}), too", "这是{}。"])
@pytest.mark.parametrize("kind", LITERALS)
def test_literals_are_found_whole(kind, frame):
    for text in LITERALS[kind]:
        if frame[0] != "这" or text != "-5":
            assert [(x.kind, x.text) for x in find_literals(frame.format(text))] == [(kind, text)]


@pytest.mark.parametrize(
    "text",
    [
        *("a < b and c > d", "Tom & Jerry; so", "a % of it", "caf&eacute;", "at: home", "3月"),
        *("and/or", "e.g. so", "z.B. das", "f.eks. en", "so -- and", "Hin- und -rückweg", "C# too"),
    ],
)
def test_ordinary_text_has_none(text):
    assert not find_literals(text)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("en", "[Dr. Smith runs.] [Does he?]  [Yes!]"),
        ("de", "\t  [Er kam am 3. Mai z. B. früh.] [Gut.] "),
        ("fr", "[M. Dupont court.] [Oui !]"),
        ("fr", "[Voici M. Dupont.] [Oui.]"),
        ("en", "[Ask Ms. Li at 5 a.m. Eastern time.] [Yes.]"),
        ("fr", "[Oui.] [Plan A\u00a0.]"),
        ("zho_Hans", "[你好。][我很好！]"),
        ("hi", "[यह है।] [वह है।]"),
        ("qqq", "[One.] [Two.]"),
        ("en", "  - [One]\r\n\n  ## [Two]\t[Three]"),
        ("en", "[See https://a.org/?Q=a!B or File.Open now.] [Then {a. B} goes.]"),
        ("en", "[<b>One.</b>] [<i>Two.] [Three.</i>]"),
        ("en", "<p>[One]<br>[Two]</p><li>%s</li>"),
        ("en", "[It is fun.] 🎉"),
        ("de", "[Sie steht im 2. Stock.] [Er ist 20.] [Er hat die Nummer 10.] [Kinder lachen.]"),
        ("de", "1. [Es war 1990.] [Kinder feiern Annas 10. Geburtstag am 3. 5. 2020 hier.]"),
        ("cs", "[Stojí ve 3. patře.] [Je mu 20.] [Karel IV. zemřel.]"),
        ("tr", "[Adam 3. katta.] [II. Mehmet ve 2. Dünya Savaşı.]"),
        ("nb", "[Han kom 3. mai.] [Ja.]"),
        ("hu", "[A 3. emeleten 2020. május óta.] [Igen.]"),
        ("en", "[It is 3.] [It ends at 5 p.m.] [It starts at 9 a.m. today.]"),
        ("en", '"[One.] [Two.]" ([Three.] [Four.]) “[Five.]”'),
        ("en", "'[One's here.] [Two.]'"),
        ("en", '[He said "One.] [Two," and left.] ["Why?" she asked.]'),
        ("en", '[We saw "Stop! Or Go" twice (see p. 5. It helps) today.]'),
        ("de", "„[Eins.] [Zwei.]“ »[Drei.] [Vier.]«"),
        ("fr", "« [Un.] [Deux !] » [Trois.]"),
        ("zh", "[他说：“你好。][我很好。]”[然后走了。]"),
        ("km", "[ខ្ញុំទៅ។] [គាត់នៅ ។ល។ ផ្ទះ៕][គាត់]"),
        ("bo", "[ང་འགྲོ།] [ཁོ་ཡོད། །][ཁོ་ཡོད།]"),
        ("en", r"[One.]\n[Two\nwords.]&nbsp;[Three.]"),
        ("en", " * * * "),
        ("en", "https://example.org 2031 {name}"),
    ],
)
def test_sentences_are_cut_out_and_the_rest_is_kept(language, marked):
    excerpts = split(marked.replace("[", "").replace("]", ""), language)
    assert "".join(f"[{x.text}]" if n % 2 else x.text for n, x in enumerate(excerpts)) == marked


@pytest.mark.parametrize("language", ["en", "zh"])
def test_a_line_of_any_length_is_cut_as_a_short_one_is(language):
    sentence = {"en": 'Dr. Li said "no" at 5 p.m. today.', "zh": "他说“不”了。"}[language]
    assert [x.text for x in split(f"{sentence} " * 700, language)[1::2]] == [sentence] * 700


@pytest.mark.parametrize("unit", ["so, and ", "so 1,250.75 kg ", "狗", "so<b>", "é{a}", "e\u0301"])
def test_a_sentence_that_never_ends_is_cut_but_no_literal_is(unit):
    line = unit * 3000
    excerpts = split(line, "en")
    assert "".join(x.text for x in excerpts) == line
    assert [y.text for x in excerpts for y in x.literals] == [x.text for x in find_literals(line)]
    for text, literals in excerpts:
        assert all(text[x.start : x.end] == x.text for x in literals)
        assert len(text) - sum(len(x.text) - 1 for x in literals) <= 2000


@pytest.mark.parametrize(
    ("line", "source", "sentences", "target", "joined"),
    [
        (" One. Two.\nThree.", "en", ["一。", "二。", "三。"], "zh", " 一。二。\n三。"),
        ("一。二。", "zh", ["One.", "Two."], "en", "One. Two."),
        ("“一。”“二。”", "zh", ["One.", "Two."], "en", "“One.” “Two.”"),
        ("One. Two.", "en", ["看 www.a.org", "二。"], "ja", "看 www.a.org 二。"),
    ],
)
def test_sentences_are_joined_as_the_target_is_written(line, source, sentences, target, joined):
    assert join_line([x.text for x in split(line, source)[::2]], sentences, target) == joined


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
        (Casing.CAPITALS, ["A DOG RUNS.", "OK", "DIE STRAßE", "СОБАКА БЕЖИТ"]),
        (Casing.TITLE, ["A Dog Runs", "The Dog on the Beach", "Собака Бежит Домой"]),
        (
            Casing.ORDINARY,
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
    recaser = Recaser(small_vocabulary().shared, "en")
    sentence = Sentence.of(split(text, "en")[1], Direction("en", "de"), recaser, None)
    assert sentence.shown == text
    assert sentence.hiding(range(len(sentence.literals))).shown == shown


@pytest.mark.parametrize(
    "line",
    [
        "Ein Mädchen, das im T-Shirt läuft.",
        "a",
        "Wait -v",
        "One. Two.",
        "Hund ",
        "ℹ Note",
        "x" * 64,
    ],
)
def test_the_short_way_for_plain_words_changes_nothing(monkeypatch, line):
    def read():
        return split_line(line, find_literals(line, "de"), "de")

    quick = read()
    for module in ("literals", "sentences"):
        monkeypatch.setattr(f"fairseq_mnmt.decoding.text.{module}.is_only_words", lambda _: None)
    assert read() == quick
