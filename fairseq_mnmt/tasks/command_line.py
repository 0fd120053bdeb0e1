"""From the words of a `fairseq-*` command to checked flags. Other tasks' words stay as they are."""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from fairseq.models import ARCH_MODEL_REGISTRY

from fairseq_mnmt.checkpoints.checkpoint import CRITERION, seems_ours
from fairseq_mnmt.corpus.yaml_nodes import TRUTH
from fairseq_mnmt.data.store import IDS, MANIFEST
from fairseq_mnmt.decoding.dictionary_model import is_dictionary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flags_of, help_of, spell
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks import auto_preset, flag_checks
from fairseq_mnmt.tasks.catalogue import NO_DATA, Catalogue, Component, typed_in
from fairseq_mnmt.tasks.config_file import OF_ALL_MODELS, expand
from fairseq_mnmt.tasks.generate_commands import SCORERS
from fairseq_mnmt.tasks.tracebacks import COMMAND

# A flag that tells a command from those after it.
_MARKS = {"--max-update": "train", "--buffer-size": "interactive", "--beam": "generate"}
_MARKS |= {"--path": "validate"}
_HELP = {"-h", "--help"}
_NOTE = "Of fairseq's other flags, each is refused by name, or the log says that it is ignored."


def parse_args_and_arch(
    original: Callable[..., Any],
    parser: ArgumentParser,
    input_args: list[str] | None = None,
    parse_known: bool = False,
    suppress_defaults: bool = False,
    modify_parser: Callable[[ArgumentParser], None] | None = None,
) -> Any:
    # fairseq-validate reads its words twice more, the last time by calling back here.
    if suppress_defaults or vars(parser).pop("is_reread", False):
        vars(parser)["is_reread"] = suppress_defaults
        return original(parser, input_args, parse_known, suppress_defaults, modify_parser)
    COMMAND.places, COMMAND.output, COMMAND.choices = {}, None, []
    words = list(sys.argv[1:] if input_args is None else input_args)
    typed = typed_in(words)
    command = next((x for mark, x in _MARKS.items() if mark in parser._option_string_actions), "")
    if command and "--task" not in typed and _implies_task(parser, words, command):
        words = ["--task=mnmt", *words]
    if (task := typed_in(words).get("--task", parser.get_default("task"))) != "mnmt":
        for option, ours in {"--arch": SCHEMES, "-a": SCHEMES, "--scoring": SCORERS}.items():
            if (name := typed.get(option)) in ours:  # It would fail on something unrelated.
                raise MnmtError(f"{option} {name} works only with --task mnmt, not --task {task}.")
        return original(parser, words, parse_known, False, modify_parser)
    if not command:
        raise MnmtError("This command has no use for --task mnmt. `mnmt prepare` makes its data.")

    flags = Catalogue(parser, typed)
    parser.error = partial(_refuse, flags)  # type: ignore[method-assign]
    if command == "train":
        words = expand(words, flags)
    words = _checked(given_words := words, flags)
    if input_args is None:  # A requeued job is known by these, so a --config file is part of them.
        sys.argv[1:] = words
    general = parser.parse_known_args([word for word in words if word not in _HELP])[0]
    if typed.keys() & _HELP:
        ours = flag_checks.training_defaults(general) if command == "train" else {}
        chosen = vars(general) | {x: ours[x] for x in ours if spell(x) not in typed_in(words)}
        print(_help_page(parser, flags, chosen, command), end="")
        sys.exit(0)
    flag_checks.refuse_unsupported(general, parser, command)
    if command == "train" and general.arch in (None, *SCHEMES):  # Any other is refused below.
        # These stay out of `sys.argv`, since a requeued job computes other words.
        words = _checked(auto_preset.expand(given_words, flags, general), flags)
        general = parser.parse_known_args(words)[0]
    parser.set_defaults(**flag_checks.defaults(general, command))
    parsed = original(parser, words, parse_known, False, modify_parser)
    args = parsed[0] if parse_known else parsed
    given = {flags[option].name: flags[option] for option in typed_in(words) if option in flags}
    flag_checks.check(args, given, parser, command)
    COMMAND.output = getattr(args, "results_path", None) or args.tensorboard_logdir
    return parsed


