"""The commands that make a model without training: import, average, export and the like."""

import shlex
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from fairseq_mnmt.checkpoints.save_dir import checkpoint_of
from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.records import COLUMNS_HELP, parse_columns
from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.data.preparation import read_parallel
from fairseq_mnmt.data.profiles import LINES_TO_LEARN
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.subwords import MAX_SIZE, MIN_SIZE, train_segmenter
from fairseq_mnmt.decoding.options import CTRANSLATE2, TORCH
from fairseq_mnmt.errors import MnmtError, listed, needing
from fairseq_mnmt.files import new_file, new_folder
from fairseq_mnmt.flags import REQUIRED, Names, Paths, Prefix, as_repeated, flag
from fairseq_mnmt.languages import Direction, parse_code, parse_directions, resolve_language


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    output: Path = flag(REQUIRED, "the checkpoint to write")


@dataclass(frozen=True, kw_only=True)
class AverageOptions(OutputOptions):
    models: Paths = flag(
        REQUIRED,
        "checkpoints, such as DIR/checkpoint_1_*.pt; a --save-dir counts as one",
        names="MODEL",
        nargs="+",
    )


def run_average(options: AverageOptions) -> None:
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
    from fairseq_mnmt.checkpoints.derived import average

    with new_file(options.output):
        checkpoints = [Checkpoint.load(checkpoint_of(path)) for path in options.models]
        average(checkpoints, options.output)
    updates = listed(sorted(checkpoint.updates for checkpoint in checkpoints))
    print(f"Wrote {options.output}, the mean of updates {updates}.")


@dataclass(frozen=True, kw_only=True)
class AddLanguageOptions(OutputOptions):
    model: Path = flag(REQUIRED, "a checkpoint or a --save-dir", names="MODEL")
    language: str = flag(REQUIRED, "the new language's code", names="LANGUAGE")
    text: Path = flag(REQUIRED, "lines in that language, to learn its pieces from")
    vocab_size: int = flag(4000, "how many pieces it gets", least=MIN_SIZE, most=MAX_SIZE)
    like: str | None = flag(None, "a related language to start from", "LANGUAGE")
    parallel: Annotated[list[str], as_repeated] | None = flag(
        None,
        "start its pieces like their translations in a language of the model: en corpus/train",
        ("LANGUAGE", "PREFIX"),
        nargs=2,
    )


def run_add_language(options: AddLanguageOptions) -> None:
    from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
    from fairseq_mnmt.checkpoints.derived import add_language, check_new

    language, parallel = parse_code(options.language), None
    with new_file(options.output):
        checkpoint = Checkpoint.load(checkpoint_of(options.model))
        check_new(checkpoint, language, options.like)
        first = list(islice(lines := read_lines(options.text), LINES_TO_LEARN))
        segmenter = train_segmenter(chain(first, lines), options.vocab_size)
        if options.parallel:
            (code, prefix), card = options.parallel, checkpoint.card
            partner = resolve_language(code, card.languages, "for --parallel, the model")
            segmenters = (segmenter, card.vocabulary.of(partner))
            parallel = partner, read_parallel(prefix, Direction(language, partner), segmenters)
        add_language(checkpoint, language, segmenter, options.like, options.output, parallel, first)

    output = shlex.quote(str(options.output))
    print(f"Wrote {output}, in which {language} has {len(segmenter):,} pieces. To train it:")
    print(f"  mnmt prepare --vocab-from {output} --lang-pairs ... --destdir DATA")
    print(
        f"  fairseq-train DATA --user-dir fairseq_mnmt --task mnmt --finetune-from-model {output} "
        f"--train-only {language} --max-update N --save-dir DIR"
    )


@dataclass(frozen=True, kw_only=True)
class ImportOptions(OutputOptions):
    model: str = flag(REQUIRED, "such as facebook/nllb-200-distilled-600M", names="NAME_OR_FOLDER")
    languages: Names = flag((), "keep only these (default: all)", "LIST")
    keep_pieces_of: Paths = flag(
        (),
        "make the vocabulary smaller: keep what this text needs, and every single character",
        "FILE",
        nargs="+",
    )
    encoding: str | None = flag(None, "of those files, if it is not UTF-8")
    lang_pairs: str = flag("", "what it was trained on, if you know", "PAIRS")


