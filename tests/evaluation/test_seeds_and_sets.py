import csv
from statistics import fmean, stdev

import pytest
from fake_systems import TEXT, FakeModel, run, seeds, write_lines, write_test_set
from models_for_tests import untrained_checkpoint

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import markdown
from fairseq_mnmt.evaluation.report.tables import all_tables
from fairseq_mnmt.evaluation.report.text import findings
from fairseq_mnmt.evaluation.results import Results

pytestmark = pytest.mark.slow

DIRECT = {"evaluations": [Evaluation.SUPERVISED, Evaluation.ZERO_SHOT], "metrics": ["bleu"]}


def supervised_bleu(results):
    own = (each for each in results.summaries if each.evaluation is Evaluation.SUPERVISED)
    return {each.system: each.scores["bleu"] for each in own}


def test_seeds_give_the_mean_and_deviation_of_the_runs_alone(tmp_path):
    apart = supervised_bleu(run(tmp_path, *seeds("a", 0.1, 0.2, 0.4), **DIRECT)[0])
    values = [each.score for each in apart.values()]
    results, _ = run(tmp_path, runs={"a": seeds("a", 0.1, 0.2, 0.4)}, **DIRECT)
    (estimate,) = supervised_bleu(results).values()
    assert estimate.runs == pytest.approx(values)
    assert (estimate.score, estimate.deviation) == pytest.approx((fmean(values), stdev(values)))
    assert [(each.label, each.seed) for each in results.systems][-1] == ("a.3", 3)


def test_only_a_lead_beyond_the_luck_of_a_run_is_bold(tmp_path):
    def verdict(*drops):
        systems = {"a": seeds("a", *drops[:2]), "b": seeds("b", *drops[2:])}
        results, _ = run(tmp_path / str(drops), runs=systems, table=["supervised"], **DIRECT)
        return findings(results)[0], markdown(all_tables(results)["paper.bleu"]).count("**") // 2

    words, bold = verdict(0.7, 0.72, 0, 0.01)
    assert "b leads" in words and "That is significant" in words and "luck" not in words
    assert bold == 1
    words, bold = verdict(0.1, 0.9, 0, 0.5)
    assert "b leads" in words and "That is not significant" in words
    assert bold == 0


def test_with_one_seed_each_p_says_what_it_leaves_out(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", drop=0.5), FakeModel("b"))
    assert all("leaves out the luck of training" in each for each in findings(results))
    for name in ("comparisons", "against-english"):
        assert {row[-1] for row in all_tables(results)[name].rows} == {"the luck of training"}


def test_for_ter_the_lowest_leads(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", drop=0.5), FakeModel("b"), metrics=["ter"])
    assert findings(results)[0].startswith("Supervised: b leads with a mean TER of 0.0")


@pytest.mark.parametrize(
    ("other", "message"),
    [(FakeModel("a2", "en-de"), "different directions"), (FakeModel("a1"), "the same weights")],
)
def test_runs_of_one_name_must_be_seeds(tmp_path, other, message):
    with pytest.raises(MnmtError, match=message):
        run(tmp_path, runs={"a": [FakeModel("a1"), other]}, **DIRECT)


def test_runs_that_were_not_trained_alike_are_noted(tmp_path):
    models = [FakeModel("a1", seed=1), FakeModel("a2", seed=1, arch="other")]
    same_seed, unlike = run(tmp_path, runs={"a": models}, **DIRECT)[0].notes
    assert "both have seed 1" in same_seed and "not trained alike" in unlike


def test_named_sets_score_as_each_would_alone(tmp_path):
    prefixes = {
        name: [write_test_set(tmp_path / name / "test", rows=rows)]
        for name, rows in {"first": slice(5), "second": slice(5, None)}.items()
    }
    both, _ = run(tmp_path, FakeModel("a", drop=0.3), testpref=prefixes, **DIRECT)
    for name, part in both.by_suite().items():
        alone, _ = run(tmp_path, FakeModel("a", drop=0.3), testpref=prefixes[name], **DIRECT)
        assert supervised_bleu(part) == supervised_bleu(alone)
    assert {"first/direct.bleu", "second/global", "paper.bleu"} <= all_tables(both).keys()
    assert not both.notes


def test_unnamed_sets_that_blend_or_go_unused_are_noted(tmp_path):
    pair = write_test_set(tmp_path / "pair", ["en", "de"])
    rest, unused = write_test_set(tmp_path / "rest"), write_test_set(tmp_path / "unused")
    results, _ = run(tmp_path, FakeModel("a"), testpref=[pair, rest, unused], **DIRECT)
    assert results.notes[0].startswith("supervised: one mean blends pair and rest.")
    assert results.notes[1].startswith("unused is not used")


def test_direct_is_tested_against_through_english(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", copies="de-fr"), metrics=["bleu"])
    found = {each.direction: each for each in results.pivot_comparisons}
    assert found["de-fr"].through_english - found["de-fr"].direct > 90
    assert (found["de-fr"].p_value < 0.01, found["fr-de"].p_value) == (True, 1)
    assert found[None].direct == pytest.approx(fmean(x.direct for d, x in found.items() if d))


def test_the_tables_columns_are_chosen(tmp_path):
    names = ["de-fr", "from-de", "into-en", "fi-en"]
    results, _ = run(tmp_path, FakeModel("a", copies="de-fr"), table=names, **DIRECT)
    copied, out_of_german, into_english = (each.scores["bleu"].score for each in results.groups)
    assert (out_of_german, into_english) == pytest.approx(((copied + 200) / 3, 100))
    assert "fi-en has no direction" in results.notes[-1]
    with pytest.raises(MnmtError, match="--table: 'best'"):
        run(tmp_path, FakeModel("a"), table=["best"])


def test_one_command_compares_two_schemes_over_seeds_and_sets(tmp_path, capsys):
    command = [
        "evaluate",
        "--destdir",
        str(tmp_path / "report"),
        "--beam",
        "1",
        "--engine",
        "torch",
    ]
    for arch in ("attn", "cpg"):
        for seed in (1, 2):
            path = untrained_checkpoint(tmp_path / f"{arch}{seed}.pt", f"mnmt_{arch}", seed=seed)
            command.insert(1, f"{arch}={path}")
    for row, name in enumerate(("news", "talks")):
        for language in ("en", "de"):
            write_lines(tmp_path / f"{name}.{language}", [TEXT[language][row][:7]])
        command += ["--testpref", f"{name}={tmp_path / name}"]
    assert main([*command, "--evaluations", "supervised"]) == 0
    assert "talks, supervised: " in capsys.readouterr().out
    with (tmp_path / "report/tables/paper.bleu.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["system"] for row in rows] == ["cpg", "attn"]
    assert {"news into-en SD", "talks from-en best"} <= rows[0].keys()
    systems = Results.read(tmp_path / "report/results.json").systems
    assert [each.seed for each in systems] == [2, 1, 2, 1]
