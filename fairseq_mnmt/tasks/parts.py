"""What we register besides the task: the architectures, criterion, optimizer and schedule."""

import logging
import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Any, ClassVar

import torch
from fairseq.criterions import FairseqCriterion, register_criterion
from fairseq.logging import metrics
from fairseq.models import ARCH_MODEL_REGISTRY, MODEL_REGISTRY, BaseFairseqModel, register_model
from fairseq.optim import FairseqOptimizer, register_optimizer
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from torch import Tensor

from fairseq_mnmt.checkpoints.checkpoint import CRITERION
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import check_limits
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.config import CrossEntropyConfig, MuonConfig, TrapezoidConfig, model_config
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.hardware import autocast
from fairseq_mnmt.training.loss import BITS, Loss
from fairseq_mnmt.training.muon import Muon
from fairseq_mnmt.training.objectives import ReportedValues
from fairseq_mnmt.training.update import BatchTally

logger = logging.getLogger(__name__)


class MnmtModel(BaseFairseqModel):
    """A `Network` as fairseq wants to hold it."""

    arch: ClassVar[str]

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    @classmethod
    def build_model(cls, cfg: Any, task: Any) -> "MnmtModel":
        card = getattr(task, "card", None)
        if not isinstance(card, ModelCard):
            raise MnmtError(f"{cls.arch} works only with its own task. Add --task mnmt.")
        names = [field.name for field in fields(SCHEMES[cls.arch].Options)]
        options = {name: getattr(cfg, name) for name in names}
        return cls(Network(cls.arch, options, card.vocabulary, card.languages))

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor, prev_output_tokens: Tensor, direction: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """(sentences, length, pieces) logits, which are -inf outside any --restrict-output."""
        model = self.network.plain(Direction(*direction), self.training)
        logits = model.logits(src_tokens, prev_output_tokens.roll(-1, dims=1))
        if model.output_ids is not None:
            whole = logits.new_full((*logits.shape[:2], len(model.target_embedding)), -math.inf)
            logits = whole.index_copy(2, model.output_ids, logits)
        return logits, {}

    def get_normalized_probs(self, net_output: Any, log_probs: bool, sample: Any = None) -> Tensor:
        return super().get_normalized_probs(net_output[0], log_probs)


# Each is a model with a dataclass of its own. A mere "architecture" of one model would lose, on
# reload, the defaults of fields that were added after its checkpoint was saved.
for arch in SCHEMES:
    if arch in MODEL_REGISTRY.keys() | ARCH_MODEL_REGISTRY.keys():
        raise MnmtError(f"A plugin has a scheme named '{arch}', as fairseq has. Rename it.")
    register_model(arch, dataclass=model_config(arch))(type(arch, (MnmtModel,), {"arch": arch}))


@register_criterion(CRITERION, dataclass=CrossEntropyConfig)
class MnmtCrossEntropy(FairseqCriterion):
    """The `Loss` of one mini-batch. `fairseq-train` gives it those of a whole pass at once."""

    def __init__(self, cfg: CrossEntropyConfig, task: Any) -> None:
        super().__init__(task)
        check_limits(CrossEntropyConfig, cfg)
        self.smoothing = cfg.label_smoothing

    def loss(self, is_training: bool) -> Loss:
        return Loss(self.smoothing, self.task.objectives) if is_training else Loss(self.smoothing)

    def forward(self, model: Any, sample: Any, reduce: bool = True) -> tuple[Tensor, int, Any]:
        network, inputs, loss = model.network, sample["net_input"], self.loss(model.training)
        random = (sample.get("random") or torch.default_generator) if model.training else None
        text = inputs["src_tokens"], sample["target"], sample["ntokens"]
        batch = Batch(Direction(*inputs["direction"]), *text, random, sample.get("lesson"))
        with autocast(self.task.cfg.precision, network.device):
            batch = loss.objectives.synthesise(batch, network)
            total, (sums,) = loss(network, [batch], ReportedValues(network.device))
        tally = BatchTally(batch.direction, len(batch.target), batch.tokens, *sums.tolist())
        return total, batch.tokens, tally._asdict()

    @classmethod
    def reduce_metrics(cls, logging_outputs: Sequence[dict[str, Any]]) -> None:
        tokens = sum(log["ntokens"] for log in logging_outputs)
        for key in ("loss", "nll_loss"):
            bits = BITS * sum(log[key] for log in logging_outputs)
            metrics.log_scalar(key, bits / tokens, tokens, round=3)
        for log in sorted(logging_outputs, key=lambda log: log["direction"]):
            bits, tokens = BITS * log["loss"], log["ntokens"]
            metrics.log_scalar(f"loss_{log['direction']}", bits / tokens, tokens, 1000, round=3)


@register_optimizer("mnmt_muon", dataclass=MuonConfig)
class MnmtMuon(FairseqOptimizer):
    def __init__(self, cfg: MuonConfig, params: list[Tensor]) -> None:
        super().__init__(cfg)
        check_limits(MuonConfig, cfg)
        factor = cfg.embedding_lr_factor
        self._optimizer = Muon(params, **self.optimizer_config, embedding_lr_factor=factor)

    @property
    def optimizer_config(self) -> dict[str, Any]:
        flags = {name: getattr(self.cfg, name) for name in ("momentum", "weight_decay")}
        return {"lr": self.cfg.lr[0], "betas": (0.9, 0.98), **flags}


@register_lr_scheduler("mnmt_trapezoid", dataclass=TrapezoidConfig)
class Trapezoid(FairseqLRScheduler):
    """Warms up, holds, then decays linearly to the end of the updates or the time, if any."""

    time_spent = 0.0  # as a share of --stop-time-hours; the trainer keeps it up to date

    def __init__(self, cfg: TrapezoidConfig, optimizer: Any) -> None:
        super().__init__(cfg, optimizer)
        check_limits(TrapezoidConfig, cfg)
        self._peak, self._last = cfg.lr[0], cfg.max_update
        self._rise, self._fall = max(cfg.warmup_updates, 1), cfg.decay_fraction * cfg.max_update
        self._restart: tuple[int, float] | None = None  # where a later warm-up began: update, rate

    def step_update(self, num_updates: int) -> float:
        rate = self._rate(num_updates)
        self.optimizer.set_lr(rate)
        return rate

    def warm_up_again(self, updates: int, rate: float) -> None:
        """A resumed run had stopped at `rate`. Rise from there no faster than at the start."""
        if (planned := self._rate(updates)) > rate:
            self._restart, rising = (updates, rate), range(updates, updates + self._rise)
            if length := sum(self._rate(each) < self._planned(each) for each in rising):
                logger.info(
                    f"the run stopped at a learning rate of {rate:.3g}, and these flags give it "
                    f"{planned:.3g}: warming up again over {length} updates"
                )

    def _rate(self, updates: int) -> float:
        if self._restart is None:
            return self._planned(updates)
        start, rate = self._restart
        return min(self._planned(updates), rate + self._peak * (updates - start + 1) / self._rise)

    def _planned(self, updates: int) -> float:
        """The rate for the update that follows `updates`. No update is wasted at rate 0."""
        rising = (updates + 1) / self._rise
        falling = max(self._last - updates, 0) / self._fall if self._fall else 1.0
        if fraction := self.cfg.decay_fraction:
            falling = min(falling, (1 - self.time_spent) / fraction)
        return self._peak * min(rising, 1.0, falling)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"restart": self._restart}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._restart = state_dict.get("restart")
