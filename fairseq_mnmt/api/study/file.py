"""A study file as flags, each of which knows the place that set it."""

import os
import re
from argparse import Action
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import Field, dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, get_args

import yaml

from fairseq_mnmt.api.prepare import PrepareOptions
from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.corpus.yaml_nodes import TRUTH, read_settings
from fairseq_mnmt.errors import MnmtError, did_you_mean
from fairseq_mnmt.evaluation.options import EvaluateOptions
from fairseq_mnmt.flags import checked, flags_of, spell
from fairseq_mnmt.tasks.catalogue import PATHS, Catalogue, KnownFlag

SECTIONS = ("prepare", "train", "grid", "systems", "evaluate")
PAIRWISE = "pairwise"  # A switch of our own among those of training: a model for each direction.
_MOST_RUNS, _SHOWN = 1000, 60
_SET_BY_STUDY = {"destdir", "models", "data", "save_dir", "checkpoint_suffix", "no_save", "config"}
_SET_BY_STUDY |= {"user_dir", "task", "help"}
_PARSERS: dict[type, tuple[Any, str]] = {
    bool: (lambda text: TRUTH[text.lower()], "true or false"),
    int: (int, "a whole number"),
    float: (float, "a number"),
}


class Setting(NamedTuple):
    step: str  # prepare, train or evaluate
    name: str  # of the flag's field
    value: Any  # None leaves the flag out. A training flag's is as it would be typed.
    place: str


@dataclass(frozen=True)
class Variant:
    """One point of the grid, in one of the systems. Those of one name differ only in the seed."""

    name: str
    settings: Sequence[Setting]  # A later one wins.

    def keywords(self, step: str) -> dict[str, Any]:
        values = {each.name: each.value for each in self.settings if each.step == step}
        return {name: values[name] for name in sorted(values) if values[name] is not None}

    def place(self, name: str) -> str:
        return [each.place for each in self.settings if each.name == name][-1]

    @contextmanager
    def placing_errors(self, step: str, otherwise: str) -> Iterator[None]:
        """Put an error down to the first flag that it names, or else to a value that it quotes."""
        try:
            yield
        except MnmtError as error:
            own = [x for x in self.settings if x.step == step]
            places = {word: x.place for x in own for word in re.split("[,=-]", str(x.value))}
            places |= {word: x.place for x in own for word in (str(x.value), spell(x.name))}
            flags = re.findall(r"--[\w-]+", str(error))
            values = re.findall(r"(?: '|prefix )([^\s':]+)", str(error))
            named = (places[x] for x in (*flags, *values) if x in places)
            raise MnmtError(f"{next(named, otherwise)}: {error}") from None


class _Entry(NamedTuple):
    key: str
    node: yaml.Node
    place: str


