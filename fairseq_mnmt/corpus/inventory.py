"""Which corpora a project has and what each is for, whether flags or a corpus list named them."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, permutations
from pathlib import Path

import yaml

from fairseq_mnmt.corpus.corpora import Corpus, SeparateFiles
from fairseq_mnmt.corpus.discovery import FoundCorpora, find_corpora, find_monolingual
from fairseq_mnmt.corpus.records import ColumnNames, check_columns, check_languages, parse_columns
from fairseq_mnmt.corpus.text import is_encoding, read_text
from fairseq_mnmt.corpus.yaml_nodes import TRUTH, compose
from fairseq_mnmt.errors import MnmtError, did_you_mean
from fairseq_mnmt.languages import (
    Direction,
    is_same,
    languages_of,
    match_language,
    parse_code,
    standard_code,
)

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1  # Of a corpus list.
_TOP_KEYS = ("format_version", "pairs", "monolingual", "valid", "test")
_PAIR_KEYS = ("train", "weight", "one_way")
_SETTINGS = ("weight", "direction", "tag")  # of one corpus


@dataclass(frozen=True)
class SeparateCorpus:
    """An entry with a weight, direction or tag of its own, which keep it apart in its pair."""

    name: str
    corpora: Sequence[Corpus]
    directions: Sequence[Direction]
    weight: float | None
    is_tagged: bool


@dataclass(frozen=True)
class PairCorpora:
    """The parallel text of two languages."""

    pair: Direction
    corpora: Sequence[Corpus]  # those with no settings of their own
    one_way: bool = False
    weight: float | None = None
    separate: Sequence[SeparateCorpus] = ()

    @property
    def plain_directions(self) -> list[Direction]:
        return [self.pair] if self.one_way else [self.pair, self.pair.reverse]

    @property
    def directions(self) -> list[Direction]:
        return list(self.texts_by_direction())

    @property
    def supervised(self) -> list[Direction]:
        untagged = [each for each in self.separate if not each.is_tagged]
        return replace(self, separate=untagged).directions

    def texts_by_direction(self) -> Counter[Direction]:
        plain = self.plain_directions if self.corpora else []
        return Counter(chain(plain, *(each.directions for each in self.separate)))


@dataclass(frozen=True)
class Inventory:
    pairs: Sequence[PairCorpora]
    monolingual: Sequence[SeparateFiles] = ()  # Each has one language.
    valid: Sequence[Corpus] = ()
    test: Sequence[Corpus] = ()

    @property
    def languages(self) -> list[str]:
        paired = languages_of(entry.pair for entry in self.pairs)
        return sorted({*paired, *(corpus.languages[0] for corpus in self.monolingual)})

    @property
    def plain_pairs(self) -> list[Direction]:
        """Those that have text with no settings of its own."""
        return [entry.pair for entry in self.pairs if entry.corpora]

    @property
    def directions(self) -> list[Direction]:
        return [direction for entry in self.pairs for direction in entry.directions]

    @property
    def supervised(self) -> list[Direction]:
        return [direction for entry in self.pairs for direction in entry.supervised]

    @property
    def weights(self) -> dict[Direction, float]:
        """A pair's weight is split evenly between its directions."""
        return {
            direction: entry.weight / len(entry.directions)
            for entry in self.pairs
            if entry.weight is not None
            for direction in entry.directions
        }


@dataclass(frozen=True)
class Prefixes:
    train: str
    valid: str | None = None
    test: str | None = None
    mono: str | None = None


