"""What a score is worth: the scores of outputs that translate nothing, and the output's length."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

import numpy as np

from fairseq_mnmt.evaluation.metrics import CheckedMetric, Lines
from fairseq_mnmt.evaluation.metrics.base import Text
from fairseq_mnmt.evaluation.significance import Sampled

CHRF = "chrf"
FLOORS = ("copying", "other line", "dictionary")
OVERLONG = 1.2  # times the references' length. chrF weighs recall, so it rewards such output.


@dataclass(frozen=True)
class Floors:
    scores: dict[str, dict[str, float]]  # by floor, then by metric
    chrf: float  # The output's own, whatever the metrics.
    length: float  # The output's characters over the references', spaces apart.

    @property
    def marks(self) -> list[str]:
        unbeaten = [f"≤ {name}" for name, each in self.scores.items() if self.chrf <= each[CHRF]]
        return unbeaten + ["overlong"] * (self.length > OVERLONG)

    def highest(self, metric: str = CHRF) -> float | None:
        return max((each[metric] for each in self.scores.values() if metric in each), default=None)


def mean_floors(parts: Sequence[Floors | None]) -> Floors | None:
    """Of the floors that all have."""
    known = [each for each in parts if each]
    if not known or len(known) < len(parts):
        return None
    scores = {
        name: {metric: fmean(each.scores[name][metric] for each in known) for metric in metrics}
        for name, metrics in known[0].scores.items()
        if all(name in each.scores for each in known)
    }
    return Floors(scores, fmean(x.chrf for x in known), fmean(x.length for x in known))


class Scorer:
    """Scores any output for one direction's text, less lines that lack a source or a reference."""

    def __init__(self, text: Lines, metrics: Sequence[CheckedMetric], form: str | None) -> None:
        """`metrics` are those of the floors, and `form` is that of --normalize."""
        self._text, self._form = text.normalized(form), form
        self._metrics = {metric.name: metric for metric in metrics}
        self.sources, self.references = self._text.outputs, self._text.references[0]
        pairs = zip(self.sources, self.references or self.sources, strict=True)
        filled = np.array([all(map(str.strip, pair)) for pair in pairs])
        self.counted = filled if filled.any() else ~filled
        self._known: dict[tuple[str, Text], np.ndarray] = {}  # Systems share most floors.

    def lines(self, outputs: Sequence[str]) -> Lines:
        return replace(self._text, outputs=tuple(outputs)).normalized(self._form)

    def totals(self, statistics: np.ndarray) -> Sampled:
        return Sampled.totals(statistics, self.counted)

    def statistics(self, metric: CheckedMetric, lines: Lines) -> np.ndarray:
        if metric.name not in self._metrics:
            return metric.statistics(lines)
        if (key := (metric.name, lines.outputs)) not in self._known:
            self._known[key] = metric.statistics(lines)
        return self._known[key]

    def scores(self, outputs: Sequence[str], names: Sequence[str] = ()) -> dict[str, float]:
        lines, metrics = self.lines(outputs), map(self._metrics.__getitem__, names or self._metrics)
        return {
            x.name: float(x.scores(self.statistics(x, lines)[self.counted].sum(axis=0)))
            for x in metrics
        }

    def chrf(self, outputs: Sequence[str]) -> Sampled:
        metric = self._metrics[CHRF]
        return self.totals(self.statistics(metric, self.lines(outputs))).map(metric.scores)

    def length(self, outputs: Sequence[str]) -> float:
        ours, theirs = (
            np.array([len("".join(line.split())) for line in text])[self.counted].sum()
            for text in (self.lines(outputs).outputs, self.references)
        )
        return float(ours / max(theirs, 1))

    def floors(self, outputs: Sequence[str], by_dictionary: Sequence[str] | None) -> Floors:
        texts = self.sources, self.for_other_lines(outputs), by_dictionary
        scores = {name: self.scores(x) for name, x in zip(FLOORS, texts, strict=True) if x}
        return Floors(scores, self.scores(outputs, [CHRF])[CHRF], self.length(outputs))

    def for_other_lines(self, outputs: Sequence[str]) -> list[str] | None:
        """Each line gets the output for the source that is next in length.

        So it is no merit to write about the right number of the language's usual words.
        """
        return [outputs[row] for row in self._neighbours] or None

    @cached_property
    def _neighbours(self) -> list[int]:
        rows = {self.sources[row]: int(row) for row in np.flatnonzero(self.counted)}
        order = sorted(rows, key=len)
        if len(order) < 2:
            return []
        others = dict(zip(order, [*order[1:], order[-2]], strict=True))
        return [rows[others.get(line, order[0])] for line in self.sources]
