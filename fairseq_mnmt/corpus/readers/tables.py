"""Tables of any format to units. A format gives cells; one set of rules finds the text in them."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from operator import itemgetter

from fairseq_mnmt.corpus.readers.columns import TextColumn, choose_columns
from fairseq_mnmt.corpus.readers.contents import (
    Cells,
    UnclearError,
    filled_cells,
    is_data,
    is_missing,
    is_mostly_data,
    language_in,
    languages_in,
)
from fairseq_mnmt.corpus.readers.header import find_header, is_numbering, may_be_header
from fairseq_mnmt.corpus.readers.headings import read_heading
from fairseq_mnmt.corpus.readers.units import Request, Skipped, Unit, check_width, peek
from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import is_among

logger = logging.getLogger(__name__)

# The number of a row's first line, and its cells.
NumberedRow = tuple[int, list[str]]
# A row whose cells have keys.
Record = Mapping[str, str | None]

_NAMES_SHOWN, _ROW_SHOWN = 2000, 80  # characters
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN = 3, 12, 24


def read_grid(rows: Iterable[NumberedRow | Skipped], request: Request) -> Iterator[Unit | Skipped]:
    """Rows of cells, which may have a header: TSV, CSV and a workbook's sheet."""
    first, rows = peek(rows)
    whole = [row for row in first if not isinstance(row, Skipped)]
    problems = (row.problem for row in first if isinstance(row, Skipped))
    if not whole:
        raise MnmtError(next(problems, f"{request.path} is empty."))
    check_width(max(len(cells) for _, cells in whole), request.path)
    sample, header = [cells for _, cells in whole], None
    if (index := find_header(sample, request)) is not None:
        header, sample = sample[index], sample[index + 1 :]
        rows = islice(rows, first.index(whole[index]) + 1, None)
        if not sample:
            raise MnmtError(next(problems, f"{request.path} has a header, but no rows."))
        if index:
            logger.info(f"{request.path}: the header is line {whole[index][0]}")
    width = len(header) if header else _usual_width(sample)
    regular = [cells for cells in sample if len(cells) == width] or sample
    columns = _choose(None if header and is_numbering(header) else header, regular, width, request)
    _announce(columns, header, request)
    if header is None and may_be_header(sample):
        logger.warning(
            f"warning: {request.path}, line {whole[0][0]}: this row is read as text. If it is a "
            f"header, name its columns with --columns: {excerpt(', '.join(sample[0]), _ROW_SHOWN)}"
        )
    to_unit, fits = _unit_maker(columns, request), _fit_test(columns, regular, width)
    for row in rows:
        if isinstance(row, Skipped):
            yield row
        elif len(cells := row[1]) == width or fits(cells):
            if cells != header:  # `cat` repeats it.
                yield to_unit(cells if len(cells) >= width else cells + [""] * width)
        else:
            yield Skipped.broken(
                request.path,
                row[0],
                f"this row has {len(cells)} cell{'s' * (len(cells) > 1)}, and the table {width}. "
                "Look for a delimiter or a line break inside the text.",
            )


def read_records(records: Iterable[Record | Skipped], request: Request) -> Iterator[Unit | Skipped]:
    """Rows with keys: JSON and Parquet. A language's key may first occur far down the file."""
    first, records = peek(records)
    sample = [record for record in first if not isinstance(record, Skipped)]
    keys = dict.fromkeys(key for record in sample for key in record)
    names: list[str] = []
    columns: list[TextColumn] = []
    failure = None
    for record in records:
        if isinstance(record, Skipped):
            yield record
            continue
        new = [key for key in record if key not in keys]
        keys |= dict.fromkeys(new)
        codes = (read_heading(key, request.languages).language for key in new)
        if not names or any(is_among(code, request.languages) for code in codes):
            check_width(len(keys), request.path)
            sample += [record] if new else []
            names, earlier = list(keys), columns
            try:
                rows = [list(map(each.get, names)) for each in sample]
                columns, failure = _choose(names, rows, len(names), request), None
            except MnmtError as error:
                if earlier or not any(read_heading(n, request.languages).language for n in names):
                    raise
                failure = error
            if not set(earlier) <= set(columns):
                raise _unclear(f"changes its keys to {', '.join(record)}", names, rows, request)
            if columns != earlier:
                _announce(columns, names, request)
            to_unit = _unit_maker(columns, request)
        yield to_unit(list(map(record.get, names)))
    if failure:
        raise failure


