"""How a teacher makes one side of a mini-batch. `lessons.py` says which lessons there are."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.data.stream import Draw
from fairseq_mnmt.data.vocabulary import BOS, PAD
from fairseq_mnmt.decoding.options import output_limit
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch, lengths, read_draw, trimmed
from fairseq_mnmt.training.objectives import NothingToTeachError, Objective, Objectives
from fairseq_mnmt.training.teachers import Teacher, own_translation

_MOST_POOLED = 1000  # updates
_PASSES_AT_ONCE = 4  # Decoding keeps no activations, so it has room for more tokens than training.


@dataclass
class Teaching(Objective, ABC):
    """A subclass says which lessons there are, and who teaches them."""

    share_flag: ClassVar[str]
    lacks: ClassVar[str]  # what data lacks if it gives no lesson
    ask = cast(Teacher | None, None)  # None is the model itself. With a type, it would be a flag.

    @property
    def share(self) -> float:
        return getattr(self, self.share_flag)

    @property
    def is_on(self) -> bool:
        return bool(self.share)

    @property
    def span(self) -> tuple[float, float]:
        """The fractions of the run at which it starts and ends."""
        return 0.0, getattr(self, f"{self.share_flag}_end", 1.0)

    @property
    def marks(self) -> bool:
        """Whether the sources that it makes start with a piece that no text has."""
        return False

    def _changed_flags(self) -> dict[str, Any]:
        return {self.share_flag: self.share} | super()._changed_flags()

    def supplement(self, mixture: Mixture) -> Supplement:
        if not (lessons := self.lessons(mixture)):
            raise NothingToTeachError(f"{spell(self.share_flag)} has no {self.lacks} in this data.")
        return Supplement(lessons, self.share, *self.span)

    @abstractmethod
    def lessons(self, mixture: Mixture) -> list[Lesson]: ...

    def prepare(self, batch: Batch) -> Batch:
        if not self.ask:
            return batch
        job = Job.of(batch)
        return self._taught(batch, job, self.ask(job.text, job.way, batch.random))

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        if self.ask:
            return batch
        job, made = Job.of(batch), batch.translation
        made = own_translation(network, *job) if made is None else made.to(job.text)
        return self._taught(batch, job, made, network)

    def _keeps(self, batch: Batch, job: "Job", made: Tensor) -> Tensor:
        """The lines whose translation did not run away.

        A young model often repeats a word without end. Trained on that, it does so ever more often.
        """
        return lengths(made) <= job.limits

    def _taught(
        self, batch: Batch, job: "Job", made: Tensor, network: Network | None = None
    ) -> Batch:
        """With `made` as one side."""
        kept = self._keeps(batch, job, made)
        kept[0] |= not kept.any()  # A batch cannot be empty.
        made, source, target = (trimmed(x[kept]) for x in (made, batch.source, batch.target))
        if job.way.target == batch.direction.source:
            # With a mark, their faults bear less on real sources.
            source = F.pad(made, (1, 0), value=BOS) if self.marks else made
            return replace(batch, source=source, target=target)
        features = None
        if network:  # Taught its own greedy text, a model would sharpen its mistakes without end.
            teacher = network.plain(job.way)
            features = teacher.features(made, teacher.encode(target))
        return replace(batch, source=source, target=made, teacher_features=features)


class Job(NamedTuple):
    """What a mini-batch asks of its teacher."""

    way: Direction
    text: Tensor
    limits: Tensor  # for each line, the length at which its translation has run away

    @classmethod
    def of(cls, batch: Batch) -> "Job":
        assert batch.lesson and batch.lesson.teacher
        lesson, way = batch.lesson, batch.lesson.teacher
        text = batch.source if way.target == batch.direction.source else batch.target
        longer = torch.maximum(lengths(batch.source), lengths(batch.target))
        is_monolingual = lesson.bitext.source is lesson.bitext.target
        return cls(way, text, output_limit(longer) if is_monolingual else longer * 3 // 2 + 2)


@dataclass
class SelfTeaching(Teaching):
    """The model is the teacher, once it has learned enough."""

    synthetic_start: float = flag(
        0.5, "the fraction of the run at which the model starts to teach itself", least=0, below=1
    )
    synthetic_pool: int = flag(
        1, "make the synthetic pairs of this many updates at once", least=1, most=_MOST_POOLED
    )

    @property
    def span(self) -> tuple[float, float]:
        return self.synthetic_start, 1.0

    def check(self, max_update: int) -> None:
        if self.is_on and not max_update:
            raise MnmtError("--synthetic-start is a fraction of --max-update, so give that too.")

    def _changed_flags(self) -> dict[str, Any]:
        first = {self.share_flag: self.share, "synthetic_start": self.synthetic_start}
        return first | super()._changed_flags()


@dataclass
class Marking(Teaching):
    mark_back_translation: bool = flag(
        False, "start back-translated sources with a piece that no text has"
    )

    @property
    def marks(self) -> bool:
        return self.mark_back_translation


# Making the model's own translations ahead


def pool_size(objectives: Objectives) -> int:
    return max((getattr(x, "synthetic_pool", 1) for x in objectives.by_name.values()), default=1)


@torch.no_grad()
def translate_pool(
    draws: Sequence[Draw], objectives: Objectives, network: Network, pass_tokens: int
) -> dict[str, Tensor]:
    """The synthetic side of the draws that have one, by the draw's key.

    A step of decoding costs little more for a thousand lines than for fifty.
    """
    jobs: dict[Direction, list[tuple[str, Tensor, Tensor]]] = {}  # a key, its text, their limits
    for draw in draws:
        if isinstance(objectives.of(draw.lesson), SelfTeaching):
            way, text, limit = Job.of(read_draw(draw))
            jobs.setdefault(way, []).append((draw.key, text, limit))
    made: dict[str, Tensor] = {}
    for way, waiting in jobs.items():
        waiting.sort(key=lambda job: -job[1].size(1))
        while waiting:  # As many as fit, once they are padded to the length of the first.
            sizes = np.cumsum([len(job[1]) for job in waiting]) * waiting[0][1].size(1)
            count = max(int((sizes <= _PASSES_AT_ONCE * pass_tokens).sum()), 1)
            keys, texts, limits = zip(*waiting[:count], strict=True)
            text = pad_sequence([line for x in texts for line in x], True, PAD).to(network.device)
            output = own_translation(network, way, text, torch.cat(limits).to(network.device))
            parts = output.cpu().split([len(x) for x in texts])
            made |= {key: trimmed(part).clone() for key, part in zip(keys, parts, strict=True)}
            del waiting[:count]
    return made
