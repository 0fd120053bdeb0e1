"""Real installs of this project into new environments, which borrow the libraries of ours."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
TOP_FILES = ["LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py"]

# The real demo, but with few updates and few test lines.
SHORT_DEMO = """
import sys
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus import generated
from fairseq_mnmt.cli import demo
generated.HELD_OUT_LINES = 2
demo._UPDATES = 2
del demo._SAMPLES["en", "de"]
sys.exit(main(["demo"]))
"""


def run(*command, cwd, check=True, shell=False):
    # Nothing of the environment that runs the tests may be found by accident.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = os.pathsep.join(
        folder for folder in os.get_exec_path() if not Path(folder, "mnmt").exists()
    )
    done = subprocess.run(command, cwd=cwd, env=env, shell=shell, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


def files_under(folder):
    paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in paths if "__pycache__" not in path.parts}


class Environment:
    """A virtual environment that sees all our libraries except those whose name has `without`."""

    def __init__(self, folder, without=()):
        self.folder, borrowed = folder / "venv", folder / "borrowed"
        venv.create(self.folder, symlinks=True)
        self.python = self.folder / "bin/python"
        self.mnmt = self.folder / "bin/mnmt"
        (self.site,) = self.folder.glob("lib/python*/site-packages")
        borrowed_site = borrowed / self.site.relative_to(self.folder)
        borrowed_site.mkdir(parents=True)
        for path in Path(sysconfig.get_path("purelib")).iterdir():
            if not any(name in path.name for name in ("fairseq_mnmt", "__pycache__", *without)):
                (borrowed_site / path.name).symlink_to(path)
        (self.site / "borrowed.pth").write_text(str(borrowed_site))
        (borrowed / "bin").mkdir()
        shutil.copy(Path(sysconfig.get_path("scripts"), "fairseq-train"), borrowed / "bin")

    def install(self, tool, *source):
        flags = ["--no-deps", "--no-index", "--no-build-isolation"]
        self.call(tool, "install", *flags, *["--no-compile"] * (tool == "pip"), *source)

    def uninstall(self, tool):
        self.call(tool, "uninstall", "fairseq_mnmt", *(["--yes"] if tool == "pip" else []))

    def call(self, tool, *arguments):
        if tool == "pip":
            return run(self.python, "-m", "pip", "--no-cache-dir", *arguments, cwd=self.folder)
        flags = ["--no-cache", "--python", self.python]
        return run(find_uv_bin(), "pip", *arguments, *flags, cwd=self.folder)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    clone = tmp_path_factory.mktemp("parent") / "fairseq_mnmt"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fairseq_mnmt", clone / "fairseq_mnmt", ignore=ignore)
    for name in TOP_FILES:
        shutil.copy(ROOT / name, clone)
    settings = ["-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run("git", *settings, *command, cwd=clone)
    return clone


@pytest.fixture(scope="module")
def sources(clone, tmp_path_factory):
    dist = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, cwd=clone)
    return {
        "wheel": [*dist.glob("*.whl")],  # `build` makes it from the sdist.
        "sdist": [*dist.glob("*.tar.gz")],
        "git": [f"git+{clone.as_uri()}"],
        "editable": ["--editable", clone],
    }


@pytest.mark.parametrize(
    ("tool", "source"), [("pip", "wheel"), ("uv", "sdist"), ("uv", "git"), ("pip", "editable")]
)
def test_install_is_whole_and_uninstall_leaves_nothing(tmp_path, clone, sources, tool, source):
    environment = Environment(tmp_path)
    before = files_under(environment.folder)
    environment.install(tool, *sources[source])

    # hydra.conf needs the hook. From here, the clone itself could pass for the package.
    code = "import hydra.conf, fairseq_mnmt; print(fairseq_mnmt.__file__)"
    package = Path(run(environment.python, "-c", code, cwd=clone.parent).stdout.strip()).parent
    assert package.parent == (clone if source == "editable" else environment.site)
    assert files_under(package) == files_under(clone / "fairseq_mnmt")
    assert "--destdir" in run(environment.mnmt, "demo", "--help", cwd=clone.parent).stdout

    environment.uninstall(tool)
    assert files_under(environment.folder) - before <= {Path(".lock")}  # uv's own.
    done = run(environment.python, "-c", "import sys; print(sys.meta_path)", cwd=tmp_path)
    assert "mnmt" not in done.stdout and done.stderr == ""


def test_pip_resolves_the_requirements_to_what_the_tests_run_on(tmp_path, sources):
    (wheel,) = sources["wheel"]
    flags = ["--dry-run", "--no-index", "--quiet", "--report", "-"]
    report = json.loads(Environment(tmp_path).call("pip", "install", *flags, wheel).stdout)
    assert [item["metadata"]["name"] for item in report["install"]] == ["fairseq_mnmt"]


def test_demo_runs_from_a_wheel_beside_a_clone(tmp_path, clone, sources):
    environment = Environment(tmp_path)
    environment.install("uv", "--compile-bytecode", *sources["wheel"])
    done = run(environment.python, "-c", SHORT_DEMO, cwd=clone.parent)

    shown = [line.split()[1:3] for line in done.stderr.splitlines() if line.startswith("$ ")]
    assert shown[:3] == [
        ["mnmt", "prepare"],
        ["fairseq-train", "mnmt-demo/data"],
        ["mnmt", "evaluate"],
    ]
    assert "The log is in mnmt-demo/train.log" in done.stderr
    assert "num_updates" not in done.stdout + done.stderr
    assert "num_updates" in (clone.parent / "mnmt-demo/train.log").read_text()
    assert (clone.parent / "mnmt-demo/report/results.json").exists()
    assert done.stdout.index("BLEU") < done.stdout.index("ru-tr, zero-shot")

    pasted = run(done.stdout.splitlines()[-1], cwd=clone.parent, shell=True)
    assert pasted.stdout.count("\n") == 1


def test_doctor_explains_an_install_with_no_libraries_and_no_hook(tmp_path, sources):
    environment = Environment(tmp_path, without=("torch", "fairseq", "rich", "numpy", "pip"))
    environment.install("uv", *sources["wheel"])
    (environment.site / "fairseq_mnmt.pth").unlink()
    done = run(environment.mnmt, "doctor", cwd=tmp_path, check=False)
    assert done.returncode == 1
    assert (
        done.stderr == "error: Found a problem with: libraries, hook, torch. See 'to mend' above.\n"
    )
    assert "needs fairseq==0.12.2, found none" in done.stdout
    assert f"uv pip install --python {environment.python} torch" in done.stdout
