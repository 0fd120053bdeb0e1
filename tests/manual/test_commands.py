"""The manual's commands and programs run as written, after the README's job on a small corpus.

A command that would take long or need a network is only parsed, by its own parser.
"""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import chdir, redirect_stdout
from functools import partial
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import fairseq_jobs
import pytest
from fairseq import options
from models_for_tests import shape

import fairseq_mnmt.tasks  # noqa: F401 (registers the plugin)
from fairseq_mnmt.api.train import TrainingResult
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli import main as cli
from fairseq_mnmt.corpus.generated import say, shuffled_meanings
from fairseq_mnmt.flags import spell

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
README = ROOT / "README.md"
SMALLER = [*shape(16), "--max-update", 12, "--max-tokens", 128, "--update-freq", 2]
SMALLER += ["--valid-lines", 2]
TEST_LINES = 3
# The built-in corpus's grammars stand in for the manual's languages.
GRAMMARS = {"es": "en", "aym": "tr", "gn": "de", "nah": "ru", "qu": "ru"}
FILES = {
    "guide.md": "# The teacher\n\nMy aunt sold [the red lamp](lamp.html).\n",
    "page.html": "<p>My aunt sold the <b>red</b> lamp.</p>\n",
    "strings.json": '{"sold": "My aunt sold the red lamp."}\n',
    "terms.csv": "es,gn\nlamp,Leuchte\n",
    "crawl.csv": "1,2,My aunt sold the red lamp.,Teyzem lambayi satti.\n",
}
NOT_OURS = ("pip", "uv", "source", "curl")
ONLY_PARSED = re.compile(r"^(serve|import|study examples/)|--format transformers|--ted|flores200")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        for command in line.split(" && "):
            yield shlex.split(re.sub(r"^[A-Z]+=\S+ ", "", command), comments=True)


def write_text(meanings, count, names):
    """`names` has each file's language."""
    chosen = [next(meanings) for _ in range(count)]
    for name, code in names.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("".join(f"{say(each, GRAMMARS[code])}\n" for each in chosen))


def aligned(prefix, *codes):
    return {f"{prefix}.{code}": code for code in codes}


def redirection(words, sign, default):
    if sign not in words:
        return Path(default)
    words.pop(place := words.index(sign))
    return Path(words.pop(place))


def only_checking(name, command_of=cli.command_of):
    return lambda options: None, command_of(name)[1]


def run_mnmt(words, source, sink):
    if ONLY_PARSED.search(" ".join(words)):
        with patch.object(cli, "command_of", only_checking):
            assert cli.main(words) == 0, words
        return
    words += ["--print-jobs"] * (words[0] == "study")
    with (
        source.open() as stdin,
        sink.open("w") as stdout,
        redirect_stdout(stdout),
        patch.object(sys, "stdin", stdin),
    ):
        assert cli.main(words) == 0, words


def run_fairseq(command, *words, **how):
    done = fairseq_jobs.Job(command, *words, **how).wait()
    assert done.returncode == 0, done.stderr


def parse_training(words):
    assert options.parse_args_and_arch(options.get_training_parser(), words).task == "mnmt"


def run_commands(page, training=parse_training):
    for program, *words in commands(page):
        source, sink = redirection(words, "<", os.devnull), redirection(words, ">", "printed")
        for name in (program, *words):
            assert not name.startswith(("scripts/", "examples/")) or (ROOT / name).exists(), name
        if program == "mnmt":
            run_mnmt(words, source, sink)
        elif program == "fairseq-train":
            training(words)
        elif program == "torchrun":
            training(words[words.index("fairseq-train") + 1 :])
        elif program == "sbatch":  # Its script names the plugin.
            training([*words[words.index("data") :], "--user-dir", "fairseq_mnmt"])
        elif program.startswith("fairseq-"):
            run_fairseq(program.removeprefix("fairseq-"), *words, stdin=source.read_text())
        elif program not in NOT_OURS:  # The tests of the install and of the examples run these.
            assert os.access(ROOT / program, os.X_OK), program


def run_page(page, training=parse_training):
    for text in blocks(page, "yaml"):
        Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
    run_commands(page, training)
    for program in blocks(page, "python"):
        exec(program, {})


def train_briefly(words, **how):
    run_fairseq("train", *words, *SMALLER, **how)


@pytest.fixture(scope="module")
def first_job(tmp_path_factory):
    """The folder in which the README's job has run, with the files that other pages name."""
    meanings = shuffled_meanings(1000, seed=1)
    with chdir(folder := tmp_path_factory.mktemp("first_job")):
        for code in ("aym", "gn", "nah"):
            write_text(meanings, 100, aligned(f"corpus/train.es-{code}", "es", code))
            write_text(meanings, TEST_LINES, aligned(f"corpus/test.es-{code}", "es", code))
        for name, text in FILES.items():
            Path(name).write_text(text)
        run_page(README, train_briefly)

        write_text(meanings, 100, aligned("corpus/train.es-qu", "es", "qu"))
        for prefix in ("corpus/valid", "corpus/test"):
            write_text(meanings, TEST_LINES, aligned(prefix, "es", "aym", "gn"))
        for prefix in ("back/news", "teacher/out", "corpus/mono"):
            write_text(meanings, 10, aligned(prefix, "es", "aym"))
        write_text(meanings, 10, {"spanish.txt": "es", "aymara.txt": "aym"})
        for name in ("output", "reference-A", "reference-B"):
            write_text(meanings, TEST_LINES, aligned(name, "gn"))
        shutil.copy("model/checkpoint_last.pt", "base.pt")  # in place of an imported model
    return folder


@pytest.fixture
def after_first_job(first_job, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first_job, tmp_path / "job"))


def test_the_readme_gives_a_report_and_a_document(first_job):
    summaries = json.loads((first_job / "report/results.json").read_text())["summaries"]
    assert {"supervised", "round-trip"} <= {entry["evaluation"] for entry in summaries}
    assert (first_job / "report/index.html").exists()
    translated = (first_job / "guide.gn.md").read_text()
    assert translated.startswith("# ") and "](lamp.html)" in translated


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in sorted(ROOT.glob("docs/*.md"))
        if (blocks(page, "sh") or blocks(page, "python")) and page.stem not in ("plugins", "python")
    ],
    ids=lambda page: page.name,
)
def test_a_page(page, after_first_job):
    run_page(page)


def test_the_page_on_plugins(after_first_job, monkeypatch):
    """Its command can be parsed only in a process that has the plugin."""
    page, example = ROOT / "docs/plugins.md", ROOT / "examples/plugin"
    monkeypatch.syspath_prepend(example)
    run_commands(page, partial(train_briefly, before=partial(import_module, "mnmt_example")))
    imports, *excerpts = blocks(page, "python")
    exec(imports, {})
    assert all(each in (example / "mnmt_example.py").read_text() for each in excerpts)


def test_the_page_on_python(after_first_job, monkeypatch, capsys):
    def train(data, **flags):
        """The real one starts a process, which takes seconds. This gives the README's run."""
        parse_training([str(data), *(x for k, v in flags.items() for x in (spell(k), str(v)))])
        saved = Checkpoint.load(best := Path("model/checkpoint_best.pt"))
        settings = best.with_name("settings.yaml")
        return TrainingResult(best, best, settings, saved.updates, saved.card.validations)

    monkeypatch.setattr("fairseq_mnmt.train", train)
    run_page(ROOT / "docs/python.md")
    printed = capsys.readouterr().out
    assert "BLEU after 12 updates" in printed and "ours zero-shot" in printed
