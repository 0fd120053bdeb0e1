"""Units to rows: which of a file's labels stands for which of the project's languages."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from fairseq_mnmt.corpus.readers.units import (
    SIDES,
    Cause,
    Request,
    Row,
    Skipped,
    Unit,
    check_width,
    peek,
)
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import is_among, match_languages, may_be_same, usual_variety

_OTHER_LANGUAGES = Skipped(Cause.OTHER_LANGUAGES)
_MAX_LABELS_SHOWN = 20


def select_languages(
    units: Iterable[Unit | Skipped], wanted: Sequence[str], request: Request
) -> Iterator[Row | Skipped]:
    """For each unit, its text in each of `wanted`, which are some of the request's languages."""
    sample, units = peek(units)
    labels = _Labels(wanted, request, [unit.labels for unit in sample if isinstance(unit, Unit)])
    known: dict[tuple[str, ...], list[int | None] | None] = {}
    in_place = list(range(len(wanted)))
    first_problem = ""
    for unit in units:
        if isinstance(unit, Skipped):
            first_problem = first_problem or unit.problem
            yield unit
            continue
        if unit.labels not in known:
            known[unit.labels] = labels.positions(unit.labels)
        if (positions := known[unit.labels]) == in_place and len(unit.texts) == len(wanted):
            yield unit.texts
        elif positions:
            yield tuple([None if i is None else unit.texts[i] for i in positions])
        else:
            yield _OTHER_LANGUAGES
    if first_problem and not known:
        raise MnmtError(first_problem)
    labels.check_found()


def ambiguous(language: str, labels: Iterable[str], place: Path | str) -> MnmtError:
    return MnmtError(
        f"{place} has {' and '.join(labels)}, and each could be '{language}'. "
        "Use the full code of the one that you mean, or remove the other."
    )


class _Labels:
    """The labels that a file has used so far. One language never takes two varieties."""

    def __init__(
        self, wanted: Sequence[str], request: Request, sample: Iterable[tuple[str, ...]]
    ) -> None:
        self._wanted, self._request = wanted, request
        self._sets = dict.fromkeys(sample)
        self._seen = dict.fromkeys(chain.from_iterable(self._sets))
        check_width(len(self._seen), request.path)
        self._taken: dict[str, list[str]] = {language: [] for language in wanted}
        self._choose()

    def positions(self, labels: tuple[str, ...]) -> list[int | None] | None:
        """Where a unit with these labels has each language; None if it belongs to other ones."""
        self._sets[labels] = None
        if new := [label for label in labels if label not in self._seen]:
            self._seen |= dict.fromkeys(new)
            check_width(len(self._seen), self._request.path)
            if any(is_among(label, [*self._request.languages, *SIDES]) for label in new):
                self._choose()
        positions = [
            next((labels.index(label) for label in taken if label in labels), None)
            for taken in self._taken.values()
        ]
        found = len(positions) - positions.count(None)
        return None if found < min(2, len(self._wanted), len(labels)) else positions

    def check_found(self) -> None:
        missing = [language for language, taken in self._taken.items() if not taken]
        if len(self._wanted) - len(missing) < min(2, len(self._wanted)):
            has = ", ".join(filter(None, list(self._seen)[:_MAX_LABELS_SHOWN]))
            raise MnmtError(
                f"{self._request.path} has no text labelled {' or '.join(missing)}. "
                f"It has {has or 'no segments with a translation'}. Check the language codes."
            )

    def _choose(self) -> None:
        # All languages are matched, so that `pt-BR` cannot take the label of `pt`.
        labels = [label for label in self._seen if label and label not in SIDES]
        best = match_languages(self._request.languages, labels)
        sides = dict(zip(self._request.order or (), SIDES, strict=False))
        for language, before in self._taken.items():
            taken = self._spellings(language, labels, best)
            taken += [sides[language]] if sides.get(language) in self._seen else []
            if not set(before) <= set(taken):
                raise ambiguous(language, dict.fromkeys(before + taken), self._request.path)
            self._taken[language] = taken

    def _spellings(self, language: str, labels: list[str], best: dict[str, str]) -> list[str]:
        """Memories are merged from many tools, so one file may say `de`, `DE` and `de-DE`."""
        others = [other for other in self._request.languages if other != language]
        free = [
            label
            for label in labels
            if may_be_same(language, label) and label not in best.values()
            if not any(may_be_same(other, label) for other in others)
        ]
        if language in best:
            return [best[language], *(x for x in free if self._are_alike({x, best[language]}))]
        if len(free) > 1 and not self._are_alike(set(free)):
            raise ambiguous(language, free, self._request.path)
        return free

    def _are_alike(self, labels: Collection[str]) -> bool:
        if len(set(map(usual_variety, labels))) > 1:
            return False
        return not any(sum(label in each for label in labels) > 1 for each in self._sets)
