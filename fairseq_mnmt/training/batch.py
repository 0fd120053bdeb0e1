"""A mini-batch as tensors, and how a draw from the stream becomes one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fairseq_mnmt.data.plan import Kind
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.stream import Draw
from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import PlainModel

# Noise moves a piece by less than this many places (Lample et al. 2018).
_SHUFFLE_REACH = 3


@dataclass(frozen=True)
class Batch:
    """Both sides are (sentences, length) ids, closed by EOS and padded on the right."""

    direction: Direction
    source: Tensor
    target: Tensor
    # If the model made `target`: the features with which it did, which are learned in its place.
    teacher_features: Tensor | None = None

    @classmethod
    def read(
        cls, direction: Direction, bitext: Bitext, lines: np.ndarray, device: torch.device
    ) -> "Batch":
        source, target = (torch.from_numpy(side.padded(lines)).to(device) for side in bitext)
        return cls(direction, source, target)


def make_batch(draw: Draw, network: Network, noise: float) -> Batch:
    """Read a draw, and add its noise or its synthetic side. Noise follows torch's seed."""
    lesson = draw.lesson
    batch = Batch.read(lesson.direction, lesson.bitext, draw.lines, network.device)
    if lesson.kind == Kind.AUTOENCODING and noise:
        return Batch(lesson.direction, add_noise(batch.source, noise), batch.target)
    return _synthesise(batch, lesson.kind, lesson.teacher, network) if lesson.teacher else batch


def _synthesise(real: Batch, kind: Kind, taught_by: Direction, network: Network) -> Batch:
    """Put a translation in place of the real batch's source (back) or target (forward)."""
    with torch.no_grad():
        teacher = network.plain(taught_by)
        banned = network.vocabulary.of(taught_by.target).banned
        if kind == Kind.BACK:
            made, _, target = _translate(teacher, banned, real.source, real.target)
            batch = Batch(real.direction, made, target)
        else:
            # Taught the greedy text itself, the model would sharpen its own mistakes without end.
            made, pivot, source = _translate(teacher, banned, real.target, real.source)
            features = teacher.features(made, teacher.encode(pivot))
            batch = Batch(real.direction, source, made, features)
    # Some releases of torch would train on those casts of the weights, which pass on no gradient.
    torch.clear_autocast_cache()
    return batch


def add_noise(ids: Tensor, rate: float) -> Tensor:
    """Drop each piece with chance `rate`, and shuffle the rest a little."""
    length = ids.size(1)
    chance, jitter = torch.rand(2, *ids.shape, device=ids.device)
    ids = ids.masked_fill((chance < rate) & (ids != EOS), PAD)
    places = torch.arange(length, device=ids.device) + jitter * _SHUFFLE_REACH
    places = places.masked_fill(ids == EOS, length + _SHUFFLE_REACH).masked_fill(
        ids == PAD, torch.inf
    )
    return _trimmed(ids.gather(1, places.argsort(dim=1, stable=True)))


def _translate(
    teacher: PlainModel, banned: Sequence[int], text: Tensor, twin: Tensor
) -> list[Tensor]:
    """The translation of `text`, `text` and `twin`, less the lines whose translation ran away.

    A young model often repeats a word without end. Trained on that, it does so ever more often.
    """
    limits = torch.maximum(_lengths(text), _lengths(twin)) * 3 // 2 + 2
    made = greedy(teacher, text, banned, limits)
    ended = _lengths(made) <= limits
    ended[0] |= not ended.any()  # A batch cannot be empty.
    return [_trimmed(side[ended]) for side in (made, text, twin)]


def _lengths(ids: Tensor) -> Tensor:
    return (ids != PAD).sum(dim=1)


def _trimmed(ids: Tensor) -> Tensor:
    return ids[:, : int(_lengths(ids).max())]
