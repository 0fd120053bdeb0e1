"""A line's sentences, and what stands between them."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import regex
import sentencex

from fairseq_mnmt.decoding.text.literals import Kind, Literal, between
from fairseq_mnmt.decoding.text.numbers import is_ordinal_dot
from fairseq_mnmt.decoding.text.words import Span, decoded, has_letter, is_only_words
from fairseq_mnmt.languages import standard_code, usual_variety

# In characters, where a literal counts as one. This bounds all that costs a sentence's square.
MAX_SENTENCE = 1000
_LONGEST_ASIDE = 300
# sentencex takes time by the square of a text's length, so it gets one window at a time.
_WINDOW, _CONTEXT = 2000, 100
_WIDE_SPACE = regex.compile(r"[^\S\x00-\x7f]")  # sentencex panics on one in "A .".

_SCRIPTS_WITHOUT_SPACES = {"Hans", "Hant", "Hani", "Jpan"}
_BLOCK_TAGS = regex.compile(
    "br|hr|p|div|h[1-6]|[uod]l|li|d[td]|table|t[rdh]|blockquote|pre|section|title|body|html"
)
_BULLETS = r"(?:[-*+•◦▪–—>#]++[^\S\n]++)*+"
# What no sentence reaches over is a tab or a line end.
_BLOCK = regex.compile(rf"\s*+{_BULLETS}([^\t-\r\x1c-\x1e\x85\u2028\u2029]*)")

# In a masked text, these stand for a tag, quote or bracket, for its rest, and for a word's rest.
_CLOSER, _OPENER, _MORE_TAG, _MORE_WORD = "\x01\x02\x03\x04"
_UNMASKED = str.maketrans(_CLOSER + _OPENER + _MORE_TAG + _MORE_WORD, "   x")
_CLOSERS = regex.compile(rf"(?:\s*+{_CLOSER}{_MORE_TAG}*+)*+")
_LONGEST = regex.compile(
    rf"""(?sx) (?> (?:\d{{1,4}}|.) [{_MORE_TAG}{_MORE_WORD}]*+ \p{{M}}{{0,8}} (?:p\.m)? \.? )
    {{0,{MAX_SENTENCE}}}+"""
)
_LAST_PAUSE, _LAST_SPACE = regex.compile(r"(?r)[,;:] |[，、；]"), regex.compile(r"(?r)[ \u200b་]")

_OPENED_BY = {
    **dict(zip(")]）】」』\"'«‹›", "([（【「『\"'»›‹", strict=True)),
    **{"”": "“„”", "“": "„", "’": "‘‚", "‘": "‚", "»": "«"},
}
_OPENERS = "".join(_OPENED_BY.values())
_QUOTE_OR_BRACKET = regex.compile(
    rf"(?<=\w)['’]\w(*SKIP)(*FAIL)|[{regex.escape(_OPENERS + ''.join(_OPENED_BY))}]"
)
_CAN_OPEN = regex.compile(r"(?<!\w)|[^\"'”]").match
_ENDS_SPEECH = regex.compile(r"(?<=[\p{Sentence_Terminal}…,།]\W{0,3})|.\p{Sentence_Terminal}").match
_GOES_ON = regex.compile(r"\s*+[\p{Ll},;:.!?と]").match
# Khmer and Tibetan, which sentencex does not cut. ។ល។ means "and so on".
_OTHER_END = regex.compile(r"។ល។(*SKIP)(*FAIL)|[។៕]++|[།༎](?: ?[།༎])*+")
# sentencex has no list of these for most languages, and lacks some in English.
_TITLE = regex.compile(r"(?<=(?<![\w.])(?:M|Mrs?|Ms|Dr|Prof|vs)\.)")
_INITIAL = regex.compile(r"\s*+\p{Lu}\.")
_SENTENCE_MARK = regex.compile(r"[\p{Sentence_Terminal}\p{Pe}\p{Pf}…\"]")
_SPACING = regex.compile(r"(\p{P}{0,9}(?=[ \u3000])|[\p{Pe}\p{Pf}]{0,9})([ \u3000]*+)(\p{P}{0,9})")


class Excerpt(NamedTuple):
    """A stretch of a line, as it was written."""

    text: str
    literals: list[Literal]


def split_line(line: str, literals: list[Literal], language: str) -> list[Excerpt]:
    """Gaps and sentences in turn, from a gap to a gap. What has no words is part of a gap."""
    if not literals and len(line) <= MAX_SENTENCE and is_only_words(line):
        return [Excerpt("", []), Excerpt(line, []), Excerpt("", [])]
    masked, spans, marks = _masked(line, literals), [], []
    for block in (each for each in _BLOCK.finditer(masked) if each[1]):
        found, loose = _sentence_spans(block[1], language)
        spans += [(start + block.start(1), end + block.start(1)) for start, end in found]
        marks += [each.moved(block.start(1)) for each in loose]
    literals = sorted(literals + marks, key=lambda each: each.start)
    starts = [each.start for each in literals]

    def excerpt(start: int, end: int) -> Excerpt:
        inside = literals[bisect_left(starts, start) : bisect_left(starts, end)]
        return Excerpt(line[start:end], [each.moved(-start) for each in inside])

    excerpts, copied_from = [], 0
    for start, end in spans:
        if any(map(has_letter, between(*(sentence := excerpt(start, end))))):
            excerpts += [excerpt(copied_from, start), sentence]
            copied_from = end
    return [*excerpts, excerpt(copied_from, len(line))]


def join_line(gaps: Sequence[str], sentences: Sequence[str], language: str) -> str:
    """With the sentences spaced as the language's script is."""
    parts = [gaps[0]]
    for number, (text, gap) in enumerate(zip(sentences, gaps[1:], strict=True), 1):
        if number < len(sentences) and (found := _SPACING.fullmatch(gap)):
            is_tight = not spaces_sentences(language) and _SENTENCE_MARK.match(text[-1:])
            gap = found[1] + ("" if is_tight else found[2].replace("\u3000", " ") or " ") + found[3]
        parts += [text, gap]
    return "".join(parts)


