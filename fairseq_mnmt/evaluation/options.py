"""The options of `evaluate` and `score`."""

import glob
import os
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fairseq_mnmt.corpus.records import COLUMNS_HELP, Columns
from fairseq_mnmt.decoding.options import MODEL_HELP, Beam, EngineOptions, LengthPenalty
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import (
    REQUIRED,
    Names,
    Paths,
    Prefix,
    as_list,
    as_names,
    as_path,
    as_prefix,
    as_repeated,
    as_text,
    flag,
    wrong,
)
from fairseq_mnmt.languages import Direction, parse_code, parse_directions

BUILT_IN = ("bleu", "chrf", "chrf++")
# The paper's limit for round trips and parallel pivots, which translate everything twice.
PIVOT_SEGMENTS = 1000


class Evaluation(StrEnum):
    SUPERVISED = "supervised"
    ZERO_SHOT = "zero-shot"
    THROUGH_HUB = "through-english"  # Its key in results.json, whichever language the hub is.
    ROUND_TRIP = "round-trip"
    PARALLEL_PIVOT = "parallel-pivot"
    SIMILARITY = "similarity"

    @property
    def flag(self) -> str:
        """As --evaluations spells it."""
        return self.name.lower().replace("_", "-")


_ALL = "all"
_EVALUATIONS = {each.flag: each for each in Evaluation}
_SPELLINGS = _EVALUATIONS | {each.value: each for each in Evaluation}
# Those that score a direction against its own references. The others stand in where it has none.
STRAIGHT = (Evaluation.SUPERVISED, Evaluation.ZERO_SHOT, Evaluation.THROUGH_HUB)


class DirectionGroup(NamedTuple):
    """A column of the paper's table."""

    name: str
    source: str | None = None
    target: str | None = None
    evaluations: Sequence[str] = (Evaluation.SUPERVISED, Evaluation.ZERO_SHOT)

    @classmethod
    def parse(cls, name: str) -> "DirectionGroup":
        if _SPELLINGS.get(name) in STRAIGHT:
            return cls(name, evaluations=[_SPELLINGS[name]])
        side, _, code = name.partition("-")
        with suppress(MnmtError):
            if side == "into":
                return cls(name, target=parse_code(code))
            return (
                cls(name, parse_code(code)) if side == "from" else cls(name, *Direction.parse(name))
            )
        raise MnmtError(
            f"--table: '{name}' is no direction, and none of into-LANG, from-LANG, supervised, "
            "zero-shot and through-hub."
        )


def _as_named(keyword: str, value: object) -> tuple[tuple[str | None, str], ...]:
    """Paths, each with any name that a dict or `NAME=PATH` gives it."""
    given: list[tuple[str | None, object]]
    if isinstance(value, Mapping):
        given = [
            (as_text(f"A name in {keyword}", name), path)
            for name, paths in value.items()
            for path in as_repeated(keyword, paths) or [paths]
        ]
    else:
        given = list(map(_split_name, as_repeated(keyword, value)))
    return tuple((name, as_prefix(f"Each of {keyword}", path)) for name, path in given)


def _split_name(argument: object) -> tuple[str | None, object]:
    """`lr=0.1/test` has no name, if there is such a folder."""
    if not isinstance(argument, str):
        return None, argument
    head = argument.partition("/")[0]
    if "=" not in head or any(Path().glob(f"{glob.escape(head)}*")):
        return None, argument
    name, _, path = argument.partition("=")
    if not name.strip(". ") or not path:
        raise MnmtError(f"'{argument}' is neither a path nor NAME=PATH.")
    return name, path


def _as_command(keyword: str, value: object) -> str:
    command = as_prefix(keyword, value)
    return shlex.quote(command) if Path(command).is_file() else command


def _as_file_or_lines(name: str, value: object) -> Path | list[str]:
    if isinstance(value, str | os.PathLike):
        return as_path(name, value)
    lines = as_list(name, "a path or a list of lines", value)
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            hint = " Give each reference as an argument of its own." * name.startswith("reference")
            raise MnmtError(f"{wrong(f'Item {index} of {name}', 'a string', line)}{hint}")
    # Lines read from a file still have their ends.
    return [line.removesuffix("\n").removesuffix("\r") for line in lines]


def _as_references(_: str, values: Any) -> list[Path | list[str]]:
    return [_as_file_or_lines(f"reference {n}", each) for n, each in enumerate(values, 1)]


NamedPaths = Annotated[tuple[tuple[str | None, str], ...], _as_named]
FileOrLines = Annotated[Path | list[str], _as_file_or_lines]
Code = Annotated[str, lambda *given: parse_code(as_text(*given))]
Codes = Annotated[tuple[str, ...], lambda *given: tuple(map(parse_code, as_names(*given)))]
Pairs = Annotated[Sequence[Direction], lambda *given: parse_directions(",".join(as_names(*given)))]
Groups = Annotated[Sequence[DirectionGroup], lambda *x: [*map(DirectionGroup.parse, as_names(*x))]]


