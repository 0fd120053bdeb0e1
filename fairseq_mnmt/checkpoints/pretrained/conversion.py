"""The weights of `transformers` as a checkpoint of ours, and back."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import safetensors.torch
import torch
from torch import Tensor
from transformers import M2M100Config

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.pretrained.folder import CONFIG, ModelFolder
from fairseq_mnmt.checkpoints.pretrained.tokenizer import Tokenizer
from fairseq_mnmt.data.card import ModelCard, Pretrained
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction, resolve_language
from fairseq_mnmt.models.backbones.transformer import ACTIVATIONS, Transformer
from fairseq_mnmt.models.bank import EMBEDDING, TOKEN, key
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import BOTH
from fairseq_mnmt.models.schemes.signals import PrependOptions
from fairseq_mnmt.models.slots import Slot

_ARCH = "mnmt_prepend"
# The rows of their table that are not text, and their ids. They are kept only to be written back.
_SPARE_ROWS = "spare-rows"
# The tied table may be saved under any of these.
_TABLES = (
    "model.shared.weight",
    "model.encoder.embed_tokens.weight",
    "model.decoder.embed_tokens.weight",
    "lm_head.weight",
)
# What `transformers` calls our flags, and the settings for which we have none.
_FLAGS = {
    "encoder_embed_dim": "d_model",
    "activation_fn": "activation_function",
    **{f"{side}_ffn_embed_dim": f"{side}_ffn_dim" for side in ("encoder", "decoder")},
    **{name: name for name in ("encoder_layers", "encoder_attention_heads")},
    **{name: name for name in ("decoder_layers", "decoder_attention_heads")},
}
_FIXED: dict[str, list[Any]] = {
    "scale_embedding": [True],
    "activation_function": list(ACTIVATIONS),
    "pad_token_id": [1],
    "eos_token_id": [2],
    "decoder_start_token_id": [2],
}
_MODULES = {"self-attn": "self_attn", "cross-attn": "encoder_attn", "ffn": "final"}


def import_model(
    name: str,
    output: Path,
    languages: Sequence[str] = (),
    pairs: Sequence[Direction] = (),
    text: Iterable[str] | None = None,
) -> ModelCard:
    """No `languages` means all. With `text`, only the pieces that it needs are kept."""
    model = ModelFolder.open(name)
    options = PrependOptions(**_options_of(model.config, model.name))
    options.check()
    slots = Transformer.slots(options)
    read = {name for slot in slots for name in _names_of(slot)}
    if any(".layers." in name and name not in read for name in model.files):
        raise MnmtError(f"{model.name} has more layers than its {CONFIG} says, or other parts.")
    whole = Tokenizer.open(model.path, model.name)
    if not whole.languages:
        raise MnmtError(f"The tokenizer of {model.name} has no language tokens.")
    codes = sorted(
        {resolve_language(x, whole.languages, model.name) for x in languages or whole.languages}
    )
    supervised = {Direction(*(resolve_language(x, codes, "the model") for x in y)) for y in pairs}

    with TemporaryDirectory() as scratch:
        tokenizer = whole if text is None else whole.trimmed(text, Path(scratch))
        tokenizer.theirs.save_pretrained(folder := Path(scratch, "tokenizer"))
        files = {path.name: path.read_bytes() for path in folder.iterdir()}
    weights, spare = _embeddings(model, whole, tokenizer, codes, options.width)
    weights |= {key(slot.name): _joined(model, slot) for slot in slots}
    files |= {CONFIG: json.dumps(model.config).encode(), _SPARE_ROWS: safetensors.torch.save(spare)}
    files = {name: zlib.compress(content, level=1) for name, content in files.items()}
    card = ModelCard(
        Vocabulary(tokenizer.segmenter()),
        codes,
        sorted(supervised | {direction.reverse for direction in supervised}),
        targets=codes,
        pretrained=Pretrained(model.name, model.revision, model.licence, bool(pairs), files),
    )
    Checkpoint.untrained(output, _ARCH, asdict(options)).save_derived(output, weights, card)
    return card


def _embeddings(
    model: ModelFolder, whole: Tokenizer, kept: Tokenizer, languages: Sequence[str], width: int
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Our table and tokens, and the spare rows."""
    table = _table(model)
    needed = [whole.ids[piece] for piece in kept.pieces]
    if table.shape[1:] != (width,) or max(
        *needed, *map(whole.languages.__getitem__, languages)
    ) >= len(table):
        raise MnmtError(
            f"{model.name} has {max(whole.ids.values()) + 1:,} tokens of width {width}, but an "
            f"embedding table of shape {tuple(table.shape)}. Were tokens added without resizing it?"
        )
    weights = {key(EMBEDDING): table[needed]}
    weights |= {key(TOKEN, code): table[whole.languages[code]].clone() for code in languages}
    if kept is whole:
        old_ids = {index: index for index in range(len(table))}
    else:
        old_ids = {index: whole.ids.get(token, len(table)) for token, index in kept.ids.items()}
    text = {kept.ids[piece] for piece in kept.pieces}
    spare = [index for index, old in old_ids.items() if index not in text and old < len(table)]
    return weights, {"ids": torch.tensor(spare), "rows": table[[old_ids[x] for x in spare]]}


