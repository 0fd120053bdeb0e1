"""Which lines to review first, and whether confidence agrees with chrF well enough to tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairseq_mnmt.evaluation.floors import Scorer
from fairseq_mnmt.evaluation.metrics.ngrams import chrf_scores, chrf_statistics

_RATED_IN_ALL, _LEAST_RATED = 20_000, 100  # lines of a system, and of a direction
_LISTED = 20

# By a line's index: its confidence, and its mean log-probability if a network gave one.
Ratings = Mapping[int, Sequence[float]]


@dataclass(frozen=True)
class ConfidenceCheck:
    lines: int  # that were rated
    # Spearman's correlation with sentence chrF. None if either is the same for all lines.
    spearman: float | None
    probability: float | None  # The same, for the model's probability alone.
    review: list[tuple[int, float]]  # the number and confidence of the least sure lines


def rows_to_rate(size: int, directions: int) -> list[int]:
    """All, or as many as a direction can afford, evenly spaced."""
    count = min(size, max(_RATED_IN_ALL // directions, _LEAST_RATED))
    return [n * size // count for n in range(count)]


def check_confidence(
    ratings: Ratings, scorer: Scorer, outputs: Sequence[str]
) -> ConfidenceCheck | None:
    if not (rows := [row for row in ratings if row < len(outputs)]):
        return None
    review = sorted(rows, key=lambda row: ratings[row][0])[:_LISTED]
    # Both figures are judged on the same lines, so those without words count for neither.
    counted = [row for row in rows if scorer.counted[row]]
    scored = [row for row in counted if ratings[row][1] is not None]
    lines, counted = scorer.lines(outputs), scored or counted
    chrf = chrf_scores(chrf_statistics(lines.references, lines.outputs, False))
    return ConfidenceCheck(
        len(rows),
        spearman([ratings[row][0] for row in counted], chrf[counted]),
        spearman([ratings[row][1] for row in scored], chrf[scored]),
        [(row + 1, round(ratings[row][0], 3)) for row in review],
    )


def spearman(*columns: Sequence[float] | np.ndarray) -> float | None:
    """Of two columns. Equal values share their mean rank."""
    ranks = []
    for column in columns:
        _, kinds, counts = np.unique(column, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((counts.cumsum() - counts / 2)[kinds])
    return float(np.corrcoef(ranks)[0, 1])
