"""At the end of a run: how each direction is best searched, by its validation lines."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean, mode
from typing import NamedTuple

from tabulate import tabulate

from fairseq_mnmt.data.card import MOST_ROWS, StoredSearch
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.decoding.drafting import may_replace
from fairseq_mnmt.decoding.model import Model, revising
from fairseq_mnmt.decoding.options import BEAM, DICTIONARY, REVISE, Search
from fairseq_mnmt.decoding.route import Route, Translation
from fairseq_mnmt.decoding.search import MAX_PIECES
from fairseq_mnmt.errors import listed
from fairseq_mnmt.evaluation.metrics import Lines, choose_metrics, corpus_scores
from fairseq_mnmt.languages import Direction

logger = logging.getLogger(__name__)

_PENALTIES, _SHORTEST = (1.0, 1.3, 1.6, 2.0, 0.7), (1.0, 0.85, 0.6)
_SEARCHES = {  # Of each, the first wins a tie.
    DICTIONARY: [StoredSearch(DICTIONARY)],
    REVISE: [StoredSearch(REVISE, *each) for each in product(_PENALTIES[:3], _SHORTEST)],
    BEAM: [StoredSearch(BEAM, penalty) for penalty in _PENALTIES],
}
_MOST_LINES, _FEWEST_LINES = 200, 20  # of a direction
_WIDTH = Search.beam
# For the dictionary. The other methods' settings are chosen on the lines that score them.
_HEAD_START = 0.5


class _Scores(NamedTuple):
    chrf: float
    bleu: float

    @property
    def merit(self) -> float:
        """chrF alone would reward output that is too long, and BLEU is noise where it is low."""
        return self.chrf + self.bleu


_Trials = dict[StoredSearch, _Scores]


def choose_searches(
    model: Model,
    store: Store,
    split: str | None,
    lines: int,
    languages: Collection[str],
    taught: Collection[Direction] = (),
) -> dict[str, StoredSearch]:
    """For the directions from or into these languages that have none. `taught` had a lesson."""
    card = model.card
    directions = [d for d in sorted(model.directions) if len({*d}) > 1 and {*d} & {*languages}]
    directions = [d for d in directions if str(d) not in card.searches]
    trials: dict[Direction, _Trials] = {}
    trained = [d for d in directions if d in card.supervised]
    # However many the zero-shot directions are, they take no longer than the trained ones.
    for group in (trained, [d for d in directions if d not in card.supervised]):
        count = min(lines, _MOST_LINES) * len(trained) // max(len(group), len(trained), 1)
        for direction in group if split and (group is trained or count >= _FEWEST_LINES) else ():
            if pairs := _lines_of(store, split or "", direction, count):
                trials[direction] = _try(model, direction, *zip(*pairs, strict=True))

    # A few hundred lines can rank methods, but one direction's would tune them by chance.
    own: dict[str, StoredSearch] = {}
    for method, searches in _SEARCHES.items():
        tried = [x for x in trials.values() if searches[0] in x]
        own[method] = max(searches, key=lambda search: sum(x[search].merit for x in tried))
    table = {d: {m: x[own[m]] for m in _methods(model, d)} for d, x in trials.items()}
    methods = {
        d: max(row, key=lambda method: row[method].merit + _HEAD_START * (method == DICTIONARY))
        for d, row in table.items()
    }
    _report(table, methods, own)
    # A pair with no lines is likeliest to be like the others.
    known = dict.fromkeys(card.supervised, mode(methods.values()) if methods else BEAM)
    known |= {Direction.parse(name): x.method for name, x in card.searches.items()} | methods
    methods |= {d: _guess(model, d, known, taught) for d in directions if d not in methods}
    return card.searches | {str(direction): own[method] for direction, method in methods.items()}


def _lines_of(store: Store, split: str, direction: Direction, count: int) -> list[tuple[str, str]]:
    """From all through the set, whose first lines may be of one document."""
    if not (bitext := store.bitext(split, direction)):
        return []
    source, target = map(store.vocabulary.of, direction)
    lines = range(0, len(bitext.source), -(-len(bitext.source) // count) or 1)
    rows = ((bitext.source[line], bitext.target[line]) for line in lines)
    return [(source.decode(x), target.decode(y)) for x, y in rows if y and 0 < len(x) <= MAX_PIECES]


def _methods(model: Model, direction: Direction) -> list[str]:
    if not model.dictionary or direction not in model.dictionary.routes:
        return [BEAM]
    return [DICTIONARY, *[REVISE] * model.card.can_revise, BEAM]  # The cheaper wins a tie.


def _try(
    model: Model, direction: Direction, sources: Sequence[str], references: Sequence[str]
) -> _Trials:
    """A method's settings only choose among what it has found, so one search tries them all."""
    metrics, trials, found = choose_metrics(["chrf", "bleu"]), {}, {}
    route, numbers = Route(model, [direction]), range(1, len(sources) + 1)
    every = Search(length_penalty=1.0, nbest=_WIDTH, shortest=min(_SHORTEST), mends_loops=True)
    for method in _methods(model, direction):
        found[method] = rows = route.translate(sources, replace(every, search=method), numbers)
        for search in _SEARCHES[method]:
            if method == REVISE:
                rows = [
                    [x for x in row if may_replace(x.text, draft.text, search.shortest)] or [draft]
                    for row, (draft,) in zip(found[REVISE], found[DICTIONARY], strict=True)
                ]
            outputs = tuple(_best(row, search.length_penalty) for row in rows)
            scores = corpus_scores(metrics, Lines(outputs, (tuple(references),), direction.target))
            trials[search] = _Scores(scores["chrf"], scores["bleu"])
    return trials


