"""How each language spells its words: a small model of letters, learned from that language alone.

A profile owes nothing to the other languages, so profiles of any origin can be put together.
"""

import unicodedata
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import regex

from fairseq_mnmt.stored import DamagedError

LINES_TO_LEARN = 10_000  # a language
_CHARACTERS_READ = 1000  # of a line
_MOST_WORDS, _MOST_GRAMS = 50_000, 8000
# Counts are damped and discounted, since the text to identify is seldom of the same domain.
_DAMPING, _DISCOUNT, _LEAST_KEPT = 0.6, 4, 0.2

# Stored profiles depend on what follows, and on `_Grams`, so none of it can change.
_ORDER, _KEY_BITS, _STEPS_PER_NAT = 4, 24, 8
_UNSEEN = -14  # the log-probability of a letter that the language lacks
# Accents and apostrophes are what the spellings of one language most often disagree on.
_IGNORED = regex.compile(r"[\u0300-\u036f\p{Cf}'’‘`ʼʻˈꞌ]")
_WORD = regex.compile(r"(?V1)\p{Han}|[[\p{L}\p{M}]--\p{Han}]{1,24}")
_START, _END = "^$"


def words_of(line: str) -> list[str]:
    """Without case or accents. Each Han character counts as a word."""
    text = unicodedata.normalize("NFKD", line[:_CHARACTERS_READ].replace("´", ""))
    return _WORD.findall(_IGNORED.sub("", text.upper().casefold()))


class _Grams:
    """`hashes[n - 1, i]` stands for the n letters that end at i, or is 0 if they cross words."""

    def __init__(self, words: Sequence[str]) -> None:
        text = "".join([f"{_START}{word}{_END}" for word in words])
        self.letters = np.frombuffer(text.encode("utf-32-le"), "<u4")
        self.starts = np.flatnonzero(self.letters == ord(_START))
        self.lengths = np.diff(self.starts, append=len(text))
        places = np.arange(len(text)) - np.repeat(self.starts, self.lengths)
        self.hashes, shorter = np.empty((_ORDER, len(text)), np.uint32), np.uint32(1)
        for order in range(_ORDER):
            mixed = (shorter ^ self.letters) * np.uint32(2654435761)
            self.hashes[order] = np.where(places >= order, mixed ^ (mixed >> 15), 0)
            shorter = np.roll(self.hashes[order], 1)


@dataclass(frozen=True)
class Profile:
    """A backed-off n-gram model, as one weight for each n-gram: a word's weights add up."""

    lines: int  # that it was learned from
    entropy: float  # of a letter without context
    gaps: bytes  # between the sorted keys: all their first bytes, then all their second...
    weights: bytes

    @classmethod
    def learn(cls, lines: Sequence[str]) -> "Profile | None":
        """None if the text has no letter."""
        if not (counts := Counter(word for line in lines for word in words_of(line))):
            return None
        words, frequencies = zip(*counts.most_common(_MOST_WORDS), strict=True)
        grams = _Grams(words)
        hashes, weights = _fit(grams, np.repeat(np.array(frequencies) ** _DAMPING, grams.lengths))
        steps = np.round(weights * _STEPS_PER_NAT).clip(-127, 127).astype(np.int8)
        is_needed = (steps != 0) & (_keys(hashes) != 0)
        keys, first = np.unique(_keys(hashes[is_needed]), return_index=True)
        gaps = np.diff(keys, prepend=0).astype("<u4").view(np.uint8).reshape(-1, 4).T

        letters = np.bincount(grams.letters, np.repeat(frequencies, grams.lengths))
        letters[ord(_START)] = 0
        shares = letters[letters > 0] / letters.sum()
        entropy = round(-float(shares @ np.log(shares)), 3)
        size = min(len(lines), LINES_TO_LEARN)
        return cls(size, entropy, gaps.tobytes(), steps[is_needed][first].tobytes())

    def __post_init__(self) -> None:
        if not self.weights or len(self.gaps) != 4 * len(self.weights):
            raise ValueError("a profile is cut short")

    def weights_of(self, keys: np.ndarray) -> np.ndarray:
        places = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return np.frombuffer(self.weights, np.int8)[places] * (self._keys[places] == keys)

    @cached_property
    def _keys(self) -> np.ndarray:
        gaps = np.frombuffer(self.gaps, np.uint8).reshape(4, -1).T.copy().view("<u4")
        return gaps.cumsum(dtype=np.uint32)


