"""The positions by which attention learns of order."""

import math
from functools import lru_cache

import torch
from torch import Tensor

# Checkpoints depend on this. The usual 10,000 would leave most pairs all but still over a sentence.
ROTARY_BASE = 100
_FIRST_POSITION = 2  # fairseq counts positions from the padding id plus one.
_BLOCK = 256  # Tables are made for a multiple of this length, so that few are cached.


def sinusoids(start: int, end: int, width: int, device: torch.device | None = None) -> Tensor:
    """(positions, width) encodings: all the sines, then all the cosines."""
    return _sinusoids(math.ceil(end / _BLOCK) * _BLOCK, width, device)[start:end]


def turns(start: int, end: int, head_width: int, device: torch.device) -> Tensor:
    """(positions, 3, 1, head_width / 2, 2) cosines and sines, for queries, keys and values."""
    return _turns(math.ceil(end / _BLOCK) * _BLOCK, head_width, device)[start:end]


def rotate(projected: Tensor, by: Tensor) -> Tensor:
    """Turn each neighbouring pair in (rows, 3 * width) queries, keys and values (Su et al. 2021).

    A query's product with a key then depends on their distance, and not on where they stand.
    """
    exact = projected.to(torch.promote_types(projected.dtype, torch.float32))
    pairs = exact.view(-1, 3, projected.size(-1) // (6 * by.size(3)), by.size(3), 2)
    if torch.compiler.is_compiling():  # It makes no kernels for complex numbers.
        (x, y), (cos, sin) = pairs.unbind(4), by.unbind(4)
        turned = torch.stack([x * cos - y * sin, x * sin + y * cos], dim=4)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(by))
    return turned.view(projected.shape).to(projected.dtype)


@lru_cache
def _sinusoids(length: int, width: int, device: torch.device | None) -> Tensor:
    with torch.inference_mode(False):  # The cache serves training too.
        rates = torch.exp(torch.arange(width // 2) * -(math.log(10_000) / (width // 2 - 1)))
        angles = torch.arange(_FIRST_POSITION, _FIRST_POSITION + length)[:, None] * rates
        return torch.cat([angles.sin(), angles.cos()], dim=1).to(device)


@lru_cache
def _turns(length: int, head_width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        rates = ROTARY_BASE ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.arange(length)[:, None] * torch.cat([rates, rates, 0 * rates])
        return torch.stack([angles.cos(), angles.sin()], dim=2).view(length, 3, 1, -1, 2).to(device)
