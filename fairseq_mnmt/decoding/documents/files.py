"""Files in, and their translations out: to standard output, to a file, or into a folder."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

from fairseq_mnmt.corpus.records import COLUMNS_HELP, parse_columns
from fairseq_mnmt.corpus.text import excerpt, is_pipe, plain_name, read_bytes
from fairseq_mnmt.decoding.documents import DOCX, FORMATS, LARGEST, TEXT, Document, format_of
from fairseq_mnmt.decoding.documents.lines import STANDARD_INPUT, for_each_chunk_of
from fairseq_mnmt.decoding.options import TranslateOptions
from fairseq_mnmt.decoding.recommendations import Advice
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.files import locked, replacing_file
from fairseq_mnmt.flags import Paths, Prefix, as_names, flag
from fairseq_mnmt.progress import progress

if TYPE_CHECKING:
    from fairseq_mnmt.decoding.translator import Translator

logger = logging.getLogger(__name__)

_TEXTS_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class FileOptions(TranslateOptions):
    files: Paths = flag(
        (STANDARD_INPUT,),
        "lines of text, or documents (default: standard input)",
        names="FILE",
        nargs="+",  # Before Python 3.12, "*" finds none that follow a flag.
    )
    output: Prefix | None = flag(
        None,
        "a file, or a folder for several files or for targets such as -t de,fr (default: print)",
        "PATH",
        names="-o --output",
    )
    format: str | None = flag(
        None,
        f"{', '.join(FORMATS)}; wrapped joins the lines of hard-wrapped text "
        "(default: by the file's name)",
        choices=FORMATS,
    )
    encoding: str | None = flag(None, "of input that is not Unicode, such as cp1252")
    listed: int | None = flag(
        None,
        "print each line's N best as: line number, score, text, with tabs between",
        names="--nbest",
    )
    confidence: bool = flag(
        False, "print how far to trust each translation, from 0 to 1, and a tab before it"
    )
    columns: str | None = flag(None, COLUMNS_HELP)


class _Task(NamedTuple):
    target: str
    files: Sequence[Path]  # Several only where they are lines for standard output.
    format: str
    output: Path | None


def translate_files(
    translator: "Translator", options: FileOptions, models: Sequence[Path] = ()
) -> list[Path]:
    """The files written. A bad document is found before anything is translated."""
    if options.columns and not options.glossary:
        raise MnmtError("--columns needs --glossary, whose columns it names.")
    options = replace(options, nbest=1 if options.listed is None else options.listed)
    tasks = _tasks(options)
    glossaries = [options.glossary] if isinstance(options.glossary, str | os.PathLike) else []
    outputs = [task.output for task in tasks if task.output]
    _check_apart(outputs, [*options.files, *map(Path, glossaries), *models])
    targets = dict.fromkeys(task.target for task in tasks)
    ways = {target: _Way(translator, replace(options, target=target)) for target in targets}
    if STANDARD_INPUT in options.files and sys.stdin.isatty():
        logger.info("Type a line in %s and press Enter. Ctrl-D ends.", options.source)

    contents = {x.files[0]: x.format for x in tasks if x.format != TEXT}
    read = {path: _content(path, format) for path, format in contents.items()}
    documents = [
        Document(read[path], format, target, _name(path), options.encoding)
        if path in read
        else None
        for target, (path, *_), format, _ in tasks
    ]
    for task, document in zip(tasks, documents, strict=True):
        with _writing(task.output) as sink:
            if document:
                sink.write(ways[task.target].document(document, _name(task.files[0])))
            else:
                ways[task.target].lines(task.files, sink)
    return outputs


class _Way:
    """Into one target."""

    def __init__(self, translator: "Translator", options: FileOptions) -> None:
        self._translator, self._options = translator, options
        self._way: dict[str, Any] = {x: getattr(options, x) for x in ("source", "target", "pivot")}
        reading = {"encoding": options.encoding, "columns": parse_columns(options.columns)}
        self._translate = translator.pipeline(options, True, **reading)
        self._advise()

    def _advise(self) -> None:
        """Say which way the text will go, and what an evaluation found of that way."""
        route, options = self._translator.route(**self._way), self._options
        if route.pivots and not options.pivot:
            logger.info("no direct model, so translating through %s", ", ".join(route.pivots))
        if not (found := self._translator.recommendations.get(route.direction)):
            return
        taken = found.way_of(route.pivots if options.pivot else [], options.search)
        if taken and (warning := found.warning(taken)):
            logger.warning(f"warning: {warning}")
        elif taken is Advice.DIRECT and found.flags:
            logger.info(f"{route.direction} scored higher with {found.flags}. {found.evidence}")

    def lines(self, paths: Sequence[Path], sink: BinaryIO) -> None:
        def answer(lines: list[str], first_line: int) -> None:
            found = self._translate(lines, first_line)
            rows = [(n, each) for n, row in enumerate(found) for each in row]
            texts = [each.text for _, each in rows]
            if self._options.confidence:
                sources, outputs = [lines[n] for n, _ in rows], [each for _, each in rows]
                figures = self._translator.confidence(sources, outputs, **self._way)
                texts = [f"{x:.3f}\t{text}" for x, text in zip(figures, texts, strict=True)]
            for (n, each), text in zip(rows, texts, strict=True):
                lead = f"{first_line + n}\t{each.score:.4f}\t" if self._options.listed else ""
                sink.write(f"{lead}{text}\n".encode())
            sink.flush()

        for_each_chunk_of(paths, self._options.encoding, answer, sink)

    def document(self, document: Document[bytes], name: str) -> bytes:
        translations: list[str] = []
        with progress(name, len(document.texts), "texts") as advance:
            for start in range(0, len(document.texts), _TEXTS_AT_ONCE):
                texts = document.texts[start : start + _TEXTS_AT_ONCE]
                numbers = [_Quoted(n, text, name) for n, text in enumerate(texts, start + 1)]
                translations += [best.text for best, *_ in self._translate(texts, numbers)]
                advance(len(texts))
        return document.write(translations)


class _Quoted(int):
    """A text's number, which nobody could find in a document. So a warning quotes the text."""

    label: str

    def __new__(cls, number: int, text: str, name: str) -> "_Quoted":
        quoted = super().__new__(cls, number)
        quoted.label = f'"{excerpt(text, 40)}" of {name}'
        return quoted

    def __format__(self, _: str) -> str:
        return self.label


