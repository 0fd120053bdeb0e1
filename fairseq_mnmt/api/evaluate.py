"""`mnmt evaluate` as a function."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from inspect import signature
from pathlib import Path

from fairseq_mnmt.api.keywords import (
    PathLike,
    as_columns,
    as_integer,
    as_names,
    as_number,
    as_path,
    as_prefix,
    as_repeated,
    as_switch,
    as_text,
)
from fairseq_mnmt.api.score import metric_flags
from fairseq_mnmt.corpus import identifier
from fairseq_mnmt.errors import MnmtError, check_choice, reporting_os_errors
from fairseq_mnmt.evaluation import run
from fairseq_mnmt.evaluation.entrants import DecodingFlags, Entrant, name_systems
from fairseq_mnmt.evaluation.metrics.base import COMET_COMMAND, COMET_MODEL
from fairseq_mnmt.evaluation.report.folder import write_report
from fairseq_mnmt.evaluation.results import DEFAULT_EVALUATIONS, Evaluation, Results
from fairseq_mnmt.evaluation.settings import ENCODER, EvaluateSettings
from fairseq_mnmt.evaluation.suites import split_name
from fairseq_mnmt.evaluation.ted import PAPER_LANGUAGES, PAPER_MIN_CHARACTERS, read_ted_set
from fairseq_mnmt.files import locked
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import parse_code, parse_directions

Paths = PathLike | Sequence[PathLike]


def evaluate(
    models: Paths | Mapping[str, Paths],
    *,
    destdir: PathLike,
    testpref: Paths | Mapping[str, Paths] = (),
    monopref: PathLike | None = None,
    encoding: str | None = None,
    columns: str | Sequence[str | int] | Mapping[str, str | int] | None = None,
    ted: Paths = (),
    ted_languages: str | Sequence[str] = PAPER_LANGUAGES,
    ted_min_chars: int = PAPER_MIN_CHARACTERS,
    evaluations: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    languages: str | Sequence[str] = (),
    limit: int | None = None,
    table: str | Sequence[str] | None = None,
    spm: PathLike | None = None,
    tokenize: str | None = None,
    comet_command: PathLike = COMET_COMMAND,
    comet_model: PathLike = COMET_MODEL,
    encoder: PathLike = ENCODER,
    unrestricted_langid: bool = False,
    lang_pairs: str | Sequence[str] = (),
    beam: int = 5,
    lenpen: float = 1.0,
    wu_penalty: bool = False,
    engine: str = "auto",
    int8: bool = False,
    precision: str = "float32",
    device: str | None = None,
    memory_limit: int = 1024,
    real_text: bool = False,
) -> Results:
    """Score systems in every direction, write the report, and return what results.json holds.

    `models` is one model or folder of outputs, a list of them, or a dict that names them. In a
    dict, a list holds the runs of one system. `testpref` may be a dict that names test sets. The
    keywords are the flags of `mnmt evaluate`.

    >>> results = evaluate({"ours": "checkpoints"}, testpref="corpus/test", destdir="report")
    >>> for summary in results.summaries:
    ...     print(summary.evaluation, {name: x.score for name, x in summary.scores.items()})
    """
    folder = as_path("destdir", destdir)
    prefixes = _prefixes(testpref)
    tables = [as_path("ted", each) for each in as_repeated("ted", ted)]
    if not prefixes and not tables and monopref is None:
        raise MnmtError("There is no test text. Give --testpref, --monopref or --ted.")
    if limit is not None and (limit := as_integer("limit", limit)) < 1:
        raise MnmtError(f"--limit must be at least 1, not {limit}.")
    encoding = None if encoding is None else as_text("encoding", encoding)
    ted_codes = _codes("ted_languages", ted_languages)
    ted_length = as_integer("ted_min_chars", ted_min_chars)
    decoding = DecodingFlags(
        as_integer("beam", beam),
        as_number("lenpen", lenpen),
        as_switch("wu_penalty", wu_penalty),
        as_text("engine", engine),
        as_switch("int8", int8),
        as_text("precision", precision),
        None if device is None else as_text("device", device),
        as_switch("real_text", real_text),
        as_integer("memory_limit", memory_limit),
    )
    with reporting_os_errors(), locked(folder, "--destdir"):
        settings = EvaluateSettings(
            destdir=folder,
            prefixes=prefixes.pop("", []),
            named_prefixes=prefixes,
            monolingual=None if monopref is None else as_prefix("monopref", monopref),
            encoding=encoding,
            columns=as_columns(columns),
            evaluations=_evaluations(evaluations, has_monolingual=monopref is not None),
            metrics=None if metrics is None else as_names("metrics", metrics),
            languages=_codes("languages", languages),
            limit=limit,
            columns_of_table=None if table is None else as_names("table", table),
            metric_flags=metric_flags(tokenize, spm, comet_command, comet_model),
            encoder=as_prefix("encoder", encoder),
            device=decoding.device,
            restrict_langid=not as_switch("unrestricted_langid", unrestricted_langid),
            folder_pairs=parse_directions(",".join(as_names("lang_pairs", lang_pairs))),
            ted_set=read_ted_set(tables, ted_codes, ted_length, encoding) if tables else None,
        )
        entrants = _entrants(_systems(models), decoding)
        _warn_of_idle_flags(settings, entrants, asdict(decoding), ted_codes, ted_length)
        results, details = run.evaluate(entrants, settings)
        write_report(results, details, folder)
    return results


def _warn_of_idle_flags(
    settings: EvaluateSettings,
    entrants: Sequence[Entrant],
    decoding: Mapping[str, object],
    ted_codes: Sequence[str],
    ted_length: int,
) -> None:
    given = {**decoding, "ted_languages": tuple(ted_codes), "ted_min_chars": ted_length}
    keywords = signature(evaluate).parameters
    changed = [name for name, value in given.items() if value != keywords[name].default]
    if not settings.ted_set:
        warn_ignored((name for name in changed if name not in decoding), "needs --ted")
    if not any(entrant.load for entrant in entrants):
        used = {"device"} if Evaluation.SIMILARITY in settings.evaluations else set()
        idle = (name for name in changed if name in decoding.keys() - used)
        warn_ignored(idle, "every system is a folder of outputs")
    elif decoding["beam"] == 1:
        idle = (name for name in changed if name in ("lenpen", "wu_penalty"))
        warn_ignored(idle, "with --beam 1 there is no choice of length")


def _codes(keyword: str, value: object) -> list[str]:
    return [parse_code(code) for code in as_names(keyword, value)]


def _evaluations(given: object, has_monolingual: bool) -> Sequence[Evaluation]:
    if given is None:
        return tuple(Evaluation) if has_monolingual else DEFAULT_EVALUATIONS
    names = as_names("evaluations", given)
    for name in names or [""]:
        check_choice("--evaluations", name, Evaluation)
    return [Evaluation(name) for name in names]


def _prefixes(testpref: object) -> dict[str, list[str]]:
    """By name, which is empty where none is given. A string may be NAME=PREFIX."""
    if isinstance(testpref, Mapping):
        given = [
            (as_text("A test set's name", name), each)
            for name, value in testpref.items()
            for each in as_repeated("testpref", value)
        ]
    else:
        items = as_repeated("testpref", testpref)
        given = [split_name(each) if isinstance(each, str) else ("", each) for each in items]
    prefixes: dict[str, list[str]] = {}
    for name, prefix in dict.fromkeys((name, as_prefix("testpref", x)) for name, x in given):
        prefixes.setdefault(name, []).append(prefix)
    return prefixes


def _systems(models: object) -> dict[str, list[Path]]:
    """A string is read as on the command line, where it may be NAME=PATH."""
    arguments: list[str | tuple[str | None, Path]] = []
    if isinstance(models, Mapping):
        for name, runs in models.items():
            for path in runs if isinstance(runs, list | tuple) and runs else [runs]:
                arguments.append((as_text("A system's name", name), as_path("A model", path)))
    else:
        for each in as_repeated("models", models):
            path = as_path("A model", each)
            arguments.append(each if isinstance(each, str) and "=" in each else (None, path))
    if not arguments:
        raise MnmtError("There is no system to evaluate. Give a model or a folder of outputs.")
    return name_systems(arguments)


def _entrants(systems: Mapping[str, Sequence[Path]], decoding: DecodingFlags) -> list[Entrant]:
    identifier.load_in_background()
    # These import torch, which can overlap with that.
    from fairseq_mnmt.api.loaded_model import LoadedModel
    from fairseq_mnmt.decoding.translator import is_model

    return [
        Entrant(
            name,
            path,
            None if path.is_dir() and not is_model(path) else partial(LoadedModel, path, decoding),
            run if len(paths) > 1 else None,
        )
        for name, paths in systems.items()
        for run, path in enumerate(paths, start=1)
    ]
