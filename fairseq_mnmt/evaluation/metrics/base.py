"""What every metric offers, and the checks that name a faulty one before it gives a score."""

import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import MetricOptions
from fairseq_mnmt.plugins import plugin_of, register

METRICS: dict[str, type["Metric"]] = {}

# A name is part of file names and of --metrics, and a key beside these in tables and in JSON.
_NAME = re.compile(r"[a-z0-9][a-z0-9_+-]*")
_TAKEN = ("copied", "global_bleu", "language", "segments", "signatures", "similarity")
_NUMBER_KINDS = "biuf"  # numpy's codes for bool, signed, unsigned and float

Text = tuple[str, ...]  # A string for each line. A tuple can be the key of a cache.


@dataclass(frozen=True)
class Lines:
    """A system's outputs, and the text that they are judged by."""

    outputs: Text
    references: tuple[Text, ...]  # One text for each reference translation.
    target_language: str
    sources: Text | None = None  # None only for a metric that says it needs none.
    source_language: str | None = None
    numbers: Sequence[int] = range(1, sys.maxsize)  # Each line's place in its file.

    @property
    def reference_count(self) -> int | str:
        """How many each line has, or "var" if that varies, as in sacrebleu's signatures."""
        counts = set(map(len, self._references_by_line()))
        return counts.pop() if len(counts) == 1 else "var"

    def _references_by_line(self) -> list[Sequence[str]]:
        """A blank beside another reference is none."""
        rows = zip(*self.references, strict=True)
        return [[each for each in row if each.strip()] or row for row in rows]

    def normalized(self, form: str | None) -> "Lines":
        """In the Unicode form that --normalize names, if any."""
        if form is None:
            return self

        def convert(text: Text) -> Text:
            return tuple(unicodedata.normalize("NFC", line) for line in text)

        return replace(
            self,
            outputs=convert(self.outputs),
            references=tuple(map(convert, self.references)),
            sources=self.sources and convert(self.sources),
        )

    def parts(self, size: int) -> Iterator["Lines"]:
        """At most `size` lines at a time, with equally many references: no metric sees a gap."""
        given = self._references_by_line()
        by_count = defaultdict(list)
        for row, references in enumerate(given):
            by_count[len(references)].append(row)
        for alike in by_count.values():
            for start in range(0, len(alike), size):
                rows = alike[start : start + size]
                yield replace(
                    self,
                    outputs=tuple(self.outputs[row] for row in rows),
                    references=tuple(zip(*(given[row] for row in rows), strict=True)),
                    sources=self.sources and tuple(self.sources[row] for row in rows),
                    numbers=[self.numbers[row] for row in rows],
                )


class Metric:
    """A score made from sums over lines, so that any resample of a test set can be scored.

    Override `sentence`, and the score is its mean. For a score of the whole corpus, override
    `statistics` and `score`. A run makes one instance, so `__init__` may load a model.
    """

    name: ClassVar[str]
    title: ClassVar[str]  # What tables call it; by default, its name.
    lower_is_better: ClassVar[bool] = False
    needs_source: ClassVar[bool] = True
    by_default: ClassVar[bool] = True  # If not, it is computed only where --metrics names it.

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is None:
            return
        if not _NAME.fullmatch(name) or name in _TAKEN:
            raise MnmtError(
                f"The metric {cls.__qualname__} cannot be named '{name}'. Use small letters, "
                f"digits, _, + and -, and none of {', '.join(_TAKEN)}."
            )
        cls.name, cls.title = name, vars(cls).get("title", name)
        register(METRICS, name, cls)

    @classmethod
    def create(cls, options: MetricOptions) -> Self:
        return cls()

    def prepare(self, everything: Iterable[Lines]) -> None:
        """Called once with all that a run will score, for a metric that is slow to start."""

    def sentence(self, source: str, output: str, references: Sequence[str]) -> float:
        """The score of one line."""
        raise NotImplementedError("it defines neither `sentence` nor `statistics`")

    def statistics(self, lines: Lines) -> ArrayLike:
        """A row of numbers for each line. A single number `x` stands for the row `[x, 1]`."""
        sources = lines.sources or [""] * len(lines.outputs)
        rows = zip(sources, lines.outputs, *lines.references, strict=True)
        values = []
        for number, (source, output, *references) in zip(lines.numbers, rows, strict=False):
            try:
                values.append(self.sentence(source, output, references))
            except Exception as error:
                error.add_note(f"on line {number}")
                raise
        return values

    def score(self, totals: np.ndarray) -> float:
        """The score, from the sum of the rows. By default, the first total over the second."""
        if len(totals) != 2:
            raise NotImplementedError(f"its rows have {len(totals)} numbers, so define `score`")
        return totals[0] / totals[1]

    def scores(self, totals: np.ndarray) -> ArrayLike:
        """`score` for each row of (samples, statistics). Override it to work on whole arrays."""
        return [self.score(row) for row in totals]

    def line_scores(self, rows: np.ndarray) -> ArrayLike:
        """Each line's own score, for the report's page."""
        return self.scores(rows)

    def signature(self, language: str, references: int | str) -> str:
        """All that a reader must know to get the same score in this target language."""
        package = plugin_of(type(self))
        origin = f"|plugin:{package}|version:{version(package)}" if package else ""
        return f"nrefs:{references}|class:{type(self).__qualname__}{origin}"


class CheckedMetric:
    def __init__(self, name: str, make: Callable[[], Metric], form: str | None = None) -> None:
        self.name, self._form = name, form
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
        return f"{signature}|unicode:{self._form}" if self._form else signature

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
