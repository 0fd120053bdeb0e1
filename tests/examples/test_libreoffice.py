"""One of the five models is trained and scored. The other commands are only noted."""

import json
from collections import Counter

import pytest
from corpus_files import as_lines

pytestmark = pytest.mark.slow

PAIRS = [("de", "fr")] + [("en", c) for c in ("cs", "de", "fi", "gu", "kk", "lt", "ru", "tr", "zh")]
SMALLER = ["--encoder-embed-dim", 16, "--max-update", 3, "--valid-lines", 1]


@pytest.fixture(scope="module")
def corpus(generate, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my corpus")
    for pair in PAIRS:
        for code, lines in generate(30, *pair).items():
            (folder / f"train.{'-'.join(pair)}.{code}").write_text(as_lines(lines))
    for split in ("valid", "test"):
        for code, lines in generate(1, *{code for pair in PAIRS for code in pair}).items():
            (folder / f"{split}.{code}").write_text(as_lines(lines))
    return folder


def test_five_architectures_share_the_papers_budget_and_its_110_directions(
    run_script, corpus, tmp_path
):
    done = run_script("libreoffice/compare.sh", corpus, tmp_path, *SMALLER)
    (preparation, *runs, evaluation) = done.commands
    assert len({run["--arch"] for run in runs}) == 5
    (budget,) = {run["--sampling-weights"] for run in runs}
    assert sum(float(item.split("=")[1]) for item in budget.split(",")) == pytest.approx(99.8)
    assert evaluation.args[1:6] == [
        f"{run['--arch'].removeprefix('mnmt_')}={run['--save-dir']}/checkpoint_last.pt"
        for run in runs
    ]

    del evaluation.args[2:6]
    evaluation.args += ["--beam", "1"]
    assert [command.run() for command in (preparation, runs[0], evaluation)] == [0, 0, 0]
    cells = json.loads((tmp_path / "report/results.json").read_text())["cells"]
    counts = Counter(cell["evaluation"] for cell in cells)
    assert counts == {"supervised": 20, "zero-shot": 90, "round-trip": 110, "parallel-pivot": 89}


def test_a_missing_corpus_is_named(run_script, tmp_path):
    done = run_script("libreoffice/compare.sh", tmp_path / "nowhere", tmp_path)
    assert (done.status, done.commands) == (2, [])
    assert "nowhere is not a folder" in done.output
