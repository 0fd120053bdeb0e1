"""What we store: its version, its checksums, and how it is read back and checked.

Checkpoints, data folders, exports and results share one format version. Only the current one is
written. Each kind of file has one migration, which brings any older version up to it.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fairseq_mnmt import __version__
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import replacing_file

FORMAT_VERSION = 3

Stored = TypeVar("Stored")
# Changes, in place, the plain values that an older format version holds.
Migration = Callable[[dict[str, Any], int], None]


class DamagedError(MnmtError):
    """Something that we stored is no longer as it was."""

    def __init__(self, what: object, cause: object, remedy: str = "") -> None:
        super().__init__(f"{what} is damaged ({' '.join(str(cause).split())}). {remedy}".strip())


def to_stored(content: Any) -> dict[str, Any]:
    """A dataclass as plain values, with the versions of the format and of this release."""
    plain = msgspec.to_builtins(content, builtin_types=[bytes])
    return {"format_version": FORMAT_VERSION, "release": __version__, **plain}


def from_stored(
    state: Any, kind: type[Stored], what: object, remedy: str, migrate: Migration | None = None
) -> Stored:
    """Plain values of any released version as the dataclass `kind`, with every type checked."""
    version = state.get("format_version") if isinstance(state, dict) else None
    if not isinstance(version, int):
        raise DamagedError(what, "it has no format version", remedy)
    if version > FORMAT_VERSION:
        raise MnmtError(
            f"{what} has format version {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade fairseq_mnmt."
        )
    try:
        if migrate and version < FORMAT_VERSION:
            migrate(state, version)
        return msgspec.convert(state, kind)
    except msgspec.ValidationError as error:
        raise DamagedError(what, error, remedy) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:  # in the migration
        raise DamagedError(what, f"{type(error).__name__}: {error}", remedy) from None


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    with replacing_file(path) as file:
        file.write(
            f"{json.dumps(to_stored(content), indent=indent, ensure_ascii=False)}\n".encode()
        )


def read_json(
    path: Path, kind: type[Stored], remedy: str, migrate: Migration | None = None
) -> Stored:
    try:
        state = json.loads(path.read_bytes())  # Unlike msgspec, it takes a diverged run's NaN.
    except (RecursionError, ValueError) as error:
        raise DamagedError(path, error, remedy) from None
    return from_stored(state, kind, path, remedy, migrate)


def checksum(content: Path | Iterable[Any]) -> str:
    """The SHA-256 of a file, or of strings, bytes and arrays laid end to end."""
    if isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    digest = hashlib.sha256()
    for part in content:
        digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()
