"""From what a user names as MODEL to a model."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.file import ZIP_MAGIC
from fairseq_mnmt.checkpoints.summary import ModelSummary
from fairseq_mnmt.decoding.engine import AUTO, TORCH, Engine
from fairseq_mnmt.decoding.export import MANIFEST, Export
from fairseq_mnmt.decoding.model import CheckpointModel, Ensemble, Model, Pairwise
from fairseq_mnmt.errors import MnmtError

logger = logging.getLogger(__name__)

ModelPath = str | Path | Sequence[str | Path]

# What stands for a whole --save-dir, in order of preference.
_RUN_CHECKPOINTS = ("checkpoint_best.pt", "checkpoint_last.pt")


def open_model(path: ModelPath, engine: Engine) -> Model:
    members = _members(path)
    if len(members) > 1:
        return Ensemble([_ensemble_member(member) for member in members], engine)
    if _is_export(members[0]):
        return Export(members[0], engine)
    return _open_checkpoints(members[0], engine)


def open_for_export(path: ModelPath) -> CheckpointModel:
    members = _members(path)
    if len(members) > 1:
        raise MnmtError("CTranslate2 cannot run an ensemble. Export what `mnmt average` makes.")
    if _is_export(members[0]):
        raise MnmtError(f"{path} is an export already. Name the checkpoint that it came from.")
    model = _open_checkpoints(members[0], Engine.parse(TORCH, int8=False, device="cpu"))
    if model.obstacle:
        raise MnmtError(f"CTranslate2 cannot run {model.obstacle}. Use the checkpoint as it is.")
    return model


def summary_of(path: ModelPath) -> ModelSummary:
    return open_model(path, Engine.parse(AUTO, int8=False, device="cpu")).summary


def is_model(path: ModelPath) -> bool:
    """Whether this looks like a model, and not like a folder of another system's outputs."""
    return all(
        member.is_file() or _is_export(member) or _checkpoints_in(member)
        for member in _members(path)
    )


def _members(path: ModelPath) -> list[Path]:
    """As in fairseq, `a.pt:b.pt` is an ensemble."""
    if isinstance(path, str | Path):
        path = [path] if os.path.lexists(path) else str(path).split(os.pathsep)
    members = [Path(member).expanduser() for member in path if member]
    if not members:
        raise MnmtError("Name a model: a checkpoint, an export or a folder of checkpoints.")
    return members


def _is_export(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def _open_checkpoints(path: Path, engine: Engine) -> CheckpointModel:
    checkpoints = _load(path)
    return Ensemble(checkpoints, engine) if len(checkpoints) == 1 else Pairwise(checkpoints, engine)


def _ensemble_member(path: Path) -> Checkpoint:
    checkpoints = [] if _is_export(path) else _load(path)
    if len(checkpoints) != 1:
        raise MnmtError(f"{path} cannot join an ensemble, whose members are single checkpoints.")
    return checkpoints[0]


def _load(path: Path) -> list[Checkpoint]:
    files = _checkpoints_in(path) if path.is_dir() else [path]
    if not files:
        raise MnmtError(
            f"{path} holds no model. Name a checkpoint, an export or a folder of checkpoints."
        )
    if len(files) == 1 and files != [path]:
        logger.info("using %s", files[0])
    return [Checkpoint.load(file) for file in files]


def _checkpoints_in(folder: Path) -> list[Path]:
    """The one of a --save-dir, or else each .pt file and the one of each --save-dir inside."""
    if not folder.is_dir():
        return []
    if own := _run_checkpoint(folder):
        return [own]
    entries = [entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(".")]
    found = (e if e.suffix == ".pt" and not e.is_dir() else _run_checkpoint(e) for e in entries)
    files = [file for file in found if file]
    return files if any(map(_is_archive, files)) else []  # Portuguese text ends in .pt too.


def _is_archive(path: Path) -> bool:
    """As a checkpoint is, even a truncated one."""
    with path.open("rb") as file:
        return file.read(len(ZIP_MAGIC)) == ZIP_MAGIC


def _run_checkpoint(folder: Path) -> Path | None:
    return next((folder / name for name in _RUN_CHECKPOINTS if (folder / name).is_file()), None)
