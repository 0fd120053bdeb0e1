"""A corpus is a file for each language, or one file for all. Either gives aligned rows.

A file's name, or else its first characters, tell its format and so its reader.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from fairseq_mnmt.corpus.localisation import read_po, read_tmx, read_xliff
from fairseq_mnmt.corpus.records import (
    ColumnNames,
    CorpusFile,
    Row,
    Skipped,
    Unit,
    select_languages,
)
from fairseq_mnmt.corpus.table_files import read_delimited, read_json, read_parquet, read_workbook
from fairseq_mnmt.corpus.text import is_pipe, plain_name, read_bytes, read_lines
from fairseq_mnmt.corpus.wmt import read_sgml, read_train_tags, read_wmt_xml
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import warn_ignored


class Format(Enum):
    PLAIN = "plain text"
    TRAIN_TAGS = "IWSLT train.tags"
    SGML = "SGML"
    TABLE = "TSV or CSV"
    WORKBOOK = "a workbook"
    PARQUET = "Parquet"
    JSON = "JSON"
    PO = "gettext PO"
    TMX = "TMX"
    XLIFF = "XLIFF"
    WMT_XML = "WMT XML"

    @property
    def has_one_language(self) -> bool:
        return self in (Format.PLAIN, Format.TRAIN_TAGS, Format.SGML)


_BY_EXTENSION = {
    **dict.fromkeys(["tsv", "csv"], Format.TABLE),
    **dict.fromkeys(["xlsx", "xls", "ods"], Format.WORKBOOK),
    **dict.fromkeys(["jsonl", "ndjson", "json"], Format.JSON),
    **dict.fromkeys(["xliff", "xlf", "sdlxliff", "mqxliff", "mxliff"], Format.XLIFF),
    **dict.fromkeys(["sgm", "sgml"], Format.SGML),
    "parquet": Format.PARQUET,
    "po": Format.PO,
    "tmx": Format.TMX,
}
EXTENSIONS = (*_BY_EXTENSION, "xml", "txt")

_PARQUET_START = b"PAR1\x15"
_PROLOGUE = r"(?s:\s|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+"
_BY_START = {
    _PROLOGUE + r"<tmx[\s>]": Format.TMX,
    _PROLOGUE + r"<(\w+:)?xliff[\s>]": Format.XLIFF,
    _PROLOGUE + r"<dataset[\s>]": Format.WMT_XML,
    _PROLOGUE + r"(?i:<(mteval|srcset|refset|tstset)[\s>])": Format.SGML,
    r"\s*<(doc docid=|url>http)": Format.TRAIN_TAGS,
    r'\s*\{.*"translation"\s*:\s*\{': Format.JSON,
}
_READERS: dict[Format, Callable[[CorpusFile], Iterator[Unit | Skipped]]] = {
    Format.PLAIN: read_delimited,
    Format.TABLE: read_delimited,
    Format.WORKBOOK: read_workbook,
    Format.JSON: read_json,
    Format.PARQUET: read_parquet,
    Format.TMX: read_tmx,
    Format.XLIFF: read_xliff,
    Format.PO: read_po,
    Format.WMT_XML: read_wmt_xml,
}


@dataclass(frozen=True)
class SeparateFiles:
    """A file for each language."""

    name: str
    paths: Mapping[str, Path]
    encoding: str | None = None
    columns: ColumnNames = ()

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.paths)

    def describe(self, languages: Sequence[str]) -> str:
        return listed((str(self.paths[language]) for language in languages), between=" + ")

    def rows(self, languages: Sequence[str], limit: int | None = None) -> Iterator[Row | Skipped]:
        """Each segment in `languages`. Lines of more than `limit` characters may be cut."""
        paths = [self.paths[language] for language in languages]
        formats = list(map(format_of, paths))
        if set(formats) == {Format.SGML}:
            return self._rows_by_id(paths)
        sides = [self._side(*side, limit) for side in zip(paths, formats, languages, strict=True)]
        rows = side_by_side(paths, sides)
        if all(file_format.has_one_language for file_format in formats):
            return rows
        return (next((side for side in row if isinstance(side, Skipped)), row) for row in rows)

    def _rows_by_id(self, paths: list[Path]) -> Iterator[Row]:
        """Documents may come in another order in each file."""
        sides = [list(read_sgml(path, self.encoding)) for path in paths]
        leader = max(range(len(paths)), key=lambda index: len(sides[index]))
        ids = [key for key, _ in sides[leader]]
        texts = [in_order_of(ids, *side, paths[leader]) for side in zip(sides, paths, strict=True)]
        return zip(*texts, strict=True)

    def _side(
        self, path: Path, file_format: Format, language: str, limit: int | None
    ) -> Iterable[str | Skipped]:
        if file_format.has_one_language:
            return read_side(path, file_format, self.encoding, limit)
        file = CorpusFile(path, (language,), None, self.encoding, self.columns)
        rows = SharedFile(self.name, file).rows([language], limit)
        return (row if isinstance(row, Skipped) else row[0] or "" for row in rows)


@dataclass(frozen=True)
class SharedFile:
    """One file that holds several languages."""

    name: str
    file: CorpusFile

    @property
    def languages(self) -> tuple[str, ...]:
        return self.file.languages

    def describe(self, languages: Sequence[str]) -> str:
        return str(self.file.path)

    def rows(self, languages: Sequence[str], limit: int | None = None) -> Iterator[Row | Skipped]:
        """Each segment in `languages`, with None where it has no translation."""
        file = replace(self.file, limit=limit)
        return select_languages(read_units(file), languages, file)


Corpus = SeparateFiles | SharedFile


def paths_of(corpora: Iterable[Corpus]) -> Iterator[Path]:
    for corpus in corpora:
        yield from [corpus.file.path] if isinstance(corpus, SharedFile) else corpus.paths.values()


def warn_if_no_table(columns: ColumnNames, paths: Iterable[Path]) -> None:
    if columns and all(format_of(path).has_one_language for path in paths):
        warn_ignored(["columns"], "no file is a table")


def named_format(path: Path) -> Format | None:
    """The format that a file's extension stands for."""
    _, dot, extension = plain_name(path).lower().rpartition(".")
    return _BY_EXTENSION.get(extension) if dot else None


