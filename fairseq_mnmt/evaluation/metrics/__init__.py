"""Choose metrics and score a text. Any named subclass of `Metric`, here or in a plugin, is one."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fairseq_mnmt.errors import MnmtError, did_you_mean
from fairseq_mnmt.evaluation.metrics.base import METRICS, CheckedMetric, Lines, Metric
from fairseq_mnmt.evaluation.metrics.builtin import bleu_from_statistics, bleu_statistics
from fairseq_mnmt.evaluation.options import BUILT_IN, MetricOptions
from fairseq_mnmt.flags import spell
from fairseq_mnmt.plugins import load_plugins

__all__ = ["METRICS", "Lines", "Metric", "bleu_from_statistics", "bleu_statistics"]

_LINES_AT_ONCE = 500  # Keeps the n-gram arrays small, whatever the size of a file.
_METRIC_OF_FLAG = {"tokenize": "bleu", "comet_command": "comet", "comet_model": "comet"}


def choose_metrics(
    names: Sequence[str] | None = BUILT_IN, options: MetricOptions | None = None
) -> list[CheckedMetric]:
    """None means every default one. Plugins may be slow to import, so they load only if asked."""
    options = options or MetricOptions()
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
    for field, name in _METRIC_OF_FLAG.items():
        if name not in names and getattr(options, field) != getattr(MetricOptions, field):
            raise MnmtError(f"{spell(field)} is for the metric {name}. Add it to --metrics.")
    by_title: dict[str, CheckedMetric] = {}
    for name in dict.fromkeys(names):
        metric = CheckedMetric(name, partial(METRICS[name].create, options), options.normalize)
        if (other := by_title.setdefault(metric.title, metric)) is not metric:
            raise MnmtError(
                f"The metrics '{other.name}' and '{metric.name}' both have the title "
                f"'{metric.title}'. Choose one with --metrics."
            )
    return list(by_title.values())


def corpus_scores(metrics: Sequence[CheckedMetric], lines: Lines) -> dict[str, float]:
    parts = list(lines.parts(_LINES_AT_ONCE))
    totals: dict[str, list[np.ndarray]] = {metric.name: [] for metric in metrics}
    for metric in metrics:
        metric.prepare(parts)
    for part in parts:
        for metric in metrics:
            totals[metric.name].append(metric.statistics(part).sum(axis=0))
    return {each.name: float(each.scores(np.sum(totals[each.name], axis=0))) for each in metrics}


def count_unlike(outputs: Sequence[str], references: Sequence[str]) -> int:
    """The lines in which just one of the two is in NFC, so that equal letters may not match."""
    is_composed = partial(unicodedata.is_normalized, "NFC")
    pairs = zip(outputs, references, strict=True)
    return sum(is_composed(ours) != is_composed(x) for ours, x in pairs if x.strip())


def check_blanks(name: str, references: Sequence[Sequence[str]]) -> Iterator[str]:
    """Refuse references that have no text, and give a note on lines that have no reference."""
    rows = enumerate(zip(*references, strict=True), start=1)
    blank = [number for number, row in rows if not any(map(str.strip, row))]
    if len(blank) == len(references[0]):
        raise MnmtError(f"{name}: every line is blank, so there is nothing to score against.")
    if blank:
        yield (
            f"{name}: {len(blank):,} of {len(references[0]):,} lines have no reference, the first "
            f"being line {blank[0]:,}. As in sacrebleu, they are scored against an empty one."
        )


def check_tabs(name: str, references: Sequence[str], twins: Sequence[str]) -> Iterator[str]:
    """Refuse a text with tabs in most lines, and give a note on one with a few.

    The fields could be references, or an id, a source and a reference, so they are not guessed at.
    Tabs that a line's twin has too, in the source or the output, belong to the text.
    """
    rows = enumerate(zip(references, twins, strict=True), start=1)
    tabbed = {n: line for n, (line, twin) in rows if line.count("\t") > twin.count("\t")}
    parted = [number for number, line in tabbed.items() if "\t" in line.strip()]
    if not parted:
        return
    found = (
        f"{name}: {len(parted):,} of {len(references):,} lines have a tab inside, the first being "
        f"line {parted[0]:,}."
    )
    if 2 * sum(map(_has_text, tabbed.values())) > sum(map(_has_text, references)):
        raise MnmtError(
            f"{found} If tabs separate references, give each a file of its own, as `cut -f1` and "
            "`cut -f2` do. If they are part of the text, change them to spaces."
        )
    yield f"{found} Each line is scored as one reference."


def _has_text(line: str) -> bool:
    return bool(line.strip())
