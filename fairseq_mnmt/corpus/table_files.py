"""Reads TSV, CSV, workbooks, JSON and Parquet. `tables.py` says which of their cells are text."""

import csv
import json
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from fairseq_mnmt.corpus.names import read_heading
from fairseq_mnmt.corpus.records import (
    LONGEST_ID,
    SAMPLE_SIZE,
    Cause,
    CorpusFile,
    Skipped,
    Unit,
    check_width,
    peek,
)
from fairseq_mnmt.corpus.tables import TableLayout, find_header, has_words_above_sentences
from fairseq_mnmt.corpus.text import (
    BOM,
    excerpt,
    one_line,
    open_bytes,
    plain_name,
    read_lines,
    read_text,
    split_lines,
)
from fairseq_mnmt.corpus.workbooks import read_sheets
from fairseq_mnmt.errors import MnmtError, needing
from fairseq_mnmt.languages import is_among

logger = logging.getLogger(__name__)

NumberedRow = tuple[int, list[str]]  # The number of a row's first line, and its cells.
KeyedRow = dict[str, str | None]

_DELIMITERS = "\t;,|"
_EXCEL_DELIMITER = re.compile(r'"?sep=(.)"?')
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")*)"')
# The csv module ends a row at CR, so a character that no decoded text holds stands in for it.
_CR_STAND_IN = "\ud800"
_TOO_LONG = "\ud801"  # Stands in for a whole line.
_SURROGATE = re.compile("[\ud800-\udfff]")
_DOCUMENT = re.compile(r"\s*(\[|\{\s*\n)")  # An array, or an object over several lines.
_EXAMPLE = 'Each record must be an object such as {"en": "Hello", "de": "Hallo"}.'
_DECODER = json.JSONDecoder(strict=False)
_ROWS_AT_ONCE = 4096


def read_delimited(file: CorpusFile) -> Iterator[Unit | Skipped]:
    return _read_grid(_split_cells(file), file)


def read_workbook(file: CorpusFile) -> Iterator[Unit | Skipped]:
    """Its only sheet, or of several each that has a header with the languages."""
    sheets = read_sheets(file.path)
    if len(sheets) > 1:
        taken = {name: rows for name, rows in sheets.items() if _names_languages(rows, file)}
        if not taken:
            raise MnmtError(
                f"{file.path} has the sheets {', '.join(sheets)}, and none has a header that "
                f"names {' and '.join(file.languages)}. Add one, or save one sheet by itself."
            )
        for name in (name for name in sheets if name not in taken):
            logger.info(f"note: the sheet '{name}' of {file.path} is left out.")
        sheets = taken
    return chain.from_iterable(_read_grid(rows, file) for rows in list(sheets.values()) or [[]])


def read_json(file: CorpusFile) -> Iterator[Unit | Skipped]:
    pieces = read_text(file.path, file.encoding)
    start = next(pieces, "").lstrip(BOM)
    pieces = chain([start], pieces)
    if _DOCUMENT.match(start):
        return _read_keyed(_array_records("".join(pieces), file), file)
    return _read_keyed(_line_records(split_lines(pieces, file.limit), file), file)


def read_parquet(file: CorpusFile) -> Iterator[Unit | Skipped]:
    return _read_keyed(_parquet_rows(file.path), file)


def _read_grid(rows: Iterable[NumberedRow | Skipped], file: CorpusFile) -> Iterator[Unit | Skipped]:
    """Rows of cells, which may have a header: TSV, CSV and a workbook's sheet."""
    first, rows = peek(rows)
    whole = [row for row in first if not isinstance(row, Skipped)]
    problems = (row.problem for row in first if isinstance(row, Skipped))
    if not whole:
        raise MnmtError(next(problems, f"{file.path} is empty."))
    sample, header = [cells for _, cells in whole], None
    check_width(max(map(len, sample)), file.path)
    if (index := find_header(sample, file)) is not None:
        header, sample = sample[index], sample[index + 1 :]
        rows = islice(rows, first.index(whole[index]) + 1, None)
        if not sample:
            raise MnmtError(next(problems, f"{file.path} has a header, but no rows."))
        if index:
            logger.info(f"{file.path}: the header is line {whole[index][0]}")
    layout = TableLayout(header, sample, file)
    layout.announce()
    if header is None and has_words_above_sentences(sample):
        logger.warning(
            f"warning: {file.path}, line {whole[0][0]}: this row is read as text. If it is a "
            f"header, name its columns with --columns: {excerpt(', '.join(sample[0]), 80)}"
        )
    width = len(layout.columns)
    for row in rows:
        if isinstance(row, Skipped):
            yield row
        elif len(cells := row[1]) == width or layout.fits(cells):
            if cells != header:  # `cat` repeats it.
                yield layout.unit(cells if len(cells) >= width else cells + [""] * width)
        else:
            yield Skipped.broken(
                file.path,
                row[0],
                f"this row has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table {width}. "
                "Look for a delimiter or a line break inside the text.",
            )


