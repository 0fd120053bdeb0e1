"""Prints docs/flags.md, from the flags' own definitions."""

import re
import textwrap
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from fairseq_mnmt.cli.main import COMMANDS, command_of
from fairseq_mnmt.flags import add_flags, flags_of, help_of, spell
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.config import CrossEntropyConfig, MuonConfig, TrapezoidConfig, task_config

Row = tuple[str, str]  # a flag and its help

_INTRODUCTION = """\
# Flags

`python scripts/flags_page.py > docs/flags.md` writes this page. Defaults are in brackets, but
training [chooses its own](training.md#what-is-chosen) for many. Its `--help` also lists those of
fairseq's flags that work here.
"""
_WIDTH, _INDENT = 100, 28


def dataclass_rows(config: Any) -> list[Row]:
    return [(spell(x.name), help_of(x)) for x in flags_of(config) if x.name != "data"]


def command_rows(command: str) -> Iterator[Row]:
    add_flags(parser := ArgumentParser(add_help=False), command_of(command)[1])
    for action in parser._actions:
        value = " ".join(action.metavar) if isinstance(action.metavar, tuple) else action.metavar
        yield f"{', '.join(action.option_strings)} {value or ''}".strip(), str(action.help) % ()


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


def line(name: str, text: str) -> str:
    text, start = re.sub(r"\(default: (.*)\)$", r"[\1]", text), f"{name}  ".ljust(_INDENT)
    return textwrap.TextWrapper(_WIDTH, start, " " * _INDENT, break_on_hyphens=False).fill(text)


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
        lines += ["```text", *own, "```\n"] if own else []
        lines += [f"As in `{first}`: {', '.join(names)}.\n" for first, names in shared.items()]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
