"""A sentence's final text: the literals that the model did not place go in by word alignment."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex

from fairseq_mnmt.decoding.text.alignment import Tokenized
from fairseq_mnmt.decoding.text.literals import Kind, Literal, structure, tag_pairs
from fairseq_mnmt.decoding.text.masking import Draft, Sentence, is_faithful, words_around
from fairseq_mnmt.decoding.text.words import (
    has_letter,
    in_capitals,
    is_in_spaced_word,
    is_stop,
    is_unspaced,
)

_OWN_SHARE = 0.5  # A word belongs to a span of the source if this much of it comes from there.
_DECAY = 0.7

_LEADS_A_WORD = regex.compile(r"[\p{Ps}\p{Pi}'’¿¡/-]")
_IS_HARMLESS = regex.compile(r"[&_~]?(?:[\p{L}\p{M}]|&#?\w+;|\\u\w{4})+|[,;!?.]").fullmatch


class Word(NamedTuple):
    gap: str  # the spaces before it
    text: str
    literal: Literal | None = None


class Insertion(NamedTuple):
    """A hidden literal's place."""

    cut: int  # how many of the translation's words go before it
    literal: int  # its index among the sentence's


def _put_terms(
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


def _insertions(sentence: Sentence, words: Sequence[Word], links: np.ndarray) -> list[Insertion]:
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
    return [Insertion(cuts[n], indices[n]) for n in order]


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


def tokenized(draft: Draft) -> Tokenized:
    wholes = [(each.start, each.end) for each in draft.placed.values()]
    return Tokenized(draft.text, words_around(draft.text, wholes))


def assemble(sentence: Sentence, draft: Draft, links: np.ndarray | None, language: str) -> str:
    """`links` aligns the draft's words with the sentence's, if anything is still to be placed."""
    words, insertions = _words(draft), []
    if links is not None:
        words, links = _put_terms(sentence, sorted(draft.wrong), words, links)
        insertions = _insertions(sentence, words, links)
    if sentence.is_in_capitals:
        words = [x if x.literal else x._replace(text=in_capitals(x.text, language)) for x in words]
    words = [x if x.literal else x._replace(text=x.text.translate(sentence.escapes)) for x in words]
    if sentence.accelerator:
        words = _with_accelerator(words, *sentence.accelerator)
    words = _with_hidden(sentence, words, insertions)
    text = "".join(word.gap + word.text for word in words).strip()
    if is_faithful(text, [word.literal for word in words if word.literal]):
        return text
    # The model's marks have run together with a literal, or into a new one.
    return " ".join(word.text for word in words if word.literal or _IS_HARMLESS(word.text))


def _words(draft: Draft) -> list[Word]:
    literals = {each.start: each for each in draft.placed.values()}
    words, position = [], 0
    for start, end in tokenized(draft).words:
        words.append(Word(draft.text[position:start], draft.text[start:end], literals.get(start)))
        position = end
    return words


def _with_accelerator(words: list[Word], mark: str, key: str) -> list[Word]:
    """On a word that starts with the same key, or else the first. Chinese puts it after: "(&O)"."""
    free = [n for n, word in enumerate(words) if not word.literal and word.text[0].isalpha()]
    typed = [n for n in free if not is_unspaced(words[n].text)]
    if not typed:
        end, text = free[-1] + 1 if free else len(words), f"({mark}{key.upper()})"
        return [*words[:end], Word("", text, Literal(Kind.PLACEHOLDER, 0, 0, text)), *words[end:]]
    chosen = next((n for n in typed if words[n].text[0].lower() == key.lower()), typed[0])
    return [x._replace(text=mark + x.text) if n == chosen else x for n, x in enumerate(words)]


def _with_hidden(
    sentence: Sentence, words: Sequence[Word], insertions: Sequence[Insertion]
) -> list[Word]:
    is_last = insertions and insertions[-1].cut == len(words) > 1
    if is_last and words[-1].text == "." and not is_stop(sentence.shown[-1]):
        words = words[:-1]  # The model has ended a sentence that goes on with a literal.
        insertions = [each._replace(cut=min(each.cut, len(words))) for each in insertions]
    result: list[Word] = []
    waiting = list(reversed(insertions))
    for cut, word in enumerate([*words, Word("", "")]):
        previous = None
        while waiting and waiting[-1].cut == cut:
            index = waiting.pop().literal
            literal, (is_tight, _) = sentence.literals[index], sentence.is_tight(index)
            left = result[-1].text if result else ""
            if previous is not None:
                gap = "" if _touch(sentence, previous, index) else " "
            elif literal.closes or (is_tight and not literal.opens):
                gap = ""
            else:
                gap = word.gap or " " * _needs_space_after(left)
            result.append(Word(gap, sentence.with_brackets(index).text, literal))
            previous = index
        if previous is not None:
            word = word._replace(gap=_gap_after(sentence, previous, word))
        result.append(word)
    return result


def _touch(sentence: Sentence, first: int, second: int) -> bool:
    """Whether no space goes between two hidden literals that come out side by side."""
    one, other = sentence.with_brackets(first), sentence.with_brackets(second)
    if second == first + 1 and not sentence.text[one.end : other.start].strip():
        return one.end == other.start
    return one.opens or other.closes


def _needs_space_after(text: str) -> bool:
    return bool(text) and not is_unspaced(text[-1]) and not _LEADS_A_WORD.match(text[-1])


def _gap_after(sentence: Sentence, index: int, word: Word) -> str:
    literal, (_, is_tight) = sentence.literals[index], sentence.is_tight(index)
    if literal.opens or (is_tight and not literal.closes):
        return ""
    ends_at_a_space = literal.kind in (Kind.ADDRESS, Kind.IDENTIFIER) and word.text[:1].isalpha()
    is_word = is_in_spaced_word(word.text) or (word.literal and not literal.closes)
    return word.gap or " " * bool(ends_at_a_space or is_word)
