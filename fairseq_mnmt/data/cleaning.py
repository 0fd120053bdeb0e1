"""Reads training text, drops the lines that would do harm, and writes down why."""

import json
import logging
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from hashlib import blake2b
from itertools import compress
from pathlib import Path
from typing import TextIO, cast

import numpy as np

from fairseq_mnmt.corpus.inspection import looks_swapped, looks_tokenised, warn_if_metadata
from fairseq_mnmt.corpus.records import Cause, Row, Skipped
from fairseq_mnmt.corpus.testsets import TestSet
from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.data.blocks import BlockMap, Spool, TextBlock, blocks_of
from fairseq_mnmt.data.noise import NOISE
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import Names, flag
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.progress import progress

logger = logging.getLogger(__name__)

DROPPED_FOLDER = "dropped"
# Readers cut longer lines, so that none is ever held whole. A table's row is one line.
LONGEST_LINE = 100_000  # characters

# Why a line is dropped. The first reason that applies counts.
_REASONS = ["", "empty", "length", "ratio", "overlap", "duplicate"]
_CLEAN, _EMPTY, _LENGTH, _RATIO, _OVERLAP, _DUPLICATE = range(len(_REASONS))
_OPTIONAL = ("ratio", "overlap", "duplicate", "noise")

# Added to both lengths before they are compared, so that "OK" may translate "D'accord".
_RATIO_SLACK = 10
# A Chinese, Japanese or Korean character says about as much as three letters.
_DENSE_CHARACTER = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff]")
_DENSE_WEIGHT = 3
# More damage than both of these means that the file is being read in the wrong way.
_FEW_DAMAGED, _DAMAGED_SHARE = 10, 0.05
_ROWS_INSPECTED = 1000
_CHARACTERS_INSPECTED, _CHARACTERS_SAVED, _CHARACTERS_SHOWN = 5000, 5000, 90  # of each side

Verdicts = tuple[np.ndarray, np.ndarray | None]  # each row's reason, and its fingerprint
Places = list[tuple[str, bytearray]]  # each corpus, and whether each of its records was kept


@dataclass(frozen=True, kw_only=True)
class CleaningOptions:
    title = "cleaning, of training text only"
    max_length: int = flag(1000, "most characters in a line", least=1, most=LONGEST_LINE)
    max_ratio: float = flag(3.0, "how many times longer one side may be", "R", least=1)
    check_language: bool = flag(False, "drop lines in another of the languages")
    skip_cleaning: Names = flag((), f"any of {','.join(_OPTIONAL)}", "STEPS", choices=_OPTIONAL)


@dataclass
class LineCounts:
    """What became of the lines of a pair, or of a language's monolingual text."""

    read: int = 0
    kept: int = 0
    dropped: dict[str, int] = field(default_factory=dict)  # by reason
    held_out: int = 0
    made_monolingual: int = 0


def describe_dropped(dropped: Mapping[str, int]) -> str:
    order = dict.fromkeys([*_REASONS, *NOISE, *(cause.value for cause in Cause)])
    return ", ".join(f"{dropped[reason]:,} {reason}" for reason in order if reason in dropped)


def comparable(lines: Iterable[str]) -> list[str]:
    """The form in which two lines are the same sentence."""
    return list(map(str.strip, map(partial(unicodedata.normalize, "NFC"), lines)))


def sentences_of(sets: Iterable[TestSet]) -> set[str]:
    return {text for each in sets for lines in each.segments.values() for text in comparable(lines)}


def fingerprints(texts: Iterable[str]) -> np.ndarray:
    """64 bits each. Among 100 million lines, the chance that any two collide is 1 in 3,700."""
    digests = [blake2b(text.encode(), digest_size=8).digest() for text in texts]
    return np.frombuffer(b"".join(digests), np.uint64)


