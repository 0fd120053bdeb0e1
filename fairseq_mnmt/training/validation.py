"""The batches of a validation set, and their BLEU."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.store import Bitext, Store
from fairseq_mnmt.data.stream import BatchLimits, bucket
from fairseq_mnmt.data.vocabulary import PAD
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.decoding.options import output_limit
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.evaluation.metrics import bleu_statistics
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch

logger = logging.getLogger(__name__)

# On either side. A line's cost grows with the square of its length, at every validation, and
# translating never gives the model more than half as much at once.
MAX_PIECES = 512


@dataclass(frozen=True)
class ValidationBatch:
    direction: Direction
    bitext: Bitext
    lines: np.ndarray


def find_bitexts(
    store: Store, split: str, wanted: Sequence[Direction], card: ModelCard, zero_shot: bool
) -> dict[Direction, Bitext]:
    """Those of the `wanted` directions that the split has, and perhaps all zero-shot ones."""
    directions = list(wanted)
    if zero_shot:
        every = [Direction(*pair) for pair in permutations(card.languages, 2)]
        directions += [d for d in every if d not in card.supervised and d.target in card.targets]
    bitexts = {direction: store.bitext(split, direction) for direction in directions}
    found = {d: bitext for d, bitext in bitexts.items() if bitext and len(bitext.source)}
    if not found.keys() & set(wanted):
        raise MnmtError(
            f"{store.path} has no '{split}' set for a trained direction. Prepare one with "
            "--validpref. Training can do without it, given --disable-validation."
        )
    if zero_shot and found.keys() <= set(card.supervised):
        reason = (
            f"the '{split}' set has no zero-shot direction; prepare one that is aligned across "
            "languages"
            if len(directions) > len(wanted)
            else "the model has no zero-shot direction"
        )
        warn_ignored(["valid_zero_shot"], reason)
    return found


def first_lines(
    bitexts: dict[Direction, Bitext], lines: int, split: str
) -> dict[Direction, Bitext]:
    """The first `lines` lines of each direction, less those that are too long."""
    kept, left_out = {}, []
    for direction, bitext in bitexts.items():
        rows = np.arange(min(lines, len(bitext.source)))
        fits = np.maximum(*(side.lengths(rows) for side in bitext)) - 1 <= MAX_PIECES
        if not fits.any():
            raise MnmtError(
                f"Each line of the '{split}' set for {direction} has over {MAX_PIECES} pieces, too "
                "many to validate on. Prepare a set of sentences, or give --disable-validation."
            )
        if len(long := rows[~fits] + 1):
            left_out.append(f"{direction} line {listed(long, most=3)}")
        rows = rows[fits]
        sides = (replace(x, starts=x.starts[rows], ends=x.ends[rows]) for x in bitext)
        kept[direction] = Bitext(*sides)
    if left_out:
        logger.warning(
            f"left out of the '{split}' set, for having over {MAX_PIECES} pieces: "
            + listed(left_out, between="; ")
        )
    return kept


def cut(bitexts: dict[Direction, Bitext], limits: BatchLimits) -> list[ValidationBatch]:
    return [
        ValidationBatch(direction, bitext, batch)
        for direction, bitext in bitexts.items()
        for batch in bucket(bitext, np.arange(len(bitext.source)), limits)
    ]


def greedy_bleu_statistics(network: Network, batch: Batch) -> list[float]:
    """Translate the batch, and compare the text with its references."""
    segmenter = network.vocabulary.of(batch.direction.target)
    limits = output_limit((batch.source != PAD).sum(dim=1) - 1)
    output = greedy(network.plain(batch.direction), batch.source, segmenter.banned, limits)
    hypotheses = [segmenter.decode(ids) for ids in output.tolist()]
    references = [segmenter.decode(ids) for ids in batch.target.tolist()]
    return bleu_statistics(hypotheses, references, batch.direction.target).sum(axis=0).tolist()
