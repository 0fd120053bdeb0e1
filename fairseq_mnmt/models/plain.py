"""The plain encoder-decoder that a multilingual model is for one direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory
from fairseq_mnmt.models.backbones.pack import concatenate, cut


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
        return encode_together([self], [source])[0]

    def features(self, target: Tensor, memory: Memory) -> Tensor:
        """For each position of `target`, the (width,) vector that predicts it from those before."""
        return features_together([self], [target], [memory])[0]

    def logits(self, source: Tensor, target: Tensor) -> Tensor:
        """(sentences, length, outputs). Training never builds this: see training/loss.py."""
        return F.linear(self.features(target, self.encode(source)), self.output_projection)

    def start(self, source: Tensor) -> tuple[Tensor, DecoderState]:
        """Begin decoding: the first position's (sentences, 1, width) features, and the state."""
        (state,) = self.backbone.start([self.encode(source)])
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


def encode_together(models: Sequence[PlainModel], sources: Sequence[Tensor]) -> list[Memory]:
    """Each model's `encode` of its own source, in one pass."""
    inputs, paddings = [], []
    embedded = look_up([model.source_embedding for model in models], sources)
    for model, source, x in zip(models, sources, embedded, strict=True):
        padding = source == PAD
        if model.signal.source_offset is not None:
            x = x + model.signal.source_offset
        if model.signal.source_token is not None:
            x = _prefixed(model.signal.source_token, x)
            padding = F.pad(padding, (1, 0), value=False)
        inputs.append(x * model._scale)
        paddings.append(padding)
    return list(map(Memory, _joined(models).encode(inputs, paddings), paddings))


def features_together(
    models: Sequence[PlainModel], targets: Sequence[Tensor], memories: Sequence[Memory]
) -> list[Tensor]:
    """Each model's `features` of its own target, in one pass."""
    inputs = []
    previous = [F.pad(target[:, :-1], (1, 0), value=EOS) for target in targets]
    embedded = look_up([model.target_embedding for model in models], previous)
    for model, y in zip(models, embedded, strict=True):
        if model.signal.target_start is not None:
            y = _prefixed(model.signal.target_start, y[:, 1:])
        if model.target_token is not None:
            y = torch.cat([y[:, :1], _prefixed(model.target_token, y[:, 1:])], dim=1)
        inputs.append(y * model._scale)
    features = _joined(models).decode(inputs, memories)
    return features if models[0].target_token is None else [x[:, 1:].contiguous() for x in features]


def look_up(tables: Sequence[Tensor], ids: Sequence[Tensor]) -> list[Tensor]:
    """`tables[i][ids[i]]` for each i. A look-up's gradient is a whole table, so each has one."""
    found: dict[int, Tensor] = {}
    for table in dict.fromkeys(tables):
        places = [place for place, other in enumerate(tables) if other is table]
        rows = F.embedding(concatenate([ids[place].flatten() for place in places]), table)
        found |= dict(zip(places, cut(rows, [ids[p].numel() for p in places]), strict=True))
    return [found[place].view(*own.shape, -1) for place, own in enumerate(ids)]


def _joined(models: Sequence[PlainModel]) -> Backbone:
    return Backbone.joined(*(model.backbone for model in models))


def _prefixed(vector: Tensor, x: Tensor) -> Tensor:
    return torch.cat([vector.expand(len(x), 1, -1), x], dim=1)
