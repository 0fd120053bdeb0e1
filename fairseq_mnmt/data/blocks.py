"""Text of any size in little memory: blocks of rows, on disk and on their way through workers."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fairseq_mnmt.errors import MnmtError

Result = TypeVar("Result")

_BLOCK_CHARACTERS = 2**19
_ROWS_AT_ONCE = 128  # A block's size is checked after this many rows.
_BLOCKS_PER_WORKER = 2  # One being worked on, and one waiting.


class TextBlock(NamedTuple):
    """Some rows of a table, in one string that is cheap to store and to send to a worker."""

    languages: Sequence[str]
    text: str  # The cells, row by row, with a newline between them. No cell holds one.

    def columns(self) -> list[list[str]]:
        cells, width = self.text.split("\n"), len(self.languages)
        return [cells[index::width] for index in range(width)]

    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns(), strict=True))


def blocks_of(rows: Iterable[Sequence[str]], languages: Sequence[str]) -> Iterator[TextBlock]:
    rows, parts, size = iter(rows), [], 0
    while some_rows := list(islice(rows, _ROWS_AT_ONCE)):
        parts.append("\n".join(chain.from_iterable(some_rows)))
        size += len(parts[-1]) + 1
        if size >= _BLOCK_CHARACTERS:
            yield TextBlock(languages, "\n".join(parts))
            parts, size = [], 0
    if parts:
        yield TextBlock(languages, "\n".join(parts))


class Spool:
    """A table of text in a scratch file in `folder`, which is open only while it is being used."""

    def __init__(self, folder: Path, languages: Iterable[str]) -> None:
        self.path, self.languages = folder / os.urandom(16).hex(), tuple(languages)
        self.lines = 0
        self.block_sizes: list[int] = []  # in bytes

    def append(self, rows: Sequence[Sequence[str]]) -> None:
        if rows:
            with self.path.open("ab") as file:
                self.block_sizes.append(file.write("\n".join(chain.from_iterable(rows)).encode()))
            self.lines += len(rows)

    def blocks(self) -> Iterator[TextBlock]:
        if self.lines:
            with self.path.open("rb") as file:
                for size in self.block_sizes:
                    yield TextBlock(self.languages, file.read(size).decode())

    def column(self, language: str, step: int = 1) -> Iterator[str]:
        """Every `step`-th line of one language."""
        for block in self.blocks():
            yield from block.columns()[self.languages.index(language)][::step]

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


# Gives each block with its result, in order.
BlockMap = Callable[[Iterator[TextBlock]], Iterator[tuple[TextBlock, Result]]]

_function: Callable[[TextBlock], Any]  # Set in each worker.


@contextmanager
def in_workers(function: Callable[[TextBlock], Result], count: int) -> Iterator[BlockMap[Result]]:
    """Each worker keeps its copy of `function`, with whatever that remembers."""

    def run(blocks: Iterator[TextBlock]) -> Iterator[tuple[TextBlock, Result]]:
        first = list(islice(blocks, 2))
        blocks = chain(first, blocks)
        # One block is not worth sending. A worker of the caller's own pool may start no process.
        if count == 1 or len(first) < 2 or multiprocessing.current_process().daemon:
            yield from ((block, function(block)) for block in blocks)
            return
        submitted = ((block, pool.submit(_call, block)) for block in blocks)
        pending = deque(islice(submitted, _BLOCKS_PER_WORKER * count))
        while pending:
            block, future = pending.popleft()
            yield block, future.result()
            pending.extend(islice(submitted, 1))

    # The workers start with the first block. Forked, whatever Python's default, they import and
    # unpickle nothing, so a caller's script needs no main guard and no file.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (function,))
    try:
        yield run
    except BrokenProcessPool:
        raise MnmtError(
            "A worker process died, perhaps for lack of memory. Try fewer --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _start(function: Callable[[TextBlock], Any]) -> None:
    global _function
    _function = function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker would otherwise wait for ever once its parent has been killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _call(block: TextBlock) -> Any:
    return _function(block)
