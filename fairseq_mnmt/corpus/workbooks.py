"""The cells of a workbook: .xlsx, .xls or .ods.

calamine allocates every cell up to a sheet's last row and column, so that one stray cell costs
gigabytes, and it aborts the process if it cannot have them. It takes no limit, and so it runs in a
process of its own, which does.
"""

import pickle
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairseq_mnmt.corpus.text import one_line
from fairseq_mnmt.errors import MnmtError, reporting_os_errors

_MEGABYTE = 2**20
_BASE_MEMORY, _MEMORY_PER_BYTE = 200 * _MEGABYTE, 200  # A full sheet takes about 30 a byte.


def read_sheets(path: Path) -> dict[str, list[tuple[int, list[str]]]]:
    """The number and cells of each row that is not blank, for each sheet that has any."""
    with reporting_os_errors(), path.open("rb") as file:
        limit = _BASE_MEMORY + _MEMORY_PER_BYTE * path.stat().st_size
        command = [sys.executable, "-P", "-m", __name__, str(limit)]
        done = subprocess.run(command, stdin=file, capture_output=True)
    if done.returncode == 0:
        return pickle.loads(done.stdout)
    error = done.stderr.decode(errors="replace").strip()
    if any(sign in error for sign in ("memory allocation", "MemoryError", "Cell limit")):
        raise MnmtError(
            f"{path} would take over {limit // _MEGABYTE:,} MB, the limit for a workbook of its "
            "size. Delete any stray cell far from the table (Ctrl+End finds the last), or save "
            "the table as CSV."
        )
    cause = error.rpartition("\n")[2]
    raise MnmtError(f"{path} cannot be read as a workbook ({cause}).")


def _convert(limit: int) -> None:
    """From a workbook on stdin to its sheets on stdout."""
    from python_calamine import CalamineError, CalamineWorkbook

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # The user's own limit is lower.
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    try:
        book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
        sheets = {name: _rows(book.get_sheet_by_name(name)) for name in book.sheet_names}
    except CalamineError as error:
        sys.exit(str(error))
    pickle.dump({name: rows for name, rows in sheets.items() if rows}, sys.stdout.buffer)


def _rows(sheet: Any) -> list[tuple[int, list[str]]]:
    numbered = enumerate(sheet.to_python(skip_empty_area=False), start=1)
    rows = ((n, list(map(_text, row))) for n, row in numbered if row.count("") < len(row))
    return [(number, cells) for number, cells in rows if any(map(str.strip, cells))]


def _text(cell: object) -> str:
    """A workbook keeps every number as a float."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else one_line(str(cell))


if __name__ == "__main__":
    _convert(int(sys.argv[1]))
