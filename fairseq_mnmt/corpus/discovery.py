"""Finds the files that a prefix stands for, by what their names say after it.

Each part is optional: a pair, `src` or `ref`, a language, a format and a compression. `P.en`,
`P.en-de.de.gz`, `P.tmx` and WMT's `P-ende-ref.de.sgm` are all such names.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from fairseq_mnmt.corpus.corpora import (
    EXTENSIONS,
    Corpus,
    Format,
    SeparateFiles,
    SharedFile,
    named_format,
    read_units,
)
from fairseq_mnmt.corpus.records import ColumnNames, CorpusFile, Unit, ambiguous
from fairseq_mnmt.corpus.text import files_in, plain_name
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction, is_among, match_languages, may_be_same

_MAX_NAMES_SHOWN = 6
_CODE = r"[A-Za-z][A-Za-z0-9_-]*"
_PART = rf"(?P<part>{_CODE}(?::{_CODE})?)"
_EXTENSION = rf"\.(?i:{'|'.join(EXTENSIONS)})"
_ROLE = r"(?:[.-](?:src|ref|ref\.A))?"  # Of several references, the first counts.
# The first pattern that fits counts.
_NAMES = (
    re.compile(rf"(?:\.{_PART})?\.all\.xml"),  # WMT's sources, references and outputs together.
    re.compile(rf"-\d+-of-\d+(?:-[0-9a-f]+)?{_EXTENSION}"),  # A shard from Hugging Face.
    re.compile(rf"(?:\.{_PART})?{_EXTENSION}"),
    re.compile(rf"{_ROLE}\.(?P<language>{_CODE})(?:{_EXTENSION})?"),
    re.compile(
        rf"[.-](?P<pair>{_CODE}?(?::{_CODE}?)?){_ROLE}\.(?P<language>{_CODE})(?:{_EXTENSION})?"
    ),
)
_OPUS = re.compile(r"(?P<corpus>.+)(?P<ending>\.(?P<one>\w+)-(?P<two>\w+)\.(?:(?P=one)|(?P=two)))")
_FLORES_CODE = r"[a-z]{2,3}(?:[-_][A-Za-z0-9]+)*"

# A file, and the ending that its name would have after a prefix.
_Candidate = tuple[Path, str]


class _NameParts(NamedTuple):
    language: str = ""  # As the name spells it; empty for a file that holds several.
    pair: Direction | None = None
    pair_text: str = ""


@dataclass(frozen=True)
class FoundCorpora:
    """The corpora of a prefix, each list in a stable order."""

    prefix: str
    of_pairs: list[Corpus]  # Their names hold a pair.
    by_language: SeparateFiles
    shared: list[SharedFile]

    def all(self) -> list[Corpus]:
        """Every corpus with two languages or more."""
        general = [self.by_language] if len(self.by_language.paths) > 1 else self.shared
        if not (corpora := [*self.of_pairs, *general]):
            raise self._nothing("two of the languages", "XX", "YY")
        return corpora

    def for_pair(self, pair: Direction) -> list[Corpus]:
        """The pair's own files, or else those that it shares with other languages."""
        for corpora in (self.of_pairs, [self.by_language], self.shared):
            if matches := [corpus for corpus in corpora if set(pair) <= set(corpus.languages)]:
                return list(matches)
        raise self._nothing(str(pair), *pair)

    def _nothing(self, wanted: str, first: str, second: str) -> MnmtError:
        stem, pair = Path(self.prefix).name, f"{first}-{second}"
        return MnmtError(
            f"No files for {wanted} under the prefix {self.prefix}: expected {stem}.{pair}.{first} "
            f"with {stem}.{pair}.{second}, {stem}.{first} with {stem}.{second}, or one file "
            f"such as {stem}.{pair}.tsv. {_describe_neighbours(self.prefix)}"
        )


