"""Lessons of which a teacher makes one side: each is some text, a direction and a teacher.

A seed's mini-batches depend on the order in which the objectives are defined.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.data.monolingual import count_lines, text_of
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.stream import Draw
from fairseq_mnmt.data.vocabulary import BOS, PAD
from fairseq_mnmt.decoding.options import output_limit
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.training.batch import Batch, lengths, read_draw, trimmed
from fairseq_mnmt.training.objectives import NothingToTeachError, Objective, Objectives
from fairseq_mnmt.training.teachers import PieceSwapper, Teacher, TextTeacher, own_translation

logger = logging.getLogger(__name__)

_LONGEST_DRAFT, _LONGEST_REVISION = 1.15, 1.4  # each against the other
_MOST_POOLED = 1000  # updates
_PASSES_AT_ONCE = 4  # Decoding keeps no activations, so it has room for more tokens than training.


def _share(help: str) -> Any:
    return flag(0.0, f"share of mini-batches {help}", least=0, below=1)


def _end(what: str) -> Any:
    return flag(1.0, f"the fraction of the run at which {what} ends", above=0, most=1)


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
        job = _Job.of(batch)
        return self._taught(batch, self.ask(job.text, job.way, batch.random))

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        if self.ask:
            return batch
        job, made = _Job.of(batch), batch.translation
        made = own_translation(network, *job) if made is None else made.to(job.text)
        return self._taught(batch, made, network)

    def _keeps(self, batch: Batch, made: Tensor) -> Tensor:
        """The lines whose translation did not run away.

        A young model often repeats a word without end. Trained on that, it does so ever more often.
        """
        return lengths(made) <= _Job.of(batch).limits

    def _taught(self, batch: Batch, made: Tensor, network: Network | None = None) -> Batch:
        """With `made` as one side."""
        job, kept = _Job.of(batch), self._keeps(batch, made)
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


class _Job(NamedTuple):
    """What a mini-batch asks of its teacher."""

    way: Direction
    text: Tensor
    limits: Tensor  # for each line, the length at which its translation has run away

    @classmethod
    def of(cls, batch: Batch) -> "_Job":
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


# Zero-shot directions. Each lesson reads a single corpus: none are ever joined.


@dataclass
class ZeroShotTeaching(Teaching):
    lacks = "zero-shot direction to teach"
    synthetic_directions: str = flag(
        "", "make synthetic pairs only for these, as in de-fr,fr-de (default: all zero-shot ones)"
    )

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        languages = languages_of(mixture.parallel)
        wanted = {
            Direction(*(resolve_language(code, languages, "the training text") for code in each))
            for each in parse_directions(self.synthetic_directions)
        }
        directions = sorted(wanted) or [Direction(*pair) for pair in permutations(languages, 2)]
        untrained = [d for d in directions if d not in mixture.parallel and d.source != d.target]
        lessons = [lesson for d in untrained if (lesson := self.lesson(d, mixture))]
        if untaught := wanted - {lesson.direction for lesson in lessons}:
            raise MnmtError(
                f"--synthetic-directions: {spell(self.share_flag)} cannot teach "
                f"{listed(sorted(untaught))}. Name zero-shot directions that trained ones lead to."
            )
        return lessons

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """For de-fr: take an en-fr pair, and make its source German."""
        for corpus in _largest_first(mixture, 1, direction.target):
            if self._knows(way := Direction(corpus.source, direction.source), mixture):
                return Lesson(direction, mixture.parallel[corpus], way)
        return None

    def _knows(self, way: Direction, mixture: Mixture) -> bool:
        return way in mixture.parallel


def _largest_first(mixture: Mixture, side: int, language: str) -> list[Direction]:
    """The trained directions that have this language as their source (0) or target (1)."""
    directions = (direction for direction in mixture.parallel if direction[side] == language)
    return sorted(directions, key=lambda direction: -len(mixture.parallel[direction].source))


@dataclass
class WordSwapping(ZeroShotTeaching, name="word swapping"):
    share_flag = "swap_words"
    swap_words: float = _share("that teach a zero-shot direction from a word-for-word source")
    swap_words_end: float = _end("word swapping")

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        lessons = super().lessons(mixture)
        self.ask = PieceSwapper({way: mixture.parallel[way] for x in lessons if (way := x.teacher)})
        return lessons

    def _knows(self, way: Direction, mixture: Mixture) -> bool:
        source, target = map(mixture.vocabulary.of, way)
        return way in mixture.parallel and source is target


@dataclass
class BackTranslation(Marking, SelfTeaching, ZeroShotTeaching, name="back-translation"):
    share_flag = "back_translate"
    back_translate: float = _share("that teach a zero-shot direction from a synthetic source")

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        corpora = _largest_first(mixture, 1, direction.target)
        if (lesson := super().lesson(direction, mixture)) or not corpora:
            return lesson
        if direction.source not in (each.target for each in mixture.parallel):
            return None
        # No pivot leads there, so translate the target itself, as Zhang et al. (2020) do.
        text = mixture.parallel[corpora[0]].target
        return Lesson(direction, Bitext(text, text), direction.reverse)


@dataclass
class ForwardTranslation(SelfTeaching, ZeroShotTeaching, name="forward translation"):
    share_flag = "forward_translate"
    forward_translate: float = _share("that teach a zero-shot direction from a synthetic target")

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """For de-fr: take a de-en pair, and make its target French."""
        for corpus in _largest_first(mixture, 0, direction.source):
            if (way := Direction(corpus.target, direction.target)) in mixture.parallel:
                return Lesson(direction, mixture.parallel[corpus], way)
        return None


# Text in one language


def _from_targets(mixture: Mixture, known: Collection[Direction]) -> list[Lesson]:
    """For each trained direction whose target language has more text than that pair."""
    return [
        Lesson(direction, Bitext(text, text), direction.reverse)
        for direction, bitext in mixture.parallel.items()
        if direction.reverse in known
        and count_lines(mixture.store, direction.target) > len(bitext.target)
        and (text := text_of(mixture.store, direction.target))
    ]


@dataclass
class MonolingualBackTranslation(Marking, SelfTeaching, name="monolingual back-translation"):
    share_flag, lacks = "back_translate_mono", "monolingual text to translate"
    back_translate_mono: float = _share("of monolingual text, with a source that the model makes")

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        return _from_targets(mixture, mixture.parallel)


@dataclass
class OutsideTeaching(Teaching):
    ask = cast(TextTeacher, None)  # The task appoints it.
    teacher: str = flag(
        "", "a model for --teach-sources and --teach-targets (default: the run's own dictionary)"
    )

    def _changed_flags(self) -> dict[str, Any]:
        """They go into reports and the model card, which must not show the user's folders."""
        name = {"teacher": Path(self.teacher).name} if self.teacher else {}
        return super()._changed_flags() | name

    def supplement(self, mixture: Mixture) -> Supplement:
        try:
            return super().supplement(mixture)
        except NothingToTeachError as error:
            if not self.teacher:
                raise
            known = listed(sorted(self.ask.directions)) or "none"
            raise MnmtError(f"{error} Of its directions, --teacher has {known}.") from None


