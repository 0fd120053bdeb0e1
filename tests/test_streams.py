"""`mnmt` with standard streams that are closed, full or unread."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

DATA = Path(__file__).parent / "fixtures" / "v1" / "data"
MNMT = "from fairseq_mnmt.cli.main import main; exit(main())"
# As `mnmt translate` reads, but without its wait for torch.
READER = """
from fairseq_mnmt.cli import info, main
from fairseq_mnmt.decoding.documents.lines import STANDARD_INPUT, for_each_chunk_of
def run_info(options: info.InfoOptions):
    for_each_chunk_of([STANDARD_INPUT], None, print)
info.run_info = run_info
exit(main.main())
"""
needs_dev_full = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


def run(redirection, *arguments, code=MNMT, stdout=subprocess.PIPE, unbuffered=""):
    command = ["sh", "-c", f'exec "$@" {redirection}', "sh", sys.executable, "-c", code, *arguments]
    env = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=env)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(("arguments", "unbuffered"), [(["--help"], ""), (["info", DATA], "1")])
@pytest.mark.parametrize(
    ("redirection", "cause"),
    [
        (">&-", "Bad file descriptor"),
        pytest.param(">/dev/full", "No space left on device", marks=needs_dev_full),
    ],
)
def test_output_that_cannot_be_written_is_one_line(redirection, cause, arguments, unbuffered):
    expected = f"error: Cannot write to standard output: {cause}.\n"
    assert run(redirection, *arguments, unbuffered=unbuffered) == (1, "", expected)


def test_a_reader_that_has_left_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as pipe:
        assert run("", "--version", stdout=pipe) == (141, None, "")


@pytest.mark.parametrize("redirection", ["2>&-", pytest.param("2>/dev/full", marks=needs_dev_full)])
def test_a_lost_log_changes_neither_status_nor_output(redirection):
    assert run(redirection, "no-such-command") == (2, "", "")


def test_closed_input_matters_only_to_a_command_that_reads_it():
    assert run("<&-", "--version")[0] == 0
    expected = "error: Cannot read standard input: it is closed.\n"
    assert run("<&-", "info", DATA, code=READER) == (1, "", expected)
