"""`fairseq_mnmt.prepare`, which `mnmt prepare` calls."""

import logging
import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

from fairseq_mnmt.checkpoints.save_dir import checkpoint_of, checkpoints_in
from fairseq_mnmt.corpus.corpora import paths_of, warn_if_no_table
from fairseq_mnmt.corpus.inventory import Inventory, Prefixes, inventory_from_prefixes
from fairseq_mnmt.corpus.records import COLUMNS_HELP, Columns, check_languages
from fairseq_mnmt.data.preparation import DataSummary, FolderOptions, write_data
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.subwords import MAX_SIZE, MIN_SIZE, is_lossless
from fairseq_mnmt.data.vocabulary import Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError, listed, reporting_os_errors
from fairseq_mnmt.flags import (
    Names,
    Prefix,
    as_weights,
    flag,
    from_keywords,
    keywords_from,
    spell,
    warn_ignored,
)
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language

logger = logging.getLogger(__name__)


def _as_fractions(keyword: str, value: object) -> tuple[str, ...]:
    return as_weights(keyword, str(value) if isinstance(value, Real) else value)


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    title = "text (a prefix P finds P.en-de.en with P.en-de.de, P.en with P.de, P.tsv, P.tmx...)"
    lang_pairs: Names = flag((), "such as en-de,en-fr,en:pt-BR", "PAIRS")
    trainpref: Prefix | None = flag(None, "parallel training text", "P")
    validpref: Prefix | None = flag(None, "validation sets", "P")
    testpref: Prefix | None = flag(None, "test sets", "P")
    monopref: Prefix | None = flag(None, "monolingual text: P.en, P.de...", "P")
    one_way: bool = flag(False, "train only the directions in --lang-pairs")
    corpus_list: Path | None = flag(None, "names the files, in place of the above", "YAML")
    encoding: str | None = flag(None, "of files that are not Unicode, such as cp1252")
    columns: Columns = flag((), COLUMNS_HELP)
    keep_fraction: Annotated[tuple[str, ...], _as_fractions] = flag(
        (),
        "keep this much of the parallel text, and make the rest monolingual: 0.1 for each pair, or "
        "en-cs=0.1,en-de=0.5",
        "F",
    )


@dataclass(frozen=True, kw_only=True)
class PrepareOptions(FolderOptions, TextOptions):
    title = "vocabulary"
    vocab_size: int | None = flag(
        None, "pieces to learn (default: chosen from the text)", least=MIN_SIZE, most=MAX_SIZE
    )
    vocab_from: Path | None = flag(
        None, "use that of a checkpoint, a data folder or a sentencepiece model file", "X"
    )

    def __post_init__(self) -> None:
        if self.hold_out and "overlap" in self.skip_cleaning:
            raise MnmtError(
                "--hold-out cannot be used with --skip-cleaning overlap, which undoes it."
            )
        if self.vocab_size and self.vocab_from:
            raise MnmtError("--vocab-size cannot be used with --vocab-from, which sets the size.")
        for name in ("lang_pairs", "trainpref", "validpref", "testpref", "monopref", "one_way"):
            if self.corpus_list and getattr(self, name):
                raise MnmtError(
                    f"{spell(name)} cannot be used with --corpus-list. Put it in the list."
                )


@keywords_from(PrepareOptions)
def prepare(**keywords: Any) -> DataSummary:
    """Turn text into a vocabulary and a data folder. The keywords are `mnmt prepare`'s flags.

        data = prepare(
            lang_pairs=["en-de", "en-fr"], trainpref="corpus/train", hold_out=1000, destdir="data"
        )
        print(data.lines["en-de"].kept, data.testpref)

    `columns` and `keep_fraction` also take a dict, such as `{"en": 3, "de": 4}`. Bad input raises
    `MnmtError` and leaves no folder. Notes and warnings go to the logger `fairseq_mnmt`.
    """
    return prepare_with(from_keywords(PrepareOptions, keywords))


def prepare_with(options: PrepareOptions) -> DataSummary:
    with reporting_os_errors(options.destdir):
        inventory = inventory_of(options)
        fractions = _fractions(options.keep_fraction, inventory.plain_pairs)
        _warn_of_idle_flags(options, inventory)
        if options.vocab_from:
            return write_data(inventory, options, fractions, *_read_vocabulary(options.vocab_from))
        return write_data(inventory, options, fractions, options.vocab_size)


def inventory_of(options: PrepareOptions) -> Inventory:
    encoding, columns = options.encoding, options.columns
    if options.corpus_list:
        from fairseq_mnmt.corpus.inventory import read_corpus_list  # Only it needs YAML.

        return read_corpus_list(options.corpus_list, encoding, columns)
    if not options.lang_pairs or not options.trainpref:
        raise MnmtError("Give --lang-pairs and --trainpref, or a --corpus-list.")
    pairs = parse_directions(",".join(options.lang_pairs))
    check_languages(columns, languages_of(pairs))
    prefixes = Prefixes(options.trainpref, options.validpref, options.testpref, options.monopref)
    return inventory_from_prefixes(pairs, prefixes, options.one_way, encoding, columns)


def _warn_of_idle_flags(options: PrepareOptions, inventory: Inventory) -> None:
    if options.seed != PrepareOptions.seed and not (options.keep_fraction or options.hold_out):
        warn_ignored(["seed"], "needs --keep-fraction or --hold-out")
    if not inventory.plain_pairs:
        given = [name for name in ("hold_out", "keep_fraction") if getattr(options, name)]
        warn_ignored(given, "every corpus has a weight, direction or tag of its own")
    if options.max_ratio != PrepareOptions.max_ratio and "ratio" in options.skip_cleaning:
        warn_ignored(["max_ratio"], "--skip-cleaning skips that step")
    if options.one_way and not any(entry.one_way for entry in inventory.pairs):
        warn_ignored(["one_way"], "--lang-pairs has both directions of each pair")
    parallel = [corpus for entry in inventory.pairs for corpus in entry.corpora]
    parallel += [x for entry in inventory.pairs for each in entry.separate for x in each.corpora]
    corpora = [*parallel, *inventory.monolingual, *inventory.valid, *inventory.test]
    warn_if_no_table(options.columns, paths_of(corpora))


def _fractions(items: Sequence[str], pairs: Sequence[Direction]) -> dict[Direction, float]:
    """Read `0.1` or `en-cs=0.1,en-de=0.5`. A bare number is for the pairs that are not named."""
    fractions: dict[Direction, float] = {}
    for item in items:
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


def _read_vocabulary(path: Path) -> tuple[Vocabulary, list[str]]:
    """With its languages as it spells them."""
    if path.is_dir() and not checkpoints_in(path):
        store = Store(path)
        return store.vocabulary, [*{*store.languages, *store.vocabulary.added}]
    if path.is_dir() or path.suffix == ".pt" or zipfile.is_zipfile(path):
        from fairseq_mnmt.checkpoints.checkpoint import Checkpoint  # Imports torch.

        card = Checkpoint.load(checkpoint_of(path)).card
        return card.vocabulary, card.languages
    try:
        segmenter = Segmenter(path.read_bytes())
    except (RuntimeError, ValueError):
        raise MnmtError(
            f"--vocab-from: {path} is not a checkpoint, a data folder or a sentencepiece model."
        ) from None
    if not is_lossless(segmenter):
        logger.info(f"note: {path} does not give all text back exactly, so neither will a model.")
    return Vocabulary(segmenter), []
