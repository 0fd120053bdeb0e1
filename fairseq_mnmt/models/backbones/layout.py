"""Where the tokens of several mini-batches lie among the rows of one matrix, with no padding.

The host works all of this out, so that it never has to ask the device.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

FILLER = 64  # A fixed layout has a spare row for this many, so that they can pass for sentences.
_STEPS = 16  # fixed numbers of rows between one power of two and the next


@dataclass(frozen=True)
class Layout:
    """Sentence follows sentence. Spare rows stay finite, and get no gradient."""

    real: Sequence[np.ndarray]  # each mini-batch's (sentences, length), false at padding
    spare: Sequence[int]  # the rows after each mini-batch's own
    device: torch.device

    @classmethod
    def tight(cls, real: Sequence[np.ndarray], device: torch.device, multiple: int = 1) -> Self:
        return cls(real, [0] * (len(real) - 1) + [-sum(map(_count, real)) % multiple], device)

    @classmethod
    def fixed(cls, real: Sequence[np.ndarray], device: torch.device, in_blocks: bool) -> Self:
        """Of one of a few sizes. `in_blocks` gives every mini-batch the same number of rows."""
        counts = list(map(_count, real))
        if not in_blocks:
            return cls.tight(real, device, multiple=_fixed_size(sum(counts)))
        return cls(real, [_fixed_size(max(counts)) - count for count in counts], device)

    @cached_property
    def sizes(self) -> list[int]:
        """Each mini-batch's rows, with the spare ones."""
        return [_count(real) + spare for real, spare in zip(self.real, self.spare, strict=True)]

    @cached_property
    def lengths(self) -> list[np.ndarray]:
        return [real.sum(axis=1) for real in self.real]

    @cached_property
    def places(self) -> list[np.ndarray]:
        """Each token's row, in the shapes of `real`. Padding names the row of a neighbour."""
        starts = np.cumsum([0, *self.sizes])
        return [
            start + (real.cumsum().reshape(real.shape) - 1).clip(0)
            for start, real in zip(starts, self.real, strict=False)
        ]

    @property
    def longest(self) -> int:
        return max(real.shape[1] for real in self.real)

    def by_row(self, values: Sequence[np.ndarray | int], fill: int = 0) -> np.ndarray:
        """From a value for each token, or any that broadcast to that. Spare rows get `fill`."""
        parts = []
        for own, real, spare in zip(values, self.real, self.spare, strict=True):
            parts += [np.broadcast_to(own, real.shape)[real], np.full(spare, fill)]
        return np.concatenate(parts)

    def positions(self) -> Tensor:
        """Each row's in its sentence."""
        return self.send(self.by_row([np.arange(real.shape[1]) for real in self.real]))

    def padded(self, rows: Tensor) -> list[Tensor]:
        """(rows, width) to a (sentences, length, width) tensor for each mini-batch."""
        places = self.send(np.concatenate([each.ravel() for each in self.places]))
        parts = cut(rows.index_select(0, places), [real.size for real in self.real])
        return [part.view(*real.shape, -1) for part, real in zip(parts, self.real, strict=True)]

    def unpadded(self, parts: Sequence[Tensor]) -> Tensor:
        """The reverse of `padded`."""
        tokens = np.flatnonzero(np.concatenate([real.ravel() for real in self.real]))
        rows = np.zeros(sum(self.sizes), np.int64)
        rows[self.by_row([1] * len(parts)) == 1] = tokens
        return F.embedding(self.send(rows), concatenate([part.flatten(0, 1) for part in parts]))

    def send(self, values: np.ndarray) -> Tensor:
        return send(torch.from_numpy(values), self.device)


class Rows(NamedTuple):
    """A (rows, width) matrix, and what its rows are."""

    matrix: Tensor
    layout: Layout


def send(x: Tensor, device: torch.device) -> Tensor:
    """A GPU fetches pinned memory when its turn comes, and the host need not wait for that."""
    if x.is_cpu and device.type == "cuda":
        x = x.pin_memory()
    return x.to(device, non_blocking=device.type == "cuda")


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, which would copy a lone part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def cut(x: Tensor, sizes: Sequence[int]) -> Sequence[Tensor]:
    """`x.split`, which would copy a lone part's gradient."""
    return [x] if len(sizes) == 1 else x.split_with_sizes(sizes)


def _count(real: np.ndarray) -> int:
    return int(np.count_nonzero(real))


def _fixed_size(rows: int) -> int:
    needed = rows + rows // FILLER + 1
    step = max(2 ** needed.bit_length() // (2 * _STEPS), FILLER)
    return needed + -needed % step
