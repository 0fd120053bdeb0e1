"""`fairseq_mnmt.prepare`, which `mnmt prepare` calls."""

import logging
import math
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from fairseq_mnmt.api.keywords import (
    PathLike,
    as_columns,
    as_integer,
    as_names,
    as_number,
    as_path,
    as_prefix,
    as_switch,
    as_text,
    as_weights,
)
from fairseq_mnmt.corpus.inventory import Inventory, Prefixes, inventory_from_prefixes
from fairseq_mnmt.corpus.readers.column_names import ColumnNames, check_languages, warn_if_no_table
from fairseq_mnmt.corpus.sources import paths_of
from fairseq_mnmt.data.preparation import pipeline
from fairseq_mnmt.data.preparation.cleaning import LONGEST_LINE, OPTIONAL_STEPS, Cleaning, Reason
from fairseq_mnmt.data.preparation.encoding import is_lossless
from fairseq_mnmt.data.preparation.pipeline import GivenVocabulary, Prepared, PrepareSettings
from fairseq_mnmt.data.preparation.workers import MAX_WORKERS, default_workers
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError, check_choice, listed
from fairseq_mnmt.flags import spell, warn_ignored
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language

logger = logging.getLogger(__name__)

DEFAULT_VOCAB_SIZE = 8000


@dataclass(frozen=True)
class LineCounts:
    """What became of the lines of a pair, or of a language's monolingual text."""

    read: int
    kept: int
    dropped: dict[str, int]  # By reason.
    held_out: int
    made_monolingual: int


@dataclass(frozen=True)
class SetSize:
    """A validation or test set."""

    languages: list[str]
    lines: int


@dataclass(frozen=True)
class DataSummary:
    """What `prepare` made. Languages are spelled as they were asked for."""

    destdir: Path
    languages: list[str]
    directions: list[str]
    vocab_size: int
    lines: dict[str, LineCounts]  # By pair, and by language for monolingual text.
    valid: list[SetSize]
    test: list[SetSize]
    testpref: Path | None  # The text of the test sets that `hold_out` made, for `evaluate`.


def prepare(
    *,
    destdir: PathLike,
    lang_pairs: str | Sequence[str] | None = None,
    trainpref: PathLike | None = None,
    validpref: PathLike | None = None,
    testpref: PathLike | None = None,
    monopref: PathLike | None = None,
    one_way: bool = False,
    corpus_list: PathLike | None = None,
    encoding: str | None = None,
    columns: str | Sequence[str | int] | Mapping[str, str | int] | None = None,
    keep_fraction: float | str | Sequence[str] | Mapping[str, float] | None = None,
    hold_out: int | None = None,
    seed: int = PrepareSettings.seed,
    vocab_size: int | None = None,
    vocab_from: PathLike | None = None,
    max_length: int = Cleaning.max_length,
    max_ratio: float = Cleaning.max_ratio,
    check_language: bool = False,
    skip_cleaning: str | Sequence[str] = "",
    workers: int | None = None,
) -> DataSummary:
    """Turn text into a vocabulary and a data folder. The keywords are `mnmt prepare`'s flags.

        data = prepare(
            lang_pairs=["en-de", "en-fr"], trainpref="corpus/train", hold_out=1000, destdir="data"
        )
        print(data.lines["en-de"].kept, data.testpref)

    `columns` and `keep_fraction` also take a dict, such as `{"en": 3, "de": 4}`. Bad input raises
    `MnmtError` and leaves no folder. Notes and warnings go to the logger `fairseq_mnmt`.
    """
    folder = as_path("destdir", destdir)
    one_way = as_switch("one_way", one_way)
    encoding = None if encoding is None else as_text("encoding", encoding)
    workers = default_workers() if workers is None else _whole("workers", workers, 1, MAX_WORKERS)
    seed = _whole("seed", seed, 0)
    hold_out = 0 if hold_out is None else _whole("hold_out", hold_out, 1)
    cleaning = _cleaning(max_length, max_ratio, check_language, skip_cleaning)
    if hold_out and Reason.OVERLAP not in cleaning.steps:
        raise MnmtError("--hold-out cannot be used with --skip-cleaning overlap, which undoes it.")
    names = as_columns(columns)
    prefixes = {"trainpref": trainpref, "validpref": validpref}
    prefixes |= {"testpref": testpref, "monopref": monopref}
    try:
        inventory = _inventory(lang_pairs, prefixes, one_way, corpus_list, encoding, names)
        fractions = _fractions(keep_fraction, [entry.pair for entry in inventory.pairs])
        vocabulary = _vocabulary(vocab_size, vocab_from)
        settings = PrepareSettings(vocabulary, cleaning, fractions, seed, workers, hold_out)
        _warn_of_idle_flags(settings, inventory, one_way, names)
        return _summary(pipeline.prepare(inventory, settings, folder), inventory, folder)
    except OSError as error:
        # A failed write names no file, or one in the scratch folder, which is gone by now.
        is_ours = not error.filename or f".{folder.name}.partial-" in str(error.filename)
        place = folder if is_ours else error.filename
        raise MnmtError(f"{place}: {error.strerror or error}.") from error


def _warn_of_idle_flags(
    settings: PrepareSettings, inventory: Inventory, one_way: bool, columns: ColumnNames
) -> None:
    cleaning = settings.cleaning
    if settings.seed != PrepareSettings.seed and not (settings.keep_fractions or settings.hold_out):
        warn_ignored(["seed"], "needs --keep-fraction or --hold-out")
    if cleaning.max_ratio != Cleaning.max_ratio and Reason.RATIO not in cleaning.steps:
        warn_ignored(["max_ratio"], "--skip-cleaning skips that step")
    if one_way and not any(entry.one_way for entry in inventory.pairs):
        warn_ignored(["one_way"], "--lang-pairs has both directions of each pair")
    parallel = [corpus for entry in inventory.pairs for corpus in entry.corpora]
    corpora = [*parallel, *inventory.monolingual, *inventory.valid, *inventory.test]
    warn_if_no_table(columns, paths_of(corpora))


