"""From an inventory of corpora to a data folder, in two streaming passes."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from fairseq_mnmt.corpus.inventory import Inventory, PairCorpora
from fairseq_mnmt.corpus.plausibility import is_identifiable
from fairseq_mnmt.corpus.testsets import TestSet, read_test_sets
from fairseq_mnmt.data.preparation.cleaning import Cleaner, Cleaning, Reason
from fairseq_mnmt.data.preparation.collecting import Collector, Source, Tally, describe_dropped
from fairseq_mnmt.data.preparation.encoding import BlockEncoder
from fairseq_mnmt.data.preparation.holding_out import hold_out, is_covered, too_few, write_sets
from fairseq_mnmt.data.preparation.progress import Advance, counting_lines
from fairseq_mnmt.data.preparation.sampling import split_fraction, vocabulary_sample
from fairseq_mnmt.data.preparation.segmenter_training import check_size, train_segmenter
from fairseq_mnmt.data.preparation.spool import Spool
from fairseq_mnmt.data.preparation.workers import WorkerPool
from fairseq_mnmt.data.store_writer import PackedBlock, StoreWriter
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.files import new_folder
from fairseq_mnmt.languages import Direction, has_script_of, match_languages

logger = logging.getLogger(__name__)


class GivenVocabulary(NamedTuple):
    vocabulary: Vocabulary
    # As its model or data folder spells them. The new folder follows that spelling.
    languages: Sequence[str] = ()


@dataclass(frozen=True)
class PrepareSettings:
    vocabulary: GivenVocabulary | int  # Or the size of one to learn.
    cleaning: Cleaning = field(default_factory=Cleaning)
    keep_fractions: Mapping[Direction, float] = field(default_factory=dict)  # By pair.
    seed: int = 1
    workers: int = 1
    hold_out: int = 0  # Lines in each set that is split off.


@dataclass(frozen=True)
class Prepared:
    tallies: list[Tally]
    held_out: dict[str, list[TestSet]]  # By split.
    vocabulary: Vocabulary
    has_test_text: bool  # Whether a test set was split off, and so written as text.


def prepare(inventory: Inventory, settings: PrepareSettings, destination: Path) -> Prepared:
    """Write a data folder. It takes its name only once it is whole."""
    if isinstance(settings.vocabulary, int):
        check_size(settings.vocabulary)
    with new_folder(destination) as folder, TemporaryDirectory(dir=folder) as scratch:
        given = {"valid": read_test_sets(inventory.valid), "test": read_test_sets(inventory.test)}
        _note_gaps(inventory, given, settings)
        tables = _Tables(inventory, settings, given, folder, Path(scratch))
        tables.collect()
        vocabulary = _vocabulary(settings, [spool for _, spool in tables.spools])
        held_out = {split: sets + tables.split_off[split] for split, sets in given.items()}
        for split, test_sets in held_out.items():
            write_sets(folder, tables.split_off[split])
            for test_set in test_sets:
                tables.add_set(split, test_set)
        _write(folder, inventory, tables.spools, vocabulary, settings.workers)
    return Prepared(tables.tallies, held_out, vocabulary.vocabulary, bool(tables.split_off["test"]))


class _Tables:
    """The text of the store's tables, and what became of each line on the way."""

    def __init__(
        self,
        inventory: Inventory,
        settings: PrepareSettings,
        given: dict[str, list[TestSet]],
        folder: Path,
        scratch: Path,
    ) -> None:
        self.spools: list[tuple[str, Spool]] = []  # Each with its split.
        self.tallies: list[Tally] = []
        self.split_off: dict[str, list[TestSet]] = {split: [] for split in given}
        self._inventory, self._settings, self._given = inventory, settings, given
        self._folder = folder
        self._paths = (scratch / str(number) for number in count())

    def collect(self) -> None:
        """The training and the monolingual text."""
        with self._collector(self._settings.cleaning) as collector:
            clean = [self._collect_pair(entry, collector) for entry in self._inventory.pairs]
        if self._settings.hold_out:
            clean = self._hold_out(clean, self._settings.hold_out)
        set_aside = [self._keep_fraction(*pair) for pair in zip(clean, self.tallies, strict=True)]
        with self._collector(self._settings.cleaning) as collector:
            for language in self._inventory.languages:
                self._collect_monolingual(language, set_aside, collector)

    def add_set(self, split: str, test_set: TestSet) -> None:
        self.spools.append((split, spool := self._spool(test_set.segments)))
        spool.append(list(zip(*test_set.segments.values(), strict=True)))

    def _spool(self, languages: Iterable[str]) -> Spool:
        return Spool(next(self._paths), tuple(languages))

    @contextmanager
    def _collector(self, cleaning: Cleaning) -> Iterator[Collector]:
        given, split_off = (chain(*sets.values()) for sets in (self._given, self.split_off))
        cleaner = Cleaner(cleaning, given, self._inventory.languages, split_off)
        with WorkerPool(cleaner, self._settings.workers) as cleaners:
            yield Collector(cleaners, cleaning, self._folder)

    def _collect_pair(self, entry: PairCorpora, collector: Collector) -> Spool:
        sources = (Source.of(corpus, entry.pair) for corpus in entry.corpora)
        spool = self._spool(entry.pair)
        self.tallies.append(_unless_empty(collector.collect(str(entry.pair), sources, spool)))
        return spool

    def _hold_out(self, clean: list[Spool], size: int) -> list[Spool]:
        """Gives what is left of each pair."""
        self.split_off = hold_out(clean, self._given, size, self._settings.seed)
        if not (sets := list(chain(*self.split_off.values()))):
            return clean
        left = [self._spool(spool.languages) for spool in clean]
        with self._collector(Cleaning(steps=frozenset({Reason.OVERLAP}))) as collector:
            for tally, whole, kept in zip(self.tallies, clean, left, strict=True):
                collector.sift(tally, whole, sets, kept)
                whole.remove()
                if kept.lines < (size if tally.held_out else 1):
                    raise too_few(size, kept, f"would keep {kept.lines:,} of {whole.lines:,} lines")
        return left

    def _keep_fraction(self, clean: Spool, tally: Tally) -> Spool:
        """Make a pair's table. Gives the lines that are to be monolingual text."""
        kept, rest = clean, self._spool(clean.languages)
        if (fraction := self._settings.keep_fractions.get(Direction(*clean.languages), 1)) != 1:
            kept = self._spool(clean.languages)
            split_fraction(clean, fraction, self._settings.seed, kept, rest)
            clean.remove()
        self.spools.append(("train", kept))
        tally.set_aside = rest.lines
        return rest

    def _collect_monolingual(
        self, language: str, set_aside: list[Spool], collector: Collector
    ) -> None:
        corpora = [c for c in self._inventory.monolingual if language in c.languages]
        sources = [Source.of(corpus, [language]) for corpus in corpora]
        sources += [
            Source(f"the rest of {Direction(*rest.languages)}", zip(rest.column(language)))
            for rest in set_aside
            if rest.lines and language in rest.languages
        ]
        if sources:
            self.spools.append(("mono", spool := self._spool([language])))
            self.tallies.append(_unless_empty(collector.collect(language, sources, spool)))


