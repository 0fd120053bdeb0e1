"""ICU's plurals and selects. A branch is a text, and the choice a word of the text round it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from babel import Locale, UnknownLocaleError
from pyicumessageformat import Parser

from fairseq_mnmt.decoding.documents.pieces import STAND_IN, Job, Piece, Role, written
from fairseq_mnmt.languages import standard_code

HAS_BRANCHES = re.compile(r"\{\s*+[^\s{},]++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")
COUNTS = [*range(1, 201), 0, 1_000_000]  # Every plural form has one of these, but for fractions.
_QUOTED = {signs: re.compile(rf"''|'([{signs}](?:[^']|'')*+)'?") for signs in ("{}", "{}#")}

Branches = dict[str, list[Piece]]  # by selector


def locale_of(language: str) -> Locale | None:
    for code in (language.replace("-", "_"), standard_code(language)):
        with suppress(UnknownLocaleError, ValueError):
            return Locale.parse(code)
    return None


@cache
def _categories(language: str) -> dict[str, list[int]] | None:
    """The counts that take each of its plural categories, apart from `other`."""
    if not (locale := locale_of(language)):
        return None
    rule = locale.plural_form
    names = (name for name in ("zero", "one", "two", "few", "many") if name in rule.tags)
    return {name: [n for n in COUNTS if rule(n) == name] for name in names}


class Message:
    """If it `has_codes`, its marks stand for XLIFF's inline codes, which may not be repeated."""

    def __init__(self, line: str, job: Job, has_codes: bool) -> None:
        tokens: list[dict[str, str]] = []
        try:
            Parser({"require_other": False}).parse(line, tokens)
        except SyntaxError as error:
            raise job.error(f"malformed ICU message {line[:60]!r} ({error}).") from None
        self._tokens, self._job, self._has_codes = iter(tokens), job, has_codes

    def translated(self) -> str:
        return self._written(list(self._pieces("{}")), "{}")

    def _pieces(self, signs: str) -> Iterator[Piece]:
        """Up to a branch's closing brace. `signs` are those that need quoting in it."""
        for token in self._tokens:
            source = token["text"]
            if token["type"] == "text":
                text = _QUOTED[signs].sub(lambda x: (x[1] or "'").replace("''", "'"), source)
                yield Piece(Role.TEXT, source, text)
            elif source == "}":
                return
            else:
                yield Piece(Role.WORD, self._argument() if source == "{" else source)

    def _written(self, pieces: list[Piece], signs: str) -> str:
        def quoted(found: re.Match[str]) -> str:
            doubled = found[0].replace("'", "''")
            return doubled if found[0][0] == "'" else f"'{doubled}'"

        needs = rf"[{signs}][{signs}']*|'+(?![^\W_]| )|'{{2,}}"
        return written(self._job.translated(pieces, False), lambda x: re.sub(needs, quoted, x))

    def _argument(self) -> str:
        parts, last, branches, places = ["{"], dict[str, str](), Branches(), {}
        for token in self._tokens:
            text = last[token["type"]] = token["text"]
            parts.append(text)
            if token["type"] == "selector":
                places[text] = len(parts) - 1
            elif text == "{":
                signs = "{}" if last.get("type") == "select" else "{}#"
                pieces = branches[last.get("selector", "")] = list(self._pieces(signs))
                parts.append(self._written(pieces, signs) + "}")
            elif text == "}":
                break
        if last.get("type") == "plural" and "other" in branches:
            gap = parts[places["other"] - 1]
            for old, new in self._new_selectors(branches, last["name"], int(last.get("number", 0))):
                parts[places[old]] = (gap if gap.isspace() else "").join(new)
        return "".join(parts)

    def _new_selectors(
        self, branches: Branches, name: str, offset: int
    ) -> Iterator[tuple[str, list[str]]]:
        """What takes a selector's place. The categories that are missing come before `other`."""
        categories, other = _categories(self._job.target), branches["other"]
        source = written(other, str)
        # Copies of copies would multiply without bound.
        is_deep = len(HAS_BRANCHES.findall(source)) > 1
        if categories is None or is_deep or (self._has_codes and STAND_IN.search(source)):
            return
        count = re.compile(rf"#|\{{\s*{re.escape(name)}\s*(?:,\s*number\s*)?\}}")

        def counts_in(pieces: list[Piece]) -> list[Piece]:
            return [x for x in pieces if x.role is Role.WORD and count.fullmatch(x.source or "")]

        # In Russian, 21 is also `one`. "A file" would be wrong for it.
        is_just_one = "one" in branches and counts_in(other) and not counts_in(branches["one"])
        if is_just_one and categories.get("one") != [1] and f"={offset + 1}" not in branches:
            branches[f"={offset + 1}"] = branches.pop("one")
            yield "one", [f"={offset + 1}"]
        added = []
        for category, counts in categories.items():
            left = [n for n in counts if f"={n + offset}" not in branches]
            if category not in branches and (left or not counts):
                added.append(f"{category} {{{self._for_count(other, counts_in(other), left)}}}")
        yield "other", [*added, "other"]

    def _for_count(self, pieces: list[Piece], marks: list[Piece], counts: list[int]) -> str:
        """The model sees a count of the category, since it cannot inflect for `#`."""
        plain = self._written(pieces, "{}#")
        if len(marks) != 1 or not counts or (count := str(counts[0])) in written(pieces, str):
            return plain
        shown = [Piece(Role.TEXT, count, count) if x is marks[0] else x for x in pieces]
        parts = re.split(rf"(?<![\w']){count}(?!\w)", self._written(shown, "{}#"))
        return written(marks, str).join(parts) if len(parts) == 2 else plain
