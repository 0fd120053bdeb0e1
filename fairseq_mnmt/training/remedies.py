"""The remedies for zero-shot translation.

A seed's mini-batches depend on the order in which the objectives are defined.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from fairseq_mnmt.data.mixture import Lesson, Mixture, Supplement
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.stream import Draw
from fairseq_mnmt.data.vocabulary import BOS, EOS, PAD
from fairseq_mnmt.data.word_alignment import align, cells_for_each, main_links
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.languages import Direction, languages_of, parse_directions, resolve_language
from fairseq_mnmt.models.backbones.base import Memory
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.plain import encode_together
from fairseq_mnmt.training.batch import Batch, Prediction, lengths, read_draw, trimmed
from fairseq_mnmt.training.objectives import NothingToTeachError, Objective, Objectives, Reporter

_ALIGNMENT_TEMPERATURE = 0.1  # the paper's
_SHUFFLE_REACH = 3  # Noise moves a piece by less than this many places (Lample et al. 2018).
_SWAP_RATE = 0.8  # of a source's pieces
_LEAST_COUNT = 0.5  # A piece with no link as strong is not swapped.
_MOST_POOLED = 1000  # updates
_PASSES_AT_ONCE = 4  # Decoding keeps no activations, so it has room for more tokens than training.


@dataclass
class EncoderAlignment(Objective, name="alignment"):
    """Pulls a sentence and its translation together in the encoder (Pan et al. 2021)."""

    align_encoder: float = flag(0.0, "weight of a loss that encodes translations alike", least=0)

    def loss(
        self, network: Network, predictions: Sequence[Prediction], report: Reporter
    ) -> Tensor | None:
        pairs = [x for x in predictions if x.batch.direction.source != x.batch.direction.target]
        if not pairs:
            return None
        batches = [each.batch for each in pairs]
        # The same target language, so that only the language of the input differs.
        directions = [Direction(b.direction.target, b.direction.target) for b in batches]
        models = network.plains(directions, [batch.random for batch in batches])
        twins = encode_together(models, [batch.target for batch in batches])
        terms = []
        for each, twin in zip(pairs, twins, strict=True):
            loss = _contrastive_loss(each.memory, twin)
            report("loss", loss, each.batch.tokens)
            terms.append(self.align_encoder * each.batch.tokens * loss)
        return torch.stack(terms).sum()


def _contrastive_loss(*sides: Memory) -> Tensor:
    """The mean loss of finding each sentence's translation among the batch's, by cosine."""
    one, other = (F.normalize(x.states.masked_fill(x.padding[:, :, None], 0).sum(1)) for x in sides)
    right = torch.arange(len(one), device=one.device)
    return F.cross_entropy(one @ other.T / _ALIGNMENT_TEMPERATURE, right)


@dataclass
class Autoencoding(Objective, name="auto-encoding"):
    """Rebuilding a sentence from itself teaches a model to heed the target language."""

    autoencode: float = flag(
        0.0, "share of mini-batches that rebuild a sentence from itself", least=0, below=1
    )
    autoencode_noise: float = flag(
        0.0, "share of those inputs' pieces to drop; also shuffles them", least=0, below=1
    )
    autoencode_end: float = flag(
        1.0, "the fraction of --max-update at which auto-encoding ends", above=0, most=1
    )

    def check(self, max_update: int) -> None:
        if self.is_on and not self.autoencode:
            raise MnmtError(f"{spell(next(iter(self._changed_flags())))} needs --autoencode SHARE.")
        if self.autoencode_end < 1 and not max_update:
            raise MnmtError("--autoencode-end is a fraction of --max-update, so give that too.")

    def supplement(self, mixture: Mixture) -> Supplement:
        texts = mixture.monolingual().items()
        lessons = [Lesson(Direction(code, code), Bitext(text, text)) for code, text in texts]
        return Supplement(lessons, self.autoencode, end=self.autoencode_end)

    def prepare(self, batch: Batch) -> Batch:
        rate = self.autoencode_noise
        return replace(batch, source=add_noise(batch.source, rate, batch.random)) if rate else batch


def add_noise(ids: Tensor, rate: float, random: torch.Generator | None = None) -> Tensor:
    """Drop each piece with chance `rate`, and shuffle the rest a little."""
    length, (chance, jitter) = ids.size(1), torch.rand(2, *ids.shape, generator=random)
    ids = ids.masked_fill((chance < rate) & (ids != EOS), PAD)
    places = torch.arange(length) + jitter * _SHUFFLE_REACH
    places[ids == EOS], places[ids == PAD] = length + _SHUFFLE_REACH, torch.inf
    return trimmed(ids.gather(1, places.argsort(dim=1, stable=True)))


@dataclass
class ZeroShotTeaching(Objective, ABC):
    """A lesson for each zero-shot direction. Each reads a single corpus: none are ever joined."""

    share_flag: ClassVar[str]
    synthetic_directions: str = flag(
        "", "make synthetic pairs only for these, as in de-fr,fr-de (default: all zero-shot ones)"
    )

    @property
    def share(self) -> float:
        return getattr(self, self.share_flag)

    @property
    def is_on(self) -> bool:
        return bool(self.share)

    def _changed_flags(self) -> dict[str, Any]:
        return {self.share_flag: self.share} | super()._changed_flags()

    def lessons(self, mixture: Mixture) -> list[Lesson]:
        languages, name = languages_of(mixture.parallel), spell(self.share_flag)
        wanted = {
            Direction(*(resolve_language(code, languages, "the training text") for code in each))
            for each in parse_directions(self.synthetic_directions)
        }
        directions = sorted(wanted) or [Direction(*pair) for pair in permutations(languages, 2)]
        untrained = [d for d in directions if d not in mixture.parallel and d.source != d.target]
        lessons = [lesson for d in untrained if (lesson := self.lesson(d, mixture))]
        if untaught := wanted - {lesson.direction for lesson in lessons}:
            raise MnmtError(
                f"--synthetic-directions: {name} cannot teach {listed(sorted(untaught))}. Name "
                "zero-shot directions that trained ones lead to."
            )
        if not lessons:
            raise NothingToTeachError(f"{name} has no zero-shot direction to teach in this data.")
        return lessons

    @abstractmethod
    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """How to teach this direction, if it can be taught."""


def _largest_first(mixture: Mixture, side: int, language: str) -> list[Direction]:
    """The trained directions that have this language as their source (0) or target (1)."""
    directions = (direction for direction in mixture.parallel if direction[side] == language)
    return sorted(directions, key=lambda direction: -len(mixture.parallel[direction].source))


@dataclass
class WordSwapping(ZeroShotTeaching, name="word swapping"):
    share_flag = "swap_words"
    swap_words: float = flag(
        0.0,
        "share of mini-batches that teach a zero-shot direction from a word-for-word source",
        least=0,
        below=1,
    )
    swap_words_end: float = flag(
        1.0, "the fraction of --max-update at which word swapping ends", above=0, most=1
    )

    def supplement(self, mixture: Mixture) -> Supplement:
        self._parallel = mixture.parallel
        self._swaps: dict[Direction, Direction] = {}  # for each lesson's direction
        self._choices: dict[Direction, tuple[np.ndarray, np.ndarray]] = {}
        return Supplement(self.lessons(mixture), self.share, end=self.swap_words_end)

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """For de-fr: take an en-fr pair, and swap its English pieces for German ones."""
        parallel, pieces_of = mixture.parallel, mixture.vocabulary.of
        for corpus in _largest_first(mixture, 1, direction.target):
            swap = Direction(corpus.source, direction.source)
            if swap in parallel and pieces_of(swap.source) is pieces_of(swap.target):
                self._swaps[direction] = swap
                return Lesson(direction, parallel[corpus])
        return None

    def prepare(self, batch: Batch) -> Batch:
        bounds, pieces = self._choices_of(self._swaps[batch.direction])
        ids = batch.source.numpy()
        chance, choice = torch.rand(2, *ids.shape, generator=batch.random).double().numpy()
        places = np.searchsorted(bounds, ids + choice, side="right")
        is_swapped = (chance < _SWAP_RATE) & (bounds[places] <= ids + 1)
        return replace(batch, source=torch.from_numpy(np.where(is_swapped, pieces[places], ids)))

    def _choices_of(self, swap: Direction) -> tuple[np.ndarray, np.ndarray]:
        """Piece i's translations divide the numbers from i to i + 1: each one's upper bound and id.

        Their chances go by the square of their counts, which favours the main one.
        """
        if swap not in self._choices:
            cells = cells_for_each(len(set(self._swaps.values())))
            links = main_links([align(self._parallel[swap], cells, seed=1)])
            source, target, counts = (x[links.counts >= _LEAST_COUNT] for x in links)
            totals = np.cumsum(weights := counts.astype(np.float64) ** 2)
            before = (totals - weights)[np.searchsorted(source, source)]
            after = totals[np.searchsorted(source, source, side="right") - 1]
            bounds = source + (totals - before) / (after - before)
            self._choices[swap] = np.append(bounds, np.inf), np.append(target, 0)
        return self._choices[swap]


@dataclass
class Synthetic(ZeroShotTeaching):
    """Pairs of which the model itself translates one side."""

    synthetic_start: float = flag(
        0.5, "the fraction of --max-update at which synthetic pairs start", least=0, below=1
    )
    synthetic_pool: int = flag(
        1, "make the synthetic pairs of this many updates at once", least=1, most=_MOST_POOLED
    )

    def check(self, max_update: int) -> None:
        if self.is_on and not max_update:
            raise MnmtError("--synthetic-start is a fraction of --max-update, so give that too.")

    def _changed_flags(self) -> dict[str, Any]:
        first = {self.share_flag: self.share, "synthetic_start": self.synthetic_start}
        return first | super()._changed_flags()

    def supplement(self, mixture: Mixture) -> Supplement:
        return Supplement(self.lessons(mixture), self.share, start=self.synthetic_start)

    @abstractmethod
    def sides(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The side that the teacher translates, and its twin."""

    def _translated(self, batch: Batch, network: Network) -> list[Tensor]:
        """The translation and both `sides`, less the lines whose translation ran away.

        A young model often repeats a word without end. Trained on that, it does so ever more often.
        """
        text, twin = self.sides(batch)
        limits = _longest_translations(text, twin)
        made = batch.translation
        made = _translate(network, _teacher(batch), text, limits) if made is None else made.to(text)
        ended = lengths(made) <= limits
        ended[0] |= not ended.any()  # A batch cannot be empty.
        return [trimmed(side[ended]) for side in (made, text, twin)]


