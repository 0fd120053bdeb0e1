"""`mnmt study`. One test trains; in the others a stand-in takes the place of fairseq-train."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import fairseq_jobs
import pytest
from servers import until

from fairseq_mnmt.api.study import workers
from fairseq_mnmt.api.study.plan import Job
from fairseq_mnmt.cli import study as command
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus.generated import write_corpus

pytestmark = pytest.mark.slow

START = """\
prepare:
  lang-pairs: en-de
  trainpref: train
  testpref: test
  vocab-size: 400
  workers: 1
  skip-cleaning: noise
train:
  max-update: 2
"""
GRID = "grid:\n  arch: [mnmt_prepend, mnmt_attn]\n  seed: [1, 2]\n"


class Study:
    """`trained` has the flags of the last call's runs, and `systems` what it evaluated."""

    def __init__(self, monkeypatch):
        self.script = lambda flags: "touch checkpoint_last.pt"
        monkeypatch.setattr(workers, "start_training", self.start)
        monkeypatch.setattr(workers, "_SECONDS_BETWEEN_LOOKS", 0.001)
        monkeypatch.setattr(command, "run_evaluate", self.evaluate)

    def __call__(self, text, *flags):
        self.trained, self.systems = [], []
        Path("corpus/study.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return main(["study", "corpus/study.yaml", *flags])

    def start(self, words, log, _):
        flags = dict(word[2:].split("=", 1) for word in words[3:]) | {"data": words[0]}
        self.trained.append(flags)
        script = ["sh", "-c", self.script(flags)]
        return subprocess.Popen(script, cwd=flags["save-dir"], stdout=log)

    def evaluate(self, options):
        self.options, self.systems = options, [name for name, _ in options.models]

    def values(self, flag):
        return [flags.get(flag) for flags in self.trained]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    write_corpus(folder := tmp_path_factory.mktemp("corpus"), train_lines=60)
    return folder


@pytest.fixture
def study(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(corpus, "corpus")
    return Study(monkeypatch)


def test_a_study_trains_its_grid_and_reports_seeds_as_one_system(study, monkeypatch):
    from fairseq_mnmt.cli.evaluate import run_evaluate

    def train(words, *_):
        done = fairseq_jobs.Job("train", *words).wait()
        assert done.returncode == 0, done.stderr
        return subprocess.Popen(["true"])

    monkeypatch.setattr(workers, "start_training", train)
    monkeypatch.setattr(command, "run_evaluate", run_evaluate)
    small = "  arch: mnmt_prepend\n  model-size: tiny\n  encoder-embed-dim: 16\n"
    rest = "grid:\n  seed: [1, 2]\nevaluate: {limit: 2, beam: 1, evaluations: supervised}\n"
    assert study(f"{START}{small}  disable-validation: yes\n{rest}") == 0
    results = json.loads(Path("study/reports/study/results.json").read_text())
    assert [(x["name"], x["run"]) for x in results["systems"]] == [("study", 1), ("study", 2)]


def test_only_what_is_missing_or_changed_is_trained(study):
    assert study(START + GRID) == 0
    assert study.systems == ["prepend", "prepend", "attn", "attn"]
    assert study.values("seed") == ["1", "2", "1", "2"]
    first = study.values("save-dir")

    # Other spellings, another name, a flag that changes no weight, and one more seed.
    text = START.replace("max-update: 2", "max_update: 02\n  log-interval: 1") + "systems: {a: }\n"
    assert study(text + GRID.replace("2]", "2, 3]")) == 0
    assert study.values("seed") == ["3", "3"] and study.systems.count("a attn") == 3

    assert study(START + GRID, "--set", "max-update=3", "--set", "seed=1") == 0
    assert study.values("max-update") == ["3", "3"] and not {*study.values("save-dir")} & {*first}

    Path(first[0], "checkpoint_last.pt").write_text("trained further")
    assert study(START + GRID) == 0 and study.values("save-dir") == first[:1]


def test_other_text_is_other_data_but_a_moved_corpus_is_not(study):
    Path("corpus/list.yaml").write_text("pairs: {en-de: [valid, {path: train, weight: 2}]}")
    text = "prepare: {corpus-list: list.yaml, workers: 1, vocab-size: 400, skip-cleaning: noise}\n"
    text += "train: {arch: mnmt_attn, max-update: 2}\nevaluate: {testpref: test}"
    assert study(text) == 0
    data = study.values("data")
    shutil.copytree("corpus", "moved")
    assert study(text, "--corpus", "moved") == 0 and study.trained == []
    (path := Path("moved/train.en-de.de")).write_text(f"Ja. {path.read_text()}")
    assert study(text, "--corpus", "moved") == 0 and study.values("data") not in ([], data)


def test_shares_of_the_data_and_pairwise_models_on_held_out_text(study):
    text = START.replace("testpref: test", "hold-out: 5") + "  arch: mnmt_attn\n"
    text += "systems:\n  one:\n  many: {pairwise: true}\ngrid:\n  keep-fraction: [1, 0.5]\n"
    assert study(text) == 0
    assert study.systems == [f"{x} keep-fraction={y}" for x in ("one", "many") for y in (1, 0.5)]
    assert len(set(study.values("data"))) == 2
    assert sorted(study.values("directions")[2:]) == ["de-en", "de-en", "en-de", "en-de"]
    assert Path(study.trained[-1]["save-dir"]).parent == Path(study.options.models[-1][1])
    ((_, prefix),) = study.options.testpref
    assert str(Path(prefix).parent) in study.values("data")


def test_a_failed_run_does_not_stop_the_rest(study, caplog, capsys):
    works = study.script
    fails = "echo 'error: It diverged.'; touch checkpoint_last.pt; exit 1"
    study.script = lambda x: fails if (x["arch"], x["seed"]) == ("mnmt_prepend", "1") else works(x)
    assert study(START + GRID, "--jobs", "1") == 1
    assert study.systems == ["prepend", "attn", "attn"]
    log = Path(study.trained[0]["save-dir"], "train.log")
    assert f"prepend seed=1: It diverged.\n  Its log is {log}" in caplog.text
    assert "1 of 4 runs failed" in capsys.readouterr().err

    study.script = lambda _: "kill -KILL $$"
    assert study(START + GRID) == 1 and len(study.trained) == 1
    assert "ended by SIGKILL" in caplog.text


@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_a_signal_lets_the_runs_save_and_none_counts_as_done(study, name, monkeypatch):
    def start_and_signal(*args):
        """At the worst moment: the run is under way, and the study does not know of it yet."""
        child = study.start(*args)
        until(Path(study.values("save-dir")[0], "ready").exists)
        signal.raise_signal(signal.Signals[f"SIG{name}"])
        return child

    works, saves = study.script, "trap 'sleep 0.05; touch checkpoint_last.pt; exit 143' TERM"
    study.script = lambda _: f"{saves}; touch ready; for _ in $(seq 9999); do sleep 0.01; done"
    monkeypatch.setattr(workers, "start_training", start_and_signal)
    with pytest.raises(SystemExit) as stop:
        study(START + GRID, "--jobs", "1")
    assert stop.value.code == 128 + signal.Signals[f"SIG{name}"]
    (folder,) = study.values("save-dir")
    assert Path(folder, "checkpoint_last.pt").exists()
    study.script = works
    monkeypatch.setattr(workers, "start_training", study.start)
    assert study(START + GRID) == 0 and study.values("save-dir")[:1] == [folder]


def test_printed_jobs_are_the_same_commands_and_safe_in_a_shell(study, capsys):
    text, folder = START + GRID, "a $(touch made) 'b"
    assert study(text, "--print-jobs", "--destdir", folder) == 0 and study.trained == []
    lines = capsys.readouterr().out.splitlines()
    assert study(text, "--destdir", folder) == 0
    for line, flags in zip(lines, study.trained, strict=True):
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {line}"], text=True)
        assert words.splitlines() == shlex.split(line)
        assert f"--save-dir={flags['save-dir']}" in words.splitlines()
    assert not Path("made").exists()
    assert study(text, "--print-jobs", "--destdir", folder) == 0
    assert capsys.readouterr().out == ""


MISTAKES = {
    "gird:\n": "line 11, key 'gird': a study has no such section. Did you mean 'grid'?",
    "  max-updat: 3\n": "line 11, key 'max-updat': there is no such flag. Did you mean 'max-",
    "  max_update: 3\n": "line 11, key 'max_update': it is given twice.",
    "  seed: [1, 2]\n": "line 11, key 'seed': this flag takes one value. To try several",
    "  lr: 0,003\n": "line 11, key 'lr': --lr takes numbers, not '0,003'.",
    "  dropout: 2\n": "line 11, key 'dropout': --dropout must be below 1",
    "  preset: fast\n": "line 11, key 'preset': --preset: 'fast' is not one of",
    "  generator-rank: 2\n": "line 11, key 'generator-rank': --generator-rank goes only with",
    "  save-dir: here\n": "line 11, key 'save-dir': a study does not take this flag.",
    "  finetune-from-model: no.pt\n": "line 11, key 'finetune-from-model': no.pt: No such file",
    "  directions: en-fi\n": "line 11, key 'directions': ",
    "  limit: 5\n": "line 11, key 'limit': this flag belongs in the section 'evaluate'.",
    "grid:\n  arch: [mnmt_atn]\n": "line 12, key 'arch': --arch: there is no 'mnmt_atn'.",
    "grid:\n  lr: [0.001, 1e-3]\n": "line 12, key 'lr': 1e-3 is in the list twice.",
    "grid:\n  lr: []\n": "line 12, key 'lr': the list has no value.",
    "grid:\n  seed: [1, -1]\n": "line 12, key 'seed': --seed must be at least 0",
    "grid:\n  keep-fraction: [2]\n": "line 12, key 'keep-fraction': --keep-fraction: '2' is not",
    f"grid:\n  seed: {[*range(1001)]}\n": "line 11, key 'grid': 1,001 runs are over 1,000.",
    "grid: {seed: [1]}\nsystems:\n  a: {seed: 2}\n": "line 13, key 'seed': the grid sets this",
    "systems: [a, b]\n": "line 11, key 'systems': expected 'key: value' entries here.",
    "evaluate:\n  limit: 0\n": "line 12, key 'limit': --limit must be at least 1",
    "evaluate:\n  metrics: blue\n": "line 12, key 'metrics': --metrics: 'blue' is not one of",
    "evaluate:\n  testpref: tset\n": "line 12, key 'testpref': No files",
    "evaluate: [\n": "line 12: malformed YAML",
}


def test_a_mistake_gets_its_line_and_key_before_anything_is_trained(study, capsys):
    for text, message in MISTAKES.items():
        assert study(f"{START}  arch: mnmt_attn\n{text}") == 1 and study.trained == [], text
        assert f"error: corpus/study.yaml, {message}" in capsys.readouterr().err
    assert study(START.replace("  testpref: test\n", "") + GRID) == 1 and study.trained == []
    assert "There is no test text" in capsys.readouterr().err
    assert study(START + GRID, "--corpus", ".") == 1
    assert f"Paths start from {Path.cwd()}: see --corpus" in capsys.readouterr().err


def test_a_file_from_windows_is_the_same_study(study):
    assert study(START + GRID) == 0
    assert study((START + GRID).replace("\n", "\r\n").replace("  ", "\t").encode("utf-16")) == 0
    assert study.trained == [] and len(study.systems) == 4


@pytest.mark.skipif(sys.platform != "linux", reason="counts the cores as Linux does")
def test_runs_share_the_cores_or_take_their_own_gpus(monkeypatch):
    def shares(runs, at_once=None, **flags):
        jobs = [Job("", Path(), {"distributed_world_size": "1"} | flags)] * runs
        return [" ".join(each.values()) for each in workers.shares(jobs, at_once)]

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,6,7")
    assert shares(10, cpu="True") == ["1"] * 8 and shares(2, cpu="True") == ["4"] * 2
    assert shares(10) == ["2 2", "2 3", "2 6", "2 7"]
    assert shares(10, 5)[3:] == ["1 7", "1 2"]
    assert shares(10, distributed_world_size="2") == ["2 2,3", "2 6,7"]
