"""What an evaluation found: the contents of results.json. Shares run from 0 to 100."""

import json
import math
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.errors import MnmtError, check_format_version
from fairseq_mnmt.evaluation.language_check import LanguageReport, Verdict
from fairseq_mnmt.files import replacing_file
from fairseq_mnmt.languages import Direction

FORMAT_VERSION = 2  # Version 1 lacks only fields that have defaults.
GLOBAL_BLEU = "global_bleu"  # The key that a summary's scores have beyond the metrics' means.


class Evaluation(StrEnum):
    SUPERVISED = "supervised"
    ZERO_SHOT = "zero-shot"
    THROUGH_ENGLISH = "through-english"
    ROUND_TRIP = "round-trip"
    PARALLEL_PIVOT = "parallel-pivot"
    SIMILARITY = "similarity"

    def judged_hop(self, route: tuple[str, ...]) -> Direction:
        """The direction that a route measures in this evaluation."""
        if self is Evaluation.ROUND_TRIP:
            return Direction(*route[:2])
        if self is Evaluation.PARALLEL_PIVOT:
            return Direction(*route[1:])
        return Direction(route[0], route[-1])


DEFAULT_EVALUATIONS = tuple(each for each in Evaluation if each is not Evaluation.SIMILARITY)


def run_label(system: str, run: int | None) -> str:
    """What tells the runs of a system apart, in files and tables."""
    return system if run is None else f"{system}.{run}"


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
    validations: list[dict[str, float]] = field(default_factory=list)
    language_vectors: dict[str, list[float]] = field(default_factory=dict)
    seed: int | None = None
    run: int | None = None  # From 1, if several runs share the name.
    pretrained: str | None = None  # What it was imported from, with the licence.
    supervised_is_known: bool = True

    @property
    def label(self) -> str:
        return run_label(self.name, self.run)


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


# Those of results that do not list their metrics.
SACREBLEU_METRICS = {
    "bleu": MetricFacts("BLEU"),
    "chrf": MetricFacts("chrF"),
    "chrf++": MetricFacts("chrF++"),
}
# The one score of that evaluation, which has no references for the others.
SIMILARITY = "similarity"


@dataclass(frozen=True)
class Estimate:
    score: float  # The mean of the system's runs.
    margin: float  # Half the width of the 95% interval, over the choice of lines.
    p_values: dict[str, float]  # Against each system that was listed earlier.
    runs: list[float] = field(default_factory=list)  # Each one's score, if there are several.
    deviation: float | None = None  # Their standard deviation.


@dataclass(frozen=True)
class Cell:
    """One system on one route."""

    evaluation: Evaluation
    system: str
    route: tuple[str, ...]  # The source, any pivot, and the target.
    test_set: str
    segments: int
    supervised: bool  # Of the judged hop.
    struck: bool  # A round trip whose language check failed, for this system or another.
    scores: dict[str, Estimate]
    output_language: LanguageReport
    pivot_language: LanguageReport | None
    suite: str = ""  # The name that the user gave its test text.

    @property
    def direction(self) -> Direction:
        return self.evaluation.judged_hop(self.route)

    @property
    def language(self) -> LanguageReport:
        """The check of the judged hop's output."""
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
    suite: str = ""


@dataclass(frozen=True)
class Group:
    """One system's mean over the directions of a column of the paper's table."""

    suite: str
    name: str
    system: str
    directions: int
    scores: dict[str, Estimate]


@dataclass(frozen=True)
class PivotComparison:
    """A system's zero-shot translation against its own way through English."""

    suite: str
    system: str
    direction: str | None  # None for the mean over all that have both.
    metric: str
    direct: float
    through_english: float
    p_value: float


