"""`mnmt export`: a model as folders for CTranslate2 or for transformers."""

from dataclasses import dataclass
from pathlib import Path

from fairseq_mnmt.decoding.options import CTRANSLATE2, TORCH
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import REQUIRED, Prefix, flag
from fairseq_mnmt.languages import parse_directions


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


def run_export(options: ExportOptions) -> None:
    # Imported here, so that --help need not wait for torch.
    from fairseq_mnmt.decoding.checkpoint_models import ENSEMBLE, CheckpointModel
    from fairseq_mnmt.decoding.exporting import export, export_for_transformers
    from fairseq_mnmt.decoding.translator import Translator, is_export

    directions = None if options.directions is None else parse_directions(options.directions)
    if directions == []:
        raise MnmtError("--directions is empty. Write de-en,en-fr, or leave it out to export all.")
    if options.int8 and options.format != CTRANSLATE2:
        raise MnmtError("--int8 is for CTranslate2. Leave it out.")
    if is_export(options.model):
        raise MnmtError(f"{options.model} is an export already. Name the checkpoint it came from.")
    model = Translator.load(options.model, engine=TORCH, device="cpu").model
    assert isinstance(model, CheckpointModel)
    if model.obstacle:
        is_ensemble = model.obstacle == ENSEMBLE
        remedy = (
            "Export what `mnmt average` makes" if is_ensemble else "Use the checkpoint as it is"
        )
        raise MnmtError(f"CTranslate2 cannot run {model.obstacle}. {remedy}.")
    if options.format == CTRANSLATE2:
        groups = export(model, directions, options.destdir, options.int8)
    else:
        groups = export_for_transformers(model, directions, options.destdir)
    for direction, name in sorted((x, name) for name, served in groups.items() for x in served):
        print(f"{direction}\t{options.destdir / name}")
