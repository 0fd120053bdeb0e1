"""A metric from outside the package."""

import csv
import json
import math
import subprocess
import sys

import pytest
from fake_systems import TEXT, FakeModel, private_metrics, run, write_lines, write_report
from lxml import html

from fairseq_mnmt import MnmtError, score
from fairseq_mnmt.evaluation.metrics import METRICS, Metric
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.text import format_results
from fairseq_mnmt.evaluation.results import Results

SUPERVISED = [Evaluation.SUPERVISED]
PLUGIN = """
from fairseq_mnmt.evaluation.metrics import Metric

class Same(Metric, name="same"):
    def sentence(self, source, output, references):
        return 100 * (source == output)
"""


@pytest.fixture(autouse=True)
def forget_metrics():
    with private_metrics():
        yield


def define(name="mine", **attributes):
    return type(name.title(), (Metric,), attributes, name=name)


def words_lost(self, source, output, references):
    return len(references[0].split()) - len(output.split())


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open() as file:
        return list(csv.reader(file))


def test_a_metric_is_reported_everywhere_even_once_it_is_gone(tmp_path):
    with private_metrics():
        define("lost", title="<words> lost", lower_is_better=True, sentence=words_lost)
        models = FakeModel("poor", "en-de", drop=0.5), FakeModel("good", "en-de")
        results, examples = run(tmp_path, *models, evaluations=SUPERVISED)
    assert list(results.metrics) == ["bleu", "chrf", "chrf++", "lost"]
    output = (tmp_path / "report/outputs/poor/de-en.txt").read_text()
    lost = (len(" ".join(TEXT["en"]).split()) - len(output.split())) / 12
    assert results.cells[0].scores["lost"].score == pytest.approx(lost)
    poor, good = (summary.scores["lost"] for summary in results.summaries)
    assert poor.margin > good.margin == good.score == 0
    assert good.p_values["poor"] < 0.01

    assert "lost" not in METRICS
    (tmp_path / "results.json").write_text(results.to_json())
    stored = Results.read(tmp_path / "results.json")
    assert stored == results
    write_report(stored, examples, folder := tmp_path / "report")
    assert format_results(stored, 80).count("<words> lost ↓") == 3
    assert table(folder, "direct.lost")[1] == ["de", "poor", "", f"{lost:.1f}"]
    comparison = dict(zip(*table(folder, "comparisons"), strict=True))
    assert comparison["gain in mean <words> lost"] == f"{poor.score:.2f}"
    assert table(folder, "signatures")[-1] == ["<words> lost", "de, en", "nrefs:1|class:Lost"]
    assert r"lost $\downarrow$" in (folder / "tables/global.tex").read_text()
    page = html.fromstring((folder / "index.html").read_text())
    assert "<words> lost ↓" in page.xpath("//option/text()")
    assert page.xpath("//td[contains(@class, 'best')]/text()") == [*["100.00 "] * 4, "0.00 "]


def test_a_metric_sees_each_routes_source_and_languages(tmp_path):
    seen = []
    define(statistics=lambda self, lines: seen.append(lines) or [0] * len(lines.outputs))
    results, _ = run(tmp_path, FakeModel("a", "en-de,en-fr"), limit=2)
    assert len(seen) == len(results.cells)
    for lines in seen:
        assert list(lines.sources) == TEXT[lines.source_language][:2]
        assert [list(text) for text in lines.references] == [TEXT[lines.target_language][:2]]


def test_a_report_needs_no_bleu_and_a_title_displaces_no_column(tmp_path):
    define(title="segments", sentence=lambda *_: 7)
    folder = write_lines(tmp_path / "system/en-de.txt", TEXT["de"]).parent
    results, examples = run(tmp_path, folder, metrics=["mine"])
    write_report(results, examples, tmp_path / "report")
    scores = {name: estimate.score for name, estimate in results.summaries[0].scores.items()}
    assert scores == pytest.approx({"global_bleu": 100, "mine": 7})
    columns = zip(*table(tmp_path / "report", "directions"), strict=True)
    assert [value for header, value in columns if header == "segments"] == ["12", "7.00"]
    assert "*7.0" in format_results(results, 80)


def test_a_corpus_metric_adds_up_over_a_long_text():
    class LengthRatio(Metric, name="ratio"):
        def statistics(self, lines):
            return [(len(a), len(b)) for a, b in zip(lines.outputs, lines.sources, strict=True)]

        def score(self, totals):
            return math.log(totals[0] / totals[1])

    outputs, sources = ["ab"] * 600 + ["abc"], ["a"] * 500 + ["abcd"] * 101
    result = score(outputs, outputs, source=sources, target_lang="de", metrics="ratio")
    assert result.scores == {"ratio": pytest.approx(math.log(1203 / 904))}


