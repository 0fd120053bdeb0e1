"""The step that a GPU takes: its values on a CPU, and its operations on the meta device."""

import logging
import runpy
from functools import partial
from pathlib import Path

import networks
import pytest
import torch
from fairseq.optim.adam import Adam
from stores import random_store
from updating import (
    EVERY_LOSS,
    REMEDIES,
    TOGETHER,
    Operations,
    feed,
    gradients,
    restricted,
)

from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones import compiling, transformer
from fairseq_mnmt.models.backbones.attention import Unpadded
from fairseq_mnmt.training import hardware
from fairseq_mnmt.training import loss as loss_module
from fairseq_mnmt.training.adam import fused_step
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.loss import Loss

pytestmark = pytest.mark.slow

BENCHMARKS = Path(__file__).resolve().parents[2] / "scripts" / "benchmarks"
HEADS = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}  # of a width that a GPU takes
LANGUAGES = ["cs", "de", "en", "fr"]
DIRECTIONS = ["en-de", "de-en", "en-fr", "fr-en", "en-cs", "cs-en", "de-fr", "cs-de"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return random_store(tmp_path_factory.mktemp("data"), {"en-de": 60, "en-fr": 60})


def kernel(plan, queries, keys, values):
    """As the real one, it leaves rubbish in a row that is in no sentence."""
    rows = [torch.arange(x.size(1)) for x in (queries, keys)]
    asker, giver = ((x[:, None] >= s).sum(1) for x, s in zip(rows, plan[:2], strict=True))
    sees = (asker[:, None] == giver) & (giver < len(plan.key_starts))
    if plan.is_causal:
        sees = sees & (rows[0][:, None] >= rows[1])
    queries, keys, values = (x.transpose(1, 2) for x in (queries, keys, values))
    weights = (queries @ keys.mT * keys.size(3) ** -0.5).masked_fill(~sees, -torch.inf).softmax(3)
    return (weights @ values).transpose(1, 2).contiguous()


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    def begin():
        monkeypatch.setattr(transformer, "is_accelerator", lambda _: True)
        monkeypatch.setattr(loss_module, "is_accelerator", lambda _: True)
        monkeypatch.setattr(Unpadded, "_kernel", kernel)

    return begin


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        *((arch, {}) for arch in networks.ARCHS),
        ("mnmt_prepend", {"language_tokens": "both", "post_norm": True}),
        ("mnmt_attn", {"rotary": True, "checkpoint_activations": True, "private_rank": 2}),
        ("mnmt_attn", {"families": "de+fr", "private": "cross-attn,encoder.ffn"}),
        ("mnmt_cpg", {"generator_rank": 3, "pure_generator": True, "generated": "ffn"}),
    ],
)
def test_it_gives_the_gradients_of_a_cpu(arch, options, store, as_on_a_gpu):
    network = restricted(store, arch, dropout=0.2, activation_dropout=0.1, **HEADS, **options)
    expected, (_, tallies, _) = gradients(network, next(feed(store, **REMEDIES)), TOGETHER)
    as_on_a_gpu()
    with Operations() as operations:
        ours, figures = gradients(network, next(feed(store, **REMEDIES)), TOGETHER, EVERY_LOSS)
    assert operations.counts["masked_fill"] >= 6  # The kernel has run.
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-5)
    assert [x.loss for x in figures.tallies] == pytest.approx([x.loss for x in tallies], rel=1e-5)


def batches(directions, lengths=(9, 7, 12), seed=0):
    return [
        Batch.of(
            Direction(*name.split("-")),
            networks.sentences(*(x + place for x in lengths)),
            networks.sentences(*lengths),
            random=torch.Generator().manual_seed(seed + place),
        )
        for place, name in enumerate(directions)
    ]


@pytest.mark.parametrize("arch", networks.ARCHS)
def test_at_base_eight_mini_batches_take_hardly_more_operations_than_one(arch):
    by_optimizer = runpy.run_path(str(BENCHMARKS / "operations.py"))["count"](arch)
    assert len(by_optimizer) == 2
    for one, eight in by_optimizer.values():
        assert eight["_efficient_attention_forward"] == 18  # one for each block
        assert eight.total() <= min(3000 if arch == "mnmt_cpg" else 2000, 1.2 * one.total())


