"""A prepared data folder: ids in memory-mapped tables.

A table is a number of lines aligned across its languages: two for a training pair, one for
monolingual text, any number for a validation or test set. All tables lie end to end in one file of
ids and one of offsets, line by line, so a folder of any size takes two file descriptors and little
time to open. A corpus with a weight, direction or tag of its own has a table of its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fairseq_mnmt.data.profiles import LINES_TO_LEARN, learn_identifier
from fairseq_mnmt.data.vocabulary import EOS, PAD, UNK, Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.stored import DamagedError, checksum, read_json, write_json

MANIFEST, IDS, OFFSETS, IDENTIFIER = "data.json", "ids.bin", "offsets.bin", "identifier.bin"
FULL_CHECKSUMS = "SHA256SUMS"  # For `sha256sum --check`, which reads every byte.
# The split of corpora that have a tag. What learns from "train" thus learns from real text.
TAGGED = "tagged"
_OFFSET_TYPE = "<i8"
_REMEDY = "Copy or prepare it again."
# Stored checksums depend on these two numbers, so they can never change.
_SPOTS, _SPOT_BYTES = 64, 2**18
_LINES_AT_ONCE = 2**16
# To try a vocabulary that has no checksum.
_COLUMNS_TO_ENCODE, _LINES_TO_ENCODE, _AGREEING_SHARE = 16, 16, 0.8


@dataclass(frozen=True)
class TableUse:
    """How training draws from a table of a pair in which some corpus has settings of its own."""

    directions: list[str]
    name: str = ""  # The pair's other text has none.
    weight: float | None = None


@dataclass(frozen=True)
class TableEntry:
    split: str
    languages: list[str]
    lines: int
    use: TableUse | None = None


@dataclass(frozen=True)
class DataManifest:
    languages: list[str]
    added_languages: list[str]
    directions: list[str]  # to be trained, on text with no tag
    weights: dict[str, float]  # for sampling, if a corpus list gave any
    id_type: Literal["<u2", "<u4"]
    tables: list[TableEntry]
    table_checksums: list[str]
    checksums: dict[str, str] | None  # of each file's `spots`
    vocab_size_reason: str = ""  # if `prepare` chose the size


def _migrate(manifest: dict[str, Any], version: int) -> None:
    manifest["table_checksums"] = []  # They are computed when they are asked for.
    manifest.setdefault("checksums", None)  # Then the files' values are checked.


@dataclass(frozen=True)
class IdColumn:
    """One language's side of a table."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    folder: Path

    @classmethod
    def of(cls, lines: Sequence[Sequence[int]]) -> "IdColumn":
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
            raise DamagedError(self.folder, f"part of {IDS} is zeroed", _REMEDY)
        batch[np.arange(len(lines)), pieces] = EOS
        return batch


class Bitext(NamedTuple):
    source: IdColumn
    target: IdColumn


class StoredTable(NamedTuple):
    split: str  # train, tagged, mono, valid or test
    columns: dict[str, IdColumn]
    use: TableUse | None = None

    def bitext(self, direction: Direction) -> Bitext:
        return Bitext(self.columns[direction.source], self.columns[direction.target])

    def checksum(self) -> str:
        """Tells its text from any other, wherever in the folder it lies."""
        sides = list(self.columns.values())
        parts = [slice(n, n + _LINES_AT_ONCE) for n in range(0, len(sides[0]), _LINES_AT_ONCE)]
        ids = (sides[0].ids[sides[0].starts[x][0] : sides[-1].ends[x][-1]] for x in parts)
        return checksum(
            chain(ids, (side.ends[x] - side.starts[x] for side in sides for x in parts))
        )


