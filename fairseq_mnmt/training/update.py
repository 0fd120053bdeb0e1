"""One update. The host never waits for the device, until it reads the outcome."""

import logging
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training import hardware
from fairseq_mnmt.training.batch import Batch, Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import ReportedValues
from fairseq_mnmt.training.teaching import pool_size, translate_pool
from fairseq_mnmt.training.workers import ALONE, GradientSum, Workers

logger = logging.getLogger(__name__)

# A CPU gains no speed from more. It is also the default size of one mini-batch.
_CPU_TOKENS = 2048
# What a pass keeps for its backward half, for each output of each matrix: float32, and as much
# again for norms, attention and dropout.
_BYTES_PER_OUTPUT = 8
_SHARE_OF_GPU = 0.25
_GPU_TOKENS = 60_000  # Its attention takes no more than 65,535 sentences.


class BatchTally(NamedTuple):
    """What one mini-batch held, and its summed losses in nats, by the names of fairseq's logs."""

    direction: Direction
    nsentences: int
    ntokens: int
    loss: float
    nll_loss: float


class Figures(NamedTuple):
    """What there is to log of an update."""

    norm: float  # of its gradient, before any clipping
    tallies: list[BatchTally]
    reported: dict[str, tuple[float, float]]  # by objectives: each mean, and its weight


@dataclass(frozen=True)
class Outcome:
    """The figures of an update that the device may still be working on."""

    counts: list[tuple[Direction, int, int]]  # for each mini-batch of each worker
    weights: dict[str, float]  # of the reported values
    values: Tensor  # the gradient's norm, each reported sum, and both losses of each mini-batch

    def read(self) -> Figures:
        values = iter(self.values.tolist())
        norm = next(values)
        sums = {key: next(values) for key in self.weights}
        tallies = [BatchTally(*count, next(values), next(values)) for count in self.counts]
        reported = {key: (sums[key] / x, x) for key, x in self.weights.items() if x}
        return Figures(norm, tallies, reported)


