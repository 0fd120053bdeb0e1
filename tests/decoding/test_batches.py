"""How lines are put into batches, and that a line's own limit holds in any of them."""

from types import SimpleNamespace

import pytest

from fairseq_mnmt import Translator
from fairseq_mnmt.decoding.devices import Device
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import Pair, Room, Source, batches_of, in_batches

DE_EN = {"source": "de", "target": "en", "raw": True}
GIB = 2**30
NLLB = {"outputs": 256_206, "weights": 615_000_000}
NLLB_STATE = 2 * 12 * 1024 * 4  # bytes of keys and values for a position


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(Device, "memory", 16 * GIB)
    return Device("cuda")


def batches(lengths, room, workers=1, **options):
    sources = [Source((5,) * length, n) for n, length in enumerate(sorted(lengths, reverse=True))]
    decoder = SimpleNamespace(room=room, workers=workers)
    found = list(batches_of(sources, Search(**options), decoder))
    assert [source for batch in found for source in batch.sources] == sources
    return found


def test_a_short_job_gives_each_worker_one_batch_of_mixed_lengths():
    (whole,) = batches(range(1, 28), Room())
    assert whole.limit == Search().limit(27)
    halves = batches(range(1, 28), Room(), workers=2)
    first, second = (sum(len(x.ids) + 1 for x in batch.sources) for batch in halves)
    assert abs(first - second) <= 27


def test_a_users_caps_hold():
    assert {len(x.sources) for x in batches([9] * 12, Room(), max_lines=4)} == {4}
    assert {len(x.sources) for x in batches([9] * 12, Room(), max_pieces=30)} == {3}
    assert {len(x.sources) for x in batches([9] * 12, Room(), max_pieces=1)} == {1}


@pytest.mark.parametrize("length", [1, 24, 256])
def test_a_search_at_the_size_of_nllb_fits_a_quarter_of_a_gpu(gpu, length):
    batch, *_ = batches([length] * 20_000, Room.of(gpu, 1, **NLLB))
    beams = 5 * len(batch.sources)
    assert 0.5 * GIB < beams * (4 * NLLB["outputs"] + batch.limit * NLLB_STATE) < 4 * GIB


def test_a_small_model_still_fills_a_gpu(gpu):
    batch, *_ = batches([16] * 8190, Room.of(gpu, 1, outputs=8000, weights=2_000_000))
    assert len(batch.sources) == 65536 // 5 // 16


def test_scoring_counts_the_logits_of_every_position(gpu):
    pairs, sizes = [Pair([5], [5] * (n % 50)) for n in range(2000)], []

    def run(batch):
        sizes.append(len(batch) * max(len(x.target) + 1 for x in batch) * 4 * NLLB["outputs"])
        return batch

    assert in_batches(pairs, Room.of(gpu, 1, **NLLB), run) == pairs
    assert GIB < max(sizes) < 4 * GIB / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"beam": 1},
        {"beam": 3},
        {"beam": 3, "length_penalty": 0},
        {"beam": 3, "engine": "torch"},
        {"sampling": True, "engine": "torch"},
    ],
    ids=str,
)
def test_a_line_keeps_its_own_limit_beside_longer_ones(babbler, lines, options):
    options = options | {"max_len_a": 0.4, "max_len_b": 1, **DE_EN}
    translator = Translator.load(babbler(), engine=options.pop("engine", "auto"))
    count = min(options.get("beam", 2), 2)
    together = translator.nbest(lines, count, **options)
    for number, (line, found) in enumerate(zip(lines, together, strict=True)):
        alone = translator.nbest([""] * number + [line], count, **options)[-1]
        assert [(x.text, x.score) for x in found] == [
            (x.text, pytest.approx(x.score, abs=1e-4)) for x in alone
        ]
    assert len({len(best.pieces) for best, *_ in together if best.is_cut}) > 1
