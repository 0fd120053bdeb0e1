"""Writing files and folders: one run at a time, and so that a crash leaves none half written."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fairseq_mnmt.errors import MnmtError

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS}
_NO_LOCKS = {errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP}


@contextmanager
def locked(path: Path, flag: str) -> Iterator[bool]:
    """Keep other processes and threads from a file or a folder, which need not exist yet.

    The lock is the kernel's, so it ends with its holder, and forked workers do not inherit it.
    Some cluster file systems have no locks: there the work goes on, and this gives False.
    """
    from filelock import FileLock, Timeout  # Commands that only read need not wait for it.

    with ExitStack() as stack:
        try:
            marker = _lock_file(Path(os.path.realpath(path)))
            for folder in reversed(marker.parents):
                if not os.path.lexists(folder):
                    folder.mkdir(exist_ok=True)
                    stack.callback(_remove_if_empty, folder)
            # Anyone may open it, since another user's killed run may be the one to leave it.
            lock = FileLock(marker, blocking=False, mode=0o666, fallback_to_soft=False)
            stack.enter_context(lock)
        except Timeout:
            raise MnmtError(
                f"Another run is writing {path}. Wait for it to end, or choose another {flag}."
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                # A file that stands where a folder must be made "exists".
                cause = "Not a directory" if error.errno == errno.EEXIST else error.strerror
                raise MnmtError(f"{flag}: cannot write {path}: {cause}.") from None
        stack.callback(_remove_if_empty, marker)  # While it is still held.
        yield lock.is_locked


def _lock_file(path: Path) -> Path:
    """Beside `path`, but inside a folder whose parent is read-only or not shared with others."""
    if path.is_dir() and (path.is_mount() or not os.access(path.parent, os.W_OK)):
        return path / ".lock"
    return path.with_name(f".{path.name}.lock")


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()


@contextmanager
def new_file(path: Path) -> Iterator[None]:
    """Hold the name of a file that must not exist yet, while it is made."""
    with locked(path, "--output"):
        if path.exists():
            raise MnmtError(f"{path} already exists. Remove it or choose another --output.")
        yield


@contextmanager
def replacing_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.partial")
    with _naming(path, partial):
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Lock `path`, and give a folder to fill, which takes that name once whole and on disk."""
    real = Path(os.path.realpath(path))
    with locked(path, "--destdir") as is_locked:
        if path.exists() and (not path.is_dir() or {*real.iterdir()} - {_lock_file(real)}):
            raise MnmtError(f"{path} already exists. Remove it or choose another --destdir.")
        if real.is_mount() or real == Path.cwd():  # Neither can be replaced by another folder.
            raise MnmtError(f"{real} is in use. Give a new folder inside it as --destdir.")
        prefix = f".{real.name}.partial-"
        if is_locked:  # Then these are a killed run's, and they may be huge.
            for abandoned in real.parent.glob(glob.escape(prefix) + "*"):
                shutil.rmtree(abandoned, ignore_errors=True)
        with (
            _naming(path, real.with_name(prefix)),
            tempfile.TemporaryDirectory(prefix=prefix, dir=real.parent) as scratch,
        ):
            folder = Path(scratch, real.name)
            folder.mkdir()
            yield folder
            for file in filter(Path.is_file, folder.rglob("*")):
                with file.open("rb") as written:
                    os.fsync(written.fileno())
            folder.replace(real)


@contextmanager
def _naming(path: Path, scratch: Path) -> Iterator[None]:
    """Make an error in writing name `path`, and not a scratch name that the user never gave."""
    try:
        yield
    except OSError as error:
        is_unnamed_write = error.filename is None and error.errno in _NO_ROOM
        if is_unnamed_write or str(error.filename).startswith(str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
