"""XML as expat reads it, with each element's place, so that all else keeps its bytes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from fairseq_mnmt.decoding.documents.pieces import DEEPEST, Job

_ATTRIBUTE = re.compile(r"""(?<!\s)(\s++)([^\s=]++)\s*+=\s*+(?:"[^"]*+"|'[^']*+')""")


@dataclass(slots=True, eq=False)
class Element:
    """Names lack the prefix that the root has. It spans four positions: `<a>`, `…` and `</a>`."""

    data: bytes
    name: str
    attributes: dict[str, str]
    start: int
    inside: int = 0
    closing: int = 0
    end: int = 0
    content: list["Element | str"] = field(default_factory=list)

    def get(self, name: str, default: str = "") -> str:
        return self.attributes.get(name, default)

    def find(self, name: str) -> "Element | None":
        return next((each for each in self if each.name == name), None)

    def __iter__(self) -> Iterator["Element"]:
        return (each for each in self.content if isinstance(each, Element))

    def between(self, start: int, end: int) -> str:
        return self.data[start:end].decode()

    @property
    def text(self) -> str:
        return "".join(x if isinstance(x, str) else x.text for x in self.content)

    @property
    def source(self) -> str:
        return self.between(self.start, self.end)

    @property
    def start_tag(self) -> str:
        return self.between(self.start, self.inside)

    @property
    def end_tag(self) -> str:
        return self.between(self.closing, self.end)

    @property
    def prefix(self) -> str:
        """With its colon."""
        found = re.match(r"<([^\s/>:]+:)", self.start_tag)
        return found[1] if found else ""


Edit = tuple[int, int, str]  # a start, an end, and what takes their place


def parse(data: bytes, job: Job) -> Element:
    """The root. A document type's entities could grow without bound, and are refused."""
    parser = expat.ParserCreate("utf-8")
    opened = [Element(data, "", {}, 0)]
    waiting: list[tuple[Element, str]] = []  # A tag ends where the next thing starts.
    prefix = None

    def pass_by(*_: object) -> None:
        while waiting:
            setattr(*waiting.pop(), parser.CurrentByteIndex)

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal prefix
        pass_by()
        if len(opened) > DEEPEST:
            raise job.error(f"it nests over {DEEPEST} deep.", parser.CurrentLineNumber)
        prefix = name[: name.find(":") + 1] if prefix is None else prefix
        attributes = {key.removeprefix(prefix): value for key, value in attributes.items()}
        element = Element(data, name.removeprefix(prefix), attributes, parser.CurrentByteIndex)
        opened[-1].content.append(element)
        opened.append(element)
        waiting.append((element, "inside"))

    def end(_: str) -> None:
        pass_by()
        opened[-1].closing, opened[-1].end = parser.CurrentByteIndex, len(data)
        waiting.append((opened.pop(), "end"))

    def text(characters: str) -> None:
        pass_by()
        opened[-1].content.append(characters)

    def refuse(*_: object) -> None:
        raise job.error("it has entities or defaults of its own.", parser.CurrentLineNumber)

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.DefaultHandlerExpand = text, pass_by
    parser.EntityDeclHandler = parser.AttlistDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise job.error(f"malformed XML ({expat.ErrorString(error.code)}).", error.lineno) from None
    return next(iter(opened[0]))


def edited(data: bytes, edits: list[Edit], start: int = 0, end: int | None = None) -> str:
    """The stretch from `start` to `end`."""
    parts = []
    for first, last, new in sorted(edits):
        parts += [data[start:first].decode(), new]
        start = last
    return "".join([*parts, data[start:end].decode()])


def escaped(text: str) -> str:
    return escape(text, {"\r": "&#13;"})


def with_attributes(tag: str, values: Mapping[str, str]) -> str:
    """A start tag that has these too, or in place of its own."""
    left = {key: f"{key}={quoteattr(value)}" for key, value in values.items()}
    tag = _ATTRIBUTE.sub(lambda x: x[1] + left.pop(x[2]) if x[2] in left else x[0], tag)
    end = len(tag) - (2 if tag.endswith("/>") else 1)
    return " ".join([tag[:end], *left.values()]) + tag[end:]
