"""The patches that must be in place before fairseq reads its first flag.

setup.py installs this file as a top-level module, with a `.pth` file that calls `install` whenever
Python starts. So it imports nothing that is not loaded already, and does nothing until a program
imports fairseq or the libraries that configure it. A patch for a later Python is applied on every
Python, so that all behave alike.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_PLUGIN = "fairseq_mnmt"
SCRIPTS = ("fairseq_cli.generate", "fairseq_cli.interactive")
_OLD_PACKAGES = ("fairseq", "hydra")
# pytest loads hydra as a plugin, unseen by other finders. But hydra first imports omegaconf.
_TRIGGERS = (*_OLD_PACKAGES, "omegaconf")
_NEED_TYPING_IO = ("antlr4.Lexer", "antlr4.Parser", "hydra.grammar.gen.OverrideLexer")


def _allow_dataclass_defaults() -> None:
    """Python 3.11 refuses unhashable dataclass defaults, and fairseq and hydra are full of them."""
    import dataclasses

    original: Any = dataclasses.dataclass
    if getattr(original, "keeps_hash", False):
        return

    def dataclass(cls: "Any" = None, /, **options: "Any") -> "Any":
        if cls is None:
            return lambda cls: dataclass(cls, **options)
        cls = original(cls, **options)
        if cls.__hash__ is None and cls.__module__.partition(".")[0] in _OLD_PACKAGES:
            cls.__hash__ = object.__hash__
        return cls

    dataclass.keeps_hash = True  # type: ignore[attr-defined]
    dataclasses.dataclass = dataclass


def _execute_with_typing_io(execute: "Any", module: "ModuleType") -> None:
    """Python 3.13 has no `typing.io`. It is there only while a module that needs it is imported."""
    import typing

    if "typing.io" in sys.modules:
        execute(module)
        return
    sys.modules["typing.io"] = typing
    try:
        execute(module)
    finally:
        del sys.modules["typing.io"]


def _load_hydras_plugins_by_import(plugins: "Any") -> None:
    """Python 3.12 has no `find_module`, which hydra calls on what `pkgutil` gives it."""
    from importlib import import_module
    from pkgutil import walk_packages
    from types import SimpleNamespace

    finder = SimpleNamespace(find_module=lambda name: SimpleNamespace(load_module=import_module))

    def walk(**options: "Any") -> "Iterator[tuple[object, str, bool]]":
        return ((finder, found.name, found.ispkg) for found in walk_packages(**options))

    plugins.pkgutil = SimpleNamespace(walk_packages=walk)


def _recognize_optional_flags(utils: "Any") -> None:
    """fairseq knows `Optional[int]` by how it prints, and Python 3.14 prints `int | None`."""
    from typing import Union, get_args, get_origin

    original = utils.interpret_dc_type

    def interpret_dc_type(field_type: "Any") -> "Any":
        if get_origin(field_type) is Union and type(None) in get_args(field_type):
            return get_args(field_type)[0]
        return original(field_type)

    utils.interpret_dc_type = interpret_dc_type


def _means_installed_plugin(user_dir: str) -> bool:
    """True of the bare name, and of a path to a clone, which is no package but has its name."""
    if os.path.basename(user_dir) != _PLUGIN:
        return False
    return user_dir == _PLUGIN or not os.path.isfile(os.path.join(user_dir, "__init__.py"))


def _import_plugin_by_name(utils: "Any") -> None:
    """`--user-dir` is a path to fairseq, so the bare name would work only inside a checkout."""
    original = utils.import_user_module

    def import_user_module(args: object) -> None:
        if _means_installed_plugin(str(getattr(args, "user_dir", "")).rstrip("/")):
            __import__(f"{_PLUGIN}.tasks")
        else:
            original(args)

    utils.import_user_module = import_user_module


def hand_over_main(script: "Any") -> None:
    """For `generate` and `interactive`, whose `main` a program may take before the plugin loads."""
    from functools import wraps

    original, name = script.main, script.__spec__.name.rpartition(".")[2]

    @wraps(original)
    def main(cfg: "Any") -> "Any":
        if getattr(cfg.task, "_name", cfg.task) != "mnmt":
            return original(cfg)
        script.utils.import_user_module(getattr(cfg, "common", cfg))
        return getattr(sys.modules.get(f"{_PLUGIN}.tasks.generate_commands"), name, original)(cfg)

    script.main = main


_AFTER_IMPORT = {
    **dict.fromkeys(SCRIPTS, hand_over_main),
    "fairseq.dataclass.utils": _recognize_optional_flags,
    "fairseq.utils": _import_plugin_by_name,
    "hydra.core.plugins": _load_hydras_plugins_by_import,
}


class _Finder:
    """Watches imports go by, and patches the modules named above as they load."""

    def find_spec(
        self, name: str, path: "Any" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name in _TRIGGERS:
            _allow_dataclass_defaults()
            # Get ahead of pytest's finder, for the rest of hydra.
            sys.meta_path[:] = sorted(sys.meta_path, key=lambda finder: finder is not self)
        if name not in _AFTER_IMPORT and name not in _NEED_TYPING_IO:
            return None

        from importlib.machinery import PathFinder

        spec: Any = PathFinder.find_spec(name, path, target)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module: "ModuleType") -> None:
                if name in _NEED_TYPING_IO:
                    _execute_with_typing_io(execute, module)
                else:
                    execute(module)
                    _AFTER_IMPORT[name](module)

            spec.loader.exec_module = execute_and_patch
        return spec


def install() -> None:
    """Start watching. Python may read a virtual environment's `.pth` files twice."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
