"""HTML, by turbohtml's tokenizer. It reads as a browser does, and says where each token starts."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain, pairwise

import turbohtml
from fontTools.unicodedata import script_horizontal_direction
from turbohtml import Token, TokenType

from fairseq_mnmt.decoding.documents.pieces import Job, Piece, Role, lines_of, written
from fairseq_mnmt.languages import may_be_same, usual_variety

# These stand within a sentence. Any other tag ends one.
_INLINE = {"a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn", "em", "font", "i"}
_INLINE |= {"img", "ins", "mark", "nobr", "q", "s", "small", "span", "strike", "strong", "sub"}
_INLINE |= {"sup", "time", "u", "wbr"}
_INLINE_CODE = {"code", "kbd", "math", "samp", "svg", "tt", "var"}
_RAW = {"iframe", "noembed", "noframes", "plaintext", "script", "style", "textarea", "xmp"}
_NO_TAGS_INSIDE = {"noscript", "title", *_RAW}
_TAG_START = re.compile("</?[A-Za-z]")
_NOT_PROSE = {"pre", *_RAW, *_INLINE_CODE}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source"}
_VOID |= {"track", "wbr"}
# The open elements that a start tag ends, where their own end tags were left out.
_CELLS, _TERMS = {"p", "td", "th"}, {"p", "dt", "dd"}
_ENDS = {"li": {"p", "li"}, "dt": _TERMS, "dd": _TERMS, "td": _CELLS, "th": _CELLS}
_ENDS |= {"tr": {"tr", *_CELLS}, "option": {"option"}, "body": {"head"}}
_ENDS |= {tag: {"p"} for tag in ["p", "div", "ul", "ol", "table", *(f"h{n}" for n in "123456")]}

_SHOWN = {"alt", "aria-description", "aria-label", "label", "placeholder", "title"}
_SHOWN_META = {"description", "og:description", "og:title", "twitter:description", "twitter:title"}


def rewrite(page: str, job: Job) -> str:
    return written(job.translated(Page(job).pieces(page)), escaped)


def escaped(text: str) -> str:
    return html.escape(text, quote=False).replace("\xa0", "&nbsp;")


class Page:
    """Follows the open elements, to know which text is to stay."""

    def __init__(self, job: Job) -> None:
        self._job, self._language = job, ""
        # Each with the role of all that is inside it, if that is not translated.
        self._open: list[tuple[str, Role | None]] = [("", None)]
        self._counts = Counter[str]()

    @property
    def kept_as(self) -> Role | None:
        return self._open[-1][1]

    def pieces(self, page: str) -> Iterator[Piece]:
        for token, source in _tokens(page):
            if not token:
                yield Piece(Role.BREAK, source)
            elif token.type == TokenType.START_TAG:
                yield self._start(token, source)
            elif token.type == TokenType.END_TAG:
                yield self._end(token.tag or "", source)
            elif self.kept_as or token.type != TokenType.TEXT:
                yield Piece(self.kept_as or Role.BREAK, source)
            elif self._open[-1][0] == "noscript":  # All that it holds is one token.
                is_nested = "<noscript" in source.lower()
                yield Piece(Role.BREAK, source if is_nested else rewrite(source, self._job))
            else:
                yield Piece(Role.TEXT, source, turbohtml.unescape(source))

    def _start(self, token: Token, source: str) -> Piece:
        tag, given = token.tag or "", dict(token.attrs or ())
        while self._open[-1][0] in _ENDS.get(tag, ()):
            self._close()
        if tag == "html":
            self._language = given.get("lang", "")
        outer, wish = self.kept_as, given.get("translate", "").lower()
        is_inline = tag in _INLINE or tag in _INLINE_CODE
        if wish == "yes" and outer is Role.BREAK:
            outer = None
        is_marked = wish == "no" or "notranslate" in given.get("class", "").split()
        is_marked |= self._is_foreign(given.get("lang", ""))
        if not outer and not is_marked:
            source = self._with_attributes(tag, given, source)
        kept_as = outer
        if not outer and (is_marked or tag in _NOT_PROSE):
            kept_as = Role.WORD if is_inline else Role.BREAK
        if is_void := tag in _VOID or (token.self_closing and tag not in _RAW):
            role = Role.POINT
        else:
            role = Role.OPEN
            self._open.append((tag, kept_as))
            self._counts[tag] += 1
        return Piece(kept_as or (role if is_inline else Role.BREAK), source, "" if is_void else tag)

    def _end(self, tag: str, source: str) -> Piece:
        kept_as = self.kept_as
        while self._counts[tag]:
            closed, kept_as = self._close()
            if closed == tag:
                break
        return Piece(kept_as or (Role.CLOSE if tag in _INLINE else Role.BREAK), source, tag)

    def _close(self) -> tuple[str, Role | None]:
        self._counts[self._open[-1][0]] -= 1
        return self._open.pop()

    def _is_foreign(self, language: str) -> bool:
        """As a quotation is that names another language than its page does."""
        own, other = (each.partition("-")[0][:8] for each in (self._language, language))
        return bool(own and other) and not may_be_same(own, other)

    def _with_attributes(self, tag: str, given: dict[str, str], source: str) -> str:
        shown, new = _SHOWN.intersection(given), {}
        if tag == "meta" and given.get("name", given.get("property", "")).lower() in _SHOWN_META:
            shown.add("content")
        if tag == "input" and given.get("type", "").lower() in ("button", "reset", "submit"):
            shown.add("value")
        for name in filter(shown.__contains__, given):
            new[name] = written(self._job.translated([Piece(Role.TEXT, None, given[name])]), str)
        new |= {name: self._job.target for name in ("lang", "xml:lang") if given.get(name)}
        if tag in ("html", "body") and (tag == "html" or "dir" in given):
            script = usual_variety(self._job.target).script
            direction = script_horizontal_direction(script, "LTR").lower()
            if given.get("dir", "ltr").lower() not in (direction, "auto"):
                new["dir"] = direction
        new = {name: value for name, value in new.items() if value != given.get(name)}
        return _with_values(source, tag, new) if new else source


def _tokens(page: str) -> Iterator[tuple[Token | None, str]]:
    """Each with its source. What a browser drops, such as a tag that never ends, has no token."""
    starts = [0, *accumulate(map(len, lines_of(page)))]
    tokens = turbohtml.tokenize(page, capture_source=True)
    placed = ((token, starts[token.line - 1] + token.col) for token in tokens)
    is_raw = False
    for (token, start), (_, end) in pairwise(chain([(None, 0)], placed, [(None, len(page))])):
        source = page[start:end]
        if not token:
            length = 0
        elif token.source:  # It has LF for every line end.
            length = len("".join(lines_of(source)[: token.source.count("\n")]))
            length += len(token.source.rpartition("\n")[2])
        else:
            found = None if is_raw else _TAG_START.search(source)
            length = found.start() if found else len(source)
        is_raw = bool(token and token.type == TokenType.START_TAG and token.tag in _NO_TAGS_INSIDE)
        yield from (x for x in [(token, source[:length]), (None, source[length:])] if x[1])


def _with_values(source: str, tag: str, values: dict[str, str]) -> str:
    """The start tag with these attributes. Its others stay as they are spelt."""
    # Under another name, since a parser drops a tag such as <td> that is out of its place.
    name, end = "x" * len(tag), 1 + len(tag)
    alone = f"<{name}{source[end:]}".replace("\r", " ")
    element = turbohtml.parse(alone, source_locations=True).find(name)
    places = element.source_location.attrs if element and element.source_location else {}
    spans = {key: (x.start_offset, x.end_offset) for key, x in places.items()}
    for key in sorted(values, key=lambda each: spans.get(each, (end, end)), reverse=True):
        first, last = spans.get(key, (end, end))
        value = escaped(values[key]).replace('"', "&quot;")
        source = f'{source[:first]}{" " * (first == last)}{key}="{value}"{source[last:]}'
    return source
