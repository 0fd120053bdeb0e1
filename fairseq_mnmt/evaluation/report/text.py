"""The results in words: who leads, and what `mnmt evaluate` prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from fairseq_mnmt.evaluation.destdir import REVIEW
from fairseq_mnmt.evaluation.floors import CHRF, OVERLONG
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import Number, Record, Table, number, one_line, plain
from fairseq_mnmt.evaluation.report.matrices import is_marked, matrices, measures
from fairseq_mnmt.evaluation.report.tables import (
    LUCK,
    UNNAMED,
    evaluation_title,
    global_bleu_table,
    has_arrow,
    left_out,
    mean_agreement,
    paper_table,
)
from fairseq_mnmt.evaluation.results import MetricFacts, Results, SystemFacts
from fairseq_mnmt.evaluation.significance import SIGNIFICANT, Contest, ranked

_HEADLINES = (Evaluation.SUPERVISED, Evaluation.ZERO_SHOT, Evaluation.SIMILARITY)
_GAP = " " * 4


def findings(results: Results) -> list[str]:
    """A few sentences, by the first metric."""
    suites = results.by_suite()
    return [
        f"{name or UNNAMED}, {text}" if name or len(suites) > 1 else text[0].upper() + text[1:]
        for name, part in suites.items()
        for text in (*_leads(part), *_pivots(part), *_floors(part), *_advice(part), *_trust(part))
    ]


def _leads(results: Results) -> Iterator[str]:
    for evaluation in _HEADLINES:
        own = [x for x in results.summaries if x.evaluation is evaluation and x.scores]
        if own:
            metric = next(name for name in results.all_metrics if name in own[0].scores)
            scores = {each.system: each.scores[metric] for each in own}
            lead = _lead(scores, results.all_metrics[metric], results)
            yield f"{evaluation_title(own[0], results)}: {lead}"


def _lead(scores: Contest, metric: MetricFacts, results: Results) -> str:
    (first, _), *others = ranked(scores, metric.lower_is_better).items()
    score = f"a mean {metric.title} of {scores[first].score:.1f}"
    if not others:
        return f"{first} has {score}."
    p_values = {other: p_value or 0 for other, p_value in others}
    if not all(p_values.values()):
        return "the systems have no direction in common, so none leads."
    # The nearest rival is the one that is hardest to tell from the leader.
    rival = max(p_values, key=p_values.__getitem__)
    gap = metric.gain(scores[first].score, scores[rival].score)
    if not gap:
        return f"{first} and {rival} are level, with {score}."
    verdict = _verdict(p_values[rival], results, first, rival)
    return f"{first} leads with {score}, {gap:.2f} ahead of {rival}. {verdict}"


def _pivots(results: Results) -> Iterator[str]:
    """For the system that is best without the pivot."""
    metric, facts = next(iter(results.metrics.items()))
    means = [x for x in results.pivot_comparisons if x.direction is None and x.metric == metric]
    if means:
        best = min(means, key=lambda each: facts.gain(0, each.direct))
        gain = facts.gain(best.direct, best.through_english)
        yield (
            f"direct against {results.through}: {best.system} {'loses' if gain < 0 else 'gains'} "
            f"{abs(gain):.2f} {facts.title} by going direct. "
            + _verdict(best.p_value, results, best.system)
        )


def _floors(results: Results) -> Iterator[str]:
    for name in results.run_counts:
        own = [x.floors for x in results.cells if x.system == name and x.floors and not x.route[2:]]
        if marks := Counter(mark for each in own for mark in each.marks):
            counts = ", ".join(f"{mark} in {count:,}" for mark, count in marks.most_common())
            yield f"floors: of {len(own):,} directions, {name} is {counts}."


def _advice(results: Results) -> Iterator[str]:
    for name in dict.fromkeys(each.system for each in results.recommendations):
        words = Counter(x.recommendation.words for x in results.recommendations if x.system == name)
        counts = ", ".join(f"{each} ({count:,})" for each, count in words.most_common())
        yield f"recommended for the {words.total():,} directions of {name}: {counts}."


def _trust(results: Results) -> Iterator[str]:
    for name in results.run_counts:
        count, ours, theirs = mean_agreement(results, name)
        if count:
            beside = "" if theirs is None else f" ({theirs:.2f} for its probability alone)"
            yield (
                f"confidence: over {count:,} directions, {name} has a mean Spearman correlation of "
                f"{ours:.2f} with sentence chrF{beside}. {REVIEW} lists the lines to review first."
            )


def _verdict(p_value: float, results: Results, *systems: str) -> str:
    scope = f", which with one seed leaves out {LUCK}" if left_out(results, *systems) else ""
    return f"That is {'not ' * (p_value >= SIGNIFICANT)}significant (p = {p_value:.3f}{scope})."


def format_results(results: Results, width: int) -> str:
    """`width` only decides what stands side by side: nothing is ever cut."""
    suites = results.by_suite()
    blocks = [results.caveat]
    for name, part in suites.items():
        if name or len(suites) > 1:
            blocks.append(f"== {name or UNNAMED} ==")
        blocks += _suite_blocks(part, width)
    if len(results.run_counts) > 1 and results.groups:
        blocks.append(plain(paper_table(results, next(iter(results.metrics)))))
    for lines in ([*map(_system_line, results.systems), *results.notes], findings(results)):
        blocks.append("\n".join(map(one_line, lines)))
    return "\n\n".join(filter(None, blocks))


def _suite_blocks(results: Results, width: int) -> Iterator[str]:
    titles = {name: facts.heading for name, facts in measures(results).items()}
    for name, matrix in matrices(results).items():
        # Every metric for direct translations, and the first for those with two hops.
        shown = [*matrix.metrics, *matrix.floors] if name == "direct" else matrix.metrics[:1]
        tables = [_filled(matrix.table(each, ""), titles[each]) for each in (*shown, "language")]
        yield f"{matrix.layout.title} ({matrix.layout.axes})\n{_side_by_side(tables, width)}"
    legend = ["* supervised"] * any(cell.supervised for cell in results.cells)
    legend += ["(n) struck out by the language check"] * any(cell.struck for cell in results.cells)
    legend += [f"! chrF ≤ a floor's, or length over {OVERLONG}"] * any(
        map(is_marked, results.cells)
    )
    legend += ["↓ lower is better"] * has_arrow(results)
    yield _GAP.join(legend)
    yield _side_by_side([x for x in (_means(results), global_bleu_table(results)) if x.rows], width)
    if tables := [x for x in (_groups(results), _recommended(results)) if x.rows]:
        yield _side_by_side(tables, width)
    yield "\n".join(_language_verdicts(results))


def _language_verdicts(results: Results) -> Iterator[str]:
    for system in results.run_counts:
        own = [summary for summary in results.summaries if summary.system == system]
        if direct := [
            x for x in own if x.evaluation in (Evaluation.SUPERVISED, Evaluation.ZERO_SHOT)
        ]:
            checks, failed = sum(x.checks for x in direct), sum(x.failed_checks for x in direct)
            judged = checks - sum(x.checks_without_verdict for x in direct)
            yield (
                f"{one_line(system)}: {judged} of {checks} directions have a language verdict, "
                f"and {failed} failed."
            )
        for trips in (summary for summary in own if summary.unfiltered):
            yield (
                f"{one_line(system)}: {trips.failed_checks} of {trips.checks} round trips failed "
                f"the language check, and {trips.checks_without_verdict} have no verdict."
            )


def _filled(matrix: Table, title: str) -> Table:
    """A system may cover few of the rows."""
    rows = [row for row in matrix.rows if any(isinstance(each, Number) for each in row)]
    return replace(matrix, title=title, rows=rows or matrix.rows)


def _groups(results: Results) -> Table:
    records = []
    for group in results.groups:
        record: Record = {"group": group.name}
        record["system"] = group.system if len(results.run_counts) > 1 else None
        for name, facts in results.metrics.items():
            record[name, facts.heading] = Number(
                group.scores[name].score, 2, marked=is_marked(group)
            )
        if floors := group.floors:
            record["length"] = Number(floors.length, 2)
            record |= {name: Number(each[CHRF], 2) for name, each in floors.scores.items()}
        records.append(record)
    return Table.of_records("Groups of directions, with the floors' chrF", records)


def _recommended(results: Results) -> Table:
    rows: dict[tuple[str, str], Record] = {}
    targets = sorted({each.recommendation.direction.target for each in results.recommendations})
    several = len({each.system for each in results.recommendations}) > 1
    for each in results.recommendations:
        found, (source, target) = each.recommendation, each.recommendation.direction
        start: Record = {"source": source, "system": each.system if several else None}
        row = rows.setdefault((source, each.system), start | dict.fromkeys(targets))
        row[target] = found.brief
    return Table.of_records("Recommended (dict: the dictionary; no: do not use)", [*rows.values()])


def _side_by_side(tables: Sequence[Table], width: int) -> str:
    """As many as fit in the width, and the rest below them."""
    bands = [plain(tables[0]).split("\n")]
    for lines in (plain(table).split("\n") for table in tables[1:]):
        left, right = (max(map(cell_len, each)) for each in (bands[-1], lines))
        if left + len(_GAP) + right > width:
            bands.append(lines)
        else:
            rows = zip_longest(bands[-1], lines, fillvalue="")
            bands[-1] = [(set_cell_size(old, left) + _GAP + new).rstrip() for old, new in rows]
    return "\n\n".join(map("\n".join, bands))


def _means(results: Results) -> Table:
    """With one system and the built-in metrics, a row fits in 80 columns."""
    records = []
    for summary in results.summaries:
        record: Record = {
            "evaluation": "  unfiltered"
            if summary.unfiltered
            else evaluation_title(summary, results),
            "system": summary.system if len(results.run_counts) > 1 else None,
            "directions": Number(summary.directions, 0),
        }
        for index, (name, facts) in enumerate(results.all_metrics.items()):
            estimate = summary.scores.get(name)
            record[name, facts.heading] = (
                Number(estimate.score, 2, marked=is_marked(summary)) if estimate else None
            )
            record[name, "±"] = Number(estimate.margin, 2) if estimate and not index else None
            record[name, "SD"] = number(estimate.deviation, 2) if estimate and not index else None
        record["floor"] = number(summary.floors.highest(), 2) if summary.floors else None
        record["% right language"] = number(summary.right_language)
        records.append(record | {"checked": number(summary.directions_checked, 0)})
    return Table.of_records(
        "Means over directions"
        + ", with the highest chrF floor" * any(x.floors for x in results.summaries),
        records,
    )


def _system_line(system: SystemFacts) -> str:
    if system.arch is None:
        return f"{system.label}: outputs from {system.path}"
    minutes = (system.training_seconds or 0) / 60
    if system.entries is not None:
        return f"{system.label}: a dictionary of {system.entries:,} entries, in {minutes:.1f} min"
    return (
        f"{system.label}: {system.arch}, {system.parameters:,} parameters, {system.updates:,} "
        f"updates in {minutes:.1f} min, remedies: {' '.join(system.remedies) or 'none'}"
        + (f"; searched by {system.drafted}" if system.drafted else "")
    )
