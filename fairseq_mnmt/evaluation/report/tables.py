"""Every table of a report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.evaluation.language_check import PASS_MARK, LanguageReport, format_off_target
from fairseq_mnmt.evaluation.options import BUILT_IN, Evaluation
from fairseq_mnmt.evaluation.report.formats import Entry, Number, Record, Table, number
from fairseq_mnmt.evaluation.results import (
    GLOBAL_BLEU,
    Cell,
    MetricFacts,
    Results,
    Summary,
    SystemFacts,
    route_name,
)
from fairseq_mnmt.evaluation.significance import SIGNIFICANT, Estimate, clear_leader

LUCK = "the luck of training"  # What a p-value from one seed does not cover.
UNNAMED = "unnamed"  # What the suite without a name is called beside others.

Vectors = Mapping[str, Sequence[float]]


def all_tables(results: Results) -> dict[str, Table]:
    """Every table that has rows, by the name of its files. A named suite's have a folder."""
    found = {
        "systems": system_table(results),
        "budget": budget_table(results),
        "signatures": signature_table(results),
    }
    for run in (run for run in results.systems if run.language_vectors):
        found[f"vectors.{run.label}"] = distance_table(run.language_vectors, run.label)
    found |= {f"paper.{metric}": paper_table(results, metric) for metric in results.metrics}
    for suite, part in results.by_suite().items():
        for name, table in _of_suite(part):
            title = f"{suite}: {table.title}" if suite else table.title
            found.setdefault(f"{suite}/{name}".lstrip("/"), replace(table, title=title))
    return {name: table for name, table in found.items() if table.rows}


def _of_suite(results: Results) -> Iterator[tuple[str, Table]]:
    yield "global", global_table(results)
    yield "global-bleu", global_bleu_table(results)
    yield "language-check", language_table(results)
    yield "comparisons", comparison_table(results)
    yield "against-english", pivot_table(results)
    yield "directions", direction_table(results)
    for metric in results.metrics:
        yield f"paper.{metric}", paper_table(results, metric)
    for name, matrix in matrices(results).items():
        for measure in (*matrix.metrics, "language", "copied"):
            yield f"{name}.{measure}", matrix.table(measure, measures(results)[measure].heading)


class MatrixLayout(NamedTuple):
    title: str
    axes: str
    meaning: str


# By the evaluation's name. Supervised and zero-shot directions share the first.
_LAYOUTS = {
    "direct": MatrixLayout(
        "Supervised and zero-shot", "source → target", "Rows are sources and columns are targets."
    ),
    "through-english": MatrixLayout(
        "Through English",
        "source → target",
        "Row → English → column: the baseline that a zero-shot translation must beat.",
    ),
    "round-trip": MatrixLayout(
        "Round trip",
        "source → pivot",
        "Row → column → row, scored against the input. The language check is on the pivot text.",
    ),
    "parallel-pivot": MatrixLayout(
        "Parallel pivot",
        "pivot → target",
        "A test set's source → row → column, scored against the reference.",
    ),
    "similarity": MatrixLayout(
        "Similarity",
        "source → target",
        "How alike source and output are to a sentence encoder. Copies and lines in a wrong "
        "language count as 0.",
    ),
}


def layout_of(cell: Cell) -> str:
    return cell.evaluation if cell.evaluation in _LAYOUTS else "direct"


def measures(results: Results) -> dict[str, MetricFacts]:
    """What a matrix can show: the metrics, and then the shares of the language check."""
    shares = {"language": MetricFacts("% right language"), "copied": MetricFacts("% copied")}
    return results.all_metrics | shares


def measured(cell: Cell) -> dict[str, float | None]:
    scores = {name: each.score for name, each in cell.scores.items()}
    return {**scores, "language": cell.language.right_language, "copied": cell.language.copied}


class Matrix:
    """The cells of one layout, by system, row and column."""

    def __init__(self, layout: MatrixLayout, cells: Sequence[Cell], systems: Sequence[str]) -> None:
        self.layout, self.metrics = layout, list(cells[0].scores)
        self.cells = {(cell.system, *cell.direction): cell for cell in cells}
        present, self.rows, self.columns = (sorted(set(x)) for x in zip(*self.cells, strict=True))
        self.systems = [system for system in systems if system in present]

    def table(self, measure: str, heading: str) -> Table:
        """As in the paper, each row language has a line for each system."""
        several = len(self.systems) > 1

        def entry(system: str, row: str, column: str) -> Entry:
            cell = self.cells.get((system, row, column))
            if cell is None or (value := measured(cell).get(measure)) is None:
                return None
            return Number(value, supervised=cell.supervised, struck=cell.struck)

        rows = [
            [row, *[system] * several, *(entry(system, row, column) for column in self.columns)]
            for row in self.rows
            for system in self.systems
        ]
        headers = [self.layout.axes.split()[0], *["system"] * several, *self.columns]
        note = f"{self.layout.meaning} An asterisk marks a supervised direction."
        return Table(f"{self.layout.title}: {heading}", headers, rows, note)


