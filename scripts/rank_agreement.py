"""How well the evaluations without references rank a report's systems as references do.

mnmt evaluate MODEL... --evaluations zero-shot,round-trip,parallel-pivot,similarity ...
python scripts/rank_agreement.py REPORT/results.json
"""

import argparse
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
from tabulate import tabulate

from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.results import SIMILARITY, Results
from fairseq_mnmt.languages import Direction

Scores = dict[str, float]  # by system


def agreement(ours: Scores, truth: Scores) -> float:
    """The share of pairs of systems that both put in the same order. A tie counts half."""
    signs = [
        np.sign(ours[a] - ours[b]) * np.sign(truth[a] - truth[b]) for a, b in combinations(truth, 2)
    ]
    return 50 + 50 * fmean(signs)


def means(by_direction: list[Scores]) -> Scores:
    return {system: fmean(each[system] for each in by_direction) for system in by_direction[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--metric", default="bleu")
    parser.add_argument("--systems", nargs="+", help="default: all")
    args = parser.parse_args()
    try:
        with reporting_os_errors():
            results = Results.read(args.results)
    except MnmtError as error:
        parser.error(str(error))

    scores: dict[Evaluation, dict[Direction, Scores]] = defaultdict(lambda: defaultdict(dict))
    for cell in results.cells:
        if not cell.supervised and cell.system in (args.systems or [cell.system]):
            estimate = cell.scores.get(SIMILARITY) or cell.scores[args.metric]
            scores[cell.evaluation][cell.direction][cell.system] = estimate.score
    truth = scores.pop(Evaluation.ZERO_SHOT)
    rows = []
    for evaluation, ours in scores.items():
        common = [direction for direction in ours if direction in truth]
        overall = agreement(*(means([side[each] for each in common]) for side in (ours, truth)))
        each_alone = fmean(agreement(ours[each], truth[each]) for each in common)
        rows.append([evaluation, len(common), overall, each_alone])
    headers = ["", "directions", "% of pairs, by the mean", "% of pairs, by direction"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
