"""What every engine offers: a decoder of batches of ids."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.options import Search, rounded_length
from fairseq_mnmt.languages import Direction

# By kind of device, the source pieces times beams that decode fastest at once.
BATCH_PIECES = {"cpu": 4096, "cuda": 65536}
MAX_PIECES = 256  # in what is translated whole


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
    limit: int  # the most ids that a hypothesis may have


class Pair(NamedTuple):
    """Ids to score. Neither side has EOS, and the source is not empty."""

    source: Sequence[int]
    target: Sequence[int]


class Decoder(Protocol):
    """A model for one direction, or for several that it cannot tell apart, on one engine."""

    source: Segmenter
    target: Segmenter
    emittable: frozenset[int]  # The ids that its softmax covers.
    batch_pieces: int
    workers: int  # How many batches it decodes side by side.
    size: int  # About the bytes that it holds, beyond a checkpoint's own weights.

    def aimed(self, direction: Direction) -> "Decoder":
        """Itself, or a view that gives its model the direction's language tokens."""

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        """For each source in turn, the `search.nbest` best under the plain length penalty."""

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """The log-probability of each of a target's ids, which must be emittable, and of EOS."""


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
    """Cut sources, which are sorted by length, into batches that keep every worker busy."""

    def shape(source: Source) -> tuple[int, int]:
        return rounded_length(len(source.ids)), search.limit(len(source.ids))

    share = math.ceil(sum(rounded_length(len(source.ids)) for source in sources) / decoder.workers)
    pieces = min(decoder.batch_pieces // search.width, share, search.max_pieces or share)
    for (length, limit), group in groupby(sources, shape):
        rows = list(group)
        most = min(max(pieces // length, 1), search.max_lines or len(rows))
        size = math.ceil(len(rows) / math.ceil(len(rows) / most))  # Leaves no small remainder.
        for start in range(0, len(rows), size):
            yield SearchBatch(rows[start : start + size], limit)
