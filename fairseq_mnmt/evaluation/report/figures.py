"""The pictures: validation curves and language vectors."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from fairseq_mnmt.evaluation.report.formats import table_files
from fairseq_mnmt.evaluation.report.systems import (
    Vectors,
    cosine_distances,
    distance_table,
    unit_rows,
)
from fairseq_mnmt.evaluation.results import SystemFacts
from fairseq_mnmt.files import locked, replacing_file

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#9aa4b2",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "svg.fonttype": "none",  # The viewer draws the text, in whatever script it is.
    "svg.hashsalt": "mnmt",  # The same results give the same file.
    "text.parse_math": False,  # A $ in a name is a dollar.
}
_CURVES = {
    "loss": "validation loss",
    "bleu": "validation BLEU",
    "bleu_zero_shot": "zero-shot validation BLEU",
}
_DASHES, _MARKERS = ("-", "--", ":", "-."), "os^DvPX"
_LABEL_DISTANCE = 12  # points
_INK = "#1f6f8b"


@contextmanager
def _drawing(width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Figure(figsize=(width, height))


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(
        file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return file.getvalue()


def validation_curves(systems: Sequence[SystemFacts]) -> dict[str, bytes]:
    """By title. Each picture is as narrow as a phone, so that its text never has to shrink."""
    return {
        title: _curves(systems, key, title)
        for key, title in _CURVES.items()
        if any(key in entry for system in systems for entry in system.validations)
    }


def _curves(systems: Sequence[SystemFacts], key: str, title: str) -> bytes:
    """Hollow markers of different shapes and sizes show every line where several coincide."""
    names = list(dict.fromkeys(system.name for system in systems))
    with _drawing(3.6, 2.8 + 0.2 * len(names)) as figure:
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        axes.set(title=title, xlabel="update")
        axes.locator_params(nbins=5)
        axes.grid(axis="y", color="#e6e9ee")
        lines = {}
        for system in systems:
            if points := [(e["update"], e[key]) for e in system.validations if key in e]:
                index = names.index(system.name)
                (lines[system.name],) = axes.plot(
                    *zip(*points, strict=True),
                    color=f"C{index}",
                    linestyle=_DASHES[index % len(_DASHES)],
                    marker=_MARKERS[index % len(_MARKERS)],
                    markersize=5 + 1.5 * (index % 4),
                    markevery=1 + len(points) // 20,
                    fillstyle="none",
                )
        figure.legend(lines.values(), lines, loc="outside lower left", frameon=False)
        return _svg(figure)


def project(vectors: Vectors) -> tuple[np.ndarray, float]:
    """Points as (languages, 2), and the share of variance that they keep.

    These are the first two principal components of the vectors at unit length, between which
    straight-line distance rises with cosine distance.
    """
    rows = unit_rows(vectors)
    centred = np.pad(rows - rows.mean(axis=0), ((0, 0), (0, 1)))  # Vectors may have one number.
    left, spread, _ = np.linalg.svd(centred, full_matrices=False)
    points = left[:, :2] * spread[:2]
    # An axis has no sign of its own. Fix one, so that every machine draws the same picture.
    points *= np.where(points[0] > 0, -1, 1)
    variance = np.square(spread)
    return points, float(variance[:2].sum() / variance.sum()) if variance.any() else 1.0


def _away_from_others(points: np.ndarray) -> np.ndarray:
    """A unit vector for each point, away from its neighbours, so that labels seldom collide."""
    gaps = points[:, None] - points
    distances = np.linalg.norm(gaps, axis=-1, keepdims=True)
    push = np.divide(gaps, distances**3, out=np.zeros_like(gaps), where=distances > 0).sum(axis=1)
    angles = np.arctan2(push[:, 1], push[:, 0])
    return np.column_stack([np.cos(angles), np.sin(angles)])


def vector_plot(vectors: Vectors, title: str) -> bytes:
    """The languages on the plane that keeps most of their differences."""
    points, kept = project(vectors)
    with _drawing(3.8, 3.8) as figure:
        figure.subplots_adjust(left=0.04, right=0.96, bottom=0.09, top=0.92)
        axes = figure.subplots()
        axes.scatter(points[:, 0], points[:, 1], color=_INK, s=22)
        for language, point, away in zip(vectors, points, _away_from_others(points), strict=True):
            offset = _LABEL_DISTANCE * away
            label = axes.annotate(language, point, offset, textcoords="offset points")
            label.set(ha="center", va="center", size=11)
        axes.set(title=title, xticks=[], yticks=[])
        axes.set_xlabel(f"two principal components, {kept:.0%} of the variance")
        middle = (points.max(axis=0) + points.min(axis=0)) / 2
        reach = 0.65 * np.ptp(points, axis=0).max() or 1  # A square, with room for the labels.
        x_limits, y_limits = np.column_stack([middle - reach, middle + reach])
        axes.set(xlim=x_limits, ylim=y_limits, aspect="equal")
        return _svg(figure)


def distance_heat_map(vectors: Vectors, title: str) -> bytes:
    distances = cosine_distances(vectors)
    side = 2 + 0.4 * len(vectors)  # inches
    with _drawing(side + 1, side) as figure:
        figure.set_layout_engine("compressed", w_pad=0.15, h_pad=0.15)
        axes = figure.subplots()
        mesh = axes.pcolormesh(distances, cmap="GnBu_r", vmin=0, edgecolors="white")
        figure.colorbar(mesh, label="cosine distance")
        middles = [index + 0.5 for index in range(len(vectors))]
        axes.set_xticks(middles, vectors, rotation=90 * (max(map(len, vectors)) > 3))
        axes.set_yticks(middles, vectors)
        axes.set(title=title, aspect="equal", ylim=(len(vectors), 0))
        for (row, column), distance in np.ndenumerate(distances):
            color = "white" if distance < 0.3 * distances.max() else "black"
            place = middles[column], middles[row]
            axes.text(*place, f"{distance:.2f}", ha="center", va="center", size=8, color=color)
        return _svg(figure)


def write_vectors(vectors: Vectors, owner: str, destdir: Path) -> None:
    """The table of cosine distances, their heat map, and the languages on a plane."""
    files = table_files({"distances": distance_table(vectors, owner)}, destdir)
    files[destdir / "heat-map.svg"] = distance_heat_map(vectors, owner)
    files[destdir / "plot.svg"] = vector_plot(vectors, owner)
    with locked(destdir, "--destdir"):
        destdir.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            with replacing_file(path) as file:
                file.write(content)
