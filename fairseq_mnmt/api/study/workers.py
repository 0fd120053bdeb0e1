"""Several runs at a time, each on its own share of the cores, or on its own GPUs."""

import logging
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from subprocess import Popen

import torch

from fairseq_mnmt.api.study.plan import Job
from fairseq_mnmt.api.train import cause_of_failure, start_training
from fairseq_mnmt.tasks.launch import SIGNALLED, catching

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 0.1
_GPUS = "CUDA_VISIBLE_DEVICES"
_NEW_ATTEMPT = b"\n$ "  # In a log, before its command.


def train_all(jobs: Sequence[Job], at_once: int | None) -> list[str]:
    """Why each failed, if any did. A signal ends the process, once those under way have saved."""
    signals: list[int] = []  # Only noted: an exception could lose a run that is just starting.
    with catching(signals.append):
        failures = _train_until(signals, jobs, at_once)
    if signals:
        sys.exit(SIGNALLED + signals[0])
    return failures


def _train_until(signals: list[int], jobs: Sequence[Job], at_once: int | None) -> list[str]:
    waiting, failures = list(jobs), []
    free = shares(jobs, at_once)
    running: dict[Popen, tuple[Job, dict[str, str]]] = {}
    try:
        while waiting or running:
            while waiting and free:
                job, share = waiting.pop(0), free.pop(0)
                job.folder.mkdir(parents=True, exist_ok=True)
                with job.log.open("ab", buffering=0) as log:
                    log.write(_NEW_ATTEMPT + os.fsencode(f"{job.command}\n"))
                    running[start_training(job.words, log.fileno(), share)] = job, share
                logger.info(f"training {job.title}: {job.log}")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if signals:
                break
            for child in [each for each in running if each.poll() is not None]:
                job, share = running.pop(child)
                free.append(share)
                if child.returncode:
                    cause = cause_of_failure(child.returncode, _end_of(job.log))
                    failures.append(f"{job.title}: {cause}\n  Its log is {job.log}")
                else:
                    job.mark_done()
                outcome = "failed" if child.returncode else "done"
                logger.info(f"{outcome}: {job.title} ({len(waiting) + len(running)} to go)")
    finally:
        for child in running:
            child.terminate()
        if running:
            logger.info("stopping the runs under way; the same command goes on from there")
        for child in running:
            child.wait()
    return failures


def _end_of(log: Path) -> str:
    """Of the last attempt."""
    return log.read_bytes().rpartition(_NEW_ATTEMPT)[2].decode(errors="replace")


def shares(jobs: Sequence[Job], at_once: int | None) -> list[dict[str, str]]:
    """An environment for each of the runs that may be under way."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    width = max(int(job.flags["distributed_world_size"]) for job in jobs)
    count = 0 if all(job.flags.get("cpu") == "True" for job in jobs) else torch.cuda.device_count()
    gpus = os.environ.get(_GPUS, ",".join(map(str, range(count)))).split(",")[:count]
    groups = [",".join(gpus[x : x + width]) for x in range(0, count - width + 1, width)]
    at_once = min(at_once or len(groups) or max(cores // width, 1), len(jobs))
    threads = os.environ.get("OMP_NUM_THREADS") or str(max(cores // at_once // width, 1))
    return [
        {"OMP_NUM_THREADS": threads} | ({_GPUS: groups[index % len(groups)]} if groups else {})
        for index in range(at_once)
    ]
