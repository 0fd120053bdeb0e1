"""What all formats share: a text and its inline marks as one line for a model, and the way back."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import accumulate, count, groupby
from typing import NamedTuple

from fairseq_mnmt.decoding.text.words import is_in_spaced_word
from fairseq_mnmt.errors import MnmtError

DEEPEST = 100  # levels of JSON or XML
LINK = "a"  # the name of a link's marks
SPACES = " \t\r\n\f"
STAND_IN = re.compile(r"(</?x[0-9]+/?>|\{[0-9]+\})")  # for a mark, in a line

_LAYOUT = re.compile(f"[{SPACES}]+")
_STOP_AFTER_A_WORD = re.compile(r"\w{4}\.|.*。")  # A shorter one may be an abbreviation.
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


class Role(Enum):
    TEXT = auto()
    OPEN = auto()  # The start of a bold stretch, a link or the like.
    CLOSE = auto()
    WORD = auto()  # Untranslated, but part of the sentence, as inline code is.
    POINT = auto()  # Only has a place, as a bookmark does.
    BREAK = auto()  # No text reaches over it.


class Piece(NamedTuple):
    role: Role
    source: str | None  # as the document spells it, or None for text that is yet to be escaped
    text: str = ""  # what a text says, or the name that an opening and a closing mark share


@dataclass(frozen=True)
class Job:
    """What a format's function gets besides the content."""

    name: str
    target: str
    limit: int  # bytes
    translate: Callable[[str], str]

    def error(self, problem: str, line: int | None = None) -> MnmtError:
        return MnmtError(f"{self.name}{f', line {line}' if line else ''}: {problem}")

    def check_size(self, size: int) -> None:
        if size > self.limit:
            raise self.error(f"it holds over {self.limit:,} bytes, the limit. Split it.")

    def translated(self, pieces: Iterable[Piece], flows: bool = True) -> Iterator[Piece]:
        """The same marks round new text. Where text `flows`, a line end is only a space."""
        for is_break, group in groupby(pieces, lambda each: each.role is Role.BREAK):
            run = list(group)
            yield from run if is_break else self._text(run, flows)

    def _text(self, pieces: list[Piece], flows: bool) -> Iterable[Piece]:
        units = _units(pieces)
        if _is_menu(units):
            return self.translated(map(_parting_links, pieces), flows)
        first, last = _without_edges(units)
        inner = units[first:last]
        if not any(_says_something(each.pieces[0]) for each in inner if each.role is Role.TEXT):
            return pieces
        shown, marks = _shown(inner)
        whole = "".join(shown)
        line = (_LAYOUT.sub(" ", whole) if flows else whole).strip(SPACES)
        translation = _without_new_stop(line, self.translate(line))
        if translation == line or not STAND_IN.sub("", translation).strip():
            return pieces
        start, end = len(whole) - len(whole.lstrip(SPACES)), len(whole.rstrip(SPACES))
        parts = STAND_IN.split(whole[:start] + translation.strip(SPACES) + whole[end:])
        if _shape(parts, marks) != _shape(shown, marks):
            parts = _in_old_order(shown, parts, marks)
        new: list[Piece] = []
        for is_mark, run in groupby(filter(None, parts), marks.__contains__):
            if is_mark:
                new += [piece for part in run for piece in marks[part].pieces]
            else:
                new.append(Piece(Role.TEXT, None, "".join(run)))
        before, after = (
            [x for unit in own for x in unit.pieces] for own in (units[:first], units[last:])
        )
        return [*before, *new, *after]


def written(pieces: Iterable[Piece], escape: Callable[[str], str]) -> str:
    return "".join(escape(x.text) if x.source is None else x.source for x in pieces)


def lines_of(text: str) -> list[str]:
    """With their ends. `splitlines` would also cut at U+2028 and its like."""
    return _LINE.findall(text)


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _without_new_stop(line: str, translation: str) -> str:
    """A model of sentences ends a heading or a label with a stop. Thai never has one to follow."""
    is_open = is_in_spaced_word(line[-1]) and _STOP_AFTER_A_WORD.fullmatch(translation[-5:])
    return translation[:-1] if is_open else translation


class _Unit(NamedTuple):
    """Pieces that move as one."""

    role: Role
    pieces: list[Piece]
    pair: int  # the same for an opening mark and the one that closes it, and else -1


def _says_something(piece: Piece) -> bool:
    return piece.role is Role.TEXT and any(map(str.isalnum, piece.text))


