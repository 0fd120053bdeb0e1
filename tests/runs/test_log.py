"""The log that a person gets, in a file and on a terminal, and the formats for programs."""

import fcntl
import os
import pty
import re
import signal
import struct
import termios
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import permutations

import fairseq_jobs
import pytest
from runs_for_tests import LAST, SMALL, all_of, attach, signal_at

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.tasks.log import training_line, validation_table
from fairseq_mnmt.training.validation import score_names, scores_of

pytestmark = pytest.mark.slow

# One mini-batch an interval, so that most directions are idle in each.
FLAGS = [*SMALL, "--arch", "mnmt_emb", "--max-update", 6, "--log-interval", 1]
HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


def row(name, scores, suffix):
    return rf"(?m)^{name} +{scores[f'loss{suffix}']:.3f} +{scores[f'bleu{suffix}']:.1f}$"


def assert_table(text, scores):
    assert re.search(row("de-en", scores, "_de-en"), text), text
    assert re.search(row("mean", scores, ""), text), text


def test_in_a_file(demo_data, tmp_path):
    flags = ["--valid-zero-shot", "--save-dir", tmp_path, "--log-file", tmp_path / "log"]
    flags += ["--tensorboard-logdir", tmp_path / "board"]
    result = fairseq_jobs.run("train", demo_data, *FLAGS, *flags)
    assert (result.returncode, result.stderr) == (0, "")
    scores = Checkpoint.load(tmp_path / LAST).card.validations[-1]
    for text in (result.stdout, (tmp_path / "log").read_text()):
        assert_table(text, scores)
        assert text.index("\nmean ") < text.index("\nde-ru ") < text.index("\nzero-shot mean ")
        assert re.search(r"num_updates=2, .*loss_..-..=\d.*, time_left=0:\d\d:\d\d", text)
        assert not re.search(r"\bNone\b|\bnan\b|\x1b|epoch 001|Network\(", text)
        assert text.count("done training") == 1
    assert {path.name for path in (tmp_path / "board").iterdir()} >= {"train_inner", "valid"}


def test_fairseq_validate_prints_the_table(unbroken, demo_data):
    model = unbroken("mnmt_attn").folder / LAST
    result = fairseq_jobs.run("validate", demo_data, "--path", model, "--log-format", "tqdm")
    assert_table(result.stdout, Checkpoint.load(model).card.validations[-1])
    assert "None" not in result.stdout


def test_an_idle_direction_is_null_in_json_and_left_out_of_simple(demo_data, tmp_path):
    def log(name):
        flags = [*FLAGS, "--log-format", name, "--save-dir", tmp_path / name]
        return fairseq_jobs.run("train", demo_data, *flags).stdout

    last, simple = fairseq_jobs.logged(log("json"), "train_inner")[-1], log("simple")
    assert None in last.values()
    (line,) = re.findall(r"epoch 001: +6 / 6 (.*)", simple)
    keys = [key for key, value in last.items() if value and key not in ("epoch", "update")]
    assert [pair.partition("=")[0] for pair in line.split(", ")] == keys
    assert " | bleu_de-en " in simple


def on_a_terminal(data, flags, columns, mishap=None):
    """A run's result, and all that it wrote to its terminal."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def read():
        data = b""
        with suppress(OSError):  # the end of the output
            while chunk := os.read(ours, 2**16):
                data += chunk
        return data.decode().replace("\r\n", "\n")

    before = all_of(partial(attach, os.ttyname(theirs)), *filter(None, [mishap]))
    env = {"TERM": "xterm", "COLUMNS": str(columns)}
    with ThreadPoolExecutor(1) as reader:
        output = reader.submit(read)
        try:
            result = fairseq_jobs.run("train", data, *flags, before=before, env=env)
        finally:
            os.close(theirs)
    os.close(ours)
    return result, output.result()


def without_escapes(output):
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", output).replace("\r", "\n")


def test_on_a_narrow_terminal_ctrl_c_and_resuming(demo_data, tmp_path):
    flags, columns = [*FLAGS, "--save-dir", tmp_path], 36
    result, output = on_a_terminal(demo_data, flags, columns, signal_at(3, signal.SIGINT))
    assert result.returncode == 130, output
    assert output.rfind(SHOW_CURSOR) > output.rfind(HIDE_CURSOR)

    result, output = on_a_terminal(demo_data, flags, columns)
    assert result.returncode == 0, output
    text = without_escapes(output)
    bars = re.findall(r"(?m)^training .*", text)  # One is drawn at the start, and at a validation.
    assert " 3 of 6" in bars[0]
    assert re.search(r" 6 of 6 0:00:00 left$", bars[-1])
    assert max(map(len, bars)) < columns
    assert re.search(r"(?m)^[\d:]{8} loss=[\d.]+, .*num_updates=5, ", text)
    assert_table(text, Checkpoint.load(tmp_path / LAST).card.validations[-1])


def test_many_directions_are_summarised():
    """Direction N has a loss of N nats."""
    directions = sorted(map(Direction._make, permutations([f"l{n:02}" for n in range(30)], 2)))
    supervised = [direction for direction in directions if "l00" in direction]
    rows = [(direction, [nats, nats, 1, *[0] * 10]) for nats, direction in enumerate(directions)]
    stats = scores_of(rows[:-1], supervised)  # The last has no lines.
    assert list(stats) == score_names(directions[:-1], supervised)

    table = validation_table(stats, supervised).splitlines()
    assert [line.split("  ")[0] for line in table if line[0] != "-"] == [
        *["direction", "l00-l01", "l00-l02", "l00-l03", "(52 more)"],
        *["l27-l00", "l28-l00", "l29-l00", "mean"],
        *["l01-l02", "l01-l03", "l01-l04", "(805 more)"],
        *["l29-l25", "l29-l26", "l29-l27", "zero-shot mean"],
    ]


def test_a_training_line_keeps_an_objectives_own_figures():
    stats = {"loss": 2.5, "alignment": 0.25}
    stats |= {f"loss_en:x-{n}": 20.0 - n for n in range(20)}
    assert training_line(stats, is_brief=True) == "loss=2.5, alignment=0.25"
    assert training_line(stats, is_brief=False) == (
        "loss=2.5, alignment=0.25, loss_en:x-19=1, loss_en:x-18=2, loss_en:x-17=3, 14 more, "
        "loss_en:x-2=18, loss_en:x-1=19, loss_en:x-0=20"
    )
