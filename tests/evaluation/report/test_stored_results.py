"""Never rewrite the generated results in tests/fixtures: later releases must open them."""

import csv
import io
import json
import math
from pathlib import Path

import pytest
from fake_systems import FakeModel, run, write_report
from lxml import html

from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import comma_separated
from fairseq_mnmt.evaluation.report.page import render_page
from fairseq_mnmt.evaluation.report.tables import all_tables
from fairseq_mnmt.evaluation.report.text import format_results
from fairseq_mnmt.evaluation.results import Results

V1 = Path(__file__).parents[2] / "fixtures" / "v1"


def records(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_stored_results_give_the_same_tables(version):
    """Tables and columns may be added, but none may change."""
    folder = V1.with_name(version)
    tables = all_tables(Results.read(folder / "results.json"))
    for name, text in json.loads((folder / "results.tables.json").read_text()).items():
        found = records(comma_separated(tables[name]))
        for ours, stored in zip(found, records("\n".join(text)), strict=True):
            assert ours.items() >= stored.items(), name


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_stored_results_give_a_page(version):
    results = Results.read(V1.with_name(version) / "results.json")
    page = html.fromstring(render_page(results, all_tables(results)))
    assert len(page.xpath("//section[@class='matrices']//td/button")) == len(results.cells)
    assert "leads" in page.get_element_by_id("findings").text_content()


def test_the_terminal_cuts_nothing_at_any_width():
    results = Results.read(V1 / "results.json")
    narrow, wide = (format_results(results, width) for width in (20, 200))
    assert sorted(narrow.split()) == sorted(wide.split())
    assert narrow.count("\n") > wide.count("\n")
    assert "(100.0)" in wide
    assert all(title in wide for title in ("BLEU", "chrF", "chrF++", "Global BLEU"))
    assert "remedies: --autoencode 0.1" in wide
    assert "copier: 2 of 6 round trips failed the language check" in wide


def test_what_is_written_is_read_back(tmp_path):
    model = FakeModel("a", drop=0.2, copies="de-fr", budget=[BudgetRow("de-en", 9, 3, 1, 0.5)])
    results, scored = run(tmp_path, model)
    write_report(results, scored, tmp_path / "report")
    assert Results.read(tmp_path / "report" / "results.json") == results
    tables = tmp_path / "report" / "tables"
    assert {path.suffix for path in tables.glob("round-trip.bleu.*")} == {".md", ".csv", ".tex"}

    write_report(*run(tmp_path, model, evaluations=[Evaluation.SUPERVISED]), tmp_path / "report")
    assert not list(tables.glob("round-trip.*"))


def test_a_diverged_run_still_gives_json(tmp_path):
    model = FakeModel("a", "en-de", validations=[{"update": 1, "loss": math.nan}])
    (tmp_path / "results.json").write_text(run(tmp_path, model)[0].to_json())
    assert Results.read(tmp_path / "results.json").systems[0].validations == [{"update": 1}]


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format_version": 99}', "Upgrade"), ('{"format_version": 1}', "damaged"), ("[", "damaged")],
)
def test_a_newer_or_damaged_file_is_refused(tmp_path, text, message):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(MnmtError, match=message):
        Results.read(tmp_path / "results.json")
