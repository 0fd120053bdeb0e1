"""Text in, text out. Every command opens its model here."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairseq_mnmt.checkpoints.save_dir import checkpoints_in
from fairseq_mnmt.decoding.confidence import Chain, Rating, rate
from fairseq_mnmt.decoding.dictionary_model import DictionaryModel, is_dictionary
from fairseq_mnmt.decoding.documents.files import FileOptions, translate_files
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.export import MANIFEST, Export
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import EngineOptions, ScorePairsOptions, TranslateOptions
from fairseq_mnmt.decoding.recommendations import Recommendations, file_for
from fairseq_mnmt.decoding.route import Route, Translation, loops
from fairseq_mnmt.decoding.text.glossary import Glossary
from fairseq_mnmt.decoding.text.layer import translate_text
from fairseq_mnmt.errors import MnmtError, WrongTypeError, reporting_os_errors
from fairseq_mnmt.flags import (
    PathLike,
    as_integer,
    as_names,
    as_prefix,
    as_text,
    from_keywords,
    keywords_from,
)
from fairseq_mnmt.languages import Direction, languages_of

if TYPE_CHECKING:  # It imports torch, which an export does without.
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

logger = logging.getLogger(__name__)

ModelPath = PathLike | Sequence[PathLike]
# Takes lines and the first one's number or each one's, and gives each line's best translations.
Pipeline = Callable[[Sequence[str], int | Sequence[int]], list[list[Translation]]]

_SURROGATE = re.compile("[\ud800-\udfff]")


class Translator:
    """Translates between any two of a model's languages.

    >>> Translator.load("model.pt").translate(["Ein Hund läuft."], source="de", target="fr")
    ['Un chien court.']
    """

    def __init__(self, model: Model) -> None:
        self.model = model

    @classmethod
    @keywords_from(EngineOptions)
    def load(cls, path: ModelPath, **keywords: Any) -> "Translator":
        """Open a checkpoint, an export, a folder of checkpoints or a dictionary.

        A list makes an ensemble. The keywords are the engine's flags in `mnmt translate`.
        """
        with reporting_os_errors():
            model = _open(members := _members(path), from_keywords(EngineOptions, keywords))
            model.recommendations_file = file_for(_home(members))
        return cls(model)

    @property
    def languages(self) -> list[str]:
        """The codes of the languages that it translates from or into, sorted."""
        return languages_of(self.model.directions)

    @property
    def directions(self) -> list[tuple[str, str]]:
        """Each (source, target) of two languages that it takes with no pivot named, sorted."""
        pairs = {*self.model.directions, *self.model.routes}
        return sorted((source, target) for source, target in pairs if source != target)

    @property
    def supervised_directions(self) -> list[tuple[str, str]]:
        """Those of `directions` that were trained on parallel text."""
        supervised = self.model.directions.intersection(self.model.card.supervised)
        return [direction for direction in self.directions if direction in supervised]

    @property
    def recommendations(self) -> Recommendations:
        """By (source, target): how best to translate, if `mnmt evaluate` has found out."""
        return self.model.recommendations

    @property
    def engine_name(self) -> str:
        """One of "ctranslate2", "ctranslate2-int8", "torch" and "dictionary"."""
        return self.model.engine.name

    def can_translate(self, direction: Direction | tuple[str, str]) -> bool:
        """Whether `translate` takes this (source, target) with no pivot named."""
        try:
            source, target = [direction] if isinstance(direction, str) else direction
        except (TypeError, ValueError):
            raise WrongTypeError(
                f"Give a pair such as ('de', 'fr'), not {direction!r:.80}."
            ) from None
        try:
            self.route(source, target)
        except MnmtError:
            return False
        return True

    def route(self, source: str, target: str, pivot: str | None = None) -> Route:
        """The hops that a user's codes spell."""
        return Route.find(self.model, as_text("source", source), as_text("target", target), pivot)

    @keywords_from(TranslateOptions)
    def translate(self, lines: Iterable[str], **keywords: Any) -> list[str]:
        """One translation for each line, in order, from the language `source` into `target`.

        Each sentence is translated apart, and placeholders, tags, addresses, emoji and numbers come
        through, unless `raw`. `glossary` is a file or a dict of terms that must come out as given.
        The keywords are the flags of `mnmt translate`.
        """
        return [best.text for (best,) in self.nbest(lines, 1, **keywords)]

    @keywords_from(TranslateOptions)
    def nbest(self, lines: Iterable[str], n: int, **keywords: Any) -> list[list[Translation]]:
        """Like `translate`, but each line's `n` best, or `n` samples, with `text` and `score`."""
        options = replace(from_keywords(TranslateOptions, keywords), nbest=as_integer("n", n))
        return self.pipeline(options)(_checked(lines), 1)

    @keywords_from(FileOptions)
    def translate_files(
        self, files: PathLike | Sequence[PathLike], output: PathLike, **keywords: Any
    ) -> list[Path]:
        """Translate documents, or files of lines, as `mnmt translate` does. Gives those written.

        `output` is a file, or a folder for several files or for a list as `target`.
        """
        if "target" in keywords:
            keywords["target"] = ",".join(as_names("target", keywords["target"]))
        given = {"files": files, "output": as_prefix("output", output), **keywords}
        with reporting_os_errors():
            return translate_files(self, from_keywords(FileOptions, given))

    def pipeline(self, options: TranslateOptions, warn: bool = True, **reading: Any) -> Pipeline:
        """For lines that come in chunks. `reading` has a glossary's `encoding` and `columns`."""
        route, glossary = self.route(options.source, options.target, options.pivot), None
        if options.glossary is not None:
            glossary = Glossary.of(options.glossary, route.direction, **reading)

        def translate(lines: Sequence[str], first: int | Sequence[int]) -> list[list[Translation]]:
            numbers = range(first, first + len(lines)) if isinstance(first, int) else first
            if options.raw:
                found = route.translate(lines, options, numbers)
            else:
                found = translate_text(route, lines, options, numbers, glossary)
            for number, line, (best, *_) in zip(numbers, lines, found, strict=True) if warn else ():
                warn_of_faults(number, line, best)
            return found

        return translate

    @keywords_from(ScorePairsOptions)
    def score(
        self, lines: Iterable[str], translations: Iterable[str], **keywords: Any
    ) -> list[float]:
        """The score that a raw search would give each translation of its line.

        That is its pieces' mean natural log-probability, or with `length_penalty=0` their sum.
        """
        options = from_keywords(ScorePairsOptions, keywords)
        route = self.route(options.source, options.target)
        sources, targets = _paired(lines, translations)
        return [each.score for each in route.score(sources, targets, options)]

    def confidence(
        self,
        lines: Iterable[str],
        translations: Iterable[str | Translation],
        *,
        source: str,
        target: str,
        pivot: str | None = None,
    ) -> list[float]:
        """How far to trust each translation of its line, from 0 to 1.

        Through a pivot, give what `nbest` found: for plain text, the way is taken again.
        """
        route, given = self.route(source, target, pivot), _listed(translations)
        sources, texts = _paired(lines, [getattr(each, "text", each) for each in given])
        if route.pivots and (plain := [n for n, x in enumerate(given) if isinstance(x, str)]):
            options = TranslateOptions(source=source, target=target, pivot=pivot)
            found = self.pipeline(options, warn=False)([sources[n] for n in plain], 1)
            for n, (best,) in zip(plain, found, strict=True):
                given[n] = best
        chains = []
        for line, each, text in zip(sources, given, texts, strict=True):
            way, pieces = getattr(each, "pivots", ()), getattr(each, "pieces", ())
            if len(way) != len(route.pivots) and (way or pieces):
                raise MnmtError("Give the `pivot` that the translations were made with.")
            chains.append((line, *(way or [line] * len(route.pivots)), text))  # if it was copied
        return [each.confidence for each in self.rate(route, chains)]

    def rate(self, route: Route, lines: Sequence[Chain]) -> list[Rating]:
        """For lines whose text is known in every language of the route."""
        return rate(route, lines)


