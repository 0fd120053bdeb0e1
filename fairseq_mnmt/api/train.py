"""`fairseq-train` from Python: in a child, so that its logging and signals spare the caller."""

import inspect
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from fairseq_mnmt.errors import MnmtError, WrongTypeError, reporting_os_errors
from fairseq_mnmt.flags import PathLike, as_list

# fairseq's script comes first, as it does in the command, since it sets up logging.
_PROGRAM = "import fairseq_cli.train as t, fairseq_mnmt.api.train_child as c; c.main(t.cli_main)"
_COMMAND = "import fairseq_cli.train as t; t.cli_main()"


@dataclass(frozen=True)
class TrainingResult:
    """A run that has ended."""

    last: Path  # the last checkpoint
    best: Path | None  # the one with the best validation score, unless nothing was validated
    settings: Path  # a file for `config`
    updates: int
    # One entry a validation: "update", "seconds", "loss", "bleu", "loss_en-de", "bleu_en-de"...
    validations: list[dict[str, float]]

    @property
    def scores(self) -> dict[str, float]:
        """The last validation, if there was one."""
        return self.validations[-1] if self.validations else {}


def train(data: PathLike | None = None, **flags: Any) -> TrainingResult:
    """Train a model. The keywords are the flags of `fairseq-train --task mnmt`, a plugin's too.

        run = train("data", save_dir="model", preset="quick", max_update=3200)
        print(run.scores["bleu"], run.best)

    `None` leaves a flag to the `config` file, or to its default. The same call resumes the run.

    Training is a process of its own, which logs to `sys.stderr` and sees only the plugins that are
    installed. Ctrl-C saves the run, and then raises `KeyboardInterrupt`. Bad input and a failed run
    raise `MnmtError`.
    """
    given = {name: _plain(name, x) for name, x in (flags | {"data": data}).items() if x is not None}
    with reporting_os_errors(), tempfile.TemporaryDirectory(prefix="mnmt-train-") as scratch:
        (path := Path(scratch, "exchange.json")).write_text(json.dumps({"keywords": given}))
        _run_child(path)
        report = json.loads(path.read_text())
    if "result" not in report:  # There is no error either after --help.
        kind = WrongTypeError if report.get("is_of_type") else MnmtError
        raise kind(report.get("error", "fairseq-train ended without training."))
    result = report["result"]
    paths = {name: Path(result[name]) for name in ("last", "best", "settings") if result[name]}
    return TrainingResult(**result | paths)


class _Keywords(inspect.Signature):
    """For `help` and notebooks. It is filled in on first use, since that imports fairseq."""

    @cached_property
    def parameters(self) -> Any:
        from fairseq_mnmt.api.train_child import parameters

        return inspect.Signature(parameters()).parameters


vars(train)["__signature__"] = _Keywords(return_annotation=TrainingResult)


def _plain(name: str, value: Any) -> Any:
    """What JSON can carry to the child, which knows each flag's type."""
    if isinstance(value, str | bool | os.PathLike | None):
        return os.fsdecode(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(f"Each of {name}", item) for key, item in value.items()}
    items = as_list(name, "text, a number, a path, a list, or True", value)
    return [_plain(f"Each of {name}", item) for item in items]


def start_training(
    arguments: list[str], output: int, variables: Mapping[str, str], program: str = _COMMAND
) -> subprocess.Popen:
    """`fairseq-train` as a child, which imports the very packages that this process does."""
    environment = {**os.environ, **variables, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    if not os.isatty(output):
        environment["PYTHONIOENCODING"] = "utf-8:backslashreplace"
    command = [sys.executable, "-P", "-u", "-c", program, *arguments]
    streams: Any = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, env=environment, **streams)


def cause_of_failure(status: int, log: str) -> str:
    if said := re.search("^error: (.*)", log, re.MULTILINE):  # perhaps by one of several workers
        return said[1]
    if (number := -status if status < 0 else status - 128) in list(signal.Signals):
        cause = f"Training was ended by {signal.Signals(number).name}"
        return f"{cause}. The same call resumes it from its last checkpoint."
    cause = log.strip().rpartition("\n")[2] or "see its log above."
    return f"Training failed with status {status}: {cause}"


def _run_child(path: Path) -> None:
    try:  # On a terminal, it draws its own progress bar.
        output = sys.stderr.fileno() if sys.stderr.isatty() else subprocess.PIPE
    except (AttributeError, OSError, ValueError):
        output = subprocess.PIPE
    output, tail = output if os.isatty(output) else subprocess.PIPE, deque[str](maxlen=50)
    with start_training([str(path)], output, {}, _PROGRAM) as child:
        try:
            _follow(child, tail)
        except BaseException as error:
            # Some notebooks interrupt only this process. SIGTERM saves as Ctrl-C does, and also
            # reaches a child that has inherited a background job's deafness to SIGINT.
            child.terminate()
            if isinstance(error, KeyboardInterrupt):
                _follow(child, tail)
            raise
    if child.returncode:
        raise MnmtError(cause_of_failure(child.returncode, "".join(tail)))


def _follow(child: subprocess.Popen, tail: deque[str]) -> None:
    for line in child.stdout or ():
        tail.append(line.decode(errors="replace"))
        if sys.stderr is not None:
            print(tail[-1], end="", file=sys.stderr, flush=True)
    child.wait()
