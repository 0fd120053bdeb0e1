"""Each run on each route: its scores, its floors and its language check."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.decoding.recommendations import Advice
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.decode import Outputs
from fairseq_mnmt.evaluation.floors import Floors, Scorer, mean_floors
from fairseq_mnmt.evaluation.language_check import (
    Faults,
    LanguageCheck,
    LanguageReport,
    Verdict,
    mean_report,
)
from fairseq_mnmt.evaluation.metrics import Lines, count_unlike
from fairseq_mnmt.evaluation.metrics.builtin import Bleu
from fairseq_mnmt.evaluation.metrics.ngrams import TokenBleu, ratio
from fairseq_mnmt.evaluation.options import STRAIGHT, Evaluation
from fairseq_mnmt.evaluation.plan import Plan
from fairseq_mnmt.evaluation.recommend import Trial, try_way
from fairseq_mnmt.evaluation.results import (
    SIMILARITY,
    Cell,
    Route,
    measured_hop,
    route_name,
)
from fairseq_mnmt.evaluation.review import ConfidenceCheck, check_confidence
from fairseq_mnmt.evaluation.significance import (
    RunsByMetric,
    Sampled,
    estimates,
)
from fairseq_mnmt.evaluation.suites import RouteTest
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.progress import progress


class RunScores(NamedTuple):
    """One run on one route."""

    outputs: Outputs
    output_language: LanguageReport
    pivot_language: LanguageReport | None
    pivot_faults: Faults
    faults: Faults  # in the output
    scores: dict[str, Sampled]
    line_scores: dict[str, np.ndarray]
    global_totals: Sampled | None = None  # BLEU statistics in the global segmentation.
    floors: Floors | None = None
    trials: Mapping[Advice, Trial] = {}  # Of a model: this way, and perhaps its dictionary.
    unlike: int = 0  # lines whose Unicode form is not the reference's
    confidence: ConfidenceCheck | None = None


class Scored(NamedTuple):
    """A cell, with what is needed to bootstrap a mean of cells, and to show its lines."""

    cell: Cell
    test: RouteTest
    runs: list[RunScores]


def score_routes(plan: Plan, runs: Sequence[Outputs], check: LanguageCheck) -> list[Scored]:
    """Tests that share references are scored in a row, so that those are indexed once."""
    pairs = [(test, run) for run in runs for test in run.tests]
    by_reference: dict[tuple, dict[RouteTest, list[Outputs]]] = defaultdict(dict)
    for test, run in sorted(pairs, key=lambda pair: pair[0].size):
        by_reference[test.test_set.name, test.route[-1], test.size].setdefault(test, []).append(run)
    scored: list[Scored] = []
    form = plan.options.normalize
    with progress("scoring", len(pairs), "directions") as advance:
        with_references = [each for each in pairs if each[0].evaluation != Evaluation.SIMILARITY]
        for metric in plan.metrics:
            texts = (_lines(test, run.hypotheses(test)) for test, run in with_references)
            metric.prepare(each.normalized(form) for each in texts)
        for tests in by_reference.values():
            scorers = {
                source: Scorer(_lines(test, test.sources), plan.floor_metrics, form)
                for source, test in {test.route[0]: test for test in tests}.items()
            }
            references = next(iter(scorers.values())).references
            global_bleu = TokenBleu([references], plan.pieces.split) if plan.pieces else None
            for test, own in tests.items():
                found = _score_test(plan, test, own, check, global_bleu, scorers[test.route[0]])
                scored += _cells(test, list(found))
                advance(len(own))
    suite, kind = list(plan.notes).index, list(Evaluation).index
    scored.sort(key=lambda x: (suite(x.test.suite), kind(x.test.evaluation), x.test.route))
    return scored


def _lines(test: RouteTest, hypotheses: Sequence[str]) -> Lines:
    source, target = test.route[0], test.route[-1]
    return Lines(tuple(hypotheses), (tuple(test.references),), target, tuple(test.sources), source)


def _score_test(
    plan: Plan,
    test: RouteTest,
    runs: Sequence[Outputs],
    check: LanguageCheck,
    global_bleu: TokenBleu | None,
    scorer: Scorer,
) -> Iterator[RunScores]:
    texts = [run.hypotheses(test) for run in runs]
    checks = [
        _check_languages(plan, test, check, run.pivots(test), text)
        for run, text in zip(runs, texts, strict=True)
    ]
    if plan.encoder and test.evaluation is Evaluation.SIMILARITY:
        failures = [faults.copied.union(faults.off_target) for *_, faults in checks]
        statistics = plan.encoder.statistics(test.sources, texts, failures)
        for run, checked, rows in zip(runs, checks, statistics, strict=True):
            mean = Sampled.totals(rows).map(lambda totals: ratio(totals[..., 0], totals[..., 1]))
            by_line = np.where(rows[:, 1], rows[:, 0], np.nan)
            yield RunScores(run, *checked, {SIMILARITY: mean}, {SIMILARITY: by_line})
        return
    for run, checked, text in zip(runs, checks, texts, strict=True):
        lines, totals, scores, line_scores = scorer.lines(text), {}, {}, {}
        try:
            for metric in plan.metrics:
                rows = scorer.statistics(metric, lines)
                totals[metric.name] = scorer.totals(rows)
                scores[metric.name] = totals[metric.name].map(metric.scores)
                line_scores[metric.name] = np.where(
                    scorer.counted, metric.line_scores(rows), np.nan
                )
        except MnmtError as error:
            raise MnmtError(
                f"{error} That was for {run.facts.label} on {route_name(test.route)} of the test "
                f"set {test.test_set.name}. Mend the metric, or leave it out with --metrics."
            ) from error
        if global_bleu:
            pooled = scorer.totals(global_bleu.statistics(lines.outputs))
        else:
            pooled = totals.get(Bleu.name) or scorer.totals(Bleu().count(lines))
        floors, trials, sure = None, {}, None
        if test.evaluation in STRAIGHT:
            floors = scorer.floors(text, looked_up := run.by_dictionary(test))
            sure = check_confidence(run.ratings.get((test.suite, test.route), {}), scorer, text)
            if run.facts.arch:
                is_direct = len(test.route) == 2
                way = Advice.DIRECT if is_direct else Advice.HUB
                trials[way] = try_way(scorer, text, checked[0])
                if looked_up and is_direct:
                    language, *_ = _check_languages(plan, test, check, None, looked_up)
                    trials[Advice.DICTIONARY] = try_way(scorer, looked_up, language)
        unlike = count_unlike(lines.outputs, scorer.references)
        yield RunScores(run, *checked, scores, line_scores, pooled, floors, trials, unlike, sure)


def _check_languages(
    plan: Plan, test: RouteTest, check: LanguageCheck, pivots: list[str] | None, outputs: list[str]
) -> tuple[LanguageReport, LanguageReport | None, Faults, Faults]:
    """After the last hop, and after any pivot."""

    def inspect(hop: Route, inputs: list[str], text: list[str]) -> tuple[LanguageReport, Faults]:
        human = test.test_set.segments.get(hop[-1], plan.human_text.get((test.suite, hop[-1]), []))
        return check.inspect(Direction(hop[0], hop[-1]), inputs, text, human[: test.size])

    if pivots is None:
        report, faults = inspect(test.route, test.sources, outputs)
        return report, None, Faults({}, set()), faults
    of_pivot, in_pivot = inspect(test.route[:-1], test.sources, pivots)
    report, faults = inspect(test.route[-2:], pivots, outputs)
    return report, of_pivot, in_pivot, faults


def _cells(test: RouteTest, runs: Sequence[RunScores]) -> list[Scored]:
    """One for each system. A round trip that fails the check for any is struck out for all."""
    scored, earlier = [], dict[str, RunsByMetric]()
    for name in dict.fromkeys(run.outputs.facts.name for run in runs):
        own = [run for run in runs if run.outputs.facts.name == name]
        scores = {metric: [run.scores[metric] for run in own] for metric in own[0].scores}
        pivots = [run.pivot_language for run in own if run.pivot_language]
        cell = Cell(
            test.evaluation,
            name,
            test.route,
            test.test_set.name,
            test.size,
            supervised=measured_hop(test.evaluation, test.route) in own[0].outputs.facts.supervised,
            struck=False,
            scores=estimates(scores, earlier),
            output_language=mean_report([run.output_language for run in own]),
            pivot_language=mean_report(pivots) if pivots else None,
            suite=test.suite,
            floors=mean_floors([run.floors for run in own]),
            confidence=own[0].confidence,
        )
        scored.append(Scored(cell, test, own))
        earlier[name] = scores
    failed = any(each.cell.language.verdict is Verdict.FAILED for each in scored)
    if failed and test.evaluation is Evaluation.ROUND_TRIP:
        return [each._replace(cell=replace(each.cell, struck=True)) for each in scored]
    return scored
