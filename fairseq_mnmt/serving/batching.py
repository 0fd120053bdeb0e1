"""How requests share the model.

Short requests that wait at the same time are translated together, one batch after another. Any
other request has a thread of its own, and those take turns at the decoder, a step at a time. So
do the requests of a batch that fails or proves costly, so that only the one at fault suffers.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple, cast

from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import Decoder, Hypothesis, Pair, SearchBatch
from fairseq_mnmt.decoding.translator import Translator

SHORT = 500  # characters in a request
_CHARACTERS_AT_ONCE = 20_000  # So that one busy direction does not hold up the others for long.
_LINES_AT_ONCE = 1000  # Bounds the memory, and the work that comes before a first step.
_LONG_OUTPUT = 256  # pieces
_PATIENCE = 0.5  # seconds
_MOST_THREADS = 4096  # Never to be reached: the server's queue limit is what bounds them.


class Order(NamedTuple):
    source: str
    target: str
    pivot: str | None
    search: str
    best: int  # how many translations of each line
    is_rated: bool


class Row(NamedTuple):
    texts: list[str]  # a line's best translations
    confidence: float | None  # in the first


Rows = list[Row]


class _Job(NamedTuple):
    order: Order
    lines: Sequence[str]
    answer: asyncio.Future[Rows | None]  # None if it must be translated alone


class Batcher:
    def __init__(self, model: Model, beam: int) -> None:
        self._model, self._beam, self._loading = model, beam, threading.Lock()
        self._threads, self._turns = ThreadPoolExecutor(_MOST_THREADS), ThreadPoolExecutor(1)
        self._waiting: list[_Job] = []
        self._worker: asyncio.Task[None] | None = None

    async def translate(self, order: Order, lines: Sequence[str]) -> Rows:
        """Cancelling this stops the work after its present step."""
        if size_of(lines) <= SHORT:
            answer = asyncio.get_running_loop().create_future()
            self._waiting.append(job := _Job(order, lines, answer))
            if self._worker is None or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            if (rows := await job.answer) is not None:
                return rows
        run = _Run(self._model, self._loading, self._turns)
        try:
            return await self._start(run, order, lines)
        finally:
            run.is_wanted = False

    async def _work(self) -> None:
        while jobs := self._next_batch():
            run = _Run(self._model, self._loading, None)
            done = self._start(run, jobs[0].order, [line for job in jobs for line in job.lines])
            while not done.done() and time.monotonic() < run.deadline:
                await asyncio.wait([done], timeout=_PATIENCE / 5)
            run.is_wanted = False
            rows = None if done.cancel() or done.exception() else iter(done.result())
            for job in jobs:
                own = None if rows is None else [next(rows) for _ in job.lines]
                if not job.answer.cancelled():
                    job.answer.set_result(own)

    def _next_batch(self) -> list[_Job]:
        """The oldest job, and others of its kind."""
        taken: list[_Job] = []
        left, size = [], 0
        for job in self._waiting:
            if job.answer.cancelled():
                continue
            if taken and (job.order != taken[0].order or size >= _CHARACTERS_AT_ONCE):
                left.append(job)
            else:
                taken.append(job)
                size += size_of(job.lines)
        self._waiting = left
        return taken

    def _start(self, run: "_Run", order: Order, lines: Sequence[str]) -> asyncio.Future[Rows]:
        def translate() -> Rows:
            translator, rows = Translator(cast(Model, run)), Rows()
            way: dict[str, Any] = {x: getattr(order, x) for x in ("source", "target", "pivot")}
            beam = max(self._beam, order.best)
            for part in _cut(lines, _LINES_AT_ONCE):
                run.stop_if_unwanted()  # A model's dictionary takes no steps.
                found = translator.nbest(part, order.best, search=order.search, beam=beam, **way)
                figures: Sequence[float | None] = [None] * len(part)
                if order.is_rated:
                    rated = translator.confidence(part, [row[0] for row in found], **way)
                    figures = [round(figure, 3) for figure in rated]
                rows += map(Row, ([each.text for each in row] for row in found), figures)
            return rows

        return asyncio.wrap_future(self._threads.submit(translate))


def size_of(lines: Sequence[str]) -> int:
    return sum(len(line) or 1 for line in lines)


class _Run:
    """The model as one call of `Translator` sees it. Without `turns`, it waits for no other."""

    def __init__(self, model: Model, loading: threading.Lock, turns: Executor | None) -> None:
        self._model, self._loading, self.turns = model, loading, turns
        self.is_wanted = True
        self.deadline = time.monotonic() + _PATIENCE  # Past this, it is costly for its size.

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    def decoder(self, *args: Any, **kwargs: Any) -> "_SteppedDecoder":
        with self._loading:
            return _SteppedDecoder(self._model.decoder(*args, **kwargs), self)

    def stop_if_unwanted(self) -> None:
        if not self.is_wanted:
            raise asyncio.CancelledError

    def step(self, work: Callable[..., Any], *args: Any) -> list[Any]:
        def if_wanted() -> list[Any]:
            self.stop_if_unwanted()
            return list(work(*args))

        return self.turns.submit(if_wanted).result() if self.turns else if_wanted()


class _SteppedDecoder:
    """A step is about one batch for each core, whatever the request."""

    def __init__(self, decoder: Decoder, run: _Run) -> None:
        self._decoder, self._run = decoder, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._decoder, name)

    def search(self, batches: Sequence[SearchBatch], search: Search) -> list[list[Hypothesis]]:
        run, start = self._run, time.monotonic()
        deadline, run.deadline = run.deadline, math.inf
        parts = [batches]
        if run.turns:
            # The longest come first. They take seconds, so they leave a core to short requests.
            long, cores = sum(x.limit > _LONG_OUTPUT for x in batches), self._decoder.workers
            parts = [*_cut(batches[:long], cores - 1), *_cut(batches[long:], cores)]
        found = [row for part in parts for row in run.step(self._decoder.search, part, search)]
        # A search takes what its size and the model need. All the rest may take as long again.
        run.deadline = deadline + 2 * (time.monotonic() - start)
        return found

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        return self._in_steps(self._decoder.score, pairs)

    def attend(self, pairs: Sequence[Pair]) -> list[Any]:
        return self._in_steps(self._decoder.attend, pairs)

    def _in_steps(self, work: Callable[..., Any], pairs: Sequence[Pair]) -> list[Any]:
        longest = max((len(side) for pair in pairs for side in pair), default=0)
        size = self._decoder.room.for_pairs(longest + 1) * self._decoder.workers
        return [row for part in _cut(pairs, size) for row in self._run.step(work, part)]


def _cut(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    size = max(size, 1)
    return (items[start : start + size] for start in range(0, len(items), size))
