"""The built-in corpus: a small seeded grammar says the same things in four languages.

Each language spells each meaning in one way, and no two meanings alike. So in every direction a
sentence has exactly one translation, and a model that has learned the grammar scores 100.
"""

import random
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from fairseq_mnmt.languages import Direction

LANGUAGES: tuple[str, ...] = ("en", "de", "ru", "tr")
PAIRS = tuple(Direction("en", language) for language in LANGUAGES if language != "en")
HELD_OUT_LINES = 100  # In each of the validation and test sets.

_README = """\
This corpus is generated: a small grammar in fairseq_mnmt wrote it, with seed {seed}.
It is for trying and testing the software. Scores on it say nothing about real text.

train.en-de.en, train.en-de.de, ...   parallel text, with other sentences for each pair
valid.LANG, test.LANG                 aligned across all languages, and not in the training text
"""

# Each word in German, Russian and Turkish. A noun has its German and its Russian gender. Russian
# has people in the nominative and things in the accusative, as the sentences use them.
_PEOPLE = {
    "teacher": (("Lehrer", "m"), ("учитель", "m"), "öğretmen"),
    "doctor": (("Arzt", "m"), ("врач", "m"), "doktor"),
    "neighbour": (("Nachbar", "m"), ("сосед", "m"), "komşu"),
    "friend": (("Freund", "m"), ("друг", "m"), "arkadaş"),
    "aunt": (("Tante", "f"), ("тётя", "f"), "teyze"),
    "grandmother": (("Großmutter", "f"), ("бабушка", "f"), "büyükanne"),
    "child": (("Kind", "n"), ("ребёнок", "m"), "çocuk"),
}
_THINGS = {
    "book": (("Buch", "n"), ("книгу", "f"), "kitap"),
    "table": (("Tisch", "m"), ("стол", "m"), "masa"),
    "bag": (("Tasche", "f"), ("сумку", "f"), "çanta"),
    "mirror": (("Spiegel", "m"), ("зеркало", "n"), "ayna"),
    "bicycle": (("Fahrrad", "n"), ("велосипед", "m"), "bisiklet"),
    "lamp": (("Lampe", "f"), ("лампу", "f"), "lamba"),
    "chair": (("Stuhl", "m"), ("стул", "m"), "sandalye"),
    "ring": (("Ring", "m"), ("кольцо", "n"), "yüzük"),
}
_TRAITS = {  # Stems, as of the qualities.
    "tired": ("müd", "устал", "yorgun"),
    "happy": ("glücklich", "счастлив", "mutlu"),
    "clever": ("klug", "умн", "akıllı"),
}
_QUALITIES = {
    "new": ("neu", "нов", "yeni"),
    "old": ("alt", "стар", "eski"),
    "red": ("rot", "красн", "kırmızı"),
    "green": ("grün", "зелён", "yeşil"),
    "heavy": ("schwer", "тяжёл", "ağır"),
}
_VERBS = {  # German infinitive, present and participle; Russian perfective infinitive and present.
    "buy": (("kaufen", "kauft", "gekauft"), ("купить", "покупает"), "satın al"),
    "sell": (("verkaufen", "verkauft", "verkauft"), ("продать", "продаёт"), "sat"),
    "hide": (("verstecken", "versteckt", "versteckt"), ("спрятать", "прячет"), "sakla"),
    "choose": (("wählen", "wählt", "gewählt"), ("выбрать", "выбирает"), "seç"),
    "clean": (("putzen", "putzt", "geputzt"), ("почистить", "чистит"), "temizle"),
    "draw": (("zeichnen", "zeichnet", "gezeichnet"), ("нарисовать", "рисует"), "çiz"),
}
_NOUNS, _ADJECTIVES = _PEOPLE | _THINGS, _TRAITS | _QUALITIES

