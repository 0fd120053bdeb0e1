from itertools import pairwise

import networks
import pytest
import torch
from mixtures import mixture_of
from stores import random_store

from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training import teachers
from fairseq_mnmt.training.batch import read_draw
from fairseq_mnmt.training.hardware import autocast
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.remedies import add_noise


def test_noise_drops_its_share_moves_pieces_a_little_and_keeps_the_form():
    torch.manual_seed(0)
    clean = torch.tensor([[*range(10, 30), EOS], [*range(10, 20), EOS, *[PAD] * 10]] * 200)
    rows = [row[row != PAD].tolist() for row in add_noise(clean, 0.25)]
    assert all(row[-1] == EOS and row.count(EOS) == 1 for row in rows)
    assert sum(len(row) - 1 for row in rows) / 6000 == pytest.approx(0.75, abs=0.02)
    backward_jumps = [a - b for row in rows for a, b in pairwise(row[:-1])]
    assert max(backward_jumps) == 2


@pytest.mark.parametrize("kind", ["back-translation", "forward translation"])
@pytest.mark.parametrize(("runaways", "kept"), [([1], [0, 2, 3]), ([0, 1, 2, 3], [0])])
def test_synthetic_pairs_have_one_real_side_and_no_runaways(
    kind, runaways, kept, tmp_path, monkeypatch
):
    store = random_store(tmp_path, {"en-de": 20, "en-fr": 20})
    flags = {"back_translate": 0.4, "forward_translate": 0.4, "synthetic_start": 0}
    draws = BatchStream(mixture_of(store, 10, **flags), BatchLimits(None, 4), 1).next_update(50)
    draw = next(d for d in draws if d.lesson.name == f"de-fr {kind}")
    real_language, made_language = ("fr", "de") if kind == "back-translation" else ("de", "fr")
    corpus = store.bitext("train", Direction("en", real_language))
    network, outputs = networks.network("mnmt_prepend"), []

    def greedy(model, text, banned, limits):
        assert model.signal.source_token is network.get("vector", made_language)
        assert text.tolist() == corpus.source.padded(draw.lines).tolist()
        lengths = [int(limit) + (row in runaways) for row, limit in enumerate(limits)]
        outputs.extend(networks.sentences(*lengths))
        return torch.stack(outputs)

    monkeypatch.setattr(teachers, "greedy", greedy)
    batch = Objectives(flags, 10).synthesise(read_draw(draw), network)
    real, made = (
        (batch.target, batch.source) if kind == "back-translation" else (batch.source, batch.target)
    )
    assert real.tolist() == corpus.target.padded(draw.lines[kept]).tolist()
    assert made.tolist() == [outputs[row][: made.size(1)].tolist() for row in kept]


def test_a_synthetic_batch_in_bfloat16_trains_the_weights_that_translated_it(tmp_path):
    store = random_store(tmp_path, {"en-de": 20, "en-fr": 20})
    flags = {"back_translate": 0.9, "synthetic_start": 0}
    draws = BatchStream(mixture_of(store, 10, **flags), BatchLimits(None, 4), 1).next_update(10)
    network = networks.network("mnmt_prepend")
    with autocast("bfloat16", network.device):
        batch = Objectives(flags, 10).synthesise(
            read_draw(next(d for d in draws if d.lesson.teacher)), network
        )
        loss, _ = Loss(smoothing=0.1)(network, [batch])
    loss.backward()
    assert all(x.grad.any() for x in network.plain(batch.direction).backbone.weights.values())
