"""Words as a model should read them: their bounds, their characters and their case."""

import html
import math
import unicodedata
from collections.abc import Sequence
from enum import Enum, auto

import regex

from fairseq_mnmt.data.vocabulary import UNK, Segmenter
from fairseq_mnmt.data.word_alignment import UNSPACED
from fairseq_mnmt.languages import standard_code

Span = tuple[int, int]  # the start and the end of a slice

IN_SPACED_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{UNSPACED}]"

_WORD = regex.compile(rf"(?V1){IN_SPACED_WORD}+|(?=\S)\X")
is_in_spaced_word = regex.compile(f"(?V1){IN_SPACED_WORD}").match
is_unspaced = regex.compile(rf"{UNSPACED}|[\u3001-\u303f\uff01-\uff65]").match
is_stop = regex.compile(r"\p{Sentence_Terminal}").fullmatch
# The commonest kind of line, which is one sentence and has no literal.
is_only_words = regex.compile(
    r"(?V1)(?:[\p{L}--\p{Extended_Pictographic}]{1,63}+(?:,? (?=.)|-(?=.)|\.?\Z)){1,200}+"
).fullmatch
has_letter = regex.compile(r"\p{L}").search

_NEEDS_NO_JOINER = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}"
_NEEDED = rf"""
    (?<=[[\p{{L}}\p{{M}}]--[{_NEEDS_NO_JOINER}]]) [\u200c\u200d]
  | (?<=\p{{Line_Break=SA}}) \u200b  # It parts words in Thai, Lao, Khmer and Burmese.
  | (?<=\p{{Mongolian}}) [\u180b-\u180f\u202f]
"""
_INVISIBLE = regex.compile(
    rf"(?:{_NEEDED}) (*SKIP)(*FAIL) | [\p{{Default_Ignorable_Code_Point}}\p{{Cc}}]++ | (\s)",
    regex.VERBOSE | regex.V1,
)
_LONGEST_ENTITY = 40
_SPACES = regex.compile("  +")
ESCAPE = r"&(?: [A-Za-z][A-Za-z0-9]++ | \#\d++ | \#[xX]\p{AHex}++ ); | \\(?: u\p{AHex}{4} | ' )"
_ESCAPE = regex.compile(ESCAPE, regex.VERBOSE)

_LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:['’]\p{L}[\p{L}\p{M}]*)*")
_NOT_A_CAPITAL = regex.compile(r"(?V1)[\p{L}--[\p{Lu}ß]]")
_LONG_WORD_IN_LOWER_CASE = regex.compile(r"(?<![\p{L}\p{M}'’-])\p{Ll}[\p{L}\p{M}]{4}")
_CAPITALISED = regex.compile(r"\p{Lu}(?:\P{Lu}|(?<=['’])\p{Lu})*|\p{Lu}[\P{Ll}ß]*")
_CAPITALISES_NOUNS = {"de", "lb"}
_HAS_DOTLESS_I = {"tr", "az"}
_DOTTED_TO_LOWER, _DOTTED_TO_UPPER = str.maketrans("Iİ", "ıi"), str.maketrans("i", "İ")
_ENGLISH_I = regex.compile(r"I(?:['’]|$)")
# In nats. A vocabulary has many words with a capital only because sentences start with them.
_AGAINST_A_CAPITAL = 3.0
_FOR_EACH_PIECE = 2.3


def word_spans(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Punctuation marks count as words. So does each character of a script with no spaces."""
    return [found.span() for found in _WORD.finditer(text, start, end)]


def decoded(escape: str) -> str:
    """What an entity or a written escape stands for. Other text is left as it is."""
    if escape.startswith("\\u"):
        return chr(int(escape[2:], 16))
    is_entity = escape.startswith("&") and len(escape) < _LONGEST_ENTITY
    return html.unescape(escape) if is_entity else escape.replace("\\'", "'")


def spelt_letter(escape: str) -> str:
    """`&eacute;` and `&#39;` are parts of words, and no literals."""
    letter = decoded(escape)
    return letter if len(letter) == 1 and (letter.isalpha() or letter in "'’") else ""


def escaped_letters(text: str) -> dict[int, str]:
    """How the text spells the letters that `as_read` decodes, as a table for `str.translate`."""
    letters = {spelt_letter(each): each for each in _ESCAPE.findall(text)}
    return {ord(x): each for x, each in letters.items() if x == "'" or not x.isascii()}


def as_read(text: str) -> str:
    """The text in NFC, with plain single spaces and only the joiners that its script needs."""
    if "&" in text or "\\" in text:
        text = _ESCAPE.sub(lambda found: spelt_letter(found[0]) or found[0], text)
    if not text.isprintable() or not text.isascii():
        text = _INVISIBLE.sub(lambda found: " " if found[1] else "", text)
    return unicodedata.normalize("NFC", _SPACES.sub(" ", text) if "  " in text else text)


class Casing(Enum):
    ORDINARY = auto()
    TITLE = auto()
    CAPITALS = auto()


def case_of(text: str) -> Casing:
    if (text.isascii() and text[1:].islower()) or _LONG_WORD_IN_LOWER_CASE.search(text):
        return Casing.ORDINARY
    words = _LETTERS.findall(text)
    if not _NOT_A_CAPITAL.search(text):
        return Casing.CAPITALS if sum(map(len, words)) > 1 else Casing.ORDINARY
    capitalised = sum(word[0].isupper() for word in words[1:])
    is_title = capitalised >= 2 and 2 * capitalised >= len(words) - 1
    return Casing.TITLE if is_title else Casing.ORDINARY


def in_capitals(text: str, language: str) -> str:
    is_dotted = standard_code(language) in _HAS_DOTLESS_I
    return (text.translate(_DOTTED_TO_UPPER) if is_dotted else text).upper()


class Recaser:
    """Gives each word the spelling that a model's vocabulary knows best.

    sentencepiece numbers its pieces from common to rare, and by Zipf's law a piece's probability
    falls as its number rises. So names, acronyms and German nouns keep their capitals.
    """

    def __init__(self, segmenter: Segmenter, language: str) -> None:
        self._segmenter, self._language = segmenter, standard_code(language)
        self._known: dict[tuple[str, bool], str] = {}

    def recase(self, texts: Sequence[str]) -> list[str]:
        """The stretches of one sentence, between which its literals stand."""
        is_first = True

        def respell(found: regex.Match[str]) -> str:
            nonlocal is_first
            key, is_first = (found[0], is_first), False
            if key not in self._known:
                self._known[key] = self._usual(*key)
            return self._known[key]

        return [_LETTERS.sub(respell, text) for text in texts]

    def _usual(self, word: str, is_first: bool) -> str:
        if not _CAPITALISED.fullmatch(word):  # as in "of" and "LibreOffice"
            return word
        is_dotted = self._language in _HAS_DOTLESS_I
        lower = (word.translate(_DOTTED_TO_LOWER) if is_dotted else word).lower()
        lowers = [lower]
        if "SS" in word:
            lowers.append(lower.replace("ss", "ß"))
        against = 0 if self._language in _CAPITALISES_NOUNS else _AGAINST_A_CAPITAL
        penalties = dict.fromkeys(lowers, 0.0) | {word[0] + x[1:]: against for x in lowers}
        penalties.setdefault(word, _AGAINST_A_CAPITAL)
        costs = dict(
            zip(penalties, map(self._cost, self._segmenter.encode(penalties)), strict=True)
        )
        best = min(penalties, key=lambda spelling: costs[spelling] + penalties[spelling])
        keeps_capital = is_first or (self._language == "en" and _ENGLISH_I.match(word))
        return word[0] + best[1:] if keeps_capital else best

    def _cost(self, ids: Sequence[int]) -> float:
        segmenter = self._segmenter
        ranks = [len(segmenter) if i in segmenter.unknown else i - UNK for i in ids]
        return sum(_FOR_EACH_PIECE + math.log(rank) for rank in ranks)
