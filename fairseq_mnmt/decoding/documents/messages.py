"""Software's strings, with their placeholders, and JSON files of them."""

import json
import re
from dataclasses import replace

from fairseq_mnmt.decoding.documents import icu
from fairseq_mnmt.decoding.documents.pieces import DEEPEST, Job, Piece, Role, line_at, written
from fairseq_mnmt.decoding.text.literals import Kind, between, find_literals
from fairseq_mnmt.decoding.text.words import has_letter

_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[\[\]{}]', re.DOTALL)


def for_messages(job: Job, has_codes: bool = False) -> Job:
    """A job whose lines are strings that a program formats."""
    plain = replace(job, translate=lambda line: _plain(line, job))

    def translate(line: str) -> str:
        if icu.HAS_BRANCHES.search(line):
            return icu.Message(line, plain, has_codes).translated()
        return plain.translate(line)

    return replace(job, translate=translate)


def message(text: str, job: Job) -> str:
    """`job` comes from `for_messages`."""
    return written(job.translated([Piece(Role.TEXT, text, text)], flows=False), str)


def rewrite_json(text: str, job: Job) -> str:
    messages, is_ascii, depth = for_messages(job), text.isascii() and "\\u" in text, 0
    for token in _JSON_TOKEN.finditer(text):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth > DEEPEST:
            raise job.error(f"it nests over {DEEPEST} deep.", line_at(text, token.start()))
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise job.error(f"malformed JSON ({error.msg}).", error.lineno) from None

    def rewritten(token: re.Match[str]) -> str:
        if not token[1] or token[2]:  # A bracket or a key.
            return token[0]
        new = message(old := json.loads(token[1]), messages)
        return token[0] if new == old else json.dumps(new, ensure_ascii=is_ascii)

    return _JSON_TOKEN.sub(rewritten, text)


def _plain(line: str, job: Job) -> str:
    """A sign that the model makes up must not become a placeholder or a tag."""
    if not has_letter(line):  # Such as a version, whose point is no decimal one.
        return line
    translation = job.translate(line)
    if translation == line or not re.search("[%{}<>]", translation):
        return translation
    old = [x for x in find_literals(line) if x.kind != Kind.NUMBER]
    known, signs = {x.text for x in old}, set("".join(between(line, old)))
    table = {ord(sign): "" for sign in "{}<>" if sign not in signs}
    if "%" not in signs and any(re.match(r"%(?![{\d]$)[^{]", each) for each in known):
        table[ord("%")] = "%%"
    kept = [x for x in find_literals(translation) if x.text in known]
    stretches = (each.translate(table) for each in between(translation, kept))
    return "".join(map(str.__add__, stretches, [*(x.text for x in kept), ""]))
