"""Which pieces a language's softmax covers under `--restrict-output`."""

from collections.abc import Collection

import numpy as np
import torch

from fairseq_mnmt.data.mixture import Mixture
from fairseq_mnmt.data.store import IdColumn
from fairseq_mnmt.models.network import Network

# Of a larger corpus only this many evenly spaced lines are read, to keep start-up short. A piece
# too rare to occur in them is trained as unknown.
_LINES_READ = 200_000
_LINES_AT_A_TIME = 5_000


def allow_seen_outputs(network: Network, mixture: Mixture, languages: Collection[str]) -> None:
    """Add the pieces of the mixture's target text to those that these languages already have."""
    for lesson in mixture.lessons:
        if lesson.teacher is None and lesson.direction.target in languages:
            ids = torch.from_numpy(_pieces_in(lesson.bitext.target))
            network.allow_outputs(lesson.direction.target, ids)


def _pieces_in(column: IdColumn) -> np.ndarray:
    lines = np.arange(0, len(column), -(-len(column) // _LINES_READ))
    blocks = np.array_split(lines, -(-len(lines) // _LINES_AT_A_TIME))
    found = [np.bincount(column.padded(block).ravel()).nonzero()[0] for block in blocks]
    return np.unique(np.concatenate(found))