class Updater:
    def __init__(
        self,
        network: Network,
        loss: Loss,
        precision: str = "float32",
        pass_tokens: int | None = None,
        clip_norm: float = 0.0,
        workers: Workers = ALONE,
    ) -> None:
        self._network, self._loss, self._workers = network, loss, workers
        self._precision, self._clip_norm = precision, clip_norm
        self._parameters = network.parameters_by_readiness()
        self.pass_tokens = pass_tokens or _default_pass_tokens(network)

    def update(self, batches: Sequence[Batch], step: Callable[[], object]) -> Outcome:
        """Find the gradient of the mean loss over all workers' target tokens, and call `step`."""
        passes, reported = [], ReportedValues(self._network.device)
        randoms = [(batch.random, batch.random.get_state()) for batch in batches if batch.random]
        try:
            for parameter in self._parameters:
                parameter.grad = None
            passes = self._passes(list(map(self._made, batches)))
            counts, losses = self._backpropagate(passes, reported)
        except torch.OutOfMemoryError:
            self._shorten(passes)
        else:
            norm = self._clip()
            step()
            weights, sums = reported.over(self._workers if self._loss.objectives.by_name else ALONE)
            return Outcome(counts, weights, torch.cat([norm[None], sums, losses.flatten()]))
        # Only here has the exception let go of the failed pass's tensors.
        for random, state in randoms:
            random.set_state(state)
        return self.update(batches, step)

    def translate_ahead(self, feed: Feed, max_update: int) -> None:
        """Between two updates, and before the feed reads ahead: refill its pool, if that is due."""
        objectives, done = self._loss.objectives, feed.stream.updates
        if (pool := pool_size(objectives)) > 1 and done % pool == 0:
            draws = feed.upcoming(min(pool, max_update - done))
            with hardware.autocast(self._precision, self._network.device):
                made = translate_pool(draws, objectives, self._network, self.pass_tokens)
            # Every worker gets them all, so that one checkpoint holds what any of them needs.
            feed.translations = dict(ChainMap(*self._workers.gather(made)))

    def _made(self, batch: Batch) -> Batch:
        with hardware.autocast(self._precision, self._network.device):
            return self._loss.objectives.synthesise(batch, self._network)

    def _passes(self, batches: Sequence[Batch]) -> list[list[Batch]]:
        """On a GPU, each may get the rows of the largest, and a copy of the private weights."""
        least = max(self._network.options.width, *(batch.size for batch in batches))
        return cut_into_passes(
            batches, self.pass_tokens, least * (self._network.device.type == "cuda")
        )

    def _backpropagate(
        self, passes: Sequence[Sequence[Batch]], reported: ReportedValues
    ) -> tuple[list[tuple[Direction, int, int]], Tensor]:
        own = [(b.direction, len(b.target), b.tokens) for batches in passes for b in batches]
        counts = [count for theirs in self._workers.gather(own) for count in theirs]
        tokens, losses = sum(tokens for _, _, tokens in counts), []
        for batches in passes:
            if self._network.compiler:  # CUDA graphs may now reuse the last pass's memory.
                torch.compiler.cudagraph_mark_step_begin()
            with hardware.autocast(self._precision, self._network.device):
                total, figures = self._loss(self._network, batches, reported)
            losses.append(figures)
            if batches is passes[-1] and self._workers.count > 1:
                dtype = hardware.sent_as(self._precision, self._network.device)
                with GradientSum(self._workers, self._parameters, total, dtype):
                    if total.requires_grad:
                        (total / tokens).backward()
            elif total.requires_grad:  # With --train-only, a direction may use nothing trained.
                _accumulate(total / tokens, self._parameters)
        return counts, self._workers.gather_on_device(torch.cat(losses))

    def _shorten(self, passes: Sequence[Sequence[Batch]]) -> None:
        """Other workers cannot be called back, so only a lone one tries again."""
        sizes = [sum(batch.size for batch in batches) for batches in passes if len(batches) > 1]
        if not sizes:
            raise MnmtError(
                "The GPU is out of memory. Lower --max-tokens, and raise --update-freq to match."
            ) from None
        self.pass_tokens = max(sizes) // 2
        if self._workers.count > 1:
            raise MnmtError(
                f"The GPU is out of memory. Give --pass-tokens {self.pass_tokens}, or less."
            ) from None
        logger.warning("out of memory, so going on with --pass-tokens %d", self.pass_tokens)

    def _clip(self) -> Tensor:
        """The gradient's norm before clipping."""
        grads = [parameter.grad for parameter in self._parameters if parameter.grad is not None]
        if not grads:
            return torch.zeros((), device=self._network.device)
        if grads[0].device.type == "cpu":  # There, dot products are quicker.
            norm = torch.stack([torch.dot(g.view(-1), g.view(-1)) for g in grads]).sum().sqrt()
        else:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(grads)))
        if self._clip_norm > 0:
            torch._foreach_mul_(grads, (self._clip_norm / norm).clamp(max=1))
        return norm


def _accumulate(loss: Tensor, parameters: Sequence[Tensor]) -> None:
    """`loss.backward()`, which would take an operation for each parameter of each language."""
    grads = torch.autograd.grad(loss, parameters, allow_unused=True)
    found = [(p, grad) for p, grad in zip(parameters, grads, strict=True) if grad is not None]
    # The terms of a sum get the very same tensor, or views of it. Each needs its own.
    taken = {id(grad._base) for _, grad in found}
    sums, terms = [], []
    for parameter, grad in found:
        if parameter.grad is None:
            parameter.grad = (grad.clone() if id(grad) in taken else grad).contiguous()
            taken.add(id(grad))
        else:
            sums.append(parameter.grad)
            terms.append(grad)
    if sums:
        torch._foreach_add_(sums, terms)


def _default_pass_tokens(network: Network) -> int:
    """It goes by all of a GPU's memory and not by what is free, so that runs repeat."""
    if network.device.type != "cuda":
        return _CPU_TOKENS
    outputs = sum(slot.shape[0] for slot in network.scheme.slots if len(slot.shape) == 2)
    memory = torch.cuda.get_device_properties(network.device).total_memory
    return min(int(_SHARE_OF_GPU * memory / (_BYTES_PER_OUTPUT * outputs)), _GPU_TOKENS)


def cut_into_passes(batches: Sequence[Batch], tokens: int, least: int = 0) -> list[list[Batch]]:
    """Each pass has at most this many tokens, or else one mini-batch, which counts as `least`."""
    passes: list[list[Batch]] = []
    # Weights that are not shared go by the target language, or else by the source.
    for batch in sorted(batches, key=lambda batch: batch.direction.reverse):
        if not passes or sum(max(x.size, least) for x in [*passes[-1], batch]) > tokens:
            passes.append([])
        passes[-1].append(batch)
    return passes
