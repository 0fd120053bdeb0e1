"""A run on one worker. `MnmtTrainer.fit` is the loop."""

import ast
import logging
import math
import sys
import time
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from signal import SIGINT, Signals
from statistics import fmean
from typing import Any

import numpy as np
import torch
from fairseq import tasks, utils
from fairseq.logging import metrics
from fairseq.optim.adam import Adam
from fairseq.trainer import Trainer

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, write_state
from fairseq_mnmt.checkpoints.save_dir import RunFolder, copy_checkpoint
from fairseq_mnmt.data.card import format_budget
from fairseq_mnmt.data.mixture import format_chances
from fairseq_mnmt.data.stream import BatchLimits
from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.models.backbones.compiling import Compiler
from fairseq_mnmt.tasks import launch
from fairseq_mnmt.tasks.catalogue import LATEST
from fairseq_mnmt.tasks.clock import Clock
from fairseq_mnmt.tasks.config_file import write_settings
from fairseq_mnmt.tasks.flag_checks import report_for_data
from fairseq_mnmt.tasks.health import Guard, Health
from fairseq_mnmt.tasks.log import RunLog
from fairseq_mnmt.tasks.parts import Trapezoid
from fairseq_mnmt.tasks.resuming import Start, describe_run, plain
from fairseq_mnmt.training import hardware, validation
from fairseq_mnmt.training.adam import fused_step
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.update import Figures, Updater
from fairseq_mnmt.training.workers import Workers

logger = logging.getLogger(__name__)


