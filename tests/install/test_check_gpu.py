"""The GPU check and its bundle, on the CPU."""

import json
import math
import os
import subprocess
import sys
import tarfile
import time
import zipfile
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

BENCHMARKS = Path(__file__).resolve().parents[2] / "scripts" / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module


def test_an_error_a_crash_and_a_hang_each_become_a_result(script, tmp_path):
    attempt = partial(script("isolated").attempt, log=tmp_path / "log")
    steps = {"error": partial(math.sqrt, -1), "next": partial(abs, -2)}
    steps |= {"crash": partial(os._exit, 7), "lost": int}
    error, following, crash, lost = attempt(steps, time.monotonic() + 600)
    assert error.status == "FAILED" and error.finding.startswith("ValueError: ")
    assert "Traceback" in (tmp_path / "log").read_text()
    assert following == ("ok", "next", 2)
    assert crash[::2] == lost[::2] == ("FAILED", "its process ended with status 7")
    (hang,) = attempt({"hang": partial(time.sleep, 3600)}, time.monotonic() + 0.2)
    assert hang.status == "LATE"


@pytest.mark.parametrize(("check", "status"), [("ok", 0), ("FAILED", 1), ("LATE", 1)])
def test_timings_follow_whatever_a_check_finds(script, monkeypatch, tmp_path, check, status):
    def attempt(steps, *_):
        for title in steps:
            if title.startswith(("train", "decode")):
                yield command.Result("ok", title, (100 if "stock" in title else 250, 64, ""))
            else:
                yield command.Result(check if "mnmt_cpg" in title else "ok", title, "")

    command = script("check_gpu")
    monkeypatch.setattr(command, "attempt", attempt)
    monkeypatch.setattr(command, "write_data", lambda folder: None)
    peak = 1000 * command.operations_per_token("base", 8000)
    monkeypatch.setattr(command, "matrix_multiply_rate", lambda *_: peak)
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["", "--device", "cpu", "--destdir", str(tmp_path)])
    assert command.main() == status
    figures = "250 tokens/s, 2.50 x stock, 25.0% of the matrix rate, 64 MB"
    assert figures in (tmp_path / "report.txt").read_text()
    assert json.loads((tmp_path / "results.json").read_text())[-1]["times_stock"] == 2.5


@pytest.mark.parametrize(("loss", "small"), [(1.01, 1.0), (1.0, 0.0), (1.0, math.nan)])
def test_a_wrong_loss_or_one_wrong_tensor_fails(script, monkeypatch, tmp_path, loss, small):
    def first_updates(store, arch, device, precision):
        values = (1.0, 1.0) if precision == "float32" else (loss, small)
        yield values[0], {"shared": torch.ones(1000), "own": torch.tensor([values[1]])}

    module = script("gpu_checks")
    monkeypatch.setattr(module, "first_updates", first_updates)
    monkeypatch.setattr(module, "Store", Path)
    monkeypatch.setattr(module, "_use_one_thread", lambda: None)
    checks = module.Checks(tmp_path, "mnmt_dec", "cpu", 2)
    assert "each gradient within 0e+00" in checks.gradients("float32")
    with pytest.raises(module.FailedError):
        checks.gradients("bfloat16")


def test_stock_gets_the_batches_that_its_extension_would_make(script):
    fast = pytest.importorskip("fairseq.data.data_utils_fast")
    lengths, indices = np.sort(np.random.default_rng(1).integers(1, 60, 500)), np.arange(500)
    dataset = SimpleNamespace(num_tokens_vec=lengths.take)
    ours = script("gpu_timings").batch_by_size(dataset, indices, max_tokens=200)
    theirs = fast.batch_by_size_vec(indices, lengths, 200, -1, 1)
    assert list(map(list, ours)) == list(map(list, theirs))


@pytest.mark.slow
def test_real_checks_and_timings_run_and_an_untrained_model_fails(script, tmp_path):
    checks, timings = script("gpu_checks"), script("gpu_timings")
    checks.write_data(tmp_path)
    checked = checks.Checks(tmp_path, "mnmt_attn", "cpu", 40)
    timed = timings.Timings(tmp_path / "timed", tmp_path, "cpu", "tiny", "float32")
    steps = checked.of_updates(["float32"]) | checked.of_a_run() | {"data": timed.write_data}
    steps |= dict(timed.of_training(["mnmt_attn"])[:2] + timed.of_decoding())
    results = list(script("isolated").attempt(steps, time.monotonic() + 3600, tmp_path / "log"))
    assert [x.title for x in results if x.status != "ok"] == ["mnmt_attn, training"], results
    assert results[1].finding.startswith("validation BLEU")
    assert all(x.finding.value > 0 for x in results[-4:])
    assert "aten::" in (tmp_path / "profile.txt").read_text()
    assert (tmp_path / "trace.json.gz").exists()


def test_a_bundle_has_the_targets_libraries_and_no_torch(script):
    older, newer = map(script("bundle").requirements, ("3.12", "3.14"))
    assert set(older) - set(newer) == {"backports.zstd>=1"}
    assert "fairseq==0.12.2" in older and not any(x.startswith("torch") for x in older)


def test_a_bundle_does_not_take_over_another_folder(tmp_path):
    (tmp_path / "check_gpu.sh").write_text("mine")
    command = [BENCHMARKS.parent / "check_gpu.sh", "--bundle", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2 and "neither empty nor an earlier bundle" in done.stderr


@pytest.mark.skipif(os.uname().machine != "x86_64" or sys.platform != "linux", reason="its target")
def test_a_bundle_comes_before_the_machines_packages_and_borrows_its_torch(tmp_path):
    (folder := tmp_path / "a bundle" / "benchmarks").mkdir(parents=True)
    (folder / "check_gpu.py").write_text(
        "import importlib.util, sys, numpy\n"
        "print(numpy.name, importlib.util.find_spec('torch').origin, sys.argv[1:])\n"
        "sys.exit(sys.hooked)"
    )
    (tmp_path / "numpy.py").write_text("name = 'bundled'")
    archive = folder.parent / "packages-{}.{}-0.tar.xz".format(*sys.version_info)
    with tarfile.open(archive, "w:xz") as packed:
        packed.add(tmp_path / "numpy.py", "numpy.py")
    with zipfile.ZipFile(folder.parent / "fairseq_mnmt-0.whl", "w") as wheel:
        wheel.writestr("fairseq_mnmt.pth", "import sys; sys.hooked = 5")
    (command := folder.parent / "check_gpu.sh").write_text((BENCHMARKS / "bundled.sh").read_text())
    env = os.environ | {"PYTHON": sys.executable}
    run = partial(subprocess.run, ["bash", command, "a b"], env=env, capture_output=True, text=True)
    done = run()
    assert (done.returncode, done.stdout) == (5, f"bundled {torch.__file__} ['a b']\n"), done.stderr
    archive.rename(archive.with_name("packages-3.1-0.tar.xz"))
    assert "This bundle is for Python 3.1 " in run().stderr