def format_of(path: Path) -> Format:
    if named := named_format(path):
        return named
    if is_pipe(path):
        return Format.PLAIN
    head = next(read_bytes(path))
    if head.startswith(_PARQUET_START):
        return Format.PARQUET
    # The markup is ASCII, in every encoding but for the zero bytes of UTF-16 and UTF-32.
    start = head.replace(b"\0", b"").decode("ascii", "ignore")
    for pattern, file_format in _BY_START.items():
        if re.match(pattern, start):
            return file_format
    name = plain_name(path).lower()
    if name.endswith(".xml") or re.match(r"\s*<\?xml\s", start):
        raise MnmtError(f"{path}, line 1: this is not TMX, XLIFF, WMT XML or IWSLT XML.")
    return Format.TRAIN_TAGS if "train.tags." in name else Format.PLAIN


def read_units(file: CorpusFile) -> Iterator[Unit | Skipped]:
    if (file_format := format_of(file.path)) not in _READERS:
        raise MnmtError(
            f"{file.path} is {file_format.value}, which holds one language. "
            "Give the prefix that it shares with the other language's file."
        )
    return _READERS[file_format](file)


def read_side(
    path: Path, file_format: Format, encoding: str | None, limit: int | None = None
) -> Iterator[str]:
    """The segments of a file that holds one language."""
    if file_format is Format.SGML:
        return (text for _, text in read_sgml(path, encoding))
    if file_format is Format.TRAIN_TAGS:
        return read_train_tags(path, encoding, limit)
    return read_lines(path, encoding, limit)


def side_by_side(
    paths: Sequence[Path], sides: Sequence[Iterable[object]]
) -> Iterator[tuple[Any, ...]]:
    """Like `zip`. Blank lines at the end are ignored only where they explain unequal lengths."""
    rows = zip_longest(*sides)
    for complete, row in enumerate(rows):
        if None in row:
            _check_surplus(paths, complete, chain([row], rows))
            return
        yield row


def _check_surplus(paths: Sequence[Path], complete: int, rows: Iterable[tuple]) -> None:
    counts = [complete] * len(paths)
    has_text = False
    for row in rows:
        counts = [count + (line is not None) for count, line in zip(counts, row, strict=True)]
        has_text = has_text or any(line and str(line).strip() for line in row)
    if has_text:
        lengths = ", ".join(f"{p} has {count:,}" for p, count in zip(paths, counts, strict=True))
        raise MnmtError(f"Unequal numbers of lines: {lengths}. Line N must match in every file.")


def in_order_of(
    ids: Sequence[str], segments: Sequence[tuple[str, str]], path: Path, leader: Path
) -> list[str]:
    """The text that `path` has for each of the segment ids of `leader`."""
    if [key for key, _ in segments] == list(ids):
        return [text for _, text in segments]
    texts = dict(segments)
    if len(texts) < len(segments) or len(set(ids)) < len(ids):
        raise MnmtError(
            f"{leader} and {path} cannot be aligned: their segment ids repeat and differ."
        )
    if missing := [key for key in ids if key not in texts]:
        raise MnmtError(
            f"{path} ({len(segments):,} segments) lacks {len(missing):,} that {leader} "
            f"({len(ids):,}) has, the first being {missing[0]}. Are they the same test set?"
        )
    return [texts[key] for key in ids]
