"""`torch.compile` for the layers of a training pass, which then take a few fused kernels each."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

# In a pass of fewer rows times width, launching the kernels outlasts them. A CUDA graph launches
# all at once, but holds its memory for good.
_GRAPHED = 2**22


class Compiler:
    def __init__(self) -> None:
        self._has_failed = False

    def __call__(self, layers: Callable[..., Tensor], x: Tensor, *more: Any) -> Tensor:
        """`layers(x, *more)`. One compilation serves all numbers of rows and of sentences."""
        from torch._dynamo.exc import TorchDynamoException  # Its import takes a second.

        if not self._has_failed:
            try:
                graphed = x.is_cuda and x.numel() <= _GRAPHED
                return _compiled(layers.__func__, graphed)(layers.__self__, x, *more)  # type: ignore[attr-defined]
            except TorchDynamoException as error:
                self._has_failed = True
                reason = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0]
                logger.info("training without torch.compile, which does not work here: %s", reason)
        return layers(x, *more)

    @staticmethod
    def vary(x: Tensor | None, dimension: int = 0) -> None:
        """Say that this size will change."""
        if x is not None:
            torch._dynamo.maybe_mark_dynamic(x, dimension % x.dim())


@cache
def _compiled(function: Callable[..., Tensor], graphed: bool) -> Callable[..., Tensor]:
    return torch.compile(function, mode="reduce-overhead" if graphed else None)
