from collections import Counter

import numpy as np
import pytest
from mixtures import mixture_of
from stores import random_store

from fairseq_mnmt.data import stream as streams
from fairseq_mnmt.data.stream import BatchLimits, BatchStream, EndlessBatches, bucket
from fairseq_mnmt.data.vocabulary import PAD
from fairseq_mnmt.languages import Direction

LIMITS = BatchLimits(tokens=200, sentences=30)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 2003, "en-fr": 100})


def stream(store, seed=1, **options):
    return BatchStream(mixture_of(store, 20, **options), LIMITS, seed)


def contents(draws):
    return [(draw.lesson.name, draw.lines.tolist(), draw.seed) for draw in draws]


def test_batches_keep_their_limits_with_little_padding(store):
    bitext = store.bitext("train", Direction("en", "de"))
    padded = [side.padded(b) for b in bucket(bitext, np.arange(2003), LIMITS) for side in bitext]
    assert max(ids.size for ids in padded) <= 200
    assert max(len(ids) for ids in padded) == 30
    assert sum((ids == PAD).sum() for ids in padded) < 0.03 * sum(ids.size for ids in padded)


def test_a_line_over_the_limit_is_trained_alone(store):
    bitext = store.bitext("train", Direction("en", "fr"))
    assert list(map(len, bucket(bitext, np.arange(100), BatchLimits(2, None)))) == [1] * 100


@pytest.mark.parametrize("pool_lines", [300, 2**15])
def test_each_epoch_has_every_line_once_in_a_new_order(store, pool_lines, monkeypatch):
    monkeypatch.setattr(streams, "POOL_LINES", pool_lines)
    reader = EndlessBatches(store.bitext("train", Direction("en", "de")), LIMITS, [1])
    lines = np.concatenate([next(reader) for _ in range(400)])
    first, second = lines[:2003].tolist(), lines[2003:4006].tolist()
    assert sorted(first) == sorted(second) == list(range(2003))
    assert first != second


def test_weights_are_chances_of_a_batch_and_the_budget_counts_what_was_drawn(store):
    drawing = stream(store, sampling_weights="en-de=1,en-fr=3")
    draws = [draw for _ in range(1000) for draw in drawing.next_update(3)]
    seen = Counter()
    for draw in draws:
        seen["-".join(sorted(draw.lesson.direction))] += len(draw.lines)
    german, french = drawing.budget()
    assert (german.name, german.seen, german.available) == ("de-en", seen["de-en"], 2003)
    assert (french.name, french.seen, french.epochs) == (
        "en-fr",
        seen["en-fr"],
        seen["en-fr"] / 100,
    )
    assert french.share == french.batches / 3000 == pytest.approx(0.75, abs=0.03)


def test_the_stream_follows_from_the_seed(store):
    first, again, other = (contents(stream(store, seed).next_update(40)) for seed in (1, 1, 2))
    assert first == again != other


def test_an_update_mixes_directions_evenly(store):
    drawing = stream(store, sampling_policy="uniform")
    for _ in range(20):
        assert len({draw.lesson.direction for draw in drawing.next_update(4)}) == 4


def test_a_restored_stream_goes_on_exactly_and_synthetic_pairs_start_on_time(store):
    options = {"autoencode": 0.2, "back_translate": 0.5, "synthetic_start": 0.5}
    unbroken, restored = stream(store, **options), stream(store, **options)
    early = [draw for _ in range(10) for draw in unbroken.next_update(30)]
    restored.load_state_dict(unbroken.state_dict())
    late = unbroken.next_update(30)
    assert contents(restored.next_update(30)) == contents(late)
    assert restored.budget() == unbroken.budget()
    assert {draw.lesson.kind for draw in early} == {"parallel", "auto-encoding"}
    assert "back-translation" in {draw.lesson.kind for draw in late}
