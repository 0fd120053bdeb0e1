"""Text that is scored: test sets, and a system's output with its references.

It is read whole, and never filtered, reordered or normalised.
"""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Literal

from fairseq_mnmt.corpus.corpora import (
    Corpus,
    Format,
    SharedFile,
    format_of,
    in_order_of,
    read_side,
    read_units,
    side_by_side,
)
from fairseq_mnmt.corpus.discovery import find_corpora, find_monolingual
from fairseq_mnmt.corpus.inspection import warn_if_metadata
from fairseq_mnmt.corpus.records import (
    OTHER_LANGUAGES,
    SAMPLE_SIZE,
    TARGET,
    Cause,
    ColumnNames,
    CorpusFile,
    Row,
    Skipped,
    Unit,
    intact,
    select_languages,
)
from fairseq_mnmt.corpus.wmt import read_sgml, read_wmt_xml
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import Direction, match_language

logger = logging.getLogger(__name__)

LONGEST_SEGMENT = 100_000  # characters
_LONGEST_ROW = 100 * LONGEST_SEGMENT  # A table may have hundreds of languages.

Role = Literal["hypothesis", "reference"]


@dataclass(frozen=True)
class TestSet:
    """Lines that are aligned across languages, or monolingual."""

    __test__ = False  # Tells pytest that this is no test.

    name: str
    segments: dict[str, list[str]]


def find_test_sets(
    prefix: str, languages: Sequence[str], encoding: str | None = None, columns: ColumnNames = ()
) -> list[TestSet]:
    """Every set that a prefix finds: each pair's files, then files aligned across languages."""
    sets = read_test_sets(find_corpora(prefix, languages, encoding, columns=columns).all())
    if lacking := [code for code in languages if not any(code in s.segments for s in sets)]:
        logger.info(f"note: {prefix} has no text in {listed(lacking)}.")
    return sets


def find_monolingual_sets(
    prefix: str, languages: Sequence[str], encoding: str | None = None, columns: ColumnNames = ()
) -> list[TestSet]:
    """A set for each language's file."""
    sets = []
    for corpus in find_monolingual(prefix, languages, encoding, columns):
        lines = [text or "" for (text,) in _read_whole(corpus)]
        if not lines:
            raise MnmtError(f"{corpus.describe(corpus.languages)} is empty.")
        sets.append(TestSet(corpus.name, {corpus.languages[0]: lines}))
    return sets


def read_test_sets(corpora: Iterable[Corpus]) -> list[TestSet]:
    """One set a corpus; or one for each pair, where a file's languages have different gaps."""
    sets = []
    for corpus in corpora:
        if not (found := _aligned_sets(corpus, _read_whole(corpus))):
            raise MnmtError(f"{corpus.describe(corpus.languages)}: there are no aligned segments.")
        sets += found
        for test_set in found:
            _warn_of_blanks(test_set, corpus)
            for language, lines in test_set.segments.items():
                warn_if_metadata(lines[:SAMPLE_SIZE], language, corpus.describe([language]))
    return sets


def _read_whole(corpus: Corpus) -> list[Row]:
    rows: list[Row] = []
    left_out: Counter[Cause] = Counter()
    for number, row in enumerate(intact(corpus.rows(corpus.languages, _LONGEST_ROW)), start=1):
        if isinstance(row, Skipped):
            left_out[row.cause] += 1
            continue
        for language, text in zip(corpus.languages, row, strict=True):
            if text and len(text) > LONGEST_SEGMENT:
                raise MnmtError(
                    f"{corpus.describe([language])}, segment {number}: a line of a validation or "
                    f"test set may have {LONGEST_SEGMENT:,} characters, and this one has more."
                )
        rows.append(row)
        if len(row) - row.count(None) < min(len(row), 2):
            left_out[Cause.MISSING_SIDE] += 1
    if left_out:
        counts = ", ".join(f"{count:,} {cause.value}" for cause, count in left_out.items())
        logger.info(f"note: left out of {corpus.describe(corpus.languages)}: {counts}.")
    while rows and not any(text and text.strip() for text in rows[-1]):
        rows.pop()
    return rows


def _warn_of_blanks(test_set: TestSet, corpus: Corpus) -> None:
    """They keep their places, but may be a spreadsheet's title or its row of totals."""
    rows = enumerate(zip(*test_set.segments.values(), strict=True), start=1)
    if blank := [number for number, row in rows if not all(map(str.strip, row))]:
        logger.warning(
            f"warning: {corpus.describe(list(test_set.segments))} has segments with a blank side: "
            f"{len(blank):,}, the first being segment {blank[0]:,}."
        )


