"""What a reader must know beside the scores, so that nothing goes missing in silence."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

from fairseq_mnmt.evaluation.one_system import is_composed
from fairseq_mnmt.evaluation.plan import Case
from fairseq_mnmt.evaluation.results import Evaluation, Results
from fairseq_mnmt.evaluation.roster import Run
from fairseq_mnmt.evaluation.settings import MONOLINGUAL, EvaluateSettings
from fairseq_mnmt.evaluation.suites import Suite

logger = logging.getLogger(__name__)

_NEED_NO_REFERENCES = {Evaluation.ROUND_TRIP, Evaluation.SIMILARITY}


def notes_on_runs(runs: Sequence[Run]) -> Iterator[str]:
    for name in dict.fromkeys(x.facts.name for x in runs if not x.facts.supervised_is_known):
        yield (
            f"{name}: its supervised directions are unknown, so the split into supervised and "
            "zero-shot only groups its scores. `mnmt import --lang-pairs` names them."
        )
    # Runs of one name should differ in their seed, and in nothing else.
    for one, other in combinations((run.facts for run in runs), 2):
        if one.name != other.name:
            continue
        both = f"{one.label} and {other.label}"
        if one.seed is not None and one.seed == other.seed:
            yield _warned(f"{both} both have seed {one.seed}, so p may be too small.")
        if (one.arch, one.parameters, one.remedies) != (
            other.arch,
            other.parameters,
            other.remedies,
        ):
            yield _warned(f"{both} count as seeds of one system, but were not trained alike.")


def notes_on_text(suite: Suite, runs: Sequence[Run], settings: EvaluateSettings) -> Iterator[str]:
    by_system = {run.facts.name: [x for x in run.cases if x.suite == suite.name] for run in runs}
    cases = [case for own in by_system.values() for case in own]
    wanted = list(settings.evaluations)
    if suite.name == MONOLINGUAL and settings.monolingual:
        wanted = [each for each in wanted if each in _NEED_NO_REFERENCES] or wanted
    for evaluation in wanted:
        absent = [
            name
            for name, own in by_system.items()
            if all(case.evaluation is not evaluation for case in own)
        ]
        if absent:
            yield f"{evaluation}: there is no direction to score for {', '.join(absent)}."
    yield from map(_warned, suite.blends(cases))
    for notes in suite.reference_notes.values():
        yield from notes
    yield from _uncomposed_references(cases)


def empty_columns(names: Iterable[str], results: Results) -> Iterator[str]:
    for name in names:
        if all(group.name != name for group in results.groups):
            yield _warned(f"--table: {name} has no direction that the systems have in common.")


def _warned(note: str) -> str:
    logger.warning(f"warning: {note}")
    return note


def _uncomposed_references(cases: Sequence[Case]) -> list[str]:
    longest = {(c.test_set.name, c.route[-1]): c for c in sorted(cases, key=lambda c: c.size)}
    return [
        f"{name}: {len(found)} of {case.size} references in {language} are not in Unicode form "
        f"NFC, which models write, the first being line {found[0]}. They are scored as they are."
        for (name, language), case in longest.items()
        if (found := [n for n, line in enumerate(case.references, 1) if not is_composed(line)])
    ]
