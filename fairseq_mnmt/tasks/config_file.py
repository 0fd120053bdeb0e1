"""Files of flags for `fairseq-train`: `--config`, `--preset`, and a run's `settings.yaml`."""

import logging
import os
import sys
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml

from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.corpus.yaml_nodes import read_settings
from fairseq_mnmt.errors import MnmtError, check_choice, did_you_mean
from fairseq_mnmt.files import replacing_file
from fairseq_mnmt.flags import flags_of, spell
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.tasks.catalogue import (
    KINDS,
    PATHS,
    PRECISION_FLAGS,
    RISING,
    WORKS_IN,
    Catalogue,
    Component,
    KnownFlag,
    typed_in,
)
from fairseq_mnmt.tasks.config import AUTO
from fairseq_mnmt.tasks.resuming import DEFAULT_RESTORE_FILE, plain
from fairseq_mnmt.tasks.tracebacks import COMMAND

logger = logging.getLogger(__name__)

PRESETS = Path(__file__).with_name("presets")
OF_ALL_MODELS = {each.name for each in flags_of(ModelOptions)}
_HEADER = """\
# This run's settings, as fairseq-train wrote them. To repeat it:
#   fairseq-train --user-dir fairseq_mnmt --config THIS_FILE --save-dir ANOTHER_FOLDER
"""
# These belong to one launch on one machine, or to an online log of that run, or are --precision.
_NOT_SETTINGS = {"user_dir", "device_id", "aim_run_hash", *PRECISION_FLAGS}
_NOT_SETTINGS |= {
    f"distributed_{x}" for x in ["rank", "backend", "init_method", "port", "no_spawn"]
}


def expand(words: list[str], flags: Catalogue) -> list[str]:
    """The command line, after what it leaves of the --config file, after that of the preset."""
    if sum(word.partition("=")[0] == "--config" for word in words) > 1:
        raise MnmtError("Give only one --config.")
    if (path := typed_in(words).get("--config")) is not None:
        words = prepend(*_read(Path(path), flags), words, flags)
    if (preset := typed_in(words).get("--preset")) and preset != AUTO:
        check_choice("--preset", preset, [AUTO, *sorted(x.stem for x in PRESETS.glob("*.yaml"))])
        values, _ = _read(PRESETS / f"{preset}.yaml", flags)
        if typed_in(words).get("--backbone", "transformer") != "transformer":
            values.pop("rotary", None)  # Only a Transformer has positions.
        words = prepend(values, dict.fromkeys(values, f"--preset {preset}"), words, flags)
    return words


def _read(path: Path, flags: Catalogue) -> tuple[dict[str, str], dict[str, str]]:
    """Each flag's value as it would be typed, and its place in the file."""
    try:
        root = read_settings(path)
    except OSError as error:
        raise MnmtError(f"--config: cannot read {path}: {error.strerror}.") from None
    if not isinstance(root, yaml.MappingNode):
        raise MnmtError(f"{path} must hold a flag on each line, as in 'max-update: 4000'.")
    known = {option[2:] for option in flags if option[:2] == "--"} - {"config", "help"}
    values, places = dict[str, str](), dict[str, str]()
    for key, node in root.value:
        place = f"{path}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise MnmtError(f"{place}: a key is the name of one flag.")
        word, shown = key.value.lstrip("-").replace("_", "-"), excerpt(key.value, 60)
        if word not in known:
            raise MnmtError(f"{place}: unknown key '{shown}'.{did_you_mean(word.lower(), known)}")
        flag = flags[spell(word)]
        if flag.name in places:
            raise MnmtError(f"{place}: '{shown}' is given twice, first in {places[flag.name]}.")
        places[flag.name] = place
        try:
            if node.tag != "tag:yaml.org,2002:null":
                values[flag.name] = _as_typed(node, flag)
        except MnmtError as error:
            raise MnmtError(f"{place}, key '{shown}': {error}") from None
    return values, places


def _as_typed(node: yaml.Node, flag: KnownFlag) -> str:
    if flag.name in PATHS:
        text = os.path.expanduser(_single(node))  # noqa: PTH111 (leaves an unknown ~name)
    elif isinstance(node, yaml.MappingNode):
        text = ",".join(f"{_single(key)}={_single(value)}" for key, value in node.value)
    else:
        text = ",".join(map(_single, node.value if isinstance(node, yaml.SequenceNode) else [node]))
    flag.check(text)
    if flag.name == "task" and text != "mnmt":
        raise MnmtError("--config works only with --task mnmt.")
    if flag.name == "user_dir" and Path(text).name != "fairseq_mnmt":
        raise MnmtError("fairseq reads --user-dir only from the command line.")
    return text


