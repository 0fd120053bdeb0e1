"""A study's data folders and runs. A folder's name ends in a checksum of all that makes it."""

import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fairseq_mnmt.api.prepare import PrepareOptions, inventory_of, prepare_with
from fairseq_mnmt.api.study.file import PAIRWISE, StudyFile, Variant
from fairseq_mnmt.checkpoints.save_dir import RunFolder, checkpoints_in
from fairseq_mnmt.corpus.corpora import paths_of
from fairseq_mnmt.data.store import MANIFEST, Store
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.evaluation.metrics import choose_metrics
from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.evaluation.suites import read_suites, read_ted_set
from fairseq_mnmt.flags import flags_of, from_keywords
from fairseq_mnmt.languages import resolve_language
from fairseq_mnmt.stored import checksum
from fairseq_mnmt.tasks.catalogue import PATHS
from fairseq_mnmt.tasks.config_file import words_of
from fairseq_mnmt.tasks.rehearsal import rehearse

logger = logging.getLogger(__name__)

_WRITTEN = {"log_file", "tensorboard_logdir"}  # Each run has its own, in its folder.
# These change neither the data nor the weights. Of a corpus, the content counts and not the place.
_NOT_SHAPING = _WRITTEN | {"log_interval", "log_format", "no_progress_bar", "workers", "destdir"}
_NOT_SHAPING |= {"trainpref", "validpref", "testpref", "monopref", "corpus_list", "vocab_from"}
_DIGITS, _LONGEST_NAME = 10, 50


@dataclass(frozen=True)
class Job:
    """One `fairseq-train`."""

    title: str
    folder: Path
    flags: Mapping[str, str]  # as they would be typed

    @property
    def words(self) -> list[str]:
        own = {name: str(self.folder / x) for name, x in self.flags.items() if name in _WRITTEN}
        words = words_of({**self.flags, **own, "save_dir": str(self.folder)})
        return [words[0], "--user-dir", "fairseq_mnmt", *words[1:]]

    @property
    def command(self) -> str:
        return shlex.join(["fairseq-train", *self.words])

    @property
    def log(self) -> Path:
        return self.folder / "train.log"

    @property
    def is_done(self) -> bool:
        """If the checkpoint has changed since, it is for fairseq-train to say."""
        try:
            return (self.folder / ".done").read_text() == self._stamp()
        except FileNotFoundError:
            return False

    def mark_done(self) -> None:
        (self.folder / ".done").write_text(self._stamp())

    def _stamp(self) -> str:
        last = RunFolder(self.folder).last.stat()
        return f"{last.st_size} {last.st_mtime_ns}"


@dataclass(frozen=True)
class PlannedModel:
    system: str
    folder: Path
    jobs: Sequence[Job]  # One, or one for each direction.


