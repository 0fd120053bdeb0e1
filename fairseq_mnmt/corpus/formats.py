"""Tells a file's format, from its name and its first characters."""

import re
from enum import Enum
from pathlib import Path

from fairseq_mnmt.corpus.text import is_pipe, plain_name, read_bytes
from fairseq_mnmt.errors import MnmtError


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
    "tsv": Format.TABLE,
    "csv": Format.TABLE,
    "xlsx": Format.WORKBOOK,
    "xls": Format.WORKBOOK,
    "ods": Format.WORKBOOK,
    "parquet": Format.PARQUET,
    "po": Format.PO,
    "jsonl": Format.JSON,
    "ndjson": Format.JSON,
    "json": Format.JSON,
    "tmx": Format.TMX,
    "xliff": Format.XLIFF,
    "xlf": Format.XLIFF,
    "sdlxliff": Format.XLIFF,
    "mqxliff": Format.XLIFF,
    "mxliff": Format.XLIFF,
    "sgm": Format.SGML,
    "sgml": Format.SGML,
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
