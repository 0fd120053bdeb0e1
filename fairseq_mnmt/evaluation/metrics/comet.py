"""COMET (Rei et al. 2020) through its own command, since its package pins old libraries."""

import json
import logging
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Self

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.metrics.base import Lines, Metric, MetricFlags

logger = logging.getLogger(__name__)

_Triple = tuple[str, str, str]  # source, output and reference
_FILE_FLAGS = ("--sources", "--translations", "--references")
_LAST_LINES_SHOWN = 3


class Comet(Metric, name="comet"):
    """Times 100, and the mean over several references. One command scores a whole run."""

    title = "COMET"
    by_default = False

    def __init__(self, command: Sequence[str], model: str) -> None:
        self._command, self._model = command, model
        self._known: dict[_Triple, float] = {}

    @classmethod
    def create(cls, flags: MetricFlags) -> Self:
        try:
            command = shlex.split(flags.comet_command)
        except ValueError as error:
            raise MnmtError(f"--comet-command: {error}.") from None
        if not command or not shutil.which(command[0]):
            raise MnmtError(
                f"COMET's command '{flags.comet_command}' was not found. Run `pip install "
                "unbabel-comet` in an environment of its own, and give "
                "--comet-command THAT/bin/comet-score."
            )
        return cls(command, flags.comet_model)

    def prepare(self, everything: Iterable[Lines]) -> None:
        triples = dict.fromkeys(
            triple
            for lines in everything
            for references in lines.references
            for triple in zip(lines.sources or (), lines.outputs, references, strict=True)
        )
        if triples:
            logger.info(f"COMET: scoring {len(triples):,} distinct lines")
            self._known = dict(zip(triples, self._run(list(triples)), strict=True))

    def sentence(self, source: str, output: str, references: Sequence[str]) -> float:
        return 100 * fmean(self._known[source, output, each] for each in references)

    def signature(self, language: str, references: int | str) -> str:
        return f"nrefs:{references}|model:{self._model}|scale:100"

    def _run(self, triples: Sequence[_Triple]) -> list[float]:
        with TemporaryDirectory() as folder:
            answer = Path(folder, "scores.json")
            command = [*self._command, "--model", self._model, "--to_json", str(answer)]
            for flag, lines in zip(_FILE_FLAGS, zip(*triples, strict=True), strict=True):
                path = Path(folder, flag.strip("-"))
                text = "".join(" ".join(line.splitlines()) + "\n" for line in lines)
                path.write_text(text, encoding="utf-8")
                command += [flag, str(path)]
            done = subprocess.run(
                [*command, "--quiet", "--only_system"],
                capture_output=True,
                text=True,
                errors="replace",
            )
            if done.returncode or not answer.exists():
                said = " ".join(done.stderr.strip().splitlines()[-_LAST_LINES_SHOWN:])
                raise MnmtError(f"{shlex.join(self._command)} gave no scores. It said: {said}")
            (scores,) = json.loads(answer.read_bytes()).values()
        return [each["COMET"] for each in scores]
