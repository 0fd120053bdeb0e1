"""The tables of scores, and the list of every table of a report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean

from fairseq_mnmt.decoding.recommendations import Advice
from fairseq_mnmt.evaluation.destdir import REVIEW
from fairseq_mnmt.evaluation.floors import CHRF, FLOORS, Floors
from fairseq_mnmt.evaluation.language_check import PASS_MARK, LanguageReport, format_off_target
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.recommend import RULE
from fairseq_mnmt.evaluation.report.formats import Entry, Number, Record, Table, number
from fairseq_mnmt.evaluation.report.matrices import MARKED, is_marked, matrices, measures
from fairseq_mnmt.evaluation.report.systems import (
    budget_table,
    distance_table,
    mean_costs,
    signature_table,
    system_table,
)
from fairseq_mnmt.evaluation.results import (
    GLOBAL_BLEU,
    Group,
    MetricFacts,
    Results,
    Summary,
    route_name,
)
from fairseq_mnmt.evaluation.significance import SIGNIFICANT, Estimate, clear_leader

LUCK = "the luck of training"  # What a p-value from one seed does not cover.
UNNAMED = "unnamed"  # What the suite without a name is called beside others.


def all_tables(results: Results) -> dict[str, Table]:
    """Every table that has rows, by the name of its files. A named suite's have a folder."""
    found = {
        "systems": system_table(results),
        "budget": budget_table(results),
        "signatures": signature_table(results),
    }
    for run in (run for run in results.systems if run.language_vectors):
        found[f"vectors.{run.label}"] = distance_table(run.language_vectors, run.label)
    unscored = set(found)
    found |= {f"paper.{metric}": paper_table(results, metric) for metric in results.metrics}
    for suite, part in results.by_suite().items():
        for name, table in _of_suite(part):
            title = f"{suite}: {table.title}" if suite else table.title
            found.setdefault(f"{suite}/{name}".lstrip("/"), replace(table, title=title))
    return {
        name: table if name in unscored else replace(table, caveat=results.caveat)
        for name, table in found.items()
        if table.rows
    }


def _of_suite(results: Results) -> Iterator[tuple[str, Table]]:
    yield "recommendations", recommendation_table(results)
    yield "groups", group_table(results)
    yield "global", global_table(results)
    yield "global-bleu", global_bleu_table(results)
    yield "language-check", language_table(results)
    yield "confidence", confidence_table(results)
    yield "comparisons", comparison_table(results)
    yield f"against-{results.hub_slug}", pivot_table(results)
    yield "directions", direction_table(results)
    for metric in results.metrics:
        yield f"paper.{metric}", paper_table(results, metric)
    titles = measures(results)
    for name, matrix in matrices(results).items():
        for measure in (*matrix.metrics, *matrix.floors, "language", "copied"):
            yield f"{_key(name, results)}.{measure}", matrix.table(measure, titles[measure].heading)


def _key(evaluation: str, results: Results) -> str:
    return (
        f"through-{results.hub_slug}" if evaluation == Evaluation.THROUGH_HUB else str(evaluation)
    )


def summary_scores(results: Results) -> dict[str, MetricFacts]:
    """The scores that any summary has."""
    scores = {GLOBAL_BLEU: MetricFacts("global BLEU")}
    for name, facts in results.all_metrics.items():
        scores[name] = replace(facts, title=f"mean {facts.title}")
    found = {name for summary in results.summaries for name in summary.scores}
    return {name: facts for name, facts in scores.items() if name in found}


def has_arrow(results: Results) -> bool:
    return any(facts.lower_is_better for facts in results.metrics.values())


def evaluation_title(summary: Summary, results: Results) -> str:
    titles = {Evaluation.ZERO_SHOT: "zero-shot", Evaluation.THROUGH_HUB: results.through}
    title = titles.get(summary.evaluation) or summary.evaluation.replace("-", " ")
    return f"{title}, unfiltered" if summary.unfiltered else title