def _units(pieces: Sequence[Piece]) -> list[_Unit]:
    """A pair with no text inside is one unit, and so are words that touch."""
    partners, opened = {}, []
    for index, piece in enumerate(pieces):
        if piece.role is Role.OPEN:
            opened.append(index)
        elif piece.role is Role.CLOSE and opened and pieces[opened[-1]].text == piece.text:
            partners[index] = opened.pop()
            partners[partners[index]] = index
    said = list(accumulate(map(_says_something, pieces)))
    units: list[_Unit] = []
    index = 0
    while index < len(pieces):
        role, own, other = pieces[index].role, [pieces[index]], partners.get(index, -1)
        if other > index and said[other] == said[index]:
            own, other = list(pieces[index : other + 1]), -1
            is_seen = any(x.role is Role.WORD or (x.role is Role.TEXT and x.text) for x in own)
            role = Role.WORD if is_seen else Role.POINT
        if role is Role.WORD and units and units[-1].role is Role.WORD:
            units[-1].pieces.extend(own)
        else:
            units.append(_Unit(role, own, min(index, other)))
        index += len(own)
    return units


def _is_menu(units: Sequence[_Unit]) -> bool:
    """Links with no words between them are no sentence."""
    is_inside = has_link = False
    for role, (piece, *_), _ in units:
        if role in (Role.OPEN, Role.CLOSE) and piece.text == LINK:
            is_inside, has_link = role is Role.OPEN, True
        elif not is_inside and _says_something(piece):
            return False
    return has_link


def _parting_links(piece: Piece) -> Piece:
    is_link = piece.role is not Role.TEXT and piece.text == LINK
    return piece._replace(role=Role.BREAK) if is_link else piece


def _without_edges(units: Sequence[_Unit]) -> tuple[int, int]:
    """A model need not place the marks that stand round all of a text."""

    def is_loose(unit: _Unit) -> bool:
        if unit.role is Role.TEXT:
            return not unit.pieces[0].text.strip()
        return unit.role is not Role.WORD and unit.pair < 0

    first, last = 0, len(units)
    while first < last:
        if is_loose(units[first]):
            first += 1
        elif is_loose(units[last - 1]):
            last -= 1
        elif units[first].pair == units[last - 1].pair >= 0:
            first, last = first + 1, last - 1
        else:
            break
    return first, last


def _shown(units: Sequence[_Unit]) -> tuple[list[str], dict[str, _Unit]]:
    """Each mark as a tag or a placeholder, which the text layer carries."""
    text = "".join(each.pieces[0].text for each in units if each.role is Role.TEXT)
    taken = {each.strip("</x>{}") for each in STAND_IN.findall(text)}
    numbers = (number for number in count(1) if str(number) not in taken)
    forms = {Role.OPEN: "<x%d>", Role.CLOSE: "</x%d>", Role.POINT: "<x%d/>", Role.WORD: "{%d}"}
    shown, marks, of_pair = [], {}, dict[int, int]()
    for unit in units:
        if unit.role is Role.TEXT:
            shown.append(unit.pieces[0].text)
        else:
            number = of_pair[unit.pair] = (unit.pair >= 0 and of_pair.get(unit.pair)) or next(
                numbers
            )
            shown.append(forms[unit.role] % number)
            marks[shown[-1]] = unit
    return shown, marks


def _shape(parts: Iterable[str], marks: dict[str, _Unit]) -> list[tuple[str, str]]:
    """Each mark, and the one that it is inside. A word may go anywhere, unless it is a link."""
    around, shape = [""], []
    for part in filter(marks.__contains__, parts):
        role, pieces, _ = marks[part]
        is_free = role is Role.WORD and all(each.text != LINK for each in pieces)
        shape.append((part, "" if is_free else around[-1]))
        if role is Role.CLOSE and around[-1] == part.replace("/", ""):
            around.pop()
        elif role in (Role.OPEN, Role.CLOSE):
            around.append(part)
    return sorted(shape)


def _in_old_order(shown: list[str], parts: list[str], marks: dict[str, _Unit]) -> list[str]:
    """For a translation that has lost or tangled its marks. It takes the longest text's place."""
    place = max(range(len(shown)), key=lambda n: 0 if shown[n] in marks else len(shown[n].strip()))
    text = " ".join(" ".join(part for part in parts if part not in marks).split())
    kept = [x if x in marks else " " * (x != x.strip()) for x in shown]
    old = shown[place]
    kept[place] = " " * old[0].isspace() + text + " " * old[-1].isspace()
    return kept
