"""The aligned set that Hokamp et al. (2019) make from the TED table of Qi et al. (2018)."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_mnmt.corpus.corpora import SharedFile
from fairseq_mnmt.corpus.records import CorpusFile, Skipped, intact
from fairseq_mnmt.corpus.testsets import LONGEST_SEGMENT, TestSet
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import standard_code

PAPER_LANGUAGES = ("en", "fr", "ru", "tr", "de", "cs", "lt", "fi")
PAPER_MIN_CHARACTERS = 20
_CZECH_HYPHEN = re.compile(r"\s+([-–])\s+(?=li(?!\S)|mail)", re.IGNORECASE)


def read_ted_set(
    paths: Sequence[Path],
    languages: Sequence[str] = PAPER_LANGUAGES,
    min_characters: int = PAPER_MIN_CHARACTERS,
    encoding: str | None = None,
) -> TestSet:
    """The rows whose cell is long enough in every language, detokenised and unescaped."""
    if len(languages) < 2:
        raise MnmtError("--ted-languages needs at least two languages, such as en,de.")
    rows = [
        row
        for path in paths
        for row in read_columns(path, languages, encoding)
        if all(len(cell.strip()) >= max(min_characters, 1) for cell in row)
    ]
    if not rows:
        raise MnmtError(
            f"--ted: no row has {min_characters} characters in all of {', '.join(languages)}. "
            "Name fewer with --ted-languages, or lower --ted-min-chars."
        )
    segments = {}
    for language, cells in zip(languages, zip(*rows, strict=True), strict=True):
        segments[language] = _detokenize(cells, standard_code(language))
    return TestSet("ted", segments)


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