class Store:
    """A prepared data folder, open for reading."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / MANIFEST).is_file():
            problem = f"has no {MANIFEST}" if self.path.exists() else "does not exist"
            raise MnmtError(f"{self.path} {problem}. Make a data folder with `mnmt prepare`.")
        self.manifest = manifest = read_json(self.path / MANIFEST, DataManifest, _REMEDY, _migrate)
        self.languages = manifest.languages
        self.directions = list(map(Direction.parse, manifest.directions))
        self.weights = {Direction.parse(text): x for text, x in manifest.weights.items()}
        self._table_checksums = dict(enumerate(manifest.table_checksums))
        try:
            added = {code: self._read_segmenter(code) for code in manifest.added_languages}
            self.vocabulary = Vocabulary(self._read_segmenter(None), added)
            self.tables = _map_tables(self.path, manifest.tables, manifest.id_type)
            if manifest.checksums is None:
                self._check_values()
                self._check_vocabulary()
            else:
                self._verify(manifest.checksums)
        except (FileNotFoundError, ValueError) as error:
            raise self._damaged(error) from None

    def bitext(self, split: str, direction: Direction) -> Bitext | None:
        """All untagged training text of two languages, or the first other set that aligns them."""
        own = [x for x in self.tables if x.split == split and set(direction) <= x.columns.keys()]
        if split == "train" and len(own) > 1:
            return self._joined[tuple(own[0].columns)].bitext(direction)
        return own[0].bitext(direction) if own else None

    @cached_property
    def _joined(self) -> dict[tuple[str, ...], StoredTable]:
        """Each pair's training tables as one. They lie end to end, so nothing is copied."""
        groups = groupby(self.manifest.tables, lambda entry: (entry.split, entry.languages))
        entries = [TableEntry(*key, sum(entry.lines for entry in group)) for key, group in groups]
        tables = _map_tables(self.path, entries, self.manifest.id_type)
        return {tuple(table.columns): table for table in tables if table.split == "train"}

    def columns(self, split: str, language: str) -> list[IdColumn]:
        """All of a language's text in a split."""
        tables = [table for table in self.tables if table.split == split]
        return [table.columns[language] for table in tables if language in table.columns]

    @cached_property
    def identifier(self) -> bytes | None:
        """The stored language identifier. A folder that has none learns it now."""
        if IDENTIFIER in (self.manifest.checksums or ()):
            return (self.path / IDENTIFIER).read_bytes()
        return _learn_identifier(self.tables, self.vocabulary)

    def table_checksum(self, index: int) -> str:
        """A folder that does not list them is read."""
        if index not in self._table_checksums:
            self._table_checksums[index] = self.tables[index].checksum()
        return self._table_checksums[index]

    def _read_segmenter(self, added_language: str | None) -> Segmenter:
        name = vocabulary_file(added_language)
        try:
            return Segmenter((self.path / name).read_bytes())
        except RuntimeError as error:
            raise self._damaged(f"{name}: {error}") from None

    def _verify(self, checksums: dict[str, str]) -> None:
        for name in [*checked_files(self.vocabulary), *checksums.keys() & {IDENTIFIER}]:
            if checksum(spots(self.path / name)) != checksums.get(name):
                raise self._damaged(f"{name} is not the file that was prepared with {MANIFEST}")

    def _check_values(self) -> None:
        """Without checksums: offsets never fall, and ids are those of text."""
        for spot in spots(self.path / OFFSETS):
            if np.diff(np.frombuffer(spot, _OFFSET_TYPE), prepend=0).min() < 0:
                raise self._damaged(f"{OFFSETS} is out of order")
        pieces = max(map(len, [self.vocabulary.shared, *self.vocabulary.added.values()]))
        for spot in spots(self.path / IDS):
            ids = np.frombuffer(spot, self.manifest.id_type)
            if ids.min() < UNK or ids.max() >= pieces:
                raise self._damaged(f"{IDS} has ids that {vocabulary_file()} gives to no text")

    def _check_vocabulary(self) -> None:
        """Without checksums: another vocabulary makes nonsense of ids, and splits it otherwise."""
        columns: dict[str | None, list[IdColumn]] = {}
        for table in self.tables:
            for code, column in table.columns.items():
                added = code if code in self.vocabulary.added else None
                columns.setdefault(added, []).append(column)
        for added, own in columns.items():
            segmenter = self.vocabulary.of(added or "")
            chosen = [own[index] for index in _spread(len(own), _COLUMNS_TO_ENCODE)]
            lines = [each[line] for each in chosen for line in _spread(len(each), _LINES_TO_ENCODE)]
            # A user's own sentencepiece model may lose text, so some lines may differ.
            agree = [
                max(ids) < len(segmenter) and segmenter.encode([segmenter.decode(ids)]) == [ids]
                for ids in lines
                if ids and UNK not in ids
            ]
            if sum(agree) < _AGREEING_SHARE * len(agree):
                raise self._damaged(f"{IDS} was not made with this {vocabulary_file(added)}")

    def _damaged(self, cause: object) -> MnmtError:
        return DamagedError(self.path, cause, _REMEDY)


class PackedBlock(NamedTuple):
    """Some lines of a table, as the store holds them: the cells end to end, line by line."""

    ids: np.ndarray
    lengths: np.ndarray  # One for each cell.

    @classmethod
    def of(cls, cells: Sequence[Sequence[int]]) -> "PackedBlock":
        ids = np.fromiter(chain.from_iterable(cells), np.uint32)
        return cls(ids, np.fromiter(map(len, cells), np.int64))


