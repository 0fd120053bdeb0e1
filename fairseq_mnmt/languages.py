"""Language codes and translation directions, parsed once at the edge, and the ways among them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from fairseq_mnmt.errors import MnmtError

_CODE = re.compile(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*")

# FLORES-101 has `zho_simpl` and `zho_trad`, and spreadsheets "Chinese (Traditional)".
_HAN_SCRIPTS = {"simpl": "Hans", "simplified": "Hans", "trad": "Hant", "traditional": "Hant"}
# Corpora that say Norwegian mean Bokmål.
_USUALLY_MEANS = {"no": "nb"}
# Beyond langcodes, or against it. Corpora and tools spell Filipino `tl`, M2M-100 spells Northern
# Sotho `ns`, and FLORES and NLLB have one variety each for Pashto, Fula and Quechua.
_STANDARD_CODES = {"fil": "tl", "ns": "nso", "pbt": "ps", "fuv": "ff", "quy": "qu"}
# NLLB's token for Santali names the wrong script. In any other spelling, Beng means Bengali.
_MISNAMED = {"sat_Beng": "sat_Olck"}
_SAME_SCRIPTS = {"Hang": "Kore", "Aran": "Arab"}
# Where langcodes knows no script, and would say Latin: varieties of Arabic, Azeri, Chinese, Karen.
_USUAL_SCRIPTS = {
    **dict.fromkeys(["acm", "acq", "ajp", "azb"], "Arab"),
    **dict.fromkeys(["cdo", "cjy", "cnp", "cpx", "csp", "czh", "czo", "mnp", "och"], "Hans"),
    **dict.fromkeys(["blk", "kjp", "ksw", "pwo", "rki"], "Mymr"),
}


class Direction(NamedTuple):
    """From one language into another. `str` gives the spelling that `parse` reads."""

    source: str
    target: str

    def __str__(self) -> str:
        separator = ":" if "-" in self.source + self.target else "-"
        return f"{self.source}{separator}{self.target}"

    @classmethod
    def parse(cls, text: str) -> "Direction":
        """Read `en-de`, or `en:pt-BR` where a code holds a hyphen."""
        codes = text.strip().split(":" if ":" in text else "-")
        if len(codes) != 2:
            raise MnmtError(
                f"'{text}' is not a language pair. Write en-de, or en:pt-BR if a code has a hyphen."
            )
        return cls(parse_code(codes[0]), parse_code(codes[1]))

    @property
    def reverse(self) -> "Direction":
        return Direction(self.target, self.source)


def parse_code(text: str) -> str:
    """Check a language code. Codes end up in file names and parameter names."""
    code = text.strip()
    if not _CODE.fullmatch(code):
        raise MnmtError(f"'{text}' is not a language code such as de, deu, pt-BR or zh_Hans.")
    return code


def parse_directions(text: str) -> list[Direction]:
    """Read a comma-separated list of directions or pairs, without repeats."""
    return list(dict.fromkeys(Direction.parse(item) for item in text.split(",") if item.strip()))


def languages_of(directions: Iterable[Direction]) -> list[str]:
    """Sorted, so that the order of a command line never matters."""
    return sorted({code for direction in directions for code in direction})


def _by_pairs(hops: Collection[Direction], others: Iterable[str] = ()) -> list[str]:
    """Languages, those in the most pairs first. Among equals English leads, as in the papers."""
    pairs = Counter(code for pair in set(map(frozenset, hops)) for code in pair)
    return sorted({*pairs, *others}, key=lambda x: (-pairs[x], standard_code(x) != "en", x))


def hub_of(hops: Collection[Direction], languages: Iterable[str] = ()) -> str:
    """The language that is in the most pairs. `languages` may name some that are in none."""
    return _by_pairs(hops, languages)[0]


def shortest_routes(hops: Collection[Direction]) -> dict[Direction, list[Direction]]:
    """The fewest hops from each language to each that it can reach, by those with most pairs."""
    rank = {code: place for place, code in enumerate(_by_pairs(hops))}
    onward = defaultdict(list)
    for hop in sorted(hops, key=lambda hop: rank[hop.target]):
        onward[hop.source].append(hop)
    routes: dict[Direction, list[Direction]] = {}
    for source in rank:
        found: dict[str, list[Direction]] = {source: []}
        for reached in (waiting := [source]):
            for hop in onward[reached] if len(found) < len(rank) else ():
                if hop.target not in found:
                    found[hop.target] = [*found[reached], hop]
                    waiting.append(hop.target)
        routes |= {Direction(source, target): route for target, route in found.items()}
    return routes


def language_name(code: str) -> str:
    """In English, or else the code itself."""
    from langcodes import Language, tag_is_valid

    return Language.get(code).display_name() if tag_is_valid(code) else code


def through(pivots: Sequence[str]) -> str:
    """As in "through Spanish"."""
    return f"through {' and '.join(map(language_name, pivots))}"


class _Variety(NamedTuple):
    """What a code says. Whatever it leaves open is empty."""

    language: str
    script: str = ""
    region: str = ""
    rest: str = ""


@lru_cache(4096)  # Bounded, since a server's clients send codes.
def _parsed(code: str) -> tuple[_Variety, str]:
    """Its variety, and the member of a macrolanguage that it names, if any: `tw` of Akan."""
    from langcodes import Language, LanguageTagError  # Most commands never compare spellings.

    first, *others = re.split("[-_]", _MISNAMED.get(code, code))
    code = "-".join([first, *(_HAN_SCRIPTS.get(part.lower(), part) for part in others)])
    try:
        tag = Language.get(code)
    except LanguageTagError:
        language, _, rest = code.lower().partition("-")
        return _Variety(language, rest=rest), ""
    language = tag.prefer_macrolanguage().language or code.lower()
    language, script = _STANDARD_CODES.get(language, language), tag.script or ""
    rest = "-".join([*(tag.extlangs or ()), *(tag.variants or ()), tag.private or ""])
    variety = _Variety(language, _SAME_SCRIPTS.get(script, script), tag.territory or "", rest)
    return variety, "" if tag.language == language else tag.language or ""


def _variety(code: str) -> _Variety:
    return _parsed(code)[0]


def _member(code: str) -> str:
    return _parsed(code)[1]


def standard_code(code: str) -> str:
    """The bare language, in its shortest standard spelling: `zh` for `zho`, `ZH` or `zh-CN`."""
    return _variety(code).language


def is_same(code: str, other: str) -> bool:
    """Whether two codes spell one thing, as `en` and `eng` do, but not `fa` and `prs`."""
    return _variety(code) == _variety(other) and may_be_same(code, other)


@lru_cache(4096)  # Bounded, since a server's clients send codes.
def usual_variety(code: str) -> _Variety:
    """What a code says, and the likeliest of what it leaves open: `de` is `de-Latn-DE`."""
    from langcodes import Language

    language, script, region, rest = _variety(code)
    language = _USUALLY_MEANS.get(language, language)
    script = script or _USUAL_SCRIPTS.get(language, "")
    usual = Language.make(language, script=script or None, territory=region or None).maximize()
    return _Variety(language, usual.script or "", usual.territory or "", rest)


def _script(variety: _Variety) -> str:
    """The script that a code states, or that its region implies, as in `zh-TW`."""
    from langcodes import Language

    if variety.script or not variety.region:
        return variety.script
    return Language.make(variety.language, territory=variety.region).maximize().script or ""


def may_be_same(code: str, other: str) -> bool:
    """Whether two codes name one language and disagree on no script, region or variant."""
    first, second = _variety(code), _variety(other)
    if len({_USUALLY_MEANS.get(each.language, each.language) for each in (first, second)}) > 1:
        return False
    details = (
        (_member(code), _member(other)),
        (_script(first), _script(second)),
        (first.region, second.region),
        (first.rest, second.rest),
    )
    return all(a == b for a, b in details if a and b)


def is_among(code: str, known: Iterable[str]) -> bool:
    return bool(code) and any(may_be_same(code, language) for language in known)


def match_language(code: str, known: Collection[str]) -> str | None:
    """The one member of `known` that `code` spells, or None if there is none or several."""
    if code in known:
        return code
    matches = [other for other in known if is_same(code, other)]
    matches = matches or [other for other in known if may_be_same(code, other)]
    if len(matches) > 1 and len({usual_variety(other).script for other in matches}) == 1:
        # FLORES gives every code a script. `fa` is then `pes_Arab`, and not Dari's `prs_Arab`.
        wanted = _variety(code)
        matches = [
            other
            for other in matches
            if (_variety(other).region, _variety(other).rest) == (wanted.region, wanted.rest)
        ]
        if len(matches) > 1:  # NLLB has both Akan and its member Twi.
            matches = [other for other in matches if _member(other) == _member(code)]
    return matches[0] if len(matches) == 1 else None


def match_languages(codes: Collection[str], known: Collection[str]) -> dict[str, str]:
    """Pair codes with members of `known`, using none twice: `pt` cannot also serve `pt-BR`."""
    matches = {code: code for code in codes if code in known}
    while True:
        left = [code for code in codes if code not in matches]
        free = [other for other in known if other not in matches.values()]
        mutual = {
            code: other
            for code in left
            if (other := match_language(code, free)) and match_language(other, left) == code
        }
        if not mutual:
            return {code: matches[code] for code in codes if code in matches}
        matches |= mutual


def resolve_language(code: str, known: Collection[str], owner: str) -> str:
    """The member of `known` that a user asks for, or an error. `owner` is, say, 'the model'."""
    if code in known:
        return code
    if match := match_language(code, [other for other in known if has_script_of(code, other)]):
        return match
    if match := match_language(code, known):
        problem = (
            f"has {match}, which is usually written in {usual_variety(match).script}, not "
            f"{usual_variety(code).script}. Ask for {match} to take it in the script that it has."
        )
    elif near := [other for other in known if may_be_same(code, other)] or _relatives(code, known):
        problem = f"has no exact match. Did you mean {' or '.join(sorted(near))}?"
    else:
        problem = f"has {', '.join(sorted(known))}."
    raise MnmtError(f"Unknown language '{code}': {owner} {problem}")


def has_script_of(code: str, other: str) -> bool:
    """Whether `other` is written as `code` asks, if it asks. Plain `zh` is not `zh-Hant`."""
    return not _script(_variety(code)) or usual_variety(code).script == usual_variety(other).script


def _relatives(code: str, known: Iterable[str]) -> list[str]:
    """Those of the same language, or of the same macrolanguage."""
    from langcodes.data_dicts import MACROLANGUAGES

    def family(each: str) -> str:
        return MACROLANGUAGES.get(standard_code(each), standard_code(each))

    return [other for other in known if family(other) == family(code)]
