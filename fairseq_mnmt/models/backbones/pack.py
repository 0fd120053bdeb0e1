"""Several mini-batches as one matrix of rows, so that a weight which they share is applied once.

Each keeps its own length, its own weights and its own dropout. So it gets the result that it would
get alone.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Generator, Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

Item = TypeVar("Item")

_LEVELS = 2**16


class Member(NamedTuple):
    """What a mini-batch brings to a backbone, besides its text."""

    weights: Mapping[str, Tensor]
    random: torch.Generator | None = None  # for dropout, which applies only if there is one


class Stretch(NamedTuple):
    """Neighbours in a pack that use the same tensors."""

    weights: list[Tensor]
    shapes: list[tuple[int, int]]  # each (sentences, length)

    @property
    def rows(self) -> int:
        return sum(sentences * length for sentences, length in self.shapes)


class Pack:
    """The layout of (sentences, length, ...) `parts` in one stack, the encoder or the decoder.

    Spare rows at the end bring their number to a `multiple`. They are finite, and get no gradient.
    """

    def __init__(
        self, members: Sequence[Member], side: str, parts: Sequence[Tensor], multiple: int = 1
    ) -> None:
        self.randoms = [member.random for member in members]
        self._order = _like_weights_adjacent(members, side)
        self._members = self.in_order(members)
        self.shapes = [(part.size(0), part.size(1)) for part in self.in_order(parts)]
        self._rows = [sentences * length for sentences, length in self.shapes]
        self._spare = -sum(self._rows) % multiple

    def in_order(self, items: Sequence[Item]) -> list[Item]:
        """Something of each member, in the order of their rows."""
        return [items[index] for index in self._order]

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        """A (sentences, length, width) tensor for each member, to (rows, width)."""
        rows = [part.flatten(0, 1) for part in self.in_order(parts)]
        if self._spare:
            rows.append(rows[0].new_zeros(self._spare, rows[0].size(1)))
        return concatenate(rows)

    def split(self, x: Tensor) -> list[Tensor]:
        """The reverse of `join`."""
        parts = [x] * len(self._order)
        pieces = cut(x, [*self._rows, self._spare] if self._spare else self._rows)
        for index, rows, shape in zip(self._order, pieces, self.shapes, strict=False):
            parts[index] = rows.view(*shape, -1)
        return parts

    def apply(
        self, function: Callable[[Tensor, Stretch], Tensor], x: Tensor, *names: str
    ) -> Tensor:
        """Call `function` on the rows of each stretch of members that share the named weights."""
        own = [[member.weights[name] for name in names] for member in self._members]
        stretches = []
        for _, group in groupby(range(len(own)), lambda place: list(map(id, own[place]))):
            places = list(group)
            stretches.append(Stretch(own[places[0]], [self.shapes[place] for place in places]))
        sizes = [stretch.rows for stretch in stretches]
        return concatenate(list(map(function, cut(x, self._with_spare(sizes)), stretches)))

    def linear(self, name: str, x: Tensor) -> Tensor:
        return self.apply(_linear, x, f"{name}_weight", f"{name}_bias")

    def norm(self, name: str, x: Tensor) -> Tensor:
        return self.apply(_norm, x, f"{name}_weight", f"{name}_bias")

    def dropout(self, x: Tensor, rate: float, residual: Tensor | None = None) -> Tensor:
        """`residual + dropout(x)`."""
        randoms = [member.random for member in self._members]
        return dropout(x, rate, randoms, self._with_spare(self._rows), residual)

    def _with_spare(self, sizes: list[int]) -> list[int]:
        return [*sizes[:-1], sizes[-1] + self._spare]


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, which would copy a lone part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts))


def cut(x: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    """`x.split`, which would copy a lone part's gradient."""
    return [x] if len(sizes) == 1 else x.split_with_sizes(sizes)


def _linear(x: Tensor, stretch: Stretch) -> Tensor:
    return F.linear(x, *stretch.weights)


def _norm(x: Tensor, stretch: Stretch) -> Tensor:
    gain, bias = stretch.weights
    return F.layer_norm(x, gain.shape, gain, bias)


def _like_weights_adjacent(members: Sequence[Member], side: str) -> list[int]:
    """An order of the members. If it went by addresses, no two runs would round alike."""
    if len(members) == 1:
        return [0]
    names = [name for name in members[0].weights if name.startswith(side)]
    identities = [[id(member.weights[name]) for name in names] for member in members]
    return sorted(range(len(members)), key=lambda index: identities.index(identities[index]))


def dropout(
    x: Tensor,
    rate: float,
    randoms: Sequence[Generator | None],
    sizes: list[int],
    residual: Tensor | None = None,
) -> Tensor:
    """`residual + F.dropout(x, rate)`, where `sizes[i]` rows of `x` follow `randoms[i]`."""
    if not rate or randoms[0] is None:
        return x if residual is None else residual + x
    make_mask = _host_mask if x.device.type == "cpu" else _device_mask
    mask = make_mask(x, rate, randoms, sizes)
    return x * mask if residual is None else torch.addcmul(residual, x, mask)


def recomputed(
    function: Callable[[Tensor], Tensor], x: Tensor, randoms: Sequence[Generator | None]
) -> Tensor:
    """`function(x)`, which keeps nothing for the backward pass, and there drops the same again."""
    before = {random: random.get_state() for random in randoms if random}

    @contextmanager
    def rewound() -> Iterator[None]:
        now = {random: random.get_state() for random in before}
        try:
            _set_states(before)
            yield
        finally:
            _set_states(now)

    return checkpoint(
        function,
        x,
        use_reentrant=False,
        preserve_rng_state=False,
        context_fn=lambda: (nullcontext(), rewound()),
    )


def _set_states(states: Mapping[Generator, Tensor]) -> None:
    for random, state in states.items():
        random.set_state(state)


def seed_device(random: Generator | None, device: torch.device) -> None:
    """Have the next kernel's random numbers follow `random`. It does not wait for the device."""
    seed = _next_seed(random)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def _next_seed(random: Generator | None) -> int:
    return int(torch.randint(2**62, (), generator=random))


def _host_mask(
    x: Tensor, rate: float, randoms: Sequence[Generator | None], sizes: list[int]
) -> Tensor:
    """torch draws 64 slow bits for each element, on one thread. 16 fast ones are enough."""
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    mask = torch.empty(x.shape, dtype=torch.float32)
    for random, rows in zip(randoms, mask.split_with_sizes(sizes), strict=True):
        part = rows.numpy().ravel()
        levels = np.random.SFC64(_next_seed(random)).random_raw(-(-part.size // 4))
        is_kept = levels.view(np.uint16)[: part.size] >= dropped
        np.multiply(is_kept, np.float32(_LEVELS / (_LEVELS - dropped)), out=part)
    return mask.to(x.dtype)


def _device_mask(
    x: Tensor, rate: float, randoms: Sequence[Generator | None], sizes: list[int]
) -> Tensor:
    mask = x.new_empty(x.shape)
    for random, rows in zip(randoms, mask.split_with_sizes(sizes), strict=True):
        seed_device(random, x.device)
        rows.bernoulli_(1 - rate)
    return mask.div_(1 - rate)
