"""`mnmt translate` and `mnmt score-pairs`: lines in, and an answer to each as it arrives."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from fairseq_mnmt.corpus.corpora import side_by_side
from fairseq_mnmt.corpus.records import COLUMNS_HELP, parse_columns
from fairseq_mnmt.corpus.text import is_pipe, name_of, read_lines
from fairseq_mnmt.decoding.options import (
    MODEL_HELP,
    EngineOptions,
    ScorePairsOptions,
    TranslateOptions,
)
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.flags import REQUIRED, Paths, Prefix, flag, to_keywords
from fairseq_mnmt.progress import Advance, progress

if TYPE_CHECKING:
    from fairseq_mnmt.decoding.translator import Translator

logger = logging.getLogger(__name__)

STANDARD_INPUT = Path("-")
CHUNK_LINES = 2048

Handler = Callable[[list[str], int], None]  # Takes lines, and the first one's number.


@dataclass(frozen=True, kw_only=True)
class OpenOptions(EngineOptions):
    model: Prefix = flag(REQUIRED, MODEL_HELP, names="MODEL")


@dataclass(frozen=True, kw_only=True)
class _Input(OpenOptions):
    encoding: str | None = flag(None, "of input that is not Unicode, such as cp1252")


@dataclass(frozen=True, kw_only=True)
class TranslateCommand(TranslateOptions, _Input):
    files: Paths = flag(
        (STANDARD_INPUT,),
        "translated one after the other (default: standard input)",
        names="FILE",
        nargs="+",  # Before Python 3.12, "*" finds none that follow a flag.
    )
    listed: int | None = flag(
        None,
        "print each line's N best as: line number, score, text, with tabs between",
        names="--nbest",
    )
    confidence: bool = flag(
        False, "print how far to trust each translation, from 0 to 1, and a tab before it"
    )
    columns: str | None = flag(None, COLUMNS_HELP)


@dataclass(frozen=True, kw_only=True)
class ScorePairsCommand(ScorePairsOptions, _Input):
    sources: Path = flag(REQUIRED, "the source lines", names="SOURCE")
    targets: Path = flag(REQUIRED, "a translation of each, or - for stdin", names="TARGET")


def open_model(options: OpenOptions) -> "Translator":
    from fairseq_mnmt.decoding.translator import Translator  # Here, so that --help need not wait.

    return Translator.load(options.model, **to_keywords(EngineOptions, options))


def run_translate(options: TranslateCommand) -> None:
    options = replace(options, nbest=1 if options.listed is None else options.listed)
    if options.columns and not options.glossary:
        raise MnmtError("--columns needs --glossary. The input itself is plain lines.")
    translator, columns = open_model(options), parse_columns(options.columns)
    translate = translator.pipeline(options, encoding=options.encoding, columns=columns)
    way: dict[str, Any] = {
        "source": options.source,
        "target": options.target,
        "pivot": options.pivot,
    }
    first, *later = translator.route(**way).hops
    if later and not options.pivot:
        logger.info("no direct model, so translating through %s", first.target)
    if STANDARD_INPUT in options.files and sys.stdin.isatty():
        logger.info("Type a line in %s and press Enter. Ctrl-D ends.", first.source)

    def answer(lines: list[str], first_line: int) -> None:
        rows = [(n, x) for n, found in enumerate(translate(lines, first_line)) for x in found]
        texts = [each.text for _, each in rows]
        if options.confidence:
            sources, found = [lines[n] for n, _ in rows], [each for _, each in rows]
            figures = translator.confidence(sources, found, **way)
            texts = [f"{figure:.3f}\t{text}" for figure, text in zip(figures, texts, strict=True)]
        for (n, each), text in zip(rows, texts, strict=True):
            lead = f"{first_line + n}\t{each.score:.4f}\t" if options.listed else ""
            sys.stdout.buffer.write(f"{lead}{text}\n".encode())
        sys.stdout.buffer.flush()

    for_each_chunk_of(options.files, options.encoding, answer)


def run_score_pairs(options: ScorePairsCommand) -> None:
    given = options.sources, options.targets
    paths = [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in given]

    def pairs() -> Iterator[tuple[str, str]]:
        return side_by_side(paths, [read_lines(path, options.encoding) for path in paths])

    # Counting them also finds unequal files before any score is printed.
    total = None if any(map(is_pipe, paths)) else sum(1 for _ in pairs())
    route = open_model(options).route(options.source, options.target)
    with _progress(str(options.targets), total) as advance:
        waiting, first_line = pairs(), 1
        while chunk := list(islice(waiting, CHUNK_LINES)):
            sources, targets = zip(*chunk, strict=True)
            for each in route.score(sources, targets, options, first_line):
                print(f"{each.score:.4f}")
            sys.stdout.flush()
            first_line += len(chunk)
            advance(len(chunk))


def for_each_chunk_of(paths: Sequence[Path], encoding: str | None, handle: Handler) -> None:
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
        with _progress(str(path), total) as advance:
            lines = read_lines(path, encoding)
            while chunk := list(islice(lines, CHUNK_LINES)):
                hand_over(chunk)
                advance(len(chunk))


def _progress(title: str, total: int | None) -> AbstractContextManager[Advance]:
    """Output to a terminal shows its own progress, and a bar would overwrite it."""
    if total is None or sys.stdout.isatty():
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
