"""Applying the weights of several mini-batches to their rows, so that shared ones are applied once.

Each mini-batch gets the result that it would get alone.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.models.backbones.layout import concatenate, cut, send
from fairseq_mnmt.models.products import linear

Weights = Mapping[str, Tensor]


class Pack:
    """One product for each run of neighbours that have the same weights, which suits a CPU."""

    def __init__(self, members: Sequence[Weights], sizes: Sequence[int] = ()) -> None:
        """`sizes` has each member's number of rows. A lone member needs none."""
        self.members, self._sizes = members, sizes

    def runs(self, x: Tensor, *names: str) -> Iterator[tuple[Tensor, slice, list[Tensor]]]:
        """Each run's rows of `x`, its members, and its named weights."""
        own = [[member[name] for name in names] for member in self.members]
        runs = [list(run) for _, run in groupby(range(len(own)), lambda at: [*map(id, own[at])])]
        spans = [slice(run[0], run[-1] + 1) for run in runs]
        for rows, span in zip(cut(x, [sum(self._sizes[s]) for s in spans]), spans, strict=True):
            yield rows, span, own[span.start]

    def linear(self, name: str, x: Tensor, bias_mask: Tensor | None = None) -> Tensor:
        runs = self.runs(x, f"{name}_weight", f"{name}_bias")
        return concatenate(
            [linear(rows, weight, _masked(bias, bias_mask)) for rows, _, (weight, bias) in runs]
        )

    def norm(self, name: str, x: Tensor) -> Tensor:
        runs = self.runs(x, f"{name}_weight", f"{name}_bias")
        return concatenate(
            [F.layer_norm(rows, x.shape[-1:], gain, bias) for rows, _, (gain, bias) in runs]
        )


class BlockPack(Pack):
    """One product whatever the languages, which suits a GPU.

    Weights that differ are stacked, one for each member. They take rows as (members, rows, width).
    """

    def __init__(self, members: Sequence[Weights], side: str, dtype: torch.dtype) -> None:
        """Its copy of `side`'s weights is made a shape at a time, and in `dtype` but for norms."""
        self._weights: dict[str, Tensor] = {}
        alike: dict[tuple[Any, ...], list[str]] = {}
        names = [name for name in members[0] if name.startswith(side)]
        for name in names:
            stem = name.rpartition("_")[0]  # A weight and its bias go together.
            pair = [each for each in (f"{stem}_weight", f"{stem}_bias") if each in members[0]]
            keys = [[id(member[each]) for each in pair or [name]] for member in members]
            owners, first = tuple(map(keys.index, keys)), members[0][name]
            is_trained = any(member[name].requires_grad for member in members)
            kind = first.dtype if "/norm/" in name else dtype
            alike.setdefault((owners, kind, first.shape, is_trained), []).append(name)
        for (owners, kind, *_), group in alike.items():
            tensors = [members[owner][name] for name in group for owner in sorted(set(owners))]
            self._weights |= zip(group, _Copies.apply(owners, kind, *tensors), strict=True)
        self.blocks = len(members) if any(any(key[0]) for key in alike) else 1

    def linear(self, name: str, x: Tensor, bias_mask: Tensor | None = None) -> Tensor:
        weight, bias = self._weights[f"{name}_weight"], self._weights[f"{name}_bias"]
        x, bias = x.to(weight.dtype), _masked(bias, bias_mask)
        return F.linear(x, weight, bias) if weight.dim() == 2 else torch.baddbmm(bias, x, weight)

    def norm(self, name: str, x: Tensor) -> Tensor:
        gain, bias = self._weights[f"{name}_weight"], self._weights[f"{name}_bias"]
        if gain.dim() == 1:
            return F.layer_norm(x, x.shape[-1:], gain, bias)
        return F.layer_norm(x, x.shape[-1:]) * gain + bias


def _masked(bias: Tensor, mask: Tensor | None) -> Tensor:
    return bias if mask is None else bias * mask


class _Copies(torch.autograd.Function):
    """Weights of one shape, in a few operations, where autograd would take a few for each.

    `owners` has, for each member, the first member with the same weights. `tensors` has those of
    each such owner for one name, then for the next. If there are several owners, a name's copy is
    (members, columns, rows), with one column for a vector.
    """

    @staticmethod
    def forward(
        ctx: Any, owners: tuple[int, ...], dtype: torch.dtype, *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.owners, ctx.dtype, ctx.shape = owners, tensors[0].dtype, tensors[0].shape
        copies = torch.stack(tensors).to(dtype)
        if any(owners):
            places, _ = _ownership(owners, dtype, copies.device)
            count = len(set(owners))
            copies = copies.view(len(tensors) // count, count, ctx.shape[0], -1)
            copies = copies.index_select(1, places).mT
        return copies.unbind()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad = torch.stack(grads)
        if not any(ctx.owners):
            return None, None, *grad.to(ctx.dtype).unbind()
        # A product adds up each owner's in a fixed order, which `index_add` on a GPU does not.
        _, has = _ownership(ctx.owners, grad.dtype, grad.device)
        sums = torch.bmm(has.expand(len(grad), -1, -1), grad.flatten(2))
        sums = sums.view(-1, *grad.shape[2:]).mT
        sums = sums.to(ctx.dtype, copy=True, memory_format=torch.contiguous_format)
        return None, None, *sums.view(-1, *ctx.shape).unbind()


@lru_cache(1024)
def _ownership(
    owners: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each member's owner by rank, and an (owners, members) matrix that has 1 for those."""
    ranks = torch.tensor([sorted(set(owners)).index(owner) for owner in owners])
    return send(ranks, device), send(F.one_hot(ranks).T.to(dtype).contiguous(), device)
