"""Intervals and paired tests (Koehn 2004), over the choice of lines and the luck of a run.

The bootstrap, with sacrebleu's resamples, gives the distribution of the lines' part of a gap. The
runs' part has Student's t, with the spread of the runs as its scale. A p-value is a tail of their
sum, as in the Behrens-Fisher test. Adding the two variances, as Welch's test does, would trust two
runs that are close by chance.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from math import sqrt
from statistics import fmean, stdev

import numpy as np

SIGNIFICANT = 0.05
RESAMPLES = 1000
SEED = 12345
_TAIL = RESAMPLES // 40  # 2.5% on each side
_DRAWS_OF_T = 1 << 17


@dataclass(frozen=True)
class Estimate:
    score: float  # The mean of the system's runs.
    margin: float  # Half the width of the 95% interval, over the choice of lines.
    p_values: dict[str, float]  # Against each system that was listed earlier.
    runs: list[float] = field(default_factory=list)  # Each one's score, if there are several.
    deviation: float | None = None  # Their standard deviation.


@lru_cache(maxsize=4)
def _draws(size: int) -> np.ndarray:
    """How often each resample holds each segment: (resamples, segments).

    They depend on the size alone. So systems are paired, and the directions of an aligned set,
    whose scores move together, are resampled together.
    """
    generator = np.random.default_rng(SEED)
    draws = np.empty((RESAMPLES, size), np.float32)
    for row in draws:
        row[:] = np.bincount(generator.integers(size, size=size), minlength=size)
    return draws


@dataclass(frozen=True)
class Sampled:
    """A quantity on the test set itself, and on each resample of it."""

    value: np.ndarray  # (...)
    resamples: np.ndarray  # (resamples, ...)

    @classmethod
    def totals(cls, statistics: np.ndarray, counted: np.ndarray | None = None) -> "Sampled":
        """The sum of sentence statistics. Lines that are not `counted` keep their places."""
        draws = _draws(len(statistics))
        if counted is None or counted.all():
            return cls(statistics.sum(axis=0), draws @ statistics.astype(np.float32))
        totals = cls.totals(statistics * counted[:, None])
        totals.resamples[draws @ counted == 0] = totals.value  # Such a resample has no score.
        return totals

    @classmethod
    def mean(cls, parts: Sequence["Sampled"]) -> "Sampled":
        return cls.sum(parts).map(lambda total: total / len(parts))

    @classmethod
    def sum(cls, parts: Sequence["Sampled"]) -> "Sampled":
        resamples = np.zeros(parts[0].resamples.shape)
        for part in parts:
            resamples += part.resamples
        return cls(np.sum([part.value for part in parts], axis=0), resamples)

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Sampled":
        return Sampled(function(self.value), function(self.resamples))

    def margin(self) -> float:
        """Half the width of a score's 95% interval."""
        ordered = np.sort(self.resamples)
        return float(ordered[-1 - _TAIL] - ordered[_TAIL]) / 2

    def p_value(self, other: "Sampled") -> float:
        """The chance of so large a difference in score between two equally good systems."""
        gaps = np.abs(self.resamples - other.resamples)
        # sacrebleu has > here, which calls a system significantly different from itself.
        as_large = np.count_nonzero(gaps - gaps.mean() >= abs(self.value - other.value))
        return float(as_large + 1) / (RESAMPLES + 1)


Contest = Mapping[str, Estimate]  # by system
Runs = Sequence[Sampled]
RunsByMetric = Mapping[str, Runs]


def estimates(scores: RunsByMetric, earlier: Mapping[str, RunsByMetric]) -> dict[str, Estimate]:
    """Each score with its interval, tested against the same score of each earlier system."""
    found = {}
    for name, runs in scores.items():
        values = _values(runs) if len(runs) > 1 else []
        p_values = {system: p_value(runs, theirs[name]) for system, theirs in earlier.items()}
        margin, deviation = Sampled.mean(runs).margin(), stdev(values) if values else None
        found[name] = Estimate(mean_of(runs), margin, p_values, values, deviation)
    return found


def ranked(scores: Contest, lower_is_better: bool) -> dict[str, float | None]:
    """The best first, each with its p against that one, or None if they share no directions."""
    names = sorted(scores, key=lambda name: scores[name].score, reverse=not lower_is_better)
    best = names[0]
    return {x: scores[best].p_values.get(x, scores[x].p_values.get(best)) for x in names}


def clear_leader(scores: Contest, lower_is_better: bool) -> str | None:
    """The system that is significantly better than each of the others, if there is one."""
    (best, _), *others = ranked(scores, lower_is_better).items()
    return best if others and all(p is not None and p < SIGNIFICANT for _, p in others) else None


def mean_of(runs: Runs) -> float:
    return fmean(_values(runs))


def p_value(ours: Runs, theirs: Runs) -> float:
    """For two systems. They are taken to vary alike from run to run, as equal ones would."""
    freedom = len(ours) + len(theirs) - 2
    if not freedom:
        return ours[0].p_value(theirs[0])
    squares = sum(len(runs) * np.var(_values(runs)) for runs in (ours, theirs))
    error = sqrt(squares / freedom * (1 / len(ours) + 1 / len(theirs)))
    return _tail(Sampled.mean(ours), Sampled.mean(theirs), error, freedom)


def paired_p_value(ours: Runs, theirs: Runs) -> float:
    """For two ways of using the same runs."""
    if len(ours) == 1:
        return ours[0].p_value(theirs[0])
    error = stdev(np.subtract(_values(ours), _values(theirs)).tolist()) / sqrt(len(ours))
    return _tail(Sampled.mean(ours), Sampled.mean(theirs), error, len(ours) - 1)


def _values(runs: Runs) -> list[float]:
    return [float(run.value) for run in runs]


def _tail(ours: Sampled, theirs: Sampled, error: float, freedom: int) -> float:
    gap, of_lines = abs(ours.value - theirs.value), ours.resamples - theirs.resamples
    of_lines -= of_lines.mean()
    # The runs' luck must make up the rest of the gap, on one side or the other.
    rest = np.concatenate([gap - of_lines, gap + of_lines]) / max(error, 1e-12)
    shares = 1 - np.searchsorted(_student(freedom), rest) / _DRAWS_OF_T
    return float(np.clip(2 * shares.mean(), 1 / (RESAMPLES + 1), 1))


@cache
def _student(freedom: int) -> np.ndarray:
    """A sorted, symmetric sample of the t distribution."""
    half = np.random.default_rng(SEED).standard_t(freedom, _DRAWS_OF_T // 2)
    return np.sort(np.concatenate([half, -half]))
