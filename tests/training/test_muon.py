from types import SimpleNamespace

import networks
import pytest
import torch

from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.bank import is_hidden_matrix, split_key
from fairseq_mnmt.tasks.config import TrapezoidConfig
from fairseq_mnmt.tasks.parts import MnmtMuon, Trapezoid
from fairseq_mnmt.training.muon import Muon, orthogonalise, orthogonalise_in_bfloat16

in_each_precision = pytest.mark.parametrize(
    "orthogonalise", [orthogonalise, orthogonalise_in_bfloat16]
)


def muon(network, weight_decay=0.0):
    return Muon(network.parameters(), 0.01, 0.9, (0.9, 0.98), weight_decay)


def update(network, optimizer, direction):
    optimizer.zero_grad()
    networks.loss(network, Direction.parse(direction)).backward()
    optimizer.step()


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e4])
@in_each_precision
def test_orthogonalise_approaches_the_polar_factor(orthogonalise, scale):
    torch.manual_seed(0)
    matrices = torch.randn(3, 32, 96)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    in_their_basis = left.mT @ orthogonalise(scale * matrices) @ right.mT
    torch.testing.assert_close(in_their_basis, torch.eye(32).expand(3, -1, -1), atol=0.12, rtol=0)


@in_each_precision
def test_orthogonalise_is_bounded_on_low_rank_and_zero_gradients(orthogonalise):
    torch.manual_seed(0)
    matrices = torch.stack([torch.randn(64, 1) * torch.randn(1, 256), torch.zeros(64, 256)])
    largest = torch.linalg.svdvals(orthogonalise(matrices))[:, 0]
    assert largest.tolist() == [pytest.approx(1, abs=0.12), 0]


@in_each_precision
def test_orthogonalise_is_bounded_while_momentum_decays_to_nothing(orthogonalise):
    torch.manual_seed(0)
    scales = torch.logspace(0, -44, 89)[:, None, None]
    steps = orthogonalise(scales * torch.randn(128, 512))
    assert steps.isfinite().all()
    assert torch.linalg.svdvals(steps).max() < 1.12


def test_hidden_matrices_get_muon_and_the_rest_adam():
    network, twin = networks.network("mnmt_emb"), networks.network("mnmt_emb")
    before = {name: x.detach().clone() for name, x in network.named_parameters()}
    update(network, muon(network), "de-fr")
    update(twin, torch.optim.Adam(twin.parameters(), 0.01, (0.9, 0.98)), "de-fr")
    assert not is_hidden_matrix(network.get("embedding"))
    for (name, ours), adams in zip(network.named_parameters(), twin.parameters(), strict=True):
        if is_hidden_matrix(ours):
            largest = torch.linalg.svdvals(ours.detach() - before[name])[0]
            assert float(largest) == pytest.approx(0.01 * 0.2 * max(ours.shape) ** 0.5, rel=0.12)
            assert ((ours - before[name]) * ours.grad).sum() < 0
        else:
            torch.testing.assert_close(ours, adams)


def test_only_the_embeddings_take_their_factor():
    start, whole, half = (networks.network("mnmt_emb") for _ in range(3))
    for network, factor in ((whole, 1.0), (half, 0.5)):
        update(network, Muon(network.parameters(), 0.01, 0.9, (0.9, 0.98), 0.1, factor), "de-fr")
    for name, before in start.state_dict().items():
        factor = 0.5 if name == "*/embedding" else 1
        steps = [network.state_dict()[name] - before for network in (whole, half)]
        torch.testing.assert_close(steps[1], factor * steps[0], atol=1e-6, rtol=0)


@pytest.mark.parametrize("arch", networks.ARCHS)
def test_an_idle_language_keeps_its_parameters_exactly(arch):
    network = networks.network(arch)
    optimizer = muon(network, weight_decay=0.1)
    update(network, optimizer, "fr-en")  # Now English has momentum.
    before = {name: x.detach().clone() for name, x in network.named_parameters()}
    update(network, optimizer, "de-fr")
    moved = {
        split_key(name)[1] for name, x in network.named_parameters() if not x.equal(before[name])
    }
    assert "fr" in moved
    assert "en" not in moved


@pytest.mark.parametrize(
    ("max_update", "rates"),
    [(10, [0.5, 1, 1, 1, 1, 1, 1, 0.75, 0.5, 0.25, 0]), (0, [0.5, *[1] * 10])],
)
def test_schedule_warms_up_holds_and_decays_to_the_last_update(max_update, rates):
    settings = SimpleNamespace(lr=[2.0], momentum=0.9, weight_decay=0.0, embedding_lr_factor=1)
    optimizer = MnmtMuon(settings, [torch.nn.Parameter(torch.zeros(1))])
    config = TrapezoidConfig(warmup_updates=2, decay_fraction=0.4, lr=[2.0], max_update=max_update)
    schedule = Trapezoid(config, optimizer)
    for done, rate in enumerate(rates):
        assert schedule.step_update(done) == optimizer.get_lr() == 2 * rate
