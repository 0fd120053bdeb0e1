"""A model's files, in a folder or from the hub. No code from them ever runs."""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import yaml
from huggingface_hub import snapshot_download
from safetensors import safe_open
from torch import Tensor

from fairseq_mnmt.errors import MnmtError

FAMILY = "M2M100ForConditionalGeneration"
CONFIG = "config.json"
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_SMALL_FILES = ["*.json", "*.model", "README.md"]
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_FRONT_MATTER = re.compile(r"\s*---\n(.*?)\n---", re.DOTALL)


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Each library on the way raises classes of its own."""
    try:
        yield
    except MnmtError:
        raise
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise MnmtError(f"Cannot read {what} ({cause}).") from error


@dataclass
class ModelFolder:
    name: str
    path: Path
    revision: str | None = None

    @classmethod
    def open(cls, name: str) -> "ModelFolder":
        """Another family is refused before its weights are fetched."""
        if Path(name).is_dir():
            model = cls(Path(name).resolve().name, Path(name))
        elif _HUB_NAME.fullmatch(name) and not Path(name).exists():
            folder = _download(name, _SMALL_FILES)
            model = cls(name, folder, revision=folder.name)
        else:
            raise MnmtError(f"{name} is neither a folder nor a name such as facebook/m2m100_418M.")
        model._check_family()
        return model

    @cached_property
    def config(self) -> dict[str, Any]:
        with reading(self.path / CONFIG):
            return dict(json.loads((self.path / CONFIG).read_bytes()))

    @property
    def licence(self) -> str | None:
        """As its model card states it."""
        if not (card := self.path / "README.md").is_file():
            return None
        with reading(card):
            found = _FRONT_MATTER.match(card.read_text(encoding="utf-8-sig"))
            facts = (found and yaml.safe_load(found[1])) or {}
            stated = facts.get("license_name") or facts.get("license")
        return ", ".join(map(str, stated)) if isinstance(stated, list) else stated and str(stated)

    @cached_property
    def files(self) -> dict[str, Path]:
        """The file of each tensor."""
        for name in _WEIGHTS:
            if self.revision:
                stem, suffix = name.split(".")
                _download(self.name, [f"{stem}*.{suffix}"], self.revision)
            if (path := self.path / name).is_file():
                with reading(path):
                    return dict.fromkeys(_names_in(path), path)
            if (index := self.path / f"{name}.index.json").is_file():
                with reading(index):
                    shards = json.loads(index.read_bytes())["weight_map"]
                    return {key: self.path / Path(file).name for key, file in shards.items()}
        raise MnmtError(f"{self.name} has no weights: neither {' nor '.join(_WEIGHTS)}.")

    def tensor(self, name: str) -> Tensor:
        """A copy. The file is mapped anew each time, so that its pages do not pile up in memory."""
        if name not in self.files:
            raise MnmtError(f"{self.name} lacks the tensor {name}.")
        with reading(path := self.files[name]):
            if path.suffix == ".safetensors":
                with safe_open(path, "pt") as file:
                    tensor = file.get_tensor(name).clone()
            else:
                tensor = _unpickled(path)[name].clone()
        if not tensor.is_floating_point():
            raise MnmtError(f"{self.name} is quantised. Import the model that it was made from.")
        return tensor

    def _check_family(self) -> None:
        if self.config.get("model_type") != "m2m_100":
            family = (self.config.get("architectures") or [self.config.get("model_type")])[0]
            raise MnmtError(
                f"{self.name} is a {family or 'model of no known family'}. Only {FAMILY} can be "
                "imported, which is NLLB-200's dense models and M2M-100."
            )


def _download(name: str, patterns: list[str], revision: str | None = None) -> Path:
    with reading(f"{name}, which is no folder here, from the Hugging Face hub"):
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))


def _names_in(path: Path) -> list[str]:
    if path.suffix != ".safetensors":
        return list(_unpickled(path))
    with safe_open(path, "pt") as file:
        return file.keys()


def _unpickled(path: Path) -> dict[str, Tensor]:
    return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
