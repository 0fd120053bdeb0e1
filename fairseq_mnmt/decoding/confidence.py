"""How far to trust a finished translation, from 0 to 1, with no reference.

The figure is a guess at the sentence's chrF. Its constants were fitted on validation text.
"""

import math
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from fairseq_mnmt.decoding.route import Route, log_probabilities, loops
from fairseq_mnmt.decoding.search import MAX_PIECES, Pair
from fairseq_mnmt.decoding.text.literals import Kind, find_literals
from fairseq_mnmt.decoding.text.masking import Sentence
from fairseq_mnmt.decoding.text.sentences import split_line
from fairseq_mnmt.decoding.text.words import Recaser
from fairseq_mnmt.languages import Direction

# Each sign runs from 0 to 1. A sentence's merit is the geometric mean of those that the model has.
_WEIGHTS = {
    "probability": 2.6,  # of the output, by the character, so that short pieces are no advantage
    "sureness": 1.5,  # the mean probability of its pieces, which one rare word cannot sink
    "reverse": 0.7,  # the same for the source, given the output
    "spelling": 0.2,  # the output's probability by its language's letters alone
    "draft": 1.7,  # its chrF against the dictionary's translation
    "round trip": 0.3,  # the source's chrF against the dictionary's translation of it
}
_LEAST_SIGN, _LEAST_STEP, _POWER = 0.02, -30, 1.7
# With no merit at all, a text shares some letters with its reference, and more if both are long.
_BY_CHANCE, _HALF_CHANCE_AT = 0.38, 60
_IN_OTHER_LANGUAGE = 0.5  # what is left of the merit
_SHORTNESS, _REPETITION = 0.25, 0.25  # powers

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


def _rate_sentences(route: Route, chains: Sequence[Chain]) -> Iterator[Rating]:
    model, direction, outputs = route.model, route.direction, [chain[-1] for chain in chains]
    signs: dict[str, Sequence[float]] = {}
    scores: Sequence[float | None] = [None] * len(chains)
    if model.is_network:
        scores, signs["probability"], signs["sureness"] = _score(route, route.hops, chains)
        if model.directions.issuperset(back := [hop.reverse for hop in reversed(route.hops)]):
            *_, signs["reverse"] = _score(route, back, [chain[::-1] for chain in chains])
    if spelling := model.identifier.spelling(outputs, direction.target):
        signs["spelling"] = spelling
    if (dictionary := model.dictionary) and direction in dictionary.routes:
        if model.is_network:
            signs["draft"] = [_chrf(x[-1], dictionary.translate(x[0], direction)) for x in chains]
        returned = (dictionary.translate(text, direction.reverse) for text in outputs)
        signs["round trip"] = [_chrf(x, y[0]) for x, y in zip(returned, chains, strict=True)]
    in_language = model.identifier.probability(outputs, direction.target)
    for n, (source, *_, output) in enumerate(chains):
        logs = [math.log(max(column[n], _LEAST_SIGN)) for column in signs.values()]
        merit = math.exp(_POWER * fmean(logs, [_WEIGHTS[x] for x in signs])) if signs else 0
        language = output != source if in_language is None else float(in_language[n])
        merit *= _IN_OTHER_LANGUAGE + (1 - _IN_OTHER_LANGUAGE) * language
        yield Rating(_figure(merit, source, output), scores[n])


def _figure(merit: float, source: str, output: str) -> float:
    if loops(output) and not loops(source):
        merit = 0
    chance = _BY_CHANCE * _length(output) / (_length(output) + _HALF_CHANCE_AT)
    fullness = min(_length(output) / _length(source), 1) ** _SHORTNESS
    freshness = min(_variety(output) / _variety(source), 1) ** _REPETITION
    return (chance + (1 - chance) * min(merit, 1)) * fullness * freshness


def _score(route: Route, hops: Sequence[Direction], chains: Sequence[Chain]) -> list[list[float]]:
    """For each sentence: its mean log-probability, its probability by character, its sureness."""
    found = np.zeros((3, len(chains)))  # As logarithms, which add up over the hops.
    for n, hop in enumerate(hops if chains else ()):
        with route.decoder(hop) as decoder:
            pairs, lengths = [], []
            for source, target in (chain[n : n + 2] for chain in chains):
                rows = *decoder.source.encode([source]), *decoder.target.encode([target])
                share = min(MAX_PIECES / max(*map(len, rows), 1), 1)  # Of a long pair, its start.
                pairs.append(Pair(*(row[: math.ceil(share * len(row))] for row in rows)))
                lengths.append(share * _length(target))
            scored = log_probabilities(decoder, pairs)
        for own, row, length in zip(found.T, scored, lengths, strict=True):
            steps = np.fmax(row, _LEAST_STEP)  # A model that has diverged gives NaN.
            own += steps.mean(), steps.sum() / length, np.log(np.exp(steps).mean())
    # A second hop loses less than the first: what was hard is gone by then.
    return [found[0].tolist(), *np.exp(found[1:] / math.sqrt(len(hops))).tolist()]


def _length(text: str) -> int:
    """With its end. A wide character says more than a letter, and a combining mark less."""
    return cell_len(text) + 1


def _variety(text: str) -> float:
    """The share of its runs of four characters that are no repeats."""
    text = "".join(text.split())
    runs = [text[start : start + 4] for start in range(max(len(text) - 3, 1))]
    return len(set(runs)) / len(runs)


def _chrf(text: str, other: str) -> float:
    from sacrebleu.metrics import CHRF  # Here, so that translating need not wait for it.

    return CHRF().sentence_score(text, [other]).score / 100
