"""`--task mnmt`: its data, its model card, and the model that a run starts with."""

import logging
from collections.abc import Callable
from copy import deepcopy
from dataclasses import fields, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fairseq.data import FairseqDataset
from fairseq.data.iterators import CountingIterator, EpochBatchIterating
from fairseq.tasks import FairseqTask, register_task
from omegaconf import OmegaConf
from torch.nn import functional as F

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, write_state
from fairseq_mnmt.checkpoints.save_dir import RunFolder
from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.held_out_store import HeldOutStore
from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.profiles import merged
from fairseq_mnmt.data.store import Bitext, Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream, bucket
from fairseq_mnmt.data.vocabulary import EOS, PAD
from fairseq_mnmt.decoding.checkpoint_models import Ensemble
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.options import EngineOptions
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import Direction, languages_of, resolve_language
from fairseq_mnmt.models.lexical import start_lexically
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.plugins import plugin_of
from fairseq_mnmt.progress import Bars
from fairseq_mnmt.tasks.config import PLAIN, TaskConfig, task_config
from fairseq_mnmt.tasks.generation import Generating
from fairseq_mnmt.tasks.resuming import Start
from fairseq_mnmt.training import hardware, validation
from fairseq_mnmt.training.batch import Batch, Feed, lengths
from fairseq_mnmt.training.choosing_searches import choose_searches
from fairseq_mnmt.training.lessons import OutsideTeaching, Revision
from fairseq_mnmt.training.objectives import Objectives
from fairseq_mnmt.training.remedies import allow_seen_outputs
from fairseq_mnmt.training.teachers import TextTeacher
from fairseq_mnmt.training.workers import ALONE, Workers

logger = logging.getLogger(__name__)

ENDLESS = 2**43 - 1  # the updates of a run without --max-update


def sample_of(batch: Batch) -> dict[str, Any]:
    """A mini-batch as fairseq's trainers, models and criteria take it."""
    previous = F.pad(batch.target[:, :-1], (1, 0), value=EOS).masked_fill(batch.target == PAD, PAD)
    inputs = {"src_tokens": batch.source, "src_lengths": lengths(batch.source)}
    return {
        "net_input": inputs | {"prev_output_tokens": previous, "direction": batch.direction},
        "target": batch.target,
        "nsentences": len(batch.target),
        "ntokens": batch.tokens,
        "random": batch.random,
        "lesson": batch.lesson,
    }


class DirectionsDataset(FairseqDataset):
    """Several directions' lines. An item is a direction and a line's number in it."""

    def __init__(self, bitexts: dict[Direction, Bitext]) -> None:
        self.bitexts, self._directions = bitexts, list(bitexts)
        self._starts = np.cumsum([0, *(len(bitext.source) for bitext in bitexts.values())])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, index: int) -> tuple[Direction, int]:
        place = np.searchsorted(self._starts, index, side="right") - 1
        return self._directions[place], index - self._starts[place]

    def batch_by_size(
        self, indices: np.ndarray, max_tokens: Any = None, max_sentences: Any = None, **_: Any
    ) -> list[np.ndarray]:
        """A mini-batch holds one direction."""
        parts = np.split(indices := np.sort(indices), np.searchsorted(indices, self._starts[1:]))
        return [
            start + lines
            for start, bitext, own in zip(self._starts, self.bitexts.values(), parts, strict=False)
            for lines in bucket(bitext, own - start, BatchLimits(max_tokens, max_sentences))
        ]

    def read(self, items: list[tuple[Direction, int]]) -> Batch:
        (direction,) = {direction for direction, _ in items}
        return Batch.read(direction, self.bitexts[direction], np.array([n for _, n in items]))

    def collater(self, items: list[tuple[Direction, int]]) -> dict[str, Any]:
        return sample_of(self.read(items)) if items else {}


class StreamIterator(EpochBatchIterating):
    """The training stream as a single epoch that never ends."""

    epoch = next_epoch_idx = 1

    def __init__(self, feed: Feed) -> None:
        self.feed = feed

    def next_epoch_itr(self, *_: Any, **__: Any) -> CountingIterator:
        batches = (batch for _ in count() for batch in next(self.feed))
        done = self.feed.stream.updates * self.feed.update_freq
        return CountingIterator(map(sample_of, batches), start=done, total=ENDLESS)

    def end_of_epoch(self) -> bool:
        return False

    def state_dict(self) -> dict[str, Any]:
        stream, translations = self.feed.stream.state_dict(), self.feed.translations
        return {"epoch": self.epoch, "stream": stream, "translations": translations}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.feed.stream.load_state_dict(state_dict["stream"])
        self.feed.translations = state_dict.get("translations", {})


