"""Float32 products for training on an AMD CPU with AVX-512.

torch gives them to MKL, which does not use those instructions there. oneDNN, which torch also has,
does, and is twice as fast. With AVX2 alone the two are level.
"""

from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.models.precision import padded, product_dtype

_LEAST_WIDTH = 128  # Smaller products do not repay the padding.


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """`F.linear`, by the quicker library."""
    is_quicker = torch.is_grad_enabled() and x.dim() == 2 and suits_onednn(weight)
    return _Linear.apply(x, weight, bias) if is_quicker else F.linear(x, weight, bias)


def suits_onednn(weight: Tensor) -> bool:
    is_float32 = weight.is_cpu and product_dtype(weight) == torch.float32
    return is_float32 and min(weight.shape) >= _LEAST_WIDTH and is_mkl_slow()


def by_onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear` without a gradient. A transposed `x` is copied, so the smaller goes first."""
    if bias is None and not x.is_contiguous() and len(weight) < len(x):
        return by_onednn(weight, x).T
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


@cache
def is_mkl_slow() -> bool:
    info = Path("/proc/cpuinfo")
    is_amd = info.exists() and "AuthenticAMD" in info.read_text()
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_amd and has_avx512 and torch.backends.mkldnn.is_available()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        # A slice would be a view, which an activation may not change in place.
        return by_onednn(padded(x), weight, bias).resize_(len(x), len(weight))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), rows = ctx.saved_tensors, padded(grad)
        for_x, for_weight, for_bias = ctx.needs_input_grad
        return (
            by_onednn(rows, weight.T)[: len(grad)] if for_x else None,
            by_onednn(rows.T, padded(x).T) if for_weight else None,
            grad.sum(dim=0) if for_bias else None,
        )
