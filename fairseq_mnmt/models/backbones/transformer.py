"""The Transformer of Vaswani et al. (2017), numerically the same as fairseq's."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.models.backbones.attention import (
    Grid,
    Rectangles,
    Unpadded,
    attend,
    for_attention,
    mean_weights,
    split_heads,
)
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory, additive_mask
from fairseq_mnmt.models.backbones.dropout import NONE, Dropout
from fairseq_mnmt.models.backbones.layout import Layout, Rows
from fairseq_mnmt.models.backbones.pack import BlockPack, Pack
from fairseq_mnmt.models.backbones.positions import rotate, sinusoids, turns
from fairseq_mnmt.models.options import ModelOptions, aligning_layer
from fairseq_mnmt.models.precision import (
    is_accelerator,
    padded,
    product_dtype,
    row_multiple,
    without_autocast,
)
from fairseq_mnmt.models.slots import Layer, Slot

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu_, "gelu": F.gelu}
SIDES = ("encoder", "decoder")

Body = Callable[[str, int, Tensor], Tensor]  # of a block, given its name, dropout site and input


class Side(NamedTuple):
    """What the blocks of the encoder or the decoder work with, in one pass."""

    name: str
    pack: Pack
    unkeyed: Tensor  # See `_all_but_keys`.
    dropout: Dropout = NONE
    turns: Tensor | None = None  # each row's, with rotary positions


class Stack(NamedTuple):
    """The shape of the encoder or the decoder."""

    layers: int
    heads: int
    feed_forward: int

    @classmethod
    def of(cls, options: ModelOptions, side: str) -> "Stack":
        return cls(
            getattr(options, f"{side}_layers") or options.size.layers,
            getattr(options, f"{side}_attention_heads") or options.size.heads,
            getattr(options, f"{side}_ffn_embed_dim") or options.size.feed_forward,
        )


@lru_cache
def _all_but_keys(width: int, device: torch.device) -> Tensor:
    """A mask for the biases of queries, keys and values.

    A bias on keys shifts all of a query's scores alike, so its gradient is mere rounding error,
    which Adam would scale up into real steps. Masked out, it stays zero.
    """
    with torch.inference_mode(False):
        return torch.tensor([True, False, True], device=device).repeat_interleave(width)


class Transformer(Backbone):
    @classmethod
    def slots(cls, options: ModelOptions) -> list[Slot]:
        check_choice("--activation-fn", options.activation_fn, ACTIVATIONS)
        width, slots = options.width, []
        for side in SIDES:
            stack = Stack.of(options, side)
            if width % stack.heads or width % 2 or width < 4:
                raise MnmtError(
                    f"--encoder-embed-dim ({width}) must be even, at least 4, and a multiple of "
                    f"--{side}-attention-heads ({stack.heads})."
                )
            if options.rotary and width // stack.heads % 2:
                raise MnmtError(
                    f"--rotary needs heads of even width, not {width // stack.heads}. Change "
                    f"--{side}-attention-heads."
                )
            for number in range(1, stack.layers + 1):
                slots += _layer_slots(Layer(side, number), width, stack.feed_forward)
            if not options.post_norm:
                slots += Layer(side, stack.layers).norm("final", width)
        return slots

    def layout(self, real: Sequence[np.ndarray], device: torch.device) -> Layout:
        if not self._is_fused(device):
            return Layout.tight(real, device, row_multiple(device))
        first, *others = {id(member): member for member in self.members}.values()
        differ = any(other[name] is not x for other in others for name, x in first.items())
        return Layout.fixed(real, device, in_blocks=differ)

    def encode(self, source: Rows) -> Tensor:
        side, x = self._side("encoder", source)
        (within,) = self._attentions("encoder", source.layout)
        return self._run(self._encoder, x, side, within)

    def decode(self, target: Rows, states: Rows) -> Tensor:
        side, y = self._side("decoder", target)
        within, across = self._attentions("decoder", target.layout, states.layout)
        pack, x = Pack(self.members, states.layout.sizes), states.matrix
        if isinstance(side.pack, BlockPack):
            pack, x = side.pack, x.to(product_dtype(x)).view(*y.shape[:-2], -1, x.size(1))
        return self._run(self._decoder, y, side, within, across, pack, x)

    def start(self, memory: Memory) -> DecoderState:
        side, x = self._alone(memory.states), memory.states
        kept = {"mask": additive_mask(memory.padding, x.dtype)[:, None, None, :]}
        for layer in self._layers("decoder"):
            name = f"{layer}/cross-attn"
            projected = side.pack.linear(f"{name}/kv", _as_rows(x), side.unkeyed[x.size(2) :])
            keys, values = split_heads(_as_batch(projected, x), 2, self._heads("decoder"))
            kept |= {f"{name}/keys": keys, f"{name}/values": values}
        return DecoderState(kept)

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        side, width, span = self._alone(y), y.size(2), (state.position, state.position + 1)
        if self.options.rotary:
            side = side._replace(turns=turns(*span, width // self._heads("decoder"), y.device))
        else:
            y = y + sinusoids(*span, width, y.device).to(y.dtype)
        bodies = {
            "self-attn": partial(self._cached_self_attention, side, state, y),
            "cross-attn": partial(self._cached_cross_attention, side, state, y),
        }
        state.position += 1
        return _as_batch(self._stack(_as_rows(y), side, bodies), y)

    # What the host prepares

    def _is_fused(self, device: torch.device) -> bool:
        """Whether a pass has a fixed layout, and so few operations whatever its mini-batches.

        That kernel's own dropout would depend on which mini-batches run together.
        """
        fits = all(self.options.width // self._heads(side) % 8 == 0 for side in SIDES)
        is_training = torch.is_grad_enabled() and not self.options.attention_dropout
        return is_accelerator(device) and is_training and fits

    def _side(self, name: str, embeddings: Rows) -> tuple[Side, Tensor]:
        """And its input, with any sinusoids."""
        (x, layout), options, by = embeddings, self.options, None
        if options.rotary:
            size = options.width // self._heads(name)
            by = turns(0, layout.longest, size, x.device).index_select(0, layout.positions())
        else:
            table = sinusoids(0, layout.longest, options.width, x.device)
            x = x + table.to(x.dtype).index_select(0, layout.positions())
        rates = options.dropout, options.attention_dropout, options.activation_dropout
        dropout = Dropout.of(layout, self.randoms, rates, product_dtype(x))
        pack = Pack(self.members, layout.sizes)
        if self._is_fused(x.device):
            pack = BlockPack(self.members, name, product_dtype(x))
            x = x if pack.blocks == 1 else x.view(pack.blocks, -1, options.width)
            if dropout.places is not None:
                dropout = dropout._replace(places=dropout.places.view(x.shape[:-1]))
        return Side(name, pack, _all_but_keys(options.width, x.device), dropout, by), x

    def _alone(self, x: Tensor) -> Side:
        return Side("decoder", Pack([self.weights]), _all_but_keys(x.size(2), x.device))

    def _attentions(self, side: str, *layouts: Layout) -> list[Unpadded | Rectangles]:
        """From the first of these to each."""
        heads, causal = self._heads(side), (side == "decoder", False)
        if self._is_fused(layouts[0].device):
            return [Unpadded.of(layouts[0], x, heads, causal[n]) for n, x in enumerate(layouts)]
        grids = [Grid(layout, heads) for layout in layouts]
        return [Rectangles(grids[0], grid, causal[n]) for n, grid in enumerate(grids)]

    def _run(self, layers: Callable[..., Tensor], x: Tensor, side: Side, *more: Any) -> Tensor:
        is_fused = isinstance(side.pack, BlockPack)  # which does its own casting
        with without_autocast(x.device) if is_fused else nullcontext():
            if not (is_fused and self.compiler):
                return layers(x, side, *more).flatten(0, -2)
            vary = self.compiler.vary
            vary(side.turns), vary(side.dropout.places, -1)
            for each in (x, *more):
                if isinstance(each, Unpadded):
                    vary(each.query_starts), vary(each.key_starts)
                elif isinstance(each, Tensor):
                    vary(each, -2)
            return self.compiler(layers, x, side, *more).flatten(0, -2)

    # What the device runs

    def _encoder(self, x: Tensor, side: Side, within: Unpadded | Rectangles) -> Tensor:
        return self._stack(x, side, {"self-attn": partial(self._self_attention, side, within)})

    def _decoder(
        self, y: Tensor, side: Side, within: Unpadded | Rectangles, *source: Any
    ) -> Tensor:
        bodies = {
            "self-attn": partial(self._self_attention, side, within),
            "cross-attn": partial(self._cross_attention, side, *source),
        }
        return self._stack(y, side, bodies)

    def _stack(self, x: Tensor, side: Side, attentions: dict[str, Any]) -> Tensor:
        bodies = [*attentions.items(), ("ffn", partial(self._feed_forward, side))]
        recomputes = self.options.checkpoint_activations and torch.is_grad_enabled()
        x, site = side.dropout(x, self.options.dropout, 0), 0
        for layer in self._layers(side.name):
            for part, body in bodies:
                site += 2  # A body has a site, and its block the one before.
                block = partial(self._block, side, layer, part, site, body)
                if recomputes:
                    x = checkpoint(block, x, use_reentrant=False, preserve_rng_state=False)
                else:
                    x = block(x)
        return x if self.options.post_norm else side.pack.norm(f"{layer}/norm/final", x)

    def _block(self, side: Side, layer: str, part: str, site: int, body: Body, x: Tensor) -> Tensor:
        """`body` with its output projection, residual connection, dropout and norm."""
        name, norm, post_norm = f"{layer}/{part}", f"{layer}/norm/{part}", self.options.post_norm
        inner = body(name, site, x if post_norm else side.pack.norm(norm, x))
        x = x + side.dropout(side.pack.linear(f"{name}/out", inner), self.options.dropout, site - 1)
        return side.pack.norm(norm, x) if post_norm else x

    def _self_attention(
        self, side: Side, attention: Unpadded | Rectangles, name: str, site: int, x: Tensor
    ) -> Tensor:
        return attention(self._projected(side, name, x), masks=self._masks(side, site))

    def _cross_attention(
        self,
        side: Side,
        attention: Unpadded | Rectangles,
        source: Pack,
        states: Tensor,
        name: str,
        site: int,
        y: Tensor,
    ) -> Tensor:
        keys = source.linear(f"{name}/kv", states, side.unkeyed[self.options.width :])
        return attention(side.pack.linear(f"{name}/q", y), keys, masks=self._masks(side, site))

    def _cached_self_attention(
        self, side: Side, state: DecoderState, like: Tensor, name: str, _: int, y: Tensor
    ) -> Tensor:
        rows = for_attention(_as_batch(self._projected(side, name, y), like)).flatten(0, 1)
        projected = rows.unflatten(1, (3, self._heads("decoder"), 1, -1))
        queries, cache = projected[:, 0], projected[:, 1:]
        if name in state.by_beam:
            cache = torch.cat([state.by_beam[name], cache], dim=3)
        state.by_beam[name] = cache
        return _as_rows(attend(queries, cache[:, 0], cache[:, 1], None).transpose(1, 2))

    def _cached_cross_attention(
        self, side: Side, state: DecoderState, like: Tensor, name: str, _: int, y: Tensor
    ) -> Tensor:
        """The beams stand where positions would, so they share their keys."""
        projected, kept = _as_batch(side.pack.linear(f"{name}/q", y), like), state.by_sentence
        (queries,) = split_heads(projected, 1, self._heads("decoder"))
        keys, values = kept[f"{name}/keys"], kept[f"{name}/values"]
        layer = aligning_layer(Stack.of(self.options, "decoder").layers)
        if name == f"decoder/{layer}/cross-attn":
            state.attention = partial(mean_weights, queries, keys, kept["mask"])
        return _as_rows(attend(queries, keys, values, kept["mask"]).transpose(1, 2))

    def _projected(self, side: Side, name: str, x: Tensor) -> Tensor:
        """Queries, keys and values in one product."""
        x = side.pack.linear(f"{name}/qkv", x, side.unkeyed)
        return x if side.turns is None else rotate(x, side.turns)

    def _masks(self, side: Side, site: int) -> Callable[[Tensor, int], Tensor] | None:
        dropout, rate = side.dropout, self.options.attention_dropout
        if (places := dropout.places) is None or not rate:
            return None
        return lambda rows, width: dropout.masks(places[rows], rate, site, width)

    def _feed_forward(self, side: Side, name: str, site: int, x: Tensor) -> Tensor:
        x = ACTIVATIONS[self.options.activation_fn](side.pack.linear(f"{name}/in", x))
        return side.dropout(x, self.options.activation_dropout, site)

    def _heads(self, side: str) -> int:
        return Stack.of(self.options, side).heads

    def _layers(self, side: str) -> list[str]:
        return [f"{side}/{index + 1}" for index in range(Stack.of(self.options, side).layers)]


def _as_rows(x: Tensor) -> Tensor:
    """(sentences, length, ...) as a matrix, with any spare rows."""
    return padded(x.reshape(x.size(0) * x.size(1), -1), row_multiple(x.device))


def _as_batch(rows: Tensor, like: Tensor) -> Tensor:
    return rows[: like.size(0) * like.size(1)].view(*like.shape[:2], -1)


def _layer_slots(layer: Layer, width: int, feed_forward: int) -> list[Slot]:
    # These gains give fairseq's starting scales.
    attention_gain, ffn_gain = 2**-0.5, 3**-0.5
    slots = layer.linear("self-attn", "qkv", 3 * width, width, attention_gain)
    slots += layer.linear("self-attn", "out", width, width)
    slots += layer.norm("self-attn", width)
    if layer.side == "decoder":
        slots += layer.linear("cross-attn", "q", width, width, attention_gain)
        slots += layer.linear("cross-attn", "kv", 2 * width, width, attention_gain)
        slots += layer.linear("cross-attn", "out", width, width)
        slots += layer.norm("cross-attn", width)
    slots += layer.linear("ffn", "in", feed_forward, width, ffn_gain)
    slots += layer.linear("ffn", "out", width, feed_forward, ffn_gain)
    return slots + layer.norm("ffn", width)
