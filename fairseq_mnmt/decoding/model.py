"""What decoding needs of a model."""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from fairseq_mnmt.data.card import ModelCard, ModelSummary
from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.options import TORCH
from fairseq_mnmt.decoding.recommendations import Recommendations, recall
from fairseq_mnmt.decoding.search import Decoder
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import Direction, shortest_routes

_ALWAYS_KEPT = 2  # The hops of a pivot.


def revising(direction: Direction) -> Direction:
    """The way in which a network takes the direction's drafts."""
    return Direction(direction.target, direction.target)


class Model(ABC):
    """Anything that a user may name as MODEL."""

    recommendations_file: Path | None = None  # It need not exist.
    is_network = True  # A dictionary gives no probabilities, and reads any case.

    def __init__(self, card: ModelCard, directions: Iterable[Direction], engine: Engine) -> None:
        self.card = card
        self.directions = frozenset(directions)  # those that take one hop
        self.engine = engine
        self._decoders: dict[Hashable, Decoder] = {}  # the least recently used first
        self._process = os.getpid()  # the one in which those decoders run

    @cached_property
    def summary(self) -> ModelSummary:
        return self._summarize()

    @cached_property
    def dictionary(self) -> Dictionary | None:
        return Dictionary.from_bytes(self.card.dictionary) if self.card.dictionary else None

    @cached_property
    def identifier(self) -> Identifier:
        return Identifier(self.card.languages, self.card.identifier)

    @cached_property
    def routes(self) -> dict[Direction, list[Direction]]:
        """Through trained pairs. A direction that the model lacks goes this way."""
        routes = shortest_routes(self.directions.intersection(self.card.supervised))
        return {direction: hops for direction, hops in routes.items() if hops}

    @cached_property
    def recommendations(self) -> Recommendations:
        """What `mnmt evaluate` found for these very weights."""
        path = self.recommendations_file
        return recall(path, self.summary.fingerprint) if path and os.path.isfile(path) else {}  # noqa: PTH113

    def require(self, direction: Direction) -> Direction:
        """Refuse a direction that is not one hop of this model."""
        if direction not in self.directions:
            known = listed(sorted(self.directions))
            raise MnmtError(f"The model lacks the direction {direction}. It has {known}.")
        return direction

    def segmenters(self, direction: Direction) -> Sequence[Segmenter]:
        """Those of the direction's decoder, which need not be built for this."""
        return list(map(self.card.vocabulary.of, direction))

    def can_revise(self, direction: Direction) -> bool:
        return self.card.can_revise

    def decoder(
        self, direction: Direction, sampling: bool = False, revises: bool = False
    ) -> Decoder:
        """If it `revises`, it takes the direction's drafts in place of its sources."""
        way = revising(direction) if revises else direction
        if self._process != os.getpid():  # Their threads did not survive the fork.
            self._decoders, self._process = {}, os.getpid()
        needs_torch = sampling and self.engine.kind != TORCH
        build = self._build_sampler if needs_torch else self._build_decoder
        is_converted = self.engine.kind != TORCH and not sampling
        key = is_converted, self.identity(direction, way) if is_converted else (direction, way)
        decoder = self._decoders.pop(key) if key in self._decoders else build(direction, way)
        self._decoders[key] = decoder
        while len(self._decoders) > _ALWAYS_KEPT and self._megabytes > self.engine.memory_limit:
            del self._decoders[next(iter(self._decoders))]
        return decoder.aimed(way)

    def identity(self, direction: Direction, way: Direction) -> Hashable:
        """Those that have the same one share a CTranslate2 model.

        Here and below, the weights that serve `direction` run in `way`: that, or its `revising`.
        """
        return direction, way

    @property
    def _megabytes(self) -> float:
        return sum(decoder.size for decoder in self._decoders.values()) / 2**20

    def _build_sampler(self, direction: Direction, way: Direction) -> Decoder:
        """For a model that otherwise decodes on CTranslate2."""
        raise MnmtError(
            "--sampling needs torch, since no seed repeats CTranslate2's samples. Give a "
            "checkpoint and not an export, and leave out --int8 and --engine ctranslate2."
        )

    @abstractmethod
    def _summarize(self) -> ModelSummary: ...

    @abstractmethod
    def _build_decoder(self, direction: Direction, way: Direction) -> Decoder: ...
