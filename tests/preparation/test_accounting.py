"""`prepare` says what it took, and counts all that it does not keep."""

import json
from pathlib import Path

import pytest
from corpus_files import ROWS, as_lines, write_corpus_files, write_files

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.errors import MnmtError

TABLE = as_lines(map("\t".join, ROWS))


@pytest.fixture
def prepare(tmp_path, monkeypatch, capsys, caplog):
    """Runs the command on some files, and gives its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(files, flags=""):
        write_files(tmp_path, files)
        command = f"prepare --lang-pairs en-de --trainpref train --destdir data {flags}"
        status = main(command.split())
        return status, " ".join(("".join(capsys.readouterr()) + caplog.text).split())

    return run


def test_the_columns_and_a_sample_pair_are_printed(prepare):
    _, printed = prepare(
        {"train.csv": "id,German,English\n1,Guten Tag\x1b[2J,This is a good day\n"}
    )
    assert "column 2 (German) is de; column 3 (English) is en" in printed
    assert "en: This is a good day" in printed
    assert "de: Guten Tag [2J" in printed


def test_every_record_is_counted_and_keeps_its_number(prepare, tmp_path):
    good = [json.dumps({"en": en, "de": de}) for en, de in ROWS]
    lines = [good[0], '{"en": "Alone"}', "{oops", good[0], '{"en": "a", "de": null}', *good[1:]]
    _, printed = prepare({"train.jsonl": as_lines(lines)})
    assert "en-de 8 4 4 1 duplicate, 1 damaged, 2 missing side" in printed
    assert "warning: train.jsonl, line 3" in printed
    saved = map(json.loads, (tmp_path / "data/dropped/en-de.jsonl").read_text().splitlines())
    reasons = {record["segment"]: record["reason"] for record in saved}
    assert reasons == {2: "missing side", 3: "damaged", 4: "duplicate", 5: "missing side"}


def test_more_than_a_few_damaged_rows_are_an_error(prepare):
    status, printed = prepare({"train.tsv": TABLE * 10 + "a\tb\tc\n" * 11})
    assert status == 1
    assert "line 41: this row has 3 cells" in printed
    assert "11 of 51 records are damaged" in printed


@pytest.mark.parametrize(
    ("side", "warning"),
    [
        ("http://example.org/{}", "ids, numbers or addresses"),
        ("seg-{}", "ids, numbers or addresses"),
        ("the same every time", "one repeated value"),
    ],
)
def test_a_side_that_is_not_text_gets_a_warning(prepare, tmp_path, side, warning):
    rows = [(side.format(n), de) for n, (_, de) in enumerate(ROWS)]
    write_corpus_files(tmp_path / "train", "plain", rows)
    assert f"the en side of train.en + train.de looks like {warning}" in prepare({})[1]


def test_what_a_test_set_lacks_is_said(prepare):
    files = {f"train.{code}": f"text in {code}\n" for code in ("en", "de", "fr")}
    files["test.jsonl"] = '{"en": "a", "de": "b"}\n{"en": "c"}\n{"en": "", "de": "d"}\n'
    _, printed = prepare(files, "--lang-pairs en-de,en-fr --testpref test")
    assert "left out of test.jsonl: 1 missing side" in printed
    assert "a blank side: 1, the first being segment 2" in printed
    assert "there is no test set for en-fr" in printed


@pytest.mark.parametrize("file_format", ["plain", "tsv", "jsonl", "tmx"])
def test_a_test_sets_lines_have_a_limit(prepare, tmp_path, file_format):
    write_corpus_files(tmp_path / "test", file_format, [ROWS[0], ("a" * 100_001, "b")])
    status, printed = prepare({"train.tsv": TABLE}, "--testpref test")
    assert status == 1
    assert "segment 2: a line of a validation or test set may have 100,000 characters" in printed


def test_persian_and_dari_are_a_pair(prepare):
    status, _ = prepare(
        {"train.pes_Arab": "دانشگاه\n", "train.prs_Arab": "پوهنتون\n"}, "--lang-pairs fa-prs"
    )
    store = Store("data")
    assert status == 0
    assert store.vocabulary.shared.decode(store.columns("train", "prs")[0][0]) == "پوهنتون"


def test_an_empty_vocabulary_file_is_named(prepare, tmp_path):
    prepare({"train.tsv": TABLE})
    (tmp_path / "data/vocab.model").write_bytes(b"")
    with pytest.raises(MnmtError, match="the vocabulary file is empty"):
        Store("data")


def test_lines_in_another_language_are_found_whatever_its_code(prepare, demo_corpus):
    en, de = ((demo_corpus / f"train.en-de.{x}").read_text().splitlines() for x in ("en", "de"))
    files = {"train.qaa": en[:150], "train.qab": [*de[:6], en[200], *de[7:150]]}
    files["mono.qab"] = [de[201], de[202], en[203]]
    flags = "--lang-pairs qaa-qab --monopref mono --check-language"
    assert prepare({name: as_lines(lines) for name, lines in files.items()}, flags)[0] == 0
    for name, segment in (("qaa-qab", 7), ("qab", 3)):
        saved = map(json.loads, Path(f"data/dropped/{name}.jsonl").read_text().splitlines())
        assert [x["segment"] for x in saved if x["reason"] == "language"] == [segment]
