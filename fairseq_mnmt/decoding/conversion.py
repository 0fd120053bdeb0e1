"""A plain Transformer as a CTranslate2 model, which needs no code of ours to be served."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ctranslate2 import specs
from ctranslate2.specs.common_spec import LinearSpec
from ctranslate2.specs.model_spec import visit_spec
from torch import Tensor, nn

from fairseq_mnmt.data.vocabulary import BOS, EOS, SPECIAL_PIECES
from fairseq_mnmt.decoding.greedy import emittable
from fairseq_mnmt.decoding.options import POSITIONS
from fairseq_mnmt.decoding.search import language_token
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones import BACKBONES
from fairseq_mnmt.models.backbones.positions import ROTARY_BASE, sinusoids
from fairseq_mnmt.models.backbones.transformer import Stack, Transformer
from fairseq_mnmt.models.bank import TOKEN
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import ModelOptions, aligning_layer
from fairseq_mnmt.models.plain import PlainModel
from fairseq_mnmt.stored import checksum

# Without VNNI, an x86 CPU adds two products of a weight and an unsigned byte in 16 bits, and clips
# the sum. Up to this weight it never has to, which gains far more accuracy than the lost bit costs.
_INT8_TOP_IN_PRODUCTS = 64
_NEVER = -5e4  # The bias of a token that is only ever an input. The lowest float16 is -65,504.
_ACTIVATIONS = {"relu": specs.Activation.RELU, "gelu": specs.Activation.GELU}


def obstacle_in(network: Network) -> str | None:
    """What CTranslate2 would leave out, if anything. A subclass may compute whatever it likes."""
    if network.backbone is Transformer:
        return None
    if network.backbone is BACKBONES.get(network.options.backbone):
        return f"the {network.options.backbone} backbone"
    return f"{network.arch}, which has a backbone of its own"


def convert(network: Network, direction: Direction, folder: Path, int8: bool) -> None:
    """Write the direction's plain model into an existing folder.

    The language signal is folded into the embedding tables, and the target vocabulary holds only
    the pieces that may be emitted. But a model that is told both languages keeps their tokens in
    its vocabularies, so that one folder can serve every direction.
    """
    model, (source, target) = network.plain(direction), map(network.vocabulary.of, direction)
    options, weights = model.backbone.options, model.backbone.weights
    encoder = _stack(specs.TransformerEncoderSpec, "encoder", options, weights)
    decoder = _stack(specs.TransformerDecoderSpec, "decoder", options, weights)
    codes = network.languages if network.marks_both_sides else []
    tokens = {language_token(code): network.get(TOKEN, code) for code in codes}
    outputs = emittable(model, target.banned)
    encoder.embeddings[0].weight = _source_table(model, list(tokens.values()))
    decoder.projection.weight = _table(model.target_embedding[outputs], list(tokens.values()))
    if tokens:
        decoder.projection.bias = np.array([0, _NEVER], "float32").repeat(
            [len(outputs), len(tokens)]
        )
    decoder.embeddings.weight = decoder.projection.weight.copy()
    decoder.embeddings.weight[0] = _array(model.start_vector)  # EOS is an input only at the start.

    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary([*source.pieces, *tokens])
    spec.register_target_vocabulary([*(target.pieces[i] for i in outputs.tolist()), *tokens])
    spec.config.add_source_bos = model.signal.source_token is not None and not tokens
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = SPECIAL_PIECES[EOS]
    if int8:
        visit_spec(spec, _quantize)
    spec.validate()
    spec.optimize()
    spec.save(str(folder))


class Identities:
    """Directions that get equal answers become one and the same model."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._of_weights: dict[Hashable, str] = {}

    def of(self, direction: Direction) -> Hashable:
        network = self._network
        if (key := network.scheme.weights_key(direction)) not in self._of_weights:
            self._of_weights[key] = _digest(network.scheme.weights(direction).values())
        signal = network.signal(direction)
        if network.marks_both_sides:  # A conversion takes those tokens as input.
            signal = signal._replace(source_token=None)
        tables = map(network.embedding, direction)
        rest = _digest([*signal, *tables, network.output_ids(direction.target)])
        return self._of_weights[key], rest


def _digest(tensors: Iterable[Tensor | None]) -> str:
    """A parameter lives as long as its network, so its address stands for it."""
    return checksum(
        f"{id(x)} "
        if x is None or isinstance(x, nn.Parameter)
        else x.contiguous().numpy(force=True)
        for x in tensors
    )


