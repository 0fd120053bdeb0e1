"""What is said of a table's columns: by `--columns`, a header, their cells and the file's name."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from numbers import Integral
from typing import Annotated, NamedTuple

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import as_list, wrong
from fairseq_mnmt.languages import Direction, is_among, match_languages, parse_code, standard_code

logger = logging.getLogger(__name__)

# Each language, with its column's name or number. The language is "" where the pair gives it.
ColumnNames = tuple[tuple[str, str], ...]

COLUMNS_HELP = "where tables hold each language, by name or number: en=English,de=4"


# The labels of text whose file gives only its side. The pair's order supplies the languages.
SOURCE, TARGET = SIDES = ("source", "target")

_SIDE_WORDS = {
    **dict.fromkeys(["source", "src", "original", "orig", "from", "input"], SOURCE),
    **dict.fromkeys(["target", "tgt", "trg", "to"], TARGET),
    **dict.fromkeys(["translation", "translated", "reference", "ref"], TARGET),
}
_TEXT_WORDS = {"text", "sentence", "sent", "segment", "string", "content", "term", "phrase"}
_LANGUAGE_WORDS = {"lang", "langs", "language", "languages", "locale", "langpair", "lp"}
_CODE_WORDS = {"code", "id", "pair", "name", *_LANGUAGE_WORDS}
_WORD = re.compile(r"[^\s_.:/()\[\]-]+")
# Inside `sourceLang`, `targetlang`, `stringID` and `text1`.
_HIDDEN_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?=lang)|(?<=[A-Za-z]{4})(?=\d)")
_LONGEST_NAME = 40  # characters
_SUBTAGS = re.compile(r"(-([a-z]{2}|\d{3}|[a-z]{4,}))*")  # Regions, scripts and variants.
_CACHED_NAMES = 4096

_DATA = re.compile(
    r"""[\W\d_]*                                   # A number or a date.
      | (?:\d\d?\.?[\s-])?[^\W\d]{3,9}\.?(?:\s\d\d?,)?[\s-](?:19|20)\d\d  # 5 May 2024
      | (?i:nan|-?inf|n/?a|none|null|true|false)
      | (?:[a-z]+://|www\.)\S*(?:\s+[a-z]+://\S*)*  # Addresses.
      | (?=.*(?:\d|_|\w[/@:]\w|\w\.\w\w))[!-~]+     # An id, a key or a path.
      | [a-f]{8,}
      | CC[- ]?(?:BY|0)\b.*                        # A licence, as Tatoeba gives it.
    """,
    re.VERBOSE,
)
_LONGEST_DATA = 2000  # characters
_DATA_SHARE = 0.8
_REPEATS = 3
_TAG = re.compile(r"[\w.-]*\w", re.ASCII)
_PAIR = re.compile(
    r"([a-z]{2,3}(?:[-_][A-Z]\w+)?)(?:-|_|2|:|\s*-?>\s*)([a-z]{2,3}(?:[-_][A-Z]\w+)?)"
)
# "Hi" and "no way" are words, `en_17` is an id, and `de.wikipedia.org` an address.
_NO_LABEL = re.compile(r"^[A-Z][a-z]{1,2}$|^\S{1,3} [^(]|[./:]|(?<![\da-z])(?!419|001)\d")

# A code with its region or script, or else any word.
_NAME_PART = re.compile(r"[a-z]{2,3}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![A-Za-z]))+|[A-Za-z]+")
# Two codes, or two names. Elsewhere in a name, `my_ml` is more likely two words.
_EVIDENT_PAIR = re.compile(
    r"(?:^|\.)([a-z]{2})[-_]([a-z]{2})(?=\.)|([A-Z][a-z]{3,})-([A-Z][a-z]{3,})"
)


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


class Heading(NamedTuple):
    """Whatever the name does not say is empty."""

    language: str = ""  # As a code: `de` for `German`, `Deutsch` or `text_de`.
    side: str = ""  # SOURCE or TARGET.
    is_text: bool = False  # As `sentence` says.
    is_label: bool = False  # Its cells name each row's language, as under `sourceLang`.


@lru_cache(_CACHED_NAMES)
def read_heading(name: str, languages: tuple[str, ...]) -> Heading:
    """`languages` are the project's, which need not be standard codes."""
    name = name.strip().lstrip("#").strip()
    if (code := name.casefold().removeprefix("translation.")) in map(str.casefold, languages):
        return Heading(code)
    if len(name) > _LONGEST_NAME:
        return Heading()
    words = [word.casefold() for word in _WORD.findall(_HIDDEN_BREAK.sub(" ", name))]
    sides = {_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS}
    side = sides.pop() if len(sides) == 1 else ""  # `original_target` is neither.
    rest = [w for w in words if w not in _SIDE_WORDS and w not in _TEXT_WORDS]
    if not (named := [word for word in rest if not word.isdecimal()]):
        return Heading(side=side, is_text=not side and bool(_TEXT_WORDS.intersection(words)))
    if _LANGUAGE_WORDS.intersection(named) and _CODE_WORDS.issuperset(named):
        return Heading(side=side, is_label=True)
    language = _code(rest, languages)
    # `id_ID` is Indonesian, but `en_id` is not English, and "It is" not Italian.
    is_id = rest[1:] == ["id"] and rest[0] != "id"
    is_phrase = rest == words and len(rest[0]) <= 3 and " " in name and "(" not in name
    return Heading(language, side) if language and not is_id and not is_phrase else Heading()


def _code(words: list[str], languages: tuple[str, ...]) -> str:
    """`en-us` for `english us`, and nothing for `english notes`."""
    from langcodes import tag_is_valid

    if words[0] in ("simplified", "traditional"):
        words = words[::-1]
    first, rest = words[0], words[1:]
    if not _is_code(first, languages) and not (first := _code_of_name(first, languages)):
        return ""
    if first != words[0] and rest:  # "German (de)", or "Portuguese (Brazil)".
        rest = [] if rest == [first] else _region_of_name(" ".join(rest)) or rest
    subtags = "".join(f"-{word}" for word in rest)
    is_han = subtags in ("-simplified", "-simpl", "-traditional", "-trad")
    is_valid = not rest or is_han or (_SUBTAGS.fullmatch(subtags) and tag_is_valid(f"und{subtags}"))
    return first + subtags if is_valid or first + subtags in map(_as_tag, languages) else ""


def _as_tag(code: str) -> str:
    return code.casefold().replace("_", "-")


def _region_of_name(name: str) -> list[str]:
    from langcodes import Language

    with suppress(LookupError, ValueError):
        found = Language.find_name("territory", name, "en")
        if found.territory_name().casefold() == name:
            return [str(found.territory).lower()]
    return []


def _is_code(word: str, languages: tuple[str, ...]) -> bool:
    """Hundreds of short words are codes of rare languages, and count only where asked for."""
    from langcodes import tag_is_valid

    code = standard_code(word)
    return code in map(standard_code, languages) or (len(code) == 2 and tag_is_valid(code))


def _code_of_name(name: str, languages: tuple[str, ...]) -> str:
    """Any language goes by its English name, and the project's also by their own."""
    from langcodes import Language

    if len(name) < 2 or not name[0].isalpha():
        return ""
    for code in map(standard_code, languages):
        language = Language.make(code)
        if name in (language.display_name().casefold(), language.autonym().casefold()):
            return code
    with suppress(LookupError, ValueError):
        found = Language.find(name, "en")
        if found.display_name().casefold() == name and len(found.language or "") == 2:
            return str(found.language)
    return ""


@lru_cache(_CACHED_NAMES)
def languages_in(cell: str, languages: tuple[str, ...]) -> tuple[str, ...]:
    """The two codes in a cell such as `en-de`, or the one in `de_DE` or `German`, or none."""
    if (cell := cell.strip()) in languages:
        return (cell,)
    if (pair := _PAIR.fullmatch(cell)) and cell != "pt-br":
        codes = tuple(read_heading(half, languages).language for half in pair.groups())
        if all(codes) and codes[0] != codes[1]:
            return codes
    code = "" if _NO_LABEL.search(cell) else read_heading(cell, languages).language
    return (code,) if code else ()


def is_data(cell: str) -> bool:
    return len(cell) <= _LONGEST_DATA and bool(_DATA.fullmatch(cell.strip()))


def is_mostly_data(cells: Sequence[str]) -> bool:
    return sum(map(is_data, cells)) >= _DATA_SHARE * len(cells) > 0


def are_tags(cells: Sequence[str]) -> bool:
    """One value or a few words that recur, such as the names of corpora."""
    values = set(cells)
    is_repeated = len(cells) >= _REPEATS * len(values)
    return is_repeated and (len(values) == 1 or all(map(_TAG.fullmatch, values)))


def warn_if_metadata(lines: Sequence[str], language: str, corpus: str) -> bool:
    """Whether a side is evidently not text."""
    filled = [line for line in map(str.strip, lines) if line]
    if is_mostly_data(filled):
        content = "ids, numbers or addresses"
    elif len(set(filled)) == 1 and are_tags(filled):
        content = "one repeated value"
    else:
        return False
    logger.warning(
        f"warning: the {language} side of {corpus} looks like {content}, not like text. "
        "Check the files, or name a table's columns with --columns."
    )
    return True


def pairs_in_name(name: str, languages: tuple[str, ...]) -> list[Direction]:
    """The pairs of `languages` in a name such as `news_de_en.tsv` or `German-English.tsv`."""
    words = [word for word in _NAME_PART.findall(name) if word != "to"]
    codes = [read_heading(word, languages).language for word in words]
    matches = (match_languages(two, languages) for two in pairwise(codes) if all(two))
    return [Direction(*match.values()) for match in matches if len(match) == 2]


def other_pair_in_name(name: str, languages: tuple[str, ...]) -> Direction | None:
    """The pair, if any, of a name in which `pairs_in_name` finds none."""
    are_standard = all(len(standard_code(code)) == 2 for code in languages)  # Unlike `src-tgt`.
    for halves in _EVIDENT_PAIR.findall(name) if are_standard else ():
        source, target = (read_heading(half, languages).language for half in halves if half)
        if source and target and source != target and (source, target) != ("pt", "br"):
            return Direction(source, target)
    return None
