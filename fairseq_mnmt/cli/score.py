"""`mnmt score`: BLEU, chrF and other metrics for any system's output."""

import argparse
import json
from pathlib import Path

from fairseq_mnmt.api.score import score
from fairseq_mnmt.corpus.columns import COLUMNS_HELP
from fairseq_mnmt.evaluation.metrics import BUILT_IN, METRICS, ON_REQUEST
from fairseq_mnmt.evaluation.metrics.base import COMET_COMMAND, COMET_MODEL


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("hypothesis", type=Path, metavar="HYP", help="the output, or - for stdin")
    parser.add_argument(
        "references", type=Path, nargs="+", metavar="REF", help="one file for each reference"
    )
    parser.add_argument(
        "-t",
        "--target-lang",
        required=True,
        metavar="LANG",
        help="the language of the text, which chooses BLEU's tokenizer",
    )
    parser.add_argument(
        "--source", type=Path, metavar="FILE", help="the source text, for metrics that look at it"
    )
    parser.add_argument("-s", "--source-lang", metavar="LANG", help="the language of --source")
    parser.add_argument("--encoding", help="of the files, if it is not UTF-8")
    parser.add_argument("--columns", help=COLUMNS_HELP)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_metric_arguments(parser, ",".join(BUILT_IN), "spBLEU (default: FLORES-200's)")


def add_metric_arguments(parser: argparse.ArgumentParser, default: str | None, spm: str) -> None:
    add = parser.add_argument_group("metrics").add_argument
    add(
        "--metrics",
        default=default,
        metavar="NAMES",
        help=f"comma-separated, from {', '.join(BUILT_IN + ON_REQUEST)} and those of plugins "
        f"(default: {default or 'the first three, and those of plugins'})",
    )
    add(
        "--tokenize",
        metavar="NAME",
        help="sacrebleu's tokenizer for BLEU, such as intl or char (default: by the script)",
    )
    add("--spm", type=Path, metavar="FILE", help=f"the sentencepiece model for {spm}")
    add(
        "--comet-command",
        default=COMET_COMMAND,
        metavar="COMMAND",
        help="COMET's own command, with any flags of its own (default: %(default)s)",
    )
    add(
        "--comet-model",
        default=COMET_MODEL,
        metavar="MODEL",
        help="a name on the hub, or a checkpoint (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> None:
    result = score(
        Path("/dev/stdin") if args.hypothesis == Path("-") else args.hypothesis,
        *args.references,
        target_lang=args.target_lang,
        source=args.source,
        source_lang=args.source_lang,
        metrics=args.metrics,
        tokenize=args.tokenize,
        spm=args.spm,
        comet_command=args.comet_command,
        comet_model=args.comet_model,
        encoding=args.encoding,
        columns=args.columns,
    )
    if args.json:
        details = {"segments": result.segments, "signatures": result.signatures}
        print(json.dumps(result.scores | details))
        return
    titles = {
        name: METRICS[name].title + " ↓" * METRICS[name].lower_is_better for name in result.scores
    }
    width = max(map(len, titles.values()))
    for name, title in titles.items():
        print(f"{title:<{width}} {result.scores[name]:6.2f}  {result.signatures[name]}")
