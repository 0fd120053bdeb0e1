import contextlib
import os
import signal
import subprocess
import sys

import pytest
import torch

from fairseq_mnmt import MnmtError
from fairseq_mnmt.decoding import devices

pytestmark = pytest.mark.slow

SCRIPT = """
import multiprocessing, os, sys
import torch
from fairseq_mnmt import Translator

torch.set_num_threads(2)
path, route = sys.argv[1], {"source": "de", "target": "en", "beam": 2}
lines = [f"Hund {number}" for number in range(8)]
translators = [Translator.load(path, engine=x, device="cpu") for x in ("torch", "ctranslate2")]

def translate(_=None):
    return [translator.translate(lines, **route) for translator in translators]

def load_and_translate(_):
    return Translator.load(path, engine="torch", device="cpu").translate(lines, **route)

expected = translate()
torch.ones(2**20).sum()  # OpenMP's threads are running now, however small the model.
with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
    assert pool.map(translate, [0]) == [expected]
    assert pool.map(load_and_translate, [0]) == expected[:1]
loader = torch.utils.data.DataLoader(
    [0], num_workers=1, collate_fn=translate, multiprocessing_context="fork"
)
assert list(loader) == [expected]
for is_used in (True, False):
    if not os.fork():
        sys.exit(is_used and translate() != expected)  # Unlike a pool's worker, it frees all.
    assert os.wait()[1] == 0
assert translate() == expected and torch.get_num_threads() == 2
"""


def test_forked_workers_translate_as_their_parent_does_and_then_exit(babbler):
    with subprocess.Popen([sys.executable, "-c", SCRIPT, babbler()], process_group=0) as process:
        try:
            assert process.wait(timeout=120) == 0  # Only a hang takes this long.
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_gpu_that_the_parent_used_is_refused_but_not_the_cpu(monkeypatch):
    monkeypatch.setattr(devices, "_first_users", {})
    devices.use_device(torch.device("cuda"))
    monkeypatch.setattr(os, "getpid", lambda: -1)
    devices.use_device(torch.device("cpu"))
    with pytest.raises(MnmtError, match=r"forked.*spawn"):
        devices.use_device(torch.device("cuda"))