def inventory_from_prefixes(
    pairs: Sequence[Direction],
    prefixes: Prefixes,
    one_way: bool,
    encoding: str | None,
    columns: ColumnNames = (),
) -> Inventory:
    """With `one_way`, only the directions in `pairs` are trained, which may hold both of a pair."""
    places = {pair: index for index, pair in enumerate(pairs)}
    unordered = [pair for pair, place in places.items() if places.get(pair.reverse, place) >= place]
    check_pairs(unordered)
    languages = languages_of(pairs)
    order = unordered[0] if len(unordered) == 1 else None
    train = find_corpora(prefixes.train, languages, encoding, order, columns)
    entries = [
        PairCorpora(pair, train.for_pair(pair), one_way and pair.reverse not in places)
        for pair in unordered
    ]
    valid, test = (
        find_corpora(prefix, languages, encoding, order, columns).all() if prefix else []
        for prefix in (prefixes.valid, prefixes.test)
    )
    monolingual = (
        find_monolingual(prefixes.mono, languages, encoding, columns) if prefixes.mono else []
    )
    return Inventory(entries, monolingual, valid, test)


def check_pairs(pairs: Sequence[Direction]) -> None:
    """Each pair has two languages and is named once, and each language has one spelling."""
    if not pairs:
        raise MnmtError("Name at least one language pair, such as en-de.")
    seen: set[Direction] = set()
    for pair in pairs:
        if pair.source == pair.target:
            raise MnmtError(f"{pair} has one language twice. Give such text as monolingual text.")
        if pair in seen:
            raise MnmtError(f"{pair} is given twice. One entry serves both directions.")
        seen |= {pair, pair.reverse}
    for first, second in permutations(filter(str.isalpha, languages_of(pairs)), 2):
        if standard_code(first) == second and is_same(first, second):
            raise MnmtError(f"'{second}' and '{first}' are one language. Use one spelling.")


def read_corpus_list(
    path: Path, encoding: str | None = None, columns: ColumnNames = ()
) -> Inventory:
    """Check the list, and find its files. Paths are relative to the list's folder."""
    root = compose("".join(read_text(path, encoding)), path)
    if root is None:
        raise MnmtError(f"{path} is empty. A corpus list needs the key 'pairs'.")
    reader = _CorpusListReader(path, encoding, columns)
    try:
        return reader.inventory(root)
    except MnmtError as error:
        raise MnmtError(f"{path}, line {reader.line}: {error}") from None


