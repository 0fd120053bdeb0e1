import networks
import numpy as np
import pytest
import torch

from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones.dropout import Dropout
from fairseq_mnmt.models.backbones.layout import Layout
from fairseq_mnmt.training.hardware import autocast

DE_FR = Direction("de", "fr")
every_arch = pytest.mark.parametrize("arch", networks.ARCHS)
every_backbone = pytest.mark.parametrize(
    "options",
    [
        {},
        {"post_norm": True},
        {"rotary": True},
        {"backbone": "lstm"},
        {"backbone": "lstm", "encoder_layers": 2, "decoder_layers": 3},
    ],
)


@every_arch
@every_backbone
@torch.no_grad()
def test_cached_steps_and_single_sentences_give_the_batchs_features(arch, options):
    model = networks.network(arch, **options).plain(DE_FR)
    source, target = networks.sentences(5, 3, 7), networks.sentences(6, 6, 6, seed=1)
    whole = model.features(target, model.encode(source))

    first, state = model.start(source)
    steps = [first] + [model.step(column[:, None], state) for column in target.T[:-1]]
    torch.testing.assert_close(torch.cat(steps, dim=1), whole, atol=1e-5, rtol=0)

    alone = model.features(target[1:2], model.encode(source[1:2, :3]))
    torch.testing.assert_close(alone, whole[1:2], atol=1e-5, rtol=0)


@every_backbone
def test_greedy_takes_the_best_allowed_piece_up_to_each_limit(options):
    model = networks.network("mnmt_attn", **options).plain(DE_FR)
    source, limits = networks.sentences(5, 3, 7), torch.tensor([2, 9, 4])
    banned = networks.vocabulary().shared.banned + list(range(20, 200))
    output = greedy(model, source, banned, limits)
    logits = model.logits(source, output)
    logits[:, :, banned] = logits[:, 0, EOS] = -torch.inf
    for row, best, limit in zip(output, logits.argmax(dim=2), limits, strict=True):
        length = row.tolist().index(EOS)
        assert row[:length].tolist() == best[:length].tolist()
        assert length == limit or (length < limit and best[length] == EOS)
        assert (row[length + 1 :] == PAD).all()


@pytest.mark.parametrize("rotary", [False, True])
@torch.no_grad()
def test_rotary_positions_heed_order_and_distance_but_not_the_place(rotary):
    model = networks.network("mnmt_dec", rotary=rotary).plain(DE_FR)
    source = networks.sentences(6)
    states = model.encode(source).states
    shifted = model.encode(torch.nn.functional.pad(source, (3, 0), value=PAD)).states[:, 3:]
    assert torch.allclose(shifted, states, atol=1e-5) == rotary
    assert not torch.allclose(model.encode(source.flip(1)).states.flip(1), states, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"backbone": "lstm"}, "does not apply"), ({"decoder_attention_heads": 16}, "even width")],
)
def test_rotary_positions_need_heads_that_can_turn(options, message):
    with pytest.raises(MnmtError, match=f"--rotary .*{message}"):
        networks.network("mnmt_dec", rotary=True, **options)


def test_dropout_has_its_rate_keeps_the_mean_and_follows_each_seed():
    def dropped(counts, randoms, site=0):
        layout = Layout.tight([np.ones((count, 1), bool) for count in counts], torch.device("cpu"))
        dropout = Dropout.of(layout, randoms, [0.3], torch.float32)
        return dropout(torch.ones(sum(counts), 301), 0.3, site)

    one, same, again, other = (torch.Generator() for _ in range(4))
    first = dropped([333], [one])
    assert torch.equal(dropped([7, 333], [other, same])[7:], first)
    for unrelated in (dropped([333], [one]), dropped([333], [again], site=1), first.roll(1, 0)):
        assert float((first + unrelated == 0).float().mean()) == pytest.approx(0.09, abs=0.005)
    assert float((first == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
    assert float(first.mean()) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("flag", ["dropout", "attention_dropout", "activation_dropout"])
def test_each_dropout_applies_in_training_only(flag):
    network = networks.network("mnmt_emb", **{"dropout": 0.0, flag: 0.5})
    assert networks.loss(network, DE_FR, training=True) != networks.loss(network, DE_FR)
    assert networks.loss(network, DE_FR) == networks.loss(network, DE_FR)


@pytest.mark.parametrize(
    ("device", "precision"), [("cpu", "bfloat16"), ("cuda", "float32"), ("cuda", "bfloat16")]
)
@pytest.mark.parametrize("backbone", networks.BACKBONES)
@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_cpg"])
def test_other_precisions_and_devices_give_nearly_the_same_gradients(
    arch, backbone, device, precision
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    reference = networks.network(arch, backbone=backbone)
    networks.loss(reference, DE_FR).backward()
    network = networks.network(arch, backbone=backbone).to(device)
    with autocast(precision, network.device):
        loss = networks.loss(network, DE_FR)
    loss.backward()
    ours, theirs = (
        torch.cat([p.grad.flatten().cpu() for p in model.parameters() if p.grad is not None])
        for model in (network, reference)
    )
    assert torch.cosine_similarity(ours, theirs, dim=0) > 0.99
    assert precision == "float32" or not torch.equal(ours, theirs)