def _usual_width(rows: Sequence[Cells]) -> int:
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(widths, key=widths.__getitem__, default=1)


def _choose(
    names: Sequence[str] | None, rows: Sequence[Cells], width: int, request: Request
) -> list[TextColumn]:
    try:
        return choose_columns(names, rows, width, request)
    except UnclearError as error:
        raise _unclear(str(error), names, rows, request) from None


def _unclear(
    problem: str, names: Sequence[str] | None, rows: Sequence[Cells], request: Request
) -> MnmtError:
    from tabulate import tabulate

    shown = [
        [excerpt(cell or "", _CHARACTERS_SHOWN) for cell in row[:_COLUMNS_SHOWN]]
        for row in [*filter(None, [names]), *rows[:_ROWS_SHOWN]]
    ]
    numbers = [str(index + 1) for index in range(max(map(len, shown), default=0))]
    if names and len(names) > _COLUMNS_SHOWN:
        problem += f". It has {excerpt(', '.join(names), _NAMES_SHOWN)}"
    example = ",".join(f"{language}=N" for language in request.languages[:2])
    return MnmtError(
        f"{request.path} {problem}. It begins:\n"
        f"{tabulate([numbers, *shown], 'firstrow', disable_numparse=True)}\n"
        f"Give each language's column by number or name: --columns {example}, or the key 'columns' "
        "of this file in a corpus list."
    )


def _announce(columns: list[TextColumn], names: Sequence[str] | None, request: Request) -> None:
    def name(position: int) -> str:
        title = excerpt(names[position].strip(), _CHARACTERS_SHOWN) if names else ""
        return f"column {position + 1}" + (f" ({title})" if title else "")

    parts = [
        f"{name(position)} is " + (language if label is None else f"as {name(label)} says")
        for position, language, label in columns
    ]
    logger.info(f"{request.path}: {listed(parts, between='; ')}")


def _unit_maker(columns: list[TextColumn], request: Request) -> Callable[[Cells], Unit]:
    positions = [column.position for column in columns]
    # `itemgetter` gives a tuple only for two or more.
    take = (
        itemgetter(*positions) if len(columns) > 1 else lambda row: tuple(row[i] for i in positions)
    )
    fixed = tuple(column.language for column in columns)
    is_labelled = any(column.label is not None for column in columns)

    def language(side: int, cells: Cells) -> str:
        if (label := columns[side].label) is None:
            return fixed[side]
        cell = cells[label] or ""
        if columns[0].label != columns[-1].label or len(columns) == 1:
            return language_in(cell, request.languages) or cell
        pair = languages_in(cell, request.languages)
        return pair[side] if len(pair) == 2 else ""

    def to_unit(cells: Cells) -> Unit:
        texts = take(cells)
        for text in texts:
            if text and "NULL" in text:
                texts = tuple(None if each and is_missing(each) else each for each in texts)
        if is_labelled:
            return Unit(tuple(language(side, cells) for side in range(len(fixed))), texts)
        return Unit(fixed, texts)

    return to_unit


def _fit_test(
    columns: list[TextColumn], rows: Sequence[Cells], width: int
) -> Callable[[list[str]], bool]:
    """Spreadsheets add and drop empty cells at the end of a row. Anything else shifts the text."""
    positions = sorted(column.position for column in columns)
    data = [i for i in range(width) if i not in positions and is_mostly_data(filled_cells(rows, i))]
    is_padded = all(len(cells) > width for cells in rows)

    def fits(cells: list[str]) -> bool:
        if len(cells) <= positions[:2][-1] or any(map(str.strip, cells[width:])):
            return False
        # A stray delimiter would push text into the last column, and its empty cell beyond.
        if len(cells) > width and cells[width - 1].strip() and not is_padded:
            return (width - 1 in data and is_data(cells[width - 1])) or positions[-1] == width - 1
        return all(is_data(cells[index]) for index in data if index < len(cells))

    return fits