def _keys(hashes: np.ndarray) -> np.ndarray:
    return hashes >> (32 - _KEY_BITS)


def _fit(grams: _Grams, mass: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's hash and weight, the shortest first. `mass` is what each position counts.

    A weight is what the n-gram adds to its last letter's log-probability, less what backing off
    from it takes from the next letter's.
    """
    tables = [np.unique(row, return_index=True, return_inverse=True) for row in grams.hashes]
    counts = [np.bincount(inverse, mass) * (hashes != 0) for hashes, _, inverse in tables]
    rarest = np.sort(np.concatenate(counts[1:]))[-_MOST_GRAMS - 1 :][0]

    is_start = grams.letters[tables[0][1]] == ord(_START)  # It is a context, never a letter.
    chances = np.maximum(counts[0] * ~is_start / counts[0][~is_start].sum(), np.exp(_UNSEEN))
    weights = [np.log(chances) - _UNSEEN]
    for order, count in enumerate(counts[1:], start=1):
        first, shorter = tables[order][1], tables[order - 1][2]
        context, suffix = shorter[first - 1], shorter[first]
        kept = np.maximum(count - _DISCOUNT, _LEAST_KEPT * count) * (count > rarest)
        own = kept / np.maximum(counts[order - 1][context], 1)
        left = np.maximum(1 - np.bincount(context, own, len(chances)), np.exp(_UNSEEN))
        backed_off = left[context] * chances[suffix]
        chances = own + backed_off
        weights[-1] += np.log(left)
        weights.append(np.log(chances / backed_off))
    return np.concatenate([hashes for hashes, _, _ in tables]), np.concatenate(weights)


def log_probabilities(words: Sequence[str], profiles: Iterable[Profile]) -> np.ndarray:
    """As (words, profiles)."""
    grams = _Grams(words)
    keys, inverse = np.unique(_keys(grams.hashes.T.ravel()), return_inverse=True)
    sums = [
        np.add.reduceat(profile.weights_of(keys)[inverse], grams.starts * _ORDER, dtype=np.int32)
        for profile in profiles
    ]
    return np.array(sums).T / _STEPS_PER_NAT + _UNSEEN * (grams.lengths[:, None] - 1)


def learn_identifier(texts: Iterable[tuple[str, Sequence[str]]]) -> bytes | None:
    """From each language's lines, which need be in memory only one language at a time."""
    return _to_bytes({code: profile for code, lines in texts if (profile := Profile.learn(lines))})


def read_profiles(*stored: bytes | None) -> dict[str, Profile]:
    """Of a language's several profiles, that of the most lines wins, and then the first."""
    profiles: dict[str, Profile] = {}
    for each in filter(None, dict.fromkeys(stored)):
        try:
            found = msgspec.msgpack.decode(zlib.decompress(each), type=dict[str, Profile])
        except (msgspec.DecodeError, zlib.error) as error:
            raise DamagedError("The language identifier", error, "Copy the model again.") from None
        for code, profile in found.items():
            if code not in profiles or profile.lines > profiles[code].lines:
                profiles[code] = profile
    return profiles


def merged(*stored: bytes | None, languages: Collection[str] | None = None) -> bytes | None:
    """One stored identifier from several, for all their languages or only for these."""
    profiles = read_profiles(*stored).items()
    return _to_bytes({code: x for code, x in profiles if languages is None or code in languages})


def respelled(stored: bytes | None, codes: Mapping[str, str]) -> bytes | None:
    return _to_bytes({codes.get(code, code): x for code, x in read_profiles(stored).items()})


def _to_bytes(profiles: dict[str, Profile]) -> bytes | None:
    return zlib.compress(msgspec.msgpack.encode(profiles, order="sorted")) if profiles else None
