"""The lines to review first, and how well confidence agrees with chrF."""

import csv

import pytest
from fake_systems import TEXT, FakeModel, run, write_report
from sacrebleu import sentence_chrf

from fairseq_mnmt.evaluation import review
from fairseq_mnmt.evaluation.report.text import findings
from fairseq_mnmt.evaluation.results import Results


class Knowing(FakeModel):
    """Its confidence is the truth, and its probability the opposite."""

    rated = 0

    def rate(self, source, *later):
        self.rated += 1
        ours, theirs = ("en", "de") if source in TEXT["en"] else ("de", "en")
        chrf = sentence_chrf(later[-1], [TEXT[theirs][TEXT[ours].index(source)]]).score
        return chrf / 100, -chrf


def evaluate(folder, model):
    return run(folder, model, evaluations="supervised")


def test_the_least_sure_lines_are_listed_and_the_agreement_is_measured(tmp_path):
    results, scored = evaluate(tmp_path, model := Knowing("ours", "en-de", drop=0.5))
    check, _ = [cell.confidence for cell in results.cells]
    assert (check.spearman, check.probability) == pytest.approx((1, -1))
    assert "correlation of 1.00 with sentence chrF (-1.00 for its" in findings(results)[-1]

    write_report(results, scored, folder := tmp_path / "report")
    assert Results.read(folder / "results.json").cells[0].confidence == check
    assert "ours,mean,,1.00,-1.00," in (folder / "tables" / "confidence.csv").read_text()
    rows = list(csv.DictReader((folder / "review.csv").read_text("utf-8-sig").splitlines()))
    rows = [row for row in rows if row["direction"] == "en-de"]
    assert all(TEXT["en"][int(row["line"]) - 1] == row["source"] for row in rows)
    figures = [float(row["confidence"]) for row in rows]
    assert len(rows) == 12 and figures == sorted(figures)
    assert figures == [round(model.rate(row["source"], row["output"])[0], 3) for row in rows]


def test_a_line_is_rated_once_and_a_large_test_is_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(review, "_RATED_IN_ALL", 8)
    monkeypatch.setattr(review, "_LEAST_RATED", 1)
    model = Knowing("ours", "en-de", drop=0.5)
    first, second = (evaluate(tmp_path, model)[0].cells[0].confidence for _ in range(2))
    assert first == second and (model.rated, first.lines) == (8, 4)
    assert sorted(line for line, _ in first.review) == [1, 4, 7, 10]


def test_spearman_shares_the_ranks_of_ties_and_needs_two_values():
    assert review.spearman([1, 2, 2, 9], [1, 2, 3, 4]) == pytest.approx(0.9**0.5)
    assert review.spearman([1, 1], [1, 2]) is review.spearman([], []) is None
