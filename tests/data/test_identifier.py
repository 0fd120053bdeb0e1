"""The language identifier that is learned from the training text."""

import shutil
import unicodedata
import zlib
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.data.profiles import (
    Profile,
    learn_identifier,
    log_probabilities,
    merged,
    read_profiles,
)
from fairseq_mnmt.data.store import IDENTIFIER, Store
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.language_check import LanguageCheck, Verdict
from fairseq_mnmt.languages import Direction

# No library knows the first three codes. The last is the third in another script.
CODES = {"qaa": "en", "qab": "de", "qac-Cyrl": "ru", "qac-Latn": "ru"}
ROMANISED = str.maketrans("абвгдеёжзийклмнопрстуфхцчшщъыьэюя", "abvgdeezziiklmnoprstufhccssyyyeua")
FINNISH = (
    "Kaupungin kirjasto suljetaan huomenna aikaisemmin, koska rakennuksen lämmitys ei toimi eikä "
    "korjaaja ehdi paikalle ennen ensi viikkoa."
)
GEORGIAN = "დილა მშვიდობისა"


def spelled(code, path):
    lines = path.read_text().splitlines()[:400]
    return [x.lower().translate(ROMANISED) for x in lines] if code == "qac-Latn" else lines


@pytest.fixture(scope="module")
def train(demo_corpus):
    return {x: spelled(x, min(demo_corpus.glob(f"train.*.{y}"))) for x, y in CODES.items()}


@pytest.fixture(scope="module")
def unseen(demo_corpus):
    return {x: spelled(x, demo_corpus / f"test.{y}")[:20] for x, y in CODES.items()}


@pytest.fixture(scope="module")
def stored(train):
    return learn_identifier(train.items())


@pytest.fixture(scope="module")
def identifier(stored):
    return Identifier(CODES, stored)


@pytest.mark.parametrize("form", [str, str.upper, lambda x: unicodedata.normalize("NFD", x)])
def test_it_tells_languages_and_scripts_apart_in_any_case(identifier, unseen, form):
    for code, lines in unseen.items():
        assert set(identifier.classify(list(map(form, lines)))) == {code}
        assert (
            identifier.probabilities(list(map(form, lines))) == identifier.probabilities(lines)
        ).all()
    assert not identifier.by_langid


def test_other_accents_change_nothing(identifier, unseen):
    lines = unseen["qab"]
    respelled = [line.replace("e", "ê").replace("t", "t'") for line in lines]
    assert (identifier.probabilities(respelled) == identifier.probabilities(lines)).all()


@pytest.mark.parametrize("line", [FINNISH, GEORGIAN, "猫", "", " 12:30 😀", "\ud800"])
def test_none_of_these(identifier, line):
    assert identifier.classify([line]) == [None]
    code, chance = identifier.detect(line)
    assert code is None
    assert chance > 0.9


def test_a_line_does_not_depend_on_its_neighbours(identifier, unseen):
    lines = ["", *unseen["qaa"][:3], "", GEORGIAN, "word " * 10**5, *unseen["qab"][:2], ""]
    alone = np.concatenate([identifier.probabilities([line]) for line in lines])
    assert np.allclose(identifier.probabilities(lines * 60), np.tile(alone, (60, 1)))
    assert identifier.probabilities([]).shape == (0, 4)


def test_a_family_of_close_languages_is_not_none_of_these(train, unseen):
    family = learn_identifier((f"q{n}", train["qab"][n::8]) for n in range(8))
    assert Identifier([], family).probabilities([" ".join(unseen["qab"])]).sum() > 0.99


def test_a_profile_is_a_distribution_over_words():
    profile = Profile.learn(["ab a", "ba b a", "aab"] * 50)
    words = ["".join(letters) for size in range(13) for letters in product("ab", repeat=size)]
    assert np.exp(log_probabilities(words, [profile])).sum() == pytest.approx(1, abs=0.1)


