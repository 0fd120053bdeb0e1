"""The flags of every command that translates."""

import argparse
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fairseq_mnmt.decoding.options import MODEL_HELP, EngineOptions
from fairseq_mnmt.flags import REQUIRED, Prefix, flag, to_keywords

if TYPE_CHECKING:
    from fairseq_mnmt.decoding.translator import Translator


@dataclass(frozen=True, kw_only=True)
class OpenOptions(EngineOptions):
    model: Prefix = flag(REQUIRED, MODEL_HELP, names="MODEL")


def open_model(options: OpenOptions) -> "Translator":
    from fairseq_mnmt.decoding.translator import Translator  # Here, so that --help need not wait.

    return Translator.load(options.model, **to_keywords(EngineOptions, options))


def add_decoding_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("decoding")
    group.add_argument(
        "--beam",
        type=int,
        default=5,
        metavar="N",
        help="beam width, up to 1000; 1 is greedy (default: 5)",
    )
    add_penalty_arguments(group)
    add_engine_arguments(group)


def add_penalty_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--lenpen",
        type=float,
        default=1.0,
        metavar="X",
        help="divide a log-probability by length ** X, from -10 to 10 (default: 1)",
    )
    group.add_argument(
        "--wu-penalty",
        action="store_true",
        help="divide by ((5 + length) / 6) ** X instead, as Wu et al. (2016) do",
    )


def add_engine_arguments(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--engine",
        default="auto",
        help="ctranslate2, torch, or auto: the first of these that runs the model here (default)",
    )
    group.add_argument("--int8", action="store_true", help="faster, with 8-bit weights")
    group.add_argument(
        "--precision", default="float32", help="float32 (default), float16 or bfloat16"
    )
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    group.add_argument(
        "--memory-limit",
        type=int,
        default=1024,
        metavar="MB",
        help="for the directions that stay loaded, which are at least two (default: %(default)s)",
    )
