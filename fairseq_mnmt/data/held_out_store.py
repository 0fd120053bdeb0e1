"""`fairseq-train --hold-out`: a data folder, seen as if it had been given a validation set."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from fairseq_mnmt.data.store import IdColumn, Store, StoredTable
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.stored import checksum

ONE_IN = 20  # A pair gives up no more than one line in so many.
_PLACES = 8  # ids that stand for a line in its hash
_LINES_AT_ONCE = 2**20
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class HeldOutStore(Store):
    """Each pair without a validation set gives up to `lines` lines for one.

    No table that is trained on has any of their sentences. Which they are depends on the text
    alone, so runs with any seed or directions are scored on the same lines.
    """

    def __init__(self, path: str | Path, lines: int) -> None:
        super().__init__(path)
        pairs = self._joined
        counts = Counter(code for pair in pairs for code in pair)
        sets = []
        for table in self.tables:
            # A machine may have made a corpus that has settings of its own.
            if table.split != "train" or (table.use and table.use.name):
                continue
            pair = tuple(table.columns)
            given = self.bitext("valid", Direction(*pair))
            count = min(lines, len(table.columns[pair[0]]) // ONE_IN)
            if count and not (given and len(given.source)):
                hub = max(sorted(pair), key=counts.__getitem__)
                sets.append(StoredTable("valid", _only(table, _sample(table, hub, count)).columns))

        held = {code: [x.columns[code] for x in sets if code in x.columns] for code in counts}
        tables = [_without(table, held) for table in self.tables]
        text = repr([_lines(side) for table in sets for side in table.columns.values()])
        for index, table in enumerate(tables):
            if table is not self.tables[index]:
                self._table_checksums[index] = checksum([self.table_checksum(index), text])
        self._table_checksums |= {len(tables) + n: checksum([text]) for n in range(len(sets))}
        # Only a pair with several tables is read from there.
        sizes = Counter(tuple(table.columns) for table in tables if table.split == "train")
        self._joined = {pair: _without(x, held) for pair, x in pairs.items() if sizes[pair] > 1}
        self.tables = tables + sets


def _sample(table: StoredTable, hub: str, count: int) -> np.ndarray:
    """The lines whose hub side has the lowest hash, so that pairs give up the same sentences.

    Those with a sentence that recurs come last: they are stock phrases, and cost many lines.
    """
    hashes = {code: _hashes(text) for code, text in table.columns.items()}
    recurs = np.zeros(len(hashes[hub]), bool)
    for each in hashes.values():
        _, places, counts = np.unique(each, return_inverse=True, return_counts=True)
        recurs |= counts[places] > 1
    return np.lexsort((hashes[hub], recurs))[:count]


def _without(table: StoredTable, held: dict[str, list[IdColumn]]) -> StoredTable:
    if table.split in ("valid", "test"):
        return table
    is_kept = np.ones(min(map(len, table.columns.values())), bool)
    for code, text in table.columns.items():
        if sides := held.get(code):
            sentences = {line for side in sides for line in _lines(side)}
            is_like = np.isin(_hashes(text), np.concatenate(list(map(_hashes, sides))))
            for line in np.flatnonzero(is_like).tolist():
                is_kept[line] &= tuple(text[line]) not in sentences
    return table if is_kept.all() else _only(table, np.flatnonzero(is_kept))


def _lines(text: IdColumn) -> list[tuple[int, ...]]:
    return [tuple(text[line]) for line in range(len(text))]


def _only(table: StoredTable, lines: np.ndarray) -> StoredTable:
    columns = table.columns.items()
    kept = {code: replace(x, starts=x.starts[lines], ends=x.ends[lines]) for code, x in columns}
    return table._replace(columns=kept)


def _hashes(text: IdColumn) -> np.ndarray:
    """Of each line's length and a few of its ids: equal for equal lines, and seldom for others."""
    hashes = np.empty(len(text), np.uint64)
    for first in range(0, len(text), _LINES_AT_ONCE):
        block = slice(first, first + _LINES_AT_ONCE)
        starts, lengths = text.starts[block], text.ends[block] - text.starts[block]
        mixed = lengths.astype(np.uint64)
        for place in range(_PLACES):
            ids = text.ids.take(starts + lengths * place // _PLACES, mode="clip") * (lengths > 0)
            mixed = (mixed ^ (mixed >> np.uint64(29)) ^ ids.astype(np.uint64)) * _MIXER
        hashes[block] = mixed
    return hashes
