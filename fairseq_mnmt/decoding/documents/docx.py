"""Word's documents: a zip archive of XML. A paragraph is a text, and a run's format a mark."""

import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import groupby
from typing import NamedTuple

from fairseq_mnmt.decoding.documents import xml
from fairseq_mnmt.decoding.documents.pieces import LINK, Job, Piece, Role
from fairseq_mnmt.decoding.documents.xml import Element

_MAIN = re.compile(r"word/document\d*\.xml")
_WITH_TEXT = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_ROUND_RUNS = {"bdo", "customXml", "dir", "hyperlink", "ins", "moveTo", "sdt", "sdtContent"}
_ROUND_RUNS |= {"smartTag"}
# Word works these out again, and they only cut the text up.
_DROPPED = {"lang", "lastRenderedPageBreak", "noProof", "proofErr"}
_WORDS = {"fldSimple", "m:oMath", "object", "ruby", "sym"}
_BREAKS = {"br", "cr", "ptab", "tab", "fldChar", "instrText", "sdtPr", "sdtEndPr"}
_BREAKS |= {"customXmlPr", "pPr", "smartTagPr"}
_RANGE = re.compile(r"(bookmark|perm|\w+Range)(Start|End)")
_CHARACTERS = {"noBreakHyphen": "\u2011", "softHyphen": "\xad"}
_FORMAT = "format "  # starts the name of a mark that stands for a run's properties


def rewrite(content: bytes, job: Job) -> bytes:
    packed, is_changed = BytesIO(), False
    with zipfile.ZipFile(packed, "w") as archive:
        for member, data in _members(content, job):
            part = replace(job, name=f"{job.name}/{member.filename}")
            if _WITH_TEXT.fullmatch(member.filename):
                new = _Part(xml.parse(data, part), part).rewritten().encode()
                is_changed, data = is_changed or new != data, new
            elif member.filename == "word/styles.xml":
                data = xml.edited(data, list(_languages(xml.parse(data, part), job))).encode()
            archive.writestr(member, data)
    return packed.getvalue() if is_changed else content


