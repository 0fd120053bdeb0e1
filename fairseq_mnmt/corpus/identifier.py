"""Is text what it is labelled as? langid's own model answers, for many lines at once."""

import logging
import re
from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import numpy as np
import regex

from fairseq_mnmt.corpus.tables import are_ids
from fairseq_mnmt.languages import Direction, standard_code, usual_variety

logger = logging.getLogger(__name__)

# langid's features are byte n-grams up to this length. The state of its automaton therefore
# depends on the last few bytes alone, and every position of a text can be stepped at once.
_LONGEST_FEATURE = 4
_LINES_AT_ONCE = 256  # Bounds the (bytes, languages) array of scores.
# langid has a class for Norwegian and another for Bokmål, and knows the rest by a wider code.
_SAME_AS = {"nb": "no", "cmn": "zh", "yue": "zh", "fil": "tl", "arb": "ar", "pes": "fa"}

# langid is unreliable on shorter lines, and on lines where two languages score about the same.
_MIN_CHARACTERS = 20
_MIN_LOG_ODDS = 10
_LINES_TO_IDENTIFY = 200
_LEAST_READABLE = 0.25  # of the bytes of a line's letters
_MIXED = {
    "Hans": ["Han"],
    "Hant": ["Han"],
    "Jpan": ["Han", "Hira", "Kana"],
    "Kore": ["Hang", "Han"],
}

_ENGLISH_WORD = re.compile(r"\b(?:the|and|with|that|this|you|is|are|of|a)\b", re.IGNORECASE)
# An English side has at least this many times the other side's count of those words.
_ENGLISH_LEAD = 2
# A detached full stop or comma, subword marks, or the Moses tokeniser's escapes.
_TOKENISED = re.compile(r"\w [.,](?: |$)|@@ |▁|&apos;|&quot;|@-@")
_MAX_TOKENISED_SHARE = 0.3


def detected_as(language: str) -> str:
    code = standard_code(language)
    return _SAME_AS.get(code, code)


@cache
def load_in_background() -> Future[Any]:
    """Start unpacking langid's model, which takes seconds and can overlap with other work."""
    from langid import langid  # Most runs of `mnmt prepare` never need it.

    return ThreadPoolExecutor(1).submit(langid.LanguageIdentifier.from_modelstring, langid.model)


def known_languages() -> list[str]:
    return list(load_in_background().result().nb_classes)


class Identifier:
    """Gives what `langid.classify` gives after `langid.set_languages(languages)`."""

    def __init__(self, languages: Collection[str]) -> None:
        model = load_in_background().result()
        columns = [index for index, code in enumerate(model.nb_classes) if code in languages]
        self.languages: list[str] = [model.nb_classes[index] for index in columns]
        self._priors = model.nb_pc[columns]
        self._moves = np.asarray(model.tk_nextmove).reshape(-1, 256)  # (states, bytes)

        # Naive Bayes is linear, so a state can carry the summed weights of the features it ends.
        ends = [(state, feature) for state, found in model.tk_output.items() for feature in found]
        states, features = np.array(ends).T
        self._weights = np.zeros((len(self._moves), len(columns)))
        np.add.at(self._weights, states, model.nb_ptc[:, columns][features].astype(float))

    def classify(self, lines: Sequence[str]) -> list[str]:
        return [self.languages[best] for best in self.scores(lines).argmax(axis=1).tolist()]

    def scores(self, lines: Sequence[str]) -> np.ndarray:
        """Log-probabilities as (lines, languages)."""
        starts = range(0, max(len(lines), 1), _LINES_AT_ONCE)
        return np.concatenate([self._scores(lines[i : i + _LINES_AT_ONCE]) for i in starts])

    def can_read(self, lines: Sequence[str]) -> np.ndarray:
        """Whether enough of each line is in its languages' scripts. It is falsely sure of any."""
        own, letters = self._script_letters
        sizes = [[len("".join(x.findall(line)).encode()) for line in lines] for x in (own, letters)]
        return np.array(sizes[0]) > _LEAST_READABLE * np.array(sizes[1])

    @cached_property
    def _script_letters(self) -> tuple[regex.Pattern[str], regex.Pattern[str]]:
        usual = {usual_variety(code).script for code in self.languages}
        scripts = "".join(rf"\p{{sc={x}}}" for each in usual for x in _MIXED.get(each, [each]))
        return regex.compile(rf"(?V1)[\p{{L}}&&[{scripts}]]+"), regex.compile(r"\p{L}+")

    def _scores(self, lines: Sequence[str]) -> np.ndarray:
        texts = [line.encode(errors="replace") for line in lines]
        data = np.frombuffer(b"".join(texts), np.uint8)
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        filled = lengths > 0
        starts = (np.cumsum(lengths) - lengths)[filled]

        states = np.zeros(len(data), np.intp)
        for _ in range(_LONGEST_FEATURE):
            states = np.roll(states, 1)  # Each byte takes the state that the one before it left.
            states[starts] = 0
            states = self._moves[states, data]

        scores = np.zeros((len(lines), len(self.languages)))
        scores[filled] = np.add.reduceat(self._weights.take(states, axis=0), starts)
        return scores + self._priors


def is_identifiable(language: str) -> bool:
    """langid knows a language in its usual script alone: Serbian, but not `sr-Latn`."""
    code = standard_code(language)
    scripts = {usual_variety(each).script.replace("Hant", "Hans") for each in (language, code)}
    return code in known_languages() and len(scripts) == 1


@cache
def _identifier(codes: frozenset[str]) -> Identifier:
    return Identifier(codes)


def _identified_as_other(
    lines: Sequence[str], language: str, others: Collection[str]
) -> np.ndarray:
    if not is_identifiable(language):
        return np.zeros(len(lines), bool)
    identifier = _identifier(frozenset(map(standard_code, [language, *others])))
    scores = identifier.scores(lines)
    lead = scores.max(axis=1) - scores[:, identifier.languages.index(standard_code(language))]
    is_long = np.array([len(line) >= _MIN_CHARACTERS for line in lines])
    return (lead > _MIN_LOG_ODDS) & is_long


def looks_swapped(pair: Direction, rows: Sequence[Sequence[str]]) -> bool:
    """Whether each side is more often in the other side's language than in its own."""
    if not rows or _english_is_in_place(pair, rows):
        return False
    rows = rows[:: len(rows) // _LINES_TO_IDENTIFY + 1]
    for lines, (own, other) in zip(zip(*rows, strict=True), (pair, pair.reverse), strict=True):
        wrong = _identified_as_other(lines, own, [other]).sum()
        if wrong <= _identified_as_other(lines, other, [own]).sum():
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
