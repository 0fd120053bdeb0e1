"""A file that is no good checkpoint gets its own message, and never runs code."""

from argparse import Namespace
from pathlib import Path
from random import Random

import fairseq_jobs
import pytest
import torch
from models_for_tests import untrained_checkpoint

from fairseq_mnmt import __version__
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.errors import MnmtError

pytestmark = pytest.mark.slow

UNSAFE = {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
STOCK = {"args": Namespace(arch="lstm"), "model": {}, "optimizer_history": []}


class Toucher:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def edited(*keys, to):
    def write(path):
        part = state = torch.load(untrained_checkpoint(path), weights_only=True)
        for key in keys[:-1]:
            part = part[key]
        part[keys[-1]] = to
        torch.save(state, path)

    return write


def cut_to(size):
    return lambda path: path.write_bytes(untrained_checkpoint(path).read_bytes()[:size])


def old_format(path):
    torch.save(STOCK, path, _use_new_zipfile_serialization=False)


BAD_FILES = {
    "missing": (lambda path: None, "does not exist"),
    "folder": (Path.mkdir, "is a folder"),
    "empty": (cut_to(0), "is damaged .it is truncated"),
    "cut early": (cut_to(100), "is damaged .it is truncated"),
    "cut late": (cut_to(-30), "is damaged .it is truncated"),
    "text": (lambda path: path.write_text("A sentence.\n"), "is not a checkpoint"),
    "a tensor": (lambda path: torch.save(torch.ones(2), path), "is not a checkpoint"),
    "bare weights": (lambda path: torch.save({"w": torch.ones(2)}, path), "is not a checkpoint"),
    "stock": (lambda path: torch.save(STOCK, path), "is a fairseq checkpoint, but not"),
    "old stock": (old_format, "is a fairseq checkpoint, but not"),
    "another task": (edited("cfg", "task", "_name", to="translation"), "is a fairseq checkpoint"),
    "newer": (edited("task_state", "format_version", to=99), "has format version 99.*Upgrade"),
    "newer scheme": (edited("cfg", "model", "_name", to="mnmt_x"), "has the architecture 'mnmt_x'"),
    "no vocabulary": (edited("task_state", "vocabulary", to={}), "is damaged"),
    "wrong type": (edited("task_state", "targets", to="de"), "is damaged .*targets"),
    "no weights": (edited("model", to={}), "is damaged .its weights do not fit"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_each_kind_of_file_is_named(kind, tmp_path):
    write, message = BAD_FILES[kind]
    write(tmp_path / "model.pt")
    with pytest.raises(MnmtError, match=rf"model\.pt {message}[^\n]*$"):
        Checkpoint.load(tmp_path / "model.pt").network()


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_what_is_made_from_an_old_checkpoint_has_the_current_format(version, tmp_path):
    old = Checkpoint.load(Path(__file__).parents[1] / "fixtures" / version / "checkpoint.pt")
    old.save_derived(tmp_path / "new.pt", old.weights, old.card)
    new = Checkpoint.load(tmp_path / "new.pt")
    state = new.state["task_state"]
    assert (state["format_version"], state["release"], new.card) == (3, __version__, old.card)
    assert repr(state["validations"]) == repr(old.state["task_state"]["validations"])


@pytest.fixture
def trap(tmp_path, monkeypatch):
    """A checkpoint that would run code, in an environment that would let it."""
    for name, value in UNSAFE.items():
        monkeypatch.setenv(name, value)
    path, mark = tmp_path / "trap.pt", tmp_path / "the code ran"
    edited("criterion", to=Toucher(mark))(path)
    yield path
    assert not mark.exists()
    with pytest.warns(UserWarning, match="forcing weights_only=False"):
        torch.load(path)
    assert mark.exists()


@pytest.mark.parametrize(
    "command",
    [
        "info {0}",
        "translate {0} -s en -t de",
        "export {0} --destdir {0}.out",
        "average {0} {0} --output {0}.out",
        "add-language {0} nl --text {0} --output {0}.out",
    ],
)
def test_mnmt_runs_no_code(command, trap, capsys):
    assert main([word.format(trap) for word in command.split()]) == 1
    assert "could run code" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "validate --path",
        "generate -s en -t de --path",
        "interactive -s en -t de --path",
        "train --max-update 1 --restore-file",
    ],
)
def test_fairseq_runs_no_code(command, trap, demo_data):
    name, *flags = command.split()
    assert "could run code" in fairseq_jobs.refusal(fairseq_jobs.run(name, demo_data, *flags, trap))


def test_a_changed_byte_is_noticed_unless_it_changes_nothing(tmp_path):
    """The archive has padding and dates, which nothing reads."""
    whole = untrained_checkpoint(tmp_path / "whole.pt")
    content, expected, noticed = whole.read_bytes(), Checkpoint.load(whole), 0
    random = Random(1)
    places = random.sample(range(len(content)), 40)
    places += random.sample(range(content.index(b"PK\x01\x02"), len(content)), 20)  # its index
    for place in places:
        changed = bytearray(content)
        changed[place] ^= 1 << random.randrange(8)
        (path := tmp_path / f"{place}.pt").write_bytes(changed)
        try:
            opened = Checkpoint.load(path)
        except MnmtError:
            noticed += 1
        else:
            torch.testing.assert_close(opened.weights, expected.weights, rtol=0, atol=0)
            assert opened.state["task_state"] == expected.state["task_state"]
    assert noticed > 30


def test_a_file_that_was_whole_is_checked_again_once_it_changes(tmp_path, capsys):
    path = untrained_checkpoint(tmp_path / "model.pt")
    weights = max(Checkpoint.load(path).weights.values(), key=torch.numel).numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes([weights[0] ^ 1]) + weights[1:]))
    for command in ("info", "translate -s en -t de"):
        assert main([*command.split(), str(path)]) == 1
        assert "is damaged (its bytes do not match" in capsys.readouterr().err
