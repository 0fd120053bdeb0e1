"""A table gives the right pairs, or stops."""

import csv
import io
import json
import random

import pytest
from corpus_files import ROWS, as_lines, parquet, read_pairs, workbook, write_files

from fairseq_mnmt.corpus.records import parse_columns
from fairseq_mnmt.corpus.testsets import find_test_sets
from fairseq_mnmt.errors import MnmtError


def tsv(header, row, size=None):
    """`row` is a pattern for each of ROWS. Both have | for a tab."""
    rows = [row.format(n=n, en=en, de=de) for n, (en, de) in enumerate(ROWS[:size])]
    return as_lines([header, *rows] if header else rows).replace("|", "\t")


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "http://a.org/{n}|http://b.org/{n}|{en}|{de}|0.{n}"),
        ("", "doc_{n}|{en}|{de}|2024-01-0{n}"),
        ("", "en_{n}|de_{n}|{en}|{de}"),
        ("", "{en}|{de}|page.en|page.de|0.5"),
        ("src_lang|source|target", "en|{en}|{de}"),
        ("input|output", "{en}|{de}"),
        ("English|Translation", "{en}|{de}"),
        ("en|de_title|target", "{en}|Ein Titel {n}|{de}"),
        ("Englisch (en)|en|Deutsch", "Eine Notiz {n}|{en}|{de}"),
        ("lp|source|target|target_lang", "de-en|{de}|{en}|en"),
        ("", "{n}e-05|{en}|{de}"),
        ("", "en.wikipedia.org/{n}|de.wikipedia.org/{n}|{en}|{de}"),
        ("", "en|de-ch|{en}|{de}"),
        ("src_lang|tgt_lang|src|tgt", "en-ca|de-ch|{en}|{de}"),
        ("Source EN-US|Target DE-DE", "{en}|{de}"),
        ("text|comment|translation", "{en}|Somebody checked row {n}.|{de}"),
        ("country|source|target|lp", "ch|{en}|{de}|en-de"),
        ("lp|source|target|original_target", "en-de_DE|{en}|{de}|Etwas anderes {n}"),
        ("", "deu|eng|{de}|{en}"),
        ("", "deu_Latn|en_US|{de}|{en}"),
        ("", "de|{de}|en|{en}"),
        ("en_id|English|de_id|German", "1{n}|{en}|5{n}|{de}"),
        ("en_url|de_url|en_text|de_text", "x.org/{n}|y.org/{n}|{en}|{de}"),
        ("English|de_comment|German", "{en}|Sieht gut aus {n}|{de}"),
        ("source|de|en|orig_lang", "The Daily {n}|{de}|{en}|fr"),
        ("stringID|sourceLang|targetLang|sourceString|targetString", "{n}|en|de_DE|{en}|{de}"),
        ("source|target|source_language|target_language", "{de}|{en}|German|English"),
        ("source|target|source_text|target_text", "de|en|{de}|{en}"),
        ("lp|source|target", "de-en|{de}|{en}"),
        ("lang1|lang2|sentence1|sentence2", "de|en|{de}|{en}"),
        ("source|target|lang", "{en}|{de}|de"),
        ("sl|tl|source|target", "de|en|{de}|{en}"),
        ("sourcelang|targetlang|source|target", "de|en|{de}|{en}"),
    ],
)
@pytest.mark.parametrize("size", [1, len(ROWS)])
def test_the_layouts_of_the_rule(tmp_path, header, row, size):
    assert read_pairs(tmp_path, {"t.tsv": tsv(header, row, size)}) == ROWS[:size]


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "A remark on row {n}|{en}|{de}", "2,3"),
        ("source|src|tgt", "The Daily Post {n}|{en}|{de}", "en=src,de=TGT"),
        ("source|target|reference", "{en}|Etwas anderes {n}|{de}", "en=source,de=reference"),
        ("id|question|answer", "{n}|{de}|{en}", "de=2,en=answer"),
        ("en|de_old|de_new", "{en}|Etwas anderes {n}|{de}", "de=3"),
        ("en|de|de", "{en}|Etwas anderes {n}|{de}", "en=1,de=3"),
        ("|0|1", "{n}|{en}|{de}", "2,3"),
        ("col1|col2", "{en}|{de}", "1,2"),
        ("left|right", "{en}|{de}", "1,2"),
        ("team|country|source|target", "ab|ch|{en}|{de}", "3,4"),
        ("English draft|German draft", "{en}|{de}", "1,2"),
        ("English|Hochdeutsch", "{en}|{de}", "de=2"),
        ("source|target|lang", "{en}|{de}|en", "1,2"),
        ("", "{en}|{de}|speaker{n} spoke|DE", "1,2"),
        ("", "doc_{n}|{en}|news|{de}", "2,4"),
        ("", "{en}|{de}|1{n} May 2024", "1,2"),
        ("", "de|en-de|{en}|{de}", "3,4"),
        ("", "{en}|en-de|{de}|ch", "1,3"),
        ("", "ch|ab|{en}|{de}", "3,4"),
        ("", "fr|{en}|{de}", "2,3"),
        ("German|Translation", "{de}|{en}", "2,1"),
        ("en_raw|de_raw", "{en}|{de}", "1,2"),
        ("sentence1|#|sentence2", "{en}|{n}|{de}", "1,3"),
        ("source|src|tgt", "parliament|{en}|{de}", "2,3"),
        ("source|text|translation", "parliament|{en}|{de}", "2,3"),
        ("source|target|original_language", "{en}|{de}|fr", "1,2"),
        ("source|target|tl", "{en}|{de}|fr", "1,2"),
        ("source|target|country", "{en}|{de}|de", "1,2"),
        ("French|Spanish", "{en}|{de}", "1,2"),
    ],
)
@pytest.mark.parametrize("size", [1, len(ROWS)])
def test_any_other_table_is_shown_until_its_columns_are_named(tmp_path, header, row, columns, size):
    files = {"t.tsv": tsv(header, row, size)}
    with pytest.raises(MnmtError, match=r"(?s)t\.tsv .*Good morning, Anna.*--columns en=N,de=N"):
        read_pairs(tmp_path, files)
    assert read_pairs(tmp_path, files, columns=columns) == ROWS[:size]


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("t.tsv", "en=1,de=9", "has no columns '9'"),
        ("t.tsv", "en=en,de=Deutsch", "has no columns 'Deutsch'"),
        ("t.tsv", "en=en,de=1", "for two languages"),
        ("t.de-en.tsv", "1,2", "could follow en-de, or de-en"),
    ],
)
def test_columns_that_do_not_fit_are_refused(tmp_path, name, columns, message):
    with pytest.raises(MnmtError, match=message):
        read_pairs(tmp_path, {name: tsv("en|de", "{en}|{de}")}, columns=columns)