def _row_start(summary: Summary, results: Results) -> Record:
    return {
        "evaluation": evaluation_title(summary, results),
        "system": summary.system,
        "directions": Number(summary.directions, 0),
    }


def _score_columns(metrics: Mapping[str, MetricFacts], scores: Mapping[str, Estimate]) -> Record:
    record: Record = {}
    for name, facts in metrics.items():
        estimate = scores.get(name)
        record[name, facts.heading] = Number(estimate.score, 2) if estimate else None
        record[name, f"± {facts.title}"] = Number(estimate.margin, 2) if estimate else None
        record[name, f"SD {facts.title}"] = number(estimate.deviation, 2) if estimate else None
    return record


def floor_columns(floors: Floors | None) -> Record:
    if not floors:
        return {}
    scores = {name: floors.scores.get(name, {}).get(CHRF) for name in FLOORS}
    return {
        "length ratio": Number(floors.length, 2),
        **{f"{name} chrF": number(score, 2) for name, score in scores.items()},
        "marks": ", ".join(floors.marks) or None,
    }


def group_table(results: Results) -> Table:
    records: list[Record] = [
        {
            "group": group.name,
            "system": group.system,
            "directions": Number(group.directions, 0),
            **_score_columns(results.metrics, group.scores),
            **floor_columns(group.floors),
        }
        for group in results.groups
    ]
    note = f"Each group's means cover the same directions for every system. {_margins(results)}"
    return Table.of_records("Groups of directions", records, note)


def recommendation_table(results: Results) -> Table:
    records = []
    for each in results.recommendations:
        found = each.recommendation
        record: Record = {"system": each.system, "direction": str(found.direction)}
        record |= {"recommendation": found.words, "flags": found.flags or None}
        record["copying chrF"] = Number(found.copying)
        ways = dict(found.ways)
        if found.is_routed:
            ways[Advice.HUB] = ways.pop(Advice.DIRECT)
        for kind in (Advice.DIRECT, Advice.HUB, Advice.DICTIONARY):
            way, name = ways.get(kind), results.through if kind is Advice.HUB else kind
            record[f"{name} chrF"] = Number(way.chrf, marked=bool(way.fault)) if way else None
            record[f"{name}, other line"] = Number(way.other_line) if way else None
        records.append(record | {"default output is": found.ways[Advice.DIRECT].fault})
    return Table.of_records("Recommendations", records, f"{RULE} ! marks a way that fails.")


def _margins(results: Results) -> str:
    return (
        "± is half the 95% bootstrap interval."
        + " SD is the standard deviation over seeds." * (max(results.run_counts.values()) > 1)
        + " Where a score is marked ↓, lower is better." * has_arrow(results)
    )


def global_table(results: Results) -> Table:
    costs = mean_costs(results)
    records = []
    for summary in results.summaries:
        record = _row_start(summary, results) | _score_columns(
            summary_scores(results), summary.scores
        )
        record["% right language"] = number(summary.right_language)
        record["directions checked"] = number(summary.directions_checked, 0)
        failed = f"{summary.failed_checks} of {summary.checks}"
        record["failed checks"] = failed if summary.evaluation is Evaluation.ROUND_TRIP else None
        records.append(record | costs[summary.system] | floor_columns(summary.floors))
    note = (
        "Global BLEU is one BLEU over all directions' outputs, segmented by "
        f"{results.segmentation}. Means are over directions. Round trip, parallel pivot and "
        f"similarity cover zero-shot directions only. {_margins(results)}"
    )
    return Table.of_records("Global scores", records, note)


def global_bleu_table(results: Results) -> Table:
    """Laid out as the paper's Table 3."""
    names = list(results.run_counts)
    rows: dict[str, list[Entry]] = {}
    for summary in results.summaries:
        if summary.evaluation is not Evaluation.SIMILARITY:
            row = rows.setdefault(evaluation_title(summary, results), [None] * len(names))
            if found := summary.scores.get(GLOBAL_BLEU):
                row[names.index(summary.system)] = Number(
                    found.score, 2, deviation=found.deviation, marked=is_marked(summary)
                )
    body = [[title, *row] for title, row in rows.items()]
    note = f"Segmented by {results.segmentation}."
    note += f" {MARKED}" * any(map(is_marked, results.summaries))
    return Table("Global BLEU", ["", *names], body, note)


