"""Where in a translation the literals and terms go that the model did not place."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.decoding.text.literals import Literal, structure, tag_pairs
from fairseq_mnmt.decoding.text.sentence import Sentence
from fairseq_mnmt.decoding.text.words import has_letter, is_stop

_OWN_SHARE = 0.5  # A word belongs to a span of the source if this much of it comes from there.
_DECAY = 0.7


class Word(NamedTuple):
    gap: str  # the spaces before it
    text: str
    literal: Literal | None = None


class Slot(NamedTuple):
    """A hidden literal's place."""

    cut: int  # how many of the translation's words go before it
    literal: int  # its index among the sentence's


def put_terms(
    sentence: Sentence, missing: Sequence[int], words: list[Word], links: np.ndarray
) -> tuple[list[Word], np.ndarray]:
    """Each missing term in place of the words that the model made of its source."""
    for index in missing:
        column, term = sentence.words.index(sentence.places[index]), sentence.literals[index]
        is_free = [word.literal is None and bool(has_letter(word.text)) for word in words]
        start, end = _best_span(np.where(is_free, links[:, column] - _OWN_SHARE, -np.inf))
        if start == end:
            start = end = _best_cut(links, column)
        gap = words[start].gap if start < end else " " if start else ""
        after = words[end:]
        if start == end and after:
            after[0] = after[0]._replace(gap=after[0].gap or " ")
        words = [*words[:start], Word(gap, term.text, term), *after]
        links = np.vstack([links[:start], np.eye(links.shape[1])[column], links[end:]])
    return words, links


def find_slots(sentence: Sentence, words: Sequence[Word], links: np.ndarray) -> list[Slot]:
    """For the hidden literals, in the order in which they come out."""
    indices = sorted(sentence.hidden)
    literals = [sentence.literals[index] for index in indices]
    starts = [start for start, _ in sentence.words]
    ends = [end for _, end in sentence.words]
    # How many of the source's words go before each. A tag inside a word goes round all of it.
    before = [
        bisect_left(ends, place + 1) if literal.opens else bisect_left(starts, place)
        for literal, (place, _) in zip(literals, (sentence.places[i] for i in indices), strict=True)
    ]
    cuts = [_best_cut(links, count) for count in before]
    if words and is_stop(words[-1].text) and is_stop(sentence.shown[-1]):
        cuts = [min(cut, len(words) - (n < len(ends))) for cut, n in zip(cuts, before, strict=True)]
    wrapping = set()
    for first, last in tag_pairs(literals):
        if before[first] < before[last] and words:
            shares = links[:, before[first] : before[last]].sum(axis=1)
            cuts[first], cuts[last] = _best_span(shares - _OWN_SHARE)
            for inner in range(first + 1, last):
                cuts[inner] = min(max(cuts[inner], cuts[first]), cuts[last])
            wrapping.add(last)
    order = sorted(range(len(cuts)), key=lambda n: (cuts[n], n))
    if structure(literals[n] for n in order) != structure(literals):
        order = sorted(order, key=lambda n: (cuts[n], n not in wrapping))
    if structure(literals[n] for n in order) != structure(literals):
        order, cuts = sorted(order), list(accumulate(cuts, max))
    return [Slot(cuts[n], indices[n]) for n in order]


def _best_cut(links: np.ndarray, before: int) -> int:
    """The cut that best keeps the source's first `before` words apart from the rest."""
    if before in (0, links.shape[1]):
        return len(links) if before else 0
    offsets = np.arange(links.shape[1]) - before + 0.5
    gains = links @ (-np.sign(offsets) * _DECAY ** np.abs(offsets))  # Near words count most.
    return int(np.argmax(np.cumsum([0, *gains])))


def _best_span(gains: np.ndarray) -> tuple[int, int]:
    """The run of words with the highest sum. It is empty only if every gain is -inf."""
    best, best_sum, start, total = (0, 0), -np.inf, 0, 0.0
    for end, gain in enumerate(gains, start=1):
        if total <= 0:
            start, total = end - 1, 0.0
        total += gain
        if total > best_sum:
            best, best_sum = (start, end), total
    return best