class StudyFile:
    def __init__(self, path: Path, overrides: Iterable[str] = ()) -> None:
        self.path = path
        root = read_settings(path)
        if root is None:
            raise MnmtError(f"{path} is empty. A study starts with the section 'prepare'.")
        self._sections = {each.key: each for each in self._entries(_Entry("", root, str(path)))}
        for key, _, place in self._sections.values():
            if key not in SECTIONS:
                hint = did_you_mean(key.lower(), SECTIONS) or f" Known: {', '.join(SECTIONS)}."
                raise MnmtError(f"{place}: a study has no such section.{hint}")
        if "prepare" not in self._sections:
            raise MnmtError(f"{path} needs the section 'prepare', with `mnmt prepare`'s flags.")
        catalogue = Catalogue.of_training({})
        catalogue[spell(PAIRWISE)] = KnownFlag(Action([], PAIRWISE, nargs=0), [])
        self._flags: dict[str, Mapping[str, Any]] = {
            "prepare": {spell(each.name): each for each in flags_of(PrepareOptions)},
            "train": {option: x for option, x in catalogue.items() if option[:2] == "--"},
            "evaluate": {spell(each.name): each for each in flags_of(EvaluateOptions)},
        }
        self._overrides = [self._setting(_override(x), "train", *self._flags) for x in overrides]

    def place(self, section: str) -> str:
        return self._sections[section].place if section in self._sections else str(self.path)

    def variants(self) -> list[Variant]:
        """Each system at each point of the grid."""
        common = [x for step in self._flags for x in self._read(self._sections.get(step), step)]
        axes = [self._axis(each) for each in self._entries(self._sections.get("grid"))]
        systems = {
            each.key: self._read(each, "train", "prepare")
            for each in self._entries(self._sections.get("systems"))
        }
        varied = {x[:2] for axis in axes for x in axis.values()}
        for each in (x for settings in systems.values() for x in settings if x[:2] in varied):
            raise MnmtError(f"{each.place}: the grid sets this flag too. Keep one of the two.")
        fixed = {each[:2] for each in self._overrides}
        axes = [axis for axis in axes if next(iter(axis.values()))[:2] not in fixed]
        if (runs := prod(map(len, axes)) * (len(systems) or 1)) > _MOST_RUNS:
            raise MnmtError(f"{self.place('grid')}: {runs:,} runs are over {_MOST_RUNS:,}.")
        variants = []
        for (system, own), *point in product((systems or {"": []}).items(), *axes):
            chosen = [axis[label] for axis, label in zip(axes, point, strict=True)]
            labels = zip(point, chosen, axes, strict=True)
            parts = [system, *(x for x, y, axis in labels if len(axis) > 1 and y.name != "seed")]
            name = " ".join(filter(None, parts)).replace("/", "_") or self.path.stem
            variants.append(Variant(name, [*common, *own, *chosen, *self._overrides]))
        return variants

    def _axis(self, entry: _Entry) -> dict[str, Setting]:
        """Each value, by its part in a system's name."""
        is_list = isinstance(entry.node, yaml.SequenceNode)
        axis: dict[str, Setting] = {}
        for node in entry.node.value if is_list else [entry.node]:
            setting = self._setting(entry._replace(node=node), "train", "prepare")
            text = "default" if setting.value is None else ",".join(_texts(node))
            is_scheme = setting.name == "arch"
            label = text.removeprefix("mnmt_") if is_scheme else f"{spell(setting.name)[2:]}={text}"
            if setting in axis.values():
                raise MnmtError(f"{entry.place}: {excerpt(text, _SHOWN)} is in the list twice.")
            axis[label] = setting
        if not axis:
            raise MnmtError(f"{entry.place}: the list has no value.")
        return axis

    def _read(self, section: _Entry | None, *steps: str) -> list[Setting]:
        return [self._setting(entry, *steps) for entry in self._entries(section)]

    def _entries(self, parent: _Entry | None) -> list[_Entry]:
        if parent is None or _is_null(parent.node):
            return []
        if not isinstance(parent.node, yaml.MappingNode):
            raise MnmtError(f"{parent.place}: expected 'key: value' entries here.")
        entries: dict[str, _Entry] = {}
        for key, node in parent.node.value:
            place = f"{self.path}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode) or not key.value.strip(". "):
                raise MnmtError(f"{place}: a key is one name.")
            entry = _Entry(key.value, node, f"{place}, key '{excerpt(key.value, _SHOWN)}'")
            if entries.setdefault(_option(key.value).casefold(), entry) is not entry:
                raise MnmtError(f"{entry.place}: it is given twice.")
        return list(entries.values())

    def _setting(self, entry: _Entry, *steps: str) -> Setting:
        """The first of these steps that has such a flag gets it."""
        option = _option(entry.key)
        owners = [step for step in (*steps, *self._flags) if option in self._flags[step]]
        try:
            if not owners:
                known = (x[2:] for step in steps for x in self._flags[step])
                raise MnmtError(f"there is no such flag.{did_you_mean(option[2:].lower(), known)}")
            flag = self._flags[step := owners[0]][option]
            if flag.name in _SET_BY_STUDY:
                raise MnmtError("a study does not take this flag. Leave it out.")
            if step not in steps:
                raise MnmtError(f"this flag belongs in the section '{step}'.")
            convert = _as_typed if step == "train" else _as_keyword
            value = None if _is_null(entry.node) else convert(entry.node, flag)
        except MnmtError as error:
            raise MnmtError(f"{entry.place}: {error}") from None
        return Setting(step, flag.name, value, entry.place)


def _override(text: str) -> _Entry:
    key, is_joined, value = text.partition("=")
    if not is_joined:
        raise MnmtError(f"--set takes KEY=VALUE, as in max-update=100, not '{text}'.")
    tag = "tag:yaml.org,2002:" + ("str" if value else "null")
    return _Entry(key, yaml.ScalarNode(tag, value), f"--set {key}")


def _option(key: str) -> str:
    return spell(key.lstrip("-"))


def _is_null(node: yaml.Node) -> bool:
    return node.tag == "tag:yaml.org,2002:null"


def _texts(node: yaml.Node) -> list[str]:
    """One value, a list of them, or a mapping as `key=value`."""
    if isinstance(node, yaml.MappingNode):
        rows = node.value
    else:
        rows = [[x] for x in (node.value if isinstance(node, yaml.SequenceNode) else [node])]
    for each in (x for row in rows for x in row):
        if not isinstance(each, yaml.ScalarNode) or re.search("[\0\n]", each.value.strip()):
            raise MnmtError("expected a value on one line, or a list of them.")
    return ["=".join(each.value.strip() for each in row) for row in rows]


def _single(texts: list[str]) -> str:
    if len(texts) != 1:
        raise MnmtError("this flag takes one value. To try several, list them in 'grid'.")
    return texts[0]


def _as_typed(node: yaml.Node, flag: KnownFlag) -> str:
    """Numbers and switches get one spelling, so that a run is known again under another."""
    texts = _texts(node)
    kind = bool if flag.is_switch else {"lr": float}.get(flag.name, flag.action.type)
    if flag.name in PATHS:
        return os.path.expanduser(_single(texts))  # noqa: PTH111 (leaves an unknown ~name)
    is_single = kind in _PARSERS or flag.action.choices or flag.name == "update_freq"
    flag.check(text := _single(texts) if is_single else ",".join(texts))
    return str(_parsed(text, kind)) if kind in _PARSERS else text


def _as_keyword(node: yaml.Node, flag: Field) -> Any:
    texts, kinds = _texts(node), (flag.type, *get_args(flag.type))
    value: Any = texts[0] if isinstance(node, yaml.ScalarNode) else texts
    if kind := next((x for x in _PARSERS if x in kinds), None):
        value = _parsed(_single(texts), kind)
    checked(flag, spell(flag.name), value)
    return value


def _parsed(text: str, kind: type) -> Any:
    parse, wanted = _PARSERS[kind]
    try:
        return parse(text)
    except (KeyError, ValueError):
        raise MnmtError(f"expected {wanted}, not '{excerpt(text, _SHOWN)}'.") from None
