"""What the reader of a file with several languages takes and gives, and how that becomes rows."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import chain, islice
from numbers import Integral
from pathlib import Path
from typing import Annotated, NamedTuple, TypeVar

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import as_list, wrong
from fairseq_mnmt.languages import (
    Direction,
    is_among,
    match_languages,
    may_be_same,
    parse_code,
    usual_variety,
)

SAMPLE_SIZE = 1000  # The layout of a file is judged from this many records.
# Each segment carries its document's id, and each row its table's width, so these bound the cost.
LONGEST_ID, MOST_COLUMNS = 1000, 2000
_MAX_LABELS_SHOWN = 20

Item = TypeVar("Item")

# Each language, with its column's name or number. The language is "" where the pair gives it.
ColumnNames = tuple[tuple[str, str], ...]

COLUMNS_HELP = "where tables hold each language, by name or number: en=English,de=4"

# The labels of text whose file gives only its side. The pair's order supplies the languages.
SOURCE, TARGET = SIDES = ("source", "target")


@dataclass(frozen=True)
class CorpusFile:
    """A file to read, and all that is known about it from outside."""

    path: Path
    languages: tuple[str, ...]
    order: Direction | None = None  # Of columns without names, and of "source" and "target".
    encoding: str | None = None
    columns: ColumnNames = ()
    limit: int | None = None  # A line of more characters than this is never held whole.
    needs_all: bool = False

    @property
    def required(self) -> int:
        """How many of the languages the file must have."""
        return len(self.languages) if self.needs_all else min(2, len(self.languages))


class Unit(NamedTuple):
    """One segment and its translations, under the file's own labels for their languages."""

    labels: tuple[str, ...]
    texts: tuple[str | None, ...]
    id: str = ""  # Only where the format's ids hold across files.


class Cause(Enum):
    """Why a record gives no segment."""

    DAMAGED = "damaged"
    TOO_LONG = "length"
    UNTRANSLATED = "untranslated"
    OTHER_LANGUAGES = "other languages"
    MISSING_SIDE = "missing side"


@dataclass(frozen=True)
class Skipped:
    """Stands in the place of a record that gives no segment, so that it can be counted."""

    cause: Cause
    problem: str = ""  # For a broken record: its file, its line and what to do.

    @classmethod
    def broken(cls, path: Path, line: int, problem: str, cause: Cause = Cause.DAMAGED) -> "Skipped":
        return cls(cause, f"{path}, line {line}: {problem}")

    @classmethod
    def too_long(cls, file: CorpusFile, line: int) -> "Skipped":
        problem = f"this line has more than {file.limit:,} characters."
        return cls.broken(file.path, line, problem, Cause.TOO_LONG)


UNTRANSLATED = Skipped(Cause.UNTRANSLATED)
OTHER_LANGUAGES = Skipped(Cause.OTHER_LANGUAGES)

# A segment in several languages. None stands where the file has no translation.
Row = tuple[str | None, ...]


def as_columns(keyword: str, value: object) -> ColumnNames:
    if isinstance(value, Mapping):
        value = [f"{language}={column}" for language, column in value.items()]
    if value is None or isinstance(value, str):
        return parse_columns(value)
    names = as_list(keyword, "a list or a dict", value)
    if not all(isinstance(name, str | Integral) for name in names):
        raise wrong(keyword, "names or numbers", value)
    return parse_columns(list(map(str, names)))


Columns = Annotated[ColumnNames, as_columns]  # the type of an option


def parse_columns(text: str | list[str] | None) -> ColumnNames:
    """Read `en=English,de=4` or `3,4`, or a list of what is between the commas."""
    if text is None:
        return ()
    parts = text.split(",") if isinstance(text, str) else text
    items = [part.split("=", 1) if "=" in part else ["", part] for part in parts]
    return check_columns((language, name) for language, name in items)


def check_columns(items: Iterable[tuple[str, str]]) -> ColumnNames:
    columns = tuple((language and parse_code(language), name.strip()) for language, name in items)
    languages, names = {language for language, _ in columns}, {name for _, name in columns}
    is_bare = languages == {""} and len(columns) <= 2
    is_labelled = "" not in languages and len(languages) == len(columns) > 0
    if "" in names or len(names) < len(columns) or not (is_bare or is_labelled):
        raise MnmtError("--columns: give each language one column of its own, as in en=3,de=4.")
    return columns


def check_languages(columns: ColumnNames, languages: Collection[str]) -> None:
    for language, _ in columns:
        if language and not is_among(language, languages):
            raise MnmtError(f"--columns: '{language}' is not one of {', '.join(languages)}.")


def checked_id(key: str, path: Path) -> str:
    if len(key) > LONGEST_ID:
        raise MnmtError(f"{path} has an id of over {LONGEST_ID:,} characters: {key[:40]!r}…")
    return key


def check_width(width: int, path: Path) -> None:
    if width > MOST_COLUMNS:
        raise MnmtError(f"{path} has over {MOST_COLUMNS:,} columns, keys or languages.")


