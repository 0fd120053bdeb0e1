"""Step 1: which text each run takes along which route, and what will score it."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, starmap

from fairseq_mnmt.corpus import langid_model
from fairseq_mnmt.corpus.testsets import TestSet
from fairseq_mnmt.data.profiles import merged
from fairseq_mnmt.decoding.options import Beam, EngineOptions, LengthPenalty
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.evaluation.floors import CHRF
from fairseq_mnmt.evaluation.language_check import LanguageCheck
from fairseq_mnmt.evaluation.metrics import (
    CheckedMetric,
    check_blanks,
    check_tabs,
    choose_metrics,
)
from fairseq_mnmt.evaluation.metrics.builtin import Pieces, SentenceEncoder
from fairseq_mnmt.evaluation.options import (
    BUILT_IN,
    PIVOT_SEGMENTS,
    STRAIGHT,
    EvaluateOptions,
    Evaluation,
)
from fairseq_mnmt.evaluation.results import Route, measured_hop
from fairseq_mnmt.evaluation.suites import (
    MONOLINGUAL,
    TED,
    RouteTest,
    Suite,
    prefixes_by_suite,
    read_suites,
    read_ted_set,
)
from fairseq_mnmt.evaluation.systems import ModelLoader, Run, read_runs
from fairseq_mnmt.flags import flags_of, names_of, warn_ignored
from fairseq_mnmt.languages import (
    Direction,
    hub_of,
    match_language,
    resolve_language,
    shortest_routes,
)

logger = logging.getLogger(__name__)

_NEED_NO_REFERENCES = {Evaluation.ROUND_TRIP, Evaluation.SIMILARITY}
_HOW_TO_PART = "To score each apart, name them: --testpref NAME=PREFIX."


@dataclass(frozen=True)
class Plan:
    options: EvaluateOptions
    runs: list[Run]  # In the user's order, each with its tests.
    languages: list[str]
    notes: dict[str, list[str]]  # For each suite, what a reader must know of its text.
    human_text: dict[tuple[str, str], list[str]]  # By suite and language, for the language check.
    ted: TestSet | None
    metrics: list[CheckedMetric]
    pieces: Pieces | None  # For global BLEU, which is otherwise over words.
    encoder: SentenceEncoder | None

    @cached_property
    def language_check(self) -> LanguageCheck:
        """One for all systems, with what any of the models has learned, so all are judged alike."""
        if self.options.unrestricted_langid:
            return LanguageCheck(None)
        return LanguageCheck(self.languages, merged(*(run.identifier for run in self.runs)))

    @cached_property
    def floor_metrics(self) -> list[CheckedMetric]:
        """The quick ones among the metrics, and always chrF."""
        quick = [each for each in self.metrics if each.name in (*BUILT_IN, "spbleu")]
        return quick if any(x.name == CHRF for x in quick) else quick + choose_metrics([CHRF])


def make_plan(options: EvaluateOptions, models: ModelLoader) -> Plan:
    """It refuses bad flags, models and test sets before any time goes into translating."""
    prefixes, ted = prefixes_by_suite(options), read_ted_set(options) if options.ted else None
    metrics = choose_metrics(options.metrics, options)
    pieces = Pieces.read(options.spm) if options.spm else None
    has_similarity = Evaluation.SIMILARITY in options.wanted
    encoder = SentenceEncoder(options.encoder, options.device) if has_similarity else None

    runs = read_runs(options, list(prefixes), models)
    if options.unrestricted_langid or not any(run.identifier for run in runs):
        langid_model.load_in_background()  # It overlaps with decoding.
    _warn_of_idle_flags(options, runs)
    languages = sorted({code for run in runs for code in run.facts.languages})
    for code in options.languages:
        resolve_language(code, languages, "the run")
    suites = read_suites(options, languages, ted)
    planners = {name: _Planner(name, suite, options) for name, suite in suites.items()}
    planned: dict[str, Run] = {}
    for run in sorted(runs, key=lambda run: bool(run.files)):  # Folders follow the models' lead.
        run = _with_supervised(run, list(planned.values()), options, languages)
        planned[run.facts.label] = _with_tests(run, planned.values(), planners.values())
    runs = [planned[run.facts.label] for run in runs]

    first = ((run.facts.name, run.segmentation) for run in runs if run.segmentation)
    pieces = pieces or next(starmap(Pieces, first), None)
    notes = {name: list(planner.notes(runs)) for name, planner in planners.items()}
    human_text = {
        (name, code): test_set.segments[code]
        for name, planner in planners.items()
        for code in languages
        if (test_set := planner.set_for(code))
    }
    return Plan(options, runs, languages, notes, human_text, ted, metrics, pieces, encoder)


def _warn_of_idle_flags(options: EvaluateOptions, runs: Sequence[Run]) -> None:
    changed = {
        each.name: names_of(each)[0].removeprefix("--")
        for each in flags_of(options)
        if getattr(options, each.name) != each.default
    }

    def warn(names: Sequence[str], reason: str) -> None:
        warn_ignored((changed[name] for name in names if name in changed), reason)

    if not options.ted:
        warn(["ted_languages", "ted_min_chars"], "needs --ted")
    if all(run.files for run in runs):
        idle = [x.name for group in (Beam, LengthPenalty, EngineOptions) for x in flags_of(group)]
        if Evaluation.SIMILARITY in options.wanted:
            idle.remove("device")
        warn([*idle, "real_text"], "every system is a folder of outputs")
    elif options.beam == 1:
        warn(["length_penalty", "wu_penalty"], "with --beam 1 there is no choice of length")
    if options.lang_pairs and all(x.facts.supervised_is_known and not x.files for x in runs):
        warn(["lang_pairs"], "each model knows what it was trained on")


def _with_supervised(
    run: Run, earlier: Sequence[Run], options: EvaluateOptions, languages: Sequence[str]
) -> Run:
    """A run that cannot tell its training has that of --lang-pairs, or else of the first model."""
    if run.facts.supervised_is_known and not run.files:
        return run
    pairs = [
        Direction(*(resolve_language(code, languages, "the run") for code in pair))
        for pair in options.lang_pairs
    ]
    own = run.facts.supervised
    first = next((each.facts.supervised for each in earlier if not each.files), [])
    every = starmap(Direction, permutations(run.facts.languages, 2))
    guess = (first or own) if run.files else (own or first or list(every))
    supervised = [*pairs, *(pair.reverse for pair in pairs)] or guess
    return replace(run, facts=replace(run.facts, supervised=supervised))


def _with_tests(run: Run, earlier: Collection[Run], planners: Collection["_Planner"]) -> Run:
    facts, tests = run.facts, [test for planner in planners for test in planner.tests(run)]
    if not tests:
        raise MnmtError(
            f"Nothing to evaluate for {facts.label}, which has {', '.join(facts.languages)}: "
            "no direction fits the test sets, --languages and --evaluations."
        )
    for other in earlier:
        if other.facts.name == facts.name and set(other.tests) != set(tests):
            raise MnmtError(
                f"{other.facts.path} and {facts.path} are both runs of '{facts.name}', but have "
                "different directions. Give them different names."
            )
    if facts.pretrained:  # Its other languages may be hundreds.
        used = {code for test in tests for code in test.route}
        facts = replace(facts, supervised=[each for each in facts.supervised if used >= set(each)])
    return replace(run, facts=facts, tests=tests)


class _Planner:
    """Plans one suite, run by run. A choice of text, once made, holds for all later runs."""

    def __init__(self, name: str, suite: Suite, options: EvaluateOptions) -> None:
        self._name, self._suite, self._options = name, suite, options
        self._languages: set[str] = set()
        self._sets: list[TestSet] = []  # In order of choice.
        self._chosen: dict[frozenset[str], TestSet | None] = {}
        self._pivot_sources: dict[str, str] = {}
        self._reference_notes: dict[str, list[str]] = {}
        self._blanks: dict[str, list[int]] = {}  # the numbers of each text's blank lines

    def set_for(self, *languages: str) -> TestSet | None:
        """The first test set that has all of these languages."""
        key = frozenset(languages)
        if not self._chosen.get(key):
            self._chosen[key] = next((x for x in self._sets if key <= x.segments.keys()), None)
        return self._chosen[key]

    def tests(self, run: Run) -> Iterator[RouteTest]:
        """Every route that there is text for and that the run can take."""
        self._offer(run.facts.languages)
        wanted = self._options.wanted
        for evaluation, route in self._routes(run.facts.languages, set(run.facts.supervised)):
            if evaluation not in wanted or not run.can_follow(self._name, route):
                continue
            is_spared = self._options.is_sparing and evaluation not in STRAIGHT
            # A folder's outputs cost nothing more, unless an encoder must read them.
            is_free = bool(run.files) and evaluation is not Evaluation.SIMILARITY
            if is_spared and not is_free and self.set_for(*measured_hop(evaluation, route)):
                continue
            test_set = self.set_for(route[0], route[-1])
            if evaluation is Evaluation.SIMILARITY:
                test_set = test_set or self.set_for(route[0])
            if test_set:
                self._check_references(test_set, route[0], route[-1])
                is_long = evaluation in (Evaluation.ROUND_TRIP, Evaluation.PARALLEL_PIVOT)
                limit = self._options.limit or (PIVOT_SEGMENTS if is_long else None)
                size = len(test_set.segments[route[0]][:limit])
                yield RouteTest(evaluation, route, size, self._name, test_set)

    def _offer(self, languages: Sequence[str]) -> None:
        """Only the languages so far count, so that a later system changes no earlier one's text."""
        self._languages.update(languages)
        sets = [
            (len(each.segments if prefix == TED else self._languages & each.segments.keys()), each)
            for prefix, own in self._suite.items()
            for each in own
        ]
        sets.sort(key=lambda each: each[0] > 2)  # A pair's own files go before an aligned set.
        self._sets = [each for count, each in sets if count >= min(len(each.segments), 2)]

    def _routes(
        self, known: Sequence[str], supervised: Collection[Direction]
    ) -> Iterator[tuple[Evaluation, Route]]:
        wanted = {match_language(code, known) for code in self._options.languages}
        languages = sorted(code for code in known if code in wanted or not wanted)
        hub, routes = hub_of(supervised, known), shortest_routes(supervised)
        for source, target in permutations(languages, 2):
            if (source, target) in supervised:
                yield Evaluation.SUPERVISED, (source, target)
            else:
                yield Evaluation.ZERO_SHOT, (source, target)
                if hops := routes.get(Direction(source, target)):
                    yield Evaluation.THROUGH_HUB, (source, *(hop.target for hop in hops))
                elif hub not in (source, target):  # It may be pretrained on what we cannot see.
                    yield Evaluation.THROUGH_HUB, (source, hub, target)
            yield Evaluation.ROUND_TRIP, (source, target, source)
            yield Evaluation.SIMILARITY, (source, target)
        # As in the paper's Table 8, the hub is where these start, and never a pivot or a target.
        others = [code for code in languages if code != hub]
        if len(others) < 2:  # Or this system would choose for later ones where theirs start.
            return
        starts = {x: self._pivot_source(x, languages, supervised, hub) for x in others}
        for pivot, target in permutations(others, 2):
            if (start := starts[target]) and start in languages and start != pivot:
                yield Evaluation.PARALLEL_PIVOT, (start, pivot, target)

    def _pivot_source(
        self, target: str, languages: Sequence[str], supervised: Collection[Direction], hub: str
    ) -> str | None:
        """The language that `target` was trained from, and the hub if there are several or none."""
        sources = [code for code in languages if code != target and self.set_for(code, target)]
        if not sources:
            return None
        best = max(sources, key=lambda code: ((code, target) in supervised, code == hub))
        return self._pivot_sources.setdefault(target, best)

    def _check_references(self, test_set: TestSet, source: str, target: str) -> None:
        name, texts = f"{test_set.name} in {target}", test_set.segments
        if source != target and target in texts and name not in self._reference_notes:
            list(check_blanks(name, [texts[target]]))  # It refuses a text that is all blank.
            self._reference_notes[name] = list(check_tabs(name, texts[target], texts[source]))
        for code in {source, target} & texts.keys():
            if (name := f"{test_set.name} in {code}") not in self._blanks:
                lines = enumerate(texts[code][: self._options.limit], 1)
                self._blanks[name] = [number for number, line in lines if not line.strip()]

    def notes(self, runs: Sequence[Run]) -> Iterator[str]:
        """So that nothing goes missing in silence."""
        by_system = {
            run.facts.name: [x for x in run.tests if x.suite == self._name] for run in runs
        }
        tests = [test for own in by_system.values() for test in own]
        wanted = self._options.wanted
        if self._name == MONOLINGUAL and self._options.monopref:
            wanted = [each for each in wanted if each in _NEED_NO_REFERENCES] or wanted
        found = {(name, test.evaluation) for name, own in by_system.items() for test in own}
        expected = STRAIGHT if self._options.is_sparing and self._name != MONOLINGUAL else wanted
        lacking: dict[str, list[str]] = {}
        for evaluation in (each for each in wanted if each in expected):
            if absent := [name for name in by_system if (name, evaluation) not in found]:
                lacking.setdefault(", ".join(absent), []).append(evaluation.flag)
        for systems, evaluations in lacking.items():
            yield f"{', '.join(evaluations)}: there is no direction to score for {systems}."

        used = {}
        for prefix, sets in self._suite.items():
            names = {each.name for each in sets}
            used[prefix] = {test.evaluation for test in tests if test.test_set.name in names}
        for evaluation in wanted if not self._name else ():
            if len(blend := sorted(prefix for prefix in used if evaluation in used[prefix])) > 1:
                yield warned(
                    f"{evaluation.flag}: one mean blends {' and '.join(blend)}. {_HOW_TO_PART}"
                )
        for prefix in (prefix for prefix in used if tests and not used[prefix]):
            yield warned(
                f"{prefix} is not used, since others have all its directions. {_HOW_TO_PART}"
            )
        for notes in self._reference_notes.values():
            yield from notes
        if blanks := sorted((name, rows) for name, rows in self._blanks.items() if rows):
            places = (f"{len(rows):,} of {name} (from line {rows[0]:,})" for name, rows in blanks)
            yield f"Lines with a blank source or reference are left out: {listed(places)}."


def warned(note: str) -> str:
    logger.warning(f"warning: {note}")
    return note
