"""Multi-head attention within each sentence of a `Layout`, or over its source.

Each kind is made once for a pass, and then called for every block. It takes the rows of queries,
keys and values, as one (rows, 3 * width) matrix or with the queries apart.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.models.backbones.layout import FILLER, Layout, concatenate
from fairseq_mnmt.models.precision import is_autocasting, without_autocast

LONGEST = 128  # keys; beyond that a CPU's fused kernel is quicker

# Gives the masks of attention dropout, (*rows.shape, width), for the queries of these rows.
Masks = Callable[[Tensor, int], Tensor]


def for_attention(x: Tensor) -> Tensor:
    """A CPU attends over short sentences several times faster in float32 than in bfloat16."""
    return x.float() if x.is_cpu and is_autocasting(x.device) else x


def split_heads(x: Tensor, count: int, heads: int) -> tuple[Tensor, ...]:
    """(batch, length, count * width) to `count` tensors of (batch, heads, length, head width)."""
    x = for_attention(x).unflatten(2, (count, heads, -1)).permute(2, 0, 3, 1, 4)
    return (x.contiguous() if x.device.type == "cpu" else x).unbind()


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
    """(batch, heads, queries, head width) mixed values.

    `mask` is added to the scores. Without one, several queries see no key after their own.
    """
    is_causal = mask is None and queries.size(2) > 1
    mask = None if mask is None else mask.to(queries.dtype)
    with without_autocast(queries.device) if queries.is_cpu else nullcontext():
        return F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=is_causal)


def mean_weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """The (batch, queries, keys) weights that `attend` would use, as a mean over the heads."""
    scores = queries.float() @ keys.float().mT * keys.size(3) ** -0.5
    return (scores + mask).softmax(dim=3).mean(dim=1)


class Unpadded(NamedTuple):
    """One kernel of a GPU for all sentences, told where each starts. It takes a fixed layout."""

    query_starts: Tensor
    key_starts: Tensor
    longest: int
    heads: int
    is_causal: bool

    @classmethod
    def of(cls, queries: Layout, keys: Layout, heads: int, is_causal: bool) -> Self:
        """The kernel leaves rubbish in rows that no sentence has, so spare ones pass for some."""
        parts = [np.zeros((1, 2), int)]
        for place, spare in enumerate(zip(queries.spare, keys.spare, strict=True)):
            parts.append(np.stack([queries.lengths[place], keys.lengths[place]], axis=1))
            if count := min(*spare, -(-max(spare) // FILLER)):
                parts.append(np.diff(np.outer(np.arange(count + 1), spare) // count, axis=0))
        lengths = np.concatenate(parts)
        # Empty sentences cost nothing, and leave few shapes.
        lengths = np.pad(lengths, [(0, _power_of_two(len(lengths)) - len(lengths)), (0, 0)])
        starts = (queries.send(side.cumsum(dtype=np.int32)) for side in lengths.T)
        longest = max(_power_of_two(lengths.max()), LONGEST)
        return cls(next(starts), next(starts), longest, heads, is_causal)

    def __call__(self, *inputs: Tensor, masks: Masks | None = None) -> Tensor:
        width = sum(x.size(-1) for x in inputs) // 3
        shape = self.heads, width // self.heads
        roles: list[Tensor] = []
        for x in inputs:
            count = x.size(-1) // width
            roles += (
                x.view(1, -1, count, *shape).unbind(2) if count > 1 else [x.view(1, -1, *shape)]
            )
        return self._kernel(*roles).view(*inputs[0].shape[:-1], width)

    def _kernel(self, *roles: Tensor) -> Tensor:
        """What torch's nested tensors call. Unlike flash attention, it also takes float32."""
        sentences = self.query_starts, self.key_starts, self.longest, self.longest
        return torch.ops.aten._efficient_attention_forward(
            *roles, None, *sentences, 0.0, int(self.is_causal), True
        )[0]


def _power_of_two(least: int) -> int:
    return 2 ** int(least - 1).bit_length()


class Rectangles:
    """Each mini-batch in its padded shape, and so by a few batched products."""

    def __init__(self, queries: "Grid", keys: "Grid", is_causal: bool) -> None:
        self.grids, self._is_causal = (queries, keys), is_causal
        self.added = [
            _causal_mask(real.shape[1], keys.layout.device)
            if is_causal
            else keys.layout.send(
                np.where(real, 0, -np.inf).astype("f").repeat(keys.heads, 0)[:, None]
            )
            for real in keys.layout.real
        ]

    def __call__(self, *inputs: Tensor, masks: Masks | None = None) -> Tensor:
        queries, keys = self.grids
        size = sum(x.size(1) for x in inputs) // (3 * queries.heads)
        is_short = keys.layout.longest <= LONGEST
        if inputs[0].is_cpu and inputs[0].requires_grad and is_short and not masks:
            with without_autocast(inputs[0].device):
                return _Short.apply(self, size, *inputs)
        mixed = []
        for place, (q, k, v) in enumerate(self.by_mini_batch(self.spread(inputs, size))):
            added = self.added[place]
            if masks is None:
                mixed += [
                    attend(q[None], k[None], v[None], None if self._is_causal else added[None])
                ]
                continue
            weights = torch.baddbmm(added.to(q.dtype), q, k.mT, alpha=size**-0.5).softmax(dim=2)
            rows = queries.layout.send(queries.layout.places[place])
            kept = masks(rows, queries.heads * k.size(1)).unflatten(2, (queries.heads, -1))
            mixed += [(weights * kept.transpose(1, 2).flatten(0, 1)) @ v]
        cells = concatenate([x.reshape(-1, size) for x in mixed])
        return queries.collect(cells[None]).to(inputs[0].dtype)

    def spread(self, inputs: Sequence[Tensor], size: int) -> list[Tensor]:
        return [grid.spread(x, size) for grid, x in zip(self.grids, inputs, strict=False)]

    def by_mini_batch(self, spread: Sequence[Tensor]) -> list[tuple[Tensor, ...]]:
        """Each one's queries, keys and values."""
        sides = [grid.parts(cells) for grid, cells in zip(self.grids, spread, strict=False)]
        return [sum(parts, ()) for parts in zip(*sides, strict=True)]