def intact(records: Iterable[Item]) -> Iterator[Item]:
    """For text that is scored, where a broken record is an error."""
    for record in records:
        if isinstance(record, Skipped) and record.problem:
            raise MnmtError(record.problem)
        yield record


def peek(items: Iterable[Item]) -> tuple[list[Item], Iterator[Item]]:
    """A sample from the start, and then all the items."""
    rest = iter(items)
    sample = list(islice(rest, SAMPLE_SIZE))
    return sample, chain(sample.copy(), rest)


def select_languages(
    units: Iterable[Unit | Skipped], wanted: Sequence[str], file: CorpusFile
) -> Iterator[Row | Skipped]:
    """For each unit, its text in each of `wanted`, which are some of the languages of `file`."""
    sample, units = peek(units)
    labels = _Labels(wanted, file, [unit.labels for unit in sample if isinstance(unit, Unit)])
    known: dict[tuple[str, ...], list[int | None] | None] = {}
    in_place = list(range(len(wanted)))
    first_problem = ""
    for unit in units:
        if isinstance(unit, Skipped):
            first_problem = first_problem or unit.problem
            yield unit
            continue
        if unit.labels not in known:
            known[unit.labels] = labels.positions(unit.labels)
        if (positions := known[unit.labels]) == in_place and len(unit.texts) == len(wanted):
            yield unit.texts
        elif positions:
            yield tuple([None if i is None else unit.texts[i] for i in positions])
        else:
            yield OTHER_LANGUAGES
    if first_problem and not known:
        raise MnmtError(first_problem)
    labels.check_found()


def ambiguous(language: str, labels: Iterable[str], place: Path | str) -> MnmtError:
    return MnmtError(
        f"{place} has {' and '.join(labels)}, and each could be '{language}'. "
        "Use the full code of the one that you mean, or remove the other."
    )


class _Labels:
    """The labels that a file has used so far. One language never takes two varieties."""

    def __init__(
        self, wanted: Sequence[str], file: CorpusFile, sample: Iterable[tuple[str, ...]]
    ) -> None:
        self._wanted, self._file = wanted, file
        self._sets = dict.fromkeys(sample)
        self._seen = dict.fromkeys(chain.from_iterable(self._sets))
        check_width(len(self._seen), file.path)
        self._taken: dict[str, list[str]] = {language: [] for language in wanted}
        self._choose()

    def positions(self, labels: tuple[str, ...]) -> list[int | None] | None:
        """Where a unit with these labels has each language; None if it belongs to other ones."""
        self._sets[labels] = None
        if new := [label for label in labels if label not in self._seen]:
            self._seen |= dict.fromkeys(new)
            check_width(len(self._seen), self._file.path)
            if any(is_among(label, [*self._file.languages, *SIDES]) for label in new):
                self._choose()
        positions = [
            next((labels.index(label) for label in taken if label in labels), None)
            for taken in self._taken.values()
        ]
        found = len(positions) - positions.count(None)
        return None if found < min(2, len(self._wanted), len(labels)) else positions

    def check_found(self) -> None:
        missing = [language for language, taken in self._taken.items() if not taken]
        if len(self._wanted) - len(missing) < min(2, len(self._wanted)):
            has = ", ".join(filter(None, list(self._seen)[:_MAX_LABELS_SHOWN]))
            raise MnmtError(
                f"{self._file.path} has no text labelled {' or '.join(missing)}. "
                f"It has {has or 'no segments with a translation'}. Check the language codes."
            )

    def _choose(self) -> None:
        # All languages are matched, so that `pt-BR` cannot take the label of `pt`.
        labels = [label for label in self._seen if label and label not in SIDES]
        best = match_languages(self._file.languages, labels)
        sides = dict(zip(self._file.order or (), SIDES, strict=False))
        for language, before in self._taken.items():
            taken = self._spellings(language, labels, best)
            taken += [sides[language]] if sides.get(language) in self._seen else []
            if not set(before) <= set(taken):
                raise ambiguous(language, dict.fromkeys(before + taken), self._file.path)
            self._taken[language] = taken

    def _spellings(self, language: str, labels: list[str], best: dict[str, str]) -> list[str]:
        """Memories are merged from many tools, so one file may say `de`, `DE` and `de-DE`."""
        others = [other for other in self._file.languages if other != language]
        free = [
            label
            for label in labels
            if may_be_same(language, label) and label not in best.values()
            if not any(may_be_same(other, label) for other in others)
        ]
        if language in best:
            return [best[language], *(x for x in free if self._are_alike({x, best[language]}))]
        if len(free) > 1 and not self._are_alike(set(free)):
            raise ambiguous(language, free, self._file.path)
        return free

    def _are_alike(self, labels: Collection[str]) -> bool:
        if len(set(map(usual_variety, labels))) > 1:
            return False
        return not any(sum(label in each for label in labels) > 1 for each in self._sets)
