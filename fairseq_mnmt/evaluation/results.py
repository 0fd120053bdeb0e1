"""What an evaluation found: the contents of results.json. Shares run from 0 to 100."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.decoding.recommendations import Recommendation
from fairseq_mnmt.evaluation.floors import Floors
from fairseq_mnmt.evaluation.language_check import LanguageReport
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.review import ConfidenceCheck
from fairseq_mnmt.evaluation.significance import Estimate
from fairseq_mnmt.languages import Direction, language_name, standard_code, through
from fairseq_mnmt.stored import read_json, to_stored

GLOBAL_BLEU = "global_bleu"  # The key that a summary's scores have beyond the metrics' means.
SIMILARITY = "similarity"  # The one score of that evaluation, which has no references.

Route = tuple[str, ...]  # The source, any pivots, and the target.


def route_name(route: Route) -> str:
    """`de-en-fr`, spelled as a direction is."""
    return (":" if "-" in "".join(route) else "-").join(route)


def measured_hop(evaluation: Evaluation, route: Route) -> Direction:
    if evaluation is Evaluation.ROUND_TRIP:
        return Direction(*route[:2])
    return Direction(route[1 if evaluation is Evaluation.PARALLEL_PIVOT else 0], route[-1])


@dataclass(frozen=True)
class SystemFacts:
    """One run: a model, or a folder of outputs, of which only the first four fields are known."""

    name: str
    path: str
    languages: list[str]
    supervised: list[Direction]
    arch: str | None = None
    parameters: int | None = None
    updates: int | None = None
    training_seconds: float | None = None
    remedies: list[str] = field(default_factory=list)
    # All that decides its output besides the input: the weights' hash, the beam, the engine...
    decoding: dict[str, Any] = field(default_factory=dict)
    budget: list[BudgetRow] = field(default_factory=list)
    validations: list[dict[str, int | float]] = field(default_factory=list)
    language_vectors: dict[str, list[float]] = field(default_factory=dict)
    seed: int | None = None
    run: int | None = None  # From 1, if several runs share the name.
    pretrained: str | None = None  # What it was imported from, with the licence.
    supervised_is_known: bool = True
    entries: int | None = None  # A dictionary has these, and no parameters or updates.
    drafted: str | None = None  # where its default search is not the network's alone

    @property
    def label(self) -> str:
        """What tells the runs of a system apart, in files and tables."""
        return self.name if self.run is None else f"{self.name}.{self.run}"


@dataclass(frozen=True)
class MetricFacts:
    """What a report needs of a metric, whose plugin may be gone by then."""

    title: str
    lower_is_better: bool = False

    @property
    def heading(self) -> str:
        return f"{self.title} ↓" if self.lower_is_better else self.title

    def gain(self, ours: float, theirs: float) -> float:
        return theirs - ours if self.lower_is_better else ours - theirs


@dataclass(frozen=True)
class Cell:
    """One system on one route."""

    evaluation: Evaluation
    system: str
    route: Route
    test_set: str
    segments: int
    supervised: bool  # Of the measured hop.
    struck: bool  # A round trip whose language check failed, for this system or another.
    scores: dict[str, Estimate]
    output_language: LanguageReport
    pivot_language: LanguageReport | None
    suite: str = ""  # The name that the user gave its test text.
    floors: Floors | None = None  # Only where a direction is scored against its own references.
    confidence: ConfidenceCheck | None = None  # Of a model's first run, where it goes directly.

    @property
    def direction(self) -> Direction:
        return measured_hop(self.evaluation, self.route)

    @property
    def language(self) -> LanguageReport:
        """The check of the measured hop's output."""
        if self.evaluation is Evaluation.ROUND_TRIP and self.pivot_language:
            return self.pivot_language
        return self.output_language


@dataclass(frozen=True)
class Summary:
    """One system over the directions of one evaluation."""

    evaluation: Evaluation
    system: str
    unfiltered: bool  # Round trips are summed up twice: without struck directions, and with them.
    directions: int  # How many the scores and shares cover.
    scores: dict[str, Estimate]  # Empty if they cover none.
    right_language: float | None
    references: float | None
    copied: float | None
    off_target: dict[str, float]
    # Language checks over all of the system's routes in this evaluation, covered or not.
    checks: int
    failed_checks: int
    checks_without_verdict: int
    # How many directions `right_language` covers. Older results do not say.
    directions_checked: int | None = field(default=None, kw_only=True)
    suite: str = ""
    floors: Floors | None = None


