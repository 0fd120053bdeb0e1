"""fairseq's trainer, changed so that a run can stop at any update and go on exactly."""

import ast
import logging
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.logging import metrics
from fairseq.trainer import Trainer

from fairseq_mnmt.checkpoints.checkpoint import read_state
from fairseq_mnmt.checkpoints.save_dir import Tidying
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.patches import workers
from fairseq_mnmt.tasks.patches.guard import Guard
from fairseq_mnmt.tasks.patches.signals import Stopped
from fairseq_mnmt.tasks.training.schedule import Trapezoid

logger = logging.getLogger(__name__)

State = dict[str, Any]


@dataclass(frozen=True)
class Start:
    """The checkpoint to begin from, and which parts of it to take besides the weights."""

    path: Path
    optimizer: bool  # and with it, the count of updates
    schedule: bool
    stream: bool
    scores: bool  # the best score, the patience count and the running means of the log
    tidying: Tidying | None = None  # of the save folder
    # Why "nothing to do" would be no true answer, if the run turns out to have ended.
    refusal_if_finished: str | None = None


@dataclass(frozen=True)
class Hooks:
    """What the rest of the plugin supplies. Spawned workers get it by pickle."""

    start: Callable[[Any], Start | None]  # for a task
    write: Callable[[State, Path], None]  # all or nothing


