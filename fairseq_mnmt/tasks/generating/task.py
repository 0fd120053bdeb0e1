"""The task as `fairseq-generate` and `fairseq-interactive` use it.

The commands keep their flags and their output, and the translating is that of `mnmt translate`.
"""

import logging
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from fairseq.data.iterators import CountingIterator
from fairseq.tasks import FairseqTask
from omegaconf import DictConfig

from fairseq_mnmt.data.store import Store, StoredTable
from fairseq_mnmt.decoding.route import Translation
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.config import TaskConfig
from fairseq_mnmt.tasks.generating.data import Subset, read_input
from fairseq_mnmt.tasks.generating.flags import search_of
from fairseq_mnmt.tasks.generating.output import Output, Setting
from fairseq_mnmt.tasks.generating.scorers import PIVOT, ROUND_TRIP
from fairseq_mnmt.tasks.generating.text import Ledger
from fairseq_mnmt.tasks.patches.generation import read_interactive_input_with

logger = logging.getLogger(__name__)

Sample = dict[str, Any]
_SAMPLE_LINES = 4096  # Translated before any is printed. The engine cuts them into batches.


class _ModelStandIn(NamedTuple):
    """fairseq shows the whole command line to its models, and only a part to the task."""

    prepare_for_inference_: Callable[[DictConfig], None]

    def cuda(self) -> None: ...

    def max_positions(self) -> None: ...


class _Samples(NamedTuple):
    """In the shape of fairseq's epoch iterators."""

    samples: Iterator[Sample]
    total: int

    def next_epoch_itr(self, **_: Any) -> CountingIterator:
        return CountingIterator(self.samples, total=self.total)


class GenerationTask(FairseqTask):
    cfg: TaskConfig

    def __init__(self, cfg: TaskConfig) -> None:
        super().__init__(cfg)
        self._ledger = Ledger()
        self._split: str | None = None  # None in fairseq-interactive, which reads no data folder
        self._next_line = 0

    @property
    def target_dictionary(self) -> Ledger:
        return self._ledger

    source_dictionary = target_dictionary

    def build_bpe(self, _: Any) -> Ledger:
        return self._ledger

    def load_models(self) -> list[_ModelStandIn]:
        return [_ModelStandIn(self._prepare)]

    def _prepare(self, command: DictConfig) -> None:
        self._command, self._search = command, search_of(command)
        device = "cpu" if command.common.cpu else None
        path, precision = command.common_eval.path, self.cfg.precision
        translator = Translator.load(path, device=device, precision=precision)
        source, target = str(self.cfg.source_lang), str(self.cfg.target_lang)
        self._scoring = command.scoring._name
        target = source if self._scoring == ROUND_TRIP else target
        self._route = translator.route(source, target, self.cfg.pivot_lang)
        self._setting = Setting(self._route.hops, translator.model.card.languages)
        if self._split is None:
            read_interactive_input_with(read_input)

    def load_dataset(self, split: str, **_: Any) -> None:
        self._split = split

    def dataset(self, split: str) -> Subset:
        flags = self._command.dataset
        return Subset(Store(self.cfg.data or ""), split, flags.shard_id, flags.num_shards)

    def get_interactive_tokens_and_lengths(self, lines: list[str], _: Any) -> tuple[Any, None]:
        return lines, None

    def build_dataset_for_inference(self, lines: list[str], *_: Any, **__: Any) -> list[str]:
        return lines

    def get_batch_iterator(self, dataset: Subset | list[str], **_: Any) -> _Samples:
        if isinstance(dataset, Subset):
            return self._subset_samples(dataset)
        return _Samples(iter([self._sample(range(len(dataset)), dataset, None)]), 1)

    def _subset_samples(self, subset: Subset) -> _Samples:
        source, target = self._route.hops[0].source, self._route.hops[-1].target
        # For a round trip, -t only chooses among the source's test sets.
        table = subset.table_for(source, self.cfg.target_lang or target)
        has_references = subset.has(table, target)
        if not has_references:
            problem = f"{self.cfg.data} has no '{self._split}' references for {source} in {target}"
            if self._scoring == PIVOT:
                raise MnmtError(f"{problem}, which --scoring {PIVOT} needs.")
            if self._command.generation.score_reference:
                raise MnmtError(f"{problem}, which --score-reference needs.")
            logger.info("%s, so there will be no score", problem)
        if self._scoring in (PIVOT, ROUND_TRIP):
            self._find_human_pivot_text(subset, table)

        def sample(numbers: range) -> Sample:
            references = subset.text(table, target, numbers) if has_references else None
            return self._sample(numbers, subset.text(table, source, numbers), references)

        numbers = subset.numbers(table)
        self._next_line = numbers.start
        chunks = [numbers[i : i + _SAMPLE_LINES] for i in range(0, len(numbers), _SAMPLE_LINES)]
        return _Samples(map(sample, chunks), len(chunks))

    def _find_human_pivot_text(self, subset: Subset, own: StoredTable) -> None:
        pivot = self._route.hops[0].target
        if table := own if subset.has(own, pivot) else subset.table_with(pivot):
            numbers = subset.numbers(table)[: len(subset.numbers(own))]
            text = subset.text(table, pivot, numbers)
            self._setting = replace(self._setting, human_pivot_text=text)

    def _sample(self, numbers: range, lines: list[str], references: list[str] | None) -> Sample:
        self._ledger.clear()  # The last sample has been printed.
        tokens = self._ledger.enter_all(lines)
        return {
            "id": torch.tensor(numbers),
            "net_input": {"src_tokens": tokens, "src_lengths": torch.ones(len(lines))},
            "target": None if references is None else self._ledger.enter_all(references),
        }

    def build_generator(self, *_: Any, **__: Any) -> Namespace:
        """fairseq asks it only for this."""
        return Namespace(symbols_to_strip_from_output=set())

    def inference_step(
        self, generator: Any, models: Sequence[Any], sample: Sample, **_: Any
    ) -> list[list[dict[str, Any]]]:
        lines = [self._ledger.string(row) for row in sample["net_input"]["src_tokens"].cpu()]
        numbers = range(self._next_line, self._next_line + len(lines))
        self._next_line = numbers.stop
        if self._command.generation.score_reference:
            references = [self._ledger.string(row) for row in sample["target"].cpu()]
            found = [[x] for x in self._route.score(lines, references, self._search, numbers.start)]
        else:
            found = self._route.translate(lines, self._search, numbers)
        return [
            [self._hypothesis(line, each) for each in best]
            for line, best in zip(lines, found, strict=True)
        ]

    def _hypothesis(self, line: str, translation: Translation) -> dict[str, Any]:
        output = Output(translation.text, self._setting, line, translation.pivot_text)
        return {
            "tokens": self._ledger.enter(output, translation.pieces),
            "score": translation.score,
            "positional_scores": torch.tensor(translation.piece_scores),
            "alignment": None,
        }
