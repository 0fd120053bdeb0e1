"""gettext catalogues."""

import gettext
import re
from collections.abc import Iterator
from tempfile import NamedTemporaryFile
from typing import Any

from fairseq_mnmt.corpus.lines import one_line, read_lines
from fairseq_mnmt.corpus.readers.file_names import language_in_name, locale_in
from fairseq_mnmt.corpus.readers.headings import read_heading
from fairseq_mnmt.corpus.readers.units import TARGET, UNTRANSLATED, Request, Skipped, Unit
from fairseq_mnmt.corpus.text import declared_encoding
from fairseq_mnmt.errors import MnmtError

_CHARSET = re.compile(rb'"Content-Type:[^"]*charset=([\w.-]+)')
_ESCAPE = re.compile(r"\\\\|((?:\\[23][0-7]{2})+)")  # polib knows no octal ones.
_PLURAL_RULE = re.compile(r"plural\s*=([^;]+)")
# GNOME and KDE have translators put their own names here.
_CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}
_LONGEST_ENTRY = 10_000  # lines. polib copies an entry's text again for each of them.
_ONE, _MANY = 1, 5  # The counts whose forms translate `msgid` and `msgid_plural`.


def read_po(request: Request) -> Iterator[Unit | Skipped]:
    """Messages are in English, as gettext assumes, unless the header has X-Source-Language."""
    catalogue = _parse(request)
    header = catalogue.metadata
    source = header.get("X-Source-Language") or "en"
    labels = source, _target(header.get("Language", ""), source, request)
    singular, plural = _plural_forms(header.get("Plural-Forms", ""))
    for entry in catalogue:
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            forms = entry.msgstr_plural
            pairs = [(entry.msgid, forms.get(singular)), (entry.msgid_plural, forms.get(plural))]
        for message, translation in pairs:
            if translation and not (entry.fuzzy or entry.obsolete or message in _CREDITS):
                texts = (one_line(text.strip("\r\n")) for text in (message, translation))
                yield Unit(labels, tuple(texts))
            else:
                yield UNTRANSLATED


def _target(declared: str, source: str, request: Request) -> str:
    """Old catalogues give the language's name, or leave it to the name of the file or folder."""
    path, languages = request.path, request.languages
    if declared.isalpha():
        return read_heading(declared, languages).language or declared
    named = language_in_name(path, languages) or locale_in(path.parent.name, languages)
    target = declared or (named if named != source else "") or TARGET
    return target.replace("@latin", "-Latn").replace("@", "-")


def _parse(request: Request) -> Any:
    import polib

    encoding = declared_encoding(request.path, _CHARSET) or request.encoding
    lines = _of_short_entries(read_lines(request.path, encoding), request)

    def unescape(match: re.Match[str]) -> str:
        octets = bytes(int(octet, 8) for octet in (match[1] or "").split("\\")[1:])
        return octets.decode(encoding or "utf-8") or match[0]

    # Given text in place of a file, polib would also end lines at U+2028 and its like.
    with NamedTemporaryFile("w", encoding="utf-8") as copy:
        try:
            copy.writelines(f"{_ESCAPE.sub(unescape, line)}\n" for line in lines)
            copy.flush()
            return polib.pofile(copy.name, encoding="utf-8")
        except (OSError, ValueError) as error:
            cause = " ".join(str(error).replace(copy.name, "").split())
            raise MnmtError(f"{request.path} is malformed: {cause}.") from None


def _of_short_entries(lines: Iterator[str], request: Request) -> Iterator[str]:
    start = 1
    for number, line in enumerate(lines, start=1):
        if line.lstrip("#~ \t").startswith("msgid"):
            start = number
        if number - start > _LONGEST_ENTRY:
            raise MnmtError(
                f"{request.path}, line {start}: this entry has over {_LONGEST_ENTRY:,} lines."
            )
        yield line


def _plural_forms(header: str) -> tuple[int, int]:
    try:
        form = gettext.c2py(rule[1] if (rule := _PLURAL_RULE.search(header)) else "n != 1")
        return form(_ONE), form(_MANY)
    except (ValueError, ZeroDivisionError):  # Such as a template's `plural=EXPRESSION`.
        return 0, 1
