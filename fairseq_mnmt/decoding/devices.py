"""Devices and cores. torch is asked only where it is loaded, since an export does without it."""

import ctypes
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

from fairseq_mnmt.errors import MnmtError

_FIRST_GPU_WITH_BFLOAT16 = (8, 0)  # as a compute capability

_first_users: dict[str, int] = {}  # By kind of device, the process that first used one.
_threaded: WeakSet[object] = WeakSet()


class Device(NamedTuple):
    type: str
    number: int | None = None

    def __str__(self) -> str:
        return self.type if self.number is None else f"{self.type}:{self.number}"

    @classmethod
    def parse(cls, name: object, for_export: bool = False) -> "Device":
        """None means a GPU, if there is one."""
        found = re.fullmatch(r"cpu|cuda(?::(0|[1-9]\d?))?", "cuda" if name is None else str(name))
        if not found:
            raise MnmtError(
                f"--device: '{name}' is not cpu, cuda or a numbered GPU such as cuda:1."
            )
        if found[0] == "cpu" or (name is None and for_export and not _may_have_gpu()):
            return CPU
        import torch

        if name is None:
            return cls("cuda") if torch.cuda.is_available() else CPU
        device, gpus = cls("cuda", int(found[1]) if found[1] else None), torch.cuda.device_count()
        if (device.number or 0) >= gpus:
            raise MnmtError(f"--device {name}: torch finds {gpus} GPUs here. Use --device cpu.")
        return device

    @property
    def memory(self) -> int:
        """All of it, in bytes."""
        if self == CPU:
            return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        import torch

        return torch.cuda.get_device_properties(str(self)).total_memory

    @property
    def lacks_bfloat16(self) -> bool:
        if self == CPU:
            return False
        import torch

        return torch.cuda.get_device_capability(str(self)) < _FIRST_GPU_WITH_BFLOAT16


CPU = Device("cpu")


def _may_have_gpu() -> bool:
    import ctranslate2

    return "torch" in sys.modules or ctranslate2.get_cuda_device_count() > 0


@contextmanager
def lending_threads() -> Iterator[int]:
    """How many to decode with. CTranslate2 shares OpenMP with torch, and resets torch's count."""
    if torch := sys.modules.get("torch"):
        threads = torch.get_num_threads()
        try:
            yield threads
        finally:
            torch.set_num_threads(threads)
    elif (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(given):
        yield int(given)
    else:
        yield len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def use_device(device: Device) -> None:
    """Call before computing. A forked process has its parent's memory but none of its threads."""
    process, torch = os.getpid(), sys.modules.get("torch")
    if _first_users.setdefault("cpu", process) != process and torch:
        torch.set_num_threads(1)  # With more, OpenMP would wait for its parent's threads.
    if device.type == "cuda" and (
        _first_users.setdefault("cuda", process) != process
        or (torch and torch.cuda._is_in_bad_fork())
    ):
        raise MnmtError(
            "This process was forked from one that had used the GPU, so CUDA cannot run in it. "
            'Start workers with multiprocessing.get_context("spawn"), or load with device="cpu".'
        )


def spare_in_children(threaded: object) -> None:
    """A forked process must never free this: CTranslate2 would wait for threads that are gone."""
    _threaded.add(threaded)


def _spare() -> None:
    for threaded in _threaded:
        # A reference in a list would not do: Python clears those as it exits.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(threaded))


os.register_at_fork(after_in_child=_spare)
