"""Muon (Jordan et al. 2024) for hidden matrices, and AdamW for everything else."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from fairseq_mnmt.models.bank import is_embedding, is_hidden_matrix
from fairseq_mnmt.training.hardware import has_bfloat16

# Each step maps a singular value s to a·s + b·s³ + c·s⁵, the quintic that comes closest to 1 on
# what the step before left. Together they bring all of [0.006, 1] within 0.06 of 1.
_NEWTON_SCHULZ = [
    (8.1775, -23.5611, 17.0947),
    (3.8415, -2.8404, 0.5414),
    (3.0435, -2.2601, 0.4768),
    (2.1113, -1.4843, 0.3937),
]
# The root mean square of a typical Adam step. Matching it lets one learning rate serve both.
_ADAM_STEP_SIZE = 0.2
# Below this a norm's squares underflow, and it is no bound. The momentum of a layer whose units
# have all fallen silent gets there, and its steps then fade out.
_LEAST_BOUND = 1e-16


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of (count, rows, columns) matrices near 1, for rows ≤ columns.

    The iteration runs on the small Gram matrix, so only two products involve the long side.
    """
    gram = matrices @ matrices.mT
    # The Gram matrix's Frobenius norm bounds its largest eigenvalue.
    bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp_min(_LEAST_BOUND)
    gram /= bound
    total = None
    for index, (a, b, c) in enumerate(_NEWTON_SCHULZ, start=1):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        total = factor if total is None else factor @ total
        if index < len(_NEWTON_SCHULZ):
            gram = factor @ gram @ factor
    return (total * bound.rsqrt()) @ matrices


def orthogonalise_in_bfloat16(matrices: Tensor) -> Tensor:
    """The same steps, on the matrices themselves.

    That takes more products, but a Gram matrix that is carried along in so few bits gets negative
    eigenvalues, which each step multiplies.
    """
    norm = torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(_LEAST_BOUND)
    x = (matrices / norm).bfloat16()
    for index, (a, b, c) in enumerate(_NEWTON_SCHULZ):
        gram = x @ x.mT
        if index == 0:
            bound = torch.linalg.matrix_norm(gram, keepdim=True).clamp_min(_LEAST_BOUND)
            x, gram = x * bound.rsqrt(), gram / bound
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.to(matrices.dtype)


class Muon(torch.optim.Optimizer):
    """A parameter with no gradient is left exactly as it is, and so is its state."""

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float,
        momentum: float,
        betas: tuple[float, float],
        weight_decay: float,
        embedding_lr_factor: float = 1.0,
    ) -> None:
        self._embedding_lr_factor = embedding_lr_factor
        settings = {"lr": lr, "momentum": momentum, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            used = [parameter for parameter in group["params"] if parameter.grad is not None]
            self._step([p for p in used if not is_embedding(p)], group)
            rate = group["lr"] * self._embedding_lr_factor
            self._step([p for p in used if is_embedding(p)], group | {"lr": rate})

    def _step(self, parameters: list[Tensor], group: dict[str, Any]) -> None:
        if decayed := [p for p in parameters if p.dim() > 1 and group["weight_decay"]]:
            torch._foreach_mul_(decayed, 1 - group["lr"] * group["weight_decay"])
        by_shape: dict[tuple[int, ...], list[Tensor]] = {}
        for parameter in filter(is_hidden_matrix, parameters):
            by_shape.setdefault(parameter.shape, []).append(parameter)
        for matrices in by_shape.values():
            self._muon(matrices, group)
        self._adam([p for p in parameters if not is_hidden_matrix(p)], group)

    def _muon(self, parameters: list[Any], group: dict[str, Any]) -> None:
        """Step matrices that have one shape as one batch."""
        grads = [parameter.grad for parameter in parameters]
        averages = self._state(parameters, "average", torch.zeros_like)
        torch._foreach_lerp_(averages, grads, 1 - group["momentum"])
        nesterov = torch._foreach_lerp(grads, averages, group["momentum"])
        is_tall = nesterov[0].size(0) > nesterov[0].size(1)
        matrices = torch.stack(nesterov).mT if is_tall else torch.stack(nesterov)
        in_bfloat16 = not matrices.is_cpu and has_bfloat16(matrices.device)
        steps = (orthogonalise_in_bfloat16 if in_bfloat16 else orthogonalise)(matrices)
        size = group["lr"] * _ADAM_STEP_SIZE * steps.size(2) ** 0.5
        # Only with like strides do all take one kernel.
        steps = (steps.mT if is_tall else steps).contiguous()
        torch._foreach_add_(parameters, steps.unbind(), alpha=-size)

    def _adam(self, parameters: list[Any], group: dict[str, Any]) -> None:
        adam(
            parameters,
            [parameter.grad for parameter in parameters],
            self._state(parameters, "average", torch.zeros_like),
            self._state(parameters, "square_average", torch.zeros_like),
            [],
            self._state(parameters, "steps", lambda p: p.new_zeros(())),
            fused=True,
            amsgrad=False,
            beta1=group["betas"][0],
            beta2=group["betas"][1],
            lr=group["lr"],
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _state(
        self, parameters: list[Tensor], name: str, first: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = first(parameter)
        return [self.state[parameter][name] for parameter in parameters]
