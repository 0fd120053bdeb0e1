"""`mnmt translate` and `mnmt score-pairs`."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_mnmt.corpus.corpora import side_by_side
from fairseq_mnmt.corpus.text import is_pipe, read_lines
from fairseq_mnmt.decoding.documents.files import FileOptions, translate_files
from fairseq_mnmt.decoding.documents.lines import CHUNK_LINES, STANDARD_INPUT, progress_beside
from fairseq_mnmt.decoding.options import (
    MODEL_HELP,
    EngineOptions,
    ScorePairsOptions,
)
from fairseq_mnmt.flags import REQUIRED, Prefix, flag, to_keywords

if TYPE_CHECKING:
    from fairseq_mnmt.decoding.translator import Translator


@dataclass(frozen=True, kw_only=True)
class OpenOptions(EngineOptions):
    model: Prefix = flag(REQUIRED, MODEL_HELP, names="MODEL")


@dataclass(frozen=True, kw_only=True)
class TranslateCommand(FileOptions, OpenOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class ScorePairsCommand(ScorePairsOptions, OpenOptions):
    encoding: str | None = flag(None, "of input that is not Unicode, such as cp1252")
    sources: Path = flag(REQUIRED, "the source lines", names="SOURCE")
    targets: Path = flag(REQUIRED, "a translation of each, or - for stdin", names="TARGET")


def open_model(options: OpenOptions) -> "Translator":
    from fairseq_mnmt.decoding.translator import Translator  # Here, so that --help need not wait.

    return Translator.load(options.model, **to_keywords(EngineOptions, options))


def run_translate(options: TranslateCommand) -> None:
    models = [Path(name) for name in (options.model, *options.model.split(os.pathsep))]
    translate_files(open_model(options), options, models)


def run_score_pairs(options: ScorePairsCommand) -> None:
    given = options.sources, options.targets
    paths = [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in given]

    def pairs() -> Iterator[tuple[str, str]]:
        return side_by_side(paths, [read_lines(path, options.encoding) for path in paths])

    # Counting them also finds unequal files before any score is printed.
    total = None if any(map(is_pipe, paths)) else sum(1 for _ in pairs())
    route = open_model(options).route(options.source, options.target)
    with progress_beside(sys.stdout, str(options.targets), total) as advance:
        waiting, first_line = pairs(), 1
        while chunk := list(islice(waiting, CHUNK_LINES)):
            sources, targets = zip(*chunk, strict=True)
            for each in route.score(sources, targets, options, first_line):
                print(f"{each.score:.4f}")
            sys.stdout.flush()
            first_line += len(chunk)
            advance(len(chunk))
