"""Writing an export, for CTranslate2 or for `transformers`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from pathlib import Path

from fairseq_mnmt.data.store import vocabulary_file
from fairseq_mnmt.decoding.checkpoint_models import CheckpointModel
from fairseq_mnmt.decoding.conversion import convert
from fairseq_mnmt.decoding.export import (
    CARD_FILES,
    MANIFEST,
    SEGMENTERS,
    ExportManifest,
    StoredSummary,
    checksums_of,
)
from fairseq_mnmt.decoding.model import Model, revising
from fairseq_mnmt.decoding.readme import readme
from fairseq_mnmt.decoding.recommendations import carried, file_for, remember
from fairseq_mnmt.errors import MnmtError, listed, needing
from fairseq_mnmt.files import new_folder
from fairseq_mnmt.languages import Direction, hub_of
from fairseq_mnmt.stored import write_json

logger = logging.getLogger(__name__)

Groups = dict[str, list[Direction]]  # by the folder that serves them


def export(
    model: CheckpointModel,
    wanted: Sequence[Direction] | None,
    destination: Path,
    int8: bool,
    licence: str | None = None,
) -> Groups:
    """Write the wanted directions, or all."""
    asked = _directions(model, wanted)
    groups, revisers, marks_both_sides = _groups(model, asked), {}, False
    folders = {model.identity(x, x): (name, x, x) for name, (x, *_) in groups.items()}
    for direction in sorted(filter(model.can_revise, asked)):
        own = f"revise_{len(folders)}", direction, (way := revising(direction))
        revisers[str(direction)] = folders.setdefault(model.identity(direction, way), own)[0]
    with new_folder(destination) as root:
        for name, direction, way in folders.values():
            (network,), folder = model.networks(direction), root / name
            marks_both_sides |= network.marks_both_sides
            folder.mkdir()
            convert(network, way, folder, int8)
            for file, language in zip(SEGMENTERS, way, strict=True):
                (folder / file).write_bytes(network.vocabulary.of(language).model)
        _write_manifest(model, groups, revisers, root, int8)
        # After the checksums, since its reader may well edit it.
        name = destination.resolve().name
        text = readme(model, groups, name, licence, int8=int8, tokens=marks_both_sides)
        (root / "README.md").write_text(text, encoding="utf-8")
    return groups


def export_for_transformers(
    model: CheckpointModel,
    wanted: Sequence[Direction] | None,
    destination: Path,
    licence: str | None = None,
) -> Groups:
    """If one model serves all directions, it is `destination` itself, and its name is empty."""
    if not (origin := model.card.pretrained):
        raise MnmtError("--format transformers is for a model that came from `mnmt import`.")
    with needing("transformers", "--format transformers"):
        from fairseq_mnmt.checkpoints.pretrained.conversion import write_folder
    directions, added = _directions(model, wanted), model.card.vocabulary.added.keys()
    if lacking := {each for each in directions if added & set(each)}:
        problem = f"transformers has no place for the vocabulary of {listed(added)}"
        if wanted or not (directions := directions - lacking):
            raise MnmtError(f"{problem}, which was added. Export it for CTranslate2.")
        logger.warning(f"warning: {problem}, so its directions are left out.")
    groups = _groups(model, directions)
    groups = {"": sorted(directions)} if len(groups) == 1 else groups
    with new_folder(destination) as root:
        for name, served in groups.items():
            (root / name).mkdir(exist_ok=True)
            served = _likeliest_first(model, served)
            write_folder(model.networks(served[0])[0], served, origin, root / name)
            text = readme(model, {"": served}, name or destination.resolve().name, licence, True)
            (root / name / "README.md").write_text(text, encoding="utf-8")
    return groups


def _likeliest_first(model: Model, directions: Sequence[Direction]) -> list[Direction]:
    """Supervised ones, and those out of the hub."""
    supervised = set(model.card.supervised)
    hub = hub_of(supervised, model.card.languages)
    return sorted(directions, key=lambda x: (x not in supervised, x.source != hub, x))


def _directions(model: Model, wanted: Sequence[Direction] | None) -> set[Direction]:
    if wanted is None:
        return {each for each in model.directions if each.source != each.target}
    return {model.require(model.card.direction(*each)) for each in wanted}


def _groups(model: Model, directions: Collection[Direction]) -> Groups:
    """Named de_to_en, or to_en for several sources, or to_all for several targets too."""
    alike: dict[Hashable, list[Direction]] = defaultdict(list)
    # An added language has a table of its own, and leaves the plain name to the others.
    for each in sorted(directions, key=lambda d: (d.source in model.card.vocabulary.added, d)):
        alike[model.identity(each, each)].append(each)
    groups: Groups = {}
    for group in alike.values():
        (source, *sources), (target, *targets) = (sorted(set(x)) for x in zip(*group, strict=True))
        name = f"{'' if sources else f'{source}_'}to_{'all' if targets else target}"
        groups[f"{name}_{len(groups)}" if name in groups else name] = group
    return groups


def _write_manifest(
    model: Model, groups: Groups, revisers: dict[str, str], root: Path, int8: bool
) -> None:
    origin = model.card.pretrained and replace(model.card.pretrained, files={})
    card = replace(model.card, pretrained=origin).to_state()
    vocabulary = card.pop("vocabulary")
    for language, content in {None: vocabulary["shared"], **vocabulary["added"]}.items():
        (root / vocabulary_file(language)).write_bytes(content)
    for name, file in CARD_FILES.items():
        if content := card.pop(name):
            (root / file).write_bytes(content)
    folders = sorted((direction, name) for name, served in groups.items() for direction in served)
    manifest = ExportManifest(
        {str(direction): name for direction, name in folders},
        int8,
        None,
        list(vocabulary["added"]),
        replace(StoredSummary(**vars(model.summary)), card=card),
        checksums={},
        revisers=revisers,
    )
    manifest = replace(manifest, checksums=checksums_of(root, vars(manifest)))
    write_json(root / MANIFEST, manifest)
    if known := carried(model.recommendations, dict(folders)):
        remember(file_for(root), manifest.fingerprint, known)
