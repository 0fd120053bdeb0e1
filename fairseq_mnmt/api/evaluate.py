"""`fairseq_mnmt.evaluate`, which `mnmt evaluate` calls."""

from typing import Any

from fairseq_mnmt.errors import reporting_os_errors
from fairseq_mnmt.evaluation.decode import decode
from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.evaluation.plan import make_plan
from fairseq_mnmt.evaluation.recommend import remember_recommendations
from fairseq_mnmt.evaluation.report import open_report, write_report
from fairseq_mnmt.evaluation.results import Results
from fairseq_mnmt.evaluation.score import score
from fairseq_mnmt.evaluation.systems import ModelLoader
from fairseq_mnmt.files import locked
from fairseq_mnmt.flags import from_keywords, keywords_from


@keywords_from(EvaluateOptions)
def evaluate(models: Any, **keywords: Any) -> Results:
    """Score systems in every direction, write the report, and return what results.json holds.

    `models` is one model or folder of outputs, a list of them, or a dict that names them. In a
    dict, a list holds the runs of one system. `testpref` may be a dict that names test sets. The
    keywords are the flags of `mnmt evaluate`.

    >>> results = evaluate({"ours": "checkpoints"}, testpref="corpus/test", destdir="report")
    >>> for summary in results.summaries:
    ...     print(summary.evaluation, {name: x.score for name, x in summary.scores.items()})
    """
    return evaluate_with(from_keywords(EvaluateOptions, keywords | {"models": models}))


def evaluate_with(options: EvaluateOptions) -> Results:
    with reporting_os_errors(), locked(options.destdir, "--destdir"):
        destdir, models = open_report(options.destdir), ModelLoader(options)
        plan = make_plan(options, models)
        outputs = decode(plan, models, destdir)
        results, scored = score(plan, outputs)
        write_report(results, scored, destdir)
        remember_recommendations(plan, results)
    return results
