"""fairseq validates and saves any weights, and stops only for gradients that are not finite."""

import logging
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_mnmt.data.stream import BatchLimits
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.training.divergence import GRACE, Health, Probe, uniform_loss

logger = logging.getLogger(__name__)


class Guard:
    """Keeps bad weights out of a trainer's checkpoints. All workers make the same calls."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._network = trainer, trainer.get_model().network
        task, cfg = trainer.task, trainer.cfg.dataset
        self._probe = Probe(task.mixture, task.store, BatchLimits(cfg.max_tokens, cfg.batch_size))
        self._probed: tuple[int, float] | None = None  # the update, and the loss
        self._refused: int | None = None  # the latest update that was not to be saved
        self._way_out = "No checkpoint was saved. Try a lower --lr."
        self._health: Health | None = None

    def state_dict(self) -> dict[str, Any] | None:
        return asdict(self._health) if self._health else None

    def load_state_dict(self, state: dict[str, Any] | None) -> None:
        self._health = Health(**state) if state else None

    def begin(self) -> None:
        """Measure the weights that the run starts or resumes with."""
        loss = self._loss()
        # Saved weights were within their limit. If they no longer are, the text is another.
        if self._health is None or not loss <= self._health.limit:
            self._health = Health(uniform_loss(self._network), start=loss, lowest=loss)
            if loss > 2 * self._health.uniform:
                self._warn(
                    f"at the start, {self._finding()}. Unless this text is new to these weights, "
                    "they come from a run that had diverged."
                )

    @property
    def health(self) -> Health:
        assert self._health, "`begin` comes first"
        return self._health

    def note_checkpoint(self, path: Path) -> None:
        """The run has started from these weights, or has saved them."""
        updates = self._trainer.get_num_updates()
        name = f"{path}, of update {updates:,}" if updates else f"{path}, where it began"
        self._way_out = f"The last good checkpoint is {name}. Go on from it with a lower --lr."

    def note_update(self, loss: float, norm: float) -> None:
        if not math.isfinite(norm):
            raise self.diverged("the gradients are not finite")
        if not self.health.survives(loss, self._loss):
            raise self.diverged(f"{self._finding()}, and has not recovered in {GRACE} updates")

    def allows_saving(self) -> bool:
        """The same goes for validating, since a score counts towards the best and --patience."""
        if self.health.accepts(self._loss()):
            return True
        if (updates := self._trainer.get_num_updates()) != self._refused:
            self._refused = updates
            self._warn(f"update {updates:,} is neither validated nor saved: {self._finding()}")
        return False

    def check_last_weights(self) -> None:
        if not self.health.accepts(self._loss()):
            raise self.diverged(self._finding())

    def warn_of_loss(self) -> None:
        """For a run that a signal has stopped with weights that could not be saved."""
        self._warn(f"the run may have diverged. {self._way_out}")

    def diverged(self, finding: str) -> MnmtError:
        updates = self._trainer.get_num_updates()
        return MnmtError(f"Training diverged by update {updates:,}: {finding}. {self._way_out}")

    def _warn(self, message: str) -> None:
        if self._trainer.is_data_parallel_master:
            logger.warning(message)

    def _finding(self) -> str:
        if not math.isfinite(loss := self._loss()):
            return "the loss is not finite"
        return f"the loss is {loss:.1f} bits, where a uniform guess has {self.health.uniform:.1f}"

    def _loss(self) -> float:
        updates = self._trainer.get_num_updates()
        if self._probed is None or self._probed[0] != updates:
            # The first worker's, lest another kind of processor round to another verdict.
            self._probed = updates, self._trainer.workers.gather(self._probe.loss(self._network))[0]
        return self._probed[1]
