"""`--hold-out`: validation and test sets from clean training text.

Sets are aligned by their text, and not by line numbers, so a multi-parallel corpus is recognised
whether it came as a file for each language, as one table or as files for each pair.
"""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from fairseq_mnmt.corpus.testsets import TestSet
from fairseq_mnmt.data.blocks import Spool
from fairseq_mnmt.data.cleaning import comparable, fingerprints, name_of, sentences_of
from fairseq_mnmt.errors import MnmtError

logger = logging.getLogger(__name__)

# Pairs are aligned if they share one line in this many. Unrelated corpora share fewer, and those
# are stock phrases, which would make a poor test set.
_SAMPLE_FACTOR = 10
_ATTEMPTS = 3  # Pairs to start aligning from. Each attempt reads the other pairs' text once.

_Line = dict[str, str]  # By language.


def hold_out(
    spools: Sequence[Spool], given: Mapping[str, Sequence[TestSet]], size: int, seed: int
) -> dict[str, list[TestSet]]:
    """For each split, sets of `size` lines for the pairs that `given` has none for."""
    lacking = {
        split: [spool for spool in spools if not is_covered(spool.languages, sets)]
        for split, sets in given.items()
    }
    for spool in spools:
        sets = sum(spool in each for each in lacking.values())
        if sets and spool.lines < (sets + 1) * size:
            most = spool.lines // (sets + 1)
            advice = f"Give at most {most:,}." if most else "Give it sets of its own."
            raise too_few(size, spool, f"has {spool.lines:,} clean lines", advice)
    if not any(lacking.values()):
        logger.info("note: --hold-out takes nothing, since every pair has both sets.")
    taken = sentences_of(each for sets in given.values() for each in sets)
    chosen = {}
    for split in sorted(given):  # "test" is first, so that it does not depend on "valid".
        chosen[split] = _Chooser(spools, taken, size, seed).sets(split, lacking[split])
        taken |= sentences_of(chosen[split])
    return {split: chosen[split] for split in given}


def is_covered(pair: Sequence[str], sets: Sequence[TestSet]) -> bool:
    return any(all(code in each.segments for code in pair) for each in sets)


def too_few(size: int, spool: Spool, state: str, advice: str = "Give less.") -> MnmtError:
    return MnmtError(
        f"--hold-out {size} is too much: {name_of(spool)} {state}, and training must "
        f"keep at least as many as a set takes. {advice}"
    )


class _Chooser:
    """Chooses the sets of one split, which have none of the sentences in `taken`."""

    def __init__(self, spools: Sequence[Spool], taken: set[str], size: int, seed: int) -> None:
        self._pair_counts = Counter(code for spool in spools for code in spool.languages)
        self._taken, self._size, self._seed = taken, size, seed

    def sets(self, split: str, spools: Sequence[Spool]) -> list[TestSet]:
        sets = [self._set(split, lines)] if (lines := self._aligned(spools)) else []
        for spool in [spool for spool in spools if not is_covered(spool.languages, sets)]:
            if len(lines := self._sample(spool, self._size)) < self._size:
                raise too_few(self._size, spool, f"has only {len(lines):,} distinct lines to give")
            sets.append(self._set(f"{split}.{name_of(spool)}", lines))
        return sets

    def _set(self, name: str, lines: list[_Line]) -> TestSet:
        return TestSet(name, {code: [x[code] for x in lines[: self._size]] for code in lines[0]})

    def _aligned(self, spools: Sequence[Spool]) -> list[_Line]:
        """Enough lines in three languages or more, or none."""
        spools = sorted(spools, key=lambda spool: (spool.lines, sorted(spool.languages)))
        for start in spools[:_ATTEMPTS] if len(spools) > 1 else ():
            lines = self._sample(start, _SAMPLE_FACTOR * self._size)
            untried, known = spools.copy(), set(start.languages)
            while spool := next((s for s in untried if len(known & {*s.languages}) == 1), None):
                untried.remove(spool)
                if len(longer := self._translated(lines, spool, known)) >= self._size:
                    lines, known = longer, known | {*spool.languages}
            if len(known) > 2:
                return lines
        return []

    def _translated(self, lines: list[_Line], spool: Spool, known: set[str]) -> list[_Line]:
        """Those of the lines that the pair has, each with one more language."""
        side = int(spool.languages[1] in known)
        shared, new = spool.languages[side], spool.languages[1 - side]
        keys = comparable([line[shared] for line in lines])
        wanted, found = set(keys), {}
        for columns in (block.columns() for block in spool.blocks()):
            for key, text in zip(comparable(columns[side]), columns[1 - side], strict=True):
                if key in wanted and self._taken.isdisjoint(comparable([text])):
                    wanted.remove(key)
                    found[key] = text
            if not wanted:
                break
        return [x | {new: found[key]} for x, key in zip(lines, keys, strict=True) if key in found]

    def _sample(self, spool: Spool, count: int) -> list[_Line]:
        """The lines of lowest rank, in order. No more than twice as many are ever kept.

        A row's rank is a hash of its side in the language that most pairs have. Pairs that share
        sentences then give up the same ones, and so lose less to each other.
        """
        hub = spool.languages.index(max(sorted(spool.languages), key=self._pair_counts.__getitem__))
        best: dict[int, _Line] = {}
        highest = np.iinfo(np.uint64).max
        for rows in (block.rows() for block in spool.blocks()):
            ranks = fingerprints(f"{self._seed}\n{x}" for x in comparable(row[hub] for row in rows))
            for index in np.flatnonzero(ranks <= highest).tolist():
                if self._taken.isdisjoint(comparable(row := rows[index])):
                    best.setdefault(int(ranks[index]), dict(zip(spool.languages, row, strict=True)))
                if len(best) >= 2 * count:
                    best = dict(islice(sorted(best.items()), count))
                    highest = max(best)
        return [best[rank] for rank in sorted(best)[:count]]
