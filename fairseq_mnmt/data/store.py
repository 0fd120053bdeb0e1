"""A prepared data folder: ids in memory-mapped tables.

A table is a number of lines aligned across its languages: two for a training pair, one for
monolingual text, any number for a validation or test set. All tables lie end to end in one file of
ids and one of offsets, line by line, so a folder of any size takes two file descriptors and little
time to open.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairseq_mnmt.data.checksums import spot_checksum, spots, spread
from fairseq_mnmt.data.vocabulary import EOS, PAD, UNK, Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError, check_format_version
from fairseq_mnmt.languages import Direction

FORMAT_VERSION = 2  # It adds pretrained vocabularies. Other folders are still written as version 1.
MANIFEST, IDS, OFFSETS = "data.json", "ids.bin", "offsets.bin"
OFFSET_TYPE = "<i8"
_BLOCK_LINES = 2**14
# To try a vocabulary that has no checksum.
_COLUMNS_TO_ENCODE, _LINES_TO_ENCODE, _AGREEING_SHARE = 16, 16, 0.8


def vocabulary_file(added_language: str | None = None) -> str:
    return f"vocab.{added_language}.model" if added_language else "vocab.model"


def checked_files(vocabulary: Vocabulary) -> list[str]:
    """The files whose checksums the manifest holds."""
    return [*map(vocabulary_file, [None, *vocabulary.added]), OFFSETS, IDS]


def table_checksum(blocks: Iterable[tuple[np.ndarray, np.ndarray]]) -> str:
    """Of a table's ids and its cells' lengths, however they are cut into blocks."""
    of_ids = of_lengths = 0
    for ids, lengths in blocks:
        of_ids = zlib.crc32(ids.astype("<u4").data, of_ids)
        of_lengths = zlib.crc32(lengths.astype(OFFSET_TYPE).data, of_lengths)
    return f"{of_ids:08x}{of_lengths:08x}"


def _damaged(folder: Path, cause: str) -> MnmtError:
    return MnmtError(f"{folder} is damaged ({cause}). Copy or prepare it again.")


@dataclass(frozen=True)
class Column:
    """One language's side of a table."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    folder: Path

    @classmethod
    def of(cls, lines: Sequence[Sequence[int]]) -> "Column":
        """For text that is in no data folder."""
        ends = np.cumsum([0, *map(len, lines)])
        return cls(np.fromiter(chain.from_iterable(lines), np.int64), ends[:-1], ends[1:], Path())

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, line: int) -> list[int]:
        return self.ids[self.starts[line] : self.ends[line]].tolist()

    def lengths(self, lines: np.ndarray) -> np.ndarray:
        """How many tokens each line has, EOS included."""
        return self.ends[lines] - self.starts[lines] + 1

    def padded(self, lines: np.ndarray) -> np.ndarray:
        """The lines as (lines, longest), each closed by EOS and padded on the right."""
        pieces = self.lengths(lines) - 1
        positions = np.arange(pieces.max() + 1)
        is_piece = positions < pieces[:, None]
        batch = np.full(is_piece.shape, PAD, dtype=np.int64)
        batch[is_piece] = ids = self.ids[(self.starts[lines, None] + positions)[is_piece]]
        if not ids.all():  # No text has id 0. A failed copy may leave holes that opening misses.
            raise _damaged(self.folder, f"part of {IDS} is zeroed")
        batch[np.arange(len(lines)), pieces] = EOS
        return batch


class Bitext(NamedTuple):
    source: Column
    target: Column


class StoredTable(NamedTuple):
    split: str  # train, mono, valid or test
    columns: dict[str, Column]

    def blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Its ids and its cells' lengths as they are stored, some lines at a time."""
        sides = list(self.columns.values())
        for first in range(0, len(sides[0]), _BLOCK_LINES):
            lines = slice(first, first + _BLOCK_LINES)
            lengths = np.column_stack([side.ends[lines] - side.starts[lines] for side in sides])
            yield sides[0].ids[sides[0].starts[first] : sides[-1].ends[lines][-1]], lengths.ravel()


