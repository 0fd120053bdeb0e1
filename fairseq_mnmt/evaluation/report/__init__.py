"""Step 4: the report's files. Its tables and its page are made from the results alone."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.cells import RunScores, Scored
from fairseq_mnmt.evaluation.destdir import (
    CACHE,
    LINES,
    OUTPUTS,
    PAGE,
    RECORD,
    RESULTS,
    REVIEW,
    TABLES,
    Destdir,
    output_path,
)
from fairseq_mnmt.evaluation.language_check import Faults
from fairseq_mnmt.evaluation.report.formats import (
    Entry,
    Number,
    Table,
    comma_separated,
    table_files,
)
from fairseq_mnmt.evaluation.report.page import render_page
from fairseq_mnmt.evaluation.report.page_data import line_file
from fairseq_mnmt.evaluation.report.tables import all_tables
from fairseq_mnmt.evaluation.results import Results, route_name
from fairseq_mnmt.evaluation.suites import RouteTest

# In bytes, which vary less between scripts than characters or words do.
_RUNAWAY_FACTOR, _RUNAWAY_MARGIN = 2, 20


def open_report(root: Path) -> Destdir:
    """Make sure that --destdir is a new report, or one to continue."""
    if root.is_file():
        raise MnmtError(f"--destdir: {root} is a file. Name a folder.")
    destdir = Destdir(root)
    if (root / RECORD).exists():
        return destdir
    if (root / CACHE).is_dir():  # The first release kept no record, so results.json tells.
        with suppress(FileNotFoundError, MnmtError):
            results = Results.read(root / RESULTS)
            models = {system.name for system in results.systems if system.arch}
            paths = {root / RESULTS, root / PAGE} | {
                output_path(root / OUTPUTS / cell.system, cell.route, is_pivot)
                for cell in results.cells
                for is_pivot in (False, len(cell.route) > 2)
                if cell.system in models
            }
            destdir.claim({path: path.read_bytes() for path in paths if path.is_file()})
            destdir.claim(table_files(all_tables(results), root / TABLES))
    elif found := [root / x for x in (PAGE, RESULTS, TABLES, OUTPUTS) if (root / x).exists()]:
        raise MnmtError(
            f"{found[0]} is in the way, and {root} is not a report to continue. "
            "Choose another --destdir."
        )
    return destdir


def write_report(results: Results, scored: Sequence[Scored], destdir: Destdir) -> None:
    """results.json, tables/, index.html and the lines that it shows."""
    root, tables = destdir.root, all_tables(results)
    destdir.write(root / RESULTS, results.to_json().encode())
    destdir.clear(root / TABLES)
    for path, content in table_files(tables, root / TABLES).items():
        destdir.write(path, content)
    destdir.write(root / REVIEW, comma_separated(_review(scored)).encode("utf-8-sig"))
    destdir.clear(root / LINES)
    for name, content in _line_files(scored):
        destdir.write(root / name, content)
    destdir.write(root / PAGE, render_page(results, tables).encode())


def _review(scored: Sequence[Scored]) -> Table:
    """Each direction's least sure lines. It is for people, so a spreadsheet must see its UTF-8."""
    headers = "system", "test set", "direction", "line", "confidence", "source", "output"
    rows: list[list[Entry]] = []
    for cell, test, runs in scored:
        if cell.confidence:
            start = cell.system, cell.suite or Path(cell.test_set).name, route_name(cell.route)
            sources, outputs = test.sources, runs[0].outputs.hypotheses(test)
            rows += [
                [*start, Number(n, 0), Number(figure, 3), sources[n - 1], outputs[n - 1]]
                for n, figure in cell.confidence.review
            ]
    return Table("Lines to review", headers, rows)


def _line_files(scored: Sequence[Scored]) -> Iterator[tuple[str, bytes]]:
    """Each route's lines, for the page to load on a click. A page on disk can load only scripts."""
    by_file: dict[str, list[Scored]] = defaultdict(list)
    for each in scored:
        by_file[line_file(each.cell)].append(each)
    for name, own in by_file.items():
        # A route may be both the way through the hub and a parallel pivot.
        runs = {run.outputs.facts.label: (each.test, run) for each in own for run in each.runs}
        state = {
            "sources": own[0].test.sources,
            "references": own[0].test.references,
            "runs": [_lines_of(*pair) for pair in runs.values()],
        }
        arguments = json.dumps([name, state], ensure_ascii=False, separators=(",", ":"))
        yield name, f"receiveLines(...{arguments});\n".encode()


def _hop(outputs: Sequence[str], faults: Faults) -> dict[str, Any]:
    return {"outputs": outputs, "offTarget": faults.off_target, "copied": sorted(faults.copied)}


def _lines_of(test: RouteTest, run: RunScores) -> dict[str, Any]:
    hypotheses, pivots = run.outputs.hypotheses(test), run.outputs.pivots(test)
    given = zip(test.sources, test.references or test.sources, strict=True)
    most = [
        _RUNAWAY_FACTOR * max(len(x.encode()) for x in pair) + _RUNAWAY_MARGIN for pair in given
    ]
    return {
        "system": run.outputs.facts.name,
        "label": run.outputs.facts.label,
        **_hop(hypotheses, run.faults),
        "pivot": pivots and _hop(pivots, run.pivot_faults),
        "scores": {k: np.round(x.astype(float), 1).tolist() for k, x in run.line_scores.items()},
        "runaway": [row for row, line in enumerate(hypotheses) if len(line.encode()) > most[row]],
    }
