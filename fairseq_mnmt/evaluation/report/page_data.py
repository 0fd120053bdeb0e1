"""What the page's scripts read. Figures are rounded here, so that they are those of the tables."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fairseq_mnmt.evaluation.destdir import LINES
from fairseq_mnmt.evaluation.language_check import PASS_MARK
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import Entry, Number, Table, unpacked
from fairseq_mnmt.evaluation.report.matrices import LENGTH, layout_of, measured, measures
from fairseq_mnmt.evaluation.report.tables import left_out
from fairseq_mnmt.evaluation.results import Cell, Results, route_name
from fairseq_mnmt.languages import language_name


def line_file(cell: Cell) -> str:
    """From the report's folder. Systems that differ in what is supervised share a file."""
    is_similarity = cell.evaluation is Evaluation.SIMILARITY
    name = f"{route_name(cell.route)}.{cell.segments}{'.similarity' * is_similarity}.js"
    return "/".join(filter(None, [LINES, cell.suite, name]))


def script_data(results: Results, tables: Mapping[str, Table]) -> dict[str, Any]:
    shown = {
        name: {
            "title": facts.heading,
            "isMetric": name in results.all_metrics,
            "isLength": name == LENGTH,
            "lowerIsBetter": facts.lower_is_better,
            "passMark": PASS_MARK if name == "language" else None,
        }
        for name, facts in measures(results).items()
    }
    pivots: dict[tuple, dict[str, list[str]]] = defaultdict(dict)
    for x in results.pivot_comparisons:
        figures = [f"{x.through_english:.1f}", f"{x.p_value:.3f}"]
        pivots[x.suite, x.system, x.direction][x.metric] = figures
    advice = defaultdict(list)
    runs = {run.label: run.name for run in results.systems}
    for each in results.recommendations:
        found = each.recommendation
        words = f"{found.words} ({found.flags})" if found.flags else found.words
        faults = [way.fault for kind, way in found.ways.items() if way.fault and kind == "direct"]
        start = "The" if found.is_routed else "The direct"
        evidence = [*(f"{start} output is {fault}." for fault in faults), found.evidence]
        sentences = [f"{each.system}: {words}.", " ".join(evidence)]
        advice[each.suite, runs[each.system], str(found.direction)].append(sentences)
    cells = []
    for cell in results.cells:
        key = (cell.suite, cell.system, str(cell.direction))
        is_direct = layout_of(cell) == "direct"
        cells.append(
            _cell(cell)
            | {"pivot": pivots.get(key) if is_direct else None}
            | {
                "advice": advice[key]
                if is_direct or cell.evaluation is Evaluation.THROUGH_HUB
                else []
            }
        )
    return {
        "measures": shown,
        "cells": cells,
        "through": results.through,
        "leftOut": {name: left_out(results, name) for name in results.run_counts},
        "names": {x: language_name(x) for x in sorted({x for c in results.cells for x in c.route})},
        "tables": {name: _rows(table) for name, table in tables.items()},
    }


def _cell(cell: Cell) -> dict[str, Any]:
    values = {name: x for name, x in measured(cell).items() if x is not None}
    return {
        "set": cell.suite,
        "name": f"{layout_of(cell)}.{route_name(cell.route)}",
        "system": cell.system,
        "route": cell.route,
        "origin": f"{cell.test_set}, {cell.segments:,} segments",
        "file": line_file(cell),
        "values": {name: f"{x:.{2 if name == LENGTH else 1}f}" for name, x in values.items()},
        "margins": {
            name: f"±{x.margin:.1f}" + ("" if x.deviation is None else f" (SD {x.deviation:.1f})")
            for name, x in cell.scores.items()
        },
        "p": {
            name: {other: f"{p_value:.3f}" for other, p_value in each.p_values.items()}
            for name, each in cell.scores.items()
        },
        "floors": {
            floor: {name: f"{score:.1f}" for name, score in scores.items()}
            for floor, scores in (cell.floors.scores if cell.floors else {}).items()
        },
        "marks": cell.floors.marks if cell.floors else [],
        "review": {n - 1: x for n, x in cell.confidence.review} if cell.confidence else None,
        "share": cell.language.right_language,
        "check": str(cell.language),
    }


def _rows(table: Table) -> list[list[Any]]:
    """A figure is a list of its one text, which tells it from a user's text that looks like one."""

    def entry(each: Entry) -> Any:
        return [f"{each.value:.{each.digits}f}"] if isinstance(each, Number) else each or ""

    table = unpacked(replace(table, floors=0))
    return [list(map(entry, row)) for row in (table.headers, *table.rows)]