@cache
def spaces_sentences(language: str) -> bool:
    return usual_variety(language).script not in _SCRIPTS_WITHOUT_SPACES


def sentence_ends(text: str, language: str) -> list[int]:
    """Where each sentence but the last ends, before any spaces."""
    return _ends(text, list(_pairs(text)), standard_code(language))


def _sentence_spans(text: str, language: str) -> tuple[list[Span], list[Literal]]:
    """Also the quotes and brackets that no model gets: those round one sentence or over several."""
    pairs = list(_pairs(text))
    bounds = [0, *_ends(text, pairs, standard_code(language)), len(text)]
    bare = _with_masks(text, pairs).translate(_UNMASKED) if pairs else text
    words = [_stripped(bare, *span) for span in pairwise(bounds)]
    loose, marks = [], []
    for first, last in pairs:
        number = bisect_right(bounds, first) - 1
        if last >= bounds[number + 1] or (first < words[number][0] and last >= words[number][1]):
            loose.append((first, last))
            marks += [
                Literal(kind, at, at + 1, text[at])
                for kind, at in ((Kind.OPENER, first), (Kind.CLOSER, last))
            ]
    text = _with_masks(text, loose, "  ")
    return [_stripped(text, *span) for span in pairwise(bounds)], marks


def _stripped(text: str, start: int, end: int) -> Span:
    rest = text[start:end].lstrip()
    return end - len(rest), end - len(rest) + len(rest.rstrip())


def _pairs(text: str) -> Iterator[Span]:
    """Where each quote or bracket opens, and where it closes."""
    waiting = defaultdict[str, list[int]](list)
    for found in _QUOTE_OR_BRACKET.finditer(text):
        mark, position = found[0], found.start()
        opener = next((each for each in _OPENED_BY.get(mark, "") if waiting[each]), None)
        if opener and not (mark in "'’" and text[position + 1 : position + 2].isalnum()):
            yield waiting[opener].pop(), position
        elif mark in _OPENERS and _CAN_OPEN(text, position):
            waiting[mark].append(position)


