"""`fairseq-train --config`, and the settings that a run writes for it."""

import sys
from pathlib import Path

import fairseq_jobs
import pytest
import yaml
from fairseq import options
from runs_for_tests import LAST, SMALL, assert_same_run, busy

import fairseq_mnmt.tasks  # noqa: F401 (registers the plugin)
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.save_dir import RunFolder
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.tracebacks import explain

pytestmark = pytest.mark.slow

BASE = "data: data\narch: mnmt_attn\nmax-update: 5\n"
PLUGIN = ["--user-dir", "fairseq_mnmt"]


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parse(text, flags="", encoding="utf-8"):
    Path("run.yaml").write_bytes(text.encode(encoding))
    words = ["--config", "run.yaml", "--preset", "paper", *flags.split()]
    return options.parse_args_and_arch(options.get_training_parser(), words)


def test_a_file_is_its_flags():
    flags = "data --preset paper --arch mnmt_attn --max-update 5 --lr 0.002 --cpu --dropout 0"
    typed = options.parse_args_and_arch(options.get_training_parser(), flags.split())
    read = parse(BASE + "lr: 0.002\ncpu: true\ndropout: 0\npost_norm: false\nseed:\n")
    assert vars(read) == vars(typed) | {"config": "run.yaml"}


@pytest.mark.parametrize(
    ("line", "name", "value"),
    [
        ("lr: 1e-3", "lr", [0.001]),
        ("max_tokens:\t1_000\t# a comment", "max_tokens", 1000),
        ("--max-sentences: '8'", "batch_size", 8),
        ("train-only: no", "train_only", "no"),
        ("train-only: [no, sv]", "train_only", "no,sv"),
        ("directions:\n\t- en-de\n\t- de-en", "directions", "en-de,de-en"),
        ("sampling-weights: {en-de: 3, en-no: 1}", "sampling_weights", "en-de=3,en-no=1"),
        ("dropout: &rate 0.3\nattention-dropout: *rate", "attention_dropout", 0.3),
        ("cpu: Yes", "cpu", True),
        ("log-format: none", "log_format", "none"),
        ("checkpoint-suffix: -010", "checkpoint_suffix", "-010"),
        ("save-dir: ~/model", "save_dir", str(Path.home() / "model")),
        ("optimizer: adam\nadam-betas: [0.9, 0.98]", "adam_betas", "0.9,0.98"),
    ],
)
def test_values_as_people_type_them(line, name, value):
    assert getattr(parse(f"{BASE}{line}\n"), name) == value


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding):
    text = f"{BASE}save-dir: modèle\n".replace("\n", "\r\n")
    assert parse(text, encoding=encoding).save_dir == "modèle"


def test_the_command_line_wins():
    args = parse(f"{BASE}cpu: true\nbatch-size: 4\n", "other --max-sentences 2 --cpu=false")
    assert (args.data, args.batch_size, args.cpu, args.max_update) == ("other", 2, False, 5)


def test_a_replaced_part_takes_its_flags_along():
    text = f"{BASE}private: attention\ndropout: 0.3\noptimizer: nag\nmomentum: 0.5\nlr: 0.1\n"
    args = parse(text, "--arch mnmt_dec --optimizer mnmt_muon")
    assert (args.dropout, args.momentum, hasattr(args, "private")) == (0.3, 0.5, False)
    assert not hasattr(parse(text, "--optimizer adam"), "momentum")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max-token: 3", "line 4: unknown key 'max-token'. Did you mean 'max-tokens'?"),
        ("config: other.yaml", "line 4: unknown key 'config'"),
        ("max_update: 6", "line 4: 'max_update' is given twice, first in run.yaml, line 3"),
        ("max-tokens: 1.5", "line 4, key 'max-tokens': --max-tokens takes a whole number"),
        ("cpu: 2", "line 4, key 'cpu': --cpu is true or false"),
        ("optimizer: adma", "line 4, key 'optimizer': --optimizer: there is no 'adma'. Did"),
        ("task: translation", "line 4, key 'task': --config works only with --task mnmt"),
        ("save-dir: [a, b]", "line 4, key 'save-dir': expected a single value"),
        ("directions: &a [*a]", "line 4, key 'directions': expected a single value"),
        ("[a]: b", "line 4: a key is the name of one flag"),
        ("lr: " + "[" * 5000, "line 4: this is nested more than 20 deep"),
        ("lr: 'open", "line 5: malformed YAML"),
        ("save-dir: modèle", "line 4: byte 0xE8 is not valid UTF-8. Save the file as UTF-8."),
        ("max-tokens: 0", "line 4 sets --max-tokens"),
        ("language-dim: 4", "line 4 sets --language-dim"),
    ],
    ids=lambda text: text[:20],
)
def test_a_refusal_names_the_place(line, message):
    with pytest.raises(MnmtError) as refusal:
        parse(f"{BASE}{line}\n", encoding="cp1252")
    assert f"run.yaml, {message}" in explain(refusal.value)


