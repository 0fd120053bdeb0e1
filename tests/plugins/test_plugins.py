"""Packages that add to this one, really installed, and run by the real commands."""

import os
import shutil
import site
import subprocess
import sys
from functools import partial
from pathlib import Path

import fairseq_jobs
import pytest
import torch
from models_for_tests import shape, untrained_checkpoint

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.models.backbones.transformer import Transformer
from fairseq_mnmt.models.schemes import SCHEMES, Scheme

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "plugin"
QUICK = [*shape(16), "--max-tokens", 64, "--max-update", 4, "--valid-lines", 2, "--cpu"]
OBJECTIVES = ["--centre-encoder", 0.1, "--late-start", 0.5]
HEADER = """
from dataclasses import dataclass
from fairseq_mnmt.flags import flag
from fairseq_mnmt.models.schemes.base import Scheme
from fairseq_mnmt.training.objectives import Objective
"""


def fairseq(command, data, *flags, plugin):
    return fairseq_jobs.run(command, data, *flags, before=partial(site.addsitedir, str(plugin)))


def mnmt(*arguments, plugin):
    path = os.pathsep.join(filter(None, [str(plugin), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, shutil.which("mnmt"), *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The folder into which the example is installed."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", folder / "site", source], check=True, capture_output=True)
    return folder / "site"


@pytest.fixture(scope="module")
def run(example, demo_data, tmp_path_factory):
    """The checkpoint and the log of two workers that train with all that the example has."""
    folder = tmp_path_factory.mktemp("run")
    flags = [*QUICK, *OBJECTIVES, "--arch", "both_sides", "--save-dir", folder]
    flags += ["--log-format", "json", "--log-interval", 2, "--distributed-world-size", 2]
    env = {"PYTHONPATH": os.pathsep.join([str(example), *sys.path]), "GLOO_SOCKET_IFNAME": "lo"}
    done = fairseq_jobs.run(
        "train", demo_data, *flags, env=env, before=partial(site.addsitedir, str(example))
    )
    assert done.returncode == 0, done.stderr
    return folder / "checkpoint_last.pt", done.stdout + done.stderr


def test_its_objectives_are_logged_and_recorded(run):
    path, log = run
    entries = fairseq_jobs.logged(log, "train_inner")
    assert [float(entry["centring_distance"]) > 0 for entry in entries] == [True, True]
    card = torch.load(path)["task_state"]
    assert card["remedies"] == ["--centre-encoder 0.1", "--late-start 0.5"]
    assert sum(row["batches"] for row in card["budget"] if "late start" in row["name"]) == 4


def test_its_model_translates_and_is_reported_with_its_metric(run, example, demo_corpus, tmp_path):
    flags = ["--testpref", demo_corpus / "test", "--limit", 2, "--beam", 1]
    flags += ["--evaluations", "supervised", "--destdir", tmp_path]
    mnmt("evaluate", run[0], *flags, plugin=example)
    assert "copied_words" in (tmp_path / "results.json").read_text()
    page = (tmp_path / "index.html").read_text()
    assert "both_sides" in page and "--late-start 0.5" in page and "Copied words" in page


def test_fairseq_translates_with_it(run, example, demo_data):
    flags = ["--path", run[0], "-s", "de", "-t", "ru", "--beam", 1, "--num-shards", 50]
    assert fairseq("generate", demo_data, *flags, plugin=example).stdout.count("\nD-") == 2


def test_without_the_plugin_its_checkpoint_names_it(run, capsys):
    assert main(["info", str(run[0])]) == 1
    message = capsys.readouterr().err
    assert "'both_sides', which is not installed" in message
    assert "the plugin 'mnmt-example'" in message


def test_a_checkpoint_cannot_choose_what_is_imported(tmp_path, monkeypatch):
    (tmp_path / "lure.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    path = untrained_checkpoint(tmp_path / "model.pt")
    state = torch.load(path)
    state["cfg"]["model"]["_name"] = state["task_state"]["plugin"] = "lure"
    torch.save(state, path)
    with pytest.raises(MnmtError, match="the plugin 'lure'"):
        Checkpoint.load(path)
    assert "lure" not in sys.modules


def test_a_model_needs_no_plugin_that_gave_it_only_objectives(example, demo_data, tmp_path):
    flags = [*QUICK, *OBJECTIVES, "--arch", "mnmt_emb", "--save-dir", tmp_path]
    assert fairseq("train", demo_data, *flags, plugin=example).returncode == 0
    done = fairseq_jobs.run("validate", demo_data, "--path", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "bleu" in done.stdout.lower()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import absent", "plugin faulty fails on importing faulty (ModuleNotFoundError"),
        ("class A(Scheme, archs=['mnmt_emb']): ...", "faulty.A are named 'mnmt_emb'"),
        ("class A(Scheme, archs=['lstm']): ...", "a scheme named 'lstm', as fairseq has"),
        ("class A(Objective, name='a'): ...", "The objective 'a' has no flag"),
        ("@dataclass\nclass A(Objective, name='a'): seed: int = 0", "--seed, which is taken"),
        ("@dataclass\nclass A(Objective, name='a'): a: bool = True", "--a, which could never"),
    ],
)
def test_a_faulty_plugin_gets_one_line(code, message, demo_data, tmp_path):
    (tmp_path / "faulty.py").write_text(HEADER + code)
    (about := tmp_path / "faulty-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[fairseq_mnmt]\nfaulty = faulty\n")
    flags = [*QUICK, "--arch", "mnmt_emb", "--save-dir", tmp_path]
    assert message in fairseq_jobs.refusal(fairseq("train", demo_data, *flags, plugin=tmp_path))


def test_a_scheme_with_its_own_backbone_keeps_it_in_decoding(tmp_path, monkeypatch, capsys):
    class Mirrored(Transformer):
        def encode(self, source):
            return -super().encode(source)

    class Mirror(Scheme):
        @classmethod
        def backbone(cls, options):
            return Mirrored

    monkeypatch.setitem(SCHEMES, "mirror", Mirror)
    monkeypatch.setitem(SCHEMES, "no-mirror", Scheme)
    mirror, twin = (untrained_checkpoint(tmp_path / f"{a}.pt", a) for a in ("mirror", "no-mirror"))

    def score(path, **options):
        translator = Translator.load(path, device="cpu", **options)
        ((best,),) = translator.nbest(["Der Hund."], 1, source="de", target="en", beam=1)
        return translator.engine_name, best.score

    assert score(twin)[0] == "ctranslate2"
    assert score(mirror) == score(mirror, engine="torch") != score(twin, engine="torch")
    with pytest.raises(MnmtError, match="cannot run mirror, which has a backbone of its own"):
        score(mirror, int8=True)
    assert main(["export", str(mirror), "--destdir", str(tmp_path / "export")]) == 1
    assert "a backbone of its own" in capsys.readouterr().err
