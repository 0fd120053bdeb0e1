"""Numbers with their signs and units, and how each language writes them, by CLDR's data."""

import unicodedata
from collections import Counter
from functools import cache
from typing import Literal

import regex
from babel import Locale, localedata
from babel.units import format_unit

from fairseq_mnmt.decoding.text.words import IN_SPACED_WORD
from fairseq_mnmt.languages import standard_code, usual_variety

# Months, and units of 10,000, have other digits or none in other languages.
MYRIADS, _MONTHS = "万萬億亿만억", "月월"

_DIGIT, _SPACE, _SIGN = r"[\d\p{No}]", r"[ \u00a0\u2009\u202f]", "[-+−–±≈≤≥<>~]"
_CURRENCY = r"""
    [A-Z]{0,2}\p{Sc} | USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|RUB|UAH|BRL|MXN|KRW|ZAR
  | CZK|PLN|HUF|SEK|NOK|DKK|Kč|zł|kr|Ft|TL|Rs
"""
# Symbols only. A unit that is spelt out is a word, for the model to translate.
_MEASURE = r"""
    [kdcmµμn]?m[²³]? | [kmµμ]?g | [hdcm][lL] | [kMGT]i?B | [kMG]b(?:it|ps)? | [kMG]?Hz | [hkM]Pa
  | [kMG]Wh? | Wh | [km]V | mAh? | kcal | kJ | Nm | dB | [mµμn]s | min | mph | rpm | fps | ppm | psi
  | px | pt | dpi | ft | yd | lbs? | oz | ha | [kM]?Ω | [µμnp]F | mW
  | (?<!\d)s | [hltLVW](?!-)
"""
_UNIT = rf"""
    [%‰٪％] | {_SPACE}?
    (?: [%‰٪％℃℉′″] | °{_SPACE}?[CF] | ° | {_CURRENCY} | [ap]\.m\. | [ap]m | [AP]M
      | [-/]?(?:{_MEASURE}) )
    (?: /(?:{_MEASURE}) )? (?! (?<=[%$])[{{(%@_] | [\p{{Latin}}\d] | ['’]\p{{Latin}} )
"""
# Also a time, a date, and a code with a few letters, such as A4 or 4th.
_AMOUNT = rf"""
    (?: (?<!{IN_SPACED_WORD}|[-%°]) {_SIGN} )?
    (?: (?<!\p{{Latin}}) (?:{_CURRENCY}) {_SPACE}? {_SIGN}? | \p{{Sc}} | %(?=\d\d)
      | (?<![\p{{Latin}}\d]) [A-Za-z]{{1,3}} | (?<!\S)\. )?
    (?: \d{{1,3}} (?: {_SPACE}\d{{3}}(?!\d) )++ | {_DIGIT}++ )
    (?: (?: [.,:/⁄'’°٫٬^\u00a0\u202f] | [eE][-+] | [A-Za-z]{{1,3}} | [ ](?=\d/\d|[¼-¾]) )
        {_DIGIT}++ )*+
    (?: (?:[.,][-–])? (?:{_UNIT}) | [A-Za-z]{{1,3}}(?!\p{{Latin}}) | °
      | \+(?![\w+]) | (?<=\d['’]\d\d?)["”] )?
"""
NUMBER = rf"""
    {_AMOUNT} (?: (?: [-–—~×] | {_SPACE}[-–×]{_SPACE} ) {_AMOUNT} )*+
    (?: (?<=\d)[{MYRIADS}{_MONTHS}] (*SKIP)(*FAIL) )?
"""
# The languages in which a unit's symbol is a common word.
_IS_A_WORD_IN = {
    "am": {"cy", "de", "lb", "ro"},
    "ha": {"ca", "es", "gl", "hu", "it", "nb", "nn", "no", "sv"},
    "s": {"bs", "cs", "hr", "hu", "sk", "sl", "sr"},
}
_LENGTHS: tuple[Literal["long", "short"], ...] = ("long", "short")
_DIGITS = regex.compile(_DIGIT)
_PARTS = regex.compile(rf"(.*?)({_DIGIT}(?:.*{_DIGIT})?)(.*)")
_MARK = regex.compile(rf"(?x) {_SIGN}(?!\p{{L}}) | [^\s-]+")
_NO_MARK = r"^s$|(?<=°)\s"
_IS_ENDING = regex.compile(rf"(?x) \. | (?!(?:{_MEASURE}|[ap]m|[kx]|bn|kr)$) [a-z]+").fullmatch

