"""A sentence as the model sees it, and the check of the literals that it was left to place."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from fairseq_mnmt.decoding.text.glossary import Glossary
from fairseq_mnmt.decoding.text.literals import Kind, Literal, between, find_literals, structure
from fairseq_mnmt.decoding.text.numbers import MYRIADS, localised, mended
from fairseq_mnmt.decoding.text.sentences import Excerpt
from fairseq_mnmt.decoding.text.words import (
    Casing,
    Recaser,
    Span,
    as_read,
    case_of,
    escaped_letters,
    is_in_spaced_word,
    word_spans,
)
from fairseq_mnmt.languages import Direction

_BRACKETS = {"''", '""', "()", "[]", "“”", "„“", "‘’", "«»", "「」"}
_ROUND_WORDS = (Kind.TAG, Kind.OPENER, Kind.CLOSER)
_BETWEEN_ITEMS = regex.compile(r"( ?[,;:/=+|、，]) ?[\p{Ps}\p{Pi}'\"]?")
_FOLLOWS_A_WORD = tuple(".,;:!?)]")
# The mark before a menu item's key, as in "&Open" and "Sa_ve", but not in "R&D" or "~/x".
_ACCELERATOR = regex.compile(r"[&_~](?<![&_~].)(?:(?<!\w.)(?=\p{L})|(?<=\p{L}.)(?=\p{Ll}))")
_IN_TERMS = (Kind.NUMBER, Kind.IDENTIFIER, Kind.UNREAD)
_LONGEST_LABEL = 8  # words

_IN_MYRIADS = regex.compile(f"\\d[{MYRIADS}]")
# A translation may rightly have these where its source had words: "2" for "two", "-in" in German.
_MAY_BE_NEW = (Kind.NUMBER, Kind.IDENTIFIER)
_FOUND_BY_CONTEXT = (Kind.TERM, Kind.UNREAD, Kind.OPENER, Kind.CLOSER)
_TWO_LETTERS = regex.compile(r"\p{Latin}{2}")


@dataclass(frozen=True)
class Sentence:
    text: str  # with ordinary case, and nothing invisible
    literals: Sequence[Literal]  # and terms, in order
    is_in_capitals: bool
    accelerator: str  # its mark and its key, or nothing
    escapes: Mapping[int, str]  # for the letters that were written as entities
    hidden: frozenset[int] = frozenset()  # the indices of literals that the model does not see

    @classmethod
    def of(
        cls,
        excerpt: Excerpt,
        direction: Direction,
        recaser: Recaser | None,
        glossary: Glossary | None,
    ) -> "Sentence":
        written = between(*excerpt)
        stretches, accelerator = _without_accelerator(list(map(as_read, written)))
        case = case_of(" ".join(stretches))
        if recaser and case != Casing.ORDINARY:
            stretches = recaser.recase(stretches)
        text, literals = stretches[0].lstrip(), []
        for literal, stretch in zip(excerpt.literals, stretches[1:], strict=True):
            literals.append(literal.moved(len(text) - literal.start))
            text += literal.text + stretch
        literals = with_target_numbers(text, literals, direction)
        if glossary:
            literals = with_terms(literals, glossary.find(text, any_case=case != Casing.ORDINARY))
        escapes = escaped_letters(" ".join(written))
        return cls(text.rstrip(), literals, case == Casing.CAPITALS, accelerator, escapes)

    @property
    def is_plain(self) -> bool:
        """Whether the model's output can stand as it is, unless it makes up a literal."""
        return not (self.literals or self.is_in_capitals or self.accelerator or self.escapes)

    def hiding(self, indices: Iterable[int]) -> "Sentence":
        """Literals whose order matters are hidden together. A term always stays in view."""
        chosen = {self.literals[index] for index in indices}
        tags = any(each.kind == Kind.TAG for each in chosen)
        in_turn = any(each.is_filled_in_turn for each in chosen)
        hidden = {
            index
            for index, each in enumerate(self.literals)
            if each in chosen
            or (tags and each.kind == Kind.TAG)
            or (in_turn and each.is_filled_in_turn)
            if each.kind != Kind.TERM
        }
        return replace(self, hidden=self.hidden | hidden) if hidden else self

    def only(self, index: int) -> "Sentence":
        """One literal as a sentence of its own."""
        literal = self.literals[index]
        text = self.text[literal.start : literal.end]
        return Sentence(text, [literal.moved(-literal.start)], False, "", {})

    @property
    def shown(self) -> str:
        return self._view[0] if self.hidden else self.text

    @property
    def places(self) -> list[Span]:
        """Where each literal is in `shown`. A hidden one's span is empty."""
        return self._view[1]

    @cached_property
    def words(self) -> list[Span]:
        return words_around(self.shown, [(a, b) for a, b in self.places if a < b])

    def with_brackets(self, index: int) -> Literal:
        """A hidden literal takes along any quotes or brackets that hold nothing else.

        In a list of them it also takes its comma, or "100, 200" would come out as one number.
        """
        literal, text = self.literals[index], self.text
        start, end = literal.start - 1, literal.end + 1
        neighbours = self.literals[max(index - 1, 0) : index + 2]
        is_free = all(x is literal or x.end < start or x.start > end for x in neighbours)
        around = text[max(start, 0) : start + 1] + text[end - 1 : end]
        if literal.kind not in _ROUND_WORDS and is_free and around in _BRACKETS:
            literal = Literal(literal.kind, start, end, around[0] + literal.text + around[1])
        if index + 1 in self.hidden and {literal.kind, neighbours[-1].kind}.isdisjoint(
            _ROUND_WORDS
        ):
            mark = _BETWEEN_ITEMS.fullmatch(text, literal.end, neighbours[-1].start)
            return (
                literal._replace(end=mark.end(1), text=literal.text + mark[1]) if mark else literal
            )
        return literal

    def is_tight(self, index: int) -> tuple[bool, bool]:
        """Whether a literal touches a word or another literal, before it and after it."""
        literal, others = self.with_brackets(index), self.literals
        before = self.text[max(literal.start - 1, 0) : literal.start]
        after = self.text[literal.end : literal.end + 1]
        follows = index > 0 and others[index - 1].end == literal.start
        precedes = index + 1 < len(others) and others[index + 1].start == literal.end
        return follows or bool(is_in_spaced_word(before)), precedes or bool(
            is_in_spaced_word(after)
        )

    @cached_property
    def _view(self) -> tuple[str, list[Span]]:
        literals = [
            self.with_brackets(index) if index in self.hidden else each
            for index, each in enumerate(self.literals)
        ]
        shown, *stretches = between(self.text, literals)
        places = []
        for index, (literal, stretch) in enumerate(zip(literals, stretches, strict=True)):
            start = len(shown)
            if index not in self.hidden:
                shown += self.text[literal.start : literal.end]
                places.append((start, len(shown)))
            else:
                shown, stretch = _closed_up(shown, stretch, literal)
                places.append((min(start, len(shown)),) * 2)
            shown += stretch
        return shown.rstrip(), places


