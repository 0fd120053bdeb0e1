"""The text that `fairseq-generate` and `fairseq-interactive` translate."""

import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.data.store import Store, StoredTable
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import match_language


class Subset:
    """One shard of a split, as text: so it serves a model with any vocabulary."""

    def __init__(self, store: Store, split: str, shard: int, shards: int) -> None:
        self._store, self._split = store, split
        self._shard, self._shards = shard, shards
        # As in `mnmt evaluate`, a pair's own lines go before those aligned across languages.
        tables = [table for table in store.tables if table.split == split]
        self._tables = sorted(tables, key=lambda table: len(table.columns) > 2)

    def table_with(self, *languages: str) -> StoredTable | None:
        codes = {self._code(language) for language in languages}
        return next((table for table in self._tables if codes <= table.columns.keys()), None)

    def table_for(self, source: str, target: str) -> StoredTable:
        """One with references, or else one with the source alone."""
        table = self.table_with(source, target) or self.table_with(source)
        if table is None:
            raise MnmtError(
                f"{self._store.path} has no '{self._split}' text in {source}. "
                "Choose another --gen-subset, or give your own text to `mnmt translate`."
            )
        if not self.numbers(table):
            raise MnmtError(f"Shard {self._shard} of '{self._split}' has no lines.")
        return table

    def has(self, table: StoredTable, language: str) -> bool:
        return self._code(language) in table.columns

    def numbers(self, table: StoredTable) -> range:
        """Those of this shard's lines."""
        lines = len(next(iter(table.columns.values())))
        return range(lines * self._shard // self._shards, lines * (self._shard + 1) // self._shards)

    def text(self, table: StoredTable, language: str, numbers: range) -> list[str]:
        code = self._code(language)
        segmenter, column = self._store.vocabulary.of(code), table.columns[code]
        return [segmenter.decode(column[number]) for number in numbers]

    def _code(self, language: str) -> str:
        """The data folder may spell a language otherwise than the model does."""
        return match_language(language, self._store.languages) or language


def read_input(path: str, buffer_size: int) -> Iterator[list[str]]:
    if path != "-" and not Path(path).exists():
        raise MnmtError(f"--input: {path} does not exist.")
    lines = read_lines(sys.stdin.buffer if path == "-" else Path(path))
    while buffer := list(islice(lines, buffer_size)):
        yield buffer
        sys.stdout.flush()  # A program at the other end of a pipe may be waiting for its answer.
