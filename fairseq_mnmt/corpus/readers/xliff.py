"""XLIFF 1.2 and 2, and the dialects of Trados and memoQ."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fairseq_mnmt.corpus.readers.file_names import language_in_name
from fairseq_mnmt.corpus.readers.markup import (
    MEMOQ,
    Element,
    language_of,
    lineage,
    read_elements,
    stands_for_space,
    text_of,
    unless_damaged,
)
from fairseq_mnmt.corpus.readers.units import (
    SOURCE,
    TARGET,
    UNTRANSLATED,
    Request,
    Skipped,
    Unit,
    checked_id,
)
from fairseq_mnmt.languages import is_same

# In these states a target is a copy of the source, or out of date. XLIFF 2 has the last.
_UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}
_APPROVED_STATES = {"translated", "signed-off", "final"}
_TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_FUZZY_PERCENT = re.compile(r"[1-9]\d?")


class _Scope(NamedTuple):
    """What an element of XLIFF says of itself, or inherits from those round it."""

    source: str = SOURCE
    target: str = ""
    translate: str = ""
    id: str = ""

    def enter(self, element: Element, request: Request) -> "_Scope":
        get = element.get
        path = "/".join(filter(None, [self.id, get("original") or get("id")]))
        return _Scope(
            get("source-language") or get("srcLang") or self.source,
            get("target-language") or get("trgLang") or self.target,
            get("translate") or self.translate,
            checked_id(path, request.path),
        )


def read_xliff(request: Request) -> Iterator[Unit | Skipped]:
    """A unit for each segment, with its source first."""
    named = language_in_name(request.path, request.languages)
    spaces: set[str] = set()  # Trados says in a file's header what each inline code stands for.
    scopes: dict[Element, _Scope] = {}  # Of the open elements, so that each is read once.
    for unit in read_elements(request, "trans-unit", "unit", "tag-defs"):
        if unit.tag.endswith("tag-defs"):
            spaces = {tag.get("id") for tag in unit if any(map(stands_for_space, tag))}
            continue
        _mark_spaces(unit, spaces)
        scope, earlier, scopes = _Scope(), scopes, {}
        for element in reversed(lineage(unit)):
            scope = scopes[element] = earlier.get(element) or scope.enter(element, request)
        for segment in unit.findall("{*}segment") or [unit]:
            inner = scope if segment is unit else scope.enter(segment, request)
            yield from _segment_units(segment, inner, named, request)


def _mark_spaces(unit: Element, trados_ids: set[str]) -> None:
    """Give the type of a line break to the codes that only refer to white space."""
    # XLIFF 2 keeps the markup at the start of its unit.
    stored = {data.get("id", "") for data in unit.iter("{*}data") if stands_for_space(data)}
    for code in unit.iter("{*}x", "{*}ph", "{*}sc", "{*}ec") if stored or trados_ids else ():
        if code.get("dataRef") in stored or (code.tag[-1] == "x" and code.get("id") in trados_ids):
            code.set("ctype", "lb")


def _segment_units(
    segment: Element, scope: _Scope, named: str, request: Request
) -> Iterator[Unit | Skipped]:
    source, target = segment.find("{*}source"), segment.find("{*}target")
    source_label = language_of(source) or scope.source
    target_label = language_of(target) or scope.target
    if not target_label:
        target_label = named if named and not is_same(named, source_label) else TARGET
    is_translated = scope.translate != "no" and _is_translated(segment, target)
    trados = {facts.get("id"): facts for facts in segment.iterfind(f"{_TRADOS}seg-defs/*")}
    memoq = _memoq_state(segment)
    for part_id, *parts in _parts(segment, source, target):
        texts = tuple(text_of(part, request) for part in parts)
        state, percent = _trados_state(trados[part_id]) if part_id in trados else memoq
        if is_translated and texts[1] and not _is_unfinished(state, percent, len(set(texts)) == 1):
            key = "/".join(filter(None, [scope.id, part_id]))
            yield unless_damaged(Unit((source_label, target_label), texts, key), segment, request)
        else:
            yield UNTRANSLATED


def _is_translated(segment: Element, target: Element | None) -> bool:
    if target is None or segment.get("restype") == "x-gettext-domain-header":
        return False
    state = target.get("state") or segment.get("state")
    qualifier = target.get("state-qualifier", "")
    # A fuzzy match translates another sentence, until somebody has mended it.
    is_doubtful = qualifier == "fuzzy-match" or qualifier.startswith("rejected-")
    return state not in _UNTRANSLATED_STATES and (not is_doubtful or state in _APPROVED_STATES)


def _trados_state(facts: Element) -> tuple[str, str]:
    """A segment's state, and how well the translation memory matched it."""
    percent = facts.get("percent", "") if facts.get("origin") == "tm" else ""
    return facts.get("conf", "Draft"), percent


def _memoq_state(segment: Element) -> tuple[str, str]:
    state = segment.get(f"{MEMOQ}status", "")
    return state, segment.get(f"{MEMOQ}percent", "") if state == "PreTranslated" else ""


def _is_unfinished(state: str, percent: str, is_copy: bool) -> bool:
    """Rejected, or an unconfirmed copy or fuzzy match."""
    is_unconfirmed = state in ("Draft", "NotStarted", "PreTranslated")
    is_fuzzy = bool(_FUZZY_PERCENT.fullmatch(percent))
    return state.startswith("Rejected") or (is_unconfirmed and (is_copy or is_fuzzy))


def _parts(
    segment: Element, source: Element, target: Element
) -> list[tuple[str, Element, Element]]:
    """XLIFF 1.2 marks the sentences of a paragraph in `seg-source`, and matches them by `mid`."""
    sources, targets = _marked(segment.find("{*}seg-source")), _marked(target)
    if sources and (targets or target is None):
        return [(key, sentence, targets.get(key)) for key, sentence in sources.items()]
    return [("", source, target)]


def _marked(element: Element | None) -> dict[str, Element]:
    marks = () if element is None else element.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid", str(position)): mark for position, mark in enumerate(marks)}
