import bz2
import gzip
import io
import lzma
import os
import sys
import tracemalloc
from importlib import import_module

import pytest
from corpus_files import any_line, as_lines, zipped
from hypothesis import given
from hypothesis import strategies as st

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.errors import MnmtError

zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def lines_of(content, encoding=None):
    return list(read_lines(io.BytesIO(content), encoding))


class Trickle(io.BytesIO):
    """Gives one byte at a time, so that every boundary between chunks is tried."""

    def read1(self, size):
        return self.read(1)


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("", []),
        ("\ufeff", []),
        ("\n", [""]),
        ("a\nb", ["a", "b"]),
        ("a\r\nb\r\n\r\n", ["a", "b", ""]),
        ("a\rb\r", ["a", "b"]),
        ("a\rb\nc\n", ["a\rb", "c"]),
        ("a\u2028b\x85c\x0cd\te\n", ["a\u2028b\x85c\x0cd\te"]),
        ("\ufeffa\n\ufeffb\ufeffc\n", ["a", "b\ufeffc"]),
    ],
)
def test_line_rules(text, lines):
    assert lines_of(text.encode()) == lines
    assert list(read_lines(Trickle(text.encode()))) == lines


def test_cr_ends_lines_if_the_first_megabyte_has_no_lf():
    assert lines_of(b"abc\r" * 300_000 + b"d\r\ne\n") == ["abc"] * 300_000 + ["d", "e"]


@given(
    st.lists(any_line),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_any_lines_survive(lines, end, encoding):
    content = as_lines(lines).replace("\n", end).encode(encoding)
    assert lines_of(content) == lines
    assert list(read_lines(Trickle(content))) == lines


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_a_mark_is_refused_until_it_is_named(encoding):
    lines = ["Доброе утро, Анна.", "Как дела?"]
    with pytest.raises(MnmtError, match=f"give --encoding.* {encoding}"):
        lines_of(as_lines(lines).encode(encoding))
    assert lines_of(as_lines(lines).encode(encoding), encoding) == lines


def test_another_encoding_is_refused_with_its_line_until_it_is_named():
    content = "a\n" * 200_000 + "grün\n"
    with pytest.raises(MnmtError, match=r"line 200001: byte 0xFC .* --encoding"):
        lines_of(content.encode("cp1252"))
    assert lines_of(content.encode("cp1252"), "cp1252")[-1] == "grün"


@pytest.mark.parametrize("ascii_lines", [0, 3000, 200_000])
def test_a_named_encoding_does_not_garble_utf_8(tmp_path, ascii_lines):
    path, content = tmp_path / "text", ("a\n" * ascii_lines + "grün\n").encode()
    path.write_bytes(content)
    assert list(read_lines(path, "cp1252"))[-1] == "grün"
    path.write_bytes(content + "süd\n".encode("cp1252"))
    with pytest.raises(MnmtError, match=f"line {ascii_lines + 2}: byte 0xFC is not valid UTF-8"):
        list(read_lines(path, "cp1252"))


@pytest.mark.parametrize("saved", ["utf-8", "cp1252"])
def test_a_pipe_is_judged_by_its_first_text_beyond_ascii(saved):
    lines = ["plain"] * 10 + ["grün", "süd"]
    assert list(read_lines(Trickle(as_lines(lines).encode(saved)), "cp1252")) == lines


@pytest.mark.parametrize("encoding", ["gb18030", "shift_jis", "iso2022_jp", "euc_jp"])
def test_encodings_with_several_bytes_a_character(encoding):
    assert lines_of("東京の天気は晴れです\n".encode(encoding), encoding) == ["東京の天気は晴れです"]


@pytest.mark.parametrize("name", ["klingon", "hex"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(MnmtError, match=f"'{name}' is not an encoding"):
        lines_of(b"a", name)


def test_a_pipe_gives_each_line_as_it_arrives():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)  # Reading ahead would then end the lines, and not hang.
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sink:
        lines = read_lines(source)
        for line in ("a", "", "über"):
            sink.write(f"{line}\n".encode())
            assert next(lines) == line


def test_a_line_past_the_limit_is_never_held_whole(tmp_path):
    path = tmp_path / "long"
    path.write_bytes(b"a\n" + b"x" * 20_000_000 + b"\nb\n")
    tracemalloc.start()
    first, long, last = read_lines(path, limit=100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (first, last) == ("a", "b")
    assert len(long) > 100
    assert peak < path.stat().st_size / 4


def zip_of_one(content):
    return zipped({"text": content})


@pytest.mark.parametrize(
    "compress", [gzip.compress, lzma.compress, bz2.compress, zstd.compress, zip_of_one]
)
def test_archives_are_read_unless_truncated(tmp_path, compress):
    lines = [str(number) for number in range(1000)]
    archive, path = compress(as_lines(lines).encode()), tmp_path / "any-name"
    path.write_bytes(archive)
    assert list(read_lines(path)) == lines
    path.write_bytes(archive[:-30])
    with pytest.raises(MnmtError, match="any-name is truncated or damaged"):
        list(read_lines(path))


def test_a_zip_must_hold_one_file(tmp_path):
    path = tmp_path / "a.zip"
    path.write_bytes(zipped({"text": "a\n", "__MACOSX/._text": ""}))
    assert list(read_lines(path)) == ["a"]
    path.write_bytes(zipped({"en": "a\n", "de": "a\n"}))
    with pytest.raises(MnmtError, match="holds 2 files"):
        list(read_lines(path))
