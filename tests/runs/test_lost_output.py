"""A full disk, and a standard output that nobody reads."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import fairseq_jobs
import pytest
from models_for_tests import untrained_checkpoint
from runs_for_tests import LAST, SMALL

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full"),
]
LOSE_THE_READER = "import os; r, w = os.pipe(); os.close(r); os.dup2(w, 1)"
FULL = "No space left on device"


def generate(data, folder, *flags, **options):
    model = untrained_checkpoint(folder / "model.pt")
    flags = ["--path", model, "-s", "de", "-t", "en", "--num-shards", 100, "--beam", 1, *flags]
    return fairseq_jobs.run("generate", data, *flags, **options)


def test_training_outlives_its_log(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_attn", "--max-update", 1, "--save-dir", tmp_path]
    flags += ["--log-file", "/dev/full"]
    done = fairseq_jobs.run("train", demo_data, *flags, before=partial(exec, LOSE_THE_READER))
    assert (done.returncode, (tmp_path / LAST).exists()) == (0, True)
    assert "Traceback" not in done.stderr
    assert f"warning: cannot write the log to /dev/full: {FULL}." in done.stderr


def test_a_full_disk_is_named(demo_data, tmp_path):
    (tmp_path / "generate-test.txt").symlink_to("/dev/full")
    done = generate(demo_data, tmp_path, "--results-path", tmp_path)
    assert fairseq_jobs.refusal(done) == f"error: Cannot write to {tmp_path}: {FULL}."


def test_a_folder_that_cannot_be_made_is_named(demo_data, tmp_path):
    folder = tmp_path / "model.pt" / "out"
    done = generate(demo_data, tmp_path, "--results-path", folder)
    assert fairseq_jobs.refusal(done) == f"error: {folder}: Not a directory."


# The end of a real program, which a fork does not go through. It spares the import of fairseq.
PROGRAM = """
import sys, types, fairseq_mnmt
sys.modules["fairseq_mnmt.tasks"] = package = types.ModuleType("fairseq_mnmt.tasks")
package.__path__ = [fairseq_mnmt.__path__[0] + "/tasks"]
from fairseq_mnmt.tasks import tracebacks
tracebacks.hide_for_bad_input()
tracebacks.hide_for_lost_output()
sys.stdout.write("x" * int(sys.argv[1]))
"""


@pytest.mark.parametrize(
    ("size", "redirection", "status", "message"),
    [
        (10**6, "| true", 141, ""),
        (1, ">&-", 0, ""),
        (1, ">/dev/full", 1, f"error: Cannot write to standard output: {FULL}.\n"),
        (10**6, ">/dev/full", 1, f"error: Cannot write to standard output: {FULL}.\n"),
    ],
)
def test_lost_results_end_a_command(size, redirection, status, message):
    script = f'set -o pipefail; "$0" -c "$1" {size} {redirection}'
    done = subprocess.run(
        ["bash", "-c", script, sys.executable, PROGRAM], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, message)