class Store:
    """A prepared data folder, open for reading."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.manifest = manifest = self._read_manifest()
        try:
            self.languages: list[str] = manifest["languages"]
            self.directions = [Direction.parse(text) for text in manifest["directions"]]
            # Sampling weights from a corpus list, if it gave any.
            self.weights = {Direction.parse(text): w for text, w in manifest["weights"].items()}
            added = {code: self._read_segmenter(code) for code in manifest["added_languages"]}
            self.vocabulary = Vocabulary(self._read_segmenter(None), added)
            self.tables = self._map_tables()
            self._table_checksums = dict(enumerate(manifest.get("table_checksums", [])))
            if "checksums" in manifest:
                self._verify(manifest["checksums"])
            else:
                self._check_values()
                self._check_vocabulary()
        except (AttributeError, KeyError, TypeError, ValueError, FileNotFoundError) as error:
            raise self._damaged(f"{type(error).__name__}: {error}") from None

    def bitext(self, split: str, direction: Direction) -> Bitext | None:
        """The first table of a split that aligns the two languages."""
        for table in self.tables:
            if table.split == split and set(direction) <= table.columns.keys():
                return Bitext(table.columns[direction.source], table.columns[direction.target])
        return None

    def columns(self, split: str, language: str) -> list[Column]:
        """All of a language's text in a split."""
        tables = [table for table in self.tables if table.split == split]
        return [table.columns[language] for table in tables if language in table.columns]

    def table_checksum(self, index: int) -> str:
        """Tells a table's text from any other. A folder that does not list them is read."""
        if index not in self._table_checksums:
            self._table_checksums[index] = table_checksum(self.tables[index].blocks())
        return self._table_checksums[index]

    def _read_manifest(self) -> dict[str, Any]:
        if not (self.path / MANIFEST).is_file():
            problem = f"has no {MANIFEST}" if self.path.exists() else "does not exist"
            raise MnmtError(f"{self.path} {problem}. Make a data folder with `mnmt prepare`.")
        try:
            manifest = dict(json.loads((self.path / MANIFEST).read_bytes()))
        except (TypeError, ValueError) as error:
            raise self._damaged(f"{MANIFEST}: {error}") from None
        check_format_version(str(self.path), manifest.get("format_version"), FORMAT_VERSION)
        return manifest

    def _read_segmenter(self, added_language: str | None) -> Segmenter:
        name = vocabulary_file(added_language)
        try:
            return Segmenter((self.path / name).read_bytes())
        except RuntimeError as error:
            raise self._damaged(f"{name}: {error}") from None

    def _map_tables(self) -> list[StoredTable]:
        entries: Sequence[dict[str, Any]] = self.manifest["tables"]
        cells = sum(entry["lines"] * len(entry["languages"]) for entry in entries)
        offsets = self._map(OFFSETS, OFFSET_TYPE, cells + 1)
        if offsets[-1] <= 0:
            raise self._damaged(f"{OFFSETS} is zeroed")
        ids = self._map(IDS, self.manifest["id_type"], int(offsets[-1]))
        tables, first = [], 0
        for entry in entries:
            width = len(entry["languages"])
            bounds = offsets[first : first + entry["lines"] * width + 1]
            columns = {
                language: Column(ids, bounds[index:-1:width], bounds[index + 1 :: width], self.path)
                for index, language in enumerate(entry["languages"])
            }
            tables.append(StoredTable(entry["split"], columns))
            first += entry["lines"] * width
        return tables

    def _map(self, name: str, dtype: str, count: int) -> np.ndarray:
        if (self.path / name).stat().st_size != count * np.dtype(dtype).itemsize:
            raise self._damaged(f"{name} has the wrong size")
        return np.asarray(np.memmap(self.path / name, dtype=dtype, mode="r"))

    def _verify(self, checksums: dict[str, str]) -> None:
        for name in checked_files(self.vocabulary):
            if spot_checksum(self.path / name) != checksums[name]:
                raise self._damaged(f"{name} is not the file that was prepared with {MANIFEST}")

    def _check_values(self) -> None:
        """Without checksums: offsets never fall, and ids are those of text."""
        for spot in spots(self.path / OFFSETS):
            if np.diff(np.frombuffer(spot, OFFSET_TYPE), prepend=0).min() < 0:
                raise self._damaged(f"{OFFSETS} is out of order")
        pieces = max(map(len, [self.vocabulary.shared, *self.vocabulary.added.values()]))
        for spot in spots(self.path / IDS):
            ids = np.frombuffer(spot, self.manifest["id_type"])
            if ids.min() < UNK or ids.max() >= pieces:
                raise self._damaged(f"{IDS} has ids that {vocabulary_file()} gives to no text")

    def _check_vocabulary(self) -> None:
        """Without checksums: another vocabulary makes nonsense of ids, and splits it otherwise."""
        columns: dict[str | None, list[Column]] = {}
        for table in self.tables:
            for code, column in table.columns.items():
                added = code if code in self.vocabulary.added else None
                columns.setdefault(added, []).append(column)
        for added, own in columns.items():
            segmenter = self.vocabulary.of(added or "")
            chosen = [own[index] for index in spread(len(own), _COLUMNS_TO_ENCODE)]
            lines = [each[line] for each in chosen for line in spread(len(each), _LINES_TO_ENCODE)]
            # A user's own sentencepiece model may lose text, so some lines may differ.
            agree = [
                max(ids) < len(segmenter) and segmenter.encode([segmenter.decode(ids)]) == [ids]
                for ids in lines
                if ids and UNK not in ids
            ]
            if sum(agree) < _AGREEING_SHARE * len(agree):
                raise self._damaged(f"{IDS} was not made with this {vocabulary_file(added)}")

    def _damaged(self, cause: str) -> MnmtError:
        return _damaged(self.path, cause)
