"""A language's text on its own: its monolingual text, and its sides of the training pairs."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fairseq_mnmt.data.phrases import is_word
from fairseq_mnmt.data.store import IdColumn, Store
from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.data.word_alignment import WORD
from fairseq_mnmt.languages import Direction

_MOST_COMPARED, _MOST_GATHERED = 10**6, 2 * 10**7  # lines: the time, and the memory
_MOST_READ, _TRIED, _ONE_IN = 100_000, 200, 10  # lines, to find the share of new words
_TEXTS = WeakKeyDictionary[Store, dict[str, IdColumn | None]]()  # Several lessons share each.


def text_of(store: Store, language: str) -> IdColumn | None:
    """Each line once, since the sides of a hub may be one text. Of very many, a sample."""
    if language not in (texts := _TEXTS.setdefault(store, {})):
        texts[language] = _gathered(_columns(store, language))
    return texts[language]


def count_lines(store: Store, language: str) -> int:
    """How many `text_of` has, or has sampled from."""
    count = sum(map(len, _columns(store, language)))
    return count if count > _MOST_COMPARED else len(text_of(store, language) or ())


def _columns(store: Store, language: str) -> list[IdColumn]:
    return [x for split in ("mono", "train") for x in store.columns(split, language) if len(x)]


def _gathered(columns: Sequence[IdColumn]) -> IdColumn | None:
    if len(columns) < 2:
        return next(iter(columns), None)
    step = -(-sum(map(len, columns)) // _MOST_GATHERED)
    starts = np.concatenate([column.starts[::step] for column in columns])
    ends, ids = np.concatenate([column.ends[::step] for column in columns]), columns[0].ids
    if len(starts) <= _MOST_COMPARED:  # All of a folder's columns lie in one array of ids.
        bounds = enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
        kept = list({ids[start:end].tobytes(): line for line, (start, end) in bounds}.values())
        starts, ends = starts[kept], ends[kept]
    return replace(columns[0], starts=starts, ends=ends)


def share_of_new_words(store: Store, direction: Direction) -> float:
    """Of the target's words in the validation set, or else in a few training lines set aside.

    With very many lines it is too small to matter, and is not measured.
    """
    train, valid = (store.bitext(split, direction) for split in ("train", "valid"))
    if not train or len(known := train.target) > _MOST_READ:
        return 0.0
    segmenter, read = store.vocabulary.of(direction.target), range(len(known))
    if valid and len(valid.target):
        tried, lines = valid.target, range(0, len(valid.target), len(valid.target) // _TRIED + 1)
    else:
        tried, lines = known, range(0, len(known), max(len(known) // _TRIED, _ONE_IN))
    rest = [line for line in read if tried is not known or line not in lines]
    words = set(WORD.findall(" ".join(set(_text(known, rest, segmenter).split()))))
    is_new = [x not in words for x in WORD.findall(_text(tried, lines, segmenter)) if is_word(x)]
    return sum(is_new) / max(len(is_new), 1)


def _text(column: IdColumn, lines: Sequence[int], segmenter: Segmenter) -> str:
    return segmenter.decode(index for line in lines for index in column[line]).lower()