class Filters:
    """The steps that need only the row itself, and so can run in a worker."""

    def __init__(
        self,
        options: CleaningOptions,
        languages: Collection[str],
        given: Iterable[TestSet],
        split_off: Iterable[TestSet] = (),
    ) -> None:
        """The sentences that were split off training text are dropped under any language."""
        self._options, self._split_off = options, sentences_of(split_off)
        self._given: dict[str, set[str]] = {language: set() for language in languages}
        for test_set in given:
            for language, lines in test_set.segments.items():
                self._given[language].update(comparable(lines))

    def __call__(self, block: TextBlock) -> Verdicts:
        options, raw_columns = self._options, block.columns()
        columns = list(map(comparable, raw_columns))
        lengths = np.array([list(map(len, column)) for column in columns])
        raw_lengths = np.array([list(map(len, column)) for column in raw_columns])
        reasons = np.full(lengths.shape[1], _CLEAN, np.uint8)

        def mark(reason: int, applies: np.ndarray) -> None:
            if _REASONS[reason] not in options.skip_cleaning:
                reasons[applies & (reasons == _CLEAN)] = reason

        mark(_EMPTY, lengths.min(axis=0) == 0)
        mark(_LENGTH, ((lengths > options.max_length) | (raw_lengths > LONGEST_LINE)).max(axis=0))
        # Weighing dense characters is slow, so it is only done to acquit a row.
        for row in np.flatnonzero(self._is_lopsided(lengths)).tolist():
            for side, column in enumerate(columns):
                dense = len(_DENSE_CHARACTER.findall(column[row]))
                lengths[side, row] += (_DENSE_WEIGHT - 1) * dense
        mark(_RATIO, self._is_lopsided(lengths))
        for language, column in zip(block.languages, columns, strict=True):
            for held_out in filter(None, [self._given[language], self._split_off]):
                mark(_OVERLAP, np.fromiter(map(held_out.__contains__, column), bool))
        if "duplicate" in options.skip_cleaning:
            return reasons, None
        return reasons, fingerprints(map("\n".join, zip(*columns, strict=True)))

    def _is_lopsided(self, lengths: np.ndarray) -> np.ndarray:
        padded = lengths + _RATIO_SLACK
        return padded.max(axis=0) > self._options.max_ratio * padded.min(axis=0)


class SeenLines:
    """Sorted runs of fingerprints. Runs of like size are merged, so there are few to search."""

    def __init__(self) -> None:
        self._runs: list[np.ndarray] = []

    def add(self, prints: np.ndarray) -> np.ndarray:
        """Remember fingerprints, and say for each whether this is its first occurrence."""
        new, positions = np.unique(prints, return_index=True)
        for run in self._runs:
            is_new = run.take(run.searchsorted(new), mode="clip") != new
            new, positions = new[is_new], positions[is_new]
        while self._runs and len(self._runs[-1]) < 2 * len(new):
            new = np.concatenate([self._runs.pop(), new])
            new.sort(kind="stable")  # Merges two sorted runs in linear time.
        if len(new):
            self._runs.append(new)
        is_first = np.zeros(len(prints), bool)
        is_first[positions] = True
        return is_first


