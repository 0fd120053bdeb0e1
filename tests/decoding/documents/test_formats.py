"""What each format translates, what it leaves, and what it refuses."""

import io
import json
import zipfile

import pytest
from documents_for_tests import PO_HEADER, docx, part_of, run, shouted, translated, xliff

from fairseq_mnmt import MnmtError
from fairseq_mnmt.decoding.documents import Document, format_of

CUE = "1\n00:00:01,000 --> 00:00:02,000\n"
PLURAL = 'msgid "{}"\nmsgid_plural "%d dogs"\nmsgstr[0] ""\nmsgstr[1] ""\n'


@pytest.mark.parametrize(
    ("format", "content", "texts"),
    [
        (
            "html",
            "<p>A <b>big</b>\n dog.<p>A cat.<br>Two",
            ["A <x1>big</x1> dog.", "A cat.", "Two"],
        ),
        ("html", "Run <code>a <i>b</i></code> now<img src=x>", ["Run {1} now"]),
        ("html", '<div translate="no"><div>a</div>b<p translate=yes>c</div>d<!-- e', ["c", "d"]),
        ("html", "<ul><li translate=no>a<li>b</ul><p CLASS='x notranslate'>c<p>d", ["b", "d"]),
        ("html", "<SCRIPT>'<p>'</Script >a<style>p { a: b }</style><pre>a\n b", ["a"]),
        ("html", "&lt;x1&gt; {2} &amp; <i>b</i> c", ["<x1> {2} & <x3>b</x3> c"]),
        ("html", "<a href=1>Home</a> | <a href=2><b>News</b></a>", ["Home", "News"]),
        ("html", "<html lang=en>So <q lang=fr>oui</q><noscript><p>No</noscript>", ["So {1}", "No"]),
        ("html", "<meta name=description content=a><input type=submit value=b name=c>", ["a", "b"]),
        (
            "markdown",
            "---\na: b\n---\n# c {#d}\n\n    e\n\n- [x] f $g$[^h]\n\n[^h]: i",
            ["c", "f {1}", "i"],
        ),
        ("markdown", "a [[b]]", ["a {1}"]),
        ("markdown", "a [[b]](c)", ["a <x1>[b]</x1>"]),
        ("markdown", "See [`a`](b), <kbd>c</kbd> and ![d](e).", ["d", "See {1}, {2} and {3}."]),
        ("markdown", ":::note\na\nb\n:::\n\n> [!TIP]\n> c  \n> d", ["a b", "c", "d"]),
        ("markdown", "<div translate=no>\n\na\n\n</div>\n\n<p>\nb\n</p>", ["b"]),
        ("json", '{"a": ["b", 1, "1.5", "b"], "c" : {"d": "\\ud800 e"}}', ["b"]),
        (
            "json",
            "\"I have {n, plural, =1 {it''s} other {# '{'x'}'}}.\"",
            ["it's", "{1} {x}", "I have {1}."],
        ),
        ("srt", CUE + "{\\an8}<i>a\nb</i>\n\n" + CUE + "- c\n- d", ["a b", "- c", "- d"]),
        ("vtt", "WEBVTT\n\nNOTE a\n\nb\n00:01.000 --> 00:02.000\n<v C>d &amp; e", ["d & e"]),
        (
            "docx",
            docx(f"<w:p>{run('a ')}<w:commentRangeStart/>{run('b')}<w:commentRangeEnd/></w:p>"),
            ["a <x1>b</x1>"],
        ),
        (
            "wrapped",
            "a\n b\n\nTitle\n=====\n- c\n  d\n- e\n",
            ["a b", "Title", "=====", "- c d", "- e"],
        ),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_the_texts_that_a_model_gets(format, content, texts):
    assert Document(content, format, "de").texts == texts


@pytest.mark.parametrize(
    ("format", "content", "translation", "expected"),
    [
        ("html", "<p>\n a <b>b</b>\n</p>", "<x1>c</x1> <d>", "<p>\n <b>c</b> &lt;d&gt;\n</p>"),
        ("html", "long <b>b</b>", "</x1>c<x1>", "c <b></b>"),
        ("html", "<td\r\n title=a  x='1'>", '"b"', "<td\r\n title=\"&quot;b&quot;\"  x='1'>"),
        ("html", 'a <b href="', "c", 'c <b href="'),
        ("html", "<p>a</p>", " ", "<p>a</p>"),
        ("markdown", "a", "see_it [1] & *", "see_it [1] & *"),
        ("markdown", "# A dog", "Ein Hund.", "# Ein Hund"),
        ("markdown", "A dog.", "Ein Hund.", "Ein Hund."),
        ("markdown", "Number", "Nr.", "Nr."),
        ("markdown", "หมา", "Ein Hund.", "Ein Hund."),
        ("markdown", "- a", "1. *b*", "- 1\\. \\*b\\*"),
        ("markdown", "a **b**", "<x1>「c」</x1>は", "<strong>「c」</strong>は"),
        ("markdown", "a [b]\n\n[b]: u", "<x1>c</x1>(d)", "[c][b]\\(d)\n\n[b]: u"),
        ("markdown", "|a|\n|-|", "b|c", "|b\\|c|\n|-|"),
        ("json", '{"a":"b %s", "n":1.0}', "5 % {x} %s", '{"a":"5 %% x %s", "n":1.0}'),
        ("json", '"{n, plural, one {a #}}"', "#l'{1}", "\"{n, plural, one {'#'l''#}}\""),
        ("srt", CUE + "<i>a\nb</i>\n", "one two three four", CUE + "<i>one two\nthree four</i>\n"),
    ],
)
def test_how_a_translation_is_written(format, content, translation, expected):
    assert translated(content, format, lambda _: translation) == expected


@pytest.mark.parametrize(
    ("target", "tag"),
    [
        ("deu_Latn", '<html lang="de">'),
        ("x1", '<html lang="x1">'),
        ("ar", '<html dir="rtl" lang="ar">'),
    ],
)
def test_a_page_names_its_new_language(target, tag):
    assert translated("<html lang=en>", "html", str, target) == tag


def test_a_file_keeps_its_encoding_where_that_can_spell_the_translation():
    def russian(line):
        return f"{line} я"

    page = "<meta charset=iso-8859-1>ä“".encode("cp1252")
    assert translated(page, "html", russian) == page + b" &#1103;"
    assert translated("ä\r".encode("utf-16"), "markdown", russian) == "ä я\r".encode("utf-16")
    assert translated(b"\xe4", "markdown", russian, encoding="cp1252") == "ä я".encode()
    old = PO_HEADER.replace("UTF-8", "ISO-8859-1") + 'msgid "ä"\nmsgstr ""'
    new = PO_HEADER + '#, fuzzy\nmsgid "ä"\nmsgstr "ä я"'
    assert translated(old.encode("latin-1"), "po", russian) == new.encode()


def test_a_catalogue_keeps_its_translations_and_marks_the_new_ones():
    frame = PO_HEADER + '#, {}c-format\nmsgid "a %s"\nmsgstr "{}"\n\nmsgid "b"\nmsgstr  "c"\n\n'
    frame += '{}#| msgid "d"\nmsgid "e"\nmsgstr "{}"\n'
    new = frame.format("fuzzy, ", "A %s", "#, fuzzy\n", "E")
    assert translated(frame.format("", "", "", ""), "po", shouted) == new


def inflected(line):
    """It tells which count the model saw."""
    return f"{line}({line[0]}x)" if line[0].isdigit() else line


@pytest.mark.parametrize(
    ("target", "old", "new"),
    [
        ("de", "one {a} other {# b}", "one {a} other {# b}"),
        ("de", "=1 {a} other {# b}", "=1 {a} other {# b}"),
        ("x1", "other {# b}", "other {# b}"),
        ("en", "other {{n} b}", "one {{n} b(1)} other {{n} b}"),
        ("ja", "one {a} other {# b}", "=1 {a} other {# b}"),
        ("cs", "one {a}\n other {# b}", "one {a}\n few {# b(2)}\n many {# b}\n other {# b}"),
        ("ru", "one {# a} other {b}", "one {# a} few {b} many {b} other {b}"),
        (
            "ru",
            "one {a} other {# b}",
            "=1 {a} one {# b(2)} few {# b(2)} many {# b(5)} other {# b}",
        ),
        (
            "pl",
            "offset:1 =3 {a} one {a} many {c} other {# b}",
            "offset:1 =3 {a} one {a} many {c} few {# b(3)} other {# b}",
        ),
    ],
)
def test_an_icu_plural_gains_the_categories_of_the_target(target, old, new):
    old, new = (json.dumps(f"{{n, plural, {each}}}") for each in (old, new))
    assert translated(old, "json", inflected, target).replace("x)", ")") == new


def test_plurals_within_plurals_grow_only_so_much():
    nested = json.dumps("{n, plural, other {# b " * 20 + "}}" * 20)
    assert len(translated(nested, "json", str, "ar")) < 10 * len(nested)


@pytest.mark.parametrize(
    ("target", "one", "forms"),
    [
        ("cs", "One dog", ["One dog", "%d dogs(2)", "%d dogs(5)"]),
        ("ru", "One dog", ["%d dogs(1)", "%d dogs(2)", "%d dogs(5)"]),
        ("ja", "%d dog", ["%d dogs(2)"]),
        ("x1", "%d dog", ["%d dog(1)", "%d dogs(2)"]),
    ],
)
def test_a_template_gets_the_plural_forms_of_the_target(target, one, forms):
    new = translated(PLURAL.format(one), "po", inflected, target).replace("x)", ")")
    assert f"Language: {target}\\n" in new and f"nplurals={len(forms)};" in new
    assert new.endswith("".join(f'msgstr[{n}] "{form}"\n' for n, form in enumerate(forms)))


def test_xliff_1_gets_targets_for_review():
    units = (
        "<trans-unit>\n <source>a <g id='1'>b</g></source>{}</trans-unit>"
        "<trans-unit><source>c</source>{}</trans-unit>"
        "<group translate='no'><trans-unit><source>d</source></trans-unit></group>"
    )
    target = '<target state="needs-review-translation" state-qualifier="mt-suggestion">{}</target>'
    old = xliff(units.format("", "<target state='new'>c</target>"), "")
    new = xliff(units.format("\n " + target.format("A <g id='1'>B</g>"), target.format("C")))
    assert translated(old, "xliff", shouted) == new


def test_xliff_2_with_a_code_inside_a_plural():
    frame = "<x:xliff xmlns:x='u' version='2.0'{}><x:unit><x:segment{}><x:source>{}</x:source>{}"
    frame += "</x:segment></x:unit></x:xliff>"
    source, state = "{n, plural, other {<x:ph id='1'/> dogs}}", ' state="translated"'
    target = f"<x:target>{source.replace('dogs', 'DOGS')}</x:target>"
    new = frame.format(' trgLang="de"', f'{state} subState="mnmt:needs-review"', source, target)
    assert translated(frame.format("", "", source, ""), "xliff", shouted) == new


def test_word_gets_whole_sentences_and_keeps_formats_fields_and_boxes():
    edge, code = "<w:r><w:fldChar w:fldCharType='{}'/></w:r>", "<w:instrText>PAGE</w:instrText>"
    field = f"{edge.format('begin')}<w:r>{code}</w:r>{run('iv')}{edge.format('end')}"
    box = "<w:r><w:drawing><w:p>{}</w:p></w:drawing></w:r>"
    body = [run("A lo"), "<w:proofErr/>", run("ng "), run("dog", "<w:b/>"), run(" on "), field]
    content = docx(
        f"<w:p>{''.join(body)}{box.format(run('box'))}</w:p>",
        footer1=f"<w:p>{run('foot')}</w:p>",
        styles="<w:lang w:val='en-GB'/>",
    )
    known = {"box": "Kasten", "A long <x1>dog</x1> on {2}": "{2}: <x1>Hund</x1>", "foot": "Fuß"}
    new = translated(content, "docx", known.__getitem__)
    expected = [field, run(": "), run("Hund", "<w:b/>"), box.format(run("Kasten"))]
    assert f"<w:p>{''.join(expected)}</w:p>" in part_of(new)
    assert run("Fuß") in part_of(new, "footer1") and 'w:val="de"' in part_of(new, "styles")
    assert zipfile.ZipFile(io.BytesIO(new)).read("word/media/image.png") == b"\x89PNG"


@pytest.mark.parametrize(
    ("format", "content", "message"),
    [
        ("html", "a" * 100_001, "over 100,000 bytes"),
        ("html", b"a\n\xe4", "line 2: byte 0xE4"),
        ("json", "[" * 101 + "]" * 101, "nests over 100 deep"),
        ("json", json.dumps("{n, plural, one {a}"), "malformed ICU message"),
        ("po", 'msgid "a"\nb', r"malformed.*line 2"),
        (
            "po",
            PO_HEADER.replace(": de", ": fr") + 'msgid "a"\nmsgstr "b"',
            "translations into 'fr'",
        ),
        ("xliff", "<!DOCTYPE a [<!ENTITY b 'c'>]><a/>", "entities"),
        ("xliff", "<a>" * 101, "nests over 100 deep"),
        ("xliff", "<xliff>\n&", "line 2: malformed XML"),
        ("xliff", "<a/>", "not XLIFF"),
        ("srt", "Hello\n", "line 1: this is no SRT cue"),
        ("srt", " " * 1000, "1,000 spaces"),
        ("vtt", CUE, "starts with WEBVTT"),
        ("vtt", f"WEBVTT\n\n{CUE}a", "line 4: this cue is malformed"),
        ("docx", b"PK", "no DOCX"),
        ("docx", docx(" " * 100_000), "over 100,000 bytes"),
        (
            "docx",
            docx(f"<w:p><w:r><w:rPr>{'<w:b/>' * 200}</w:rPr>{'<w:tab/>' * 200}</w:r></w:p>"),
            "over 100,000",
        ),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_content_is_refused_by_name(format, content, message):
    with pytest.raises(MnmtError, match=f"^mine.*{message}"):
        Document(content, format, "de", "mine", limit=100_000)


def test_a_name_that_ends_in_its_language_is_lines():
    assert [format_of("test.arb", "ar"), format_of("a.pot", "pot"), format_of("a.pot", "en")] == [
        *("text", "text", "po")
    ]
    with pytest.raises(MnmtError, match="--format text"):
        format_of("app.arb", "en")
