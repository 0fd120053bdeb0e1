"""`fairseq_mnmt.evaluate` and `fairseq_mnmt.score`."""

import inspect
import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from fake_systems import TEXT, private_metrics, write_lines, write_test_set

from fairseq_mnmt import MnmtError, evaluate, score
from fairseq_mnmt.cli.main import command_of
from fairseq_mnmt.evaluation.metrics import Metric
from fairseq_mnmt.evaluation.results import Results
from fairseq_mnmt.flags import flags_of

OUTPUT = TEXT["de"][1:] + TEXT["de"][:1]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_test_set(tmp_path / "test")
    write_lines(tmp_path / "system/en-de.txt", OUTPUT)


@pytest.mark.parametrize("function", [evaluate, score])
def test_the_keywords_are_the_flags(function):
    flags = {each.name for each in flags_of(command_of(function.__name__)[1])}
    assert inspect.signature(function).parameters.keys() == flags - {"json"}


def test_evaluate_twice_in_a_thread_prints_nothing(capfd):
    def logging_set_up():
        loggers = map(logging.getLogger, [None, "fairseq_mnmt", "fairseq_mnmt.decoding.route"])
        return [(each.level, [*each.handlers], [*each.filters]) for each in loggers]

    before = logging_set_up()
    first = evaluate("x=system", testpref="test", destdir="report", metrics="chrf, bleu")
    keywords = {"testpref": [Path("test")], "destdir": Path("report"), "metrics": ["chrf", "bleu"]}
    with ThreadPoolExecutor(1) as pool:
        second = pool.submit(evaluate, {"x": Path("system")}, **keywords).result()
    assert first == second == Results.read(Path("report/results.json"))
    expected = score(OUTPUT, "test.de", target_lang="de", metrics="chrf,bleu").scores
    assert {name: each.score for name, each in first.cells[0].scores.items()} == expected
    assert (capfd.readouterr().out, logging_set_up()) == ("", before)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"models": []}, "no system"),
        ({"models": [3]}, "Each of models must be a path"),
        ({"models": {"../x": "system"}}, "cannot name a system"),
        ({"models": "x=~nobody-here/model"}, "does not exist"),
        ({"destdir": None}, "destdir must be a path"),
        ({"destdir": "test.de"}, "is a file"),
        ({"destdir": "test.de/report"}, "test.de/report"),
        ({"testpref": 1}, "testpref must be"),
        ({"limit": "3"}, "limit must be a whole number"),
        ({"beam": True}, "beam must be a whole number"),
        ({"lenpen": "1"}, "lenpen must be a number"),
        ({"int8": "no"}, "int8 must be True or False"),
        ({"languages": ["de", None]}, "Each of languages must be a string"),
        ({"metrics": []}, "--metrics"),
        ({"spm": "nothing.model"}, "nothing.model: No such file"),
    ],
)
def test_evaluate_refuses_bad_input(keywords, message):
    with pytest.raises(MnmtError, match=message):
        evaluate(**{"models": "system", "testpref": "test", "destdir": "report"} | keywords)
    assert not Path("report").exists()


def test_files_and_lines_score_alike():
    rows = [f"{n} words here\tA remark, no. {n}\t{line}" for n, line in enumerate(TEXT["de"])]
    write_lines(Path("table.tsv"), rows)
    expected = score("system/en-de.txt", Path("test.de"), "test.fr", target_lang="de")
    assert 0 < expected.scores["bleu"] < 100
    with Path("test.de").open() as file:
        assert score(np.array(OUTPUT), file, tuple(TEXT["fr"]), target_lang="de") == expected
    assert score(OUTPUT, "table.tsv", "test.fr", target_lang="de", columns={"de": 3}) == expected


def sgml(name, segments):
    body = [f'<seg id="{key}">{text}</seg>' for key, text in segments]
    return write_lines(Path(name), ['<refset><doc docid="d">', *body, "</doc></refset>"])


def test_the_source_is_aligned_from_any_format():
    pairs = list(zip(TEXT["en"], TEXT["de"], strict=True))
    table = write_lines(Path("both.tsv"), ["en\tde", *map("\t".join, pairs)])
    english, german = (list(enumerate(TEXT[code], 1)) for code in ("en", "de"))
    cases = [
        ("test.de", "test.de", "test.en"),
        (TEXT["de"], table, table),
        (sgml("hyp.sgm", german[::-1]), sgml("ref.sgm", german), sgml("src.sgm", english[::-1])),
        ("hyp.sgm", "ref.sgm", "test.en"),
    ]
    with private_metrics():

        class Aligned(Metric, name="aligned"):
            def sentence(self, source, output, references):
                return (source, output) in pairs

        for *texts, source in cases:
            keywords = {"source": source, "source_lang": "en", "target_lang": "de"}
            assert score(*texts, **keywords, metrics="aligned").scores == {"aligned": 1}


@pytest.mark.parametrize(
    ("texts", "keywords", "message"),
    [
        ([["a"]], {}, "Give a reference"),
        ([[], []], {}, "hypothesis is empty"),
        (["Ein Hund.", ["Ein Hund."]], {}, r"Ein Hund\."),
        ([["a", None], ["a", "b"]], {}, "Item 1 of hypothesis must be a string"),
        ([["a"], [["a"], ["b"]]], {}, "argument of its own"),
        ([["a"], [Path("test.de")]], {}, "argument of its own"),
        ([{"a"}, ["a"]], {}, "a path or a list of lines"),
        ([["a", ""], ["a"]], {}, "hypothesis has 2, reference 1 has 1"),
        ([["a"], "test.de"], {}, r"test\.de has 12"),
        ([["a"], ["a"]], {"source": "test.en"}, r"test\.en has 12"),
        ([["a"], ["a"]], {"source": "both.tsv"}, "several languages"),
        ([["a"], ["a"]], {"target_lang": None}, "target_lang must be a string"),
        ([["a"], ["a"]], {"metrics": "meteor"}, "'meteor' is not one of bleu, spbleu, chrf"),
    ],
)
def test_score_refuses_bad_input(texts, keywords, message):
    with pytest.raises(MnmtError, match=message):
        score(*texts, **{"target_lang": "de"} | keywords)