@pytest.mark.parametrize("number", ["{n}", "row-{n}", "greeting"])
def test_a_column_of_ids_is_not_indonesian(tmp_path, number):
    files = {"t.tsv": tsv("id|source|target", number + "|{en}|{de}")}
    assert read_pairs(tmp_path, files, pair="en-id") == ROWS
    with pytest.raises(MnmtError, match="no text labelled id"):
        read_pairs(tmp_path, {"t.tsv": tsv("id|en", number + "|{en}")}, pair="en-id")
    assert read_pairs(tmp_path, {"t.tsv": tsv("id|en", "{de}|{en}")}, pair="en-id") == ROWS


@pytest.mark.parametrize("columns", [None, "source,target"])
def test_each_rows_languages_are_obeyed(tmp_path, columns):
    table = "src_lang,tgt_lang,source,target\n" + "fr,ru,Oui,Да\n" * 1000
    table += "en,de,Yes,Ja\nen,ru,No,Нет\nde,en,Danke,Thanks\n"
    records = read_pairs(tmp_path, {"t.csv": table}, columns=columns)
    assert records[999:] == [
        "other languages",
        ("Yes", "Ja"),
        "other languages",
        ("Thanks", "Danke"),
    ]


def test_a_test_table_with_labelled_rows_gives_a_set_for_each_pair(tmp_path):
    (tmp_path / "t.csv").write_text("src_lang,tgt_lang,src,tgt\nen,de,Yes,Ja\nen,fr,No,Non\n")
    assert [
        found.segments for found in find_test_sets(str(tmp_path / "t"), ["en", "de", "fr"])
    ] == [
        {"en": ["Yes"], "de": ["Ja"]},
        {"en": ["No"], "fr": ["Non"]},
    ]


def test_speakers_names_are_text_too(tmp_path):
    facts = ["ep-01\t3\tAnna Berg\tDE\tGreen Party", "ep-01\t4\tJean Petit\t\t"]
    table = as_lines(f"{en}\t{de}\t{fact}" for fact in facts for en, de in ROWS)
    with pytest.raises(MnmtError, match=r"(?s)text in 4 of its columns.*Anna Berg.*--columns"):
        read_pairs(tmp_path, {"t.en-de.tsv": table})
    assert read_pairs(tmp_path, {"t.en-de.tsv": table}, columns="1,2") == ROWS * 2


@pytest.mark.parametrize("row", ["{n}|{en}", "de|{de}", "{en}|https://example.org/{n}"])
def test_one_column_of_text_is_no_pair(tmp_path, row):
    with pytest.raises(MnmtError, match=r"(?s)It begins:.*Anna.*--columns"):
        read_pairs(tmp_path, {"t.tsv": tsv("", row)})


