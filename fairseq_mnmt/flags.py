"""An option is one typed field of a dataclass.

Its flag, its keyword in Python, its help and its row in the manual all follow from that field.
The type says how a value is checked. `Annotated[T, convert]` names a `convert(keyword, value)` of
its own, as `Names` does.
"""

import argparse
import inspect
import logging
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Set
from dataclasses import MISSING, Field, field, fields
from numbers import Integral, Real
from pathlib import Path
from reprlib import repr as short_repr
from typing import Annotated, Any, TypeVar, get_args, get_origin

from fairseq_mnmt.errors import MnmtError, WrongTypeError, check_choice, did_you_mean

PathLike = str | os.PathLike[str]
REQUIRED: Any = MISSING

logger = logging.getLogger(__name__)

Options = TypeVar("Options")
Function = TypeVar("Function", bound=Callable[..., Any])


def flag(
    default: Any,
    help: str,
    metavar: str | tuple[str, ...] | None = None,
    *,
    names: str = "",
    least: float | None = None,
    most: float | None = None,
    above: float | None = None,
    below: float | None = None,
    choices: Iterable[str] = (),
    **for_argparse: Any,
) -> Any:
    """A field that is an option.

    `names` replaces the flag that the field's name spells, as in "-s --source-lang". A name with no
    dash makes it positional. `for_argparse` takes `action="append"` and `nargs`.
    """
    details = {"help": help, "metavar": metavar, "names": names.split(), "argparse": for_argparse}
    limits = {"range": (least, most, above, below), "choices": choices}
    return field(default=default, metadata=details | limits)


def spell(field_name: str) -> str:
    """`--max-update` for `max_update`."""
    return "--" + field_name.replace("_", "-")


def warn_ignored(names: Iterable[str], reason: str) -> None:
    """Say that these flags, if there are any, have nothing to act on."""
    if flags := ", ".join(map(spell, names)):
        logger.warning(f"ignored: {flags} ({reason})")


def flags_of(options: Any) -> list[Field]:
    """The fields of a dataclass that users may set."""
    return [each for each in fields(options) if "help" in each.metadata]


def names_of(option: Field) -> list[str]:
    return option.metadata.get("names") or [spell(option.name)]


def help_of(option: Field) -> str:
    """With the default, unless that is nothing or the help has its own word on it."""
    text, default = option.metadata["help"], option.default
    if default is False or default in (MISSING, None, "", ()) or "default" in text:
        return text
    shown = ",".join(map(str, default)) if isinstance(default, tuple) else default
    return f"{text} (default: {shown})"


def add_flags(parser: argparse.ArgumentParser, options: type) -> None:
    """A class that has a `title` of its own gives its flags that heading in --help."""
    waiting = {each.name: each for each in flags_of(options)}
    for owner in reversed(options.__mro__):
        title = vars(owner).get("title")
        groups = {each.title: each for each in parser._action_groups}
        group = (groups.get(title) or parser.add_argument_group(title)) if title else parser
        for name in inspect.get_annotations(owner):
            if name in waiting:
                _add_flag(group, waiting.pop(name))


def _add_flag(group: Any, option: Field) -> None:
    names, kind = names_of(option), _without_none(option.type)
    details: dict[str, Any] = {"help": help_of(option).replace("%", "%%")}
    details |= {"default": argparse.SUPPRESS, **option.metadata["argparse"]}
    if kind is bool:
        details["action"] = "store_true"
    else:
        details["type"] = kind if kind in (int, float) else None
        details["metavar"] = option.metadata["metavar"] or {int: "N", float: "X"}.get(kind)
    if names[0].startswith("-"):
        action = group.add_argument(*names, dest=option.name, **details)
    else:
        details["metavar"] = names[0]
        action = group.add_argument(option.name, **details)
    action.required = option.default is MISSING


def from_keywords(options: type[Options], keywords: Mapping[str, Any]) -> Options:
    """Check and convert what a user gave, in Python or on the command line."""
    known, values = _keywords(options), {}
    for keyword, value in keywords.items():
        if keyword not in known:
            raise WrongTypeError(f"There is no keyword '{keyword}'.{did_you_mean(keyword, known)}")
        if known[keyword].name in values:
            raise WrongTypeError(f"'{keyword}' is another name of a keyword that was given too.")
        values[known[keyword].name] = checked(known[keyword], keyword, value)
    for option in known.values():
        if option.default is MISSING and option.name not in values:
            raise WrongTypeError(f"The keyword '{option.name}' is missing.")
    return options(**values)


def to_keywords(options: type, holder: object) -> dict[str, Any]:
    """The values that `holder` has for the flags of `options`, one of its base classes."""
    return {each.name: getattr(holder, each.name) for each in flags_of(options)}


