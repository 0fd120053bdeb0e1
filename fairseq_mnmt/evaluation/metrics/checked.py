"""Choose metrics, and run them so that a faulty one is named and never gives a score."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from fairseq_mnmt.errors import MnmtError, did_you_mean
from fairseq_mnmt.evaluation.metrics import BUILT_IN, METRICS, Lines, Metric
from fairseq_mnmt.evaluation.metrics.base import MetricFlags
from fairseq_mnmt.flags import spell
from fairseq_mnmt.plugins import load_plugins

_LINES_AT_ONCE = 500  # Keeps the n-gram arrays small, whatever the size of a file.
_NUMBER_KINDS = "biuf"  # numpy's codes for bool, signed, unsigned and float


class CheckedMetric:
    def __init__(self, name: str, make: Callable[[], Metric]) -> None:
        self.name = name
        with self._blamed():
            self._metric = metric = make()
        self.title, self.lower_is_better = str(metric.title), bool(metric.lower_is_better)
        self.needs_source = bool(metric.needs_source)
        self._width: int | None = None

    def prepare(self, everything: Iterable[Lines]) -> None:
        with self._blamed():
            self._metric.prepare(map(self._complete, everything))

    def statistics(self, lines: Lines) -> np.ndarray:
        """(lines, statistics)"""
        with self._blamed():
            rows = np.asarray(self._metric.statistics(self._complete(lines)))
        if rows.ndim not in (1, 2) or len(rows) != len(lines.outputs):
            raise self._fault(
                f"gives an array of shape {rows.shape} for {len(lines.outputs)} lines. It must "
                "give a number or a row of numbers for each"
            )
        if (row := _first_bad_row(rows)) is not None:
            raise self._fault(
                f"gives {rows.tolist()[row]!r} for line {lines.numbers[row]}. It must give "
                "finite numbers"
            )
        if rows.ndim == 1:
            rows = np.column_stack([rows, np.ones(len(rows))])
        if self._width not in (None, rows.shape[1]):
            raise self._fault(f"gives rows of {self._width} numbers, and then of {rows.shape[1]}")
        self._width = rows.shape[1]
        return rows

    def scores(self, totals: np.ndarray) -> np.ndarray:
        """From summed statistics: (statistics,) to (), or (samples, statistics) to (samples,)."""
        samples = np.atleast_2d(totals)
        with self._blamed(), np.errstate(all="ignore"):  # A NaN gets its own message.
            scores = np.asarray(self._metric.scores(samples))
        if scores.shape != (len(samples),):
            raise self._fault("must give one number as its score")
        if (row := _first_bad_row(scores)) is not None:
            resample = " of a bootstrap resample" * (totals.ndim > 1)
            raise self._fault(
                f"gives the score {scores.tolist()[row]!r} for the totals "
                f"{samples[row].tolist()}{resample}. It must give a finite number"
            )
        return scores.astype(float).reshape(totals.shape[:-1])

    def line_scores(self, rows: np.ndarray) -> np.ndarray:
        """NaN where there is none: a formula for a whole corpus may fail on a single line."""
        with suppress(Exception), np.errstate(all="ignore"):
            return np.asarray(self._metric.line_scores(rows), np.float32).reshape(len(rows))
        return np.full(len(rows), np.nan, np.float32)

    def signature(self, language: str, references: int | str = 1) -> str:
        with self._blamed():
            signature = self._metric.signature(language, references)
        if not isinstance(signature, str):
            raise self._fault(f"gives the signature {signature!r}. It must give a string")
        return signature

    def _complete(self, lines: Lines) -> Lines:
        if lines.sources is None and self.needs_source:
            raise self._fault("needs the source text. Give it with --source")
        return lines

    def _fault(self, what: str) -> MnmtError:
        return MnmtError(f"The metric '{self.name}' {what}.")

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MnmtError:
            raise
        except Exception as error:
            place = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
            raise self._fault(f"fails{place} ({type(error).__name__}: {error})") from error


def _first_bad_row(values: np.ndarray) -> int | None:
    """The first that holds anything but finite numbers."""
    if values.dtype.kind in _NUMBER_KINDS and np.isfinite(values).all():
        return None
    for index, row in enumerate(map(np.asarray, values.tolist())):
        if row.dtype.kind not in _NUMBER_KINDS or not np.isfinite(row).all():
            return index
    return 0


def choose_metrics(
    names: Sequence[str] | None = BUILT_IN, flags: MetricFlags | None = None
) -> list[CheckedMetric]:
    """None means every default one. Plugins may be slow to import, so they load only if asked."""
    if names is None or not set(names) <= METRICS.keys():
        load_plugins()
    if names is None:
        names = [name for name, metric in METRICS.items() if metric.by_default]
    for name in names or [""]:
        if name not in METRICS:
            raise MnmtError(
                f"--metrics: '{name}' is not one of {', '.join(METRICS)}."
                + (did_you_mean(name.lower(), METRICS) or " Is its plugin installed?" * bool(name))
            )
    _check_all_used(flags or MetricFlags(), names)
    by_title: dict[str, CheckedMetric] = {}
    for name in dict.fromkeys(names):
        metric = CheckedMetric(name, partial(METRICS[name].create, flags or MetricFlags()))
        if (other := by_title.setdefault(metric.title, metric)) is not metric:
            raise MnmtError(
                f"The metrics '{other.name}' and '{metric.name}' both have the title "
                f"'{metric.title}'. Choose one with --metrics."
            )
    return list(by_title.values())


def _check_all_used(flags: MetricFlags, names: Sequence[str]) -> None:
    for field, metric in (
        ("tokenize", "bleu"),
        ("comet_command", "comet"),
        ("comet_model", "comet"),
    ):
        if metric not in names and getattr(flags, field) != getattr(MetricFlags, field):
            raise MnmtError(f"{spell(field)} is for the metric {metric}. Add it to --metrics.")


def corpus_scores(metrics: Sequence[CheckedMetric], lines: Lines) -> dict[str, float]:
    parts = list(lines.parts(_LINES_AT_ONCE))
    totals: dict[str, list[np.ndarray]] = {metric.name: [] for metric in metrics}
    for metric in metrics:
        metric.prepare(parts)
    for part in parts:
        for metric in metrics:
            totals[metric.name].append(metric.statistics(part).sum(axis=0))
    return {each.name: float(each.scores(np.sum(totals[each.name], axis=0))) for each in metrics}
