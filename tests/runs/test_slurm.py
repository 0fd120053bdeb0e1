"""The SLURM script: real torchrun on two nodes over loopback, under stand-ins for SLURM."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from fairseq_jobs import TIMEOUT
from runs_for_tests import LAST, SMALL, free_port
from torch.distributed.launcher import LaunchConfig

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).parents[2] / "examples" / "slurm" / "train.sbatch"
PORTS = range(20000, 30000)  # The script picks among these by the job's id.
SLURM = {
    "srun": """
        while [[ $1 == --* ]]; do echo "$1" >> options; shift; done
        env -0 > environment
        for node in 0 1; do SLURM_NODEID=$node "$@" & echo $! >> steps; done; wait""",
    "scancel": 'kill -s "${1#--signal=}" $(cat steps)',
    "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" > asked; fi',
}


def seconds_that_torchrun_waits(environment):
    entries = environment.read_text().split("\0")[:-1]
    with patch.dict(os.environ, (entry.split("=", 1) for entry in entries), clear=True):
        return LaunchConfig(min_nodes=1, max_nodes=1, nproc_per_node=1).shutdown_timeout


def test_two_nodes_train_then_save_and_requeue_when_time_is_up(demo_data, tmp_path):
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job_id = free_port(PORTS) - PORTS.start
    env = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.defpath]),
        "SLURM_JOB_ID": str(job_id),
        "SLURM_JOB_NODELIST": "node[0-1]",
        "SLURM_JOB_NUM_NODES": "2",
        "SLURM_CPUS_PER_TASK": "3",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
    }
    flags = [*SMALL, "--arch", "mnmt_cpg", "--max-update", 10**6, "--log-interval", 1]
    flags += ["--preset", "paper"]
    log = tmp_path / "log"
    with log.open("w") as output:
        command = [*map(str, [SCRIPT, demo_data, *flags, "--save-dir", "model"])]
        job = subprocess.Popen(command, cwd=tmp_path, env=env, stdout=output, stderr=output)
    deadline = time.monotonic() + TIMEOUT
    while "num_updates=3," not in log.read_text() and time.monotonic() < deadline:
        assert job.poll() is None, log.read_text()
        time.sleep(0.1)
    job.send_signal(signal.SIGUSR1)

    assert job.wait(TIMEOUT) == 0
    assert (tmp_path / "asked").read_text() == f"requeue {job_id}\n"
    saved = Checkpoint.load(tmp_path / "model" / LAST)
    assert saved.updates >= 3
    assert sum(row.batches for row in saved.card.budget) == 2 * saved.updates
    assert (tmp_path / "options").read_text() == "--cpus-per-task=3\n"
    reserved = int(re.search(r"--signal=B:USR1@(\d+)", SCRIPT.read_text())[1])
    assert 0.9 * reserved < seconds_that_torchrun_waits(tmp_path / "environment") < reserved
