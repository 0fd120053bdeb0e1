"""What every engine offers: a decoder of batches of ids."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.devices import Device
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.languages import Direction

# By kind of device, the source pieces times beams that decode fastest at once.
_BATCH_PIECES = {"cpu": 4096, "cuda": 65536}
_SHARE_OF_MEMORY = 0.25  # for the batches that run side by side
MAX_PIECES = 256  # in what is translated whole

T = TypeVar("T")


def language_token(code: str) -> str:
    """In the CTranslate2 vocabularies of a model that is told both languages."""
    return f"<lang:{code}>"


class Source(NamedTuple):
    ids: tuple[int, ...]  # without EOS
    line: int = 0  # Its index, if it is sampled: equal lines must not get equal samples.


class Hypothesis(NamedTuple):
    ids: list[int]  # closed by EOS, unless the output limit cut them short
    score: float  # the log-probability, divided by the length penalty
    piece_scores: Sequence[float] = ()

    def with_wu_penalty(self, strength: float) -> "Hypothesis":
        """Swap the plain length penalty for that of Wu et al. (2016), equation 14."""
        length = len(self.ids)
        return self._replace(score=self.score * (6 * length / (5 + length)) ** strength)


class SearchBatch(NamedTuple):
    sources: Sequence[Source]
    limit: int  # the highest of their own limits on the ids of a hypothesis


class Pair(NamedTuple):
    """Ids to score. Neither side has EOS, and the source is not empty."""

    source: Sequence[int]
    target: Sequence[int]


class Room(NamedTuple):
    """How large a batch may be: no larger than is fastest, or than fits in memory."""

    pieces: int = _BATCH_PIECES["cpu"]
    memory: float = math.inf  # in bytes, as are the next two
    logits: int = 0  # for a position that is being predicted
    state: int = 0  # for each position so far

    @classmethod
    def of(cls, device: Device, workers: int, outputs: int, weights: int) -> "Room":
        """A position has logits, their softmax and a search's scratch, all in float32.

        An export does not tell its shape. But a position's keys and values are 2 * layers * width
        numbers, and up to 28 layers, that is less than twice the root of the number of weights.
        """
        memory = _SHARE_OF_MEMORY * device.memory / workers
        return cls(_BATCH_PIECES[device.type], memory, 3 * 4 * outputs, 2 * 4 * math.isqrt(weights))

    def for_search(self, length: int, search: Search) -> int:
        """How many sources of up to this length."""
        each = search.width * (self.logits + search.limit(length) * self.state)
        pieces = min(self.pieces // search.width, search.max_pieces or self.pieces)
        lines = min(pieces // max(length, 1), search.max_lines or pieces)
        return self._within(lines, each + length * self.state)

    def for_pairs(self, length: int) -> int:
        """Every position of a pair has logits at once, where a search has one position's."""
        return self._within(self.pieces // 4 // length, length * (self.logits + self.state))

    def _within(self, lines: int, each: int) -> int:
        return max(lines if lines * each <= self.memory else int(self.memory / each), 1)


class Decoder(Protocol):
    """A model for one direction, or for several that it cannot tell apart, on one engine."""

    source: Segmenter
    target: Segmenter
    emittable: frozenset[int]  # The ids that its softmax covers.
    room: Room
    workers: int  # How many batches it decodes side by side.
    size: int  # About the bytes that it holds, beyond a checkpoint's own weights.

    def aimed(self, direction: Direction) -> "Decoder":
        """Itself, or a view that gives its model the direction's language tokens."""

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        """For each source in turn, the `search.nbest` best under the plain length penalty."""

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """The log-probability of each of a target's ids, which must be emittable, and of EOS."""

    def attend(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        """(target ids, source ids): where it looks as it writes each target, which is not empty."""


def search_all(
    decoder: Decoder, sources: Iterable[Source], search: Search
) -> dict[Source, list[Hypothesis]]:
    # The longest go first, so that no core is left with a slow batch at the end.
    distinct = sorted(dict.fromkeys(sources), key=lambda source: -len(source.ids))
    batches = list(batches_of(distinct, search, decoder))
    return dict(zip(distinct, decoder.search(batches, search), strict=True))


def batches_of(
    sources: Sequence[Source], search: Search, decoder: Decoder
) -> Iterator[SearchBatch]:
    """Cut sources, longest first, into an equal share for each worker, and those into batches."""
    starts = [0, *accumulate(len(source.ids) + 1 for source in sources)]

    def worker(index: int) -> int:
        return (starts[index] + starts[index + 1]) * decoder.workers // (2 * starts[-1])

    for _, share in groupby(range(len(sources)), worker):
        rows = [sources[index] for index in share]
        for batch in _cut(rows, lambda first: decoder.room.for_search(len(first.ids), search)):
            yield SearchBatch(batch, search.limit(len(batch[0].ids)))


def in_batches(
    pairs: Sequence[Pair], room: Room, run: Callable[[list[Pair]], Iterable[T]]
) -> list[T]:
    """What `run` gives for each pair. Every batch is handed over before any result is read."""
    lengths = [max(map(len, pair)) + 1 for pair in pairs]
    order = sorted(range(len(pairs)), key=lambda index: -lengths[index])
    batches = _cut(order, lambda first: room.for_pairs(lengths[first]))
    pending = [run([pairs[index] for index in batch]) for batch in batches]
    found = dict(zip(order, chain.from_iterable(pending), strict=True))
    return [found[index] for index in range(len(pairs))]


def _cut(rows: list[T], most: Callable[[T], int]) -> Iterator[list[T]]:
    """A batch's first row decides how many it may have."""
    start = 0
    while left := len(rows) - start:
        size = math.ceil(left / math.ceil(left / most(rows[start])))  # Leaves no small remainder.
        yield rows[start : start + size]
        start += size
