"""What `fairseq-train` hands over to: each worker joins the others, and runs the loop."""

import logging
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from signal import SIGINT
from typing import Any

from fairseq.dataclass.initialize import add_defaults

from fairseq_mnmt.checkpoints.save_dir import RunFolder
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks import launch
from fairseq_mnmt.tasks.choices import format_choices
from fairseq_mnmt.tasks.log import logging_run
from fairseq_mnmt.tasks.loop import MnmtTrainer
from fairseq_mnmt.tasks.tracebacks import COMMAND
from fairseq_mnmt.tasks.validate_command import validate

logger = logging.getLogger(__name__)


def hand_over(call_main: Callable[..., None], cfg: Any, main: Any, **kwargs: Any) -> None:
    """In place of fairseq's `call_main`. Other tasks and commands keep their own `main`."""
    # Under `python -m`, only its spec has the script's name.
    script = getattr(getattr(main, "__globals__", {}).get("__spec__"), "name", None)
    is_ours = getattr(cfg.task, "_name", None) == "mnmt"
    if is_ours and script == "fairseq_cli.train":
        run = partial(train, choices=format_choices(COMMAND.choices), began=time.time())
        launch.on_each_worker(call_main, cfg, run)
    else:
        call_main(cfg, validate if is_ours and script == "fairseq_cli.validate" else main, **kwargs)


def train(cfg: Any, choices: str, began: float) -> None:
    add_defaults(cfg)
    folder = RunFolder(Path(cfg.checkpoint.save_dir), cfg.checkpoint.checkpoint_suffix)
    with (
        logging_run(cfg, is_training=True) as log,
        launch.joining(cfg.distributed_training) as workers,
        folder.claimed() if workers.rank == 0 else nullcontext(),
    ):
        if len(set(workers.gather(choices))) > 1:
            raise MnmtError(
                "The workers chose different settings, since their hardware differs. Give "
                "--max-update in place of --stop-time-hours, or a --config."
            )
        if choices:
            logger.info("chosen for this run; a flag of your own wins:\n%s", choices)
        try:
            trainer = MnmtTrainer(cfg, workers, folder, log, choices, began)
            if trainer.is_finished:
                logger.info("nothing to do: this run ended at update %d", trainer.updates)
                trainer.choose_searches()  # It may have been killed after its last save.
                return
            trainer.begin()
        except KeyboardInterrupt:  # Before the first update, so there is nothing to save.
            sys.exit(launch.SIGNALLED + SIGINT)
        trainer.fit()
        logger.info("done training in %.1f seconds", time.time() - began)