def _ends(text: str, pairs: Sequence[Span], language: str) -> list[int]:
    # Nothing is cut inside a title or a short aside, which has no final stop of its own.
    is_aside = bytearray(len(text) + 1)
    for first, last in pairs:
        if last - first < _LONGEST_ASIDE and not _ENDS_SPEECH(text, last):
            is_aside[first : last + 1] = b"\1" * (last + 1 - first)
    masked = _with_masks(text, pairs)
    bare, ends = masked.translate(_UNMASKED), [0]
    for end in sorted({*_proposed(bare, language), *(x.end() for x in _OTHER_END.finditer(bare))}):
        closers = _CLOSERS.match(masked, end)
        cut = closers.end() if closers else end
        if not (
            is_aside[end]
            or (bare[end - 1].isascii() and not bare[end : end + 1].isspace())
            or (cut > end and text[cut - 1] in _OPENED_BY and _GOES_ON(text, cut))
            or is_ordinal_dot(bare, end - 1, language)
            or _TITLE.match(bare, end)
            or _INITIAL.fullmatch(bare, ends[-1], end)
        ):
            ends += [*_pauses(text, ends[-1], cut), cut]
    return [end for end in [*ends, *_pauses(text, ends[-1], len(text))] if 0 < end < len(text)]


def _proposed(text: str, language: str) -> Iterator[int]:
    for start in range(0, len(text), _WINDOW):
        offset = max(start - _CONTEXT, 0)
        window = _WIDE_SPACE.sub(" ", text[offset : start + _WINDOW + _CONTEXT])
        for found in sentencex.get_sentence_boundaries(language, window)[:-1]:
            end = offset + found["start_index"] + len(found["text"].rstrip())
            if start < end <= start + _WINDOW:
                yield end


def _pauses(text: str, start: int, end: int) -> Iterator[int]:
    """Where a sentence that is too long is cut: at a comma or else a space, if it has any."""
    while end - start > MAX_SENTENCE and (found := _LONGEST.match(text, start, end)):
        if found.end() == end:
            return
        half = (start + found.end()) // 2, found.end()
        found = _LAST_PAUSE.search(text, *half) or _LAST_SPACE.search(text, *half) or found
        yield (start := found.end())


def _with_masks(text: str, pairs: Sequence[Span], masks: str = _OPENER + _CLOSER) -> str:
    if not pairs:
        return text
    characters = list(text)
    for first, last in pairs:
        characters[first], characters[last] = masks[0], masks[1]
    return "".join(characters)


def _masked(line: str, literals: Sequence[Literal]) -> str:
    """The same length of text, in which no literal can end a sentence by mistake."""

    def mask(literal: Literal) -> str:
        text, length = literal.text, len(literal.text)
        if literal.kind == Kind.NUMBER:  # The splitter needs to see "No. 5" and "5 p.m. Then".
            if length <= 5 and text.removesuffix(".").isdecimal() and not text[4:].isdecimal():
                return text
            ending = f"{_MORE_TAG}p.m." if text.endswith(".m.") and length > 5 else ""
            return "0".ljust(length - len(ending), _MORE_WORD) + ending
        if _BLOCK_TAGS.fullmatch(literal.tag_name):
            return "\n" * length
        if literal.is_escape or decoded(text).isspace():
            is_break = literal.is_escape and not line[literal.end : literal.end + 1].islower()
            return ("\n" if is_break else " ") * length
        is_footnote = text[0] == "[" and text[1:-1].isdecimal()
        if literal.kind == Kind.TAG or is_footnote:
            return (_CLOSER if literal.closes or is_footnote else _OPENER).ljust(length, _MORE_TAG)
        return "X".ljust(length, _MORE_WORD)

    masks = [*map(mask, literals), ""]
    return "".join(map(str.__add__, between(line, literals), masks))
