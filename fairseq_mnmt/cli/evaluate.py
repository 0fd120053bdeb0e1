"""`mnmt evaluate`: every evaluation of one or several systems, and a report."""

import argparse
import logging
import shutil
from pathlib import Path

from fairseq_mnmt.api.evaluate import evaluate
from fairseq_mnmt.cli.model_flags import MODEL_HELP, add_decoding_arguments
from fairseq_mnmt.cli.score import add_metric_arguments
from fairseq_mnmt.corpus.columns import COLUMNS_HELP
from fairseq_mnmt.evaluation import ted
from fairseq_mnmt.evaluation.groups import USUAL_COLUMNS
from fairseq_mnmt.evaluation.plan import PIVOT_SEGMENTS
from fairseq_mnmt.evaluation.report.terminal import format_results
from fairseq_mnmt.evaluation.results import Evaluation
from fairseq_mnmt.evaluation.settings import ENCODER

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help=f"{MODEL_HELP}; or a folder of another system's outputs. NAME=MODEL names it, "
        "and models of one name are seeds of one system",
    )
    parser.add_argument(
        "--destdir",
        type=Path,
        required=True,
        metavar="REPORT",
        help="for the report and every output; a second run continues from what is there",
    )
    _add_text_arguments(parser)
    _add_scope_arguments(parser)
    spm = "spBLEU (default: FLORES-200's) and global BLEU (default: the first model's)"
    add_metric_arguments(parser, None, spm)
    add_decoding_arguments(parser)


def _add_text_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("test text").add_argument
    add(
        "--testpref",
        action="append",
        default=[],
        metavar="P",
        help="finds P.en-de.en with P.en-de.de, or P.en with P.de; may be repeated. NAME=P scores "
        "a set apart",
    )
    add(
        "--monopref",
        metavar="P",
        help="P.en, P.de... with no references: for similarity and round trips",
    )
    add("--encoding", help="of test sets and other systems' outputs, if it is not UTF-8")
    add("--columns", help=COLUMNS_HELP)
    add(
        "--real-text",
        action="store_true",
        help="take care of sentences, literals and case, as `mnmt translate` does",
    )
    add(
        "--ted",
        action="append",
        default=[],
        type=Path,
        metavar="TABLE",
        help="make the paper's aligned set from a TED table; may be repeated",
    )
    add(
        "--ted-languages",
        default=",".join(ted.PAPER_LANGUAGES),
        metavar="LANGS",
        help="keep rows that have all of these (default: %(default)s)",
    )
    add(
        "--ted-min-chars",
        type=int,
        default=ted.PAPER_MIN_CHARACTERS,
        metavar="N",
        help="keep rows of this length in each of them (default: %(default)s)",
    )


def _add_scope_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what to score").add_argument
    add(
        "--evaluations",
        metavar="NAMES",
        help=f"comma-separated, from {', '.join(Evaluation)} (default: all, but similarity only "
        "with --monopref)",
    )
    add(
        "--encoder",
        default=ENCODER,
        metavar="MODEL",
        help="the sentence encoder for similarity: a name on the hub, or a folder "
        "(default: %(default)s)",
    )
    add(
        "--table",
        metavar="COLUMNS",
        help="of the paper's table: directions, into-LANG, from-LANG, supervised, zero-shot or "
        f"through-english (default: {','.join(USUAL_COLUMNS)})",
    )
    add("--languages", default="", metavar="LANGS", help="comma-separated (default: all)")
    add(
        "--limit",
        type=int,
        metavar="N",
        help=f"the first N segments (default: all, but {PIVOT_SEGMENTS} for round trip and "
        "parallel pivot)",
    )
    add(
        "--unrestricted-langid",
        action="store_true",
        help="let langid choose among all its languages, as the paper does",
    )
    add(
        "--lang-pairs",
        default="",
        metavar="PAIRS",
        help="supervised pairs of folders and imported models (default: as the first model)",
    )


def run(args: argparse.Namespace) -> None:
    results = evaluate(**{name: value for name, value in vars(args).items() if name != "run"})
    print(format_results(results, shutil.get_terminal_size().columns))
    logger.info(f"The report is {args.destdir / 'index.html'}")
