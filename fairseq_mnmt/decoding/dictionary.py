"""A dictionary as a system: it translates phrase by phrase, in the source's order."""

import csv
import logging
import zlib
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, takewhile
from pathlib import Path

import msgspec
import regex

from fairseq_mnmt.corpus.corpora import Corpus
from fairseq_mnmt.corpus.records import Skipped, intact
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.phrases import STEM, folded, is_word, learn_phrases
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.word_alignment import WORD
from fairseq_mnmt.decoding.text.glossary import Glossary, spelling
from fairseq_mnmt.decoding.text.literals import find_literals
from fairseq_mnmt.decoding.text.masking import with_terms
from fairseq_mnmt.decoding.text.words import Span, in_capitals, is_stop, is_unspaced
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import Direction, languages_of, shortest_routes

logger = logging.getLogger(__name__)

Entries = dict[str, dict[str, str]]  # By direction, the translation of each word or phrase.

_STEM_SHARE = 0.6  # An unknown word that starts with this much of a known one is a form of it.
_QUOTES = "'’´`+"
_TAKES_NO_SPACE = regex.compile(
    r"[\p{Ps}\p{Pi}\u3001-\u303f\uff01-\uff65].|.[\p{Term}\p{Pe}\p{Pf}\u3001-\u303f]"
).fullmatch