@dataclass
class TeachersSources(Marking, OutsideTeaching, name="teacher's source"):
    share_flag, lacks = "teach_sources", "monolingual text that the teacher can translate"
    teach_sources: float = _share("of monolingual text, with a source that --teacher makes")
    teach_sources_end: float = _end("--teach-sources")

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        return _from_targets(mixture, self.ask.directions)


@dataclass
class TeachersTargets(OutsideTeaching, name="teacher's target"):
    """Distillation (Kim and Rush 2016), in every direction that the teacher has."""

    share_flag, lacks = "teach_targets", "direction that the teacher can translate"
    teach_targets: float = _share("of any text, with a target that --teacher makes")

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        sources, targets = map(set, zip(*mixture.parallel, strict=True))
        lessons = [
            Lesson(way, Bitext(text, text), way)
            for way in sorted(self.ask.directions)
            if way.source in sources
            and way.target in targets
            and (text := text_of(mixture.store, way.source))
        ]
        if lessons and (lacking := sorted(mixture.parallel.keys() - {*self.ask.directions})):
            logger.warning(f"--teacher lacks {listed(lacking)}, which only parallel text teaches")
        return lessons


@dataclass
class Revision(Teaching, name="revision"):
    """Turning the dictionary's draft into the real translation, both in the target language.

    The model then has only to copy a name or a rare word, which it learns in a few hundred updates.
    """

    share_flag, lacks = "revise", "text"
    ask = cast(TextTeacher, None)  # The task appoints it.
    revise: float = _share("that correct the dictionary's draft of a line, for --search revise")

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        """A line that has no source gets one from the dictionary too."""
        lessons = [
            Lesson(Direction(way.target, way.target), bitext, way, corpus=f"from {way.source}")
            for way, bitext in mixture.parallel.items()
        ]
        for code in sorted({way.target for way in mixture.parallel}):
            text, way = text_of(mixture.store, code), _largest_first(mixture, 1, code)[0]
            lessons += [Lesson(Direction(code, code), Bitext(text, text), way)] if text else []
        return lessons

    def prepare(self, batch: Batch) -> Batch:
        assert batch.lesson
        if not batch.lesson.corpus:
            way, text, _ = _Job.of(batch)
            batch = replace(batch, source=self.ask(text, way.reverse, batch.random))
        return super().prepare(batch)

    def _keeps(self, batch: Batch, made: Tensor) -> Tensor:
        """From loose translations it would learn to leave things out, and to invent."""
        draft, real = lengths(made), lengths(batch.target)
        return (draft <= _LONGEST_DRAFT * real + 1) & (real <= _LONGEST_REVISION * draft + 2)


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
            way, text, limit = _Job.of(read_draw(draw))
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
