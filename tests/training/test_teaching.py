"""Lessons from text in one language, and from the dictionary's drafts."""

import networks
import numpy as np
import pytest
from stores import packed

from fairseq_mnmt.data import monolingual
from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.monolingual import share_of_new_words, text_of
from fairseq_mnmt.data.store import Store, StoreWriter
from fairseq_mnmt.data.stream import Draw
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training.batch import read_draw
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.teachers import TextTeacher

PIECES = networks.vocabulary().shared
TABLES = [
    ("train", ["en", "de"], [["one dog", "ein hund"], ["one cat", "eine katze, die schläft"]]),
    ("train", ["en", "fr"], [["one dog", "un chien"], ["one bird", "un oiseau"]]),
    ("mono", ["de"], [["ein vogel"]]),
    ("valid", ["en", "de"], [["one dog, one fish", "ein hund, ein fisch"]]),
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    writer = StoreWriter(folder := tmp_path_factory.mktemp("data"), networks.vocabulary())
    for split, languages, rows in TABLES:
        writer.add_table(split, languages, packed([PIECES.encode(row) for row in rows]))
    writer.finish([Direction.parse(x) for x in ("en-de", "de-en", "en-fr", "fr-en")], {})
    return Store(folder)


def taught(store, translate, **flags):
    """Each lesson's pairs of texts, by its name."""
    mixture, objectives = Mixture(store, MixtureOptions(), 10), Objectives(flags, 10)
    for each in objectives.by_name.values():
        each.ask = TextTeacher(
            lambda lines, way: [translate(x, way) for x in lines],
            mixture.parallel,
            store.vocabulary,
        )
    objectives.supplement(mixture)
    pairs = {}
    for lesson in mixture.lessons[len(mixture.parallel) :]:
        batch = objectives.prepare(read_draw(Draw(lesson, np.arange(len(lesson.bitext.source)), 1)))
        sides = (map(PIECES.decode, side.tolist()) for side in (batch.source, batch.target))
        pairs[lesson.name] = set(zip(*sides, strict=True))
    return pairs


def backwards(line, _):
    return " ".join(reversed(line.split()))


def test_a_language_has_each_of_its_lines_once(store):
    text = text_of(store, "en")
    assert sorted(PIECES.decode(text[n]) for n in range(len(text))) == [
        *("one bird", "one cat", "one dog")
    ]
    assert text_of(store, "cs") is None


def test_new_words_are_counted_on_validation_or_on_lines_set_aside(store):
    assert share_of_new_words(store, Direction("en", "de")) == 1 / 4
    assert share_of_new_words(store, Direction("en", "fr")) == 1 / 2


def test_sources_are_made_for_monolingual_text_and_other_pairs_hub_sides(store):
    pairs = taught(store, backwards, teach_sources=0.5)
    assert sorted(pairs) == [f"{x} teacher's source" for x in ("de-en", "en-de", "fr-en")]
    assert ("vogel ein", "ein vogel") in pairs["en-de teacher's source"]
    assert ("bird one", "one bird") in pairs["de-en teacher's source"]


def test_targets_are_made_for_all_text_and_runaways_are_left_out(store):
    pairs = taught(
        store, lambda x, way: x * 50 if "cat" in x else backwards(x, way), teach_targets=0.5
    )
    assert pairs["en-fr teacher's target"] == {("one dog", "dog one"), ("one bird", "bird one")}


def test_the_model_back_translates_only_where_it_has_the_way_back(store):
    def lessons(directions):
        mixture = Mixture(store, MixtureOptions(directions=directions), 10)
        Objectives({"back_translate_mono": 0.5}, 10).supplement(mixture)
        return {str(x.direction): str(x.teacher) for x in mixture.lessons if x.teacher}

    assert lessons("en-de,de-en,fr-en") == {"de-en": "en-de", "en-de": "de-en"}
    with pytest.raises(MnmtError, match="--back-translate-mono has no monolingual text"):
        lessons("en-de")


def test_a_revision_is_of_a_draft_or_a_round_trip_of_like_length(store):
    words = {("one dog", "de"): "eine hund", ("ein vogel", "en"): "a fowl"}
    words |= {("a fowl", "de"): "ein huhn", ("one cat", "de"): "eine"}
    pairs = taught(store, lambda line, way: words.get((line, way.target), line), revise=0.5)
    assert pairs["de-de revision from en"] == {("eine hund", "ein hund")}
    assert ("ein huhn", "ein vogel") in pairs["de-de revision"]
    assert {"en-en revision from de", "en-en revision from fr"} <= pairs.keys()


def test_monolingual_text_is_read_though_only_a_sample_is_gathered(store, monkeypatch):
    monkeypatch.setattr(monolingual, "_MOST_COMPARED", 1)
    monkeypatch.setattr(monolingual, "_MOST_GATHERED", 2)
    pairs = taught(Store(store.path), backwards, teach_sources=0.5)
    assert pairs["en-de teacher's source"] == {("vogel ein", "ein vogel"), ("hund ein", "ein hund")}


def test_a_named_teacher_must_have_something_to_teach(store, caplog):
    def teach(*known):
        objectives = Objectives({"teach_targets": 0.5, "teacher": "private/big.pt"}, 10)
        objectives.by_name["teacher's target"].ask = TextTeacher(None, known, store.vocabulary)
        objectives.supplement(Mixture(store, MixtureOptions(directions="en-de,en-fr"), 10), True)
        return objectives.remedies

    with pytest.raises(MnmtError, match="--teacher has de-en"):
        teach(Direction("de", "en"))
    assert teach(Direction("en", "de")) == ["--teach-targets 0.5", "--teacher big.pt"]
    assert "--teacher lacks en-fr" in caplog.text
