"""Check what a caller passes, as a command's parser would."""

import os
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from pathlib import Path
from reprlib import repr as short_repr
from typing import Any

from fairseq_mnmt.corpus import columns
from fairseq_mnmt.corpus.columns import ColumnNames
from fairseq_mnmt.errors import WrongTypeError

PathLike = str | os.PathLike[str]


def wrong(keyword: str, wanted: str, value: object) -> WrongTypeError:
    return WrongTypeError(f"{keyword} must be {wanted}, not {short_repr(value)}.")


def as_text(keyword: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(keyword, "a string", value)
    return value


def as_switch(keyword: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise wrong(keyword, "True or False", value)
    return value


def as_integer(keyword: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise wrong(keyword, "a whole number", value)
    return int(value)


def as_number(keyword: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise wrong(keyword, "a number", value)
    return float(value)


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(keyword: str, value: object) -> Path:
    return Path(as_prefix(keyword, value))


def as_prefix(keyword: str, value: Any) -> str:
    """No shell has expanded a `~`."""
    text = os.fspath(value) if is_path(value) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise wrong(keyword, "a path", value)
    return os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user.)


def as_list(keyword: str, wanted: str, value: object) -> list[Any]:
    """Anything that has an order. A table would give its columns' names."""
    is_flat = getattr(value, "ndim", 1) == 1 and not isinstance(value, bytes | Mapping | Set)
    if not isinstance(value, Iterable) or not is_flat:
        raise wrong(keyword, wanted, value)
    return list(value)


def as_repeated(keyword: str, value: object) -> list[Any]:
    """For a flag that takes a path and may be repeated."""
    if value is None:
        return []
    return [value] if is_path(value) else as_list(keyword, "a path or a list of paths", value)


def as_names(keyword: str, value: object) -> list[str]:
    """For a flag that takes commas."""
    items = value.split(",") if isinstance(value, str) else as_list(keyword, "a list", value)
    names = (as_text(f"Each of {keyword}", item).strip() for item in items)
    return list(dict.fromkeys(filter(None, names)))


def as_weights(keyword: str, value: object) -> list[str]:
    """For a flag such as `en-de=2,en-fr=1`."""
    if isinstance(value, Mapping):
        return [f"{pair}={as_number(f'Each of {keyword}', x)}" for pair, x in value.items()]
    return as_names(keyword, value)


def as_columns(value: object) -> ColumnNames:
    return columns.as_columns("columns", value)
