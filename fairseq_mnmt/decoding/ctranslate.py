"""Beam search on CTranslate2."""

import json
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import ctranslate2

from fairseq_mnmt.data.vocabulary import EOS, SPECIAL_PIECES, UNK, Segmenter
from fairseq_mnmt.decoding.devices import lending_threads, spare_in_children
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import BATCH_PIECES, Hypothesis, Pair, SearchBatch, language_token
from fairseq_mnmt.languages import Direction

_BYTES_PER_WORKER = 16 * 2**20  # about what each of a model's threads holds on to
# CTranslate2 scores an impossible piece with the lowest float, and a very wide beam keeps some.
_IMPOSSIBLE = -3e4


class CTranslate2Decoder:
    def __init__(self, folder: Path, source: Segmenter, target: Segmenter, engine: Engine) -> None:
        self.source, self.target = source, target
        device = engine.device
        self.batch_pieces = BATCH_PIECES[device.type]
        self._outputs = pieces = set(json.loads((folder / "target_vocabulary.json").read_bytes()))
        pieces.discard(SPECIAL_PIECES[UNK])  # Some stored exports have it, as an input only.
        self.emittable = frozenset(i for i, piece in enumerate(target.pieces) if piece in pieces)
        self._source_tokens: list[str] = []
        self._target_tokens: list[str] = []
        with lending_threads() as threads:
            # A batch for each core is faster than all cores on one batch. They share the weights.
            self.workers = threads if device.type == "cpu" else 1
            self._model = ctranslate2.Translator(
                str(folder),
                device.type,
                device_index=device.number or 0,
                compute_type=engine.compute_type,
                inter_threads=self.workers,
                intra_threads=1,
            )
        self.size = (folder / "model.bin").stat().st_size + self.workers * _BYTES_PER_WORKER
        spare_in_children(self)

    def aimed(self, direction: Direction) -> "CTranslate2Decoder":
        source, target = map(language_token, direction)
        if target not in self._outputs:
            return self
        view = copy(self)
        view._source_tokens, view._target_tokens = [source], [target]
        return view

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        # All are queued before any is awaited, so that every core has one.
        pending = [self._queue(batch, search) for batch in batches]
        for batch, results in zip(batches, pending, strict=True):
            found = [self._hypotheses(each.result(), search) for each in results]
            yield from self._with_piece_scores(batch, found) if search.piece_scores else found

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        results = self._model.score_batch(
            [self._source_tokens + _pieces(self.source, pair.source) for pair in pairs],
            [self._target_tokens + _pieces(self.target, pair.target) for pair in pairs],
            max_batch_size=self.batch_pieces // 4,
            batch_type="tokens",
            max_input_length=0,
        )
        return [each.log_probs[len(self._target_tokens) :] for each in results]

    def _queue(self, batch: SearchBatch, search: Search) -> list[Any]:
        banned = _pieces(self.target, sorted(self.emittable.intersection(search.banned)))
        forced = len(self._target_tokens)
        return self._model.translate_batch(
            [self._source_tokens + _pieces(self.source, source.ids) for source in batch.sources],
            [self._target_tokens] * len(batch.sources) if forced else None,
            asynchronous=True,
            beam_size=search.beam,
            # It counts a forced token in the length, so those are ranked again.
            num_hypotheses=search.beam if forced and search.penalty else search.nbest,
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


def _pieces(segmenter: Segmenter, ids: Sequence[int]) -> list[str]:
    return [segmenter.pieces[index] for index in ids]
