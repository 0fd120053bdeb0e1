"""A request's text or HTML as lines to translate, and the way back."""

import html
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from fairseq_mnmt.errors import MnmtError

# These stand within a sentence. Any other tag ends one.
_INLINE = {"a", "abbr", "b", "bdi", "bdo", "big", "cite", "del", "dfn", "em", "font", "i", "img"}
_INLINE |= {"ins", "mark", "q", "s", "small", "span", "strong", "sub", "sup", "time", "u", "wbr"}
_INLINE_CODE = {"code", "kbd", "samp", "var"}
_NOT_PROSE = {"math", "pre", "script", "style", "svg", "textarea", *_INLINE_CODE}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}
_VOID |= {"track", "wbr"}
_STAND_IN = re.compile(r"(</?x\d+/?>)")
_SPACES = re.compile(r"[ \t\r\n\f]+")
# The time of `html.parser` is quadratic in markup that is never closed. Here, as in a browser,
# that reaches to the end of the text, so nothing is read twice.
_MARKUP = regex.compile(
    r"""<!(?=--).*?(?:-->|\Z) | <!\[CDATA\[.*?(?:]]>|\Z) | <[!?][^>]*+>?
    | <(?P<raw>script|style)(?=[\s>])(?![^<>]*/>).*?(?:</(?P=raw)\s*+>|\Z)
    | <(?P<slash>/?)(?P<tag>[a-z][^\s/>]*+)
      (?P<attributes>(?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?+)*+)(?P<end>>?)""",
    regex.VERBOSE | regex.DOTALL | regex.IGNORECASE,
)
_ATTRIBUTE = regex.compile(r"""([^\s=]++)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|\S*+))?+""")


class _Token(NamedTuple):
    kind: str  # text, open, close, void, or kept: what opens an element that is not translated
    tag: str
    source: str


class Passage(NamedTuple):
    """A line to translate, and what comes before it unchanged."""

    before: str
    line: str
    tags: dict[str, str] | None = None  # In HTML: the markup that each stand-in in the line is for.

    def filled(self, translation: str) -> str:
        if self.tags is None:
            return self.before + translation
        parts = _STAND_IN.split(translation)
        escaped = (self.tags.get(x) or html.escape(html.unescape(x), quote=False) for x in parts)
        return self.before + "".join(escaped)


def passages_of(text: str, is_html: bool) -> list[Passage]:
    if is_html:
        return list(_html_passages(text))
    parts = ["", *re.split(r"(\r?\n)", text)]
    return list(map(Passage, parts[::2], parts[1::2]))


def joined(passages: Sequence[Passage], translations: Iterator[str]) -> str:
    return "".join(passage.filled(next(translations)) for passage in passages)


def _tokens(text: str) -> Iterator[_Token]:
    """Markup is copied from the input, so it comes back as it was written."""
    start = 0
    for found in _MARKUP.finditer(text):
        if found["end"] == "":  # "a <b" is text.
            break
        if start < found.start():
            yield _Token("text", "", text[start : found.start()])
        tag, source, start = (found["tag"] or "").lower(), found[0], found.end()
        if found["slash"]:
            yield _Token("close", tag, source)
        elif not tag or tag in _VOID or source.endswith("/>"):
            yield _Token("void", tag, source)
        else:
            is_kept = tag in _NOT_PROSE or _is_marked(found["attributes"])
            yield _Token("kept" if is_kept else "open", tag, source)
    if start < len(text):
        yield _Token("text", "", text[start:])


def _is_marked(attributes: str) -> bool:
    given = {key.lower(): value.strip("\"'") for key, value in _ATTRIBUTE.findall(attributes)}
    return given.get("translate") == "no" or "notranslate" in given.get("class", "")


def _pieces(text: str) -> Iterator[_Token]:
    """An element that is to be kept is one void piece."""
    tokens = _tokens(text)
    for token in tokens:
        if token.kind != "kept":
            yield token
            continue
        sources, depth = [token.source], 1
        while depth and (inner := next(tokens, None)):
            sources.append(inner.source)
            if inner.tag == token.tag and inner.kind != "void":
                depth += -1 if inner.kind == "close" else 1
        yield _Token("void", token.tag, "".join(sources))


def _html_passages(text: str) -> Iterator[Passage]:
    before: list[str] = []
    line: list[str] = []
    tags: dict[str, str] = {}
    opened: dict[str, list[int]] = {}
    for number, (kind, tag, source) in enumerate(_pieces(text)):
        if kind == "text" and (line or source.strip()):
            line.append(html.escape(_SPACES.sub(" ", _unescaped(source)), quote=False))
        elif tag in _INLINE or tag in _INLINE_CODE:
            if kind == "open":
                opened.setdefault(tag, []).append(number)
                line.append(f"<x{number}>")
            elif kind == "close" and opened.get(tag):
                line.append(f"</x{opened[tag].pop()}>")
            else:
                line.append(f"<x{number}/>")
            tags[line[-1]] = source
        elif line:
            yield Passage("".join(before), "".join(line), tags)
            before, line, tags, opened = [source], [], {}, {}
        else:
            before.append(source)
    yield Passage("".join(before), "".join(line), tags)


def _unescaped(source: str) -> str:
    try:
        return html.unescape(source)
    except ValueError:
        raise MnmtError("q holds a character reference with thousands of digits.") from None
