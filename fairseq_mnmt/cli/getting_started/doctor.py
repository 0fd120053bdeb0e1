"""Checks of the installation and the hardware.

Whatever is being checked may be missing or may crash. So this module needs only the standard
library, and tries the heavy imports, plugins among them, in other processes.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path

from fairseq_mnmt.plugins import GROUP

_OLDEST_PYTHON, _NEWEST_PYTHON = (3, 11), (3, 14)  # As in pyproject.toml.
_FIRST_STRICT_PIP = (24, 1)
_HOOK_MODULE = "_fairseq_mnmt_hook"  # As setup.py names it.
_HOOK_SOURCE = Path(__file__).parents[2] / "tasks" / "patches" / "startup_hook.py"
_WITHOUT_EXTENSIONS = "READTHEDOCS=1 "  # fairseq's own switch for a build in pure Python.

_TRY_TORCH = """
import torch
torch.ones(2, 2) @ torch.ones(2, 2)
print(torch.__version__)
"""
_TRY_GPUS = """
import torch
for index in range(torch.cuda.device_count()):
    torch.ones(1, device=index).add(1).item()
    gpu = torch.cuda.get_device_properties(index)
    print(f"{gpu.name} with {gpu.total_memory / 2**30:.0f} GiB")
"""
_TRY_CTRANSLATE2 = """
import sys, torch
from fairseq_mnmt.decoding.devices import Device
from fairseq_mnmt.decoding.engine import ctranslate2_fault
sys.exit(ctranslate2_fault(Device("cuda"), "float32"))
"""
_TRY_PLUGIN = """
import sys
from importlib.metadata import EntryPoint
EntryPoint(*sys.argv[1:]).load()
"""
_TRY_ALL_PLUGINS = """
from fairseq_mnmt.plugins import load_plugins
load_plugins()
"""
_NO_GPU = "none, so everything runs on the CPU"
_TRY_FAIRSEQ = """
import argparse, importlib.util
import fairseq
if importlib.util.find_spec("fairseq.data.data_utils_fast"):
    import fairseq.data.data_utils_fast
