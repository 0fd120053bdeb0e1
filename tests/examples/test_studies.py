"""The study files are planned on generated text, with every check, and their jobs are printed."""

import shlex
from pathlib import Path

import pytest
import yaml
from corpus_files import as_lines

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
ARCHS = [f"mnmt_{each}" for each in ("prepend", "emb", "attn", "dec", "cpg")]
LINES = 300


@pytest.fixture
def write_corpus(generate, tmp_path):
    def write(study, lines=LINES):
        prepare = yaml.safe_load((EXAMPLES / study).read_text())["prepare"]
        languages = set(prepare["lang-pairs"].replace(",", "-").split("-"))
        for key in (key for key in prepare if key.endswith("pref")):
            for code, text in generate(lines if key == "trainpref" else 2, *languages).items():
                (tmp_path / f"{prepare[key]}.{code}").write_text(as_lines(text))

    return write


@pytest.fixture
def jobs_of(tmp_path, capsys):
    def jobs(study, corpus=tmp_path):
        flags = ["--corpus", corpus, "--destdir", tmp_path / "out", "--print-jobs"]
        flags += ["--set", "workers=1", "--set", "skip-cleaning=noise"]
        assert main(["study", str(EXAMPLES / study), *map(str, flags)]) == 0
        lines = map(shlex.split, capsys.readouterr().out.splitlines())
        return [
            dict(x[2:].split("=", 1) for x in words[4:]) | {"data": words[1]} for words in lines
        ]

    return jobs


def test_the_studies_of_multi30k_share_their_common_runs(write_corpus, jobs_of):
    write_corpus("multi30k/pivot.yaml")
    jobs = {x.stem: jobs_of(f"multi30k/{x.name}") for x in EXAMPLES.glob("multi30k/*.yaml")}
    counts = {"pivot": 3, "ceiling": 2, "preset": 5, "schemes": 15, "generator": 7}
    assert {x: len(jobs[x]) for x in jobs} == counts | {"baselines": 10, "low-resource": 20}
    papers = (job for x in ("schemes", "generator", "baselines", "low-resource") for job in jobs[x])
    assert {(job["preset"], job["max-update"]) for job in papers} == {("paper", "2400")}
    assert len({job["directions"] for job in jobs["baselines"][4:]}) == 6
    assert len(Store(Path(jobs["ceiling"][1]["data"])).directions) == 12

    def run(study, index):
        return jobs[study][index]["save-dir"].rpartition("-")[2]

    assert run("pivot", 0) == run("ceiling", 0) == run("preset", 0)
    assert run("schemes", 4) == run("generator", 0) == run("baselines", 2) != run("schemes", 9)


def test_no_english_sentence_is_in_two_thirds(write_corpus, jobs_of, run_script, tmp_path):
    write_corpus("multi30k/pivot.yaml")
    assert run_script("multi30k/thirds.sh", tmp_path, tmp_path / "my thirds").status == 0
    store = Store(Path(jobs_of("multi30k/pivot.yaml", tmp_path / "my thirds")[0]["data"]))
    sides = [store.bitext("train", Direction("en", code)).source for code in ("de", "fr", "cs")]
    assert [len(side) for side in sides] == [LINES // 3] * 3
    assert len({tuple(ids) for side in sides for ids in side}) == LINES


def test_five_schemes_share_the_papers_budget(write_corpus, jobs_of):
    write_corpus("libreoffice/schemes.yaml", 30)
    jobs = jobs_of("libreoffice/schemes.yaml")
    assert [job["arch"] for job in jobs] == ARCHS
    (budget,) = {job["sampling-weights"] for job in jobs}
    assert sum(float(item.split("=")[1]) for item in budget.split(",")) == pytest.approx(99.8)


def test_on_americasnlp_training_chooses_all_but_the_length(write_corpus, jobs_of):
    write_corpus("americasnlp/schemes.yaml", 30)
    jobs = jobs_of("americasnlp/schemes.yaml")
    assert [(x["arch"], x["seed"]) for x in jobs] == [(x, y) for x in ARCHS for y in "12"]
    # With a dictionary's help, the scores would not be those of the schemes alone.
    assert {(x["with-dictionary"], x["revise"]) for x in jobs} == {("False", "0.0")}
    own = {"data", "save-dir", "distributed-world-size", "with-dictionary", "revise"}
    own |= {"back-translate", "back-translate-mono"}
    assert {flag for job in jobs for flag in job} - own == {"arch", "seed", "max-update"}
