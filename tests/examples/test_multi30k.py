"""The Multi30k recipe, on generated text."""

import json

import pytest
from corpus_files import as_lines

pytestmark = pytest.mark.slow

LINES = 300
SMALLER = ["--encoder-embed-dim", 16, "--max-update", 3, "--valid-lines", 2]


@pytest.fixture(scope="module")
def corpus(generate, tmp_path_factory):
    folder = tmp_path_factory.mktemp("my corpus")
    for split, size in {"train": LINES, "valid": 2, "test": 2}.items():
        for code, lines in generate(size, "en", "de", "fr", "cs").items():
            (folder / f"{split}.{code}").write_text(as_lines(lines))
    return folder


def systems(report):
    results = json.loads((report / "results.json").read_text())
    return {system["name"]: " ".join(system["remedies"]) for system in results["systems"]}


def test_the_recipe_runs_to_the_report_with_the_users_flags(run_script, corpus, tmp_path):
    args = ["multi30k/run.sh", corpus, tmp_path, *SMALLER]
    done = run_script(*args, handle=lambda command: command.run())
    assert done.status == 0, done.output
    assert "--back-translate" in systems(tmp_path / "report")["model"]
    assert (tmp_path / "model/checkpoint_last.pt").exists()
    assert run_script(*args).of("mnmt", "prepare") == []
