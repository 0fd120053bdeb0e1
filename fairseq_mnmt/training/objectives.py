"""What training does besides learning parallel text: other mini-batches, and extra losses."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import torch
from torch import Tensor

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import check_limits, spell
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.plugins import register
from fairseq_mnmt.training.batch import Batch, Pass, Prediction
from fairseq_mnmt.training.workers import Workers

__all__ = ["Lesson", "Objective", "Supplement"]  # what a plugin needs
logger = logging.getLogger(__name__)

OBJECTIVES: dict[str, type["Objective"]] = {}
# `report(name, value, weight=1)` has the log show the values' weighted mean, as `OBJECTIVE_name`.
Reporter = Callable[..., None]


class NothingToTeachError(MnmtError):
    """The data gives an objective no lesson."""


@dataclass
class Objective:
    """A subclass is a dataclass whose fields are its flags. It overrides what it needs."""

    name: ClassVar[str]

    def __init_subclass__(cls, name: str = "") -> None:
        if name:
            cls.name = name
            register(OBJECTIVES, name, cls)

    def check(self, max_update: int) -> None:
        """Raise `MnmtError` for flags that cannot work. This is called even if it is off."""

    @property
    def is_on(self) -> bool:
        return bool(self._changed_flags())

    @property
    def remedies(self) -> list[str]:
        """Its flags as reports show them."""
        return [_as_typed(name, value) for name, value in self._changed_flags().items()]

    def supplement(self, mixture: Mixture) -> Supplement | None:
        """Mini-batches to draw beside parallel text."""
        return None

    def prepare(self, batch: Batch) -> Batch:
        """Change one of those, on the host. Take any random numbers from `batch.random`."""
        return batch

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        """Change one of those with the model's help, on its device and with no gradient."""
        return batch

    def loss(
        self, network: Network, predictions: Sequence[Prediction], report: Reporter
    ) -> Tensor | None:
        """What to add to these mini-batches' loss, which is a sum over their target tokens."""
        return None

    def _changed_flags(self) -> dict[str, Any]:
        values = {field.name: (getattr(self, field.name), field.default) for field in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


def _as_typed(name: str, value: Any) -> str:
    shown = f"{value:g}" if isinstance(value, float) else value
    return spell(name) if isinstance(value, bool) else f"{spell(name)} {shown}"


class ReportedValues:
    """What objectives report. It stays on the device until the update's one read."""

    def __init__(self, device: torch.device) -> None:
        self._zero = torch.zeros((), device=device)
        self._sums: dict[str, Tensor] = {}
        self._weights: dict[str, float] = {}

    def add(self, objective: str, name: str, value: Tensor | float, weight: float = 1.0) -> None:
        key = re.sub(r"\W", "_", f"{objective}_{name}")
        value = value.detach().float().reshape(()) if isinstance(value, Tensor) else value
        self._sums[key] = self._sums.get(key, self._zero) + value * weight
        self._weights[key] = self._weights.get(key, 0) + weight

    def over(self, workers: Workers) -> tuple[dict[str, float], Tensor]:
        """Each key's weight, and in the same order its weighted sum, over all workers."""
        weights: Counter[str] = Counter()
        for theirs in workers.gather(self._weights):
            weights.update(theirs)
        if not weights:
            return {}, self._zero.new_empty(0)
        own = torch.stack([self._sums.get(key, self._zero) for key in weights])
        return dict(weights), workers.gather_on_device(own[None]).sum(dim=0)


class Objectives:
    """Those that a run's flags turn on. A flag that `flags` lacks keeps its default."""

    def __init__(self, flags: Mapping[str, Any] = {}, max_update: int = 0) -> None:
        self.by_name: dict[str, Objective] = {}
        for name, kind in OBJECTIVES.items():
            objective = kind(**{f.name: flags[f.name] for f in fields(kind) if f.name in flags})
            check_limits(kind, objective)
            objective.check(max_update)
            if objective.is_on:
                self.by_name[name] = objective
        is_teaching = any(hasattr(x, "synthetic_directions") for x in self.by_name.values())
        if flags.get("synthetic_directions") and not is_teaching:
            raise MnmtError(
                "--synthetic-directions needs --back-translate, --forward-translate or "
                "--swap-words."
            )

    @property
    def remedies(self) -> list[str]:
        return list(dict.fromkeys(x for each in self.by_name.values() for x in each.remedies))

    def supplement(self, mixture: Mixture, lenient: bool = False) -> None:
        """Add their lessons to the mixture. If `lenient`, drop one that has none to give."""
        names = []
        for name, objective in list(self.by_name.items()):
            try:
                supplement = objective.supplement(mixture)
            except NothingToTeachError as error:
                if not lenient:
                    raise
                logger.info("%s Going on without it.", error)
                del self.by_name[name]
                continue
            if supplement:
                mixture.add(name, supplement)
                names.append(" ".join(objective.remedies[:1]) or name)
        if not mixture.always_has_parallel_text():
            raise MnmtError(f"{', '.join(names)} must leave a share for parallel text.")

    def prepare(self, batch: Batch) -> Batch:
        objective = self.of(batch.lesson)
        return objective.prepare(batch).recounted() if objective else batch

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        if not (objective := self.of(batch.lesson)):
            return batch
        sent = batch.to(network.device)
        with torch.no_grad():
            made = objective.synthesise(sent, network)
        # Some releases of torch would train on those casts of the weights, and get no gradient.
        torch.clear_autocast_cache()
        return batch if made is sent else made.recounted()

    def losses(self, network: Network, done: Pass, reported: ReportedValues) -> list[Tensor]:
        found = [
            objective.loss(network, done.predictions, partial(reported.add, name))
            for name, objective in self.by_name.items()
            if type(objective).loss is not Objective.loss
        ]
        return [loss for loss in found if loss is not None]

    def of(self, lesson: Lesson | None) -> Objective | None:
        return self.by_name.get(lesson.kind) if lesson else None
