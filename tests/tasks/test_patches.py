"""`tasks/patches.py` lists all that we replace."""

from functools import partial

import fairseq_jobs
import pytest
import quick_hydra
from runs_for_tests import LAST, SMALL, assert_same_run

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.tasks.patches import PATCHED

pytestmark = pytest.mark.slow

# It runs before the plugin is loaded. The hook has run already, so its work is known by its file.
SPY = """
import dataclasses, logging, sys, fairseq_cli.generate, fairseq_cli.interactive

def names():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(("fairseq.", "fairseq_cli", "hydra", "omegaconf", "torch", "logging")):
            if type(module) is not type(sys) or module.__name__ != name:
                continue
            for key, value in list(vars(module).items()):
                found[f"{name}.{key}"] = value
                if type(value) is type and value.__module__ == name:
                    found |= {f"{name}.{key}.{k}": x for k, x in vars(value).items()}
    return found

def is_the_hooks(value):
    if value is dataclasses.dataclass:  # Python's own name, which many modules import
        return False
    inside = vars(value).values() if type(value) is type(sys.implementation) else [value]
    return any(type(x) is type(names) and "mnmt_hook" in x.__code__.co_filename for x in inside)

def is_ours(value):
    owner = value.func if type(value).__name__ == "partial" else value
    return "fairseq_mnmt" in str(getattr(owner, "__module__", ""))

class Spy(logging.Handler):
    def emit(self, record):
        if "done training" in record.getMessage():
            from fairseq_mnmt.tasks.launch import supervising
            with supervising(cpu_workers=2):
                now = names()
            changed = {x for x in now if now[x] is not before.get(x) and is_ours(now[x])}
            if "mnmt_hook" in dataclasses.dataclass.__code__.co_filename:
                changed.add("dataclasses.dataclass")
            print("patched:", *sorted(changed | {x for x in now if is_the_hooks(now[x])}))

before = names()
logging.getLogger("fairseq_mnmt").addHandler(Spy())
"""


def test_a_run_replaces_the_listed_names_and_no_others(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_attn", "--max-update", 1, "--save-dir", tmp_path]
    done = fairseq_jobs.run("train", demo_data, *flags, before=partial(exec, SPY, {}))
    assert done.returncode == 0, done.stderr
    assert f"patched: {' '.join(sorted(PATCHED))}\n" in done.stdout
    assert len(PATCHED) <= 12


def test_the_tests_own_shortcut_through_hydra_changes_no_run(demo_data, tmp_path):
    flags = [*SMALL, "--arch", "mnmt_cpg", "--max-update", 2, "--save-dir", tmp_path / "run"]
    for name, before in (("quick", None), ("stock", quick_hydra.uninstall)):
        assert fairseq_jobs.run("train", demo_data, *flags, before=before).returncode == 0
        (tmp_path / "run").rename(tmp_path / name)
    quick, stock = (Checkpoint.load(tmp_path / x / LAST).state["cfg"] for x in ("quick", "stock"))
    assert quick == stock
    assert_same_run(tmp_path / "quick", tmp_path / "stock")
