"""Dropout that is one look-up for all rows, and does not depend on which rows run together.

There is one long strip of random choices. Each row draws a place in it from its mini-batch's
generator, and each site in the model reads a row's mask a little further on. So a seed drops the
same on any device and with any number of workers, and a block that is computed again drops the
same again.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional as F

from fairseq_mnmt.models.backbones.layout import Layout

_PLACES = 2**18  # The strip's part that is in use then stays in a CPU's cache.
_WIDEST = 2**20  # more than any width that the flags allow
_BETWEEN_SITES = 1031


class Dropout(NamedTuple):
    places: Tensor | None  # of the rows. Without them, nothing is dropped.
    strips: dict[float, Tensor]  # by rate

    @classmethod
    def of(
        cls,
        layout: Layout,
        randoms: Sequence[Generator | None],
        rates: Iterable[float],
        dtype: torch.dtype,
    ) -> Self:
        if not randoms[0] or not (rates := [rate for rate in rates if rate]):
            return cls(None, {})
        drawn = [
            np.random.default_rng(seed_from(random)).integers(_PLACES, size=real.shape)
            for real, random in zip(layout.real, randoms, strict=True)
        ]
        strips = {rate: _strip(rate, dtype, layout.device) for rate in rates}
        return cls(layout.send(layout.by_row(drawn)), strips)

    def __call__(self, x: Tensor, rate: float, site: int) -> Tensor:
        if self.places is None or not rate:
            return x
        return x * self.masks(self.places, rate, site, x.size(-1))

    def masks(self, places: Tensor, rate: float, site: int, width: int) -> Tensor:
        start = site * _BETWEEN_SITES % _PLACES
        return F.embedding(places, self.strips[rate].as_strided((_PLACES, width), (1, 1), start))


NONE = Dropout(None, {})


def seed_from(random: Generator | None) -> int:
    return int(torch.randint(2**62, (), generator=random))


@lru_cache
def _strip(rate: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # The cache serves training too.
        is_kept = np.random.default_rng(0).random(2 * _PLACES + _WIDEST, np.float32) >= rate
        return (torch.from_numpy(is_kept).to(dtype) / (1 - rate)).to(device)
