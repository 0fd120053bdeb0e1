"""The commands in the README and the tutorial run as written, on a smaller model."""

import json
import re
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path

import fairseq_jobs
import pytest
from models_for_tests import shape

from fairseq_mnmt import train
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus.generated import say, shuffled_meanings

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
SMALLER = [*shape(16), "--max-update", 12, "--max-tokens", 128, "--valid-lines", 2]
SMALLER += ["--update-freq", 2]
# The tests of the install and of the demo cover these.
SET_UP = ("scripts/quickstart.sh", "scripts/test.sh", "pip", "source")
GRAMMARS = {"en": "en", "de": "de", "fr": "tr"}  # The built-in corpus has no French.
TEST_LINES = 3


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def write_corpus(training):
    """`training` gives the languages under each prefix of training text."""
    Path("corpus").mkdir()
    meanings = shuffled_meanings(500, seed=1)
    for prefix, languages in (training | {"valid": GRAMMARS, "test": GRAMMARS}).items():
        chosen = [next(meanings) for _ in range(200 if prefix in training else TEST_LINES)]
        for code in languages:
            text = "".join(f"{say(meaning, GRAMMARS[code])}\n" for meaning in chosen)
            Path(f"corpus/{prefix}.{code}").write_text(text)


def redirection(words, sign, default):
    if sign not in words:
        return Path(default)
    words.pop(place := words.index(sign))
    return Path(words.pop(place))


def run_page(page, monkeypatch):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "fairseq-train":
            done = fairseq_jobs.Job("train", *words, *SMALLER).wait()
            assert done.returncode == 0, done.stderr
        elif program not in SET_UP:
            assert program == "mnmt"
            source, sink = redirection(words, "<", "/dev/null"), redirection(words, ">", "printed")
            with source.open() as stdin, sink.open("w") as stdout, redirect_stdout(stdout):
                monkeypatch.setattr(sys, "stdin", stdin)
                assert main(words) == 0, line


def scored(report):
    summaries = json.loads(Path(report, "results.json").read_text())["summaries"]
    return {(entry["system"], entry["evaluation"]) for entry in summaries}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_readme(monkeypatch):
    write_corpus({"train": ("en", "de", "fr")})
    run_page("README.md", monkeypatch)
    assert ("model", "zero-shot") in scored("report")
    assert len(Path("printed").read_text().splitlines()) == TEST_LINES

    (program,) = blocks("README.md", "python")
    *statements, call = program.splitlines()
    exec("\n".join(statements), names := {})
    (translation,) = eval(call, names)
    assert translation


def test_the_tutorial(monkeypatch):
    write_corpus({"train.en-de": ("en", "de"), "train.en-fr": ("en", "fr")})
    run_page("docs/tutorial.md", monkeypatch)
    assert {("baseline", "through-english"), ("taught", "zero-shot")} <= scored("report")
    for output in ("output.fr", "output.de"):
        assert len(Path(output).read_text().splitlines()) == TEST_LINES


def test_the_page_on_python(monkeypatch, capsys):
    write_corpus({"train": ("en", "de", "fr")})
    smaller = {"max_update": 12, "max_tokens": 128, "valid_lines": 2, "encoder_embed_dim": 16}
    monkeypatch.setattr("fairseq_mnmt.train", lambda *x, **flags: train(*x, **flags | smaller))
    (program,) = blocks("docs/python.md", "python")
    exec(program, {})
    printed = capsys.readouterr().out
    assert "BLEU after 12 updates" in printed and "quick zero-shot" in printed