def _tasks(options: FileOptions) -> list[_Task]:
    targets, files = as_names("target", options.target) or ("",), options.files
    if not files:
        return []
    formats = [options.format or format_of(path, options.source) for path in files]
    documents = [path for path, format in zip(files, formats, strict=True) if format != TEXT]
    for_lines = {
        "--raw": options.raw,
        "--nbest": options.listed,
        "--confidence": options.confidence,
    }
    if documents and (given := next(filter(for_lines.get, for_lines), None)):
        raise MnmtError(
            f"{given} is for plain lines, and {_name(documents[0])} is a document. Leave it out, "
            "or give --format text."
        )
    if not options.output:
        if targets[1:] or (documents and files[1:]):
            several = "targets" if targets[1:] else "files, with a document among them,"
            raise MnmtError(f"Several {several} need a folder: give --output.")
        if DOCX in formats and sys.stdout.isatty():
            raise MnmtError("A DOCX cannot be printed: give --output.")
        return [_Task(targets[0], files, formats[0], None)]
    output = Path(options.output)
    if not (targets[1:] or files[1:] or output.is_dir() or options.output.endswith(os.sep)):
        return [_Task(targets[0], files, formats[0], output)]
    if output.exists() and not output.is_dir():
        raise MnmtError(f"--output: {output} is a file, and this needs a folder.")
    if STANDARD_INPUT in files or (targets[1:] and any(map(is_pipe, files))):
        raise MnmtError("--output: to fill a folder, name files. Standard input or a pipe is none.")
    if folder := next(filter(Path.is_dir, files), None):
        raise MnmtError(f"{folder} is a folder. Name its files, as in {folder}/*.md.")
    # Files keep their names and places, so that the links between them hold.
    places = [path.parent.resolve() / plain_name(path) for path in files]
    root = os.path.commonpath([place.parent for place in places])
    return [
        _Task(
            target,
            [path],
            format,
            output / (target if targets[1:] else "") / place.relative_to(root),
        )
        for target in targets
        for path, format, place in zip(files, formats, places, strict=True)
    ]


def _check_apart(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """A link is the file that it leads to."""
    read, named = set(), set()
    for path in inputs:
        with suppress(OSError):
            facts = os.fstat(sys.stdin.fileno()) if path == STANDARD_INPUT else path.stat()
            read.add((facts.st_dev, facts.st_ino))
    for path in outputs:
        if path.is_file() and (path.stat().st_dev, path.stat().st_ino) in read:
            raise MnmtError(f"--output would overwrite {path}, which is an input. Choose another.")
        if path in named:
            raise MnmtError(f"--output: two of the files would both become {path}.")
        named.add(path)


def _name(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def _content(path: Path, format: str) -> bytes:
    """Reading stops past the limit, which `Document` then reports."""
    content = bytearray()
    source = sys.stdin.buffer if path == STANDARD_INPUT else path
    is_raw = source is path and format == DOCX  # A zip archive, which must not be unpacked here.
    with (
        reporting_os_errors(_name(path)),
        path.open("rb") if is_raw else nullcontext(source) as file,
    ):
        for chunk in read_bytes(file):
            content += chunk
            if len(content) > LARGEST:
                break
    return bytes(content)


@contextmanager
def _writing(path: Path | None) -> Iterator[BinaryIO]:
    if not path:
        yield sys.stdout.buffer
    elif is_pipe(path):  # or a device, which must not be replaced
        with path.open("wb") as file:
            yield file
    else:
        with locked(path, "--output"), replacing_file(path.resolve()) as file:
            yield file
