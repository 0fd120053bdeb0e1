"""Multi-head attention, and the positions by which it learns of order."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.models.backbones.pack import Pack, seed_device
from fairseq_mnmt.models.precision import is_autocasting, without_autocast

Shapes = Sequence[tuple[int, int]]  # each mini-batch's (sentences, length)

LONGEST = 128  # keys; beyond that the fused kernel is quicker

# Checkpoints depend on this. The usual 10,000 would leave most pairs all but still over a sentence.
ROTARY_BASE = 100
_FIRST_POSITION = 2  # fairseq counts positions from the padding id plus one.
_BLOCK = 256  # Tables are made for a multiple of this length, so that few are cached.


def for_attention(x: Tensor) -> Tensor:
    """A CPU attends over short sentences several times faster in float32 than in bfloat16."""
    return x.float() if x.is_cpu and is_autocasting(x.device) else x


def split_heads(x: Tensor, count: int, heads: int) -> tuple[Tensor, ...]:
    """(batch, length, count * width) to `count` tensors of (batch, heads, length, head width)."""
    x = for_attention(x).unflatten(2, (count, heads, -1)).permute(2, 0, 3, 1, 4)
    return (x.contiguous() if x.device.type == "cpu" else x).unbind()


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float = 0.0
) -> Tensor:
    """Mix values, and join the heads into (batch, queries, width).

    `mask` is added to the scores. Without one, several queries see no key after their own.
    """
    is_causal = mask is None and queries.size(2) > 1
    mask = None if mask is None else mask.to(queries.dtype)
    with without_autocast(queries.device) if queries.is_cpu else nullcontext():
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, rate, is_causal)
    return mixed.transpose(1, 2).flatten(2)


def attend_together(
    inputs: Sequence[tuple[Pack, Tensor]], heads: int, masks: Sequence[Tensor | None], rate: float
) -> Tensor:
    """`attend` for each member. `inputs` hold the rows of queries, keys and values, in turn."""
    (pack, first), (key_pack, _) = inputs[0], inputs[-1]
    rate = rate if pack.randoms[0] else 0.0
    is_short = max(length for _, length in key_pack.shapes) <= LONGEST
    if first.is_cpu and first.requires_grad and is_short and not rate:
        added = [
            _causal_mask(length) if mask is None else mask
            for mask, (_, length) in zip(pack.in_order(masks), pack.shapes, strict=True)
        ]
        shapes = [own.shapes for own, _ in inputs]
        with without_autocast(first.device):
            return ShortAttention.apply(heads, added, shapes, *(x.contiguous() for _, x in inputs))

    width, mixed = sum(x.size(1) for _, x in inputs) // 3, []
    split = [own.split(x) for own, x in inputs]
    for mask, random, *parts in zip(masks, pack.randoms, *split, strict=True):
        queries, keys, values = (
            y for x in parts for y in split_heads(x, x.size(2) // width, heads)
        )
        if rate:
            seed_device(random, first.device)
        mixed.append(attend(queries, keys, values, mask, rate))
    return pack.join(mixed)


@lru_cache(LONGEST)
def _causal_mask(length: int) -> Tensor:
    return torch.full((length, length), -torch.inf).triu_(1)


class ShortAttention(torch.autograd.Function):
    """Attention over short sentences on a CPU, for all of a pack's mini-batches as one operation.

    torch's fused kernel is tuned for long inputs, and autograd over batched products takes some
    eighty calls a mini-batch. This takes a dozen, and writes each result where the pack wants it.
    `inputs` hold queries, keys and values: as one (rows, 3 * width), or the queries apart.
    """

    @staticmethod
    def forward(
        ctx: Any, heads: int, masks: Sequence[Tensor], shapes: Sequence[Shapes], *inputs: Tensor
    ) -> Tensor:
        size = sum(x.size(1) for x in inputs) // (3 * heads)
        output = _rows_like(inputs[0], (len(inputs[0]), heads * size), shapes[0])
        targets = _by_head(output, shapes[0], heads, size)
        sources = [_by_head(x, own, heads, size) for x, own in zip(inputs, shapes, strict=True)]
        kept = []
        for mask, target, *parts in zip(masks, targets, *sources, strict=True):
            queries, keys, values = (x for part in parts for x in _gathered(part).flatten(1, 2))
            scores = torch.bmm(queries, keys.mT)
            by_sentence = scores.view(-1, heads, *scores.shape[1:])
            torch.add(mask, by_sentence, alpha=size**-0.5, out=by_sentence)
            weights = scores.softmax(dim=2)
            target.copy_(torch.bmm(weights, values).view(target.shape))
            kept += [queries, keys, values, weights]
        ctx.save_for_backward(*kept)
        ctx.layout = heads, size, shapes, [x.shape for x in inputs]
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        heads, size, shapes, input_shapes = ctx.layout
        grads = [_rows_like(output_grad, *x) for x in zip(input_shapes, shapes, strict=True)]
        targets = [_by_head(x, own, heads, size) for x, own in zip(grads, shapes, strict=True)]
        sources = _by_head(output_grad.contiguous(), shapes[0], heads, size)
        kept = iter(ctx.saved_tensors)
        for source, *parts in zip(sources, *targets, strict=True):
            queries, keys, values, weights = (next(kept) for _ in range(4))
            grad = _gathered(source).view(queries.shape)
            scores_grad = torch._softmax_backward_data(
                torch.bmm(grad, values.mT), weights, 2, weights.dtype
            ).mul_(size**-0.5)
            found = [grad.new_empty(len(part), len(grad), *part.shape[3:]) for part in parts]
            queries_grad, keys_grad, values_grad = (x for each in found for x in each)
            torch.bmm(scores_grad, keys, out=queries_grad)
            torch.bmm(scores_grad.mT, queries, out=keys_grad)
            torch.bmm(weights.mT, grad, out=values_grad)
            for part, each in zip(parts, found, strict=True):
                part.copy_(each.view(part.shape))
        return None, None, None, *grads


def _rows_like(like: Tensor, size: Sequence[int], shapes: Shapes) -> Tensor:
    """To be filled, but for the pack's spare rows."""
    rows = like.new_empty(size)
    rows[sum(sentences * length for sentences, length in shapes) :] = 0
    return rows


