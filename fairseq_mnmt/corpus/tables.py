"""The rule that finds the text in a table of any format. It takes the first of these:

1. the columns that `--columns` names;
2. those that a header names as languages;
3. those that it names as source and target;
4. without a header, the only two columns of text.

Any other table is shown to the user, who is asked to name its columns.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from fairseq_mnmt.corpus.names import (
    Heading,
    language_named,
    pair_in_name,
    pair_named,
    read_heading,
)
from fairseq_mnmt.corpus.records import SIDES, SOURCE, TARGET, CorpusFile, Unit
from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import is_among, match_languages, may_be_same

logger = logging.getLogger(__name__)

Cells = Sequence[str | None]

_MOST_ROWS_ABOVE = 10
_MOSTLY = 0.8
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN, _NAMES_SHOWN = 3, 12, 24, 2000
# The TED table's mark for a missing translation, which its tokeniser sometimes split.
_MISSING = re.compile(r"__NULL__|_ _ NULL _ _")
_CODE = re.compile(r"[a-z]{2,3}([-_][A-Za-z]+)?")  # Also of a language that no library knows.
_SHORT_WORD = re.compile(r"[A-Z][a-z]{1,2}( .*)?")  # "Hi", "No" and "It is" are seldom codes.
_VARIABLE = re.compile(r"(?:[A-Za-z]*|Column )\d|[A-Za-z]+_\w+")
_ID = re.compile(
    r"""[\W\d_]*                                    # A number or a date.
      | (?:[a-z]+://|www\.)\S*(?:\s+[a-z]+://\S*)*  # Addresses.
      | (?=.*(?:\d|_|\w[/@:]\w|\w\.\w\w))[!-~]+     # An id, a key or a path.
      | CC[- ]?(?:BY|0)\b.*                         # A licence, as Tatoeba gives it.
    """,
    re.VERBOSE,
)
_LONGEST_ID = 2000  # characters


class _Holds(Enum):
    TEXT = auto()
    IDS = auto()  # Or numbers, or addresses.
    LANGUAGES = auto()  # Each row's.
    NOTHING = auto()


@dataclass(frozen=True, eq=False)
class _TableColumn:
    position: int
    name: str
    heading: Heading
    cells: list[str]  # Those of the first rows that are not blank.
    holds: _Holds

    def __str__(self) -> str:
        name = excerpt(self.name, _CHARACTERS_SHOWN)
        return f"column {self.position + 1}" + (f" ({name})" if name else "")


class TableLayout:
    """Which column holds which language, judged from the header, if any, and the first rows."""

    def __init__(self, header: Cells | None, rows: Sequence[Cells], file: CorpusFile) -> None:
        self._header, self._rows, self._file = header, rows, file
        self._order = pair_in_name(file) or file.order
        self.columns = _columns(header, rows, file)
        self._is_padded = all(len(row) > len(self.columns) for row in rows)

        given = self._given()
        found = given | self._named_for_languages(given)
        found = self._with_side(found) or self._sides() or self._only_two()
        if len(found) < file.required:
            missing = " or ".join(code for code in file.languages if code not in found)
            raise self._unclear(f"has no text labelled {missing}")

        self._texts = dict(sorted(found.items(), key=lambda item: _source_first(item[1])))
        self.languages = tuple(self._texts)
        self._positions = [column.position for column in self._texts.values()]
        self._labels = self._row_languages()
        for code in (c for c in found if c not in self._labels and c not in file.languages):
            if code in SIDES:
                raise self._unclear("does not say which column is which language")
            if len(file.languages) > 1:
                raise self._unclear(f"is named for another pair, with '{code}'")

    def _given(self) -> dict[str, _TableColumn]:
        """1. The columns that `--columns` names."""
        file, names = self._file, dict(self._file.columns)
        if "" in names:  # As in `3,4`.
            codes = file.languages if len(file.columns) == 1 else file.order or ()
            if len(codes) != len(file.columns) or self._order != file.order:
                raise self._unclear("does not say which language each of --columns is")
            names = dict(zip(codes, (name for _, name in file.columns), strict=True))
        given: dict[str, _TableColumn] = {}
        for language, code in match_languages(file.languages, names).items():
            name = names[code]
            found = [c for c in self.columns if name.isdecimal() and c.position + 1 == int(name)]
            found = found or [c for c in self.columns if c.name == name]
            found = found or [c for c in self.columns if c.name.casefold() == name.casefold()]
            if len(found) != 1:
                count = len(found) or "no"
                raise self._unclear(f"has {count} columns '{name}', which --columns names")
            if found[0] in given.values():
                raise self._unclear(f"has '{name}' for two languages in --columns")
            given[language] = found[0]
        return given

    def _named_for_languages(self, given: dict[str, _TableColumn]) -> dict[str, _TableColumn]:
        """2. Those that the header names as languages."""
        # `id` and `no` are Indonesian and Norwegian only above text like the rest.
        texts = self._holding(_Holds.TEXT)
        texts = [c for c in texts if any(" " in cell for cell in c.cells)] or texts
        ids = {c for c in self.columns if c.heading.language in ("id", "no") and c.cells}
        others = {*ids.difference(texts), *self._holding(_Holds.LANGUAGES), *given.values()}
        named = [c for c in self.columns if c.heading.language and c not in others]
        languages = [code for code in self._file.languages if code not in given]
        matches = match_languages(languages, dict.fromkeys(c.heading.language for c in named))
        free = [c for c in named if c.heading.language not in matches.values()]
        found = {}
        for language in languages:
            rivals = [c for c in named if c.heading.language == matches.get(language)]
            near = [c for c in free if may_be_same(language, c.heading.language)]
            self._check_one(rivals or near, f"'{language}'")
            if rivals:
                found[language] = rivals[0]
        return found

    def _sides(self) -> dict[str, _TableColumn]:
        """3. Those that it names as source and target."""
        named = [c for c in self._holding(_Holds.TEXT) if not c.heading.language]
        # A bare `text` is a rival of `source`, which may be where the text came from.
        sources = [c for c in named if c.heading.side == SOURCE or c.heading.is_text]
        targets = [c for c in named if c.heading.side == TARGET]
        if sources and targets:
            self._check_one(sources, "the source")
            self._check_one(targets, "the target")
            return dict(zip(self._order or SIDES, sources + targets, strict=True))
        if len(self._file.languages) == len(sources) == 1 and sources[0].heading.is_text:
            return {self._file.languages[0]: sources[0]}  # A file for each language, as in FLORES+.
        return {}

    def _with_side(self, found: dict[str, _TableColumn]) -> dict[str, _TableColumn]:
        """A header may name one of each, as `English,Translation` does."""
        for side, code in zip(SIDES, self._order or (), strict=False) if len(found) == 1 else ():
            free = (c for c in self._holding(_Holds.TEXT) if c not in found.values())
            rivals = [c for c in free if c.heading.side == side and not c.heading.language]
            if code not in found and len(rivals) == 1 and self._file.required > 1:
                return found | {code: rivals[0]}
        return found

    def _only_two(self) -> dict[str, _TableColumn]:
        """4. The only two columns of text. Unknown names above them leave their order open."""
        texts = self._holding(_Holds.TEXT)
        if self._header is not None:
            is_labelled = len(self._holding(_Holds.LANGUAGES)) == 2
            if not is_labelled or any(c.heading.language or c.heading.side for c in texts):
                return {}
        if len(self.columns) == 1:
            raise self._unclear("has only one column. Use tabs in .tsv, and commas in .csv")
        if len(texts) != 2:
            raise self._unclear(f"names no language, and has text in {len(texts)} of its columns")
        return dict(zip(self._order or SIDES, texts, strict=True))

    def _row_languages(self) -> dict[str, _TableColumn]:
        """Columns may give each row's languages: one for each side, or one for the pair."""
        ours, texts = self._file.languages, list(self._texts.values())
        labels = [c for c in self._holding(_Holds.LANGUAGES) if c not in texts]
        named = [c for c in labels if c.heading.is_label or c.heading.side]
        if len(texts) == 1:
            own = [c for c in named if c.heading.side == texts[0].heading.side]
            return dict(zip(self.languages, own, strict=False))
        if not labels or len(texts) > 2 or all(column.heading.language for column in texts):
            return {}
        source, target = self.languages
        labels = sorted(named or labels, key=_source_first)
        cells = {cell for column in labels for cell in column.cells}
        said = [code for code in ours if is_among(code, (language_named(x, ours) for x in cells))]
        match labels, [column for column in labels if _has_pairs(column, ours)]:
            case _, [both] if named or len(labels) == 1:
                return {source: both, target: both}
            case [first, second], [] if named or len(said) >= min(2, len(ours)):
                return {source: first, target: second}
            # `original_language` tells of a text's history, and not of a side.
            case [only], [] if named and "orig" not in only.name.lower():
                if only.heading.side or source not in said:
                    return {source if only.heading.side == SOURCE else target: only}
        if self._file.columns:
            return {}
        raise self._unclear("names languages in its rows, but not which text has which")

    def unit(self, cells: Cells) -> Unit:
        texts = [cells[position] for position in self._positions]
        labels = self.languages
        if self._labels:
            labels = tuple(self._label(code, cells) for code in labels)
        return Unit(labels, tuple([None if x and _is_missing(x) else x for x in texts]))

    def _label(self, code: str, cells: Cells) -> str:
        if code not in self._labels:
            return code
        cell, ours = (cells[self._labels[code].position] or "").strip(), self._file.languages
        if len(set(self._labels.values())) < len(self._labels):  # One column gives both.
            return (pair_named(cell, ours) or ("", ""))[self.languages.index(code)]
        return language_named(cell, ours) or cell

    def fits(self, cells: list[str]) -> bool:
        """Spreadsheets add and drop empty cells at a row's end. Anything else shifts the text."""
        width, positions = len(self.columns), sorted(self._positions)
        if len(cells) <= positions[:2][-1] or any(map(str.strip, cells[width:])):
            return False
        # A stray delimiter would push text into the last column, and its empty cell beyond.
        ids = [column for column in self._holding(_Holds.IDS) if column.position not in positions]
        is_pushed = len(cells) > width and cells[width - 1].strip() and not self._is_padded
        if is_pushed and self.columns[-1] not in ids and positions[-1] != width - 1:
            return False
        return all(_is_id(cells[column.position]) for column in ids if column.position < len(cells))

    def announce(self) -> None:
        parts = (
            f"{column} is " + (f"as {self._labels[code]} says" if code in self._labels else code)
            for code, column in self._texts.items()
        )
        logger.info(f"{self._file.path}: {listed(parts, between='; ')}")

    def _holding(self, content: _Holds) -> list[_TableColumn]:
        return [column for column in self.columns if column.holds is content]

    def _check_one(self, rivals: list[_TableColumn], what: str) -> None:
        if len(rivals) > 1:
            names = listed((column.name for column in rivals), between=" and ")
            raise self._unclear(f"has {names}, and each could be {what}")

    def _unclear(self, problem: str) -> MnmtError:
        from tabulate import tabulate

        shown = [
            [excerpt(cell or "", _CHARACTERS_SHOWN) for cell in row[:_COLUMNS_SHOWN]]
            for row in [*filter(None, [self._header]), *self._rows[:_ROWS_SHOWN]]
        ]
        numbers = [str(index + 1) for index in range(max(map(len, shown), default=0))]
        if self._header and len(self._header) > _COLUMNS_SHOWN:
            problem += f". It has {excerpt(', '.join(c.name for c in self.columns), _NAMES_SHOWN)}"
        example = ",".join(f"{language}=N" for language in self._file.languages[:2])
        return MnmtError(
            f"{self._file.path} {problem}. It begins:\n"
            f"{tabulate([numbers, *shown], 'firstrow', disable_numparse=True)}\n"
            f"Give each language's column by number or name: --columns {example}, or the key "
            "'columns' of this file in a corpus list."
        )


def find_header(rows: Sequence[list[str]], file: CorpusFile) -> int | None:
    """The row that has the names in --columns, or of two languages or sides, or else any names."""
    top = [[cell.strip() for cell in row] for row in rows[: _MOST_ROWS_ABOVE + 1]]
    given = {name.casefold() for _, name in file.columns if not name.isdecimal()}
    for index, row in enumerate(top):
        if given.intersection(map(str.casefold, row)):
            return index
    # A title fills one cell.
    first = next((index for index, row in enumerate(top) if sum(map(bool, row)) > 1), 0)
    columns = _columns(None, rows[first + 1 :] or rows, file)
    # The cells of a column that gives each row's language look like headings, and are none.
    labels = {column.position for column in columns if column.holds is _Holds.LANGUAGES}
    top = [["" if i in labels else cell for i, cell in enumerate(row)] for row in top]
    for index, row in enumerate(top[: max(len(rows) - 1, 1)]):
        headings = [read_heading(cell, file.languages) for cell in row]
        languages = {h.language for h in headings if is_among(h.language, file.languages)}
        sides = {h.side or SOURCE for h in headings if h.side or h.is_text}
        if len(languages) > 1 or len(sides) > 1:
            return index
    if len(top[0]) == 1 and is_among(language_named(top[0][0], file.languages), file.languages):
        return 0  # A table of one column, whose text is full of commas.
    return first if _may_be_header(rows[first:], columns, file.languages) else None


def _may_be_header(
    rows: Sequence[list[str]], columns: list[_TableColumn], ours: tuple[str, ...]
) -> bool:
    """Whether the first row is no text, although it does not name two languages or sides."""
    names = []
    for cell, column in zip(map(str.strip, rows[0]), columns, strict=False):
        if len(columns) > 2 and column.holds is _Holds.IDS and all(map(_is_id, column.cells)):
            if not _is_id(cell):
                return True  # A word above numbers.
        elif column.holds is _Holds.LANGUAGES:
            if cell and not _are_languages([cell, *column.cells], ours):
                return True  # A word above codes.
        elif cell and not (_is_id(cell) and are_ids(column.cells)):
            names.append(cell)
    headings = [Heading() if _SHORT_WORD.fullmatch(x) else read_heading(x, ours) for x in names]
    if len(names) > 1 == len({h.language or x for x, h in zip(names, headings, strict=True)}):
        return False  # "German" and "Deutsch" translate each other.
    are_names = (
        any(heading) or _VARIABLE.fullmatch(name) or _starts_with_language(name, ours)
        for name, heading in zip(names, headings, strict=True)
    )
    return (
        any(is_among(heading.language, ours) for heading in headings)  # `English`, `Hochdeutsch`
        or (bool(names) and all(are_names))  # `French`, `col2`, `de_raw`, `German draft`
        or ("".join(names).islower() and has_words_above_sentences(rows))
    )


def _starts_with_language(name: str, ours: tuple[str, ...]) -> bool:
    first, *others = name.split()
    return len(others) == 1 and is_among(language_named(first, ours), ours)


def has_words_above_sentences(rows: Sequence[list[str]]) -> bool:
    sentences = sum(any(cell.strip().count(" ") > 1 for cell in row) for row in rows)
    are_words = all(re.fullmatch(r"[\w-]*", cell.strip()) for cell in rows[0])
    return are_words and sentences >= _MOSTLY * (len(rows) - 1) > 0


def _columns(header: Cells | None, rows: Sequence[Cells], file: CorpusFile) -> list[_TableColumn]:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    header = header or [""] * max(widths, key=widths.__getitem__, default=1)
    rows = [row for row in rows if len(row) == len(header)] or rows
    table = [_filled_cells(rows, position) for position in range(len(header))]
    # Two columns leave no room for facts about the text. They may list languages, or part numbers.
    is_list = len(header) == 2 and all(map(are_ids, table))
    columns = []
    for position, cells in enumerate(table):
        name = (header[position] or "").strip()
        heading = read_heading(name, file.languages)
        may_be_label = len(header) > 2 and not is_among(heading.language, file.languages)
        if not cells:
            holds = _Holds.NOTHING
        elif may_be_label and _are_languages(cells, file.languages):
            holds = _Holds.LANGUAGES
        elif are_ids(cells) and not is_list:
            holds = _Holds.IDS
        else:
            holds = _Holds.LANGUAGES if heading.is_label else _Holds.TEXT
        columns.append(_TableColumn(position, name, heading, cells, holds))
    return columns


def _filled_cells(rows: Sequence[Cells], position: int) -> list[str]:
    cells = ((row[position] or "").strip() for row in rows if position < len(row))
    return [cell for cell in cells if cell and not _is_missing(cell)]


def are_ids(cells: Sequence[str]) -> bool:
    """Or numbers, or addresses."""
    return sum(map(_is_id, cells)) >= _MOSTLY * len(cells) > 0


def _is_id(cell: str) -> bool:
    return len(cell) <= _LONGEST_ID and bool(_ID.fullmatch(cell.strip()))


def _are_languages(cells: list[str], languages: tuple[str, ...]) -> bool:
    """A rare language's code is not told from a word, and a column of "no" is not Norwegian."""

    def is_known(cell: str) -> bool:
        is_word = cell == "no" or _SHORT_WORD.fullmatch(cell)
        return not is_word and bool(pair_named(cell, languages) or language_named(cell, languages))

    return all(_CODE.fullmatch(x) or is_known(x) for x in cells) and any(map(is_known, cells))


def _has_pairs(column: _TableColumn, ours: tuple[str, ...]) -> bool:
    """As in `de-en`. `de-ch` may be Swiss German, unless the column is named for pairs."""
    pairs = filter(None, (pair_named(cell, ours) for cell in set(column.cells)))
    is_named = column.heading.is_label and not column.heading.side
    return any(is_named or all(is_among(code, ours) for code in pair) for pair in pairs)


def _is_missing(cell: str) -> bool:
    return "NULL" in cell and bool(_MISSING.search(cell))


def _source_first(column: _TableColumn) -> tuple[bool, int]:
    return column.heading.side == TARGET, column.position
