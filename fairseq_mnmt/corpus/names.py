"""Languages as people name them: in a table's header or cells, and in a file's name."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fairseq_mnmt.corpus.records import SOURCE, TARGET, CorpusFile
from fairseq_mnmt.corpus.text import plain_name
from fairseq_mnmt.languages import Direction, match_languages, standard_code

_SIDE_WORDS = {
    **dict.fromkeys(["source", "src", "original", "orig", "from", "input"], SOURCE),
    **dict.fromkeys(["target", "tgt", "trg", "to", "output"], TARGET),
    **dict.fromkeys(["translation", "translated", "reference", "ref"], TARGET),
}
_TEXT_WORDS = {"text", "sentence", "sent", "segment", "string", "content", "term", "phrase"}
_LABEL = re.compile(r"(lang|language|locale|lp) ?(code|id|name|pair|s)?")
_WORD = re.compile(r"[^\s_.:/#()\[\]-]+")
_HIDDEN_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?=lang)")  # As in `sourceLang`.
_HAN_SCRIPTS = ("simplified", "simpl", "traditional", "trad")
_DETAIL = re.compile(r"(?:(?:[a-z]{2}|\d{3}|[a-z]{4,})(?:-|$))+")  # Regions, scripts and variants.
_CODE = r"[a-z]{2,3}(?:[-_](?:[A-Z]{2}|[A-Z][a-z]{3})(?![A-Za-z]))*"  # With its region or script.
_PAIR = re.compile(rf"({_CODE})(?:[-_2:]|\s*-?>\s*)({_CODE})")
_LONGEST_NAME = 40  # characters
_CACHED_NAMES = 4096


class Heading(NamedTuple):
    """What a column's name says. The rest is empty."""

    language: str = ""  # As a code: `de` for `German`, `Deutsch` or `text_de`.
    side: str = ""  # SOURCE or TARGET.
    is_text: bool = False  # It says only `text` or `sentence`.
    is_label: bool = False  # Its cells give each row's language, as under `sourceLang`.


@lru_cache(_CACHED_NAMES)
def read_heading(name: str, languages: tuple[str, ...]) -> Heading:
    """`languages` are the project's, which need not be standard codes."""
    if (code := name.casefold().removeprefix("translation.")) in map(str.casefold, languages):
        return Heading(code)
    if len(name) > _LONGEST_NAME:
        return Heading()
    words = _WORD.findall(_HIDDEN_BREAK.sub(" ", name).casefold())
    sides = {_SIDE_WORDS[word] for word in words if word in _SIDE_WORDS}
    side = sides.pop() if len(sides) == 1 else ""  # `original_target` is neither.
    rest = " ".join(word for word in words if word not in _SIDE_WORDS and word not in _TEXT_WORDS)
    if not rest:
        return Heading(side=side, is_text=not side and bool(_TEXT_WORDS.intersection(words)))
    if _LABEL.fullmatch(rest):
        return Heading(side=side, is_label=True)
    language = language_named(rest, languages)
    return Heading(language, side) if language else Heading()


@lru_cache(_CACHED_NAMES)
def language_named(name: str, languages: tuple[str, ...]) -> str:
    """`de` for `DE`, `German` or `Deutsch`, `pt-br` for `Portuguese (Brazil)`, and else nothing."""
    from langcodes import tag_is_valid

    words = _WORD.findall(name.casefold()) if len(name) <= _LONGEST_NAME else []
    if own := [code for code in languages if _WORD.findall(code.casefold()) == words]:
        return own[0]
    first, *rest = sorted(words, key=_HAN_SCRIPTS.__contains__) or [""]
    if not (code := _code_of(first, languages)) or not rest or rest == [code]:  # `German (de)`
        return code
    if rest == ["id"] and first != "id":
        return ""  # `en_id` is not the English of Indonesia.
    detail = _look_up("territory", " ".join(rest)) or "-".join(rest)
    is_valid = _DETAIL.fullmatch(detail) and tag_is_valid(f"und-{detail}")
    return f"{code}-{detail}" if is_valid or detail in _HAN_SCRIPTS else ""


def pair_named(name: str, languages: tuple[str, ...]) -> Direction | None:
    """The pair in `en-de`, `en2de` or `EN > DE`."""
    match = _PAIR.fullmatch(name.lower() if name.isupper() else name)
    if not match or name.lower() == "pt-br":
        return None
    source, target = (language_named(half, languages) for half in match.groups())
    return Direction(source, target) if source and target and source != target else None


def pair_in_name(file: CorpusFile) -> Direction | None:
    """The pair in `news_de_en.tsv` or `German-English.tsv`, even if it was not asked for."""
    name, ours = plain_name(file.path), file.languages
    words = [word for word in re.findall(rf"{_CODE}(?![A-Za-z])|[A-Za-z]+", name) if word != "to"]
    codes = [language_named(word, ours) for word in words]
    matches = (match_languages(two, ours) for two in pairwise(codes) if all(two))
    if pairs := [Direction(*match.values()) for match in matches if len(match) == 2]:
        return file.order if file.order in pairs else pairs[-1]
    if file.columns or len(ours) < 2 or any(len(standard_code(code)) != 2 for code in ours):
        return None  # Codes such as `src-tgt` may stand for any pair.
    # Another pair must be a whole part of the name, since `my_ml_data` is none.
    return next(filter(None, (pair_named(part, ours) for part in name.split("."))), None)


def _code_of(word: str, languages: tuple[str, ...]) -> str:
    """Hundreds of short words are codes or names of rare languages, and count only if asked for."""
    from langcodes import Language, tag_is_valid

    if len(word) < 2 or not word[0].isalpha():
        return ""
    ours, code = list(map(standard_code, languages)), standard_code(word)
    if code in ours or (len(code) == 2 and tag_is_valid(code)):
        return word
    for code, language in zip(ours, map(Language.make, ours), strict=True):
        if word in (language.display_name().casefold(), language.autonym().casefold()):
            return code
    code = _look_up("language", word)
    return code if len(code) == 2 else ""


def _look_up(kind: str, name: str) -> str:
    """The code of a language or territory with this very name in English. langcodes is laxer."""
    from langcodes import Language

    with suppress(LookupError, ValueError):
        found = Language.find_name(kind, name, "en")
        if found.describe().get(kind, "").casefold() == name:
            return str(getattr(found, kind)).lower()
    return ""
