"""Which engine decodes, in which precision, on which device."""

import logging
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import ctranslate2

from fairseq_mnmt.decoding.devices import CPU, Device, use_device
from fairseq_mnmt.decoding.options import AUTO, BFLOAT16, CTRANSLATE2, FLOAT32, TORCH, EngineOptions
from fairseq_mnmt.errors import MnmtError

logger = logging.getLogger(__name__)

_OUT_OF_MEMORY = re.compile(r"out of memory|allocate\w* memory|ALLOC_FAILED|MemoryError")
_GET_CUBLAS = (
    " To give CTranslate2 its cuBLAS, run `pip install nvidia-cublas-cu12` and add "
    "site-packages/nvidia/cublas/lib to LD_LIBRARY_PATH."
)
# In a process of its own, since a CUDA error while one of CTranslate2's threads starts or ends
# aborts the process, and some faults spoil the GPU context that torch would go on with.
_TRANSLATE = """
import sys
import torch  # It may bring the cuBLAS that CTranslate2 will find.
import ctranslate2

folder, device, index, compute_type = sys.argv[1:]
model = ctranslate2.Translator(folder, device, device_index=int(index), compute_type=compute_type)
model.translate_batch([["a"], ["a", "a"]], beam_size=2, max_decoding_length=2)
del model
"""


@dataclass(frozen=True)
class Engine:
    kind: str
    int8: bool
    precision: str
    device: Device
    device_is_named: bool
    kind_is_named: bool  # or follows from --int8
    memory_limit: int  # in megabytes, for the directions that stay loaded

    @classmethod
    def of(cls, options: EngineOptions, for_export: bool = False) -> "Engine":
        """What a user asked for. The kind may still be `auto`."""
        kind, int8, precision = options.engine, options.int8, options.precision
        if int8 and kind == TORCH:
            raise MnmtError("--int8 needs CTranslate2. Leave out --engine torch.")
        use_device(device := Device.parse(options.device, for_export))
        if precision == BFLOAT16 and device.lacks_bfloat16:
            raise MnmtError(f"The GPU {device} has no bfloat16. Use --precision float16.")
        named = options.device is not None, kind != AUTO or int8
        return cls(kind, int8, precision, device, *named, options.memory_limit)

    def settle(self, obstacle: str | None) -> "Engine":
        """Choose what runs, and change nothing that the user named.

        `obstacle` is what keeps the model from CTranslate2, if anything.
        """
        if self.kind == TORCH:
            return self
        if self.int8 or self.kind == CTRANSLATE2:
            if obstacle:
                flag = "--int8" if self.int8 else "--engine ctranslate2"
                raise MnmtError(f"CTranslate2 cannot run {obstacle}. Leave out {flag}.")
            return replace(self, kind=CTRANSLATE2)._where_it_runs()
        if obstacle:
            reason = f"cannot run {obstacle}"
        elif self.precision != FLOAT32:
            reason = f"would add up a beam's scores in {self.precision}"
        elif not (reason := self._fault()):
            return replace(self, kind=CTRANSLATE2)
        logger.info("decoding with torch, since CTranslate2 %s", reason)
        return replace(self, kind=TORCH)

    def _where_it_runs(self) -> "Engine":
        """For what only CTranslate2 can do."""
        if not (fault := self._fault()):
            return self
        on_cpu = replace(self, device=CPU)
        if not self.device_is_named and not on_cpu._fault():
            logger.info("decoding on the CPU, since CTranslate2 %s", fault)
            return on_cpu
        flags = ["--device cpu"] * (self.device != CPU and self.device_is_named)
        flags += ["--precision float32"] * (self.precision != FLOAT32)
        instead = f"{' '.join(flags)}, or " if flags else ""
        raise MnmtError(
            f"CTranslate2 {fault}. Use {instead}a checkpoint with --engine torch."
            + (_GET_CUBLAS if "libcublas.so.12" in fault else "")
        )

    def _fault(self) -> str:
        cause = ctranslate2_fault(self.device, self.compute_type)
        return f"cannot run on {self.device} ({cause})" if cause else ""

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """Give one line for a lack of memory or a fault of the device."""
        try:
            yield
        except (MemoryError, RuntimeError) as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
            if _OUT_OF_MEMORY.search(cause):
                advice = "Free some memory, lower --beam, or use another device."
            elif self.kind == CTRANSLATE2:
                advice = "Try a checkpoint with --engine torch."
            elif "CUDA" in cause:
                advice = "Run `mnmt doctor`, or use the CPU."
            else:
                raise
            raise MnmtError(f"{self.name} failed on {self.device} ({cause}). {advice}") from error

    @property
    def name(self) -> str:
        return f"{self.kind}-int8" if self.int8 else self.kind

    @property
    def compute_type(self) -> str:
        """CTranslate2's name for the precision."""
        return f"int8_{self.precision}" if self.int8 else self.precision


@cache
def ctranslate2_fault(device: Device, compute_type: str) -> str | None:
    """Why it cannot compute in this type there, or None if it can."""
    if device.type != "cpu":
        return try_translating(device, compute_type)
    is_supported = compute_type in ctranslate2.get_supported_compute_types("cpu")
    return None if is_supported else f"it has no {compute_type} there"


def try_translating(device: Device, compute_type: str) -> str | None:
    """The last line of the error that a tiny model meets, if any.

    On a GPU, only a translation can tell. CTranslate2's build may lack CUDA or kernels for this
    GPU, and it loads cuBLAS only at its first product.
    """
    from fairseq_mnmt.decoding.conversion import write_sample  # This imports torch.

    with tempfile.TemporaryDirectory(prefix="mnmt-") as folder:
        write_sample(Path(folder))
        arguments = [folder, device.type, str(device.number or 0), compute_type]
        done = subprocess.run(
            [sys.executable, "-P", "-c", _TRANSLATE, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode == 0:
        return None
    error = done.stderr.strip().rpartition("\n")[2].strip().rstrip(".")
    return error or f"it crashed with status {done.returncode}"
