"""What must come through a translation unchanged, and how to find it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum, auto
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from fontTools.unicodedata import script

from fairseq_mnmt.data.vocabulary import SPACE_MARK, Segmenter
from fairseq_mnmt.decoding.text.numbers import NUMBER, digits_of, number_end
from fairseq_mnmt.decoding.text.words import ESCAPE, IN_SPACED_WORD, is_only_words, spelt_letter
from fairseq_mnmt.languages import standard_code


class Kind(StrEnum):
    TAG = auto()
    ADDRESS = auto()
    PLACEHOLDER = auto()
    IDENTIFIER = auto()
    EMOJI = auto()
    NUMBER = auto()
    TERM = auto()  # of a glossary
    UNREAD = auto()  # words in a script that the model has never read
    OPENER = auto()  # a quote or bracket whose partner is in another sentence
    CLOSER = auto()


# No pattern may scan far and then fail at many starts. So each starts only where a run of its
# characters does, and ends at the next start of its own kind or after a bounded stretch.
_W = IN_SPACED_WORD
_REST_OF_URL = r"""
    (?: [^\s<>"()“”„«»\u3001-\u303f\uff01-\uff65\p{Extended_Pictographic}] | \([^\s<>()]*+\) )+
    (?<![.,;:!?'’\]*…])
"""
_ADDRESS = rf"""
    (?<![A-Za-z0-9.+-]) (?: [A-Za-z][A-Za-z0-9+.-]*+:// | www\. | mailto: ) {_REST_OF_URL}
  | (?<![A-Za-z0-9._%+-]) [A-Za-z0-9][A-Za-z0-9._%+-]*+ @ [A-Za-z0-9-]++ (?:\.[A-Za-z0-9-]++)+
"""
_TAG = r"""
    </? [A-Za-z_][\w:.-]*+ (?: [ \t] (?: [^<>"'\n]++ | "[^"\n]*+" | '[^'\n]*+' ){0,200}+ )? /?>
  | </?\d{1,2}/?> | <!-- (?: (?!<!--)[^\n] ){0,2000}? -->
"""
_PRINTF = r"[-+#0]{0,4}+ (?:\d++|\*)? (?:\.(?:\d++|\*))? (?:hh|ll|[hlzL])? [diuoxXeEfFgGcspr@]"
_BRACES = r"\{ [^{}\n]*+ \}"
for _ in range(7):  # An ICU message in a doubled brace nests no deeper.
    _BRACES = rf"\{{ (?: [^{{}}\n]++ | {_BRACES} ){{0,1000}}+ \}}"
_PLACEHOLDER = rf"""
    [$%\#]? (?=\{{ [ ]? [\w{{}}:!%$\#/]) {_BRACES}
  | %[A-Z][A-Z0-9_]++%? | %[a-z_]{{2,}}+% | %%
  | (?<!\d)% (?: \d++\$ | \(\w++\) )? {_PRINTF} | %[1-9](?!\d)
  | \$\(\w++\) | \$[A-Za-z_][A-Za-z0-9_]*+\$? | \#\w++\# | \[[A-Z0-9_]++\] | \([&_~][A-Za-z0-9]\)
  | \$\d (?! [.,]?\d | [-–]\$?\d | (?i:[km]|bn)\b )
  | {ESCAPE} | `[^`\n]++` | \\(?: [nrt"] | x\p{{AHex}}{{2}} | U\p{{AHex}}{{8}} )
"""
_FILE = rf"[{_W}_.*+@$-]* [{_W}_*+$]"
_IDENTIFIER = rf"""
    (?<![{_W}&\#]) \# (?=[\d_]*+\p{{L}}) \w++                                    # a hashtag
  | (?<![{_W}@]) @ [{_W}_]++ (?: [.@-][{_W}_]++ )*+                              # a mention
  | (?<![{_W}_.~/<)\]}}%°-] | </\w{{1,9}}>)                                      # a path
    (?: ~ | \.\.? )? (?!/\d) (?: /{_FILE} )++ /?
  | (?<![{_W}\\]) (?: [A-Za-z]: | \\\\{_FILE} | \.\.?(?!\\[nrt]) ) \\{{1,2}}
    (?: {_FILE} (?: [ ]\(?[{_W}]++\)? ){{0,3}} \\{{1,2}} )*+ (?:{_FILE})?        # one on Windows
  | (?<![{_W}-]) --[A-Za-z][A-Za-z0-9_-]*+ (?: ={_REST_OF_URL} )?                # an option
  | (?<=[ (]) - (?: [a-z]{{1,4}} | [A-Z] ) (?![{_W}'’-])
  | (?<![^\s(]) \p{{Sc}} (?= \s*+$ | [.,;:!?)](?!\d) | \s[^\d+−–-] )              # as in "3 Mio. €"
  | (?<![A-Za-z0-9+=]) [A-Za-z0-9+=]{{64,}}+ (?<!\d{{64}})                       # a key or a hash
  | (?<![{_W}_] | [{_W}_][./-]) (?=[{_W}_]) (?:
        (?!\d\d?\.) [{_W}_]++ (?: [./-][{_W}_]++ )*                              # a domain or file,
        (?! (?<!{_W}{{2}}) \.[a-z]++\. ) \.[a-z][a-z0-9]{{1,5}} (?![{_W}_])      # unlike "f.eks."
        (?: :\d++ )? (?: /(?:{_REST_OF_URL})? )?
      | (?! \p{{Lu}}\p{{Ll}}*+_\p{{Ll}}++\b ) {_W}++ (?: _++{_W}++ )++           # unlike "Sa_ve"
      | __{_W}++__ | \p{{Lu}}++&\p{{Lu}}++(?![{_W};]) )
"""
_EMOJI = r"""
    \p{Regional_Indicator}{1,2}
  | (?= [\p{Extended_Pictographic}\p{So}] | [0-9\#*]\ufe0f?\u20e3 ) (?!°) \X
"""
_LITERAL = (
    f"(?P<tag>{_TAG})|(?P<address>{_ADDRESS})|(?P<placeholder>{_PLACEHOLDER})"
    f"|(?P<identifier>{_IDENTIFIER})|(?P<emoji>{_EMOJI})|(?P<number>{NUMBER})"
)
# Most sentences have none of these, and this is far quicker.
_IN_EVERY_LITERAL = regex.compile(
    r"[%#{<&@\\`:/_~\[\p{N}\p{Sc}\u20e3\p{Extended_Pictographic}\p{So}]|\.\w|\B-|[A-Za-z+=]{64}"
)
_TAG_NAME = regex.compile(r"</?([\w:.-]*)")
_FILLED_IN_TURN = regex.compile(rf"% {_PRINTF} | \{{ (?:[:!][^{{}}]*)? \}}", regex.VERBOSE)


class Literal(NamedTuple):
    kind: Kind
    start: int
    end: int
    text: str  # what must come out

    def moved(self, by: int) -> "Literal":
        return self._replace(start=self.start + by, end=self.end + by)

    @property
    def key(self) -> str:
        """What must not change. A number may take the target language's separators and digits."""
        return digits_of(self.text) if self.kind == Kind.NUMBER else self.text

    @property
    def tag_name(self) -> str:
        found = _TAG_NAME.match(self.text) if self.kind == Kind.TAG else None
        return found[1].lower() if found else ""

    @property
    def opens(self) -> bool:
        is_start_tag = bool(self.tag_name) and not self.closes and not self.text.endswith("/>")
        return is_start_tag or self.kind == Kind.OPENER

    @property
    def closes(self) -> bool:
        return self.kind == Kind.CLOSER or (self.kind == Kind.TAG and self.text.startswith("</"))

    @property
    def is_escape(self) -> bool:
        """Whether it is a written line end or tab."""
        return self.text in (r"\n", r"\r", r"\t")

    @property
    def is_filled_in_turn(self) -> bool:
        """As `%s` and `{}` are, whose order says which value each gets."""
        return self.kind == Kind.PLACEHOLDER and bool(_FILLED_IN_TURN.fullmatch(self.text))


def find_literals(
    text: str, language: str = "und", unread: regex.Pattern[str] | None = None
) -> list[Literal]:
    """`unread` comes from `unread_words`."""
    literals = []
    may_have_any = not is_only_words(text) and _IN_EVERY_LITERAL.search(text)
    for found in _literal_pattern().finditer(text) if may_have_any else ():
        kind, (start, end) = Kind(found.lastgroup or ""), found.span()
        if kind == Kind.NUMBER:
            end = number_end(text, start, end, standard_code(language))
        if kind != Kind.PLACEHOLDER or not spelt_letter(found[0]):
            literals.append(Literal(kind, start, end, text[start:end]))
    if not unread or not unread.search(text):
        return literals
    offsets = [0, *(each.end for each in literals)]
    literals += [
        Literal(Kind.UNREAD, found.start(), found.end(), found[0]).moved(offset)
        for offset, stretch in zip(offsets, between(text, literals), strict=True)
        for found in unread.finditer(stretch)
    ]
    return sorted(literals, key=lambda each: each.start)


@cache
def _literal_pattern() -> regex.Pattern[str]:
    """Compiling it would be a tenth of the wait for a first line."""
    return regex.compile(_LITERAL, regex.VERBOSE | regex.V1)


@lru_cache(maxsize=8)
def unread_words(segmenter: Segmenter) -> regex.Pattern[str]:
    """Finds runs of words in the scripts that a vocabulary has no more than stray letters of."""
    pieces = [x for piece in segmenter.pieces if (x := piece.lstrip(SPACE_MARK))[:1].isalpha()]
    counts = Counter(script(piece[0]) for piece in pieces)
    read = {"Zyyy", *(script(piece[0]) for piece in pieces if len(piece) > 1)}
    read |= {name for name, count in counts.items() if count >= min(100, len(pieces) / 20)}
    known = "".join(rf"\p{{Script={name}}}" for name in read if _is_a_script(name))
    letter = rf"[\p{{L}}--[{known}]]"
    word = rf"(?: (?<!{_W}) (?={_W}*?[{letter}&&{_W}]) {_W}++ | {letter}[\p{{M}}ー]*+ )"
    between_words = r"[ ,'’·、，・་\p{Cf}-]{0,2}"
    quoted_stop = r"(?: \p{Sentence_Terminal} (?=[\p{Pe}\p{Pf}\"“],?[ ]\p{Ll}) )?"
    return regex.compile(rf"(?V1x) {word} (?: {between_words} {word} )*+ {quoted_stop}")


def _is_a_script(name: str) -> bool:
    """`regex` may know an older Unicode than fontTools does."""
    try:
        return bool(regex.compile(rf"\p{{Script={name}}}"))
    except regex.error:
        return False


def between(text: str, literals: Sequence[Literal]) -> list[str]:
    """The text before, between and after the literals."""
    starts, ends = [each.start for each in literals], [each.end for each in literals]
    return [text[start:end] for start, end in zip([0, *ends], [*starts, None], strict=True)]


def tag_pairs(literals: Sequence[Literal]) -> Iterator[tuple[int, int]]:
    """The indices of each opening tag and of the one that closes it."""
    waiting: dict[str, list[int]] = {}
    for index, literal in enumerate(literals):
        if literal.opens:
            waiting.setdefault(literal.tag_name, []).append(index)
        elif literal.closes and waiting.get(literal.tag_name):
            yield waiting[literal.tag_name].pop(), index


def structure(literals: Iterable[Literal]) -> object:
    """What no new order of them may change: how tags nest, and the turn of each `%s`."""
    around: list[Literal] = []
    nesting: Counter[tuple[str, ...]] = Counter()
    in_turn = []
    for literal in literals:
        if literal.kind == Kind.TAG:
            nesting[*(tag.text for tag in around), literal.text] += 1
        if literal.closes and around and around[-1].tag_name == literal.tag_name:
            around.pop()
        elif literal.opens or literal.closes:
            around.append(literal)
        elif literal.is_filled_in_turn:
            in_turn.append(literal.text)
    return nesting, in_turn
