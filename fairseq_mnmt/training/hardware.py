"""Suiting training to the machine: its precision, its allocator and its memory."""

import ctypes
import mmap
import os
import platform
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields

import torch

from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.bank import SHARED, split_key
from fairseq_mnmt.models.network import Network

PRECISIONS = ("auto", "float32", "bfloat16")
# Compiling takes minutes. These are estimates of the shortest run that wins them back.
_COMPILED_UPDATES, _COMPILED_SECONDS = 10_000, 900
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_HUGE_PAGE_HEAP = 2**30  # bytes of address space, which cost nothing until they are used


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 in hardware."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(precision: str, device: torch.device) -> AbstractContextManager[object]:
    """Weights, gradients and optimizer state stay in float32 at any precision."""
    enabled = _is_halved(precision, device)
    return torch.autocast(device.type, torch.bfloat16) if enabled else nullcontext()


def sent_as(precision: str, device: torch.device) -> torch.dtype:
    """For gradients between workers. A CPU would spend on casts what it saves on traffic."""
    is_halved = device.type == "cuda" and _is_halved(precision, device)
    return torch.bfloat16 if is_halved else torch.float32


def _is_halved(precision: str, device: torch.device) -> bool:
    check_choice("--precision", precision, PRECISIONS)
    return has_bfloat16(device) if precision == "auto" else precision == "bfloat16"


def compiles(choice: str, device: torch.device, max_update: int, seconds: float) -> bool:
    """A CPU spends its time in products, which a compiler does not make any faster."""
    check_choice("--compile", choice, ("auto", "always", "never"))
    is_short = 0 < max_update < _COMPILED_UPDATES or seconds < _COMPILED_SECONDS
    return device.type == "cuda" and (choice == "always" or (choice == "auto" and not is_short))


def tune_allocator(device: torch.device) -> None:
    """By default glibc returns each large tensor to the kernel, and every step faults it back."""
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        # Many kernels give huge pages only on request. So grow the heap, and mark the new part.
        libc.malloc.restype = ctypes.c_void_p
        if block := libc.malloc(ctypes.c_size_t(_HUGE_PAGE_HEAP)):
            page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
            libc.madvise(page, ctypes.c_size_t(_HUGE_PAGE_HEAP), mmap.MADV_HUGEPAGE)
            libc.free(ctypes.c_void_p(block))


def check_fits(build: Callable[[], Network], device: torch.device) -> None:
    """The bound is one that any run needs. Optimizer state and activations come on top of it."""
    try:
        with torch.device("meta"), torch.random.fork_rng(devices=[]):
            network = build()
    except RuntimeError:  # A plugin's scheme may read values as it builds, and these have none.
        return
    weights = sum(x.nbytes for x in network.parameters())
    always_trained = (x for name, x in network.named_parameters() if split_key(name)[1] == SHARED)
    needed = weights + sum(x.nbytes for x in always_trained if x.requires_grad)
    if needed > (available := memory_of(device)):
        count = sum(x.numel() for x in network.parameters())
        options = network.options
        changed = (x.name for x in fields(options) if getattr(options, x.name) != x.default)
        given = [spell(x) for x in changed if type(getattr(options, x)) is int] or ["--model-size"]
        holder = "the GPU" if device.type == "cuda" else "this machine"
        raise MnmtError(
            f"This model's {count:,} parameters and their gradients need {needed / 1e9:,.1f} GB, "
            f"and {holder} has {available / 1e9:,.1f} GB. Lower {' or '.join(given)}."
        )


def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
