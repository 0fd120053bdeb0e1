"""`--check-language`: finds the lines that are in another of a corpus's languages."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

import numpy as np

from fairseq_mnmt.data.blocks import Spool, TextBlock, in_workers
from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.data.profiles import LINES_TO_LEARN, learn_identifier, merged
from fairseq_mnmt.progress import progress

# A shorter line may be a name, or a word that two languages share.
_LEAST_CHARACTERS, _LEAST_ODDS = 20, 100


class ForeignLines:
    """It learns each language from the very text to be checked, most of which must be in it."""

    def __init__(self) -> None:
        self._stored: bytes | None = None
        self._languages: set[str] = set()

    def learn(self, spools: Sequence[Spool]) -> None:
        """Those of their languages that it has not met."""
        new = {code for spool in spools for code in spool.languages} - self._languages
        if new:
            texts = ((code, _sample(code, spools)) for code in new)
            self._stored = merged(self._stored, learn_identifier(texts))
            self._languages |= new

    def find(self, spool: Spool, name: str, workers: int) -> np.ndarray:
        """For each row, whether a side is surely in another language."""
        self.learn([spool])
        judge, found = partial(_judge, Identifier([], self._stored)), []
        with (
            in_workers(judge, workers) as judged,
            progress(f"{name}: checking languages", spool.lines) as advance,
        ):
            for _, own in judged(spool.blocks()):
                found.append(own)
                advance(len(own))
        return np.concatenate(found)


def _sample(language: str, spools: Sequence[Spool]) -> list[str]:
    """Without lines that were copied from side to side, which would teach two languages alike."""
    own, lines = [spool for spool in spools if language in spool.languages], list[str]()
    for spool in own:
        side, step = spool.languages.index(language), spool.lines * len(own) // LINES_TO_LEARN + 1
        rows = islice((row for block in spool.blocks() for row in block.rows()), 0, None, step)
        lines += [row[side] for row in rows if len(set(row)) == len(row)]
    return lines


def _judge(identifier: Identifier, block: TextBlock) -> np.ndarray:
    columns = block.columns()
    is_foreign = np.zeros(len(columns[0]), bool)
    for language, lines in zip(block.languages, columns, strict=True):
        if identifier.label(language):
            found = identifier.probabilities(lines)
            own = found[:, identifier.languages.index(language)]
            is_long = np.array(list(map(len, lines))) >= _LEAST_CHARACTERS
            is_foreign |= is_long & (found.max(axis=1) > np.maximum(0.5, _LEAST_ODDS * own))
    return is_foreign