def _language_columns(found: Summary | LanguageReport) -> Record:
    return {
        "% right language": number(found.right_language),
        "% in references": number(found.references),
        "% copied": number(found.copied),
        "off target": format_off_target(found.off_target) or None,
    }


def language_table(results: Results) -> Table:
    records: list[Record] = [
        {
            **_row_start(summary, results),
            **_language_columns(summary),
            "checks": Number(summary.checks, 0),
            "failed": Number(summary.failed_checks, 0),
            "no verdict": Number(summary.checks_without_verdict, 0),
        }
        for summary in results.summaries
        # Of the two rows for round trips, the unfiltered one shows what went wrong.
        if summary.unfiltered or summary.evaluation is not Evaluation.ROUND_TRIP
    ]
    codes, learned = results.langid_languages, results.learned_languages
    scope = f"restricted to {', '.join(codes)}" if codes else "unrestricted"
    judges = [f"The identifier that was learned for {', '.join(learned)}"] * bool(learned)
    judges += [f"langid, {scope},"] * (codes != [])
    note = (
        f"{', or '.join(judges)} must find the language in {PASS_MARK}% of lines. "
        + f"Where it misses more references, {PASS_MARK}% of their share will do. " * bool(learned)
        + "A round trip that fails for any system is struck out for all; nothing else is. There is "
        "no verdict where human references fail too or the language is unknown. Checks count "
        "supervised directions as well."
    )
    return Table.of_records("Language check", records, note)


def mean_agreement(results: Results, system: str) -> tuple[int, float | None, float | None]:
    """How many directions have a correlation, and its mean for confidence and for probability."""
    checks = [x.confidence for x in results.cells if x.system == system and x.confidence]
    ours = [x.spearman for x in checks if x.spearman is not None]
    theirs = [x.probability for x in checks if x.probability is not None]
    return len(ours), fmean(ours) if ours else None, fmean(theirs) if theirs else None


def confidence_table(results: Results) -> Table:
    rows: list[list[Entry]] = []
    for name in results.run_counts:
        count, *means = mean_agreement(results, name)
        rows += [[name, "mean", None, *(number(x, 2) for x in means), None]] * bool(count)
        for cell in results.cells:
            if cell.system == name and (check := cell.confidence):
                figures = [number(x, 2) for x in (check.spearman, check.probability)]
                first = ", ".join(str(line) for line, _ in check.review[:5])
                rows.append([name, route_name(cell.route), Number(check.lines, 0), *figures, first])
    headers = "system", "direction", "lines rated", "Spearman", "probability alone", "review first"
    note = (
        "Spearman's correlation of confidence with sentence chrF, beside that of the model's "
        f"probability alone. {REVIEW} has the text of the least sure lines."
    )
    return Table("Confidence", headers, rows, note)


def left_out(results: Results, *systems: str) -> str | None:
    """By a p-value for these systems."""
    return None if any(results.run_counts[name] > 1 for name in systems) else LUCK


def comparison_table(results: Results) -> Table:
    by_key = {(s.evaluation, s.unfiltered, s.system): s for s in results.summaries}
    titles = summary_scores(results)
    records = []
    for summary in results.summaries:
        for other in next(iter(summary.scores.values())).p_values if summary.scores else ():
            theirs = by_key[summary.evaluation, summary.unfiltered, other].scores
            record: Record = {
                "evaluation": evaluation_title(summary, results),
                "system": summary.system,
            }
            record["against"] = other
            for name, facts in titles.items():
                if ours := summary.scores.get(name):
                    gain = facts.gain(ours.score, theirs[name].score)
                    record[name, f"gain in {facts.title}"] = Number(gain, 2)
                    record[name, f"p {facts.title}"] = Number(ours.p_values[other], 3)
            records.append(record | {"p leaves out": left_out(results, summary.system, other)})
    note = "p is the chance of so large a difference between two equally good systems."
    note += " Where lower is better, a gain is a fall." * has_arrow(results)
    return Table.of_records("Differences between systems", records, note)


