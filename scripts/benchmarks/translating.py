"""The parts that decode with two models of equal training time."""

import json
import re
import shlex
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from harness import Finished, Reading, compare, script, verdict, whole
from learning import ensure_models
from workshop import DIRECTIONS, Workshop

EXPORT = "ours-export"
_BEAMS = (1, 2, 3, 4, 5)
_MARGIN = 0.3  # the BLEU that a quicker setting may lose against stock at beam 5


class Decoded(NamedTuple):
    seconds: float
    megabytes: float
    lines: list[str]

    @classmethod
    def read(cls, finished: Finished) -> "Decoded":
        """From a script that prints its time, and then its translations."""
        seconds, *lines = finished.output.splitlines()
        return cls(float(seconds), finished.megabytes, lines)


Decode = Callable[[str, int], Decoded]  # German into English, given a split and a beam


def decoding(shop: Workshop, repeats: int) -> None:
    """1,000 lines from German into English, loading apart."""
    ensure_export(shop)
    times = shop.run("cat stock/seconds ours/seconds").output.split()
    print("\nStock's model trained for {} s, and ours for {} s.".format(*times))
    sides: dict[str, Decode] = {
        "fairseq-generate": partial(decode_stock, shop),
        "a checkpoint": partial(decode_ours, shop, "ours"),
        "a checkpoint, int8": partial(decode_ours, shop, "ours", int8=True),
        "an int8 export": partial(decode_ours, shop, EXPORT),
    }
    contestants = {name: partial(reading, shop, decode, 5) for name, decode in sides.items()}
    compare("Decoding 1,000 lines at beam 5", "seconds", contestants, repeats)
    at_equal_bleu(shop, "Decoding 1,000 lines at equal BLEU", sides, repeats)
    real_text = f"{script('../real_text.py')} ours corpus/test --directions de-en --only speed"
    print(f"\n### The text layer\n\n{shop.run(real_text).output.splitlines()[-1]}", flush=True)


def at_equal_bleu(shop: Workshop, title: str, sides: dict[str, Decode], repeats: int) -> None:
    """Each side takes the narrowest beam that reaches the goal on the validation set."""

    def bleu(decode: Decode, split: str, beam: int) -> float:
        return shop.bleu(decode(split, beam).lines, "en", split)

    stock = partial(decode_stock, shop)
    goals = {split: bleu(stock, split, 5) - _MARGIN for split in ("valid", "test")}
    contestants = {}
    for name, decode in sides.items():
        enough = (beam for beam in _BEAMS if bleu(decode, "valid", beam) >= goals["valid"])
        beam = next(enough, _BEAMS[-1])
        contestants[f"{name}, beam {beam}"] = partial(reading, shop, decode, beam, goals["test"])
    compare(title, "seconds", contestants, repeats)


def reading(shop: Workshop, decode: Decode, beam: int, goal: float = 0) -> Reading:
    seconds, megabytes, lines = decode("test", beam)
    return Reading(seconds, megabytes, verdict(shop.bleu(lines, "en"), goal))


def matrix(shop: Workshop, repeats: int) -> None:
    """The 12 direct translations at beam 5, as whole commands."""
    ensure_export(shop)
    shop.prepare_stock_zero_shot()

    def stock() -> Reading:
        runs = [shop.generate_stock(*direction, "stock")[0] for direction in DIRECTIONS]
        return Reading(sum(run.seconds for run in runs), max(run.megabytes for run in runs))

    def ours(model: str, before: str = "") -> Reading:
        shop.run("rm -rf scratch scratch-export")
        command = f"mnmt evaluate {model} --testpref corpus/test --destdir scratch --device cpu"
        return whole(shop.run(f"{before}\n{command} --evaluations supervised,zero-shot --beam 5"))

    contestants = {
        "a loop of fairseq-generate": stock,
        "mnmt evaluate": partial(ours, "ours"),
        "mnmt evaluate --int8": partial(ours, "ours --int8"),
        "mnmt evaluate on an export": partial(ours, EXPORT),
        "mnmt export, then evaluate": partial(ours, "scratch-export", _export("scratch-export")),
    }
    compare("The matrix of 12 directions", "seconds", contestants, repeats)


def first_line(shop: Workshop, repeats: int) -> None:
    """The whole of `mnmt translate`, on one line."""
    ensure_export(shop)

    def answer(model: str) -> Reading:
        return whole(shop.run(f"head -n 1 corpus/test.de | mnmt translate {model} -s de -t en"))

    contestants = {"a checkpoint": partial(answer, "ours"), "an export": partial(answer, EXPORT)}
    compare("The first line", "seconds", contestants, repeats)


def decode_stock(shop: Workshop, split: str, beam: int) -> Decoded:
    finished, lines = shop.generate_stock("de", "en", "stock", split, beam)
    (seconds,) = re.findall(r"tokens\) in ([\d.]+)s", finished.output)
    return Decoded(float(seconds), finished.megabytes, lines)


def decode_ours(shop: Workshop, model: str, split: str, beam: int, **options: object) -> Decoded:
    keywords = shlex.quote(json.dumps(options | {"beam": beam}))
    command = f"{script('time_translator.py')} {model} de en corpus/{split}.de {keywords}"
    return Decoded.read(shop.run(f"{command} 2>/dev/null"))


def ensure_export(shop: Workshop) -> None:
    ensure_models(shop)
    if not (shop.folder / EXPORT).exists():
        shop.run(_export(EXPORT))


def _export(folder: str) -> str:
    return f"mnmt export ours --int8 --destdir {folder}"
