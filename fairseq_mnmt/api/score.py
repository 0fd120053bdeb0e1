"""`mnmt score` as a function."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fairseq_mnmt.api.keywords import (
    PathLike,
    as_columns,
    as_list,
    as_names,
    as_path,
    as_prefix,
    as_text,
    is_path,
    wrong,
)
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.evaluation.metrics import BUILT_IN
from fairseq_mnmt.evaluation.metrics.base import COMET_COMMAND, COMET_MODEL, MetricFlags
from fairseq_mnmt.evaluation.metrics.checked import choose_metrics
from fairseq_mnmt.evaluation.one_system import (
    FileOrLines,
    GivenLines,
    ScoredTexts,
    Scores,
    score_lines,
)
from fairseq_mnmt.languages import parse_code


def score(
    hypothesis: PathLike | Iterable[str],
    *references: PathLike | Iterable[str],
    target_lang: str,
    source: PathLike | Iterable[str] | None = None,
    source_lang: str | None = None,
    metrics: str | Sequence[str] = BUILT_IN,
    tokenize: str | None = None,
    spm: PathLike | None = None,
    comet_command: PathLike = COMET_COMMAND,
    comet_model: PathLike = COMET_MODEL,
    encoding: str | None = None,
    columns: str | Sequence[str | int] | Mapping[str, str | int] | None = None,
) -> Scores:
    """Score a system's output against one or several references.

    A string or a path always names a file, and a list always holds lines. Each reference is an
    argument of its own. `source` is for metrics that look at it.

    >>> round(score(["Ein Hund läuft."], ["Ein Hund läuft."], target_lang="de").scores["bleu"])
    100
    >>> result = score("output.de", "reference-A.de", "reference-B.de", target_lang="de")
    """
    if not references:
        raise MnmtError("Give a reference after the output: score(output, reference, ...).")
    names = [f"reference {number}" for number in range(1, len(references) + 1)]
    with reporting_os_errors():
        texts = ScoredTexts(
            _file_or_lines("hypothesis", hypothesis),
            list(map(_file_or_lines, names, references)),
            None if source is None else _file_or_lines("source", source),
            parse_code(as_text("target_lang", target_lang)),
            None if source_lang is None else parse_code(as_text("source_lang", source_lang)),
            None if encoding is None else as_text("encoding", encoding),
            as_columns(columns),
        )
        chosen = as_names("metrics", metrics)
        if spm is not None and "spbleu" not in chosen:
            raise MnmtError("--spm is for the metric spbleu. Add it to --metrics.")
        flags = metric_flags(tokenize, spm, comet_command, comet_model)
        checked, lines = choose_metrics(chosen, flags), texts.read()
        texts.warn_of_idle_flags(checked)
        return score_lines(checked, lines)


def metric_flags(
    tokenize: object, spm: object, comet_command: object, comet_model: object
) -> MetricFlags:
    command = as_prefix("comet_command", comet_command)
    return MetricFlags(
        None if tokenize is None else as_text("tokenize", tokenize),
        None if spm is None else as_path("spm", spm),
        shlex.quote(command) if Path(command).is_file() else command,
        as_prefix("comet_model", comet_model),
    )


def _file_or_lines(name: str, value: object) -> FileOrLines:
    if is_path(value):
        return as_path(name, value)
    lines = as_list(name, "a path or a list of lines", value)
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            hint = " Give each reference as an argument of its own." * name.startswith("reference")
            raise MnmtError(f"{wrong(f'Item {index} of {name}', 'a string', line)}{hint}")
    # Lines read from a file still have their ends.
    return GivenLines(name, [line.removesuffix("\n").removesuffix("\r") for line in lines])
