"""`mnmt serve` in a process of its own."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

# The command, with a translator that tells of its calls, and that some words make fail or wait.
RIGGED = """
import json, logging, pathlib, sys, time
from fairseq_mnmt import Translator
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.serving import batching

folder, nbest = pathlib.Path(sys.argv[1]), Translator.nbest

def tell(event, lines):
    with open(folder / "events", "a") as file:
        file.write(json.dumps([event, lines]) + "\\n")

def rigged(self, lines, *args, **options):
    tell("began", lines)
    logging.getLogger("fairseq_mnmt.any").warning(lines)
    if "poison" in lines:
        raise ValueError(lines)
    for _ in range(30_000 if "wait" in lines else 0):
        if (folder / "go").exists():
            break
        time.sleep(0.01)
    try:
        found = nbest(self, lines, *args, **options)
    except BaseException:
        tell("stopped", lines)
        raise
    tell("finished", lines)
    return found

Translator.nbest = rigged
batching._LINES_AT_ONCE = 10**6  # Or a request could stop between two calls, untold.
sys.exit(main(sys.argv[2:]))
"""


@contextmanager
def serving(model, *flags, program=None):
    program = program or [Path(sys.executable).with_name("mnmt")]
    command = [*program, "serve", model, "--port", 0, *flags]
    with subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True) as process:
        try:
            process.address = re.search(r"http://\S+", process.stderr.readline())[0]
            yield process
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@contextmanager
def serving_rigged(model, folder, *flags):
    """`events(kind)` gives the lines of each such call, and `go()` ends all waiting."""

    def events(kind):
        told = (folder / "events").read_text().split("\n")[:-1]
        return [lines for event, lines in map(json.loads, told) if event == kind]

    (folder / "events").touch()
    with serving(model, *flags, program=[sys.executable, "-c", RIGGED, folder]) as server:
        server.events, server.go = events, (folder / "go").touch
        try:
            yield server
        finally:
            server.kill()


def until(condition):
    for _ in range(12_000):
        if found := condition():
            return found
        time.sleep(0.01)
    pytest.fail("It never happened.")
