"""How fast a device trains and decodes, beside stock fairseq. Each timing needs a new process."""

import json
import logging
import resource
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import torch
from harness import Reading
from isolated import FailedError
from prepare_scale import TextGenerator
from workshop import ADAM, LANGUAGES, PAIRS, VOCAB_SIZE, stock_model

from fairseq_mnmt import Translator, prepare, train
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import EOS, PAD, SPECIAL_PIECES, Segmenter
from fairseq_mnmt.decoding.options import TranslateOptions


class Work(NamedTuple):
    pair_lines: int
    tokens: int  # in a mini-batch
    warm_up: int  # updates
    timed: int
    decoded_lines: int
    decoded_tokens: int  # in a batch of stock's


WORK = {"cuda": Work(8000, 4096, 15, 25, 2000, 16384), "cpu": Work(2000, 128, 1, 2, 16, 2000)}
MINI_BATCHES, BEAM, PIECES = 8, 5, 24  # Every translation has so many pieces.
_MUON = "--optimizer mnmt_muon --lr 0.003 --rotary"  # as a run with no flags has
_STOCK_TASK = "--task translation -s source -t target --arch transformer"


@dataclass(frozen=True)
class Timings:
    folder: Path
    destdir: Path
    device: str
    size: str
    precision: str  # of our training

    @property
    def work(self) -> Work:
        return WORK[self.device]

    def of_training(self, archs: list[str]) -> list[tuple[str, Callable[[], Reading]]]:
        """The peer, and then the others from the most telling down."""
        first, *others = archs
        compiled = partial(self.train_ours, first, f"{ADAM} --compile always")
        return [
            ("stock", partial(self.train_stock, MINI_BATCHES)),
            (first, partial(self.train_ours, first, ADAM, traces=True)),
            ("stock, in one mini-batch", partial(self.train_stock, 1)),
            (f"{first}, Muon and rotary", partial(self.train_ours, first, _MUON)),
            *((arch, partial(self.train_ours, arch, ADAM)) for arch in others),
            *[(f"{first}, compiled", compiled)] * (self.device == "cuda"),
        ]

    def of_decoding(self) -> list[tuple[str, Callable[[], Reading]]]:
        return [
            (f"{name}, {precision}", partial(decode, precision))
            for precision in ["float32"] + ["float16"] * (self.device == "cuda")
            for name, decode in [("stock", self.decode_stock), ("ours", self.decode_ours)]
        ]

    def write_data(self) -> str:
        """Made-up words, since the grammar's sentences are short and its pieces few."""
        self.folder.mkdir()
        generator, prefix = TextGenerator(), self.folder / "text"
        generator.write(self.folder / "test", 2 * self.work.decoded_lines)
        for pair in PAIRS:
            generator.write(prefix, self.work.pair_lines)
            for made, code in zip(LANGUAGES, pair.split("-"), strict=False):
                Path(f"{prefix}.{made}").rename(f"{prefix}.{pair}.{code}")
        data, plain = self.folder / "data", ["ratio", "overlap", "duplicate", "noise"]
        prepare(
            lang_pairs=PAIRS,
            trainpref=prefix,
            vocab_size=VOCAB_SIZE,
            skip_cleaning=plain,
            destdir=data,
        )
        self._write_stock_data()
        once = {"max_update": 1, "max_tokens": 128, "optimizer": "sgd", "lr": 0.001, "cpu": True}
        once |= {"disable_validation": True, "distributed_world_size": 1, "preset": "paper"}
        train(
            data, save_dir=self.folder / "model", arch="mnmt_prepend", model_size=self.size, **once
        )
        return f"{len(PAIRS) * self.work.pair_lines:,} pairs, {len(self._segmenter):,} pieces"

    def train_ours(self, arch: str, optimizer: str, traces: bool = False) -> Reading:
        profile = torch.profiler.profile()  # of the CPU, and of a GPU if there is one
        reading = self._train(
            f"{self.folder / 'data'}",
            f"--user-dir fairseq_mnmt --preset paper --arch {arch} --model-size {self.size} "
            f"--precision {self.precision} {optimizer}",
            MINI_BATCHES,
            profile,
        )
        order = "self_cpu_time_total" if self.device == "cpu" else "self_device_time_total"
        table = profile.key_averages().table(order, row_limit=40, max_name_column_width=80)
        with (self.destdir / "profile.txt").open("a", encoding="utf-8") as file:
            print(f"One update of {arch} {optimizer}\n{table}", file=file)
        if traces:
            profile.export_chrome_trace(str(self.destdir / "trace.json.gz"))
        return reading

    def train_stock(self, mini_batches: int) -> Reading:
        """Its --bf16 asks for a TPU, and a GPU multiplies float16 as fast."""
        from fairseq.data import FairseqDataset

        FairseqDataset.batch_by_size = batch_by_size
        flags = f"{_STOCK_TASK} {stock_model(self.size)} {ADAM} --valid-subset train"
        flags += " --fp16" * (self.precision != "float32")
        flags += f" --num-workers {0 if self.device == 'cpu' else 4}"
        return self._train(f"{self.folder / 'stock'}", flags, mini_batches)

    def decode_ours(self, precision: str) -> Reading:
        translator = Translator.load(self.folder / "model", device=self.device, precision=precision)
        search = {"beam": BEAM, "min_len": PIECES, "max_len_b": PIECES, "raw": True}
        # Each line of an untrained model would have a warning.
        translate = translator.pipeline(TranslateOptions(source="de", target="en", **search), False)
        rate = self._decode(lambda lines: translate(lines, 1))
        is_seen = self.device == "cpu" or translator.engine_name == "torch"
        return Reading(rate, self._peak() if is_seen else 0, translator.engine_name)

    def decode_stock(self, precision: str) -> Reading:
        """What `fairseq-generate` does, less its loading and printing."""
        from fairseq import options, tasks
        from fairseq.data.data_utils import collate_tokens
        from fairseq.sequence_generator import SequenceGenerator

        flags = [str(self.folder / "stock"), *f"{_STOCK_TASK} {stock_model(self.size)}".split()]
        args = options.parse_args_and_arch(options.get_training_parser(), flags)
        task, segmenter = tasks.setup_task(args), self._segmenter
        model = task.build_model(args).to(self.device, getattr(torch, precision))
        model.make_generation_fast_(beamable_mm_beam_size=BEAM, need_attn=False)
        # Its limits leave out the closing EOS, which takes a step too.
        limits = {"min_len": PIECES - 1, "max_len_b": PIECES - 1}
        generator = SequenceGenerator([model], task.target_dictionary, BEAM, **limits)

        def translate(lines: list[str]) -> list[str]:
            rows, found = sorted((_closed(x) for x in segmenter.encode(lines)), key=len), []
            for batch in cut(map(len, rows), self.work.decoded_tokens):
                tokens = collate_tokens([rows[n] for n in batch], PAD, left_pad=True).to(
                    self.device
                )
                source = {"src_tokens": tokens, "src_lengths": (tokens != PAD).sum(dim=1)}
                found += task.inference_step(generator, [model], {"net_input": source})
            return [segmenter.decode(best["tokens"].tolist()[:-1]) for best, *_ in found]

        return Reading(self._decode(translate), self._peak())

    def _train(self, data: str, flags: str, mini_batches: int, profile: Any = None) -> Reading:
        """The median update after the warm-up, by the log of `fairseq-train`."""
        from fairseq_cli.train import cli_main

        work, began = self.work, time.perf_counter()
        last, times, tokens = work.warm_up + work.timed, [], []

        def note(record: logging.LogRecord) -> bool:
            if record.name == "train_inner":  # Both sides have waited for the update's loss.
                times.append(time.perf_counter())
                tokens.append(float(json.loads(record.getMessage())["wpb"]))
                if profile and len(times) >= last:
                    profile.start() if len(times) == last else profile.stop()
            return True

        logging.getLogger("fairseq.logging.progress_bar").filters = [note]
        torch.cuda.reset_peak_memory_stats = lambda: None  # Stock calls it after each update.
        flags += (
            f" --max-tokens {work.tokens * MINI_BATCHES // mini_batches} --dropout 0.1"
            f" --update-freq {mini_batches} --max-update {last + bool(profile)} --no-save"
            " --label-smoothing 0.1 --disable-validation --log-format json --log-interval 1"
            " --distributed-world-size 1" + " --cpu" * (self.device == "cpu")
        )
        sys.argv = ["fairseq-train", data, "--save-dir", f"{data}-run", *flags.split()]
        cli_main()
        if len(times) < last:
            raise FailedError(f"it logged {len(times)} updates of {last}")
        seconds = {n: times[n] - times[n - 1] for n in range(work.warm_up, last)}
        update = f"update {median(seconds.values()):.3f} s (at most {max(seconds.values()):.3f})"
        return Reading(
            median(tokens[n] / each for n, each in seconds.items()),
            self._peak(),
            f"{update}, warm after {times[work.warm_up - 1] - began:.0f} s",
        )

    def _decode(self, translate: Callable[[list[str]], list[Any]]) -> float:
        """Output pieces a second, once as many other lines have warmed it up."""
        lines = (self.folder / "test.de").read_text().splitlines()
        translate(lines[::2])
        start = time.perf_counter()
        return len(translate(lines[1::2])) * PIECES / (time.perf_counter() - start)

    def _peak(self) -> float:
        if self.device == "cuda":
            return torch.cuda.max_memory_allocated() / 2**20
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak / (2**20 if sys.platform == "darwin" else 2**10)

    @property
    def _segmenter(self) -> Segmenter:
        return Store(self.folder / "data").vocabulary.shared

    def _write_stock_data(self) -> None:
        """As `fairseq-preprocess` would, with all directions in one pair of files."""
        from fairseq.data.indexed_dataset import make_builder

        (folder := self.folder / "stock").mkdir()
        segmenter = self._segmenter
        pieces = "".join(f"{piece} 1\n" for piece in segmenter.pieces[len(SPECIAL_PIECES) :])
        for side, order in [("source", 1), ("target", -1)]:
            (folder / f"dict.{side}.txt").write_text(pieces, encoding="utf-8")
            name = folder / f"train.source-target.{side}"
            builder = make_builder(f"{name}.bin", "mmap", len(segmenter))
            for path in (f"text.{x}.{code}" for x in PAIRS for code in x.split("-")[::order]):
                for ids in segmenter.encode((self.folder / path).read_text().splitlines()):
                    builder.add_item(_closed(ids))
            builder.finalize(f"{name}.idx")


def batch_by_size(dataset: Any, indices: Any, max_tokens: int, **_: Any) -> list[Any]:
    """For stock, in place of an extension that a fairseq in pure Python lacks. It is not timed."""
    return [indices[batch] for batch in cut(dataset.num_tokens_vec(indices), max_tokens)]


def cut(lengths: Iterable[int], tokens: int) -> list[list[int]]:
    """Runs of positions, each with at most so many tokens when it is padded."""
    batches, longest = [[]], 0
    for position, length in enumerate(lengths):
        longest = max(longest, length)
        if batches[-1] and longest * (len(batches[-1]) + 1) > tokens:
            batches.append([])
            longest = length
        batches[-1].append(position)
    return batches


def _closed(ids: list[int]) -> torch.Tensor:
    return torch.tensor([*ids, EOS])
