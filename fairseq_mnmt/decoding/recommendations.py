"""How best to translate each direction, which a model remembers in a small file beside it."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import pairwise
from pathlib import Path

from fairseq_mnmt.decoding.options import AUTO, DICTIONARY
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.languages import Direction, through
from fairseq_mnmt.stored import read_json, write_json

logger = logging.getLogger(__name__)

RECOMMENDATIONS = "recommendations.json"


class Advice(StrEnum):
    DIRECT = "direct"
    HUB = "hub"
    DICTIONARY = "dictionary"
    NONE = "none"


@dataclass(frozen=True)
class Way:
    """The evidence on one way to translate a direction."""

    chrf: float  # If its output was overlong, of that output cut short.
    other_line: float  # The chrF of its output for another line.
    length: float  # over the references'
    fault: str | None  # Why it is of no use.
    scores: dict[str, float] = field(default_factory=dict)  # by metric, of the whole output


@dataclass(frozen=True)
class Recommendation:
    direction: Direction
    advice: Advice
    ways: dict[Advice, Way]  # the preferred first
    pivots: list[str]  # of the way through the hub
    copying: float  # The chrF of copying the source.
    test_set: str
    segments: int
    is_routed: bool = False  # The model has no direct way, so DIRECT too takes the pivots.

    @property
    def failed(self) -> bool:
        """Whether plain `mnmt translate` is of no use."""
        return self.ways[Advice.DIRECT].fault is not None

    @property
    def words(self) -> str:
        return {
            Advice.DIRECT: f"go {through(self.pivots)}" if self.is_routed else "translate directly",
            Advice.HUB: f"go {through(self.pivots)}",
            Advice.DICTIONARY: "use the dictionary",
            Advice.NONE: "do not use",
        }[self.advice]

    @property
    def brief(self) -> str:
        """For a cell of a matrix."""
        via = f"via {','.join(self.pivots)}"
        words = {Advice.HUB: via, Advice.DICTIONARY: "dict", Advice.NONE: "no"}
        return words.get(self.advice, via if self.is_routed else "direct")

    @property
    def flags(self) -> str:
        """What `mnmt translate` needs in order to follow it."""
        return {
            Advice.HUB: f"--pivot-lang {','.join(self.pivots)}",
            Advice.DICTIONARY: "--search dictionary",
        }.get(self.advice, "")

    @property
    def evidence(self) -> str:
        scores = ", ".join(f"{way.chrf:.1f} {self._name(kind)}" for kind, way in self.ways.items())
        return (
            f"On {self.segments:,} lines of {self.test_set}, chrF is {scores}, against "
            f"{self.copying:.1f} for copying the source and "
            f"{next(iter(self.ways.values())).other_line:.1f} for another line's output."
        )

    def way_of(self, pivots: Sequence[str], search: str) -> Advice | None:
        """The way that these flags take, unless the evaluation tried no such way."""
        if search == DICTIONARY:
            return Advice.DICTIONARY
        if search != AUTO or (pivots and list(pivots) != self.pivots):
            return None
        return Advice.HUB if pivots and not self.is_routed else Advice.DIRECT

    def warning(self, taken: Advice = Advice.DIRECT) -> str | None:
        """For one who takes a way that failed."""
        if taken not in self.ways or not (fault := self.ways[taken].fault):
            return None
        remedy = "No way that was tried is good enough, so do not rely on the output."
        if self.advice is not Advice.NONE:
            how = f"give {self.flags}" if self.flags else "leave out --pivot-lang and --search"
            remedy = f"Instead, {self.words}: {how}."
        return (
            f"{self.direction} failed its evaluation: {self._name(taken)}, the output is {fault}. "
            f"{self.evidence} {remedy}"
        )

    def _name(self, kind: Advice) -> str:
        if kind is Advice.DICTIONARY:
            return "by the dictionary"
        return through(self.pivots) if kind is Advice.HUB or self.is_routed else "directly"


Recommendations = dict[Direction, Recommendation]


def first_sound(ways: Mapping[Advice, Way]) -> Advice:
    return next((kind for kind, way in ways.items() if not way.fault), Advice.NONE)


def carried(known: Recommendations, directions: Collection[Direction]) -> Recommendations:
    """Those that hold for an export of these directions, which may lack the hops of a pivot."""
    found = {}
    for direction, each in known.items():
        hops = pairwise([direction.source, *each.pivots, direction.target])
        has_hub = all(hop in directions for hop in hops)
        ways = {kind: x for kind, x in each.ways.items() if has_hub or kind is not Advice.HUB}
        if direction in directions or (each.is_routed and has_hub):
            found[direction] = replace(each, ways=ways, advice=first_sound(ways))
        elif Advice.HUB in ways:  # Then that is the way that the export takes unasked.
            ways = {Advice.DIRECT if kind is Advice.HUB else kind: ways[kind] for kind in ways}
            ways[Advice.DIRECT] = each.ways[Advice.HUB]
            found[direction] = replace(each, ways=ways, advice=first_sound(ways), is_routed=True)
    return found


@dataclass(frozen=True)
class _File:
    fingerprint: str  # of the model that was evaluated
    recommendations: list[Recommendation]


def file_for(model: Path) -> Path:
    if model.is_dir():
        return model / RECOMMENDATIONS
    return model.with_name(f"{model.name}.{RECOMMENDATIONS}")


def recall(path: Path, fingerprint: str) -> Recommendations:
    """Nothing, if the file is of other weights. A bad file never stops a translation."""
    try:
        with reporting_os_errors():
            stored = read_json(path, _File, "Run `mnmt evaluate` again, or remove it.")
    except MnmtError as error:
        logger.warning(f"warning: {error}")
        return {}
    own = stored.recommendations if stored.fingerprint == fingerprint else []
    return {each.direction: each for each in own if Advice.DIRECT in each.ways}


def remember(path: Path, fingerprint: str, recommendations: Recommendations) -> None:
    write_json(path, _File(fingerprint, [recommendations[x] for x in sorted(recommendations)]))
