"""How far to trust a finished translation, from 0 to 1, with no reference."""

import math
import re
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

from fairseq_mnmt.decoding.route import MAX_PIECES, Route, log_probabilities
from fairseq_mnmt.decoding.search import Pair
from fairseq_mnmt.decoding.text.literals import Kind, find_literals
from fairseq_mnmt.decoding.text.masking import Sentence
from fairseq_mnmt.decoding.text.sentences import split_line
from fairseq_mnmt.decoding.text.words import Recaser
from fairseq_mnmt.languages import Direction

# A word four times running, or a phrase three times.
_REPEATS = re.compile(r"(.{3,11}?)\1{3}|(.{12,100}?)\2{2}")

Chain = Sequence[str]  # a text, in each language of a route


class Rating(NamedTuple):
    confidence: float
    log_probability: float | None  # the mean of its pieces', if a network could score it


def rate(route: Route, lines: Sequence[Chain]) -> list[Rating]:
    """A line has the mean of its sentences' figures, weighted by their length."""
    columns = zip(*lines, strict=True)
    sides = [_sentences(route, index, texts) for index, texts in enumerate(columns)]
    by_line = [_chains(each) for each in zip(*sides, strict=True)]
    chains = list(dict.fromkeys(chain for own in by_line for chain in own))
    rated = dict(zip(chains, _rate_sentences(route, chains), strict=True))
    ratings = []
    for (source, *_, target), own in zip(lines, by_line, strict=True):
        if not own:  # One side has no words, so all that can be right is a copy.
            ratings.append(Rating(float(_bare(source) == _bare(target)), None))
            continue
        figures, scores = zip(*map(rated.__getitem__, own), strict=True)
        weights = [len(chain[0]) for chain in own]
        score = None if None in scores else fmean(scores, weights)
        ratings.append(Rating(fmean(figures, weights), score))
    return ratings


def _bare(text: str) -> str:
    """Its letters and digits, of which the latter may be of any script."""
    return "".join(str(int(x)) if x.isdecimal() else x for x in text if x.isalnum())


def _sentences(route: Route, index: int, lines: Sequence[str]) -> list[list[str]]:
    """In the route's nth language, as the model reads them: in plain case, and without markup."""
    hop = route.hops[max(index - 1, 0)]
    with route.decoder(hop) as decoder:
        code, segmenter = (hop.target, decoder.target) if index else (hop.source, decoder.source)
    recaser, found = Recaser(segmenter, code), []
    for line in lines:
        excerpts = split_line(line, find_literals(line, code), code)[1::2]
        sentences = [Sentence.of(x, Direction(code, code), recaser, None) for x in excerpts]
        hidden = [[i for i, x in enumerate(s.literals) if x.kind != Kind.NUMBER] for s in sentences]
        found.append([each.shown for each in map(Sentence.hiding, sentences, hidden) if each.shown])
    return found


def _chains(sides: Sequence[list[str]]) -> list[Chain]:
    """Where one side has more sentences, each joins the one at the same share of the line."""

    def bounds(sentences: list[str]) -> list[float]:
        total = sum(map(len, sentences))
        return [end / total for end in accumulate(map(len, sentences), initial=0)]

    fewest, grouped = min(sides, key=len), []
    if not fewest:
        return []
    for side in sides:
        own, cuts = bounds(side), [0]
        middles = [(start + end) / 2 for start, end in pairwise(own)]
        for left, share in zip(range(len(fewest) - 1, -1, -1), bounds(fewest)[1:], strict=True):
            cuts.append(min(max(bisect(middles, share), cuts[-1] + 1), len(side) - left))
        grouped.append([" ".join(side[start:end]) for start, end in pairwise(cuts)])
    return list(zip(*grouped, strict=True))


def _rate_sentences(route: Route, chains: Sequence[Chain]) -> list[Rating]:
    steps = [[chain[n : n + 2] for chain in chains] for n in range(len(route.hops))]
    forward = [_scores(route, hop, pairs) for hop, pairs in zip(route.hops, steps, strict=True)]
    backward = [
        _scores(route, hop.reverse, [pair[::-1] for pair in pairs])
        if hop.reverse in route.model.directions
        else scores
        for hop, pairs, scores in zip(route.hops, steps, forward, strict=True)
    ]
    ratings = []
    for (source, *_, target), ahead, back in zip(
        chains, zip(*forward, strict=True), zip(*backward, strict=True), strict=True
    ):
        figure = math.exp((sum(ahead) + sum(back)) / 4) * (not loops(target) or loops(source))
        ratings.append(Rating(figure, sum(ahead) if route.model.is_network else None))
    return ratings


def _scores(route: Route, hop: Direction, texts: Sequence[Chain]) -> list[float]:
    """The mean log-probability of each second text's pieces. Of a long pair, its start's."""
    with route.decoder(hop) as decoder:
        pairs = []
        for source, target in texts:
            rows = *decoder.source.encode([source]), *decoder.target.encode([target])
            share = min(MAX_PIECES / max(*map(len, rows), 1), 1)
            pairs.append(Pair(*(row[: math.ceil(share * len(row))] for row in rows)))
        return list(map(fmean, log_probabilities(decoder, pairs)))


def loops(text: str) -> bool:
    text = f"{text.casefold()} "
    starts = range(len(text) - 8)
    # The pattern is slow, and whatever it finds has nine characters that come twice.
    if len(text) < 1000 and len({text[start : start + 9] for start in starts}) == len(starts):
        return False
    return any(any(map(str.isalpha, run[0])) for run in _REPEATS.finditer(text))
