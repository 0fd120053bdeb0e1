import gzip

import pytest
from corpus_files import ROWS, WRITERS, any_line, segs, write_corpus_files, write_files
from hypothesis import given
from hypothesis import strategies as st

from fairseq_mnmt.corpus.testsets import find_test_sets
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.suites import read_columns

VARIATIONS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "no-final-newline": lambda text: text.rstrip("\n").encode(),
    "blank-lines-at-the-end": lambda text: (text + "\n\n").encode(),
}


def read(folder, files=None):
    write_files(folder, files or {})
    (test_set,) = find_test_sets(str(folder / "t"), ["de", "en"])
    return list(zip(test_set.segments["en"], test_set.segments["de"], strict=True))


@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("file_format", WRITERS)
def test_each_format_reads_the_same_however_it_was_saved(tmp_path, file_format, variation):
    files = WRITERS[file_format](ROWS).items()
    assert read(tmp_path, {f"t{end}": VARIATIONS[variation](text) for end, text in files}) == ROWS


@pytest.mark.parametrize("file_format", WRITERS)
def test_each_format_may_be_compressed(tmp_path, file_format):
    files = WRITERS[file_format](ROWS).items()
    assert (
        read(tmp_path, {f"t{end}.gz": gzip.compress(text.encode()) for end, text in files}) == ROWS
    )


@pytest.mark.parametrize("file_format", WRITERS)
def test_nothing_but_a_newline_ends_a_segment(tmp_path, file_format):
    rows = [("a\u2028b\x85c", "cafe\u0301\u00a0x"), *ROWS]
    write_corpus_files(tmp_path / "t", file_format, rows)
    assert read(tmp_path) == rows


@pytest.mark.parametrize("file_format", ["plain", "csv", "jsonl"])
@given(st.lists(st.tuples(any_line, any_line.filter(str.strip)), min_size=1, max_size=5))
def test_any_text_keeps_its_alignment(tmp_path, file_format, rows):
    write_corpus_files(tmp_path / "t", file_format, rows)
    assert read(tmp_path) == rows


@pytest.mark.parametrize("file_format", ["csv", "jsonl", "tmx", "xliff-1", "wmt-xml", "sgml"])
def test_a_newline_inside_a_segment_becomes_a_space(tmp_path, file_format):
    write_corpus_files(tmp_path / "t", file_format, [("one\ntwo", "eins\r\nzwei"), ("a", "b")])
    assert read(tmp_path) == [("one two", "eins zwei"), ("a", "b")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tsv", "id\tde\tnote\ten\n1\tJa, gut\tx\tYes, fine\n2\tNein\t\tNo\n"),
        ("t.tsv", "My corpus\n\nENG\tger\nYes, fine\tJa, gut\n\t\nENG\tger\nNo\tNein\n"),
        ("t.tsv", "German\tEnglish (US)\nJa, gut\tYes, fine\nNein\tNo\n"),
        ("t.tsv", 'text_en\tde_text\t\n"Yes, fine"\t"Ja, gut"\t\nNo\tNein\t""""\n'),
        ("t.en-de.tsv", "Yes, fine\tJa, gut\tCC-BY\nNo\tNein\n"),
        ("t.en-de.tsv", "1.06\tYes, fine\tJa, gut\n1.05\tNo\tNein\n"),
        ("t.en-de.tsv", "de\ten\nJa, gut\tYes, fine\nNein\tNo\n"),
        ("t.en-de.txt", "Yes, fine\tJa, gut\nNo\tNein\n"),
        ("t.en-de.csv", 'target,source\n"Ja, gut","Yes, fine"\nNein,No\n'),
        ("t.csv", "Title;\nen;de\nYes, fine;Ja, gut\nNo;Nein\n"),
        ("t.csv", 'en, de\n"Yes, fine", "Ja, gut"\nNo, Nein\n'),
        ("t.tsv", "en;de\nYes, fine;Ja, gut\nNo;Nein\n"),
        ("t.tsv", "English\nen\tde\nYes, fine\tJa, gut\nNo\tNein\n"),
        ("t.csv", "sep=|\nen|de\nYes, fine|Ja, gut\nNo|Nein\n"),
        ("t.jsonl", '{"eng": "Yes, fine", "deu": "Ja, gut"}\n\n{"deu": "Nein", "eng": "No"}'),
    ],
)
def test_table_layouts(tmp_path, name, text):
    assert read(tmp_path, {name: text}) == [("Yes, fine", "Ja, gut"), ("No", "Nein")]


def test_a_quote_mark_in_tsv_is_text(tmp_path):
    rows = [('"Open', "Auf"), ('"Both"', '"Beide"'), ('Shut"', "Zu\rjetzt")]
    write_corpus_files(tmp_path / "t", "tsv", rows)
    assert read(tmp_path) == rows


def test_text_that_names_a_language_is_no_header(tmp_path):
    rows = [("German", "Deutsch"), ("English", "Englisch"), ("Source", "Quelle")]
    write_corpus_files(tmp_path / "t", "tsv", rows)
    assert read(tmp_path) == rows


def test_xliff_files_are_named_for_their_targets(tmp_path):
    (german,) = WRITERS["xliff-1"](ROWS).values()
    files = {"t.de.xlf": german, "t.fr.xlf": german.replace('"de"', '"fr"')}
    assert read(tmp_path, files) == ROWS