@dataclass(frozen=True)
class Group:
    """One system's mean over the directions of a column of the paper's table."""

    suite: str
    name: str
    system: str
    directions: int
    scores: dict[str, Estimate]
    floors: Floors | None = None


@dataclass(frozen=True)
class PivotComparison:
    """A system's zero-shot translation against its own way through the hub."""

    suite: str
    system: str
    direction: str | None  # None for the mean over all that have both.
    metric: str
    direct: float
    through_english: float  # or through whichever language the hub is
    p_value: float


@dataclass(frozen=True)
class Recommended:
    suite: str
    system: str  # a run's label
    recommendation: Recommendation


@dataclass(frozen=True)
class Results:
    """Every number of a report."""

    release: str
    limit: int | None = field(default=None, kw_only=True)  # if --limit left out any lines
    test_sets: dict[str, int]  # The segments of each.
    segmentation: str  # What global BLEU was counted on.
    langid_languages: list[str] | None  # None if unrestricted.
    learned_languages: list[str] = field(default_factory=list, kw_only=True)  # told without langid
    signatures: dict[str, dict[str, str]]  # By target language, then by metric.
    systems: list[SystemFacts]
    summaries: list[Summary]
    cells: list[Cell]
    notes: list[str]
    metrics: dict[str, MetricFacts]
    groups: list[Group] = field(default_factory=list)
    pivot_comparisons: list[PivotComparison] = field(default_factory=list)
    encoder: str | None = None  # What measured similarity.
    recommendations: list[Recommended] = field(default_factory=list)

    @property
    def caveat(self) -> str:
        """For the top of every format."""
        return f"Only the first {self.limit:,} lines were scored (--limit)." if self.limit else ""

    @cached_property
    def hubs(self) -> list[str]:
        """The languages that the baselines go through, the most used first."""
        own = (cell for cell in self.cells if cell.evaluation is Evaluation.THROUGH_HUB)
        return [code for code, _ in Counter(x for c in own for x in c.route[1:-1]).most_common()]

    @property
    def through(self) -> str:
        return through(self.hubs) if 0 < len(self.hubs) < 3 else "through the hubs"

    @property
    def hub_slug(self) -> str:
        """For file names. Wherever English is a hub, they are those that the paper's set gives."""
        codes = list(map(standard_code, self.hubs))
        if not codes or "en" in codes:
            return "english"
        return "hubs" if codes[1:] else re.sub(r"\W+", "-", language_name(codes[0]).lower())

    @property
    def run_counts(self) -> dict[str, int]:
        """For each system's name, in the user's order."""
        return Counter(system.name for system in self.systems)

    @property
    def all_metrics(self) -> dict[str, MetricFacts]:
        """With similarity, if it was measured."""
        return self.metrics | ({SIMILARITY: MetricFacts(SIMILARITY)} if self.encoder else {})

    def by_suite(self) -> dict[str, "Results"]:
        """The part of each test set that was scored apart. The unnamed one's key is empty."""
        return {
            name: replace(
                self,
                cells=[each for each in self.cells if each.suite == name],
                summaries=[each for each in self.summaries if each.suite == name],
                groups=[each for each in self.groups if each.suite == name],
                pivot_comparisons=[each for each in self.pivot_comparisons if each.suite == name],
                recommendations=[each for each in self.recommendations if each.suite == name],
            )
            for name in dict.fromkeys(cell.suite for cell in self.cells)
        }

    def to_json(self) -> str:
        return json.dumps(to_stored(self), ensure_ascii=False) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Results":
        return read_json(path, cls, "Run `mnmt evaluate` again.", _migrate)


def _migrate(state: dict[str, Any], version: int) -> None:
    """Version 1 may list no metrics. Both it and version 2 spell a direction as one string."""
    titles = {"bleu": "BLEU", "chrf": "chrF", "chrf++": "chrF++"}
    state.setdefault("metrics", {name: {"title": title} for name, title in titles.items()})
    for system in state["systems"]:
        system["supervised"] = list(map(Direction.parse, system["supervised"]))
