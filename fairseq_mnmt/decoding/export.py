"""An export: CTranslate2 model folders, and a manifest that says which serves each direction."""

import json
import logging
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from fairseq_mnmt.data.card import ModelCard, ModelSummary
from fairseq_mnmt.data.store import vocabulary_file
from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.ctranslate import CTranslate2Decoder
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import CTRANSLATE2, TORCH
from fairseq_mnmt.decoding.recommendations import RECOMMENDATIONS
from fairseq_mnmt.decoding.search import Decoder
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.stored import DamagedError, checksum, read_json

logger = logging.getLogger(__name__)

MANIFEST = "export.json"
SEGMENTERS = ("source.model", "target.model")
# The fields of the card that are too large for the manifest, and their files.
CARD_FILES = {"dictionary": "dictionary.bin", "identifier": "identifier.bin"}
_CTRANSLATE2_FILES = ("model.bin", "source_vocabulary.json", "target_vocabulary.json")
_REMEDY = "Copy or export it again."
# How CTranslate2 words a bad file. It raises the same class for a lack of memory or a GPU's fault.
# A binary version below 100 is rather that of a newer CTranslate2.
_BAD_FILE = re.compile(r"is incomplete|json\.exception|Unsupported model spec|version v\d{3}")


@dataclass(frozen=True)
class StoredSummary(ModelSummary):
    card: dict[str, Any]  # type: ignore[assignment]  # Its vocabulary is in files.


@dataclass(frozen=True)
class ExportManifest:
    directions: dict[str, str]  # the folder of each
    int8: bool
    default_pivot: str | None  # Unused, but a stored export's checksum covers it.
    added_languages: list[str]
    summary: StoredSummary
    # With another folder's file, an export would still run, in the wrong language.
    checksums: dict[str, str]
    revisers: dict[str, str] = field(default_factory=dict)  # the folder for a direction's drafts

    @property
    def fingerprint(self) -> str:
        return checksum(sorted(self.checksums.values()))


def checksums_of(root: Path, manifest: dict[str, Any]) -> dict[str, str]:
    """Of every file that cannot change, by its path below `root`."""
    files = sorted(x for x in root.rglob("*") if x.is_file() and x.name != RECOMMENDATIONS)
    found = {file.relative_to(root).as_posix(): checksum(file) for file in files}
    return found | {MANIFEST: _routing_checksum(manifest)}


def _routing_checksum(manifest: dict[str, Any]) -> str:
    """Of the part of the manifest that decides which model answers."""
    routing = [manifest[key] for key in ("directions", "default_pivot", "int8")]
    routing += [manifest["revisers"]] if manifest.get("revisers") else []
    return checksum([json.dumps(routing, sort_keys=True)])


def _migrate(root: Path, manifest: dict[str, Any], version: int) -> None:
    manifest["summary"]["seed"] = manifest.pop("seed", None)
    if "checksums" not in manifest:  # These at least notice a change while it is in use.
        manifest["checksums"] = checksums_of(root, manifest)


class Export(Model):
    def __init__(self, path: Path, engine: Engine) -> None:
        if engine.kind == TORCH:
            raise MnmtError(
                f"{path} is an export, which only CTranslate2 runs. Leave out --engine."
            )
        self._path, self._segmenters = path, dict[str, list[Segmenter]]()  # by folder
        manifest = read_json(path / MANIFEST, ExportManifest, _REMEDY, partial(_migrate, path))
        self._manifest = manifest
        try:
            self._verify("")
            self._folders = {Direction.parse(d): name for d, name in manifest.directions.items()}
            added = {code: self._vocabulary(code) for code in manifest.added_languages}
            vocabulary = {"shared": self._vocabulary(None), "added": added}
            state = manifest.summary.card | {"vocabulary": vocabulary}
            for name, file in CARD_FILES.items():
                state[name] = (path / file).read_bytes() if file in manifest.checksums else None
            card = ModelCard.from_state(state, path, _REMEDY)
        except (KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
            raise self._unreadable(error) from None
        if engine.int8 and not manifest.int8:
            logger.warning(f"warning: {path} is in float32; `mnmt export --int8` is more accurate")
        engine = replace(engine, kind=CTRANSLATE2, int8=engine.int8 or manifest.int8)
        super().__init__(card, self._folders, engine.settle(None))

    def identity(self, direction: Direction, way: Direction) -> str:
        return self._folders[way] if way == direction else self._manifest.revisers[str(direction)]

    def segmenters(self, direction: Direction) -> Sequence[Segmenter]:
        if (folder := self._folders[direction]) not in self._segmenters:
            self._segmenters[folder] = self._open(self._path / folder)
        return self._segmenters[folder]

    def can_revise(self, direction: Direction) -> bool:
        return str(direction) in self._manifest.revisers

    def _summarize(self) -> ModelSummary:
        fingerprint = self._manifest.fingerprint
        return replace(
            ModelSummary(**vars(self._manifest.summary)), card=self.card, fingerprint=fingerprint
        )

    def _open(self, folder: Path) -> list[Segmenter]:
        """Check it, and read its vocabularies."""
        try:
            self._verify(folder.name)
            for name in _CTRANSLATE2_FILES:  # It would not say which it lacks.
                (folder / name).stat()
            return [self._segmenter((folder / name).read_bytes()) for name in SEGMENTERS]
        except (OSError, RuntimeError, ValueError) as error:
            raise self._unreadable(error) from None

    def _build_decoder(self, direction: Direction, way: Direction) -> Decoder:
        source, target = self._open(folder := self._path / self.identity(direction, way))
        try:
            return CTranslate2Decoder(folder, source, target, self.engine)
        except (IndexError, RuntimeError, ValueError) as error:
            if isinstance(error, RuntimeError) and not _BAD_FILE.search(str(error)):
                raise
            raise self._unreadable(error) from None

    def _verify(self, folder: str) -> None:
        """Check only one folder's own files, so that a direction does not pay for the others."""
        for name, expected in self._manifest.checksums.items():
            if posixpath.dirname(name) == folder and self._checksum(name) != expected:
                raise DamagedError(self._path, f"{name} does not match its checksum", _REMEDY)

    def _checksum(self, name: str) -> str:
        is_manifest = name == MANIFEST
        return (
            _routing_checksum(vars(self._manifest)) if is_manifest else checksum(self._path / name)
        )

    def _vocabulary(self, added_language: str | None) -> bytes:
        return (self._path / vocabulary_file(added_language)).read_bytes()

    def _segmenter(self, model: bytes) -> Segmenter:
        shared = self.card.vocabulary.shared  # A large one takes a second to load.
        return shared if model == shared.model else Segmenter(model)

    def _unreadable(self, error: Exception) -> MnmtError:
        if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
            return MnmtError(f"{error.filename or self._path}: {error.strerror}.")
        return DamagedError(self._path, f"{type(error).__name__}: {error}", _REMEDY)
