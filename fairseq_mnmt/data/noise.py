"""Finds the pairs that are copies, swapped, or no translations of each other.

Each test is a log-likelihood ratio, in nats, from what the pair's other lines say. Where they say
little, as of rare words or in a small corpus, the ratio is near 0 and the line stays.
"""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, islice

import numpy as np
import regex

from fairseq_mnmt.data.blocks import Spool, TextBlock, in_workers
from fairseq_mnmt.data.store import Bitext, IdColumn
from fairseq_mnmt.data.vocabulary import EOS
from fairseq_mnmt.data.word_alignment import IN_WORD, MOST_CELLS, Alignment, in_parts, numbered
from fairseq_mnmt.progress import progress

logger = logging.getLogger(__name__)

NOISE = ["", "copy", "swapped", "unrelated", "language"]
_COPY, _SWAPPED, _UNRELATED, FOREIGN, _IN_DOUBT = 1, 2, 3, 4, 5

_LEAST_LINES, _LINES_FOR_LANGUAGES = 200, 10_000
_MOST_WORDS = 40  # of a line, which are enough to tell
_BYTES_AT_ONCE = 2**22  # So much text is aligned by itself, whatever the number of workers.
_MOST_WORKERS = 8  # Each takes about 400 MB.
_SMOOTHING = 2.0  # Every word gets so many more links, to words at random.
_TRUST, _UNSEEN = 0.97, 0.3  # Of a word seen n times, TRUST * n / (n + UNSEEN) has a counterpart.
_LEAST_MEDIAN = 2.0  # Below this, alignment cannot tell good lines from bad ones.
_MOST_SWAPPED, _DOUBTS_TO_WARN = 0.2, 0.1  # of a pair's lines

# The first four letters of each word, and all else character by character.
_STEM = regex.compile(rf"(?V1)(?|({IN_WORD}{{1,4}}){IN_WORD}*+|(\S))")
_NO_LETTERS = regex.compile(r"\P{L}+")
_has_letter = regex.compile(r"\p{L}").search
_has_no_capital = regex.compile(r"(?:^|\s)[\p{Ll}\p{Lo}]").search  # in some word


def find_noise(spool: Spool, name: str, workers: int) -> np.ndarray:
    """For each line of a pair, an index into `NOISE`."""
    if spool.lines < _LEAST_LINES:
        return np.zeros(spool.lines, np.uint8)
    judge, found = partial(_judge, _language_odds(spool)), []
    with (
        in_workers(judge, min(workers, _MOST_WORKERS)) as judged,
        progress(f"{name}: aligning", spool.lines) as advance,
    ):
        for _, own in judged(_large_blocks(spool)):
            found.append(own)
            advance(len(own))
    verdicts = np.concatenate(found)
    if (share := np.mean(verdicts == _SWAPPED)) > _MOST_SWAPPED:
        verdicts[verdicts == _SWAPPED] = 0  # It may as well be the other lines that are.
        logger.warning(
            f"warning: {share:.0%} of {name} has its sides the other way round than the rest. "
            "Both are kept, so check the file names or the order of the columns."
        )
    if np.mean(verdicts == _IN_DOUBT) > _DOUBTS_TO_WARN:
        logger.warning(
            f"warning: the words of {name} align too poorly to tell which lines are translations, "
            "so they are kept. Check that the two sides have not slipped against each other."
        )
    return np.where(verdicts == _IN_DOUBT, 0, verdicts)


def _large_blocks(spool: Spool) -> Iterator[TextBlock]:
    blocks, count = spool.blocks(), math.ceil(sum(spool.block_sizes) / _BYTES_AT_ONCE)
    for sizes in filter(len, np.array_split(spool.block_sizes, count)):
        yield TextBlock(spool.languages, "\n".join(x.text for x in islice(blocks, len(sizes))))


def _stems(line: str) -> list[str]:
    return _STEM.findall(line.lower())[:_MOST_WORDS]


