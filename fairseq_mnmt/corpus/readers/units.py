"""What every reader of a file with several languages takes and gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from fairseq_mnmt.corpus.readers.column_names import ColumnNames
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction

SAMPLE_SIZE = 1000  # The layout of a file is judged from this many records.
# Each segment carries its document's id, and each row its table's width, so these bound the cost.
LONGEST_ID, MOST_COLUMNS = 1000, 2000
# The labels of text whose file gives only its side. A request's `order` supplies the languages.
SOURCE, TARGET = SIDES = ("source", "target")

Item = TypeVar("Item")


@dataclass(frozen=True)
class Request:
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
    def too_long(cls, request: Request, line: int) -> "Skipped":
        problem = f"this line has more than {request.limit:,} characters."
        return cls.broken(request.path, line, problem, Cause.TOO_LONG)


UNTRANSLATED = Skipped(Cause.UNTRANSLATED)

# A segment in several languages. None stands where the file has no translation.
Row = tuple[str | None, ...]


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
