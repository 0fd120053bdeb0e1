"""The output projection and the label-smoothed loss as one operation.

Logits are by far the largest tensor of a training step. Here they exist for some rows at a time,
and their gradient is taken at once, so the backward pass needs none of them.
"""

from typing import Any

import torch
from torch import Tensor

from fairseq_mnmt.data.vocabulary import PAD, UNK
from fairseq_mnmt.models.plain import PlainModel

_CPU_LOGITS, _GPU_LOGITS = 2**23, 2**26  # at a time


def cross_entropy(
    model: PlainModel, features: Tensor, target: Tensor, smoothing: float
) -> tuple[Tensor, Tensor]:
    """The smoothed and the plain loss in nats, each summed over all of `target` but padding."""
    real = (target != PAD).flatten().nonzero().flatten()
    features = features.flatten(0, 1).index_select(0, real)
    labels = target.flatten()[real]
    if model.output_ids is not None:
        # A piece that the language's softmax lacks counts as unknown.
        place = torch.full((len(model.target_embedding),), UNK, device=labels.device)
        place[model.output_ids] = torch.arange(len(model.output_ids), device=labels.device)
        labels = place[labels]
    return _ProjectedLoss.apply(features, model.output_projection, labels, smoothing)


class _ProjectedLoss(torch.autograd.Function):
    """As in fairseq, the label gets 1 - smoothing and the other pieces share the rest."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, projection: Tensor, labels: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        pieces = len(projection)
        floor = smoothing / (pieces - 1)  # what every piece gets
        peak = 1 - smoothing - floor  # what the label gets on top
        for_features, for_projection = ctx.needs_input_grad[:2]
        features_grad = torch.empty_like(features) if for_features else None
        projection_grad = torch.zeros_like(projection) if for_projection else None

        nll = projection.new_zeros(())
        rows = max((_GPU_LOGITS if features.is_cuda else _CPU_LOGITS) // pieces, 128)
        for start in range(0, len(features), rows):
            chunk, label = features[start : start + rows], labels[start : start + rows, None]
            probabilities = (chunk @ projection.T).softmax(dim=1, dtype=projection.dtype)
            of_label = probabilities.gather(1, label)
            nll -= of_label.clamp_min(torch.finfo(nll.dtype).tiny).log().sum()
            logits_grad = probabilities.scatter_(1, label, of_label - peak)
            if features_grad is not None:
                features_grad[start : start + rows] = logits_grad @ projection
            if projection_grad is not None:
                _add_product(projection_grad, logits_grad.T, chunk)

        # The floor's part is linear in the logits, so it needs no pass over them.
        mean_row = projection.mean(dim=0)
        margin = (features * (projection[labels] - mean_row)).sum()
        if features_grad is not None:
            features_grad -= floor * pieces * mean_row
        if projection_grad is not None:
            projection_grad -= floor * features.sum(dim=0, dtype=projection.dtype)
        ctx.save_for_backward(features_grad, projection_grad)
        ctx.mark_non_differentiable(nll)
        return nll + floor * pieces * margin, nll

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        grads = [None if grad is None else grad * scale for grad in ctx.saved_tensors]
        return *grads, None, None


def _add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if torch.is_autocast_enabled(total.device.type):  # It does not reach operations in place.
        total += left @ right
    else:
        total.addmm_(left, right)