_DOTS_ORDINALS = {
    *("bs", "cs", "da", "de", "et", "eu", "fi", "fo", "hr", "hu", "is", "lb", "lv", "nb", "nn"),
    *("no", "pl", "sk", "sl", "sr", "tr"),
}
_ENDINGS = {"one": "st", "two": "nd", "few": "rd", "other": "th"}  # by CLDR's classes
_ORDINAL = regex.compile(
    r"""(?x) (?<= (?<![\w.,:/]) (?P<numeral> \d{1,4} | [IVX]{1,5} ) )
    \. [^\S\n]{1,3} [\p{Pi}\p{Ps}"]? (?P<next> \w{1,20} )"""
)
# German gives every noun a capital, so only its small words show that a sentence starts.
_STARTS_GERMAN = regex.compile(
    r"""(?ix) d(?:e[rmn]|ie|as|u|a|ann|anach|abei|amals|ort|och|enn|eshalb) | e[rs] | sie | ich
    | wir | (?:[kms]?ein|ihr|unser|dies|jed|all|viel)(?:e[mnrs]?)? | man | hier | jetzt | nun
    | heute | so | aber | und | oder | auch | nur | als | wenn | w(?:er|as|ie|o|arum) | [ai][mn]
    | auf | aus | mit | nach | bei | zu[mr]? | für | vo[mnr] | seit | um | bitte | zwei | drei"""
).fullmatch
_LABEL = regex.compile(
    r"""(?ix) (?<= (?: \b(?: v|ver|vers[iã]\w{1,3}|верси\w|verz\w|wersj\w|sürüm|release|sec|section
    | chapter|clause|article|paragraph|step|fig|figure|table|nr|nummer|kapitel|abschnitt ) s? [.:]?
    | § | 版本 ) \s? ) \d++\."""
)
# As in "Python 3.11" and "1.2.x". A sentence's first word has a capital anyway.
_NAME = regex.compile(
    r"""(?x) (?<= \b (?! (?: An?|The|About|Around|Only|Over|Under|Nearly|Almost|Some|Just|Roughly
    | Add|Use|Take|In|At|For|With|After|By|From|Approximately ) \s ) \p{Ll}?\p{Lu}\p{L}{0,20}[\s-] )
    \d++\.\d\d?(?!\d) | \d++\.\d++\.[x*]"""
)
_FIGURE = regex.compile(rf"\d++(?:[.,'’٫٬]\d++|{_SPACE}\d{{3}}(?!\d))*+")
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IS_NO_AMOUNT = regex.compile(  # an IP address, a code, a time of day
    rf"""(?x) {_OCTET}(?:\.{_OCTET}){{3}} (?:[:/]\d+)? | (?!{_CURRENCY})[A-Za-z].*
    | .*(?i:[ap]\.?m\.?)(?<![A-Za-z]{{3}})"""
).fullmatch


def number_end(text: str, start: int, end: int, language: str) -> int:
    """Where a match of `NUMBER` ends in this language: before a word, or after an ordinal's dot."""
    *rest, last = text[start:end].rsplit(maxsplit=1)
    if rest and language in _IS_A_WORD_IN.get(last, ()):
        return end - len(last) - 1
    return end + (last.isdecimal() and is_ordinal_dot(text, end, language))


def is_ordinal_dot(text: str, position: int, language: str) -> bool:
    """Whether the dot there belongs to a numeral, as in "im 2. Stock", and ends no sentence."""
    if not (found := _ORDINAL.match(text, position)):
        return False
    numeral, word = found["numeral"], found["next"]
    if word[0].islower() or language not in _DOTS_ORDINALS:
        return word[0].islower()
    if word[0].isdigit():
        return len(numeral) < 3
    before = text[max(found.start("numeral") - 20, 0) : found.start("numeral")].rstrip()
    if not before or before[-1] in ".!?:" or (len(numeral) == 4 and numeral.isdecimal()):
        return not numeral.isdecimal()  # the number of an item in a list, or a year
    if language in ("de", "lb"):
        return not _STARTS_GERMAN(word) and not _LABEL.match(text, found.start("numeral"))
    return language in ("hu", "tr") or (word.isupper() and len(word) > 1)


def digits_of(number: str) -> str:
    """In ASCII, but for those of a script that is newer than this Python."""
    return "".join(str(unicodedata.digit(each, each)) for each in _DIGITS.findall(number))


def localised(text: str, start: int, end: int, source: str, target: str) -> str:
    """The number there, as the target writes it. It stays as it is if it may be no amount."""
    number, reader, writer = text[start:end], _locale(source), _locale(target)
    if not reader or not writer:
        return number
    ending = number.lstrip("0123456789")
    if ending in _ENDINGS.values() or (ending == "." and reader.language in _DOTS_ORDINALS):
        return _ordinal(number.removesuffix(ending), writer) or number.removesuffix(".")
    is_bare = number[0].isdigit() and number[-1].isdigit()
    if _IS_NO_AMOUNT(number) or (
        is_bare and (_LABEL.match(text, start) or _NAME.match(text, start))
    ):
        return number
    return _FIGURE.sub(lambda found: _figure(found[0], reader, writer), number)


