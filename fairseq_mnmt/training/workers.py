"""What the workers of a job do together. Every worker must make the same calls in turn.

None of fairseq's wrappers will do. torch's DistributedDataParallel acts only around the model's
`forward`, which a pass skips. `legacy_ddp` gives an idle language a zero gradient, and momentum
then moves it.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

Value = TypeVar("Value")


@dataclass(frozen=True)
class Workers:
    count: int = 1
    rank: int = 0
    device_group: Any = None  # carries tensors between the devices
    host_group: Any = None  # carries Python's values, without a wait for any device
    bucket_bytes: int = 0

    def gather(self, value: Value) -> list[Value]:
        """Each worker's value. It returns when all have come this far."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value, self.host_group)
        return values

    def gather_on_device(self, rows: Tensor) -> Tensor:
        """Each worker's rows, one below the other."""
        if self.count == 1:
            return rows
        parts = [torch.empty_like(rows) for _ in range(self.count)]
        distributed.all_gather(parts, rows, self.device_group)
        return torch.cat(parts)

    def copy_from_first(self, parameters: Sequence[Tensor]) -> None:
        """One seed does not give the same random weights on every kind of processor."""
        for parameter in parameters if self.count > 1 else ():
            distributed.broadcast(parameter.detach(), 0, self.device_group)


ALONE = Workers()


class GradientSum:
    """Around an update's last backward pass, which is that of `loss`: sums over the workers.

    A bucket of gradients is sent as soon as it and those before it are complete, while the pass
    goes on. A parameter that no worker has used keeps `grad = None`, and costs no traffic.
    """

    def __init__(
        self, workers: Workers, parameters: Sequence[Tensor], loss: Tensor, dtype: torch.dtype
    ) -> None:
        self._group, self._dtype = workers.device_group, dtype
        self._awaited = _leaves(loss)
        own = bytes(p.grad is not None or p in self._awaited for p in parameters)
        used = compress(parameters, map(any, zip(*workers.gather(own), strict=True)))
        self._buckets = deque(_buckets(list(used), workers.bucket_bytes))
        self._sent: list[tuple[Any, Tensor, Tensor]] = []

    def __enter__(self) -> None:
        self._hooks = [p.register_post_accumulate_grad_hook(self._arrive) for p in self._awaited]
        self._send_complete()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        for hook in self._hooks:
            hook.remove()
        if error is None:
            self._awaited.clear()
            self._send_complete()
            for sending, sent, flat in self._sent:
                sending.wait()  # On a GPU, only its stream waits.
                if sent is not flat:
                    flat.copy_(sent)

    def _arrive(self, parameter: Tensor) -> None:
        self._awaited.discard(parameter)
        self._send_complete()

    def _send_complete(self) -> None:
        while self._buckets and self._awaited.isdisjoint(self._buckets[0]):
            bucket = self._buckets.popleft()
            grads = [torch.zeros_like(p) if p.grad is None else p.grad for p in bucket]
            flat = torch.cat([grad.flatten() for grad in grads])
            parts = flat.split([p.numel() for p in bucket])
            for parameter, part in zip(bucket, parts, strict=True):
                parameter.grad = part.view_as(parameter)
            sent = flat.to(self._dtype)
            sending = distributed.all_reduce(sent, group=self._group, async_op=True)
            self._sent.append((sending, sent, flat))


def _leaves(loss: Tensor) -> set[Tensor]:
    """The parameters that its backward pass will reach."""
    seen, waiting = set(), [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [following for following, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


def _buckets(tensors: Sequence[Tensor], least_bytes: int) -> Iterator[list[Tensor]]:
    bucket, size = [], 0
    for tensor in tensors:
        bucket.append(tensor)
        size += tensor.nbytes
        if size >= least_bytes:
            yield bucket
            bucket, size = [], 0
    if bucket:
        yield bucket
