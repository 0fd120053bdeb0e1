"""A model's output, checked against the literals that it should have."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from fairseq_mnmt.decoding.text.literals import Kind, Literal, between, find_literals, structure
from fairseq_mnmt.decoding.text.numbers import MYRIADS, mended
from fairseq_mnmt.decoding.text.words import is_in_spaced_word

_IN_MYRIADS = regex.compile(f"\\d[{MYRIADS}]")
# A translation may rightly have these where its source had words: "2" for "two", "-in" in German.
_MAY_BE_NEW = (Kind.NUMBER, Kind.IDENTIFIER)
_FOUND_BY_CONTEXT = (Kind.TERM, Kind.UNREAD, Kind.OPENER, Kind.CLOSER)
_TWO_LETTERS = regex.compile(r"\p{Latin}{2}")


class Draft(NamedTuple):
    text: str  # without the literals that the model made up
    placed: dict[int, Literal]  # by their index in the source, in their order here
    wrong: set[int]  # those that are missing, repeated, out of order or run into a word


def check(
    output: str, expected: Sequence[Literal], language: str, hidden: frozenset[int] = frozenset()
) -> Draft:
    """Find the literals that the model saw, and mend any that it only misspelt."""
    waiting = {index: each for index, each in enumerate(expected) if index not in hidden}
    found = _found(output, [each for each in waiting.values() if each.kind == Kind.TERM], language)
    owners = _owners(found, waiting)
    keys = {each.key for each in expected}

    text, *stretches = between(output, found)
    placed = {}
    for position, (literal, stretch) in enumerate(zip(found, stretches, strict=True)):
        index = owners.get(position)
        right = None if index is None else expected[index].text
        if right and literal.kind == Kind.NUMBER:
            right = mended(literal.text, right, output[literal.end :], language)
        if index is not None and right:
            placed[index] = Literal(literal.kind, len(text), len(text + right), right)
            text += right + stretch
        elif literal.kind in _MAY_BE_NEW and literal.key not in keys:
            text += literal.text + stretch
        else:
            text += stretch.lstrip() if text.endswith(" ") or not text else stretch

    wrong = waiting.keys() - placed.keys()
    converted = [i for i in sorted(wrong - {*owners.values()}) if expected[i].kind == Kind.NUMBER]
    wrong -= set(converted[: len(_IN_MYRIADS.findall(output))])
    wrong |= {i for i, x in placed.items() if _runs_on(text, x)}
    if structure(placed.values()) != structure(waiting[index] for index in sorted(placed)):
        wrong |= {i for i, x in placed.items() if x.kind == Kind.TAG or x.is_filled_in_turn}
    return Draft(text, placed, wrong)


def _runs_on(text: str, literal: Literal) -> bool:
    """A model can take the last letter of `%s` for the start of a word, and write "%sample"."""
    return literal.kind == Kind.PLACEHOLDER and bool(_TWO_LETTERS.match(text, literal.end - 1))


def _found(output: str, terms: Sequence[Literal], language: str) -> list[Literal]:
    """The output's literals, and as many copies of each term as are wanted."""
    taken: list[Literal] = []
    for term in sorted(terms, key=lambda each: -len(each.text)):
        copies = (each for each in _copies(term.text, output) if not _overlaps(each, taken))
        taken += [copy] if (copy := next(copies, None)) else []
    others = [each for each in find_literals(output, language) if not _overlaps(each, taken)]
    return sorted(taken + others, key=lambda each: each.start)


def _copies(term: str, output: str) -> Iterator[Literal]:
    """In any case, but only as whole words."""
    for found in _in_any_case(term).finditer(output, overlapped=True):
        start, end = found.span()
        if not _is_inside_a_word(output, start) and not _is_inside_a_word(output, end):
            yield Literal(Kind.TERM, start, end, term)


def _is_inside_a_word(text: str, position: int) -> bool:
    return position > 0 and all(is_in_spaced_word(text, at) for at in (position - 1, position))


@lru_cache(maxsize=4096)
def _in_any_case(term: str) -> regex.Pattern[str]:
    return regex.compile(regex.escape(term), regex.IGNORECASE)


def _overlaps(literal: Literal, others: Sequence[Literal]) -> bool:
    return any(each.start < literal.end and literal.start < each.end for each in others)


def _owners(found: Sequence[Literal], waiting: dict[int, Literal]) -> dict[int, int]:
    """For the position of a literal in the output, the index of the source's that it stands for."""
    unmatched: dict[tuple[Kind, str], list[int]] = {}
    for index, literal in waiting.items():
        unmatched.setdefault((literal.kind, literal.key), []).append(index)
    owners = {
        position: indices.pop(0)
        for position, literal in enumerate(found)
        if (indices := unmatched.get((literal.kind, literal.key)))
    }
    # A model that writes %2 for %1 has still found its place.
    for kind in (Kind.PLACEHOLDER, Kind.NUMBER):
        strays = [p for p, each in enumerate(found) if each.kind == kind and p not in owners]
        missing = sorted(i for (k, _), indices in unmatched.items() if k == kind for i in indices)
        if len(strays) == len(missing):
            owners |= zip(strays, missing, strict=True)
    return owners


def is_faithful(text: str, literals: Sequence[Literal]) -> bool:
    """Whether a reader of the text finds just these literals, besides any that were words."""
    wanted = [
        x
        for each in literals
        for x in (find_literals(each.text) if each.kind in _FOUND_BY_CONTEXT else [each])
    ]
    keys = {each.key for each in wanted}
    found = [
        each for each in find_literals(text) if each.kind not in _MAY_BE_NEW or each.key in keys
    ]
    return [each.key for each in found] == [each.key for each in wanted]
