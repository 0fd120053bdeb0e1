"""fairseq's own code drives our task, architectures and criterion, with no patch of ours."""

import sys
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from fairseq import checkpoint_utils, tasks
from fairseq.criterions.label_smoothed_cross_entropy import label_smoothed_nll_loss
from fairseq.dataclass.configs import FairseqConfig
from fairseq.dataclass.initialize import add_defaults
from fairseq.logging import metrics
from fairseq.trainer import Trainer
from models_for_tests import ARCHS
from omegaconf import OmegaConf

import fairseq_mnmt.tasks  # noqa: F401 (registers them)
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import PAD
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.training.batch import Feed
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.update import Updater

FIXTURES = Path(__file__).parents[1] / "fixtures"
TOKENS, UPDATE_FREQ, UPDATES = 48, 4, 3
REMEDIES = {"autoencode": 0.2, "autoencode_noise": 0.2, "align_encoder": 0.1}
REMEDIES |= {"back_translate": 0.2, "forward_translate": 0.2, "synthetic_start": 0.0}


@pytest.fixture(autouse=True)
def no_patch_is_called(monkeypatch):
    def is_ours(value):
        return str(getattr(getattr(value, "func", value), "__module__", "")).startswith(
            "fairseq_mnmt"
        )

    modules = [module for name, module in sys.modules.items() if name.startswith("fairseq.")]
    patches = [(x, name) for x in modules for name, value in vars(x).items() if is_ours(value)]
    assert "call_main" in {name for _, name in patches}
    for module, name in patches:
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("a patch was called"))
    metrics.reset()


def stock_trainer(data, arch, task=(), **model):
    cfg = OmegaConf.structured(FairseqConfig)
    cfg.common.cpu, cfg.distributed_training.distributed_world_size = True, 1
    cfg.dataset.max_tokens, cfg.dataset.num_workers = TOKENS, 0
    cfg.optimization.max_update, cfg.optimization.update_freq = UPDATES, [UPDATE_FREQ]
    cfg.optimization.lr = [0.01]
    cfg.task = {"_name": "mnmt", "data": str(data), "precision": "float32", **dict(task)}
    cfg.model = {"_name": arch, "model_size": "tiny", "encoder_embed_dim": 16, **model}
    cfg.criterion, cfg.optimizer = {"_name": "mnmt_cross_entropy"}, {"_name": "mnmt_muon"}
    cfg.lr_scheduler = {"_name": "mnmt_trapezoid", "warmup_updates": 1}
    add_defaults(cfg)
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    trainer.begin_epoch(1)
    return trainer


def gradient(network):
    return {name: parameter.grad for name, parameter in network.named_parameters()}


@pytest.mark.parametrize("arch", ARCHS)
def test_fairseqs_trainer_finds_the_gradient_of_the_fast_path(arch, demo_data):
    trainer = stock_trainer(demo_data, arch, REMEDIES, dropout=0.2)
    task, network = trainer.task, trainer.model.network
    samples = trainer.get_train_iterator(epoch=1).next_epoch_itr()
    stream = BatchStream(task.mixture, BatchLimits(TOKENS, None), seed=1)
    feed = Feed(stream, UPDATE_FREQ, task.objectives.prepare)
    first = deepcopy(network.state_dict())
    for _ in range(UPDATES):
        updater = Updater(network, Loss(0.1, task.objectives))
        norm = updater.update(next(feed), step=lambda: None).read().norm
        expected = deepcopy(gradient(network))
        trainer.train_step([next(samples) for _ in range(UPDATE_FREQ)])
        torch.testing.assert_close(gradient(network), expected, atol=1e-6, rtol=1e-4)
        assert float(metrics.get_meter("train", "gnorm").val) == pytest.approx(norm, rel=1e-4)
    assert any(not torch.equal(x, first[name]) for name, x in network.state_dict().items())
    assert {row.name.partition(" ")[2] for row in stream.budget() if row.batches} > {""}


@pytest.mark.parametrize("restrict_output", [False, True])
def test_the_models_probabilities_give_the_criterions_loss(restrict_output, demo_data):
    flags = {"valid_lines": 3}
    trainer = stock_trainer(demo_data, "mnmt_attn", flags, restrict_output=restrict_output)
    task, model = trainer.task, trainer.model
    task.load_dataset("valid")
    samples = list(trainer.get_valid_iterator("valid").next_epoch_itr(shuffle=False))
    assert sum(x["nsentences"] for x in samples) == len(task.dataset("valid")) == 6 * 3
    for sample in samples:
        logged = trainer.valid_step(sample)
        scores = model.get_normalized_probs(model(**sample["net_input"]), log_probs=True)
        _, nats = label_smoothed_nll_loss(scores, sample["target"], 0, ignore_index=PAD)
        bits = nats.item() / sample["ntokens"] / torch.tensor(2.0).log().item()
        assert logged["nll_loss"] == pytest.approx(bits, abs=0.001)
        assert logged[f"loss_{sample['net_input']['direction']}"] == logged["loss"]


def test_what_fairseqs_trainer_saves_is_a_model_of_ours(demo_data, tmp_path):
    trainer = stock_trainer(demo_data, "mnmt_cpg")
    batches = trainer.get_train_iterator(epoch=1)
    trainer.train_step([next(batches.next_epoch_itr())])
    trainer.consolidate_optimizer()
    trainer.save_checkpoint(str(tmp_path / "a.pt"), {"train_iterator": batches.state_dict()})
    network = Checkpoint.load(tmp_path / "a.pt").network()
    torch.testing.assert_close(network.state_dict(), trainer.model.network.state_dict())


@pytest.mark.parametrize("version", ["v1", "v2", "new"])
def test_fairseq_opens_our_checkpoints(version, trained):
    path = trained("mnmt_attn") if version == "new" else FIXTURES / version / "checkpoint.pt"
    (model,), _, task = checkpoint_utils.load_model_ensemble_and_task([str(path)])
    saved = Checkpoint.load(path)
    assert task.card.languages == saved.card.languages
    torch.testing.assert_close(model.network.state_dict(), saved.weights, rtol=0, atol=0)


def test_several_workers_are_refused_outside_our_loop(demo_data):
    """fairseq's wrappers would not share their gradients."""
    task = stock_trainer(demo_data, "mnmt_emb").task
    task.load_dataset("train")
    with pytest.raises(MnmtError, match="only through fairseq-train"):
        task.get_batch_iterator(dataset=task.dataset("train"), max_tokens=TOKENS, num_shards=2)