class Planner:
    """Prepares what is missing, and refuses what it can before anything is trained."""

    def __init__(self, file: StudyFile, root: Path) -> None:
        self.file, self.root, self.variants = file, root, file.variants()
        self._data: dict[str, Path] = {}  # by the flags of `prepare`
        self._folders: dict[str, Path] = {}  # by their checksum

    def models(self) -> list[PlannedModel]:
        models = [self._model(each, self._prepared(each)) for each in self.variants]
        tried: set[tuple[str, str]] = set()  # A system's runs differ only in the seed.
        for model, variant in zip(models, self.variants, strict=True):
            flags, place = model.jobs[0].flags, f"{self.file.place('train')}, in {model.system}"
            if new := {("system", model.system), ("seed", flags["seed"])} - tried:
                with variant.placing_errors("train", place):
                    rehearse(flags)
                tried |= new
        return models

    def evaluation(self) -> EvaluateOptions:
        """All but the models, which are not there yet. It is for after `models`."""
        first = self.variants[0]
        keywords = first.keywords("evaluate")
        with first.placing_errors("evaluate", self.file.place("evaluate")), reporting_os_errors():
            if not keywords.keys() & {"testpref", "ted"}:
                keywords = self._test_text() | keywords
            destdir = self.root / "reports" / self.file.path.stem
            options = from_keywords(EvaluateOptions, keywords | {"models": ".", "destdir": destdir})
            languages = sorted({x for data in self._data.values() for x in Store(data).languages})
            for code in options.languages:
                resolve_language(code, languages, "the study")
            choose_metrics(options.metrics, options)
            read_suites(options, languages, read_ted_set(options) if options.ted else None)
        return options

    def _test_text(self) -> dict[str, Any]:
        """That of `prepare`: the one that it was given, or else the one that it held out."""
        given = [each.keywords("prepare") for each in self.variants]
        held_out = {
            checksum(map(checksum, files)): data / "test"
            for data in self._data.values()
            if (files := sorted(data.glob("test.*")))
        }
        prefixes = {x.get("testpref") for x in given} - {None} or set(held_out.values())
        if len(prefixes) > 1:
            raise MnmtError("the systems have different test sets. Give all one --testpref.")
        reading = ("encoding", "columns") if "testpref" in given[0] else ()
        return {x: given[0][x] for x in reading if x in given[0]} | {"testpref": list(prefixes)}

    def _prepared(self, variant: Variant) -> Path:
        keywords = variant.keywords("prepare")
        if (key := repr(keywords)) not in self._data:
            with variant.placing_errors("prepare", self.file.place("prepare")):
                options = from_keywords(PrepareOptions, keywords | {"destdir": self.root})
                folder = self.root / "data" / checksum(_what_makes(options))[:_DIGITS]
                if not (folder / MANIFEST).exists():
                    logger.info(f"preparing {folder}")
                    prepare_with(replace(options, destdir=folder))
            self._data[key] = folder
        return self._data[key]

    def _model(self, variant: Variant, data: Path) -> PlannedModel:
        flags = {"seed": "1", "distributed_world_size": "1"} | variant.keywords("train")
        shaping = {name: flags[name] for name in sorted(flags.keys() - _NOT_SHAPING)}
        for name in shaping.keys() & PATHS:
            with variant.placing_errors("train", variant.place(name)):
                shaping[name] = _content(Path(flags[name]))
            flags[name] = str(Path(flags[name]).absolute())
        title = f"{variant.name} seed={flags['seed']}"
        folder = self._folder(title, checksum([data.name, repr(shaping)])[:_DIGITS])
        flags["data"] = str(data)
        if flags.pop(PAIRWISE, None) != "True":
            return PlannedModel(variant.name, folder, [Job(title, folder, flags)])
        chosen = [x.strip() for x in flags.get("directions", "").split(",") if x.strip()]
        jobs = [
            Job(f"{title} {each}", folder / _as_name(each), flags | {"directions": each})
            for each in chosen or map(str, Store(data).directions)
        ]
        return PlannedModel(variant.name, folder, jobs)

    def _folder(self, title: str, digest: str) -> Path:
        """A run is found again under any name that it had before, in this study or another."""
        new = self.root / "models" / f"{_as_name(title)}-{digest}"
        return self._folders.setdefault(digest, min(new.parent.glob(f"*-{digest}"), default=new))


def _as_name(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip(".-")[-_LONGEST_NAME:]


def _what_makes(options: PrepareOptions) -> Iterator[str]:
    for each in flags_of(options):  # Without defaults, so that a new flag leaves all as it is.
        if each.name not in _NOT_SHAPING and (value := getattr(options, each.name)) != each.default:
            yield repr((each.name, value))
    try:
        inventory = inventory_of(options)
    except MnmtError as error:
        raise MnmtError(f"{error} (Paths start from {Path.cwd()}: see --corpus.)") from None
    parallel = [each.corpora for each in inventory.pairs]
    parallel += [each.corpora for pair in inventory.pairs for each in pair.separate]
    for corpora in (*parallel, inventory.monolingual, inventory.valid, inventory.test):
        yield repr([(path.name, _content(path)) for path in paths_of(corpora)])
    yield repr([path and _content(path) for path in (options.corpus_list, options.vocab_from)])


def _content(path: Path) -> str:
    """Of a file, a --save-dir or a data folder."""
    with reporting_os_errors(path):
        if path.exists() and not path.is_dir() and not path.is_file():
            raise MnmtError(f"{path} is a pipe, and a study reads its text twice. Save it first.")
        files = (checkpoints_in(path) or [path / MANIFEST]) if path.is_dir() else [path]
        return checksum(map(checksum, files))