def warn_of_faults(number: int, line: str, translation: Translation) -> None:
    """An output may repeat itself where its source does."""
    if loops(translation.text) and not loops(line):
        logger.warning(f"warning: line {number}: the translation loops, so check it")
    elif translation.is_cut:
        logger.warning(f"warning: line {number}: the translation was cut off at the length limit")


def _listed(lines: Iterable[Any]) -> list[Any]:
    if isinstance(lines, str | bytes):
        raise WrongTypeError("Give a list of lines, not one string: translate([text], ...).")
    try:
        items = iter(lines)
    except TypeError:
        raise WrongTypeError(f"Give a list of lines, not {lines!r:.80}.") from None
    return list(items)


def _checked(lines: Iterable[str]) -> list[str]:
    return [_line(index, line) for index, line in enumerate(_listed(lines))]


def _paired(lines: Iterable[str], translations: Iterable[str]) -> tuple[list[str], list[str]]:
    sources, targets = _checked(lines), _checked(translations)
    if len(sources) != len(targets):
        raise MnmtError(
            f"There are {len(sources):,} lines and {len(targets):,} translations. "
            "Give one translation for each line."
        )
    return sources, targets


def _line(index: int, line: object) -> str:
    if not isinstance(line, str):
        raise WrongTypeError(
            f"The line at index {index} is {line!r:.80}, not a string. Give '' for a missing line."
        )
    if surrogate := _SURROGATE.search(line):
        raise MnmtError(
            f"The line at index {index} holds the lone surrogate {surrogate[0]!r}, which is not "
            "text. Read its file in the right encoding."
        )
    # Lines read from a file still have their ends.
    return line.removesuffix("\n").removesuffix("\r") if "\n" in line else line


