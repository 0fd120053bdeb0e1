"""Beam search, sampling and scoring in torch."""

import math
import sys
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairseq_mnmt.data.vocabulary import EOS, PAD, Segmenter
from fairseq_mnmt.decoding.devices import Device
from fairseq_mnmt.decoding.greedy import emittable
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import Hypothesis, Pair, Room, SearchBatch, in_batches
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.plain import PlainModel


class TorchDecoder:
    workers = 1  # torch spreads each product over the cores.

    def __init__(self, models: Sequence[PlainModel], source: Segmenter, target: Segmenter) -> None:
        self.source, self.target = source, target
        self._models = models
        self.emittable = frozenset(self._predictor(Search()).ids.tolist())
        weights = [x for model in models for x in model.backbone.weights.values()]
        count, members = sum(x.numel() for x in weights), len(models)
        device = Device.parse(models[0].target_embedding.device)
        # Each member has its own logits and state.
        self.room = Room.of(device, 1, members * len(self.emittable), members * count)
        made = sum(x.nbytes for x in weights if not isinstance(x, torch.nn.Parameter))
        self.size = made + sys.getsizeof(self.emittable)

    def aimed(self, direction: Direction) -> "TorchDecoder":
        return self

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        predictor, method = self._predictor(search), sample if search.sampling else beam_search
        for batch in batches:
            yield from method(predictor, batch, search)

    @torch.inference_mode()
    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        return in_batches(pairs, self.room, self._predictor(Search()).score)

    @torch.inference_mode()
    def attend(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        return in_batches(pairs, self.room, self._attend)

    def _attend(self, pairs: Sequence[Pair]) -> list[np.ndarray]:
        device = self._models[0].target_embedding.device
        source, target = (_closed(rows, device) for rows in zip(*pairs, strict=True))
        total = torch.zeros(*target.shape, source.size(1), device=device)
        for model in self._models:
            _, state = model.start(source)
            for position in range(target.size(1) - 1):
                if position:
                    model.step(target[:, position - 1, None], state)
                if state.attention:  # A language's token may stand before the source.
                    total[:, position] += state.attention()[:, 0, -source.size(1) :]
        means = (total / len(self._models)).numpy(force=True)
        return [x[: len(y.target), : len(y.source)] for x, y in zip(means, pairs, strict=True)]

    def _predictor(self, search: Search) -> "Predictor":
        return Predictor(self._models, [*self.target.banned, *search.banned], search)


class Predictor:
    """The next piece's log-probabilities.

    An ensemble averages its members' probabilities, over the pieces that all may emit.
    Column i is for the id `ids[i]`, and column 0 for EOS. They are float32 at any precision of the
    models, since a search adds them up.
    """

    def __init__(self, models: Sequence[PlainModel], banned: Sequence[int], search: Search) -> None:
        self._models, self._search = models, search
        self.ids = emittable(models[0], banned)
        for model in models[1:]:
            self.ids = self.ids[torch.isin(self.ids, emittable(model, banned))]
        self._projections = [model.target_embedding[self.ids] for model in models]

    def start(self, sources: Iterable[Sequence[int]]) -> Tensor:
        """The (sentences, 1, columns) log-probabilities of the first piece."""
        source = _closed(sources, self.ids.device)
        features, self._states = zip(*(model.start(source) for model in self._models), strict=True)
        return self._next(features, source.new_empty(len(source), 1, 0))

    def step(self, history: Tensor, rows: Tensor, sentences: Tensor | None) -> Tensor:
        """The (sentences, beams, columns) ones that follow (sentences, beams, length) ids.

        Those go on from these rows of the last step, and with these sentences if some are done.
        """
        features = []
        for model, state in zip(self._models, self._states, strict=True):
            state.select(rows, sentences)
            features.append(model.step(history[:, :, -1], state))
        return self._next(features, history)

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """Those of each target's own ids and EOS, with no rule of the search applied."""
        source, target = (_closed(rows, self.ids.device) for rows in zip(*pairs, strict=True))
        features = [model.features(target, model.encode(source)) for model in self._models]
        columns = torch.searchsorted(self.ids, target)[:, :, None]
        chosen = [each.log_softmax(dim=2).gather(2, columns) for each in self._logits(features)]
        rows = _mean_probability(chosen)[:, :, 0].tolist()
        return [row[: len(pair.target) + 1] for row, pair in zip(rows, pairs, strict=True)]

    def _logits(self, features: Sequence[Tensor]) -> Iterable[Tensor]:
        for x, projection in zip(features, self._projections, strict=True):
            yield F.linear(x, projection).float()

    def _next(self, features: Sequence[Tensor], history: Tensor) -> Tensor:
        members = []
        for logits in self._logits(features):
            if history.size(2) < max(self._search.min_len, 1):
                logits[:, :, 0] = -torch.inf
            if 0 < self._search.no_repeat_ngram_size <= history.size(2):
                self._forbid_repeats(logits, history)
            members.append(logits.log_softmax(dim=2))
        return _mean_probability(members)

    def _forbid_repeats(self, logits: Tensor, history: Tensor) -> None:
        ngrams = history.unfold(2, self._search.no_repeat_ngram_size, 1)
        is_begun = (ngrams[:, :, :, :-1] == ngrams[:, :, -1:, 1:]).all(dim=3)
        last_columns = torch.searchsorted(self.ids, ngrams[:, :, :, -1].contiguous())
        logits.scatter_add_(2, last_columns, torch.where(is_begun, -torch.inf, 0.0))


def _closed(rows: Iterable[Sequence[int]], device: torch.device) -> Tensor:
    closed = [torch.tensor([*ids, EOS]) for ids in rows]
    return pad_sequence(closed, batch_first=True, padding_value=PAD).to(device)


def _mean_probability(members: Sequence[Tensor]) -> Tensor:
    if len(members) == 1:
        return members[0]
    return torch.stack(list(members)).logsumexp(dim=0) - math.log(len(members))


class _Finished:
    """One sentence's hypotheses that have been set aside."""

    def __init__(self, search: Search, limit: int) -> None:
        self._search, self.limit = search, limit
        self._hypotheses: list[Hypothesis] = []
        self._leader_ended = False

    def add(self, rank: int, ids: Tensor, totals: Tensor) -> None:
        """`totals` holds the log-probability after each id."""
        score = totals[-1].item() / len(ids) ** self._search.penalty
        steps = (
            totals.diff(prepend=totals.new_zeros(1)) if self._search.piece_scores else totals[:0]
        )
        self._hypotheses.append(Hypothesis(ids.tolist(), score, steps.tolist()))
        self._leader_ended |= rank == 0

    @property
    def enough(self) -> bool:
        if self._search.penalty == 0:  # Scores only fall, so none can pass the leader's.
            return self._leader_ended and len(self._hypotheses) >= self._search.nbest
        return len(self._hypotheses) >= self._search.beam

    def best(self) -> list[Hypothesis]:
        return sorted(self._hypotheses, key=lambda each: -each.score)[: self._search.nbest]


@torch.inference_mode()
def beam_search(predictor: Predictor, batch: SearchBatch, search: Search) -> list[list[Hypothesis]]:
    """The rules are CTranslate2's, so that both engines give the same text.

    Each step ranks every way to continue a sentence's beams. Those of the `beam` best that end are
    set aside, and the `beam` best that do not end go on. A sentence is done once `beam` hypotheses
    have been set aside.
    """
    device, beam = predictor.ids.device, search.beam
    running = finished = [_Finished(search, search.limit(len(x.ids))) for x in batch.sources]
    limits = torch.tensor([each.limit for each in running], device=device)
    # A row for each beam: its ids so far, and its log-probability after each.
    history = torch.empty(len(running), 0, dtype=torch.long, device=device)
    totals = torch.empty(len(running), 0, device=device)
    scores = predictor.start([source.ids for source in batch.sources])

    for length in range(1, batch.limit + 1):
        top, rows, columns = _best_continuations(scores, 2 * beam)
        ids = predictor.ids[columns]
        history = torch.cat([history[rows], ids[:, :, None]], dim=2)
        totals = torch.cat([totals[rows], top[:, :, None]], dim=2)
        ends = ids == EOS
        set_aside = (ends | (limits == length)[:, None]) & top.isfinite()
        places = set_aside[:, :beam].nonzero()
        # Copied together, since each read from a GPU waits for it.
        ended = (x[places.unbind(dim=1)].cpu() for x in (history, totals))
        for (sentence, rank), *hypothesis in zip(places.tolist(), *ended, strict=True):
            running[sentence].add(rank, *hypothesis)

        going_on = [n for n, each in enumerate(running) if length < each.limit and not each.enough]
        if not going_on:
            break
        sentences = torch.tensor(going_on, device=device)
        kept = sentences[:, None], ends[sentences].int().argsort(dim=1, stable=True)[:, :beam]
        some_are_done = len(going_on) < len(running)
        running, limits = [running[index] for index in going_on], limits[sentences]
        scores = predictor.step(
            history[kept], rows[kept].flatten(), sentences if some_are_done else None
        )
        history, totals = history[kept].flatten(0, 1), totals[kept].flatten(0, 1)
        # An ended beam is kept only if the beam is wider than the vocabulary.
        scores += top.masked_fill(ends, -torch.inf)[kept][:, :, None]
    return [each.best() for each in finished]


def _best_continuations(scores: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each sentence's best (score, row among all sentences' beams, column), best first."""
    sentences, beams, columns = scores.shape
    top, flat = scores.flatten(1).topk(min(count, beams * columns), dim=1)
    first_rows = torch.arange(sentences, device=scores.device)[:, None] * beams
    return top, first_rows + flat // columns, flat % columns


@torch.inference_mode()
def sample(predictor: Predictor, batch: SearchBatch, search: Search) -> list[list[Hypothesis]]:
    """Each source's `search.nbest` samples, which depend on the seed and on no other line."""
    device, count = predictor.ids.device, search.nbest
    limits = [search.limit(len(source.ids)) for source in batch.sources for _ in range(count)]
    drawn = np.zeros((len(batch.sources), count, batch.limit), np.float32)
    for own, (ids, line), limit in zip(drawn, batch.sources, limits[::count], strict=True):
        generator = np.random.default_rng([search.seed, line, *ids])
        own[:, :limit] = generator.random((count, limit), np.float32)
    chances = torch.from_numpy(drawn).flatten(0, 1).to(device)
    last = torch.tensor(limits, device=device) - 1
    # A row for each sample. What follows its EOS stays as it is here.
    history = torch.full(chances.shape, EOS, device=device)
    steps = torch.zeros_like(chances)
    running = torch.arange(len(chances), device=device)
    scores = predictor.start(source.ids for source in batch.sources for _ in range(count))

    for position in range(batch.limit):
        columns = _draw(scores[:, 0], chances[running, position], search)
        steps[running, position] = scores[:, 0].gather(1, columns[:, None])[:, 0]
        history[running, position] = predictor.ids[columns]
        going_on = ((columns != 0) & (last[running] > position)).nonzero()[:, 0]
        if len(going_on) == 0:
            break
        running = running[going_on]
        scores = predictor.step(history[running, None, : position + 1], going_on, going_on)

    rows = zip(history.tolist(), steps.tolist(), limits, strict=True)
    samples = [_hypothesis(ids[:limit], own, search) for ids, own, limit in rows]
    return [
        [each for each in samples[start : start + count] if np.isfinite(each.score)]
        for start in range(0, len(samples), count)
    ]


def _draw(scores: Tensor, chances: Tensor, search: Search) -> Tensor:
    """A column for each row of log-probabilities, by its number from 0 to 1."""
    kept = min(search.top_k or scores.size(1), scores.size(1))
    top, columns = scores.topk(kept, dim=1)
    probabilities = (top / search.temperature).softmax(dim=1)
    if search.top_p is not None:
        is_beyond = probabilities.cumsum(dim=1)[:, :-1] >= search.top_p
        probabilities[:, 1:].masked_fill_(is_beyond, 0)
    bounds = probabilities.cumsum(dim=1)
    ranks = (bounds < chances[:, None] * bounds[:, -1:]).sum(dim=1, keepdim=True)
    return columns.gather(1, ranks)[:, 0]


def _hypothesis(ids: list[int], steps: list[float], search: Search) -> Hypothesis:
    length = ids.index(EOS) + 1 if EOS in ids else len(ids)
    score = sum(steps) / length**search.penalty
    return Hypothesis(ids[:length], score, steps[:length] if search.piece_scores else ())
