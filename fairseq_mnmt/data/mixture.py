"""What training draws its mini-batches from, and with what chances."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Optional, TypeVar

from fairseq_mnmt.data.card import MOST_ROWS
from fairseq_mnmt.data.store import TAGGED, Bitext, IdColumn, Store
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import check_limits, flag
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language


@dataclass
class MixtureOptions:
    directions: str = flag("", "train only these of the data's directions, as in en-de,de-en")
    sampling_policy: Optional[str] = flag(
        None,
        "uniform, proportional or temperature (default: the data's weights, or temperature)",
        choices=["uniform", "proportional", "temperature"],
    )
    sampling_temperature: float = flag(
        5.0, "a direction's chance is its size to the power 1/this", above=0
    )
    sampling_weights: str = flag("", "each pair's chance, as in en-de=3,en-fr=1")


PARALLEL = "parallel"
_LINES_COMPARED = 500_000
_Key = TypeVar("_Key")


@dataclass(frozen=True, eq=False)
class Lesson:
    """One source of mini-batches."""

    direction: Direction  # what the model learns
    bitext: Bitext
    # For synthetic pairs: one side of `bitext` is first translated in this direction.
    teacher: Direction | None = None
    kind: str = PARALLEL  # or TAGGED, or the name of its objective, which the mixture fills in
    corpus: str = ""  # tells it from others of its direction and kind

    @property
    def name(self) -> str:
        return f"{self.direction} {self.kind} {self.corpus}".rstrip()


class Supplement(NamedTuple):
    """Lessons that divide a share of the mini-batches evenly, for a part of the run."""

    lessons: Sequence[Lesson]
    share: float
    start: float = 0.0  # as a fraction of the run's budget
    end: float = 1.0

    def is_drawn(self, updates: int, max_update: int, time_spent: float = 0.0) -> bool:
        def has_passed(fraction: float) -> bool:
            return updates >= round(fraction * max_update) or time_spent >= fraction

        return has_passed(self.start) and (self.end == 1 or not has_passed(self.end))


class Mixture:
    """Lessons, and their chances at each update."""

    time_spent = 0.0  # as a share of --stop-time-hours; the trainer keeps it up to date

    def __init__(self, store: Store, options: MixtureOptions, max_update: int) -> None:
        self.store, self._options, self._max_update = store, options, max_update
        check_limits(MixtureOptions, options)
        self._texts = _texts_by_direction(store)
        chances = self._direction_chances()
        self._chances = {
            lesson: chance * share
            for direction, chance in chances.items()
            for lesson, share in _shares(self._texts_of(direction)).items()
        }
        # Untagged text. A direction that has none stays zero-shot.
        untagged = [lesson.direction for lesson in self._chances if lesson.kind == PARALLEL]
        self.parallel = {direction: self._train(direction) for direction in untagged}
        if not self.parallel:
            raise MnmtError("Only tagged text is left to train on. Train another direction too.")
        self._supplements: list[Supplement] = []
        self.lessons = list(self._chances)

    def add(self, kind: str, supplement: Supplement) -> None:
        _check(kind, supplement, self.store.languages, self._max_update)
        lessons = [replace(lesson, kind=kind) for lesson in supplement.lessons]
        self._supplements.append(supplement._replace(lessons=lessons))
        self.lessons += lessons

    def chances(self, updates: int) -> dict[Lesson, float]:
        """After this many updates. Parallel text takes what share the others leave."""
        others = {
            lesson: each.share / len(each.lessons)
            for each in self._supplements
            if each.is_drawn(updates, self._max_update, self.time_spent)
            for lesson in each.lessons
        }
        rest = 1 - sum(others.values())
        return {lesson: chance * rest for lesson, chance in self._chances.items()} | others

    def always_has_parallel_text(self) -> bool:
        """The others' shares are at their largest where one of them starts."""
        total = self._max_update
        return all(
            sum(each.share for each in self._supplements if each.is_drawn(updates, total)) < 1
            for updates in (round(each.start * total) for each in self._supplements)
        )

    @property
    def vocabulary(self) -> Vocabulary:
        return self.store.vocabulary

    @property
    def supervised(self) -> list[Direction]:
        return list(self.parallel)

    @property
    def corpus_shares(self) -> dict[Lesson, float]:
        """Each corpus with settings of its own, and its share of its direction."""
        shares = (x for texts in self._texts.values() for x in _shares(texts).items())
        return {x: share for x, share in shares if x.corpus and x in self._chances}

    @property
    def targets(self) -> list[str]:
        return sorted({lesson.direction.target for lesson in self.lessons})

    def monolingual(self) -> dict[str, IdColumn]:
        """For each language, its monolingual text, or else its largest side of a pair."""
        store, texts = self.store, {}
        for language in (
            languages_of(self.parallel) if self._options.directions else store.languages
        ):
            columns = [column for column in store.columns("mono", language) if len(column)]
            if columns := columns or store.columns("train", language):
                texts[language] = max(columns, key=len)
        return texts

    def unread(self) -> dict[str, IdColumn]:
        """The monolingual text that no lesson draws from. A lesson may have gathered its lines."""
        sides = {id(x): x for lesson in self.lessons for x in lesson.bitext}.values()
        return {
            language: text
            for language in self.store.languages
            for text in self.store.columns("mono", language)
            if len(text) and not any(_overlap(text, side) for side in sides)
        }

    def _train(self, direction: Direction) -> Bitext:
        bitext = self.store.bitext("train", direction)
        if bitext is None or not len(bitext.source):
            raise MnmtError(f"{self.store.path} has no training lines for {direction}.")
        return bitext

    def _texts_of(self, direction: Direction) -> dict[Lesson, float | None]:
        """Its lessons, with any weights that the corpus list gave them."""
        return self._texts.get(direction) or {Lesson(direction, self._train(direction)): None}

    def _direction_chances(self) -> dict[Direction, float]:
        options, store = self._options, self.store
        directions = sorted(map(self._resolve, parse_directions(options.directions)))
        lines = {
            direction: sum(len(lesson.bitext.source) for lesson in self._texts_of(direction))
            for direction in directions or sorted({*store.directions, *self._texts})
        }
        if options.sampling_weights and options.sampling_policy:
            raise MnmtError("Give either --sampling-weights or --sampling-policy, not both.")
        if options.sampling_weights:
            return _normalised(_weights(options.sampling_weights, list(lines)))
        if store.weights and not options.sampling_policy:
            return _normalised({d: store.weights.get(d, 0) for d in lines})
        policy, temperature = options.sampling_policy or "temperature", options.sampling_temperature
        powers = {"uniform": 0, "proportional": 1, "temperature": 1 / temperature}
        largest = max(lines.values())
        return _normalised({d: (count / largest) ** powers[policy] for d, count in lines.items()})

    def _resolve(self, direction: Direction) -> Direction:
        known = self.store.languages
        direction = Direction(*(resolve_language(code, known, "the data") for code in direction))
        if direction.source == direction.target:
            raise MnmtError(f"--directions: for {direction}, use --autoencode.")
        return direction


