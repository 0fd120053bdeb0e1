"""Which pieces translate which: IBM model 1 with a prior for the diagonal (Dyer et al. 2013).

It works on pieces, so it needs no spaces between words. eflomal needs a compiler, and so does
sil-thot on Arm Linux; its fast_align also took over twenty times as long as this.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import regex

from fairseq_mnmt.data.store import Bitext, IdColumn
from fairseq_mnmt.data.vocabulary import EOS, PAD, SPECIAL_PIECES

_ROUNDS = 4
_TENSION = 4.0  # how fast the prior falls away from the diagonal
_UNALIGNED = 0.15  # the prior for a link to EOS, which stands for no piece at all
_LONGEST = 256  # pieces in a line
_MOST_LINES = 100_000
_LEAST_CELLS, MOST_CELLS, _CELLS_IN_ALL = 500_000, 2**22, 40_000_000
_MAIN_LINKS = 4
_LEAST_COUNT = 0.05

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Line_Break=SA}\p{Tibetan}]"
# Practical spellings write sounds with apostrophes and the plus sign, anywhere in a word.
IN_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d'’´`+]--{UNSPACED}]"
# Initials and punctuation marks are words too, and so is each character of an unspaced script.
WORD = regex.compile(rf"(?V1)(?:\p{{Lu}}\.){{2,}}|{IN_WORD}+|\.+|(?=\S)\X")


class Links(NamedTuple):
    """Pairs of pieces, and how often each pair is expected to be aligned."""

    source: np.ndarray
    target: np.ndarray
    counts: np.ndarray

    @property
    def reverse(self) -> "Links":
        return Links(self.target, self.source, self.counts)


class Alignment:
    """The cells of some lines. A cell is a source token with a target token of the same line.

    Their number sets the time and the memory. Where there are two of a thing, the source's is
    first. Tokens are numbered through all the lines, and each line ends with EOS.
    """

    def __init__(self, bitext: Bitext, lines: np.ndarray) -> None:
        (source, source_places), (target, target_places) = (_tokens(x, lines) for x in bitext)
        in_source, in_target = _cells(*(side.lengths(lines) for side in bitext))

        # With each pair of pieces' cells side by side, a sum over them needs no scattering. A
        # cell's number rides in the low bits, since numpy sorts much faster than it argsorts.
        base, bits = int(target.max()) + 1, len(in_source).bit_length()
        keys = source[in_source] * base + target[in_target]
        keys = np.sort(keys << bits | np.arange(len(keys)))
        order, keys = keys & (2**bits - 1), keys >> bits
        self.ids = source, target  # of each token
        self.tokens = in_source, in_target = in_source[order], in_target[order]  # of each cell
        self.starts = np.flatnonzero(np.diff(keys, prepend=-1))  # each pair of pieces' first cell
        self.sizes = np.diff(self.starts, append=len(keys))
        self.pieces = np.divmod(keys[self.starts], base)
        self.is_unaligned = (self.pieces[0] == EOS) | (self.pieces[1] == EOS)
        self.prior = np.exp(-_TENSION * np.abs(source_places[in_source] - target_places[in_target]))
        self.prior[self.is_unaligned.repeat(self.sizes)] = _UNALIGNED

    def shares(self, side: int, smoothing: float = 0.0) -> np.ndarray:
        """For each cell, the chance that its token on this side gave its other token.

        `smoothing` keeps a rare piece from claiming all the rest of its lines (Moore 2004).
        """
        given, explained = self.pieces[side], self.tokens[1 - side]
        chances = np.ones(len(self.starts), np.float32)
        for _ in range(_ROUNDS):
            weights = chances.repeat(self.sizes) * self.prior
            weights /= np.bincount(explained, weights).astype(np.float32)[explained]
            counts = self.counts(weights)
            chances = (counts / (np.bincount(given, counts) + smoothing)[given]).astype(np.float32)
        return weights

    def counts(self, shares: np.ndarray) -> np.ndarray:
        """The sum for each pair of pieces."""
        return np.add.reduceat(shares, self.starts)


def align(bitext: Bitext, cells: int, seed: int) -> Links:
    """Align a sample of lines that has so many cells both ways, and average the two."""
    lines = sample_lines(bitext, min(cells, MOST_CELLS), seed)
    if not len(lines):
        return Links(lines, lines, np.zeros(0))
    found = Alignment(bitext, lines)
    counts = (found.counts(found.shares(0)) + found.counts(found.shares(1))) / 2
    kept = ~found.is_unaligned & (counts >= _LEAST_COUNT)
    return Links(found.pieces[0][kept], found.pieces[1][kept], counts[kept])


def numbered(lines: Iterable[Iterable[str]]) -> tuple[IdColumn, list[str]]:
    """Lines of words as a column to align, and the word that each id stands for."""
    ids = defaultdict[str, int](count(len(SPECIAL_PIECES)).__next__)
    return IdColumn.of([list(map(ids.__getitem__, x)) for x in lines]), [*SPECIAL_PIECES, *ids]


def in_parts(bitext: Bitext, cells: int) -> list[np.ndarray]:
    """All the lines, in even parts of at most about so many cells."""
    lines = np.arange(len(bitext.source))
    total = np.cumsum(bitext.source.lengths(lines) * bitext.target.lengths(lines))
    if not len(lines):
        return []
    parts = (total - 1) * math.ceil(total[-1] / cells) // total[-1]
    return np.split(lines, np.flatnonzero(np.diff(parts)) + 1)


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


def sample_lines(bitext: Bitext, cells: int, seed: int) -> np.ndarray:
    total = len(bitext.source)
    lines = np.random.default_rng(seed).choice(total, min(total, _MOST_LINES), replace=False)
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
