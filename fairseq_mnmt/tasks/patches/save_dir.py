"""fairseq copies a checkpoint onto its other names in place, so a kill leaves half a file."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fairseq.file_io import PathManager

from fairseq_mnmt.checkpoints.save_dir import copy_checkpoint
from fairseq_mnmt.errors import MnmtError


class WholeCopies(PathManager):
    @staticmethod
    def copy(src_path: str, dst_path: str, overwrite: bool = False) -> bool:
        copy_checkpoint(Path(src_path), Path(dst_path))
        return True


@contextmanager
def claiming(folder: Path, suffix: str) -> Iterator[None]:
    """Keep a second run out of the folder, and remove what a killed one left half done."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((folder / f".lock{suffix}").open("a"))
            _lock(lock.fileno(), folder)
            for name in ("best", "last", "*[0-9]"):
                for leftover in folder.glob(f".checkpoint[_.]{name}{suffix}.pt.partial"):
                    leftover.unlink()
        except OSError as error:
            raise MnmtError(f"--save-dir: cannot write to {folder}: {error.strerror}.") from None
        yield


def _lock(descriptor: int, folder: Path) -> None:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise MnmtError(
            f"Another run is saving to {folder}. Wait for it to end, or choose another --save-dir."
        ) from None
    except OSError:
        pass  # Some cluster file systems have no locks.