def matrices(results: Results) -> dict[str, Matrix]:
    """Of one suite."""
    return {
        name: Matrix(layout, cells, list(results.run_counts))
        for name, layout in _LAYOUTS.items()
        if (cells := [cell for cell in results.cells if layout_of(cell) == name])
    }


def summary_scores(results: Results) -> dict[str, MetricFacts]:
    """The scores that any summary has."""
    scores = {GLOBAL_BLEU: MetricFacts("global BLEU")}
    for name, facts in results.all_metrics.items():
        scores[name] = replace(facts, title=f"mean {facts.title}")
    found = {name for summary in results.summaries for name in summary.scores}
    return {name: facts for name, facts in scores.items() if name in found}


def has_arrow(results: Results) -> bool:
    return any(facts.lower_is_better for facts in results.metrics.values())


def evaluation_title(summary: Summary) -> str:
    title = summary.evaluation.replace("through-english", "through English")
    title = title if summary.evaluation is Evaluation.ZERO_SHOT else title.replace("-", " ")
    return f"{title}, unfiltered" if summary.unfiltered else title


def _row_start(summary: Summary) -> Record:
    return {
        "evaluation": evaluation_title(summary),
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


def global_table(results: Results) -> Table:
    costs = mean_costs(results)
    records = []
    for summary in results.summaries:
        record = _row_start(summary) | _score_columns(summary_scores(results), summary.scores)
        record["% right language"] = number(summary.right_language)
        failed = f"{summary.failed_checks} of {summary.checks}"
        record["failed checks"] = failed if summary.evaluation is Evaluation.ROUND_TRIP else None
        records.append(record | costs[summary.system])
    note = (
        "Global BLEU is one BLEU over all directions' outputs, segmented by "
        f"{results.segmentation}. Means are over directions. ± is half the 95% bootstrap interval. "
        "Round trip, parallel pivot and similarity cover zero-shot directions only."
        + " SD is the standard deviation over seeds." * (max(results.run_counts.values()) > 1)
        + " Where a score is marked ↓, lower is better." * has_arrow(results)
    )
    return Table.of_records("Global scores", records, note)


def global_bleu_table(results: Results) -> Table:
    """Laid out as the paper's Table 3."""
    names = list(results.run_counts)
    rows: dict[str, list[Entry]] = {}
    for summary in results.summaries:
        if summary.evaluation is not Evaluation.SIMILARITY:
            row = rows.setdefault(evaluation_title(summary), [None] * len(names))
            if found := summary.scores.get(GLOBAL_BLEU):
                row[names.index(summary.system)] = Number(found.score, 2, deviation=found.deviation)
    body = [[title, *row] for title, row in rows.items()]
    return Table("Global BLEU", ["", *names], body, f"Segmented by {results.segmentation}.")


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
            **_row_start(summary),
            **_language_columns(summary),
            "checks": Number(summary.checks, 0),
            "failed": Number(summary.failed_checks, 0),
            "no verdict": Number(summary.checks_without_verdict, 0),
        }
        for summary in results.summaries
        # Of the two rows for round trips, the unfiltered one shows what went wrong.
        if summary.unfiltered or summary.evaluation is not Evaluation.ROUND_TRIP
    ]
    codes = results.langid_languages
    scope = f"restricted to {', '.join(codes)}" if codes else "unrestricted"
    note = (
        f"langid, {scope}, must find the "
        f"language in {PASS_MARK}% of lines. A round trip that fails for any system is struck out "
        "for all; nothing else is. There is no verdict where human references fail too or langid "
        "cannot tell the language. Checks count supervised directions as well."
    )
    return Table.of_records("Language check", records, note)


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
            record: Record = {"evaluation": evaluation_title(summary), "system": summary.system}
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
    note = "The gain of a zero-shot translation over the same model's way through English."
    return Table.of_records("Direct against through English", rows, note)


