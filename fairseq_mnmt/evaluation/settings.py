"""What to evaluate, and where."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairseq_mnmt.corpus.columns import ColumnNames
from fairseq_mnmt.corpus.testsets import TestSet
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.metrics.base import MetricFlags
from fairseq_mnmt.evaluation.results import DEFAULT_EVALUATIONS, Evaluation
from fairseq_mnmt.languages import Direction

ENCODER = "sentence-transformers/LaBSE"
MONOLINGUAL = "monolingual"  # The suite that --monopref makes.
_SUITE_NAME = re.compile(r"\w[\w.+-]{0,99}")


@dataclass(frozen=True)
class EvaluateSettings:
    """The defaults are those of `mnmt evaluate`."""

    destdir: Path
    prefixes: Sequence[str] = ()  # With `ted_set`, these make the suite that has no name.
    ted_set: TestSet | None = None
    named_prefixes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    monolingual: str | None = None
    encoding: str | None = None
    columns: ColumnNames = ()
    evaluations: Collection[Evaluation] = DEFAULT_EVALUATIONS
    languages: Sequence[str] = ()  # None given means all.
    metrics: Sequence[str] | None = None  # None means every default one.
    metric_flags: MetricFlags = field(default_factory=MetricFlags)
    encoder: str = ENCODER
    device: str | None = None  # the encoder's
    columns_of_table: Sequence[str] | None = None
    limit: int | None = None
    restrict_langid: bool = True
    folder_pairs: Sequence[Direction] = ()  # What systems given as folders were trained on.

    def __post_init__(self) -> None:
        folded = [name.casefold() for name in self.suites]
        for name in self.named_prefixes:
            if not _SUITE_NAME.fullmatch(name):
                raise MnmtError(
                    f"--testpref: '{name}' cannot name a test set. Use letters, digits, _ and -."
                )
            if folded.count(name.casefold()) > 1:
                raise MnmtError(f"--testpref: two test sets are called '{name}'.")
        if self.encoder != ENCODER and Evaluation.SIMILARITY not in self.evaluations:
            raise MnmtError("--encoder is for the evaluation similarity. Add it to --evaluations.")

    @property
    def suites(self) -> list[str]:
        """The names of the texts that are scored apart."""
        unnamed = [""] if self.prefixes or self.ted_set else []
        return [*unnamed, *self.named_prefixes, *([MONOLINGUAL] if self.monolingual else [])]
