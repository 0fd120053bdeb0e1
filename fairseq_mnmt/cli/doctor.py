"""`mnmt doctor`: checks of the installation and the hardware.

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
from importlib import metadata
from importlib.machinery import PathFinder
from pathlib import Path
from typing import NamedTuple

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.plugins import GROUP

_OLDEST_PYTHON, _NEWEST_PYTHON = (3, 11), (3, 14)  # As in pyproject.toml.
_FIRST_STRICT_PIP = (24, 1)
_OLDER_PIP = shlex.join([sys.executable, "-m", "pip", "install", "pip<24.1"])
_HOOK_MODULE = "_fairseq_mnmt_hook"  # As setup.py names it.
_HOOK_SOURCE = Path(__file__).parents[1] / "tasks" / "startup_hook.py"
_WITHOUT_EXTENSIONS = "READTHEDOCS=1 "  # fairseq's own switch for a build in pure Python.

_TRY_TORCH = "import torch; torch.ones(2, 2) @ torch.ones(2, 2); print(torch.__version__)"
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
_TRY_PLUGIN = "import sys, importlib.metadata as m; m.EntryPoint(*sys.argv[1:]).load()"
_TRY_ALL_PLUGINS = "from fairseq_mnmt.plugins import load_plugins; load_plugins()"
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

OK, NOTE, PROBLEM = "ok", "note", "PROBLEM"


class Diagnosis(NamedTuple):
    subject: str
    health: str
    detail: str
    remedy: str = ""


@dataclass(frozen=True)
class DoctorOptions:
    """It takes none."""


def run_doctor(options: DoctorOptions) -> None:
    problems = []
    for subject, health, detail, remedy in examine():
        print(f"{health:<8} {subject:<10} {detail}", flush=True)
        if remedy:
            print(f"{'':<8} {'to mend':<10} {remedy}")
        if health == PROBLEM and subject not in problems:
            problems.append(subject)
    if problems:
        raise MnmtError(f"Found a problem with: {', '.join(problems)}. See 'to mend' above.")


def examine() -> Iterator[Diagnosis]:
    """Run every check, the quick ones first."""
    for check in (check_python, check_pip, check_libraries, check_hook, check_processor):
        yield check()
    yield (torch := check_torch())
    if torch.health == OK:  # Otherwise these would only repeat its problem.
        yield (gpus := check_gpus())
        if gpus.health == OK and gpus.detail != _NO_GPU:
            yield check_ctranslate2()
        yield from check_plugins()
        yield (fairseq := check_fairseq())
        if fairseq.health == OK:
            yield check_extensions()


def check_python() -> Diagnosis:
    detail = f"{platform.python_version()} at {sys.executable}"
    if _OLDEST_PYTHON <= sys.version_info[:2] <= _NEWEST_PYTHON:
        return Diagnosis("Python", OK, detail)
    versions = "{}.{} to {}.{}".format(*_OLDEST_PYTHON, *_NEWEST_PYTHON)
    remedy = f"Install fairseq_mnmt in an environment of Python {versions}."
    return Diagnosis("Python", PROBLEM, detail, remedy)


def check_pip() -> Diagnosis:
    version = _installed_version("pip")
    if version is None:
        return Diagnosis("pip", OK, "not installed")
    if not _pip_is_strict():
        return Diagnosis("pip", OK, version)
    detail = f"{version} refuses omegaconf 2.0, which fairseq needs"
    return Diagnosis("pip", NOTE, detail, f"Before installing anything: {_OLDER_PIP}")


def check_libraries() -> Diagnosis:
    try:
        from packaging.requirements import Requirement
    except ImportError:
        return Diagnosis("libraries", PROBLEM, "needs packaging, found none", _install("packaging"))
    unmet = {}
    for wanted in map(Requirement, metadata.requires("fairseq_mnmt") or ()):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            found = _installed_version(wanted.name)
            if found is None or not wanted.specifier.contains(found, prereleases=True):
                unmet[str(wanted)] = f"needs {wanted}, found {found or 'none'}"
    if unmet:
        return Diagnosis("libraries", PROBLEM, "; ".join(unmet.values()), _install(*unmet))
    return Diagnosis("libraries", OK, "all there, in supported versions")


def check_hook() -> Diagnosis:
    loaded = sys.modules.get(_HOOK_MODULE)
    if loaded is None:
        detail = "did not run when Python started, so fairseq cannot be imported"
    elif Path(str(loaded.__file__)).read_bytes() != _HOOK_SOURCE.read_bytes():
        detail = "is from another version of fairseq_mnmt"
    else:
        return Diagnosis("hook", OK, "runs when Python starts")
    remedy = (
        "Run scripts/setup.sh in a checkout, or install fairseq_mnmt again with --force-reinstall "
        "--no-deps. PYTHONPATH and --target do not install the hook."
    )
    return Diagnosis("hook", PROBLEM, detail, remedy)


def check_processor() -> Diagnosis:
    # A job scheduler may allow this process fewer cores than the machine has.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    detail = f"{platform.machine()}, {cores} cores, {memory:.0f} GiB of memory"
    return Diagnosis("CPU", OK, detail)


def check_torch() -> Diagnosis:
    return _tried("torch", _TRY_TORCH, _reinstall("torch"))


def check_gpus() -> Diagnosis:
    works, detail = _try(_TRY_GPUS)
    remedy = "Install a build of torch that suits the GPU and its driver: see pytorch.org."
    if not works:
        return Diagnosis("GPU", PROBLEM, detail, f"{remedy} Or train with --cpu.")
    if not detail and shutil.which("nvidia-smi"):
        return Diagnosis("GPU", NOTE, "nvidia-smi is here, but torch finds no GPU", remedy)
    return Diagnosis("GPU", OK, detail or _NO_GPU)


def check_ctranslate2() -> Diagnosis:
    works, detail = _try(_TRY_CTRANSLATE2)
    if works:
        return Diagnosis("decoding", OK, "CTranslate2 runs on the GPU")
    remedy = ""
    if "libcublas.so.12" in detail:
        folder = shlex.quote(str(Path(sysconfig.get_path("purelib"), "nvidia", "cublas", "lib")))
        remedy = f"{_install('nvidia-cublas-cu12')} && export LD_LIBRARY_PATH={folder}"
        remedy += "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    detail = (
        f"CTranslate2 cannot run on the GPU ({detail}), so torch decodes checkpoints there, and "
        "exports run on the CPU"
    )
    return Diagnosis("decoding", NOTE, detail, remedy)


def check_plugins() -> list[Diagnosis]:
    """Each is tried alone, so that one which fails hides no other. Then all are, for a clash."""
    found = list(map(_check_plugin, sorted(metadata.entry_points(group=GROUP), key=str)))
    if len(found) > 1 and all(each.health == OK for each in found):
        works, detail = _try(_TRY_ALL_PLUGINS)
        if not works:
            found.append(Diagnosis("plugins", PROBLEM, detail, "Uninstall one of them."))
    return found or [Diagnosis("plugins", OK, "none installed")]


def _check_plugin(entry: metadata.EntryPoint) -> Diagnosis:
    package = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.name
    works, detail = _try(_TRY_PLUGIN, entry.name, entry.value, entry.group)
    if works:
        return Diagnosis("plugin", OK, f"{package} ({entry.value})")
    detail = f"{package} fails on importing {entry.value}: {detail}"
    return Diagnosis("plugin", PROBLEM, detail, f"Mend {package}, or uninstall it.")


def check_fairseq() -> Diagnosis:
    command = _reinstall("fairseq", prefix="" if _has_extensions() else _WITHOUT_EXTENSIONS)
    return _tried("fairseq", _TRY_FAIRSEQ, f"Mend any problem above. If this one stays: {command}")


def check_extensions() -> Diagnosis:
    if _has_extensions():
        return Diagnosis("extensions", OK, "fairseq's are compiled, so its own tasks run too")
    detail = "fairseq is pure Python: --task mnmt runs, but not its own tasks or the benchmark"
    remedy = f"Install a C++ compiler and Python's headers, then run: {_reinstall('fairseq')}"
    return Diagnosis("extensions", NOTE, detail, remedy)


def _has_extensions() -> bool:
    package = PathFinder.find_spec("fairseq")
    folders = list(package.submodule_search_locations or ()) if package else []
    return PathFinder.find_spec("libbleu", folders) is not None


def _tried(subject: str, code: str, remedy: str) -> Diagnosis:
    works, detail = _try(code)
    return Diagnosis(subject, OK, detail) if works else Diagnosis(subject, PROBLEM, detail, remedy)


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


def _pip_is_strict() -> bool:
    major, minor = (_installed_version("pip") or "0.0").split(".")[:2]
    return (int(major), int(minor.partition("b")[0])) >= _FIRST_STRICT_PIP


def _install(*arguments: str, prefix: str = "") -> str:
    """The command that installs into this environment."""
    command = prefix + shlex.join([sys.executable, "-m", "pip", "install", *arguments])
    if _installed_version("pip") is None:
        uv = ["uv", "pip", "install", "--python", sys.executable]
        if any(x.startswith(("fairseq", "omegaconf")) for x in arguments):  # uv refuses it too.
            return f"{shlex.join([*uv, 'pip<24.1'])} && {command}"
        return prefix + shlex.join([*uv, *arguments])
    return f"{_OLDER_PIP} && {command}" if _pip_is_strict() else command


def _reinstall(name: str, prefix: str = "") -> str:
    version = _installed_version(name)
    if version is None:
        return _install(name)
    release = version.partition("+")[0]  # PyPI has no `+cpu` builds.
    # A wheel in the cache may have been compiled against another numpy, or not at all.
    flags = ["--force-reinstall", "--no-deps", "--no-cache-dir"]
    return _install(*flags, f"{name}=={release}", prefix=prefix)
