"""The benchmark's parts. Each prints a table."""

from functools import partial
from statistics import median

import torch
from harness import Finished, Reading, compare, script, whole
from learning import adam, race, rates
from operations import operations
from peers import peers
from pretrained import nllb
from serving import server
from translating import decoding, first_line, matrix
from updates import matrix_multiply_rate, operations_per_token
from workshop import (
    ADAM,
    STOCK_OWN_DECODERS,
    STOCK_SHARED,
    SUPERVISED,
    VOCAB_SIZE,
    Workshop,
)

from fairseq_mnmt.training.hardware import has_bfloat16


def prepare(shop: Workshop, repeats: int) -> None:
    """Text to training data, with the vocabulary given."""

    def ours() -> Finished:
        shop.run("rm -rf scratch")
        return shop.prepare_ours("scratch", "--vocab-from data --skip-cleaning noise")

    contestants = {
        "sentencepiece and fairseq-preprocess": lambda: whole(shop.prepare_stock("scratch")),
        "mnmt prepare": lambda: whole(ours()),
    }
    compare("Preparing Multi30k", "seconds", contestants, repeats)


def training(shop: Workshop, repeats: int) -> None:
    """Target tokens a second at size small, with Adam and dropout 0.1."""
    peak_of = partial(matrix_multiply_rate, torch.device("cpu"))
    peak = peak_of(torch.float32)
    common = f"{ADAM} --dropout 0.1 --max-tokens 2048 --no-save"

    def speed(finished: Finished, precision: str = "float32") -> Reading:
        rate = median(float(entry["wps"]) for entry in finished.logs("train_inner")[1:])
        share = (
            rate * operations_per_token("small", VOCAB_SIZE) / peak_of(getattr(torch, precision))
        )
        return Reading(rate, finished.megabytes, f"{share:.0%} of the matrix-multiply rate")

    def ours(arch: str, flags: str, precision: str = "float32") -> Reading:
        model = f"--arch {arch} --model-size small --precision {precision}"
        return speed(shop.train_ours(f"{model} {common} {flags}"), precision)

    steps = "--max-update 18 --log-interval 6"
    contestants = {
        "stock": lambda: speed(shop.train_stock("small", f"{STOCK_SHARED} {common} {steps}"))
    }
    for arch in ("mnmt_prepend", "mnmt_emb", "mnmt_attn", "mnmt_cpg"):
        contestants[arch] = partial(ours, arch, steps)
        if has_bfloat16(torch.device("cpu")):
            contestants[f"{arch}, bfloat16"] = partial(ours, arch, steps, "bfloat16")
    compare(f"Training, at {peak / 1e9:.0f} GFLOP/s of products", "tokens/s", contestants, repeats)

    # This peer's update holds a mini-batch of every direction.
    rounds = "--max-update 3 --log-interval 1"
    contestants = {
        "stock": lambda: speed(
            shop.train_stock("small", f"{STOCK_OWN_DECODERS} {common} {rounds}")
        ),
        "mnmt_dec": partial(ours, "mnmt_dec", f"{rounds} --update-freq {len(SUPERVISED)}"),
    }
    compare("Training with a decoder for each language", "tokens/s", contestants, repeats)


def mixing(shop: Workshop, repeats: int) -> None:
    """What it costs to make up an update of six small mini-batches, in place of one large one."""
    shapes = {
        "1 × 1,680": "--max-tokens 1680",
        "6 × 280": "--max-tokens 280 --update-freq 6",
        "6 × 280, one by one": "--max-tokens 280 --update-freq 6 --pass-tokens 280",
    }
    contestants = {
        name: partial(_tiny_speed, shop, f"--arch mnmt_prepend {flags}")
        for name, flags in shapes.items()
    }
    compare("Mini-batches in an update", "tokens/s", contestants, repeats)


def workers(shop: Workshop, repeats: int) -> None:
    """The same updates, of four mini-batches, on the same cores."""
    contestants = {
        name: partial(_tiny_speed, shop, f"--arch mnmt_prepend --max-tokens 420 {flags}")
        for name, flags in {
            "one worker": "--update-freq 4",
            "two workers": "--update-freq 2 --distributed-world-size 2",
        }.items()
    }
    compare("Workers", "tokens/s", contestants, repeats)


def idle(shop: Workshop, repeats: int) -> None:
    """An update among 50 languages beside one among 4. Each uses one direction."""
    for count in (4, 50):
        codes = [f"x{number}" for number in range(1, count)]
        commands = [f"rm -rf idle{count}; head -n 3000 corpus/train.en > copy.en"]
        commands += [f"head -n 3000 corpus/train.de > copy.{code}" for code in codes]
        pairs = ",".join(f"en-{code}" for code in codes)
        commands.append(
            f"mnmt prepare --lang-pairs {pairs} --one-way --trainpref copy --validpref copy "
            f"--skip-cleaning overlap --vocab-from data --destdir idle{count}"
        )
        shop.run("\n".join(commands))

    def update(arch: str, count: int) -> Reading:
        flags = f"--arch {arch} --model-size tiny --max-update 150 --log-interval 30 --no-save"
        finished = shop.train_ours(f"{flags} --max-tokens 1024", data=f"idle{count}")
        rate = median(float(entry["ups"]) for entry in finished.logs("train_inner")[2:])
        return Reading(rate, finished.megabytes)

    for arch in ("mnmt_dec", "mnmt_attn"):
        contestants = {f"{count} languages": partial(update, arch, count) for count in (4, 50)}
        compare(f"Idle languages in {arch}", "updates/s", contestants, repeats)


def scale(shop: Workshop, repeats: int) -> None:
    """Preparing, and starting to train on, 1 and 10 million generated pairs. It runs once."""
    table = shop.run(f"{script('prepare_scale.py')} --scratch . 2>/dev/null").output
    print(f"\n### Scale\n\n{table}", flush=True)


_OF_TRAINING = (training, operations, mixing, workers, idle, race, rates, adam)
_OF_TRANSLATING = (decoding, matrix, first_line, server, peers)
PARTS = {part.__name__: part for part in (prepare, *_OF_TRAINING, *_OF_TRANSLATING, nllb, scale)}


def _tiny_speed(shop: Workshop, flags: str) -> Reading:
    model = "--model-size tiny --dropout 0 --restrict-output"
    finished = shop.train_ours(f"{model} {flags} --max-update 80 --log-interval 10 --no-save")
    rate = median(float(entry["wps"]) for entry in finished.logs("train_inner")[1:])
    return Reading(rate, finished.megabytes)
