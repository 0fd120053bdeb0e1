"""How a command differs from the run that a checkpoint holds: in flags, text and validation."""

import hashlib
from argparse import Namespace
from collections.abc import Iterator, Mapping
from typing import Any

from omegaconf import OmegaConf

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.mixture import Mixture
from fairseq_mnmt.data.store import Bitext, Store
from fairseq_mnmt.flags import spell
from fairseq_mnmt.languages import Direction

Flags = dict[str, Any]

# All flags of these parts shape the model, so that a plugin's count too, but for a few.
_PARTS = ("model", "task", "criterion", "optimizer", "lr_scheduler")
_NOT_SHAPING = {
    *("_name", "data", "preset", "path", "source_lang", "target_lang", "pivot_lang", "directions"),
    *("save_dir", "save_interval_updates", "restore_file", "finetune_from_model", "update_freq"),
    *("pass_tokens", "checkpoint_activations", "valid_lines", "valid_zero_shot", "tpu"),
}
_BATCHES = "workers times --update-freq"
_GENERAL = {
    "common": ("seed",),
    "optimization": ("lr", "max_update", "stop_time_hours", "clip_norm"),
    "dataset": ("max_tokens", "batch_size"),
    "checkpoint": ("patience", "optimizer_overrides"),
}


def plain(group: Any) -> Any:
    """A group of flags as a dictionary. Older parts, such as sgd, have a Namespace for a config."""
    if isinstance(group, Namespace):
        return vars(group)
    if OmegaConf.is_config(group):
        return OmegaConf.to_container(group, resolve=True, enum_to_str=True)
    return group


def changed_flags(checkpoint: Checkpoint, cfg: Any) -> Iterator[str]:
    """Those that would have given other weights, each as in '--lr 0.003, not 0.001'."""
    before, now = _shaping_flags(checkpoint.state["cfg"]), _shaping_flags(cfg)
    if cfg.optimization.max_update == checkpoint.updates:  # It is asked to end where it stands.
        del now["--max-update"]
    for flag, value in now.items():
        if flag in before and _shown(before[flag]) != _shown(value) and before[flag] != value:
            yield f"{flag} {_shown(before[flag])}, not {_shown(value)}"


def _shaping_flags(cfg: Any) -> Flags:
    flags = {name: x for part in _PARTS for name, x in plain(cfg[part]).items()}
    for group, names in _GENERAL.items():
        values = plain(cfg[group])
        flags |= {name: values[name] for name in names}
    batches = cfg["optimization"]["update_freq"][0]
    batches *= cfg["distributed_training"]["distributed_world_size"]
    # The Namespace of an older part has the whole command line in it.
    foreign = {name for group in cfg if group not in _PARTS for name in _names(cfg[group])}
    left_out = _NOT_SHAPING | foreign - {name for names in _GENERAL.values() for name in names}
    spelled = {spell(name): value for name, value in flags.items() if name not in left_out}
    return spelled | {"--lr-scheduler": plain(cfg["lr_scheduler"])["_name"], _BATCHES: batches}


def _names(group: Any) -> list[str]:
    return list(group) if isinstance(group, Mapping) else []


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_shown, value))
    return "unset" if value in (None, "") else str(value)


def text_checksums(mixture: Mixture, store: Store) -> dict[str, str]:
    """For each lesson, a checksum of the text that it reads from the data folder."""
    table_of = {id(x): n for n, table in enumerate(store.tables) for x in table.columns.values()}
    return {
        lesson.name: " ".join(
            store.table_checksum(table_of[id(side)])
            for side in lesson.bitext
            if id(side) in table_of
        )
        for lesson in mixture.lessons
    }


def validation_checksum(bitexts: Mapping[Direction, Bitext], lines: int) -> str:
    """Of the first `lines` lines of each direction."""
    columns = {id(side): side for bitext in bitexts.values() for side in bitext}
    sums = {key: _sha([x[n] for n in range(min(lines, len(x)))]) for key, x in columns.items()}
    return _sha(sorted((str(d), *(sums[id(side)] for side in x)) for d, x in bitexts.items()))


def scores_compare(checkpoint: Checkpoint, cfg: Any, validation: str) -> bool:
    """Whether a score of this command means what one of the checkpoint's run did."""
    flags = [("checkpoint", f"{x}best_checkpoint_metric") for x in ("", "maximize_")]
    if cfg.checkpoint.best_checkpoint_metric.startswith("loss"):
        flags.append(("criterion", "label_smoothing"))
    if "validation" not in checkpoint.run:  # Then only its flags tell.
        flags += [("dataset", "valid_subset"), ("dataset", "disable_validation")]
        flags.append(("task", "valid_lines"))
    return checkpoint.run.get("validation", validation) == validation and all(
        checkpoint.state["cfg"][group][name] == cfg[group][name] for group, name in flags
    )


def _sha(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()
