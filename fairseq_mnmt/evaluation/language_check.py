"""Is the output in the language that was asked for? The 95% rule of Hokamp et al. (2019)."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from statistics import fmean
from typing import NamedTuple

from fairseq_mnmt.corpus.langid_model import Langid, detected_as, known_languages
from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.languages import Direction

PASS_MARK = 95  # percent
EMPTY = "empty"  # Stands for the language of a blank line, which langid would call English.
NONE = "none"  # of the languages that the identifier knows
_OFF_TARGET_SHOWN = 3
# A learned identifier misses references that are spelled unlike the training text. While it finds
# this many percent, the pass mark is a share of what they reach.
_LEAST_OF_REFERENCES = 50

Texts = Sequence[str]


class Verdict(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    REFERENCES_FAIL = "references fail too"
    UNKNOWN_LANGUAGE = "language unknown to langid"
    SAME_LANGUAGE = "one language to langid"


@dataclass(frozen=True)
class LanguageReport:
    """What the check found in one hop's output. Shares are percentages."""

    verdict: Verdict
    right_language: float | None  # None if the identifier does not know the language.
    references: float | None  # The same share in human text, if there is any.
    off_target: dict[str, float]  # Where the rest went, most first.
    copied: float  # Output that equals its input.

    def __str__(self) -> str:
        parts = []
        if self.right_language is not None:
            human = "" if self.references is None else f" (references {self.references:.1f}%)"
            parts.append(f"{self.right_language:.1f}% in the right language{human}")
        if self.off_target:
            parts.append(f"off target {format_off_target(self.off_target)}")
        return f"{self.verdict}: {'; '.join([*parts, f'{self.copied:.1f}% copied'])}"


class Faults(NamedTuple):
    """Lines, by their index."""

    off_target: dict[int, str]  # with the language that each is in
    copied: set[int]


def mean_report(reports: Sequence[LanguageReport]) -> LanguageReport:
    """It fails if any of them does."""
    known = [report for report in reports if report.right_language is not None]
    off_target: Counter[str] = Counter()
    for report in known:
        off_target.update(report.off_target)
    verdicts = [report.verdict for report in reports]
    return LanguageReport(
        Verdict.FAILED if Verdict.FAILED in verdicts else verdicts[0],
        _mean(report.right_language for report in reports),
        _mean(report.references for report in reports),
        {language: total / len(known) for language, total in off_target.most_common()},
        fmean(report.copied for report in reports),
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def format_off_target(shares: Mapping[str, float]) -> str:
    largest = list(shares.items())[:_OFF_TARGET_SHOWN]
    return ", ".join(f"{language} {share:.1f}%" for language, share in largest)


def _is_copy(output: str, given: str) -> bool:
    """A translator applies NFC to its input, so a copy may come back in another form."""
    normalize = unicodedata.normalize
    return normalize("NFC", output.strip()) == normalize("NFC", given.strip())


def _shares(languages: Sequence[str]) -> dict[str, float]:
    return {code: 100 * count / len(languages) for code, count in Counter(languages).most_common()}


class _PapersLangid:
    """As it comes: it chooses among all its languages, and always names one."""

    def __init__(self) -> None:
        self._langid = Langid(known_languages())
        self.languages = self.by_langid = sorted(set(map(detected_as, known_languages())))

    def label(self, language: str) -> str | None:
        return detected_as(language) if detected_as(language) in self.languages else None

    def classify(self, lines: Sequence[str]) -> list[str]:
        return list(map(detected_as, self._langid.classify(lines)))


class LanguageCheck:
    """By a model's stored identifier, or by langid among `languages`. None is the paper's check."""

    def __init__(self, languages: Collection[str] | None, stored: bytes | None = None) -> None:
        known = list(filter(Identifier(languages, stored).label, languages)) if languages else []
        own = Identifier(known, stored)
        # With one language to choose from, langid could never fail a line.
        self.restricted = len(own.languages) > 1 or bool(own.languages and not own.by_langid)
        self._identifier = own if self.restricted else _PapersLangid()
        self.languages = self._identifier.languages
        self.by_langid = sorted(self._identifier.by_langid)
        self.learned = sorted({*self.languages} - {*self.by_langid})
        self._reference_shares: dict[tuple[str, tuple[str, ...]], float | None] = {}

    def run(
        self, hop: Direction, inputs: Texts, outputs: Texts, references: Texts = ()
    ) -> LanguageReport:
        """Check one hop. `references` is any human text in the target language."""
        return self.inspect(hop, inputs, outputs, references)[0]

    def inspect(
        self, hop: Direction, inputs: Texts, outputs: Texts, references: Texts
    ) -> tuple[LanguageReport, Faults]:
        """`run`, and the lines that were at fault."""
        pairs = enumerate(zip(outputs, inputs, strict=True))
        rows = [row for row, pair in pairs if "".join(pair).strip()]
        copies = {row for row in rows if _is_copy(outputs[row], inputs[row])}
        copied = 100 * len(copies) / max(len(rows), 1)
        source, target = map(self._identifier.label, hop)
        if target is None:
            report = LanguageReport(Verdict.UNKNOWN_LANGUAGE, None, None, {}, copied)
            return report, Faults({}, copies)

        found = self._languages_of([outputs[row] for row in rows])
        off_target = {row: code for row, code in zip(rows, found, strict=True) if code != target}
        shares = _shares(found)
        right = shares.pop(target, 0.0)
        human = self._reference_share(target, references)
        mark, least = (
            float(PASS_MARK),
            _LEAST_OF_REFERENCES if target in self.learned else PASS_MARK,
        )
        if human is not None and human < PASS_MARK:
            mark *= human / 100
        if source == target:
            verdict = Verdict.SAME_LANGUAGE
        elif human is not None and human < least:
            verdict = Verdict.REFERENCES_FAIL
        else:
            verdict = Verdict.PASSED if right >= mark else Verdict.FAILED
        return LanguageReport(verdict, right, human, shares, copied), Faults(off_target, copies)

    def _languages_of(self, lines: Sequence[str]) -> list[str]:
        found = zip(lines, self._identifier.classify(lines), strict=True)
        return [(code or NONE) if line.strip() else EMPTY for line, code in found]

    def _reference_share(self, language: str, references: Sequence[str]) -> float | None:
        key = language, tuple(references)
        if key not in self._reference_shares:
            shares = _shares(self._languages_of([line for line in references if line.strip()]))
            self._reference_shares[key] = shares.get(language, 0.0) if shares else None
        return self._reference_shares[key]
