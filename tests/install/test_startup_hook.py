"""The hook runs in every Python of the environment, so each test starts a new one."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace
from typing import Optional

import pytest

from fairseq_mnmt.tasks import startup_hook

# Python without `.pth` files, so that the hook is the checkout's and starts only when asked.
BARE_PYTHON = f"""
import os, site, sys
sys.path += [*site.getsitepackages([{sys.prefix!r}]), {str(Path(startup_hook.__file__).parent)!r}]
def install():
    import startup_hook
    startup_hook.install()
"""


def python(code):
    command = [sys.executable, "-S", "-c", BARE_PYTHON + dedent(code)]
    return subprocess.run(command, capture_output=True, text=True)


def test_hydra_needs_the_hook():
    assert "mutable default" in python("import hydra.conf").stderr
    assert python("install(); import hydra.conf").returncode == 0


def test_it_imports_nothing_and_patches_nothing_for_other_programs():
    done = python("""
        before = set(sys.modules)
        install(); install()
        print(set(sys.modules) - before, str(sys.meta_path).count("startup_hook"))
        import dataclasses
        print(dataclasses.dataclass.__module__)
    """)
    assert done.stdout == "{'startup_hook'} 1\ndataclasses\n"


def test_a_programs_own_dataclasses_stay_strict_beside_hydra():
    done = python("""
        install()
        import hydra.conf
        from dataclasses import dataclass

        @dataclass
        class Inner: ...
        print(Inner.__hash__)

        @dataclass(order=True)
        class Outer:
            inner: Inner = Inner()
    """)
    assert done.stdout == "None\n"
    assert "mutable default <class '__main__.Inner'>" in done.stderr


def test_hydra_runs_without_what_later_pythons_removed_and_nothing_else_gets_it_back():
    done = python("""
        import pkgutil, typing
        from importlib.machinery import FileFinder
        sys.modules.pop("typing.io", None)
        if hasattr(FileFinder, "find_module"):
            del FileFinder.find_module
        install()
        from hydra.experimental import compose, initialize
        with initialize():
            print(compose(overrides=["+beam=5"]))
        print("typing.io" in sys.modules, hasattr(FileFinder, "find_module"))
        print(pkgutil.walk_packages.__module__)
    """)
    assert done.stdout == "{'beam': 5}\nFalse False\npkgutil\n", done.stderr


@pytest.mark.parametrize(
    ("field_type", "flag_type"),
    [(Optional[int], int), (Optional[list[str]], list[str]), (float, "left to fairseq")],
)
def test_an_optional_flag_has_the_type_inside(field_type, flag_type):
    utils = SimpleNamespace(interpret_dc_type=lambda _: "left to fairseq")
    startup_hook._recognize_optional_flags(utils)
    assert utils.interpret_dc_type(field_type) == flag_type


def test_pytest_can_load_hydras_plugin(tmp_path):
    test = """
        def test_it(hydra_restore_singletons):
            import hydra.core.plugins, pkgutil
            assert hydra.core.plugins.pkgutil is not pkgutil
    """
    (tmp_path / "test_it.py").write_text(dedent(test))
    done = python(f"""
        install()
        os.chdir({str(tmp_path)!r})
        import pytest
        pytest.main(["-q", "-p", "no:hypothesispytest"])
    """)
    assert "1 passed" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("user_dir", "left_to_fairseq"),
    [
        ("fairseq_mnmt", False),
        ("fairseq_mnmt/", False),
        ("./fairseq_mnmt", False),  # A clone.
        ("fairseq_mnmt/fairseq_mnmt", True),  # The package in it.
        ("other_plugin", True),
        (None, True),
    ],
)
def test_which_user_dir_means_the_installed_plugin(
    tmp_path, monkeypatch, user_dir, left_to_fairseq
):
    (tmp_path / "fairseq_mnmt/fairseq_mnmt").mkdir(parents=True)
    (tmp_path / "fairseq_mnmt/fairseq_mnmt/__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    by_name, by_path = [], []
    monkeypatch.setattr(startup_hook, "__import__", by_name.append, raising=False)
    utils = SimpleNamespace(import_user_module=by_path.append)
    startup_hook._import_plugin_by_name(utils)

    args = SimpleNamespace(user_dir=user_dir)
    utils.import_user_module(args)
    assert (by_name, by_path) == (([], [args]) if left_to_fairseq else (["fairseq_mnmt.tasks"], []))
