"""`mnmt_cpg`: contextual parameter generation (Platanios et al. 2018).

A group of weights is `b + W·P·l` for a language vector `l`: the source's in the encoder, the
target's in the decoder. A group is one part of one layer. `P` exists only with controlled sharing.

In the pure form there is no `b`, and the first column of `W` does its work: every language starts
with a 1 in the matching place. That column is stored as ordinary weights, like `b`, so both forms
start as a plain model does and Muon can train them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Optional

import torch
from torch import Tensor

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.options import ModelOptions, count_flag
from fairseq_mnmt.models.precision import without_autocast
from fairseq_mnmt.models.schemes.base import VECTOR, Scheme
from fairseq_mnmt.models.slots import Slot, select


@dataclass
class GeneratorOptions(ModelOptions):
    language_dim: int = count_flag("M, the size of a language vector", default=8)
    generator_rank: Optional[int] = flag(None, "M', for controlled sharing; at most M")
    pure_generator: bool = flag(False, "generate W·l, with no shared term")
    generated: str = flag("all", "parts to generate, as in attention,decoder.ffn:1-2")
    generator_gain: float = flag(
        0.2, "W is stored divided by this, which sets its step size under any optimizer"
    )


class Generator(Scheme, archs=["mnmt_cpg"]):
    Options = GeneratorOptions
    options: GeneratorOptions

    def build(self) -> None:
        size, rank = self.options.language_dim, self.options.generator_rank
        if rank is not None and not 1 <= rank <= size:
            raise MnmtError(f"--generator-rank must be from 1 to --language-dim ({size}).")
        self.groups: dict[str, list[Slot]] = {}
        sides = ["encoder", "decoder"]
        for slot in select(self.slots, self.options.generated, "--generated", sides):
            self.groups.setdefault(slot.group, []).append(slot)
        if not any(group.startswith("decoder") for group in self.groups):
            raise MnmtError("--generated needs a decoder part, or nothing selects the language.")

        super().build()
        self.fixed = int(self.options.pure_generator)  # columns of W that are ordinary weights
        for language, vector in zip(self.languages, self._first_vectors(), strict=True):
            self.bank.add(VECTOR, vector, language)
        for group, slots in self.groups.items():
            elements = sum(math.prod(slot.shape) for slot in slots)
            self.bank.add(f"{group}/generator", torch.zeros((rank or size) - self.fixed, elements))
            if rank is not None:
                self.bank.add(f"{group}/projection", self._first_projection(rank))

    def weights(self, direction: Direction) -> dict[str, Tensor]:
        return self._weights([direction])[0]

    def weights_together(self, directions: Sequence[Direction]) -> list[dict[str, Tensor]]:
        if type(self).weights is not Generator.weights:  # A subclass has more to say.
            return super().weights_together(directions)
        return self._weights(directions)

    def _weights(self, directions: Sequence[Direction]) -> list[dict[str, Tensor]]:
        ordinary, sides = super().weights(directions[0]), zip(*directions, strict=True)
        encoders, decoders = map(self._generate, ("encoder", "decoder"), sides)
        return [ordinary | encoders[source] | decoders[target] for source, target in directions]

    def _generate(self, side: str, languages: Sequence[str]) -> dict[str, dict[str, Tensor]]:
        """Each language's weights, in one pass over the generators."""
        generated: dict[str, dict[str, Tensor]] = {language: {} for language in languages}
        if not (groups := [group for group in self.groups if group.startswith(side)]):
            return generated
        codes = torch.stack([self.bank.get(VECTOR, language) for language in generated])
        if self.options.generator_rank is not None:
            with without_autocast(codes.device):
                codes = codes @ torch.stack([self.bank.get(f"{x}/projection") for x in groups]).mT
        codes = codes.expand(len(groups), -1, -1)
        free = codes[..., self.fixed :] * self._gain
        for number, (group, *both) in enumerate(zip(groups, free, free.detach().mT, strict=True)):
            bases = {slot.name: self.bank.get(slot.name) for slot in self.groups[group]}
            made = iter(
                _Generate.apply(*both, self.bank.get(f"{group}/generator"), *bases.values())
            )
            for name, base in bases.items():
                for place, own in enumerate(generated.values()):
                    own[name] = next(made)
                    if self.fixed:
                        own[name] = own[name] + (codes[number, place, 0] - 1) * base
        return generated

    def vectors(self) -> dict[str, Tensor]:
        return self.own_vectors()

    @property
    def _gain(self) -> float:
        """Adam moves all of a weight's coefficients at once, so the gain falls with their count."""
        coefficients = self.options.generator_rank or self.options.language_dim
        return self.options.generator_gain / coefficients

    def _first_vectors(self) -> Tensor:
        """As far apart as their size allows, with elements near 1 in magnitude."""
        free = _orthogonal(len(self.languages), self.options.language_dim - self.fixed)
        free = torch.nn.functional.normalize(free, dim=1) * free.size(1) ** 0.5
        return torch.cat([torch.ones(len(free), self.fixed), free], dim=1)

    def _first_projection(self, rank: int) -> Tensor:
        free = _orthogonal(rank - self.fixed, self.options.language_dim - self.fixed)
        return torch.block_diag(torch.eye(self.fixed), free)


class _Generate(torch.autograd.Function):
    """Each base plus its part of each row of `codes @ rows`, at the rows' own precision.

    Autograd would take several operations for each language and base. For one code, it would also
    take the rows' gradient as a matrix product, seven times slower on a CPU than an outer one.
    """

    @staticmethod
    def forward(
        ctx: Any, codes: Tensor, transposed: Tensor, rows: Tensor, *bases: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.shapes = [base.shape for base in bases]
        ctx.save_for_backward(transposed, rows)
        with without_autocast(rows.device):
            weights = _parts(codes @ rows, ctx.shapes)
        torch._foreach_add_(weights, bases)
        return tuple(own for each in weights for own in each.unbind())

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (transposed, rows), (_, _, for_rows, *for_bases) = ctx.saved_tensors, ctx.needs_input_grad
        count, rows_grad = transposed.size(1), None
        grad = rows.new_empty(count, rows.size(1))
        for place, part in enumerate(_parts(grad, ctx.shapes)):
            torch.stack(grads[place * count : (place + 1) * count], out=part)
        if for_rows:
            rows_grad = transposed * grad if count == 1 else transposed @ grad
        bases = _parts(grad.sum(dim=0), ctx.shapes) if any(for_bases) else [None] * len(for_bases)
        return grad @ rows.T, None, rows_grad, *bases


def _parts(x: Tensor, shapes: Sequence[torch.Size]) -> list[Tensor]:
    """Views of these shapes, along its last dimension."""
    parts = x.split_with_sizes([shape.numel() for shape in shapes], dim=-1)
    return [y.unflatten(-1, s) if len(s) > 1 else y for y, s in zip(parts, shapes, strict=True)]


def _orthogonal(rows: int, columns: int) -> Tensor:
    return torch.nn.init.orthogonal_(torch.empty(rows, columns))