class Grid:
    """A cell for each mini-batch, sentence, head and position, in that order, padding included."""

    def __init__(self, layout: Layout, heads: int) -> None:
        self.layout, self.heads = layout, heads
        self._shapes = [(len(real) * heads, real.shape[1]) for real in layout.real]
        self._rows = np.concatenate([x.repeat(heads, axis=0).ravel() for x in layout.places])
        self._heads = np.concatenate([(np.arange(n) % heads).repeat(m) for n, m in self._shapes])
        self._is_real = np.concatenate([x.repeat(heads, axis=0).ravel() for x in layout.real])
        self._maps: dict[int, tuple[Tensor, Tensor]] = {}

    def spread(self, x: Tensor, size: int) -> Tensor:
        """(rows, roles * heads * size) to (roles, cells, size). A CPU gets float32 at least."""
        roles = x.size(1) // (self.heads * size)
        cells = x.reshape(-1, size).index_select(0, self._map(roles)[0]).view(roles, -1, size)
        return cells.to(torch.promote_types(x.dtype, torch.float32)) if x.is_cpu else cells

    def collect(self, cells: Tensor) -> Tensor:
        """The reverse of `spread`. Spare rows repeat the first cell."""
        roles, _, size = cells.shape
        rows = cells.view(-1, size).index_select(0, self._map(roles)[1])
        return rows.view(-1, roles * self.heads * size)

    def parts(self, cells: Tensor) -> list[tuple[Tensor, ...]]:
        """For each mini-batch and role, a (sentences * heads, length, size) view."""
        parts = cells.split_with_sizes([n * m for n, m in self._shapes], dim=1)
        return [x.unflatten(1, s).unbind() for x, s in zip(parts, self._shapes, strict=True)]

    def without_padding(self, cells: Tensor) -> Tensor:
        return cells.index_fill_(1, self.layout.send(np.flatnonzero(~self._is_real)), 0)

    def _map(self, roles: int) -> tuple[Tensor, Tensor]:
        if roles not in self._maps:
            first = self._rows * (roles * self.heads) + self._heads
            taken = (first + self.heads * np.arange(roles)[:, None]).ravel()
            real = np.flatnonzero(np.tile(self._is_real, roles))
            back = np.zeros(sum(self.layout.sizes) * roles * self.heads, np.int64)
            back[taken[real]] = real
            self._maps[roles] = self.layout.send(taken), self.layout.send(back)
        return self._maps[roles]


@lru_cache(LONGEST)
def _causal_mask(length: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # The cache serves training too.
        return torch.full((length, length), -torch.inf, device=device).triu_(1)


class _Short(torch.autograd.Function):
    """`Rectangles` for short sentences on a CPU, with its gradient written out.

    torch's fused kernel is tuned for long inputs, and autograd over batched products takes some
    eighty calls a mini-batch. This takes a dozen, and writes each result in its place.
    """

    @staticmethod
    def forward(ctx: Any, plan: Rectangles, size: int, *inputs: Tensor) -> Tensor:
        queries, spread = plan.grids[0], plan.spread(inputs, size)
        output, kept = torch.empty_like(spread[0][:1]), []
        each = zip(plan.by_mini_batch(spread), plan.added, queries.parts(output), strict=True)
        for (q, k, v), added, (mixed,) in each:
            weights = torch.baddbmm(added.to(q.dtype), q, k.mT, alpha=size**-0.5).softmax(dim=2)
            torch.bmm(weights, v, out=mixed)
            kept += [q, k, v, weights]
        ctx.save_for_backward(*kept)
        ctx.plan, ctx.size, ctx.shapes = plan, size, [x.shape for x in spread]
        return queries.collect(output).to(inputs[0].dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor | None, ...]:
        plan, size, kept = ctx.plan, ctx.size, iter(ctx.saved_tensors)
        queries = plan.grids[0]
        cells = queries.without_padding(queries.spread(output_grad, size))
        found = [cells.new_empty(shape) for shape in ctx.shapes]
        for (grad,), targets in zip(queries.parts(cells), plan.by_mini_batch(found), strict=True):
            (q, k, v, weights), (q_grad, k_grad, v_grad) = [next(kept) for _ in range(4)], targets
            scores = torch._softmax_backward_data(torch.bmm(grad, v.mT), weights, 2, weights.dtype)
            q_grad.baddbmm_(scores, k, beta=0, alpha=size**-0.5)
            k_grad.baddbmm_(scores.mT, q, beta=0, alpha=size**-0.5)
            torch.bmm(weights.mT, grad, out=v_grad)
        grads = [grid.collect(x) for grid, x in zip(plan.grids, found, strict=False)]
        for grid, grad in zip(plan.grids, grads, strict=False):
            grad[len(grad) - grid.layout.spare[-1] :] = 0
        return None, None, *grads
