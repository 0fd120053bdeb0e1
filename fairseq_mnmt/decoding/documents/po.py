"""gettext's catalogues. polib reads them, and only the lines that change are written anew."""

import gettext
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import polib
from babel.messages.plurals import get_plural

from fairseq_mnmt.corpus.localisation import CREDITS, parse_po
from fairseq_mnmt.corpus.names import language_named
from fairseq_mnmt.decoding.documents.icu import COUNTS, locale_of
from fairseq_mnmt.decoding.documents.messages import for_messages, message
from fairseq_mnmt.decoding.documents.pieces import Job, lines_of
from fairseq_mnmt.decoding.text.literals import Kind, find_literals
from fairseq_mnmt.languages import may_be_same

_MSGSTR = re.compile(r'^[ \t]*+msgstr.*(?:\s*\n[ \t]*+(?:msgstr|").*)*+', re.MULTILINE)
# The flags come before the earlier source that msgmerge notes, and before the message.
_FLAGS_PLACE = re.compile(r"^[ \t]*+(?:(#,)|#\||msgctxt|msgid)", re.MULTILINE)
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_COUNT = re.compile(
    r"%(?:\d\$|\(\w+\))?(?:l{0,2}|z)[diu]|%?\{(?:n|num|count)\}|%\((?:n|num|count)\)s"
)


def rewrite(text: str, job: Job) -> str:
    lines = lines_of(text)
    catalogue = parse_po((line.rstrip("\r\n") for line in lines), job.name)
    header, messages = _header(catalogue, job), for_messages(job)
    forms = _forms(header["Plural-Forms"])
    starts = [max(entry.linenum - 1, 0) for entry in catalogue]
    head, *entries = ("".join(lines[a:b]) for a, b in pairwise([0, *starts, len(lines)]))
    if header != catalogue.metadata:
        if catalogue.metadata and not _MSGSTR.search(head):
            raise job.error("its header is not its first entry. Move it there.")
        fields = "".join(f'\n"{polib.escape(f"{k}: {x}")}\\n"' for k, x in header.items())
        head = head if _MSGSTR.search(head) else f'msgid ""\nmsgstr ""\n\n{head}'
        head = _MSGSTR.sub(lambda _: f'msgstr ""{fields}', head, count=1)
    filled = (_filled(*each, forms, messages) for each in zip(entries, catalogue, strict=True))
    return "".join([head, *filled])


def _header(catalogue: Any, job: Job) -> dict[str, str]:
    header = dict(catalogue.metadata)
    named = header.get("Language", "").partition("@")[0]
    named = (language_named(named, ()) if named.isalpha() else "") or named
    if not named or not may_be_same(named, job.target):
        if named and any(x.msgstr or any(x.msgstr_plural.values()) for x in catalogue):
            problem = f"it has translations into {named[:64]!r}."
            raise job.error(f"{problem} For {job.target}, start from its template.")
        header["Language"] = job.target.replace("-", "_")
    has_plurals = any(any(each.msgstr_plural.values()) for each in catalogue)
    is_own = has_plurals or header["Language"] == catalogue.metadata.get("Language")
    if not is_own or not _forms(header.get("Plural-Forms", "")):
        header["Plural-Forms"] = str(get_plural(locale_of(job.target) or "en"))
    if "utf-8" not in header.get("Content-Type", "").lower():
        header["Content-Type"] = "text/plain; charset=UTF-8"
    return header


def _forms(rule: str) -> list[list[int]]:
    """The counts that take each form. A template's `nplurals=INTEGER` gives none."""
    if not (found := _PLURAL_FORMS.search(rule)):
        return []
    try:
        form: Callable[[int], int] = gettext.c2py(found[2])
        return [[n for n in COUNTS if form(n) == index] for index in range(int(found[1]))]
    except (ValueError, ZeroDivisionError):
        return []


def _filled(source: str, entry: Any, forms: list[list[int]], job: Job) -> str:
    if entry.obsolete or entry.msgid in CREDITS:
        return source
    if entry.msgid_plural:
        old = {f"msgstr[{n}]": entry.msgstr_plural.get(n) for n in range(len(forms))}
        is_alone = len(forms) == 1
        new = {
            key: text or _form(entry, counts[is_alone:], job)
            for (key, text), counts in zip(old.items(), forms, strict=True)
        }
    else:
        old, new = {"msgstr": entry.msgstr}, {"msgstr": entry.msgstr or message(entry.msgid, job)}
    if new == old:
        return source
    fields = "\n".join(f'{key} "{polib.escape(text)}"' for key, text in new.items())
    source = _MSGSTR.sub(lambda _: fields, source, count=1)
    if entry.fuzzy:
        return source
    return _FLAGS_PLACE.sub(lambda x: "#, fuzzy," if x[1] else f"#, fuzzy\n{x[0]}", source, count=1)


def _form(entry: Any, counts: list[int], job: Job) -> str:
    """The model sees a count that takes this form, since it cannot inflect for `%d`."""
    count = counts[0] if counts else COUNTS[-1]
    one, many = (
        [x for x in find_literals(text) if x.kind in (Kind.PLACEHOLDER, Kind.NUMBER)]
        for text in (entry.msgid, entry.msgid_plural)
    )
    # In Russian, 21 takes the form of 1. "One file" would be wrong for it.
    is_singular = count == 1 and (len(one) == len(many) or max(counts) == 1)
    text, literals = (entry.msgid, one) if is_singular else (entry.msgid_plural, many)
    plain = message(text, job)
    if len(literals) != 1 or not _COUNT.fullmatch(mark := literals[0].text):
        return plain
    parts = re.split(rf"(?<![\w%]){count}(?![\w%])", message(text.replace(mark, str(count)), job))
    return mark.join(parts) if len(parts) == 2 and "%" not in "".join(parts) else plain
