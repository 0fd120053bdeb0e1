import pytest
from langid.langid import LanguageIdentifier, model

from fairseq_mnmt.corpus.generated import (
    LANGUAGES,
    PAIRS,
    Form,
    Meaning,
    Phrase,
    all_meanings,
    say,
    write_corpus,
)

pytestmark = pytest.mark.slow

EXAMPLES = {
    Meaning(Phrase("aunt", "tired", True), "buy", Form.PAST, Phrase("book", "red", True), True): (
        "My tired aunt bought my red book today.",
        "Meine müde Tante hat mein rotes Buch heute gekauft.",
        "Моя усталая тётя сегодня купила мою красную книгу.",
        "Yorgun teyzem bugün kırmızı kitabımı satın aldı.",
    ),
    Meaning(Phrase("child", "", True), "hide", Form.PRESENT, Phrase("ring", "old", False), False): (
        "My child is hiding the old ring.",
        "Mein Kind versteckt den alten Ring.",
        "Мой ребёнок прячет старое кольцо.",
        "Çocuğum eski yüzüğü saklıyor.",
    ),
    Meaning(Phrase("doctor", "happy", True), "draw", Form.WISH, Phrase("bag", "", False), False): (
        "My happy doctor wants to draw the bag.",
        "Mein glücklicher Arzt will die Tasche zeichnen.",
        "Мой счастливый врач хочет нарисовать сумку.",
        "Mutlu doktorum çantayı çizmek istiyor.",
    ),
}


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    write_corpus(folder, train_lines=500)
    return folder


@pytest.mark.parametrize("meaning", EXAMPLES)
def test_word_order_and_agreement(meaning):
    assert tuple(say(meaning, language) for language in LANGUAGES) == EXAMPLES[meaning]


@pytest.mark.parametrize("language", LANGUAGES)
def test_no_two_meanings_are_spelled_alike(language):
    # Subject and object are spelled independently, so one of them is held still at a time.
    meanings = [
        meaning
        for meaning in all_meanings()
        if meaning.subject == ("aunt", "tired", True) or meaning.thing == ("book", "red", True)
    ]
    assert len({say(meaning, language) for meaning in meanings}) == len(meanings) > 5000


def test_no_sentence_is_in_two_parts(corpus):
    parts = ["valid", "test", *(f"train.{pair}" for pair in PAIRS)]
    english = [line for part in parts for line in lines(corpus / f"{part}.en")]
    assert len(set(english)) == len(english) == 2 * 100 + 3 * 500


def test_files_are_aligned(corpus):
    for prefix, languages in [("test", LANGUAGES), *((f"train.{pair}", pair) for pair in PAIRS)]:
        word = {"en": "today", "de": "heute", "ru": "сегодня", "tr": "bugün"}
        marks = {
            tuple(word[language] in line for line in lines(corpus / f"{prefix}.{language}"))
            for language in languages
        }
        assert len(marks) == 1


def test_the_seed_alone_decides_the_text(corpus, tmp_path):
    write_corpus(tmp_path, train_lines=500)
    assert contents(tmp_path) == contents(corpus)
    write_corpus(tmp_path, train_lines=500, seed=2)
    assert lines(tmp_path / "test.en") != lines(corpus / "test.en")


def test_it_says_that_it_is_generated(corpus):
    assert "is generated" in (corpus / "README").read_text()


def test_langid_recognises_each_language(corpus):
    identifier = LanguageIdentifier.from_modelstring(model)
    identifier.set_languages(LANGUAGES)
    for language in LANGUAGES:
        found = {identifier.classify(line)[0] for line in lines(corpus / f"test.{language}")}
        assert found == {language}
