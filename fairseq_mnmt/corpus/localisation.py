"""Translators' files: TMX, XLIFF 1.2 and 2 with the dialects of Trados and memoQ, and gettext."""

import gettext
import re
from collections.abc import Iterator
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from fairseq_mnmt.corpus.markup import (
    MEMOQ,
    Element,
    language_of,
    lineage,
    read_elements,
    stands_for_space,
    text_of,
    unless_damaged,
)
from fairseq_mnmt.corpus.names import language_named
from fairseq_mnmt.corpus.records import (
    SOURCE,
    TARGET,
    UNTRANSLATED,
    CorpusFile,
    Skipped,
    Unit,
    checked_id,
)
from fairseq_mnmt.corpus.text import declared_encoding, one_line, plain_name, read_lines
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import is_same

_LOCALE = re.compile(r"[a-z]{2,3}([-_][A-Z][A-Za-z]{1,3})*")

# In these states a target is a copy of the source, or out of date. XLIFF 2 has the last.
UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}
_APPROVED_STATES = {"translated", "signed-off", "final"}
_TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_FUZZY_PERCENT = re.compile(r"[1-9]\d?")

PO_CHARSET = re.compile(rb'"Content-Type:[^"]*charset=([\w.-]+)')
_ESCAPE = re.compile(r"\\\\|((?:\\[23][0-7]{2})+)")  # polib knows no octal ones.
_PLURAL_RULE = re.compile(r"plural\s*=([^;]+)")
# GNOME and KDE have translators put their own names here.
CREDITS = {"translator-credits", "translator_credits", "Your names", "Your emails"}
_LONGEST_ENTRY = 10_000  # lines. polib copies an entry's text again for each of them.
_ONE, _MANY = 1, 5  # The counts whose forms translate `msgid` and `msgid_plural`.


def read_tmx(file: CorpusFile) -> Iterator[Unit | Skipped]:
    """Of two translations into one language, the first counts."""
    for unit in read_elements(file, "tu"):
        texts: dict[str, str | None] = {}
        for variant in unit.iterchildren("{*}tuv"):
            texts.setdefault(language_of(variant), text_of(variant.find("{*}seg"), file))
        yield unless_damaged(Unit(tuple(texts), tuple(texts.values())), unit, file)


class _Scope(NamedTuple):
    """What an element of XLIFF says of itself, or inherits from those round it."""

    source: str = SOURCE
    target: str = ""
    translate: str = ""
    id: str = ""

    def enter(self, element: Element, file: CorpusFile) -> "_Scope":
        get = element.get
        path = "/".join(filter(None, [self.id, get("original") or get("id")]))
        return _Scope(
            get("source-language") or get("srcLang") or self.source,
            get("target-language") or get("trgLang") or self.target,
            get("translate") or self.translate,
            checked_id(path, file.path),
        )


def read_xliff(file: CorpusFile) -> Iterator[Unit | Skipped]:
    """A unit for each segment, with its source first."""
    named = _language_in_name(file.path, file.languages)
    spaces: set[str] = set()  # Trados says in a file's header what each inline code stands for.
    scopes: dict[Element, _Scope] = {}  # Of the open elements, so that each is read once.
    for unit in read_elements(file, "trans-unit", "unit", "tag-defs"):
        if unit.tag.endswith("tag-defs"):
            spaces = {tag.get("id") for tag in unit if any(map(stands_for_space, tag))}
            continue
        _mark_spaces(unit, spaces)
        scope, earlier, scopes = _Scope(), scopes, {}
        for element in reversed(lineage(unit)):
            scope = scopes[element] = earlier.get(element) or scope.enter(element, file)
        for segment in unit.findall("{*}segment") or [unit]:
            inner = scope if segment is unit else scope.enter(segment, file)
            yield from _segment_units(segment, inner, named, file)


def _mark_spaces(unit: Element, trados_ids: set[str]) -> None:
    """Give the type of a line break to the codes that only refer to white space."""
    # XLIFF 2 keeps the markup at the start of its unit.
    stored = {data.get("id", "") for data in unit.iter("{*}data") if stands_for_space(data)}
    for code in unit.iter("{*}x", "{*}ph", "{*}sc", "{*}ec") if stored or trados_ids else ():
        if code.get("dataRef") in stored or (code.tag[-1] == "x" and code.get("id") in trados_ids):
            code.set("ctype", "lb")


def _segment_units(
    segment: Element, scope: _Scope, named: str, file: CorpusFile
) -> Iterator[Unit | Skipped]:
    source, target = segment.find("{*}source"), segment.find("{*}target")
    source_label = language_of(source) or scope.source
    target_label = language_of(target) or scope.target
    if not target_label:
        target_label = named if named and not is_same(named, source_label) else TARGET
    is_translated = scope.translate != "no" and _is_translated(segment, target)
    trados = {facts.get("id"): facts for facts in segment.iterfind(f"{_TRADOS}seg-defs/*")}
    memoq = _memoq_state(segment)
    for part_id, *parts in _parts(segment, source, target):
        texts = tuple(text_of(part, file) for part in parts)
        state, percent = _trados_state(trados[part_id]) if part_id in trados else memoq
        if is_translated and texts[1] and not _is_unfinished(state, percent, len(set(texts)) == 1):
            key = "/".join(filter(None, [scope.id, part_id]))
            yield unless_damaged(Unit((source_label, target_label), texts, key), segment, file)
        else:
            yield UNTRANSLATED


