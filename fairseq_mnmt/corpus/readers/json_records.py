"""JSON Lines, and JSON documents that hold an array of objects or of rows."""

import json
import math
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from fairseq_mnmt.corpus.lines import one_line, split_lines
from fairseq_mnmt.corpus.readers.tables import Record, read_grid, read_records
from fairseq_mnmt.corpus.readers.units import LONGEST_ID, Cause, Request, Skipped, Unit
from fairseq_mnmt.corpus.text import BOM, read_text
from fairseq_mnmt.errors import MnmtError

_SURROGATE = re.compile("[\ud800-\udfff]")
# An array, an object that is laid out over several lines, or one that wraps an array of objects.
_DOCUMENT = re.compile(r'\s*(\[|\{\s*\n|\{\s*"\w+"\s*:\s*\[\s*\{)')
_NOT_SPACE = re.compile(r"\S")
_EXAMPLE = 'Each record must be an object such as {"en": "Hello", "de": "Hallo"}.'
_DECODER = json.JSONDecoder(strict=False)


def read_json(request: Request) -> Iterator[Unit | Skipped]:
    pieces = read_text(request.path, request.encoding)
    start = next(pieces, "").lstrip(BOM)
    pieces = chain([start], pieces)
    if not _DOCUMENT.match(start):
        return read_records(_line_records(split_lines(pieces, request.limit), request), request)
    items = _items(list(_values("".join(pieces), request)))
    if not items or not all(isinstance(item, list) for item in items):
        return read_records(_item_records(items, request), request)
    rows = _item_records([dict(enumerate(item)) for item in items], request)
    return read_grid(
        (
            row if isinstance(row, Skipped) else (number, [cell or "" for cell in row.values()])
            for number, row in enumerate(rows, start=1)
        ),
        request,
    )


def flatten(record: dict[Any, Any], prefix: str = "") -> dict[str, str | None]:
    """A cell for each value, under a key such as `translation.en`. A list is no text."""
    if len(prefix) > LONGEST_ID:
        raise ValueError(f"a key has over {LONGEST_ID:,} characters")
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, str):
            cells[f"{prefix}{key}"] = one_line(value)
        elif isinstance(value, dict):
            cells |= flatten(value, f"{prefix}{key}.")
        else:
            is_number = isinstance(value, int) or (
                isinstance(value, float) and math.isfinite(value)
            )
            cells[f"{prefix}{key}"] = str(value) if is_number else None
    return cells


def _line_records(lines: Iterator[str], request: Request) -> Iterator[Record | Skipped]:
    for number, line in enumerate(lines, start=1):
        if request.limit is not None and len(line) > request.limit:
            yield Skipped.too_long(request, number)
        elif line.strip():
            try:
                yield _record(_DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield Skipped.broken(request.path, number, f"{_cause(error)}. {_EXAMPLE}")


def _items(values: list[Any]) -> list[Any]:
    if len(values) == 1 and isinstance(values[0], dict):  # Perhaps `{"data": [...]}`.
        arrays = [v for v in values[0].values() if v and isinstance(v, list)]
        values = arrays if len(arrays) == 1 and isinstance(arrays[0][0], dict) else values
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _item_records(items: list[Any], request: Request) -> Iterator[Record | Skipped]:
    for number, item in enumerate(items, start=1):
        try:
            yield _record(item)
        except (ValueError, RecursionError) as error:
            yield Skipped(Cause.DAMAGED, f"{request.path}, record {number}: {error}. {_EXAMPLE}")


def _values(text: str, request: Request) -> Iterator[Any]:
    """Usually one, but `jq` and `cat` write them one after another."""
    position = 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", 1)
            raise MnmtError(
                f"{request.path}, line {line}: malformed JSON ({_cause(error)})."
            ) from None
        yield value


def _record(value: Any) -> Record:
    if not isinstance(value, dict):
        raise ValueError("this is not a JSON object")
    record = flatten(value)
    for key, text in record.items():
        if text and _SURROGATE.search(text):
            raise ValueError(f"{key!a} holds half of a surrogate pair")
    return record


def _cause(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else str(error)
