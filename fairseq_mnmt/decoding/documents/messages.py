"""Software's strings, with their placeholders and ICU plurals, and JSON files of them."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from pyicumessageformat import Parser

from fairseq_mnmt.decoding.documents.pieces import DEEPEST, Job, Piece, Role, line_at, written
from fairseq_mnmt.decoding.text.literals import Kind, between, find_literals
from fairseq_mnmt.decoding.text.words import has_letter

_HAS_BRANCHES = re.compile(r"\{\s*+[^\s{},]++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")
_QUOTED = {signs: re.compile(rf"''|'([{signs}](?:[^']|'')*+)'?") for signs in ("{}", "{}#")}
_JSON_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)(\s*+:)?|[\[\]{}]', re.DOTALL)


def for_messages(job: Job) -> Job:
    """A job whose lines are strings that a program formats."""
    plain = replace(job, translate=lambda line: _plain(line, job))

    def translate(line: str) -> str:
        is_icu = _HAS_BRANCHES.search(line)
        return _with_branches(line, plain) if is_icu else plain.translate(line)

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


def _with_branches(line: str, job: Job) -> str:
    """Each branch is a text. The whole choice is a word of the text round it."""
    tokens: list[dict[str, str]] = []
    try:
        Parser({"require_other": False}).parse(line, tokens)
    except SyntaxError as error:
        raise job.error(f"malformed ICU message {line[:60]!r} ({error}).") from None
    return _branch(iter(tokens), job, "{}")


def _branch(tokens: Iterator[dict[str, str]], job: Job, signs: str) -> str:
    """Up to its closing brace. `signs` are those that need quoting here."""
    pieces = []
    for token in tokens:
        source = token["text"]
        if token["type"] == "text":
            text = _QUOTED[signs].sub(lambda x: (x[1] or "'").replace("''", "'"), source)
            pieces.append(Piece(Role.TEXT, source, text))
        elif source == "}":
            break
        else:
            pieces.append(Piece(Role.WORD, _argument(tokens, job) if source == "{" else source))

    def quoted(text: str) -> str:
        needs = rf"[{signs}][{signs}']*|'+(?![^\W_]| )|'{{2,}}"
        return re.sub(needs, lambda x: _quoted(x[0]), text)

    return written(job.translated(pieces, flows=False), quoted)


def _quoted(signs: str) -> str:
    doubled = signs.replace("'", "''")
    return doubled if signs[0] == "'" else f"'{doubled}'"


def _argument(tokens: Iterator[dict[str, str]], job: Job) -> str:
    parts, signs = ["{"], "{}"
    for token in tokens:
        parts.append(token["text"])
        if token["type"] == "type" and token["text"] != "select":
            signs = "{}#"
        elif token["text"] == "{":
            parts.append(_branch(tokens, job, signs) + "}")
        elif token["text"] == "}":
            break
    return "".join(parts)
