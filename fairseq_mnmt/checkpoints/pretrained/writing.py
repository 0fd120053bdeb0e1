"""One direction's plain model as a folder that `from_pretrained` loads."""

import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor
from transformers import M2M100Config

from fairseq_mnmt.checkpoints.pretrained.importing import SPARE_ROWS
from fairseq_mnmt.checkpoints.pretrained.names import TABLES, names_of
from fairseq_mnmt.checkpoints.pretrained.source import CONFIG
from fairseq_mnmt.checkpoints.pretrained.tokenizer import Tokenizer
from fairseq_mnmt.data.card import Pretrained
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.bank import EMBEDDING, TOKEN
from fairseq_mnmt.models.network import Network


@torch.no_grad()
def write_folder(
    network: Network, served: Sequence[Direction], origin: Pretrained, folder: Path
) -> None:
    """The directions share their weights. The tokenizer starts in the first one's source."""
    files = {Path(name).name: zlib.decompress(content) for name, content in origin.files.items()}
    spare, config = safetensors.torch.load(files.pop(SPARE_ROWS)), json.loads(files.pop(CONFIG))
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
        names = names_of(slot)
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
        return {TABLES[0]: table}
    tables = {name: table.clone() for name in TABLES}
    tables["model.encoder.embed_tokens.weight"][text] += offset
    return tables
