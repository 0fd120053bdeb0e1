"""Progress on stderr: a bar on a terminal, and a few lines in a log."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_DRAWINGS = 30, 0.1

Advance = Callable[[int], None]


@contextmanager
def progress(title: str, total: int | None = None, unit: str = "lines") -> Iterator[Advance]:
    """Give a function to call with each amount of work done."""
    console = Console(stderr=True)
    pause = _SECONDS_BETWEEN_DRAWINGS if console.is_terminal else _SECONDS_BETWEEN_LOG_LINES
    counted = f"{f' of {total:,}' if total else ''} {unit}"
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,}" + counted),
        TimeRemainingColumn(),
        console=console,
        auto_refresh=False,  # That takes a thread, and a process may fork while the bar is shown.
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task, shown_at = bar.add_task(title, total=total), time.monotonic()

        def advance(amount: int) -> None:
            nonlocal shown_at
            bar.advance(task, amount)
            if time.monotonic() - shown_at >= pause:
                shown_at = time.monotonic()
                bar.refresh()
                if bar.disable:
                    logger.info(f"{title}: {bar.tasks[0].completed:,}{counted}")

        yield advance
