"""fairseq's commands catch nothing, so a user's mistake or a full disk would end in a traceback."""

import atexit
import errno
import logging
import os
import re
import signal
import sys
import threading
from types import SimpleNamespace, TracebackType

from fairseq_mnmt.errors import MnmtError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_STDOUT = "standard output"
# What only the reader of the command line knows, and an error should tell: where a file has set
# each flag, and the folder that is written through open files, whose errors name no path. It also
# knows what was chosen for the run, and why.
COMMAND = SimpleNamespace(places={}, output=None, choices=[])


def explain(error: BaseException | None) -> str | None:
    """What to tell the user, unless the error is a fault of the program."""
    if isinstance(error, MnmtError):
        named = (flag for flag in re.findall(r"--[\w-]+", str(error)) if flag in COMMAND.places)
        flag = next(named, None)
        return f"{error} ({COMMAND.places[flag]} sets {flag}.)" if flag else str(error)
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return f"Cannot write to {COMMAND.output or _STDOUT}: {error.strerror}."
    return None


def one_line(error: BaseException | None) -> str:
    return f"error: {explain(error)}"


def hide_for_bad_input() -> None:
    """Print an uncaught error that `explain` knows as one line. Others are left as they were."""
    previous, previous_in_threads = sys.excepthook, threading.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, BrokenPipeError):  # The reader, such as `head`, has left.
            _discard_output()
            sys.exit(128 + signal.SIGPIPE)  # as a shell reports it
        if explain(error) is None:
            previous(kind, error, trace)
            return
        print(one_line(error), file=sys.stderr)
        _flush()

    def hook_in_threads(failure: threading.ExceptHookArgs) -> None:  # as TensorBoard's writer is
        if explain(failure.exc_value) is None:
            previous_in_threads(failure)
        else:
            print(one_line(failure.exc_value), file=sys.stderr)

    sys.excepthook, threading.excepthook = hook, hook_in_threads


def hide_for_lost_output() -> None:
    """A run outlives its log, where `logging` would print a traceback for every lost line."""
    if sys.stdout is None:  # as after >&-
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    previous = logging.StreamHandler.handleError
    told = set()

    def handle_error(handler: logging.StreamHandler, record: logging.LogRecord) -> None:
        error, place = sys.exception(), getattr(handler, "baseFilename", _STDOUT)
        if not isinstance(error, OSError):
            previous(handler, record)
        elif not isinstance(error, BrokenPipeError) and place not in told:
            told.add(place)
            print(f"warning: cannot write the log to {place}: {error.strerror}.", file=sys.stderr)

    logging.StreamHandler.handleError = handle_error  # type: ignore[method-assign, assignment]
    atexit.register(_flush_at_exit)


def _flush_at_exit() -> None:
    if (error := _flush()) and not isinstance(error, BrokenPipeError):
        print(f"error: Cannot write to {_STDOUT}: {error.strerror}.", file=sys.stderr, flush=True)
        os._exit(1)  # By now, nothing else changes the status.


def _flush() -> OSError | None:
    try:
        if not sys.stdout.closed:
            sys.stdout.flush()
    except OSError as error:
        _discard_output()
        return error
    return None


def _discard_output() -> None:
    """Python would complain again on its last flush."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
