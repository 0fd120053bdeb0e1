"""Standard input, output and error that may be closed, full, or a pipe that nobody reads."""

import io
import os
import sys
from typing import Any, TextIO

from fairseq_mnmt.errors import MnmtError


class ReaderLeft(BaseException):
    """The reader of standard output, such as `head`, has all that it wants. That is no error."""


class _ClosedInput(io.FileIO):
    def readinto(self, buffer: Any, /) -> int:
        raise MnmtError("Cannot read standard input: it is closed.")


class _Log(io.FileIO):
    """A log that cannot be written is no reason to stop."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self.fileno())  # Python's last flush would fail again.
            self._failed(error)
            return len(data)

    def _failed(self, error: OSError) -> None:
        pass


class _Output(_Log):
    """It raises no OSError, which code that prints would take for one of its own files'."""

    def _failed(self, error: OSError) -> None:
        if isinstance(error, BrokenPipeError):
            raise ReaderLeft from None
        raise MnmtError(f"Cannot write to standard output: {error.strerror}.") from None


def guard_streams() -> None:
    """Take over the process's own streams. Any that a caller has put in their place stay."""
    if sys.stdin is None:
        sys.stdin = io.TextIOWrapper(
            io.BufferedReader(_ClosedInput(_stand_in(os.O_RDONLY), "r", False))
        )
    if sys.stdout is None or sys.stdout is sys.__stdout__:
        sys.stdout = _guarded(sys.stdout, _Output, os.O_RDONLY)  # Writing to this one fails.
    if sys.stderr is None or sys.stderr is sys.__stderr__:
        sys.stderr = _guarded(sys.stderr, _Log, os.O_WRONLY)


def _guarded(stream: TextIO | None, kind: type[_Log], mode_if_closed: int) -> TextIO:
    if stream:
        stream.flush()
    raw = kind(stream.fileno() if stream else _stand_in(mode_if_closed), "w", closefd=False)
    is_prompt = getattr(stream, "line_buffering", True) or getattr(stream, "write_through", False)
    errors = stream.errors if stream and stream.errors != "strict" else "backslashreplace"
    encoding = stream.encoding if stream else "utf-8"
    return io.TextIOWrapper(io.BufferedWriter(raw), encoding, errors, line_buffering=is_prompt)


def _stand_in(mode: int) -> int:
    """Take a closed stream's number. The next file to get it would get what libraries print."""
    descriptor = os.open(os.devnull, mode)
    os.set_inheritable(descriptor, True)
    return descriptor
