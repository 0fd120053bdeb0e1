"""Progress: bars on a terminal, and a few lines in a log."""

import logging
import math
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console, RenderableType
from rich.constrain import Constrain
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Column

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOG_LINES, _SECONDS_BETWEEN_DRAWINGS = 30, 0.25

Advance = Callable[[int], None]


@contextmanager
def progress(title: str, total: int | None = None, unit: str = "lines") -> Iterator[Advance]:
    """Give a function to call with each amount of work done. The bar is on stderr."""
    with Bars(Console(stderr=True)) as bars, bars.showing(title, total, unit) as advance:
        logged_at = time.monotonic()

        def advance_and_log(amount: int) -> None:
            nonlocal logged_at
            advance(amount)
            if time.monotonic() - logged_at >= _SECONDS_BETWEEN_LOG_LINES:
                logged_at = time.monotonic()
                logger.info(f"{title}: {bars.tasks[0].fields['count']}")

        yield advance_and_log if bars.disable else advance


class Bars(Progress):
    """Where there is no terminal it draws nothing, but still knows the time left."""

    def __init__(self, console: Console) -> None:
        self._terminal = console  # `Progress` renders once before it has a console.
        self.time_left = ""  # of the bar that moved last
        self.is_below_log = False
        super().__init__(
            TextColumn("{task.description}", markup=False),
            # On a narrow terminal the bar shrinks, and the figures stay whole.
            BarColumn(bar_width=None, table_column=Column(ratio=1)),
            TextColumn("{task.fields[count]}", justify="right"),
            TextColumn("{task.fields[left]}"),
            console=console,
            expand=True,
            auto_refresh=False,  # That takes a thread, and a process may fork while a bar is shown.
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),
            disable=not console.is_interactive,
        )

    def start(self) -> None:
        super().start()
        if not self.disable:
            self.console.show_cursor()  # Nothing could bring it back after Ctrl-Z or a kill.

    def stop(self) -> None:
        if not self.disable:
            with suppress(OSError):  # After SIGHUP, the terminal is gone.
                super().stop()

    def refresh(self) -> None:
        with suppress(OSError):
            super().refresh()

    def get_renderable(self) -> RenderableType:
        """The `^C` that a terminal echoes would wrap a full line, and leave the bar behind."""
        return Constrain(super().get_renderable(), self._terminal.width - len("^C "))

    @contextmanager
    def showing(
        self, title: str, total: int | None, unit: str = "", done: int = 0, limit: float = math.inf
    ) -> Iterator[Advance]:
        """One bar. The time left goes by the mean pace so far, up to a `limit` in seconds."""
        began = drawn_at = time.monotonic()
        first, of_all = done, f"{f' of {total:,}' if total else ''} {unit}".rstrip()
        bar = self.add_task(title, total=total, completed=done, count=f"{done:,}{of_all}", left="")

        def advance(amount: int) -> None:
            nonlocal done, drawn_at
            done, now = done + amount, time.monotonic()
            seconds = limit - (now - began)
            if total and done > first:
                seconds = min(seconds, (total - done) * (now - began) / (done - first))
            self.time_left = "" if seconds == math.inf else str(timedelta(0, max(int(seconds), 0)))
            left = self.time_left and f"{self.time_left} left"
            self.update(bar, completed=done, count=f"{done:,}{of_all}", left=left)
            if now - drawn_at >= _SECONDS_BETWEEN_DRAWINGS:
                drawn_at = now
                self.refresh()

        try:
            yield advance
        finally:
            self.remove_task(bar)


@contextmanager
def bars_below_log(wanted: bool) -> Iterator[Bars]:
    """For a command that logs to stdout. A pipe such as `| tee` would write through any bar."""
    file = sys.stdout
    with suppress(OSError, ValueError):  # It need not be a real file.
        file = sys.stderr if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else file
    is_drawn = None if wanted and file.isatty() else False
    root = logging.getLogger()
    handlers = root.handlers
    with Bars(Console(file=file, force_jupyter=False, force_interactive=is_drawn)) as bars:
        bars.is_below_log = not bars.disable and file is sys.stdout
        if bars.is_below_log:
            root.handlers = [
                _AboveBars(bars.console) if getattr(x, "stream", None) is file else x
                for x in handlers
            ]
        try:
            yield bars
        finally:
            root.handlers = handlers


class _AboveBars(logging.Handler):
    """A terminal has no room for the date and the logger's name."""

    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console
        self.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        with suppress(OSError):
            self._console.out(self.format(record), style=style, highlight=False)
