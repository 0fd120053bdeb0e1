"""From an inventory of corpora to a data folder, in two streaming passes: clean, then encode."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fairseq_mnmt.corpus.corpora import Corpus
from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.inventory import Inventory, SeparateCorpus
from fairseq_mnmt.corpus.records import Row, Skipped
from fairseq_mnmt.corpus.testsets import TestSet, read_test_sets
from fairseq_mnmt.data.blocks import BlockMap, Spool, in_workers
from fairseq_mnmt.data.cleaning import (
    LONGEST_LINE,
    Cleaner,
    CleaningOptions,
    Filters,
    LineCounts,
    Places,
    Verdicts,
    describe_dropped,
    name_of,
)
from fairseq_mnmt.data.foreign_lines import ForeignLines
from fairseq_mnmt.data.holding_out import hold_out, is_covered, too_few
from fairseq_mnmt.data.noise import FOREIGN, find_noise
from fairseq_mnmt.data.store import TAGGED, Bitext, IdColumn, PackedBlock, StoreWriter, TableUse
from fairseq_mnmt.data.subwords import (
    BlockEncoder,
    balanced,
    choose_size,
    samples_of,
    train_segmenter,
)
from fairseq_mnmt.data.vocabulary import Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.files import new_folder
from fairseq_mnmt.flags import REQUIRED, flag
from fairseq_mnmt.languages import Direction, has_script_of, match_languages
from fairseq_mnmt.progress import progress

logger = logging.getLogger(__name__)

# One process feeds them all, and holds two file descriptors for each.
_MOST_DEFAULT_WORKERS, _MOST_WORKERS = 32, 1024
_LINES_TO_ALIGN = 100_000  # from the start of each corpus

_Records = tuple[str, Iterable[Row | Skipped]]  # with their name in messages


@dataclass(frozen=True, kw_only=True)
class FolderOptions(CleaningOptions):
    destdir: Path = flag(REQUIRED, "the folder to make", "DATA")
    hold_out: int | None = flag(
        None, "split a validation and a test set of N lines off each pair that lacks one", least=1
    )
    seed: int = flag(1, "for --keep-fraction and --hold-out", least=0)
    workers: int | None = flag(
        None, f"default: one a core, up to {_MOST_DEFAULT_WORKERS}", least=1, most=_MOST_WORKERS
    )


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


def write_data(
    inventory: Inventory,
    options: FolderOptions,
    fractions: Mapping[Direction, float],
    vocabulary: Vocabulary | int | None,
    spellings: Sequence[str] = (),
) -> DataSummary:
    """`vocabulary` may be the size of one to learn, or None to choose that too.

    `spellings` are a given one's languages.
    """
    with new_folder(options.destdir) as folder, TemporaryDirectory(dir=folder) as scratch:
        tables = _Tables(inventory, options, folder, Path(scratch))
        tables.clean(fractions)
        if not isinstance(vocabulary, Vocabulary):
            vocabulary = tables.learn_vocabulary(vocabulary)
        valid, test = tables.add_sets("valid"), tables.add_sets("test")
        tables.encode(vocabulary, spellings)
    return DataSummary(
        destdir=options.destdir,
        languages=inventory.languages,
        directions=[str(direction) for direction in sorted(inventory.directions)],
        vocab_size=len(vocabulary.shared),
        lines=tables.counts,
        valid=valid,
        test=test,
        testpref=options.destdir / "test" if tables.split_off["test"] else None,
    )


class _Tables:
    """The text of the store's tables, and what became of each line on the way."""

    def __init__(
        self, inventory: Inventory, options: FolderOptions, folder: Path, scratch: Path
    ) -> None:
        self.inventory, self.options = inventory, options
        self.folder, self.scratch = folder, scratch
        # On a cluster, this process may use fewer cores than the machine has.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.workers = options.workers or min(cores or 1, _MOST_DEFAULT_WORKERS)
        self.spools: list[tuple[str, Spool]] = []  # each with its split
        self.separate: dict[Spool, SeparateCorpus] = {}
        self.counts: dict[str, LineCounts] = {}
        self.places: dict[Spool, Places] = {}
        self.given = {"valid": read_test_sets(inventory.valid)}
        self.given["test"] = read_test_sets(inventory.test)
        self.split_off: dict[str, list[TestSet]] = {"valid": [], "test": []}
        self.size_reason = ""
        self.foreign_lines = ForeignLines() if options.check_language else None

    def clean(self, fractions: Mapping[Direction, float]) -> None:
        """The training and the monolingual text."""
        self._note_gaps()
        with in_workers(self._filters(self.options), self.workers) as filters:
            pairs = [
                self._collect(entry.pair, _records(entry.corpora, entry.pair), filters)
                for entry in self.inventory.pairs
                if entry.corpora
            ]
        if self.foreign_lines:
            self.foreign_lines.learn(pairs)
        pairs = [self._without_noise(pair, name_of(pair)) for pair in pairs]
        if self.options.hold_out and pairs:
            pairs = self._hold_out(pairs, self.options.hold_out)
        rests = [self._keep(pair, fractions.get(Direction(*pair.languages), 1)) for pair in pairs]
        with in_workers(self._filters(self.options), self.workers) as filters:
            for entry in self.inventory.pairs:
                for each in entry.separate:
                    self._add_separate(entry.pair, each, filters)
            for code in self.inventory.languages:
                own = [each for each in self.inventory.monolingual if code in each.languages]
                corpora = list(_records(own, [code])) + [
                    (f"the rest of {name_of(rest)}", zip(rest.column(code)))
                    for rest in rests
                    if rest.lines and code in rest.languages
                ]
                if corpora:
                    text = self._without_noise(self._collect([code], corpora, filters), code)
                    self.spools.append(("mono", text))

    def _add_separate(
        self, pair: Direction, corpus: SeparateCorpus, filters: BlockMap[Verdicts]
    ) -> None:
        """A machine may have made it, so no set is split off it."""
        name = f"{pair} {corpus.name}"
        spool = self._collect(pair, _records(corpus.corpora, pair), filters, name)
        self.separate[spool := self._without_noise(spool, name)] = corpus
        self.spools.append((TAGGED if corpus.is_tagged else "train", spool))

    def learn_vocabulary(self, size: int | None) -> Vocabulary:
        samples, why = samples_of([spool for _, spool in self.spools]), ""
        if size is None:
            pairs = [spool for _, spool in self.spools if len(spool.languages) == 2]
            parallel = samples if len(pairs) == len(self.spools) else samples_of(pairs)
            size, self.size_reason = choose_size(parallel, samples)
            why = f", for {self.size_reason}. --vocab-size sets another size."
        logger.info(f"learning a vocabulary of {size:,} pieces{why}")
        return Vocabulary(train_segmenter(balanced(samples), size))

    def add_sets(self, split: str) -> list[SetSize]:
        """Those that were split off are also written as text, under names that a prefix finds."""
        for each in self.split_off[split]:
            for language, lines in each.segments.items():
                text = "".join(f"{line}\n" for line in lines)
                (self.folder / f"{each.name}.{language}").write_bytes(text.encode())
        sizes = []
        for each in self.given[split] + self.split_off[split]:
            self.spools.append((split, spool := Spool(self.scratch, each.segments)))
            spool.append(list(zip(*each.segments.values(), strict=True)))
            sizes.append(SetSize(list(spool.languages), spool.lines))
        return sizes

    def encode(self, vocabulary: Vocabulary, spellings: Sequence[str]) -> None:
        languages = self.inventory.languages
        spelling = {code: code for code in languages}
        for code, match in match_languages(languages, spellings).items():
            if match != code and has_script_of(code, match):
                spelling[code] = match
                logger.info(f"note: {code} is stored as {match}, as --vocab-from spells it.")

        def respelled(direction: Direction) -> Direction:
            return Direction(spelling[direction.source], spelling[direction.target])

        def encoded(spool: Spool) -> Iterator[PackedBlock]:
            for _, packed in encoders(spool.blocks()):
                yield packed
                advance(len(packed.lengths) // len(spool.languages))

        def use_of(split: str, spool: Spool) -> TableUse | None:
            if each := self.separate.get(spool):
                return TableUse(
                    [str(respelled(d)) for d in each.directions], each.name, each.weight
                )
            if split == "train" and (entry := divided.get(spool.languages)):
                return TableUse([str(respelled(d)) for d in entry.plain_directions])
            return None

        def place(table: tuple[str, Spool]) -> int:
            """A pair's training tables lie together, so that they can be read as one."""
            return order[table[1].languages] if table[0] == "train" else len(order)

        order = {tuple(entry.pair): index for index, entry in enumerate(self.inventory.pairs)}
        divided = {tuple(entry.pair): entry for entry in self.inventory.pairs if entry.separate}
        writer = StoreWriter(self.folder, vocabulary)
        with (
            in_workers(BlockEncoder(vocabulary), self.workers) as encoders,
            progress("encoding", sum(spool.lines for _, spool in self.spools)) as advance,
        ):
            for split, spool in sorted(self.spools, key=place):
                use = use_of(split, spool)
                spool.languages = tuple(spelling[code] for code in spool.languages)
                writer.add_table(split, spool.languages, encoded(spool), use)
                spool.remove()
        weights = {respelled(direction): x for direction, x in self.inventory.weights.items()}
        writer.finish(list(map(respelled, self.inventory.supervised)), weights, self.size_reason)

    def _note_gaps(self) -> None:
        for kind, sets in (("validation", self.given["valid"]), ("test", self.given["test"])):
            pairs = (entry for entry in self.inventory.pairs if entry.supervised)
            lacking = [entry for entry in pairs if not is_covered(entry.pair, sets)]
            advice = "--hold-out N splits one off."
            if self.options.hold_out:
                lacking = [entry for entry in lacking if not entry.corpora]
                advice = "--hold-out leaves a corpus with its own weight or direction whole."
            if lacking and (sets or kind == "validation"):
                names = listed([entry.pair for entry in lacking])
                logger.info(f"note: there is no {kind} set for {names}. {advice}")

    def _filters(self, options: CleaningOptions) -> Filters:
        given, split_off = chain(*self.given.values()), chain(*self.split_off.values())
        return Filters(options, self.inventory.languages, given, split_off)

    def _collect(
        self,
        languages: Sequence[str],
        corpora: Iterable[_Records],
        filters: BlockMap[Verdicts],
        name: str = "",
    ) -> Spool:
        spool, counts = Spool(self.scratch, languages), LineCounts()
        self.counts[name := name or name_of(spool)] = counts
        with Cleaner(spool, counts, self.folder) as cleaner:
            for corpus, records in corpora:
                cleaner.add(corpus, records, filters)
        self.places[spool] = cleaner.places
        if not spool.lines:
            advice = "Check the files, --max-length and --max-ratio."
            if "overlap" in counts.dropped:
                advice = "To train on validation or test lines, give --skip-cleaning overlap."
            raise self._nothing_left(name, advice)
        return spool

    def _without_noise(self, spool: Spool, name: str) -> Spool:
        """The steps that first learn from the text itself."""
        verdicts = np.zeros(spool.lines, np.uint8)
        if len(spool.languages) == 2 and "noise" not in self.options.skip_cleaning:
            verdicts = find_noise(spool, name, self.workers)
        if self.foreign_lines:
            verdicts[self.foreign_lines.find(spool, name, self.workers)] = FOREIGN
        if not verdicts.any():
            return spool
        rest = Spool(self.scratch, spool.languages)
        with Cleaner(rest, self.counts[name], self.folder) as cleaner:
            cleaner.add_without_noise(spool, verdicts, self.places[spool])
        spool.remove()
        if not rest.lines:
            raise self._nothing_left(name, "Check that each file is in the language of its name.")
        return rest

    def _nothing_left(self, name: str, advice: str) -> MnmtError:
        why = describe_dropped(self.counts[name].dropped)
        return MnmtError(f"{name}: cleaning drops every line ({why}). {advice}")

    def _hold_out(self, pairs: list[Spool], size: int) -> list[Spool]:
        """Gives what is left of each pair."""
        self.split_off = hold_out(pairs, self.given, size, self.options.seed)
        if not (sets := list(chain(*self.split_off.values()))):
            return pairs
        rests = [Spool(self.scratch, pair.languages) for pair in pairs]
        overlap = replace(self.options, skip_cleaning=("ratio", "duplicate"))
        with in_workers(self._filters(overlap), self.workers) as filters:
            for pair, rest in zip(pairs, rests, strict=True):
                counts = self.counts[name_of(pair)]
                with Cleaner(rest, counts, self.folder) as cleaner:
                    cleaner.add_again(pair, sets, filters)
                pair.remove()
                if rest.lines < (size if counts.held_out else 1):
                    raise too_few(size, rest, f"would keep {rest.lines:,} of {pair.lines:,} lines")
        return rests

    def _keep(self, pair: Spool, fraction: float) -> Spool:
        """Make a pair's table of a random fraction of its lines, and give the others.

        With one seed, a larger fraction includes a smaller.
        """
        kept, rest = pair, Spool(self.scratch, pair.languages)
        if fraction != 1:
            kept, name = Spool(self.scratch, pair.languages), " ".join(sorted(pair.languages))
            random = np.random.default_rng([self.options.seed, *name.encode()])
            is_kept = random.permutation(pair.lines) < max(1, round(fraction * pair.lines))
            for rows in (block.rows() for block in pair.blocks()):
                chosen, is_kept = is_kept[: len(rows)], is_kept[len(rows) :]
                kept.append(list(compress(rows, chosen)))
                rest.append(list(compress(rows, ~chosen)))
            pair.remove()
        self.spools.append(("train", kept))
        counts = self.counts[name_of(pair)]
        counts.kept, counts.made_monolingual = kept.lines, rest.lines
        return rest


def _records(corpora: Iterable[Corpus], languages: Sequence[str]) -> Iterator[_Records]:
    return ((each.describe(languages), each.rows(languages, LONGEST_LINE)) for each in corpora)


def read_parallel(prefix: str, pair: Direction, segmenters: tuple[Segmenter, Segmenter]) -> Bitext:
    """Text that is in no data folder, as far as word alignment needs it."""
    rows = [
        [text or "" for text in row]
        for corpus in find_corpora(prefix, list(pair)).for_pair(pair)
        for row in islice(corpus.rows(list(pair)), _LINES_TO_ALIGN)
        if not isinstance(row, Skipped) and all(row)
    ]
    if not rows:
        raise MnmtError(f"{prefix} has no line with both {pair.source} and {pair.target}.")
    logger.info(f"read {len(rows):,} lines of {pair}, to align pieces")
    sides = zip(segmenters, zip(*rows, strict=True), strict=True)
    return Bitext(*(IdColumn.of(segmenter.encode(lines)) for segmenter, lines in sides))
