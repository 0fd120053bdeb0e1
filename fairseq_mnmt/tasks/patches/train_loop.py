"""Runs fairseq's training loop with this package's trainer, saving and signals in place.

The patches last for one run of one task. Any other run finds fairseq as it was.
"""

import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from signal import SIGINT
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.distributed import utils as distributed_utils

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.patches import signals, workers
from fairseq_mnmt.tasks.patches.loading import load_without_code
from fairseq_mnmt.tasks.patches.log import showing
from fairseq_mnmt.tasks.patches.replacing import replacing
from fairseq_mnmt.tasks.patches.save_dir import WholeCopies, claiming
from fairseq_mnmt.tasks.patches.tracebacks import one_line
from fairseq_mnmt.tasks.patches.trainer import Hooks, ResumableTrainer, State
from fairseq_mnmt.tasks.training.screen import Screen

logger = logging.getLogger(__name__)

# Imported only when they run, since their import sends all logging to standard output.
_TRAIN, _VALIDATE = "fairseq_cli.train", "fairseq_cli.validate"
_Outcome = tuple[list[float | None], bool]  # validation scores, and whether to stop


def take_over(task: str, hooks: Hooks) -> None:
    """Have `fairseq-train` run this task by way of `_train`, in every worker.

    `fairseq-validate` gets only the log.
    """
    original = distributed_utils.call_main

    def call_main(cfg: Any, main: Callable[..., None], **kwargs: Any) -> None:
        script = _script_of(main) if getattr(cfg.task, "_name", None) == task else None
        if script == _VALIDATE:
            original(cfg, _validate_checkpoint, **kwargs)
        elif script != _TRAIN:
            original(cfg, main, **kwargs)
        elif workers.will_spawn(cfg.distributed_training):
            on_cpu = cfg.common.cpu or not torch.cuda.is_available()
            count = cfg.distributed_training.distributed_world_size
            with workers.supervising(count if on_cpu else None):
                original(cfg, partial(_train_as_child, hooks))
        else:
            original(cfg, partial(_train, hooks))

    distributed_utils.call_main = call_main
    _refuse_other_ways_in(task)


def _refuse_other_ways_in(task: str) -> None:
    """fairseq-hydra-train imports the plugin too late. Its workers would not share gradients."""
    original = checkpoint_utils.load_checkpoint

    def load_checkpoint(cfg: Any, trainer: Any, **kwargs: Any) -> Any:  # `_train` replaces this.
        if getattr(trainer.cfg.task, "_name", None) == task:
            raise MnmtError(f"--task {task} trains only through fairseq-train. Use that command.")
        return original(cfg, trainer, **kwargs)

    checkpoint_utils.load_checkpoint = load_checkpoint


def _script_of(main: Callable[..., None]) -> str | None:
    """Under `python -m`, only its spec has the script's name."""
    spec = getattr(main, "__globals__", {}).get("__spec__")
    return spec.name if spec else None


def _validate_checkpoint(cfg: Any, **kwargs: Any) -> None:
    script = import_module(_VALIDATE)
    utils.reset_logging()  # Now, since later it would undo `showing`.
    with replacing(script, reset_logging=lambda: None), showing(cfg.common):
        script.main(cfg, **kwargs)


def _train_as_child(hooks: Hooks, cfg: Any) -> None:
    try:
        _train(hooks, cfg)
    except MnmtError as error:  # torch would hand it to the parent as a traceback.
        sys.exit(one_line(error))


def _train(hooks: Hooks, cfg: Any) -> None:
    script = import_module(_TRAIN)
    with ExitStack() as stack:
        screen = stack.enter_context(showing(cfg.common))
        stack.enter_context(workers.keeping_contact(cfg.distributed_training.heartbeat_timeout))
        if distributed_utils.is_master(cfg.distributed_training):
            folder, suffix = Path(cfg.checkpoint.save_dir), cfg.checkpoint.checkpoint_suffix
            stack.enter_context(claiming(folder, suffix))
        stack.enter_context(_patched(script, hooks, screen))
        try:
            script.main(cfg)
        except KeyboardInterrupt:  # Before the first update, so there is nothing to save.
            sys.exit(signals.exit_status(SIGINT))


@contextmanager
def _patched(script: Any, hooks: Hooks, screen: Screen) -> Iterator[None]:
    # It keeps a run's best score as an attribute, which an earlier run may have left.
    vars(script.should_stop_early).clear()
    after_update = partial(_after_update, script.validate_and_save)
    with (
        replacing(
            script,
            Trainer=partial(ResumableTrainer, hooks, script.should_stop_early),
            train=partial(_run_updates, script.train, after_update, screen),
            validate_and_save=after_update,
            validate=partial(_validate, script.validate),
            get_valid_stats=partial(_valid_stats, script.get_valid_stats),
        ),
        replacing(
            checkpoint_utils,
            PathManager=WholeCopies,
            load_checkpoint=lambda _, trainer, **__: trainer.restore(),
            load_checkpoint_to_cpu=load_without_code,
            # fairseq keeps the best score as an attribute of whatever has this name.
            save_checkpoint=partial(_save, checkpoint_utils.save_checkpoint),
        ),
    ):
        yield


def _run_updates(
    train: Callable[..., _Outcome],
    validate_and_save: Callable[..., _Outcome],
    screen: Screen,
    cfg: Any,
    trainer: ResumableTrainer,
    task: Any,
    iterator: Any,
) -> _Outcome:
    """fairseq's one long epoch. A stop puts off the validation and the save that were due."""
    if trainer.is_finished():
        logger.info("nothing to do: this run ended at update %d", trainer.get_num_updates())
        return [None], True
    if hours := cfg.optimization.stop_time_hours:
        screen.end_within(3600 * hours - trainer.cumulative_training_time())
    with signals.catching(trainer.note_signal):
        try:
            if trainer.was_interrupted:
                trainer.guard.begin()
                trainer.was_interrupted = False
                subsets = cfg.dataset.valid_subset.split(",")
                scores, is_over = validate_and_save(cfg, trainer, task, iterator, subsets, False)
                if is_over:
                    return scores, True
            return train(cfg, trainer, task, iterator)
        except signals.Stopped as stop:
            logger.info("%s: stopping after update %d", stop.signal.name, trainer.get_num_updates())
            trainer.save_interrupted(iterator)
            sys.exit(signals.exit_status(stop.signal))


def _after_update(
    validate_and_save: Callable[..., _Outcome], cfg: Any, trainer: ResumableTrainer, *args: Any
) -> _Outcome:
    trainer.stop_if_asked()
    scores, is_over = validate_and_save(cfg, trainer, *args)
    if is_over:
        trainer.guard.check_last_weights()
    return scores, is_over


def _validate(
    validate: Callable[..., list[float | None]], cfg: Any, trainer: ResumableTrainer, *args: Any
) -> list[float | None]:
    return validate(cfg, trainer, *args) if trainer.guard.allows_saving() else [None]


def _valid_stats(
    get_valid_stats: Callable[..., State], cfg: Any, trainer: ResumableTrainer, *args: Any
) -> State:
    stats = get_valid_stats(cfg, trainer, *args)
    if not math.isfinite(stats["loss"]):
        raise trainer.guard.diverged("the validation loss is not finite")
    return stats


def _save(save: Callable[..., None], cfg: Any, trainer: ResumableTrainer, *args: Any) -> None:
    if trainer.guard.allows_saving():
        save(cfg, trainer, *args)
        if not cfg.no_save:
            trainer.guard.note_checkpoint(trainer.last_checkpoint)