class MnmtTrainer(Trainer):
    """fairseq's trainer holds the optimizer and the schedule, and lays out a checkpoint."""

    use_distributed_wrapper = False  # See training/workers.py.
    is_finished = False  # before this command began
    _was_interrupted = False  # by a signal, before the validation and the save that were due
    _clock: Clock | None = None  # if the schedule follows the time
    _best: float | None = None  # of the scores that came with a save
    _patience: dict[str, Any]  # the best of all scores, and how many have come since

    def fit(self) -> None:
        seconds_left = self._time_limit - self.cumulative_training_time()
        if self._clock:
            self._clock.now = self._agreed_time()  # The start has taken time, but no schedule.
            seconds_left = self._clock.left
        with (
            launch.catching(self._signals.append),
            self.log.training(self.updates, seconds_left) as log_update,
        ):
            is_over = False
            while not is_over:
                if not self._was_interrupted:  # If it was, the rest of that round is still to do.
                    batches = next(self.stream.feed)
                    figures = self.update(batches)
                    self.guard.check_update(figures)
                    log_update()
                self._was_interrupted = False
                self.stop_if_signalled()
                self._follow_clock()

                is_over = self._has_reached_limit()
                validates, saves = self._is_due(is_over)
                if (validates or saves) and self.guard.allows_saving(is_last_chance=is_over):
                    score = self.validate() if validates else None
                    is_over |= self._loses_patience(score)
                    if saves or is_over:
                        self.save(score)
                    if self._clock:
                        self._clock.saving = self._agreed_time() - self._clock.now
        self.choose_searches()

    def update(self, batches: list[Batch]) -> Figures:
        """fairseq's `train_step` takes mini-batches one by one, and often waits for the device."""
        self._set_seed()
        with metrics.aggregate("train"), metrics.aggregate("train_inner"):
            metrics.log_start_time("train_wall", priority=800, round=0)
            outcome = self.updater.update(batches, self.optimizer.step)
            self.updater.translate_ahead(self.stream.feed, self.task.last_update)
            self.stream.feed.read_ahead()
            figures = outcome.read()
            self.set_num_updates(self.updates + 1)
            self._record(figures)
            metrics.log_stop_time("train_wall")
        return figures

    def _build_optimizer(self) -> None:
        super()._build_optimizer()
        if type(inner := self._optimizer.optimizer) is Adam:
            inner.step = partial(fused_step, inner)

    def _record(self, figures: Figures) -> None:
        self.task.reduce_metrics([tally._asdict() for tally in figures.tallies], self.criterion)
        for key, (mean, weight) in figures.reported.items():
            metrics.log_scalar(key, mean, weight, round=3)
        metrics.log_speed("ups", 1.0, priority=100, round=2)
        metrics.log_scalar("gnorm", figures.norm, priority=400, round=3)
        if (limit := self.cfg.optimization.clip_norm) > 0:
            metrics.log_scalar("clip", 100.0 * (figures.norm > limit), priority=500, round=1)
        if self.cuda:
            free = self.cuda_env.total_memory_in_GB - torch.cuda.max_memory_allocated() / 2**30
            metrics.log_scalar("gb_free", free, priority=1500, round=1, weight=0)
            torch.cuda.reset_peak_memory_stats()
            if self._is_at(self.cfg.common.empty_cache_freq):
                torch.cuda.empty_cache()

    # Stopping

    @property
    def updates(self) -> int:
        return self.get_num_updates()

    def _is_at(self, interval: int) -> bool:
        return interval > 0 and self.updates % interval == 0

    def _is_due(self, is_over: bool) -> tuple[bool, bool]:
        """Whether to validate, and whether to save."""
        data = self.cfg.dataset
        has_begun = self.updates >= data.validate_after_updates
        if not is_over and self._clock and self._clock.left < (self._clock.saving or 0):
            return False, False  # It would take the time of the last one.
        saves = is_over or (has_begun and self._is_at(self.cfg.checkpoint.save_interval_updates))
        validates = has_begun and (saves or self._is_at(data.validate_interval_updates))
        return validates and not data.disable_validation, saves

    def _agreed_time(self) -> float:
        return fmean(self.workers.gather(self._local_cumulative_training_time()))

    def _follow_clock(self) -> None:
        if self._clock:
            self._clock.advance(self.cumulative_training_time())
            self._set_time_spent(self._clock.spent)

    def _set_time_spent(self, share: float) -> None:
        self.task.mixture.time_spent = share
        if isinstance(self.lr_scheduler, Trapezoid):
            self.lr_scheduler.time_spent = share
            self.lr_step_update()

    @property
    def _has_no_time(self) -> bool:
        if self._clock:
            return self._clock.spent >= 1
        return self.cumulative_training_time() > self._time_limit

    def _has_reached_limit(self) -> bool:
        if has_no_time := self._has_no_time:
            logger.info("stopping after update %d, for --stop-time-hours", self.updates)
        return has_no_time or 0 < self.cfg.optimization.max_update <= self.updates

    def _loses_patience(self, score: float | None) -> bool:
        if score is None or (patience := self.cfg.checkpoint.patience) <= 0:
            return False
        best = self._patience.get("best")
        if best is None or self._better(best, score) != best:
            self._patience = {"best": score, "num_runs": 0}
        else:
            self._patience["num_runs"] += 1
        if is_lost := self._patience["num_runs"] >= patience:
            logger.info("early stop: no better score in the last %d validations", patience)
        return is_lost

    def stop_if_signalled(self) -> None:
        """If any worker has had a signal, save all but an unfinished validation, and end."""
        own = self._signals[:1], self._local_cumulative_training_time()
        signals, seconds = zip(*self.workers.gather(own), strict=True)
        self._cumulative_training_time = fmean(seconds)  # All must run out of time together.
        if not any(signals):
            return
        signal = Signals(max(signals)[0])
        logger.info("%s: stopping after update %d", signal.name, self.updates)
        if not self.guard.allows_saving():
            self.guard.warn(f"the run may have diverged. {self.guard.way_out}")
        elif self.workers.rank == 0 and not self.cfg.checkpoint.no_save:
            state = self._checkpoint(val_loss=None, interrupted=True)
            # It exists only to be resumed, so --no-save-optimizer-state does not hold.
            state["last_optimizer_state"] = self.optimizer.state_dict()
            write_state(utils.move_to_cpu(state), self.folder.last)
            logger.info("saved %s; the same command resumes it", self.folder.last)
        self.workers.gather(None)  # A launcher ends the job as soon as one worker has left.
        sys.exit(launch.SIGNALLED + signal)

    # Validating and saving

    def validate(self) -> float:
        """The first subset's score."""
        self.zero_grad()  # to make room
        data, metric = self.cfg.dataset, self.cfg.checkpoint.best_checkpoint_metric
        limits = BatchLimits(data.max_tokens_valid, data.batch_size_valid)
        history: list[dict[str, float]] = []
        for subset in data.valid_subset.split(","):
            parts = self.criterion, self.task.dataset(subset), limits, self.log.bars, self.workers
            scores = self.task.validate(*parts, between_batches=self.stop_if_signalled)
            if not math.isfinite(scores["loss"]):
                raise self.guard.diverged("the validation loss is not finite")
            stats = scores | {"num_updates": self.updates}
            if not history and self._best is not None and metric != LATEST:
                stats[f"best_{metric}"] = self._better(self._best, scores[metric])
            self.log.validation(subset, stats, self.task.card.supervised)
            history.append(scores)
        when = {"update": self.updates, "seconds": metrics.get_meter("default", "train_wall").sum}
        self.task.card.validations += [
            when | {key: x for key, x in scores.items() if key != "nll_loss"} for scores in history
        ]
        return self.updates if metric == LATEST else history[0][metric]

    def save(self, score: float | None) -> None:
        """Under the names that fairseq would give it, and with what it would then remove."""
        cfg, folder = self.cfg.checkpoint, self.folder
        if score is not None:
            self._best = score if self._best is None else self._better(self._best, score)
        budget = format_budget(self.stream.feed.stream.budget())
        logger.info("budget after %d updates:\n%s", self.updates, budget)
        if cfg.no_save:
            return
        names = [f"checkpoint_1_{self.updates}"] * self._is_at(cfg.save_interval_updates)
        names += ["checkpoint_best"] * (score is not None and score == self._best)
        ranked = f"checkpoint.best_{cfg.best_checkpoint_metric}_"
        if score is not None and cfg.keep_best_checkpoints > 0:
            names.append(f"{ranked}{score:.3f}{self.updates}")  # Its last digits part any ties.
        names.append("checkpoint_last")
        if self.workers.rank == 0:
            first, *copies = [folder.path / f"{x}{folder.suffix}.pt" for x in names]
            write_state(utils.move_to_cpu(self._checkpoint(val_loss=score)), first)
            for path in copies:
                copy_checkpoint(first, path)
            logger.info("saved %s, of update %d", folder.last, self.updates)
            spared = cfg.keep_interval_updates_pattern
            folder.keep("checkpoint_1_", cfg.keep_interval_updates, spared=spared)
            folder.keep(ranked, cfg.keep_best_checkpoints, cfg.maximize_best_checkpoint_metric)
        self.guard.note_checkpoint(folder.last)

    def choose_searches(self) -> None:
        """For the last checkpoint, and the best."""
        data, last, best = self.cfg.dataset, self.folder.last, self.folder.best
        if self.workers.rank or not self.task.keeps_dictionary:
            return
        split = None if data.disable_validation else data.valid_subset.split(",")[0]
        is_best = best.exists() and Checkpoint.peek(best).updates == self.updates
        try:
            if self.task.choose_searches(last, split, str(self.device)) and is_best:
                copy_checkpoint(last, best)
            elif best.exists():
                self.task.choose_searches(best, split, str(self.device))
        except KeyboardInterrupt:
            logger.info("SIGINT: training is done; the same command chooses the searches")
            sys.exit(launch.SIGNALLED + SIGINT)

    def _checkpoint(self, **extra: Any) -> dict[str, Any]:
        self.consolidate_optimizer()
        state = self.state_dict()
        # Older optimizers, such as sgd, have a Namespace for a config, which a safe load refuses.
        state["cfg"] = {group: plain(flags) for group, flags in state["cfg"].items()}
        extra |= {"train_iterator": self.stream.state_dict(), "run": self._run}
        extra |= {"health": asdict(self.guard.health), "patience": self._patience}
        extra |= {"clock": asdict(self._clock)} if self._clock else {}
        state["extra_state"] |= extra | ({} if self._best is None else {"best": self._best})
        return state

    # Starting and resuming

    def __init__(
        self, cfg: Any, workers: Workers, folder: RunFolder, log: RunLog, choices: str, began: float
    ) -> None:
        np.random.seed(cfg.common.seed)
        utils.set_torch_seed(cfg.common.seed)
        task = tasks.setup_task(cfg.task)
        task.start = start = Start.find(cfg.checkpoint)
        device = torch.device("cuda" if torch.cuda.is_available() and not cfg.common.cpu else "cpu")
        hardware.check_fits(lambda: task.build_model(cfg.model).network, device)
        model = task.build_model(cfg.model)
        super().__init__(cfg, task, model, task.build_criterion(cfg.criterion))
        workers.copy_from_first(list(self.model.parameters()))
        self.workers, self.folder, self.log = workers, folder, log
        for subset in () if cfg.dataset.disable_validation else cfg.dataset.valid_subset.split(","):
            task.load_dataset(subset)
        if first := next(iter(task.datasets.values()), None):  # It decides on the best checkpoint.
            names = [*validation.score_names(first.bitexts, task.card.supervised), LATEST]
            check_choice("--best-checkpoint-metric", cfg.checkpoint.best_checkpoint_metric, names)

        limits = BatchLimits(cfg.dataset.max_tokens, cfg.dataset.batch_size)
        seed = cfg.common.seed + cfg.dataset.update_ordered_indices_seed
        self.stream = task.stream(limits, seed, workers.count, workers.rank)
        how = task.cfg.precision, task.cfg.pass_tokens, cfg.optimization.clip_norm
        self.updater = Updater(model.network, self.criterion.loss(is_training=True), *how, workers)
        self.guard = Guard(model.network, task.mixture, limits, workers)

        self._run = describe_run(task, cfg)
        self._run["choices"] = choices
        self._time_limit = 3600 * max(cfg.optimization.stop_time_hours, 0) or math.inf
        self._clock = (
            Clock(self._time_limit, chooses_searches=task.keeps_dictionary)
            if task.is_timed
            else None
        )
        self._better = max if cfg.checkpoint.maximize_best_checkpoint_metric else min
        self._patience, self._signals = {}, list[int]()
        if len(set(workers.gather(start and start.checkpoint.updates))) > 1:
            raise MnmtError(
                "The workers found different checkpoints. Every node must see the same files: put "
                "--save-dir on a shared file system."
            )
        if hardware.compiles(task.cfg.compile, device, task.cfg.max_update, self._time_limit):
            model.network.compiler = Compiler()
        self.lr_step(epoch=1)
        if start and start.is_resumed:
            self._resume(start)
        if self._clock:
            self._start_time = began

    def _resume(self, start: Start) -> None:
        cfg, saved, folder = self.cfg.checkpoint, start.checkpoint, self.folder
        changed, keeps_place, keeps_scores = start.compare(self._run, self.cfg)
        self._run["choices"] = saved.run.get("choices", "")
        if changed:
            logger.info("%s is a run with %s", saved.path, changed)
        tidying = None if cfg.no_save else folder.plan(saved, keeps_scores)

        extra = deepcopy(saved.state["extra_state"])  # Tensors must not stay mapped to the file.
        self._optim_history = saved.state["optimizer_history"]
        self._previous_training_time = self._cumulative_training_time = saved.training_seconds
        self._start_time, self._was_interrupted = time.time(), extra.get("interrupted", False)
        if self._clock:
            self._clock = self._clock.resumed(extra.get("clock"), saved.training_seconds)
        if extra.get("health"):
            self.guard.health = Health(**extra["health"])
        self.stream.feed.stream.updates = saved.updates
        if keeps_place:
            self.stream.load_state_dict(extra["train_iterator"])
        if keeps_scores:
            self._patience = extra.get("patience", {})
            self._best = extra.get("best") if not tidying or tidying.has_best else None
            # fairseq would replace the default meters, and go on writing to the old ones.
            metrics.get_meters("default").load_state_dict(extra["metrics"].pop("default"))
            metrics.load_state_dict(extra["metrics"])

        self._num_updates = saved.updates
        if self._clock:
            self._set_time_spent(self._clock.spent)
        self.is_finished = not self._was_interrupted and (
            0 < self.cfg.optimization.max_update <= saved.updates
            or self._has_no_time
            or 0 < cfg.patience <= self._patience.get("num_runs", 0)
        )
        if self.is_finished:
            start.check_is_result(changed, folder)
        else:
            self._resume_optimizer(start)
        self.workers.gather(None)  # All have read what the first may now move.
        is_in_place = self.is_finished and saved.path == folder.last
        if tidying and self.workers.rank == 0 and not is_in_place:
            tidying.apply()

    def _resume_optimizer(self, start: Start) -> None:
        saved, schedule = start.checkpoint, self.lr_scheduler
        if not (state := saved.state.get("last_optimizer_state")):
            raise MnmtError(
                f"{saved.path} was saved with --no-save-optimizer-state, so it cannot be resumed. "
                "Give it to --finetune-from-model, with another --save-dir."
            )
        if "reset_lr_scheduler" not in start.resets:
            schedule.load_state_dict(self._optim_history[-1]["lr_scheduler_state"])
        overrides = ast.literal_eval(self.cfg.checkpoint.optimizer_overrides)
        self.optimizer.load_state_dict(deepcopy(state), overrides)
        self.lr_step(epoch=1)
        logger.info("resuming %s, of update %d", saved.path, saved.updates)
        # Other flags, such as a higher --max-update, can lift the rate at once and undo much.
        rates = state["param_groups"][0]["lr"], self.get_lr()
        if isinstance(schedule, Trapezoid):
            schedule.warm_up_again(self.updates, rates[0])
        elif rates[1] > rates[0]:
            self.guard.warn(
                f"the learning rate jumps from {rates[0]:.3g} to {rates[1]:.3g}, which may undo "
                "some training. Only --lr-scheduler mnmt_trapezoid warms up again."
            )

    def begin(self) -> None:
        """The command has been accepted, and there is work to do."""
        cfg, task, mixture = self.cfg, self.task, self.task.mixture
        write_settings(task.cfg, self._run["choices"])
        report_for_data(task.cfg, task.store, mixture, is_fresh=not task.start)
        hardware.tune_allocator(self.device)
        self.lr_step_begin_epoch(epoch=1)
        task.begin_epoch(1, self.model)
        self.guard.begin(self.updates, task.start and task.start.checkpoint.path)
        for name, priority in (("wall", 790), ("train_wall", 800)):
            metrics.log_start_time(name, priority, round=0)

        trained = sum(x.numel() for x in self.optimizer.params)
        total = sum(x.numel() for x in self.model.parameters())
        logger.info(f"num. model params: {total:,} (num. trained: {trained:,})")
        ends = (0, max(task.last_update - 1, 0))
        chances = dict.fromkeys(format_chances(mixture.chances(updates)) for updates in ends)
        logger.info("chances of drawing a mini-batch: %s", "; and in the end: ".join(chances))
        if (interval := cfg.checkpoint.save_interval_updates) > 0:
            logger.info("saving every %d updates, and at the end", interval)
        if (size := self.stream.feed.update_freq) > 1:
            logger.info("mini-batches run together, up to %d tokens", self.updater.pass_tokens)
        is_unmixed = size * self.workers.count == 1 < len(mixture.targets)
        if is_unmixed and cfg.optimizer._name != "mnmt_muon":
            logger.warning(
                "each update has only one direction, from which fairseq's optimizers learn slowly. "
                "Mix several with --update-freq, and lower --max-tokens to match."
            )
