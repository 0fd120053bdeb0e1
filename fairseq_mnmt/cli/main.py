"""The `mnmt` command. A subcommand is a function of one dataclass, whose fields are its flags."""

import argparse
import logging
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from fairseq_mnmt import __version__
from fairseq_mnmt.cli.streams import ReaderLeft, guard_streams
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.flags import add_flags, from_keywords

COMMANDS = {
    "demo": "prepare, train and evaluate a model on the built-in corpus",
    "prepare": "turn parallel text into a vocabulary and a data folder",
    "dictionary": "learn a dictionary that translates, from a data folder, in seconds",
    "translate": "translate files or standard input",
    "evaluate": "score one or several models in every direction, and write a report",
    "study": "prepare, train and compare a grid of settings, from one file",
    "score": "score any system's output against references",
    "score-pairs": "print how likely a model finds each given translation",
    "info": "say what a model or a data folder holds",
    "vectors": "compare a model's language vectors",
    "serve": "answer translation requests over HTTP, and show a page to try them",
    "import": "make a checkpoint of NLLB-200, M2M-100 or a fine-tuned copy",
    "export": "write a model for CTranslate2 or for transformers",
    "average": "average the weights of several checkpoints",
    "add-language": "extend a trained model with a new language",
    "doctor": "check the installation and the hardware",
}


# The module of each command that does not have one of its own name.
_MODULES = {
    "add-language": "checkpoints",
    "average": "checkpoints",
    "dictionary": "checkpoints",
    "export": "checkpoints",
    "import": "checkpoints",
    "vectors": "info",
    "score": "evaluate",
    "score-pairs": "translate",
}


def command_of(name: str) -> tuple[Callable[[Any], None], type]:
    """Its function, such as `run_score_pairs`, and the class of that function's options."""
    module = import_module(f"fairseq_mnmt.cli.{_MODULES.get(name, name)}")
    run = getattr(module, f"run_{name.replace('-', '_')}")
    return run, run.__annotations__["options"]


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mnmt",
        description="Many-to-many translation. Train with `fairseq-train --user-dir fairseq_mnmt`.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:  # Only the chosen command pays for its imports.
            add_flags(command, command_of(name)[1])
    return parser.parse_args(argv)


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("fairseq_mnmt").setLevel(logging.INFO)


def _run(argv: Sequence[str]) -> None:
    try:
        args = _parse(argv)
        run, options = command_of(argv[0])
        run(from_keywords(options, vars(args)))
    finally:
        sys.stdout.flush()  # Also after --help, while a failure can still be reported.


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    guard_streams()
    _log_to_stderr()
    try:
        with reporting_os_errors():
            _run(sys.argv[1:] if argv is None else argv)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except ReaderLeft:
        return 128 + signal.SIGPIPE
    except MnmtError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0
