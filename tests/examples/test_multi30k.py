"""The studies train many models. A few are trained, and the rest are only noted."""

import json
from pathlib import Path

import pytest
from corpus_files import as_lines

from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

LINES = 300
SMALLER = ["--encoder-embed-dim", 16, "--max-update", 3, "--valid-lines", 2]
ARCHS = ["prepend", "emb", "attn", "dec", "cpg"]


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


def test_no_english_sentence_is_in_two_thirds(run_script, corpus, tmp_path):
    args = ["multi30k/compare.sh", corpus, tmp_path, "thirds", *SMALLER]
    done = run_script(*args, handle=lambda command: command.run())
    assert done.status == 0, done.output
    store = Store(tmp_path / "thirds/data")
    sides = [store.bitext("train", Direction("en", code)).source for code in ("de", "fr", "cs")]
    assert [len(side) for side in sides] == [LINES // 3] * 3
    assert len({tuple(ids) for side in sides for ids in side}) == LINES
    remedies = systems(tmp_path / "thirds/report")
    assert "--back-translate" in remedies["recipe"]
    assert remedies["plain"] == "--restrict-output"


@pytest.mark.parametrize(
    ("study", "autoencodes", "back_translates"),
    [("plain", False, False), ("autoencoding", True, False), ("remedies", True, True)],
)
def test_the_five_architectures_are_trained_alike(
    run_script, corpus, tmp_path, study, autoencodes, back_translates
):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, study, "--seed", 2)
    runs = done.of("fairseq-train")
    assert [run["--arch"] for run in runs] == [f"mnmt_{arch}" for arch in ARCHS]
    assert {
        (
            run["--seed"],
            run["--max-update"],
            bool(run["--autoencode"]),
            bool(run["--back-translate"]),
        )
        for run in runs
    } == {("2", "2400", autoencodes, back_translates)}
    (evaluation,) = done.of("mnmt", "evaluate")
    assert evaluation.args[1:6] == [f"{a}={tmp_path / study / a}/checkpoint_last.pt" for a in ARCHS]


def test_each_share_of_the_text_gets_its_own_baselines_and_report(run_script, corpus, tmp_path):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, "baselines")
    folders = [tmp_path / f"baselines/parallel-{share}" for share in ("1", "0.1", "0.01")]
    assert [c["--keep-fraction"] for c in done.of("mnmt", "prepare")] == ["1", "0.1", "0.01"]
    for folder, evaluation in zip(folders, done.of("mnmt", "evaluate"), strict=True):
        runs = done.of("fairseq-train", str(folder / "data"))
        assert len({run["--save-dir"] for run in runs}) == 6 + 4
        paths = [Path(arg.partition("=")[2]) for arg in evaluation.args if "=" in arg]
        assert len(paths) == 5 and all(folder in path.parents for path in paths)


def test_an_unknown_study_gets_the_usage(run_script, corpus, tmp_path):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, "train")
    assert (done.status, done.commands) == (2, [])
    assert "usage:" in done.output