def _is_translated(segment: Element, target: Element | None) -> bool:
    if target is None or segment.get("restype") == "x-gettext-domain-header":
        return False
    state = target.get("state") or segment.get("state")
    qualifier = target.get("state-qualifier", "")
    # A fuzzy match translates another sentence, until somebody has mended it.
    is_doubtful = qualifier == "fuzzy-match" or qualifier.startswith("rejected-")
    return state not in UNTRANSLATED_STATES and (not is_doubtful or state in _APPROVED_STATES)


def _trados_state(facts: Element) -> tuple[str, str]:
    """A segment's state, and how well the translation memory matched it."""
    percent = facts.get("percent", "") if facts.get("origin") == "tm" else ""
    return facts.get("conf", "Draft"), percent


def _memoq_state(segment: Element) -> tuple[str, str]:
    state = segment.get(f"{MEMOQ}status", "")
    return state, segment.get(f"{MEMOQ}percent", "") if state == "PreTranslated" else ""


def _is_unfinished(state: str, percent: str, is_copy: bool) -> bool:
    """Rejected, or an unconfirmed copy or fuzzy match."""
    is_unconfirmed = state in ("Draft", "NotStarted", "PreTranslated")
    is_fuzzy = bool(_FUZZY_PERCENT.fullmatch(percent))
    return state.startswith("Rejected") or (is_unconfirmed and (is_copy or is_fuzzy))


def _parts(
    segment: Element, source: Element, target: Element
) -> list[tuple[str, Element, Element]]:
    """XLIFF 1.2 marks the sentences of a paragraph in `seg-source`, and matches them by `mid`."""
    sources, targets = _marked(segment.find("{*}seg-source")), _marked(target)
    if sources and (targets or target is None):
        return [(key, sentence, targets.get(key)) for key, sentence in sources.items()]
    return [("", source, target)]


def _marked(element: Element | None) -> dict[str, Element]:
    marks = () if element is None else element.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid", str(position)): mark for position, mark in enumerate(marks)}


def read_po(file: CorpusFile) -> Iterator[Unit | Skipped]:
    """Messages are in English, as gettext assumes, unless the header has X-Source-Language."""
    encoding = declared_encoding(file.path, PO_CHARSET) or file.encoding
    catalogue = parse_po(read_lines(file.path, encoding), str(file.path), encoding)
    header = catalogue.metadata
    source = header.get("X-Source-Language") or "en"
    labels = source, _po_target(header.get("Language", ""), source, file)
    singular, plural = _plural_forms(header.get("Plural-Forms", ""))
    for entry in catalogue:
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            forms = entry.msgstr_plural
            pairs = [(entry.msgid, forms.get(singular)), (entry.msgid_plural, forms.get(plural))]
        for message, translation in pairs:
            if translation and not (entry.fuzzy or entry.obsolete or message in CREDITS):
                texts = (one_line(text.strip("\r\n")) for text in (message, translation))
                yield Unit(labels, tuple(texts))
            else:
                yield UNTRANSLATED


def _po_target(declared: str, source: str, file: CorpusFile) -> str:
    """Old catalogues give the language's name, or leave it to the name of the file or folder."""
    path, languages = file.path, file.languages
    if declared.isalpha():
        return language_named(declared, languages) or declared
    named = _language_in_name(path, languages) or _locale_in(path.parent.name, languages)
    target = declared or (named if named != source else "") or TARGET
    return target.replace("@latin", "-Latn").replace("@", "-")


def parse_po(lines: Iterator[str], name: str, encoding: str | None = None) -> Any:
    """polib's catalogue. `encoding` is that of its octal escapes."""
    import polib

    lines = _of_short_entries(lines, name)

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
            raise MnmtError(f"{name} is malformed: {cause}.") from None


def _of_short_entries(lines: Iterator[str], name: str) -> Iterator[str]:
    start = 1
    for number, line in enumerate(lines, start=1):
        if line.lstrip("#~ \t").startswith("msgid"):
            start = number
        if number - start > _LONGEST_ENTRY:
            raise MnmtError(f"{name}, line {start}: this entry has over {_LONGEST_ENTRY:,} lines.")
        yield line


def _plural_forms(header: str) -> tuple[int, int]:
    try:
        form = gettext.c2py(rule[1] if (rule := _PLURAL_RULE.search(header)) else "n != 1")
        return form(_ONE), form(_MANY)
    except (ValueError, ZeroDivisionError):  # Such as a template's `plural=EXPRESSION`.
        return 0, 1


def _locale_in(part: str, languages: tuple[str, ...]) -> str:
    """The code that the whole of a name's part is, or nothing."""
    return language_named(part, languages) if _LOCALE.fullmatch(part) else ""


def _language_in_name(path: Path, languages: tuple[str, ...]) -> str:
    """The target's code in `app.de.xlf`, `de.po` or `de/LC_MESSAGES/app.po`, or nothing."""
    is_installed = path.parent.name == "LC_MESSAGES"
    part = path.parent.parent.name if is_installed else Path(plain_name(path)).stem.split(".")[-1]
    return _locale_in(part, languages)
