"""Corpora in the layouts in which they are published, and files that are not text."""

import gzip
import io
import json
import random
import sys
import tarfile

import pytest
from corpus_files import ROWS, WRITERS, as_lines, parquet, read_pairs, workbook, zipped

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.errors import MnmtError

EN, DE = (as_lines(side) for side in zip(*ROWS, strict=True))
OPUS = {
    "README": "About",
    "Books.de-en.de": DE,
    "Books.de-en.en": EN,
    "Books.de-en.ids": "1\n2\n3\n4\n",
    "Books.de-en.xml": "<cesAlign/>",
}


def flores_plus(text, code):
    facts = {"iso_639_3": code, "iso_15924": "Latn", "topic": "daily life", "has_image": "no"}
    return [{"id": n, **facts, "text": line} for n, line in enumerate(text.splitlines())]


@pytest.mark.parametrize("prefix", ["opus", "opus/Books", "de-en.txt.zip", "de-en.txt.zip/Books"])
def test_opus(tmp_path, prefix):
    files = {f"opus/{name}": text for name, text in OPUS.items()} | {"de-en.txt.zip": zipped(OPUS)}
    assert read_pairs(tmp_path, files, prefix) == ROWS


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("{}.devtest", lambda text, code: text),
        ("{}_Latn.devtest", lambda text, code: text),
        ("devtest.{}_Latn", lambda text, code: text),
        ("{}_Latn.jsonl", lambda text, code: as_lines(map(json.dumps, flores_plus(text, code)))),
        ("{}_Latn.parquet", lambda text, code: parquet(flores_plus(text, code))),
    ],
)
def test_flores(tmp_path, name, write):
    texts = {"eng": EN, "nob": DE, "nno": EN.upper()}
    files = {f"devtest/{name.format(code)}": write(text, code) for code, text in texts.items()}
    assert read_pairs(tmp_path, files, "devtest", "en-no") == ROWS


def test_a_folder_of_several_corpora_is_not_taken_for_one(tmp_path):
    files = {
        f"all/{split}.de-en.{code}": EN for split in ("train", "test") for code in ("en", "de")
    }
    with pytest.raises(MnmtError, match=r"all is a folder with test\.de-en\.de"):
        read_pairs(tmp_path, files, "all")


def test_wmts_file_of_everything_is_found_and_counts_once(tmp_path):
    (text,) = WRITERS["wmt-xml"](ROWS).values()
    assert read_pairs(tmp_path, {"t.en-de.all.xml": text}) == ROWS
    assert read_pairs(tmp_path, {"t.en-de.xml": text}) == ROWS


def tar(text):
    file, member = io.BytesIO(), tarfile.TarInfo("text")
    member.size = len(text)
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(member, io.BytesIO(text))
    return file.getvalue()


NOISE = random.Random(1).randbytes(2000)


@pytest.mark.parametrize("encoding", [None, "latin-1"])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: gzip.compress(tar(EN.encode() * 5000)), "unpack it first"),
        (lambda: b"7z\xbc\xaf\x27\x1c" + NOISE, "unpack it first"),
        (lambda: b"%PDF-1.7\n" + NOISE, "is a PDF or RTF document"),
        (lambda: rb"{\rtf1\ansi A dog.\par}", "is a PDF or RTF document"),
        (lambda: workbook(text=ROWS), "is an office document"),
        (lambda: b"version https://git-lfs.github.com/spec/v1\n", "Run: git lfs pull"),
        (lambda: NOISE, "is binary data"),
    ],
)
def test_other_files_are_refused(tmp_path, write, message, encoding):
    (tmp_path / "text").write_bytes(write())
    with pytest.raises(MnmtError, match=message):
        list(read_lines(tmp_path / "text", encoding))


def test_text_may_have_a_stray_zero(tmp_path):
    assert list(read_lines(io.BytesIO(b"BMW\0 cars\n"))) == ["BMW\0 cars"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.po", "t.json"])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name):
    with pytest.raises(MnmtError, match=name):
        read_pairs(tmp_path, {name: "[nothing of the kind\n"})


def test_without_pyarrow_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(MnmtError, match="pip install pyarrow"):
        read_pairs(tmp_path, {"t.parquet": b"PAR1"})