_ENGLISH_VERBS = {  # Present participle, past.
    "buy": ("buying", "bought"),
    "sell": ("selling", "sold"),
    "hide": ("hiding", "hid"),
    "choose": ("choosing", "chose"),
    "clean": ("cleaning", "cleaned"),
    "draw": ("drawing", "drew"),
}
# For each gender: "the" and then "my", each with the ending of an adjective that follows it.
_GERMAN_SUBJECT = {
    "m": (("der", "e"), ("mein", "er")),
    "f": (("die", "e"), ("meine", "e")),
    "n": (("das", "e"), ("mein", "es")),
}
_GERMAN_OBJECT = _GERMAN_SUBJECT | {"m": (("den", "en"), ("meinen", "en"))}
# For each gender: "my" and the ending of an adjective.
_RUSSIAN_SUBJECT = {"m": ("мой", "ый"), "f": ("моя", "ая"), "n": ("моё", "ое")}
_RUSSIAN_OBJECT = _RUSSIAN_SUBJECT | {"f": ("мою", "ую")}  # Of things: people decline otherwise.
_SOFTENED = {"çocuk": "çocuğ", "kitap": "kitab", "yüzük": "yüzüğ"}  # Before a vowel.
_HIGH_VOWEL_AFTER = dict(zip("aıeiouöü", "ııiiuuüü", strict=True))
_VOWELS = "".join(_HIGH_VOWEL_AFTER)
_VOICELESS = "çfhkpsşt"


class Form(Enum):
    PRESENT = auto()
    PAST = auto()
    NEGATED_PAST = auto()
    WISH = auto()


class Phrase(NamedTuple):
    """A noun phrase. It is always definite, since Russian would not show the difference."""

    noun: str
    adjective: str  # Empty for none.
    mine: bool


class Meaning(NamedTuple):
    """What a sentence says, in no language. English words name the concepts."""

    subject: Phrase
    verb: str
    form: Form
    thing: Phrase
    today: bool


def write_corpus(folder: Path, train_lines: int = 3000, seed: int = 1) -> None:
    """Write `train_lines` lines for each of `PAIRS`, and validation and test sets."""
    parts = [("valid", LANGUAGES, HELD_OUT_LINES), ("test", LANGUAGES, HELD_OUT_LINES)]
    parts += [(f"train.{pair}", pair, train_lines) for pair in PAIRS]
    meanings = shuffled_meanings(sum(lines for _, _, lines in parts), seed)
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, languages, lines in parts:
        part = list(islice(meanings, lines))
        for language in languages:
            text = "".join(f"{say(meaning, language)}\n" for meaning in part)
            (folder / f"{prefix}.{language}").write_text(text, encoding="utf-8")
    (folder / "README").write_text(_README.format(seed=seed), encoding="utf-8")


def all_meanings() -> list[Meaning]:
    """Each has an adjective: three bare words are too few to tell their language by."""
    subjects, things = _phrases(_PEOPLE, _TRAITS), _phrases(_THINGS, _QUALITIES)
    return [
        Meaning(subject, verb, form, thing, today)
        for subject, verb, form, thing, today in product(
            subjects, _VERBS, Form, things, (False, True)
        )
        if subject.adjective or thing.adjective
    ]


def shuffled_meanings(count: int, seed: int) -> Iterator[Meaning]:
    """`count` different meanings. A larger count only adds to the end."""
    meanings = all_meanings()
    if count > len(meanings):
        raise ValueError(f"The grammar has only {len(meanings):,} sentences, not {count:,}.")
    random.Random(seed).shuffle(meanings)
    return iter(meanings[:count])


def _phrases(nouns: Iterable[str], adjectives: Iterable[str]) -> list[Phrase]:
    return [Phrase(*choice) for choice in product(nouns, ("", *adjectives), (False, True))]


def say(meaning: Meaning, language: str) -> str:
    """The one sentence that has this meaning in this language."""
    grammar = {"en": _english, "de": _german, "ru": _russian, "tr": _turkish}[language]
    text = " ".join(filter(None, grammar(meaning)))
    return f"{text[0].upper()}{text[1:]}."


def _english(meaning: Meaning) -> list[str]:
    """Subject, verb, object, and hardly any endings."""

    def words(phrase: Phrase) -> list[str]:
        return ["my" if phrase.mine else "the", phrase.adjective, phrase.noun]

    participle, past = _ENGLISH_VERBS[meaning.verb]
    verb = {
        Form.PRESENT: f"is {participle}",
        Form.PAST: past,
        Form.NEGATED_PAST: f"did not {meaning.verb}",
        Form.WISH: f"wants to {meaning.verb}",
    }[meaning.form]
    return [*words(meaning.subject), verb, *words(meaning.thing), "today" * meaning.today]


