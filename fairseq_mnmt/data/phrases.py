"""The best translation of each word and short phrase of a pair, from its word alignment."""

from collections import Counter
from collections.abc import Callable, Collection
from functools import cache
from itertools import chain, groupby
from operator import itemgetter

import numpy as np
import regex

from fairseq_mnmt.data.store import Bitext, IdColumn, Store
from fairseq_mnmt.data.vocabulary import EOS, SPACE_MARK, UNK, Segmenter
from fairseq_mnmt.data.word_alignment import (
    UNSPACED,
    WORD,
    Alignment,
    Links,
    in_parts,
    main_links,
    numbered,
    sample_lines,
)
from fairseq_mnmt.languages import Direction

STEM = 5  # Words are aligned by so many of their first characters, so that their forms add up.
_CELLS_IN_ALL, _CELLS_AT_ONCE = 2**26, 2**23  # of pieces, and of words: the time, and the memory
_MOST_WORDS, _LONGEST_PIECE = 256, 8  # of a line, and in characters
_WEAK_LINK, _FIRM_LINK = 0.05, 0.2  # between two tokens
_LEAST_COUNT = 0.25  # of the links between a word and its translation
# A word that is so common and so seldom linked has no translation, as articles often have none.
_COMMON, _SELDOM = 20, 0.13
_SOURCE_WORDS, _TARGET_WORDS, _PHRASE_SHARE = 4, 6, 0.15
_CANDIDATES, _RIVAL_SHARE = 8, 0.1  # of a word's translations, and of the commonest one's links
_COST = 0.2  # of writing a run of characters, where one that is right gains 1
_MARK_SHARE = 0.4  # A mark is replaced by another that stands in its place this often.
_HASH_FACTOR, _OTHER_FACTOR = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)

is_word = regex.compile(r"(?!\p{N})\P{L}*\p{L}").match
_is_mark = regex.compile(r"\p{Terminal_Punctuation}+").fullmatch
_has_unspaced = regex.compile(UNSPACED).search
_BETWEEN_UNSPACED = regex.compile(rf"(?<={UNSPACED}) (?={UNSPACED})")


def folded(word: str) -> str:
    """The form in which two words are the same."""
    return word.replace("İ", "i").lower().replace("’", "'")


def learn_phrases(store: Store, pair: Direction) -> list[dict[str, str]]:
    """For the pair and its reverse. Both sides of an entry have their usual case."""
    bitext = store.bitext("train", pair)
    assert bitext
    lines = sample_lines(bitext, _CELLS_IN_ALL, seed=1)
    sides = [
        _SideOfPair(x, lines, store.vocabulary.of(y)) for x, y in zip(bitext, pair, strict=True)
    ]
    stems, found, done = Bitext(*(side.stems for side in sides)), [], np.zeros(2, int)
    for part in in_parts(stems, _CELLS_AT_ONCE):
        aligned = Alignment(stems, part)
        agreed = np.sqrt(aligned.shares(0, smoothing=1) * aligned.shares(1, smoothing=1))
        kept = (agreed > _WEAK_LINK) & ~aligned.is_unaligned.repeat(aligned.sizes)
        source, target = (tokens[kept] for tokens in aligned.tokens)
        found.append((source + done[0], target + done[1], agreed[kept]))
        done += list(map(len, aligned.ids))
        del aligned
    if not found:
        return [{}, {}]
    links = Links(*map(np.concatenate, zip(*found, strict=True)))  # of tokens
    ways = (sides[0], sides[1], links), (sides[1], sides[0], links.reverse)
    return [_words(*way) | _phrases(*way) for way in ways]


class _SideOfPair:
    """The words of some lines, end to end, with EOS after each line."""

    def __init__(self, column: IdColumn, lines: np.ndarray, segmenter: Segmenter) -> None:
        texts = (segmenter.decode(column[line]) for line in lines)
        pieces = {x.lstrip(SPACE_MARK) for x in segmenter.pieces if _has_unspaced(x)}
        rows = [_split(text, pieces)[:_MOST_WORDS] for text in texts]
        fold = cache(folded)
        words, names = numbered(map(fold, row) for row in rows)
        self.stems = numbered([fold(word)[:STEM] for word in row] for row in rows)[0]
        self.ids = np.insert(words.ids, words.ends, EOS)
        self.counts = np.bincount(self.ids, minlength=len(names))
        self.is_word = np.array([bool(is_word(x)) for x in names]) & (np.arange(len(names)) > UNK)
        # A capital says nothing about a word that starts a line.
        spellings = Counter(chain.from_iterable(row[1:] for row in rows)).most_common()
        usual = {fold(word): word for word, _ in reversed(spellings)}
        self.names = [usual.get(name, name) for name in names]

    def uses(self, word: str) -> int:
        return self.counts[self.names.index(word)] if word in self.names else 0

    def runs(self, longest: int) -> np.ndarray:
        """(lengths less 1, starts): a hash of each run of words, or 0 if it has more than words."""
        ids = np.pad(self.ids * self.is_word[self.ids], (0, longest)).astype(np.uint64)
        runs = [ids[:-longest]]
        for last in (ids[n : n - longest] for n in range(1, longest)):
            runs.append((runs[-1] * _HASH_FACTOR + last) * ((runs[-1] > 0) & (last > 0)))
        return np.array(runs)

    def text(self, start: int, length: int) -> str:
        words = map(self.names.__getitem__, self.ids[start : start + length].tolist())
        return _BETWEEN_UNSPACED.sub("", " ".join(words))


