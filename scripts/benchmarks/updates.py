"""Updates run in this process, and the rate of arithmetic that they are held against."""

import time
from collections.abc import Iterator
from functools import cache

import torch

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import SIZES
from fairseq_mnmt.models.products import by_onednn, suits_onednn
from fairseq_mnmt.training.batch import Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.update import Updater

_MINI_BATCHES = 8  # in an update
_TOKENS = 128  # in a mini-batch
_UPDATES = 4  # Later ones have other shapes, and reuse what the first have compiled.
_SQUARE = {"cuda": 8192, "cpu": 2048}  # the side of the matrices whose product sets the rate


def first_updates(
    store: Store, arch: str, device: str, precision: str
) -> Iterator[tuple[float, dict[str, torch.Tensor]]]:
    """Each one's loss and gradients, for a seeded model whose weights stay as they are."""
    torch.manual_seed(1)
    options = {"model_size": "tiny", "rotary": True, "dropout": 0.1}
    network = Network(arch, options, store.vocabulary, store.languages).to(device)
    stream = BatchStream(Mixture(store, MixtureOptions(), 0), BatchLimits(_TOKENS, None), seed=1)
    feed = Feed(stream, _MINI_BATCHES, Objectives().prepare)
    updater = Updater(network, Loss(0.1), precision)
    for _ in range(_UPDATES):
        tallies = updater.update(next(feed), step=lambda: None).read().tallies
        gradients = {
            name: torch.zeros(x.shape) if x.grad is None else x.grad.to("cpu", copy=True)
            for name, x in network.named_parameters()
        }
        yield sum(tally.loss for tally in tallies), gradients


@cache
def matrix_multiply_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best of a few products, in operations a second."""
    side, best = _SQUARE[device.type], float("inf")
    square = torch.randn(side, side, device=device, dtype=dtype)
    multiply = by_onednn if suits_onednn(square) else torch.mm
    for _ in range(10):
        start = time.perf_counter()
        multiply(square, square)[0, 0].item()  # which waits for the device
        best = min(best, time.perf_counter() - start)
    return 2 * side**3 / best


def operations_per_token(size: str, pieces: int) -> int:
    """Six for each weight that a source and a target token meet: two forward, four backward."""
    width, feed_forward, layers, _ = SIZES[size]
    return 6 * (layers * (12 * width**2 + 4 * width * feed_forward) + width * pieces)
