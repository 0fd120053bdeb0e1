"""What training and validating show: fairseq's formats for programs, and ours for a person."""

import logging
import os
import re
from bisect import insort
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from fairseq.data.iterators import CountingIterator
from fairseq.logging import meters, metrics
from fairseq.logging.progress_bar import format_stat, progress_bar
from tabulate import SEPARATING_LINE, tabulate

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.progress import Bars, bars_below_log
from fairseq_mnmt.tasks.resuming import plain
from fairseq_mnmt.tasks.task import ENDLESS
from fairseq_mnmt.tasks.tracebacks import one_line

Stats = Mapping[str, Any]

_ALL_UP_TO, _EACH_END = 12, 3  # directions. Of more, only the best and the worst are shown.
_OF_A_DIRECTION = re.compile(r"(loss|bleu)_(.+[-:].+)")
# Left out of a line on a terminal, where it should not wrap. The bar shows the speed.
_DETAILS = ("nll_loss", "ups", "wpb", "bsz", "train_wall", "wall")
_FOR_A_PERSON = (None, "tqdm")  # values of --log-format
_ONLINE = ("aim_repo", "aim_run_hash", "tensorboard_logdir", "wandb_project", "azureml_logging")


@contextmanager
def logging_run(cfg: Any, is_training: bool) -> Iterator["RunLog"]:
    """Around one command."""
    common, root = cfg.common, logging.getLogger()
    has_bars = common.log_format in _FOR_A_PERSON and not common.no_progress_bar
    with ExitStack() as stack:
        stack.callback(setattr, metrics, "MetersDict", metrics.MetersDict)
        metrics.MetersDict = _ManyMeters
        metrics.reset()
        bars = stack.enter_context(bars_below_log(has_bars and root.isEnabledFor(logging.INFO)))
        if common.log_file and is_training:
            stack.enter_context(_copying_to(common.log_file))
        yield RunLog(cfg, bars, is_training)


@contextmanager
def _copying_to(path: str) -> Iterator[None]:
    file = logging.FileHandler(path, encoding="utf-8")
    logging.getLogger().addHandler(file)
    try:
        yield
    except MnmtError as error:
        file.emit(logging.makeLogRecord({"msg": one_line(error)}))
        raise
    finally:
        logging.getLogger().removeHandler(file)
        with suppress(OSError):  # A full disk has had its warning.
            file.close()


class _ManyMeters(meters.MetersDict):
    """Puts meters in order when they are read. fairseq reorders all whenever one is added."""

    def __setitem__(self, key: str, value: tuple[int, Any]) -> None:
        insort(self.priorities, (value[0], len(self.priorities), key))
        OrderedDict.__setitem__(self, key, value[1])

    def get_smoothed_values(self) -> dict[str, Any]:
        return {key: self.get_smoothed_value(key) for _, _, key in self.priorities if key[0] != "_"}


