"""What every backbone offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fairseq_mnmt.models.backbones.pack import Member, Pack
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


class Backbone(ABC):
    """A view of some weights as an encoder-decoder. It owns nothing and is cheap to make.

    It runs a mini-batch for each of its members at once. Decoding by steps takes one member.
    """

    def __init__(self, options: ModelOptions, *members: Member) -> None:
        self.options = options
        self.members = members

    @property
    def weights(self) -> Mapping[str, Tensor]:
        (only,) = self.members
        return only.weights

    def joined(self, *others: "Backbone") -> Self:
        theirs = [member for other in others for member in other.members]
        return type(self)(self.options, *self.members, *theirs)

    @classmethod
    @abstractmethod
    def slots(cls, options: ModelOptions) -> list[Slot]:
        """The weights that it needs."""

    @abstractmethod
    def encode(self, sources: Sequence[Tensor], paddings: Sequence[Tensor]) -> list[Tensor]:
        """(sentences, length, width) embeddings to a state for each position."""

    @abstractmethod
    def decode(self, targets: Sequence[Tensor], memories: Sequence[Memory]) -> list[Tensor]:
        """(sentences, length, width) embeddings to features that see no later position."""

    @abstractmethod
    def start(self, memories: Sequence[Memory]) -> list[DecoderState]:
        """What the decoder reads of the sources, before its first step."""

    @abstractmethod
    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        """One position's (sentences, beams, width) embeddings to features. Advances `state`."""

    def _pack(self, side: str, parts: Sequence[Tensor]) -> tuple[Pack, Tensor]:
        pack = Pack(self.members, side, parts, self._row_multiple(parts[0].device))
        return pack, pack.join(parts)

    def _row_multiple(self, device: torch.device) -> int:
        return 1


def additive_mask(hidden: Tensor, dtype: torch.dtype) -> Tensor:
    """Minus infinity where `hidden` is true and zero elsewhere, to add to attention scores."""
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
