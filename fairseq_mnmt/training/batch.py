"""A mini-batch as tensors, and the feed that reads a worker's draws from the stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.mixture import Lesson
from fairseq_mnmt.data.store import TAGGED, Bitext
from fairseq_mnmt.data.stream import BatchStream, Draw
from fairseq_mnmt.data.vocabulary import BOS, PAD
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones.base import Memory
from fairseq_mnmt.models.backbones.layout import Rows, send
from fairseq_mnmt.models.plain import PlainModel, memories


@dataclass(frozen=True)
class Batch:
    """Both sides are (sentences, length) ids, closed by EOS and padded on the right."""

    direction: Direction
    source: Tensor
    target: Tensor
    tokens: int  # in the target, but for padding. Counting them would wait for the device.
    random: torch.Generator | None = None  # for noise and dropout, in training
    lesson: Lesson | None = None
    translation: Tensor | None = None  # by the lesson's teacher, if that was made ahead
    # If the model made `target`: the features with which it did, which are learned in its place.
    teacher_features: Tensor | None = None

    @classmethod
    def of(cls, direction: Direction, source: Tensor, target: Tensor, **more: Any) -> "Batch":
        return cls(direction, source, target, int(lengths(target).sum()), **more)

    @classmethod
    def read(cls, direction: Direction, bitext: Bitext, lines: np.ndarray, **more: Any) -> "Batch":
        source, target = (torch.from_numpy(side.padded(lines)) for side in bitext)
        return cls.of(direction, source, target, **more)

    @property
    def size(self) -> int:
        """As --max-tokens counts it."""
        return max(self.source.numel(), self.target.numel())

    def recounted(self) -> "Batch":
        """For after a change to its target."""
        return replace(self, tokens=int(lengths(self.target).sum()))

    def to(self, device: torch.device) -> "Batch":
        source, target = (send(x, device) for x in (self.source, self.target))
        return replace(self, source=source, target=target)


@dataclass
class Pass:
    """What one pass through the model has made of some mini-batches."""

    batches: Sequence[Batch]
    models: Sequence[PlainModel]
    states: Rows
    features: Rows

    @cached_property
    def predictions(self) -> list["Prediction"]:
        """Mini-batch by mini-batch, which takes operations that plain training does without."""
        rows, layout = self.features
        each = zip(
            self.batches, self.models, memories(self.states), layout.padded(rows), strict=True
        )
        return [
            Prediction(batch.to(layout.device), model, memory, x[:, -batch.target.size(1) :], batch)
            for batch, model, memory, x in each
        ]


class Prediction(NamedTuple):
    batch: Batch
    model: PlainModel
    memory: Memory  # the encoded source
    features: Tensor  # (sentences, length, width), which the output projection turns into logits
    given: Batch  # which is on the host, unless the model helped to make it


def read_draw(draw: Draw) -> Batch:
    """On the host. All that is random about it follows from the draw's seed."""
    lesson, random = draw.lesson, torch.Generator().manual_seed(draw.seed)
    batch = Batch.read(lesson.direction, lesson.bitext, draw.lines, random=random, lesson=lesson)
    return replace(batch, source=tagged(batch.source)) if lesson.kind == TAGGED else batch


def tagged(source: Tensor) -> Tensor:
    """With a first piece that no text has, in any vocabulary."""
    return F.pad(source, (1, 0), value=BOS)


def lengths(ids: Tensor) -> Tensor:
    return (ids != PAD).sum(dim=1)


def trimmed(ids: Tensor) -> Tensor:
    """Without the columns that are all padding."""
    return ids[:, : int(lengths(ids).max())]


class Feed:
    """Gives each update's mini-batches. The stream's state does not count those read ahead."""

    def __init__(
        self,
        stream: BatchStream,
        update_freq: int,
        prepare: Callable[[Batch], Batch],
        workers: int = 1,
        rank: int = 0,
    ) -> None:
        self.stream, self.update_freq = stream, update_freq
        self._prepare = prepare
        self._size, self._own = update_freq * workers, slice(rank, None, workers)  # of an update
        self._ahead: list[Batch] = []
        self.translations: dict[str, Tensor] = {}  # made ahead, by the draw's key

    def upcoming(self, updates: int) -> list[Draw]:
        """This worker's draws for so many updates."""
        return self.stream.upcoming(updates, self._size)[self._own]

    def __next__(self) -> list[Batch]:
        self.read_ahead()
        self.stream.next_update(self._size)
        batches, self._ahead = self._ahead, []
        return batches

    def read_ahead(self) -> None:
        """For a moment when the device is busy."""
        if not self._ahead:
            self._ahead = [self._read(draw) for draw in self.stream.peek(self._size)[self._own]]

    def _read(self, draw: Draw) -> Batch:
        return self._prepare(replace(read_draw(draw), translation=self.translations.get(draw.key)))
