"""The one rule that finds the text in a table of any format.

`--columns` names the columns, or a header does, or there is no header and exactly two hold text.
Any other table is shown to the user, who is asked to name them.
"""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from fairseq_mnmt.corpus.columns import (
    SIDES,
    SOURCE,
    TARGET,
    Heading,
    are_tags,
    is_data,
    is_mostly_data,
    languages_in,
    other_pair_in_name,
    pairs_in_name,
    read_heading,
)
from fairseq_mnmt.corpus.records import CorpusFile, Unit
from fairseq_mnmt.corpus.text import excerpt, plain_name
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import Direction, is_among, match_languages, may_be_same

logger = logging.getLogger(__name__)

Cells = Sequence[str | None]

_MOST_ROWS_ABOVE = 10
# The TED table's mark for a missing translation, which its tokeniser sometimes split.
_MISSING = re.compile(r"__NULL__|_ _ NULL _ _")
_RARE_CODE = re.compile(r"[a-z]{2,3}([-_]\w+)?")
_NUMBERED = re.compile(r"(col|column|field)[ _]?\d\d?", re.IGNORECASE)
_SINGLE_WORD = re.compile(r"[\w-]+")
_TWO_WORDS = re.compile(r"([^\W_]+)[ _][^\W\d]+")
_FEWEST_SENTENCES, _SENTENCE_SHARE = 3, 0.95
_ROWS_SHOWN, _COLUMNS_SHOWN, _CHARACTERS_SHOWN, _NAMES_SHOWN = 3, 12, 24, 2000


def find_header(rows: Sequence[list[str]], file: CorpusFile) -> int | None:
    """The row that has the names in --columns, or of two languages or sides, or else any names."""
    top = [[cell.strip() for cell in row] for row in rows[: _MOST_ROWS_ABOVE + 1]]
    given = {name.casefold() for _, name in file.columns if not name.isdecimal()}
    for index, names in enumerate(top):
        if given.intersection(map(str.casefold, names)):
            return index
    # A title fills one cell.
    first = next((index for index, names in enumerate(top) if sum(map(bool, names)) > 1), 0)
    # The cells of a column that gives each row's language look like headings, and are none.
    labels = [c.position for c in _columns(None, top[first + 1 :] or top, file) if c.is_label]
    headings = [
        [read_heading("" if i in labels else name, file.languages) for i, name in enumerate(names)]
        for names in top
    ]
    for index, row in enumerate(headings[: max(len(rows) - 1, 1)]):
        codes = {h.language for h in row if is_among(h.language, file.languages)}
        sides = {heading.side or SOURCE for heading in row if heading.side or heading.is_text}
        if len(codes) > 1 or len(sides) > 1:
            return index
    if len(top[0]) == 1 and is_among(headings[0][0].language, file.languages):
        return 0  # A table of one column, whose text is full of commas.
    return first if _is_header(headings[first], rows[first:], file) else None


def _is_header(headings: list[Heading], rows: Sequence[list[str]], file: CorpusFile) -> bool:
    """Whether the first of `rows` is a header, though one that may not say enough."""
    row = [cell.strip() for cell in rows[0]]
    names = list(filter(None, row))
    # "Hi" and "No" are more often words than codes.
    longer = (h for name, h in zip(row, headings, strict=True) if name[3:] or not name.istitle())
    codes = [heading.language for heading in longer if heading.language]
    if len(names) == len(codes) == 2 and codes[0] == codes[1]:
        return False  # "German" and "Deutsch" translate each other.
    if len(set(codes)) > 1 or any(is_among(code, file.languages) for code in codes):
        return True
    known = {name for name, heading in zip(row, headings, strict=True) if any(heading[1:])}
    unknown = (name for name in names if not read_heading(name, file.languages).language)
    starts = {languages_in(m[1], file.languages) for m in map(_TWO_WORDS.fullmatch, unknown) if m}
    below = zip(row, _columns(None, rows[1:], file), strict=False) if len(row) > 2 else ()
    return (
        len(known) >= min(len(names), 2)
        or sum(is_among(code, file.languages) for code in chain(*starts)) > 1  # As in `en_raw`.
        or any(c.cells and all(map(is_data, c.cells)) and not is_data(name) for name, c in below)
        or names == list(map(str, range(len(names))))  # As pandas numbers them.
        or all(map(_NUMBERED.fullmatch, names))
        or (all(map(str.islower, names)) and are_words_above_sentences(rows))
    )


