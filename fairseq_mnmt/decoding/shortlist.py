"""For each source piece, the output pieces that are worth a place in the softmax."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.data.word_alignment import Links, align, cells_for_each, chained, main_links
from fairseq_mnmt.decoding.ctranslate import SHORTLIST
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction

_TRANSLATIONS = 12  # of each source piece
_COMMONEST = 100  # pieces of the target language, which are always on the list


class Shortlists:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._aligned: dict[Direction, Links] = {}
        self._pairs = {x for each in store.directions for x in (each, each.reverse)}

    def write(self, vocabulary: Vocabulary, directions: Sequence[Direction], folder: Path) -> None:
        """In CTranslate2's format, for a model that is in the folder already."""
        source, target = map(vocabulary.of, directions[0])
        if (source, target) != tuple(map(self._store.vocabulary.of, directions[0])):
            raise MnmtError(
                f"--shortlist: {self._store.path} has another vocabulary than the model. Give the "
                "data that it was trained on."
            )
        lists = {piece: {piece} for piece in ["", *source.pieces]}  # Any piece can be copied.
        for direction in directions:
            links = self._links(direction)
            main = main_links([links], _TRANSLATIONS)
            for index, translation in zip(main.source.tolist(), main.target.tolist(), strict=True):
                lists[source.pieces[index]].add(target.pieces[translation])
            # The empty piece stands for any source at all.
            common = main_links([links._replace(source=np.zeros_like(links.source))], _COMMONEST)
            lists[""].update(target.pieces[index] for index in common.target)
        outputs = json.loads((folder / "target_vocabulary.json").read_bytes())
        writable = set(filter(_is_one_word, outputs))
        with (folder / SHORTLIST).open("w", encoding="utf-8", newline="\n") as file:
            for piece, found in lists.items():
                if (found := found & writable) and (not piece or _is_one_word(piece)):
                    file.write(f"{piece}\t{' '.join(sorted(found))}\n")

    def _links(self, direction: Direction) -> Links:
        """From a pair's own text, or else by way of a language that both are paired with."""
        if direction in self._pairs:
            return self._align(direction)
        source, target = direction
        for pivot in self._store.languages:
            hops = Direction(source, pivot), Direction(pivot, target)
            if self._pairs.issuperset(hops):
                first, second = map(self._align, hops)
                return chained(first, second, _TRANSLATIONS)
        raise MnmtError(
            f"--shortlist: no text in {self._store.path} links {source} with {target}. Leave that "
            "direction out with --directions."
        )

    def _align(self, direction: Direction) -> Links:
        if direction not in self._aligned:
            bitext = self._store.bitext("train", direction)
            assert bitext is not None
            links = align(bitext, cells_for_each(len(self._pairs) // 2), seed=1)
            self._aligned |= {direction: links, direction.reverse: links.reverse}
        return self._aligned[direction]


def _is_one_word(piece: str) -> bool:
    return piece.split() == [piece]
