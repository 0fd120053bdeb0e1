"""`mnmt import`."""

import shlex
from argparse import ArgumentParser, Namespace
from itertools import chain
from pathlib import Path

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.errors import MnmtError, listed, needing
from fairseq_mnmt.files import new_file
from fairseq_mnmt.languages import parse_code, parse_directions


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="NAME_OR_FOLDER", help="such as facebook/nllb-200-distilled-600M")
    add("--output", type=Path, required=True, help="the checkpoint to write")
    add("--languages", default="", metavar="LIST", help="keep only these (default: all)")
    add(
        "--keep-pieces-of",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="make the vocabulary smaller: keep what this text needs, and every single character",
    )
    add("--encoding", help="of those files, if it is not UTF-8")
    add("--lang-pairs", default="", metavar="PAIRS", help="what it was trained on, if you know")


def run(args: Namespace) -> None:
    languages = [parse_code(code) for code in args.languages.split(",") if code.strip()]
    pairs, text = parse_directions(args.lang_pairs), None
    if args.keep_pieces_of:
        for path in args.keep_pieces_of:
            if path.is_file() and not any(map(str.strip, read_lines(path, args.encoding))):
                raise MnmtError(f"--keep-pieces-of: {path} has no text.")
        text = chain.from_iterable(read_lines(path, args.encoding) for path in args.keep_pieces_of)
    with needing("transformers", "mnmt import"):
        from fairseq_mnmt.checkpoints.pretrained.conversion import import_model
    with new_file(args.output):
        card = import_model(args.model, args.output, languages, pairs, text)

    print(f"Wrote {shlex.quote(str(args.output))} from {card.pretrained}.")
    print(f"It has {len(card.vocabulary.shared):,} pieces, and {listed(card.languages)}.")
    if text is not None:
        print("Words beyond that text are now spelled in smaller pieces, and translate less well.")
