"""The side of `train` that knows fairseq's flags: from keywords to a command, and to its result."""

import json
import re
import sys
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Any

from fairseq_mnmt import flags
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.errors import MnmtError, WrongTypeError
from fairseq_mnmt.tasks.catalogue import PATHS, Catalogue, KnownFlag, typed_in
from fairseq_mnmt.tasks.config_file import settings_path, words_of
from fairseq_mnmt.tasks.tracebacks import explain

_CHECKS: dict[Any, Any] = {bool: flags.as_switch, int: flags.as_integer, float: flags.as_number}
_CHECKS[Path] = flags.as_path
# To fairseq, paths are text, and the last two are lists with a value for each epoch.
_TYPES = dict.fromkeys(PATHS, Path) | {"lr": float, "update_freq": int}


def parameters() -> list[Parameter]:
    """A keyword for each flag that works in training."""
    known = {x.name: x for x in Catalogue.of_training({}).values() if not x.why_ignored("train")}
    return [
        Parameter("data", Parameter.POSITIONAL_OR_KEYWORD, default=None),
        *(
            Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=_type_of(known[name]))
            for name in sorted(known.keys() - {"data", "help", "task", "user_dir", "no_save"})
        ),
    ]


def main(fairseq_train: Callable[..., None]) -> None:
    """The one argument names a JSON file, whose keywords are replaced by a report."""
    path = Path(sys.argv[1])
    try:
        keywords = json.loads(path.read_text())["keywords"]
        known = Catalogue.of_training({flags.spell(name): x for name, x in keywords.items()})
        # Sorted, so that a call resumes its run in any order of keywords.
        texts = {x: _as_typed(x, keywords[x], known.get(flags.spell(x))) for x in sorted(keywords)}
        sys.argv[1:] = words_of({"user_dir": "fairseq_mnmt", "task": "mnmt"} | texts)
        fairseq_train(_check_run_is_saved)
        report: dict[str, Any] = {"result": _result()}
    except (MnmtError, OSError) as error:
        if explain(error) is None:
            raise
        report = {"error": explain(error), "is_of_type": isinstance(error, WrongTypeError)}
    path.write_text(json.dumps(report))


def _type_of(flag: KnownFlag) -> Any:
    kind = bool if flag.is_switch else _TYPES.get(flag.name, flag.action.type)
    return kind if isinstance(kind, type) else Parameter.empty


def _as_typed(name: str, value: Any, flag: KnownFlag | None) -> str:
    if flag and (check := _CHECKS.get(_type_of(flag))):
        return str(check(name, value))
    if isinstance(value, dict) and name == "sampling_weights":
        value = list(flags.as_weights(name, value))
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    if (flag and isinstance(value, bool)) or re.search("[\0\ud800-\udfff]", text):
        raise flags.wrong(name, "text, a number or a list", value)
    return text


def _check_run_is_saved(_: Any) -> None:
    """By now `sys.argv` has the flags of a --config file too."""
    if "--no-save" in sys.argv:
        raise MnmtError("train() reads its result from the last checkpoint. Leave out --no-save.")


def _result() -> dict[str, Any]:
    typed = typed_in(sys.argv[1:])
    folder = Path(typed.get("--save-dir") or "checkpoints").absolute()
    suffix = typed.get("--checkpoint-suffix") or ""
    last, best = (folder / f"checkpoint_{name}{suffix}.pt" for name in ("last", "best"))
    checkpoint = Checkpoint.load(last)
    return {
        "last": str(last),
        "best": str(best) if best.exists() else None,
        "settings": str(settings_path(folder, suffix)),
        "updates": checkpoint.updates,
        "validations": checkpoint.card.validations,
    }
