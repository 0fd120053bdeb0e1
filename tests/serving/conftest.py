import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from made_once import made_once

from fairseq_mnmt.cli.main import main


@pytest.fixture(scope="session")
def export(trained, tmp_path_factory):
    def make(folder):
        assert main(["export", str(trained("mnmt_attn")), "--destdir", str(folder / "x")]) == 0

    return made_once(tmp_path_factory, "served_export", make) / "x"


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


@pytest.fixture(scope="module")
def address(export):
    with serving(export) as process:
        yield process.address


@pytest.fixture(scope="module")
def serve(export):
    """`serve(*flags)` is a server's process, with its `address`."""
    with ExitStack() as stack:
        yield lambda *flags, **how: stack.enter_context(serving(export, *flags, **how))


@pytest.fixture(scope="module")
def german(demo_corpus):
    return (demo_corpus / "test.de").read_text().splitlines()
