"""The GPU check, on the CPU."""

import re
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).resolve().parents[2] / "scripts" / "check_gpu.sh"


def test_each_check_runs_and_an_untrained_model_fails_its_own():
    flags = ["--device", "cpu", "--archs", "mnmt_attn", "--updates", "40", "--size", "tiny"]
    done = subprocess.run([SCRIPT, *flags], capture_output=True, text=True)
    rows = re.findall(r"^  (\w+) +(\w+)", done.stdout, re.MULTILINE)
    assert rows == [
        ("ok", "update"),
        ("FAILED", "train"),
        ("ok", "resume"),
        ("ok", "torch"),
        ("ok", "ctranslate2"),
        ("ok", "speed"),
    ], done.stdout + done.stderr
    assert "same weights, to 0e+00" in done.stdout
    assert re.search(r"[\d,]+ tokens/s at tiny, \d+% of", done.stdout)
    assert done.returncode == 1
