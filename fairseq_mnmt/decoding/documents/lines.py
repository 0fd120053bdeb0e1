"""Plain lines of any number, in chunks, and from a pipe as they arrive."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import IO, Any, BinaryIO, cast

from fairseq_mnmt.corpus.text import is_pipe, name_of, read_lines
from fairseq_mnmt.errors import reporting_os_errors
from fairseq_mnmt.progress import Advance, progress

STANDARD_INPUT = Path("-")
CHUNK_LINES = 2048

Handler = Callable[[list[str], int], None]  # Takes lines, and the first one's number.


def for_each_chunk_of(
    paths: Sequence[Path], encoding: str | None, handle: Handler, sink: IO[Any] | None = None
) -> None:
    """Lines are numbered on from file to file. A bad file is found before any is handled."""
    totals = [_count_lines(path, encoding) for path in paths]
    done = 0

    def hand_over(lines: list[str]) -> None:
        nonlocal done
        handle(lines, done + 1)
        done += len(lines)

    for path, total in zip(paths, totals, strict=True):
        if path == STANDARD_INPUT:
            with reporting_os_errors("standard input"):
                _as_they_arrive(sys.stdin.buffer, encoding, hand_over)
            continue
        with progress_beside(sink or sys.stdout, str(path), total) as advance:
            lines = read_lines(path, encoding)
            while chunk := list(islice(lines, CHUNK_LINES)):
                hand_over(chunk)
                advance(len(chunk))


def progress_beside(
    sink: IO[Any], title: str, total: int | None
) -> AbstractContextManager[Advance]:
    """Output to a terminal shows its own progress, and a bar would overwrite it."""
    if total is None or sink.isatty():
        return nullcontext(lambda amount: None)
    return progress(title, total)


def _count_lines(path: Path, encoding: str | None) -> int | None:
    if path == STANDARD_INPUT or (is_pipe(path) and not path.is_dir()):
        return None
    return sum(1 for _ in read_lines(path, encoding))


def _as_they_arrive(
    stream: BinaryIO, encoding: str | None, handle: Callable[[list[str]], None]
) -> None:
    """Call `handle` with the lines that have arrived, before waiting for more.

    A file or a fast pipe then comes in large chunks of bounded size, while a person, or a program
    that waits for each answer, gets one for every line.
    """
    waiting: list[str] = []

    def hand_over() -> None:
        nonlocal waiting
        if waiting:
            handle(waiting)
            waiting = []

    for line in read_lines(cast(BinaryIO, _Announcing(stream, hand_over)), encoding):
        waiting.append(line)
    hand_over()


class _Announcing(BufferedIOBase):
    """A stream that says when it is about to read."""

    def __init__(self, stream: BinaryIO, announce: Callable[[], None]) -> None:
        self.name = name_of(stream)
        self._read = getattr(stream, "read1", stream.read)
        self._announce = announce
        self._ended = False

    def read1(self, size: int = -1, /) -> bytes:
        self._announce()
        data = b"" if self._ended else self._read(size)  # A terminal ends only once for Ctrl-D.
        self._ended = not data
        return data
