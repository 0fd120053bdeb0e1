"""Admit systems one at a time: find their test text, plan their cases, and get their outputs."""

import logging
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial
from itertools import permutations, starmap

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.entrants import Entrant, EvaluatedModel, shared_spelling
from fairseq_mnmt.evaluation.hops import KeptTranslations, Locate, follow_routes
from fairseq_mnmt.evaluation.layout import KEPT, OUTPUTS
from fairseq_mnmt.evaluation.outputs import ForeignOutputs, ModelOutputs, Outputs
from fairseq_mnmt.evaluation.plan import Case, Route, hops_of, longest_cases
from fairseq_mnmt.evaluation.results import SystemFacts
from fairseq_mnmt.evaluation.settings import EvaluateSettings
from fairseq_mnmt.evaluation.suites import Suite
from fairseq_mnmt.evaluation.written import WrittenFiles
from fairseq_mnmt.languages import Direction, match_language, resolve_language
from fairseq_mnmt.progress import progress

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """One run of a system, whose outputs are on disk."""

    facts: SystemFacts
    cases: list[Case]
    outputs: Mapping[str, Outputs]  # by suite

    def output(self, case: Case) -> list[str]:
        return self.outputs[case.suite].output(case)

    def pivot(self, case: Case) -> list[str] | None:
        return self.outputs[case.suite].pivot(case)


def _respell(direction: Direction, spelling: Mapping[str, str]) -> Direction:
    return Direction(*(spelling[code] for code in direction))


class Roster:
    """A model's languages are known only once it is loaded, so the plan grows with each one."""

    def __init__(self, settings: EvaluateSettings, expected: int, written: WrittenFiles) -> None:
        self.suites = {name: Suite(name, settings) for name in settings.suites}
        self.languages: list[str] = []
        self.runs: list[Run] = []
        self.first_segmentation: tuple[str, bytes] | None = None
        self._settings = settings
        self._expected = expected
        self._written = written

    def add_model(self, entrant: Entrant, model: EvaluatedModel) -> None:
        """Translate all that the model is to be scored on."""
        spelling = self._adopt(model.facts.languages)
        own = {shared: code for code, shared in spelling.items()}
        facts = replace(
            model.facts,
            name=entrant.name,
            run=entrant.run,
            languages=list(own),
            supervised=[_respell(direction, spelling) for direction in model.facts.supervised],
        )
        if not facts.supervised_is_known:
            assumed = self._assumed(facts.supervised) or list(
                starmap(Direction, permutations(own, 2))
            )
            facts = replace(facts, supervised=assumed)
        cases = self._plan(
            facts,
            lambda _, route: all(model.can_translate(_respell(x, own)) for x in hops_of(route)),
        )
        kept = KeptTranslations(self._settings.destdir / KEPT, model)

        def translate(lines: Sequence[str], direction: Direction, locate: Locate) -> list[str]:
            return kept.translate(
                lines, _respell(direction, own), lambda index, code: locate(index, spelling[code])
            )

        folder = self._settings.destdir / OUTPUTS / entrant.label
        outputs = {name: ModelOutputs(folder / name, self._written) for name in self.suites}
        routes = longest_cases(cases)
        lines = sum(case.size * len(hops_of(case.route)) for case in routes)
        logger.info(f"{entrant.label}: translating {lines:,} lines along {len(routes):,} routes")
        with progress(entrant.label, lines) as advance:
            for name in self.suites:
                own_routes = [case for case in routes if case.suite == name]
                for route, hops in follow_routes(own_routes, translate, advance):
                    outputs[name].write(route, hops)
        logger.info(f"{entrant.label}: decoded {kept.decoded:,}; the rest were kept or repeated")
        if model.segmentation and not self.first_segmentation:
            self.first_segmentation = entrant.name, model.segmentation
        if facts.pretrained:  # Its other languages may be hundreds.
            facts = _within(facts, {code for case in cases for code in case.route}, spelling)
        self.runs.append(Run(facts, cases, outputs))

    def add_folder(self, entrant: Entrant, outputs: Mapping[str, ForeignOutputs]) -> None:
        """Add folders after all models, from the first of which they borrow what is supervised."""
        spelling = self._adopt(sorted({code for x in outputs.values() for code in x.languages}))
        for each in outputs.values():
            each.respell(spelling)
        found = dict.fromkeys(d for each in outputs.values() for d in each.directions())
        languages, supervised = list(spelling.values()), self._assumed([]) or list(found)
        facts = SystemFacts(entrant.name, str(entrant.path), languages, supervised, run=entrant.run)
        cases = self._plan(facts, lambda name, route: name in outputs and outputs[name].has(route))
        for case in longest_cases(cases):
            outputs[case.suite].check(case)
        self.runs.append(Run(facts, cases, outputs))

    def _assumed(self, known: list[Direction]) -> list[Direction]:
        """The supervised directions of a system whose training is not all known."""
        if self._settings.folder_pairs:
            pairs = [
                Direction(*(resolve_language(code, self.languages, "the run") for code in pair))
                for pair in self._settings.folder_pairs
            ]
            return pairs + [pair.reverse for pair in pairs]
        models = (run.facts for run in self.runs if run.facts.arch)
        return known or next((facts.supervised for facts in models), [])

    def _adopt(self, languages: Sequence[str]) -> dict[str, str]:
        """Take in a system's languages, and return the shared spelling of each."""
        spelling = shared_spelling(languages, self.languages)
        self.languages = sorted({*self.languages, *spelling.values()})
        is_last = len(self.runs) + 1 == self._expected
        if is_last:
            for code in self._settings.languages:
                resolve_language(code, self.languages, "the run")
        for suite in self.suites.values():
            suite.find_text(self.languages, is_last)
        return spelling

    def _plan(self, facts: SystemFacts, can_follow: Callable[[str, Route], bool]) -> list[Case]:
        """`can_follow` takes a suite's name and a route."""
        wanted = {match_language(code, facts.languages) for code in self._settings.languages}
        languages = sorted(code for code in facts.languages if code in wanted or not wanted)
        english, supervised = match_language("en", facts.languages), set(facts.supervised)
        cases = [
            case
            for name, suite in self.suites.items()
            for case in suite.planner.cases(
                languages, english, supervised, partial(can_follow, name)
            )
        ]
        if not cases:
            raise MnmtError(
                f"Nothing to evaluate for {facts.label}, which has {', '.join(facts.languages)}: "
                "no direction fits the test sets, --languages and --evaluations."
            )
        for name, suite in self.suites.items():
            suite.check_references([case for case in cases if case.suite == name])
        for other in self.runs:
            if other.facts.name == facts.name:
                _check_alike(other, facts, cases)
        return cases


def _within(facts: SystemFacts, used: Set[str], spelling: Mapping[str, str]) -> SystemFacts:
    return replace(
        facts,
        supervised=[direction for direction in facts.supervised if used >= set(direction)],
        language_vectors={c: x for c, x in facts.language_vectors.items() if spelling[c] in used},
    )


def _check_alike(earlier: Run, facts: SystemFacts, cases: Sequence[Case]) -> None:
    both = f"{earlier.facts.path} and {facts.path} are both runs of '{facts.name}'"
    if set(cases) != set(earlier.cases):
        raise MnmtError(f"{both}, but have different directions. Give them different names.")
    if facts.decoding and facts.decoding == earlier.facts.decoding:
        raise MnmtError(f"{both}, but have the same weights. Give each run once.")
