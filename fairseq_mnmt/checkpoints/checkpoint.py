"""A checkpoint file, opened without running any code from it."""

import warnings
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mnmt.checkpoints import ZIP_MAGIC
from fairseq_mnmt.data.card import ModelCard, ModelSummary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import replacing_file
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import affects_only_training
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.plugins import load_plugins
from fairseq_mnmt.stored import DamagedError, checksum

CRITERION = "mnmt_cross_entropy"
_NETWORK = "network."  # where fairseq's model holds it
# The words that tell checkpoints apart come after the flags and the tensors' names, but not later.
_BYTES_SEARCHED = 2**24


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
        except DamagedError as error:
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
        state = read_state(path, verify)
        if not isinstance(state, dict):
            raise _not_a_checkpoint(path)
        card = state.get("task_state")
        if not isinstance(card, dict) or "format_version" not in card:
            is_fairseq = "model" in state and {"cfg", "args"} & state.keys()
            raise _not_ours(path) if is_fairseq else _not_a_checkpoint(path)
        checkpoint = cls(path, state)
        try:
            checkpoint._check()
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise DamagedError(path, f"{type(error).__name__}: {error}".splitlines()[0]) from None
        return checkpoint

    def _check(self) -> None:
        plugin = self.card.plugin  # The card comes first, since it has the format version.
        # fairseq builds whatever a checkpoint names, and some of its tasks `eval` their flags.
        cfg = self.state["cfg"]
        parts = (cfg["task"]["_name"], cfg["criterion"]["_name"], self.state.get("args"))
        if parts != ("mnmt", CRITERION, None):
            raise _not_ours(self.path)
        if self.arch not in SCHEMES:
            load_plugins()
        if self.arch not in SCHEMES:
            remedy = (
                f"Install or upgrade the plugin {plugin!r}" if plugin else "Upgrade fairseq_mnmt"
            )
            raise MnmtError(
                f"{self.path} has the architecture {self.arch!r}, which is not installed. {remedy}."
            )
        _ = self.weights, self.updates, self.training_seconds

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
        return ModelCard.from_state(self.state["task_state"], self.path)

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
        self.fill(network)
        return network.requires_grad_(False)

    def fill(self, network: Network) -> None:
        try:
            network.load_state_dict(self.weights)
        except RuntimeError:
            raise DamagedError(self.path, f"its weights do not fit {self.arch}") from None

    def summary(self, network: Network) -> ModelSummary:
        """`network` is this checkpoint's, which a caller has at hand."""
        parts: list[Any] = [f"{network.arch} {network.options}"]
        for code in network.languages:
            parts += [code, network.vocabulary.of(code).model]
        if self.card.searches or self.card.dictionary:
            parts += [repr(self.card.searches), self.card.dictionary or b""]
        weights = (tensor.cpu().numpy() for tensor in network.state_dict().values())
        return ModelSummary(
            card=self.card,
            arch=self.arch,
            parameters=sum(parameter.numel() for parameter in network.parameters()),
            updates=self.updates,
            training_seconds=self.training_seconds,
            language_vectors={code: x.tolist() for code, x in network.scheme.vectors().items()},
            fingerprint=checksum(chain(parts, weights)),
            seed=self.seed,
        )

    def save_derived(self, path: Path, weights: dict[str, Tensor], card: ModelCard) -> None:
        """Write a model made from this one. It has no optimizer state, which would not fit it."""
        state = {name: x for name, x in self.state.items() if name != "last_optimizer_state"}
        state["model"] = {_NETWORK + name: x for name, x in weights.items()}
        state["task_state"] = card.to_state()
        state["extra_state"] = {
            "previous_training_time": self.training_seconds,
            "train_iterator": {"epoch": 1},  # fairseq reads this in any checkpoint.
        }
        write_state(state, path)


def read_state(path: Path, verify: bool = True) -> Any:
    """Plain values and memory-mapped tensors. No setting lets the file run code."""
    try:
        with path.open("rb") as file:
            start = file.read(len(ZIP_MAGIC))
    except FileNotFoundError:
        raise MnmtError(f"{path} does not exist.") from None
    except IsADirectoryError:
        raise MnmtError(
            f"{path} is a folder. Give a checkpoint, such as {path / 'checkpoint_last.pt'}."
        ) from None
    except OSError as error:
        raise MnmtError(f"Cannot read {path}: {error.strerror}.") from None
    if ZIP_MAGIC.startswith(start) and not zipfile.is_zipfile(path):
        raise DamagedError(path, f"it is truncated after {path.stat().st_size:,} bytes")
    if verify and start == ZIP_MAGIC:
        stat = path.stat()
        _verify(path, (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    try:
        with warnings.catch_warnings(action="ignore"):  # about files that are then refused
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except Exception:  # Unpickling arbitrary bytes can raise nearly anything.
        raise _diagnosis(path) from None


@lru_cache  # A command opens one file several times, and it may have gigabytes.
def _verify(path: Path, _version: tuple[int, ...]) -> None:
    """torch writes the archive's checksums, but does not read them."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_whole = archive.testzip() is None
    except Exception:  # A changed header can ask for a password, another codec or a bad offset.
        is_whole = False
    if not is_whole:
        raise DamagedError(path, "its bytes do not match its checksums")


def fingerprint(path: Path) -> str:
    """Tells one checkpoint's tensors from another's, without reading them."""
    with zipfile.ZipFile(path) as archive:
        sums = [entry.CRC for entry in archive.infolist() if "/data/" in entry.filename]
    return checksum([repr(sums)])


def seems_ours(path: Path) -> bool:
    """Without opening it as a checkpoint, which a damaged file would not survive."""
    return CRITERION.encode() in _head(path)


def _head(path: Path) -> bytes:
    """It has the pickle's words, which every format of torch's puts first and uncompressed."""
    with path.open("rb") as file:
        return file.read(_BYTES_SEARCHED)


def _diagnosis(path: Path) -> MnmtError:
    if b"optimizer_history" not in _head(path):
        return _not_a_checkpoint(path)
    if not seems_ours(path):
        return _not_ours(path)
    return DamagedError(path, "it is unreadable, or holds objects that could run code")


def write_state(state: dict[str, Any], path: Path) -> None:
    """Replace `path` with the whole of `state`, or leave it as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing_file(path) as file:
            torch.save(state, file)
    except (OSError, RuntimeError) as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, OSError):  # torch fails again as it closes the file.
            cause = cause.__context__
        if not isinstance(cause, OSError):
            raise
        raise MnmtError(
            f"Cannot write {path}: {cause.strerror}. Earlier checkpoints are untouched. Mend that, "
            "and run the same command again."
        ) from None


def _not_a_checkpoint(path: Path) -> MnmtError:
    return MnmtError(f"{path} is not a checkpoint. Give a .pt file that fairseq-train has saved.")


def _not_ours(path: Path) -> MnmtError:
    return MnmtError(
        f"{path} is a fairseq checkpoint, but not one of this plugin. Give one that was trained "
        "with --task mnmt."
    )