@dataclass(frozen=True, kw_only=True)
class MetricOptions:
    title = "metrics"

    metrics: Names | None = flag(
        None,
        f"comma-separated, from {', '.join(BUILT_IN)}, spbleu, ter, comet and those of plugins "
        "(default: the first three, and in `evaluate` those of plugins)",
        "NAMES",
    )
    tokenize: str | None = flag(
        None,
        "sacrebleu's tokenizer for BLEU, such as intl or char (default: by the script)",
        "NAME",
    )
    spm: Path | None = flag(
        None,
        "the sentencepiece model for spBLEU (default: FLORES-200's) and global BLEU (default: the "
        "first model's)",
        "FILE",
    )
    normalize: str | None = flag(
        None, "nfc brings outputs and references to that Unicode form", "FORM", choices=("nfc",)
    )
    comet_command: Annotated[str, _as_command] = flag(
        "comet-score", "COMET's own command, with any flags of its own", "COMMAND"
    )
    comet_model: Prefix = flag(
        "Unbabel/wmt22-comet-da", "a name on the hub, or a checkpoint", "MODEL"
    )


@dataclass(frozen=True, kw_only=True)
class _FileOptions:
    encoding: str | None = flag(None, "of references and other systems' outputs, if not UTF-8")
    columns: Columns = flag((), COLUMNS_HELP)


@dataclass(frozen=True, kw_only=True)
class ScoreOptions(MetricOptions, _FileOptions):
    hypothesis: FileOrLines = flag(REQUIRED, "the output, or - for stdin", names="HYP")
    references: Annotated[Sequence[Path | list[str]], _as_references] = flag(
        REQUIRED, "one file for each reference", names="REF", nargs="+"
    )
    target_lang: Code = flag(
        REQUIRED,
        "the text's language, which chooses BLEU's tokenizer",
        "LANG",
        names="-t --target-lang",
    )
    source: FileOrLines | None = flag(None, "the source text, for metrics that look at it", "FILE")
    source_lang: Code | None = flag(
        None, "the language of --source", "LANG", names="-s --source-lang"
    )


@dataclass(frozen=True, kw_only=True)
class _Places:
    models: NamedPaths = flag(
        REQUIRED,
        f"{MODEL_HELP}; or a folder of another system's outputs. NAME=MODEL names it, "
        "and models of one name are seeds of one system",
        names="MODEL",
        nargs="+",
    )
    destdir: Path = flag(
        REQUIRED, "for the report and every output; a second run continues from there", "REPORT"
    )


@dataclass(frozen=True, kw_only=True)
class _TextOptions(_FileOptions, _Places):
    title = "test text"

    testpref: NamedPaths = flag(
        (),
        "finds P.en-de.en with P.en-de.de, or P.en with P.de; may be repeated. NAME=P scores "
        "a set apart",
        "P",
        action="append",
    )
    monopref: Prefix | None = flag(
        None, "P.en, P.de... with no references: for similarity and round trips", "P"
    )
    real_text: bool = flag(
        False, "take care of sentences, literals and case, as `mnmt translate` does"
    )
    ted: Paths = flag(
        (), "a TED table, for the paper's aligned set; may be repeated", "TABLE", action="append"
    )
    ted_languages: Codes = flag(
        ("en", "fr", "ru", "tr", "de", "cs", "lt", "fi"),
        "keep rows that have all of these",
        "LANGS",
    )
    ted_min_chars: int = flag(20, "keep rows of this length in each of them")


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(EngineOptions, LengthPenalty, Beam, MetricOptions, _TextOptions):
    title = "what to score"

    evaluations: Names | None = flag(
        None,
        f"from {', '.join(_EVALUATIONS)}; or {_ALL} (default: the first three, and the others "
        "where a direction has no references; similarity only with --monopref)",
        "NAMES",
        choices=(*_SPELLINGS, _ALL),
    )
    encoder: Prefix = flag(
        "sentence-transformers/LaBSE", "encodes for similarity: a hub name or a folder", "MODEL"
    )
    table: Groups = flag(
        (),
        "of the paper's table: directions, into-LANG, from-LANG, supervised, zero-shot or "
        "through-hub (default: into the hub, from it, and zero-shot)",
        "COLUMNS",
    )
    languages: Codes = flag((), "those to score, comma-separated (default: all)", "LANGS")
    limit: int | None = flag(
        None,
        f"the first N segments (default: all; {PIVOT_SEGMENTS} for round trip and parallel pivot)",
        least=1,
    )
    unrestricted_langid: bool = flag(
        False, "let langid choose among all its languages, as the paper does"
    )
    lang_pairs: Pairs = flag(
        (), "supervised pairs of folders and imported models (default: as the first model)", "PAIRS"
    )

    def __post_init__(self) -> None:
        if not self.models:
            raise MnmtError("There is no system to evaluate. Give a model or a folder of outputs.")
        if not (self.testpref or self.monopref or self.ted):
            raise MnmtError("There is no test text. Give --testpref, --monopref or --ted.")
        if self.ted and len(self.ted_languages) < 2:
            raise MnmtError("--ted-languages needs at least two languages, such as en,de.")
        if not self.wanted:
            raise MnmtError(f"--evaluations: name at least one of {', '.join(_EVALUATIONS)}.")
        if self.encoder != EvaluateOptions.encoder and Evaluation.SIMILARITY not in self.wanted:
            raise MnmtError("--encoder is for the evaluation similarity. Add it to --evaluations.")

    @property
    def wanted(self) -> list[Evaluation]:
        names = (_ALL,) if self.evaluations is None else self.evaluations
        every = [each for each in Evaluation if self.monopref or each is not Evaluation.SIMILARITY]
        found = (each for x in names for each in (every if x == _ALL else [_SPELLINGS[x]]))
        return list(dict.fromkeys(found))

    @property
    def is_sparing(self) -> bool:
        """Whether references are enough, where there are any. --ted asks for the paper's all."""
        return self.evaluations is None and not self.ted
