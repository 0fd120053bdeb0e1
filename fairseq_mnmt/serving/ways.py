"""The ways to translate a direction that the page shows: which to trust, and why."""

from typing import Any

from fairseq_mnmt.decoding.options import DICTIONARY
from fairseq_mnmt.decoding.recommendations import Advice, Recommendation
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.languages import Direction, language_name, through


def ways_of(translator: Translator, direction: Direction) -> dict[str, Any]:
    """At most two, the better first. A way's `fields` make `/translate` take it."""
    model, known = translator.model, translator.model.recommendations.get(direction)
    pivots = known.pivots if known else [x.target for x in model.routes.get(direction, [])[:-1]]
    unasked = translator.route(*direction).pivots if model.is_network else pivots
    offered: dict[Advice, tuple[str, dict[str, str]]] = {}
    if pivots and not unasked:
        offered[Advice.HUB] = through(pivots), {"pivot": ",".join(pivots)}
    if known and known.advice is Advice.DICTIONARY:
        offered[Advice.DICTIONARY] = "by the dictionary", {"search": DICTIONARY}
    plain = "direct" if offered else "translation"
    offered[Advice.DIRECT] = through(unasked) if unasked else plain, {}
    kinds = [kind for kind in (known.ways if known else offered) if kind in offered]
    kinds = sorted(kinds, key=lambda kind: not known or kind is not known.advice)[:2]
    ways = [
        {
            "title": title[0].upper() + title[1:],
            "fields": fields,
            "recommended": bool(known and known.advice is kind),
            "warning": _warning(known, kind),
        }
        for kind in kinds
        for title, fields in [offered[kind]]
    ]
    return {"ways": ways, "advice": _advice(direction, known, pivots * (Advice.HUB in kinds))}


def _advice(direction: Direction, known: Recommendation | None, pivots: list[str]) -> list[str]:
    """What to do, and why."""
    named = " into ".join(map(language_name, direction))
    if known:
        meaning = "chrF is likeness to a reference translation, from 0 to 100."
        return [f"For {named}: {known.words}.", f"{known.evidence} {meaning}"]
    unmeasured = f"The model has not been evaluated on {named}."
    if not pivots:
        return ["", unmeasured]
    why = "Each of its steps was learned from translated text, and the direct way was not."
    return [f"Prefer the translation {through(pivots)}.", f"{why} {unmeasured}"]


def warning_for(known: Recommendation | None, pivots: list[str], search: str) -> str | None:
    """For a request that takes a way which was evaluated, and failed."""
    taken = known and known.way_of(pivots, search)
    return _warning(known, taken) if taken else None


def _warning(known: Recommendation | None, taken: Advice) -> str | None:
    if known and taken in known.ways and (fault := known.ways[taken].fault):
        return f"Do not rely on this. When it was evaluated, its output was {fault}."
    return None
