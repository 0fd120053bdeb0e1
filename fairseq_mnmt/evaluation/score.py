"""Step 3: from hypotheses to results. Each route is scored and checked, and then summed up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fairseq_mnmt import __version__
from fairseq_mnmt.decoding.recommendations import Advice
from fairseq_mnmt.errors import MnmtError, listed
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
from fairseq_mnmt.evaluation.metrics.ngrams import TokenBleu, bleu_scores, ratio
from fairseq_mnmt.evaluation.options import STRAIGHT, DirectionGroup, Evaluation
from fairseq_mnmt.evaluation.plan import Plan, warned
from fairseq_mnmt.evaluation.privacy import without_paths
from fairseq_mnmt.evaluation.recommend import LEAST_SEGMENTS, Trial, recommend, try_way
from fairseq_mnmt.evaluation.results import (
    GLOBAL_BLEU,
    SIMILARITY,
    Cell,
    Group,
    MetricFacts,
    PivotComparison,
    Recommended,
    Results,
    Route,
    Summary,
    SystemFacts,
    measured_hop,
    route_name,
)
from fairseq_mnmt.evaluation.review import ConfidenceCheck, check_confidence
from fairseq_mnmt.evaluation.significance import (
    RunsByMetric,
    Sampled,
    estimates,
    mean_of,
    paired_p_value,
)
from fairseq_mnmt.evaluation.suites import RouteTest
from fairseq_mnmt.languages import Direction, hub_of, match_language, standard_code
from fairseq_mnmt.progress import progress

_OVER_WORDS = "sacrebleu's tokenizer for each target language"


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


def score(plan: Plan, runs: Sequence[Outputs]) -> tuple[Results, list[Scored]]:
    options, tests = plan.options, [test for run in runs for test in run.tests]
    check = plan.language_check
    scored = _score_routes(plan, runs, check)
    sizes = {x.test_set.name: len(x.test_set.segments[x.route[0]]) for x in tests}
    results = Results(
        release=__version__,
        limit=options.limit if options.limit and options.limit < max(sizes.values()) else None,
        test_sets=sizes,
        segmentation=plan.pieces.description if plan.pieces else _OVER_WORDS,
        langid_languages=check.by_langid if check.restricted else None,
        learned_languages=check.learned,
        signatures={
            code: {metric.name: metric.signature(code) for metric in plan.metrics}
            for code in sorted({test.route[-1] for test in tests})
        },
        systems=[run.facts for run in runs],
        summaries=[],
        cells=[each.cell for each in scored],
        notes=[*_notes_on_runs([run.facts for run in runs]), *_notes_on_forms(scored)],
        metrics={x.name: MetricFacts(x.title, x.lower_is_better) for x in plan.metrics},
        encoder=options.encoder if plan.encoder else None,
        recommendations=list(_recommendations(plan, scored)),
    )
    for suite, on_text in plan.notes.items():
        own, notes = [each for each in scored if each.cell.suite == suite], list(on_text)
        by_system = {name: [x for x in own if x.cell.system == name] for name in results.run_counts}
        for evaluation in Evaluation:
            results.summaries.extend(_summarise(evaluation, by_system, notes))
        for group in options.table or _usual_groups(plan):
            results.groups.extend(_score_group(group, by_system, plan.languages))
        for cells in by_system.values():
            results.pivot_comparisons.extend(_compare_with_hub(cells))
        results.notes.extend(f"{suite}: {note}" if suite else note for note in notes)
    for name in (group.name for group in options.table):
        if all(group.name != name for group in results.groups):
            note = f"--table: {name} has no direction that the systems have in common."
            results.notes.append(warned(note))
    return without_paths(results, options), scored


def _usual_groups(plan: Plan) -> list[DirectionGroup]:
    hub = hub_of({each for run in plan.runs for each in run.facts.supervised}, plan.languages)
    name = "en" if standard_code(hub) == "en" else hub
    into, out_of = DirectionGroup(f"into-{name}", target=hub), DirectionGroup(f"from-{name}", hub)
    return [into, out_of, DirectionGroup.parse(Evaluation.ZERO_SHOT)]


def _recommendations(plan: Plan, scored: Sequence[Scored]) -> Iterator[Recommended]:
    """None for a zero-shot direction, if the user left out the way that it must beat."""
    trials: dict[tuple[str, str, Direction], dict[Advice, Trial]] = defaultdict(dict)
    tests = {}
    for cell, test, runs in scored:  # A direction's way through the hub comes last.
        for run in (run for run in runs if run.trials):
            key = cell.suite, run.outputs.facts.label, cell.direction
            trials[key] |= run.trials
            tests[key] = test
    has_hub = Evaluation.THROUGH_HUB in plan.options.wanted
    for key in sorted(tests, key=lambda key: (list(plan.notes).index(key[0]), key[2])):
        is_whole = has_hub or tests[key].evaluation is Evaluation.SUPERVISED
        direct = trials[key].get(Advice.DIRECT)
        if is_whole and direct and direct.segments >= LEAST_SEGMENTS:
            yield Recommended(*key[:2], recommend(tests[key], trials[key]))


def _notes_on_forms(scored: Sequence[Scored]) -> Iterator[str]:
    most: Counter[str] = Counter()
    for _, test, runs in scored:
        name = f"{test.test_set.name} in {test.route[-1]}"
        most |= Counter({name: max(run.unlike for run in runs)})
    if most:
        yield warned(
            "outputs and references differ in Unicode form, in up to so many lines: "
            f"{listed(f'{name} ({count:,})' for name, count in most.most_common())}. They "
            "are scored as they are, unless you give --normalize nfc."
        )


def _notes_on_runs(runs: Sequence[SystemFacts]) -> Iterator[str]:
    for name in dict.fromkeys(run.name for run in runs if not run.supervised_is_known):
        yield (
            f"{name}: its supervised directions are unknown, so the split into supervised and "
            "zero-shot only groups its scores. `mnmt import --lang-pairs` names them."
        )
    # Runs of one name should differ in their seed, and in nothing else.
    for a, b in (pair for pair in combinations(runs, 2) if pair[0].name == pair[1].name):
        both = f"{a.label} and {b.label}"
        if a.seed is not None and a.seed == b.seed:
            yield warned(f"{both} both have seed {a.seed}, so p may be too small.")
        if (a.arch, a.parameters, a.remedies) != (b.arch, b.parameters, b.remedies):
            yield warned(f"{both} count as seeds of one system, but were not trained alike.")


def _score_routes(plan: Plan, runs: Sequence[Outputs], check: LanguageCheck) -> list[Scored]:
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


def _summarise(
    evaluation: Evaluation, by_system: Mapping[str, Sequence[Scored]], notes: list[str]
) -> Iterator[Summary]:
    """Over the routes that all systems have. Only the supervised score counts supervised ones."""
    own = {
        name: [x for x in by_system[name] if x.cell.evaluation is evaluation] for name in by_system
    }
    wanted = evaluation is Evaluation.SUPERVISED
    routes = {
        name: {x.cell.route for x in own[name] if x.cell.supervised == wanted} for name in own
    }
    filled = list(filter(None, routes.values()))
    if any(each != filled[0] for each in filled):
        note = "no direction is common to all systems, so each covers its own."
        if common := set.intersection(*filled):
            routes = {name: each & common for name, each in routes.items()}
            share = f"{len(common)} of {len(set.union(*filled))}"
            note = f"the scores cover the {share} directions that all systems have."
        notes.append(f"{evaluation.flag}: {note}")
    for unfiltered in (False, True) if evaluation is Evaluation.ROUND_TRIP else (False,):
        peers: dict[frozenset[Route], dict[str, RunsByMetric]] = defaultdict(dict)
        for name in filter(own.get, own):
            covered = [x for x in own[name] if x.cell.route in routes[name]]
            covered = [x for x in covered if unfiltered or not x.cell.struck]
            earlier = peers[frozenset(x.cell.route for x in covered)]
            scores = _pooled_scores(covered) if covered else {}
            report = mean_report([x.cell.language for x in covered]) if covered else None
            verdicts = Counter(x.cell.language.verdict for x in own[name])
            failed, passed = verdicts[Verdict.FAILED], verdicts[Verdict.PASSED]
            yield Summary(
                evaluation,
                name,
                unfiltered,
                directions=len(covered),
                scores=estimates(scores, earlier),
                right_language=report.right_language if report else None,
                references=report.references if report else None,
                copied=report.copied if report else None,
                off_target=report.off_target if report else {},
                directions_checked=sum(x.cell.language.right_language is not None for x in covered),
                checks=verdicts.total(),
                failed_checks=failed,
                checks_without_verdict=verdicts.total() - failed - passed,
                suite=own[name][0].cell.suite,
                floors=mean_floors([x.cell.floors for x in covered]),
            )
            earlier[name] = scores


def _pooled_scores(covered: Sequence[Scored]) -> RunsByMetric:
    """With global BLEU: summing statistics gives the BLEU of the concatenated outputs."""
    by_run = zip(
        *(filter(None, (run.global_totals for run in x.runs)) for x in covered), strict=True
    )
    pooled = [Sampled.sum(totals).map(bleu_scores) for totals in by_run]
    return {**({GLOBAL_BLEU: pooled} if pooled else {}), **_mean_scores(covered)}


def _mean_scores(covered: Sequence[Scored]) -> RunsByMetric:
    """Each run's mean over these cells of one system."""
    by_run = list(zip(*(each.runs for each in covered), strict=True))
    return {
        metric: [Sampled.mean([each.scores[metric] for each in run]) for run in by_run]
        for metric in covered[0].cell.scores
    }


