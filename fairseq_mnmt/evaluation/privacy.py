"""A report is passed on, so it says nothing of where its author keeps things."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.evaluation.results import Results

_STARTS = r"(?<![^\s=:,'\"(])"
_ANY_FOLDER = r"/(?:[^\s/]+/)+"  # as in a model's training flags


def without_paths(results: Results, options: EvaluateOptions) -> Results:
    """An absolute path keeps only as much of its end as tells it from the others."""
    named = (each for _, path in options.models for each in {path, *path.split(os.pathsep)})
    others = options.monopref, options.spm, options.encoder, options.comet_model
    short: dict[str, str] = {}
    for paths in (others, named, (path for _, path in options.testpref)):
        short |= _short_folders(Path(each) for each in paths if each)
    folders = [*map(re.escape, sorted(short, key=len, reverse=True)), _ANY_FOLDER]
    pattern = re.compile(f"{_STARTS}(?:{'|'.join(folders)})")

    def clean(value: Any) -> Any:
        if isinstance(value, str):
            return pattern.sub(lambda x: short.get(x[0], ""), value) if "/" in value else value
        if isinstance(value, dict):
            return {clean(key): clean(each) for key, each in value.items()}
        return list(map(clean, value)) if isinstance(value, list | tuple) else value

    return msgspec.convert(clean(msgspec.to_builtins(results)), Results)


def _short_folders(paths: Iterable[Path]) -> dict[str, str]:
    """Each absolute folder and its stand-in, with their final slashes."""
    folders = {path.parent for path in paths if path.is_absolute() and path.parent.name}
    short = {}
    for folder in folders:
        parts, others = folder.parts[1:], [each.parts for each in folders - {folder}]
        sizes = range(1, len(parts)) if others else ()
        size = next((n for n in sizes if all(x[-n:] != parts[-n:] for x in others)), len(parts))
        short[f"{folder}/"] = "".join(f"{part}/" for part in parts[-size:]) if others else ""
    return short
