"""Which word of a translation comes from which word of its source, found in one pass."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.data.phrases import STEM, folded
from fairseq_mnmt.data.vocabulary import SPACE_MARK, Segmenter
from fairseq_mnmt.decoding.drafting import DictionaryDecoder
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.route import Route, emittable_pairs
from fairseq_mnmt.decoding.search import MAX_PIECES, Decoder, Pair
from fairseq_mnmt.decoding.text.words import Span, word_spans

# Where the model shows no preference, a word comes from the same part of the sentence.
_DIAGONAL_WEIGHT, _DIAGONAL_SHARPNESS = 0.01, 8
# A piece that is looked at all the time, as a full stop may be, says little about any one word.
# Its attention is divided by its total plus this, which keeps a glance from counting as much.
_GLANCE = 0.1
_POWER = 2  # A word's main source should outweigh its context.
_IN_DICTIONARY = 1000  # times as likely as a link that it does not give
_SENTENCES_AT_ONCE = 1024
_LATER_BYTES = "89AB"  # the first hexadecimal digit of those that go on with a character


class Tokenized(NamedTuple):
    text: str
    words: Sequence[Span]


Chain = Sequence[Tokenized]  # a source, any pivots, and a target


def align(route: Route, chains: Sequence[Chain], search: Search) -> list[np.ndarray]:
    """For each chain: (target words, source words). Rows sum to 1."""
    links = [np.eye(len(chain[0].words)) for chain in chains]
    for number, hop in enumerate(route.hops if chains else ()):
        with route.decoder(hop, search) as decoder:
            for start in range(0, len(chains), _SENTENCES_AT_ONCE):
                pairs = [c[number : number + 2] for c in chains[start : start + _SENTENCES_AT_ONCE]]
                if isinstance(decoder, DictionaryDecoder):
                    found = _by_dictionary(decoder, pairs)
                else:
                    found = _by_attention(decoder, pairs)
                for index, link in enumerate(found, start):
                    links[index] = link / link.sum(axis=1, keepdims=True) @ links[index]
    return links


def _by_attention(decoder: Decoder, pairs: Sequence[Chain]) -> Iterator[np.ndarray]:
    """The network is made to write each target again."""
    sources = decoder.source.encode(source.text for source, _ in pairs)
    targets = decoder.target.encode(target.text for _, target in pairs)
    encoded = {
        index: pair
        for index, pair in enumerate(map(Pair, sources, targets))
        if len(pairs[index][0].words) > 1 and all(0 < len(ids) <= MAX_PIECES for ids in pair)
    }
    attention = iter(decoder.attend(emittable_pairs(decoder, encoded.values())))
    for index, (source, target) in enumerate(pairs):
        link = _diagonal(target, source)
        if pair := encoded.get(index):
            weights = np.nan_to_num(next(attention))  # A model that has diverged gives NaN.
            weights = weights / (weights.sum(axis=0) + _GLANCE)
            rows = _overlaps(target.words, _piece_spans(decoder.target, pair.target))
            columns = _overlaps(_piece_spans(decoder.source, pair.source), source.words)
            link += (rows @ weights @ columns) ** _POWER
        yield link


def _by_dictionary(decoder: DictionaryDecoder, pairs: Sequence[Chain]) -> Iterator[np.ndarray]:
    """A word or a phrase gave the words that it gives alone, or forms of them."""

    @cache
    def given_by(text: str) -> set[str]:
        draft = decoder.draft(text)
        return set(_stems(Tokenized(draft, word_spans(draft))))

    for source, target in pairs:
        spans, stems = list({*source.words, *decoder.phrases(source.text)}), _stems(target)
        given = [given_by(source.text[start:end]) for start, end in spans]
        hits = np.array([[stem in each for each in given] for stem in stems])
        evidence = hits.reshape(len(stems), len(spans)) @ _shares(_overlaps(spans, source.words))
        yield _diagonal(target, source) * (1 + _IN_DICTIONARY * evidence)


def _stems(sentence: Tokenized) -> list[str]:
    return [folded(sentence.text[start:end])[:STEM] for start, end in sentence.words]


def _shares(overlaps: np.ndarray) -> np.ndarray:
    return overlaps / np.maximum(overlaps.sum(axis=1, keepdims=True), 1)


def _diagonal(target: Tokenized, source: Tokenized) -> np.ndarray:
    counts = len(target.words), len(source.words)
    rows, columns = ((np.arange(count) + 0.5) / max(count, 1) for count in counts)
    return _DIAGONAL_WEIGHT * np.exp(-_DIAGONAL_SHARPNESS * np.abs(rows[:, None] - columns))


def _piece_spans(segmenter: Segmenter, ids: Sequence[int]) -> Sequence[Span]:
    """Where each stands in the decoded text, which lacks the space that the first may mark."""
    pieces = [segmenter.pieces[index] for index in ids]
    # A character that is spelt in bytes counts at its first.
    lengths = (
        piece[3:4] not in _LATER_BYTES if index in segmenter.unknown else len(piece)
        for index, piece in zip(ids, pieces, strict=True)
    )
    return list(pairwise(accumulate(lengths, initial=-pieces[0].startswith(SPACE_MARK))))


def _overlaps(rows: Sequence[Span], columns: Sequence[Span]) -> np.ndarray:
    one, other = (np.array(spans, dtype=int).reshape(-1, 2) for spans in (rows, columns))
    return (other[:, 0] < one[:, 1:]) & (other[:, 1] > one[:, :1])
