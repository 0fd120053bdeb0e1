"""`mnmt evaluate` and `mnmt score`. Each imports its work only to run, so that --help is quick."""

import json
import logging
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_mnmt.evaluation.options import EvaluateOptions, ScoreOptions
from fairseq_mnmt.flags import flag

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ScoreCommand(ScoreOptions):
    json: bool = flag(False, "print one JSON object")


def run_evaluate(options: EvaluateOptions) -> None:
    from fairseq_mnmt.api.evaluate import evaluate_with
    from fairseq_mnmt.evaluation.report.text import format_results

    print(format_results(evaluate_with(options), shutil.get_terminal_size().columns))
    logger.info(f"The report is {options.destdir / 'index.html'}")


def run_score(options: ScoreCommand) -> None:
    from fairseq_mnmt.api.score import score_with
    from fairseq_mnmt.evaluation.metrics import METRICS

    if options.hypothesis == Path("-"):
        options = replace(options, hypothesis=Path("/dev/stdin"))
    result = score_with(options)
    if options.json:
        details = {"segments": result.segments, "signatures": result.signatures}
        print(json.dumps(result.scores | details))
        return
    titles = {x: METRICS[x].title + " ↓" * METRICS[x].lower_is_better for x in result.scores}
    width = max(map(len, titles.values()))
    for name, title in titles.items():
        print(f"{title:<{width}} {result.scores[name]:6.2f}  {result.signatures[name]}")
