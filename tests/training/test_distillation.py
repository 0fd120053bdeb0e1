import networks
import pytest
import torch
from mixtures import mixture_of
from stores import random_store

from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import PAD
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training import teachers
from fairseq_mnmt.training.batch import read_draw
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives import Objectives


@pytest.mark.parametrize("arch", networks.ARCHS)
def test_forward_translation_learns_the_distribution_given_the_english(arch, tmp_path, monkeypatch):
    store = random_store(tmp_path, {"en-de": 20, "en-fr": 20})
    flags = {"forward_translate": 0.8, "synthetic_start": 0}
    draws = BatchStream(mixture_of(store, 10, **flags), BatchLimits(None, 3), 1).next_update(10)
    draw = next(d for d in draws if d.lesson.name == "de-fr forward translation")
    english = torch.from_numpy(draw.lesson.bitext.target.padded(draw.lines))
    network, french = networks.network(arch, dropout=0.0).double(), networks.sentences(2, 3, 2)
    monkeypatch.setattr(teachers, "greedy", lambda *_: french)

    batch = Objectives(flags, 10).synthesise(read_draw(draw), network)
    student = network.plain(batch.direction)
    ours, _ = Loss(smoothing=0.1)(network, [batch])

    wanted = network.plain(Direction("en", "fr")).logits(english, french).detach().softmax(dim=2)
    scores = student.logits(batch.source, french).log_softmax(dim=2)
    expected = -(wanted * scores)[french != PAD].sum()
    torch.testing.assert_close(ours, expected)
    table = student.target_embedding
    grads = [torch.autograd.grad(loss, table, retain_graph=True) for loss in (ours, expected)]
    torch.testing.assert_close(*grads)