def _gathered(part: Tensor) -> Tensor:
    """Contiguous, and in float32 at least, in one pass."""
    dtype = torch.promote_types(part.dtype, torch.float32)
    return part.to(dtype, copy=True, memory_format=torch.contiguous_format)


def _by_head(rows: Tensor, shapes: Shapes, heads: int, size: int) -> list[Tensor]:
    """A (roles, sentences, heads, length, size) view of each mini-batch's part of `rows`."""
    views, start, row = [], int(rows.storage_offset()), rows.size(1)
    for sentences, length in shapes:
        shape = (row // (heads * size), sentences, heads, length, size)
        views.append(rows.as_strided(shape, (heads * size, length * row, size, row, 1), start))
        start += sentences * length * row
    return views


def sinusoids(start: int, end: int, width: int, device: torch.device | None = None) -> Tensor:
    """(positions, width) encodings: all the sines, then all the cosines."""
    return _sinusoids(math.ceil(end / _BLOCK) * _BLOCK, width, device)[start:end]


def turns(start: int, end: int, head_width: int, device: torch.device) -> Tensor:
    """(positions, 3 * head_width / 2) complex factors for a head's query, key and value."""
    return _turns(math.ceil(end / _BLOCK) * _BLOCK, head_width, device)[start:end]


def rotate(projected: Tensor, by: Tensor) -> Tensor:
    """Turn each neighbouring pair in (rows, 3 * width) queries, keys and values (Su et al. 2021).

    A query's product with a key then depends on their distance, and not on where they stand.
    """
    by = by.view(len(by), 3, 1, -1)
    exact = projected.to(torch.promote_types(projected.dtype, torch.float32))
    pairs = torch.view_as_complex(exact.view(len(by), 3, -1, by.size(3), 2))
    return torch.view_as_real(pairs * by).flatten(1).to(projected.dtype)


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
        return torch.polar(torch.ones_like(angles), angles).to(device)
