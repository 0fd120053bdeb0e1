"""Who translates a lesson's text: a dictionary, another model, aligned pieces, or the model itself.

All take and give (sentences, length) ids, closed by EOS and padded on the right.
"""

from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from itertools import permutations
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fairseq_mnmt.data.store import Bitext, IdColumn
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.data.word_alignment import align, cells_for_each, main_links
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.greedy import greedy
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network

_KEPT_LINES = 2**19  # translated, since a small corpus is read many times
_SWAP_RATE = 0.8  # of a source's pieces
_LEAST_COUNT = 0.5  # A piece with no link as strong is not swapped.


class Teacher(Protocol):
    """It works on the host, while the device is busy."""

    def __call__(self, ids: Tensor, way: Direction, random: torch.Generator | None) -> Tensor: ...


def own_translation(network: Network, way: Direction, ids: Tensor, limits: Tensor) -> Tensor:
    """The model as its own teacher, on its device."""
    return greedy(network.plain(way), ids, network.vocabulary.of(way.target).banned, limits)


class TextTeacher:
    """It speaks in text, so it need not have its student's vocabulary."""

    def __init__(
        self,
        translate: Callable[[list[str], Direction], list[str]],
        directions: Collection[Direction],
        vocabulary: Vocabulary,
    ) -> None:
        self._translate, self.directions, self._vocabulary = translate, directions, vocabulary

    @classmethod
    def of_dictionary(
        cls, learn: Callable[[], Dictionary], pairs: Collection[Direction], vocabulary: Vocabulary
    ) -> "TextTeacher":
        @lru_cache(_KEPT_LINES)
        def translation(line: str, way: Direction) -> str:
            return learn().translate(line, way)

        def translate(lines: list[str], way: Direction) -> list[str]:
            return [translation(line, way) for line in lines]

        return cls(translate, {way for x in pairs for way in (x, x.reverse)}, vocabulary)

    @classmethod
    def of_model(
        cls, path: str, device: str, languages: Collection[str], vocabulary: Vocabulary
    ) -> "TextTeacher":
        """Anything that `mnmt translate` takes. It teaches what it translates in one hop."""
        try:
            with torch.device("cpu"):  # The student may be being sized up on the meta device.
                translator = Translator.load(path, device=device)
        except MnmtError as error:
            raise MnmtError(f"--teacher: {error}") from None
        model, every = translator.model, map(Direction._make, permutations(languages, 2))
        routes = {way: translator.route(*way) for way in every if translator.can_translate(way)}
        direct = model.directions if model.is_network else model.card.supervised

        def translate(lines: list[str], way: Direction) -> list[str]:
            found = routes[way].translate(lines, Search(), range(1, len(lines) + 1))
            return [best.text for (best,) in found]

        known = {way for way, x in routes.items() if len(x.hops) == 1 and x.hops[0] in direct}
        return cls(translate, known, vocabulary)

    def __call__(self, ids: Tensor, way: Direction, random: torch.Generator | None) -> Tensor:
        source, target = map(self._vocabulary.of, way)
        made = target.encode(self._translate(list(map(source.decode, ids.tolist())), way))
        return torch.from_numpy(IdColumn.of(made).padded(np.arange(len(made))))


class PieceSwapper:
    """Swaps most pieces for ones that they are aligned with. It is the quickest, and the worst."""

    def __init__(self, bitexts: Mapping[Direction, Bitext]) -> None:
        self._bitexts = bitexts
        self._choices: dict[Direction, tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, ids: Tensor, way: Direction, random: torch.Generator | None) -> Tensor:
        (bounds, pieces), old = self._choices_of(way), ids.numpy()
        chance, choice = torch.rand(2, *old.shape, generator=random).double().numpy()
        places = np.searchsorted(bounds, old + choice, side="right")
        is_swapped = (chance < _SWAP_RATE) & (bounds[places] <= old + 1)
        return torch.from_numpy(np.where(is_swapped, pieces[places], old))

    def _choices_of(self, way: Direction) -> tuple[np.ndarray, np.ndarray]:
        """Piece i's translations divide the numbers from i to i + 1: each one's upper bound and id.

        Their chances go by the square of their counts, which favours the main one.
        """
        if way not in self._choices:
            cells = cells_for_each(len(self._bitexts))
            links = main_links([align(self._bitexts[way], cells, seed=1)])
            source, target, counts = (x[links.counts >= _LEAST_COUNT] for x in links)
            totals = np.cumsum(weights := counts.astype(np.float64) ** 2)
            before = (totals - weights)[np.searchsorted(source, source)]
            after = totals[np.searchsorted(source, source, side="right") - 1]
            bounds = source + (totals - before) / (after - before)
            self._choices[way] = np.append(bounds, np.inf), np.append(target, 0)
        return self._choices[way]