def test_attention_sees_few_shapes(store, as_on_a_gpu, monkeypatch):
    as_on_a_gpu()
    shapes, network = set(), networks.network("mnmt_attn", **HEADS)

    def note(plan, queries, keys, values):
        shapes.add((queries.shape, keys.shape, plan.query_starts.shape, plan.longest))
        return queries + keys.sum() + values.sum()

    monkeypatch.setattr(Unpadded, "_kernel", note)
    updates = feed(store)
    for _ in range(20):
        gradients(network, next(updates), TOGETHER, Loss(0.1))
    assert 0 < len(shapes) <= 6


@pytest.fixture
def compiled_by(monkeypatch):
    def begin(backend):
        compiler = partial(torch.compile, backend=backend, fullgraph=True)
        monkeypatch.setattr(compiling, "_compiled", lambda function, _: compiler(function))
        return compiling.Compiler()

    yield begin
    torch.compiler.reset()


@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_attn"])
def test_each_side_compiles_once_as_one_graph(arch, as_on_a_gpu, compiled_by, caplog):
    as_on_a_gpu()
    sizes = {"encoder_layers": 1, "decoder_layers": 1, "languages": LANGUAGES}
    network, graphs = networks.network(arch, dropout=0.2, rotary=True, **HEADS, **sizes), []
    compiler = compiled_by(lambda graph, _: graphs.append(graph) or graph)
    for directions, lengths in [
        (DIRECTIONS[:4], (9, 7, 12)),
        (DIRECTIONS[2:6], (40, 31, 33, 50, 2)),
        (DIRECTIONS[4:], (5,) * 30),
    ]:
        found = []
        for network.compiler in (None, compiler):
            with caplog.at_level(logging.INFO):
                found.append(
                    gradients(network, batches(directions, lengths), TOGETHER, Loss(0.1))[0]
                )
        torch.testing.assert_close(*found, atol=1e-6, rtol=1e-5)
    assert (len(graphs), caplog.text) == (2, "")


def test_with_no_compiler_it_says_so_once_and_goes_on(store, as_on_a_gpu, compiled_by, caplog):
    def missing(*_):
        raise RuntimeError("Failed to find C compiler.")

    as_on_a_gpu()
    network = networks.network("mnmt_emb", encoder_layers=1, **HEADS)
    expected, _ = gradients(network, next(feed(store)), TOGETHER)
    network.compiler = compiled_by(missing)
    with caplog.at_level(logging.INFO):
        ours, _ = gradients(network, next(feed(store)), TOGETHER)
    torch.testing.assert_close(ours, expected)
    (line,) = caplog.messages
    assert line.startswith("training without torch.compile") and "find C compiler" in line


@pytest.mark.parametrize(
    ("choice", "device", "max_update", "seconds", "expected"),
    [
        ("auto", "cuda", 100_000, float("inf"), True),
        ("auto", "cuda", 0, 3600, True),
        ("auto", "cuda", 3200, float("inf"), False),
        ("auto", "cuda", 100_000, 600, False),
        ("always", "cuda", 10, 600, True),
        ("never", "cuda", 100_000, 3600, False),
        ("always", "cpu", 100_000, 3600, False),
    ],
)
def test_a_long_run_on_a_gpu_is_compiled(choice, device, max_update, seconds, expected):
    assert hardware.compiles(choice, torch.device(device), max_update, seconds) is expected


@pytest.mark.parametrize("taken_over_at", [0, 3])
def test_fused_adam_goes_on_as_fairseqs_would(taken_over_at):
    def train(fused_from):
        torch.manual_seed(0)
        parameters = [torch.randn(5, 3, requires_grad=True) for _ in range(2)]
        optimizer = Adam(parameters, lr=0.1, betas=(0.9, 0.98), eps=0.01, weight_decay=0.1)
        for update in range(6):
            parameters[0].grad = torch.randn(5, 3)
            parameters[1].grad = torch.randn(5, 3) if update % 2 else None
            optimizer.load_state_dict(optimizer.state_dict())
            fused_step(optimizer) if update >= fused_from else optimizer.step()
        return parameters, optimizer.state_dict()["state"]

    torch.testing.assert_close(train(taken_over_at), train(fused_from=6))
