"""The lessons that have a teacher: for each flag, which text, which directions and who teaches.

A seed's mini-batches depend on the order in which the objectives are defined.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, cast

from torch import Tensor

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.data.monolingual import count_lines, text_of
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.decoding.model import revising
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language
from fairseq_mnmt.training.batch import Batch, lengths
from fairseq_mnmt.training.objectives import NothingToTeachError
from fairseq_mnmt.training.teachers import PieceSwapper, TextTeacher
from fairseq_mnmt.training.teaching import Job, Marking, SelfTeaching, Teaching

logger = logging.getLogger(__name__)

_LONGEST_DRAFT, _LONGEST_REVISION = 1.15, 1.4  # each against the other


def _share(help: str) -> Any:
    return flag(0.0, f"share of mini-batches {help}", least=0, below=1)


def _end(what: str) -> Any:
    return flag(1.0, f"the fraction of the run at which {what} ends", above=0, most=1)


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
            Lesson(revising(way), bitext, way, corpus=f"from {way.source}")
            for way, bitext in mixture.parallel.items()
        ]
        for code in sorted({way.target for way in mixture.parallel}):
            text, way = text_of(mixture.store, code), _largest_first(mixture, 1, code)[0]
            lessons += [Lesson(Direction(code, code), Bitext(text, text), way)] if text else []
        return lessons

    def prepare(self, batch: Batch) -> Batch:
        assert batch.lesson
        if not batch.lesson.corpus:
            way, text, _ = Job.of(batch)
            batch = replace(batch, source=self.ask(text, way.reverse, batch.random))
        return super().prepare(batch)

    def _keeps(self, batch: Batch, job: Job, made: Tensor) -> Tensor:
        """From loose translations it would learn to leave things out, and to invent."""
        draft, real = lengths(made), lengths(batch.target)
        return (draft <= _LONGEST_DRAFT * real + 1) & (real <= _LONGEST_REVISION * draft + 2)
