import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import grimp
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from fairseq_mnmt.cli import doctor

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"
PROJECT = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]


def test_every_imported_library_is_declared():
    extras = [lines for name, lines in PROJECT["optional-dependencies"].items() if name != "dev"]
    lines = chain(PROJECT["dependencies"], *extras)
    declared = {canonicalize_name(Requirement(line).name) for line in lines}
    graph = grimp.build_graph("fairseq_mnmt", include_external_packages=True, cache_dir=None)
    imported = {module.partition(".")[0] for module in graph.modules}
    owners = packages_distributions()
    undeclared = {
        name
        for name in imported - sys.stdlib_module_names - {"fairseq_mnmt"}
        if declared.isdisjoint(map(canonicalize_name, owners.get(name, ())))
    }
    assert "torch" in imported
    assert undeclared == set()


def test_the_set_up_script_and_the_doctor_name_the_declared_versions():
    allowed = SpecifierSet(PROJECT["requires-python"])
    minors = [minor for minor in range(99, 0, -1) if f"3.{minor}" in allowed]
    script = (PYPROJECT.parent / "scripts/setup.sh").read_text()
    assert f"python_versions=({' '.join(f'3.{minor}' for minor in minors)})" in script
    assert [(3, minors[0]), (3, minors[-1])] == [doctor._NEWEST_PYTHON, doctor._OLDEST_PYTHON]
    assert f"fairseq=={re.search('fairseq_version=(.*)', script)[1]}" in PROJECT["dependencies"]