@pytest.mark.parametrize("text", ["", "--arch mnmt_attn", "- lr"])
def test_a_file_without_keys_is_refused(text):
    with pytest.raises(MnmtError, match=r"run\.yaml must hold a flag on each line"):
        parse(text)


def test_other_tasks_keep_their_flags():
    flags = "data --task speech_to_text --arch lstm --config-yaml c.yaml"
    args = options.parse_args_and_arch(options.get_training_parser(), flags.split())
    assert (args.config_yaml, hasattr(args, "config")) == ("c.yaml", False)


def test_editing_the_file_makes_it_another_command(monkeypatch):
    def command(text):
        Path("run.yaml").write_text(text)
        monkeypatch.setattr(
            sys, "argv", ["fairseq-train", "--config", "run.yaml", "--preset=paper"]
        )
        options.parse_args_and_arch(options.get_training_parser())
        return sys.argv

    assert command(BASE) == command(f"# a comment\n{BASE}") != command(f"{BASE}reset-meters: true")


def train(*flags):
    return fairseq_jobs.Job("train", *PLUGIN, *flags).wait()


def test_the_settings_repeat_a_run(unbroken, tmp_path):
    first = unbroken("mnmt_attn").folder
    again = ["--save-dir", tmp_path / "again", "--tensorboard-logdir="]
    done = train("--config", first / "settings.yaml", *again)
    assert done.returncode == 0, done.stderr
    assert "ignored" not in done.stdout
    assert_same_run(tmp_path / "again", first)


def test_a_users_own_file_is_never_replaced(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_cpg", "--optimizer", "sgd", "--lr-scheduler", "cosine"]
    flags += ["--save-dir", tmp_path, "--best-checkpoint-metric", "bleu"]
    assert fairseq_jobs.run("train", demo_data, *flags, "--max-update", 3).returncode == 0
    path = tmp_path / "settings.yaml"
    written = yaml.safe_load(before := path.read_text())
    assert (written["optimizer"], written["language-dim"], written["seed"]) == ("sgd", 8, 1)
    assert written["maximize-best-checkpoint-metric"] is None

    done = train("--config", path, "--max-update", 4)
    assert done.returncode == 0, done.stderr
    assert (Checkpoint.load(tmp_path / LAST).updates, path.read_text()) == (4, before)

    path.write_text("notes: mine\n")
    assert fairseq_jobs.run("train", demo_data, *flags, "--max-update", 5).returncode == 0
    assert path.read_text() == "notes: mine\n"


def test_a_refused_run_leaves_the_settings(demo_data, finished):
    before = (finished / "settings.yaml").read_text()
    flags = [*busy("mnmt_attn", finished), "--max-update", 9]
    with RunFolder(finished).claimed():
        assert "Another run" in fairseq_jobs.refusal(fairseq_jobs.run("train", demo_data, *flags))
    other = fairseq_jobs.run("train", demo_data, *flags, "--optimizer", "adam", "--lr", 0.1)
    assert "is a run with --optimizer" in fairseq_jobs.refusal(other)
    assert (finished / "settings.yaml").read_text() == before
