"""XLIFF 1.2 and 2. A segment with no translation gets one, in a state that asks for review."""

from collections.abc import Iterator

from fairseq_mnmt.corpus.localisation import UNTRANSLATED_STATES
from fairseq_mnmt.corpus.markup import stands_for_space
from fairseq_mnmt.decoding.documents import xml
from fairseq_mnmt.decoding.documents.messages import for_messages
from fairseq_mnmt.decoding.documents.pieces import Job, Piece, Role, written
from fairseq_mnmt.decoding.documents.xml import Edit, Element
from fairseq_mnmt.languages import may_be_same

_FOR_REVIEW_1 = {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"}
_FOR_REVIEW_2 = {"state": "translated", "subState": "mnmt:needs-review"}
_ROUND_TEXT = {"g", "mrk", "pc"}
_ROLES = dict.fromkeys(["bpt", "bx", "sc", "sm"], Role.OPEN) | {"it": Role.POINT}
_ROLES |= dict.fromkeys(["ec", "em", "ept", "ex"], Role.CLOSE)


def rewrite(text: str, job: Job) -> str:
    root, messages = xml.parse(text.encode(), job), for_messages(job, has_codes=True)
    if root.name != "xliff":
        raise job.error("this is not XLIFF, whose root is <xliff>.")
    is_new = root.get("version").startswith("2")
    key, edits = "trgLang" if is_new else "target-language", []
    for scope in [root] if is_new else [each for each in root if each.name == "file"]:
        segments = list(_segments(scope, root.get("xml:space") != "preserve"))
        if not (named := scope.get(key)) or not may_be_same(named[:64], job.target):
            if named and any(_is_translated(each) for each, _ in segments):
                problem = f"it has translations into {named[:64]!r}."
                raise job.error(f"{problem} For {job.target}, start from a file that has none.")
            edits.append(_setting(scope, {key: job.target}))
        for segment, flows in segments:
            edits += () if _is_translated(segment) else _filling(segment, flows, messages)
    return xml.edited(root.data, edits)


def _segments(
    element: Element, flows: bool, is_wanted: bool = True
) -> Iterator[tuple[Element, bool]]:
    flows = element.get("xml:space", "default" if flows else "preserve") != "preserve"
    is_wanted = element.get("translate", "yes" if is_wanted else "no") != "no"
    if element.name not in ("trans-unit", "segment"):
        for child in element:
            yield from _segments(child, flows, is_wanted)
    elif is_wanted and element.get("restype") != "x-gettext-domain-header":
        yield element, flows


def _is_translated(segment: Element) -> bool:
    """Some tools fill a new target with a copy of its source."""
    source, target = segment.find("source"), segment.find("target")
    if not source or not target or not target.text.strip():
        return False
    state = target.get("state") or segment.get("state")
    return state not in UNTRANSLATED_STATES or target.text != source.text


def _setting(element: Element, values: dict[str, str]) -> Edit:
    return element.start, element.inside, xml.with_attributes(element.start_tag, values)


def _filling(segment: Element, flows: bool, job: Job) -> Iterator[Edit]:
    if not (source := segment.find("seg-source") or segment.find("source")):
        return
    flows = flows and source.get("xml:space") != "preserve"
    text = written(job.translated(_pieces(source), flows), xml.escaped)
    target, name, values = segment.find("target"), f"{source.prefix}target", {}
    if segment.name == "segment":
        yield _setting(segment, _FOR_REVIEW_2)
    else:
        values = _FOR_REVIEW_1
        yield from [_setting(segment, {"approved": "no"})] if segment.get("approved") else ()
    if target and target.get("xml:lang"):
        values = values | {"xml:lang": job.target}
    if source.get("xml:space"):
        values = values | {"xml:space": source.get("xml:space")}
    tag = target.start_tag[:-1].removesuffix("/") + ">" if target else f"<{name}>"
    new = f"{xml.with_attributes(tag, values)}{text}</{name}>"
    before = segment.between(segment.inside, source.start)
    indent = before[len(before.rstrip()) :]
    yield (target.start, target.end, new) if target else (source.end, source.end, indent + new)


def _pieces(element: Element) -> Iterator[Piece]:
    for each in element.content:
        if isinstance(each, str):
            yield Piece(Role.TEXT, xml.escaped(each), each)
        elif each.get("translate") == "no" or each.get("mtype") == "protected":
            yield Piece(Role.WORD, each.source)
        elif each.name in _ROUND_TEXT:
            is_sentence = each.get("mtype") == "seg"
            yield Piece(Role.BREAK if is_sentence else Role.OPEN, each.start_tag, each.name)
            yield from _pieces(each)
            yield Piece(Role.BREAK if is_sentence else Role.CLOSE, each.end_tag, each.name)
        else:
            role = Role.BREAK if stands_for_space(each) else _ROLES.get(each.name, Role.WORD)
            yield Piece(
                role, each.source, f"#{each.get('startRef') or each.get('rid') or each.get('id')}"
            )