def write_sample(folder: Path) -> None:
    """Write a tiny model whose one ordinary piece is "a", to try a device with."""
    options = ModelOptions(model_size="tiny", encoder_layers=1, decoder_layers=1)
    weights = {slot.name: torch.zeros(slot.shape) for slot in Transformer.slots(options)}
    encoder = _stack(specs.TransformerEncoderSpec, "encoder", options, weights)
    decoder = _stack(specs.TransformerDecoderSpec, "decoder", options, weights)
    pieces = [*SPECIAL_PIECES, "a"]
    for table in (encoder.embeddings[0], decoder.embeddings, decoder.projection):
        table.weight = np.eye(len(pieces), options.width, dtype=np.float32)
    spec = specs.TransformerSpec(encoder, decoder)
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.validate()
    spec.save(str(folder))


def _quantize(layer: Any, path: str, value: Any) -> None:
    """Turn a matrix into 8-bit integers and a scale for each row."""
    if path.endswith("/weight"):
        top = _INT8_TOP_IN_PRODUCTS if isinstance(layer, LinearSpec) else np.iinfo(np.int8).max
        largest = np.abs(value).max(axis=1)
        layer.weight_scale = top / np.maximum(largest, np.finfo(np.float32).eps)
        layer.weight = np.rint(value * layer.weight_scale[:, None]).astype(np.int8)


def _array(tensor: Tensor) -> np.ndarray:
    """A copy, which can be changed without harm to the model."""
    return tensor.numpy(force=True).copy()


def _table(rows: Tensor, more: Sequence[Tensor]) -> np.ndarray:
    return np.vstack([x.numpy(force=True) for x in (rows, *more)])


def _source_table(model: PlainModel, tokens: Sequence[Tensor]) -> np.ndarray:
    table = _table(model.source_embedding, tokens)
    if model.signal.source_offset is not None:
        table[: len(model.source_embedding)] += _array(model.signal.source_offset)
    if model.signal.source_token is not None and not tokens:
        table[BOS] = _array(model.signal.source_token)  # No text has this piece.
    return table


def _stack(kind: type, side: str, options: ModelOptions, weights: Mapping[str, Tensor]) -> Any:
    """The encoder or the decoder, but for its embeddings."""

    def pair(name: str) -> tuple[np.ndarray, np.ndarray]:
        return _array(weights[f"{side}/{name}_weight"]), _array(weights[f"{side}/{name}_bias"])

    shape = Stack.of(options, side)
    settings = {
        "pre_norm": not options.post_norm,
        "activation": _ACTIVATIONS[options.activation_fn],
    }
    if options.rotary:
        settings |= {"rotary_dim": 0, "rotary_base": ROTARY_BASE}  # 0 is the whole of a head.
    if side == "decoder":  # 0 is all heads.
        settings |= {"alignment_layer": aligning_layer(shape.layers) - 1, "alignment_heads": 0}
    stack = kind(shape.layers, shape.heads, **settings)
    if hasattr(stack, "position_encodings"):  # A rotary encoder would add sinusoids of its own.
        encodings = sinusoids(0, POSITIONS + 1, options.width)  # One is for a language's token.
        stack.position_encodings.encodings = _array(encodings * (not options.rotary))
    for number, layer in enumerate(stack.layer, start=1):
        for part, block, linears in _blocks(layer):
            block.layer_norm.gamma, block.layer_norm.beta = pair(f"{number}/norm/{part}")
            for role, linear in linears.items():
                linear.weight, linear.bias = pair(f"{number}/{part}/{role}")
        # The backbone masks the keys' bias out. With rotary positions, it would not cancel.
        layer.self_attention.linear[0].bias[options.width : 2 * options.width] = 0
    if not options.post_norm:
        stack.layer_norm.gamma, stack.layer_norm.beta = pair(f"{shape.layers}/norm/final")
    return stack


def _blocks(layer: Any) -> list[tuple[str, Any, dict[str, Any]]]:
    """Each block of a CTranslate2 layer, with our names for it and for its linear maps."""
    own, ffn = layer.self_attention, layer.ffn
    blocks = [
        ("self-attn", own, dict(zip(("qkv", "out"), own.linear, strict=True))),
        ("ffn", ffn, {"in": ffn.linear_0, "out": ffn.linear_1}),
    ]
    if cross := getattr(layer, "attention", None):
        blocks.append(
            ("cross-attn", cross, dict(zip(("q", "kv", "out"), cross.linear, strict=True)))
        )
    return blocks
