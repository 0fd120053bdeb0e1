"""The systems that a user names: models, and folders of another system's outputs."""

import gc
import os
import re
import weakref
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from fairseq_mnmt.data.profiles import respelled
from fairseq_mnmt.decoding.options import EngineOptions
from fairseq_mnmt.decoding.translator import Translator, is_model
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.destdir import OUTPUTS
from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.evaluation.results import Route, SystemFacts, route_name
from fairseq_mnmt.evaluation.suites import RouteTest
from fairseq_mnmt.flags import to_keywords
from fairseq_mnmt.languages import Direction, match_languages

_CODE = r"[a-z]{2,3}(?:_\w+)?"
_ROUTE = re.compile(rf"{_CODE}(-{_CODE})+|[\w-]+(:[\w-]+)+")
# Test sets may lie among the outputs, under names such as newstest.de-fr.src.de.
_NOT_OUTPUT = {"src", "ref"}

OutputFiles = dict[tuple[str, Route, bool], Path]  # By suite, route, and whether it is pivot text.


@dataclass(frozen=True)
class Run:
    """A model, or a folder of outputs. Runs of one name are seeds of one system."""

    facts: SystemFacts
    files: OutputFiles = field(default_factory=dict)  # Only a folder has any.
    directions: Collection[tuple[str, str]] = ()  # Only a model has any.
    routed: Collection[tuple[str, str]] = ()  # Those of them for which it has no direct way.
    segmentation: bytes | None = None  # Its sentencepiece model, if that is all its vocabulary.
    own_codes: Mapping[str, str] = field(default_factory=dict)  # For each language of `facts`.
    tests: Sequence[RouteTest] = ()
    recommendations_file: Path | None = None  # Only a model has one.
    identifier: bytes | None = field(default=None, repr=False)  # as its card stores it

    def can_follow(self, suite: str, route: Route) -> bool:
        hops = pairwise(map(self.own_codes.get, route))
        return (suite, route, False) in self.files or all(hop in self.directions for hop in hops)

    def is_routed(self, direction: Direction) -> bool:
        return tuple(map(self.own_codes.get, direction)) in self.routed


class ModelLoader:
    """Keeps one model in memory at a time."""

    def __init__(self, options: EngineOptions) -> None:
        self._keywords = to_keywords(EngineOptions, options)
        self._open: dict[str, Translator] = {}

    def open(self, path: str) -> Translator:
        if path not in self._open:
            self.close()
            self._open[path] = Translator.load(path, **self._keywords)
        return self._open[path]

    def close(self) -> None:
        if self._open and weakref.ref(self._open.popitem()[1].model)():
            gc.collect()  # It holds cycles.


def read_runs(options: EvaluateOptions, suites: Sequence[str], models: ModelLoader) -> list[Run]:
    """In the user's order. Whatever can be refused without loading a model is refused first."""
    named = name_runs(options.models)
    folders = [each for each in named if Path(each.path).is_dir() and not is_model(each.path)]
    others = [each for each in named if each not in folders]
    written = {(options.destdir / OUTPUTS / each.label).resolve() for each in others}
    for path in (Path(each.path) for each in folders):
        if written.intersection([path.resolve(), path.resolve().parent]):
            raise MnmtError(f"This run would overwrite {path}. Choose another --destdir.")
    runs = {each.label: _read_folder(each, suites) for each in folders}
    # Backwards, so that the first model is still open when it is to decode.
    runs |= {each.label: _read_model(each, models.open(each.path)) for each in reversed(others)}
    languages: set[str] = set()
    for each in others + folders:
        runs[each.label] = _spelled_as(languages, runs[each.label])
        languages.update(runs[each.label].facts.languages)
    return [runs[each.label] for each in named]


def name_runs(given: Sequence[tuple[str | None, str]]) -> list[SystemFacts]:
    """A default name is the least of a path that tells it apart."""
    defaults = iter(_default_names([Path(path) for name, path in given if name is None]))
    systems: dict[str, list[Path]] = {}
    names = list(dict.fromkeys(name for name, _ in given if name is not None))
    for name, path in ((name, Path(path)) for name, path in given):
        if name is None:
            names.append(name := next(defaults))
        elif not name.strip(". ") or "/" in name or "\0" in name:
            raise MnmtError(f"'{name}' cannot name a system, since it cannot name a folder.")
        elif path.resolve() in map(Path.resolve, systems.get(name, ())):
            raise MnmtError(f"{path} is given twice as a run of '{name}'. Give each run once.")
        if not path.exists() and not all(Path(x).exists() for x in str(path).split(os.pathsep)):
            raise MnmtError(f"{path} does not exist. Give a model or a folder of outputs.")
        systems.setdefault(name, []).append(path)
    runs = [
        SystemFacts(name, str(path), [], [], run=number if len(paths) > 1 else None)
        for name, paths in systems.items()
        for number, path in enumerate(paths, start=1)
    ]
    names += [each.label for each in runs if each.run]
    counts = Counter(map(str.casefold, names))  # Some file systems ignore a folder's case.
    if twice := [name for name in names if counts[name.casefold()] > 1]:
        raise MnmtError(f"Two systems are called '{twice[-1]}'. Name them with NAME=PATH.")
    return runs