def direction_table(results: Results) -> Table:
    costs = mean_costs(results)
    records: list[Record] = [
        {
            "evaluation": str(cell.evaluation),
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
        }
        for cell in results.cells
    ]
    return Table.of_records("Every direction", records)


def paper_table(results: Results, metric: str) -> Table:
    facts, counts = results.metrics[metric], results.run_counts
    has_several = len({group.suite for group in results.groups}) > 1
    columns: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for group in results.groups:
        header = f"{group.suite or UNNAMED} {group.name}" if has_several else group.name
        columns[header][group.system] = group.scores[metric]
    records: dict[str, Record] = {}
    for header, scores in columns.items():
        leader = clear_leader(scores, facts.lower_is_better)
        for name, each in scores.items():
            entry = Number(each.score, deviation=each.deviation, best=name == leader)
            records.setdefault(name, {"system": name})[header] = entry
    note = f"Bold: ahead of every other system with p < {SIGNIFICANT}."
    if max(counts.values()) > 1:
        note = f"Mean ± standard deviation over seeds. {note}"
    if sum(count == 1 for count in counts.values()) > 1:
        note += f" Between systems of one seed, p leaves out {LUCK}."
    rows = [records[name] for name in counts if name in records]
    return Table.of_records(facts.heading, rows, note)


def _cost(runs: Sequence[SystemFacts]) -> Record:
    minutes = [run.training_seconds / 60 for run in runs if run.training_seconds is not None]
    return {
        "parameters": number(runs[0].parameters, 0),
        "training minutes": Number(fmean(minutes)) if minutes else None,
    }


def mean_costs(results: Results) -> dict[str, Record]:
    """By system."""
    return {
        name: _cost([run for run in results.systems if run.name == name])
        for name in results.run_counts
    }


def _decoding_text(settings: Mapping[str, object]) -> str:
    return ", ".join(
        key if value is True else f"{key} {value}"
        for key, value in settings.items()
        if key != "weights" and value is not None and value is not False
    ).replace("_", " ")


def system_table(results: Results) -> Table:
    records: list[Record] = [
        {
            "system": system.label,
            "seed": None if system.seed is None else str(system.seed),
            "architecture": system.arch or "folder of outputs",
            "pretrained": system.pretrained,
            **_cost([system]),
            "updates": number(system.updates, 0),
            "remedies": (" ".join(system.remedies) or "none") if system.arch else "unknown",
            "decoding": _decoding_text(system.decoding) or None,
        }
        for system in results.systems
    ]
    note = "Remedies are the training flags that go beyond the papers' method."
    return Table.of_records("Systems", records, note)


def budget_table(results: Results) -> Table:
    records: list[Record] = [
        {
            "system": system.label,
            "pair": row.name,
            "seen": Number(row.seen, 0),
            "available": Number(row.available, 0),
            "epochs": Number(row.epochs, 2) if row.available else None,
            "% of budget": Number(100 * row.share),
        }
        for system in results.systems
        for row in system.budget
    ]
    return Table.of_records("Data budget", records, "Counts are segments.")


def signature_table(results: Results) -> Table:
    languages: dict[tuple[str, str], list[str]] = {}
    for name, metric in results.metrics.items():
        for language, signatures in results.signatures.items():
            languages.setdefault((metric.title, signatures[name]), []).append(language)
    rows = [[title, ", ".join(codes), text] for (title, text), codes in languages.items()]
    kind = "sacrebleu" if results.metrics.keys() <= {*BUILT_IN, "spbleu", "ter"} else "Metric"
    return Table(f"{kind} signatures", ["metric", "target languages", "signature"], rows)


def distance_table(vectors: Vectors, owner: str) -> Table:
    rows: list[list[Entry]] = [
        [language, *(Number(float(distance), 2) for distance in distances)]
        for language, distances in zip(vectors, cosine_distances(vectors), strict=True)
    ]
    return Table(f"Cosine distance between language vectors: {owner}", ["", *vectors], rows)


def unit_rows(vectors: Vectors) -> np.ndarray:
    """A vector of length zero, or one that is not finite, has no direction and becomes zero."""
    rows = np.array(list(vectors.values()), dtype=float)
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.divide(rows, norms, out=np.zeros_like(rows), where=np.isfinite(norms) & (norms > 0))


def cosine_distances(vectors: Vectors) -> np.ndarray:
    """(languages, languages) in the mapping's order: 0 for the same direction, 2 for opposite."""
    rows = unit_rows(vectors)
    distances = np.clip(1 - rows @ rows.T, 0, 2)
    np.fill_diagonal(distances, 0)
    return distances
