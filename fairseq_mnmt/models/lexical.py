"""`--lexical-init`: pieces that translate each other start with like embeddings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.word_alignment import Links, align, cells_for_each, main_links
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones.transformer import Transformer
from fairseq_mnmt.models.bank import split_key
from fairseq_mnmt.models.network import Network

_SHARE = 0.9  # of an embedding's variance, which comes from its translations
# Against the usual start. With full-size embeddings, the decoder would first repeat its input.
_EMBEDDING_SCALE, _ENCODER_SCALE = 0.4, 0.3
_ENOUGH_LINES = 20_000  # More would not be aligned anyway.


@torch.no_grad()
def start_lexically(network: Network, parallel: Mapping[Direction, Bitext], seed: int) -> None:
    """Give the hub's pieces a random meaning, and pass meanings outwards along aligned pairs."""
    tables = list(dict.fromkeys(map(network.embedding, network.languages)))
    starts = dict(zip(tables, accumulate(map(len, tables), initial=0), strict=False))
    shape = (sum(map(len, tables)), network.options.width)
    meanings = F.normalize(torch.randn(shape, generator=torch.Generator().manual_seed(seed)))

    both_ways = {d.reverse: Bitext(*text[::-1]) for d, text in parallel.items()} | dict(parallel)
    rings = _rings({direction: len(text.source) for direction, text in both_ways.items()})
    cells = cells_for_each(sum(map(len, rings)))
    pieces = np.arange(len(meanings))
    held = np.full(len(meanings), 1e-3)  # how often each piece occurs with the meaning that it has
    for ring in rings:
        found = []
        for direction in ring:
            outer, inner, counts = align(both_ways[direction], cells, seed)
            outer_start, inner_start = (starts[network.embedding(code)] for code in direction)
            found.append(Links(outer + outer_start, inner + inner_start, counts))
            held = np.maximum(held, np.bincount(found[-1].target, counts, len(held)))
        meanings = _translated(meanings, [*found, Links(pieces, pieces, held)], len(meanings))
        for links in found:
            held = np.maximum(held, np.bincount(links.source, links.counts, len(held)))

    for table, start in starts.items():
        table.copy_(_blend(table, meanings[start : start + len(table)]))
    if issubclass(network.backbone, Transformer):
        _pass_meanings_on(network)
        added = {network.signal(Direction(x, x)).source_offset for x in network.languages}
        torch._foreach_mul_([*tables, *(x for x in added if x is not None)], _EMBEDDING_SCALE)


def _pass_meanings_on(network: Network) -> None:
    """The encoder starts by changing little, and the decoder by copying what it attends to.

    So from the first update, the likeliest outputs are translations of the source's pieces.
    """
    width = network.options.width
    for name, parameter in network.named_parameters():
        if name.endswith(("cross-attn/kv_weight", "cross-attn/out_weight")):
            parameter[-width:] = torch.eye(width)
        elif split_key(name)[0].startswith("encoder") and name.endswith("/out_weight"):
            parameter.mul_(_ENCODER_SCALE)


@torch.no_grad()
def like_translations(rows: Tensor, known: Tensor, bitext: Bitext) -> Tensor:
    """A new language's `rows`, moved towards the `known` rows of their translations."""
    meanings = _translated(known, [align(bitext, cells_for_each(1), seed=1)], len(rows))
    length = known.norm(dim=1).mean()
    return torch.where(meanings.any(dim=1, keepdim=True), _blend(rows, length * meanings), rows)


def _translated(rows: Tensor, found: Sequence[Links], pieces: int) -> Tensor:
    """For each source piece, the direction of its main translations' rows, or else zeros."""
    source, target, counts = main_links(found)
    firsts = np.searchsorted(source, np.arange(pieces))
    ids, offsets, weights = map(torch.from_numpy, (target, firsts, counts))
    sums = F.embedding_bag(ids, rows, offsets, mode="sum", per_sample_weights=weights.to(rows))
    return F.normalize(sums)


def _blend(own: Tensor, meanings: Tensor) -> Tensor:
    return (1 - _SHARE) ** 0.5 * own + _SHARE**0.5 * meanings


def _rings(lines: Mapping[Direction, int]) -> list[list[Direction]]:
    """Each language but a hub, with the one that it learns from, by distance from the hub.

    The hub has the most pairs. Pairs with enough text go first, and then those nearest to it.
    Languages that no chain of pairs reaches get a hub of their own.
    """
    pairs = Counter(direction.source for direction in sorted(lines))
    depths: dict[str, int] = {}
    rings: dict[int, list[Direction]] = {}
    while waiting := [code for code in pairs if code not in depths]:
        steps = sorted(d for d in lines if d.source not in depths and d.target in depths)
        if not steps:
            depths[max(waiting, key=pairs.__getitem__)] = 0
            continue
        step = max(steps, key=lambda d: (min(lines[d], _ENOUGH_LINES), -depths[d.target]))
        depths[step.source] = depths[step.target] + 1
        rings.setdefault(depths[step.source], []).append(step)
    return [rings[depth] for depth in sorted(rings)]
