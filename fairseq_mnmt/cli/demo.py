"""`mnmt demo`: runs the commands that take the built-in corpus to a scored model.

They are this installation's own, whatever is on the PATH, and are shown as a user would type them.
"""

import re
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from fairseq_mnmt.corpus.generated import LANGUAGES, PAIRS, write_corpus
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.progress import progress

_VOCAB_SIZE = 1000  # About one piece for each word of the corpus.
_UPDATES, _POLL_SECONDS = 200, 0.25
_EVALUATIONS = "supervised,zero-shot"  # The others' tables would push the matrix off the screen.
_SAMPLES = {Direction("en", "de"): "supervised", Direction("ru", "tr"): "zero-shot"}

_MARKER = "ABOUT_THIS_DEMO.txt"
_PARTS = ("corpus", "data", "model", "report")
_OWNERS = {"mnmt": "fairseq_mnmt", "fairseq-train": "fairseq"}


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    destdir: Path = flag(
        Path("mnmt-demo"), "where to write; an earlier demo there is replaced", "DIR"
    )


def run_demo(options: DemoOptions) -> None:
    print(
        f"This demo trains one tiny model for {', '.join(LANGUAGES)}. A small grammar generates "
        "its corpus,\nso the scores say nothing about real text.",
        file=sys.stderr,
    )
    _clear(options.destdir)
    corpus, data, save_dir, report = (options.destdir / part for part in _PARTS)
    model = save_dir / "checkpoint_last.pt"
    write_corpus(corpus)
    test = {code: (corpus / f"test.{code}").read_text("utf-8").splitlines() for code in LANGUAGES}

    flags: list[object] = ["--lang-pairs", ",".join(map(str, PAIRS))]
    flags += [word for x in ("train", "valid", "test") for word in (f"--{x}pref", corpus / x)]
    _run("mnmt", "prepare", *flags, "--vocab-size", _VOCAB_SIZE, "--destdir", data)

    flags = ["--user-dir", "fairseq_mnmt", "--task", "mnmt", "--preset", "quick"]
    flags += ["--max-update", _UPDATES, "--log-format", "simple", "--log-interval", 10]
    _train("fairseq-train", data, *flags, "--save-dir", save_dir, log=options.destdir / "train.log")

    flags = ["--testpref", corpus / "test", "--destdir", report, "--evaluations", _EVALUATIONS]
    _run("mnmt", "evaluate", model, *flags)

    samples = []
    for (source, target), kind in _SAMPLES.items():
        flags, text = ["-s", source, "-t", target], "\n".join(test[source][:2])
        outputs = _run("mnmt", "translate", model, *flags, input=text, stdout=subprocess.PIPE)
        for line, output in enumerate(outputs.splitlines()):
            samples += [f"\n{source}-{target}, {kind}", f"  source     {test[source][line]}"]
            samples += [f"  model      {output}", f"  reference  {test[target][line]}"]
    command = _as_typed("mnmt", "translate", model, "-s", "en", "-t", "ru")
    print(*samples, "\nTry next:\n", f"  echo {shlex.quote(test['en'][-1])} | {command}", sep="\n")


def _clear(folder: Path) -> None:
    """Remove what an earlier demo wrote, and nothing else."""
    marker = folder / _MARKER
    folder.mkdir(parents=True, exist_ok=True)
    if not marker.exists() and any(folder.iterdir()):
        raise MnmtError(f"{folder} holds other files than a demo's. Give another --destdir.")
    marker.write_text(f"Each run of `mnmt demo` replaces {', '.join(_PARTS)} and train.log.\n")
    for part in _PARTS:
        if (folder / part).exists():
            shutil.rmtree(folder / part)


def _run(name: str, *arguments: object, **streams: Any) -> str:
    done = subprocess.run(_announce(name, *arguments), encoding="utf-8", **streams)
    _check(name, done.returncode, "Its message is above.")
    return done.stdout


def _train(name: str, *arguments: object, log: Path) -> None:
    """With a progress bar in place of its log."""
    command, done = _announce(name, *arguments), 0
    print(f"The log is in {log}", file=sys.stderr)
    with (
        log.open("wb") as output,
        progress("training", _UPDATES, "updates") as advance,
        subprocess.Popen(command, stdout=output, stderr=output) as process,
    ):
        while process.poll() is None:
            time.sleep(_POLL_SECONDS)
            counts = map(int, re.findall(rb"\bnum_updates[= ](\d+)", log.read_bytes()))
            before, done = done, max(counts, default=0)
            advance(done - before)
    last_line = log.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    _check(name, process.returncode, f"{log} ends: {last_line}")


def _announce(name: str, *arguments: object) -> list[str]:
    """Show a command, and return the words that start it."""
    sys.stdout.flush()
    print(f"\n$ {shlex.join([name, *map(str, arguments)])}", file=sys.stderr, flush=True)
    return [sys.executable, str(_script(name)), *map(str, arguments)]


def _check(name: str, status: int, detail: str) -> None:
    if status != 0:
        raise MnmtError(
            f"{name} failed with status {status}, so run `mnmt doctor` to check the installation. "
            f"{detail}"
        )


def _as_typed(name: str, *arguments: object) -> str:
    """A line to paste into the shell. It has the command's full path if the shell needs that."""
    script, found = _script(name), shutil.which(name)
    on_path = found is not None and Path(found).resolve() == script
    return shlex.join(map(str, [name if on_path else script, *arguments]))


def _script(name: str) -> Path:
    """Where the installer put a command."""
    for distribution in distributions(name=_OWNERS[name]):
        for file in distribution.files or ():
            if file.name == name:
                return Path(file.locate()).resolve()
    raise MnmtError(f"The command {name} is not installed. Run `mnmt doctor`.")