def _read_keyed(rows: Iterable[KeyedRow | Skipped], file: CorpusFile) -> Iterator[Unit | Skipped]:
    """Rows with keys: JSON and Parquet. Where pairs were joined, a language may start far down."""

    def is_ours(key: str) -> bool:
        return is_among(read_heading(key, file.languages).language, file.languages)

    first, rows = peek(rows)
    sample = [row for row in first if not isinstance(row, Skipped)]
    keys = dict.fromkeys(key for row in sample for key in row)
    layout = None
    for row in rows:
        if isinstance(row, Skipped):
            yield row
            continue
        is_whole = layout and len(layout.languages) == len(file.languages)
        new = [] if is_whole else [key for key in row if key not in keys and is_ours(key)]
        if new or not layout:
            keys |= dict.fromkeys(new)
            sample += [row] if new else []
            check_width(len(keys), file.path)
            layout = TableLayout(list(keys), [list(map(x.get, keys)) for x in sample], file)
            layout.announce()
        yield layout.unit(list(map(row.get, keys)))


def _names_languages(rows: list[NumberedRow], file: CorpusFile) -> bool:
    """Whether a sheet has a header that says where the languages are."""
    sample = [cells for _, cells in rows[:SAMPLE_SIZE]]
    check_width(len(sample[0]), file.path)
    index = find_header(sample, file)
    try:
        return index is not None and bool(TableLayout(sample[index], sample[index + 1 :], file))
    except MnmtError:
        return False


def _split_cells(file: CorpusFile) -> Iterator[NumberedRow | Skipped]:
    """Every row that is not blank. The first lines tell the delimiter and the quoting."""
    lines = read_lines(file.path, file.encoding, file.limit)
    if (limit := file.limit) is not None:
        lines = (line if len(line) <= limit else _TOO_LONG for line in lines)
    sample = list(islice(lines, SAMPLE_SIZE))
    if sample and (declared := _EXCEL_DELIMITER.fullmatch(sample[0])):
        delimiter, sample[0] = declared[1], ""
    else:
        delimiter = _guess_delimiter(sample)
        is_csv = plain_name(file.path).lower().endswith(".csv")
        if not is_csv and (any("\t" in line for line in sample) or not _is_even(sample, delimiter)):
            delimiter = "\t"
    lines = chain(sample, lines)
    rows: Iterator[NumberedRow | Skipped]
    if delimiter == "\t" and not _is_quoted_tsv(sample):
        rows = enumerate((line.split("\t") for line in lines), start=1)
    else:
        rows = _read_quoted(lines, delimiter, _is_spaced(sample, delimiter), file.path)
    for row in rows:
        if isinstance(row, Skipped):
            yield row
        elif row[1] and row[1][0] == _TOO_LONG:
            yield Skipped.too_long(file, row[0])
        elif any(map(str.strip, row[1])):
            yield row


