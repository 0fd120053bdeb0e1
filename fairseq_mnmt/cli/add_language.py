"""`mnmt add-language`."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.extend import add_language, check_new
from fairseq_mnmt.checkpoints.save_dir import checkpoint_of
from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.data.preparation import read_parallel
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.files import new_file
from fairseq_mnmt.languages import Direction, parse_code, resolve_language


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL", help="a checkpoint or a --save-dir")
    parser.add_argument("language", metavar="LANGUAGE", help="the new language's code")
    parser.add_argument(
        "--text", type=Path, required=True, help="lines in that language, to learn its pieces from"
    )
    parser.add_argument(
        "--vocab-size", type=int, default=4000, help="how many pieces it gets (default: 4000)"
    )
    parser.add_argument("--like", metavar="LANGUAGE", help="a related language to start from")
    parser.add_argument(
        "--parallel",
        nargs=2,
        metavar=("LANGUAGE", "PREFIX"),
        help="start its pieces like their translations in a language of the model: en corpus/train",
    )
    parser.add_argument("--output", type=Path, required=True, help="the checkpoint to write")


def run(args: Namespace) -> None:
    language = parse_code(args.language)
    with new_file(args.output):
        checkpoint = Checkpoint.load(checkpoint_of(args.model))
        check_new(checkpoint, language, args.like)
        segmenter = train_segmenter(read_lines(args.text), args.vocab_size)
        parallel = None
        if args.parallel:
            (code, prefix), card = args.parallel, checkpoint.card
            partner = resolve_language(code, card.languages, "for --parallel, the model")
            segmenters = (segmenter, card.vocabulary.of(partner))
            parallel = partner, read_parallel(prefix, Direction(language, partner), segmenters)
        add_language(checkpoint, language, segmenter, args.like, args.output, parallel)

    output = shlex.quote(str(args.output))
    print(f"Wrote {output}, in which {language} has {len(segmenter):,} pieces. To train it:")
    print(f"  mnmt prepare --vocab-from {output} --lang-pairs ... --destdir DATA")
    print(
        f"  fairseq-train DATA --user-dir fairseq_mnmt --task mnmt --finetune-from-model {output} "
        f"--train-only {language} --max-update N --save-dir DIR"
    )
