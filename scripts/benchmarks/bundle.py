"""Packs the GPU check for a Linux x86-64 machine that has only Python and torch."""

import argparse
import hashlib
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
MOST_MEGABYTES = 60
# The machine has the first, and the check draws nothing and reads only generated lines.
_LEFT_OUT = {"torch", "matplotlib", "tensorboardX", "langid", "language-data", "python-calamine"}
_OF_FAIRSEQ = ["bitarray", "hydra-core>=1.0.7,<1.1", "tqdm"]  # It does without its other needs.
_WITHOUT_WHEELS = ["antlr4-python3-runtime==4.8", "srt"]
_PLATFORMS = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, 29))]  # as torch's
_UNUSED = ["bin", "fairseq/examples", "numpy/**/tests"]


def requirements(python: str) -> list[str]:
    """pip would judge their markers by the Python that runs it."""
    wanted = map(Requirement, PROJECT["dependencies"])
    return _OF_FAIRSEQ + [
        f"{each.name}{each.specifier}"
        for each in wanted
        if each.name not in _LEFT_OUT
        and (not each.marker or each.marker.evaluate({"python_version": python}))
    ]


def pack_packages(archive: Path, python: str, scratch: Path) -> None:
    """Installed, so that the machine needs no pip, and with xz, which halves the wheels' size."""
    wheels, site, wanted = scratch / "wheels", scratch / "site", requirements(python)
    (fairseq,) = [each for each in wanted if each.startswith("fairseq=")]
    wanted.remove(fairseq)
    # The cache must not give a later install this fairseq, which has no extensions.
    _pip("wheel", "--no-deps", "--no-cache-dir", "--wheel-dir", wheels, fairseq, *_WITHOUT_WHEELS)
    flags = [f"--platform={name}_x86_64" for name in _PLATFORMS] + [f"--python-version={python}"]
    flags += ["--only-binary=:all:", "--no-compile", f"--find-links={wheels}", f"--target={site}"]
    _pip("install", *flags, "--no-deps", *wheels.glob("fairseq-*.whl"))
    _pip("install", *flags, *wanted)
    for folder in [path for pattern in _UNUSED for path in site.glob(pattern)]:
        shutil.rmtree(folder)
    with tarfile.open(scratch / archive.name, "w:xz") as packed:
        packed.add(site, ".")
    shutil.move(scratch / archive.name, archive)


def pack_project(folder: Path, scratch: Path) -> None:
    """From a copy, since a build would take deleted files from the checkout's `build` folder."""
    copy, ignore = scratch / "project", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "fairseq_mnmt", copy / "fairseq_mnmt", ignore=ignore)
    for name in ("LICENSE", "README.md", "pyproject.toml", "setup.py"):
        shutil.copy(ROOT / name, copy)
    _pip("wheel", "--no-deps", "--wheel-dir", folder, copy)
    shutil.copytree(HERE, folder / "benchmarks", ignore=ignore, dirs_exist_ok=True)
    shutil.copy(HERE / "bundled.sh", folder / "check_gpu.sh")


def _pip(*arguments: object) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments)],
        env=os.environ | {"READTHEDOCS": "1"},  # fairseq's switch for a build in pure Python
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\nerror: pip failed. Bundling needs a package index.")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/check_gpu.sh", description=__doc__)
    allowed = Requirement(f"python{PROJECT['requires-python']}").specifier
    versions = list(allowed.filter(f"3.{minor}" for minor in range(99)))
    parser.add_argument("--bundle", type=Path, required=True, metavar="DIR")
    parser.add_argument("--python-version", default="3.12", choices=versions, help="the machine's")
    args = parser.parse_args()
    folder = args.bundle
    is_new = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    if not is_new and not any(folder.glob("packages-*.tar.xz")):
        parser.error(f"--bundle: {folder} exists, and is neither empty nor an earlier bundle")
    return args


def main() -> None:
    args = _parse()
    folder, python = args.bundle, args.python_version
    recipe = " ".join(requirements(python) + _UNUSED).encode()
    archive = folder / f"packages-{python}-{hashlib.sha256(recipe).hexdigest()[:8]}.tar.xz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        if not archive.exists():
            print("Fetching and packing the libraries takes a few minutes.", file=sys.stderr)
            pack_packages(archive, python, Path(scratch))
        for old in {*folder.glob("packages-*.tar.xz"), *folder.glob("fairseq_mnmt-*.whl")}:
            if old != archive:
                old.unlink()
        pack_project(folder, Path(scratch))
    megabytes = sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    if megabytes >= MOST_MEGABYTES:
        sys.exit(f"error: {folder} has {megabytes:.0f} MB, and should have under {MOST_MEGABYTES}.")
    print(f"Copy {folder} ({megabytes:.0f} MB), and there run: bash {folder.name}/check_gpu.sh")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