def _aligned_sets(corpus: Corpus, rows: list[Row]) -> list[TestSet]:
    columns = dict(zip(corpus.languages, zip(*rows, strict=True), strict=False))
    if isinstance(corpus, SharedFile) and sum(map(any, columns.values())) > 2:
        # In a table of many languages, an empty cell is a translation that nobody has made.
        columns = {code: tuple(text or None for text in texts) for code, texts in columns.items()}
    present = {
        code: [index for index, text in enumerate(texts) if text is not None]
        for code, texts in columns.items()
        if set(texts) != {None}
    }
    groups = {corpus.name: tuple(present)}
    if len(present) > 2 and len(set(map(tuple, present.values()))) > 1:
        groups = {f"{corpus.name}.{Direction(*pair)}": pair for pair in combinations(present, 2)}
    sets = []
    for name, codes in groups.items():
        if len(codes) > 1 and (lines := set.intersection(*(set(present[c]) for c in codes))):
            segments = {code: [columns[code][line] for line in sorted(lines)] for code in codes}
            sets.append(TestSet(name, segments))
    return sets


def read_segments(
    path: Path, language: str | None, role: Role, encoding: str | None = None
) -> list[str]:
    """The test suites in WMT XML, which have no references, are left out for both roles."""
    return [text for _, text in _read_identified(path, language, role, encoding, ())]


def read_for_scoring(
    hypothesis: Path,
    references: Sequence[Path],
    language: str | None,
    encoding: str | None = None,
    columns: ColumnNames = (),
) -> tuple[list[str], list[list[str]]]:
    """A system's output and each reference, aligned by segment id where all files have ids."""
    paths = [hypothesis, *references]
    sides = [_read_identified(hypothesis, language, "hypothesis", encoding, columns)]
    sides += [
        _read_identified(path, language, "reference", encoding, columns) for path in references
    ]
    if all(key for side in sides for key, _ in side):
        ids = [key for key, _ in sides[1]]
        texts = [in_order_of(ids, *side, paths[1]) for side in zip(sides, paths, strict=True)]
        if unscored := len(sides[0]) - len(ids):
            logger.info(f"note: {unscored:,} segments of {hypothesis} have no reference.")
    else:
        rows = list(side_by_side(paths, [[text for _, text in side] for side in sides]))
        texts = [[row[index] for row in rows] for index in range(len(paths))]
    return texts[0], texts[1:]


def _read_identified(
    path: Path, language: str | None, role: Role, encoding: str | None, columns: ColumnNames
) -> list[tuple[str, str]]:
    """Each segment's id, or "" in a format without ids, and its text."""
    file_format = format_of(path)
    if file_format is Format.SGML:
        return list(read_sgml(path, encoding))
    if file_format.has_one_language:
        return [("", text) for text in read_side(path, file_format, encoding)]
    file = CorpusFile(path, (language,) if language else (), None, encoding, columns)
    if file_format is Format.WMT_XML:
        side = "hyp" if role == "hypothesis" else "ref"
        if not (units := list(read_wmt_xml(file, (side,), test_suites=False))):
            raise MnmtError(f"{path} has no <{side}> segments. Give the system's output first.")
        return _translations(units, file)
    if file_format in (Format.XLIFF, Format.PO):
        return _translations(read_units(file), file)
    if language is None:
        raise MnmtError(f"{path} holds several languages. Name the one to score with -t.")
    file = replace(file, order=_named_order(path, language))
    texts = [
        None if isinstance(row, Skipped) else row[0]
        for row in intact(select_languages(read_units(file), [language], file))
        if row != OTHER_LANGUAGES
    ]
    # A gap in the output is an empty translation; dropping it would shift the lines after it.
    return [("", text or "") for text in texts if text is not None or role == "hypothesis"]


def _translations(records: Iterable[Unit | Skipped], file: CorpusFile) -> list[tuple[str, str]]:
    """By default a unit's last language is read, which is the target."""
    units = [unit for unit in intact(records) if isinstance(unit, Unit)]
    (language,) = file.languages or (units[0].labels[-1] if units else TARGET,)
    file = replace(file, languages=(language,), order=Direction("", language))
    rows = zip(units, select_languages(units, [language], file), strict=True)
    texts = [(unit.id, row[0]) for unit, row in rows if not isinstance(row, Skipped)]
    return [(key, text) for key, text in texts if text is not None]


def _named_order(path: Path, language: str) -> Direction | None:
    """The columns of a table named like `test.en-de.tsv`, with `language` for its own code."""
    for part in reversed(path.name.split(".")):
        codes = part.split(":" if ":" in part else "-")
        if len(codes) == 2 and (match := match_language(language, codes)):
            return Direction(*(language if code == match else code for code in codes))
    return None
