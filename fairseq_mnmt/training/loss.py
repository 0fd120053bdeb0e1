"""The loss of some mini-batches, in one pass through the model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.data.vocabulary import PAD, UNK
from fairseq_mnmt.models.backbones.layout import concatenate, cut
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import PlainModel, encode_together, features_together
from fairseq_mnmt.models.precision import (
    ROW_MULTIPLE,
    is_accelerator,
    padded,
    product_dtype,
    row_multiple,
    without_autocast,
)
from fairseq_mnmt.models.products import by_onednn, suits_onednn
from fairseq_mnmt.training.batch import Batch, Pass, Prediction
from fairseq_mnmt.training.objectives import Objectives, ReportedValues

BITS = 1 / math.log(2)  # in a nat. Like fairseq, we report losses in bits.
_CPU_LOGITS, _GPU_LOGITS = 2**22, 2**29  # bytes at a time; on a CPU they then stay in the cache
_ALIGNED = 8  # A GPU's fastest products need a multiple of this many columns.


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
        states = encode_together(models, [batch.source for batch in batches])
        features = features_together(models, [batch.target for batch in batches], states)
        done = Pass(batches, models, states, features)

        terms, figures = _cross_entropies(done, self.smoothing)
        for place, batch in enumerate(batches):
            if batch.teacher_features is not None:
                terms.append(_distillation_loss(done.predictions[place]))
                figures[place] = terms[-1].detach().expand(2)
        if reported is not None:
            terms += self.objectives.losses(network, done, reported)
        return sum(terms[1:], terms[0]), torch.stack([figures[x] for x in range(len(batches))])


def _cross_entropies(done: Pass, smoothing: float) -> tuple[list[Tensor], dict[int, Tensor]]:
    """The smoothed loss as terms to add up, and each mini-batch's smoothed and plain loss.

    All are in nats, and summed over the targets but for padding. There is a term for each softmax.
    """
    (matrix, layout), groups = done.features, dict[tuple[int, int], list[int]]()
    rows, labels = {}, {}
    for place, (batch, model) in enumerate(zip(done.batches, done.models, strict=True)):
        if batch.teacher_features is None:
            groups.setdefault((id(model.target_embedding), id(model.output_ids)), []).append(place)
            target = batch.target.cpu().numpy()
            rows[place] = layout.places[place][:, -target.shape[1] :][target != PAD]
            labels[place] = target[target != PAD]
    if not (order := [place for places in groups.values() for place in places]):
        return [], {}
    sizes = [sum(len(rows[place]) for place in places) for places in groups.values()]
    taken, wanted = (layout.send(np.concatenate([x[at] for at in order])) for x in (rows, labels))
    models = [done.models[places[0]] for places in groups.values()]
    parts = cut(matrix.index_select(0, taken), sizes), cut(wanted, sizes), _projections(models)

    terms, by_token = [], []
    for model, features, ids, projection in zip(models, *parts, strict=True):
        how = smoothing, product_dtype(projection), row_multiple(layout.device)
        with without_autocast(layout.device):
            term, losses = _ProjectedLoss.apply(features, _in_softmax(ids, model), projection, *how)
        terms.append(term)
        by_token.append(losses)
    each = cut(concatenate(by_token), [len(rows[place]) for place in order])
    return terms, {place: part.sum(dim=0) for place, part in zip(order, each, strict=True)}


def _projections(models: Sequence[PlainModel]) -> list[Tensor]:
    """Each one's `output_projection`. A look-up's gradient is a whole table, so each has one."""
    found: dict[int, Tensor] = {}
    for table in dict.fromkeys(model.target_embedding for model in models):
        own = {at: x.output_ids for at, x in enumerate(models) if x.target_embedding is table}
        if ids := [each for each in own.values() if each is not None]:  # It is all or none.
            rows = cut(F.embedding(concatenate(ids), table), list(map(len, ids)))
            found |= zip(own, rows, strict=True)
    return [found.get(place, model.target_embedding) for place, model in enumerate(models)]


def _in_softmax(ids: Tensor, model: PlainModel) -> Tensor:
    """The place of each. A piece that the language's softmax lacks counts as unknown."""
    if model.output_ids is None:
        return ids
    places = torch.full((len(model.target_embedding),), UNK, device=ids.device)
    places[model.output_ids] = torch.arange(len(model.output_ids), device=ids.device)
    return places[ids]


