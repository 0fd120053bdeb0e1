"""Updates run in this process, and the rate of arithmetic that they are held against."""

import time
from collections.abc import Callable
from functools import cache

import torch

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import SIZES
from fairseq_mnmt.training.batch import Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.muon import Muon
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.update import Updater

_MINI_BATCHES = 8  # in an update
_TIMED_TOKENS = {"cuda": 4096, "cpu": 128}  # in a mini-batch
_SQUARE = {"cuda": 8192, "cpu": 2048}  # the side of the matrices whose product sets the rate
_SECONDS = 2


def gradient(store: Store, arch: str, device: torch.device | str) -> torch.Tensor:
    """Of a seeded model's first update. Dropout is off, since each device draws it otherwise."""
    network, feed = _start(store, arch, torch.device(device), 256, model_size="tiny", dropout=0.0)
    Updater(network, Loss(0.1)).update(next(feed), step=lambda: None)
    return torch.cat([p.grad.flatten().cpu() for p in network.parameters() if p.grad is not None])


def tokens_a_second(
    store: Store, arch: str, size: str, device: torch.device, precision: str
) -> float:
    """Target tokens, in whole updates as `fairseq-train` makes them."""
    network, feed = _start(store, arch, device, _TIMED_TOKENS[device.type], model_size=size)
    updater = Updater(network, Loss(0.1), precision)
    optimizer = Muon(network.parameters(), 0.001, 0.9, (0.9, 0.98), 0.0)

    def update() -> int:
        outcome = updater.update(next(feed), optimizer.step)
        feed.read_ahead()
        return sum(tally.ntokens for tally in outcome.read().tallies)

    return _rate(update)


@cache
def matrix_multiply_rate(device: torch.device, dtype: torch.dtype) -> float:
    """The best of a few products, in operations a second."""
    side, best = _SQUARE[device.type], float("inf")
    square = torch.randn(side, side, device=device, dtype=dtype)
    for _ in range(10):
        start = time.perf_counter()
        (square @ square)[0, 0].item()  # which waits for the device
        best = min(best, time.perf_counter() - start)
    return 2 * side**3 / best


def operations_per_token(size: str, pieces: int) -> int:
    """Six for each weight that a source and a target token meet: two forward, four backward."""
    width, feed_forward, layers, _ = SIZES[size]
    return 6 * (layers * (12 * width**2 + 4 * width * feed_forward) + width * pieces)


def _start(
    store: Store, arch: str, device: torch.device, tokens: int, **options: object
) -> tuple[Network, Feed]:
    torch.manual_seed(1)
    network = Network(arch, options, store.vocabulary, store.languages).to(device)
    stream = BatchStream(Mixture(store, MixtureOptions(), 0), BatchLimits(tokens, None), seed=1)
    return network, Feed(stream, _MINI_BATCHES, Objectives().prepare, network.device)


def _rate(work: Callable[[], int]) -> float:
    """What `work` counts in a second, once two calls have warmed it up."""
    work(), work()
    done, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < _SECONDS:
        done += work()
    return done / seconds
