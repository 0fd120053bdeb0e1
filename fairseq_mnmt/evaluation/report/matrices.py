"""Tables that have a row and a column for each language."""

from collections.abc import Sequence
from typing import NamedTuple

from fairseq_mnmt.evaluation.floors import OVERLONG
from fairseq_mnmt.evaluation.report.formats import Entry, Number, Table
from fairseq_mnmt.evaluation.results import Cell, Group, MetricFacts, Results, Summary

FLOOR, LENGTH = "chrf.floor", "length.ratio"  # No metric can have such a name.
MARKED = (
    "! marks output whose chrF is no better than a floor's (copying the source, the output for "
    f"another line, or the model's dictionary), or that has over {OVERLONG} times the references' "
    "length."
)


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
        "{Through}",
        "source → target",
        "From row to column, {through}: the baseline that a zero-shot translation must beat.",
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
    """What a matrix can show: the metrics, what they are worth, and the language check's shares."""
    floors = {FLOOR: MetricFacts("highest chrF floor"), LENGTH: MetricFacts("length ratio")}
    shares = {"language": MetricFacts("% right language"), "copied": MetricFacts("% copied")}
    return results.all_metrics | (floors if any(x.floors for x in results.cells) else {}) | shares


def measured(cell: Cell) -> dict[str, float | None]:
    scores: dict[str, float | None] = {name: each.score for name, each in cell.scores.items()}
    if cell.floors:
        scores |= {FLOOR: cell.floors.highest(), LENGTH: cell.floors.length}
    return {**scores, "language": cell.language.right_language, "copied": cell.language.copied}


def is_marked(found: Cell | Summary | Group) -> bool:
    return bool(found.floors and found.floors.marks)


class Matrix:
    """The cells of one layout, by system, row and column."""

    def __init__(self, layout: MatrixLayout, cells: Sequence[Cell], systems: Sequence[str]) -> None:
        self.layout, self.metrics = layout, list(cells[0].scores)
        self.floors = [FLOOR, LENGTH] if cells[0].floors else []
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
            digits, marked = (
                2 if measure == LENGTH else 1,
                measure in cell.scores and is_marked(cell),
            )
            return Number(value, digits, cell.supervised, cell.struck, marked=marked)

        rows = [
            [row, *[system] * several, *(entry(system, row, column) for column in self.columns)]
            for row in self.rows
            for system in self.systems
        ]
        headers = [self.layout.axes.split()[0], *["system"] * several, *self.columns]
        note = f"{self.layout.meaning} An asterisk marks a supervised direction."
        note += f" {MARKED}" * bool(self.floors)
        return Table(f"{self.layout.title}: {heading}", headers, rows, note)


def matrices(results: Results) -> dict[str, Matrix]:
    """Of one suite."""
    words = {"through": results.through, "Through": f"T{results.through[1:]}"}
    return {
        name: Matrix(
            MatrixLayout(*(x.format(**words) for x in layout)), cells, list(results.run_counts)
        )
        for name, layout in _LAYOUTS.items()
        if (cells := [cell for cell in results.cells if layout_of(cell) == name])
    }
