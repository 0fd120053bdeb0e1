"""Whole documents: take out the texts with their inline marks, translate them, put them back.

A format is one function that rewrites its content, and asks a `Job` for each translation. It runs
once to collect the texts, and again when they have been translated together.
"""

import codecs
import re
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from io import BytesIO
from pathlib import Path
from typing import Any, AnyStr, Generic, NamedTuple

from fairseq_mnmt.corpus.localisation import PO_CHARSET
from fairseq_mnmt.corpus.markup import XML_CHARSET
from fairseq_mnmt.corpus.text import BOM, is_encoding, plain_name, read_text
from fairseq_mnmt.decoding.documents.pieces import Job
from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.languages import is_same, parse_code

LARGEST = 100_000_000  # bytes
TEXT, DOCX = "text", "docx"
_HTML_CHARSET = re.compile(rb"""<meta\s[^<>]*charset=["']?([\w-]+)""", re.IGNORECASE)


class _Format(NamedTuple):
    function: str  # Imported when it is needed.
    suffixes: str
    charset: re.Pattern[bytes] | None = None  # Finds the encoding that a file names for itself.
    has_references: bool = False  # Then any encoding can spell any character.


FORMATS = {
    TEXT: _Format("plain.rewrite_lines", ".txt"),
    "wrapped": _Format("plain.rewrite_wrapped", ""),
    "html": _Format("html.rewrite", ".html .htm", _HTML_CHARSET, has_references=True),
    "markdown": _Format("markdown.rewrite", ".md .markdown"),
    "po": _Format("po.rewrite", ".po .pot", PO_CHARSET),
    "json": _Format("messages.rewrite_json", ".json"),
    "xliff": _Format("xliff.rewrite", ".xlf .xliff", XML_CHARSET, has_references=True),
    "srt": _Format("subtitles.rewrite_srt", ".srt"),
    "vtt": _Format("subtitles.rewrite_vtt", ".vtt"),
    DOCX: _Format("docx.rewrite", ".docx"),
}
SUFFIXES = {suffix: name for name, each in FORMATS.items() for suffix in each.suffixes.split()}
# Translating these as lines would destroy them.
_OTHER_STRUCTURED = re.compile(
    r"\.(adoc|arb|ass|csv|dita|doc|docm|epub|ftl|idml|ini|ipynb|json[5cl]|mdx|mo|ndjson|od[pst]|pdf"
    r"|php|plist|pptx?|properties|res[wx]|rst|rtf|sbv|sgml?|ssa|strings(dict)?|svg|tbx|tex|tmx|toml"
    r"|ts|tsv|ttml|xcstrings|xhtml|xlsx?|xml|ya?ml)"
)
_UNICODE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_HEAD = 4096  # bytes, within which a file names its encoding
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def format_of(name: str | Path, source: str = "") -> str:
    """By a file's name. One that ends in its `source` language, as `test.arb` may, is lines."""
    suffix = Path(plain_name(Path(name))).suffix.lower()
    is_known = suffix in SUFFIXES or _OTHER_STRUCTURED.fullmatch(suffix)
    if not is_known or (source and is_same(suffix[1:], source)):
        return TEXT
    if suffix not in SUFFIXES:
        raise MnmtError(
            f"{name}: {suffix} files have a structure that translating would destroy. Convert it "
            f"to one of {', '.join(SUFFIXES)}, or give --format text to take it as plain lines."
        )
    return SUFFIXES[suffix]


class Document(Generic[AnyStr]):
    """`texts` are the lines to translate, each once. `write` gives the content's own type."""

    def __init__(
        self,
        content: AnyStr,
        format: str,
        target: str,
        name: str = "the document",
        encoding: str | None = None,
        limit: int = LARGEST,
    ) -> None:
        check_choice("--format", format, FORMATS)
        module, function = FORMATS[format].function.split(".")
        self._rewrite = getattr(import_module(f"{__name__}.{module}"), function)
        self._job = partial(Job, name, _tag(target), limit)
        self._job(str).check_size(len(content))
        self._content: Any = content
        self._encode: Callable[[Any], Any] = lambda same: same
        if isinstance(content, bytes) and format != DOCX:
            self._content, self._encode = _decoded(content, FORMATS[format], name, encoding)
        texts: dict[str, str] = {}
        self._rewrite(self._content, self._job(lambda line: texts.setdefault(line, line)))
        self.texts = [line for line in texts if not _SURROGATE.search(line)]

    def write(self, translations: Iterable[str]) -> AnyStr:
        known = dict(zip(self.texts, translations, strict=True))

        def translate(line: str) -> str:
            """It has no line end or control character that its source lacks."""
            own = set(_CONTROL.findall(line))
            return _CONTROL.sub(lambda x: x[0] if x[0] in own else " ", known.get(line, line))

        return self._encode(self._rewrite(self._content, self._job(translate)))


def _tag(code: str) -> str:
    """As documents spell a language: `de` for `deu_Latn`."""
    from langcodes import standardize_tag, tag_is_valid

    code = parse_code(code).replace("_", "-")
    return standardize_tag(code) if tag_is_valid(code) else code


def _decoded(
    content: bytes, format: _Format, name: str, encoding: str | None
) -> tuple[str, Callable[[str], bytes]]:
    """The text with LF for its line ends if all are alike, and the way back to bytes."""
    found = format.charset.search(content[:_HEAD]) if format.charset else None
    if found and is_encoding(named := found[1].decode()) and "<".encode(named) == b"<":
        named = codecs.lookup(named).name
        # Browsers and editors mean this by both.
        encoding = "cp1252" if named in ("ascii", "iso8859-1") else named
    stream = BytesIO(content)
    stream.name = name
    text = "".join(read_text(stream, encoding))
    marked = next((each for each in _UNICODE if content.startswith(BOM.encode(each))), "")
    codec = marked or (format.has_references and encoding) or "utf-8"
    end = "\n"
    if text.count("\r") and text.count("\n") in (0, text.count("\r\n")):
        end = "\r\n" if "\n" in text else "\r"

    def encode(new: str) -> bytes:
        return (BOM * bool(marked) + new.replace("\n", end)).encode(codec, "xmlcharrefreplace")

    return text.removeprefix(BOM).replace(end, "\n"), encode