class ResumableTrainer(Trainer):
    use_distributed_wrapper = False  # See training/collectives.py.

    def __init__(self, hooks: Hooks, early_stop: Any, *args: Any) -> None:
        super().__init__(*args)
        self._hooks, self._early_stop = hooks, early_stop
        self._signal = 0
        self._task_state_before_validation: State | None = None
        self._lacks_optimizer_state: Path | None = None
        self.was_interrupted = False  # before the validation and the save that its update was due

        self.workers = workers.join(self.cfg.distributed_training)
        self.workers.copy_from_first(list(self.model.parameters()))
        self.task.use_workers(self.workers, self.cfg.optimization.clip_norm)
        self.guard = Guard(self)

    # Updating

    def begin_epoch(self, epoch: int) -> None:
        super().begin_epoch(epoch)  # With --restrict-output, only now has the model its softmaxes.
        self.guard.begin()

    @metrics.aggregate("train")
    def train_step(self, samples: list[Any], raise_oom: bool = False) -> State:
        """fairseq's own takes the mini-batches one by one, and often waits for the device."""
        self._task_state_before_validation = None
        self._set_seed()
        metrics.log_start_time("train_wall", priority=800, round=0)
        norm = self.task.train_update(samples, self.optimizer.step)
        self.set_num_updates(self.get_num_updates() + 1)
        self.guard.note_update(metrics.get_meter("train", "nll_loss").val, norm)
        if self.workers.count > 1:  # All must reach --stop-time-hours at the same update.
            times = self.workers.gather(self._local_cumulative_training_time())
            self._cumulative_training_time = fmean(times)
        self._log_update(norm)
        metrics.log_stop_time("train_wall")
        return {}

    def _log_update(self, norm: float) -> None:
        metrics.log_speed("ups", 1.0, priority=100, round=2)
        metrics.log_scalar("gnorm", norm, priority=400, round=3)
        if (limit := self.cfg.optimization.clip_norm) > 0:
            metrics.log_scalar("clip", 100.0 * (norm > limit), priority=500, round=1)
        if self.cuda:
            free = self.cuda_env.total_memory_in_GB - torch.cuda.max_memory_allocated() / 2**30
            metrics.log_scalar("gb_free", free, priority=1500, round=1, weight=0)
            torch.cuda.reset_peak_memory_stats()
            interval = self.cfg.common.empty_cache_freq
            if interval > 0 and self.get_num_updates() % interval == 0:
                torch.cuda.empty_cache()

    # Validating

    def _aggregate_logging_outputs(
        self, logs: list[State], *sizes: int, ignore: bool = False
    ) -> tuple[list[State], tuple[int, ...]]:
        """fairseq's own adds logs up by the position of their keys, whatever their direction."""
        gathered = self.workers.gather([] if ignore else logs)
        return [log for theirs in gathered for log in theirs], sizes

    def _reduce_and_log_stats(self, logs: list[State], *_: Any) -> State:
        """fairseq's own computes every direction's scores after each batch, and drops them."""
        self.task.reduce_metrics(logs, self.get_criterion())
        return {}

    # Stopping

    def note_signal(self, number: int) -> None:
        self._signal = self._signal or number

    def stop_if_asked(self) -> None:
        """Raise on every worker at once if any one has had a signal."""
        if number := max(self.workers.gather(self._signal)):
            raise Stopped(number)

    def begin_valid_epoch(self, epoch: int) -> None:
        self._task_state_before_validation = self.task.state_dict()
        super().begin_valid_epoch(epoch)

    def valid_step(self, sample: Any, raise_oom: bool = False) -> Any:
        if not raise_oom:  # That is one worker's second try, which the others do not join.
            self.stop_if_asked()
        return super().valid_step(sample, raise_oom)

    def is_finished(self) -> bool:
        """fairseq looks for the end only after an update, so a finished run would make one more."""
        limits, patience = self.cfg.optimization, self.cfg.checkpoint.patience
        return not self.was_interrupted and (
            0 < limits.max_update <= self.get_num_updates()
            or 0 < limits.stop_time_hours * 3600 < self._previous_training_time
            or 0 < patience <= getattr(self._early_stop, "num_runs", 0)
        )

    # Saving

    @property
    def last_checkpoint(self) -> Path:
        return Path(self.cfg.checkpoint.save_dir, f"checkpoint_last{self.checkpoint_suffix}.pt")

    def state_dict(self) -> State:
        state = super().state_dict()
        # Older optimizers, such as sgd, have a Namespace for a config, which a safe load refuses.
        state["cfg"] = {
            group: vars(flags) if isinstance(flags, Namespace) else flags
            for group, flags in state["cfg"].items()
        }
        extra = state["extra_state"]
        extra["run"] = self.task.run
        extra["health"] = self.guard.state_dict()
        extra["patience"] = dict(vars(self._early_stop))
        # Nothing reads this sum over all validations, and it would not fit other directions.
        extra["metrics"].pop("valid", None)
        return state

    def save_checkpoint(self, filename: str, extra_state: State) -> None:
        # On an exception fairseq saves crash.pt, in the middle of an update, which none can resume.
        if Path(filename).name != "crash.pt":
            self._write(self.state_dict(), Path(filename), extra_state)

    def save_interrupted(self, iterator: Any) -> None:
        """Save as the last checkpoint, as things stood before any unfinished validation."""
        cfg = self.cfg.checkpoint
        if not self.guard.allows_saving():
            self.guard.warn_of_loss()
        elif self.is_data_parallel_master and not cfg.no_save:
            self._gathered_optim_state = None  # as `consolidate_optimizer` would
            state = self.state_dict()
            state["task_state"] = self._task_state_before_validation or state["task_state"]
            if cfg.no_save_optimizer_state:  # This checkpoint exists only to be resumed.
                state["last_optimizer_state"] = self.optimizer.state_dict()
            extra = {"train_iterator": iterator.state_dict(), "val_loss": None, "interrupted": True}
            if hasattr(checkpoint_utils.save_checkpoint, "best"):
                extra["best"] = checkpoint_utils.save_checkpoint.best
            self._write(state, self.last_checkpoint, extra)
            logger.info("saved %s; the same command resumes it", self.last_checkpoint)
        self.workers.gather(None)  # A launcher ends the job as soon as one worker has left.

    def _write(self, state: State, path: Path, extra_state: State) -> None:
        state["extra_state"].update(extra_state)
        self._hooks.write(utils.move_to_cpu(state), path)

    # Resuming

    def restore(self) -> tuple[State | None, Any]:
        """In place of `checkpoint_utils.load_checkpoint`: the extra state and the iterator."""
        _ = self.task.run  # Now, while the files that it describes are as they were read.
        start = self._hooks.start(self.task)
        extra = self._load(start) if start else None
        updates = self.get_num_updates()
        if len(set(self.workers.gather(updates if start else None))) > 1:
            raise MnmtError(
                "The workers found different checkpoints. Every node must see the same files: put "
                "--save-dir on a shared file system."
            )
        iterator = self.get_train_iterator(epoch=1)
        if start and extra and start.stream:
            iterator.load_state_dict(extra["train_iterator"])
        else:
            iterator.begin_at(updates)
        self.lr_step(iterator.epoch)
        if self._lacks_optimizer_state and not self.is_finished():
            raise MnmtError(
                f"{self._lacks_optimizer_state} was saved with --no-save-optimizer-state, so it "
                "cannot be resumed. Give it to --finetune-from-model, with another --save-dir."
            )
        if start:
            self.guard.note_checkpoint(start.path)
        if start and start.optimizer and not self.is_finished():
            self._soften_rise(start.path)
        if start:
            self._tidy(start)
        return extra, iterator

    def _tidy(self, start: Start) -> None:
        is_finished = self.is_finished()
        if is_finished and start.refusal_if_finished:
            raise MnmtError(start.refusal_if_finished)
        self.workers.gather(None)  # All have read what the first may now move.
        is_in_place = is_finished and start.path == self.last_checkpoint
        if start.tidying and self.is_data_parallel_master and not is_in_place:
            start.tidying.apply()

    def _load(self, start: Start) -> State:
        cfg = self.cfg.checkpoint
        # fairseq's broadcast of a checkpoint to the other workers needs a loader that runs code.
        cfg.load_checkpoint_on_all_dp_ranks = True
        overrides = ast.literal_eval(cfg.optimizer_overrides)
        extra = self.load_checkpoint(
            str(start.path), not start.optimizer, not start.schedule, overrides, not start.scores
        )
        if not start.optimizer:
            self._previous_training_time = 0
            return extra

        if (updates := self._optim_history[-1]["num_updates"]) != self.get_num_updates():
            self._lacks_optimizer_state = start.path
            self.set_num_updates(updates)
        if start.scores:
            vars(self._early_stop).update(extra.get("patience", {}))
            if "best" in extra and (not start.tidying or start.tidying.has_best):
                checkpoint_utils.save_checkpoint.best = extra["best"]
        if self.workers.count > 1:  # Until the next update, each would go by its own clock.
            self._cumulative_training_time = self._previous_training_time
        self.guard.load_state_dict(extra.get("health"))
        self.was_interrupted = extra.get("interrupted", False)
        _restart_clocks()
        return extra

    def _soften_rise(self, resumed: Path) -> None:
        """Other flags, such as a higher --max-update, can lift the rate at once and undo much."""
        # Read again, since fairseq has by now set the optimizer's rate by the new flags.
        before = read_state(resumed)["last_optimizer_state"]["param_groups"][0]["lr"]
        if isinstance(self.lr_scheduler, Trapezoid):
            if length := self.lr_scheduler.warm_up_again(self.get_num_updates(), before):
                logger.info(
                    "the run stopped at a learning rate of %.3g, and these flags give it %.3g: "
                    "warming up again over %d updates",
                    *(before, self.get_lr(), length),
                )
            self.lr_step_update()
        elif self.get_lr() > before and self.is_data_parallel_master:
            logger.warning(
                "the learning rate jumps from %.3g to %.3g, which may undo some training. Only "
                "--lr-scheduler mnmt_trapezoid warms up again.",
                *(before, self.get_lr()),
            )


def _restart_clocks() -> None:
    """Loading replaces the default meters, but fairseq goes on writing to the old ones."""
    metrics._active_aggregators["default"] = metrics.get_meters("default")
    metrics.log_start_time("wall", priority=790, round=0)
    metrics.log_start_time("train_wall", priority=800, round=0)
