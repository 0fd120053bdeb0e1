"""Folders of outputs as plain text: `de-fr.txt`, `de-en-fr.txt` and `de-en-fr.pivot.txt`."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from fairseq_mnmt.corpus.testsets import read_segments
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.layout import output_paths
from fairseq_mnmt.evaluation.plan import Case, Route, route_name
from fairseq_mnmt.evaluation.written import WrittenFiles
from fairseq_mnmt.languages import Direction

_CODE = r"[a-z]{2,3}(?:_\w+)?"
_ROUTE = re.compile(rf"{_CODE}(-{_CODE}){{1,2}}|[\w-]+(:[\w-]+){{1,2}}")
# Test sets may lie among the outputs, under names such as newstest.de-fr.src.de.
_NOT_OUTPUT = {"src", "ref"}


def file_content(lines: Sequence[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


class Outputs(Protocol):
    def output(self, case: Case) -> list[str]: ...

    def pivot(self, case: Case) -> list[str] | None: ...


class ModelOutputs:
    """What a model wrote in this run."""

    def __init__(self, folder: Path, written: WrittenFiles) -> None:
        self._folder = folder
        self._written = written
        self._started = False

    def write(self, route: Route, hops: Sequence[Sequence[str]]) -> None:
        if not self._started:
            self._started = True
            self._written.clear(self._folder)
        for path, lines in zip(output_paths(self._folder, route), hops, strict=True):
            self._written.write(path, file_content(lines))

    def output(self, case: Case) -> list[str]:
        return self._read(case, hop=-1)

    def pivot(self, case: Case) -> list[str] | None:
        return self._read(case, hop=0) if len(case.route) > 2 else None

    def _read(self, case: Case, hop: int) -> list[str]:
        path = output_paths(self._folder, case.route)[hop]
        return path.read_bytes().decode().split("\n")[: case.size]


def _route_in(path: Path) -> Route | None:
    """The first dot-separated part of a file's name that spells a route."""
    parts = path.name.split(".")
    name = next(filter(_ROUTE.fullmatch, parts), None)
    if name is None or not parts[0] or _NOT_OUTPUT.intersection(parts):
        return None
    return tuple(name.split(":" if ":" in name else "-"))


class ForeignOutputs:
    """Another system's files, each with its route somewhere in its name."""

    def __init__(self, folder: Path, encoding: str | None) -> None:
        self._encoding = encoding
        self._sizes: dict[Route, int] = {}
        self._files: dict[tuple[Route, bool], Path] = {}
        for path in sorted(folder.iterdir()):
            route = _route_in(path)
            if route and path.is_file() and (route[0] == route[-1] or path.suffix[1:] != route[0]):
                other = self._files.setdefault((route, "pivot" in path.name.split(".")), path)
                if other != path:
                    raise MnmtError(
                        f"{other} and {path.name} both hold {route_name(route)}. "
                        "Give each system a folder of its own."
                    )
        if not self._files:
            raise MnmtError(
                f"{folder} is neither a model nor a folder of outputs named like de-fr.txt."
            )
        self.languages = sorted({code for route, _ in self._files for code in route})

    def respell(self, spelling: Mapping[str, str]) -> None:
        self._files = {
            (tuple(spelling[code] for code in route), is_pivot): path
            for (route, is_pivot), path in self._files.items()
        }

    def directions(self) -> list[Direction]:
        return [Direction(*route) for route, _ in self._files if len(route) == 2]

    def has(self, route: Route) -> bool:
        return (route, False) in self._files

    def check(self, case: Case) -> None:
        """Refuse bad files for a route's longest case."""
        self._sizes[case.route] = case.size
        self.output(case)
        if self.pivot(case) is None and case.route[0] == case.route[-1]:
            raise MnmtError(
                f"{self._files[case.route, False]} is a round trip, whose language check needs "
                f"the pivot text. Put it in {route_name(case.route)}.pivot.txt."
            )

    def output(self, case: Case) -> list[str]:
        return self._read(self._files[case.route, False], case, case.route[-1])

    def pivot(self, case: Case) -> list[str] | None:
        path = self._files.get((case.route, True))
        return self._read(path, case, case.route[1]) if path else None

    def _read(self, path: Path, case: Case, language: str) -> list[str]:
        lines = read_segments(path, language, "hypothesis", self._encoding)
        whole = len(case.test_set.segments[case.route[0]])
        if not "".join(lines[whole:]).strip():  # A test set's blank last lines are not read either.
            lines = lines[:whole]
        if len(lines) not in (whole, self._sizes[case.route]):
            raise MnmtError(
                f"{path} has {len(lines)} lines, but the test set {case.test_set.name} has "
                f"{whole}. If it covers only the first segments, say how many with --limit."
            )
        return lines[: case.size]


def foreign_outputs(
    folder: Path, suites: Sequence[str], encoding: str | None
) -> dict[str, ForeignOutputs]:
    """A named test set's outputs are in a folder of that name, unless it is the only set."""
    places = {name: folder / name for name in suites if name and (folder / name).is_dir()}
    if not places and len(suites) == 1:
        places[suites[0]] = folder
    elif "" in suites and (not places or any(map(_route_in, folder.iterdir()))):
        places[""] = folder
    if not places:
        raise MnmtError(
            f"{folder} has no folder of outputs for any test set, such as {folder / suites[0]}."
        )
    return {name: ForeignOutputs(place, encoding) for name, place in places.items()}
