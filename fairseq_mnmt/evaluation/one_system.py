"""Score one system's output against references. Each text is a file or a list of lines."""

import logging
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairseq_mnmt.corpus.columns import ColumnNames
from fairseq_mnmt.corpus.corpora import warn_if_no_table
from fairseq_mnmt.corpus.formats import Format, format_of
from fairseq_mnmt.corpus.testsets import Role, _read_identified, read_for_scoring
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.evaluation.metrics import Lines
from fairseq_mnmt.evaluation.metrics.checked import CheckedMetric, corpus_scores
from fairseq_mnmt.evaluation.references import check_blanks, check_tabs
from fairseq_mnmt.flags import warn_ignored

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """Scores and signatures are by the metric's name."""

    scores: dict[str, float]
    signatures: dict[str, str]
    segments: int


@dataclass(frozen=True)
class GivenLines:
    """Text that is in memory."""

    name: str  # What a message calls it.
    lines: list[str]

    def __str__(self) -> str:
        return self.name


FileOrLines = Path | GivenLines


def is_composed(line: str) -> bool:
    return unicodedata.is_normalized("NFC", line)


def score_lines(metrics: Sequence[CheckedMetric], lines: Lines) -> Scores:
    references = lines.reference_count
    signatures = {each.name: each.signature(lines.target_language, references) for each in metrics}
    return Scores(corpus_scores(metrics, lines), signatures, len(lines.outputs))


@dataclass(frozen=True)
class ScoredTexts:
    """What `mnmt score` is given."""

    hypothesis: FileOrLines
    references: Sequence[FileOrLines]
    source: FileOrLines | None
    target_language: str
    source_language: str | None
    encoding: str | None
    columns: ColumnNames

    def read(self) -> Lines:
        given = [self.hypothesis, *self.references, *filter(None, [self.source])]
        texts = self._read_together()
        if not texts[0]:
            raise MnmtError(f"{self.hypothesis} is empty.")
        if len(texts) < len(given):
            texts.append(self._read_source(given[-1]))
        outputs, *others = _of_one_length(given, texts)
        references = others[: len(self.references)]
        notes = list(check_blanks(listed(self.references), references))
        for reference, lines in zip(self.references, references, strict=True):
            notes += check_tabs(str(reference), lines, outputs)
            self._warn_of_forms(outputs, reference, lines)
        for note in notes:
            logger.warning(f"warning: {note}")
        sources = others[-1] if self.source else None
        return Lines(
            outputs, tuple(references), self.target_language, sources, self.source_language
        )

    def warn_of_idle_flags(self, metrics: Sequence[CheckedMetric]) -> None:
        if self.source and not any(metric.needs_source for metric in metrics):
            names = ["source", *["source_lang"] * bool(self.source_language)]
            warn_ignored(names, "none of --metrics looks at the source")
        if self.source_language and not self.source:
            warn_ignored(["source_lang"], "needs --source")
        given = [self.hypothesis, *self.references, self.source]
        paths = [each for each in given if isinstance(each, Path)]
        if self.encoding and not paths:
            warn_ignored(["encoding"], "no text is a file")
        warn_if_no_table(self.columns, paths)

    def _read_together(self) -> list[list[str]]:
        """Files may be aligned by their segments' ids, and a source in SGML then is too."""
        paths = [each for each in self.references if isinstance(each, Path)]
        if not isinstance(self.hypothesis, Path) or len(paths) < len(self.references):
            references = [self._read(each, "reference") for each in self.references]
            return [self._read(self.hypothesis, "hypothesis"), *references]
        if isinstance(self.source, Path) and format_of(self.source) is Format.SGML:
            paths.append(self.source)
        outputs, others = read_for_scoring(
            self.hypothesis, paths, self.target_language, self.encoding, self.columns
        )
        return [outputs, *others]

    def _read(self, text: FileOrLines, role: Role) -> list[str]:
        if isinstance(text, GivenLines):
            return text.lines
        segments = _read_identified(text, self.target_language, role, self.encoding, self.columns)
        return [line for _, line in segments]

    def _read_source(self, source: FileOrLines) -> list[str]:
        if isinstance(source, GivenLines) or format_of(source).has_one_language:
            return self._read(source, "reference")
        if self.source_language is None:
            raise MnmtError(f"{source} holds several languages. Name the source's with -s.")
        # Imported here, so that scoring plain text waits for no other reader.
        from fairseq_mnmt.corpus.testsets import find_test_sets

        languages = [self.source_language, self.target_language]
        test_set = find_test_sets(str(source), languages, self.encoding, self.columns)[0]
        return test_set.segments[self.source_language]

    def _warn_of_forms(
        self, outputs: Sequence[str], reference: FileOrLines, lines: Sequence[str]
    ) -> None:
        pairs = (pair for pair in zip(outputs, lines, strict=True) if pair[1].strip())
        if unlike := sum(is_composed(ours) != is_composed(theirs) for ours, theirs in pairs):
            logger.warning(
                f"warning: {self.hypothesis} and {reference} differ in Unicode normal form in "
                f"{unlike} of {len(lines)} segments. They are scored as they are; convert both "
                "to NFC."
            )


def _of_one_length(given: Sequence[FileOrLines], texts: list[list[str]]) -> list[tuple[str, ...]]:
    """Only a file may go on with blank lines. In a list, every item is meant."""
    size = min(map(len, texts))
    pairs = list(zip(given, texts, strict=True))
    for text, lines in pairs:
        if "".join(lines[size:]).strip() if isinstance(text, Path) else lines[size:]:
            lengths = ", ".join(f"{text} has {len(lines):,}" for text, lines in pairs)
            raise MnmtError(f"Unequal numbers of lines: {lengths}. Line N must match in each.")
    return [tuple(lines[:size]) for lines in texts]
