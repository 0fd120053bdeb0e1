"""The remedies for zero-shot translation that need no teacher.

A seed's mini-batches depend on the order in which the objectives are defined.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones.base import Memory
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import encode_together, memories
from fairseq_mnmt.training.batch import Batch, Prediction, trimmed
from fairseq_mnmt.training.objectives import Objective, Reporter

_ALIGNMENT_TEMPERATURE = 0.1  # the paper's
_SHUFFLE_REACH = 3  # Noise moves a piece by less than this many places (Lample et al. 2018).


@dataclass
class EncoderAlignment(Objective, name="alignment"):
    """Pulls a sentence and its translation together in the encoder (Pan et al. 2021)."""

    align_encoder: float = flag(0.0, "weight of a loss that encodes translations alike", least=0)

    def loss(
        self, network: Network, predictions: Sequence[Prediction], report: Reporter
    ) -> Tensor | None:
        pairs = [x for x in predictions if x.batch.direction.source != x.batch.direction.target]
        if not pairs:
            return None
        batches = [each.given for each in pairs]
        # The same target language, so that only the language of the input differs.
        directions = [Direction(b.direction.target, b.direction.target) for b in batches]
        models = network.plains(directions, [batch.random for batch in batches])
        twins = memories(encode_together(models, [batch.target for batch in batches]))
        terms = []
        for each, twin in zip(pairs, twins, strict=True):
            loss = _contrastive_loss(each.memory, twin)
            report("loss", loss, each.batch.tokens)
            terms.append(self.align_encoder * each.batch.tokens * loss)
        return torch.stack(terms).sum()


def _contrastive_loss(*sides: Memory) -> Tensor:
    """The mean loss of finding each sentence's translation among the batch's, by cosine."""
    one, other = (F.normalize(x.states.masked_fill(x.padding[:, :, None], 0).sum(1)) for x in sides)
    right = torch.arange(len(one), device=one.device)
    return F.cross_entropy(one @ other.T / _ALIGNMENT_TEMPERATURE, right)


@dataclass
class Autoencoding(Objective, name="auto-encoding"):
    """Rebuilding a sentence from itself teaches a model to heed the target language."""

    autoencode: float = flag(
        0.0, "share of mini-batches that rebuild a sentence from itself", least=0, below=1
    )
    autoencode_noise: float = flag(
        0.0, "share of those inputs' pieces to drop; also shuffles them", least=0, below=1
    )
    autoencode_end: float = flag(
        1.0, "the fraction of --max-update at which auto-encoding ends", above=0, most=1
    )

    def check(self, max_update: int) -> None:
        if self.is_on and not self.autoencode:
            raise MnmtError(f"{spell(next(iter(self._changed_flags())))} needs --autoencode SHARE.")
        if self.autoencode_end < 1 and not max_update:
            raise MnmtError("--autoencode-end is a fraction of --max-update, so give that too.")

    def supplement(self, mixture: Mixture) -> Supplement:
        texts = mixture.monolingual().items()
        lessons = [Lesson(Direction(code, code), Bitext(text, text)) for code, text in texts]
        return Supplement(lessons, self.autoencode, end=self.autoencode_end)

    def prepare(self, batch: Batch) -> Batch:
        rate = self.autoencode_noise
        return replace(batch, source=add_noise(batch.source, rate, batch.random)) if rate else batch


def add_noise(ids: Tensor, rate: float, random: torch.Generator | None = None) -> Tensor:
    """Drop each piece with chance `rate`, and shuffle the rest a little."""
    length, (chance, jitter) = ids.size(1), torch.rand(2, *ids.shape, generator=random)
    ids = ids.masked_fill((chance < rate) & (ids != EOS), PAD)
    places = torch.arange(length) + jitter * _SHUFFLE_REACH
    places[ids == EOS], places[ids == PAD] = length + _SHUFFLE_REACH, torch.inf
    return trimmed(ids.gather(1, places.argsort(dim=1, stable=True)))


def allow_seen_outputs(network: Network, mixture: Mixture, languages: Collection[str]) -> None:
    """For --restrict-output: add the pieces of the mixture's target text to these languages'.

    To keep start-up short it reads 200,000 lines of a corpus. A rarer piece is trained as unknown.
    """
    for lesson in mixture.lessons:
        has_real_target = not lesson.teacher or lesson.teacher.target == lesson.direction.source
        if has_real_target and lesson.direction.target in languages:
            text = lesson.bitext.target
            lines = np.arange(0, len(text), -(-len(text) // 200_000))
            for block in np.array_split(lines, -(-len(lines) // 5_000)):
                ids = np.bincount(text.padded(block).ravel()).nonzero()[0]
                network.allow_outputs(lesson.direction.target, torch.from_numpy(ids))