def are_words_above_sentences(rows: Sequence[list[str]]) -> bool:
    sentences = sum(any(" " in cell.strip() for cell in row) for row in rows)
    are_words = all(_SINGLE_WORD.fullmatch(cell.strip()) for cell in rows[0])
    return are_words and sentences >= max(_FEWEST_SENTENCES, _SENTENCE_SHARE * (len(rows) - 1))


@dataclass(frozen=True, eq=False)
class _TableColumn:
    position: int
    name: str
    heading: Heading
    cells: list[str]  # Those of the first rows that are not blank.
    is_data: bool  # Numbers, ids or addresses.
    is_label: bool  # It gives each row's language.

    @property
    def is_text(self) -> bool:
        return bool(self.cells) and not (self.is_data or self.is_label or are_tags(self.cells))

    @property
    def is_named_label(self) -> bool:
        return self.is_label and bool(self.heading.is_label or self.heading.side)

    @property
    def has_spaces(self) -> bool:
        return any(" " in cell for cell in self.cells)


def _columns(header: Cells | None, rows: Sequence[Cells], file: CorpusFile) -> list[_TableColumn]:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    header = header or [""] * max(widths, key=widths.__getitem__, default=1)
    rows = [row for row in rows if len(row) == len(header)] or rows
    # Two columns of single words may be a glossary of the names of languages.
    may_have_labels = len(header) > 2 or any(" " in (cell or "") for cell in chain(*rows))
    columns = []
    for position, name in enumerate((name or "").strip() for name in header):
        texts = (row[position] for row in rows if position < len(row))
        cells = [text.strip() for text in texts if text and text.strip() and _is_there(text)]
        heading = read_heading(name, file.languages)
        are_codes = may_have_labels and _are_codes(cells, file.languages)
        is_ids = not are_codes and is_mostly_data(cells)
        if heading.is_label:
            is_label = bool(cells) and not is_ids
        else:
            is_label = are_codes and not is_among(heading.language, file.languages)
        columns.append(_TableColumn(position, name, heading, cells, is_ids, is_label))
    return columns


def _are_codes(cells: list[str], languages: tuple[str, ...]) -> bool:
    """A rare language's code is not told from a word, and a column of "no" is not Norwegian."""
    if not all(_RARE_CODE.fullmatch(cell) or languages_in(cell, languages) for cell in cells):
        return False
    return any(languages_in(cell, languages) for cell in cells if cell != "no")


def _is_there(text: str) -> bool:
    return "NULL" not in text or not _MISSING.search(text)


