"""The formats of WMT and IWSLT. Only WMT's XML since 2021 can be trusted to be well-formed."""

import html
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path

from fairseq_mnmt.corpus.markup import Element, language_of, read_elements, text_of, unless_damaged
from fairseq_mnmt.corpus.records import CorpusFile, Skipped, Unit, check_width, checked_id
from fairseq_mnmt.corpus.text import one_line, read_lines
from fairseq_mnmt.errors import MnmtError

_TAG = re.compile(r"<(/?)(seg|doc|srcset|refset|tstset)(?=[\s/>])([^<>]*?)(/?)>", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""\b(\w++)\s*+=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
# Only whole references: in "AT&T" and "?a=1&copy=2" the ampersand is text.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_TALK_METADATA = re.compile(
    r"\s*</?(doc|url|keywords|speaker|talkid|title|description|reviewer|translator)[\s/>]"
)


def read_wmt_xml(
    file: CorpusFile, sides: tuple[str, ...] = ("src", "ref"), test_suites: bool = True
) -> Iterator[Unit | Skipped]:
    """Segments from the elements named in `sides`: src, ref or hyp. The first reference counts."""
    for document in read_elements(file, "doc"):
        if document.get("testsuite") and not test_suites:
            continue
        versions: dict[str, dict[str, str | None]] = {}
        for version in chain.from_iterable(map(document.iterchildren, sides)):
            if language_of(version) not in versions:
                versions[language_of(version)] = _segments_by_id(version, file)
            elif version.tag == "hyp":
                raise MnmtError(
                    f"{file.path}, line {version.sourceline}: the file holds several systems' "
                    "output. Give a file with one."
                )
        check_width(len(versions), file.path)
        name = checked_id(str(document.get("id")), file.path)
        for key in dict.fromkeys(chain.from_iterable(versions.values())):
            texts = tuple(segments.get(key) for segments in versions.values())
            unit = Unit(tuple(versions), texts, f"{name}/{key}")
            yield unless_damaged(unit, document, file)


def _segments_by_id(version: Element, file: CorpusFile) -> dict[str, str | None]:
    segments: dict[str, str | None] = {}
    for position, segment in enumerate(version.iter("seg"), start=1):
        key = segment.get("id", str(position))
        if key in segments:
            line = segment.sourceline
            raise MnmtError(f"{file.path}, line {line}: segment id {key} occurs twice.")
        segments[key] = text_of(segment, file)
    return segments


def read_train_tags(path: Path, encoding: str | None, limit: int | None) -> Iterator[str]:
    """IWSLT training text, less the lines that describe each talk and the padding."""
    lines = read_lines(path, encoding, limit)
    return (line.strip(" ") for line in lines if not _TALK_METADATA.match(line))


def read_sgml(path: Path, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Each segment's id and text. Where a document has several references, the first counts."""
    authors: dict[str, str] = {}
    document, is_first_version = "", True
    for position, (name, attributes, text) in enumerate(_scan(path, encoding), start=1):
        if name == "doc":
            document = checked_id(attributes.get("docid", ""), path)
            author = attributes.get("sysid") or attributes.get("refid", "")
            is_first_version = authors.setdefault(document, author) == author
        elif is_first_version:
            text = _ENTITY.sub(lambda match: html.unescape(match[0]), text)
            yield f"{document}/{attributes.get('id', position)}", one_line(text).strip(" \t")


def _scan(path: Path, encoding: str | None) -> Iterator[tuple[str, Mapping[str, str], str]]:
    """The name, attributes and text of each `doc` and `seg`. A `doc` inherits from its set."""
    set_attributes: dict[str, str] | None = None
    segment: tuple[int, dict[str, str]] | None = None
    for number, name, closes, attributes, text_before in _tags(path, encoding):
        if segment is not None:
            if (name, closes) != ("seg", True):
                break
            yield "seg", segment[1], text_before
            segment = None
        elif name == "seg":
            if closes:
                raise MnmtError(f"{path}, line {number}: </seg> closes no segment.")
            segment = number, attributes
        elif name != "doc":
            set_attributes = None if closes else attributes
        elif not closes:
            yield "doc", ChainMap(attributes, set_attributes or {}), ""
    if segment is not None:
        raise MnmtError(f"{path}, line {segment[0]}: <seg> is never closed.")
    if set_attributes is not None:
        raise MnmtError(f"{path} is truncated: it ends at line {number} with its set still open.")


def _tags(path: Path, encoding: str | None) -> Iterator[tuple[int, str, bool, dict[str, str], str]]:
    """Each tag's line, name, whether it closes, its attributes, and the text since the last tag."""
    text: list[str] = []
    for number, line in enumerate(read_lines(path, encoding), start=1):
        end = 0
        for tag in _TAG.finditer(line):
            text.append(line[end : tag.start()])
            name, pairs = tag[2].lower(), _ATTRIBUTE.findall(tag[3])
            attributes = {key.lower(): "".join(values) for key, *values in reversed(pairs)}
            yield number, name, bool(tag[1]), attributes, "\n".join(text)
            if tag[4]:  # <seg id="1"/>
                yield number, name, True, {}, ""
            text, end = [], tag.end()
        text.append(line[end:])
