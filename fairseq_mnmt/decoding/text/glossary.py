"""Terms that must come out as given."""

import logging
import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.records import ColumnNames, Skipped, intact
from fairseq_mnmt.corpus.text import excerpt, files_in
from fairseq_mnmt.decoding.text.literals import Kind, Literal
from fairseq_mnmt.decoding.text.words import Span, as_read, word_spans
from fairseq_mnmt.errors import MnmtError, WrongTypeError, reporting_os_errors
from fairseq_mnmt.languages import Direction

logger = logging.getLogger(__name__)

GlossaryLike = str | os.PathLike[str] | Mapping[str, str]
_Words = tuple[str, ...]


class Glossary:
    """A term in lower case matches in any case. One with a capital matches only as it is spelt."""

    def __init__(self, entries: Iterable[tuple[str, str]], name: str) -> None:
        self._entries: dict[_Words, dict[_Words, str]] = {}
        for source, target in entries:
            source, target = as_read(source).strip(), _one_line(target)
            words = spelling(source)
            known = self._entries.setdefault(_folded(words), {}).setdefault(words, target)
            if known != target:
                term, first, second = (excerpt(text, 80) for text in (source, known, target))
                raise MnmtError(
                    f"{name} gives both '{first}' and '{second}' for '{term}'. Keep one."
                )
        self._lengths = sorted(set(map(len, self._entries)), reverse=True)

    @classmethod
    def of(
        cls,
        given: GlossaryLike,
        direction: Direction,
        encoding: str | None = None,
        columns: ColumnNames = (),
    ) -> "Glossary":
        """From a mapping, or from whatever `--trainpref` could name."""
        if isinstance(given, Mapping):
            for entry in given.items():
                if not all(isinstance(side, str) and as_read(side).strip() for side in entry):
                    raise WrongTypeError(f"A glossary maps words to words, unlike {entry!r:.80}.")
            return cls(given.items(), "The glossary")
        if not isinstance(given, str | os.PathLike):
            raise WrongTypeError(f"A glossary is a path or a dict, not {given!r:.80}.")
        with reporting_os_errors():
            return cls(_read(os.fspath(given), direction, encoding, columns), os.fspath(given))

    def find(self, text: str, any_case: bool) -> Iterator[Literal]:
        """From left to right, the longest term at each place."""
        spans = word_spans(text)
        words = _words(text, spans)
        folded, start = _folded(words), 0
        while start < len(words):
            for end in (start + n for n in self._lengths if start + n <= len(words)):
                if target := self._target(words[start:end], folded[start:end], any_case):
                    yield Literal(Kind.TERM, spans[start][0], spans[end - 1][1], target)
                    start = end - 1
                    break
            start += 1

    def _target(self, words: _Words, folded: _Words, any_case: bool) -> str | None:
        spellings = self._entries.get(folded, {})
        loose = (x for given, x in spellings.items() if any_case or "".join(given).islower())
        return spellings.get(words) or next(loose, None)


def _read(
    path: str, direction: Direction, encoding: str | None, columns: ColumnNames
) -> list[tuple[str, str]]:
    if direction.source == direction.target:
        raise MnmtError("--glossary needs two languages, and this translates into its source.")
    if not any(each.name.startswith(Path(path).name) for each in files_in(Path(path).parent)):
        raise MnmtError(f"--glossary: {path} does not exist.")
    entries, incomplete = [], 0
    for corpus in find_corpora(path, direction, encoding, direction, columns).for_pair(direction):
        for row in intact(corpus.rows(direction)):
            sides = [] if isinstance(row, Skipped) else [x for x in row if x and as_read(x).strip()]
            if len(sides) == 2:
                entries.append((sides[0], sides[1]))
            incomplete += len(sides) == 1 or isinstance(row, Skipped)
    if not entries:
        raise MnmtError(f"{path} has no term in both {direction.source} and {direction.target}.")
    if incomplete:
        logger.warning(
            f"warning: {path} has {incomplete:,} entries with no usable {direction} pair"
        )
    return entries


def spelling(term: str) -> _Words:
    """A glossary has one translation for all the terms that have the same one."""
    return _words(text := as_read(term), word_spans(text))


def _one_line(term: str) -> str:
    return unicodedata.normalize("NFC", " ".join(term.strip().splitlines()))


def _words(text: str, spans: Iterable[Span]) -> _Words:
    return tuple(text[start:end].replace("’", "'") for start, end in spans)


def _folded(words: _Words) -> _Words:
    return tuple(map(str.casefold, words))
