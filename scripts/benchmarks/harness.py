"""Running commands, and comparing what they took."""

import json
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Finished:
    seconds: float
    megabytes: float  # the peak resident memory of its largest process
    output: str

    def logs(self, tag: str) -> list[dict[str, Any]]:
        """What fairseq logged under a tag with `--log-format json`."""
        parts = [line.partition(f"| {tag} | ") for line in self.output.splitlines()]
        return [json.loads(entry) for _, found, entry in parts if found]


def run(command: str, folder: Path) -> Finished:
    """Run a shell command in `folder`, with this Python's programs first on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("measure.py"), command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"This failed: {command}\n{done.stderr[-3000:]}")
    seconds, megabytes = map(float, done.stdout.split())
    return Finished(seconds, megabytes, done.stderr)


def script(name: str) -> str:
    """The command that runs a script of this folder."""
    return f"python {shlex.quote(str(Path(__file__).parent / name))}"


class Reading(NamedTuple):
    value: float
    megabytes: float
    note: str = ""


def whole(finished: Finished, note: str = "") -> Reading:
    return Reading(finished.seconds, finished.megabytes, note)


def verdict(bleu: float, goal: float) -> str:
    return f"BLEU {bleu:.1f}" + (", SHORT OF THE GOAL" if bleu < goal else "")


def compare(
    title: str,
    unit: str,
    contestants: Mapping[str, Callable[[], Reading]],
    repeats: int,
) -> None:
    """Measure each in turn, `repeats` times over, and print a table. The first is the peer."""
    readings: dict[str, list[Reading]] = {name: [] for name in contestants}
    for _ in range(repeats):
        for name, measure in contestants.items():
            print(f"{title}: {name}", file=sys.stderr, flush=True)
            readings[name].append(measure())

    print(
        f"\n### {title}\n\n| | {unit} | range | speed-up | peak MB | |\n|---|--:|--:|--:|--:|---|"
    )
    peer = median(reading.value for reading in next(iter(readings.values())))
    for name, taken in readings.items():
        values = [reading.value for reading in taken]
        ratio = median(values) / peer if unit.endswith("/s") else peer / median(values)
        cells = [name, _number(median(values)), f"{_number(min(values))} to {_number(max(values))}"]
        notes = "; ".join(dict.fromkeys(reading.note for reading in taken))
        cells += [f"{ratio:.2f}", f"{max(r.megabytes for r in taken):,.0f}", notes]
        print(f"| {' | '.join(cells)} |", flush=True)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
