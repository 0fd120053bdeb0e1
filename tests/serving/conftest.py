from contextlib import ExitStack

import pytest
from made_once import made_once
from servers import serving

from fairseq_mnmt.cli.main import main


@pytest.fixture(scope="session")
def export(trained, tmp_path_factory):
    def make(folder):
        assert main(["export", str(trained("mnmt_attn")), "--destdir", str(folder / "x")]) == 0

    return made_once(tmp_path_factory, "served_export", make) / "x"


@pytest.fixture(scope="module")
def address(export):
    with serving(export) as process:
        yield process.address


@pytest.fixture(scope="module")
def serve(export):
    """`serve(*flags)` is a server's process, with its `address`."""
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(serving(export, *flags))


@pytest.fixture(scope="module")
def german(demo_corpus):
    return (demo_corpus / "test.de").read_text().splitlines()