def _german(meaning: Meaning) -> list[str]:
    """The main verb goes last after an auxiliary, and phrases agree in case and gender."""

    def words(phrase: Phrase, is_object: bool) -> list[str]:
        (noun, gender), _, _ = _NOUNS[phrase.noun]
        the, my = (_GERMAN_OBJECT if is_object else _GERMAN_SUBJECT)[gender]
        determiner, ending = my if phrase.mine else the
        return [determiner, phrase.adjective and _ADJECTIVES[phrase.adjective][0] + ending, noun]

    (infinitive, present, participle), _, _ = _VERBS[meaning.verb]
    second, last = {
        Form.PRESENT: (present, ""),
        Form.PAST: ("hat", participle),
        Form.NEGATED_PAST: ("hat", f"nicht {participle}"),
        Form.WISH: ("will", infinitive),
    }[meaning.form]
    subject, thing = words(meaning.subject, False), words(meaning.thing, True)
    return [*subject, second, *thing, "heute" * meaning.today, last]


def _russian(meaning: Meaning) -> list[str]:
    """No articles. Phrases agree in case and gender, and a past verb with its subject."""

    def words(phrase: Phrase, is_object: bool) -> list[str]:
        _, (noun, gender), _ = _NOUNS[phrase.noun]
        my, ending = (_RUSSIAN_OBJECT if is_object else _RUSSIAN_SUBJECT)[gender]
        adjective = phrase.adjective and _ADJECTIVES[phrase.adjective][1] + ending
        return [my * phrase.mine, adjective, noun]

    _, (infinitive, present), _ = _VERBS[meaning.verb]
    _, (_, gender), _ = _NOUNS[meaning.subject.noun]
    past = infinitive.removesuffix("ть") + ("ла" if gender == "f" else "л")
    verb = {
        Form.PRESENT: present,
        Form.PAST: past,
        Form.NEGATED_PAST: f"не {past}",
        Form.WISH: f"хочет {infinitive}",
    }[meaning.form]
    subject, thing = words(meaning.subject, False), words(meaning.thing, True)
    return [*subject, "сегодня" * meaning.today, verb, *thing]


def _turkish(meaning: Meaning) -> list[str]:
    """Subject, object, verb. Suffixes carry the grammar, and their vowels follow the stem."""

    def words(phrase: Phrase, is_object: bool) -> list[str]:
        _, _, noun = _NOUNS[phrase.noun]
        if phrase.mine:
            noun = _attach(noun, "m" if noun[-1] in _VOWELS else "Im")
        if is_object:
            noun = _attach(noun, "yI" if noun[-1] in _VOWELS else "I")
        return [phrase.adjective and _ADJECTIVES[phrase.adjective][2], noun]

    _, _, stem = _VERBS[meaning.verb]
    verb = {
        Form.PRESENT: _attach(stem.rstrip(_VOWELS), "Iyor"),
        Form.PAST: _attach(stem, "DI"),
        Form.NEGATED_PAST: _attach(stem, "mADI"),
        Form.WISH: _attach(stem, "mAk") + " istiyor",
    }[meaning.form]
    subject, thing = words(meaning.subject, False), words(meaning.thing, True)
    return [*subject, "bugün" * meaning.today, *thing, verb]


def _attach(stem: str, suffix: str) -> str:
    """As in Turkish grammars, I is a suffix's high vowel, A its low vowel, and D is d or t."""
    word = _SOFTENED.get(stem, stem) if suffix[0] in "IA" else stem
    for letter in suffix:
        high = next(_HIGH_VOWEL_AFTER[sound] for sound in reversed(word) if sound in _VOWELS)
        low = "a" if high in "ıu" else "e"
        stop = "t" if word[-1] in _VOICELESS else "d"
        word += {"I": high, "A": low, "D": stop}.get(letter, letter)
    return word