def find_corpora(
    prefix: str,
    languages: Sequence[str],
    encoding: str | None = None,
    order: Direction | None = None,
    columns: ColumnNames = (),
) -> FoundCorpora:
    """Look for `languages` under a prefix, which may also be a file or a downloaded folder.

    `order` gives the columns of a table that has neither a header nor a pair in its name.
    """
    stem = Path(prefix).name
    groups: dict[tuple[str, Direction | None], list[_Side]] = defaultdict(list)
    of_pairs: list[Corpus] = []
    shared = []
    for path, name in _named_files(Path(prefix), languages):
        file = CorpusFile(path, tuple(languages), order, encoding, columns)
        title = Path(plain_name(path)).stem
        if name.language and named_format(path) in (Format.XLIFF, Format.PO):
            # `app.de.xliff` is named for its target, and holds the source too.
            if pair := _pair_inside(file):
                of_pairs.append(SharedFile(title, replace(file, languages=tuple(pair), order=pair)))
        elif name.language:
            groups[name.pair_text, name.pair].append(_Side(name.language, path))
        elif pair := name.pair or _pair_in_name(path, languages):
            _check_bare_columns(file, pair)
            of_pairs.append(SharedFile(title, replace(file, languages=tuple(pair), order=pair)))
        else:
            shared.append(SharedFile(title, file))
    separate: list[Corpus] = [
        SeparateFiles(f"{stem}.{pair}", sides, encoding, columns)
        for (_, pair), files in groups.items()
        if pair is not None and (sides := _both_sides(files, pair))
    ]
    by_language = SeparateFiles(stem, _choose_sides(groups["", None], languages), encoding, columns)
    return FoundCorpora(prefix, separate + of_pairs, by_language, shared)


def find_monolingual(
    prefix: str, languages: Sequence[str], encoding: str | None, columns: ColumnNames
) -> list[SeparateFiles]:
    paths = find_corpora(prefix, languages, encoding, columns=columns).by_language.paths
    if not paths:
        raise MnmtError(
            f"No monolingual text for {', '.join(languages)} under the prefix {prefix}: expected "
            f"files such as {prefix}.{languages[0]}. {_describe_neighbours(prefix)}"
        )
    return [
        SeparateFiles(path.name, {code: path}, encoding, columns) for code, path in paths.items()
    ]


def _describe_neighbours(prefix: str) -> str:
    """A sentence for an error message, about the files that do start with the prefix."""
    folder = Path(prefix)
    paths = files_in(folder) if _is_folder(folder) else [path for path, _ in _with_prefix(folder)]
    names = [path.name for path in paths]
    shown = ", ".join(names[:_MAX_NAMES_SHOWN]) + ", ..." * (len(names) > _MAX_NAMES_SHOWN)
    if _is_folder(folder):
        kind = "a folder" if folder.is_dir() else "a zip archive"
        content = f" with {shown}" if names else ""
        example = next((path for path in sorted(folder.glob("dev*")) if path.is_dir()), None)
        example = example or folder / "train"
        return f"{prefix} is {kind}{content}. Give a prefix inside it, as in {example}."
    if any(plain_name(path).endswith((".tar", ".tgz", ".7z", ".rar")) for path in paths):
        return f"Found {shown}. Unpack the archives first."
    return f"Found {shown}." if names else "No file starts with that prefix."


class _Side(NamedTuple):
    code: str
    path: Path


def _with_prefix(prefix: Path) -> list[_Candidate]:
    paths = (path for path in files_in(prefix.parent) if path.name.startswith(prefix.name))
    return [(path, plain_name(path)[len(prefix.name) :]) for path in paths]


def _named_files(prefix: Path, languages: Sequence[str]) -> list[tuple[Path, _NameParts]]:
    found = _parse_all(_with_prefix(prefix), languages)
    is_file = prefix.is_file() or prefix in files_in(prefix.parent)
    if is_file and all(name.language for _, name in found):
        found.append((prefix, _NameParts()))
    codes = [name.language for _, name in found]
    if prefix.is_dir() and all(codes) and not any(is_among(code, languages) for code in codes):
        return _parse_all(_candidates_in(prefix), languages)
    named = []
    for path, name in found:
        inside = _parse_all(_candidates_in(path), languages) if _is_folder(path) else []
        named += inside or [(path, name)]
    return named


def _parse_all(
    candidates: list[_Candidate], languages: Sequence[str]
) -> list[tuple[Path, _NameParts]]:
    """A file counts once: not also as the archive it came from, or as WMT's `.all.xml`."""
    files: dict[str, _Candidate] = {}
    for path, ending in sorted(candidates, key=lambda candidate: candidate[1].count(".all.")):
        files.setdefault(plain_name(path).replace(".all.xml", ".xml"), (path, ending))
    names = [(path, _parse_name(ending, languages)) for path, ending in sorted(files.values())]
    # OPUS puts `Books.de-en.xml`, which only links sentence ids, beside `Books.de-en.de`.
    links = {f"{Path(name).stem}.xml" for name in files if _OPUS.fullmatch(name)}
    return [(path, name) for path, name in names if name and plain_name(path) not in links]


def _pair_inside(file: CorpusFile) -> Direction | None:
    first = next((unit for unit in read_units(file) if isinstance(unit, Unit)), None)
    matches = match_languages(first.labels if first else (), file.languages)
    return Direction(*matches.values()) if len(matches) == 2 else None


