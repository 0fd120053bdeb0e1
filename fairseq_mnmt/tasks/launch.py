"""A job's processes: starting and joining its workers, and the signals that end them."""

import logging
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from fairseq import utils
from fairseq.distributed import utils as distributed_utils
from torch import distributed
from torch.multiprocessing import ProcessExitedException

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.tracebacks import one_line
from fairseq_mnmt.training.workers import ALONE, Workers

_THREADS = "OMP_NUM_THREADS"
SIGNALLED = 128  # A shell reports this plus its number of a program that a signal has ended.


def is_launched() -> bool:
    """Whether torchrun, or a launcher like it, has started this process as one worker."""
    return {"MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK"} <= os.environ.keys()


def threads_of_each(cpu_workers: int) -> int:
    """Unless they have been told, workers that this process starts divide its threads."""
    is_told = is_launched() or _THREADS in os.environ
    return max(torch.get_num_threads() // (1 if is_told else cpu_workers), 1)


def on_each_worker(call_main: Callable[..., None], cfg: Any, main: Callable[[Any], None]) -> None:
    """Have fairseq's `call_main` run `main`, in this process or in children of it."""
    job = cfg.distributed_training
    several = job.distributed_world_size > 1 or job.distributed_port > 0
    if not several or job.distributed_no_spawn or is_launched():
        call_main(cfg, main)
        return
    on_cpu = cfg.common.cpu or not torch.cuda.is_available()
    with supervising(job.distributed_world_size if on_cpu else None):
        call_main(cfg, partial(_as_child, main))


def _as_child(main: Callable[[Any], None], cfg: Any) -> None:
    level = logging.getLogger().level  # Only the first worker's is INFO.
    utils.reset_logging()
    logging.getLogger().setLevel(level)
    try:
        main(cfg)
    except MnmtError as error:  # torch would hand it to the parent as a traceback.
        sys.exit(one_line(error))


@contextmanager
def supervising(cpu_workers: int | None) -> Iterator[None]:
    """Around fairseq's spawn, which on a signal would not wait for its children to save."""
    with catching(_pass_on), ExitStack() as stack:
        if cpu_workers:  # fairseq starts one child for each GPU, even with --cpu.
            stack.callback(setattr, torch.cuda, "device_count", torch.cuda.device_count)
            torch.cuda.device_count = lambda: cpu_workers
        if cpu_workers and _THREADS not in os.environ:  # Each with every core, they mostly wait.
            os.environ[_THREADS] = str(threads_of_each(cpu_workers))
            stack.callback(os.environ.pop, _THREADS)
        try:
            yield
        except ProcessExitedException as error:
            if not error.signal_name:
                raise SystemExit(error.exit_code) from None  # The child has said why.
            raise MnmtError(
                f"Worker {error.error_index} was killed by {error.signal_name}. Start the job "
                "again to resume from the last checkpoint."
            ) from None


def _pass_on(number: int) -> None:
    if not (children := multiprocessing.active_children()):
        sys.exit(SIGNALLED + number)
    for child in children:
        with suppress(ProcessLookupError):
            os.kill(child.pid, number)  # type: ignore[arg-type]


@contextmanager
def joining(job: Any) -> Iterator[Workers]:
    """The job's workers. If one dies, or is silent for --heartbeat-timeout, end with one line."""
    if distributed_utils.get_global_group() is None:  # All workers must first ask for it at once.
        yield ALONE
        return
    timeout = timedelta(seconds=job.heartbeat_timeout) if job.heartbeat_timeout > 0 else None
    try:
        groups = [distributed.new_group(timeout=timeout)] * 2
        if distributed.get_backend(groups[0]) != "gloo":
            groups[1] = distributed.new_group(backend="gloo", timeout=timeout)
        count, rank = distributed.get_world_size(), distributed.get_rank()
        yield Workers(count, rank, groups[0], groups[1], job.bucket_cap_mb * 2**20)
    except RuntimeError as error:
        # gloo's errors have no class of their own, but name the source file that raised them.
        if not isinstance(error, distributed.DistError) and "gloo/" not in str(error):
            raise
        raise MnmtError(
            "Lost contact with another worker; see its log. Start the job again to resume from "
            f"the last checkpoint. ({str(error).splitlines()[0]})"
        ) from None


@contextmanager
def catching(handle: Callable[[int], object]) -> Iterator[None]:
    """Pass the signals that ask a job to end to `handle`, and carry on.

    A second signal is treated like the first, since a scheduler and a launcher may each send one.
    """
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    with ExitStack() as stack:
        for number in [signal.SIGTERM, signal.SIGINT, *[signal.SIGHUP] * (not is_under_nohup)]:
            before = signal.signal(number, lambda number, _: handle(number))
            stack.callback(signal.signal, number, before)
        yield
