"""Running steps in a process of their own, since a GPU's fault spoils all that follows it."""

import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

OK, FAILED, SKIPPED, LATE = "ok", "FAILED", "skipped", "LATE"
_SECONDS_TO_EXIT = 5

Steps = Mapping[str, Callable[[], Any]]  # by title. They must pickle.


class FailedError(Exception):
    """A check ran, and its figure is wrong."""


class SkippedError(Exception):
    """The machine lacks something that the product can do without."""


class Result(NamedTuple):
    status: str
    title: str
    finding: Any  # what the step returned, or else the cause


def attempt(steps: Steps, deadline: float, log: Path) -> Iterator[Result]:
    """A result for each step, come what may. All that the steps print goes to `log`."""
    if time.monotonic() >= deadline:
        yield from (Result(LATE, title, "no time was left") for title in steps)
        return
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    (process := context.Process(target=_work, args=(steps, log, sender))).start()
    sender.close()
    try:
        for title in steps:
            if not receiver.poll(max(deadline - time.monotonic(), 0)):
                yield Result(LATE, title, "it ran out of time")
                continue
            try:
                yield receiver.recv()
            except EOFError:
                process.join(_SECONDS_TO_EXIT)
                yield Result(FAILED, title, f"its process ended with status {process.exitcode}")
        process.join(min(deadline - time.monotonic(), _SECONDS_TO_EXIT))
    finally:
        end(process)


def end(process: Any) -> None:
    """With the trainings and compilers that it has started."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.kill()  # It may not have had its own group yet.
    process.join()


def _work(steps: Steps, log: Path, sender: Connection) -> None:
    os.setpgrp()
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    for title, step in steps.items():
        print(f"=== {title}", flush=True)
        try:
            result = Result(OK, title, step())
        except (FailedError, SkippedError) as error:
            result = Result(FAILED if type(error) is FailedError else SKIPPED, title, str(error))
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            result = Result(FAILED, title, f"{type(error).__name__}: {error}".splitlines()[0])
        sender.send(result)
