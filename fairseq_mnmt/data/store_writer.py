"""Writes the folder that `store.py` reads."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fairseq_mnmt.data import store
from fairseq_mnmt.data.checksums import spot_checksum, write_full_checksums
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.languages import Direction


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
        self._folder = folder
        self._vocabulary = vocabulary
        largest = max(map(len, [vocabulary.shared, *vocabulary.added.values()]))
        self._id_type = "<u2" if largest <= 2**16 else "<u4"
        self._tables: list[dict[str, Any]] = []
        self._table_checksums: list[str] = []
        self._ids_written = 0
        (folder / store.OFFSETS).write_bytes(np.zeros(1, store.OFFSET_TYPE).tobytes())

    def add_table(
        self, split: str, languages: Sequence[str], blocks: Iterable[PackedBlock]
    ) -> None:
        self._table_checksums.append(store.table_checksum(self._write(split, languages, blocks)))

    def _write(
        self, split: str, languages: Sequence[str], blocks: Iterable[PackedBlock]
    ) -> Iterator[PackedBlock]:
        """Hands each block on once it is written."""
        lines = 0
        with (
            (self._folder / store.IDS).open("ab") as ids_file,
            (self._folder / store.OFFSETS).open("ab") as offsets_file,
        ):
            for ids, lengths in blocks:
                ends = self._ids_written + lengths.cumsum()
                ids_file.write(ids.astype(self._id_type).tobytes())
                offsets_file.write(ends.astype(store.OFFSET_TYPE).tobytes())
                self._ids_written += len(ids)
                lines += len(lengths) // len(languages)
                yield PackedBlock(ids, lengths)
        self._tables.append({"split": split, "languages": list(languages), "lines": lines})

    def finish(
        self, directions: Sequence[Direction], weights: Mapping[Direction, float] | None = None
    ) -> None:
        """Write the vocabulary, the manifest and the checksums. `directions` are to be trained."""
        (self._folder / store.vocabulary_file()).write_bytes(self._vocabulary.shared.model)
        for language, segmenter in self._vocabulary.added.items():
            (self._folder / store.vocabulary_file(language)).write_bytes(segmenter.model)
        files = store.checked_files(self._vocabulary)
        manifest = {
            "format_version": store.FORMAT_VERSION if self._vocabulary.shared.is_pretrained else 1,
            "languages": sorted({code for table in self._tables for code in table["languages"]}),
            "added_languages": list(self._vocabulary.added),
            "directions": [str(direction) for direction in sorted(directions)],
            "weights": {str(direction): weight for direction, weight in (weights or {}).items()},
            "id_type": self._id_type,
            "tables": self._tables,
            "table_checksums": self._table_checksums,
            "checksums": {name: spot_checksum(self._folder / name) for name in files},
        }
        (self._folder / store.MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")
        write_full_checksums(self._folder, [store.MANIFEST, *files])
