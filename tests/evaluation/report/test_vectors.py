import csv
import math

import numpy as np
import pytest
from lxml import etree
from models_for_tests import summary_of, untrained_checkpoint

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.evaluation.report.figures import project
from fairseq_mnmt.evaluation.report.systems import cosine_distances


def test_cosine_distance_ignores_length():
    vectors = {"a": [2, 0], "same": [5, 0], "across": [0, 1], "opposite": [-1, 0], "zero": [0, 0]}
    assert cosine_distances(vectors)[0].tolist() == [0, 0, 1, 2, 1]


def test_three_languages_fit_a_plane_exactly():
    vectors = dict(zip("abc", np.random.default_rng(0).normal(size=(3, 8)).tolist(), strict=True))
    points, kept = project(vectors)
    squared = np.square(points[:, None] - points).sum(axis=-1)
    assert squared == pytest.approx(2 * cosine_distances(vectors))
    assert kept == pytest.approx(1)


@pytest.mark.parametrize("numbers", [(1, -2), (1, 1), (0, math.nan)])
def test_degenerate_vectors_still_give_points(numbers):
    points, _ = project({"a": numbers[:1], "b": numbers[1:]})
    assert points.shape == (2, 2)
    assert np.isfinite(points).all()


def test_the_command_writes_a_table_and_two_pictures(tmp_path, capsys):
    model = untrained_checkpoint(tmp_path / "cpg.pt", "mnmt_cpg")
    assert main(["vectors", str(model), "--destdir", str(tmp_path / "out")]) == 0
    vectors = summary_of(model).language_vectors
    de, en = vectors["de"], vectors["en"]
    distance = f"{1 - np.dot(de, en) / math.hypot(*de) / math.hypot(*en):.2f}"
    assert distance in capsys.readouterr().out
    with (tmp_path / "out" / "distances.csv").open() as file:
        assert {row[""]: row["en"] for row in csv.DictReader(file)}["de"] == distance
    heat_map, plot = (
        set(etree.parse(tmp_path / "out" / name).getroot().itertext())
        for name in ("heat-map.svg", "plot.svg")
    )
    assert {distance, *vectors} <= heat_map
    assert set(vectors) <= plot


def test_a_model_without_vectors_is_told_so(tmp_path, capsys):
    model = untrained_checkpoint(tmp_path / "attn.pt", "mnmt_attn")
    assert main(["vectors", str(model)]) == 1
    assert "has no language vectors" in capsys.readouterr().err