class _ProjectedLoss(torch.autograd.Function):
    """The output projection and the loss: its sum, and (tokens, 2) smoothed and plain losses.

    Logits are by far the largest tensor of a training step. Here they exist for some rows at a
    time, and their gradient is taken at once, so the backward pass needs none of them. As in
    fairseq, the label gets 1 - smoothing and the other pieces share the rest.
    """

    @staticmethod
    def forward(
        ctx: Any,
        features: Tensor,
        labels: Tensor,
        projection: Tensor,
        smoothing: float,
        dtype: torch.dtype,
        multiple: int,
    ) -> tuple[Tensor, Tensor]:
        pieces, tokens = len(projection), len(features)
        linear: Callable[..., Tensor] = F.linear
        if dtype == torch.float32 and suits_onednn(projection):
            linear, multiple = by_onednn, ROW_MULTIPLE
        # Rows of zeros add nothing to the projection's gradient.
        features, labels = padded(features, multiple), padded(labels, multiple)
        floor = smoothing / (pieces - 1)  # what every piece gets
        peak = 1 - smoothing - floor  # what the label gets on top
        for_features, _, for_projection, *_ = ctx.needs_input_grad
        factor, bias = _aligned(projection.to(dtype))
        features_grads, of_labels = [], []
        projection_grad = projection.new_zeros(factor.shape) if for_projection else None

        budget = _CPU_LOGITS if features.is_cpu else _GPU_LOGITS
        rows = max(budget // (pieces * dtype.itemsize), 128) // multiple * multiple
        chunks = features.to(dtype).split(rows), labels[:, None].split(rows)
        for chunk, label in zip(*chunks, strict=True):
            # In bfloat16 a logit is rounded more coarsely than its probability, so that may be too.
            probabilities = linear(chunk, factor, bias).softmax(dim=1)
            of_labels.append(probabilities.gather(1, label))
            logits_grad = probabilities.scatter_(1, label, of_labels[-1] - peak)
            if for_features:
                features_grads.append(linear(logits_grad, factor.T))
            if projection_grad is not None and (dtype != projection.dtype or linear is by_onednn):
                projection_grad += linear(logits_grad.T, chunk.T)
            elif projection_grad is not None:
                projection_grad.addmm_(logits_grad.T, chunk)

        # The floor's part is linear in the logits, so it needs no pass over them.
        mean_row = projection.mean(dim=0)
        margin = (features * (projection[labels] - mean_row)).sum(dim=1)
        features_grad = None
        if for_features:
            features_grad = torch.sub(
                concatenate(features_grads)[:tokens], mean_row, alpha=floor * pieces
            )
        if projection_grad is not None:
            projection_grad = projection_grad[:pieces].sub_(features.sum(dim=0), alpha=floor)
        ctx.save_for_backward(features_grad, projection_grad)
        chances = concatenate(of_labels).flatten().to(margin.dtype)
        # Only in a diverged model does a probability round to 0. Its loss is still at least this.
        nll = -torch.minimum(chances.clamp_min(torch.finfo(margin.dtype).tiny).log(), margin)
        by_token = torch.stack([nll.add(margin, alpha=floor * pieces), nll], dim=1)[:tokens]
        ctx.mark_non_differentiable(by_token)
        return by_token.sum(dim=0)[0], by_token

    @staticmethod
    def backward(ctx: Any, scale: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        features, projection = (None if x is None else x * scale for x in ctx.saved_tensors)
        return features, None, projection, None, None, None


def _aligned(projection: Tensor) -> tuple[Tensor, Tensor | None]:
    """With the rows that a GPU wants, and a bias that leaves those no probability."""
    if not is_accelerator(projection.device) or not (spare := -len(projection) % _ALIGNED):
        return projection, None
    bias = F.pad(projection.new_zeros(len(projection)), (0, spare), value=-math.inf)
    return F.pad(projection, (0, 0, 0, spare)), bias


def _distillation_loss(prediction: Prediction) -> Tensor:
    """The cross-entropy with a teacher's whole distribution at each position (Chen et al. 2017).

    The teacher has the same target language, and so the same output projection.
    """
    batch, model, _, features, _ = prediction
    assert batch.teacher_features is not None
    real, projection = batch.target != PAD, model.output_projection
    taught = F.linear(batch.teacher_features[real], projection).detach()
    wanted = taught.softmax(1, projection.dtype)
    return F.cross_entropy(F.linear(features[real], projection), wanted, reduction="sum")
