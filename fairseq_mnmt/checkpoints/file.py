"""Reading and writing the file itself, and saying what is wrong with one that cannot be read."""

import hashlib
import warnings
import zipfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from fairseq_mnmt.checkpoints.save_dir import ZIP_MAGIC
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import replacing_file

# The words that tell checkpoints apart come after the flags and the tensors' names, but not later.
_BYTES_SEARCHED = 2**24


class DamagedError(MnmtError):
    """The file was a checkpoint once."""


def damaged(path: Path, cause: str) -> DamagedError:
    return DamagedError(f"{path} is damaged: {cause}.")


def not_a_checkpoint(path: Path) -> MnmtError:
    return MnmtError(f"{path} is not a checkpoint. Give a .pt file that fairseq-train has saved.")


def not_ours(path: Path) -> MnmtError:
    return MnmtError(
        f"{path} is a fairseq checkpoint, but not one of this plugin. Give one that was trained "
        "with --task mnmt."
    )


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
        raise DamagedError(f"{path} is truncated: it ends after {path.stat().st_size:,} bytes.")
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
        raise damaged(path, "its bytes do not match its checksums")


def fingerprint(path: Path) -> str:
    """Tells one checkpoint's tensors from another's, without reading them."""
    with zipfile.ZipFile(path) as archive:
        sums = [entry.CRC for entry in archive.infolist() if "/data/" in entry.filename]
    return hashlib.sha256(repr(sums).encode()).hexdigest()


def seems_ours(path: Path) -> bool:
    """Without opening it as a checkpoint, which a damaged file would not survive."""
    return b"mnmt_cross_entropy" in _head(path)


def _head(path: Path) -> bytes:
    """It has the pickle's words, which every format of torch's puts first and uncompressed."""
    with path.open("rb") as file:
        return file.read(_BYTES_SEARCHED)


def _diagnosis(path: Path) -> MnmtError:
    if b"optimizer_history" not in _head(path):
        return not_a_checkpoint(path)
    if not seems_ours(path):
        return not_ours(path)
    return damaged(path, "it is unreadable, or holds objects that could run code")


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
