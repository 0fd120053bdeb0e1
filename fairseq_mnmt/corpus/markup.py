"""What TMX, XLIFF and WMT XML share. Nothing is fetched, and no entity grows without bound."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from lxml import etree

from fairseq_mnmt.corpus.records import CorpusFile, Skipped, Unit
from fairseq_mnmt.corpus.text import BOM, declared_encoding, is_pipe, read_text
from fairseq_mnmt.errors import MnmtError

Element = Any  # lxml has no type annotations.

MEMOQ = "{MQXliff}"  # Its namespace.
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_CHARSET = re.compile(rb"""\A\s*<\?xml[^>]*\sencoding=["']([\w.-]+)["']""")
# The declaration, which is an error after a blank line, and says nothing of decoded text.
_DECLARATION_TEXT = re.compile(r"\A(\s*)<\?xml\s[^>]*>")
# The look-behind tries a run of spaces from its start alone, and not again from each of them.
_LINE_BREAK = re.compile(r"(?:(?<![ \t])[ \t]++)?\r?\n[ \t]*")

# Inline elements that stand for the original document's markup, and not for text.
_CODES = {"bpt", "ept", "it", "ph", "ut", "x", "bx", "ex", "sc", "ec"}
_SPACE_TYPE = re.compile(
    r"(?:x-|xlf:)?(?:lb|pb|cb|br|tab|nbsp|(?:line-?|soft-?)?break|newline|(?:soft|hard)-?return)",
    re.IGNORECASE,
)
_SPACE_CODE = re.compile(
    r"""(?: \s
          | <(?:w:)?(?:br|cr|tab|softbreak)\b[^<>]*>          # HTML and Word.
          | &(?:nbsp|\#(?:9|10|13|32|160)|\#x(?:9|a|d|20|a0));
          | \{?\\(?:(?:line|tab|par)\b|[nrt~])\s*\}?          # C and RTF.
        )++""",
    re.IGNORECASE | re.VERBOSE,
)
_MEMOQ_CODE = re.compile(r'<mq:(?>[^<>]*?\sval=")([^"]*)"[^<>]*>')  # Holds the code, escaped.

# What XML forbids and exporters write all the same: control characters, and a bare ampersand.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_BAD_REFERENCE = re.compile(
    r"(?s:(?P<cdata><!\[CDATA\[.*?(?:\]\]>|\Z)))"  # There an ampersand is text.
    r"|&(?!#?[\w.:-]+;)"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]);|&#x0*(?i:[0-8bcef]|1[\da-f]|d[89a-f]\w\w|fff[ef]);"
)
_DAMAGE_MARK = "\ufdd0"  # Unicode keeps this out of text, for such uses.


def read_elements(file: CorpusFile, *names: str) -> Iterator[Element]:
    """Each element with one of these names. It is freed when the next one is asked for."""
    done = 0
    try:
        for element in _parse(_text(file), names):
            yield element
            done += 1
        return
    except etree.XMLSyntaxError as error:
        if is_pipe(file.path):
            raise _malformed(error, file) from None
    try:
        yield from islice(_parse(_with_damage_marked(_text(file)), names), done, None)
    except etree.XMLSyntaxError as error:
        raise _malformed(error, file) from None


def unless_damaged(unit: Unit, element: Element, file: CorpusFile) -> Unit | Skipped:
    if any(text and _DAMAGE_MARK in text for text in unit.texts):
        problem = "malformed XML (a control character, or & without amp;)."
        return Skipped.broken(file.path, element.sourceline, problem)
    return unit


def lineage(element: Element) -> list[Element]:
    return [element, *element.iterancestors()]


def language_of(element: Element | None) -> str:
    if element is None:
        return ""
    return (element.get(_XML_LANG) or element.get("lang") or element.get("language") or "").strip()


def text_of(element: Element | None, file: CorpusFile) -> str | None:
    """A segment's text on one line. Line breaks around it only lay out the file."""
    if element is None:
        return None
    text = "".join(_text_parts(element, file))
    return " ".join(filter(None, _LINE_BREAK.split(text))) if "\n" in text else text


def _text(file: CorpusFile) -> Iterator[str]:
    pieces = read_text(file.path, declared_encoding(file.path, XML_CHARSET) or file.encoding)
    yield _DECLARATION_TEXT.sub(r"\1", next(pieces, "").lstrip(BOM), count=1)
    yield from pieces


def _parse(pieces: Iterable[str], names: Iterable[str]) -> Iterator[Element]:
    parser = etree.XMLPullParser(
        tag=[f"{{*}}{name}" for name in names],
        encoding="utf-8",
        resolve_entities="internal",  # libxml2 limits how far these may expand.
        no_network=True,
        load_dtd=False,
        remove_comments=True,
        remove_pis=True,
    )
    for piece in pieces:
        parser.feed(piece.encode())
        for _, element in parser.read_events():
            yield element
            _free(element)
    parser.close()


def _with_damage_marked(pieces: Iterator[str]) -> Iterator[str]:
    """A file that the parser refused, in a form in which a damaged unit costs only itself.

    The parser's own recovery would drop characters from the text without saying where.
    """
    held: list[str] = []
    for piece in pieces:
        text, end, rest = piece.rpartition(">")
        if end:
            yield _marked("".join([*held, text, end]))
            held.clear()
        held.append(rest)
    yield _marked("".join(held))


def _marked(text: str) -> str:
    text = _BAD_REFERENCE.sub(lambda match: match["cdata"] or _DAMAGE_MARK, text)
    return _CONTROL.sub(_DAMAGE_MARK, text)


def _malformed(error: etree.XMLSyntaxError, file: CorpusFile) -> MnmtError:
    cause = re.sub(r"\s*, line \d+, column \d+$", "", error.msg or "")
    return MnmtError(f"{file.path}, line {max(error.lineno or 1, 1)}: malformed XML ({cause}).")


def _free(element: Element) -> None:
    element.clear(keep_tail=True)
    for ancestor in lineage(element)[:-1]:
        while ancestor.getprevious() is not None:
            del ancestor.getparent()[0]


def _text_parts(element: Element, file: CorpusFile) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag is etree.Entity:
            line = element.sourceline
            raise MnmtError(f"{file.path}, line {line}: {child.text} is not defined.")
        name = etree.QName(child).localname
        if name in _CODES:
            yield "\n" if stands_for_space(child) else ""
        elif name == "cp":  # XLIFF 2 writes a control character so.
            yield "\n" if re.fullmatch("0*(?i:[9a-d]|85|202[89])", child.get("hex", "")) else ""
        elif not _is_deleted(child):
            yield from _text_parts(child, file)
        yield child.tail or ""


def _is_deleted(mark: Element) -> bool:
    """A tracked change in Trados or memoQ."""
    return mark.get("mtype") == "x-sdl-deleted" or mark.get(f"{MEMOQ}tctype") == "del"


def stands_for_space(code: Element) -> bool:
    types = (code.get(name, "") for name in ("ctype", "type", "subType"))
    contents = [code.text or "", *(code.get(name, "") for name in ("equiv-text", "equiv", "disp"))]
    contents += [html.unescape(value) for value in _MEMOQ_CODE.findall(contents[0])]
    return any(map(_SPACE_TYPE.fullmatch, types)) or any(map(_SPACE_CODE.fullmatch, contents))
