"""Characters that a reader does not see, and that a model would take for a strange word."""

import unicodedata

import regex

from fairseq_mnmt.decoding.text.literals import ESCAPE, spelt_letter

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
_SPACES = regex.compile("  +")
_ESCAPE = regex.compile(ESCAPE, regex.VERBOSE)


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
