"""`fairseq_mnmt.train`."""

import inspect
import io
import logging
import pydoc
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fairseq import options

from fairseq_mnmt import MnmtError, train
from fairseq_mnmt.api import train as parent
from fairseq_mnmt.api import train_child
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

LEAST = {"preset": "paper", "arch": "mnmt_attn", "max_update": 2}


def test_a_run_from_a_thread(demo_data, tmp_path, capsys):
    config = tmp_path / "run.yaml"
    config.write_text(f"save-dir: {tmp_path}\ncheckpoint-suffix: _a\ndisable-validation: true\n")
    flags = {"model_size": "tiny", "encoder_embed_dim": 16, "max_tokens": 48, "valid_lines": 2}
    flags |= {"directions": ["en-de"], "disable_validation": False, "config": config, "cpu": True}
    handlers = list(logging.root.handlers)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(train, demo_data, **LEAST, **flags).result()

    assert (run.last, run.best) == (
        tmp_path / "checkpoint_last_a.pt",
        tmp_path / "checkpoint_best_a.pt",
    )
    assert "max-update: 2\n" in run.settings.read_text()
    assert run.updates == run.scores["update"] == 2
    assert run.validations == Checkpoint.load(run.last).card.validations
    assert run.scores["loss"] == run.scores["loss_en-de"] > 0
    printed = capsys.readouterr()
    assert (printed.out, "done training" in printed.err) == ("", True)
    assert logging.root.handlers == handlers


def test_help_shows_each_working_flag_with_its_type():
    page = pydoc.render_doc(train, renderer=pydoc.plaintext)
    for keyword in ("max_update: int", "language_dim: int", "swap_words: float", "rotary: bool"):
        assert keyword in page
    names = list(inspect.signature(train).parameters)
    assert names[0] == "data" and {"config", "save_dir", "lr", "momentum"} <= set(names)
    assert not {"max_epoch", "num_workers", "pivot_lang"} & set(names)


@pytest.fixture
def parsed(monkeypatch, tmp_path):
    """The child in this process, and only as far as the end of parsing."""
    monkeypatch.chdir(tmp_path)
    seen = []

    def fairseq_train(modify_parser):
        parser = options.get_training_parser()
        seen.append(options.parse_args_and_arch(parser, modify_parser=modify_parser))
        raise MnmtError("Parsed.")

    def run_child(path):
        monkeypatch.setattr(sys, "argv", ["-c", str(path)])
        train_child.main(fairseq_train)

    monkeypatch.setattr(parent, "_run_child", run_child)
    return seen


def test_keywords_become_flags(parsed):
    flags = {"sampling_weights": {"en-de": 3}, "train_only": ("no", "sv"), "lr": 1e-5}
    flags |= {"reset_meters": True, "checkpoint_suffix": "-a", "optimizer_overrides": {"lr": 1}}
    with pytest.raises(MnmtError, match="Parsed"):
        train(Path("-data"), **LEAST, **flags, bucket_cap_mb=None)
    expected = flags | {"sampling_weights": "en-de=3.0", "train_only": "no,sv", "lr": [1e-5]}
    expected |= {"optimizer_overrides": "{'lr': 1}", "data": "./-data", "bucket_cap_mb": 25}
    assert {name: getattr(parsed[0], name) for name in expected} == expected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"max_updates": False}, "no flag --max-updates. Did you mean '--max-update'"),
        ({"max_tokens": "many"}, "max_tokens must be a whole number"),
        ({"dropout": True}, "dropout must be a number"),
        ({"update_freq": 1.5}, "update_freq must be a whole number"),
        ({"directions": True}, "directions must be text, a number or a list"),
        ({"cpu": "no"}, "cpu must be True or False"),
        ({"save_dir": 3}, "save_dir must be a path"),
        ({"bucket_cap_mb": 1.5}, "bucket_cap_mb must be a whole number"),
        ({"wandb_project": object()}, "wandb_project must be text"),
        ({"wandb_project": "a\0"}, "wandb_project must be text"),
        ({"no_save": True}, "Leave out --no-save"),
        ({"config": "gone.yaml"}, "gone.yaml"),
        ({"data": None}, "Name the data folder"),
    ],
)
def test_bad_input(parsed, flags, message):
    with pytest.raises(MnmtError, match=message) as refusal:
        train(**{"data": "data"} | LEAST | flags)
    assert isinstance(refusal.value, TypeError) == (" must be " in message)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("import sys; sys.exit('error: A worker says no.')", "^A worker says no.$"),
        ("import os; os.kill(os.getpid(), 9)", "ended by SIGKILL"),
        ("1 / 0", "status 1: ZeroDivisionError"),
    ],
)
def test_a_failed_child_is_an_error(monkeypatch, program, message):
    monkeypatch.setattr(parent, "_PROGRAM", program)
    with pytest.raises(MnmtError, match=message):
        train("data")


def test_an_interrupt_waits_for_the_save(monkeypatch):
    class Notebook(io.StringIO):
        def write(self, text):
            if text == "training\n":
                raise KeyboardInterrupt
            return super().write(text)

    program = "import signal, sys, time; signal.signal(15, lambda *_: sys.exit('saved'))\n"
    program += "sys.stdout.write('training\\n'); time.sleep(60)"
    monkeypatch.setattr(parent, "_PROGRAM", program)
    monkeypatch.setattr(sys, "stderr", shown := Notebook())
    with pytest.raises(KeyboardInterrupt):
        train("data")
    assert shown.getvalue() == "saved\n"