class TableLayout:
    """Which column holds which language, judged from the header, if any, and the rows below it."""

    def __init__(self, header: Cells | None, rows: Sequence[Cells], file: CorpusFile) -> None:
        self._header, self._rows, self._file = header, rows, file
        self.columns = _columns(header, rows, file)
        self._is_padded = all(len(row) > len(self.columns) for row in rows)
        found = self._given()
        found |= self._by_language(found)
        if len(found) < file.required:
            found = self._by_side(found)
        found = dict(sorted(found.items(), key=lambda item: _source_first(item[1])))
        self.languages = tuple(found)
        self._positions = [column.position for column in found.values()]
        self._has_pairs = False  # Whether one column gives both of a row's languages.
        self._labels = self._row_labels(found)
        for code in (c for c in found if not self._labels.get(c) and c not in file.languages):
            if code in SIDES:
                raise self._unclear("does not say which column is which language")
            if len(file.languages) > 1 and not is_among(code, file.languages):
                raise self._unclear(f"is named for another pair, with '{code}'")

    def unit(self, cells: Cells) -> Unit:
        texts = [cells[position] for position in self._positions]
        labels = self.languages
        if self._labels:
            labels = tuple(self._label(code, cells) for code in labels)
        return Unit(labels, tuple([x if not x or _is_there(x) else None for x in texts]))

    def fits(self, cells: list[str]) -> bool:
        """Spreadsheets add and drop empty cells at a row's end. Anything else shifts the text."""
        width, positions = len(self.columns), sorted(self._positions)
        if len(cells) <= positions[:2][-1] or any(map(str.strip, cells[width:])):
            return False
        # A stray delimiter would push text into the last column, and its empty cell beyond.
        if len(cells) > width and cells[width - 1].strip() and not self._is_padded:
            is_id = self.columns[-1].is_data and is_data(cells[width - 1])
            return is_id or positions[-1] == width - 1
        others = (c for c in self.columns[: len(cells)] if c.position not in positions)
        return all(is_data(cells[column.position]) for column in others if column.is_data)

    def announce(self) -> None:
        def name(column: _TableColumn) -> str:
            title = excerpt(column.name, _CHARACTERS_SHOWN)
            return f"column {column.position + 1}" + (f" ({title})" if title else "")

        parts = [
            f"{name(self.columns[position])} is "
            + (f"as {name(self._labels[code])} says" if code in self._labels else code)
            for code, position in zip(self.languages, self._positions, strict=True)
        ]
        logger.info(f"{self._file.path}: {listed(parts, between='; ')}")

    def _given(self) -> dict[str, _TableColumn]:
        file, names = self._file, dict(self._file.columns)
        if "" in names:  # As in `3,4`.
            codes = file.languages if len(file.columns) == 1 else file.order or ()
            if len(codes) != len(file.columns) or self._order() != file.order:
                raise self._unclear("does not say which language each of --columns is")
            names = dict(zip(codes, (name for _, name in file.columns), strict=True))
        given: dict[str, _TableColumn] = {}
        for language, code in match_languages(file.languages, names).items():
            name = names[code]
            found = [c for c in self.columns if name.isdecimal() and c.position + 1 == int(name)]
            found = found or [c for c in self.columns if c.name == name]
            found = found or [c for c in self.columns if c.name.casefold() == name.casefold()]
            if len(found) != 1:
                raise self._unclear(
                    f"has {len(found) or 'no'} columns '{name}', which --columns names"
                )
            if found[0] in given.values():
                raise self._unclear(f"has '{name}' for two languages in --columns")
            given[language] = found[0]
        return given

    def _by_language(self, given: dict[str, _TableColumn]) -> dict[str, _TableColumn]:
        named = [c for c in self.columns if c.heading.language and c not in given.values()]
        if any(column.is_text and not column.heading.language for column in self.columns):
            named = [column for column in named if not column.is_data]
        # `id` and `no` name a row's number far more often than Indonesian and Norwegian.
        has_spaces = any(column.has_spaces for column in self.columns)
        doubtful = [c for c in named if c.heading.language in ("id", "no") and c.cells]
        named = [
            c for c in named if c not in doubtful or (c.is_text and c.has_spaces == has_spaces)
        ]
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

    def _by_side(self, named: dict[str, _TableColumn]) -> dict[str, _TableColumn]:
        """For what no language's name covers: `source` and `target`, or two columns of text."""
        file, order = self._file, self._order() or SIDES
        filled = [c for c in self.columns if c.cells and not c.is_label and c not in named.values()]
        texts = [column for column in filled if column.is_text]
        if len(filled) + len(named) <= 2 and not any(column.has_spaces for column in texts):
            texts = filled  # A list of terms, which may look like ids or repeat.
        if not named and (self._header is None or sum(c.is_label for c in self.columns) == 2):
            if len(texts) == 2 and not any(c.heading.side or c.heading.language for c in texts):
                return dict(zip(order, texts, strict=True))
            if len(self.columns) == 1 and self._header is None:
                raise self._unclear("has only one column. Use tabs in .tsv, and commas in .csv")
            if self._header is None:
                raise self._unclear(f"has no header, and text in {len(texts)} of its columns")
        texts = [
            c for c in texts if c.heading.is_text or (c.heading.side and not c.heading.language)
        ]
        if len(file.languages) == len(texts) == 1 and texts[0].heading.is_text:
            return {file.languages[0]: texts[0]}  # A file for each language, as in FLORES+.
        found = dict(named)
        for side, language in zip(SIDES, order, strict=True):
            rivals = [column for column in texts if (column.heading.side or SOURCE) == side]
            if rivals and language not in named:
                self._check_one(rivals, f"the {side}")
                found[language] = rivals[0]
        if len(found) < max(2, file.required) and not found.keys() >= set(file.languages):
            missing = " or ".join(code for code in file.languages if code not in found)
            raise self._unclear(f"has no text labelled {missing}")
        return found

    def _row_labels(self, found: dict[str, _TableColumn]) -> dict[str, _TableColumn]:
        """For each side whose language changes from row to row, the column that gives it."""
        codes = [code for code, column in found.items() if not column.heading.language]
        labels = [c for c in self.columns if c.is_label and c not in found.values()]
        labels = [label for label in labels if label.is_named_label] or labels
        # The language in which a text was first written is not that of its source side.
        if not any("orig" in column.name.lower() for column in found.values()):
            labels = [label for label in labels if "orig" not in label.name.lower()]
        if len(found) == 1:
            side = found[codes[0]].heading.side if codes else None
            labels = [c for c in labels if c.heading.is_label and c.heading.side == side]
            return dict(zip(codes, labels, strict=False))
        if not labels or not codes or len(found) > 2:
            return {}
        source, target = found
        said = [{languages_in(x, self._file.languages) for x in label.cells} for label in labels]
        pairs = [c for c, each in zip(labels, said, strict=True) if max(map(len, each)) == 2]
        are_ours = all(any(is_among(x, self._file.languages) for x in chain(*s)) for s in said)
        first, is_alone = labels[0], len(labels) == 1
        of_side = {}
        if len(pairs) == 1 and not pairs[0].heading.side and (is_alone or pairs[0].is_named_label):
            of_side, self._has_pairs = dict.fromkeys(found, pairs[0]), True
        elif len(labels) == 2 and (are_ours or first.is_named_label or not self._header):
            of_side = dict(zip(found, sorted(labels, key=_source_first), strict=True))
        elif is_alone and first.heading.side:
            of_side = {source if first.heading.side == SOURCE else target: first}
        elif is_alone and first.is_named_label and not is_among(source, chain(*said[0])):
            of_side = {target: first}
        elif is_alone and first.name and not first.is_named_label:
            pass  # Such as `country`.
        elif not self._file.columns:
            raise self._unclear("names languages in its rows, but not which text has which")
        return {code: label for code, label in of_side.items() if code in codes}

    def _label(self, code: str, cells: Cells) -> str:
        if code not in self._labels:
            return code
        cell = cells[self._labels[code].position] or ""
        said = languages_in(cell, self._file.languages)
        if len(said) == 2 and self._has_pairs:
            return said[self.languages.index(code)]
        return "-".join(said) or cell  # Beside another such column, `de-ch` is no pair.

    def _order(self) -> Direction | None:
        """The pair in the file's name, though it be one that was not asked for."""
        file, name = self._file, plain_name(self._file.path)
        if len(file.languages) < 2:
            return file.order
        if own := pairs_in_name(name, file.languages):
            return file.order if file.order in own else own[-1]
        return (not file.columns and other_pair_in_name(name, file.languages)) or file.order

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


def _source_first(column: _TableColumn) -> tuple[bool, int]:
    return column.heading.side == TARGET, column.position
