"""The plain encoder-decoder that a multilingual model is for one direction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory
from fairseq_mnmt.models.backbones.layout import Layout, Rows


class Signal(NamedTuple):
    """What a scheme adds to the input. Each is a (width,) vector on the scale of an embedding."""

    source_token: Tensor | None = None  # stands in front of the source
    source_offset: Tensor | None = None  # is added to each source embedding
    target_start: Tensor | None = None  # is the decoder's first input, in place of EOS


@dataclass(frozen=True)
class PlainModel:
    """Training, decoding and export all work on this. Batches are padded on the right."""

    backbone: Backbone
    signal: Signal
    source_embedding: Tensor  # (pieces, width)
    target_embedding: Tensor  # (pieces, width), also the output projection
    output_ids: Tensor | None = None  # the sorted ids that the softmax covers, if not all
    target_token: Tensor | None = None  # the decoder's second input, before any text

    def encode(self, source: Tensor) -> Memory:
        """Encode (sentences, length) ids, each sentence closed by EOS."""
        return memories(encode_together([self], [source]))[0]

    def features(self, target: Tensor, memory: Memory) -> Tensor:
        """For each position of `target`, the (width,) vector that predicts it from those before."""
        source = self.backbone.layout([~_on_host(memory.padding)], memory.states.device)
        states = Rows(source.unpadded([memory.states]), source)
        rows, layout = features_together([self], [target], states, skips_padding=False)
        return layout.padded(rows)[0][:, -target.size(1) :]

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        """(sentences, length, outputs). Training never builds this: see training/loss.py."""
        return F.linear(self.features(target, self.encode(source)), self.output_projection)

    def start(self, source: Tensor) -> tuple[Tensor, DecoderState]:
        """Begin decoding: the first position's (sentences, 1, width) features, and the state."""
        state = self.backbone.start(self.encode(source))
        for vector in (self.start_vector, self.target_token):
            if vector is not None:
                features = self.backbone.step(
                    vector.expand(len(source), 1, -1) * self._scale, state
                )
        return features, state

    def step(self, previous: Tensor, state: DecoderState) -> Tensor:
        """The (sentences, beams, width) features that follow the (sentences, beams) ids."""
        return self.backbone.step(F.embedding(previous, self.target_embedding) * self._scale, state)

    @property
    def output_projection(self) -> Tensor:
        if self.output_ids is None:
            return self.target_embedding
        return F.embedding(self.output_ids, self.target_embedding)

    @property
    def start_vector(self) -> Tensor:
        start = self.signal.target_start
        return self.target_embedding[EOS] if start is None else start

    @property
    def _scale(self) -> float:
        return self.source_embedding.size(1) ** 0.5


def encode_together(models: Sequence[PlainModel], sources: Sequence[Tensor]) -> Rows:
    """Each model's encoding of its own source, in one pass. Ids on a GPU make the host wait."""
    inputs, real = _Inputs(), []
    for model, source in zip(models, sources, strict=True):
        ids = _on_host(source)
        if model.signal.source_token is not None:
            ids = np.insert(ids, 0, inputs.id_of(model.signal.source_token), axis=1)
        inputs.add(ids, model.source_embedding, model.signal.source_offset)
        real.append(_is_real(ids))
    backbone = _joined(models)
    layout = backbone.layout(real, models[0].source_embedding.device)
    return Rows(backbone.encode(inputs.embedded(layout)), layout)


def features_together(
    models: Sequence[PlainModel],
    targets: Sequence[Tensor],
    states: Rows,
    skips_padding: bool = True,
) -> Rows:
    """Each model's `features`, in one pass. With a `target_token`, each has one more in front."""
    inputs, real = _Inputs(), []
    for model, target in zip(models, targets, strict=True):
        labels, start = _on_host(target), model.signal.target_start
        first = [EOS if start is None else inputs.id_of(start)]
        if model.target_token is not None:
            first.append(inputs.id_of(model.target_token))
            labels = np.insert(labels, 0, EOS, axis=1)
        before = np.tile(first, (len(labels), 1)), labels[:, len(first) - 1 : -1]
        inputs.add(np.concatenate(before, axis=1), model.target_embedding)
        real.append(_is_real(labels) | (not skips_padding))
    backbone = _joined(models)
    layout = backbone.layout(real, states.layout.device)
    return Rows(backbone.decode(inputs.embedded(layout), states), layout)


def memories(states: Rows) -> list[Memory]:
    """Each mini-batch's."""
    rows, layout = states
    return list(map(Memory, layout.padded(rows), [layout.send(~real) for real in layout.real]))


class _Inputs:
    """The ids of several mini-batches, to look up at once. Ids below zero stand for vectors."""

    def __init__(self) -> None:
        self._ids: list[np.ndarray] = []
        self._tables: list[Tensor] = []
        self._offsets: list[int] = []  # as ids, and 0 for none
        self._vectors: dict[Tensor, int] = {}

    def id_of(self, vector: Tensor) -> int:
        return self._vectors.setdefault(vector, -1 - len(self._vectors))

    def add(self, ids: np.ndarray, table: Tensor, offset: Tensor | None = None) -> None:
        self._ids.append(ids)
        self._tables.append(table)
        self._offsets.append(0 if offset is None else self.id_of(offset))

    def embedded(self, layout: Layout) -> Rows:
        """A look-up's gradient is a whole table, so each table has only one."""
        ids, x = layout.by_row(self._ids, PAD), None
        for table in dict.fromkeys(self._tables):
            is_own = (layout.by_row([other is table for other in self._tables]) > 0) & (ids >= 0)
            found = F.embedding(layout.send(ids * is_own), table)
            if self._vectors or table is not self._tables[0]:
                found = torch.where(layout.send(is_own[:, None]), found, 0 if x is None else x)
            x = found
        assert x is not None
        if self._vectors:
            vectors = torch.stack([x.new_zeros(x.size(1)), *self._vectors])
            added = np.where(ids < 0, ids, layout.by_row(self._offsets))
            x = x + F.embedding(layout.send(-added), vectors)
        return Rows(x * x.size(1) ** 0.5, layout)


def _joined(models: Sequence[PlainModel]) -> Backbone:
    members = [model.backbone.weights for model in models]
    return replace(
        models[0].backbone, members=members, randoms=[x.backbone.randoms[0] for x in models]
    )


def _on_host(x: Tensor) -> np.ndarray:
    return x.cpu().numpy()


def _is_real(ids: np.ndarray) -> np.ndarray:
    """Attention needs a token in every sentence, even one of mere padding."""
    real = ids != PAD
    real[:, 0] |= ~real.any(axis=1)
    return real
