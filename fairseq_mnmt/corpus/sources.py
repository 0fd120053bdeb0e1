"""A corpus is a file for each language, or one file for all. Either gives aligned rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_mnmt.corpus.alignment import in_order_of, side_by_side
from fairseq_mnmt.corpus.formats import Format, format_of
from fairseq_mnmt.corpus.readers.column_names import ColumnNames
from fairseq_mnmt.corpus.readers.dispatch import read_units
from fairseq_mnmt.corpus.readers.selection import select_languages
from fairseq_mnmt.corpus.readers.sgml import read_sgml
from fairseq_mnmt.corpus.readers.sides import read_side
from fairseq_mnmt.corpus.readers.units import Request, Row, Skipped
from fairseq_mnmt.errors import listed


@dataclass(frozen=True)
class SeparateFiles:
    """A file for each language."""

    name: str
    paths: Mapping[str, Path]
    encoding: str | None = None
    columns: ColumnNames = ()

    @property
    def languages(self) -> tuple[str, ...]:
        return tuple(self.paths)

    def describe(self, languages: Sequence[str]) -> str:
        return listed((str(self.paths[language]) for language in languages), between=" + ")

    def rows(self, languages: Sequence[str], limit: int | None = None) -> Iterator[Row | Skipped]:
        """Each segment in `languages`. Lines of more than `limit` characters may be cut."""
        paths = [self.paths[language] for language in languages]
        formats = list(map(format_of, paths))
        if set(formats) == {Format.SGML}:
            return self._rows_by_id(paths)
        sides = [self._side(*side, limit) for side in zip(paths, formats, languages, strict=True)]
        rows = side_by_side(paths, sides)
        if all(file_format.has_one_language for file_format in formats):
            return rows
        return (next((side for side in row if isinstance(side, Skipped)), row) for row in rows)

    def _rows_by_id(self, paths: list[Path]) -> Iterator[Row]:
        """Documents may come in another order in each file."""
        sides = [list(read_sgml(path, self.encoding)) for path in paths]
        leader = max(range(len(paths)), key=lambda index: len(sides[index]))
        ids = [key for key, _ in sides[leader]]
        texts = [in_order_of(ids, *side, paths[leader]) for side in zip(sides, paths, strict=True)]
        return zip(*texts, strict=True)

    def _side(
        self, path: Path, file_format: Format, language: str, limit: int | None
    ) -> Iterable[str | Skipped]:
        if file_format.has_one_language:
            return read_side(path, file_format, self.encoding, limit)
        request = Request(path, (language,), None, self.encoding, self.columns)
        rows = SharedFile(self.name, request).rows([language], limit)
        return (row if isinstance(row, Skipped) else row[0] or "" for row in rows)


@dataclass(frozen=True)
class SharedFile:
    """One file that holds some of the request's languages."""

    name: str
    request: Request

    @property
    def languages(self) -> tuple[str, ...]:
        return self.request.languages

    def describe(self, languages: Sequence[str]) -> str:
        return str(self.request.path)

    def rows(self, languages: Sequence[str], limit: int | None = None) -> Iterator[Row | Skipped]:
        """Each segment in `languages`, with None where it has no translation."""
        request = replace(self.request, limit=limit)
        return select_languages(read_units(request), languages, request)


Corpus = SeparateFiles | SharedFile


def paths_of(corpora: Iterable[Corpus]) -> Iterator[Path]:
    for corpus in corpora:
        yield from (
            [corpus.request.path] if isinstance(corpus, SharedFile) else corpus.paths.values()
        )