def _default_names(paths: Sequence[Path]) -> list[str]:
    tails = [list(_telling_parts(path)) for path in paths]
    while len(tails) > 1 and min(map(len, tails)) > 1 and len({t[-1] for t in tails}) == 1:
        tails = [tail[:-1] for tail in tails]

    def shortest(tail: list[str]) -> str:
        for length in range(1, len(tail)):
            if sum(other[-length:] == tail[-length:] for other in tails) == 1:
                return "-".join(tail[-length:])
        return "-".join(tail)

    return [shortest(tail) for tail in tails]


def _telling_parts(path: Path) -> tuple[str, ...]:
    """Every run has a checkpoint_last.pt, so it is the folder that names it."""
    if not path.exists() and os.pathsep in str(path):
        return ("+".join(_default_names(list(map(Path, str(path).split(os.pathsep))))),)
    *folders, name = path.resolve().parts[1:] or ["root"]
    name = name.removesuffix(".pt")
    if folders and name.startswith("checkpoint"):
        folder, kind = folders.pop(), name.removeprefix("checkpoint").strip("_")
        name = folder if kind in ("", "last") else f"{folder}-{kind}"
    return *folders, name


def _read_model(named: SystemFacts, translator: Translator) -> Run:
    model, card = translator.model, translator.model.card
    facts = replace(
        named,
        languages=card.languages,
        supervised=card.supervised,
        pretrained=str(card.pretrained) if card.pretrained else None,
        supervised_is_known=not card.pretrained or card.pretrained.supervised_is_known,
    )
    shared = card.vocabulary.shared
    segmentation = None if shared.is_pretrained else shared.model
    direct = set(model.directions if model.is_network else card.supervised)
    return Run(
        facts,
        identifier=card.identifier,
        directions=set(translator.directions),
        routed=set(translator.directions) - direct,
        segmentation=segmentation,
        recommendations_file=model.recommendations_file,
    )


def _read_folder(named: SystemFacts, suites: Sequence[str]) -> Run:
    """A named test set's outputs are in a folder of that name, unless it is the only set."""
    folder = Path(named.path)
    places = {name: folder / name for name in suites if name and (folder / name).is_dir()}
    if not places and len(suites) == 1:
        places[suites[0]] = folder
    elif "" in suites and (not places or any(map(_route_in, folder.iterdir()))):
        places[""] = folder
    if not places:
        raise MnmtError(
            f"{folder} has no folder of outputs for any test set, such as {folder / suites[0]}."
        )
    files: OutputFiles = {}
    for suite, place in places.items():
        for path in sorted(filter(Path.is_file, place.iterdir())):
            route = _route_in(path)
            if route and (route[0] == route[-1] or path.suffix[1:] != route[0]):
                other = files.setdefault((suite, route, "pivot" in path.name.split(".")), path)
                if other != path:
                    raise MnmtError(
                        f"{other} and {path.name} both hold {route_name(route)}. "
                        "Give each system a folder of its own."
                    )
        if all(key[0] != suite for key in files):
            raise MnmtError(
                f"{place} is neither a model nor a folder of outputs named like de-fr.txt."
            )
    routes = dict.fromkeys(route for _, route, _ in files)
    languages = sorted({code for route in routes for code in route})
    direct = [Direction(*route) for route in routes if len(route) == 2]
    return Run(replace(named, languages=languages, supervised=direct), files)


def _route_in(path: Path) -> Route | None:
    """The first dot-separated part of a file's name that spells a route."""
    parts = path.name.split(".")
    name = next(filter(_ROUTE.fullmatch, parts), None)
    if name is None or not parts[0] or _NOT_OUTPUT.intersection(parts):
        return None
    return tuple(name.split(":" if ":" in name else "-"))


def _spelled_as(earlier: Collection[str], run: Run) -> Run:
    """With the codes of earlier systems, so that `deu` lines up with `de`."""
    matches = match_languages(run.facts.languages, earlier)
    own_codes = {matches.get(code, code): code for code in run.facts.languages}

    def respell(route: Route) -> Route:
        return tuple(matches.get(code, code) for code in route)

    supervised = [Direction(*respell(each)) for each in run.facts.supervised]
    facts = replace(run.facts, languages=list(own_codes), supervised=supervised)
    files = {(suite, respell(route), pivot): x for (suite, route, pivot), x in run.files.items()}
    identifier = respelled(run.identifier, matches)
    return replace(run, facts=facts, files=files, own_codes=own_codes, identifier=identifier)
