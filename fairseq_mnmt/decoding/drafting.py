"""Translating by a dictionary, whose draft a network may then revise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NoReturn

from fairseq_mnmt.data.vocabulary import EOS, UNK, Segmenter
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.options import DICTIONARY, Search
from fairseq_mnmt.decoding.search import (
    MAX_PIECES,
    Decoder,
    Hypothesis,
    Pair,
    Room,
    SearchBatch,
    Source,
    search_all,
)
from fairseq_mnmt.decoding.text.words import Span
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction

NO_PROBABILITIES = "A dictionary gives no probabilities. Score with a trained model."
_LONGEST = 1.5  # of a revision, against its draft: beyond that it has invented words


def drafting(
    method: str,
    dictionary: Dictionary | None,
    direction: Direction,
    segmenters: Callable[[Direction], Sequence[Segmenter]],
    reviser: Callable[[], Decoder] | None,
) -> Decoder:
    """The decoder for a --search that starts from a model's dictionary."""
    if not dictionary or direction not in dictionary.routes:
        raise MnmtError(f"The model has no dictionary for {direction}. Leave out --search.")
    source, target = segmenters(direction)
    if method == DICTIONARY:
        return DictionaryDecoder(dictionary, direction, source, target)
    if not reviser:
        raise MnmtError("The model was not trained with --revise. Leave out --search.")
    return RevisingDecoder(dictionary, direction, source, reviser())


class DictionaryDecoder:
    room, workers, size = Room(), 1, 0

    def __init__(
        self, dictionary: Dictionary, direction: Direction, source: Segmenter, target: Segmenter
    ) -> None:
        self._dictionary, self._direction = dictionary, direction
        self.source, self.target = source, target
        self.emittable = frozenset(range(len(target)))

    def aimed(self, direction: Direction) -> Decoder:
        return self

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        if limits := search.limits:
            raise MnmtError(f"A dictionary does not search. Leave out {limits[0]}.")
        for source in (source for batch in batches for source in batch.sources):
            yield [_unscored(self._draft(source.ids), search)]

    def score(self, pairs: Sequence[Pair]) -> NoReturn:
        raise MnmtError(NO_PROBABILITIES)

    attend = score  # Its own entries align words.

    def draft(self, text: str) -> str:
        return self._dictionary.translate(text, self._direction)

    def phrases(self, text: str) -> list[Span]:
        return self._dictionary.phrases(text, self._direction)

    def _draft(self, ids: Sequence[int]) -> list[int]:
        return self.target.encode([self.draft(self.source.decode(ids))])[0]


class RevisingDecoder(DictionaryDecoder):
    """The network translates the draft from the target language into the same language."""

    def __init__(
        self, dictionary: Dictionary, direction: Direction, source: Segmenter, network: Decoder
    ) -> None:
        super().__init__(dictionary, direction, source, network.target)
        self._network = network

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        sources = (source for batch in batches for source in batch.sources)
        drafts = [Source(tuple(self._draft(x.ids) or [UNK]), x.line) for x in sources]
        short = (draft for draft in drafts if len(draft.ids) <= MAX_PIECES)
        found = search_all(self._network, short, replace(search, nbest=search.width))
        for draft in drafts:
            text = self.target.decode(draft.ids)
            kept = [
                each
                for each in found.get(draft, ())
                if may_replace(self.target.decode(each.ids), text, search.shortest)
            ]
            if search.limits:  # The draft would not keep to them.
                kept = kept or found.get(draft, [])
            yield kept[: search.nbest] or [_unscored(draft.ids, search)]


def may_replace(revision: str, draft: str, shortest: float) -> bool:
    """A weak network mostly shortens a draft by losing words."""
    return shortest * len(draft) <= len(revision) <= _LONGEST * len(draft) + 5


def _unscored(ids: Sequence[int], search: Search) -> Hypothesis:
    return Hypothesis([*ids, EOS], 0.0, [0.0] * (len(ids) + 1) * search.piece_scores)