def _widths(sample: list[str], delimiter: str, quoting: bool = True) -> Counter[int]:
    """How many rows have each number of cells."""
    lines = (line.replace("\r", " ") for line in sample if line.strip())
    if not quoting:
        return Counter(line.count(delimiter) + 1 for line in lines)
    try:
        return Counter(map(len, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:  # An unclosed quote swallows the rest.
        return Counter()


def _guess_delimiter(sample: list[str]) -> str:
    """The one that gives most rows one width. Text is full of commas, so they lose ties."""

    def regular_rows(delimiter: str) -> int:
        return max((n for width, n in _widths(sample, delimiter).items() if width > 1), default=0)

    return max(_DELIMITERS, key=regular_rows)


def _is_even(sample: list[str], delimiter: str) -> bool:
    return len(_widths(sample, delimiter)) == 1


def _is_spaced(sample: list[str], delimiter: str) -> bool:
    """Whether the table was typed with a space after each delimiter, or after `|||`."""
    lines = _QUOTED_CELL.sub("x", "\n".join(sample)).split("\n")
    unspaced = re.compile(f"{re.escape(delimiter)}[^ |]")
    spaced = [not unspaced.search(line) for line in lines if delimiter in line[:-1]]
    return bool(spaced) and (spaced[0] or 2 * sum(spaced) > len(spaced))


def _is_quoted_tsv(sample: list[str]) -> bool:
    """A quote mark in TSV is text, unless a spreadsheet has evidently quoted the cells."""
    cells = [cell for line in sample for cell in line.split("\t") if cell]
    quoted = [_QUOTED_CELL.fullmatch(cell) for cell in cells if '"' in cell]
    if all(quoted):
        doubled = any(match and '"' in match[1] for match in quoted)
        return doubled or len(quoted) == len(cells) > 0
    # A tab or a newline inside quotes leaves the rows ragged unless the quotes are obeyed.
    return _is_even(sample, "\t") and len(_widths(sample, "\t", quoting=False)) > 1


def _read_quoted(
    lines: Iterable[str], delimiter: str, is_spaced: bool, path: Path
) -> Iterator[NumberedRow | Skipped]:
    ended = (line.replace("\r", _CR_STAND_IN) + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
    while True:
        number = reader.line_num + 1
        try:
            cells = [one_line(cell).replace(_CR_STAND_IN, "\r") for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            problem = (
                f"a quoted cell is not closed properly ({error}). "
                "Double each quote mark inside a quoted cell."
            )
            # The open quote may have swallowed many rows, and each of them counts.
            yield from [Skipped.broken(path, number, problem)] * (reader.line_num + 1 - number)
        else:
            if _TOO_LONG in "".join(cells):
                cells = [_TOO_LONG]
            yield number, [cell.rstrip(" ") for cell in cells] if is_spaced else cells


def _flatten(record: dict[Any, Any], prefix: str = "") -> dict[str, str | None]:
    """A cell for each value, under a key such as `translation.en`. A list is no text."""
    if len(prefix) > LONGEST_ID:
        raise ValueError(f"a key has over {LONGEST_ID:,} characters")
    cells: dict[str, str | None] = {}
    for key, value in record.items():
        if isinstance(value, str):
            cells[f"{prefix}{key}"] = one_line(value)
        elif isinstance(value, dict):
            cells |= _flatten(value, f"{prefix}{key}.")
        else:
            is_number = isinstance(value, int) or (
                isinstance(value, float) and math.isfinite(value)
            )
            cells[f"{prefix}{key}"] = str(value) if is_number else None
    return cells


def _line_records(lines: Iterator[str], file: CorpusFile) -> Iterator[KeyedRow | Skipped]:
    for number, line in enumerate(lines, start=1):
        if file.limit is not None and len(line) > file.limit:
            yield Skipped.too_long(file, number)
        elif line.strip():
            try:
                yield _record(_DECODER.decode(line))
            except (ValueError, RecursionError) as error:
                yield Skipped.broken(file.path, number, f"{_cause(error)}. {_EXAMPLE}")


def _array_records(text: str, file: CorpusFile) -> Iterator[KeyedRow | Skipped]:
    try:
        items = _DECODER.decode(text.lstrip(BOM))
    except (ValueError, RecursionError) as error:
        raise MnmtError(
            f"{file.path}, line {getattr(error, 'lineno', 1)}: malformed JSON ({_cause(error)}). "
            "Give one array of records, or one record a line."
        ) from None
    for number, item in enumerate(items if isinstance(items, list) else [items], start=1):
        try:
            yield _record(item)
        except (ValueError, RecursionError) as error:
            yield Skipped(Cause.DAMAGED, f"{file.path}, record {number}: {error}. {_EXAMPLE}")


def _record(value: Any) -> KeyedRow:
    if not isinstance(value, dict):
        raise ValueError("this is not a JSON object")
    record = _flatten(value)
    for key, text in record.items():
        if text and _SURROGATE.search(text):
            raise ValueError(f"{key!a} holds half of a surrogate pair")
    return record


def _cause(error: Exception) -> str:
    return error.msg if isinstance(error, json.JSONDecodeError) else str(error)


def _parquet_rows(path: Path) -> Iterator[KeyedRow]:
    with needing("pyarrow", f"The Parquet file {path}"):
        from pyarrow import ArrowException, parquet
    with open_bytes(path) as file:
        try:
            # Without threads, since the workers are forked while this file is being read.
            for batch in parquet.ParquetFile(file).iter_batches(_ROWS_AT_ONCE, use_threads=False):
                yield from map(_flatten, batch.to_pylist(maps_as_pydicts="strict"))
        except (ArrowException, KeyError, ValueError) as error:
            raise MnmtError(f"{path} cannot be read as Parquet ({error}).") from None
