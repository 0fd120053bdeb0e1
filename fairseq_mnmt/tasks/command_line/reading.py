"""From the words that were typed to checked flags."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.tasks.command_line import config_file, effects
from fairseq_mnmt.tasks.command_line.catalogue import Catalogue, KnownFlag
from fairseq_mnmt.tasks.command_line.help_page import format_help
from fairseq_mnmt.tasks.command_line.implied_task import implies_task
from fairseq_mnmt.tasks.command_line.words import settle_switches, typed_in
from fairseq_mnmt.tasks.generating import flags as generating_flags
from fairseq_mnmt.tasks.patches import tracebacks
from fairseq_mnmt.tasks.training import flags as training_flags
from fairseq_mnmt.tasks.training import idle, limits

# A flag that tells a command from those after it.
_MARKS = {"max_update": "train", "buffer_size": "interactive", "beam": "generate"}
_HELP = {"-h", "--help"}
_CONFIG_HELP = "read flags from this YAML file; the command line wins over it"


def rewrite(parser: ArgumentParser, words: list[str]) -> list[str]:
    """The words that fairseq is to parse. Those for another task are left as they are."""
    tracebacks.COMMAND.forget()
    typed, command = typed_in(words), _command_of(parser)
    has_config = command == "train" and "--config" in typed
    if "--task" not in typed and "fairseq_mnmt" in (typed.get("--user-dir") or ""):
        _check_values({"--arch": typed.get("--arch", typed.get("-a"))}, Catalogue(parser, typed))
        words = ["--task=mnmt", *words] if typed.keys() & _HELP else words
    if "--task" not in typed_in(words) and implies_task(parser, words, command):
        words = ["--task=mnmt", *words]
    if not _is_ours(parser, words):
        return words

    if command == "train" and "--config" not in parser._option_string_actions:
        parser.add_argument("--config", metavar="FILE", help=_CONFIG_HELP)
    flags = Catalogue(parser, typed)
    parser.error = partial(_refuse, flags)  # type: ignore[method-assign]
    if sum(word.partition("=")[0] == "--config" for word in words) > 1:
        raise MnmtError("Give only one --config.")
    if has_config and typed["--config"] is not None:
        lines = config_file.read_config(Path(typed["--config"]))
        words, tracebacks.COMMAND.places = config_file.expand(lines, words, flags)
    if command == "train" and (preset := typed_in(words).get("--preset")):
        words, places = config_file.expand(config_file.read_preset(preset, words), words, flags)
        tracebacks.COMMAND.places |= places
    words = settle_switches(words, flags)
    _check_values(typed_in(words), flags)
    if typed.keys() & _HELP:
        words = [word for word in words if word not in _HELP]
        if command == "train":
            parser.set_defaults(**training_flags.standing_defaults(_general_flags(parser, words)))
        print(format_help(parser, flags, vars(_general_flags(parser, words)), command), end="")
        sys.exit(0)
    return words


def read(parser: ArgumentParser, words: list[str], parse: Callable[[], Namespace]) -> None:
    """Give the parser our defaults, have fairseq parse the words, and check its answer."""
    typed, command = typed_in(words), _command_of(parser)
    flags = Catalogue(parser, typed) if _is_ours(parser, words) else None  # Parsing adds to it.
    for rules in (training_flags, generating_flags):
        parser.set_defaults(**rules.defaults(_general_flags(parser, words)))
    args = parse()
    generating_flags.check(args)
    training_flags.check(args)
    if flags is not None:
        given = {flags[option].name: flags[option] for option in typed if option in flags}
        effects.ignore(args, given.values(), command)
        if command == "train":
            limits.try_optimization(args)
            idle.report(args, given, parser)
        output = {"train": "tensorboard_logdir", "generate": "results_path"}.get(command, "")
        tracebacks.COMMAND.output = getattr(args, output, None)


def _is_ours(parser: ArgumentParser, words: list[str]) -> bool:
    return typed_in(words).get("--task", parser.get_default("task")) == "mnmt"


def _command_of(parser: ArgumentParser) -> str:
    names = {action.dest for action in parser._actions}
    return next((command for mark, command in _MARKS.items() if mark in names), "validate")


def _general_flags(parser: ArgumentParser, words: list[str]) -> Namespace:
    return parser.parse_known_args(words)[0]


def _check_values(typed: Mapping[str, str | None], flags: Mapping[str, KnownFlag]) -> None:
    for option, text in typed.items():
        if option in flags and flags[option].action.nargs is None and text is not None:
            flags[option].check(text)


def _refuse(flags: Catalogue, message: str) -> NoReturn:
    """In place of argparse's own error, which comes after 150 lines of usage."""
    problem, _, details = message.partition(": ")
    if problem == "unrecognized arguments":
        for option in typed_in(details.split()):
            raise MnmtError(flags.why_unknown(option))
    if (problem, details) == ("the following arguments are required", "data"):
        raise MnmtError("Name the data folder, which `mnmt prepare` makes.")
    if details.endswith("'???'") and (option := problem.removeprefix("argument ")) in flags:
        raise MnmtError(f"{flags[option].parts[0]} needs {option}.")  # hydra's mark for no default
    raise MnmtError(f"{message}.")
