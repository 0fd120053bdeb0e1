"""Telling a run that has diverged from one that is learning, or is in a spike that will pass.

All losses here are in bits a piece, without label smoothing.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from fairseq_mnmt.data.mixture import Mixture
from fairseq_mnmt.data.stream import BatchLimits, bucket
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import BITS, Loss
from fairseq_mnmt.training.update import Figures
from fairseq_mnmt.training.workers import Workers

logger = logging.getLogger(__name__)

GRACE = 100  # updates that a spike may last
_MARGIN = 1.0  # by which a run that has hardly moved may be worse than its start
_SHARES, _LINES_A_SHARE = 16, 4


@dataclass
class Health:
    """What a run's losses have been. A checkpoint holds it, so resuming changes no verdict."""

    uniform: float  # the loss of a guess that gives every piece the same chance
    start: float  # the probe's, before the first update
    lowest: float  # of the start and of any update since
    bad_updates: int = 0  # in a row
    is_suspect: bool = False  # The probe has found the weights bad, and not good since.

    @property
    def limit(self) -> float:
        """Weights with a higher loss are bad.

        A uniform guess alone will not do: random weights are worse than that, and a trained model
        can be far worse in a new language. Nor will the start, since a high rate first overshoots.
        """
        return max(self.uniform, self.start + _MARGIN, 2 * self.lowest)

    def accepts(self, probed: float) -> bool:
        """Whether weights with this loss on the probe may be validated and saved."""
        self.is_suspect = not probed <= self.limit
        return not self.is_suspect

    def survives(self, loss: float, probe: Callable[[], float]) -> bool:
        """Note an update's loss. It may be of one odd direction, so the probe has the last word."""
        self.lowest = min(self.lowest, loss)
        is_good = loss <= self.limit and (not self.is_suspect or self.accepts(probe()))
        self.bad_updates = 0 if is_good else self.bad_updates + 1
        if self.bad_updates < GRACE:
            return True
        self.bad_updates = 0
        return self.accepts(probe())


class Guard:
    """Keeps bad weights out of checkpoints. All workers make the same calls.

    It judges them on a few fixed training lines, the probe: an update's own loss is of the weights
    before it, and a validation set's, if there is one, also rises when a model merely overfits.
    """

    def __init__(
        self, network: Network, mixture: Mixture, limits: BatchLimits, workers: Workers
    ) -> None:
        self._network, self._workers, self._probe = network, workers, _probe(mixture, limits)
        self.health = Health(-math.inf, -math.inf, -math.inf)  # so that `begin` replaces it
        self._probed: float | None = None  # the loss of the present weights
        self._updates, self.way_out = 0, "No checkpoint was saved. Try a lower --lr."

    def begin(self, updates: int, checkpoint: Path | None) -> None:
        """Measure the weights that the run starts or resumes with."""
        self._updates, loss, vocabulary = updates, self._loss(), self._network.vocabulary
        if checkpoint:
            self.note_checkpoint(checkpoint)
        # Saved weights were within their limit. If they no longer are, the text is another.
        if not loss <= self.health.limit:
            uniform = math.log2(max(len(vocabulary.of(code)) for code in self._network.languages))
            self.health = Health(uniform, start=loss, lowest=loss)
            if loss > 2 * uniform:
                self.warn(
                    f"at the start, {self._finding()}. Unless this text is new to these weights, "
                    "they come from a run that had diverged."
                )

    def note_checkpoint(self, path: Path) -> None:
        """The run has started from these weights, or has saved them."""
        when = f"of update {self._updates:,}" if self._updates else "where it began"
        last = f"The last good checkpoint is {path}, {when}."
        self.way_out = f"{last} Go on from it with a lower --lr."

    def check_update(self, figures: Figures) -> None:
        self._updates, self._probed = self._updates + 1, None
        if not math.isfinite(figures.norm):
            raise self.diverged("the gradients are not finite")
        nats, tokens = np.sum([(x.nll_loss, x.ntokens) for x in figures.tallies], axis=0).tolist()
        if not self.health.survives(BITS * nats / tokens, self._loss):
            raise self.diverged(f"{self._finding()}, and has not recovered in {GRACE} updates")

    def allows_saving(self, is_last_chance: bool = False) -> bool:
        """The same goes for validating, since a score counts towards the best and --patience."""
        if self.health.accepts(self._loss()):
            return True
        if is_last_chance:
            raise self.diverged(self._finding())
        self.warn(f"update {self._updates:,} is neither validated nor saved: {self._finding()}")
        return False

    def diverged(self, cause: str) -> MnmtError:
        return MnmtError(f"Training diverged by update {self._updates:,}: {cause}. {self.way_out}")

    def warn(self, message: str) -> None:
        if self._workers.rank == 0:
            logger.warning(message)

    def _finding(self) -> str:
        if not math.isfinite(loss := self._loss()):
            return "the loss is not finite"
        return f"the loss is {loss:.1f} bits, where a uniform guess has {self.health.uniform:.1f}"

    @torch.no_grad()
    def _loss(self) -> float:
        """Infinite if any weight is not finite, whichever direction it serves."""
        if self._probed is None:
            network, loss = self._network, math.inf
            if torch.stack([p.sum() for p in network.parameters()]).isfinite().all():
                nats = sum(Loss(0.0)(network, [x.to(network.device)])[0] for x in self._probe)
                loss = BITS * float(nats) / sum(batch.tokens for batch in self._probe)
            # The first worker's, lest another kind of processor round to another verdict.
            self._probed = self._workers.gather(loss)[0]
        return self._probed


def _probe(mixture: Mixture, limits: BatchLimits) -> list[Batch]:
    """A supervised direction for each equal share of the chances: rare ones may well be bad."""
    chances = [(x.direction, p) for x, p in mixture.chances(0).items()]
    chances = [(direction, p) for direction, p in chances if direction in mixture.parallel]
    bounds = np.cumsum([chance for _, chance in chances])
    places = np.searchsorted(bounds, (np.arange(_SHARES) + 0.5) / _SHARES * bounds[-1])
    batches = []
    for direction, shares in Counter(chances[place][0] for place in places).items():
        bitext = mixture.parallel[direction]
        lines = np.linspace(0, len(bitext.source) - 1, shares * _LINES_A_SHARE, dtype=np.int64)
        batches += [Batch.read(direction, bitext, x) for x in bucket(bitext, lines, limits)]
    return batches
