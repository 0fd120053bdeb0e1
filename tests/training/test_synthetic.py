"""Synthetic pairs that are made ahead, word for word, and for chosen directions."""

import networks
import numpy as np
import pytest
import torch
from mixtures import mixture_of
from stores import packed, random_store

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store, StoreWriter
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import BOS
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training import teachers
from fairseq_mnmt.training.batch import Feed, read_draw
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.update import Updater

BOTH = {"back_translate": 0.4, "forward_translate": 0.4, "synthetic_start": 0}
UPDATES = 6


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 60, "en-fr": 60})


def figures_and_searches(store, pool, pass_tokens, monkeypatch):
    """Of updates that leave the weights as they are."""
    flags, network, searched = BOTH | {"synthetic_pool": pool}, networks.network("mnmt_attn"), []
    stream = BatchStream(mixture_of(store, UPDATES, **flags), BatchLimits(60, None), 1)
    objectives, greedy = Objectives(flags, UPDATES), teachers.greedy
    feed = Feed(stream, 4, objectives.prepare)
    updater, tallies = Updater(network, Loss(0.1, objectives), pass_tokens=pass_tokens), []
    with monkeypatch.context() as patch, torch.no_grad():
        patch.setattr(teachers, "greedy", lambda *x: searched.append(x[1].numel()) or greedy(*x))
        for _ in range(UPDATES):
            updater.translate_ahead(feed, UPDATES)
            tallies += updater.update(next(feed), list).read().tallies
    return sorted(tallies), stream.state_dict(), searched


@pytest.mark.parametrize("pass_tokens", [40, 1000])
def test_a_pool_gives_the_same_pairs_in_fewer_searches(store, pass_tokens, monkeypatch):
    expected, place, alone = figures_and_searches(store, 1, pass_tokens, monkeypatch)
    tallies, our_place, pooled = figures_and_searches(store, 4, pass_tokens, monkeypatch)
    assert (tallies, our_place) == (expected, place)
    assert len(pooled) < 0.6 * len(alone) and max(pooled) <= 4 * pass_tokens


def test_a_pool_is_not_used_for_other_lines(store):
    def feed(tokens):
        stream = BatchStream(mixture_of(store, UPDATES, **flags), BatchLimits(tokens, None), 1)
        return Feed(stream, 4, objectives.prepare)

    flags, network = BOTH | {"synthetic_pool": 4}, networks.network("mnmt_emb")
    objectives = Objectives(flags, UPDATES)
    first, resumed = feed(60), feed(200)
    Updater(network, Loss(0.1, objectives)).translate_ahead(first, UPDATES)
    resumed.translations = first.translations
    assert any(batch.translation is not None for batch in next(first))
    assert all(batch.translation is None for batch in next(resumed))


def test_shares_must_leave_room_only_where_they_meet(store):
    flags = {"swap_words": 0.7, "swap_words_end": 0.5, "back_translate": 0.4}
    mixture = mixture_of(store, 100, **flags)
    real = [
        sum(x for lesson, x in mixture.chances(updates).items() if lesson.kind == "parallel")
        for updates in (0, 49, 50, 100)
    ]
    assert real == pytest.approx([0.3, 0.3, 0.6, 0.6])
    with pytest.raises(MnmtError, match="must leave a share"):
        mixture_of(store, 100, **flags | {"swap_words_end": 0.6})
    with pytest.raises(MnmtError, match="must leave a share"):
        mixture_of(store, 100, **flags | {"forward_translate": 0.6})


def test_swapped_sources_are_mostly_word_for_word_and_keep_their_form(tmp_path):
    """A German piece is the English one plus 100, and a French one plus 200."""
    random, writer = np.random.default_rng(0), StoreWriter(tmp_path, networks.vocabulary())
    pairs = {Direction("en", "de"): 100, Direction("en", "fr"): 200}
    for pair, shift in pairs.items():
        lines = [random.integers(10, 50, random.integers(2, 12)) for _ in range(400)]
        writer.add_table("train", pair, packed([[x.tolist(), (x + shift).tolist()] for x in lines]))
    writer.finish([d for pair in pairs for d in (pair, pair.reverse)], {})
    mixture = Mixture(Store(tmp_path), MixtureOptions(), 10)
    (objectives := Objectives({"swap_words": 0.9}, 10)).supplement(mixture)
    draws = BatchStream(mixture, BatchLimits(2000, None), 1).next_update(10)
    draw = next(d for d in draws if d.lesson.name == "de-fr word swapping")
    real, batch = read_draw(draw), objectives.prepare(read_draw(draw))
    assert batch.target.equal(real.target)
    shifts, is_text = batch.source - real.source, real.source >= 10
    assert not shifts[~is_text].any()
    assert float((shifts[is_text] == 100).float().mean()) == pytest.approx(0.8, abs=0.04)
    assert float((shifts[is_text] == 0).float().mean()) == pytest.approx(0.2, abs=0.04)


def test_a_mark_stands_before_each_back_translated_source(store):
    draws = BatchStream(mixture_of(store, 10, **BOTH), BatchLimits(60, None), 1).next_update(10)
    batch = read_draw(next(d for d in draws if d.lesson.kind == "back-translation"))
    bare, marked = (
        Objectives(BOTH | flags, 10).synthesise(batch, networks.network("mnmt_emb"))
        for flags in ({}, {"mark_back_translation": True})
    )
    assert marked.source.tolist() == [[BOS, *row] for row in bare.source.tolist()]
    assert marked.target.equal(bare.target)


def test_synthetic_pairs_can_be_aimed(store):
    flags = BOTH | {"synthetic_directions": "DE-fr"}
    chances = mixture_of(store, 10, **flags).chances(0)
    assert {lesson.name: chance for lesson, chance in chances.items() if lesson.teacher} == {
        "de-fr back-translation": 0.4,
        "de-fr forward translation": 0.4,
    }
    assert "--synthetic-directions DE-fr" in Objectives(flags, 10).remedies


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"synthetic_directions": "de-fr,en-de"}, "--back-translate cannot teach en-de"),
        ({"synthetic_directions": "de-cs"}, "cs"),
        ({"synthetic_pool": 0}, "--synthetic-pool must be at least 1"),
        (
            {"synthetic_directions": "de-fr", "back_translate": 0, "forward_translate": 0},
            "--synthetic-directions needs --back-translate, ",
        ),
    ],
)
def test_an_aim_or_a_pool_that_cannot_work_is_refused(store, flags, message):
    with pytest.raises(MnmtError, match=message):
        mixture_of(store, 10, **BOTH | flags)
