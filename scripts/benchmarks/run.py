"""Measures this project beside stock fairseq, on Multi30k and on the CPU. Prints Markdown."""

import argparse
import platform
import re
import tempfile
from pathlib import Path

import torch
from parts import PARTS
from workshop import Workshop

from fairseq_mnmt.cli.doctor import OK, check_extensions


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.processor()


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/benchmark.sh", description=__doc__)
    parser.add_argument("corpus", type=Path, metavar="CORPUS_DIR", help="Multi30k, as train.en...")
    parser.add_argument("--only", default=",".join(PARTS), help="parts (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--work", type=Path, help="keep data and models here, and reuse them")
    args = parser.parse_args()
    if unknown := set(args.only.split(",")) - PARTS.keys():
        parser.error(f"--only: {', '.join(unknown)} is not one of {', '.join(PARTS)}")
    if not (args.corpus / "train.en").is_file():
        parser.error(f"{args.corpus} has no train.en; examples/multi30k/download.sh fetches it")
    if (extensions := check_extensions()).health != OK:
        parser.error(f"the benchmark needs fairseq's compiled extensions. {extensions.remedy}")

    capability = torch.backends.cpu.get_cpu_capability()
    print(
        f"{processor()}, {capability}, {torch.get_num_threads()} threads, torch {torch.__version__}"
    )
    with tempfile.TemporaryDirectory() as scratch:
        shop = Workshop(args.corpus, args.work or Path(scratch))
        for name in args.only.split(","):
            PARTS[name](shop, args.repeats)


if __name__ == "__main__":
    main()