def test_only_a_metric_that_says_so_runs_without_the_source():
    metric = define(sentence=words_lost)
    with pytest.raises(MnmtError, match=r"'mine' needs the source text.*--source"):
        score(["a"], ["a b"], target_lang="de", metrics="mine")
    metric.needs_source = False
    assert score(["a"], ["a b"], target_lang="de", metrics="mine").scores == {"mine": 1}


def on_the_last_line(value):
    return {"sentence": lambda self, source, output, _: value() if output == "last" else 1}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "neither `sentence` nor `statistics`"),
        ({"__init__": lambda self: 1 / 0}, r"fails \(ZeroDivisionError"),
        (on_the_last_line(lambda: 1 / 0), r"fails on line 502 \(ZeroDivisionError"),
        (on_the_last_line(lambda: math.nan), "gives nan for line 502"),
        (on_the_last_line(lambda: math.inf), "gives inf for line 502"),
        (on_the_last_line(lambda: None), "gives None for line 502"),
        (on_the_last_line(lambda: [1, 2]), "fails"),
        ({"sentence": lambda *_: "1"}, "gives '1' for line 1"),
        ({"statistics": lambda *_: 3.0}, r"shape \(\) for 500 lines"),
        ({"statistics": lambda *_: [1, 2]}, r"shape \(2,\) for 500 lines"),
        ({"statistics": lambda _, x: [[1] * len(x.outputs)] * len(x.outputs)}, "rows of 500"),
        ({"sentence": lambda *_: [1, 2, 3]}, "define `score`"),
        ({"sentence": lambda *_: [0, 0]}, r"score nan for the totals \[0, 0\]"),
        ({"sentence": lambda *_: 1, "score": lambda _, totals: totals}, "one number"),
        ({"sentence": lambda *_: 1, "signature": lambda *_: None}, "signature None"),
    ],
)
def test_a_faulty_metric_is_named(attributes, message):
    define(**attributes)
    lines = ["a"] * 501 + ["last"]
    with pytest.raises(MnmtError, match=f"^The metric 'mine' .*{message}"):
        score(lines, lines, source=lines, target_lang="de", metrics="mine")


def test_a_fault_in_a_resample_names_the_system_and_the_route(tmp_path):
    define(sentence=lambda self, source, *_: [1, source == TEXT["de"][0] or source in TEXT["en"]])
    with pytest.raises(MnmtError, match=r"'mine'.*resample.* a on de-en of the test set test"):
        run(tmp_path, FakeModel("a", "en-de"), evaluations=SUPERVISED)


@pytest.mark.parametrize("name", ["bleu", "copied", "global_bleu", "a,b", "../x", "Mine", ""])
def test_a_name_that_would_clash_is_refused(name):
    with pytest.raises(MnmtError, match="named"):
        define(name)


def test_a_bad_choice_is_refused_before_a_model_is_loaded(tmp_path):
    model = FakeModel("a")
    with pytest.raises(MnmtError, match="Did you mean 'bleu'"):
        run(tmp_path, model, metrics=["BLEU"])
    define(title="BLEU")
    with pytest.raises(MnmtError, match="'bleu' and 'mine' both have the title"):
        run(tmp_path, model)
    assert model.loads == 0


def test_score_imports_a_plugin_only_when_asked(tmp_path):
    write_lines(tmp_path / "same_metric.py", [PLUGIN])
    folder = tmp_path / "same_metric-1.2.dist-info"
    write_lines(folder / "METADATA", ["Metadata-Version: 2.1", "Name: same-metric", "Version: 1.2"])
    write_lines(folder / "entry_points.txt", ["[fairseq_mnmt]", "same = same_metric"])
    write_lines(tmp_path / "output", ["a", "b"])
    write_lines(tmp_path / "source", ["a", "c"])
    program = """
import sys
from fairseq_mnmt.cli.main import main
command = "score output output -t de --source source --json".split()
assert main(command) == main([*command, "--metrics", "chrf"]) == 0
assert "same_metric" not in sys.modules
assert main([*command, "--metrics", "same,bleu"]) == 0
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    _, chrf, same = map(json.loads, done.stdout.splitlines())
    assert list(chrf) == ["chrf", "segments", "signatures"]
    assert same["same"] == 50
    assert same["signatures"]["same"] == "nrefs:1|class:Same|plugin:same-metric|version:1.2"
