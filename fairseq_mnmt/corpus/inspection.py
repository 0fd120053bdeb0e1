"""Does a corpus look wrong as a whole: swapped, tokenised, or not text at all?"""

import logging
import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from fairseq_mnmt.corpus.langid_model import Langid, known_languages
from fairseq_mnmt.corpus.tables import are_ids
from fairseq_mnmt.languages import Direction, standard_code, usual_variety

logger = logging.getLogger(__name__)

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


def _is_identifiable(language: str) -> bool:
    """langid knows a language in its usual script alone: Serbian, but not `sr-Latn`."""
    code = standard_code(language)
    scripts = {usual_variety(each).script.replace("Hant", "Hans") for each in (language, code)}
    return code in known_languages() and len(scripts) == 1


@cache
def _langid(codes: frozenset[str]) -> Langid:
    return Langid(codes)


def _identified_as_other(lines: Sequence[str], language: str, other: str) -> np.ndarray:
    if not _is_identifiable(language):
        return np.zeros(len(lines), bool)
    langid = _langid(frozenset(map(standard_code, [language, other])))
    scores = langid.scores(lines)
    lead = scores.max(axis=1) - scores[:, langid.languages.index(standard_code(language))]
    is_long = np.array([len(line) >= _MIN_CHARACTERS for line in lines])
    return (lead > _MIN_LOG_ODDS) & is_long


def looks_swapped(pair: Direction, rows: Sequence[Sequence[str]]) -> bool:
    """Whether each side is more often in the other side's language than in its own."""
    if not rows or _english_is_in_place(pair, rows):
        return False
    rows = rows[:: len(rows) // _LINES_TO_IDENTIFY + 1]
    for lines, (own, other) in zip(zip(*rows, strict=True), (pair, pair.reverse), strict=True):
        wrong = _identified_as_other(lines, own, other).sum()
        if wrong <= _identified_as_other(lines, other, own).sum():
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


def warn_if_metadata(lines: Sequence[str], language: str, corpus: str) -> bool:
    """Whether a side is evidently not text."""
    filled = [line for line in map(str.strip, lines) if line]
    if are_ids(filled):
        content = "ids, numbers or addresses"
    elif len(filled) > 2 and len(set(filled)) == 1:
        content = "one repeated value"
    else:
        return False
    logger.warning(
        f"warning: the {language} side of {corpus} looks like {content}, not like text. "
        "Check the files, or name a table's columns with --columns."
    )
    return True
