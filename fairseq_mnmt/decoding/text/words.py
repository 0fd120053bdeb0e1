"""Words, as far as they can be told apart without knowing the language."""

import regex

Span = tuple[int, int]  # the start and the end of a slice

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=SA}\p{Tibetan}]"
IN_SPACED_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{_UNSPACED}]"

_WORD = regex.compile(rf"(?V1){IN_SPACED_WORD}+|(?=\S)\X")
is_in_spaced_word = regex.compile(f"(?V1){IN_SPACED_WORD}").match
is_unspaced = regex.compile(rf"{_UNSPACED}|[\u3001-\u303f\uff01-\uff65]").match
is_stop = regex.compile(r"\p{Sentence_Terminal}").fullmatch
has_letter = regex.compile(r"\p{L}").search


def word_spans(text: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Punctuation marks count as words. So does each character of a script with no spaces."""
    return [found.span() for found in _WORD.finditer(text, start, end)]