def _best(found: Sequence[Translation], penalty: float) -> str:
    return max(found, key=lambda x: x.score * (len(x.pieces) + 1) ** (1 - penalty)).text


def _guess(
    model: Model,
    direction: Direction,
    known: Mapping[Direction, str],
    taught: Collection[Direction],
) -> str:
    """With no lines to go by. A network that loses on the way there will lose here too."""
    possible = set(_methods(model, direction)) - {BEAM}
    if direction.target in model.card.vocabulary.added and revising(direction) not in taught:
        possible.discard(REVISE)  # The model learned that before it had this language.
    hops = [known[hop] for hop in reversed(model.routes.get(direction, []))]
    # With no way there and no lesson, as in one-way data, it may never have read the source.
    loses = set(hops) - {BEAM} if hops else direction not in taught
    return next((x for x in [*hops, REVISE, *[DICTIONARY] * bool(loses)] if x in possible), BEAM)


def _report(
    table: Mapping[Direction, Mapping[str, _Scores]],
    methods: Mapping[Direction, str],
    own: Mapping[str, StoredSearch],
) -> None:
    if not table:
        return
    names = [name for name in (BEAM, REVISE, DICTIONARY) if any(name in x for x in table.values())]
    rows = [
        [
            str(d),
            *("{:.1f} / {:.1f}".format(*row[x]) if x in row else "" for x in names),
            methods[d],
        ]
        for d, row in table.items()
    ][:MOST_ROWS]
    columns = ([row[name] for row in table.values() if name in row] for name in names)
    means = ("{:.1f} / {:.1f}".format(*map(fmean, zip(*x, strict=True))) for x in columns)
    lines = tabulate([*rows, ["mean", *means]], ["chrF / BLEU", *names, "--search"])
    penalties = ", ".join(f"{own[x].length_penalty:g} for {x}" for x in names if x != DICTIONARY)
    logger.info("searches chosen on validation, with --lenpen %s:\n%s", penalties, lines)
    if won := [direction for direction, method in methods.items() if method == DICTIONARY]:
        logger.warning(
            f"the dictionary alone still matches or beats the network in {len(won)} of "
            f"{len(methods)} directions, so the model will use it for them: {listed(won)}"
        )