class RunLog:
    """TensorBoard and the like get all figures, whatever the format."""

    def __init__(self, cfg: Any, bars: Bars, is_training: bool) -> None:
        self._cfg, self.bars, self._is_training = cfg, bars, is_training
        self._format = cfg.common.log_format

    @contextmanager
    def training(self, done: int, seconds_left: float) -> Iterator[Callable[[], None]]:
        """Give a function to call after each update. The run's means come at the end."""
        last, interval = self._cfg.optimization.max_update, self._cfg.common.log_interval
        log = self._fairseqs(CountingIterator(count(done + 1), done, last or ENDLESS))
        log.update_config({group: plain(self._cfg[group]) for group in self._cfg})
        updates = iter(log)  # It counts them as they go by.

        def note_update() -> None:
            nonlocal done
            advance(1)
            if (done := next(updates)) % interval == 0:
                self._show(log.log, "train_inner", done, "{}", self.bars.time_left)
                metrics.reset_meters("train_inner")

        with self.bars.showing("training", last or None, done=done, limit=seconds_left) as advance:
            yield note_update
        if metrics.get_meters("train"):
            self._show(log.print, "train", done, "means of the run: {}")

    def _show(self, write: Any, tag: str, updates: int, line: str, time_left: str = "") -> None:
        stats = metrics.get_smoothed_values(tag)
        stats["wall"] = round(metrics.get_meter("default", "wall").elapsed_time, 0)
        known = {key: x for key, x in stats.items() if x is not None}  # An idle direction is None.
        write(stats if self._format == "json" else known, tag, updates)
        if self._format in _FOR_A_PERSON:
            line = line.format(training_line(known, is_brief=self.bars.is_below_log))
            line += f", time_left={time_left}" * bool(time_left and not self.bars.is_below_log)
            logging.getLogger(tag).info(line)

    def validation(self, subset: str, stats: Stats, supervised: Collection[Direction]) -> None:
        self._fairseqs([], f"valid on '{subset}' subset").print(stats, subset)
        if self._format in _FOR_A_PERSON:
            title = f"validation on '{subset}'"
            if "num_updates" in stats:
                title += f" after update {stats['num_updates']:,}"
            for key in [key for key in stats if key.startswith("best_")]:
                title += f" (best {key.removeprefix('best_')} so far: {stats[key]:g})"
            logging.getLogger(subset).info("%s\n%s", title, validation_table(stats, supervised))

    def _fairseqs(self, steps: Any, prefix: str | None = None) -> Any:
        cfg, options = self._cfg, dict[str, Any](epoch=1 if self._is_training else None)
        if self._is_training and cfg.distributed_training.distributed_rank == 0:
            folder = cfg.checkpoint.save_dir
            options |= {name: cfg.common[name] for name in _ONLINE}
            options |= {"aim_param_checkpoint_dir": folder}
            options |= {"wandb_run_name": os.environ.get("WANDB_NAME", Path(folder).name)}
        own_format = "none" if self._format in _FOR_A_PERSON else self._format
        return progress_bar(steps, own_format, cfg.common.log_interval, prefix=prefix, **options)


def training_line(stats: Stats, is_brief: bool) -> str:
    """As `--log-format simple` writes it, with the directions from the lowest loss up."""
    pairs = {key: f"{key}={format_stat(x)}" for key, x in stats.items()}
    directions = sorted(filter(_OF_A_DIRECTION.fullmatch, stats), key=stats.__getitem__)
    each = _shortened([pairs.pop(key) for key in directions], "{:,} more".format)
    if is_brief:
        return ", ".join(pair for key, pair in pairs.items() if key not in _DETAILS)
    return ", ".join([*pairs.values(), *each])


def validation_table(stats: Stats, supervised: Collection[Direction]) -> str:
    """The supervised directions and their mean, and below them the zero-shot ones."""

    def rows_of(names: list[str]) -> list[Any]:
        if len(names) > _ALL_UP_TO:
            names.sort(key=lambda name: (-stats[f"bleu_{name}"], stats[f"loss_{name}"]))
        rows = [[x, f"{stats[f'loss_{x}']:.3f}", f"{stats[f'bleu_{x}']:.1f}"] for x in names]
        return _shortened(rows, lambda count: [f"({count:,} more)", "", ""])

    names = [key.removeprefix("loss_") for key in stats if key.startswith("loss_")]
    trained = set(map(str, supervised))
    rows = rows_of([name for name in names if name in trained])
    rows.append(["mean", f"{stats['loss']:.3f}", f"{stats['bleu']:.1f}"])
    if "bleu_zero_shot" in stats:
        rows += [SEPARATING_LINE, *rows_of([name for name in names if name not in trained])]
        rows.append(["zero-shot mean", "", f"{stats['bleu_zero_shot']:.1f}"])
    headers, alignment = ("direction", "loss", "BLEU"), ("left", "right", "right")
    return tabulate(rows, headers, colalign=alignment, disable_numparse=True)


def _shortened(ranked: list[Any], others: Callable[[int], Any]) -> list[Any]:
    if len(ranked) <= _ALL_UP_TO:
        return ranked
    return [*ranked[:_EACH_END], others(len(ranked) - 2 * _EACH_END), *ranked[-_EACH_END:]]
