"""The statistics and formulas of BLEU and chrF, for a whole file at once.

They work on arrays, not on one Counter a sentence, so a thousand bootstrap samples cost one call.
"""

import string
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics import CHRF

from fairseq_mnmt.evaluation.metrics.base import Text

Tokens = Sequence[Hashable]  # A string is a sequence of characters.

BLEU_ORDERS = 4
WORD_ORDERS = 2  # of chrF++
CACHED_WORDS = 1 << 17
_KEY_BASE = 1 << 31  # Above every token id.


class _Order(NamedTuple):
    """The references' distinct n-grams of one length, kept apart by sentence."""

    keys: np.ndarray  # (n-grams,), sorted
    sentences: np.ndarray  # (n-grams,)
    counts: np.ndarray  # (references, n-grams)


def ngram_totals(lengths: np.ndarray, orders: int) -> np.ndarray:
    """How many n-grams of each order sentences of these lengths hold: (..., orders)."""
    return np.maximum(lengths[..., None] - np.arange(orders), 0)


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Zero where the denominator is."""
    zeros = np.zeros(np.shape(numerator))
    return np.divide(numerator, denominator, out=zeros, where=denominator > 0)


def lengths_of(sentences: Sequence[Tokens]) -> np.ndarray:
    return np.fromiter(map(len, sentences), np.int64, len(sentences))


class NgramIndex:
    """The n-grams of one or several references, counted once for any number of hypotheses.

    An n-gram's key is made of its prefix's rank and its last token, and the empty prefix's rank
    is the sentence's number. So keys are exact, and never match across sentences.
    """

    def __init__(self, references: Sequence[Sequence[Tokens]], orders: int) -> None:
        self.lengths = np.stack([lengths_of(reference) for reference in references])
        sentences = list(chain.from_iterable(references))
        self._characters = all(isinstance(sentence, str) for sentence in sentences)
        distinct = () if self._characters else dict.fromkeys(chain.from_iterable(sentences))
        self._ids = {token: index for index, token in enumerate(distinct, start=1)}
        self._orders = list(self._count(sentences, orders))

    def matches(self, hypotheses: Sequence[Tokens], *, pooled: bool) -> np.ndarray:
        """Clipped matches as (references, sentences, orders).

        With `pooled` there is one reference, which holds each n-gram as often as any of them does.
        """
        tokens, ranks, left = self._flatten(hypotheses)
        starts = np.arange(len(tokens))
        references, size = self.lengths.shape
        result = np.zeros((1 if pooled else references, size, len(self._orders)), np.int64)
        for offset, order in enumerate(self._orders):
            if not len(order.keys):
                break
            fits = left[starts] > offset
            starts = starts[fits]
            keys = ranks[fits] * _KEY_BASE + tokens[starts + offset]
            ranks = np.minimum(np.searchsorted(order.keys, keys), len(order.keys) - 1)
            found = order.keys[ranks] == keys
            starts, ranks = starts[found], ranks[found]  # Only a match can grow into a longer one.
            counts = np.bincount(ranks, minlength=len(order.keys))
            for row, limits in enumerate([order.counts.max(0)] if pooled else order.counts):
                clipped = np.minimum(counts, limits)
                result[row, :, offset] = np.bincount(order.sentences, clipped, size)
        return result

    def _count(self, sentences: Sequence[Tokens], orders: int) -> Iterator[_Order]:
        tokens, rows, left = self._flatten(sentences)
        references, size = self.lengths.shape
        owners, ranks = np.divmod(rows, max(size, 1))
        starts = np.arange(len(tokens))
        sentence_of = np.arange(size)
        for offset in range(orders):
            fits = left[starts] > offset
            starts = starts[fits]
            keys = ranks[fits] * _KEY_BASE + tokens[starts + offset]
            keys, ranks = np.unique(keys, return_inverse=True)
            sentence_of = sentence_of[keys // _KEY_BASE]
            counts = np.bincount(owners[starts] * len(keys) + ranks, None, references * len(keys))
            yield _Order(keys, sentence_of, counts.reshape(references, len(keys)))

    def _flatten(self, sentences: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each token: its id, its sentence, and how many tokens are left from it on."""
        if self._characters:
            text = "".join(map(str, sentences)).encode("utf-32-le", "surrogatepass")
            tokens = np.frombuffer(text, "<u4")
        else:
            ids = map(self._ids.get, chain.from_iterable(sentences), repeat(0))
            tokens = np.fromiter(ids, np.uint32)
        lengths = lengths_of(sentences)
        rows = np.repeat(np.arange(len(sentences)), lengths)
        return tokens, rows, np.cumsum(lengths)[rows] - np.arange(len(tokens))