def test_text_without_letters_teaches_nothing():
    assert learn_identifier([("qaa", ["1", ""]), ("qab", [])]) is None


def test_the_profile_of_more_text_wins_and_then_the_first(train):
    first, second, small = (
        learn_identifier([("qaa", lines)])
        for lines in (train["qaa"][:100], train["qaa"][100:200], train["qaa"][:10])
    )
    assert merged(small, None, first) == merged(first, second) == first != second
    other = learn_identifier([("qab", train["qab"][:10])])
    assert set(read_profiles(merged(first, other))) == {"qaa", "qab"}
    assert merged(first, other, languages=["qab"]) == other


@pytest.mark.parametrize("damaged", [b"junk", zlib.compress(b"\x81\xa1a\x01")])
def test_damage_is_named(damaged):
    with pytest.raises(MnmtError, match="identifier is damaged"):
        Identifier(["en"], damaged)


def test_a_data_folder_keeps_it_and_an_older_one_learns_it(tmp_path, demo_corpus):
    from fairseq_mnmt import prepare

    for code in ("en", "de"):
        lines = (demo_corpus / f"train.en-de.{code}").read_text().splitlines(keepends=True)
        (tmp_path / f"train.{code}").write_text("".join(lines[:100]))
    data = prepare(lang_pairs=["en-de"], trainpref=tmp_path / "train", destdir=tmp_path / "data")
    path = data.destdir / IDENTIFIER
    assert Store(data.destdir).identifier == path.read_bytes()
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(MnmtError, match=r"identifier\.bin is not the file"):
        Store(data.destdir)

    old = shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/data", tmp_path / "old")
    assert set(read_profiles(Store(old).identifier)) == {"de", "en"}


def test_every_direction_gets_a_verdict(stored, unseen):
    check, (source, target) = LanguageCheck(CODES, stored), ("qac-Cyrl", "qac-Latn")
    hop, inputs, outputs = Direction(source, target), unseen[source], unseen[target]
    assert check.run(hop, inputs, outputs, outputs).verdict is Verdict.PASSED
    report = check.run(hop, inputs, inputs[:15] + [FINNISH] * 5, outputs)
    assert (report.verdict, report.off_target) == (Verdict.FAILED, {source: 75, "none": 25})


@pytest.mark.parametrize(
    ("references", "outputs", "verdict"),
    [(16, 16, Verdict.PASSED), (16, 15, Verdict.FAILED), (9, 20, Verdict.REFERENCES_FAIL)],
)
def test_references_that_it_misses_lower_the_mark(stored, unseen, references, outputs, verdict):
    texts = [unseen["qab"][:n] + [GEORGIAN] * (20 - n) for n in (outputs, references)]
    report = LanguageCheck(CODES, stored).run(Direction("qaa", "qab"), unseen["qaa"], *texts)
    assert report.verdict is verdict


@pytest.mark.slow
class TestWithLangid:
    def test_it_names_no_language_for_another_script(self, unseen):
        identifier = Identifier(["eng_Latn", "de"])
        assert (
            identifier.classify([*unseen["qac-Cyrl"][:2], GEORGIAN, "猫がいる", ""]) == [None] * 5
        )
        assert identifier.detect(unseen["qaa"][0].upper())[0] == "eng_Latn"

    def test_the_only_language_that_it_knows_is_not_every_answer(self, unseen):
        identifier = Identifier(["de", "qaa"])
        assert identifier.classify([unseen["qab"][0], FINNISH]) == ["de", None]
        assert identifier.probability([FINNISH], "qaa") is None

    def test_it_serves_the_languages_that_have_no_profile(self, stored, unseen):
        identifier = Identifier(["qab", "fi", "ru"], merged(stored, languages=["qab"]))
        lines = [unseen["qab"][0], FINNISH, unseen["qac-Cyrl"][0], GEORGIAN]
        assert identifier.classify(lines) == ["qab", "fi", "ru", None]