def test_missing_cells_are_empty_in_columns_and_split_a_test_set_by_pair(tmp_path):
    table = "talk\ten\tde\tfr\n1\ta\t__NULL__\tc\n2\td\te\tf _ _ NULL _ _\n3\tg\th\t\n"
    write_files(tmp_path, {"t.tsv": table})
    assert list(read_columns(tmp_path / "t.tsv", ["fr", "de"])) == [("c", ""), ("", "e"), ("", "h")]
    assert [
        found.segments for found in find_test_sets(str(tmp_path / "t"), ["en", "de", "fr"])
    ] == [
        {"en": ["d", "g"], "de": ["e", "h"]},
        {"en": ["a"], "fr": ["c"]},
    ]


def tmx(english, doctype=""):
    variants = f'<tuv lang="en"><seg>{english}</seg></tuv><tuv lang="de"><seg>x</seg></tuv>'
    return f"{doctype}<tmx><body>\n<tu>{variants}</tu></body></tmx>"


def test_inline_markup_keeps_its_text_and_loses_its_native_code(tmp_path):
    segment = "A <bpt>&lt;b></bpt><hi>bold</hi><ept>&lt;/b></ept><!-- c --> <![CDATA[<move>]]>"
    assert read(tmp_path, {"t.tmx": tmx(segment)}) == [("A bold <move>", "x")]


def test_xml_is_read_in_the_encoding_that_it_declares(tmp_path):
    text = tmx("café", '<?xml version="1.0" encoding="ISO-8859-1"?>')
    assert read(tmp_path, {"t.tmx": text.encode("latin-1")}) == [("café", "x")]


def test_xml_reads_no_other_file(tmp_path):
    write_files(tmp_path, {"other": "private", "other.dtd": '<!ENTITY e "private">'})
    external_entity = f'<!DOCTYPE tmx [<!ENTITY e SYSTEM "{(tmp_path / "other").as_uri()}">]>'
    external_dtd = f'<!DOCTYPE tmx SYSTEM "{(tmp_path / "other.dtd").as_uri()}">'
    assert read(tmp_path, {"t.tmx": tmx("a", external_dtd)}) == [("a", "x")]
    for doctype in (external_entity, external_dtd):
        with pytest.raises(MnmtError, match=r"t\.tmx, line 2"):
            read(tmp_path, {"t.tmx": tmx("&e;", doctype)})


def test_entities_do_not_expand_without_bound(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(7))
    doctype = f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{entities}]>'
    assert read(tmp_path, {"t.tmx": tmx("&e1;", doctype)}) == [("ha" * 10, "x")]
    with pytest.raises(MnmtError, match="malformed XML"):
        read(tmp_path, {"t.tmx": tmx("&e7;", doctype)})


def sgml(**documents):
    docs = "".join(
        f'<doc docid="{key}">\n{segs(lines)}</doc>\n' for key, lines in documents.items()
    )
    return f"<refset>\n{docs}</refset>\n"


def test_sgml_is_aligned_by_id(tmp_path):
    files = {"t.en.sgm": sgml(a=["A"], b=["B"]), "t.de.sgm": sgml(b=["b"], a=["a"])}
    assert sorted(read(tmp_path, files)) == [("A", "a"), ("B", "b")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"t.en": "a\nb\nc\n", "t.de": "a\nb\n"}, r"t\.de has 2, .*t\.en has 3"),
        ({"t.en": "a\n\nb\n", "t.de": "a\nb\n"}, "Unequal numbers of lines"),
        ({"t.en": "", "t.de": ""}, "no aligned segments"),
        ({"t.tsv": "Yes\tJa\n"}, "does not say which column"),
        ({"t.tsv": "en\tfr\nYes\tOui\n"}, r"no text labelled de. It begins:\n.*\n.*\nen +fr"),
        ({"t.en-de.tsv": "en\tfr\nYes\tOui\n"}, "no text labelled de"),
        ({"t.en-de.tsv": "English\tFrench\nYes\tOui\n"}, "no text labelled de"),
        ({"t.tsv": "en-US\ten-GB\tde\na\tb\tc\n"}, "each could be 'en'"),
        ({"t.tsv": "en\tde\na\tb\nc\td\te\n"}, "line 3: this row has 3 cells"),
        ({"t.tsv": "en\tde\na\tb\nc\n"}, "line 3: this row has 1 cell,"),
        ({"t.csv": 'en,de\na,b\n"c,d\ne,f\n'}, "line 3: a quoted cell is not closed"),
        ({"t.jsonl": '{"en": "a", "de": "b"}\n{"en": "a'}, r"t\.jsonl, line 2"),
        ({"t.jsonl": '{"translation": {"en": "a", "de": ["b"]}}'}, "no aligned segments"),
        ({"t.jsonl": '{"en": "\\ud83d", "de": "b"}'}, "surrogate"),
        ({"t.tmx": tmx("a & b")}, "line 2: malformed XML"),
        ({"t.tmx": tmx("a")[:-8]}, "malformed XML"),
        ({"t.tmx": tmx("a").replace('"de"', '"fr"')}, "no text labelled de. It has en, fr"),
        ({"t.xml": "<html/>"}, "not TMX"),
        ({"t.en.sgm": sgml(a=["A"]), "t.de.sgm": sgml(b=["b"])}, "the first being b/1"),
        ({"t.en.sgm": sgml(a=["A"])[:-10], "t.de": "a"}, "truncated"),
        ({"t.en.sgm": sgml(a=["A", "B"]).replace("A</seg>", ""), "t.de": "a"}, "line 3: <seg>"),
    ],
)
def test_broken_or_ambiguous_files_are_refused(tmp_path, files, message):
    with pytest.raises(MnmtError, match=message):
        read(tmp_path, files)
