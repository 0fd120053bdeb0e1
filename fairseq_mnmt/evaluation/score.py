"""Step 3: from hypotheses to results. Each route is scored and checked, and then summed up."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from fairseq_mnmt import __version__
from fairseq_mnmt.decoding.options import AUTO
from fairseq_mnmt.decoding.recommendations import Advice
from fairseq_mnmt.errors import listed
from fairseq_mnmt.evaluation.cells import Scored, score_routes
from fairseq_mnmt.evaluation.decode import Outputs
from fairseq_mnmt.evaluation.floors import mean_floors
from fairseq_mnmt.evaluation.language_check import (
    Verdict,
    mean_report,
)
from fairseq_mnmt.evaluation.metrics.ngrams import bleu_scores
from fairseq_mnmt.evaluation.options import DirectionGroup, Evaluation
from fairseq_mnmt.evaluation.plan import Plan, warned
from fairseq_mnmt.evaluation.privacy import without_paths
from fairseq_mnmt.evaluation.recommend import LEAST_SEGMENTS, Trial, recommend
from fairseq_mnmt.evaluation.results import (
    GLOBAL_BLEU,
    Group,
    MetricFacts,
    PivotComparison,
    Recommended,
    Results,
    Route,
    Summary,
    SystemFacts,
)
from fairseq_mnmt.evaluation.significance import (
    RunsByMetric,
    Sampled,
    estimates,
    mean_of,
    paired_p_value,
)
from fairseq_mnmt.languages import Direction, hub_of, match_language, standard_code

_OVER_WORDS = "sacrebleu's tokenizer for each target language"


def score(plan: Plan, runs: Sequence[Outputs]) -> tuple[Results, list[Scored]]:
    options, tests = plan.options, [test for run in runs for test in run.tests]
    check, facts = plan.language_check, [run.facts for run in runs]
    scored = score_routes(plan, runs, check)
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
        systems=facts,
        summaries=[],
        cells=[each.cell for each in scored],
        notes=[*_notes_on_runs(facts), *_notes_on_routes(plan), *_notes_on_forms(scored)],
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
        for name, cells in by_system.items():
            run = next(run for run in plan.runs if run.facts.name == name)
            both_ways = [x for x in cells if not run.is_routed(x.cell.direction)]
            results.pivot_comparisons.extend(_compare_with_hub(both_ways))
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
    """Only of the model's own search, and of no zero-shot direction without its baseline."""
    if plan.options.search != AUTO:
        return
    trials: dict[tuple[str, str, Direction], dict[Advice, Trial]] = defaultdict(dict)
    tests = {}
    for cell, test, runs in scored:  # A direction's way through the hub comes last.
        for run in (run for run in runs if run.trials):
            key = cell.suite, run.outputs.facts.label, cell.direction
            trials[key] |= run.trials
            tests[key] = test
    planned = {run.facts.label: run for run in plan.runs}
    has_hub = Evaluation.THROUGH_HUB in plan.options.wanted
    for key in sorted(tests, key=lambda key: (list(plan.notes).index(key[0]), key[2])):
        is_whole = has_hub or tests[key].evaluation is Evaluation.SUPERVISED
        direct = trials[key].get(Advice.DIRECT)
        if is_whole and direct and direct.segments >= LEAST_SEGMENTS:
            is_routed = planned[key[1]].is_routed(key[2]) and len(tests[key].route) > 2
            yield Recommended(*key[:2], recommend(tests[key], trials[key], is_routed))


def _notes_on_routes(plan: Plan) -> Iterator[str]:
    for run in {run.facts.name: run for run in plan.runs}.values():
        if any(len(x.route) == 2 and run.is_routed(Direction(*x.route)) for x in run.tests):
            yield (
                f"{run.facts.name} has no direct way between languages that were not paired, so "
                "its zero-shot scores are those of its way through the hub."
            )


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
