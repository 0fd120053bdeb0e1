"""A suite is all the test text that a user gave under one name. Suites are scored apart."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_mnmt.corpus.corpora import paths_of
from fairseq_mnmt.corpus.discovery import find_corpora, find_monolingual
from fairseq_mnmt.corpus.testsets import TestSet, find_monolingual_sets, find_test_sets
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.entrants import shared_spelling
from fairseq_mnmt.evaluation.plan import Case, Planner
from fairseq_mnmt.evaluation.references import check_blanks, check_tabs
from fairseq_mnmt.evaluation.settings import MONOLINGUAL, EvaluateSettings

logger = logging.getLogger(__name__)

_HOW_TO_PART = "To score each apart, name them: --testpref NAME=PREFIX."


def split_name(argument: str) -> tuple[str, str]:
    """Read `NAME=PREFIX`, or a prefix such as `lr=0.1/test`, whose name is then empty."""
    name, equals, prefix = argument.partition("=")
    if not equals or "/" in name:
        return "", argument
    head = argument.partition("/")[0]
    if any(path.name.startswith(head) for path in Path().iterdir()):
        return "", argument
    if not name or not prefix:
        raise MnmtError(f"--testpref: '{argument}' is neither a prefix nor NAME=PREFIX.")
    return name, prefix


class Suite:
    def __init__(self, name: str, settings: EvaluateSettings) -> None:
        self.name = name
        self.planner = Planner(name, settings.evaluations, settings.limit)
        self.reference_notes: dict[tuple[str, str], list[str]] = {}  # By set and language.
        self._settings = settings
        self._prefixes = settings.named_prefixes.get(name, settings.prefixes)
        self._find = find_test_sets
        if name == MONOLINGUAL and settings.monolingual:
            self._prefixes, self._find = [settings.monolingual], find_monolingual_sets
        self._found: dict[tuple[str, ...], list[TestSet]] = {}
        self._origins: dict[str, str] = {}  # For each set's name, its prefix.

    def find_text(self, languages: Sequence[str], is_last: bool) -> None:
        """Offer the planner all that there is in the languages of the systems so far."""
        sets = []
        is_alone = len(self._prefixes) == 1 and len(self._settings.suites) == 1
        for prefix in self._prefixes:
            try:
                found = self._read(prefix, languages)
            except MnmtError as error:
                if is_last or is_alone:
                    raise
                logger.warning(f"warning: {error} Trying again with the next system's languages.")
                continue
            # Two prefixes may end alike, as wmt/test and ted/test do.
            folder = Path() if is_alone else Path(prefix).parent
            for each in found:
                sets.append(replace(each, name=str(folder / each.name)))
                self._origins[sets[-1].name] = prefix
        if not self.name and (ted := self._settings.ted_set):
            spelling = shared_spelling(ted.segments, languages)
            segments = {spelling[code]: lines for code, lines in ted.segments.items()}
            sets.append(replace(ted, segments=segments))
            self._origins[ted.name] = "--ted"
        self.planner.offer(sets)

    def check_references(self, cases: Sequence[Case]) -> None:
        """Before any time goes into translating. Notes on them are kept for the report."""
        for case in cases:
            key = case.test_set.name, case.route[-1]
            is_translation = case.route[0] != case.route[-1] and case.references
            if is_translation and key not in self.reference_notes:
                name, texts = f"{key[0]} in {key[1]}", case.test_set.segments
                references, sources = texts[case.route[-1]], texts[case.route[0]]
                self.reference_notes[key] = [
                    *check_blanks(name, [references]),
                    *check_tabs(name, references, sources),
                ]

    def paths(self, languages: Sequence[str]) -> Iterator[Path]:
        """The files that its text comes from."""
        encoding, columns = self._settings.encoding, self._settings.columns
        for prefix in self._prefixes:
            if self._find is find_monolingual_sets:
                yield from paths_of(find_monolingual(prefix, languages, encoding, columns))
            else:
                yield from paths_of(find_corpora(prefix, languages, encoding, None, columns).all())

    def blends(self, cases: Sequence[Case]) -> Iterator[str]:
        """Warnings for prefixes that end up in one mean, or in none."""
        used = [(x.evaluation, self._origins[x.test_set.name]) for x in cases]
        for evaluation in self._settings.evaluations if not self.name else ():
            origins = sorted({origin for each, origin in used if each is evaluation})
            if len(origins) > 1:
                yield f"{evaluation}: one mean blends {' and '.join(origins)}. {_HOW_TO_PART}"
        for prefix in dict.fromkeys([*self._prefixes, *self._origins.values()]):
            if cases and all(origin != prefix for _, origin in used):
                yield f"{prefix} is not used, since others have all its directions. {_HOW_TO_PART}"

    def _read(self, prefix: str, languages: Sequence[str]) -> list[TestSet]:
        """Once, with one round of warnings, unless a later system brings another language."""
        if (key := (prefix, *languages)) not in self._found:
            settings = self._settings
            self._found[key] = self._find(prefix, languages, settings.encoding, settings.columns)
        return self._found[key]
