"""fairseq's commands as real processes, without the seconds that importing fairseq takes.

Each is a fork of a server that has imported the libraries, but has not registered the plugin.
"""

import atexit
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from subprocess import CompletedProcess
from unittest.mock import patch

TIMEOUT = 300  # seconds; only a hang takes this long

_HELPERS = Path(__file__).parent
_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["fairseq_server"])


class Job:
    """`fairseq-COMMAND ARGS`, running. `before` is called in the new process, so it must pickle."""

    def __init__(self, command, *args, stdin="", env=None, before=None):
        self.args = [f"fairseq-{command}", *map(str, args)]
        self._scratch = tempfile.TemporaryDirectory(prefix="fairseq-job-")
        self._streams = [Path(self._scratch.name, name) for name in ("stdin", "stdout", "stderr")]
        for stream, text in zip(self._streams, (stdin, "", ""), strict=True):
            stream.write_text(text, encoding="utf-8")
        environment = {**os.environ, **(env or {})}
        self._process = _SERVER.Process(
            target=_main, args=(command, self.args, self._streams, environment, before), daemon=True
        )
        # Python 3.11 does not pass sys.path on to the server, which starts with the first job.
        with patch.dict(
            os.environ, PYTHONPATH=os.pathsep.join([str(_HELPERS), str(_HELPERS.parents[1])])
        ):
            self._process.start()

    def send(self, signal):
        os.kill(self._process.pid, signal)

    def wait_for(self, text):
        """Return once the job has printed `text`."""
        deadline = time.monotonic() + TIMEOUT
        while self._process.is_alive() and time.monotonic() < deadline:
            if text in self._read(1) + self._read(2):
                return
            time.sleep(0.02)
        assert text in self._read(1) + self._read(2), self._read(2)[-2000:]

    def wait(self):
        self._process.join(TIMEOUT)
        if self._process.is_alive():
            self._process.kill()
            raise TimeoutError(f"{' '.join(self.args)} hangs:\n{self._read(1)[-2000:]}")
        with self._scratch:
            return CompletedProcess(self.args, self._process.exitcode, self._read(1), self._read(2))

    def _read(self, descriptor):
        return self._streams[descriptor].read_text(encoding="utf-8", errors="replace")


def run(command, data, *flags, **options):
    """Run `fairseq-COMMAND DATA --user-dir fairseq_mnmt --task mnmt FLAGS` to its end."""
    return start(command, data, *flags, **options).wait()


def start(command, data, *flags, **options):
    """Training is plain, and the same on any data, unless the flags have a preset of their own."""
    if command == "train" and not {"--preset", "--config"} & set(flags):
        flags = (*flags, "--preset", "paper")
    return Job(command, data, "--user-dir", "fairseq_mnmt", "--task", "mnmt", *flags, **options)


def refusal(result):
    """The one line with which a command refused its input."""
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stdout + result.stderr, result.stderr
    (line,) = re.findall(r"^(?:\[rank\d+\]: )?(error: .*)", result.stderr, re.MULTILINE)
    return line


def logged(output, tag):
    """The entries under a tag, such as train_inner, of a run with `--log-format json`."""
    return [json.loads(entry) for entry in re.findall(rf"\| {tag} \| (.*)", output)]


def _main(command, args, streams, environment, before):
    for descriptor, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_WRONLY if descriptor else os.O_RDONLY), descriptor)
    sys.stdin = open(0, encoding="utf-8")  # noqa: SIM115
    sys.argv = args
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.current_process().daemon = False  # The command may start workers of its own.
    import_module("torch").set_num_threads(1)
    if before:
        before()
    try:
        import_module(f"fairseq_cli.{command}").cli_main()
    except Exception:  # As Python ends a program, which multiprocessing does not.
        sys.excepthook(*sys.exc_info())
        sys.exit(1)
    finally:
        atexit._run_exitfuncs()