def _check_range(name: str, value: float, lowest: float, highest: float = math.inf) -> None:
    if not lowest <= value <= highest:
        limit = f"at least {lowest}" if not value >= lowest else f"from {lowest} to {highest:,}"
        raise MnmtError(f"{spell(name)} must be {limit}, not {value}.")


def _whole(name: str, value: int, lowest: float = -math.inf, highest: float = math.inf) -> int:
    _check_range(name, as_integer(name, value), lowest, highest)
    return int(value)


def _cleaning(length: int, ratio: float, check_language: bool, skipped: object) -> Cleaning:
    _check_range("max_ratio", as_number("max_ratio", ratio), 1)
    steps = Cleaning.steps
    if as_switch("check_language", check_language):
        steps |= {Reason.LANGUAGE}
    for name in as_names("skip_cleaning", skipped):
        check_choice("--skip-cleaning", name, OPTIONAL_STEPS)
        steps -= {OPTIONAL_STEPS[name]}
    return Cleaning(_whole("max_length", length, 1, LONGEST_LINE), ratio, steps)


def _inventory(
    lang_pairs: object,
    prefixes: Mapping[str, object],
    one_way: bool,
    corpus_list: object,
    encoding: str | None,
    columns: ColumnNames,
) -> Inventory:
    paths = {name: "" if x is None else as_prefix(name, x) for name, x in prefixes.items()}
    items = [] if lang_pairs is None else as_names("lang_pairs", lang_pairs)
    if corpus_list is not None:
        from fairseq_mnmt.corpus.corpus_list import read_corpus_list  # Only it needs YAML.

        for name in (n for n, x in {"lang_pairs": items, **paths, "one_way": one_way}.items() if x):
            raise MnmtError(f"{spell(name)} cannot be used with --corpus-list. Put it in the list.")
        return read_corpus_list(as_path("corpus_list", corpus_list), encoding, columns)
    if not items or not paths["trainpref"]:
        raise MnmtError("Give --lang-pairs and --trainpref, or a --corpus-list.")
    pairs = parse_directions(",".join(items))
    check_languages(columns, languages_of(pairs))
    return inventory_from_prefixes(pairs, Prefixes(*paths.values()), one_way, encoding, columns)


def _fractions(value: object, pairs: Sequence[Direction]) -> dict[Direction, float]:
    """Read `0.1` or `en-cs=0.1,en-de=0.5`. A bare number is for the pairs that are not named."""
    fractions: dict[Direction, float] = {}
    value = str(value) if isinstance(value, Real) else value
    for item in () if value is None else as_weights("keep_fraction", value):
        name, _, number = item.rpartition("=")
        try:
            fraction = float(number)
        except ValueError:
            fraction = math.nan
        if not 0 < fraction <= 1:
            raise MnmtError(f"--keep-fraction: '{number}' is not a number above 0 and up to 1.")
        if name:
            fractions[_named_pair(name, pairs)] = fraction
        else:
            fractions = dict.fromkeys(pairs, fraction) | fractions
    return fractions


def _named_pair(name: str, pairs: Sequence[Direction]) -> Direction:
    known = languages_of(pairs)
    codes = {resolve_language(code, known, "the text") for code in Direction.parse(name)}
    for pair in pairs:
        if set(pair) == codes:
            return pair
    raise MnmtError(f"--keep-fraction: {name} is not one of {listed(map(str, pairs))}.")


def _vocabulary(size: int | None, source: object) -> GivenVocabulary | int:
    if source is None:
        return DEFAULT_VOCAB_SIZE if size is None else _whole("vocab_size", size)
    if size is not None:
        raise MnmtError("--vocab-size cannot be used with --vocab-from, which sets the size.")
    return _load_vocabulary(as_path("vocab_from", source))


def _load_vocabulary(path: Path) -> GivenVocabulary:
    if path.is_dir() and not any(path.glob("*.pt")):
        store = Store(path)
        return GivenVocabulary(store.vocabulary, [*{*store.languages, *store.vocabulary.added}])
    if path.is_dir() or path.suffix == ".pt" or zipfile.is_zipfile(path):
        from fairseq_mnmt.checkpoints.checkpoint import Checkpoint  # Imports torch.

        card = Checkpoint.load(path).card
        return GivenVocabulary(card.vocabulary, card.languages)
    try:
        segmenter = Segmenter(path.read_bytes())
    except (RuntimeError, ValueError):
        raise MnmtError(
            f"--vocab-from: {path} is not a checkpoint, a data folder or a sentencepiece model."
        ) from None
    if not is_lossless(segmenter):
        logger.info(f"note: {path} does not give all text back exactly, so neither will a model.")
    return GivenVocabulary(Vocabulary(segmenter))


def _summary(outcome: Prepared, inventory: Inventory, folder: Path) -> DataSummary:
    valid, test = (
        [SetSize(list(x.segments), len(next(iter(x.segments.values())))) for x in sets]
        for sets in (outcome.held_out["valid"], outcome.held_out["test"])
    )
    return DataSummary(
        destdir=folder,
        languages=inventory.languages,
        directions=[str(direction) for direction in sorted(inventory.directions)],
        vocab_size=len(outcome.vocabulary.shared),
        lines={
            x.name: LineCounts(x.read, x.kept, dict(x.dropped), x.held_out, x.set_aside)
            for x in outcome.tallies
        },
        valid=valid,
        test=test,
        testpref=folder / "test" if outcome.has_test_text else None,
    )