def with_target_numbers(
    text: str, literals: Sequence[Literal], direction: Direction
) -> list[Literal]:
    return [
        x._replace(text=localised(text, x.start, x.end, *direction)) if x.kind == Kind.NUMBER else x
        for x in literals
    ]


def _without_accelerator(stretches: list[str]) -> tuple[list[str], str]:
    """A sentence has one at most. In a long one, only a mark before a capital is one."""
    text = " ".join(stretches)
    if (found := _ACCELERATOR.search(text)) and text.count(found[0]) == 1:
        accelerator = text[found.start() : found.end() + 1]
        if accelerator.isupper() or len(text.split()) <= _LONGEST_LABEL:
            return [each.replace(found[0], "") for each in stretches], accelerator
    return stretches, ""


def words_around(text: str, wholes: Collection[Span]) -> list[Span]:
    """The text's words, where each of these spans counts as one."""
    words, position = [], 0
    for start, end in sorted(wholes):
        words += [*word_spans(text, position, start), (start, end)]
        position = end
    return words + word_spans(text, position)


def _closed_up(before: str, after: str, literal: Literal) -> tuple[str, str]:
    """The text on both sides of a hidden literal, spaced as if it had never been there."""
    if after.startswith(_FOLLOWS_A_WORD):
        return before.rstrip(), after
    if not before or before.endswith(" "):
        return before, after.lstrip()
    parts_words = literal.kind != Kind.TAG and is_in_spaced_word(before[-1])
    return before, f" {after}" if parts_words and is_in_spaced_word(after) else after


def _without_unit(number: Literal, term: Literal) -> Literal | None:
    """The rest of a number, if the term is its unit."""
    rest = number.text[: term.start - number.end]
    if number.kind != Kind.NUMBER or term.end < number.end or not regex.search(r"\d\s$", rest):
        return None
    return number._replace(end=term.start - 1, text=rest[:-1])


def with_terms(literals: Sequence[Literal], terms: Iterable[Literal]) -> list[Literal]:
    """A term may hold whole numbers and names, as "Windows 11" does. Other literals win over it."""
    kept = list(literals)
    for term in terms:
        met = [each for each in kept if each.start < term.end and term.start < each.end]
        if len(met) == 1 and (number := _without_unit(met[0], term)):
            kept = [term, *(number if each in met else each for each in kept)]
        elif all(x.kind in _IN_TERMS and term.start <= x.start and x.end <= term.end for x in met):
            kept = [term, *(each for each in kept if each not in met)]
    return sorted(kept, key=lambda each: each.start)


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
