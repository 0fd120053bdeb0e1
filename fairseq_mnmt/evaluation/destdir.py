"""A report's folder, which may also hold a user's files, and loses none of them."""

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, count
from pathlib import Path

from fairseq_mnmt.errors import reporting_os_errors
from fairseq_mnmt.evaluation.results import Route, route_name
from fairseq_mnmt.files import replacing_file
from fairseq_mnmt.stored import checksum

logger = logging.getLogger(__name__)

PAGE, RESULTS, TABLES, LINES, OUTPUTS = "index.html", "results.json", "tables", "lines", "outputs"
REVIEW = "review.csv"
CACHE, RECORD, SET_ASIDE = "kept", ".written", "set-aside"


def output_path(folder: Path, route: Route, is_pivot: bool) -> Path:
    return folder / f"{route_name(route)}{'.pivot' * is_pivot}.txt"


class Destdir:
    """A file is ours if the record has the checksum of its name and content, so not once edited."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._ours: set[bytes] = set()
        with suppress(FileNotFoundError):
            self._ours.update((root / RECORD).read_bytes().split())

    def claim(self, files: Mapping[Path, bytes]) -> None:
        """Count these files as ours for as long as they have this content."""
        if new := {self._checksum(path, [content]) for path, content in files.items()} - self._ours:
            self.root.mkdir(parents=True, exist_ok=True)
            with reporting_os_errors(self.root / RECORD), (self.root / RECORD).open("ab") as record:
                record.write(b"".join(b"\n" + each for each in new))
            self._ours |= new

    def write(self, path: Path, content: bytes) -> None:
        self.claim({path: content})  # First, so that a crash leaves no file of ours unknown.
        path.parent.mkdir(parents=True, exist_ok=True)
        if os.path.lexists(path) and not self._is_ours(path):
            self._set_aside(path)
        with replacing_file(path) as file:
            file.write(content)

    def write_lines(self, path: Path, lines: Iterable[str]) -> None:
        self.write(path, "".join(f"{line}\n" for line in lines).encode())

    def clear(self, folder: Path) -> None:
        """Remove our files, so that an earlier run's do not pass for this one's."""
        for path in filter(self._is_ours, list(folder.rglob("*"))):
            path.unlink()

    def _is_ours(self, path: Path) -> bool:
        if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
            return False
        with path.open("rb") as file:
            return self._checksum(path, iter(partial(file.read, 1 << 20), b"")) in self._ours

    def _checksum(self, path: Path, content: Iterable[bytes]) -> bytes:
        return checksum(chain([bytes(path.relative_to(self.root)), b"\0"], content)).encode()

    def _set_aside(self, path: Path) -> None:
        name = path.relative_to(self.root)
        places = (self.root / SET_ASIDE / str(number) / name for number in count(1))
        place = next(place for place in places if not os.path.lexists(place))
        place.parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)
        logger.warning(f"warning: {path} is not as mnmt wrote it, so it has moved to {place}")