@pytest.mark.parametrize("first", ["No|Nein", "Hi|Hallo", "It is|Es ist", "1|1", "Part 1|Teil 1"])
def test_a_first_row_that_only_looks_like_codes_is_text(tmp_path, first):
    files = {"t.tsv": tsv(first, "{en}|{de}")}
    assert read_pairs(tmp_path, files) == [tuple(first.split("|")), *ROWS]


@pytest.mark.parametrize("name", ["news_de_en.tsv", "German-English.tsv", "de-to-en.tsv"])
def test_the_order_of_columns_follows_a_pair_anywhere_in_the_name(tmp_path, name):
    assert read_pairs(tmp_path, {name: tsv("", "{de}|{en}")}, prefix=name) == ROWS


def test_a_table_that_is_named_for_another_pair_is_refused(tmp_path):
    with pytest.raises(MnmtError, match="is named for another pair, with 'fr'"):
        read_pairs(tmp_path, {"t.en_fr.tsv": tsv("", "{en}|{de}")}, prefix="t.en_fr.tsv")


def test_a_first_row_of_unknown_single_words_gets_a_warning(tmp_path, caplog):
    assert read_pairs(tmp_path, {"t.tsv": tsv("Left|Right", "{en}|{de}")})[1:] == ROWS
    assert "line 1: this row is read as text" in caplog.text


def test_a_test_set_whose_side_is_addresses_gets_a_warning(tmp_path, caplog):
    (tmp_path / "t.tsv").write_text(tsv("en|de", "{en}|https://example.org/{n}"))
    find_test_sets(str(tmp_path / "t"), ["en", "de"], columns=parse_columns("en=1,de=2"))
    assert "the de side" in caplog.text and "addresses" in caplog.text


def test_a_region_may_be_named(tmp_path):
    files = {
        "t.tsv": tsv("English|Portuguese (Portugal)|Portuguese (Brazil)", "{en}|Outro {n}|{de}")
    }
    assert read_pairs(tmp_path, files, pair="en:pt-BR") == ROWS


def test_spaces_after_commas_are_layout_even_if_one_row_has_none(tmp_path):
    table = 'id, en, de\n1, Yes, Ja\n2,"No, no","Nein, nein"\n'
    assert read_pairs(tmp_path, {"t.csv": table}) == [("Yes", "Ja"), ("No, no", "Nein, nein")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tsv", "Yes\tJa\nWait\there\tWarte\nNo\tNein\n"),
        ("t.tsv", "en\tde\tnote\nYes\tJa\t\nWait\there\tWarte\t\nNo\tNein\t\n"),
        ("t.tsv", "id\ten\tde\tnote\n1\tYes\tJa\tx\nWait\tWarte\tx\n3\tNo\tNein\tx\n"),
        ("t.csv", 'en,de\nYes,Ja\n"Wait" here,Warte\nNo,Nein\n'),
        ("t.jsonl", '{"en": "Yes", "de": "Ja"}\n{"en": "Wa\n{"en": "No", "de": "Nein"}\n'),
    ],
)
def test_a_damaged_row_costs_only_itself_but_stops_a_test_set(tmp_path, name, text):
    name = name.replace("t.", "t.en-de.")
    assert read_pairs(tmp_path, {name: text}) == [("Yes", "Ja"), "damaged", ("No", "Nein")]
    with pytest.raises(MnmtError, match=r"line [23]: "):
        find_test_sets(str(tmp_path / "t"), ["en", "de"])


def test_a_languages_key_may_first_occur_late(tmp_path):
    records = [{"en": "Yes", "fr": "Oui"}] * 1000 + [{"en": "No", "de": "Nein"}]
    files = {"t.jsonl": as_lines(json.dumps({"translation": record}) for record in records)}
    write_files(tmp_path, files)
    sets = find_test_sets(str(tmp_path / "t"), ["en", "de", "fr"])
    assert sets[0].segments == {"en": ["No"], "de": ["Nein"]}


