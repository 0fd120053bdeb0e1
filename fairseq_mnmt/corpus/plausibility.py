"""Does text look like what it is labelled as?"""

import re
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from fairseq_mnmt.corpus.identifier import Identifier, known_languages
from fairseq_mnmt.languages import Direction, standard_code

# langid is unreliable on shorter lines, and on lines where two languages score about the same.
_MIN_CHARACTERS = 20
_MIN_LOG_ODDS = 10
_LINES_TO_IDENTIFY = 200

_ENGLISH_WORD = re.compile(r"\b(?:the|and|with|that|this|you|is|are|of|a)\b", re.IGNORECASE)
# An English side has at least this many times the other side's count of those words.
_ENGLISH_LEAD = 2
# A detached full stop or comma, subword marks, or the Moses tokeniser's escapes.
_TOKENISED = re.compile(r"\w [.,](?: |$)|@@ |▁|&apos;|&quot;|@-@")
_MAX_TOKENISED_SHARE = 0.3


def is_identifiable(language: str) -> bool:
    return standard_code(language) in known_languages()


@cache
def _identifier(codes: frozenset[str]) -> Identifier:
    return Identifier(codes)


def in_other_language(lines: Sequence[str], language: str, others: Collection[str]) -> np.ndarray:
    """For each line, whether langid is sure that it is in one of `others` and not in `language`."""
    if not is_identifiable(language):
        return np.zeros(len(lines), bool)
    identifier = _identifier(frozenset(map(standard_code, [language, *others])))
    scores = identifier.scores(lines)
    lead = scores.max(axis=1) - scores[:, identifier.languages.index(standard_code(language))]
    return (lead > _MIN_LOG_ODDS) & np.array([len(line) >= _MIN_CHARACTERS for line in lines])


def looks_swapped(pair: Direction, rows: Sequence[Sequence[str]]) -> bool:
    """Whether each side is more often in the other side's language than in its own."""
    if not rows or _english_is_in_place(pair, rows):
        return False
    rows = rows[:: len(rows) // _LINES_TO_IDENTIFY + 1]
    for lines, (own, other) in zip(zip(*rows, strict=True), (pair, pair.reverse), strict=True):
        wrong = in_other_language(lines, own, [other]).sum()
        if wrong <= in_other_language(lines, other, [own]).sum():
            return False
    return True


def _english_is_in_place(pair: Direction, rows: Sequence[Sequence[str]]) -> bool:
    """Settles the usual case without the seconds that langid takes to load."""
    counts = {
        standard_code(language): len(_ENGLISH_WORD.findall("\n".join(lines)))
        for language, lines in zip(pair, zip(*rows, strict=True), strict=True)
    }
    english = counts.pop("en", 0)
    return english > _ENGLISH_LEAD * sum(counts.values())


def looks_tokenised(lines: Sequence[str]) -> bool:
    return sum(bool(_TOKENISED.search(line)) for line in lines) > _MAX_TOKENISED_SHARE * len(lines)