def _overlap(text: IdColumn, other: IdColumn) -> bool:
    starts = other.starts[:_LINES_COMPARED]
    is_within = (text.starts[0] <= starts) & (starts <= text.starts[-1])
    return other.ids is text.ids and bool(is_within.any())


def _texts_by_direction(store: Store) -> dict[Direction, dict[Lesson, float | None]]:
    """For the pairs in which some corpus has settings of its own."""
    texts: dict[Direction, dict[Lesson, float | None]] = {}
    for table, use in ((table, table.use) for table in store.tables if table.use):
        kind = TAGGED if table.split == TAGGED else PARALLEL
        for direction in map(Direction.parse, use.directions):
            lesson = Lesson(direction, table.bitext(direction), kind=kind, corpus=use.name)
            texts.setdefault(direction, {})[lesson] = use.weight
    return texts


def _shares(weights: Mapping[Lesson, float | None]) -> dict[Lesson, float]:
    """How a direction's corpora divide its mini-batches.

    Those with no weight divide a weight of 1 by their lines. A machine can make any number of
    lines, so a tagged corpus counts for no more than the untagged ones have.
    """
    lines = {lesson: len(lesson.bitext.source) for lesson, x in weights.items() if x is None}
    real = sum(count for lesson, count in lines.items() if lesson.kind != TAGGED)
    lines = {lesson: min(count, real or count) for lesson, count in lines.items()}
    return _normalised({x: weights[x] or lines[x] / sum(lines.values()) for x in weights})