def _note_gaps(
    inventory: Inventory, given: dict[str, list[TestSet]], settings: PrepareSettings
) -> None:
    for kind, sets in (("validation", given["valid"]), ("test", given["test"])):
        lacking = [str(each.pair) for each in inventory.pairs if not is_covered(each.pair, sets)]
        if lacking and (sets or kind == "validation") and not settings.hold_out:
            logger.info(
                f"note: there is no {kind} set for {listed(lacking)}. --hold-out N splits one off."
            )
    # This also loads langid before the workers fork, so that they share it.
    checked = inventory.languages if Reason.LANGUAGE in settings.cleaning.steps else ()
    for language in (code for code in checked if not is_identifiable(code)):
        logger.info(f"note: langid does not know {language}, so its lines are not checked.")


def _unless_empty(tally: Tally) -> Tally:
    if tally.kept == 0:
        advice = "Check the files, --max-length and --max-ratio."
        if Reason.OVERLAP.label in tally.dropped:
            advice = "To train on validation or test lines, give --skip-cleaning overlap."
        raise MnmtError(
            f"{tally.name}: cleaning drops every line ({describe_dropped(tally.dropped)}). {advice}"
        )
    return tally


def _vocabulary(settings: PrepareSettings, spools: Sequence[Spool]) -> GivenVocabulary:
    if isinstance(settings.vocabulary, GivenVocabulary):
        return settings.vocabulary
    logger.info(f"learning a vocabulary of {settings.vocabulary:,} pieces")
    segmenter = train_segmenter(vocabulary_sample(spools), settings.vocabulary)
    return GivenVocabulary(Vocabulary(segmenter))


def _write(
    folder: Path,
    inventory: Inventory,
    spools: Sequence[tuple[str, Spool]],
    given: GivenVocabulary,
    worker_count: int,
) -> None:
    spelling = {code: code for code in inventory.languages}
    matches = match_languages(inventory.languages, given.languages)
    spelling |= {code: match for code, match in matches.items() if has_script_of(code, match)}
    for code in (code for code in inventory.languages if spelling[code] != code):
        logger.info(f"note: {code} is stored as {spelling[code]}, as --vocab-from spells it.")

    def respell(direction: Direction) -> Direction:
        return Direction(spelling[direction.source], spelling[direction.target])

    writer = StoreWriter(folder, given.vocabulary)
    with (
        WorkerPool(BlockEncoder(given.vocabulary), worker_count) as encoders,
        counting_lines("encoding", sum(spool.lines for _, spool in spools)) as advance,
    ):
        for split, spool in spools:
            spool.languages = tuple(spelling[code] for code in spool.languages)
            blocks = (packed for _, packed in encoders.map(spool.blocks()))
            writer.add_table(split, spool.languages, _counted(blocks, spool, advance))
            spool.remove()
    weights = {respell(direction): weight for direction, weight in inventory.weights.items()}
    writer.finish([respell(direction) for direction in inventory.directions], weights)


def _counted(
    blocks: Iterable[PackedBlock], spool: Spool, advance: Advance
) -> Iterator[PackedBlock]:
    for block in blocks:
        yield block
        advance(len(block.lengths) // len(spool.languages))
