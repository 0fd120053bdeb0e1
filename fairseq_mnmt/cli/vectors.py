"""`mnmt vectors`: how a model's language vectors lie to each other."""

import argparse
import logging
from pathlib import Path

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.report.facts import distance_table
from fairseq_mnmt.evaluation.report.formats import plain

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a checkpoint, a --save-dir or an export"
    )
    parser.add_argument(
        "--destdir",
        type=Path,
        metavar="DIR",
        help="also write the table, a heat map and a 2-D plot here",
    )


def run(args: argparse.Namespace) -> None:
    from fairseq_mnmt.decoding.translator import Translator
    from fairseq_mnmt.evaluation.report.folder import write_vectors

    summary = Translator.load(args.model, device="cpu").model.summary
    if len(summary.language_vectors) < 2:
        raise MnmtError(
            f"{args.model} ({summary.arch}) has no language vectors to compare. "
            "Models of mnmt_prepend, mnmt_emb and mnmt_cpg with several languages have them."
        )
    print(plain(distance_table(summary.language_vectors, summary.arch)))
    if args.destdir:
        write_vectors(summary.language_vectors, summary.arch, args.destdir)
        logger.info(f"Wrote the table, heat-map.svg and plot.svg to {args.destdir}")
