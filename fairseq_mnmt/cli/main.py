"""The `mnmt` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from fairseq_mnmt.errors import MnmtError

COMMANDS = {
    "demo": "prepare, train and evaluate a model on the built-in corpus",
    "prepare": "turn parallel text into a vocabulary and a data folder",
    "translate": "translate lines from standard input",
    "evaluate": "score one or several models in every direction, and write a report",
    "score": "score any system's output against references",
    "info": "say what a model or a data folder holds",
    "vectors": "compare a model's language vectors",
    "export": "write a model for CTranslate2",
    "average": "average the weights of several checkpoints",
    "add-language": "extend a trained model with a new language",
    "doctor": "check the installation and the hardware",
}


def module_of(command: str) -> ModuleType:
    return import_module(f"fairseq_mnmt.cli.{command.replace('-', '_')}")


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="mnmt",
        description="Many-to-many translation. Train with `fairseq-train --task mnmt`.",
    )
    parser.add_argument("--version", action="version", version=version("fairseq_mnmt"))
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if argv and argv[0] == name:  # Only the chosen command pays for its imports.
            module = module_of(name)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(message)s", stream=sys.stderr)
    logging.getLogger("fairseq_mnmt").setLevel(logging.INFO)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand and return the exit status."""
    _log_to_stderr()
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        args.run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would complain again on its last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except MnmtError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"error: {place}{error.strerror or error}", file=sys.stderr)
        return 1
    return 0
