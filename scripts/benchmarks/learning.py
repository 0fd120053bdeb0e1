"""The parts that train tiny models to the end and score them."""

from collections.abc import Callable
from functools import partial

import torch
from harness import Finished, Reading, compare, verdict, whole
from workshop import ADAM, STOCK_SHARED, SUPERVISED, Workshop

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.training.hardware import has_bfloat16

GOAL = 28
# Each side's quickest way to the goal among those tried on the validation set: see docs/speed.md.
_STOCK_SCHEDULE = (
    "--optimizer adam --adam-betas 0.9,0.98 --lr-scheduler polynomial_decay "
    "--warmup-updates 400 --max-tokens 1024 --max-update 2200 --total-num-update 2200"
)
_STOCK_RATES = (0.003, 0.004, 0.006)
_STOCK_TUNED = f"{_STOCK_SCHEDULE} --lr 0.004"
_SUPERVISED_ONLY = "--preset quick --swap-words 0 --back-translate 0"
_OURS_TUNED = f"{_SUPERVISED_ONLY} --lr 0.012 --warmup-updates 20 --max-update 430"
# For decoding: as many updates as take about the time of stock's run.
_OURS_AS_LONG = f"{_SUPERVISED_ONLY} --max-update 2300"

_ADAM_UPDATES = 1600
# A stock batch mixes directions. An update of ours matches it with a small batch of each.
_MINI_BATCH_TOKENS = 170


def race(shop: Workshop, repeats: int) -> None:
    """The whole training command, for as many updates as reach a mean supervised BLEU of 28."""

    def stock() -> Reading:
        training = _train_stock(shop, "stock", _STOCK_TUNED)
        return whole(
            training, f"validation {verdict(shop.mean_bleu_stock('stock', 'valid'), GOAL)}"
        )

    contestants = {"stock": stock, "the preset": partial(race_ours, shop)}
    if has_bfloat16(torch.device("cpu")):
        contestants["the preset, bfloat16"] = partial(race_ours, shop, "bfloat16")
    compare(f"Time to BLEU {GOAL}", "seconds", contestants, repeats)


def race_ours(shop: Workshop, precision: str = "float32") -> Reading:
    training = _train_ours(shop, "quick", f"{_OURS_TUNED} --precision {precision}")
    return whole(training, f"validation {verdict(shop.mean_bleu_ours('quick', 'valid'), GOAL)}")


def rates(shop: Workshop, repeats: int) -> None:
    """Stock's side of the race, at each learning rate. It is seeded, so it runs once."""
    print("\n### Stock's learning rate\n\n| | validation BLEU |\n|---|--:|")
    for rate in _STOCK_RATES:
        _train_stock(shop, "stock-rate", f"{_STOCK_SCHEDULE} --lr {rate}")
        print(f"| {rate} | {shop.mean_bleu_stock('stock-rate', 'valid'):.1f} |", flush=True)


def adam(shop: Workshop, repeats: int) -> None:
    """Mean supervised test BLEU with Adam and equal tokens. It is seeded, so it runs once."""
    common = f"{ADAM} --log-interval 1"
    flags = f"{common} --max-tokens 1024 --max-update {_ADAM_UPDATES}"
    stock = _tokens(_train_stock(shop, "stock-adam", flags))
    flags = f"{common} --max-tokens {_MINI_BATCH_TOKENS} --update-freq {len(SUPERVISED)}"
    flags += f" --max-update {_updates_within(shop, stock)}"
    ours = _tokens(_train_ours(shop, "ours-adam", flags))
    print("\n### Adam at equal tokens\n\n| | target tokens | BLEU |\n|---|--:|--:|")
    print(f"| stock | {stock:,} | {shop.mean_bleu_stock('stock-adam'):.1f} |")
    print(f"| mnmt_prepend | {ours:,} | {shop.mean_bleu_ours('ours-adam'):.1f} |", flush=True)


def ensure_models(shop: Workshop) -> None:
    """Train `stock` and `ours` unless they exist. They train for about as long."""
    if not (shop.folder / "stock/checkpoint_last.pt").exists():
        _train_stock(shop, "stock", _STOCK_TUNED)
    if not (shop.folder / "ours/checkpoint_last.pt").exists():
        _train_ours(shop, "ours", f"{_OURS_AS_LONG} --precision float32")


def _train_stock(shop: Workshop, name: str, flags: str) -> Finished:
    return _train(shop, name, partial(shop.train_stock, "tiny"), f"{STOCK_SHARED} {flags}")


def _train_ours(shop: Workshop, name: str, flags: str) -> Finished:
    return _train(shop, name, shop.train_ours, f"--arch mnmt_prepend --model-size tiny {flags}")


def _train(shop: Workshop, name: str, train: Callable[[str], Finished], flags: str) -> Finished:
    """Only a finished run gets its name."""
    shop.run(f"rm -rf {name} partial")
    finished = train(f"{flags} --dropout 0 --no-epoch-checkpoints --save-dir partial")
    shop.run(f"echo {finished.seconds:.0f} > partial/seconds; mv partial {name}")
    return finished


def _updates_within(shop: Workshop, tokens: int) -> int:
    """The most updates of ours that have no more target tokens than this."""
    mixture = Mixture(Store(shop.folder / "data"), MixtureOptions(), max_update=0)
    stream = BatchStream(mixture, BatchLimits(_MINI_BATCH_TOKENS, None), seed=1)
    while tokens >= 0:
        for draw in stream.next_update(len(SUPERVISED)):
            tokens -= draw.lesson.bitext.target.lengths(draw.lines).sum()
    return stream.updates - 1


def _tokens(training: Finished) -> int:
    return round(sum(float(entry["wpb"]) for entry in training.logs("train_inner")))