@dataclass
class Dictionary:
    entries: Entries
    terms: Entries = field(default_factory=dict)  # the user's, which win
    # Languages that came later, in order. They change no route between the earlier ones.
    added: list[str] = field(default_factory=list)

    @classmethod
    def learn(
        cls, store: Store, glossary: Sequence[Corpus] = (), only: Collection[Direction] = ()
    ) -> "Dictionary":
        """Of each pair, both ways."""
        pairs = sorted({min(each, each.reverse) for each in only or store.directions})
        dictionary = cls({}, _read_terms(glossary, pairs))
        for pair in pairs:
            logger.info(f"{pair}: aligning words")
            names = map(str, (pair, pair.reverse))
            dictionary.entries.update(zip(names, learn_phrases(store, pair), strict=True))
        return dictionary

    def updated(self, new: "Dictionary") -> "Dictionary":
        """With another's words and terms, which win."""
        entries = {name: self.table(name) for name in self.entries}
        entries |= {name: entries.get(name, {}) | x for name, x in new.entries.items()}
        terms = self.terms | {
            name: self.terms.get(name, {}) | x for name, x in new.terms.items() if x
        }
        known, others = (languages_of(map(Direction.parse, x.entries)) for x in (self, new))
        added = [code for code in others if known and code not in known]
        return Dictionary(entries, terms, self.added + added)

    def to_bytes(self, level: int = zlib.Z_DEFAULT_COMPRESSION) -> bytes:
        return zlib.compress(msgspec.json.encode(self), level)

    @staticmethod
    def from_bytes(stored: bytes) -> "Dictionary":
        return msgspec.json.decode(zlib.decompress(stored), type=_StoredDictionary)

    def table(self, direction: str) -> dict[str, str]:
        return self.entries[direction]

    @cached_property
    def routes(self) -> dict[Direction, list[Direction]]:
        routes = shortest_routes(hops := list(map(Direction.parse, self.entries)))
        for language in reversed(self.added):
            routes |= shortest_routes(hops := [hop for hop in hops if language not in hop])
        return routes

    def translate(self, text: str, direction: Direction) -> str:
        opening = text[:1] * text[:1].islower()  # A noun on the way may start with a capital.
        for hop in self.routes[direction]:
            text = self._hop(hop).translate(text, opening)
        return text

    def phrases(self, text: str, direction: Direction) -> list[Span]:
        """The parts of the text that it translates as wholes."""
        return [unit[:2] for unit in self._hop(self.routes[direction][0]).units(text, 0, len(text))]

    def _hop(self, hop: Direction) -> "_Hop":
        if hop not in self._hops:
            self._hops[hop] = _Hop(hop, self.table(str(hop)), self.terms.get(str(hop), {}))
        return self._hops[hop]

    @cached_property
    def _hops(self) -> dict[Direction, "_Hop"]:
        return {}

    def write_tables(self, folder: Path) -> None:
        """A CSV file for each direction. `--glossary` takes no blank side, and no term twice."""
        for direction in self.entries:
            entries, terms = self.table(direction), self.terms.get(direction, {})
            rows = {spelling(x): (x, y) for x, y in [*entries.items(), *terms.items()] if y}
            with (folder / f"{direction}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                table = csv.writer(file, quoting=csv.QUOTE_ALL)
                table.writerow(Direction.parse(direction))
                # After a tab a spreadsheet sees no formula, and --glossary sees the same term.
                for row in sorted(rows.values(), key=lambda row: folded(row[0])):
                    table.writerow("\t" * x.startswith(("=", "+", "-", "@")) + x for x in row)


@dataclass
class _StoredDictionary(Dictionary):
    """Only the tables that are used get parsed. A hundred pairs' would take gigabytes."""

    entries: dict[str, msgspec.Raw]  # type: ignore[assignment]

    def table(self, direction: str) -> dict[str, str]:
        return msgspec.json.decode(self.entries[direction], type=dict[str, str])


def joined(cards: Iterable[ModelCard]) -> bytes | None:
    """Several models' dictionaries as one. A direction's table is that of a model trained on it."""
    owners: dict[bytes, set[str]] = {}
    for card in cards:
        if card.dictionary:
            owners.setdefault(card.dictionary, set()).update(map(str, card.supervised))
    if len(owners) < 2:
        return next(iter(owners), None)
    whole = Dictionary({})
    for stored, own in sorted(owners.items()):
        part = Dictionary.from_bytes(stored)
        for name in part.entries:
            if name in own or name not in whole.entries:
                whole.entries[name], whole.terms[name] = (
                    part.entries[name],
                    part.terms.get(name, {}),
                )
    return whole.to_bytes(zlib.Z_BEST_SPEED)


def _read_terms(glossary: Sequence[Corpus], pairs: Sequence[Direction]) -> Entries:
    """A glossary serves both ways, so a term may have synonyms. Then the text decides."""
    found = {d: defaultdict[object, dict[str, str]](dict) for x in pairs for d in (x, x.reverse)}
    for corpus in glossary:
        is_used = Counter[bool]()
        for row in intact(corpus.rows(corpus.languages)):
            cells = () if isinstance(row, Skipped) else zip(corpus.languages, row, strict=True)
            terms = {code: " ".join(x.split()) for code, x in cells if x and spelling(x)}
            ways = [x for x in map(Direction._make, permutations(terms, 2)) if x in found]
            for way in ways:
                found[way][spelling(terms[way.source])][terms[way.target]] = terms[way.source]
            is_used[bool(ways)] += 1
        name = corpus.describe(corpus.languages)
        if not is_used[True]:
            raise MnmtError(f"{name} has no term in both languages of a pair: {listed(pairs)}.")
        if is_used[False]:
            logger.warning(f"warning: {name} has {is_used[False]:,} entries with no usable pair")
    entries = {}
    for way, own in found.items():
        entries[str(way)] = {
            x: y for each in own.values() if len(each) == 1 for y, x in each.items()
        }
        if several := [min(each.values()) for each in own.values() if len(each) > 1]:
            logger.warning(
                f"warning: {way} leaves out the glossary's terms that have several translations: "
                f"{listed(several)}"
            )
    return entries


class _Hop:
    def __init__(
        self, direction: Direction, entries: dict[str, str], terms: dict[str, str]
    ) -> None:
        self._direction = direction
        self._glossary = Glossary(terms.items(), "The dictionary") if terms else None
        self._entries = {tuple(map(folded, WORD.findall(x))): (x, y) for x, y in entries.items()}
        self._longest = {key[0]: len(key) for key in sorted(filter(None, self._entries), key=len)}
        self._words = sorted(x[0] for x, (_, y) in self._entries.items() if len(x) == 1 and y)

    def translate(self, text: str, opening: str) -> str:
        """`opening` may give the sentence's first letter. A line never comes out blank."""
        literals = find_literals(text, self._direction.source)
        if self._glossary:
            literals = with_terms(literals, self._glossary.find(text, any_case=text.isupper()))
        units, start = [], 0
        for literal in literals:
            units += [*self.units(text, start, literal.start), (*literal[1:], False)]
            start = literal.end
        units += self.units(text, start, len(text))

        output, done, is_first, previous = "", 0, True, ("", "")
        gaps: list[str] = []  # round the words that gave nothing
        for start, end, new, is_free in units:
            old, gap = text[start:end], text[done:start]
            hides_gap = done and not gap and (is_unspaced(text[done - 1]) or is_unspaced(old))
            gaps, done = [*gaps, gap or " " * bool(hides_gap)], end
            opening = opening or old.lstrip(_QUOTES)[:1] * is_free
            # Two words that give one, as the parts of a compound do, give it once.
            if not new or (is_free and folded(new) == previous[1] and folded(old) != previous[0]):
                continue
            previous = folded(old), folded(new)
            if is_free and is_first and not opening.islower() and new.split()[0].islower():
                new = self._capitalised(new)
            if output:
                joint, gap = output[-1] + new[0], min(gaps, key=len)
                is_closed = all(map(is_unspaced, joint)) and (hides_gap or new != old)
                output += "" if is_closed or (hides_gap and _TAKES_NO_SPACE(joint)) else gap
            output, gaps = output + new, []
            is_first = is_first and not any(map(str.isalnum, new))
            if is_stop(new):
                is_first, opening = True, ""
        return output or text

    def units(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str, bool]]:
        """Each longest known phrase: its span, its translation, and whether it is of words."""
        spans = [found.span() for found in WORD.finditer(text, start, end)]
        words, at = tuple(folded(text[a:b]) for a, b in spans), 0
        while at < len(words):
            ends = range(min(at + self._longest.get(words[at], 1), len(words)), at, -1)
            stop = next((x for x in ends if words[at:x] in self._entries), at + 1)
            start, end = spans[at][0], spans[stop - 1][1]
            old = text[start:end]
            yield start, end, self._translation(old, words[at:stop]), bool(is_word(old))
            at = stop

    def _translation(self, old: str, key: tuple[str, ...]) -> str:
        if key not in self._entries and is_word(old):
            if (bare := old.strip(_QUOTES)) != old and (folded(bare),) in self._entries:
                return old.replace(bare, self._translation(bare, (folded(bare),)))
            at = bisect(self._words, key[0])
            near = self._words[max(at - 1, 0) : at + 1]
            shared, word = max(((_shared_start(x, key[0]), x) for x in near), default=(0, ""))
            if shared >= max(STEM, _STEM_SHARE * len(old)) and old == old.lower():  # no name
                key = (word,)
        usual, new = self._entries.get(key, (old, old))
        if folded(new) == folded(usual):
            return old
        words = [x.split() for x in (old, usual, new)]
        if len(set(map(len, words))) > 1:
            return self._cased(old, usual, new)
        return " ".join(map(self._cased, *words))

    def _cased(self, old: str, usual: str, new: str) -> str:
        """Only a capital that the source does not usually have says something."""
        if len(old) > 1 and old.isupper() and not usual.isupper():
            return in_capitals(new, self._direction.target)
        return self._capitalised(new) if old[0].isupper() and not usual[0].isupper() else new

    def _capitalised(self, text: str) -> str:
        at = len(text) - len(text.lstrip(_QUOTES))
        return text[:at] + in_capitals(text[at : at + 1], self._direction.target) + text[at + 1 :]


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