def _split(text: str, pieces: Collection[str]) -> list[str]:
    """In a script without spaces the vocabulary's pieces, longest first, stand in for words."""
    words, start = WORD.findall(text), 0
    while pieces and start < len(words):
        longest = _LONGEST_PIECE if _has_unspaced(words[start]) else 1
        ends = range(min(start + longest, len(words)), start + 1, -1)
        if end := next((end for end in ends if "".join(words[start:end]) in pieces), 0):
            words[start:end] = ["".join(words[start:end])]
        start += 1
    return words


def _words(source: _SideOfPair, target: _SideOfPair, links: Links) -> dict[str, str]:
    ours, theirs = source.ids[links.source], target.ids[links.target]
    alike = source.is_word[ours] == target.is_word[theirs]
    found = main_links([Links(ours[alike], theirs[alike], links.counts[alike])], _CANDIDATES)
    linked, entries = np.bincount(ours[alike], links.counts[alike], len(source.names)), {}
    runs_in = cache(_runs_in)
    for word, group in groupby(zip(*(x.tolist() for x in found), strict=True), itemgetter(0)):
        counts = {target.names[other]: count for _, other, count in group}
        old, uses, (new, count) = (
            source.names[word],
            source.counts[word],
            next(iter(counts.items())),
        )
        if not source.is_word[word]:
            if uses >= _COMMON and count >= _MARK_SHARE * uses and _is_mark(old + new):
                entries[old] = new
        elif count >= _LEAST_COUNT:
            entries[old] = _central(counts, runs_in)
    is_silent = source.is_word & (source.counts >= _COMMON) & (linked < _SELDOM * source.counts)
    entries |= {source.names[word]: "" for word in np.flatnonzero(is_silent)}
    return entries | {x: "" for x in "¿¡" if target.uses(x) < _SELDOM * source.uses(x)}


def _central(counts: dict[str, float], runs_in: Callable[[str], frozenset[str]]) -> str:
    """The translation that is likely to have most in common with the right one.

    Where a word's links are spread over the forms of one translation, they add up. The commonest
    alone is often a short word that goes with all of them.
    """
    total, least = sum(counts.values()), _RIVAL_SHARE * max(counts.values())
    rivals = {word: count / total for word, count in counts.items() if count >= least}
    if max(rivals.values()) > 0.5:  # A longer word must not win by its length alone.
        return next(iter(rivals))
    runs = [(runs_in(word), share) for word, share in rivals.items()]
    gains = [sum(x * len(own & other) for other, x in runs) - _COST * len(own) for own, _ in runs]
    return list(rivals)[gains.index(max(gains))]


def _runs_in(word: str) -> frozenset[str]:
    """Of up to six characters, as chrF counts them."""
    word = f" {word} "
    return frozenset([word[i : i + n] for n in range(1, 7) for i in range(len(word) - n + 1)])


def _phrases(source: _SideOfPair, target: _SideOfPair, links: Links) -> dict[str, str]:
    """Runs of words that are linked to each other and to nothing else (Koehn et al. 2003)."""
    ours, theirs = (tokens[links.counts > _FIRM_LINK] for tokens in links[:2])
    size = len(source.ids) + _SOURCE_WORDS
    first, last = np.full(size, len(target.ids)), np.full(size, -1)
    np.minimum.at(first, ours, theirs)
    np.maximum.at(last, ours, theirs)
    # How many links lie before each token.
    before, their_before = (
        np.bincount(x + 1, minlength=n).cumsum()
        for x, n in ((ours, size), (theirs, len(target.ids)))
    )
    their_runs, entries = target.runs(_TARGET_WORDS), {}
    for length, runs in enumerate(source.runs(_SOURCE_WORDS), start=1):
        _, kinds, uses = np.unique(runs, return_inverse=True, return_counts=True)
        at = np.flatnonzero((runs > 0) & (last >= first)[: len(runs)])
        at = at[last[at] - first[at] < _TARGET_WORDS]
        theirs_inside = their_before[last[at] + 1] - their_before[first[at]]
        others = their_runs[last[at] - first[at], first[at]]
        fits = (before[at + length] - before[at] == theirs_inside) & (others > 0)
        pairs = runs[at[fits]] + others[fits] * _OTHER_FACTOR
        _, examples, counts = np.unique(pairs, return_index=True, return_counts=True)
        order = np.argsort(-counts, kind="stable")
        at, counts = at[fits][examples[order]], counts[order]
        best = np.unique(kinds[at], return_index=True)[1]
        for start in at[best[counts[best] >= np.maximum(2, _PHRASE_SHARE * uses[kinds[at[best]]])]]:
            if length + (width := last[start] - first[start] + 1) > 2:
                entries[source.text(start, length)] = target.text(first[start], width)
        first, last = np.minimum(first[:-1], first[1:]), np.maximum(last[:-1], last[1:])
    return entries
