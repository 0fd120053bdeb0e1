"""Blank lines and tabs in references, and flags that have nothing to act on."""

import pytest
from fake_systems import TEXT, private_metrics, write_lines, write_test_set
from sacrebleu import corpus_bleu

from fairseq_mnmt import MnmtError, evaluate, score
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.evaluation.metrics import Metric

GERMAN = TEXT["de"]
OUTPUTS = [" ".join(line.split()[:-2]) for line in GERMAN]
TABBED = [f"{line}\t{other}" for line, other in zip(GERMAN, reversed(GERMAN), strict=True)]


def evaluate_folder(folder, references=GERMAN, **keywords):
    prefix = write_test_set(folder / "test", ["en"])
    write_lines(folder / "test.de", references)
    system = write_lines(folder / "system" / "en-de.txt", OUTPUTS).parent
    return evaluate(system, testpref=prefix, destdir=folder / "report", **keywords)


def test_a_blank_is_not_the_closest_reference(tmp_path, capsys):
    texts = {"out": ["Der Mann", GERMAN[1]], "a": GERMAN[:2], "b": [" ", GERMAN[2]]}
    paths = [str(write_lines(tmp_path / name, lines)) for name, lines in texts.items()]
    assert main(["score", *paths, "-t", "de"]) == 0
    expected = corpus_bleu(texts["out"], [texts["a"], [None, GERMAN[2]]]).score
    assert expected < 70
    assert f"{expected:.2f}  nrefs:var|" in capsys.readouterr().out


def test_a_metric_of_ones_own_sees_no_blank_and_the_right_line():
    with private_metrics():

        class Count(Metric, name="count"):
            def sentence(self, source, output, references):
                assert source == output
                return len(references) / int(output)

        def count(*outputs):
            references = ["a", "", "c"], ["a", "b", "c"]
            return score(outputs, *references, source=outputs, target_lang="de", metrics="count")

        result = count("2", "1", "2")
        assert result.scores == {"count": 1}
        assert result.signatures["count"].startswith("nrefs:var|")
        with pytest.raises(MnmtError, match="on line 3"):
            count("2", "1", "0")


def test_a_line_with_no_reference_counts_in_score_but_not_in_evaluate(tmp_path, caplog):
    references = [GERMAN[0], "", *GERMAN[2:]]
    expected = pytest.approx(corpus_bleu(OUTPUTS, [references]).score)
    note = "1 of 12 lines have no reference, the first being line 2"
    assert score(OUTPUTS, references, references, target_lang="de").scores["bleu"] == expected
    assert note in caplog.text
    results = evaluate_folder(tmp_path, references)
    rest = corpus_bleu([OUTPUTS[0], *OUTPUTS[2:]], [[GERMAN[0], *GERMAN[2:]]]).score
    assert results.cells[0].scores["bleu"].score == pytest.approx(rest)
    assert "left out: 1 of test in de (from line 2)" in " ".join(results.notes)
    with pytest.raises(MnmtError, match="every line is blank"):
        score(["a"], [" "], target_lang="de")


@pytest.mark.parametrize("references", [TABBED, TABBED[:2] + [f"{x}\t" for x in GERMAN[2:]]])
def test_references_between_tabs_are_refused(tmp_path, references):
    with pytest.raises(MnmtError, match=r"tabbed: .* a tab inside.*cut -f1"):
        score(OUTPUTS, write_lines(tmp_path / "tabbed", references), target_lang="de")
    with pytest.raises(MnmtError, match=r"test in de: .* a tab inside"):
        evaluate_folder(tmp_path, references)


def test_tabs_that_are_text_change_nothing(tmp_path):
    expected = score(OUTPUTS, GERMAN, target_lang="de").scores
    stray = [GERMAN[0].replace(" ", "\t", 1), *GERMAN[1:]]
    for references in (stray, [f"\t{line}\t" for line in GERMAN]):
        assert score(OUTPUTS, references, target_lang="de").scores == expected
    assert evaluate_folder(tmp_path, stray).cells[0].scores["chrf"].score == expected["chrf"]
    assert score(TABBED, TABBED, target_lang="de").scores["chrf"] == 100


def test_ter_refuses_a_reference_that_would_take_minutes():
    assert score(["a"], ["b " * 500], target_lang="de", metrics="ter").scores == {"ter": 100}
    with pytest.raises(MnmtError, match="up to 500 words, and line 2 has 501"):
        score(["a", "a"], ["b", "b " * 501], target_lang="de", metrics="ter")


def ignored(caplog):
    return [x.partition(" (")[0] for x in caplog.messages if x.startswith("ignored:")]


def test_score_names_flags_with_nothing_to_act_on(caplog):
    score(OUTPUTS, GERMAN, target_lang="de")
    assert not caplog.messages
    score(OUTPUTS, GERMAN, target_lang="de", source=TEXT["en"], columns="de=2")
    score(OUTPUTS, GERMAN, target_lang="de", source_lang="en", encoding="cp1252")
    names = ["source", "columns", "source-lang", "encoding"]
    assert ignored(caplog) == [f"ignored: --{name}" for name in names]


def test_evaluate_names_flags_with_nothing_to_act_on(tmp_path, caplog):
    system = write_lines(tmp_path / "system" / "en-de.txt", OUTPUTS).parent
    prefix = write_test_set(tmp_path / "test")
    command = f"evaluate {system} --testpref {prefix} --destdir {tmp_path / 'report'}"
    assert main(f"{command} --lang-pairs en-de".split()) == 0
    assert not ignored(caplog)
    assert main(f"{command} --beam 2 --int8 --ted-min-chars 5 --columns de=2".split()) == 0
    names = ["ted-min-chars", "beam, --int8", "columns"]
    assert ignored(caplog) == [f"ignored: --{name}" for name in names]
