import pytest
from mixtures import mixture_of
from stores import random_store

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.training.objectives import Objectives


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 900, "en-fr": 100}, {"fr": 33})


def chances(store, **options):
    mixture = mixture_of(store, 100, **options)
    return {lesson.name.removesuffix(" parallel"): p for lesson, p in mixture.chances(99).items()}


@pytest.mark.parametrize(
    ("options", "german"),
    [
        ({"sampling_policy": "uniform"}, 0.5),
        ({"sampling_policy": "proportional"}, 0.9),
        ({"sampling_policy": "temperature", "sampling_temperature": 2}, 0.75),
        ({}, 9**0.2 / (9**0.2 + 1)),
        ({"sampling_weights": "de-en=1,en-fr=4"}, 0.2),
    ],
)
def test_a_pairs_chance_is_split_evenly_between_its_directions(store, options, german):
    expected = {"de-en": german, "en-de": german, "en-fr": 1 - german, "fr-en": 1 - german}
    assert chances(store, **options) == pytest.approx({d: p / 2 for d, p in expected.items()})


def test_directions_can_be_weighted_apart_or_left_out(store):
    weights = "en-de=2,de-en=0,en-fr=2"
    assert chances(store, sampling_weights=weights) == {"en-de": 0.5, "en-fr": 0.25, "fr-en": 0.25}
    assert chances(store, directions="de-en") == {"de-en": 1}


def test_the_datas_weights_hold_unless_a_policy_is_named(tmp_path):
    store = random_store(tmp_path, {"en-de": 5}, weights={"en-de": 3, "de-en": 1})
    assert chances(store) == {"en-de": 0.75, "de-en": 0.25}
    assert chances(store, sampling_policy="uniform") == {"en-de": 0.5, "de-en": 0.5}


def test_autoencoding_prefers_monolingual_text(store):
    mixture = mixture_of(store, 100, autoencode=0.3)
    lessons = {
        lesson.direction.target: (len(lesson.bitext.source), pytest.approx(chance))
        for lesson, chance in mixture.chances(99).items()
        if lesson.kind == "auto-encoding"
    }
    assert lessons == {"de": (900, 0.1), "en": (900, 0.1), "fr": (33, 0.1)}
    assert Objectives({"autoencode": 0.3}).remedies == ["--autoencode 0.3"]


def test_synthetic_pairs_leave_their_directions_zero_shot(store):
    mixture = mixture_of(store, 100, back_translate=0.2, forward_translate=0.1)
    teachers = {lesson.name: str(lesson.teacher) for lesson in mixture.lessons if lesson.teacher}
    assert teachers == {
        "de-fr back-translation": "en-de",
        "fr-de back-translation": "en-fr",
        "de-fr forward translation": "en-fr",
        "fr-de forward translation": "en-de",
    }
    assert list(map(str, mixture.supervised)) == ["de-en", "en-de", "en-fr", "fr-en"]
    assert sum(mixture.chances(0).values()) == pytest.approx(1) == sum(mixture.chances(99).values())


@pytest.mark.parametrize(
    ("updates", "shares"),
    [(29, [0.9, 0.1, 0]), (30, [1, 0, 0]), (59, [1, 0, 0]), (60, [0.6, 0, 0.4])],
)
def test_autoencoding_ends_and_synthetic_pairs_start_on_time(store, updates, shares):
    options = {"autoencode": 0.1, "autoencode_end": 0.3, "back_translate": 0.4}
    mixture = mixture_of(store, 100, **options, synthetic_start=0.6)
    drawn = mixture.chances(updates).items()
    kinds = ("parallel", "auto-encoding", "back-translation")
    totals = [sum(p for lesson, p in drawn if lesson.kind == kind) for kind in kinds]
    assert totals == pytest.approx(shares)
    assert "--autoencode-end 0.3" in Objectives(options, 100).remedies


def test_a_run_with_no_set_end_goes_on_autoencoding(store):
    mixture = mixture_of(store, 0, autoencode=0.1)
    assert "auto-encoding" in {lesson.kind for lesson in mixture.chances(10**6)}
    with pytest.raises(MnmtError, match="--autoencode-end is a fraction of --max-update"):
        mixture_of(store, 0, autoencode=0.1, autoencode_end=0.5)


def test_back_translation_needs_no_pivot(tmp_path):
    mixture = mixture_of(random_store(tmp_path, {"en-de": 5, "cs-fr": 5}), 9, back_translate=0.2)
    (lesson,) = [lesson for lesson in mixture.lessons if lesson.name == "de-fr back-translation"]
    assert str(lesson.teacher) == "fr-de"
    assert lesson.bitext.source is lesson.bitext.target


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampling_policy": "even"}, "--sampling-policy: 'even'"),
        ({"sampling_temperature": 0}, "--sampling-temperature must"),
        ({"sampling_weights": "en-de=1"}, "no weight for en-fr"),
        ({"sampling_weights": "en-de=1,en-fr=-1"}, "'en-fr=-1' needs a weight"),
        ({"sampling_weights": "en-de=1,en-fr=nan"}, "'en-fr=nan' needs a weight"),
        ({"sampling_weights": "en-de=0,en-fr=0"}, "Every sampling weight is 0"),
        ({"sampling_weights": "de-fr=1"}, "de-fr is not trained"),
        ({"sampling_weights": "en-de=1", "sampling_policy": "uniform"}, "not both"),
        ({"directions": "de-fr"}, "no training lines for de-fr"),
        ({"directions": "de-xx"}, "Unknown language 'xx'"),
        ({"autoencode": 1.0}, "--autoencode must"),
        ({"autoencode": 0.5, "back_translate": 0.5}, "must leave a share"),
        ({"autoencode_noise": 0.1}, "needs --autoencode"),
        ({"autoencode_end": 0.5}, "--autoencode-end needs --autoencode"),
        ({"autoencode": 0.1, "autoencode_end": 0}, "--autoencode-end must"),
        ({"directions": "de-en,en-de", "back_translate": 0.1}, "no zero-shot direction"),
    ],
)
def test_bad_flags_are_named(store, options, message):
    with pytest.raises(MnmtError, match=message):
        chances(store, **options)