def _ordinal(digits: str, locale: Locale) -> str:
    if len(digits) > 3 or locale.language not in {"en", *_DOTS_ORDINALS}:
        return ""
    return digits + (_ENDINGS[locale.ordinal_form(int(digits))] if locale.language == "en" else ".")


def _figure(figure: str, reader: Locale, writer: Locale) -> str:
    """Only one that the source's rules could have written, which no date or long version is."""
    if figure.isdecimal():  # It needs none of CLDR's data, which is slow to load.
        return figure
    old, new = (locale.number_symbols["latn"] for locale in (reader, writer))
    whole, point, fraction = figure.replace("٫", old["decimal"]).partition(old["decimal"])
    group = _SPACE if old["group"].isspace() else f"[{old['group']}'’٬]"
    first, size = r"(?!0)\d{1,3}", reader.decimal_formats[None].grouping[1]
    if point and not fraction.isdecimal():
        return figure
    if regex.fullmatch(rf"{first}(?:{group}\d{{{size},3}}){{0,4}}{group}\d{{3}}", whole):
        last, others = writer.decimal_formats[None].grouping
        places = rf"(?<=\d)(?=(?:\d{{{others}}})*\d{{{last}}}$)"
        whole = regex.sub(places, new["group"], regex.sub(r"\D", "", whole))
    elif not "".join(whole.split()).isdecimal():  # Every reader understands groups with spaces.
        return figure
    return whole + new["decimal"] * bool(point) + fraction


@cache
def _locale(code: str) -> Locale | None:
    language, script, region, _ = usual_variety(code)
    language = "fil" if language == "tl" else language
    tried = ((language, script, region), (language, region), (language, script), (language,))
    return next((Locale.parse(x) for x in map("_".join, tried) if localedata.exists(x)), None)


def mended(written: str, wanted: str, following: str, language: str) -> str | None:
    """A model's number with the wanted digits and separators. None if it lost a sign or a unit.

    The text that follows may hold the unit in the language's own words, as in "5 км".
    """
    (before, figure, after), (prefix, right, suffix) = _parts(written), _parts(wanted)
    lost = _marks(prefix, suffix) - _marks(before, after)
    if not all(_names(mark, language).search(after + following[:40]) for mark in lost):
        return None
    language = standard_code(language)
    if language == "en" and suffix in _ENDINGS.values():  # It may have ended a sentence there.
        return None if following[:1] == "." and not after else wanted
    if after == "." and language not in _DOTS_ORDINALS:
        return wanted
    if digits_of(figure) != digits_of(right):
        if digits_of(figure).strip("0") == digits_of(right).strip("0"):
            return None  # It may have written "2 million".
        return before + right + after if _marks(before, after) else wanted
    digits = iter(_DIGITS.findall(figure))  # in the script that the model chose
    return before + _DIGITS.sub(lambda _: next(digits), right) + after


def _parts(number: str) -> tuple[str, ...]:
    found = _PARTS.fullmatch(number)
    assert found
    return found.groups()


def _marks(before: str, after: str) -> Counter[str]:
    """Signs and units. An ending, as in "4th" and "1990s", is the model's to translate."""
    text = f"{before} {regex.sub(_NO_MARK, '', after)}".replace("−", "-").replace("–", "-")
    return Counter(mark for mark in _MARK.findall(text) if not _IS_ENDING(mark))


@cache
def _names(symbol: str, language: str) -> regex.Pattern[str]:
    """How a language spells out a unit or a currency. A long name may take an ending."""
    names, english = {symbol} if regex.fullmatch(r"\p{Sc}|%", symbol) else set(), Locale("en")
    if locale := _locale(language):
        for code in (x for x, sign in english.currency_symbols.items() if symbol in (x, sign)):
            names |= set(regex.findall(r"[\p{L}\p{M}]{4,}|^\w+$", locale.currencies.get(code, "")))
        for unit in _units().get(symbol, ()):
            forms = [format_unit(n, unit, x, locale=locale) for n in (1, 2, 5) for x in _LENGTHS]
            names |= {regex.sub(r"\d", "", form).strip() for form in forms}
    ended = [regex.escape(x) + rf"(?!{IN_SPACED_WORD})" * (len(x) < 4) for x in names if x]
    return regex.compile(rf"(?V1i)(?<!{IN_SPACED_WORD})(?:{'|'.join(ended) or '(?!)'})")


@cache
def _units() -> dict[str, list[str]]:
    """CLDR's ids of the units that each symbol may stand for."""
    units: dict[str, list[str]] = {}
    for unit in map(str, Locale("en").unit_display_names):
        units.setdefault(format_unit(1, unit, "short", locale="en").strip("1 "), []).append(unit)
    return units
