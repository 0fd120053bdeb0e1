"""A table, and it as plain text, Markdown, CSV or LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$#]")
_FORMULA_STARTS = ("=", "+", "-", "@")
_LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*"}  # After a row's end these would be its arguments.
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "→": r"$\to$",
        "↓": r"$\downarrow$",
        "≤": r"$\le$",
    }
)


@dataclass(frozen=True)
class Number:
    value: float
    digits: int = 1
    supervised: bool = False
    struck: bool = False
    deviation: float | None = None
    best: bool | None = None  # None where a column is no contest.
    marked: bool = False  # It beats no floor, or comes from overlong output.

    def __str__(self) -> str:
        spread = "" if self.deviation is None else f" (SD {self.deviation:.{self.digits}f})"
        return f"{self.value:,.{self.digits}f}{spread}"


# A string may be a user's text, so every format escapes it. None is an empty cell.
Entry = str | Number | None
# A column's key is its header. A plugin chooses its metric's title, which could be another column's
# header too, so such a key is the metric's name with the header.
Record = dict[str | tuple[str, str], Entry]


def number(value: float | None, digits: int = 1) -> Number | None:
    return None if value is None else Number(value, digits)


@dataclass(frozen=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    note: str = ""
    caveat: str = ""  # It stands at the top.
    floors: int = 0  # So many last rows are no systems, and so stay out of the CSV.

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is aligned to the right."""
        return [
            not any(isinstance(row[column], str) for row in self.rows)
            for column in range(len(self.headers))
        ]

    @classmethod
    def of_records(cls, title: str, records: Sequence[Record], note: str = "") -> "Table":
        """A row for each record, less the columns that are empty throughout."""
        keys = dict.fromkeys(key for record in records for key in record)
        filled = [key for key in keys if any(record.get(key) is not None for record in records)]
        headers = [key if isinstance(key, str) else key[1] for key in filled]
        rows = [[record.get(key) for key in filled] for record in records]
        return cls(title, headers, rows, note)


def one_line(text: str) -> str:
    """A control character could end a row, or drive a terminal."""
    return _CONTROL.sub(" ", text)


def _cells(
    table: Table, text: Callable[[str], str], figure: Callable[[Number], str]
) -> list[list[str]]:
    def cell(entry: Entry) -> str:
        return figure(entry) if isinstance(entry, Number) else text(one_line(entry or ""))

    return [[cell(entry) for entry in row] for row in (table.headers, *table.rows)]


def _marked(supervised: str, struck: str, best: str) -> Callable[[Number], str]:
    """Write a number through templates, each of which applies if the number has that mark."""

    def figure(entry: Number) -> str:
        text = struck.format(entry) if entry.struck else str(entry)
        text = best.format(text) if entry.best else text
        text += "!" * entry.marked
        return supervised.format(text) if entry.supervised else text

    return figure


def _aligned(rows: Sequence[Sequence[str]], numeric: Sequence[bool]) -> list[list[str]]:
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def pad(cell: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if right else cell + space

    return [list(map(pad, row, widths, numeric)) for row in rows]


def plain(table: Table) -> str:
    header, *rows = _aligned(_cells(table, str, _marked("*{}", "({})", "[{}]")), table.numeric)
    rule = ["-" * cell_len(cell) for cell in header]
    lines = ["  ".join(row).rstrip() for row in (header, rule, *rows)]
    return "\n".join([one_line(f"{table.title} {table.caveat}".strip()), *lines])


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", one_line(text))


def markdown(table: Table) -> str:
    header, *rows = _aligned(
        _cells(table, _markdown_text, _marked(r"{}\*", "~~{}~~", "**{}**")), table.numeric
    )
    rule = [
        "-" * max(cell_len(cell) - 1, 1) + (":" if right else "-")
        for cell, right in zip(header, table.numeric, strict=True)
    ]
    body = "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
    title, caveat, note = map(_markdown_text, (table.title, table.caveat, table.note))
    parts = f"## {title}", caveat, body, note
    return "\n\n".join(filter(None, parts)) + "\n"


def _csv_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def unpacked(table: Table) -> Table:
    """Deviations, bold type and a caveat become columns of their own."""
    columns: list[Sequence[Entry]] = []
    rows = table.rows[: len(table.rows) - table.floors]
    for header, *entries in zip(table.headers, *rows, strict=True):
        columns.append([header, *entries])
        numbers = [each if isinstance(each, Number) else None for each in entries]
        deviations = [each and number(each.deviation, each.digits) for each in numbers]
        bold = [each and {True: "yes", False: "no", None: None}[each.best] for each in numbers]
        for name, extra in (("SD", deviations), ("best", bold)):
            if any(extra):
                columns.append([f"{header} {name}", *extra])
    if table.caveat:
        columns.append([table.caveat, *[None] * len(rows)])
    headers, *body = zip(*columns, strict=True)
    return Table(table.title, headers, body)


def comma_separated(table: Table) -> str:
    """Numbers are bare, so that programs can read them. The marks are in the directions table."""
    file = io.StringIO()
    rows = _cells(unpacked(table), _csv_text, lambda entry: f"{entry.value:.{entry.digits}f}")
    csv.writer(file, lineterminator="\n").writerows(rows)
    return file.getvalue()


def _latex_text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", one_line(text).translate(_LATEX))  # -- would be a dash.


def latex(table: Table) -> str:
    figure = _marked("{}$^*$", r"\sout{{{}}}", r"\textbf{{{}}}")
    cells = _cells(table, _latex_text, figure)
    header, *rows = (" & ".join(row) + r" \\" for row in _aligned(cells, table.numeric))
    columns = "".join("r" if right else "l" for right in table.numeric)
    caveat = _latex_text(table.caveat)
    lines = [
        f"% {one_line(f'{table.title}. {table.note}').rstrip()}",
        r"% Needs \usepackage{booktabs} and \usepackage[normalem]{ulem}.",
        rf"\begin{{tabular}}{{{columns}}}",
        *[rf"\multicolumn{{{len(columns)}}}{{l}}{{{caveat}}} \\"] * bool(caveat),
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def table_files(tables: Mapping[str, Table], folder: Path) -> dict[Path, bytes]:
    return {
        folder / f"{name}.{suffix}": render(table).encode()
        for name, table in tables.items()
        for suffix, render in {"md": markdown, "csv": comma_separated, "tex": latex}.items()
    }
