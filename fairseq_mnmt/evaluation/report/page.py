"""The report's page. It needs no network, and other files only to show lines."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairseq_mnmt.evaluation.language_check import PASS_MARK, Verdict
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.recommend import RULE
from fairseq_mnmt.evaluation.report.formats import Table
from fairseq_mnmt.evaluation.report.matrices import is_marked, layout_of, matrices, measures
from fairseq_mnmt.evaluation.report.page_data import script_data
from fairseq_mnmt.evaluation.report.tables import (
    UNNAMED,
    evaluation_title,
    summary_scores,
)
from fairseq_mnmt.evaluation.report.text import findings
from fairseq_mnmt.evaluation.results import Cell, Results, Summary, SystemFacts
from fairseq_mnmt.evaluation.significance import clear_leader
from fairseq_mnmt.languages import Direction, language_name


def render_page(results: Results, tables: Mapping[str, Table]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    numbers = {id(cell): number for number, cell in enumerate(results.cells)}
    environment.filters |= {
        "cell_number": lambda cell: numbers[id(cell)],
        "evaluation_title": lambda summary: evaluation_title(summary, results),
        "leads": _leads,
        "marks": _marks,
        "summary_scores": summary_scores,
        "key": lambda part, name: f"{part['name']}/{name}".lstrip("/"),
        "language_name": language_name,
    }
    environment.tests["shown_in"] = lambda cell, layout: layout_of(cell) == layout
    suites = results.by_suite()
    parts = [_part(name, part, len(suites) > 1) for name, part in suites.items()]
    return environment.get_template("page.html").render(
        results=results,
        tables=tables,
        parts=parts,
        layouts={name: each.layout for part in parts for name, each in part["matrices"].items()},
        measures=measures(results),
        pass_mark=PASS_MARK,
        budgets=_distinct_budgets(tables["budget"]) if "budget" in tables else [],
        rule=RULE,
        data=script_data(results, tables),
        **_pictures(results.systems),
    )


def _part(name: str, results: Results, is_one_of_several: bool) -> dict[str, Any]:
    """What the page shows of one test set."""
    direct = {(x.system, x.direction): x for x in results.cells if layout_of(x) == "direct"}
    systems = {run.label: run.name for run in results.systems}
    advice: dict[str, dict[Direction, Any]] = {}
    for each in results.recommendations:
        direction = each.recommendation.direction
        cell = direct.get((systems[each.system], direction))
        advice.setdefault(each.system, {})[direction] = (each.recommendation, cell)
    plain = replace(results, recommendations=[])  # They have a section of their own.
    return {
        "name": name,
        "heading": name or UNNAMED * is_one_of_several,
        "results": results,
        "matrices": matrices(results),
        "advice": advice,
        "findings": {
            metric: findings(replace(plain, metrics={metric: facts}))
            for metric, facts in results.metrics.items()
        },
    }


def _leads(summary: Summary, score: str, results: Results) -> bool:
    rivals = {
        each.system: each.scores[score]
        for each in results.summaries
        if (each.evaluation, each.unfiltered) == (summary.evaluation, summary.unfiltered)
        and score in each.scores
    }
    return clear_leader(rivals, summary_scores(results)[score].lower_is_better) == summary.system


def _marks(cell: Cell) -> list[str]:
    """A cell's CSS classes."""
    verdict = cell.language.verdict if cell.evaluation is Evaluation.ROUND_TRIP else Verdict.PASSED
    marks = {
        "supervised": cell.supervised,
        "struck": cell.struck,
        "marked": is_marked(cell),
        "failed": verdict is Verdict.FAILED,
        "unjudged": verdict not in (Verdict.PASSED, Verdict.FAILED),
    }
    return [mark for mark, applies in marks.items() if applies]


def _distinct_budgets(table: Table) -> list[Table]:
    """Systems that were trained alike share one table."""
    by_system: dict[str, list[tuple]] = {}
    for system, *row in table.rows:
        by_system.setdefault(str(system), []).append(tuple(row))
    owners: dict[tuple, list[str]] = {}
    for name, rows in by_system.items():
        owners.setdefault(tuple(rows), []).append(name)
    return [
        replace(table, title=", ".join(names), headers=table.headers[1:], rows=rows, note="")
        for rows, names in owners.items()
    ]


def _pictures(systems: Sequence[SystemFacts]) -> dict[str, dict[str, str]]:
    with_vectors = [system for system in systems if len(system.language_vectors) > 1]
    if not with_vectors and not any(system.validations for system in systems):
        return {"curves": {}, "plots": {}}
    from fairseq_mnmt.evaluation.report import figures  # matplotlib is slow to import.

    def address(svg: bytes) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    curves = {title: address(svg) for title, svg in figures.validation_curves(systems).items()}
    plots = {s.label: address(figures.vector_plot(s.language_vectors, "")) for s in with_vectors}
    return {"curves": curves, "plots": plots}
