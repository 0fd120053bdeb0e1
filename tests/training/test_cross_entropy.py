import networks
import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss

from fairseq_mnmt.data.vocabulary import PAD, UNK
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training import loss as module
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss


@pytest.mark.parametrize("restricted", [False, True])
@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_loss_and_gradients_equal_fairseqs(smoothing, restricted, monkeypatch):
    monkeypatch.setattr(module, "_CPU_LOGITS", 1)  # several chunks
    network = networks.network("mnmt_attn", restrict_output=restricted).double()
    source, target = networks.sentences(*range(2, 30)), networks.sentences(*range(29, 1, -1))
    labels = target
    if restricted:  # Of the ordinary pieces only the odd ones are left.
        network.allow_outputs("fr", torch.arange(5, networks.PIECES, 2))
        place = torch.where(target % 2 == 1, (target + 3) // 2, UNK)
        labels = torch.where(target <= UNK, target, place)
    model = network.plain(Direction("de", "fr"))

    loss, (figures,) = Loss(smoothing)(network, [Batch.of(Direction("de", "fr"), source, target)])
    ours = (loss, figures[1])
    assert figures[0] == loss
    scores = model.logits(source, target).log_softmax(dim=2)
    theirs = label_smoothed_nll_loss(scores, labels, smoothing, ignore_index=PAD)
    torch.testing.assert_close(ours, theirs)

    used = [model.target_embedding, *model.backbone.weights.values()]
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, used) for loss, _ in (ours, theirs)))


def test_a_diverged_models_loss_is_huge_and_never_negative():
    network = networks.network("mnmt_attn")
    with torch.no_grad():
        network.embedding("fr").mul_(1e4)
    direction = Direction("de", "fr")
    batches = [
        Batch.of(direction, networks.sentences(5), torch.tensor([[x]])) for x in range(4, 40)
    ]
    _, figures = Loss(0.1)(network, batches)
    assert figures.min() > 80
