"""An update's mini-batches run together, and give what they would give one by one."""

from copy import deepcopy

import networks
import pytest
import torch
from stores import random_store
from updating import (
    ALONE,
    EVERY_LOSS,
    REMEDIES,
    TOGETHER,
    Operations,
    feed,
    gradients,
    restricted,
    to_meta,
)

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models import products
from fairseq_mnmt.models.backbones import attention, lstm, transformer
from fairseq_mnmt.training import loss as loss_module
from fairseq_mnmt.training import muon
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.update import Updater, cut_into_passes

pytestmark = pytest.mark.slow

every_arch = pytest.mark.parametrize("arch", networks.ARCHS)
every_backbone = pytest.mark.parametrize("backbone", networks.BACKBONES)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 60, "en-fr": 60})


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        *((arch, {"attention_dropout": 0.1, "activation_dropout": 0.1}) for arch in networks.ARCHS),
        *((arch, {"backbone": "lstm"}) for arch in networks.ARCHS),
        ("mnmt_prepend", {"token_side": "decoder", "post_norm": True}),
        ("mnmt_attn", {"rotary": True}),
        ("mnmt_attn", {"families": "de+fr", "private": "cross-attn,encoder.ffn"}),
        ("mnmt_cpg", {"generator_rank": 3, "pure_generator": True, "generated": "ffn"}),
    ],
)
def test_gradients_and_losses_equal_those_of_separate_mini_batches(arch, options, store):
    network = restricted(store, arch, dropout=0.2, **options)
    (ours, (norm, tallies, reported)), (theirs, (_, expected, read_apart)) = (
        gradients(network, next(feed(store, **REMEDIES)), size) for size in (TOGETHER, ALONE)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-5)
    assert [x[:3] for x in tallies] == [x[:3] for x in expected]
    assert [x[3:] for x in tallies] == [pytest.approx(x[3:], rel=1e-5) for x in expected]
    assert reported["alignment_loss"] == pytest.approx(read_apart["alignment_loss"], rel=1e-5)
    flat = torch.cat([grad.flatten() for grad in theirs.values() if grad is not None])
    assert norm == pytest.approx(float(flat.double().norm()), rel=1e-5)


@every_arch
def test_the_gradient_is_that_of_the_mean_loss_of_the_plain_models(arch, store):
    network, batches = networks.network(arch, dropout=0.0), next(feed(store))
    losses = [
        torch.nn.functional.cross_entropy(
            network.plain(b.direction).logits(b.source, b.target).mT,
            b.target,
            ignore_index=networks.PAD,
            reduction="none",
        ).flatten()
        for b in batches
    ]
    (torch.cat(losses).sum() / torch.cat(losses).count_nonzero()).backward()
    expected = {name: p.grad for name, p in network.named_parameters()}
    ours, _ = gradients(network, batches, TOGETHER, Loss(0.0))
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_attn"])
def test_the_attention_for_long_sentences_gives_what_that_for_short_ones_gives(
    arch, store, monkeypatch
):
    network = networks.network(arch)
    with Operations() as on_cpu:
        expected, _ = gradients(network, next(feed(store)), TOGETHER)
    monkeypatch.setattr(attention, "LONGEST", 0)
    with Operations() as fused:
        ours, _ = gradients(network, next(feed(store)), TOGETHER)
    assert on_cpu.counts["bmm"] > fused.counts["bmm"]
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_dec"])
@pytest.mark.parametrize("longest", [0, attention.LONGEST])
def test_spare_rows_change_nothing(arch, longest, store, monkeypatch):
    network = restricted(store, arch, dropout=0.2)
    monkeypatch.setattr(attention, "LONGEST", longest)
    with Operations() as exact:
        expected, figures = gradients(network, next(feed(store, **REMEDIES)), TOGETHER)
    for module in (transformer, loss_module):
        monkeypatch.setattr(module, "row_multiple", lambda _: 64)
    with Operations() as rounded:
        ours, our_figures = gradients(network, next(feed(store, **REMEDIES)), TOGETHER)
    assert rounded.multiplications > exact.multiplications
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)
    assert [x.loss for x in our_figures.tallies] == pytest.approx([x.loss for x in figures.tallies])


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
@every_arch
def test_products_by_onednn_give_the_same_gradients(arch, store, monkeypatch):
    network = restricted(store, arch, dropout=0.2)
    with Operations() as usual:
        expected, figures = gradients(network, next(feed(store, **REMEDIES)), TOGETHER)
    monkeypatch.setattr(products, "is_mkl_slow", lambda: True)
    monkeypatch.setattr(products, "_LEAST_WIDTH", 1)
    with Operations() as rerouted:
        ours, our_figures = gradients(network, next(feed(store, **REMEDIES)), TOGETHER)
    assert rerouted.counts["_linear_pointwise"] > usual.counts["_linear_pointwise"] == 0
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)
    assert [x.loss for x in our_figures.tallies] == pytest.approx([x.loss for x in figures.tallies])


