"""YAML as nodes, which know their lines, and leave Norwegian's `no` and `1e-3` as typed."""

import re
from pathlib import Path

import yaml

from fairseq_mnmt.corpus.text import read_text
from fairseq_mnmt.errors import MnmtError

TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MAX_DEPTH = 20  # A corpus list needs six levels.


def compose(text: str, path: Path) -> yaml.Node | None:
    """The root of the text of this file, unless it is empty."""
    try:
        _check_nesting(text, path)
        return yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise MnmtError(f"{path}, line {line}: malformed YAML ({error.problem}).") from None
    except yaml.YAMLError as error:
        raise MnmtError(f"{path}: malformed YAML ({str(error).splitlines()[0]}).") from None


def read_settings(path: Path) -> yaml.Node | None:
    """The root of a file of flags, for which no command has an --encoding."""
    try:  # No value has a tab in it, and PyYAML refuses one even after a colon.
        return compose("".join(read_text(path)).expandtabs(4), path)
    except MnmtError as error:
        message = re.sub(r"(?<=\. )[^.]*--encoding.*", "Save the file as UTF-8.", str(error))
        raise MnmtError(message) from None


def _check_nesting(text: str, path: Path) -> None:
    """PyYAML builds its nodes by recursion."""
    depth = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise MnmtError(f"{path}, line {line}: this is nested more than {_MAX_DEPTH} deep.")