@dataclass
class BackTranslation(Synthetic, name="back-translation"):
    share_flag = "back_translate"
    back_translate: float = flag(
        0.0,
        "share of mini-batches that teach a zero-shot direction from a synthetic source",
        least=0,
        below=1,
    )
    mark_back_translation: bool = flag(False, "start those sources with a piece that no text has")

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """For de-fr: take an en-fr pair, and make its source German."""
        (source, target), parallel = direction, mixture.parallel
        corpora = _largest_first(mixture, 1, target)
        for corpus in corpora:
            if (teacher := Direction(corpus.source, source)) in parallel:
                return Lesson(direction, parallel[corpus], teacher)
        if not corpora or all(d.target != source for d in parallel):
            return None
        # No pivot leads there, so translate the target itself, as Zhang et al. (2020) do.
        text = parallel[corpora[0]].target
        return Lesson(direction, Bitext(text, text), direction.reverse)

    def sides(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.source, batch.target

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        source, _, target = self._translated(batch, network)
        if self.mark_back_translation:  # Their faults then bear less on real sources.
            source = F.pad(source, (1, 0), value=BOS)
        return replace(batch, source=source, target=target)


@dataclass
class ForwardTranslation(Synthetic, name="forward translation"):
    share_flag = "forward_translate"
    forward_translate: float = flag(
        0.0,
        "share of mini-batches that teach a zero-shot direction from a synthetic target",
        least=0,
        below=1,
    )

    def lesson(self, direction: Direction, mixture: Mixture) -> Lesson | None:
        """For de-fr: take a de-en pair, and make its target French."""
        for corpus in _largest_first(mixture, 0, direction.source):
            if (teacher := Direction(corpus.target, direction.target)) in mixture.parallel:
                return Lesson(direction, mixture.parallel[corpus], teacher)
        return None

    def sides(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return batch.target, batch.source

    def synthesise(self, batch: Batch, network: Network) -> Batch:
        target, pivot, source = self._translated(batch, network)
        # Taught the greedy text itself, the model would sharpen its own mistakes without end.
        teacher = network.plain(_teacher(batch))
        features = teacher.features(target, teacher.encode(pivot))
        return replace(batch, source=source, target=target, teacher_features=features)


def _longest_translations(text: Tensor, twin: Tensor) -> Tensor:
    """For each line, the length at which its translation has run away."""
    return torch.maximum(lengths(text), lengths(twin)) * 3 // 2 + 2


def _translate(network: Network, direction: Direction, text: Tensor, limits: Tensor) -> Tensor:
    banned = network.vocabulary.of(direction.target).banned
    return greedy(network.plain(direction), text, banned, limits)


def _teacher(batch: Batch) -> Direction:
    assert batch.lesson and batch.lesson.teacher
    return batch.lesson.teacher


def pool_size(objectives: Objectives) -> int:
    return max((getattr(x, "synthetic_pool", 1) for x in objectives.by_name.values()), default=1)


@torch.no_grad()
def translate_pool(
    draws: Sequence[Draw], objectives: Objectives, network: Network, pass_tokens: int
) -> dict[str, Tensor]:
    """The synthetic side of the draws that have one, by the draw's key.

    A step of decoding costs little more for a thousand lines than for fifty.
    """
    jobs: dict[Direction, list[tuple[str, Tensor, Tensor]]] = {}  # a key, its text, their limits
    for draw in draws:
        if isinstance(objective := objectives.of(draw.lesson), Synthetic) and draw.lesson.teacher:
            text, twin = objective.sides(read_draw(draw))
            job = (draw.key, text, _longest_translations(text, twin))
            jobs.setdefault(draw.lesson.teacher, []).append(job)
    made: dict[str, Tensor] = {}
    for teacher, waiting in jobs.items():
        waiting.sort(key=lambda job: -job[1].size(1))
        while waiting:  # As many as fit, once they are padded to the length of the first.
            sizes = np.cumsum([len(job[1]) for job in waiting]) * waiting[0][1].size(1)
            count = max(int((sizes <= _PASSES_AT_ONCE * pass_tokens).sum()), 1)
            keys, texts, limits = zip(*waiting[:count], strict=True)
            text = pad_sequence([line for x in texts for line in x], True, PAD).to(network.device)
            output = _translate(network, teacher, text, torch.cat(limits).to(network.device))
            parts = output.cpu().split([len(x) for x in texts])
            made |= {key: trimmed(part).clone() for key, part in zip(keys, parts, strict=True)}
            del waiting[:count]
    return made


def allow_seen_outputs(network: Network, mixture: Mixture, languages: Collection[str]) -> None:
    """For --restrict-output: add the pieces of the mixture's target text to these languages'.

    To keep start-up short it reads 200,000 lines of a corpus. A rarer piece is trained as unknown.
    """
    for lesson in mixture.lessons:
        if lesson.teacher is None and lesson.direction.target in languages:
            text = lesson.bitext.target
            lines = np.arange(0, len(text), -(-len(text) // 200_000))
            for block in np.array_split(lines, -(-len(lines) // 5_000)):
                ids = np.bincount(text.padded(block).ravel()).nonzero()[0]
                network.allow_outputs(lesson.direction.target, torch.from_numpy(ids))