class TokenBleu:
    """BLEU statistics against fixed references, over whatever tokens `split` gives."""

    def __init__(self, references: Sequence[Sequence[str]], split: Callable) -> None:
        self._split = split
        self._index = NgramIndex([split(lines) for lines in references], BLEU_ORDERS)

    def statistics(self, hypotheses: Sequence[str]) -> np.ndarray:
        """A row a sentence: its length, the reference's, four match counts, four n-gram counts."""
        tokens = self._split(hypotheses)
        lengths = lengths_of(tokens)
        candidates = np.sort(self._index.lengths, axis=0)  # Of two as close, the shorter wins.
        closest = candidates[np.abs(candidates - lengths).argmin(axis=0), np.arange(len(tokens))]
        matches = self._index.matches(tokens, pooled=True)[0]
        return np.column_stack([lengths, closest, matches, ngram_totals(lengths, BLEU_ORDERS)])


def bleu_scores(totals: np.ndarray, effective_order: bool = False) -> np.ndarray:
    """BLEU with exponential smoothing, from summed statistics: (..., 10) to (...).

    `effective_order` leaves out the n-grams that a line is too short to have.
    """
    length, reference_length = totals[..., 0], totals[..., 1]
    matches, ngrams = totals[..., 2 : 2 + BLEU_ORDERS], totals[..., 2 + BLEU_ORDERS :]
    smoothed = np.where(matches > 0, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
    counted = (ngrams > 0) | (not effective_order)
    product = ratio(smoothed, ngrams).prod(axis=-1, where=counted)
    precision = product ** (1 / np.maximum(counted.sum(axis=-1), 1))
    brevity = np.exp(np.minimum(1 - ratio(reference_length, length), 0))
    return 100 * brevity * precision * matches.any(axis=-1)


def chrf_statistics(references: tuple[Text, ...], hypotheses: Text, with_words: bool) -> np.ndarray:
    """A row a sentence, against the reference that suits it best."""
    rows = _overlap(references, hypotheses, _characters, CHRF.CHAR_ORDER)
    if with_words:
        rows = np.concatenate(
            [rows, _overlap(references, hypotheses, _words, WORD_ORDERS)], axis=-1
        )
    best = chrf_scores(rows).argmax(axis=0) if len(rows) > 1 else 0
    return rows[best, np.arange(rows.shape[1])]


def chrf_scores(totals: np.ndarray) -> np.ndarray:
    """chrF or chrF++, from summed statistics: (..., 3 * orders) to (...)."""
    ngrams, reference_ngrams, matches = (totals[..., column::3] for column in range(3))
    orders = ((ngrams > 0) & (reference_ngrams > 0)).sum(axis=-1)
    # Summed left to right, as sacrebleu does: a rounding error could pick another reference.
    precision = ratio(ratio(matches, ngrams).cumsum(axis=-1)[..., -1], orders)
    recall = ratio(ratio(matches, reference_ngrams).cumsum(axis=-1)[..., -1], orders)
    weight = CHRF.BETA**2
    return 100 * ratio((1 + weight) * precision * recall, weight * precision + recall)


def _characters(lines: Sequence[str]) -> list[str]:
    return ["".join(line.split()) for line in lines]


@lru_cache(CACHED_WORDS)
def _part_punctuation(word: str) -> tuple[str, ...]:
    """chrF++ parts one punctuation mark from a word: the last character, or else the first."""
    if len(word) > 1 and word[-1] in string.punctuation:
        return word[:-1], word[-1]
    if len(word) > 1 and word[0] in string.punctuation:
        return word[0], word[1:]
    return (word,)


def _words(lines: Sequence[str]) -> list[list[str]]:
    return [list(chain(*map(_part_punctuation, line.split()))) for line in lines]


@lru_cache(2)  # chrF and chrF++ both count characters, one straight after the other.
def _overlap(
    references: tuple[Text, ...], hypotheses: Text, split: Callable, orders: int
) -> np.ndarray:
    """chrF statistics against each reference: (references, sentences, 3 * orders)."""
    index, tokens = _index(references, split, orders), split(hypotheses)
    reference_ngrams = ngram_totals(index.lengths, orders)
    ngrams = ngram_totals(lengths_of(tokens), orders) * (reference_ngrams > 0)
    columns = np.stack([ngrams, reference_ngrams, index.matches(tokens, pooled=False)], axis=-1)
    return columns.reshape(len(references), len(tokens), 3 * orders)


@lru_cache(2)  # All outputs that share references are scored in a row.
def _index(references: tuple[Text, ...], split: Callable, orders: int) -> NgramIndex:
    return NgramIndex(list(map(split, references)), orders)
