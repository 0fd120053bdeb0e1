"""Checks training and decoding on a GPU, and times them beside stock fairseq."""

import argparse
import json
import math
import multiprocessing
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.pool import ThreadPool
from pathlib import Path

import torch
from gpu_checks import Checks, write_data
from gpu_timings import BEAM, MINI_BATCHES, Timings
from harness import Reading
from isolated import FAILED, LATE, OK, Result, Steps, attempt, end
from updates import matrix_multiply_rate, operations_per_token
from workshop import VOCAB_SIZE

from fairseq_mnmt.models.options import SIZES
from fairseq_mnmt.training.hardware import has_bfloat16

ARCHS = ["mnmt_prepend", "mnmt_emb", "mnmt_attn", "mnmt_dec", "mnmt_cpg"]
_FILES = ["report.txt", "results.json", "log.txt", "profile.txt", "trace.json.gz"]
_LONGEST = 0.4  # of the time, for all the checks, and for any one timing
_BYTES_OF_A_CHECK = 2 * 2**30  # on a GPU, with its training's process


class Session:
    """It writes each result at once, so that a run that is cut off leaves what it has found."""

    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self._args, self._scratch, self._seconds = args, scratch, 60 * args.minutes
        self._end, self.rows = time.monotonic() + self._seconds, list[dict[str, object]]()
        self._is_gpu = args.device == "cuda"
        self._precisions = ["float32", "bfloat16"]
        if self._is_gpu and not has_bfloat16(torch.device("cuda")):
            self._precisions.pop()
        precision = self._precisions[-1] if self._is_gpu else "float32"  # Stock has no other there.
        self._timings = Timings(scratch / "timed", args.destdir, args.device, args.size, precision)
        self._trained = args.archs if self._is_gpu else args.archs[:1]

    def run(self) -> None:
        args, timings, work = self._args, self._timings, self._timings.work
        name = torch.cuda.get_device_name() if self._is_gpu else "the CPU"
        self.say(f"torch {torch.__version__} on {name}; threads: {torch.get_num_threads()}\n")
        peak = matrix_multiply_rate(torch.device(args.device), getattr(torch, timings.precision))
        if self._is_gpu:
            torch.cuda.empty_cache()
        self._check()

        cost = operations_per_token(args.size, VOCAB_SIZE) / peak
        training = timings.of_training(self._trained)
        trains = (
            f"Training {args.size} in {timings.precision}, {MINI_BATCHES} x {work.tokens} tokens "
            f"an update; a matrix product runs at {peak / 1e12:.3g} TFLOP/s"
        )
        self._time(trains, "train", training[:2], cost)
        decodes = f"Decoding {work.decoded_lines} lines at {args.size}, beam {BEAM}"
        self._time(decodes, "decode", timings.of_decoding())
        if self._is_gpu:
            self._time("Training, continued", "train", training[2:], cost)

    def _check(self) -> None:
        args, workers = self._args, torch.get_num_threads()
        if self._is_gpu:
            workers = min(workers, max(torch.cuda.mem_get_info()[0] // _BYTES_OF_A_CHECK, 1))
        deadline = time.monotonic() + _LONGEST * self._seconds
        write_data(self._scratch)
        checks = {x: Checks(self._scratch, x, args.device, args.updates) for x in args.archs}
        jobs: list[Steps] = [{"data for the timings": self._timings.write_data}]
        jobs += [checks[arch].of_updates(self._precisions) for arch in args.archs]
        jobs += [checks[arch].of_a_run() for arch in self._trained]

        def finish(number: int) -> tuple[list[Result], Path]:
            log = self._scratch / f"{number}.log"
            log.touch()
            return list(attempt(jobs[number], deadline, log)), log

        with ThreadPool(workers) as pool:
            for results, log in pool.imap(finish, range(len(jobs))):
                with (args.destdir / "log.txt").open("ab") as file:
                    file.write(log.read_bytes())
                for result in results:
                    self._add(result)

    def _time(
        self, heading: str, kind: str, sides: list[tuple[str, Callable]], cost: float = 0
    ) -> None:
        self.say(f"\n{heading}")
        for name, measure in sides:
            deadline = min(self._end, time.monotonic() + _LONGEST * self._seconds)
            (result,) = attempt(
                {f"{kind} {name}": measure}, deadline, self._args.destdir / "log.txt"
            )
            if result.status == OK:
                self._add_reading(result, kind, cost)
            else:
                self._add(result)

    def _add_reading(self, result: Result, kind: str, cost: float) -> None:
        rate, megabytes, note = Reading(*result.finding)
        # Decoding is held against stock at the same precision.
        peer = "train stock" if kind == "train" else result.title.replace("ours", "stock")
        theirs = next((x.get("tokens_a_second") for x in self.rows if x["title"] == peer), None)
        figures = {
            "tokens_a_second": (rate, "{:,.0f} tokens/s"),
            "times_stock": (theirs and rate / theirs, "{:.2f} x stock"),
            "share_of_matrix_rate": (rate * cost, "{:.1%} of the matrix rate"),
            "peak_megabytes": (megabytes, "{:,.0f} MB"),
        }
        words = [form.format(x) for x, form in figures.values() if x] + [note] * bool(note)
        known = {key: x for key, (x, _) in figures.items() if x}
        self._add(result._replace(finding=", ".join(words)), **known)

    def _add(self, result: Result, **figures: float) -> None:
        self.rows.append(result._asdict() | figures)
        (self._args.destdir / "results.json").write_text(json.dumps(self.rows, indent=1))
        self.say("  {:7} {:36} {}".format(*result))

    def say(self, line: str) -> None:
        print(line, flush=True)
        with (self._args.destdir / "report.txt").open("a", encoding="utf-8") as file:
            print(line, file=file)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="check_gpu.sh",
        description=__doc__,
        epilog="In a clone, --bundle DIR packs all this for a machine with no network. The status "
        "is 1 if anything has failed or has run out of time.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], default="cuda", help="a CPU does less work")
    add("--destdir", type=Path, default="gpu-report", help=f"for {', '.join(_FILES)}")
    add("--archs", default=",".join(ARCHS), help="a CPU trains and times only the first")
    add("--updates", type=int, default=500, help="for each run that is checked")
    add("--size", choices=SIZES, default="base", help="of the model to time")
    add("--minutes", type=float, default=8.5, help="after which the rest is left out")
    args = parser.parse_args()
    args.archs = list(dict.fromkeys(args.archs.split(",")))
    if unknown := [arch for arch in args.archs if arch not in ARCHS]:
        parser.error(f"--archs: {unknown[0]} is not one of {', '.join(ARCHS)}")
    if args.updates < 2:
        parser.error("--updates must be at least 2")
    if not 0 < args.minutes < math.inf:
        parser.error("--minutes must be a number above 0")
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error(f"torch {torch.__version__} finds no GPU here. Try --device cpu.")
    try:
        args.destdir.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (args.destdir / name).unlink(missing_ok=True)
    except OSError as error:
        parser.error(f"--destdir: {error}")
    return args


def main() -> int:
    args = _parse()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            (session := Session(args, Path(scratch))).run()
        finally:
            for child in multiprocessing.active_children():
                end(child)
    failed, late = (sum(row["status"] == x for row in session.rows) for x in (FAILED, LATE))
    more = " (give more --minutes, or fewer --archs)" * bool(late)
    session.say(f"\n{failed} failed, and {late} ran out of time{more}. See {args.destdir}.")
    return min(failed + late, 1)


if __name__ == "__main__":
    sys.exit(main())