fairseq.utils.import_user_module(argparse.Namespace(user_dir="fairseq_mnmt"))
fairseq.tasks.get_task("mnmt")
print(f"{fairseq.__version__}, and --user-dir fairseq_mnmt registers --task mnmt")
"""


class Health(StrEnum):
    OK = "ok"
    NOTE = "note"
    PROBLEM = "PROBLEM"


@dataclass(frozen=True)
class Finding:
    subject: str
    health: Health
    detail: str
    remedy: str = ""


def examine() -> Iterator[Finding]:
    """Run every check, the quick ones first."""
    for check in (check_python, check_pip, check_libraries, check_hook, check_processor):
        yield check()
    torch = check_torch()
    yield torch
    if torch.health is Health.OK:  # Otherwise these would only repeat its problem.
        gpus = check_gpus()
        yield gpus
        if gpus.health is Health.OK and gpus.detail != _NO_GPU:
            yield check_ctranslate2()
        yield from check_plugins()
        fairseq = check_fairseq()
        yield fairseq
        if fairseq.health is Health.OK:
            yield check_extensions()


def check_python() -> Finding:
    detail = f"{platform.python_version()} at {sys.executable}"
    if _OLDEST_PYTHON <= sys.version_info[:2] <= _NEWEST_PYTHON:
        return Finding("Python", Health.OK, detail)
    versions = "{}.{} to {}.{}".format(*_OLDEST_PYTHON, *_NEWEST_PYTHON)
    remedy = f"Install fairseq_mnmt in an environment of Python {versions}."
    return Finding("Python", Health.PROBLEM, detail, remedy)


def check_pip() -> Finding:
    version = _installed_version("pip")
    if version is None:
        return Finding("pip", Health.OK, "not installed, and not needed with uv")
    if not _pip_is_strict():
        return Finding("pip", Health.OK, version)
    detail = f"{version} refuses omegaconf 2.0, which fairseq needs"
    return Finding("pip", Health.NOTE, detail, f"Before installing anything: {_older_pip()}")


def check_libraries() -> Finding:
    unmet = _unmet_requirements()
    if not unmet:
        return Finding("libraries", Health.OK, "all there, in supported versions")
    detail = "; ".join(
        f"needs {wanted}, found {found or 'none'}" for wanted, found in unmet.items()
    )
    return Finding("libraries", Health.PROBLEM, detail, _install(*unmet))


def check_hook() -> Finding:
    loaded = sys.modules.get(_HOOK_MODULE)
    if loaded is None:
        detail = "did not run when Python started, so fairseq cannot be imported"
    elif Path(str(loaded.__file__)).read_bytes() != _HOOK_SOURCE.read_bytes():
        detail = "is from another version of fairseq_mnmt"
    else:
        return Finding("hook", Health.OK, "runs when Python starts")
    remedy = (
        "Run scripts/setup.sh in a checkout, or install fairseq_mnmt again with --force-reinstall "
        "--no-deps. PYTHONPATH and --target do not install the hook."
    )
    return Finding("hook", Health.PROBLEM, detail, remedy)


def check_processor() -> Finding:
    # A job scheduler may allow this process fewer cores than the machine has.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    detail = f"{platform.machine()}, {cores} cores, {memory:.0f} GiB of memory"
    return Finding("CPU", Health.OK, detail)


def check_torch() -> Finding:
    works, detail = _try(_TRY_TORCH)
    if works:
        return Finding("torch", Health.OK, detail)
    return Finding("torch", Health.PROBLEM, detail, _reinstall("torch"))


def check_gpus() -> Finding:
    works, detail = _try(_TRY_GPUS)
    remedy = "Install a build of torch that suits the GPU and its driver: see pytorch.org."
    if not works:
        return Finding("GPU", Health.PROBLEM, detail, f"{remedy} Or train with --cpu.")
    if not detail and shutil.which("nvidia-smi"):
        return Finding("GPU", Health.NOTE, "nvidia-smi is here, but torch finds no GPU", remedy)
    return Finding("GPU", Health.OK, detail or _NO_GPU)


def check_ctranslate2() -> Finding:
    works, detail = _try(_TRY_CTRANSLATE2)
    if works:
        return Finding("decoding", Health.OK, "CTranslate2 runs on the GPU")
    remedy = ""
    if "libcublas.so.12" in detail:
        folder = shlex.quote(str(Path(sysconfig.get_path("purelib"), "nvidia", "cublas", "lib")))
        remedy = f"{_install('nvidia-cublas-cu12')} && export LD_LIBRARY_PATH={folder}"
        remedy += "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    detail = (
        f"CTranslate2 cannot run on the GPU ({detail}), so torch decodes checkpoints there, and "
        "exports run on the CPU"
    )
    return Finding("decoding", Health.NOTE, detail, remedy)


def check_plugins() -> list[Finding]:
    """Each is tried alone, so that one which fails hides no other. Then all are, for a clash."""
    findings = list(map(_check_plugin, sorted(metadata.entry_points(group=GROUP), key=str)))
    if len(findings) > 1 and all(finding.health is Health.OK for finding in findings):
        works, detail = _try(_TRY_ALL_PLUGINS)
        if not works:
            findings.append(Finding("plugins", Health.PROBLEM, detail, "Uninstall one of them."))
    return findings or [Finding("plugins", Health.OK, "none installed")]


def _check_plugin(entry: metadata.EntryPoint) -> Finding:
    package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.name
    works, detail = _try(_TRY_PLUGIN, entry.name, entry.value, entry.group)
    if works:
        return Finding("plugin", Health.OK, f"{package} ({entry.value})")
    detail = f"{package} fails on importing {entry.value}: {detail}"
    return Finding("plugin", Health.PROBLEM, detail, f"Mend {package}, or uninstall it.")


def check_fairseq() -> Finding:
    works, detail = _try(_TRY_FAIRSEQ)
    if works:
        return Finding("fairseq", Health.OK, detail)
    command = _reinstall("fairseq", prefix="" if _has_extensions() else _WITHOUT_EXTENSIONS)
    remedy = f"Mend any problem above. If this one stays: {command}"
    return Finding("fairseq", Health.PROBLEM, detail, remedy)


def check_extensions() -> Finding:
    if _has_extensions():
        return Finding("extensions", Health.OK, "fairseq's are compiled, so its own tasks run too")
    detail = "fairseq is pure Python: --task mnmt runs, but not its own tasks or the benchmark"
    remedy = f"Install a C++ compiler and Python's headers, then run: {_reinstall('fairseq')}"
    return Finding("extensions", Health.NOTE, detail, remedy)


def _has_extensions() -> bool:
    package = PathFinder.find_spec("fairseq")
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec("libbleu", folders) is not None


def _try(code: str, *arguments: str) -> tuple[bool, str]:
    """Whether `code` runs in a new Python, and what it prints or the last line of its error."""
    done = subprocess.run(
        [sys.executable, "-P", "-c", code, *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode == 0:
        return True, ", ".join(done.stdout.splitlines())
    error = done.stderr.strip().rpartition("\n")[2]
    return False, error or f"Python crashed with status {done.returncode}"


def _installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _unmet_requirements() -> dict[str, str | None]:
    """Each requirement that is not met, with the version that is installed."""
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return {"packaging": None}
    unmet = {}
    for requirement in map(Requirement, metadata.requires("fairseq_mnmt") or ()):
        if requirement.marker and not requirement.marker.evaluate({"extra": ""}):
            continue
        found = _installed_version(requirement.name)
        if found is None or not requirement.specifier.contains(found, prereleases=True):
            unmet[str(requirement)] = found
    return unmet


def _pip_is_strict() -> bool:
    major, minor = (_installed_version("pip") or "0.0").split(".")[:2]
    return (int(major), int(minor.partition("b")[0])) >= _FIRST_STRICT_PIP


def _older_pip() -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", "pip<24.1"])


def _install(*arguments: str, prefix: str = "") -> str:
    """The command that installs into this environment."""
    if _installed_version("pip") is None:
        return prefix + shlex.join(["uv", "pip", "install", "--python", sys.executable, *arguments])
    command = prefix + shlex.join([sys.executable, "-m", "pip", "install", *arguments])
    return f"{_older_pip()} && {command}" if _pip_is_strict() else command


def _reinstall(name: str, prefix: str = "") -> str:
    version = _installed_version(name)
    if version is None:
        return _install(name)
    release = version.partition("+")[0]  # PyPI has no `+cpu` builds.
    # A wheel in the cache may have been compiled against another numpy, or not at all.
    flags = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
    return _install(*flags, f"{name}=={release}", prefix=prefix)
