"""Plants bad pairs in a corpus, and counts how many of them and of the rest `prepare` drops.

python scripts/planted_noise.py corpus/train en-de,en-fr

Of each pair's distinct lines, 2% each become copies, are swapped, and get another line's target.
A planted line counts as found whatever the reason given; one of the rest counts as lost only if it
is dropped as noise.
"""

import argparse
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from tabulate import tabulate

import fairseq_mnmt
from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.records import Skipped
from fairseq_mnmt.data.noise import NOISE
from fairseq_mnmt.languages import Direction, parse_directions

KINDS = NOISE[1:]


def plant(rows: list[tuple[str, ...]], share: float, seed: int) -> dict[int, str]:
    """Changes the rows, and gives the kind of each that it changed."""
    size = round(share * len(rows))
    chosen = random.Random(seed).sample(range(len(rows)), 3 * size)
    copies, swaps, others = (chosen[n::3] for n in range(3))
    for number, line in enumerate(copies):
        rows[line] = (rows[line][number % 2],) * 2
    for line in swaps:
        rows[line] = rows[line][::-1]
    targets = [rows[line][1] for line in others]
    for number, line in enumerate(others):
        rows[line] = rows[line][0], targets[number - 1]
    return {line: KINDS[number % 3] for number, line in enumerate(chosen)}


def count(prefix: str, pair: Direction, share: float, seed: int) -> tuple[Counter, Counter]:
    """By kind, the lines and those that were dropped."""
    corpora = find_corpora(prefix, pair).for_pair(pair)
    read = (row for x in corpora for row in x.rows(pair) if not isinstance(row, Skipped))
    rows = list(dict.fromkeys(row for row in read if all(x and x.strip() for x in row)))
    planted = plant(rows, share, seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for code, lines in zip(pair, zip(*rows, strict=True), strict=True):
            (folder / f"train.{code}").write_text("".join(f"{x}\n" for x in lines), "utf-8")
        fairseq_mnmt.prepare(
            lang_pairs=str(pair), trainpref=folder / "train", vocab_size=300, destdir=folder / "d"
        )
        records = [x for path in folder.glob("d/dropped/*") for x in path.read_bytes().splitlines()]
    dropped = Counter(
        planted.get(each["segment"] - 1, "rest" if each["reason"] in KINDS else "")
        for each in map(json.loads, records)
    )
    return Counter(planted.values()) + Counter(rest=len(rows) - len(planted)), dropped


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("prefix")
    parser.add_argument("pairs", type=parse_directions)
    parser.add_argument("--share", type=float, default=0.02, help="of the lines, for each kind")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    counts = {str(pair): count(args.prefix, pair, args.share, args.seed) for pair in args.pairs}
    counts["all"] = tuple(sum(each, Counter()) for each in zip(*counts.values(), strict=True))
    columns = [*([kind] for kind in KINDS), KINDS, ["rest"]]
    rows = [
        [name, *(100 * sum(gone[x] for x in c) / max(sum(lines[x] for x in c), 1) for c in columns)]
        for name, (lines, gone) in counts.items()
    ]
    print(tabulate(rows, ["% dropped", *KINDS, "planted", "the rest"], floatfmt=".1f"))


if __name__ == "__main__":
    main()