def _language_odds(spool: Spool) -> dict[str, float]:
    """How much likelier each stem is on the first side, by lines from all over the pair."""
    step = math.ceil(spool.lines / _LINES_FOR_LANGUAGES)
    first, second = (
        Counter(chain.from_iterable(map(_stems, spool.column(code, step))))
        for code in spool.languages
    )
    # One use says nothing, since it may be that of the line in question.
    odds = {x: math.log(max(first[x], 1) / max(second[x], 1)) for x in first | second}
    return {stem: x for stem, x in odds.items() if x and _has_letter(stem)}


def _judge(odds: Mapping[str, float], block: TextBlock) -> np.ndarray:
    texts, sides, words, leanings = block.columns(), [], [], []
    for lines in texts:
        column, stems = numbered(map(_stems, lines))
        sides.append(column)
        words.append(_sums(column, [bool(_has_letter(x)) for x in stems]))
        leanings.append(_sums(column, [odds.get(x, 0) for x in stems]))
    bitext, (first, second) = Bitext(*sides), leanings
    evidence = np.concatenate([_evidence(bitext, part) for part in in_parts(bitext, MOST_CELLS)])

    # Short lines need more against them: titles and word lists are often translated freely.
    is_unrelated = evidence < -1 - 6 / np.minimum(*words).clip(0.5)
    verdicts = is_unrelated * (_UNRELATED if np.median(evidence) > _LEAST_MEDIAN else _IN_DOUBT)
    total = words[0] + words[1]
    is_swapped = (total > 3) & (second - first > 4 + 0.3 * total)
    verdicts[is_swapped & (first < 1) & (second > -1)] = _SWAPPED
    # Names, codes and the words that both languages have are rightly the same on both sides.
    for line in np.flatnonzero((words[0] == words[1]) & (abs(first - second) < 1e-3)).tolist():
        one, other = (lines[line] for lines in texts)
        if _NO_LETTERS.sub("", one.lower()) == _NO_LETTERS.sub("", other.lower()):
            is_prose = words[0][line] > 1 and _has_no_capital(one) is not None
            verdicts[line] = _COPY * (is_prose and abs(first[line]) > 1 + 0.5 * words[0][line])
    return verdicts.astype(np.uint8)


def _sums(column: IdColumn, values: list[float]) -> np.ndarray:
    """For each line, the sum of its ids' values."""
    totals = np.append(0, np.take(values, column.ids).cumsum())
    return totals[column.ends] - totals[column.starts]


def _evidence(bitext: Bitext, lines: np.ndarray) -> np.ndarray:
    """For each line, how much likelier its words are given its other side than by themselves."""
    aligned, total = Alignment(bitext, lines), np.zeros(len(lines))
    line_of = [np.arange(len(lines)).repeat(side.lengths(lines)) for side in bitext]
    # A line's own counts are taken out, or its rare words would always explain each other.
    is_new = np.diff(line_of[0][aligned.tokens[0]], prepend=-1) != 0
    is_new[aligned.starts] = True
    in_line = np.cumsum(is_new) - 1  # Numbers each pair of words in each line.

    def elsewhere(side: int, weights: np.ndarray | None = None) -> np.ndarray:
        """For each token, the sum over its word's tokens in other lines."""
        ids = aligned.ids[side]
        own = np.unique(line_of[side] << 32 | ids, return_inverse=True)[1]
        return np.bincount(ids, weights)[ids] - np.bincount(own, weights)[own]

    for side, other in ((0, 1), (1, 0)):
        given, explained = aligned.tokens[side], aligned.tokens[other]
        shares, seen = aligned.shares(side, smoothing=1), elsewhere(other)
        links = aligned.counts(shares).repeat(aligned.sizes) - np.bincount(in_line, shares)[in_line]
        weights = aligned.prior / (elsewhere(side, np.bincount(given, shares)) + _SMOOTHING)[given]
        ratios = np.bincount(explained, weights * links.clip(0)) * len(seen) / (seen + 0.5)
        ratios += _SMOOTHING * np.bincount(explained, weights)
        ratios /= np.bincount(explained, aligned.prior)
        trust = _TRUST * seen / (seen + _UNSEEN) * (aligned.ids[other] != EOS)
        total += np.bincount(line_of[other], np.log1p(trust * (ratios - 1))) / 2
    return total
