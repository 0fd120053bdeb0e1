"""A checkpoint file, opened without running any code from it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mnmt.checkpoints import file
from fairseq_mnmt.data.card import FORMAT_VERSION, ModelCard
from fairseq_mnmt.errors import MnmtError, check_format_version
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import affects_only_training
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.plugins import load_plugins

CRITERION = "mnmt_cross_entropy"
_NETWORK = "network."  # where fairseq's model holds it


@dataclass
class Checkpoint:
    """`state` is what fairseq saves. Its task state is the model card."""

    path: Path
    state: dict[str, Any]

    @classmethod
    def load(cls, path: str | Path) -> "Checkpoint":
        """Every byte is checked, once in a process. Tensors are memory-mapped."""
        path = Path(path)
        try:
            return cls._open(path)
        except file.DamagedError as error:
            raise MnmtError(f"{error} {cls._way_out(path)}") from None

    @classmethod
    def peek(cls, path: Path) -> "Checkpoint":
        """For its flags and history alone: quick at any size, since no checksum is read."""
        return cls._open(path, verify=False)

    @classmethod
    def untrained(cls, path: Path, arch: str, options: Mapping[str, Any]) -> "Checkpoint":
        """The least that fairseq can fine-tune from, once `save_derived` has given it weights."""
        history = {
            "criterion_name": "MnmtCrossEntropy",
            "optimizer_name": "MnmtMuon",
            "lr_scheduler_state": {"best": None},
            "num_updates": 0,
        }
        cfg = {
            "model": {"_name": arch, **options},
            "task": {"_name": "mnmt", "data": None, "path": None},
            "criterion": {"_name": CRITERION},
        }
        state = {"args": None, "cfg": cfg, "criterion": None, "optimizer_history": [history]}
        return cls(path, state | {"extra_state": {"previous_training_time": 0.0}})

    @classmethod
    def _open(cls, path: Path, verify: bool = True) -> "Checkpoint":
        state = file.read_state(path, verify)
        if not isinstance(state, dict):
            raise file.not_a_checkpoint(path)
        card = state.get("task_state")
        if not isinstance(card, dict) or "format_version" not in card:
            is_fairseq = "model" in state and {"cfg", "args"} & state.keys()
            raise file.not_ours(path) if is_fairseq else file.not_a_checkpoint(path)
        check_format_version(str(path), card["format_version"], FORMAT_VERSION)
        checkpoint = cls(path, state)
        try:
            checkpoint._check()
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise file.damaged(path, f"{type(error).__name__}: {error}".splitlines()[0]) from None
        return checkpoint

    def _check(self) -> None:
        # fairseq builds whatever a checkpoint names, and some of its tasks `eval` their flags.
        cfg = self.state["cfg"]
        parts = (cfg["task"]["_name"], cfg["criterion"]["_name"], self.state.get("args"))
        if parts != ("mnmt", CRITERION, None):
            raise file.not_ours(self.path)
        if self.arch not in SCHEMES:
            load_plugins()
        if self.arch not in SCHEMES:
            plugin = self.card.plugin
            remedy = (
                f"Install or upgrade the plugin {plugin!r}" if plugin else "Upgrade fairseq_mnmt"
            )
            raise MnmtError(
                f"{self.path} has the architecture {self.arch!r}, which is not installed. {remedy}."
            )
        _ = self.card, self.weights, self.updates, self.training_seconds

    @classmethod
    def _way_out(cls, damaged: Path) -> str:
        good = []
        for path in sorted(damaged.parent.glob("checkpoint*.pt")):
            with suppress(MnmtError):
                good.append((cls._open(path).updates, path))
        if not good:
            return "Copy it again, or remove it to train afresh."
        updates, path = max(good)
        return (
            f"The newest good checkpoint beside it is {path}, of update {updates:,}. Use that; to "
            "resume training, give it as --restore-file."
        )

    @cached_property
    def card(self) -> ModelCard:
        return ModelCard.from_state(self.state["task_state"])

    @property
    def arch(self) -> str:
        return self.options["_name"]

    @property
    def options(self) -> dict[str, Any]:
        return self.state["cfg"]["model"]

    @property
    def updates(self) -> int:
        return self.state["optimizer_history"][-1]["num_updates"]

    @property
    def training_seconds(self) -> float:
        return float(self.state["extra_state"]["previous_training_time"])

    @property
    def seed(self) -> int | None:
        return self.state["cfg"].get("common", {}).get("seed")

    @property
    def score(self) -> float | None:
        """Its own --best-checkpoint-metric, if it was validated."""
        return self.state["extra_state"].get("val_loss")

    @property
    def run(self) -> dict[str, Any]:
        """What training noted of the run that saved it. Older files lack some entries, or all."""
        return self.state["extra_state"].get("run", {})

    @property
    def is_derived(self) -> bool:
        """Whether `save_derived` wrote it, so that no run can be resumed from it."""
        return "stream" not in self.state["extra_state"].get("train_iterator", {})

    @property
    def weights(self) -> dict[str, Tensor]:
        """The state of the `Network`."""
        return {name.removeprefix(_NETWORK): x for name, x in self.state["model"].items()}

    def differing_flag(self, arch: str, options: Mapping[str, Any]) -> tuple[str, Any, Any] | None:
        """A flag that gives another model's weights another meaning: its name, ours and theirs."""
        if arch != self.arch:
            return "--arch", self.arch, arch
        # An older checkpoint lacks the newer flags.
        defaults = {field.name: field.default for field in fields(SCHEMES[arch].Options)}
        theirs = defaults | dict(options)
        for name, ours in (defaults | self.options).items():
            if not affects_only_training(name) and theirs.get(name, ours) != ours:
                return spell(name), ours, theirs[name]
        return None

    def network(self) -> Network:
        """The model, on the CPU, ready to decode."""
        with torch.random.fork_rng(devices=[]):  # Loading must not disturb a caller's seed.
            network = Network(self.arch, self.options, self.card.vocabulary, self.card.languages)
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise file.damaged(self.path, f"its weights do not fit {self.arch}") from None
        return network.requires_grad_(False)

    def save_derived(self, path: Path, weights: dict[str, Tensor], card: ModelCard) -> None:
        """Write a model made from this one. It has no optimizer state, which would not fit it."""
        state = {name: x for name, x in self.state.items() if name != "last_optimizer_state"}
        state["model"] = {_NETWORK + name: x for name, x in weights.items()}
        state["task_state"] = card.to_state()
        state["extra_state"] = {
            "previous_training_time": self.training_seconds,
            "train_iterator": {"epoch": 1},  # fairseq reads this in any checkpoint.
        }
        file.write_state(state, path)
