"""A run's full settings, as a file for `--config`."""

import logging
import sys
from pathlib import Path
from typing import Any

import yaml
from omegaconf import DictConfig

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import replacing_file
from fairseq_mnmt.tasks.command_line.catalogue import KnownFlag, Part
from fairseq_mnmt.tasks.command_line.config_file import PATHS
from fairseq_mnmt.tasks.command_line.effects import COMMANDS_OF, why_ignored
from fairseq_mnmt.tasks.command_line.words import typed_in
from fairseq_mnmt.tasks.resuming import DEFAULT_RESTORE_FILE, plain
from fairseq_mnmt.tasks.training.flags import FAIRSEQ_PRECISIONS

logger = logging.getLogger(__name__)

_HEADER = """\
# This run's settings, as fairseq-train wrote them. To repeat it:
#   fairseq-train --user-dir fairseq_mnmt --config THIS_FILE --save-dir ANOTHER_FOLDER
"""
# Each kind of part, and the group of the configuration that it fills.
_PARTS = {"task": "task", "arch": "model"}
_PARTS |= {kind: kind for kind in ("criterion", "optimizer", "lr_scheduler")}
_GROUPS = ("optimization", "dataset", "checkpoint", "distributed_training", "common")
# These belong to one launch on one machine, or to an online log of that run.
_LEFT_OUT = {"user_dir", "device_id", "aim_run_hash"}
_LEFT_OUT |= {f"distributed_{x}" for x in ("rank", "backend", "init_method", "port", "no_spawn")}
_LEFT_OUT |= set(FAIRSEQ_PRECISIONS)  # They have become --precision.


def settings_path(save_dir: str, suffix: str) -> Path:
    return Path(save_dir, f"settings{suffix}.yaml")


def write_settings(task_cfg: DictConfig) -> None:
    """For when training begins: the command has been accepted, and the run holds its folder."""
    cfg: Any = task_cfg._get_root()
    if cfg.distributed_training.distributed_rank != 0:
        return
    path = settings_path(cfg.checkpoint.save_dir, cfg.checkpoint.checkpoint_suffix)
    if cfg.checkpoint.no_save and path.exists():  # It describes the checkpoints beside it.
        return
    text = "\n".join([_HEADER, *map(_dump, _sections(cfg))])
    try:
        if _is_the_users(path):
            logger.info("%s is left as it is, so this run's settings are not written", path)
            return
        with replacing_file(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise MnmtError(f"Cannot write {path}: {error.strerror}.") from None


def _is_the_users(path: Path) -> bool:
    if not path.exists():
        return False
    config = typed_in(sys.argv[1:]).get("--config")
    if config and Path(config).exists() and path.samefile(config):
        return True
    return not path.read_bytes().startswith(_HEADER.partition("\n")[0].encode())


def _sections(cfg: Any) -> list[dict[str, Any]]:
    sections = []
    for kind, group in _PARTS.items():
        values = plain(cfg[group])
        part = Part(kind, values["_name"])
        names = [x.dest for x in part.actions() if not why_ignored(KnownFlag(x, [part]), "train")]
        own = {name: values[name] for name in names if name != "lr"}  # Some schedules repeat it.
        sections.append({kind: part.name} | own)
    for group in _GROUPS:
        values = plain(cfg[group])
        _leave_implied_values_open(values)
        names = [name for name in values if "train" in COMMANDS_OF.get(name, ())]
        sections.append({name: values[name] for name in names if name not in _LEFT_OUT})
    return sections


def _leave_implied_values_open(values: dict[str, Any]) -> None:
    """So that they follow, when a command line overrides the flag that they follow from."""
    for name in ("max_tokens", "batch_size"):
        if name in values and values[f"{name}_valid"] == values[name]:
            values[f"{name}_valid"] = None
    if values.get("best_checkpoint_metric", "").startswith("bleu"):
        values["maximize_best_checkpoint_metric"] = None


def _dump(section: dict[str, Any]) -> str:
    entries = {name.replace("_", "-"): _as_written(name, x) for name, x in section.items()}
    return yaml.safe_dump(entries, sort_keys=False, allow_unicode=True, width=sys.maxsize)


def _as_written(name: str, value: Any) -> Any:
    if name in PATHS and value and (name, value) != ("restore_file", DEFAULT_RESTORE_FILE):
        return str(Path(value).absolute())
    if isinstance(value, list):
        return value[0] if len(value) == 1 else ",".join(map(str, value))
    return value
