"""torch's autocast, on any device. torch refuses even to switch it off where there is none."""

from contextlib import AbstractContextManager, nullcontext

import torch

# oneDNN, which has a CPU's bfloat16 products, compiles one for each new shape, and that outlasts
# running it. So rows are padded to a multiple of this.
ROW_MULTIPLE = 64


def is_accelerator(device: torch.device) -> bool:
    """The meta device stands in for a GPU."""
    return device.type in ("cuda", "meta")


def is_autocasting(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, enabled=False) if is_autocasting(device) else nullcontext()


def product_dtype(weight: torch.Tensor) -> torch.dtype:
    """The precision in which to multiply by it."""
    return _autocast_dtype(weight.device) or weight.dtype


def _autocast_dtype(device: torch.device) -> torch.dtype | None:
    return torch.get_autocast_dtype(device.type) if is_autocasting(device) else None


def row_multiple(device: torch.device) -> int:
    return ROW_MULTIPLE if device.type == "cpu" and is_autocasting(device) else 1


def padded(x: torch.Tensor, multiple: int = ROW_MULTIPLE) -> torch.Tensor:
    """With rows of zeros, up to a multiple of so many."""
    spare = -len(x) % multiple
    return torch.cat([x, x.new_zeros(spare, *x.shape[1:])]) if spare else x