def _check_bare_columns(file: CorpusFile, named: Direction) -> None:
    if file.order == named.reverse and file.columns and not file.columns[0][0]:
        raise MnmtError(
            f"--columns could follow {file.order}, or {named} in the name of {file.path}. "
            f"Give the languages, as in {named.source}=3,{named.target}=4."
        )


def _choose_sides(files: list[_Side], languages: Sequence[str]) -> dict[str, Path]:
    codes = list(dict.fromkeys(side.code for side in files))
    matches = match_languages(languages, codes)
    free = [code for code in codes if code not in matches.values()]
    chosen = {}
    for language in languages:
        paths = [side.path for side in files if side.code == matches.get(language)]
        if len(paths) > 1:
            raise MnmtError(f"Both {paths[0]} and {paths[1]} could be '{language}'. Move one away.")
        if paths:
            chosen[language] = paths[0]
        elif len(rivals := [code for code in free if may_be_same(language, code)]) > 1:
            raise ambiguous(language, rivals, files[0].path.parent)
    return chosen


def _both_sides(files: list[_Side], pair: Direction) -> dict[str, Path]:
    """Or neither, where the files are others, such as `test.en-de.log`."""
    sides = _choose_sides(files, pair)
    for language in pair:
        if sides and language not in sides:
            raise MnmtError(f"{next(iter(sides.values()))} has no '{language}' file beside it.")
    return sides


def _is_folder(path: Path) -> bool:
    return path.is_dir() or bool(files_in(path))


def _candidates_in(folder: Path) -> list[_Candidate]:
    """The files of one corpus, as OPUS and FLORES publish it. Of a folder with several, none."""
    paths = files_in(folder)
    opus = [(path, match) for path in paths if (match := _OPUS.fullmatch(plain_name(path)))]
    if opus:
        is_one_corpus = len({match["corpus"] for _, match in opus}) == 1
        return [(path, match["ending"]) for path, match in opus if is_one_corpus]
    # FLORES has `devtest/eng.devtest`, and FLORES+ `eng_Latn.jsonl` or `devtest.eng_Latn`.
    split = re.escape(folder.resolve().name)
    flores = re.compile(
        rf"({_FLORES_CODE})\.(?:{split}|dev|devtest|{'|'.join(EXTENSIONS)})|{split}\.({_FLORES_CODE})"
    )
    matches = ((path, flores.fullmatch(plain_name(path))) for path in paths)
    return [(path, f".{match[1] or match[2]}") for path, match in matches if match]


def _parse_name(ending: str, languages: Sequence[str]) -> _NameParts | None:
    match = next(filter(None, (pattern.fullmatch(ending) for pattern in _NAMES)), None)
    if match is None:
        return None
    fields = match.groupdict()
    if text := fields.get("pair"):
        pair = _read_pair(text, languages, joined=True)
        return _NameParts(match["language"], pair, text) if pair else None
    part = fields.get("part") or fields.get("language") or ""
    if pair := _read_pair(part, languages):
        return _NameParts(pair=pair)
    return None if part not in languages and _is_some_pair(part) else _NameParts(part)


def _read_pair(text: str, languages: Sequence[str], joined: bool = False) -> Direction | None:
    """Two of `languages` in `en-de`, `eng_deu`, `en-pt-BR` or, if `joined`, WMT's `ende`."""
    if not joined and (text in languages or re.fullmatch("[a-z]+[-_][A-Z]{2}", text)):
        return None  # `fr-CA` is French, even beside Catalan.
    splits = [(text[: mark.start()], text[mark.end() :]) for mark in re.finditer("[-_:]", text)]
    if joined and not splits:
        splits = [(text[: len(text) // 2], text[len(text) // 2 :])]
    # The most even split comes first: `en-US` with `de-DE`, and not `en` with `US-de-DE`.
    for halves in sorted(splits, key=lambda halves: abs(len(halves[0]) - len(halves[1]))):
        if not any(half not in languages and _is_some_pair(half) for half in halves):
            matches = match_languages(halves, languages)
            if len(matches) == 2:
                return Direction(*matches.values())
    return None


def _pair_in_name(path: Path, languages: Sequence[str]) -> Direction | None:
    """The pair in a name such as `wikititles-v1.gu-en.tsv`."""
    pairs = (_read_pair(part, languages) for part in reversed(path.name.split(".")))
    return next(filter(None, pairs), None)


def _is_some_pair(text: str) -> bool:
    """Whether this is `en-de`, which would otherwise pass for the English of Germany."""
    from langcodes import tag_is_valid

    match = re.fullmatch("([a-z]{2,3})-([a-z]{2,3})", text)
    return bool(match and match[1] != match[2] and tag_is_valid(match[2]) and text != "pt-br")
