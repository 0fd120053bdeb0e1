"""Whether a command line without `--task` means ours."""

import os
from argparse import ArgumentParser
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from fairseq_mnmt.checkpoints.checkpoint import seems_ours
from fairseq_mnmt.data.store import IDS, MANIFEST
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.command_line.words import typed_in


def implies_task(parser: ArgumentParser, words: list[str], command: str) -> bool:
    """It does if it names something that only our task can use."""
    typed, options = typed_in(words), parser._option_string_actions
    # With the plugin named, what no task could run gets our error, which names the slip.
    names_plugin = "fairseq_mnmt" in (typed.get("--user-dir") or "")
    if command == "train":
        arch = typed.get("--arch", typed.get("-a"))
        if arch in SCHEMES or typed.keys() & {"--config", "--preset"}:
            return True
        if names_plugin and arch is None:
            return True
    elif "--path" not in options:  # such as fairseq-preprocess
        return False
    elif _is_our_model(typed.get("--path") or "", if_missing=names_plugin):
        return True
    return any(
        _is_our_data(word)
        for before, word in pairwise(["", *words])
        if before not in options or options[before].nargs == 0
    )


def _is_our_model(paths: str, if_missing: bool) -> bool:
    """fairseq's own models are files. An export and a --save-dir are folders."""
    first = paths if os.path.lexists(paths) else paths.split(os.pathsep)[0]
    with suppress(OSError):
        if first:
            return Path(first).is_dir() or seems_ours(Path(first))
    return if_missing


def _is_our_data(word: str) -> bool:
    # Unlike pathlib's, this takes a word that is too long to be a path.
    return all(os.path.isfile(Path(word, name)) for name in (MANIFEST, IDS))  # noqa: PTH113