def is_model(path: ModelPath) -> bool:
    """Whether this looks like a model, and not like a folder of another system's outputs."""
    return all(
        member.is_file() or is_export(member) or checkpoints_in(member) for member in _members(path)
    )


def _members(path: ModelPath) -> list[Path]:
    """As in fairseq, `a.pt:b.pt` is an ensemble."""
    if isinstance(path, str | os.PathLike):
        path = [path] if os.path.lexists(path) else os.fspath(path).split(os.pathsep)
    names = list(path) if isinstance(path, Iterable) else [path]
    if not all(isinstance(name, str | os.PathLike) and "\0" not in str(name) for name in names):
        raise WrongTypeError(f"A model is named by a path or a list of paths, not {path!r:.80}.")
    # Unlike pathlib's, this leaves the name of an unknown user as it is.
    members = [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111
    if not members:
        raise MnmtError("Name a model: a checkpoint, an export or a folder of checkpoints.")
    return members


def is_export(path: PathLike) -> bool:
    return Path(path, MANIFEST).is_file()


def _open(members: Sequence[Path], options: EngineOptions) -> Model:
    if dictionary := next(filter(is_dictionary, members), None):
        if len(members) > 1:
            raise MnmtError(f"{dictionary} is a dictionary, which cannot join an ensemble.")
        return DictionaryModel(dictionary)
    engine = Engine.of(options, for_export=all(map(is_export, members)))
    if len(members) == 1 and is_export(members[0]):
        return Export(members[0], engine)
    from fairseq_mnmt.decoding.checkpoint_models import Ensemble, Pairwise

    checkpoints: list[Checkpoint] = []
    for member in members:
        own = [] if is_export(member) else _checkpoints(member)
        if len(members) > 1 and len(own) != 1:
            raise MnmtError(
                f"{member} cannot join an ensemble, whose members are single checkpoints."
            )
        checkpoints += own
    return (Pairwise if len(checkpoints) > len(members) else Ensemble)(checkpoints, engine)


def _home(members: Sequence[Path]) -> Path:
    """A --save-dir stands for its checkpoint, and an ensemble is named after its first."""
    inside = checkpoints_in(members[0])
    first = inside[0] if len(inside) == 1 else members[0]
    return first.with_name(f"{first.name}.ensemble") if members[1:] else first


def _checkpoints(path: Path) -> list["Checkpoint"]:
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

    files = checkpoints_in(path) if path.is_dir() else [path]
    if not files:
        raise MnmtError(
            f"{path} holds no model. Name a checkpoint, an export or a folder of checkpoints."
        )
    if len(files) == 1 and files != [path]:
        logger.info("using %s", files[0])
    return [Checkpoint.load(file) for file in files]