class StoreWriter:
    """Appends tables to an empty folder. The folder opens only after `finish`."""

    def __init__(self, folder: Path, vocabulary: Vocabulary) -> None:
        self._folder, self._vocabulary = folder, vocabulary
        largest = max(map(len, [vocabulary.shared, *vocabulary.added.values()]))
        self._id_type: Literal["<u2", "<u4"] = "<u2" if largest <= 2**16 else "<u4"
        self._tables: list[TableEntry] = []
        self._ids_written = 0
        (folder / OFFSETS).write_bytes(np.zeros(1, _OFFSET_TYPE).tobytes())

    def add_table(
        self,
        split: str,
        languages: Sequence[str],
        blocks: Iterable[PackedBlock],
        use: TableUse | None = None,
    ) -> None:
        folder, lines = self._folder, 0
        with (folder / IDS).open("ab") as ids_file, (folder / OFFSETS).open("ab") as offsets_file:
            for ids, lengths in blocks:
                ends = self._ids_written + lengths.cumsum()
                ids_file.write(ids.astype(self._id_type).tobytes())
                offsets_file.write(ends.astype(_OFFSET_TYPE).tobytes())
                self._ids_written += len(ids)
                lines += len(lengths) // len(languages)
        self._tables.append(TableEntry(split, list(languages), lines, use))

    def finish(
        self,
        directions: Sequence[Direction],
        weights: Mapping[Direction, float] | None = None,
        vocab_size_reason: str = "",
    ) -> None:
        """Write all that the folder still lacks. `directions` are to be trained."""
        folder, vocabulary, files = self._folder, self._vocabulary, checked_files(self._vocabulary)
        for language, segmenter in [(None, vocabulary.shared), *vocabulary.added.items()]:
            (folder / vocabulary_file(language)).write_bytes(segmenter.model)
        tables = _map_tables(folder, self._tables, self._id_type)
        if identifier := _learn_identifier(tables, vocabulary):
            (folder / IDENTIFIER).write_bytes(identifier)
            files.append(IDENTIFIER)
        manifest = DataManifest(
            languages=sorted({code for table in tables for code in table.columns}),
            added_languages=list(vocabulary.added),
            directions=list(map(str, sorted(directions))),
            weights={str(direction): weight for direction, weight in (weights or {}).items()},
            id_type=self._id_type,
            tables=self._tables,
            table_checksums=[table.checksum() for table in tables],
            checksums={name: checksum(spots(folder / name)) for name in files},
            vocab_size_reason=vocab_size_reason,
        )
        write_json(folder / MANIFEST, manifest)
        lines = (f"{checksum(folder / name)}  {name}\n" for name in [MANIFEST, *files])
        (folder / FULL_CHECKSUMS).write_text("".join(lines))


def _learn_identifier(tables: Sequence[StoredTable], vocabulary: Vocabulary) -> bytes | None:
    """Each of a language's training and monolingual tables gives as many lines, from all over."""
    columns: dict[str, list[IdColumn]] = {}
    for table in tables:
        for code, column in table.columns.items() if table.split in ("train", "mono") else ():
            columns.setdefault(code, []).append(column)

    def sample(code: str) -> list[str]:
        decode, share = vocabulary.of(code).decode, -(-LINES_TO_LEARN // len(columns[code]))
        return [decode(each[line]) for each in columns[code] for line in _spread(len(each), share)]

    return learn_identifier((code, sample(code)) for code in columns)


def _map_tables(folder: Path, entries: Sequence[TableEntry], id_type: str) -> list[StoredTable]:
    def mapped(name: str, dtype: str, count: int) -> np.ndarray:
        if (folder / name).stat().st_size != count * np.dtype(dtype).itemsize:
            raise DamagedError(folder, f"{name} has the wrong size", _REMEDY)
        return np.asarray(np.memmap(folder / name, dtype=dtype, mode="r"))

    offsets = mapped(OFFSETS, _OFFSET_TYPE, 1 + sum(x.lines * len(x.languages) for x in entries))
    if offsets[-1] <= 0:
        raise DamagedError(folder, f"{OFFSETS} is zeroed", _REMEDY)
    ids, tables = mapped(IDS, id_type, int(offsets[-1])), []
    for entry in entries:
        width = len(entry.languages)
        bounds, offsets = offsets[: entry.lines * width + 1], offsets[entry.lines * width :]
        columns = {
            language: IdColumn(ids, bounds[index:-1:width], bounds[index + 1 :: width], folder)
            for index, language in enumerate(entry.languages)
        }
        tables.append(StoredTable(entry.split, columns, entry.use))
    return tables


def vocabulary_file(added_language: str | None = None) -> str:
    return f"vocab.{added_language}.model" if added_language else "vocab.model"


def checked_files(vocabulary: Vocabulary) -> list[str]:
    """The files whose checksums the manifest holds."""
    return [*map(vocabulary_file, [None, *vocabulary.added]), OFFSETS, IDS]


def spots(path: Path) -> Iterator[bytes]:
    """A file may be too large to check whenever it is opened: 16 MiB, evenly from start to end."""
    count = -(-path.stat().st_size // _SPOT_BYTES)
    with path.open("rb") as file:
        for index in _spread(count, _SPOTS):
            file.seek(index * _SPOT_BYTES)
            yield file.read(_SPOT_BYTES)


def _spread(count: int, most: int) -> list[int]:
    """Up to `most` indices below `count`, evenly spaced, with the first and the last."""
    taken = min(count, most)
    return [index * (count - 1) // max(taken - 1, 1) for index in range(taken)]
