"""The report's page. It needs no network, and other files only to show lines."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fairseq_mnmt.evaluation.destdir import LINES
from fairseq_mnmt.evaluation.language_check import PASS_MARK, Verdict
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import Table
from fairseq_mnmt.evaluation.report.matrices import LENGTH, layout_of, matrices, measured, measures
from fairseq_mnmt.evaluation.report.tables import (
    UNNAMED,
    evaluation_title,
    summary_scores,
)
from fairseq_mnmt.evaluation.report.text import findings
from fairseq_mnmt.evaluation.results import Cell, Results, Summary, SystemFacts, route_name
from fairseq_mnmt.evaluation.significance import clear_leader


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
        "table": lambda part, name: tables.get(f"{part['name']}/{name}".lstrip("/")),
    }
    environment.tests["shown_in"] = lambda cell, layout: layout_of(cell) == layout
    suites = results.by_suite()
    unnamed = UNNAMED * (len(suites) > 1)
    parts: list[dict[str, Any]] = [
        {"name": name, "heading": name or unnamed, "results": part, "matrices": matrices(part)}
        for name, part in suites.items()
    ]
    return environment.get_template("page.html").render(
        results=results,
        tables=tables,
        parts=parts,
        findings=findings(results),
        layouts={name: each.layout for part in parts for name, each in part["matrices"].items()},
        measures=measures(results),
        pass_mark=PASS_MARK,
        budgets=_distinct_budgets(tables["budget"]) if "budget" in tables else [],
        data=_script_data(results),
        **_pictures(results.systems),
    )


def line_file(cell: Cell) -> str:
    """From the report's folder. Systems that differ in what is supervised share a file."""
    is_similarity = cell.evaluation is Evaluation.SIMILARITY
    name = f"{route_name(cell.route)}.{cell.segments}{'.similarity' * is_similarity}.js"
    return "/".join(filter(None, [LINES, cell.suite, name]))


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


def _script_data(results: Results) -> dict[str, Any]:
    """Figures are rounded here, so that they are those of the tables."""
    shown = {
        name: {
            "title": facts.heading,
            "isMetric": name in results.all_metrics,
            "lowerIsBetter": facts.lower_is_better,
            "passMark": PASS_MARK if name == "language" else None,
        }
        for name, facts in measures(results).items()
    }
    cells = [
        {
            "system": cell.system,
            "route": cell.route,
            "origin": f"{cell.test_set}, {cell.segments:,} segments",
            "file": line_file(cell),
            "values": {
                name: f"{x:.{2 if name == LENGTH else 1}f}"
                for name, x in measured(cell).items()
                if x is not None
            },
            "margins": {name: f"{each.margin:.1f}" for name, each in cell.scores.items()},
            "share": cell.language.right_language,
            "check": str(cell.language),
        }
        for cell in results.cells
    ]
    return {"measures": shown, "cells": cells}
