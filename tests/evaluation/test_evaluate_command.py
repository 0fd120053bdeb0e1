import json

import pytest
from fake_systems import write_lines
from models_for_tests import untrained_checkpoint

from fairseq_mnmt import Translator
from fairseq_mnmt.cli.main import main


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_checkpoint(tmp_path_factory.mktemp("model") / "emb.pt", "mnmt_emb")


def test_a_checkpoint_is_evaluated_as_it_translates(model, demo_corpus, tmp_path, capsys, caplog):
    command = ["evaluate", str(model), "--testpref", str(demo_corpus / "test")]
    command += ["--destdir", str(tmp_path), "--limit", "2", "--languages", "de,ru"]
    assert main([*command, "--beam", "2"]) == 0
    printed = capsys.readouterr().out
    for words in ("BLEU", "chrF", "% right language", "zero-shot", "through English", "mnmt_emb"):
        assert words in printed
    (system,) = json.loads((tmp_path / "results.json").read_text())["systems"]
    assert (system["name"], system["decoding"]["beam"]) == ("emb", 2)

    sources = (demo_corpus / "test.de").read_text().splitlines()[:2]
    expected = Translator.load(model).translate(
        sources, source="de", target="ru", pivot="en", beam=2, raw=True
    )
    assert (tmp_path / "outputs/emb/de-en-ru.txt").read_bytes().decode().split("\n")[:2] == expected

    assert "decoded 0;" not in caplog.text
    assert main([*command, "--beam", "2"]) == 0
    assert "decoded 0;" in caplog.text
    assert capsys.readouterr().out == printed

    assert main([*command, "--beam", "0"]) == 1
    assert (tmp_path / "outputs/emb/de-en-ru.txt").exists()


def test_each_precision_has_a_cache_of_its_own(model, demo_corpus, tmp_path, caplog):
    command = ["evaluate", str(model), "--testpref", str(demo_corpus / "test"), "--beam", "1"]
    command += ["--destdir", str(tmp_path), "--limit", "1", "--languages", "de,en"]
    command += ["--evaluations", "supervised", "--engine", "torch"]

    def settings(*flags):
        caplog.clear()
        assert main([*command, *flags]) == 0
        return json.loads((tmp_path / "results.json").read_text())["systems"][0]["decoding"]

    exact = settings()
    assert set(exact) == {
        "weights",
        "engine",
        "device",
        "search",
        "beam",
        "length_penalty",
        "wu_penalty",
    }
    assert settings("--precision", "bfloat16") == exact | {"precision": "bfloat16"}
    assert "decoded 0;" not in caplog.text
    assert settings("--precision", "float32") == exact
    assert "decoded 0;" in caplog.text


def test_the_routes_are_told_first_and_a_warning_names_the_line(model, tmp_path, caplog):
    write_lines(tmp_path / "news.de", ["Hund", "Hund", "der Hund. " * 100])
    write_lines(tmp_path / "news.ru", ["a", "b", "c"])
    command = ["evaluate", str(model), "--testpref", str(tmp_path / "news"), "--beam", "1"]
    assert (
        main([*command, "--destdir", str(tmp_path / "report"), "--evaluations", "zero-shot"]) == 0
    )
    said = [message for message in caplog.messages if "along" in message or "parts" in message]
    assert said[0] == "emb: translating 6 lines along 2 routes"
    assert said[1].startswith("warning: line 3 of the test set news (de) has")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--testpref"),
        (["--testpref", "test", "--limit", "0"], "--limit"),
        (["--testpref", "test", "--evaluations", "zeroshot"], "zero-shot"),
        (["--testpref", "test", "--evaluations", ","], "--evaluations"),
        (["--ted", "talks.tsv", "--ted-languages", "en"], "--ted-languages"),
    ],
)
def test_bad_flags_get_one_line(tmp_path, capsys, flags, message):
    assert main(["evaluate", str(tmp_path), "--destdir", str(tmp_path / "report"), *flags]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
