"""The studies train many models. A few are trained, and the rest are only noted."""

import json
from pathlib import Path

import pytest
from corpus_files import as_lines

from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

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


def scored(evaluation):
    return [Path(arg.partition("=")[2]) for arg in evaluation.args if "=" in arg]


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
    assert "--back-translate" in remedies["prepend-remedies"]
    assert "--lexical-init" in remedies["prepend-preset"]
    assert remedies["prepend-restricted"] == "--restrict-output"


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
    assert scored(evaluation) == [Path(run["--save-dir"], "checkpoint_last.pt") for run in runs]


@pytest.mark.parametrize(
    ("percent", "fraction", "patience", "checkpoint"),
    [(100, None, None, "last"), (10, "0.1", "3", "best"), (1, "0.01", "3", "best")],
)
def test_only_the_low_resource_baselines_stop_early(
    run_script, corpus, tmp_path, percent, fraction, patience, checkpoint
):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, f"baselines-{percent}")
    prepared = done.of("mnmt", "prepare")[0]
    assert prepared["--keep-fraction"] == fraction
    runs = done.of("fairseq-train")
    assert {(run.args[0], run["--patience"]) for run in runs} == {(prepared["--destdir"], patience)}
    shared, pairwise = runs[:4], runs[4:]
    assert len({run["--directions"] for run in pairwise}) == 6
    (evaluation,) = done.of("mnmt", "evaluate")
    assert scored(evaluation) == [
        *(Path(run["--save-dir"], f"checkpoint_{checkpoint}.pt") for run in shared),
        *{Path(run["--save-dir"]).parent for run in pairwise},
    ]


def test_studies_share_a_model_exactly_when_they_train_it_alike(run_script, corpus, tmp_path):
    studies = run_script("multi30k/compare.sh").output.partition("one of:")[2].split()
    folders, settings = [], []
    for study in studies:
        done = run_script("multi30k/compare.sh", corpus, tmp_path, study)
        assert done.status == 0 and done.of("mnmt", "evaluate"), done.output
        for run in done.of("fairseq-train"):
            folders.append(run["--save-dir"])
            settings.append(tuple(arg for arg in run.args if arg != run["--save-dir"]))
    pairs = set(zip(folders, settings, strict=True))
    assert len(set(folders)) == len(set(settings)) == len(pairs) < len(folders)


def test_the_ceiling_and_the_five_architectures_take_the_preset(run_script, corpus, tmp_path):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, "ceiling")
    assert [run["--preset"] for run in done.of("fairseq-train")] == ["quick"] * 2
    assert any("fr-cs" in command["--lang-pairs"] for command in done.of("mnmt", "prepare"))
    runs = run_script("multi30k/compare.sh", corpus, tmp_path, "preset").of("fairseq-train")
    assert [(r["--preset"], r["--arch"]) for r in runs] == [("quick", f"mnmt_{a}") for a in ARCHS]


def test_the_generator_study_varies_one_thing_at_a_time(run_script, corpus, tmp_path):
    runs = run_script("multi30k/compare.sh", corpus, tmp_path, "generator").of("fairseq-train")
    assert [(r["--language-dim"], r["--generator-rank"], r["--backbone"]) for r in runs] == [
        (None, None, None),
        *((size, None, None) for size in ("2", "32")),
        *((None, rank, None) for rank in ("1", "2", "4")),
        (None, None, "lstm"),
    ]


def test_an_unknown_study_gets_the_usage(run_script, corpus, tmp_path):
    done = run_script("multi30k/compare.sh", corpus, tmp_path, "train")
    assert (done.status, done.commands) == (2, [])
    assert "usage:" in done.output
