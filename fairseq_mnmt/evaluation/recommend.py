"""The rule that recommends a way to translate each direction, and its keeping beside the model."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from fairseq_mnmt.decoding.recommendations import (
    Advice,
    Recommendation,
    Way,
    first_sound,
    recall,
    remember,
)
from fairseq_mnmt.evaluation.floors import CHRF, OVERLONG, Scorer
from fairseq_mnmt.evaluation.language_check import LanguageReport
from fairseq_mnmt.evaluation.plan import Plan
from fairseq_mnmt.evaluation.results import Results
from fairseq_mnmt.evaluation.significance import SIGNIFICANT, Sampled
from fairseq_mnmt.evaluation.suites import RouteTest
from fairseq_mnmt.languages import Direction

logger = logging.getLogger(__name__)

LEAST_LEAD = 2  # chrF, over copying and over another line's output
LEAST_SEGMENTS = 20  # On fewer, luck alone can give that lead.
RULE = (
    f"A way fails unless it is {LEAST_LEAD} chrF above both copying and its own output for another "
    "line, and mostly in the right language. Of the others the best is recommended, and the direct "
    f"one unless another gains chrF with p < {SIGNIFICANT}, and more than it loses in BLEU. "
    "Overlong output is first cut short."
)


class Trial(NamedTuple):
    """One way on one direction's text."""

    way: Way
    chrf: Sampled
    copying: float
    segments: int


def try_way(scorer: Scorer, outputs: Sequence[str], language: LanguageReport) -> Trial:
    scores, length = scorer.scores(outputs), scorer.length(outputs)
    if length > OVERLONG:
        pairs = zip(scorer.lines(outputs).outputs, scorer.references, strict=True)
        outputs = [line[: round(OVERLONG * len(reference))] for line, reference in pairs]
    chrf, others = scorer.chrf(outputs), scorer.for_other_lines(outputs) or outputs
    copying, other_line = (scorer.scores(x, [CHRF])[CHRF] for x in (scorer.sources, others))
    # The identifier may be weak in this language, so the references set the scale.
    right, human = language.right_language, language.references
    faults = {
        "not clearly better than a copy of the source": chrf.value < copying + LEAST_LEAD,
        "not clearly better than that for another line": chrf.value < other_line + LEAST_LEAD,
        "mostly in a wrong language": right is not None
        and 2 * right < (100 if human is None else human),
    }
    fault = next(filter(faults.get, faults), None)
    way = Way(float(chrf.value), other_line, length, fault, scores)
    return Trial(way, chrf, copying, int(scorer.counted.sum()))


def recommend(
    test: RouteTest, trials: Mapping[Advice, Trial], is_routed: bool = False
) -> Recommendation:
    """`test` goes through the hub, if one of the trials does. If `is_routed`, they all do."""
    direct = trials[Advice.DIRECT]
    trials = {x: trials[x] for x in trials if not (is_routed and x is Advice.HUB)}

    def merit(kind: Advice) -> tuple[bool, bool, float]:
        chrf = trials[kind].chrf
        leads = chrf.value > direct.chrf.value and chrf.p_value(direct.chrf) < SIGNIFICANT
        # A dictionary can have the higher chrF where the network's sentences are far better.
        lost = direct.way.scores.get("bleu", 0) - trials[kind].way.scores.get("bleu", 0)
        leads = leads and chrf.value - direct.chrf.value > lost
        return bool(leads), kind is Advice.DIRECT, float(chrf.value)

    ways = {kind: trials[kind].way for kind in sorted(trials, key=merit, reverse=True)}
    source, *pivots, target = test.route
    return Recommendation(
        Direction(source, target),
        first_sound(ways),
        ways,
        pivots,
        direct.copying,
        test.test_set.name,
        direct.segments,
        is_routed,
    )


def remember_recommendations(plan: Plan, results: Results) -> None:
    """The first test set of the latest run decides, but --limit replaces none from more lines."""
    for run, facts in zip(plan.runs, results.systems, strict=True):
        own = [x.recommendation for x in results.recommendations if x.system == facts.label]
        if not (path := run.recommendations_file):
            continue
        if not own:
            logger.info(
                f"{facts.label}: no recommendation, which takes {LEAST_SEGMENTS} lines with "
                "references, --search auto, and for a zero-shot direction through-hub as well"
            )
            continue
        code, fingerprint = run.own_codes.__getitem__, facts.decoding["weights"]
        try:
            known = recall(path, fingerprint) if path.exists() else {}
            for each in reversed(own):
                direction = Direction(*map(code, each.direction))
                old = known.get(direction)
                if not (results.limit and old and old.segments > each.segments):
                    pivots = list(map(code, each.pivots))
                    known[direction] = replace(each, direction=direction, pivots=pivots)
            remember(path, fingerprint, known)
        except OSError as error:
            logger.warning(
                f"warning: {path}: {error.strerror}. So only the report has the recommendations."
            )
        else:
            logger.info(f"{facts.label}: `mnmt translate` will find the recommendations in {path}")
