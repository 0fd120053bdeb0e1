"""Spreadsheets: .xlsx, .xls and .ods."""

import logging
from collections.abc import Iterator
from itertools import chain

from fairseq_mnmt.corpus.readers.columns import choose_columns
from fairseq_mnmt.corpus.readers.contents import UnclearError
from fairseq_mnmt.corpus.readers.header import find_header
from fairseq_mnmt.corpus.readers.tables import NumberedRow, read_grid
from fairseq_mnmt.corpus.readers.units import SAMPLE_SIZE, Request, Skipped, Unit
from fairseq_mnmt.corpus.workbooks import read_sheets
from fairseq_mnmt.errors import MnmtError

logger = logging.getLogger(__name__)


def read_workbook(request: Request) -> Iterator[Unit | Skipped]:
    """Its only sheet, or of several each that has a header with the languages."""
    sheets = read_sheets(request.path)
    if len(sheets) > 1:
        taken = {name: rows for name, rows in sheets.items() if _has_languages(rows, request)}
        if not taken:
            raise MnmtError(
                f"{request.path} has the sheets {', '.join(sheets)}, and none has a header that "
                f"names {' and '.join(request.languages)}. Add one, or save one sheet by itself."
            )
        for name in (name for name in sheets if name not in taken):
            logger.info(f"note: the sheet '{name}' of {request.path} is left out.")
        sheets = taken
    return chain.from_iterable(read_grid(rows, request) for rows in list(sheets.values()) or [[]])


def _has_languages(rows: list[NumberedRow], request: Request) -> bool:
    sample = [cells for _, cells in rows[:SAMPLE_SIZE]]
    if (index := find_header(sample, request)) is None:
        return False
    try:
        choose_columns(sample[index], sample[index + 1 :], len(sample[index]), request)
    except UnclearError:
        return False
    return True
