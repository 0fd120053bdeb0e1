"""Beam search on CTranslate2."""

import json
import mmap
import re
import shutil
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from itertools import groupby
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np

from fairseq_mnmt.data.vocabulary import EOS, SPECIAL_PIECES, UNK, Segmenter
from fairseq_mnmt.decoding.devices import lending_threads, spare_in_children
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import (
    Hypothesis,
    Pair,
    Room,
    SearchBatch,
    Source,
    in_batches,
    language_token,
)
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.options import aligning_layer

_BYTES_PER_WORKER = 16 * 2**20  # about what each of a model's threads holds on to
# CTranslate2 scores an impossible piece with the lowest float, and a very wide beam keeps some.
_IMPOSSIBLE = -3e4
# How a model.bin says that its attention is that of the last layer's first head.
_ONE_HEAD = re.compile(rb"(?s)/alignment_heads.{7}(\x01\x00).{9}/alignment_layer.{7}(\xff\xff)")


class CTranslate2Decoder:
    def __init__(self, folder: Path, source: Segmenter, target: Segmenter, engine: Engine) -> None:
        self.source, self.target = source, target
        device = engine.device
        self._outputs = pieces = set(json.loads((folder / "target_vocabulary.json").read_bytes()))
        pieces.discard(SPECIAL_PIECES[UNK])  # Some stored exports have it, as an input only.
        self.emittable = frozenset(i for i, piece in enumerate(target.pieces) if piece in pieces)
        self._source_tokens: list[str] = []
        self._target_tokens: list[str] = []
        with lending_threads() as threads, _aligning(folder) as loaded:
            # A batch for each core is faster than all cores on one batch. They share the weights.
            self.workers = threads if device.type == "cpu" else 1
            self._model = ctranslate2.Translator(
                str(loaded),
                device.type,
                device_index=device.number or 0,
                compute_type=engine.compute_type,
                inter_threads=self.workers,
                intra_threads=1,
            )
        stored = (folder / "model.bin").stat().st_size
        self.size = stored + self.workers * _BYTES_PER_WORKER
        self.room = Room.of(device, self.workers, len(pieces), stored // (1 if engine.int8 else 4))
        spare_in_children(self)

    def aimed(self, direction: Direction) -> "CTranslate2Decoder":
        source, target = map(language_token, direction)
        if target not in self._outputs:
            return self
        view = copy(self)
        view._source_tokens, view._target_tokens = [source], [target]
        return view

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        """A batch has one limit, so a line that reaches a lower one of its own runs again."""
        if search.beam > 1 and not search.penalty:  # Its results would not show how far it ran.
            batches = [x for batch in batches for x in _by_limit(batch.sources, search)]
        results, forced = self._run(batches, search), len(self._target_tokens)

        def overruns(source: Source, batch: SearchBatch) -> bool:
            """A search ends with its last hypothesis, and all are returned."""
            limit = search.limit(len(source.ids))
            return (
                limit < batch.limit and max(map(len, results[source].hypotheses)) >= limit + forced
            )

        again = [[x for x in batch.sources if overruns(x, batch)] for batch in batches]
        results |= self._run([x for rows in again for x in _by_limit(rows, search)], search)
        for batch in batches:
            found = [self._hypotheses(results[source], search) for source in batch.sources]
            yield from self._with_piece_scores(batch, found) if search.piece_scores else found

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        def run(batch: list[Pair]) -> Iterable[list[float]]:
            sides = self._sides(batch)
            pending = self._model.score_batch(*sides, max_input_length=0, asynchronous=True)
            return (each.result().log_probs[len(self._target_tokens) :] for each in pending)

        return in_batches(pairs, self.room, run)

    def attend(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        def run(batch: list[Pair]) -> Iterable[np.ndarray]:
            sources, targets = self._sides(batch)
            pending = self._model.translate_batch(
                sources,
                targets,
                asynchronous=True,
                beam_size=1,
                max_input_length=0,
                max_decoding_length=max(map(len, targets)),
                return_attention=True,
            )
            first_row, first_column = len(self._target_tokens), len(self._source_tokens)
            return (
                np.array(each.result().attention[0][first_row : len(target)])[:, first_column:]
                for each, target in zip(pending, targets, strict=True)
            )

        return in_batches(pairs, self.room, run)

    def _sides(self, pairs: Sequence[Pair]) -> tuple[list[list[str]], list[list[str]]]:
        return (
            [self._source_tokens + _pieces(self.source, pair.source) for pair in pairs],
            [self._target_tokens + _pieces(self.target, pair.target) for pair in pairs],
        )

    def _run(self, batches: Sequence[SearchBatch], search: Search) -> dict[Source, Any]:
        # All are queued before any is awaited, so that every core has one.
        pending = [zip(x.sources, self._queue(x, search), strict=True) for x in batches]
        return {source: each.result() for batch in pending for source, each in batch}

    def _queue(self, batch: SearchBatch, search: Search) -> list[Any]:
        banned = _pieces(self.target, sorted(self.emittable.intersection(search.banned)))
        forced = len(self._target_tokens)
        return self._model.translate_batch(
            [self._source_tokens + _pieces(self.source, source.ids) for source in batch.sources],
            [self._target_tokens] * len(batch.sources) if forced else None,
            asynchronous=True,
            beam_size=search.beam,
            # It counts a forced token in the length, so all are ranked again.
            num_hypotheses=search.beam if search.penalty else search.nbest,
            length_penalty=search.penalty,
            suppress_sequences=[[piece] for piece in banned],
            no_repeat_ngram_size=search.no_repeat_ngram_size,
            max_input_length=0,
            min_decoding_length=max(search.min_len, 1) + forced,
            max_decoding_length=batch.limit + forced,
            return_end_token=True,
            return_scores=True,
        )

    def _hypotheses(self, result: Any, search: Search) -> list[Hypothesis]:
        ids, forced, penalty = self.target.ids, len(self._target_tokens), search.penalty
        found = [
            Hypothesis(
                [ids[piece] for piece in pieces[forced:]],
                score * (len(pieces) / (len(pieces) - forced)) ** penalty,
            )
            for pieces, score in zip(result.hypotheses, result.scores, strict=True)
            if score * len(pieces) ** penalty > _IMPOSSIBLE
        ]
        return sorted(found, key=lambda each: -each.score)[: search.nbest]

    def _with_piece_scores(
        self, batch: SearchBatch, found: list[list[Hypothesis]]
    ) -> list[list[Hypothesis]]:
        """The search keeps only sums, so these take a second pass."""
        pairs = [
            Pair(source.ids, [index for index in each.ids if index != EOS])
            for source, hypotheses in zip(batch.sources, found, strict=True)
            for each in hypotheses
        ]
        scores = iter(self.score(pairs))
        return [
            [each._replace(piece_scores=next(scores)[: len(each.ids)]) for each in row]
            for row in found
        ]


def _by_limit(sources: Sequence[Source], search: Search) -> list[SearchBatch]:
    groups = groupby(sources, lambda source: search.limit(len(source.ids)))
    return [SearchBatch(list(rows), limit) for limit, rows in groups]


@contextmanager
def _aligning(folder: Path) -> Iterator[Path]:
    """The folder, or for an export of an earlier release, a copy that reports better attention.

    With no room for the copy, literals are only placed a little less well.
    """
    with (folder / "model.bin").open("rb") as file:
        found = _ONE_HEAD.search(file.read(1024))
    with ExitStack() as stack:
        if found:
            with suppress(OSError):
                scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="mnmt-"))
                folder = _with_all_heads(folder, Path(scratch), found)
        yield folder


def _with_all_heads(old: Path, new: Path, found: re.Match[bytes]) -> Path:
    for each in [old / "model.bin", *old.glob("*.json")]:
        shutil.copyfile(each, new / each.name)
    with (new / "model.bin").open("r+b") as file, mmap.mmap(file.fileno(), 0) as model:
        layers = len(set(re.findall(rb"decoder/layer_\d+/", model)))
        struct.pack_into("h", model, found.start(1), 0)
        struct.pack_into("h", model, found.start(2), aligning_layer(layers) - 1)
    return new


def _pieces(segmenter: Segmenter, ids: Sequence[int]) -> list[str]:
    return [segmenter.pieces[index] for index in ids]
