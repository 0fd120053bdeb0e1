"""Prints docs/flags.md, from the flags' own definitions."""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from fairseq_mnmt.cli.main import COMMANDS, command_of, module_of
from fairseq_mnmt.flags import add_flags, spell
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.config import CrossEntropyConfig, MuonConfig, TrapezoidConfig, task_config

Row = tuple[str, Any, str]  # a flag, its default and its help

_INTRODUCTION = """\
# Flags

`python scripts/flags_page.py > docs/flags.md` writes this page. fairseq's own flags work as well;
[Training](training.md) gives the defaults that differ here.
"""


def dataclass_rows(config: Any) -> list[Row]:
    return [
        (spell(field.name), field.default, field.metadata["help"])
        for field in fields(config)
        if "help" in field.metadata and field.name != "data"  # That one is no flag.
    ]


def command_rows(command: str) -> Iterator[Row]:
    parser = argparse.ArgumentParser(add_help=False)
    if hasattr(module_of(command), "add_arguments"):
        module_of(command).add_arguments(parser)
    else:
        add_flags(parser, command_of(command)[1])
    for action in parser._actions:
        value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
        value = " ".join(value) if isinstance(value, tuple) else value
        name = f"{', '.join(action.option_strings)} {value}".strip()
        text = (action.help or "").replace(" (default: %(default)s)", "") % vars(action)
        yield name, action.default, text


def sections() -> Iterator[tuple[str, list[Row]]]:
    yield "--task mnmt", dataclass_rows(task_config())
    yield "--arch mnmt_*", (common := dataclass_rows(ModelOptions))
    for arch, scheme in SCHEMES.items():
        if arch != "mnmt_shared":  # It is another name of mnmt_prepend.
            yield f"--arch {arch}", [r for r in dataclass_rows(scheme.Options) if r not in common]
    yield "--criterion mnmt_cross_entropy", dataclass_rows(CrossEntropyConfig)
    yield "--optimizer mnmt_muon", dataclass_rows(MuonConfig)
    yield "--lr-scheduler mnmt_trapezoid", dataclass_rows(TrapezoidConfig)
    for command in COMMANDS:
        yield f"mnmt {command}", list(command_rows(command))


def line(name: str, default: Any, text: str) -> str:
    if not (default is False or default in (None, "", [], argparse.SUPPRESS) or "(default" in text):
        text += f" (default: {default})"
    cells = [cell.replace("|", r"\|") for cell in (f"`{name}`", text)]
    return f"| {' | '.join(cells)} |"


def page() -> str:
    """A flag that several commands share is explained under the first."""
    lines, first_under = [_INTRODUCTION], dict[str, str]()
    for title, rows in sections():
        own, shared = [], defaultdict(list)
        for row in rows:
            if (first := first_under.setdefault(line(*row), title)) == title:
                own.append(line(*row))
            else:
                shared[first].append(f"`{row[0].split()[0].rstrip(',')}`")
        lines += [f"## `{title}`\n"] if rows else []
        lines += ["| Flag | Meaning |", "|---|---|", *own, ""] if own else []
        lines += [f"As in `{first}`: {', '.join(names)}.\n" for first, names in shared.items()]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