def _table(model: ModelFolder) -> Tensor:
    first, *others = [name for name in _TABLES if name in model.files] or _TABLES[:1]
    table = model.tensor(first)
    for other in () if model.config.get("tie_word_embeddings", True) else others:
        if not torch.equal(model.tensor(other), table):
            raise MnmtError(f"In {model.name}, {other} differs from {first}. They must be tied.")
    return table


def _joined(model: ModelFolder, slot: Slot) -> Tensor:
    names = _names_of(slot)
    parts, shape = list(map(model.tensor, names)), (slot.shape[0] // len(names), *slot.shape[1:])
    for name, part in zip(names, parts, strict=True):
        if part.shape != shape:
            raise MnmtError(
                f"In {model.name}, {name} has the shape {tuple(part.shape)}, but {CONFIG} "
                f"implies {shape}."
            )
    return torch.cat(parts)


@torch.no_grad()
def write_folder(
    network: Network, served: Sequence[Direction], origin: Pretrained, folder: Path
) -> None:
    """The directions share their weights. The tokenizer starts in the first one's source."""
    files = {Path(name).name: zlib.decompress(content) for name, content in origin.files.items()}
    spare, config = safetensors.torch.load(files.pop(_SPARE_ROWS)), json.loads(files.pop(CONFIG))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    tokenizer = Tokenizer.open(folder, origin.name)
    source, target = served[0]
    has_one_target = all(each.target == target for each in served)
    positions = config.get("max_position_embeddings", M2M100Config().max_position_embeddings)
    tokenizer.save(folder, source, target if has_one_target else None, positions)
    text = torch.tensor([tokenizer.ids[piece] for piece in tokenizer.pieces])

    table = torch.zeros(int(max(text.max(), spare["ids"].max())) + 1, network.options.width)
    table[spare["ids"]], table[text] = spare["rows"].float(), network.get(EMBEDDING)
    for code in set(network.languages) - network.vocabulary.added.keys():
        table[tokenizer.languages[code]] = network.get(TOKEN, code)
    model = network.plain(served[0])
    weights = _tables(table, text, model.signal.source_offset)
    is_tied = len(weights) == 1
    for slot in network.scheme.slots:
        names = _names_of(slot)
        parts = model.backbone.weights[slot.name].chunk(len(names))
        weights |= {name: part.clone() for name, part in zip(names, parts, strict=True)}
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})

    for outdated in ("torch_dtype", "_name_or_path", "auto_map"):
        config.pop(outdated, None)
    config |= {"vocab_size": len(table), "tie_word_embeddings": is_tied, "dtype": "float32"}
    (folder / CONFIG).write_text(json.dumps(config, indent=2) + "\n")


def _tables(table: Tensor, text: Tensor, offset: Tensor | None) -> dict[str, Tensor]:
    """A vector that is added to the source's embeddings needs a table for the encoder alone."""
    if offset is None:
        return {_TABLES[0]: table}
    tables = {name: table.clone() for name in _TABLES}
    tables["model.encoder.embed_tokens.weight"][text] += offset
    return tables


def _options_of(config: Mapping[str, Any], owner: str) -> dict[str, Any]:
    whole = M2M100Config().to_dict() | dict(config)
    for name, allowed in _FIXED.items():
        if whole[name] not in allowed:
            raise MnmtError(
                f"{owner} has {name} {whole[name]!r}, and only {' or '.join(map(str, allowed))} "
                "can be imported."
            )
    return {ours: whole[theirs] for ours, theirs in _FLAGS.items()} | {"language_tokens": BOTH}


def _names_of(slot: Slot) -> list[str]:
    """The tensors that a slot holds, one below the other."""
    role, _, kind = slot.role.rpartition("_")
    if role == "final":
        return [f"model.{slot.side}.layer_norm.{kind}"]
    if slot.part == "norm":
        modules = [f"{_MODULES[role]}_layer_norm"]
    elif slot.part == "ffn":
        modules = ["fc1" if role == "in" else "fc2"]
    else:
        modules = [f"{_MODULES[slot.part]}.{x}_proj" for x in ([role] if role == "out" else role)]
    return [f"model.{slot.side}.layers.{slot.layer - 1}.{module}.{kind}" for module in modules]
