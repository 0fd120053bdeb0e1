"""With no --preset: a new run's flags are chosen, and a resumed run keeps those that it stored."""

import logging
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields
from statistics import fmean
from typing import Any

import numpy as np
import torch

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.corpus.yaml_nodes import TRUTH
from fairseq_mnmt.data.held_out_store import ONE_IN
from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.monolingual import count_lines, share_of_new_words
from fairseq_mnmt.data.store import IdColumn, Store
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell
from fairseq_mnmt.languages import Direction, languages_of
from fairseq_mnmt.models.options import ModelOptions, Size
from fairseq_mnmt.tasks import flag_checks, launch
from fairseq_mnmt.tasks.catalogue import LATEST, NO_DATA, Catalogue, typed_in
from fairseq_mnmt.tasks.choices import SHARES, Facts, choose
from fairseq_mnmt.tasks.config import AUTO
from fairseq_mnmt.tasks.config_file import positionals, prepend
from fairseq_mnmt.tasks.resuming import Start
from fairseq_mnmt.tasks.tracebacks import COMMAND
from fairseq_mnmt.training import hardware

logger = logging.getLogger(__name__)

_DIRECTIONS_MEASURED = 25
_LINES_MEASURED = 10_000  # of a text, to count its tokens
_WHOLE_NUMBERS = ("update_freq", "max_tokens", "batch_size")  # whatever fairseq makes of them
_KEPT_PARTS = ("task", "criterion", "optimizer", "lr_scheduler")
_KEPT_GENERAL = {
    "common": "seed",
    "optimization": "lr max_update stop_time_hours update_freq clip_norm",
    "dataset": """max_tokens batch_size max_tokens_valid batch_size_valid valid_subset
        validate_interval_updates disable_validation""",
    "checkpoint": """save_interval_updates keep_interval_updates patience best_checkpoint_metric
        maximize_best_checkpoint_metric""",
}
# To type one flag of such a group is to speak for all of it.
_GROUPS = (
    "max_update stop_time_hours",
    "max_tokens batch_size max_tokens_valid batch_size_valid",
    "sampling_policy sampling_temperature sampling_weights",
    "best_checkpoint_metric maximize_best_checkpoint_metric",
)


def expand(words: list[str], flags: Catalogue, general: Namespace) -> list[str]:
    """The command line, after what it leaves of the computed preset."""
    typed = _values(words, flags)
    if typed.get("preset", AUTO) != AUTO:
        return words
    for option in typed_in(words):  # Its value would pass for the data folder.
        if option.startswith("--") and option not in flags:
            raise MnmtError(flags.why_unknown(option))
    if not (found := positionals(words, flags)):
        raise MnmtError(NO_DATA)
    start = flag_checks.find_start(general)
    workers = _workers(general, typed)
    if start and start.is_resumed and not start.checkpoint.is_derived:
        values = _kept(start.checkpoint, typed, flags, workers)
        place = flag_checks.STORED
        logger.info("flags that are not given keep their values from %s", start.checkpoint.path)
    else:
        COMMAND.choices = choose(_facts(Store(found[0]), typed, general, workers, start), typed)
        values = {"preset": AUTO} | {choice.flag: choice.value for choice in COMMAND.choices}
        place = f"--preset {AUTO}"
    texts = {name: str(value) for name, value in values.items()}
    return prepend(texts, dict.fromkeys(texts, place), words, flags)


def _values(words: list[str], flags: Catalogue) -> dict[str, Any]:
    """The typed flags by name, each as a switch's state, a number or text."""
    values: dict[str, Any] = {}
    joined = {word.partition("=")[0] for word in words if "=" in word}
    for option, text in typed_in(words).items():
        if (flag := flags.get(option)) and flag.is_switch:
            values[flag.name] = option not in joined or TRUTH.get(str(text).lower(), True)
        elif flag:
            kind = int if flag.name in _WHOLE_NUMBERS else flag.action.type
            with suppress(ValueError):  # The parser will name it.
                values[flag.name] = (kind if kind in (int, float) else str)(text or "")
    return values


def _workers(general: Namespace, typed: Mapping[str, Any]) -> int:
    if launch.is_launched():
        return int(os.environ["WORLD_SIZE"])
    is_given = flag_checks.has_gpu(general) or "distributed_world_size" in typed
    return max(general.distributed_world_size, 1) if is_given else 1


