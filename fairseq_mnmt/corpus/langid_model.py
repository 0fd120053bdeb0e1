"""langid's own model, applied to many lines at once."""

from collections.abc import Collection, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

import numpy as np
import regex

from fairseq_mnmt.languages import standard_code, usual_variety

# langid's features are byte n-grams up to this length. The state of its automaton therefore
# depends on the last few bytes alone, and every position of a text can be stepped at once.
_LONGEST_FEATURE = 4
_LINES_AT_ONCE = 256  # Bounds the (bytes, languages) array of scores.
# langid has a class for Norwegian and another for Bokmål, and knows the rest by a wider code.
_SAME_AS = {"nb": "no", "cmn": "zh", "yue": "zh", "fil": "tl", "arb": "ar", "pes": "fa"}

_LEAST_READABLE = 0.25  # of the bytes of a line's letters
_MIXED = {
    "Hans": ["Han"],
    "Hant": ["Han"],
    "Jpan": ["Han", "Hira", "Kana"],
    "Kore": ["Hang", "Han"],
}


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


class Langid:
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
