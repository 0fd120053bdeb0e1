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
        ordinary = super().weights(directions[0])
        weights = [dict(ordinary) for _ in directions]
        for group in self.groups:
            is_encoder = group.startswith("encoder")
            languages = [each.source if is_encoder else each.target for each in directions]
            generated = self._generate(group, list(dict.fromkeys(languages)))
            for own, language in zip(weights, languages, strict=True):
                own |= generated[language]
        return weights

    def _generate(self, group: str, languages: Sequence[str]) -> dict[str, dict[str, Tensor]]:
        """Each language's weights, in one pass over the generator."""
        slots = self.groups[group]
        codes = torch.stack([self.bank.get(VECTOR, language) for language in languages])
        if self.options.generator_rank is not None:
            codes = codes @ self.bank.get(f"{group}/projection").T
        mixed = _Mix.apply(codes[:, self.fixed :] * self._gain, self.bank.get(f"{group}/generator"))
        generated: dict[str, dict[str, Tensor]] = {language: {} for language in languages}
        for code, row, own in zip(codes, mixed, generated.values(), strict=True):
            pieces = row.split([math.prod(slot.shape) for slot in slots])
            for slot, piece in zip(slots, pieces, strict=True):
                base = self.bank.get(slot.name)
                own[slot.name] = (base * code[0] if self.fixed else base) + piece.view(slot.shape)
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


class _Mix(torch.autograd.Function):
    """The rows of `codes @ rows`, at the rows' own precision.

    For one code, torch would take the rows' gradient as a matrix product with an inner size of 1,
    which on a CPU is seven times slower than the outer product that it is.
    """

    @staticmethod
    def forward(ctx: Any, codes: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        codes = codes.to(rows.dtype)
        ctx.save_for_backward(codes, rows)
        with without_autocast(rows.device):
            return (codes[0] @ rows,) if len(codes) == 1 else (codes @ rows).unbind()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor | None]:
        (codes, rows), for_rows = ctx.saved_tensors, ctx.needs_input_grad[1]
        if len(codes) == 1:
            return (rows @ grads[0])[None], torch.outer(codes[0], grads[0]) if for_rows else None
        grad = torch.stack(grads)
        return grad @ rows.T, codes.T @ grad if for_rows else None


def _orthogonal(rows: int, columns: int) -> Tensor:
    return torch.nn.init.orthogonal_(torch.empty(rows, columns))
