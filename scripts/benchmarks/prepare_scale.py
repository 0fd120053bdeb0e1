"""How `mnmt prepare` and the start of training scale with the size of the corpus.

Run it with the project's Python, on Linux and on a quiet machine. Ten million pairs take about
4 GB of scratch space.
"""

import argparse
import json
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from tabulate import tabulate

WORD_TYPES = 1_000_000  # Drawn by Zipf's law, so that new words keep coming, as in real text.
WORD_LETTERS = (2, 10)
LINE_WORDS = (4, 16)
REPEATED_SHARE = 0.01
LINES_AT_ONCE = 100_000
VALID_LINES = 1000
COMMONEST_WORDS = {"en": "the", "de": "die"}
POLL_SECONDS = 0.1
TRAINING_FLAGS = (
    "--user-dir fairseq_mnmt --preset paper --arch mnmt_prepend --model-size tiny "
    "--max-tokens 1024 --max-update 1 --disable-validation --no-save"
)


@dataclass(frozen=True)
class Measurement:
    pairs: int
    prepare_seconds: float
    prepare_megabytes: float  # Resident, summed over all processes.
    training_seconds: float  # From the start of the command to the end of its first update.
    training_megabytes: float  # Anonymous: the mapped data is not private, and does not count.


class TextGenerator:
    """Aligned lines of made-up words."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(1)
        self._words = {code: self._lexicon(word) for code, word in COMMONEST_WORDS.items()}
        weights = 1 / np.arange(1, WORD_TYPES + 1)
        self._cumulative = weights.cumsum() / weights.sum()

    def _lexicon(self, commonest: str) -> np.ndarray:
        longest = WORD_LETTERS[1]
        letters = self._random.choice(list(string.ascii_lowercase), (WORD_TYPES, longest))
        lengths = self._random.integers(*WORD_LETTERS, (WORD_TYPES, 1), endpoint=True)
        letters[np.arange(longest) >= lengths] = ""
        words = letters.view(f"U{longest}").ravel().astype(object)
        words[0] = commonest
        return words

    def write(self, prefix: Path, lines: int) -> None:
        for start in range(0, lines, LINES_AT_ONCE):
            count = min(LINES_AT_ONCE, lines - start)
            ends = self._random.integers(*LINE_WORDS, count, endpoint=True).cumsum().tolist()
            ranks = self._cumulative.searchsorted(self._random.random(ends[-1]))
            spans = list(zip([0, *ends], ends, strict=False))
            repeated = int(REPEATED_SHARE * count)
            spans[count - repeated :] = spans[:repeated]
            for language, lexicon in self._words.items():
                words = lexicon.take(ranks, mode="clip").tolist()
                with Path(f"{prefix}.{language}").open("a") as file:
                    file.writelines(" ".join(words[a:b]) + ".\n" for a, b in spans)


def tree_megabytes(root: int, field: str) -> float:
    """A field of /proc/PID/status, summed over a process and all that descend from it."""
    statuses = {}
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            lines = path.read_text(errors="replace").splitlines()
        except OSError:  # The process has ended.
            continue
        statuses[int(path.parent.name)] = dict(line.partition(":")[::2] for line in lines)
    tree = [root] if root in statuses else []
    for parent in tree:
        tree += [pid for pid, status in statuses.items() if int(status["PPid"]) == parent]
    return sum(int(statuses[pid].get(field, "0").split()[0]) for pid in tree) / 1024


def run(program: str, arguments: Sequence[object], field: str, folder: Path) -> tuple[float, float]:
    """A command's seconds, and its peak megabytes."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    log, peak, start = folder / f"{program}.log", 0.0, time.perf_counter()
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        while process.poll() is None:
            peak = max(peak, tree_megabytes(process.pid, field))
            time.sleep(POLL_SECONDS)
    if process.returncode:
        sys.exit(f"{program} failed:\n{log.read_text()}")
    if not peak:
        sys.exit(f"This system does not report {field} in /proc.")
    return time.perf_counter() - start, peak


def measure(generator: TextGenerator, pairs: int, vocab_size: int, folder: Path) -> Measurement:
    generator.write(folder / "train", pairs)
    generator.write(folder / "valid", VALID_LINES)
    flags = "prepare --lang-pairs en-de --trainpref train --validpref valid --destdir data"
    flags += " --skip-cleaning noise"
    prepared = run("mnmt", [*flags.split(), "--vocab-size", vocab_size], "VmRSS", folder)
    trained = run("fairseq-train", ["data", *TRAINING_FLAGS.split()], "RssAnon", folder)
    return Measurement(pairs, *prepared, *trained)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--vocab-size", type=int, default=8000)
    parser.add_argument(
        "--scratch", type=Path, help="a folder on disk (default: the temporary one)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON and no table")
    args = parser.parse_args()

    generator, results = TextGenerator(), []
    for pairs in args.pairs:
        print(f"measuring {pairs:,} pairs", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=args.scratch) as folder:
            results.append(asdict(measure(generator, pairs, args.vocab_size, Path(folder))))
    if args.json:
        print(json.dumps(results, indent=1))
        return
    headers = ("pairs", "prepare s", "prepare MB", "training start s", "training private MB")
    rows = [list(result.values()) for result in results]
    print(tabulate(rows, headers, tablefmt="github", intfmt=",", floatfmt=",.1f"))


if __name__ == "__main__":
    main()