def _facts(
    store: Store, typed: Mapping[str, Any], general: Namespace, workers: int, start: Start | None
) -> Facts:
    options = {x.name: typed[x.name] for x in fields(MixtureOptions) if x.name in typed}
    mixture = Mixture(store, MixtureOptions(**options), 0)
    parallel, lessons = mixture.parallel, mixture.lessons
    languages = languages_of(parallel)
    texts, lines = [lesson.bitext.target for lesson in lessons], Counter[Direction]()
    for lesson in lessons:
        lines[lesson.direction] += len(lesson.bitext.target)
    own = {code: count_lines(store, code) for code in languages}
    spare = [
        max(1 - len(bitext.target) / max(own[d.target], 1), 0) if d.reverse in parallel else 0
        for d, bitext in parallel.items()
    ]
    sample = list(parallel)[:: len(parallel) // _DIRECTIONS_MEASURED + 1]
    targets = ([d.target for d in parallel if d.source == pivot] for pivot in languages)
    led_to = {(one, other) for each in targets for one in each for other in each if one != other}
    device = torch.device("cuda" if flag_checks.has_gpu(general) else "cpu")
    return Facts(
        lines=sum(map(len, texts)),
        tokens=_tokens(texts),
        largest=max(lines.values()),
        spare=fmean(spare),
        new_words=fmean(share_of_new_words(store, direction) for direction in sample),
        languages=len(languages),
        directions=len(lines),
        zero_shot=len(led_to - parallel.keys()),
        is_weighted=bool(store.weights),
        has_validation=any(
            x and len(x.source) for x in (store.bitext("valid", d) for d in parallel)
        ),
        can_hold_out=any(not x.corpus and len(x.bitext.target) >= ONE_IN for x in lessons),
        vocabulary=len(store.vocabulary.shared),
        is_gpu=device.type == "cuda",
        has_bfloat16=typed.get("precision") != "float32" and hardware.has_bfloat16(device),
        threads=launch.threads_of_each(workers),
        workers=workers,
        fine_tunes=_shape(start.checkpoint) if start else None,
        is_imported=bool(start and start.checkpoint.card.pretrained),
    )


def _tokens(texts: Iterable[IdColumn]) -> int:
    samples = ((x, np.arange(0, len(x), len(x) // _LINES_MEASURED + 1)) for x in texts if len(x))
    return sum(round(len(text) * text.lengths(lines).mean()) for text, lines in samples)


def _shape(checkpoint: Checkpoint) -> Size:
    names = checkpoint.options.keys() & {each.name for each in fields(ModelOptions)}
    options = ModelOptions(**{name: checkpoint.options[name] for name in names})
    size = options.size._replace(width=options.width)
    return size._replace(layers=options.decoder_layers or size.layers)


def _kept(
    saved: Checkpoint, typed: Mapping[str, Any], flags: Catalogue, workers: int
) -> dict[str, Any]:
    """The model's own flags are not among them: every run takes those from its checkpoint."""
    cfg = saved.state["cfg"]
    values = {kind: cfg[kind]["_name"] for kind in _KEPT_PARTS}
    for kind in _KEPT_PARTS:
        for name, value in cfg[kind].items():
            flag = flags.get(spell(name))
            if flag and (kind, values[kind]) in flag.components and not flag.why_ignored("train"):
                values[name] = value
    for group, names in _KEPT_GENERAL.items():
        values |= {name: cfg[group].get(name) for name in names.split()}
    batches = values["update_freq"][0] * cfg["distributed_training"]["distributed_world_size"]
    values["update_freq"] = max(round(batches / workers), 1)

    left_out = {"data"}.union(*(x for x in map(str.split, _GROUPS) if typed.keys() & x))
    ended = tuple(f"{name}_" for name in SHARES if typed.get(name) == 0)  # with their own flags
    left_out |= {name for name in values if name.startswith(ended) and name not in SHARES}
    ranks = typed.keys() & {"patience", "keep_best_checkpoints"}
    if ranks and values["best_checkpoint_metric"] == LATEST:
        left_out |= {"best_checkpoint_metric", "maximize_best_checkpoint_metric"}
    return {
        name: ",".join(map(str, value)) if isinstance(value, list | tuple) else value
        for name, value in values.items()
        if value is not None and name not in left_out
    }
