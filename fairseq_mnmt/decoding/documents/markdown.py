"""CommonMark with GitHub's additions, by pulldown-cmark, which gives each event's bytes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise, product
from typing import Any, NamedTuple

import pyromark
from pyromark import Options

from fairseq_mnmt.decoding.documents import html
from fairseq_mnmt.decoding.documents.pieces import LINK, Job, Piece, Role, written

_OPTIONS = (
    Options.ENABLE_FOOTNOTES
    | Options.ENABLE_GFM
    | Options.ENABLE_HEADING_ATTRIBUTES
    | Options.ENABLE_MATH
    | Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
    | Options.ENABLE_STRIKETHROUGH
    | Options.ENABLE_TABLES
    | Options.ENABLE_TASKLISTS
    | Options.ENABLE_YAML_STYLE_METADATA_BLOCKS
)
_TAGS = {"Emphasis": "em", "Strong": "strong", "Strikethrough": "del"}
_ROLES = {"SoftBreak": Role.TEXT, "Text": Role.TEXT, "HardBreak": Role.BREAK}
_ROLES |= dict.fromkeys(["Code", "DisplayMath", "InlineMath"], Role.WORD)
_ROLES |= dict.fromkeys(["FootnoteReference", "InlineHtml"], Role.POINT)
_INLINE = {"Image", "Link", *_TAGS, *_ROLES}
_SHORT = ("Collapsed", "Shortcut")
_HAVE_TEXT = ("Inline", "Reference", *_SHORT)  # Unlike an address in <>, or a wiki's link.
# A line that a site generator reads, though CommonMark takes it for part of a paragraph.
_DIRECTIVE = re.compile(r"\s*(?::::|!!! |\?\?\?\+? |\{%|\{\{[<%])")

# These are escaped always, the next in their places, and the last only if they would be markup.
_NEVER_BARE = r"\\|<(?=[A-Za-z/!?])|\[(?=\^)"
_IN_BLOCK = {"TableCell": r"|\|", "Heading": r"|#(?=\s*$)|\}(?<!\}\})(?=\s*$)"}
_STARTS_A_BLOCK = re.compile(r"^(\s*(?:\d{1,9}(?=[.)](?:\s|$)))?)((?<=\d)[.)]|[-+*_>=#\[`~:|])")
_MAY_BE_MARKUP = r"|[`*\[\]<~$]|&(?=#?\w+;)|!$|_(?:(?<![^\W_]_)|(?![^\W_]))"


class _Event(NamedTuple):
    kind: str
    role: Role | None  # OPEN or CLOSE, for what has both
    value: Any
    start: int
    end: int


class _Short(str):
    """The end of a link such as `[guide]`, whose text is also the name of its target."""

    in_full: str


def rewrite(text: str, job: Job) -> str:
    data, page, writer = text.encode(), html.Page(job), _Writer(text, job)
    parts, done, block = [], 0, ""
    for is_inline, group in groupby(_events(text), lambda each: each.kind in _INLINE):
        events, edits = list(group), []
        if not is_inline:
            block = events[-1].kind if events[-1].role is Role.OPEN else ""
            edits = list(_html_blocks(events, data, page, job))
        elif block not in ("CodeBlock", "MetadataBlock") and not page.kept_as:
            bounds = _bounds(events, data)
            sources = [data[start:end].decode() for start, end in pairwise(bounds)]
            pieces = _with_directives_kept(list(_pieces(events, sources, job)))
            edits = [(bounds[0], bounds[-1], writer.rewritten(pieces, block))]
        for start, end, new in edits:
            parts += [data[done:start].decode(), new]
            done = end
    return "".join([*parts, data[done:].decode()])


def _events(text: str) -> Iterator[_Event]:
    def named(thing: Any) -> tuple[str, Any]:
        return (thing, None) if isinstance(thing, str) else next(iter(thing.items()))

    # `[[Page]]` is a wiki's link, but not in a file that writes `[[PDF]](address)`.
    options = _OPTIONS if "]](" in text else _OPTIONS | Options.ENABLE_WIKILINKS
    for event, span in pyromark.events_with_range(text, options=options):
        kind, value = named(event)
        if role := {"Start": Role.OPEN, "End": Role.CLOSE}.get(kind):
            kind, value = named(value)
        if value != "":
            yield _Event(kind, role, value, span["start"], span["end"])


def _html_blocks(
    events: Sequence[_Event], data: bytes, page: html.Page, job: Job
) -> Iterator[tuple[int, int, str]]:
    for is_html, group in groupby(events, lambda each: each.kind == "Html"):
        lines = list(group)
        # Inside a block quote, the marks before its lines would be taken for text.
        if is_html and not any(data[x.end : y.start].strip() for x, y in pairwise(lines)):
            start, end = lines[0].start, lines[-1].end
            pieces = job.translated(page.pieces(data[start:end].decode()))
            yield start, end, written(pieces, lambda x: html.escaped(x).replace("[", "&#91;"))


def _bounds(events: Sequence[_Event], data: bytes) -> list[int]:
    """Where each event's own source starts. It reaches to the next, over a new line's indent."""
    starts, links, done = [], [], 0
    for kind, role, value, start, end in events:
        if kind == "Text" and start > done and data[start - 1 : start] == b"\\":
            start -= 1
        elif role is Role.OPEN:
            links += [] if kind in _TAGS else [value["link_type"]]
            end = start + 1
        elif role is Role.CLOSE and kind in _TAGS:
            start = end - 1 - (kind == "Strong" or data[end - 2 : end] == b"~~")
        elif role is Role.CLOSE:
            start = max(data.find(b"]", done, end), done)
            end += 2 * (links.pop() == "Collapsed" and data[end : end + 2] == b"[]")
        starts.append(start)
        done = end
    return [*starts, done]


def _pieces(events: Sequence[_Event], sources: Sequence[str], job: Job) -> Iterator[Piece]:
    page, links = html.Page(job), []
    for (kind, edge, value, *_), source in zip(events, sources, strict=True):
        role, text = edge or _ROLES[kind], LINK if kind == "Link" else kind
        is_link = kind in ("Image", "Link")
        links += [value] if is_link and edge is Role.OPEN else []
        if links and links[-1]["link_type"] not in _HAVE_TEXT:
            role = Role.WORD
        elif role is Role.TEXT:
            text = value or " "
        elif kind == "InlineHtml":
            role, tag, text = next(page.pieces(value))
            source = tag or "" if source == value else source
        if is_link and edge is Role.CLOSE and (link := links.pop())["link_type"] in _SHORT:
            source = _Short(source)
            source.in_full = f"][{link['id']}]"
        yield Piece(page.kept_as or role, source, text)


def _with_directives_kept(pieces: list[Piece]) -> list[Piece]:
    ends = [n for n, each in enumerate(pieces) if (each.source or "").lstrip(" \r")[:1] == "\n"]
    for before, after in pairwise([-1, *ends, len(pieces)]):
        if _DIRECTIVE.match(written(pieces[before + 1 : after], str)):
            line = slice(max(before, 0), after + 1)
            pieces[line] = [each._replace(role=Role.BREAK) for each in pieces[line]]
    return pieces


class _Writer:
    def __init__(self, text: str, job: Job) -> None:
        self._job = job
        defined = {x.casefold() for x in pyromark.reference_definitions(text, options=_OPTIONS)}
        self._parser = pyromark.Markdown(
            options=_OPTIONS,
            broken_link_callback=lambda x: (
                ("", "") if x["reference"].casefold() in defined else None
            ),
        )

    def rewritten(self, pieces: Sequence[Piece], block: str) -> str:
        return self._text(self._with_images_whole(pieces, block), block)

    def _text(self, pieces: Iterable[Piece], block: str, is_alone: bool = True) -> str:
        """As plainly as it can be spelt and still mean the same."""
        new = list(self._job.translated(pieces))
        if all(each.source is not None for each in new):
            return written(new, str)
        if not is_alone:  # A bracket could end what is round it.
            return _spelt(new, block, False, True)
        wanted = self._parser.html(f"x {(safest := _spelt(new, block, True, True))}")
        spellings = (_spelt(new, block, *how) for how in product([False, True], repeat=2))
        return next((x for x in spellings if self._parser.html(f"x {x}") == wanted), safest)

    def _with_images_whole(self, pieces: Sequence[Piece], block: str) -> Iterator[Piece]:
        """An image is a word of its sentence, and its description a text of its own."""
        first = depth = 0
        for number, piece in enumerate(pieces):
            if piece.text == "Image" and piece.role is Role.OPEN:
                first, depth = first if depth else number, depth + 1
            elif piece.text == "Image" and piece.role is Role.CLOSE and depth:
                if not (depth := depth - 1):
                    inside = pieces[first + 1 : number]
                    old, new = written(inside, str), self._text(inside, block, is_alone=False)
                    end = piece.source if new == old else _in_full(piece)
                    yield Piece(Role.WORD, f"{pieces[first].source}{new}{end}")
            elif not depth:
                yield piece
        yield from pieces[first:] if depth else ()


def _in_full(piece: Piece) -> str:
    return getattr(piece.source, "in_full", piece.source or "")


def _spelt(pieces: Sequence[Piece], block: str, has_tags: bool, is_escaped: bool) -> str:
    """`**` is no mark between a quote and a letter, so emphasis may need HTML's tags."""
    special = re.compile(_NEVER_BARE + _IN_BLOCK.get(block, "") + _MAY_BE_MARKUP * is_escaped)
    parts = ["" if block in _IN_BLOCK else "\n"]
    for piece in pieces:
        if piece.source is None:
            text = special.sub(lambda x: "&lt;" if x[0] == "<" else f"\\{x[0]}", piece.text)
            if "\n" in parts[-1]:
                text = _STARTS_A_BLOCK.sub(r"\1\\\2", text)
            elif parts[-1].endswith("]") and text[0] in "([:":
                text = f"\\{text}"
        elif has_tags and piece.role in (Role.OPEN, Role.CLOSE) and piece.text in _TAGS:
            text = f"<{'/' * (piece.role is Role.CLOSE)}{_TAGS[piece.text]}>"
        else:
            text = _in_full(piece)
        parts.append(text)
    return "".join(parts[1:])