class Cleaner(ExitStack):
    """Fills the spool of a pair or a language. What it drops goes to `folder`, and is counted."""

    def __init__(self, spool: Spool, counts: LineCounts, folder: Path) -> None:
        super().__init__()
        self._spool, self._counts, self._folder = spool, counts, folder
        self._name, self._seen = name_of(spool), SeenLines()
        self.places: Places = []

    def add(
        self, corpus: str, records: Iterable[Row | Skipped], filters: BlockMap[Verdicts]
    ) -> None:
        logger.info(f"{self._name}: reading {corpus}")
        skips = array("q")  # The rows before each skipped record, which give a row its number back.
        causes, first_damage = Counter[str](), ""
        self.places.append((corpus, is_kept := bytearray()))

        def drop(index: int, row: Row, reason: str, problem: str = "") -> None:
            is_kept.extend(b"\1" * (index + 1 - len(is_kept)))
            is_kept[index] = False
            self._drop(corpus, index, row, reason, problem)

        def rows() -> Iterator[Sequence[str]]:
            nonlocal first_damage
            for index, record in enumerate(records):
                if isinstance(record, Skipped):
                    cause, problem, record = record.cause, record.problem, ()
                elif None in record:
                    cause, problem = Cause.MISSING_SIDE, ""
                else:
                    yield cast("Sequence[str]", record)
                    continue
                skips.append(index - len(skips))
                causes[cause.value] += 1
                first_damage = first_damage or (problem if cause is Cause.DAMAGED else "")
                drop(index, record, cause.value, problem)

        read = -self._spool.lines
        blocks = blocks_of(rows(), self._spool.languages)
        for index, row, reason in self._sift(filters(blocks), corpus):
            drop(index + bisect_right(skips, index), row, reason)
            read += 1
        read += self._spool.lines + len(skips)
        self._counts.read += read
        is_kept.extend(b"\1" * (read - len(is_kept)))
        if damaged := causes[Cause.DAMAGED.value]:
            if 2 * damaged >= read or damaged > max(_FEW_DAMAGED, _DAMAGED_SHARE * read):
                raise MnmtError(f"{first_damage} {damaged:,} of {read:,} records are damaged.")
            logger.warning(f"warning: {first_damage} Dropped as damaged: {damaged:,}.")
        if read == len(skips):
            why = "".join(f" {count:,} {cause}." for cause, count in causes.items())
            raise MnmtError(f"{corpus}: there is no text for {self._name}.{why}")

    def add_again(self, clean: Spool, sets: Iterable[TestSet], filters: BlockMap[Verdicts]) -> None:
        """A pair's clean text, now that `sets` have been split off it or off other pairs."""
        pair = clean.languages
        own = (each.segments for each in sets if set(pair) <= each.segments.keys())
        moved = {row for sides in own for row in zip(*map(sides.__getitem__, pair), strict=True)}
        for index, row, reason in self._sift(filters(clean.blocks())):
            if row in moved:
                moved.remove(row)
                self._counts.held_out += 1
            else:
                self._drop(f"the clean text of {self._name}", index, row, reason)

    def add_without_noise(self, clean: Spool, verdicts: np.ndarray, places: Places) -> None:
        """A pair's clean text, with what `find_noise` says of it and where `add` read it."""
        kept = ((corpus, x) for corpus, mask in places for x in compress(range(len(mask)), mask))
        for rows in (block.rows() for block in clean.blocks()):
            own, verdicts = verdicts[: len(rows)], verdicts[len(rows) :]
            self._spool.append(list(compress(rows, own == 0)))
            for row, verdict, place in zip(rows, own.tolist(), kept, strict=False):
                if verdict:
                    self._drop(*place, row, NOISE[verdict])
        self._counts.kept = self._spool.lines

    def _sift(
        self, judged: Iterator[tuple[TextBlock, Verdicts]], corpus: str = ""
    ) -> Iterator[tuple[int, tuple[str, ...], str]]:
        """Spool the clean rows, and give the others with their places and reasons."""
        done = 0
        with progress(f"{self._name}: cleaning") as advance:
            for block, (reasons, prints) in judged:
                if prints is not None:
                    clean = np.flatnonzero(reasons == _CLEAN)
                    reasons[clean[~self._seen.add(prints[clean])]] = _DUPLICATE
                rows = block.rows()
                kept = list(compress(rows, (reasons == _CLEAN).tolist()))
                if corpus and not done:
                    _inspect(corpus, block.languages, (kept or rows)[0], rows[:_ROWS_INSPECTED])
                self._spool.append(kept)
                for index in np.flatnonzero(reasons).tolist():
                    yield done + index, rows[index], _REASONS[reasons[index]]
                done += len(rows)
                advance(len(rows))
        self._counts.kept = self._spool.lines

    def _drop(self, corpus: str, index: int, row: Row, reason: str, problem: str = "") -> None:
        self._counts.dropped[reason] = self._counts.dropped.get(reason, 0) + 1
        if reason == Cause.OTHER_LANGUAGES.value:  # There may be a hundred for each row kept.
            return
        texts = (text and text[:_CHARACTERS_SAVED] for text in row)
        sides = dict(zip(self._spool.languages, texts, strict=False))
        record = {"reason": reason, "translation": sides, "corpus": corpus, "segment": index + 1}
        record |= {"problem": problem} if problem else {}
        print(json.dumps(record, ensure_ascii=False), file=self._dropped_file)

    @cached_property
    def _dropped_file(self) -> TextIO:
        path = self._folder / DROPPED_FOLDER / f"{self._name}.jsonl"
        path.parent.mkdir(exist_ok=True)
        return self.enter_context(path.open("a", encoding="utf-8", errors="backslashreplace"))


def name_of(spool: Spool) -> str:
    return str(Direction(*spool.languages)) if len(spool.languages) == 2 else spool.languages[0]


def _inspect(
    corpus: str, languages: Sequence[str], sample: Sequence[str], rows: Sequence[Sequence[str]]
) -> None:
    """Show the user a row, and warn of a corpus that looks wrong as a whole."""
    sides = zip(languages, sample, strict=True)
    logger.info("\n".join(f"  {code}: {excerpt(text, _CHARACTERS_SHOWN)}" for code, text in sides))
    rows = [row for row in rows if max(map(len, row)) <= _CHARACTERS_INSPECTED]
    if len(languages) == 2 and looks_swapped(Direction(*languages), rows):
        first, second = languages
        logger.warning(
            f"warning: {corpus} looks swapped: the {first} side reads as {second}, and the "
            f"{second} side as {first}. Check the file names or the order of the columns."
        )
    for side, language in enumerate(languages):
        lines = [row[side] for row in rows]
        if not warn_if_metadata(lines, language, corpus) and looks_tokenised(lines):
            logger.warning(
                f"warning: the {language} text of {corpus} looks tokenised. The model would write "
                "such text too, and score badly against ordinary references. Use raw text."
            )
