"""A language's text on its own: its monolingual text, and its sides of the training pairs."""

from dataclasses import replace

import numpy as np

from fairseq_mnmt.data.store import IdColumn, Store

# Gathering lines takes time and memory, and a language with so many needs no more.
_ENOUGH = 500_000


def text_of(store: Store, language: str, besides: IdColumn | None = None) -> IdColumn | None:
    """Each line once, since a hub's sides may be one text, and none that `besides` has."""
    columns = [*store.columns("mono", language), *store.columns("train", language)]
    columns = [x for x in columns if len(x) and not (besides and _is_same(x, besides))]
    if not columns:
        return None
    if len(largest := max(columns, key=len)) >= _ENOUGH:
        return largest
    seen, starts, ends = set(_keys(besides) if besides else ()), list[int](), list[int]()
    for column in columns:
        for key, start, end in zip(_keys(column), column.starts, column.ends, strict=False):
            if key not in seen and len(starts) < _ENOUGH:
                seen.add(key)
                starts.append(start)
                ends.append(end)
    # All of a folder's columns lie in one array of ids.
    return replace(largest, starts=np.array(starts), ends=np.array(ends)) if starts else None


def _is_same(one: IdColumn, other: IdColumn) -> bool:
    return one.starts[0] == other.starts[0]


def _keys(column: IdColumn) -> list[bytes]:
    bounds = zip(column.starts[:_ENOUGH].tolist(), column.ends[:_ENOUGH].tolist(), strict=True)
    return [column.ids[start:end].tobytes() for start, end in bounds]
