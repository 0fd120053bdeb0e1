"""Prepared data folders of random ids."""

import networks
import numpy as np

from fairseq_mnmt.data.store import PackedBlock, Store, StoreWriter
from fairseq_mnmt.languages import Direction


def packed(*blocks):
    """Each block is a list of lines, and each line has the ids of every language."""
    return [PackedBlock.of([cell for line in block for cell in line]) for block in blocks]


def random_store(folder, pairs, mono=None, weights=None):
    """`pairs` and `mono` give each pair's or language's number of lines."""
    random = np.random.default_rng(0)

    def lines(count, width):
        lengths = random.integers(3, 20, (count, 1)) + random.integers(0, 3, (count, width))
        return [[random.integers(4, networks.PIECES, n).tolist() for n in row] for row in lengths]

    writer, directions = StoreWriter(folder, networks.vocabulary()), []
    for pair, count in pairs.items():
        direction = Direction.parse(pair)
        writer.add_table("train", direction, packed(lines(count, 2)))
        directions += [direction, direction.reverse]
    for language, count in (mono or {}).items():
        writer.add_table("mono", [language], packed(lines(count, 1)))
    writer.finish(directions, {Direction.parse(d): w for d, w in (weights or {}).items()})
    return Store(folder)
