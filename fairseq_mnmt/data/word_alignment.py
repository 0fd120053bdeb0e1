"""Which pieces translate which: IBM model 1 with a prior for the diagonal (Dyer et al. 2013).

It works on pieces, so it needs no spaces between words. eflomal needs a compiler, and so does
sil-thot on Arm Linux; its fast_align also took over twenty times as long as this.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.data.store import Bitext, IdColumn
from fairseq_mnmt.data.vocabulary import EOS, PAD

_ROUNDS = 4
_TENSION = 4.0  # how fast the prior falls away from the diagonal
_UNALIGNED = 0.15  # the prior for a link to EOS, which stands for no piece at all
_LONGEST = 256  # pieces in a line
_MOST_LINES = 100_000
_LEAST_CELLS, _MOST_CELLS, _CELLS_IN_ALL = 500_000, 2**22, 40_000_000
_MAIN_LINKS = 4
_LEAST_COUNT = 0.05


class Links(NamedTuple):
    """Pairs of pieces, and how often each pair is expected to be aligned."""

    source: np.ndarray
    target: np.ndarray
    counts: np.ndarray

    @property
    def reverse(self) -> "Links":
        return Links(self.target, self.source, self.counts)


def align(bitext: Bitext, cells: int, seed: int) -> Links:
    """Align a sample of lines both ways, and average the two.

    A cell is a source position with a target position. Their number sets the time and the memory.
    """
    lines = _sample(bitext, min(cells, _MOST_CELLS), seed)
    if not len(lines):
        return Links(lines, lines, np.zeros(0))
    (source, source_places), (target, target_places) = (_tokens(side, lines) for side in bitext)
    in_source, in_target = _cells(*(side.lengths(lines) for side in bitext))

    # With each pair of pieces' cells side by side, a sum over them needs no scattering. A cell's
    # number rides in the low bits, since numpy sorts several times faster than it argsorts.
    base, bits = int(target.max()) + 1, len(in_source).bit_length()
    keys = source[in_source] * base + target[in_target]
    keys = np.sort(keys << bits | np.arange(len(keys)))
    order, keys = keys & (2**bits - 1), keys >> bits
    in_source, in_target = in_source[order], in_target[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    pieces = np.divmod(keys[starts], base)
    is_unaligned = (pieces[0] == EOS) | (pieces[1] == EOS)

    sizes = np.diff(starts, append=len(keys))
    prior = np.exp(-_TENSION * np.abs(source_places[in_source] - target_places[in_target]))
    prior[is_unaligned.repeat(sizes)] = _UNALIGNED

    def expected_counts(given: np.ndarray, explained: np.ndarray) -> np.ndarray:
        chances = np.ones(len(starts), np.float32)
        for _ in range(_ROUNDS):
            weights = chances.repeat(sizes) * prior
            weights /= np.bincount(explained, weights).astype(np.float32)[explained]
            counts = np.add.reduceat(weights, starts)
            chances = (counts / np.bincount(given, counts)[given]).astype(np.float32)
        return counts

    counts = (expected_counts(pieces[0], in_target) + expected_counts(pieces[1], in_source)) / 2
    kept = ~is_unaligned & (counts >= _LEAST_COUNT)
    return Links(pieces[0][kept], pieces[1][kept], counts[kept])


def cells_for_each(pairs: int) -> int:
    """So that aligning so many pairs takes seconds."""
    return max(_CELLS_IN_ALL // pairs, _LEAST_CELLS)


def main_links(found: Sequence[Links], most: int = _MAIN_LINKS) -> Links:
    """Add up the links, and keep each source piece's `most` strongest, sorted by that piece."""
    source, target, counts = map(np.concatenate, zip(*found, strict=True))
    base = int(target.max(initial=0)) + 1
    keys, places = np.unique(source * base + target, return_inverse=True)
    counts, (source, target) = np.bincount(places, counts), np.divmod(keys, base)
    order = np.lexsort((-counts, source))
    main = order[np.arange(len(order)) - np.searchsorted(source, source) < most]
    return Links(source[main], target[main], counts[main])


def _sample(bitext: Bitext, cells: int, seed: int) -> np.ndarray:
    count = len(bitext.source)
    lines = np.random.default_rng(seed).choice(count, min(count, _MOST_LINES), replace=False)
    source, target = (side.lengths(lines) for side in bitext)
    fits = np.maximum(source, target) <= _LONGEST
    return np.sort(lines[fits & (np.cumsum(source * target * fits) <= cells)])


def _tokens(column: IdColumn, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lines' ids end to end, and each one's place in its line, from 0 to 1."""
    ids = column.padded(lines)
    line, position = np.nonzero(ids != PAD)
    return ids[line, position], (position / column.lengths(lines)[line]).astype(np.float32)


def _cells(source_lengths: np.ndarray, target_lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the index of its source token and of its target token."""
    widths = target_lengths.repeat(source_lengths)  # for each source token
    first_targets = (np.cumsum(target_lengths) - target_lengths).repeat(source_lengths)
    return _spans(first_targets, widths)


def _spans(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each index in each span, the span's number and that index."""
    spans = np.arange(len(sizes)).repeat(sizes)
    shifts = starts - (np.cumsum(sizes) - sizes)
    return spans, np.arange(len(spans)) + shifts.repeat(sizes)
