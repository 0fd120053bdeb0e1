"""The test text. A suite is all that a user gave under one name, and is scored apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fairseq_mnmt.corpus.corpora import SharedFile, paths_of, warn_if_no_table
from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.records import CorpusFile, Skipped, intact
from fairseq_mnmt.corpus.testsets import (
    LONGEST_SEGMENT,
    TestSet,
    find_monolingual_sets,
    find_test_sets,
)
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import EvaluateOptions, Evaluation
from fairseq_mnmt.evaluation.results import Route
from fairseq_mnmt.languages import match_languages, standard_code

MONOLINGUAL = "monolingual"  # The suite that --monopref makes.
TED = "--ted"  # Stands for the prefix of that set.
_SUITE_NAME = re.compile(r"\w[\w.+-]{0,99}")
_CZECH_HYPHEN = re.compile(r"\s+([-–])\s+(?=li(?!\S)|mail)", re.IGNORECASE)

Suite = dict[str, list[TestSet]]  # by prefix


@dataclass(frozen=True)
class RouteTest:
    """One route of one evaluation, on the first `size` segments of a test set."""

    evaluation: Evaluation
    route: Route
    size: int
    suite: str
    test_set: TestSet = field(compare=False)

    @property
    def sources(self) -> list[str]:
        return self.test_set.segments[self.route[0]][: self.size]

    @property
    def references(self) -> list[str]:
        """Empty where the text is monolingual."""
        return self.test_set.segments.get(self.route[-1], [])[: self.size]


def prefixes_by_suite(options: EvaluateOptions) -> dict[str, list[str]]:
    """The suite that has no name comes first, and holds the TED set too."""
    suites: dict[str, list[str]] = {"": []} if options.ted else {}
    for name, prefix in sorted(dict.fromkeys(options.testpref), key=lambda each: bool(each[0])):
        suites.setdefault(name or "", []).append(prefix)
    folded = [*map(str.casefold, suites), *[MONOLINGUAL] * bool(options.monopref)]
    for name in filter(None, suites):
        if not _SUITE_NAME.fullmatch(name):
            raise MnmtError(
                f"--testpref: '{name}' cannot name a test set. Use letters, digits, _ and -."
            )
        if folded.count(name.casefold()) > 1:
            raise MnmtError(f"--testpref: two test sets are called '{name}'.")
    return suites | ({MONOLINGUAL: [options.monopref]} if options.monopref else {})


def read_suites(
    options: EvaluateOptions, languages: Sequence[str], ted: TestSet | None
) -> dict[str, Suite]:
    prefixes, reading = prefixes_by_suite(options), (options.encoding, options.columns)
    suites: dict[str, Suite] = {name: {} for name in prefixes}
    for name, own in prefixes.items():
        find = find_monolingual_sets if name == MONOLINGUAL and options.monopref else find_test_sets
        for prefix in own:
            # Two prefixes may end alike, as wmt/test and ted/test do.
            folder = Path() if len(own) == len(prefixes) == 1 else Path(prefix).parent
            sets = find(prefix, languages, *reading)
            suites[name][prefix] = [replace(x, name=str(folder / x.name)) for x in sets]
    if ted:
        spelling = match_languages(ted.segments, languages)
        segments = {spelling.get(code, code): lines for code, lines in ted.segments.items()}
        suites[""][TED] = [replace(ted, segments=segments)]
    every = (prefix for own in prefixes.values() for prefix in own)
    found = (find_corpora(x, languages, options.encoding, None, options.columns) for x in every)
    warn_if_no_table(options.columns, (path for each in found for path in paths_of(each.all())))
    return suites


def read_ted_set(options: EvaluateOptions) -> TestSet:
    """The aligned set that Hokamp et al. (2019) make from the TED table of Qi et al. (2018)."""
    languages, min_characters = options.ted_languages, options.ted_min_chars
    rows = [
        row
        for path in options.ted
        for row in read_columns(path, languages, options.encoding)
        if all(len(cell.strip()) >= max(min_characters, 1) for cell in row)
    ]
    if not rows:
        raise MnmtError(
            f"--ted: no row has {min_characters} characters in all of {', '.join(languages)}. "
            "Name fewer with --ted-languages, or lower --ted-min-chars."
        )
    columns = zip(languages, zip(*rows, strict=True), strict=True)
    return TestSet(
        "ted", {code: _detokenize(cells, standard_code(code)) for code, cells in columns}
    )


def read_columns(
    path: Path, languages: Sequence[str], encoding: str | None = None
) -> Iterator[tuple[str, ...]]:
    """The rows of a table whose header names all of `languages`, with "" for a missing cell."""
    file = CorpusFile(path, tuple(languages), encoding=encoding, needs_all=True)
    for number, row in enumerate(intact(SharedFile(path.name, file).rows(languages)), 1):
        if isinstance(row, Skipped):
            continue
        if any(len(cell or "") > LONGEST_SEGMENT for cell in row):
            raise MnmtError(
                f"{path}, segment {number}: a line of a test set may have {LONGEST_SEGMENT:,} "
                "characters, and this one has more."
            )
        yield tuple(cell or "" for cell in row)


def _detokenize(cells: Sequence[str], language: str) -> list[str]:
    from sacremoses import MosesDetokenizer  # Slow to import.

    detokenize = MosesDetokenizer(language).detokenize
    if language != "cs":
        return [detokenize(cell.split()) for cell in cells]
    # Two Czech rules of sacremoses are faulty. One joins every number to the word before it if the
    # sentence ends in a number and a stop, so a word is put last. The other fails on "e - mail".
    joined = (_CZECH_HYPHEN.sub(r"\1", cell) for cell in cells)
    return [detokenize([*cell.split(), "x"]).removesuffix("x").rstrip() for cell in joined]