def _single(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or "\0" in node.value:
        raise MnmtError("expected a single value here.")
    return node.value.strip("\n")


def prepend(
    values: Mapping[str, str], places: Mapping[str, str], words: list[str], flags: Catalogue
) -> list[str]:
    typed = {flags[option].name: x for option, x in typed_in(words).items() if option in flags}
    left_out = {*typed, *_of_replaced_components(values, typed, flags), "user_dir"}
    left_out |= {"data"} if positionals(words, flags) else set()
    values = {name: text for name, text in values.items() if name not in left_out}
    COMMAND.places |= {spell(name): places[name] for name in values}
    return [*words_of(values), *words]


def positionals(words: list[str], flags: Catalogue) -> list[str]:
    """The words that are neither a flag nor its value. One is the data folder."""
    return [
        word
        for before, word in pairwise(["", *words])
        if not word.startswith("-") and (before not in flags or flags[before].is_switch)
    ]


def words_of(values: Mapping[str, str]) -> list[str]:
    """The command line that sets these flags. The data folder comes first."""
    data = [f"./{x}" if x.startswith("-") else x for name, x in values.items() if name == "data"]
    return data + [f"{spell(name)}={text}" for name, text in values.items() if name != "data"]


def _of_replaced_components(
    values: Mapping[str, str], typed: Mapping[str, str | None], flags: Catalogue
) -> Iterator[str]:
    """If the command line chooses another optimizer, say, the file's takes its own flags along.

    Schemes differ in the defaults of flags that they share, so none of those is handed on.
    """
    for kind in (x for x in KINDS if x in values and typed.get(x) not in (None, values[x])):
        old, new = Component(kind, values[kind]), Component(kind, str(typed[kind]))
        names = [
            name
            for name in values
            if old in (owners := flags[spell(name)].components)
            and (name not in OF_ALL_MODELS if kind == "arch" else new not in owners)
        ]
        if names:
            logger.info("ignored with the file's %s: %s", old, ", ".join(map(spell, names)))
        yield from names


def settings_path(save_dir: str | Path, suffix: str) -> Path:
    return Path(save_dir, f"settings{suffix}.yaml")


def write_settings(task_cfg: Any, choices: str) -> None:
    """For when training begins: the command has been accepted, and the run holds its folder."""
    cfg = task_cfg._get_root()
    path = settings_path(cfg.checkpoint.save_dir, cfg.checkpoint.checkpoint_suffix)
    # Under --no-save, a file that is there describes the checkpoints beside it.
    if cfg.distributed_training.distributed_rank != 0 or (cfg.checkpoint.no_save and path.exists()):
        return
    why = indent(f"Chosen when the run began:\n{choices}\n", "# ") if choices else ""
    text = "\n".join([_HEADER + why, *map(_dump, _sections(cfg))])
    config = Path(typed_in(sys.argv[1:]).get("--config") or "")
    try:
        if path.exists() and (
            (config.exists() and path.samefile(config))
            or not path.read_bytes().startswith(_HEADER.partition("\n")[0].encode())
        ):
            logger.info("%s is left as it is, so this run's settings are not written", path)
            return
        with replacing_file(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise MnmtError(f"Cannot write {path}: {error.strerror}.") from None


def _sections(cfg: Any) -> Iterator[dict[str, Any]]:
    for kind in ("task", "arch", "criterion", "optimizer", "lr_scheduler"):
        values = plain(cfg["model" if kind == "arch" else kind])
        component = Component(kind, values["_name"])
        own = [KnownFlag(x, [component]) for x in component.actions() if x.dest != "lr"]
        working = {x.name: values[x.name] for x in own if not x.why_ignored("train")}
        yield {kind: component.name} | working
    for group in ("optimization", "dataset", "checkpoint", "distributed_training", "common"):
        values = plain(cfg[group])
        # A value that follows from another flag is left open, for when that one is overridden.
        for name in ("max_tokens", "batch_size"):
            if name in values and values[f"{name}_valid"] == values[name]:
                values[f"{name}_valid"] = None
        if values.get("best_checkpoint_metric", "").startswith(RISING):
            values["maximize_best_checkpoint_metric"] = None
        names = [name for name in values if "train" in WORKS_IN.get(name, "")]
        yield {name: values[name] for name in names if name not in _NOT_SETTINGS}


def _dump(section: dict[str, Any]) -> str:
    entries = {}
    for name, value in section.items():
        if name in PATHS and value and (name, value) != ("restore_file", DEFAULT_RESTORE_FILE):
            value = str(Path(value).absolute())
        elif isinstance(value, list):
            value = value[0] if len(value) == 1 else ",".join(map(str, value))
        entries[name.replace("_", "-")] = value
    return yaml.safe_dump(entries, sort_keys=False, allow_unicode=True, width=sys.maxsize)
