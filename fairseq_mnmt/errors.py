"""The error that users see, and the checks and wording that all layers share."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MOST_LISTED = 20


class MnmtError(Exception):
    """Bad input. The message names the file, line or flag and says what to do.

    Commands print it without a traceback.
    """


class WrongTypeError(MnmtError, TypeError):
    """An argument of the wrong type, which a caller in Python may catch as either class."""


@contextmanager
def reporting_os_errors(path: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Turn an OSError into an MnmtError that names its file.

    An error in writing to an open file, as on a full disk, has none. It is put down to `path`.
    """
    try:
        yield
    except OSError as error:
        place = error.filename or path
        raise MnmtError(f"{f'{place}: ' if place else ''}{error.strerror or error}") from error


@contextmanager
def needing(package: str, purpose: str) -> Iterator[None]:
    """Round the import of a library that only one feature needs."""
    try:
        yield
    except ImportError as error:
        raise MnmtError(f"{purpose} needs {package}. Run: pip install {package}") from error


def listed(items: Iterable[object], most: int | None = MOST_LISTED, between: str = ", ") -> str:
    """Items for a message. Those beyond the first `most` are only counted."""
    items = list(items)
    shown = items[:most]
    rest = len(items) - len(shown)
    return between.join(map(str, shown)) + (f" and {rest:,} more" if rest else "")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to an error message, or nothing if no known word is close."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{close[0]}'?" if close else ""


def check_choice(flag: str, value: str, choices: Iterable[str]) -> None:
    """Refuse a flag's value unless it is one of `choices`."""
    choices = list(choices)
    if value not in choices:
        raise MnmtError(f"{flag}: '{value}' is not one of {listed(choices)}.")
