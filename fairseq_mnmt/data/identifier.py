"""Which of a model's languages a line is in, if any."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from fairseq_mnmt.corpus.langid_model import Langid, detected_as, known_languages
from fairseq_mnmt.data.profiles import Profile, log_probabilities, read_profiles, words_of
from fairseq_mnmt.languages import match_languages, usual_variety

_LINES_AT_ONCE = 512
_EVEN = 0.5
# No one word counts for much, since it may be a name or a loan: every language gets this share of
# the word's probability in the likeliest.
_BORROWED = 0.03
# "None of these" is a rival language. It has a share of every language's words, and spells others a
# little better than letters without context do. So it wins where no one language explains a line.
_RIVAL_SHARE, _RIVAL_ENTROPY, _RIVAL_BORROWED = 0.5, 0.92, 0.5
_MOST_SHARING = 2  # Or it would win wherever several close languages have the same words.
_HEAD_START, _SHARPNESS = 2.3, 2.5  # of the languages' log-odds against it
_UNREADABLE = -8  # A word's letters score less if they are of a script that no language uses.
_FIRST_HAN, _HAN_LENGTH = "\u2e80", 4  # One character says as much as a short word.


class Identifier:
    """It uses the profiles that were learned from the training text, as `ModelCard` stores them.

    langid serves where some of `languages` have none, as in an older or a pretrained model. The
    profiles then answer only for the languages that langid lacks.
    """

    def __init__(self, languages: Collection[str], stored: bytes | None = None) -> None:
        self._profiles = read_profiles(stored)
        self._labels = {code: code for code in self._profiles}
        self._labels |= match_languages(languages, self._profiles)
        lacking = {detected_as(code) for code in languages if code not in self._labels}
        self.by_langid: set[str] = set()
        if lacking and lacking & (known := set(map(detected_as, known_languages()))):
            codes = [code for code in [*self._labels, *languages] if detected_as(code) in known]
            self._labels |= {code: detected_as(code) for code in codes}
            self.by_langid = set(map(detected_as, codes))
        self.languages = sorted(set(self._labels.values()))  # what it may answer
        # Forced to choose among too few, langid would be sure of the wrong one.
        self._is_open = len(self.by_langid) < 2 or not all(map(self.label, languages))

    def label(self, language: str) -> str | None:
        """What it calls a language, if it knows it. To langid, `deu` is `de`."""
        if self.by_langid and detected_as(language) in self.by_langid:
            return detected_as(language)
        return self._labels.get(language)

    def classify(self, lines: Sequence[str]) -> list[str | None]:
        """None for a line that is in none of the languages, or has no letter."""
        rows = self.probabilities(lines)
        return [self.languages[row.argmax()] if row.sum() > _EVEN else None for row in rows]

    def detect(self, text: str) -> tuple[str | None, float]:
        """The likeliest language as the model spells it, or None, and the chance that it is so."""
        (row,) = self.probabilities([text])
        if row.sum() <= _EVEN:
            return None, float(1 - row.sum())
        label = self.languages[row.argmax()]
        codes = [code for code, each in self._labels.items() if each == label]
        # Of two scripts of one language, langid means the usual one.
        code = max(codes, key=lambda code: usual_variety(code) == usual_variety(label))
        return code, float(row.max())

    def probability(self, lines: Sequence[str], language: str) -> np.ndarray | None:
        """How likely each line is to be in `language`. None if it does not know that one."""
        label = self.label(language)
        return self.probabilities(lines)[:, self.languages.index(label)] if label else None

    def spelling(self, lines: Sequence[str], language: str) -> list[float] | None:
        """The probability of each line in `language`, by the letter. None without its profile."""
        if not (profile := self._profiles.get(self._labels.get(language, language))):
            return None
        rows = [words_of(line) or [""] for line in lines]
        words = list({word: None for row in rows for word in row})
        scores = dict(zip(words, log_probabilities(words or [""], [profile])[:, 0], strict=False))
        return [
            float(np.exp(sum(scores[x] for x in row) / len(f"{' '.join(row)} "))) for row in rows
        ]

    def probabilities(self, lines: Sequence[str]) -> np.ndarray:
        """As (lines, languages). What a row lacks of 1 is the chance of none of these."""
        starts = range(0, max(len(lines), 1), _LINES_AT_ONCE)
        return np.concatenate([self._probabilities(lines[n : n + _LINES_AT_ONCE]) for n in starts])

    def _probabilities(self, lines: Sequence[str]) -> np.ndarray:
        found = np.zeros((len(lines), len(self.languages)))
        if len(self.by_langid) < len(self.languages):
            columns = _by_profiles(lines, self._profiles.values()).T
            for code, column in zip(self._profiles, columns, strict=True):
                if self._labels[code] not in self.by_langid:
                    found[:, self.languages.index(code)] = column
        if self.by_langid:
            left = (1 - found.sum(axis=1)) * self._langid.can_read(lines)
            scores = self._langid.scores([x.lower() if x.isupper() else x for x in lines])
            for code, column in zip(self._langid.languages, _softmax(scores).T, strict=True):
                if detected_as(code) in self.by_langid:
                    found[:, self.languages.index(detected_as(code))] += left * column
        return found

    @cached_property
    def _langid(self) -> Langid:
        return Langid(
            [x for x in known_languages() if self._is_open or detected_as(x) in self.by_langid]
        )


def _by_profiles(lines: Iterable[str], profiles: Collection[Profile]) -> np.ndarray:
    """Probabilities as (lines, profiles)."""
    words: dict[str, int] = {}
    rows = [[words.setdefault(word, len(words)) for word in words_of(line)] for line in lines]
    found, counts = np.zeros((len(rows), len(profiles))), np.array(list(map(len, rows)))
    if not words:
        return found
    places, starts = [word for row in rows for word in row], (counts.cumsum() - counts)[counts > 0]

    def by_line(by_word: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_word[places], starts)

    scores = log_probabilities(list(words), profiles)
    best = scores.max(axis=1)
    odds = np.exp(scores - best[:, None])
    letters = np.array([len(word) + 1 for word in words])  # Its end counts as one.
    lengths = np.where((letters == 2) & (np.array(list(words)) >= _FIRST_HAN), _HAN_LENGTH, letters)

    entropies = np.array([profile.entropy for profile in profiles])[scores.argmax(axis=1)]
    shared = np.log(_RIVAL_SHARE * odds.sum(axis=1).clip(max=_MOST_SHARING))
    rival = np.logaddexp(shared, -_RIVAL_ENTROPY * entropies * lengths - best)
    lead = by_line(np.log(odds * np.exp(-rival)[:, None] + _RIVAL_BORROWED)).max(axis=1)
    is_known = np.exp(-np.logaddexp(0, -_SHARPNESS * (lead + _HEAD_START)))
    is_readable = by_line(np.where(best > _UNREADABLE * letters, lengths, -lengths)) > 0

    shares = _softmax(by_line(np.log(odds + _BORROWED)))
    found[counts > 0] = shares * (is_known * is_readable)[:, None]
    return found


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
