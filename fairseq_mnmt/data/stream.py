"""The endless, seeded stream of training mini-batches, each of lines of like length."""

import zlib
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.data.mixture import PARALLEL, Lesson, Mixture
from fairseq_mnmt.data.store import TAGGED, Bitext

# Lines are sorted by length within pools of this many. Larger pools save no more padding, and a
# corpus of any size then costs the same memory and start-up time.
POOL_LINES = 2**15


class BatchLimits(NamedTuple):
    """A batch's lines times its longest line, on either side, is at most `tokens`."""

    tokens: int | None
    sentences: int | None


def bucket(bitext: Bitext, lines: np.ndarray, limits: BatchLimits) -> list[np.ndarray]:
    """Group `lines` by length. A line that exceeds the limit alone gets a batch of its own."""
    source, target = bitext.source.lengths(lines), bitext.target.lengths(lines)
    longer, difference = np.maximum(source, target), source - target
    # The difference rises within one length and falls within the next, so neighbours stay alike.
    order = np.lexsort((np.where(longer % 2, difference, -difference), longer))
    lines, longer = lines[order], longer[order]

    batches, start = [], 0
    while start < len(lines):
        end = min(start + (limits.sentences or len(lines)), len(lines))
        if limits.tokens:
            window = longer[start : min(end, start + limits.tokens)]
            fitting = window * np.arange(1, len(window) + 1) <= limits.tokens
            end = start + max(1, int(fitting.sum()))
        batches.append(lines[start:end])
        start = end
    return batches


class EndlessBatches:
    """Each epoch has every line once. Any place in it follows from the seed and the `cursor`."""

    def __init__(self, bitext: Bitext, limits: BatchLimits, seed: list[int]) -> None:
        self.bitext = bitext
        self.cursor = (0, 0)  # the pool, which counts on across epochs, and the batch in it
        self._limits = limits
        self._seed = seed
        self._pools = -(-len(bitext.source) // POOL_LINES)
        self._loaded: tuple[int, list[np.ndarray]] = (-1, [])

    def __next__(self) -> np.ndarray:
        pool, place = self.cursor
        while place >= len(batches := self._batches_of(pool)):
            pool, place = pool + 1, 0
        self.cursor = (pool, place + 1)
        return batches[place]

    def _batches_of(self, pool: int) -> list[np.ndarray]:
        if self._loaded[0] != pool:
            random = np.random.default_rng([*self._seed, pool, 1])
            batches = bucket(self.bitext, random.permutation(self._lines_of(pool)), self._limits)
            self._loaded = (pool, [batches[index] for index in random.permutation(len(batches))])
        return self._loaded[1]

    def _lines_of(self, pool: int) -> np.ndarray:
        """One line from each run of `_pools` lines, so a pool spans the whole of a sorted file."""
        epoch, place = divmod(pool, self._pools)
        starts = np.arange(0, len(self.bitext.source), self._pools)
        shifts = np.random.default_rng([*self._seed, epoch]).integers(self._pools, size=len(starts))
        lines = starts + (shifts + place) % self._pools
        return lines[lines < len(self.bitext.source)]


@dataclass(frozen=True)
class Draw:
    """A mini-batch that has not been read yet."""

    lesson: Lesson
    lines: np.ndarray
    seed: int  # for its dropout and noise

    @property
    def key(self) -> str:
        """The seed alone will not do: resumed with other flags, a run gives it to other lines."""
        return f"{self.seed} {self.lesson.name} {zlib.crc32(self.lines.tobytes())}"


class BatchStream:
    """Mini-batch N follows from the seed, N and the number of mini-batches in an update.

    Every worker draws the whole stream and reads only its share. So one worker's state is
    everyone's, and the number of workers does not change what an update sees.
    """

    def __init__(self, mixture: Mixture, limits: BatchLimits, seed: int) -> None:
        self.updates = 0
        self._mixture = mixture
        self._seed = seed
        self._drawn = 0
        self._batches: Counter[str] = Counter()
        self._segments: Counter[str] = Counter()
        self._peeked: tuple[list[Draw], dict[str, Any]] | None = None  # and the state before
        self._readers = {
            lesson.name: EndlessBatches(
                lesson.bitext, limits, [seed, zlib.crc32(lesson.name.encode())]
            )
            for lesson in mixture.lessons
        }

    def next_update(self, batches: int) -> list[Draw]:
        """Draw the mini-batches of one update, for all workers together.

        Each comes from its own equal slice of the chances. That leaves the chances as they are, and
        gives the update as even a mix of directions as it can have, which Adam needs.
        """
        if self._peeked:
            (draws, _), self._peeked = self._peeked, None
            return draws
        chances = self._mixture.chances(self.updates)
        self.updates += 1
        lessons, bounds = list(chances), np.cumsum(list(chances.values()))
        return [self._draw(lessons, bounds * batches, place) for place in range(batches)]

    def peek(self, batches: int) -> list[Draw]:
        """What `next_update` will give. Until it has, the state and the budget leave that out."""
        before = self.state_dict()
        self._peeked = (self.next_update(batches), before)
        return self._peeked[0]

    def upcoming(self, updates: int, batches: int) -> list[Draw]:
        """The draws of so many updates, with the stream left as it was."""
        before = self.state_dict()
        draws = [draw for _ in range(updates) for draw in self.next_update(batches)]
        self.load_state_dict(before)
        return draws

    def _draw(self, lessons: list[Lesson], bounds: np.ndarray, place: int) -> Draw:
        random = np.random.default_rng([self._seed, self._drawn])
        lesson = lessons[np.searchsorted(bounds[:-1], place + random.random())]
        lines = next(self._readers[lesson.name])
        self._drawn += 1
        self._batches[lesson.name] += 1
        self._segments[lesson.name] += len(lines)
        return Draw(lesson, lines, int(random.integers(2**62)))

    def budget(self) -> list[BudgetRow]:
        """What has been drawn so far."""
        corpora: dict[tuple[object, ...], list[Lesson]] = {}
        for lesson in self._mixture.lessons:
            is_stored = lesson.kind in (PARALLEL, TAGGED)  # Then both directions share a row.
            way = frozenset(lesson.direction) if is_stored else lesson.direction
            corpora.setdefault((way, lesson.kind, lesson.corpus), []).append(lesson)
        rows, state = [], self.state_dict()
        for lessons in corpora.values():
            first = min(lessons, key=lambda lesson: lesson.direction)
            name = first.name.replace(f" {PARALLEL}", "", first.kind == PARALLEL)
            seen = sum(state["segments"].get(lesson.name, 0) for lesson in lessons)
            batches = sum(state["batches"].get(lesson.name, 0) for lesson in lessons)
            available = len(lessons[0].bitext.source)
            share = batches / max(state["drawn"], 1)
            rows.append(BudgetRow(name, seen, available, batches, share))
        return rows

    def state_dict(self) -> dict[str, Any]:
        if self._peeked:
            return self._peeked[1]
        return {
            "updates": self.updates,
            "drawn": self._drawn,
            "batches": dict(self._batches),
            "segments": dict(self._segments),
            "cursors": {name: reader.cursor for name, reader in self._readers.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates, self._drawn, self._peeked = state["updates"], state["drawn"], None
        self._batches, self._segments = Counter(state["batches"]), Counter(state["segments"])
        for name, reader in self._readers.items():
            reader.cursor = state["cursors"].get(name, (0, 0))