def keywords_from(*options: type) -> Callable[[Function], Function]:
    """Show these options in place of a function's `**keywords`, for `help` and for editors."""

    def describe(function: Function) -> Function:
        signature = inspect.signature(function)
        own = {name: x for name, x in signature.parameters.items() if x.kind != x.VAR_KEYWORD}
        for option in (each for group in options for each in flags_of(group)):
            default = inspect.Parameter.empty if option.default is MISSING else option.default
            keyword = inspect.Parameter(
                option.name, inspect.Parameter.KEYWORD_ONLY, default=default
            )
            own.setdefault(option.name, keyword)
        vars(function)["__signature__"] = signature.replace(parameters=list(own.values()))
        return function

    return describe


def _keywords(options: Any) -> dict[str, Field]:
    """An option goes by its field's name, and by that of each long flag."""
    return {
        name.removeprefix("--").replace("-", "_"): option
        for option in flags_of(options)
        for name in (option.name, *(x for x in names_of(option) if x.startswith("--")))
    }


def _without_none(kind: Any) -> Any:
    return get_args(kind)[0] if type(None) in get_args(kind) else kind


def checked(option: Field, keyword: str, value: Any) -> Any:
    """A value of the option's type, range and choices."""
    kind = _without_none(option.type)
    if value is None and (kind is not option.type or option.default == ()):
        return option.default if option.default == () else None
    convert = get_args(kind)[1] if get_origin(kind) is Annotated else _CONVERTERS[kind]
    value, name = convert(keyword, value), max(names_of(option), key=len)
    least, most, above, below = option.metadata.get("range", [None] * 4)
    if least is not None and not least <= value:
        raise MnmtError(f"{name} must be at least {least}, not {value}.")
    if most is not None and not value <= most:
        raise MnmtError(f"{name} must be at most {most:,}, not {value:,}.")
    if above is not None and not above < value:
        raise MnmtError(f"{name} must be above {above}, not {value}.")
    if below is not None and not value < below:
        raise MnmtError(f"{name} must be below {below}, not {value}.")
    if choices := option.metadata.get("choices"):
        for each in value if isinstance(value, tuple) else [value]:
            check_choice(name, each, choices)
    return value


def check_limits(options: Any, holder: object) -> None:
    """Check the values that `holder` has for those of these flags that have a range or choices."""
    for option in flags_of(options):
        limits = [*option.metadata.get("range", ()), option.metadata.get("choices") or None]
        value = getattr(holder, option.name, option.default)
        if value != option.default and any(limit is not None for limit in limits):
            checked(option, spell(option.name), value)


def wrong(keyword: str, wanted: str, value: object) -> WrongTypeError:
    return WrongTypeError(f"{keyword} must be {wanted}, not {short_repr(value)}.")


def as_text(keyword: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong(keyword, "a string", value)
    return value


def as_switch(keyword: str, value: Any) -> bool:
    """Not "no", which would count as true."""
    if not isinstance(value, Hashable) or value not in (True, False):
        raise wrong(keyword, "True or False", value)
    return bool(value)


def as_integer(keyword: str, value: object) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise wrong(keyword, "a whole number", value)
    return int(value)


def as_number(keyword: str, value: object) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise wrong(keyword, "a number", value)
    return float(value)


def as_prefix(keyword: str, value: object) -> str:
    """No shell has expanded a `~`."""
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(text, str) or not text or "\0" in text:
        raise wrong(keyword, "a path", value)
    return os.path.expanduser(text)  # noqa: PTH111 (Path's raises for an unknown user.)


def as_path(keyword: str, value: object) -> Path:
    return Path(as_prefix(keyword, value))


def as_list(keyword: str, wanted: str, value: object) -> list[Any]:
    """Anything that has an order. A table would give its columns' names."""
    is_flat = getattr(value, "ndim", 1) == 1 and not isinstance(value, bytes | Mapping | Set)
    if not isinstance(value, Iterable) or not is_flat:
        raise wrong(keyword, wanted, value)
    return list(value)


def as_repeated(keyword: str, value: object) -> list[Any]:
    """One path, or several."""
    is_one = isinstance(value, str | os.PathLike)
    return [value] if is_one else as_list(keyword, "a path or a list of paths", value)


def as_paths(keyword: str, value: object) -> tuple[Path, ...]:
    return tuple(as_path(keyword, each) for each in as_repeated(keyword, value))


def as_names(keyword: str, value: object) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else as_list(keyword, "a list", value)
    names = (as_text(f"Each of {keyword}", item).strip() for item in items)
    return tuple(dict.fromkeys(filter(None, names)))


def as_weights(keyword: str, value: object) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        return tuple(f"{pair}={as_number(f'Each of {keyword}', x)}" for pair, x in value.items())
    return as_names(keyword, value)


_CONVERTERS = {bool: as_switch, int: as_integer, float: as_number, str: as_text, Path: as_path}

Prefix = Annotated[str, as_prefix]  # the start of files' names
Paths = Annotated[tuple[Path, ...], as_paths]
Names = Annotated[tuple[str, ...], as_names]  # `de,fr`, or a list
