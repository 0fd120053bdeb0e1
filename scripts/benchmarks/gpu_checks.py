"""Whether a device trains and decodes as the CPU does."""

import math
import os
from functools import cached_property, partial
from pathlib import Path

import torch
from isolated import FailedError, SkippedError, Steps
from updates import first_updates

from fairseq_mnmt import MnmtError, Translator, prepare, score, train
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.corpus.generated import PAIRS, write_corpus
from fairseq_mnmt.data.store import Store

# Of the loss, and of a tensor's gradient. On a CPU, bfloat16 costs 1e-4 and 0.03.
_TOLERANCES = {"float32": (1e-4, 5e-3), "bfloat16": (2e-3, 0.12)}
_SHORTEST = 0.01  # of the whole gradient. Shorter ones, such as a key bias's, may be all rounding.
_LEAST_BLEU = 50  # after the default number of updates
_LEAST_AGREEMENT = 90  # BLEU of a device's output against the CPU's
_RESUME_TOLERANCE = 0.2  # of the weights' change. A GPU's sums come in no fixed order.


def write_data(folder: Path) -> None:
    write_corpus(folder / "corpus")
    prefixes = {f"{split}pref": folder / "corpus" / split for split in ("train", "valid")}
    prepare(lang_pairs=list(map(str, PAIRS)), vocab_size=1000, destdir=folder / "data", **prefixes)


class Checks:
    """Each returns what it has found, or raises."""

    def __init__(self, folder: Path, arch: str, device: str, updates: int) -> None:
        self._folder, self._arch, self._device, self._updates = folder, arch, device, updates
        self._model = folder / arch / "checkpoint_last.pt"
        self._stop = math.ceil(0.9 * updates) - 1

    def of_updates(self, precisions: list[str]) -> Steps:
        return {f"{self._arch}, gradients in {x}": partial(self.gradients, x) for x in precisions}

    def of_a_run(self) -> Steps:
        steps = {"training": self.training, "resuming": self.resuming}
        for engine in ("torch", "ctranslate2"):
            for precision in ["float32", "float16"] if self._device == "cuda" else ["float32"]:
                steps[f"{engine} in {precision}"] = partial(self.decoding, engine, precision)
        return {f"{self._arch}, {title}": step for title, step in steps.items()}

    def gradients(self, precision: str) -> str:
        """Tensor by tensor, so that a language's few weights count as much as the shared ones."""
        _use_one_thread()
        here = first_updates(Store(self._folder / "data"), self._arch, self._device, precision)
        losses, errors = [], []
        for (loss, ours), (right_loss, theirs) in zip(here, self._on_cpu, strict=True):
            losses.append(abs(loss / right_loss - 1))
            least = _SHORTEST * torch.stack([x.norm() for x in theirs.values()]).norm()
            errors += [(ours[key] - x).norm() / x.norm().clamp(least) for key, x in theirs.items()]
        # Python's `max` would pass over a NaN.
        loss, error = (float(torch.tensor(each).max()) for each in (losses, errors))
        return _verdict(
            loss < _TOLERANCES[precision][0] and error < _TOLERANCES[precision][1],
            f"loss within {loss:.0e} of the CPU's, each gradient within {error:.0e}",
        )

    def training(self) -> str:
        _use_one_thread()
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
        load = partial(Translator.load, self._model)
        try:
            here = load(engine=engine, device=self._device, precision=precision)
        except MnmtError as error:
            if "libcublas" in str(error):
                raise SkippedError("its cuBLAS is missing, so torch decodes") from None
            raise
        on_cpu = load(engine="torch", device="cpu")
        ours, theirs = (each.translate(lines, source="de", target="en") for each in (here, on_cpu))
        bleu = score(ours, theirs, target_lang="en").scores["bleu"]
        return _verdict(bleu >= _LEAST_AGREEMENT, f"BLEU {bleu:.1f} against the CPU's output")

    @cached_property
    def _on_cpu(self) -> list[tuple[float, dict[str, torch.Tensor]]]:
        return list(first_updates(Store(self._folder / "data"), self._arch, "cpu", "float32"))

    def _train(self, save_dir: Path, **more: Path) -> float:
        run = train(
            self._folder / "data",
            save_dir=save_dir,
            preset="paper",
            arch=self._arch,
            cpu=self._device == "cpu",
            distributed_world_size=1,
            model_size="tiny",
            encoder_embed_dim=64,
            encoder_layers=1,
            decoder_layers=1,
            lr=0.007,
            warmup_updates=20,
            max_tokens=256,
            update_freq=2,
            max_update=self._updates,
            save_interval_updates=self._stop,
            **more,
        )
        return run.scores["bleu"]


def _use_one_thread() -> None:
    """Here and in training's process, since checks run side by side."""
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def _weights(path: Path) -> torch.Tensor:
    return torch.cat([x.flatten() for x in Checkpoint.load(path).weights.values()])


def _verdict(is_right: bool, finding: str) -> str:
    if not is_right:
        raise FailedError(finding)
    return finding
