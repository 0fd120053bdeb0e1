"""Metrics that carry sacrebleu's signature, and so must give its scores."""

import math
from copy import copy
from dataclasses import replace
from importlib.metadata import version

import numpy as np
from sacrebleu.metrics.base import Metric as Original

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.metrics.base import Lines, Metric

_LINES_CHECKED = 20


class SignedMetric(Metric):
    """The first lines in each language are scored by the installed sacrebleu as well."""

    needs_source = False

    def __init__(self) -> None:
        self._checked: set[str] = set()

    def original(self, language: str) -> Original:
        raise NotImplementedError

    def count(self, lines: Lines) -> np.ndarray:
        """(lines, statistics)"""
        raise NotImplementedError

    def statistics(self, lines: Lines) -> np.ndarray:
        rows = self.count(lines)
        if lines.target_language not in self._checked:
            self._checked.add(lines.target_language)
            sample = slice(None, None, math.ceil(len(rows) / _LINES_CHECKED))
            references = tuple(text[sample] for text in lines.references)
            outputs = lines.outputs[sample]
            self._check(replace(lines, outputs=outputs, references=references), rows[sample])
        return rows

    def signature(self, language: str, references: int | str) -> str:
        original = copy(self.original(language))
        original.num_refs = int(references) if references != "var" else -1
        return original.get_signature().format()

    def _check(self, lines: Lines, rows: np.ndarray) -> None:
        (ours,) = np.asarray(self.scores(rows.sum(axis=0, keepdims=True)))
        original = self.original(lines.target_language)
        theirs = original.corpus_score(lines.outputs, lines.references).score
        if not math.isclose(ours, theirs, abs_tol=1e-6):
            raise MnmtError(
                f"sacrebleu {version('sacrebleu')} gives a {self.title} of {theirs:.4f} for a "
                f"sample in '{lines.target_language}', and fairseq_mnmt {ours:.4f}, so its "
                "signature would be false. Upgrade fairseq_mnmt, or install sacrebleu 2.6."
            )