RECORDS = [{"id": n, "translation": {"de": de, "en": en}} for n, (en, de) in enumerate(ROWS)]


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.json", lambda: json.dumps(RECORDS)),
        ("t.json", lambda: json.dumps(RECORDS, indent=2)),
        ("t.parquet", lambda: parquet(RECORDS)),
        ("t-00000-of-00001.parquet", lambda: parquet(RECORDS)),
        ("t.xlsx", lambda: workbook(text=[["Title"], [], ["English", "German"], *ROWS])),
        ("t.xlsx", lambda: workbook(text=[[n, *row] for n, row in enumerate(ROWS)])),
        (
            "t.xlsx",
            lambda: workbook(
                notes=[["Read me", "first"]],
                a=[["en", "de"], *ROWS[:2]],
                b=[["en", "de"], *ROWS[2:]],
            ),
        ),
    ],
)
def test_other_formats_of_table(tmp_path, name, write):
    assert read_pairs(tmp_path, {name: write()}) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps({"data": RECORDS}), "no text labelled en or de. It begins"),
        (as_lines(json.dumps(record, indent=2) for record in RECORDS), "one record a line"),
        (json.dumps([["en", "de"], *ROWS]), "record 1: this is not a JSON object"),
    ],
    ids=["wrapped", "joined", "arrays"],
)
def test_json_of_another_shape_is_refused(tmp_path, text, message):
    with pytest.raises(MnmtError, match=message):
        read_pairs(tmp_path, {"t.json": text})


def test_a_glossary_may_list_languages(tmp_path):
    table = "id,English,German\n1,French,Französisch\n2,German,Deutsch\n"
    assert read_pairs(tmp_path, {"t.csv": table}) == [
        ("French", "Französisch"),
        ("German", "Deutsch"),
    ]


def test_two_columns_of_part_numbers_are_text(tmp_path):
    rows = [(f"part{n}", f"Teil{n}") for n in range(3)]
    assert read_pairs(tmp_path, {"t.tsv": as_lines(map("\t".join, rows))}) == rows


def test_a_number_in_a_workbook_reads_as_it_was_typed(tmp_path):
    book = workbook(text=[["en", "de"], [1990, 2.5], ["two\nlines", None]])
    assert read_pairs(tmp_path, {"t.xlsx": book}) == [("1990", "2.5"), ("two lines", "")]


# Each gives a column's possible names, and its cell in row n.
EXTRA_COLUMNS = [
    (["id", "en_id", "de_id", "no", "", "index"], str),
    (["score", "en_score", "bicleaner"], lambda n: f"{n + 1}e-0{n % 9}"),
    (["url", "en_url", "de_url", "source", "src_url"], lambda n: f"https://example.org/{n}"),
    (["key", "source_id", "doc"], lambda n: f"menu.item_{n}"),
    (["source", "corpus", "domain"], lambda n: "parliament"),
    (["source", "origin", "split"], lambda n: ("news", "web")[n % 2]),
    (["date"], lambda n: f"2024-03-{n + 1:02}"),
    (["comment", "de_note", "source", "text", "context"], lambda n: f"Somebody checked row {n}."),
    (["fr", "French", "reference"], lambda n: f"Voici la phrase numéro {n}."),
    (["notes"], lambda n: ""),
]
SIDE_NAMES = [("en", "de"), ("English", "German"), ("src", "tgt"), ("sourceString", "target"), None]


def random_table(seed):
    """The files, the pairs in them, and the right --columns."""
    chance = random.Random(seed)
    pairs = [(f"{en} No. {n}", f"{de} Nr. {n}") for n, (en, de) in enumerate(ROWS * 3)]
    pairs = pairs[: chance.randint(1, len(pairs))]
    names = chance.choice(SIDE_NAMES)
    sides = list(zip(names or "ab", zip(*pairs, strict=True), strict=True))
    columns = list(sides)
    for options, cell in chance.sample(EXTRA_COLUMNS, chance.randint(0, 4)):
        if (name := chance.choice(options)) not in dict(columns):
            extra = (name, tuple(map(cell, range(len(pairs)))))
            columns.insert(chance.randint(0, len(columns)), extra)
    if names:
        chance.shuffle(columns)
    header, cells = zip(*columns, strict=True)
    rows = list(zip(*cells, strict=True))
    kind = chance.choice(["tsv", "csv", "jsonl"] if names else ["tsv", "csv"])
    rows_and_header = [header, *rows] if names else rows
    if kind == "csv":
        csv.writer(file := io.StringIO(), delimiter=chance.choice(",;")).writerows(rows_and_header)
    text = {
        "tsv": lambda: as_lines(map("\t".join, rows_and_header)),
        "csv": lambda: file.getvalue(),
        "jsonl": lambda: as_lines(json.dumps(dict(zip(header, row, strict=True))) for row in rows),
    }[kind]()
    return {f"t.{kind}": text}, pairs, ",".join(str(columns.index(side) + 1) for side in sides)


def test_extra_columns_in_any_order_give_the_right_pairs_or_stop(tmp_path):
    seeds, stopped = range(400), 0
    for seed in seeds:
        files, pairs, columns = random_table(seed)
        folder = tmp_path / str(seed)
        try:
            assert read_pairs(folder, files) == pairs, files
        except MnmtError as error:
            assert "--columns" in str(error), files
            stopped += 1
        assert read_pairs(folder, files, columns=columns) == pairs, files
    assert 0 < stopped < len(seeds) / 3
