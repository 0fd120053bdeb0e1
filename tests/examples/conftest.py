"""Runs a recipe's script with commands on PATH that hand their arguments to the test.

The test then runs each for real, without the seconds that a fresh process spends on imports, or
only notes it.
"""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import fairseq_jobs
import pytest

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.store import Store

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
_STAND_IN = """\
#!/usr/bin/env bash
(IFS=$'\\t'; echo "$PWD$IFS${{0##*/}}$IFS$*") >&{requests}
read -r status <&{replies}
exit "$status"
"""


@dataclass
class Command:
    folder: Path
    name: str
    args: list[str]

    def __getitem__(self, flag):
        """The value that counts, or None."""
        return (self.values(flag) or [None])[-1]

    def values(self, flag):
        return [self.args[index + 1] for index, arg in enumerate(self.args) if arg == flag]

    def run(self):
        if self.name == "mnmt":
            return main(self.args)
        done = fairseq_jobs.Job("train", *self.args, "--precision", "float32").wait()
        assert done.returncode == 0, done.stderr[-2000:]
        return 0


@dataclass
class Outcome:
    status: int
    output: str
    commands: list[Command]

    def of(self, *start):
        """The commands that start with these words."""
        return [c for c in self.commands if (c.name, *c.args)[: len(start)] == start]


def _run_script(script, *args, handle=lambda command: 0):
    """`handle` gives each command's exit status."""
    (requests, their_requests), (their_replies, replies) = os.pipe(), os.pipe()
    commands = []
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        for name in ("mnmt", "fairseq-train", "mtdata", "curl"):
            path = Path(folder, name)
            path.write_text(_STAND_IN.format(requests=their_requests, replies=their_replies))
            path.chmod(0o755)
        process = subprocess.Popen(
            [EXAMPLES / script, *map(str, args)],
            env=os.environ | {"PATH": folder + os.pathsep + os.environ["PATH"]},
            pass_fds=(their_requests, their_replies),
            stdout=output,
            stderr=output,
        )
        os.close(their_requests)
        os.close(their_replies)
        with process, os.fdopen(requests) as lines, os.fdopen(replies, "w", 1) as statuses:
            for line in lines:
                cwd, name, *words = line.removesuffix("\n").split("\t")
                commands.append(Command(Path(cwd), name, words))
                print(handle(commands[-1]), file=statuses)
        output.seek(0)
        return Outcome(process.returncode, output.read(), commands)


@pytest.fixture(scope="session")
def run_script():
    return _run_script


@pytest.fixture(scope="session")
def training_only():
    """`training_only(run, *names)` runs all else for real, and evaluates what was trained."""

    def handle(run, names, command):
        if command.name == "fairseq-train":
            return command.run() if command["--save-dir"] in [str(run / n) for n in names] else 0
        if command.args[0] == "evaluate":
            if Path(command["--destdir"]).parent != run:
                return 0
            models = command.args[1 : command.args.index("--testpref")]
            untrained = [each for each in models if not Path(each.rpartition("=")[2]).exists()]
            command.args = [each for each in command.args if each not in untrained]
        return command.run()

    return lambda run, *names: partial(handle, run, names)


@pytest.fixture(scope="session")
def generate():
    """`generate(size, *languages)` gives new lines for each. A line ends with its language."""
    numbers = count()

    def sides(size, *languages):
        rows = [next(numbers) for _ in range(size)]
        return {
            code: [f"{'The' if code == 'en' else 'Text'} {row} {code}." for row in rows]
            for code in languages
        }

    return sides


@pytest.fixture(scope="session")
def training_lines():
    """Counts each pair's lines in a data folder, and checks that they are in their language."""

    def lines(folder):
        store, counts = Store(folder), {}
        for table in store.tables:
            for code, column in table.columns.items():
                texts = [store.vocabulary.of(code).decode(ids) for ids in column]
                assert all(text.endswith(f" {code}.") for text in texts), texts
                if table.split == "train":
                    counts["-".join(table.columns)] = len(texts)
        return counts

    return lines