def _implies_task(parser: ArgumentParser, words: list[str], command: str) -> bool:
    """A command does if it names something that only our task can use."""
    typed = typed_in(words)
    arch, path = typed.get("--arch", typed.get("-a")), typed.get("--path") or ""
    # With the plugin named, what no task could run gets our error, which names the slip.
    names_plugin = "fairseq_mnmt" in (typed.get("--user-dir") or "")
    if names_plugin and typed.keys() & _HELP:
        return True
    if command == "train":
        is_slip = names_plugin and arch not in ARCH_MODEL_REGISTRY
        if is_slip or arch in SCHEMES or typed.keys() & {"--config", "--preset"}:
            return True
    elif _is_our_model(path, if_missing=names_plugin):
        return True
    options = parser._option_string_actions
    return any(  # Unlike pathlib's, this `isfile` takes a word that is too long to be a path.
        all(os.path.isfile(Path(word, name)) for name in (MANIFEST, IDS))  # noqa: PTH113
        for before, word in zip(["", *words], words, strict=False)
        if before not in options or options[before].nargs == 0
    )


def _is_our_model(paths: str, if_missing: bool) -> bool:
    """fairseq's own models are files. An export and a --save-dir are folders."""
    first = paths if os.path.lexists(paths) else paths.split(os.pathsep)[0]
    with suppress(OSError):
        if first:
            return Path(first).is_dir() or is_dictionary(Path(first)) or seems_ours(Path(first))
    return if_missing


def _checked(words: list[str], flags: Catalogue) -> list[str]:
    """Check values. Turn `--cpu=true` into `--cpu`, and let `--cpu=false` take one back."""
    settled: list[str] = []
    for word in words:
        option, is_joined, value = word.partition("=")
        if is_joined and option in flags and flags[option].is_switch:
            flags[option].check(value)
            settled = [x for x in settled if x not in flags[option].action.option_strings]
            settled += [option] * TRUTH[value.lower()]
        else:
            settled.append(word)
    for option, text in typed_in(settled).items():
        if option in flags and flags[option].action.nargs is None and text is not None:
            flags[option].check(text)
    return settled


def _refuse(flags: Catalogue, message: str) -> NoReturn:
    """In place of argparse's own error, which comes after 150 lines of usage."""
    problem, _, details = message.partition(": ")
    if problem == "unrecognized arguments":
        for option in typed_in(details.split()):
            raise MnmtError(flags.why_unknown(option))
    if (problem, details) == ("the following arguments are required", "data"):
        raise MnmtError(NO_DATA)
    if details.endswith("'???'") and (option := problem.removeprefix("argument ")) in flags:
        raise MnmtError(f"{flags[option].components[0]} needs {option}.")  # hydra's "no default"
    raise MnmtError(f"{message}.")


def _help_page(
    parser: ArgumentParser, flags: Catalogue, chosen: Mapping[str, Any], command: str
) -> str:
    """fairseq's flags that work in this command, and then those of the chosen components."""
    usage = "%(prog)s DATA --user-dir fairseq_mnmt [FLAG ...]"
    page = ArgumentParser(parser.prog, usage, epilog=_NOTE, add_help=False)
    groups: list[Any] = [(x.title, x._group_actions, None) for x in parser._action_groups]
    archs = [chosen["arch"]] if chosen.get("arch") in SCHEMES else list(SCHEMES)
    kinds = ("criterion", "optimizer", "lr_scheduler", "scoring")
    for each in [
        Component("task", "mnmt"),
        *(Component("arch", arch) for arch in archs if command == "train"),
        *(Component(x, chosen[x]) for x in kinds if chosen.get(x) not in (None, "bleu")),
    ]:
        actions = [x for x in each.actions() if x.dest != "lr"]  # Some repeat the general flag.
        if each == ("arch", archs[0]):
            groups.append(("--arch", [x for x in actions if x.dest in OF_ALL_MODELS], each.config))
        groups.append((str(each), [x for x in actions if x.dest not in OF_ALL_MODELS], each.config))
    for title, actions, config in groups:
        texts = {x.name: help_of(x).replace("%", "%%") for x in flags_of(config)} if config else {}
        group = page.add_argument_group(title)
        for action in map(copy, actions):
            if ours := {"arch": list(SCHEMES), "criterion": [CRITERION]}.get(action.dest):
                action.choices, action.metavar = ours, None
            action.help = texts.get(action.dest, action.help)
            if not flags[(action.option_strings or ["--data"])[0]].why_ignored(command):
                group._group_actions.append(action)
    return page.format_help()