def _score_group(
    group: DirectionGroup, by_system: Mapping[str, Sequence[Scored]], languages: Sequence[str]
) -> Iterator[Group]:
    """Over the directions that are common to all systems that have any."""
    sides = {0: group.source, 1: group.target}
    wanted = {side: match_language(code, languages) for side, code in sides.items() if code}
    own: dict[str, dict[Direction, Scored]] = defaultdict(dict)
    for each in (x for cells in by_system.values() for x in cells):
        fits = all(each.cell.direction[side] == code for side, code in wanted.items())
        if fits and each.cell.evaluation in group.evaluations:
            own[each.cell.system][each.cell.direction] = each
    common = sorted(set.intersection(*map(set, own.values()))) if own else []
    earlier: dict[str, RunsByMetric] = {}
    for name, cells in own.items() if common else ():
        scores, suite = _mean_scores([cells[each] for each in common]), cells[common[0]].cell.suite
        floors = mean_floors([cells[each].cell.floors for each in common])
        yield Group(suite, group.name, name, len(common), estimates(scores, earlier), floors)
        earlier[name] = scores


def _compare_with_hub(cells: Sequence[Scored]) -> Iterator[PivotComparison]:
    """For one system: the mean over the directions that have both ways, and then each of them."""
    direct, pivoted = (
        {str(each.cell.direction): each for each in cells if each.cell.evaluation is evaluation}
        for evaluation in (Evaluation.ZERO_SHOT, Evaluation.THROUGH_HUB)
    )
    both = [direction for direction in direct if direction in pivoted]
    for label, directions in [(None, both), *((each, [each]) for each in both)] if both else ():
        ours, theirs = (_mean_scores([x[each] for each in directions]) for x in (direct, pivoted))
        for metric in ours:
            means = mean_of(ours[metric]), mean_of(theirs[metric])
            p_value = paired_p_value(ours[metric], theirs[metric])
            yield PivotComparison(
                cells[0].cell.suite, cells[0].cell.system, label, metric, *means, p_value
            )