def _members(content: bytes, job: Job) -> Iterator[tuple[zipfile.ZipInfo, bytes]]:
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            job.check_size(sum(member.file_size for member in archive.infolist()))
            if not any(map(_MAIN.fullmatch, archive.namelist())):
                raise zipfile.BadZipFile("it has no word/document.xml")
            for member in archive.infolist():
                # Only these stop unpacking at the size that the member states.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise zipfile.BadZipFile("Word packs nothing so")
                with archive.open(member) as file:
                    yield member, file.read(member.file_size + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        problem = f"this is no DOCX, or it is damaged or has a password ({error})."
        raise job.error(problem) from None


def _languages(element: Element, job: Job) -> Iterator[xml.Edit]:
    """So that Word checks the spelling in the new language."""
    if element.name == "lang" and element.get("val"):
        tag = xml.with_attributes(element.start_tag, {f"{element.prefix}val": job.target})
        yield element.start, element.inside, tag
    for child in element:
        yield from _languages(child, job)


class _Item(NamedTuple):
    piece: Piece
    look: str  # the properties of its run
    element: Element


def _role(element: Element) -> Role:
    name = element.name
    return Role.BREAK if name in _BREAKS else Role.WORD if name in _WORDS else Role.POINT


def _with_formats(items: list[_Item], usual: str) -> Iterator[Piece]:
    """Text that looks unlike most of its paragraph is between marks."""
    for look, group in groupby(items, lambda x: x.look if x.piece.role is Role.TEXT else usual):
        yield from [Piece(Role.OPEN, "", _FORMAT + look)] if look != usual else ()
        yield from (each.piece for each in group)
        yield from [Piece(Role.CLOSE, "", _FORMAT + look)] if look != usual else ()


class _Part:
    def __init__(self, root: Element, job: Job) -> None:
        self._root, self._job, self._prefix = root, job, root.prefix
        self._changes = self._size = 0

    def rewritten(self) -> str:
        return xml.edited(self._root.data, list(self._edits(self._root)))

    def _edits(self, element: Element) -> Iterator[xml.Edit]:
        for child in element:
            if child.name == "p":
                yield child.inside, child.closing, self._paragraph(child)
            else:
                yield from self._edits(child)

    def _whole(self, element: Element) -> str:
        """A drawing may hold a box with paragraphs of its own."""
        return xml.edited(element.data, list(self._edits(element)), element.start, element.end)

    def _paragraph(self, paragraph: Element) -> str:
        changes, items = self._changes, self._with_fields_whole(paragraph)
        lengths = Counter[str]()
        for piece, look, _ in items:
            lengths[look] += len(piece.text) if piece.role is Role.TEXT else 0
        usual = max(lengths, key=lengths.__getitem__, default="")
        parts, looks = [], [usual]
        for piece in self._job.translated(_with_formats(items, usual), flows=False):
            self._changes += piece.source is None
            if piece.role is Role.TEXT:
                parts.append(self._text(looks[-1], piece.text))
            elif piece.text.startswith(_FORMAT) and piece.role is Role.OPEN:
                looks.append(piece.text.removeprefix(_FORMAT))
            elif piece.text.startswith(_FORMAT):
                looks.pop()
            else:
                parts.append(piece.source or "")
        is_same = self._changes == changes
        return paragraph.between(paragraph.inside, paragraph.closing) if is_same else "".join(parts)

    def _with_fields_whole(self, paragraph: Element) -> list[_Item]:
        """A page number or a cross-reference is a word. Only a link's field has text of its own."""
        items, depth, first = list[_Item](), 0, 0
        for item in self._items(paragraph):
            items.append(item)
            if (edge := item.element.get("fldCharType")) == "begin":
                first, depth = first if depth else len(items) - 1, depth + 1
            elif edge == "end" and depth and not (depth := depth - 1):
                field = items[first:]
                code = "".join(x.element.text for x in field if x.element.name == "instrText")
                if "HYPERLINK" not in code and all(
                    x.element.name not in _ROUND_RUNS for x in field
                ):
                    source = "".join(x.source or self._text(look, x.text) for x, look, _ in field)
                    items[first:] = [item._replace(piece=Piece(Role.WORD, source))]
        return items

    def _text(self, look: str, text: str) -> str:
        name = f"{self._prefix}t"
        return self._run(look, f'<{name} xml:space="preserve">{xml.escaped(text)}</{name}>')

    def _run(self, look: str, content: str) -> str:
        w = self._prefix
        self._size += len(look)  # A long format over many short pieces multiplies.
        self._job.check_size(self._size)
        return f"<{w}r>{f'<{w}rPr>{look}</{w}rPr>' if look else ''}{content}</{w}r>"

    def _items(self, element: Element) -> Iterator[_Item]:
        for child in element:
            if child.name == "r":
                yield from self._items_of_run(child)
            elif child.name in _ROUND_RUNS:
                name = LINK if child.name == "hyperlink" else child.name
                # A content control takes runs only inside its content.
                edges = [Role.BREAK] * 2 if name.startswith("sdt") else [Role.OPEN, Role.CLOSE]
                yield _Item(Piece(edges[0], child.start_tag, name), "", child)
                yield from self._items(child)
                yield _Item(Piece(edges[1], child.end_tag, name), "", child)
            elif edge := _RANGE.fullmatch(child.name):
                role = Role.OPEN if edge[2] == "Start" else Role.CLOSE
                yield _Item(Piece(role, child.source, edge[1] + child.get("id")), "", child)
            elif child.name not in _DROPPED:
                yield _Item(Piece(_role(child), self._whole(child)), "", child)

    def _items_of_run(self, run: Element) -> Iterator[_Item]:
        look = "".join(x.source for x in run.find("rPr") or () if x.name not in _DROPPED)
        for child in run:
            if child.name == "t" or child.name in _CHARACTERS:
                text = _CHARACTERS.get(child.name) or child.text
                yield _Item(Piece(Role.TEXT, "", text), look, child)
            elif child.name != "rPr" and child.name not in _DROPPED:
                yield _Item(Piece(_role(child), self._run(look, self._whole(child))), look, child)
