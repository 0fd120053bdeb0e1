"""What every backbone offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor

from fairseq_mnmt.models.backbones.compiling import Compiler
from fairseq_mnmt.models.backbones.layout import Layout, Rows
from fairseq_mnmt.models.backbones.pack import Weights
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.models.slots import Slot


class Memory(NamedTuple):
    """An encoded batch."""

    states: Tensor  # (sentences, length, width)
    padding: Tensor  # (sentences, length), true at padding, which is on the right


@dataclass
class DecoderState:
    """What decoding keeps between steps. A sentence's beams lie next to each other."""

    by_sentence: dict[str, Tensor]  # each (sentences, ...)
    by_beam: dict[str, Tensor] = field(default_factory=dict)  # each (sentences * beams, ...)
    position: int = 0
    # Gives the last step's (sentences, beams, source length) weights, which align words.
    attention: Callable[[], Tensor] | None = None

    def select(self, beams: Tensor, sentences: Tensor | None = None) -> None:
        """Go on with these beams, and with these sentences if some have ended."""
        self.by_beam = {name: x.index_select(0, beams) for name, x in self.by_beam.items()}
        if sentences is not None:
            self.by_sentence = {name: x[sentences] for name, x in self.by_sentence.items()}


@dataclass(eq=False)
class Backbone(ABC):
    """A view of some weights as an encoder-decoder. It owns nothing and is cheap to make.

    It runs a mini-batch for each of its members at once. Decoding by steps takes one member.
    """

    options: ModelOptions
    members: Sequence[Weights]
    randoms: Sequence[Generator | None]  # for each one's dropout, which applies only with one
    compiler: Compiler | None = None

    @property
    def weights(self) -> Weights:
        (only,) = self.members
        return only

    @classmethod
    @abstractmethod
    def slots(cls, options: ModelOptions) -> list[Slot]:
        """The weights that it needs."""

    def layout(self, real: Sequence[np.ndarray], device: torch.device) -> Layout:
        """The rows in which it wants the tokens of its members."""
        return Layout.tight(real, device)

    @abstractmethod
    def encode(self, source: Rows) -> Tensor:
        """Embeddings to a state for each row."""

    @abstractmethod
    def decode(self, target: Rows, states: Rows) -> Tensor:
        """Embeddings to features that see no later position."""

    @abstractmethod
    def start(self, memory: Memory) -> DecoderState:
        """What the decoder reads of the source, before its first step."""

    @abstractmethod
    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        """One position's (sentences, beams, width) embeddings to features. Advances `state`."""


def additive_mask(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """Minus infinity where `hidden` is true and zero elsewhere, to add to attention scores."""
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
