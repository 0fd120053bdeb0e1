"""Telling a run that has diverged from one that is learning, or is in a spike that will pass.

All losses here are in bits a piece, without label smoothing.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fairseq_mnmt.data.mixture import Mixture
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.stream import BatchLimits, bucket
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss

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


class Probe:
    """A few fixed training lines, on which weights are judged.

    An update's own loss is of the weights before it. A validation set is not always there, and its
    loss also rises when a model merely overfits.
    """

    def __init__(self, mixture: Mixture, store: Store, limits: BatchLimits) -> None:
        self._batches: list[Batch] = []
        for direction, shares in Counter(_spread(mixture)).items():
            bitext = store.bitext("train", direction)
            assert bitext is not None
            lines = np.linspace(0, len(bitext.source) - 1, shares * _LINES_A_SHARE, dtype=np.int64)
            self._batches += [
                Batch.read(direction, bitext, x) for x in bucket(bitext, lines, limits)
            ]

    @torch.no_grad()
    def loss(self, network: Network) -> float:
        """Infinite if any weight is not finite, whichever direction it serves."""
        if not torch.stack([p.sum() for p in network.parameters()]).isfinite().all():
            return math.inf
        nats = sum(_nats(network, batch.to(network.device)) for batch in self._batches)
        return float(nats) / math.log(2) / sum(batch.tokens for batch in self._batches)


def uniform_loss(network: Network) -> float:
    return math.log2(max(len(network.vocabulary.of(code)) for code in network.languages))


def _spread(mixture: Mixture) -> Sequence[Direction]:
    """A supervised direction for each equal share of the chances: rare ones may well be bad."""
    supervised = set(mixture.supervised)
    chances = [(x.direction, p) for x, p in mixture.chances(0).items() if x.direction in supervised]
    bounds = np.cumsum([chance for _, chance in chances])
    middles = (np.arange(_SHARES) + 0.5) / _SHARES * bounds[-1]
    return [chances[place][0] for place in np.searchsorted(bounds, middles)]


def _nats(network: Network, batch: Batch) -> torch.Tensor:
    nats, _ = Loss(smoothing=0.0)(network, [batch])
    return nats
