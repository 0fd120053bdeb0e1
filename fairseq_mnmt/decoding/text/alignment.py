"""Which source word each word of a translation came from, by asking the model.

A source word is left out, and the same translation is scored again. The target words that become
less likely are the ones that it gave. This needs no attention weights, so it serves every engine
and backbone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.parts import MAX_PIECES
from fairseq_mnmt.decoding.route import Route, log_probabilities
from fairseq_mnmt.decoding.search import Decoder, Pair
from fairseq_mnmt.decoding.text.words import Span

# Where the model shows no preference, a word comes from the same part of the sentence.
_DIAGONAL_WEIGHT, _DIAGONAL_SHARPNESS = 0.1, 8
_POWER = 2  # A word's main source should outweigh its context.
_SENTENCES_AT_ONCE = 256
_MOST_TRIALS = 48  # A longer sentence loses a few neighbouring words at a time.


class Worded(NamedTuple):
    text: str
    words: Sequence[Span]


def align(route: Route, chains: Sequence[Sequence[Worded]]) -> list[np.ndarray]:
    """For each source, any pivot and target: (target words, source words). Rows sum to 1."""
    links = [np.eye(len(chain[0].words)) for chain in chains]
    for number, hop in enumerate(route.hops if chains else ()):
        with route.decoder(hop) as decoder:
            for start in range(0, len(chains), _SENTENCES_AT_ONCE):
                pairs = [c[number : number + 2] for c in chains[start : start + _SENTENCES_AT_ONCE]]
                for index, link in enumerate(_links(decoder, pairs), start):
                    links[index] = link @ links[index]
    return links


def _links(decoder: Decoder, pairs: Sequence[Sequence[Worded]]) -> list[np.ndarray]:
    trials = [_trials(decoder, source, target) for source, target in pairs]
    scores = iter(log_probabilities(decoder, [pair for each in trials for pair in each]))
    links = []
    for (source, target), tried in zip(pairs, trials, strict=True):
        link = _diagonal(len(target.words), len(source.words))
        if tried:
            steps = np.nan_to_num([next(scores)[:-1] for _ in tried], neginf=0)
            losses = np.maximum(steps[0] - steps[1:], 0)  # (trials, target pieces)
            losses = losses[np.arange(len(source.words)) // _group_size(source)]
            link += (_covering(decoder.target, tried[0].target, target) @ losses.T) ** _POWER
        links.append(link / link.sum(axis=1, keepdims=True))
    return links


def _trials(decoder: Decoder, source: Worded, target: Worded) -> list[Pair]:
    """The whole pair, and then one without each source word."""
    (whole,), (ids,) = decoder.source.encode([source.text]), decoder.target.encode([target.text])
    if len(source.words) < 2 or not ids or max(len(whole), len(ids)) > MAX_PIECES:
        return []
    text, size = source.text, _group_size(source)
    groups = (source.words[start : start + size] for start in range(0, len(source.words), size))
    others = [" ".join((text[: x[0][0]] + text[x[-1][1] :]).split()) for x in groups]
    return [Pair(row, ids) for row in [whole, *decoder.source.encode(others)]]


def _group_size(source: Worded) -> int:
    return math.ceil(len(source.words) / _MOST_TRIALS)


def _diagonal(targets: int, sources: int) -> np.ndarray:
    rows, columns = ((np.arange(count) + 0.5) / max(count, 1) for count in (targets, sources))
    return _DIAGONAL_WEIGHT * np.exp(-_DIAGONAL_SHARPNESS * np.abs(rows[:, None] - columns))


def _covering(segmenter: Segmenter, ids: Sequence[int], target: Worded) -> np.ndarray:
    """(words, pieces): whether they overlap."""
    lengths = [len(segmenter.decode(ids[:count])) for count in range(len(ids) + 1)]
    bounds = np.minimum.accumulate(lengths[::-1])[::-1]  # Half a character decodes too long.
    starts, ends = np.array(target.words, dtype=int).reshape(-1, 2).T
    return (bounds[:-1] < ends[:, None]) & (bounds[1:] > starts[:, None])
