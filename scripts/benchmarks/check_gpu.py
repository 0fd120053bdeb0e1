"""Checks training and decoding on a GPU for each architecture, and times an update."""

import argparse
import io
import math
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

import torch
from updates import gradient, matrix_multiply_rate, operations_per_token, tokens_a_second

from fairseq_mnmt import MnmtError, Translator, prepare, score, train
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.corpus.generated import PAIRS, write_corpus
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.models.options import SIZES
from fairseq_mnmt.training.hardware import has_bfloat16

ARCHS = ["mnmt_prepend", "mnmt_emb", "mnmt_attn", "mnmt_dec", "mnmt_cpg"]
_GRADIENT_TOLERANCE = 1e-3  # of its length. Another order of float32 sums costs far less.
_LEAST_BLEU = 50  # after the default number of updates
_LEAST_AGREEMENT = 90  # BLEU of a device's output against the CPU's
_RESUME_TOLERANCE = 0.2  # of the weights' change. A GPU's sums come in no fixed order.


class FailedError(Exception):
    """A check ran, and its figure is wrong."""


class Checks:
    """Each returns what it has found, or raises."""

    def __init__(self, folder: Path, arch: str, args: argparse.Namespace) -> None:
        self._folder, self._arch, self._args = folder, arch, args
        self._store, self._device = Store(folder / "data"), torch.device(args.device)
        self._model = folder / arch / "checkpoint_last.pt"

    def update(self) -> str:
        ours, theirs = (gradient(self._store, self._arch, x) for x in (self._device, "cpu"))
        error = float((ours - theirs).norm() / theirs.norm())
        return _verdict(error < _GRADIENT_TOLERANCE, f"gradient within {error:.0e} of the CPU's")

    def training(self) -> str:
        bleu = self._train(self._model.parent)
        return _verdict(bleu >= _LEAST_BLEU, f"validation BLEU {bleu:.1f}")

    def resuming(self) -> str:
        """The run's last tenth once more."""
        stop = self._model.with_name(f"checkpoint_1_{self._stop}.pt")
        self._train(again := self._folder / f"{self._arch}-again", restore_file=stop)
        start, end, other = map(_weights, (stop, self._model, again / self._model.name))
        error = float((other - end).norm() / (end - start).norm())
        return _verdict(error < _RESUME_TOLERANCE, f"same weights, to {error:.0e} of their change")

    def decoding(self, engine: str, precision: str) -> str:
        lines = (self._folder / "corpus" / "test.de").read_text(encoding="utf-8").splitlines()
        on_cpu = Translator.load(self._model, engine="torch", device="cpu")
        here = Translator.load(
            self._model, engine=engine, device=self._args.device, precision=precision
        )
        ours, theirs = (each.translate(lines, source="de", target="en") for each in (here, on_cpu))
        bleu = score(ours, theirs, target_lang="en").scores["bleu"]
        return _verdict(bleu >= _LEAST_AGREEMENT, f"BLEU {bleu:.1f} against the CPU's output")

    def speed(self, precision: str) -> str:
        size = self._args.size
        rate = tokens_a_second(self._store, self._arch, size, self._device, precision)
        peak = matrix_multiply_rate(self._device, getattr(torch, precision))
        share = rate * operations_per_token(size, len(self._store.vocabulary.shared)) / peak
        return f"{rate:,.0f} tokens/s at {size}, {share:.0%} of {peak / 1e12:.3g} TFLOP/s"

    def by_name(self) -> dict[str, Callable[[], str]]:
        half = ["float16"] * (self._device.type == "cuda")
        checks = {"update": self.update, "train": self.training, "resume": self.resuming}
        for engine in ("torch", "ctranslate2"):
            for precision in ("float32", *half):
                checks[f"{engine}, {precision}"] = partial(self.decoding, engine, precision)
        precision = "bfloat16" if has_bfloat16(self._device) else "float32"
        return checks | {f"speed, {precision}": partial(self.speed, precision)}

    @property
    def _stop(self) -> int:
        return math.ceil(0.9 * self._args.updates) - 1

    def _train(self, save_dir: Path, **more: Path) -> float:
        with redirect_stderr(io.StringIO()):
            run = train(
                self._store.path,
                save_dir=save_dir,
                preset="paper",
                arch=self._arch,
                cpu=self._device.type == "cpu",
                distributed_world_size=1,
                model_size="tiny",
                encoder_embed_dim=64,
                encoder_layers=1,
                decoder_layers=1,
                lr=0.007,
                warmup_updates=20,
                max_tokens=256,
                update_freq=2,
                max_update=self._args.updates,
                save_interval_updates=self._stop,
                **more,
            )
        return run.scores["bleu"]


def _weights(path: Path) -> torch.Tensor:
    return torch.cat([x.flatten() for x in Checkpoint.load(path).weights.values()])


def _verdict(is_right: bool, finding: str) -> str:
    if not is_right:
        raise FailedError(finding)
    return finding


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check_gpu.sh", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--archs", type=lambda text: text.split(","), default=ARCHS)
    parser.add_argument("--updates", type=int, default=500, help="for each training run")
    parser.add_argument("--size", choices=SIZES, default="base", help="of the model to time")
    args = parser.parse_args()
    if unknown := [arch for arch in args.archs if arch not in ARCHS]:
        parser.error(f"--archs: {unknown[0]} is not one of {', '.join(ARCHS)}")
    if args.updates < 2:
        parser.error("--updates must be at least 2")
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit(
            "error: torch finds no GPU here. Run `mnmt doctor`, or try this with --device cpu."
        )
    return args


def main() -> int:
    args, failures = _parse(), 0
    name = torch.cuda.get_device_name() if args.device == "cuda" else "the CPU"
    print(f"torch {torch.__version__} on {name}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_corpus(folder / "corpus")
        prefixes = {f"{split}pref": folder / "corpus" / split for split in ("train", "valid")}
        prepare(
            lang_pairs=list(map(str, PAIRS)), vocab_size=1000, destdir=folder / "data", **prefixes
        )
        for arch in args.archs:
            print(f"\n{arch}")
            for title, check in Checks(folder, arch, args).by_name().items():
                try:
                    status, finding = "ok", check()
                except (FailedError, MnmtError, RuntimeError) as error:
                    status, finding, failures = "FAILED", str(error), failures + 1
                print(f"  {status:6} {title:20} {finding}", flush=True)
    print(f"\n{failures} checks failed." if failures else "\nAll checks passed.")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
