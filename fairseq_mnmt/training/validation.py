"""A validation set: its lines, and each direction's loss and BLEU."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import permutations
from statistics import fmean

import numpy as np
import torch

from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.store import Bitext, Store
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.decoding.options import output_limit
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.evaluation.metrics import bleu_from_statistics, bleu_statistics
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch, lengths
from fairseq_mnmt.training.loss import BITS, Loss

logger = logging.getLogger(__name__)

# On either side. A line's cost grows with the square of its length, at every validation, and
# translating never gives the model more than half as much at once.
MAX_PIECES = 512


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
            "--validpref. Training can do without it, given --hold-out N or --disable-validation."
        )
    if zero_shot and found.keys() <= set(card.supervised):
        reason = "the model has no zero-shot direction"
        if len(directions) > len(wanted):
            reason = f"the '{split}' set has no zero-shot direction; prepare one that is aligned"
            reason += " across languages"
        warn_ignored(["valid_zero_shot"], reason)
    return found


def first_lines(
    bitexts: dict[Direction, Bitext], lines: int, split: str
) -> dict[Direction, Bitext]:
    """The first `lines` lines of each direction, less those that are too long."""
    chosen, left_out = {}, []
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
        chosen[direction] = Bitext(*sides)
    if left_out:
        logger.warning(
            f"left out of the '{split}' set, for having over {MAX_PIECES} pieces: "
            + listed(left_out, between="; ")
        )
    return chosen


@torch.no_grad()
def measure(network: Network, loss: Loss, batch: Batch) -> list[float]:
    """What adds up over batches: both losses, the tokens, and the statistics of greedy BLEU."""
    _, (losses,) = loss(network, [batch])
    segmenter = network.vocabulary.of(batch.direction.target)
    limits = output_limit(lengths(batch.source) - 1)
    output = greedy(network.plain(batch.direction), batch.source, segmenter.banned, limits)
    texts = ([segmenter.decode(ids) for ids in side.tolist()] for side in (output, batch.target))
    bleu = bleu_statistics(next(texts), next(texts), batch.direction.target).sum(axis=0)
    return [*losses.tolist(), batch.tokens, *bleu]


def score_names(directions: Collection[Direction], supervised: Collection[Direction]) -> list[str]:
    names = ["loss", "nll_loss", "bleu"] + ["bleu_zero_shot"] * bool({*directions} - {*supervised})
    return names + [f"{name}_{each}" for name in ("loss", "bleu") for each in sorted(directions)]


def scores_of(
    measured: Iterable[tuple[Direction, Sequence[float]]], supervised: Collection[Direction]
) -> dict[str, float]:
    """Means over the supervised directions, the zero-shot mean, and then each direction's own."""
    sums: dict[Direction, np.ndarray] = {}
    for direction, row in sorted(measured, key=lambda each: each[0]):
        sums[direction] = sums.get(direction, 0.0) + np.array(row)
    loss, nll = ({d: BITS * row[place] / row[2] for d, row in sums.items()} for place in (0, 1))
    bleu = {d: bleu_from_statistics(row[3:].tolist()) for d, row in sums.items()}
    trained, kinds = sums.keys() & set(supervised), {"loss": loss, "nll_loss": nll, "bleu": bleu}
    scores = {name: fmean(each[d] for d in trained) for name, each in kinds.items()}
    if zero_shot := sums.keys() - trained:
        scores["bleu_zero_shot"] = fmean(bleu[d] for d in zero_shot)
    scores |= {f"{name}_{d}": x for name in ("loss", "bleu") for d, x in kinds[name].items()}
    return {name: round(float(score), 3) for name, score in scores.items()}
