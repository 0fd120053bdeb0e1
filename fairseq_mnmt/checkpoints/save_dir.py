"""A --save-dir: which checkpoint stands for it, and how a run goes on in it without losing one."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mnmt.checkpoints import ZIP_MAGIC
from fairseq_mnmt.errors import MnmtError, listed, reporting_os_errors
from fairseq_mnmt.files import locked, replacing_file

if TYPE_CHECKING:  # It imports torch, which finding a model does without.
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

# What stands for a whole --save-dir, in order of preference.
_RUN_CHECKPOINTS = ("checkpoint_best.pt", "checkpoint_last.pt")
# The names that training writes, replaces and removes.
_NAMES = r"checkpoint(_last|_best|_\d+_\d+|\.best_.+_\d+\.\d+)"


def checkpoint_of(path: str | Path) -> Path:
    """The checkpoint that a --save-dir stands for. A path that is no folder comes back as it is."""
    path = Path(path)
    with reporting_os_errors(path):
        if not path.is_dir():
            return path
        files = checkpoints_in(path)
    if len(files) != 1:
        names = listed(file.relative_to(path) for file in files)
        raise MnmtError(
            f"{path} is a folder with no {' or '.join(_RUN_CHECKPOINTS)}. "
            + (f"Name one of its checkpoints: {names}." if files else "Name a checkpoint.")
        )
    _announce(files[0])
    return files[0]


@cache  # fairseq-train asks twice: for the model's flags, and for its weights.
def _announce(checkpoint: Path) -> None:
    logger.info("using %s", checkpoint)


def checkpoints_in(folder: Path) -> list[Path]:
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


@dataclass(frozen=True)
class RunFolder:
    """Runs with different values of --checkpoint-suffix share a folder, unseen by each other."""

    path: Path
    suffix: str = ""

    @property
    def last(self) -> Path:
        return self.path / f"checkpoint_last{self.suffix}.pt"

    @property
    def best(self) -> Path:
        return self.path / f"checkpoint_best{self.suffix}.pt"

    def files(self) -> list[Path]:
        pattern = re.compile(_NAMES + re.escape(f"{self.suffix}.pt"))
        return sorted(x for x in self.path.glob("checkpoint*") if pattern.fullmatch(x.name))

    def holds(self, path: Path) -> bool:
        return self.path.resolve() in (path.parent.resolve(), path.resolve().parent)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep a second run out, and remove what a killed one left half written."""
        with locked(self.path / f"checkpoints{self.suffix}", "--save-dir"):
            for partial in self.path.glob(".checkpoint*.partial"):
                if re.fullmatch(rf"\.{_NAMES}{re.escape(self.suffix)}\.pt\.partial", partial.name):
                    partial.unlink()
            yield

    def keep(self, prefix: str, most: int, highest: bool = True, spared: int = -1) -> None:
        """Of those named `prefix` and a number, remove all but `most` and multiples of `spared`."""
        pattern = re.compile(rf"{re.escape(prefix)}([\d.]+){re.escape(self.suffix)}\.pt")
        found = [(float(m[1]), x) for x in self.files() if (m := pattern.fullmatch(x.name))]
        found = [(number, path) for number, path in found if spared == -1 or number % spared]
        for _, path in sorted(found, reverse=highest)[most:] if most > 0 else ():
            path.unlink()

    def newest(self) -> "Checkpoint | None":
        """Of those that are whole and hold a run."""
        for found in sorted(self._readable(), key=lambda x: x.updates, reverse=True):
            with suppress(MnmtError):
                if not found.is_derived:
                    return found.load(found.path)
        return None

    def plan(self, start: "Checkpoint", keeps_scores: bool) -> "Tidying":
        """What must change here, before the run that saved `start` goes on from it."""
        checkpoints = list(self._readable())
        for other in checkpoints:
            if other.run.get("id") != start.run.get("id") and not other.is_derived:
                raise MnmtError(
                    f"{other.path} is of another run than {start.path}. Move one of them away, or "
                    f"give --restore-file {start.path} with another --save-dir."
                )
        kept = [x for x in checkpoints if _leads_to(x, start)]
        best_score = start.state["extra_state"].get("best") if keeps_scores else None
        winners = [x.path for x in kept if best_score is not None and x.score == best_score]
        staying = {x.path for x in kept if x.path != self.last or x.updates == start.updates}
        if not keeps_scores:
            staying = {x for x in staying if not x.name.startswith("checkpoint.best_")}
        if self.best not in winners:
            staying.discard(self.best)
        sources = {self.last: start.path} if self.holds(start.path) else {}
        sources |= {self.best: winners[-1]} if winners else {}
        return Tidying(
            self,
            superseded=[path for path in self.files() if path not in staying],
            missing={path: source for path, source in sources.items() if path not in staying},
            has_best=bool(winners),
        )

    def _readable(self) -> Iterator["Checkpoint"]:
        """Only the two that stand for the folder are worth reading in full."""
        from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

        for path in self.files():
            with suppress(MnmtError):
                yield (Checkpoint.load if path in (self.last, self.best) else Checkpoint.peek)(path)


def _leads_to(earlier: "Checkpoint", later: "Checkpoint") -> bool:
    """Each validation holds the time that it was made, so no two runs have the same history."""
    history = earlier.card.validations
    return (
        not earlier.is_derived
        and earlier.updates <= later.updates
        and repr(history) == repr(later.card.validations[: len(history)])  # NaN equals nothing.
    )


@dataclass(frozen=True)
class Tidying:
    """After it, all checkpoints lead to the last, and the best one has the run's best score."""

    folder: RunFolder
    superseded: list[Path]  # Training would overwrite these, or they would pass for its own.
    missing: dict[Path, Path]  # each name, and the checkpoint that it is to be a copy of
    has_best: bool

    def apply(self) -> None:
        with reporting_os_errors(self.folder.path):
            moved = self._set_aside() if self.superseded else {}
            for path, source in self.missing.items():
                copy_checkpoint(moved.get(source.resolve(), source), path)
            self._part_links()

    def _set_aside(self) -> dict[Path, Path]:
        places = (self.folder.path / f"superseded-{number}" for number in count(1))
        place = next(place for place in places if not place.exists())
        place.mkdir()
        moved = {path.resolve(): place / path.name for path in self.superseded}
        for path in self.superseded:
            path.rename(place / path.name)
        logger.warning(
            "moved to %s, since this run does not follow from them or is scored otherwise: %s",
            *(place, listed(path.name for path in self.superseded)),
        )
        return moved

    def _part_links(self) -> None:
        """Stored folders may have hard links, where a copy onto one name changes the others."""
        seen = set()
        for path in self.folder.files():
            if (inode := path.stat().st_ino) in seen and path.stat().st_nlink > 1:
                copy_checkpoint(path, path)
            seen.add(inode)


def copy_checkpoint(source: Path, path: Path) -> None:
    """Replace `path` with a whole copy that shares nothing with `source`, or leave it as it was."""
    try:
        with source.open("rb") as original, replacing_file(path) as file:
            shutil.copyfileobj(original, file, 2**20)
    except OSError as error:
        raise MnmtError(
            f"Cannot write {path}: {error.strerror}. Make room, then resume with "
            f"--restore-file {source}."
        ) from None
