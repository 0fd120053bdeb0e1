"""Very small training runs, mishaps that befall them, and ways to compare them.

A mishap is called in the job's own process before it starts. It only picks the moment: the signals
and the limits are real.
"""

import os
import resource
import signal
import socket
import sys
from functools import partial

import fairseq_jobs
import torch
from models_for_tests import shape

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.tasks.loop import MnmtTrainer
from fairseq_mnmt.training import validation

LAST = "checkpoint_last.pt"
SMALL = [*shape(16), "--max-tokens", 48, "--valid-lines", 2, "--warmup-updates", 2]
SMALL += ["--precision", "float32", "--cpu"]
# Everything that has a state: validation at every second update, a save at every fourth.
BUSY = [*SMALL, "--max-update", 8, "--validate-interval-updates", 2, "--save-interval-updates", 4]
BUSY += ["--dropout", 0.2, "--attention-dropout", 0.1, "--patience", 9]
BUSY += ["--autoencode", 0.2, "--autoencode-noise", 0.2, "--synthetic-start", 0.25]
BUSY += ["--back-translate", 0.2, "--forward-translate", 0.1]
BUSY += ["--log-format", "json", "--log-interval", 4]


def busy(arch, folder, update_freq=4):
    more = ["--lexical-init", "--rotary", "--synthetic-pool", 3, "--embedding-lr-factor", 0.5]
    more += ["--swap-words", 0.1, "--mark-back-translation"]
    flags = BUSY + more * (arch in ("mnmt_emb", "mnmt_cpg"))
    return [*flags, "--arch", arch, "--update-freq", update_freq, "--save-dir", folder]


def free_port(candidates=(0,)):
    for port in candidates:
        with socket.socket() as listener:
            try:
                listener.bind(("127.0.0.1", port))
            except OSError:
                continue
            return listener.getsockname()[1]
    raise OSError("no free port")


def start_workers(data, flags, mishaps=(None, None), own_flags=((), ())):
    """Two workers, in the environment that torchrun would give them."""
    env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "WORLD_SIZE": "2"}
    env["GLOO_SOCKET_IFNAME"] = "lo"
    return [
        fairseq_jobs.start(
            "train", data, *flags, *own, env=env | {"RANK": str(rank)}, before=before
        )
        for rank, (before, own) in enumerate(zip(mishaps, own_flags, strict=True))
    ]


def during(step, update, action, *args):
    """A mishap: `action(*args)` once `update` is made, or once its first batch is validated."""
    return partial(_during, step, update, partial(action, *args))


def _during(step, update, action):
    make_update, measure = MnmtTrainer.update, validation.measure

    def measure_and_act(*args):
        validation.measure = measure
        row = measure(*args)
        action()
        return row

    def update_and_act(trainer, batches):
        figures = make_update(trainer, batches)
        if trainer.updates == update and step == "update":
            action()
        elif trainer.updates == update:
            validation.measure = measure_and_act
        return figures

    MnmtTrainer.update = update_and_act


def signal_at(update, number=signal.SIGTERM, step="update"):
    return during(step, update, signal.raise_signal, number)


def limit_file_size(size, fatal=False):
    """A write past `size` bytes fails, or with `fatal` kills the process on the spot."""
    if fatal:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def kill_before_renaming_to(name):
    def audit(event, args):
        if event == "os.rename" and str(args[1]).endswith(name):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(audit)


def scale_weights(factors):
    """A mishap: as each update in `factors` ends, all weights are multiplied by its factor."""
    return partial(_scale_weights, factors)


def _scale_weights(factors):
    original = MnmtTrainer.set_num_updates

    def wrapper(trainer, updates):
        if updates == trainer.get_num_updates() + 1 and updates in factors:
            for parameter in trainer.get_model().parameters():
                parameter.data *= factors[updates]
        original(trainer, updates)

    MnmtTrainer.set_num_updates = wrapper


def attach(terminal):
    """Send standard output and error to this device."""
    for descriptor in (1, 2):
        os.dup2(os.open(terminal, os.O_WRONLY | os.O_NOCTTY), descriptor)


def all_of(*mishaps):
    return partial(_all_of, mishaps)


def _all_of(mishaps):
    for mishap in mishaps:
        mishap()


def fail_in_next_backward_pass():
    def backward(*_, **__):
        raise ValueError("a fault in the model")

    torch.autograd.grad = backward


def updates_in(folder):
    return {path.name: Checkpoint.load(path).updates for path in folder.glob("*.pt")}


def contents(folder):
    """Enough to tell whether any checkpoint has been touched."""
    paths = [path for path in folder.iterdir() if path.name != "settings.yaml"]
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def assert_same_run(folder, reference, tolerance=0):
    """The same files, and in each the same weights, optimizer state, history and counts."""
    names = {name for name in contents(folder) if not name.startswith("superseded-")}
    assert names == contents(reference).keys()
    for path in reference.glob("*.pt"):
        ours, theirs = (Checkpoint.load(place / path.name) for place in (folder, reference))
        assert ours.updates == theirs.updates
        assert ours.card.budget == theirs.card.budget
        torch.testing.assert_close(_optimizer(ours), _optimizer(theirs), rtol=0, atol=tolerance)
        torch.testing.assert_close(ours.weights, theirs.weights, rtol=0, atol=tolerance)
        # Scores are rounded to 3 places, so the least difference can change the last.
        rounding = 0.0011 if tolerance else 0
        torch.testing.assert_close(_scores(ours), _scores(theirs), rtol=0, atol=rounding)
        place, expected = (x.state["extra_state"]["train_iterator"] for x in (ours, theirs))
        assert place["stream"] == expected["stream"]
        torch.testing.assert_close(place["translations"], expected["translations"])


def _optimizer(checkpoint):
    return checkpoint.state["last_optimizer_state"]["state"]


def _scores(checkpoint):
    extra = checkpoint.state["extra_state"]
    history = [entry | {"seconds": 0} for entry in checkpoint.card.validations]
    return {"history": history, "best": extra["best"], "patience": extra["patience"]}
