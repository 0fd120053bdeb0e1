import copy
import random

import pytest
from fake_systems import TEXT

from fairseq_mnmt.corpus.langid_model import Langid, known_languages, load_in_background
from fairseq_mnmt.evaluation.language_check import LanguageCheck, Verdict
from fairseq_mnmt.languages import Direction

EN_DE = Direction("en", "de")


def assert_same_as_langid(lines, languages):
    oracle = copy.copy(load_in_background().result())
    oracle.set_languages(languages)
    answers = Langid(languages or known_languages()).classify(lines)
    assert answers == [oracle.classify(line)[0] for line in lines]


@pytest.mark.parametrize(("languages", "count"), [(None, 60), (["de", "en", "fr", "ru"], 300)])
def test_answers_are_langids_even_for_scraps(languages, count):
    chance = random.Random(0)
    text = " ".join(line for lines in TEXT.values() for line in lines) + " 猫がいる 😀 ગુજરાતી"
    starts = [chance.randrange(len(text)) for _ in range(count)]
    scraps = [text[start : start + chance.choice([0, 1, 2, 3, 5, 9, 60])] for start in starts]
    assert_same_as_langid(["", *scraps, ""], languages)
    assert_same_as_langid([""], languages)


def test_answers_are_langids_on_real_text(corpora):
    paths = sorted((corpora / "libreoffice").glob("test.*"))
    lines = [line for path in paths for line in path.read_text().split("\n")[:40]]
    assert_same_as_langid(lines, [path.suffix[1:] for path in paths])


@pytest.fixture(scope="module")
def check():
    return LanguageCheck(["en", "de", "fr", "yo"])


@pytest.mark.parametrize(("copies", "verdict"), [(5, Verdict.PASSED), (6, Verdict.FAILED)])
def test_exactly_95_percent_passes(check, copies, verdict):
    inputs = TEXT["en"][:1] * 100
    report = check.run(EN_DE, inputs, inputs[:copies] + TEXT["de"][:1] * (100 - copies), TEXT["de"])
    assert report.verdict is verdict
    assert (report.right_language, report.references) == (100 - copies, 100)
    assert (report.off_target, report.copied) == ({"en": copies}, copies)


def test_empty_output_is_not_english(check):
    report = check.run(EN_DE.reverse, TEXT["de"][:2], ["", " "])
    assert (report.verdict, report.off_target) == (Verdict.FAILED, {"empty": 100})


def test_an_empty_line_that_stays_empty_is_not_counted(check):
    report = check.run(EN_DE, ["", TEXT["en"][0]], ["", TEXT["de"][0]], ["", TEXT["de"][0]])
    assert (report.right_language, report.references, report.copied) == (100, 100, 0)


def test_no_verdict_where_references_fail(check):
    report = check.run(EN_DE, TEXT["en"], TEXT["en"], TEXT["de"] + TEXT["fr"])
    assert str(report) == (
        "references fail too: 0.0% in the right language (references 50.0%); "
        "off target en 100.0%; 100.0% copied"
    )


def test_no_verdict_where_langid_cannot_tell(check):
    report = check.run(Direction("en", "yo"), TEXT["en"], TEXT["en"])
    assert (report.verdict, report.right_language) == (Verdict.UNKNOWN_LANGUAGE, None)
    assert report.copied == 100
    report = check.run(Direction("en-GB", "en-US"), TEXT["en"], TEXT["en"])
    assert report.verdict is Verdict.SAME_LANGUAGE


def test_codes_may_be_spelled_any_way():
    check = LanguageCheck(["eng", "de_CH"])
    assert check.languages == ["de", "en"]
    assert check.run(Direction("eng", "de_CH"), TEXT["en"], TEXT["de"]).verdict is Verdict.PASSED


def test_one_known_language_is_no_restriction():
    report = LanguageCheck(["en", "yo"]).run(Direction("yo", "en"), TEXT["de"], TEXT["ru"])
    assert report.verdict is Verdict.FAILED
