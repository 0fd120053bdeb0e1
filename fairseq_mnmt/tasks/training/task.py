"""The task as `fairseq-train` and `fairseq-validate` use it."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import cached_property
from typing import Any

import torch
from fairseq.logging import metrics
from fairseq.tasks import FairseqTask
from torch import Tensor

from fairseq_mnmt.data.card import ModelCard, format_budget
from fairseq_mnmt.data.mixture import Mixture, MixtureOptions, format_chances
from fairseq_mnmt.data.store import Bitext, Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import Direction, languages_of, resolve_language
from fairseq_mnmt.models.lexical import start_lexically
from fairseq_mnmt.plugins import plugin_of
from fairseq_mnmt.tasks.config import TaskConfig
from fairseq_mnmt.tasks.training import idle, logs
from fairseq_mnmt.tasks.training.iterators import ListIterator, Sample, StreamIterator
from fairseq_mnmt.tasks.training.lineage import Origin, describe_run
from fairseq_mnmt.tasks.training.settings import write_settings
from fairseq_mnmt.training import hardware, validation
from fairseq_mnmt.training.batch import Batch
from fairseq_mnmt.training.collectives import Workers
from fairseq_mnmt.training.feed import Feed
from fairseq_mnmt.training.footprint import check_fits
from fairseq_mnmt.training.loss import Loss
from fairseq_mnmt.training.objectives.chosen import Objectives
from fairseq_mnmt.training.outputs import allow_seen_outputs
from fairseq_mnmt.training.update import Updater

logger = logging.getLogger(__name__)


class TrainingTask(FairseqTask):
    """Everything is opened on first use: a task rebuilt from a checkpoint may have no data."""

    cfg: TaskConfig
    target_dictionary = None  # Ids go straight from the store to the model.

    def __init__(self, cfg: TaskConfig) -> None:
        super().__init__(cfg)
        self._stream: BatchStream | None = None
        self._is_loaded = False  # from a checkpoint, and so not being trained
        self._valid_directions: list[Direction] = []

    @cached_property
    def store(self) -> Store:
        return Store(self.cfg.data or "")

    @cached_property
    def mixture(self) -> Mixture:
        options = {field.name: getattr(self.cfg, field.name) for field in fields(MixtureOptions)}
        mixture = Mixture(self.store, MixtureOptions(**options), self.cfg.max_update)
        self._objectives.supplement(mixture, lenient=bool(self.cfg.preset))
        return mixture

    @cached_property
    def _objectives(self) -> Objectives:
        return Objectives(self.cfg, self.cfg.max_update)

    @cached_property
    def origin(self) -> Origin | None:
        return Origin.find(self.cfg)

    @cached_property
    def run(self) -> dict[str, Any]:
        """What its checkpoints say of this run. The validation sets must be loaded first."""
        return describe_run(self)

    @cached_property
    def card(self) -> ModelCard:
        mixture, remedies = self.mixture, self._objectives.remedies
        languages = languages_of(self._train_directions)
        card = ModelCard(
            self.store.vocabulary, languages, mixture.supervised, mixture.targets, remedies
        )
        return self.origin.inherit(card, self.store) if self.origin else card

    @cached_property
    def _train_directions(self) -> list[Direction]:
        return sorted({lesson.direction for lesson in self.mixture.lessons})

    @cached_property
    def _train_only(self) -> list[str]:
        codes = filter(None, map(str.strip, self.cfg.train_only.split(",")))
        return [resolve_language(code, self.card.languages, "the model") for code in codes]

    def state_dict(self) -> dict[str, Any]:
        if self._stream:
            self.card.budget = self._stream.budget()
        return self.card.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.card, self._is_loaded = ModelCard.from_state(state_dict), True

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        if self._is_loaded:
            return super().build_model(cfg, from_checkpoint)
        uses_gpu = torch.cuda.is_available() and not self.cfg._get_root().common.cpu
        device = torch.device("cuda" if uses_gpu else "cpu")
        check_fits(lambda: self._new_model(cfg).network, device)
        model = self._new_model(cfg)
        self.network = network = model.network
        if self.origin:
            self.origin.adopt(network)
        self.card.plugin = plugin_of(type(network.scheme))
        if network.options.restrict_output and "--restrict-output" not in self.card.remedies:
            self.card.remedies.append("--restrict-output")
        if self.cfg.lexical_init:
            self._start_lexically()
        return model

    def _start_lexically(self) -> None:
        if not self.origin:
            logger.info("aligning pieces, for --lexical-init")
            start_lexically(self.network, self.mixture.parallel, self.cfg._get_root().common.seed)
            self.card.remedies.insert(0, "--lexical-init")
        elif "--lexical-init" not in self.card.remedies:
            warn_ignored(["lexical_init"], "the embeddings come from the checkpoint")

    def _new_model(self, cfg: Any) -> Any:
        model = super().build_model(cfg)
        if self._train_only:
            model.network.train_only(self._train_only)
        return model

    def build_criterion(self, cfg: Any) -> Any:
        criterion = super().build_criterion(cfg)
        self._loss = Loss(criterion.smoothing)
        return criterion

    def load_dataset(self, split: str, **_: Any) -> None:
        if split == "train" and not self._is_loaded:
            self.datasets[split] = self.mixture
        elif self._is_loaded or not self.cfg.disable_validation:
            self.datasets[split] = self._load_validation(split)

    def _load_validation(self, split: str) -> dict[Direction, Bitext]:
        card, store = self.card, self.store
        if self.cfg.valid_lines < 1:
            raise MnmtError("--valid-lines must be at least 1. Or give --disable-validation.")
        for code in set(card.languages) & set(store.languages):
            if store.vocabulary.of(code) != card.vocabulary.of(code):
                raise MnmtError(
                    f"{store.path} has another vocabulary than the model. Prepare it with "
                    "--vocab-from MODEL."
                )
        wanted = card.supervised if self._is_loaded else self.mixture.supervised
        bitexts = validation.find_bitexts(store, split, wanted, card, self.cfg.valid_zero_shot)
        bitexts = validation.first_lines(bitexts, self.cfg.valid_lines, split)
        self._valid_directions = sorted({*self._valid_directions, *bitexts})
        if not self._is_loaded:
            keys = logs.validation_keys(self._valid_directions, card.supervised)
            check_choice("--best-checkpoint-metric", self.cfg.best_checkpoint_metric, keys)
        return bitexts

    def dataset(self, split: str) -> Any:
        return self.datasets[split]

    def has_sharded_data(self, split: str) -> bool:
        return False

    def get_batch_iterator(
        self,
        dataset: Mixture | dict[Direction, Bitext],
        max_tokens: int | None = None,
        max_sentences: int | None = None,
        seed: int = 1,
        num_shards: int = 1,
        shard_id: int = 0,
        **_: Any,
    ) -> StreamIterator | ListIterator:
        limits = BatchLimits(max_tokens, max_sentences)
        if isinstance(dataset, Mixture):
            self._stream = self._stream or BatchStream(dataset, limits, seed)
            update_freq, device = self.cfg.update_freq[0], self.network.device
            self._warn_if_unmixed(update_freq * num_shards)
            self._feed = Feed(
                self._stream, update_freq, self._objectives, device, num_shards, shard_id
            )
            return StreamIterator(self._feed, self.cfg.max_update)
        batches = validation.cut(dataset, limits)
        return ListIterator([{"batch": batch} for batch in batches], num_shards, shard_id)

    def _warn_if_unmixed(self, batches_per_update: int) -> None:
        is_muon = self.cfg._get_root().optimizer._name == "mnmt_muon"
        if batches_per_update == 1 < len(self.mixture.targets) and not is_muon:
            logger.warning(
                "each update has only one direction, from which fairseq's optimizers learn slowly. "
                "Mix several with --update-freq, and lower --max-tokens to match."
            )

    def begin_epoch(self, epoch: int, model: Any) -> None:
        write_settings(self.cfg)
        idle.report_for_data(self.cfg, self.store, self.mixture, is_fresh=not self.origin)
        hardware.tune_allocator(model.network.device)
        if model.network.options.restrict_output:
            allow_seen_outputs(model.network, self.mixture, self._train_only or self.card.languages)
        updates = (0, max(self.cfg.max_update - 1, 0))
        first, last = (format_chances(self.mixture.chances(each)) for each in updates)
        logger.info("chances of drawing a mini-batch: %s", first)
        if last != first:
            logger.info("and in the end: %s", last)
        if self.cfg.save_interval_updates > 0:
            logger.info("saving every %d updates, and at the end", self.cfg.save_interval_updates)

    def use_workers(self, workers: Workers, clip_norm: float) -> None:
        """The trainer calls this once the model is on its device."""
        cfg, loss = self.cfg, replace(self._loss, objectives=self._objectives)
        self._updater = Updater(
            self.network, loss, cfg.precision, cfg.pass_tokens, clip_norm, workers
        )
        if cfg.update_freq[0] > 1:
            logger.info("mini-batches run together, up to %d tokens", self._updater.pass_tokens)

    def train_update(self, batches: Sequence[Batch], step: Callable[[], object]) -> float:
        """Make an update, log its losses, and return its gradient's norm."""
        outcome = self._updater.update(batches, step)
        self._log_budget()
        self._updater.translate_ahead(self._feed, self.cfg.max_update)
        self._feed.read_ahead()
        norm, tallies, readings = outcome.read()
        logs.report_training(tallies)
        for key, (mean, weight) in readings.items():
            metrics.log_scalar(key, mean, weight, round=3)
        return norm

    def _log_budget(self) -> None:
        stream, interval = self._feed.stream, self.cfg.save_interval_updates
        if stream.updates == self.cfg.max_update or (interval and stream.updates % interval == 0):
            budget = format_budget(stream.budget())
            logger.info("budget after %d updates:\n%s", stream.updates, budget)

    @torch.no_grad()
    def valid_step(
        self, sample: Sample, model: Any, criterion: Any
    ) -> tuple[Tensor, int, logs.Log]:
        place, network = sample["batch"], model.network
        batch = Batch.read(place.direction, place.bitext, place.lines).to(network.device)
        with hardware.autocast(self.cfg.precision, network.device):
            loss, (figures,) = self._loss(network, [batch])
            bleu = validation.greedy_bleu_statistics(network, batch)
        row = [*figures.tolist(), batch.tokens, *bleu]
        return loss, batch.tokens, logs.validation_log(row, batch.direction, self._valid_directions)

    def reduce_metrics(self, logging_outputs: list[logs.Log], criterion: Any) -> None:
        logs.report_validation(logging_outputs, self._valid_directions, self.card.supervised)

    def post_validate(self, model: Any, stats: dict[str, Any], meters: Any) -> None:
        seconds = metrics.get_meter("default", "train_wall").sum
        scores = {key: x for key, x in stats.items() if key.startswith(("loss", "bleu"))}
        self.card.validations.append({"update": stats["num_updates"], "seconds": seconds} | scores)

    def build_generator(self, *_: Any, **__: Any) -> None:
        raise MnmtError("Say which direction to translate, as in -s de -t fr.")