def run_import(options: ImportOptions) -> None:
    languages = list(map(parse_code, options.languages))
    pairs, paths = parse_directions(options.lang_pairs), options.keep_pieces_of
    for path in paths:
        if path.is_file() and not any(map(str.strip, read_lines(path, options.encoding))):
            raise MnmtError(f"--keep-pieces-of: {path} has no text.")
    text = chain.from_iterable(read_lines(path, options.encoding) for path in paths)
    with needing("transformers", "mnmt import"):
        from fairseq_mnmt.checkpoints.pretrained.conversion import import_model
    with new_file(options.output):
        card = import_model(
            options.model, options.output, languages, pairs, text if paths else None
        )

    print(f"Wrote {shlex.quote(str(options.output))} from {card.pretrained}.")
    print(f"It has {len(card.vocabulary.shared):,} pieces, and {listed(card.languages)}.")
    if paths:
        print("Words beyond that text are now spelled in smaller pieces, and translate less well.")


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    model: Prefix = flag(
        REQUIRED,
        "a checkpoint, a --save-dir or a folder of one-direction checkpoints",
        names="MODEL",
    )
    destdir: Path = flag(REQUIRED, "a new folder", "DIR")
    directions: str | None = flag(None, "as in de-en,en-fr (default: all)", "LIST")
    int8: bool = flag(False, "8-bit weights: smaller and faster")
    format: str = flag(
        CTRANSLATE2,
        "ctranslate2, or transformers for a model that came from `mnmt import`",
        choices=[CTRANSLATE2, "transformers"],
    )
    licence: str | None = flag(
        None, "for its model card, such as cc-by-4.0", "NAME", names="--license --licence"
    )


def run_export(options: ExportOptions) -> None:
    # Imported here, so that --help need not wait for torch.
    from fairseq_mnmt.decoding.checkpoint_models import ENSEMBLE, CheckpointModel
    from fairseq_mnmt.decoding.dictionary_model import is_dictionary
    from fairseq_mnmt.decoding.exporting import export, export_for_transformers
    from fairseq_mnmt.decoding.translator import Translator, is_export

    directions = None if options.directions is None else parse_directions(options.directions)
    if directions == []:
        raise MnmtError("--directions is empty. Write de-en,en-fr, or leave it out to export all.")
    if options.int8 and options.format != CTRANSLATE2:
        raise MnmtError("--int8 is for CTranslate2. Leave it out.")
    if options.licence is not None and not options.licence.strip():
        raise MnmtError("--license is empty. Name one, such as cc-by-4.0, or leave it out.")
    if is_export(options.model):
        raise MnmtError(f"{options.model} is an export already. Name the checkpoint it came from.")
    if is_dictionary(Path(options.model)):
        raise MnmtError(
            f"{options.model} is a dictionary, which runs as it is. "
            "`mnmt dictionary --destdir` writes its tables."
        )
    model = Translator.load(options.model, engine=TORCH, device="cpu").model
    assert isinstance(model, CheckpointModel)
    if model.obstacle:
        is_ensemble = model.obstacle == ENSEMBLE
        remedy = (
            "Export what `mnmt average` makes" if is_ensemble else "Use the checkpoint as it is"
        )
        raise MnmtError(f"CTranslate2 cannot run {model.obstacle}. {remedy}.")
    if options.format == CTRANSLATE2:
        groups = export(model, directions, options.destdir, options.int8, options.licence)
    else:
        groups = export_for_transformers(model, directions, options.destdir, options.licence)
    for direction, name in sorted((x, name) for name, served in groups.items() for x in served):
        print(f"{direction}\t{options.destdir / name}")


@dataclass(frozen=True, kw_only=True)
class DictionaryOptions:
    data: Path = flag(REQUIRED, "a folder made by `mnmt prepare`", names="DATA")
    output: Path = flag(REQUIRED, "the dictionary to write", "FILE")
    destdir: Path | None = flag(None, "also write a table for each direction here", "DIR")
    glossary: Prefix | None = flag(None, "terms to add, in a corpus format", "FILE")
    encoding: str | None = flag(None, "of a glossary that is not Unicode, such as cp1252")
    columns: str | None = flag(None, COLUMNS_HELP)


def run_dictionary(options: DictionaryOptions) -> None:
    from fairseq_mnmt.decoding.dictionary_model import write_dictionary

    store, glossary, columns = Store(options.data), [], parse_columns(options.columns)
    if options.glossary is not None:
        found = find_corpora(options.glossary, store.languages, options.encoding, None, columns)
        glossary = found.all()
    elif options.encoding or columns:
        raise MnmtError("--encoding and --columns need --glossary.")
    tables = new_folder(options.destdir) if options.destdir else nullcontext()
    with new_file(options.output), tables as folder:
        dictionary = write_dictionary(store, glossary, options.output)
        if folder:
            dictionary.write_tables(folder)
    for direction, entries in sorted(dictionary.entries.items()):
        terms = len(dictionary.terms[direction])
        print(f"{direction}: {len(entries):,} entries" + f", {terms:,} terms" * bool(glossary))
    print(f"dictionary: {options.output}")