def pivot_table(results: Results) -> Table:
    records: dict[tuple[str, str | None], Record] = {}
    for each in results.pivot_comparisons:
        start: Record = {"system": each.system, "direction": each.direction or "mean"}
        record = records.setdefault((each.system, each.direction), start)
        name, facts = each.metric, results.metrics[each.metric]
        gain = facts.gain(each.direct, each.through_english)
        record[name, f"direct {facts.title}"] = Number(each.direct, 2)
        record[name, f"gain in {facts.title}"] = Number(gain, 2)
        record[name, f"p {facts.title}"] = Number(each.p_value, 3)
    rows = [x | {"p leaves out": left_out(results, system)} for (system, _), x in records.items()]
    note = f"The gain of a zero-shot translation over the same model's way {results.through}."
    return Table.of_records(f"Direct against {results.through}", rows, note)


def direction_table(results: Results) -> Table:
    costs = mean_costs(results)
    records: list[Record] = [
        {
            "evaluation": _key(cell.evaluation, results),
            "route": route_name(cell.route),
            "system": cell.system,
            "test set": cell.test_set,
            "segments": Number(cell.segments, 0),
            "supervised": "yes" if cell.supervised else "no",
            "struck": "yes" if cell.struck else "no",
            **_score_columns(results.all_metrics, cell.scores),
            "language check": str(cell.language.verdict),
            **_language_columns(cell.language),
            **costs[cell.system],
            **floor_columns(cell.floors),
            **{
                (name, f"p {results.all_metrics[name].title} against {other}"): Number(p_value, 3)
                for name, estimate in cell.scores.items()
                for other, p_value in estimate.p_values.items()
            },
        }
        for cell in results.cells
    ]
    return Table.of_records("Every direction", records, _margins(results))


def paper_table(results: Results, metric: str) -> Table:
    facts, counts = results.metrics[metric], results.run_counts
    has_several = len({group.suite for group in results.groups}) > 1
    columns: dict[str, list[Group]] = defaultdict(list)
    for group in results.groups:
        header = f"{group.suite or UNNAMED} {group.name}" if has_several else group.name
        columns[header].append(group)
    systems: dict[str, Record] = {}
    floors: dict[str, Record] = {}
    for header, groups in columns.items():
        leader = clear_leader({x.system: x.scores[metric] for x in groups}, facts.lower_is_better)
        for group in groups:
            name, each = group.system, group.scores[metric]
            entry = Number(each.score, deviation=each.deviation, best=name == leader)
            systems.setdefault(name, {"system": name})[header] = replace(
                entry, marked=is_marked(group)
            )
        for name in FLOORS:
            own = [x.floors.scores.get(name, {}) for x in groups if x.floors]
            if found := [each[metric] for each in own if metric in each]:
                floors.setdefault(name, {"system": f"floor: {name}"})[header] = Number(max(found))
    has_rivals = len(counts) > 1
    note = f"Bold: ahead of every other system with p < {SIGNIFICANT}." * has_rivals
    if max(counts.values()) > 1:
        note = f"Means over seeds, with the standard deviation. {note}"
    if sum(count == 1 for count in counts.values()) > 1:
        note += f" Between systems of one seed, p leaves out {LUCK}."
    note += " A floor is the highest of any system's." * bool(floors and has_rivals)
    note += f" {MARKED}" * any(map(is_marked, results.groups))
    rows = [*(systems[name] for name in counts if name in systems), *floors.values()]
    return replace(Table.of_records(facts.heading, rows, note.strip()), floors=len(floors))