@dataclass(frozen=True)
class Results:
    """Every number of a report."""

    release: str
    test_sets: dict[str, int]  # The segments of each.
    segmentation: str  # What global BLEU was counted on.
    langid_languages: list[str] | None  # None if unrestricted.
    signatures: dict[str, dict[str, str]]  # By target language, then by metric.
    systems: list[SystemFacts]
    summaries: list[Summary]
    cells: list[Cell]
    notes: list[str]
    metrics: dict[str, MetricFacts] = field(default_factory=SACREBLEU_METRICS.copy)
    groups: list[Group] = field(default_factory=list)
    pivot_comparisons: list[PivotComparison] = field(default_factory=list)
    encoder: str | None = None  # What measured similarity.

    @property
    def run_counts(self) -> dict[str, int]:
        """For each system's name, in the user's order."""
        return Counter(system.name for system in self.systems)

    def by_suite(self) -> dict[str, "Results"]:
        """The part of each test set that was scored apart. The unnamed one's key is empty."""
        return {
            name: replace(
                self,
                cells=[each for each in self.cells if each.suite == name],
                summaries=[each for each in self.summaries if each.suite == name],
                groups=[each for each in self.groups if each.suite == name],
                pivot_comparisons=[each for each in self.pivot_comparisons if each.suite == name],
            )
            for name in dict.fromkeys(cell.suite for cell in self.cells)
        }

    @property
    def all_metrics(self) -> dict[str, MetricFacts]:
        """With similarity, if it was measured."""
        return self.metrics | ({SIMILARITY: MetricFacts(SIMILARITY)} if self.encoder else {})

    def write(self, path: Path) -> None:
        with replacing_file(path) as file:
            file.write(self.to_json().encode())

    def to_json(self) -> str:
        state = {"format_version": FORMAT_VERSION, **vars(self)}
        state["systems"] = [_system_state(system) for system in self.systems]
        return json.dumps(state, ensure_ascii=False, default=vars) + "\n"

    @classmethod
    def read(cls, path: Path) -> "Results":
        try:
            state = json.loads(path.read_bytes())
            check_format_version(str(path), state.pop("format_version", None), FORMAT_VERSION)
            state["systems"] = [_system(entry) for entry in state["systems"]]
            state["summaries"] = [_summary(entry) for entry in state["summaries"]]
            state["cells"] = [_cell(entry) for entry in state["cells"]]
            state["groups"] = [Group(**_estimated(entry)) for entry in state.get("groups", ())]
            compared = state.get("pivot_comparisons", ())
            state["pivot_comparisons"] = [PivotComparison(**entry) for entry in compared]
            if metrics := state.get("metrics"):
                state["metrics"] = {name: MetricFacts(**facts) for name, facts in metrics.items()}
            return cls(**state)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise MnmtError(f"{path} is damaged. Run `mnmt evaluate` again.") from error


def _system_state(system: SystemFacts) -> dict[str, Any]:
    state = asdict(system)
    state["supervised"] = [str(direction) for direction in system.supervised]
    state["budget"] = [vars(row) for row in system.budget]
    # A diverged run has a loss of NaN, which JSON cannot hold.
    state["validations"] = [
        {key: value for key, value in entry.items() if math.isfinite(value)}
        for entry in system.validations
    ]
    return state


def _system(state: dict[str, Any]) -> SystemFacts:
    state["supervised"] = [Direction.parse(text) for text in state["supervised"]]
    state["budget"] = [BudgetRow(**row) for row in state["budget"]]
    return SystemFacts(**state)


def _estimated(state: dict[str, Any]) -> dict[str, Any]:
    return state | {"scores": {name: Estimate(**each) for name, each in state["scores"].items()}}


def _scored(state: dict[str, Any]) -> dict[str, Any]:
    return _estimated(state) | {"evaluation": Evaluation(state["evaluation"])}


def _summary(state: dict[str, Any]) -> Summary:
    return Summary(**_scored(state))


def _cell(state: dict[str, Any]) -> Cell:
    for key in ("output_language", "pivot_language"):
        if report := state[key]:
            state[key] = LanguageReport(**report | {"verdict": Verdict(report["verdict"])})
    state["route"] = tuple(state["route"])
    return Cell(**_scored(state))