@dataclass
class _CorpusListReader:
    path: Path
    encoding: str | None
    columns: ColumnNames
    line: int = 1  # Of the node being read, for error messages.
    languages: list[str] = field(default_factory=list)

    def inventory(self, root: yaml.Node) -> Inventory:
        top = self._mapping(root)
        if "format_version" in top:
            version = self._text(top["format_version"])
            if not version.isdecimal() or int(version) > FORMAT_VERSION:
                raise MnmtError(
                    f"this release reads format_version {FORMAT_VERSION}, not {version}. "
                    "Upgrade fairseq_mnmt."
                )
        top = self._mapping(root, _TOP_KEYS, required="pairs")
        pair_nodes = self._mapping(top["pairs"])
        pairs = [Direction.parse(self._at(key)) for key, _ in top["pairs"].value]
        check_pairs(pairs)
        mono = self._mapping(top["monolingual"]) if "monolingual" in top else {}
        self.languages = languages_of(pairs)
        spelling = {code: match_language(parse_code(code), self.languages) or code for code in mono}
        self.languages = sorted({*self.languages, *spelling.values()})
        entries = [self._pair(*item) for item in zip(pairs, pair_nodes.values(), strict=True)]
        self._at(top["pairs"])
        if len({entry.weight is None for entry in entries}) > 1:
            raise MnmtError("give a weight for every pair, or for none.")
        if all(entry.weight == 0 for entry in entries):
            raise MnmtError("at least one weight must be above 0.")
        if not any(entry.supervised for entry in entries):
            raise MnmtError("every corpus has a tag, but a model must learn from text without one.")
        monolingual = [
            corpus for code, node in mono.items() for corpus in self._mono(spelling[code], node)
        ]
        order = pairs[0] if len(pairs) == 1 else None
        valid, test = (self._held_out(top.get(split), order) for split in ("valid", "test"))
        return Inventory(entries, monolingual, valid, test)

    def _pair(self, pair: Direction, node: yaml.Node) -> PairCorpora:
        is_mapping = isinstance(node, yaml.MappingNode)
        keys = self._mapping(node, _PAIR_KEYS, required="train") if is_mapping else {"train": node}
        one_way = "one_way" in keys and self._truth(keys["one_way"])
        weight = self._weight(keys["weight"]) if "weight" in keys else None
        entry = PairCorpora(pair, (), one_way, weight)
        corpora: list[Corpus] = []
        separate: dict[str, SeparateCorpus] = {}
        for item in self._items(keys["train"]):
            files, settings = self._without_settings(item, pair)
            found = self._corpora(files, pair, pair, lambda x: x.for_pair(pair), _SETTINGS)
            is_tagged = "tag" in settings and self._tag(settings.pop("tag"))
            if not settings and not is_tagged:
                corpora += found
                continue
            directions, weight = entry.plain_directions, None
            if "direction" in settings:
                directions = [self._direction(settings["direction"], pair)]
            if "weight" in settings and not (weight := self._weight(settings["weight"])):
                raise MnmtError("a corpus's weight must be above 0. Or leave the corpus out.")
            name = self._name(files, pair)
            name += f" #{len(separate) + 1}" * (name in separate)
            separate[name] = SeparateCorpus(name, found, directions, weight, is_tagged)
        entry = replace(entry, corpora=corpora, separate=list(separate.values()))
        texts = entry.texts_by_direction()
        for each in entry.separate:
            if each.weight and all(texts[direction] == 1 for direction in each.directions):
                logger.warning(
                    f"warning: {self.path}: the weight of {each.name} does nothing, since no other "
                    f"corpus of {pair} shares its directions. Give the pairs weights instead."
                )
        return entry

    def _without_settings(
        self, node: yaml.Node, pair: Direction
    ) -> tuple[yaml.Node, dict[str, yaml.Node]]:
        """A corpus's entry, less its weight, direction and tag, and those."""
        if not isinstance(node, yaml.MappingNode):
            return node, {}
        # `tag` is also a language's code.
        own = {k: v for k, v in self._mapping(node).items() if k in _SETTINGS and k not in pair}
        rest = [(key, value) for key, value in node.value if key.value not in own]
        return yaml.MappingNode(node.tag, rest, node.start_mark), own

    def _name(self, node: yaml.Node, pair: Direction) -> str:
        """The end of an entry's path, or of its first language's."""
        keys = self._mapping(node)
        return "/".join(Path(self._text(keys.get("path") or keys[pair.source])).parts[-2:])

    def _direction(self, node: yaml.Node, pair: Direction) -> Direction:
        codes = [match_language(code, pair) for code in Direction.parse(self._text(node))]
        for direction in (pair, pair.reverse):
            if codes == list(direction):
                return direction
        raise MnmtError(f"the direction '{node.value}' is neither {pair} nor {pair.reverse}.")

    def _tag(self, node: yaml.Node) -> bool:
        if self._text(node).lower() not in TRUTH:
            raise MnmtError(f"a tag has no name: write 'tag: true', not '{node.value}'.")
        return self._truth(node)

    def _mono(self, language: str, node: yaml.Node) -> Iterator[SeparateFiles]:
        for item in self._items(node):
            keys, encoding, columns = self._entry(item, ())
            path = self._existing(self._path(keys["path"]))
            yield SeparateFiles(path.name, {language: path}, encoding, columns)

    def _held_out(self, node: yaml.Node | None, order: Direction | None) -> list[Corpus]:
        items = self._items(node) if node else ()
        found = (self._corpora(item, self.languages, order, FoundCorpora.all) for item in items)
        return list(chain.from_iterable(found))

    def _corpora(
        self,
        node: yaml.Node,
        languages: Sequence[str],
        order: Direction | None,
        choose: Callable[[FoundCorpora], list[Corpus]],
        other_keys: Sequence[str] = (),
    ) -> list[Corpus]:
        keys, encoding, columns = self._entry(node, (*languages, *other_keys))
        if "path" in keys:
            prefix = str(self._path(keys["path"]))
            return choose(find_corpora(prefix, languages, encoding, order, columns))
        files = {code: self._existing(self._path(value)) for code, value in keys.items()}
        return [SeparateFiles(next(iter(files.values())).stem, files, encoding, columns)]

    def _entry(
        self, node: yaml.Node, known: Sequence[str]
    ) -> tuple[dict[str, yaml.Node], str | None, ColumnNames]:
        """Its `path` or else a file for each language, its encoding, and its columns."""
        if not isinstance(node, yaml.MappingNode):
            return {"path": node}, self.encoding, self.columns
        keys = self._mapping(node, ("path", "encoding", "columns", *known))
        encoding = self._text(keys.pop("encoding")) if "encoding" in keys else self.encoding
        if encoding and not is_encoding(encoding):
            raise MnmtError(f"'{encoding}' is not an encoding such as cp1252 or gb18030.")
        columns = self._columns(keys.pop("columns")) if "columns" in keys else self.columns
        if list(keys) != ["path"] and ("path" in keys or len(keys) < 2):
            raise MnmtError("give either 'path' or a file for each language.")
        return keys, encoding, columns

    def _columns(self, node: yaml.Node) -> ColumnNames:
        """`{en: 3, de: 4}`, `[3, 4]`, or what the flag takes."""
        if isinstance(node, yaml.MappingNode):
            columns = check_columns((k, self._text(v)) for k, v in self._mapping(node).items())
        elif isinstance(node, yaml.SequenceNode):
            columns = check_columns(("", self._text(item)) for item in self._items(node))
        else:
            columns = parse_columns(self._text(node))
        check_languages(columns, self.languages)
        return columns

    def _path(self, node: yaml.Node) -> Path:
        try:
            return self.path.parent / Path(self._text(node)).expanduser()
        except (RuntimeError, ValueError):
            raise MnmtError(f"{node.value} starts with ~, but names no user's home.") from None

    @staticmethod
    def _existing(path: Path) -> Path:
        if not path.exists():
            raise MnmtError(f"{path} does not exist.")
        return path

    def _weight(self, node: yaml.Node) -> float:
        try:
            weight = float(self._text(node))
        except ValueError:
            weight = math.nan
        if not 0 <= weight < math.inf:
            raise MnmtError(f"the weight '{node.value}' is not a number of 0 or more.")
        return weight

    def _truth(self, node: yaml.Node) -> bool:
        if self._text(node).lower() not in TRUTH:
            raise MnmtError(f"'{node.value}' is neither true nor false.")
        return TRUTH[node.value.lower()]

    def _at(self, node: yaml.Node) -> str:
        self.line = node.start_mark.line + 1
        return node.value if isinstance(node, yaml.ScalarNode) else ""

    def _text(self, node: yaml.Node) -> str:
        if not self._at(node):
            raise MnmtError("expected a single value here.")
        return node.value

    def _items(self, node: yaml.Node) -> list[yaml.Node]:
        """A list of one may be written without its brackets."""
        return node.value if isinstance(node, yaml.SequenceNode) and node.value else [node]

    def _mapping(
        self, node: yaml.Node, known: Collection[str] | None = None, required: str | None = None
    ) -> dict[str, yaml.Node]:
        self._at(node)
        if not isinstance(node, yaml.MappingNode):
            raise MnmtError("expected 'key: value' entries here.")
        entries = {}
        for key_node, value in node.value:
            key = self._text(key_node)
            if key in entries:
                raise MnmtError(f"'{key}' is given twice.")
            if known is not None and key not in known:
                hint = did_you_mean(key, known) or f" Known here: {', '.join(known)}."
                raise MnmtError(f"unknown key '{key}'.{hint}")
            entries[key] = value
        if required and required not in entries:
            raise MnmtError(f"the key '{required}' is missing.")
        return entries
