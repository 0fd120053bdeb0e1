"""The XML of WMT's test sets since 2021."""

from collections.abc import Iterator
from itertools import chain

from fairseq_mnmt.corpus.readers.markup import (
    Element,
    language_of,
    read_elements,
    text_of,
    unless_damaged,
)
from fairseq_mnmt.corpus.readers.units import Request, Skipped, Unit, check_width, checked_id
from fairseq_mnmt.errors import MnmtError


def read_wmt_xml(
    request: Request, sides: tuple[str, ...] = ("src", "ref"), test_suites: bool = True
) -> Iterator[Unit | Skipped]:
    """Segments from the elements named in `sides`: src, ref or hyp. The first reference counts."""
    for document in read_elements(request, "doc"):
        if document.get("testsuite") and not test_suites:
            continue
        versions: dict[str, dict[str, str | None]] = {}
        for version in chain.from_iterable(map(document.iterchildren, sides)):
            if language_of(version) not in versions:
                versions[language_of(version)] = _segments_by_id(version, request)
            elif version.tag == "hyp":
                raise MnmtError(
                    f"{request.path}, line {version.sourceline}: the file holds several systems' "
                    "output. Give a file with one."
                )
        check_width(len(versions), request.path)
        name = checked_id(str(document.get("id")), request.path)
        for key in dict.fromkeys(chain.from_iterable(versions.values())):
            texts = tuple(segments.get(key) for segments in versions.values())
            unit = Unit(tuple(versions), texts, f"{name}/{key}")
            yield unless_damaged(unit, document, request)


def _segments_by_id(version: Element, request: Request) -> dict[str, str | None]:
    segments: dict[str, str | None] = {}
    for position, segment in enumerate(version.iter("seg"), start=1):
        key = segment.get("id", str(position))
        if key in segments:
            line = segment.sourceline
            raise MnmtError(f"{request.path}, line {line}: segment id {key} occurs twice.")
        segments[key] = text_of(segment, request)
    return segments
