"""The loss of some mini-batches, in one pass through the model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.vocabulary import PAD, UNK
from fairseq_mnmt.models.backbones.pack import concatenate
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import encode_together, features_together, look_up
from fairseq_mnmt.models.precision import as_autocast, is_autocasting, row_multiple
from fairseq_mnmt.training.batch import Batch, Prediction
from fairseq_mnmt.training.objectives import Objectives, ReportedValues

BITS = 1 / math.log(2)  # in a nat. Like fairseq, we report losses in bits.
_CPU_LOGITS, _GPU_LOGITS = 2**20, 2**26  # at a time; on a CPU they then stay in the cache


@dataclass(frozen=True)
class Loss:
    smoothing: float
    objectives: Objectives = field(default_factory=Objectives)

    def __call__(
        self, network: Network, batches: Sequence[Batch], reported: ReportedValues | None = None
    ) -> tuple[Tensor, Tensor]:
        """What to minimise, and each batch's smoothed and plain loss as (batches, 2), in nats.

        The objectives' losses count only in training, which gives `reported` for what they log.
        """
        models = network.plains([b.direction for b in batches], [b.random for b in batches])
        memories = encode_together(models, [batch.source for batch in batches])
        features = features_together(models, [batch.target for batch in batches], memories)
        predictions = list(map(Prediction, batches, models, memories, features))

        real = [each for each in predictions if each.batch.teacher_features is None]
        terms, figures = _cross_entropies(real, self.smoothing)
        for place, each in enumerate(predictions):
            if each.batch.teacher_features is not None:
                terms.append(_distillation_loss(each))
                figures.insert(place, terms[-1].detach().expand(2))
        if reported is not None:
            terms += self.objectives.losses(network, predictions, reported)
        return torch.stack(terms).sum(), torch.stack(figures)


def _cross_entropies(
    predictions: Sequence[Prediction], smoothing: float
) -> tuple[list[Tensor], list[Tensor]]:
    """The smoothed loss as terms to add up, and each prediction's smoothed and plain loss.

    All are in nats, and summed over the targets but for padding. There is a term for each softmax.
    """
    groups: dict[tuple[int, int], list[int]] = {}
    for place, (_, model, _, _) in enumerate(predictions):
        groups.setdefault((id(model.target_embedding), id(model.output_ids)), []).append(place)
    models = [predictions[places[0]].model for places in groups.values()]
    projections = [model.target_embedding for model in models]
    if ids := [x.output_ids for x in models if x.output_ids is not None]:  # It is all or none.
        projections = look_up(projections, ids)

    terms, figures = [], dict[int, Tensor]()
    for places, projection in zip(groups.values(), projections, strict=True):
        group = [predictions[place] for place in places]
        term, by_token = _ProjectedLoss.apply(*_without_padding(group), projection, smoothing)
        terms.append(term)
        parts = by_token.split([each.batch.tokens for each in group], dim=1)
        figures |= {place: part.sum(dim=1) for place, part in zip(places, parts, strict=True)}
    return terms, [figures[place] for place in range(len(predictions))]


def _without_padding(group: Sequence[Prediction]) -> tuple[Tensor, Tensor]:
    """(tokens, width) features, and the place of each one's label in the softmax."""
    features = concatenate([each.features.flatten(0, 1) for each in group])
    labels = concatenate([each.batch.target.flatten() for each in group])
    # Told the count, torch need not wait for the device to find it.
    tokens = sum(each.batch.tokens for each in group)
    real = torch.nonzero_static(labels != PAD, size=tokens).flatten()
    features, labels, model = features.index_select(0, real), labels[real], group[0].model
    if model.output_ids is not None:
        # A piece that the language's softmax lacks counts as unknown.
        place = torch.full((len(model.target_embedding),), UNK, device=labels.device)
        place[model.output_ids] = torch.arange(len(model.output_ids), device=labels.device)
        labels = place[labels]
    return features, labels


class _ProjectedLoss(torch.autograd.Function):
    """The output projection and the loss: its sum, and (2, tokens) smoothed and plain losses.

    Logits are by far the largest tensor of a training step. Here they exist for some rows at a
    time, and their gradient is taken at once, so the backward pass needs none of them. As in
    fairseq, the label gets 1 - smoothing and the other pieces share the rest.
    """

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, labels: Tensor, projection: Tensor, smoothing: float
    ) -> tuple[Tensor, Tensor]:
        pieces, tokens, multiple = len(projection), len(features), row_multiple(features.device)
        if spare := -tokens % multiple:  # Rows of zeros add nothing to the projection's gradient.
            features, labels = F.pad(features, (0, 0, 0, spare)), F.pad(labels, (0, spare))
        floor = smoothing / (pieces - 1)  # what every piece gets
        peak = 1 - smoothing - floor  # what the label gets on top
        for_features, _, for_projection, _ = ctx.needs_input_grad
        features_grad = torch.empty_like(features) if for_features else None
        projection_grad = torch.zeros_like(projection) if for_projection else None

        of_labels, factor = [], as_autocast(projection)
        rows = max((_CPU_LOGITS if features.is_cpu else _GPU_LOGITS) // pieces, 128)
        rows -= rows % multiple
        for start in range(0, len(features), rows):
            chunk, label = features[start : start + rows], labels[start : start + rows, None]
            logits = chunk @ factor.T
            probabilities = logits.softmax(dim=1, dtype=projection.dtype)
            of_labels.append(probabilities.gather(1, label))
            logits_grad = probabilities.scatter_(1, label, of_labels[-1] - peak)
            if logits.dtype != logits_grad.dtype:  # Autocast would do so for each product.
                logits_grad = logits.copy_(logits_grad)
            if features_grad is not None:
                features_grad[start : start + rows] = logits_grad @ factor
            if projection_grad is not None and is_autocasting(chunk.device):
                projection_grad += logits_grad.T @ chunk  # Autocast does not reach `addmm_`.
            elif projection_grad is not None:
                projection_grad.addmm_(logits_grad.T, chunk)

        # The floor's part is linear in the logits, so it needs no pass over them.
        mean_row = projection.mean(dim=0)
        margin = (features * (projection[labels] - mean_row)).sum(dim=1)
        if features_grad is not None:
            features_grad = features_grad[:tokens].sub_(floor * pieces * mean_row)
        if projection_grad is not None:
            projection_grad -= floor * features.sum(dim=0, dtype=projection.dtype)
        ctx.save_for_backward(features_grad, projection_grad)
        nll = -concatenate(of_labels).flatten().clamp_min(torch.finfo(margin.dtype).tiny).log()
        # Only in a diverged model does a probability round to 0. Its loss is still at least this.
        nll = torch.maximum(nll, -margin)
        by_token = torch.stack([nll + floor * pieces * margin, nll])[:, :tokens]
        ctx.mark_non_differentiable(by_token)
        return by_token[0].sum(), by_token

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        features, projection = (None if x is None else x * scale for x in ctx.saved_tensors)
        return features, None, projection, None


def _distillation_loss(prediction: Prediction) -> Tensor:
    """The cross-entropy with a teacher's whole distribution at each position (Chen et al. 2017).

    The teacher has the same target language, and so the same output projection.
    """
    batch, model, _, features = prediction
    assert batch.teacher_features is not None
    real, projection = batch.target != PAD, model.output_projection
    taught = F.linear(batch.teacher_features[real], projection).detach()
    wanted = taught.softmax(1, projection.dtype)
    return F.cross_entropy(F.linear(features[real], projection), wanted, reduction="sum")