def format_chances(chances: Mapping[Lesson, float]) -> str:
    """Each lesson's chance, or of many lessons each kind's."""
    if len(chances) <= MOST_ROWS:
        return ", ".join(f"{lesson.name} {chance:.1%}" for lesson, chance in chances.items())
    kinds: dict[str, list[float]] = {}
    for lesson, chance in chances.items():
        kinds.setdefault(lesson.kind, []).append(chance)
    return ", ".join(
        f"{kind} {sum(x):.1%} over {len(x):,} directions "
        f"({100 * min(x):.2g}% to {100 * max(x):.2g}% each)"
        for kind, x in kinds.items()
    )


def _weights(text: str, directions: list[Direction]) -> dict[Direction, float]:
    """Read `en-de=3,en-fr=1`. A pair's directions halve its weight, unless each has its own."""
    given: dict[Direction, float] = {}
    for item in filter(None, text.split(",")):
        name, _, number = item.partition("=")
        pair = Direction.parse(name)
        if pair not in directions and pair.reverse not in directions:
            known = ", ".join(map(str, directions))
            raise MnmtError(f"--sampling-weights: {pair} is not trained. There are {known}.")
        if pair in given:
            raise MnmtError(f"--sampling-weights names {pair} twice.")
        try:
            given[pair] = float(number)
        except ValueError:
            given[pair] = math.nan
        if not 0 <= given[pair] < math.inf:
            raise MnmtError(
                f"--sampling-weights: '{item}' needs a weight of 0 or more, as in en-de=10.7."
            )

    weights = {}
    for direction in directions:
        names = [pair for pair in (direction, direction.reverse) if pair in given]
        if not names:
            raise MnmtError(f"--sampling-weights has no weight for {direction}. Give one, or 0.")
        is_split = len(names) == 1 and direction.reverse in directions
        weights[direction] = given[names[0]] / (2 if is_split else 1)
    return weights


def _normalised(weights: Mapping[_Key, float]) -> dict[_Key, float]:
    """Scale weights to sum to 1, and leave out those that are 0."""
    total = sum(weights.values())
    if total == 0:
        raise MnmtError("Every sampling weight is 0, so there is nothing to train on.")
    return {key: weight / total for key, weight in weights.items() if weight}


def _check(kind: str, supplement: Supplement, languages: Sequence[str], max_update: int) -> None:
    """A plugin's mistake would otherwise change the chances in silence, or hang the stream."""
    lessons, share, start, end = supplement
    directions = [lesson.direction for lesson in lessons]
    sizes = [tuple(map(len, lesson.bitext)) for lesson in lessons]
    for holds, need in [
        (0 <= share < 1, f"a share from 0 to below 1, not {share}"),
        (0 <= start <= end <= 1, f"a start and an end from 0 to 1, not {start} and {end}"),
        (max_update or (start, end) == (0, 1), "--max-update, to know when to start and end"),
        (
            0 < len(lessons) == len({each.name for each in lessons}),
            "lessons, and only one for a direction",
        ),
        (set(languages_of(directions)) <= set(languages), "languages that the data has"),
        (all(0 < source == target for source, target in sizes), "text with two equal sides"),
    ]:
        if not holds:
            raise MnmtError(f"The objective '{kind}' needs {need}.")