def test_the_lstm_of_a_gpu_gives_what_that_of_a_cpu_gives(store, monkeypatch):
    network = networks.network("mnmt_attn", backbone="lstm")
    expected, _ = gradients(network, next(feed(store)), TOGETHER)
    monkeypatch.setattr(lstm, "_each_apart", lstm._all_together)
    ours, _ = gradients(network, next(feed(store)), TOGETHER)
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize(
    ("arch", "most"),
    [("mnmt_prepend", 1), ("mnmt_emb", 1), ("mnmt_attn", 2), ("mnmt_dec", 2.5), ("mnmt_cpg", 4)],
)
def test_eight_mini_batches_share_their_products_and_gain_no_padding(arch, most, store):
    """The data has three languages, so what is private is applied three times."""
    network, batches = networks.network(arch), next(feed(store))

    def count(batches, pass_tokens):
        with Operations() as operations:
            gradients(network, batches, pass_tokens, Loss(0.1))
        return operations

    one, apart, together = (
        count(batches[:1], ALONE),
        count(batches, ALONE),
        count(batches, TOGETHER),
    )
    assert apart.counts["product"] == 8 * one.counts["product"]
    assert together.counts["product"] <= most * one.counts["product"]
    assert together.counts.total() < 0.7 * apart.counts.total()
    if arch != "mnmt_cpg":  # Its generator joins the products.
        assert together.multiplications == apart.multiplications


@every_arch
@every_backbone
def test_an_update_reads_nothing_from_the_device(arch, backbone, store, monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda _: backbone == "transformer")
    options = {"attention_dropout": 0.1, "rotary": arch == "mnmt_attn"}
    options = options if backbone == "transformer" else {}
    network = to_meta(restricted(store, arch, backbone=backbone, **options))
    optimizer = muon.Muon(network.parameters(), 0.01, 0.9, (0.9, 0.98), 0.1)
    batches = [  # Short ones, since this device takes an LSTM's steps in Python.
        Batch.of(b.direction, b.source[:, :length], b.target[:, :2], random=b.random)
        for b, length in zip(next(feed(store, 4, autoencode=0.3)), (2, 3, 2, 3), strict=True)
    ]
    updater = Updater(network, EVERY_LOSS, pass_tokens=batches[0].size * 3, clip_norm=1.0)
    with Operations() as operations:
        outcome = updater.update(batches, optimizer.step)
    assert len(optimizer.state) == sum(p.grad is not None for p in network.parameters()) > 0
    assert operations.counts["_foreach_norm"] == 1
    with pytest.raises(NotImplementedError, match="meta tensor"):
        outcome.read()


@pytest.mark.parametrize("tokens", [1, 100, 200, 10**6])
def test_a_pass_stays_within_its_tokens(tokens, store):
    batches = next(feed(store))
    passes = cut_into_passes(batches, tokens)
    assert sorted(id(batch) for each in passes for batch in each) == sorted(map(id, batches))
    sizes = [sum(batch.size for batch in each) for each in passes]
    assert all(size <= tokens or len(each) == 1 for size, each in zip(sizes, passes, strict=True))
    assert all(size + each[0].size > tokens for size, each in zip(sizes, passes[1:], strict=False))


def test_a_mini_batch_can_count_for_more_than_its_size(store):
    assert list(map(len, cut_into_passes(next(feed(store)), 300, least=100))) == [3, 3, 2]


def test_without_memory_for_a_pass_it_goes_on_with_shorter_ones(store, caplog):
    def within(tokens):
        class Limited(Loss):
            def __call__(self, network, batches, reported):
                found = super().__call__(network, batches, reported)
                if sum(batch.size for batch in batches) > tokens:
                    raise torch.OutOfMemoryError
                return found

        return Limited(0.1)

    network = networks.network("mnmt_attn")
    expected, _ = gradients(network, next(feed(store)), TOGETHER, Loss(0.1))
    ours, _ = gradients(network, next(feed(store)), TOGETHER, within(130))
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)
    assert "going on with --pass-tokens" in caplog.text
    with pytest.raises(MnmtError, match="Lower --max-tokens"):
        gradients(network, next(feed(store)), TOGETHER, within(10))


@pytest.mark.parametrize("factor", [0.2, 3])
def test_clipping_scales_only_a_longer_gradient(factor, store):
    network = networks.network("mnmt_dec")
    whole, (norm, *_) = gradients(network, next(feed(store, 1)), ALONE)
    clipped, (logged, *_) = gradients(network, next(feed(store, 1)), ALONE, clip_norm=factor * norm)
    assert logged == norm
    expected = {name: None if x is None else x * min(factor, 1) for name, x in whole.items()}
    assert None in expected.values()
    torch.testing.assert_close(clipped, expected)


def test_reading_ahead_changes_neither_the_batches_nor_the_saved_state(store):
    plain, eager = feed(store, autoencode=0.3), feed(store, autoencode=0.3)
    for _ in range(6):
        eager.read_ahead()
        state = deepcopy(eager.stream.state_dict())
        assert (state, eager.stream.budget()) == (plain.stream.state_dict(), plain.stream.budget())
        resumed = feed(store, autoencode=0.3)
        resumed.stream.load_state_dict(state)
        first, second, third = (
            [b.source.tolist() for b in next(f)] for f in (plain, eager, resumed)
        )
        assert first == second == third


def test_a_subclass_of_the_generator_keeps_its_own_weights():
    network = networks.network("mnmt_cpg")

    class Halved(type(network.scheme)):
        def weights(self, direction):
            return {name: x / 2 for name, x in super().weights(direction).items()}

    whole = network.plain(Direction("de", "fr")).backbone.weights
    network.scheme.__class__ = Halved
    halved = network.plain(Direction("de", "fr")).backbone.weights
    torch.testing.assert_close({name: 2 * x for name, x in halved.items()}, whole)