@register_task("mnmt", dataclass=task_config())
class MnmtTask(Generating, FairseqTask):
    """Everything is opened on first use: a task rebuilt from a checkpoint may have no data."""

    cfg: TaskConfig
    start: Start | None = None  # the checkpoint that `fairseq-train` goes on from
    _is_loaded = False  # from a checkpoint, whose card it has
    _stream: BatchStream | None = None

    def _setting(self, name: str, default: Any) -> Any:
        """One of fairseq's general flags. An imported model's checkpoint has none."""
        value = OmegaConf.select(self.cfg._get_root(), name)
        return default if value is None else value

    @cached_property
    def store(self) -> Store:
        path = self.cfg.data or ""
        return HeldOutStore(path, self.cfg.hold_out) if self.cfg.hold_out else Store(path)

    @property
    def is_timed(self) -> bool:
        """Whether the schedule follows --stop-time-hours, and is not merely cut off by it."""
        return self._setting("optimization.stop_time_hours", 0) > 0 and self.cfg.preset not in PLAIN

    @property
    def last_update(self) -> int:
        """Or 0, if the run has no end that a lesson could start or stop at a fraction of."""
        return self._setting("optimization.max_update", 0) or ENDLESS * self.is_timed

    @cached_property
    def objectives(self) -> Objectives:
        return Objectives(self.cfg, self.last_update)

    @cached_property
    def mixture(self) -> Mixture:
        options = MixtureOptions(**{x.name: self.cfg[x.name] for x in fields(MixtureOptions)})
        mixture = Mixture(self.store, options, self.last_update)
        self._appoint_teachers(mixture)
        self.objectives.supplement(mixture, lenient=self.cfg.preset not in PLAIN)
        return mixture

    def _appoint_teachers(self, mixture: Mixture) -> None:
        vocabulary, pairs, objectives = mixture.vocabulary, mixture.supervised, self.objectives
        teacher = own = TextTeacher.of_dictionary(lambda: self.dictionary, pairs, vocabulary)
        if self.cfg.get("teacher") and (self.cfg["teach_sources"] or self.cfg["teach_targets"]):
            folder = RunFolder(Path(self.cfg.save_dir), self.cfg.checkpoint_suffix)
            replaced = folder.files() + [folder.path] * (not folder.suffix)
            if Path(self.cfg["teacher"]).resolve() in map(Path.resolve, replaced):
                raise MnmtError(
                    "--teacher is in this run's --save-dir, where training would replace it. Give "
                    "the student another --save-dir."
                )
            has_gpu = torch.cuda.is_available() and not self._setting("common.cpu", False)
            device = f"cuda:{torch.cuda.current_device()}" if has_gpu else "cpu"
            teacher = TextTeacher.of_model(
                self.cfg["teacher"], device, languages_of(pairs), vocabulary
            )
        for each in objectives.by_name.values():
            if isinstance(each, OutsideTeaching | Revision):
                each.ask = own if isinstance(each, Revision) else teacher

    @cached_property
    def dictionary(self) -> Dictionary:
        """A resumed run has its own already, and a fine-tuned model keeps the words it knew."""
        start, terms = self.start, self.cfg.with_glossary
        stored = start and start.checkpoint.card.dictionary
        old = Dictionary.from_bytes(stored) if stored else Dictionary({})
        is_same = (
            start and not start.resets and (start.saved("task", "with_glossary") or "") == terms
        )
        renews = not (is_same and self.keeps_dictionary)
        due = [
            d
            for d in self.mixture.supervised
            if (renews and self._renews(d)) or d not in old.routes
        ]
        if not due:
            return old
        glossary = find_corpora(terms, self.store.languages).all() if terms else []
        return old.updated(Dictionary.learn(self.store, glossary, due))

    @cached_property
    def card(self) -> ModelCard:
        mixture, vocabulary = self.mixture, self.store.vocabulary
        languages = languages_of(sorted(lesson.direction for lesson in mixture.lessons))
        remedies = self.objectives.remedies
        card = ModelCard(vocabulary, languages, mixture.supervised, mixture.targets, remedies)
        card.identifier = merged(self.store.identifier, languages=languages)
        return self.start.inherit(card, self.store) if self.start else card

    @cached_property
    def _train_only(self) -> list[str]:
        codes = filter(None, map(str.strip, self.cfg.train_only.split(",")))
        return [resolve_language(code, self.card.languages, "the model") for code in codes]

    def _renews(self, direction: Direction) -> bool:
        """Whether the run is about this direction. --train-only must not change the others."""
        if self._train_only:
            return not {*direction}.isdisjoint(self._train_only)
        return {*direction} <= self._languages

    @cached_property
    def _languages(self) -> set[str]:
        return set(languages_of(lesson.direction for lesson in self.mixture.lessons))

    def state_dict(self) -> dict[str, Any]:
        if self._stream:
            self.card.budget = self._stream.budget()
        return self.card.to_state()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.card, self._is_loaded = ModelCard.from_state(state_dict), True

    def build_model(self, cfg: Any, from_checkpoint: bool = False) -> Any:
        model = super().build_model(cfg, from_checkpoint)
        if self._train_only:
            model.network.train_only(self._train_only)
        if not self._is_loaded and model.network.device.type != "meta":  # as `check_fits` builds it
            self._give_first_weights(model.network)
        self._network = model.network
        return model

    def _give_first_weights(self, network: Network) -> None:
        remedies, self.card.plugin = self.card.remedies, plugin_of(type(network.scheme))
        if network.options.restrict_output and "--restrict-output" not in remedies:
            remedies.append("--restrict-output")
        if self.start:
            self.start.fill(network)
            if self.cfg.lexical_init and "--lexical-init" not in remedies:
                warn_ignored(["lexical_init"], "the embeddings come from the checkpoint")
        elif self.cfg.lexical_init:
            logger.info("aligning pieces, for --lexical-init")
            start_lexically(network, self.mixture.parallel, self._setting("common.seed", 1))
            remedies.insert(0, "--lexical-init")

    @property
    def keeps_dictionary(self) -> bool:
        is_wanted = self.cfg.with_dictionary or self.cfg.with_glossary or self.cfg.get("revise")
        return bool(is_wanted) and not self._setting("checkpoint.no_save", False)

    def choose_searches(self, path: Path, split: str | None, device: str) -> bool:
        """For a checkpoint of this run, which then holds them. False if it did already."""
        checkpoint = Checkpoint.load(path)
        if all(
            str(d) in checkpoint.card.searches
            for d in filter(self._renews, self.mixture.supervised)
        ):
            return False
        logger.info("choosing how %s translates each direction", path)
        checkpoint.state = deepcopy(checkpoint.state)  # Its tensors must not stay mapped to it.
        model = Ensemble([checkpoint], Engine.of(EngineOptions(device=device)))
        languages = self._train_only or self._languages
        taught = {lesson.direction for lesson in self.mixture.lessons}
        searches = choose_searches(
            model, self.store, split, self.cfg.valid_lines, languages, taught
        )
        card = replace(checkpoint.card, searches=searches)
        write_state(checkpoint.state | {"task_state": card.to_state()}, path)
        return True

    def begin_epoch(self, epoch: int, model: Any) -> None:
        card = self.card
        if self.keeps_dictionary:
            card.dictionary = self.dictionary.to_bytes()
        # A search that was chosen for earlier weights would hide what these learn.
        card.searches = {
            d: x for d, x in card.searches.items() if not self._renews(Direction.parse(d))
        }
        if model.network.options.restrict_output:
            allow_seen_outputs(model.network, self.mixture, self._train_only or card.languages)

    def load_dataset(self, split: str, *_: Any, **__: Any) -> None:
        if split == "train":
            self.datasets[split] = DirectionsDataset(self.mixture.parallel)
        else:
            self.datasets[split] = self.validation_set(split)

    def validation_set(self, split: str) -> DirectionsDataset:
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
        return DirectionsDataset(validation.first_lines(bitexts, self.cfg.valid_lines, split))

    def validate(
        self,
        criterion: Any,
        dataset: DirectionsDataset,
        limits: BatchLimits,
        bars: Bars,
        workers: Workers = ALONE,
        between_batches: Callable[[], None] = lambda: None,
    ) -> dict[str, float]:
        """The model's scores. Workers share the batches, and keep step."""
        network, loss = self._network, criterion.loss(is_training=False)
        batches, rows = dataset.batch_by_size(dataset.ordered_indices(), *limits), []
        with bars.showing("validating", len(batches)) as advance:
            for first in range(0, len(batches), workers.count):
                between_batches()
                if (own := first + workers.rank) < len(batches):
                    batch = dataset.read([dataset[x] for x in batches[own]]).to(network.device)
                    with hardware.autocast(self.cfg.precision, network.device):
                        rows.append((batch.direction, validation.measure(network, loss, batch)))
                advance(min(workers.count, len(batches) - first))
        return validation.scores_of(chain(*workers.gather(rows)), self.card.supervised)

    def stream(self, limits: BatchLimits, seed: int, workers: int, rank: int) -> StreamIterator:
        """One worker's share of the mini-batches that training draws from the mixture."""
        self._stream = stream = BatchStream(self.mixture, limits, seed)
        (size,), prepare = self._setting("optimization.update_freq", [1]), self.objectives.prepare
        return StreamIterator(Feed(stream, size, prepare, workers, rank))

    def get_batch_iterator(self, dataset: Any, **options: Any) -> EpochBatchIterating:
        if dataset is not self.datasets.get("train"):
            return super().get_batch_iterator(dataset, **options | {"max_positions": None})
        if options.get("num_shards", 1) > 1:  # See training/workers.py.
            raise MnmtError("--task mnmt trains on several workers only through fairseq-train.")
        limits = BatchLimits(options.get("max_tokens"), options.get("max_sentences"))
        return self.stream(limits, options.get("seed", 1), workers=1, rank=0)
