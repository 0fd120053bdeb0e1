"""The Transformer of Vaswani et al. (2017), numerically the same as fairseq's."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from fairseq_mnmt.errors import MnmtError, check_choice
from fairseq_mnmt.models.backbones.attention import (
    attend,
    attend_together,
    for_attention,
    rotate,
    sinusoids,
    split_heads,
    turns,
)
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory, additive_mask
from fairseq_mnmt.models.backbones.pack import Pack, Stretch, recomputed
from fairseq_mnmt.models.options import ModelOptions, aligning_layer
from fairseq_mnmt.models.precision import row_multiple
from fairseq_mnmt.models.slots import Layer, Slot

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": F.relu_, "gelu": F.gelu}

Body = Callable[[Pack, str, Tensor], Tensor]  # of a block, given the block's name and its input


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
def _all_but_keys(roles: str, width: int, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor([role != "k" for role in roles], device=device).repeat_interleave(width)


class Transformer(Backbone):
    @classmethod
    def slots(cls, options: ModelOptions) -> list[Slot]:
        check_choice("--activation-fn", options.activation_fn, ACTIVATIONS)
        width, slots = options.width, []
        for side in ("encoder", "decoder"):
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

    def encode(self, sources: Sequence[Tensor], paddings: Sequence[Tensor]) -> list[Tensor]:
        pack, x = self._inputs("encoder", sources)
        masks, by = _masks(paddings, x.dtype), self._turns("encoder", pack, sources)
        attention = partial(self._self_attention, "encoder", masks, by)
        for layer in self._layers("encoder"):
            x = self._block(pack, layer, "self-attn", x, attention)
            x = self._block(pack, layer, "ffn", x, self._feed_forward)
        return pack.split(self._final_norm(pack, layer, x))

    def decode(self, targets: Sequence[Tensor], memories: Sequence[Memory]) -> list[Tensor]:
        pack, y = self._inputs("decoder", targets)
        source_pack, states = self._pack("decoder", [memory.states for memory in memories])
        masks = _masks([memory.padding for memory in memories], y.dtype)
        by = self._turns("decoder", pack, targets)
        self_attention = partial(self._self_attention, "decoder", [None] * len(targets), by)
        cross_attention = partial(self._cross_attention, source_pack, states, masks)
        return self._decoder(pack, y, self_attention, cross_attention)

    def start(self, memories: Sequence[Memory]) -> list[DecoderState]:
        pack, x = self._pack("decoder", [memory.states for memory in memories])
        kept = [{"mask": mask} for mask in _masks([each.padding for each in memories], x.dtype)]
        for layer in self._layers("decoder"):
            name = f"{layer}/cross-attn"
            for own, part in zip(kept, pack.split(self._project(pack, name, "kv", x)), strict=True):
                keys, values = split_heads(part, 2, self._heads("decoder"))
                own |= {f"{name}/keys": keys, f"{name}/values": values}
        return list(map(DecoderState, kept))

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        pack, rows = self._pack("decoder", [self._placed(y, state.position, state.position + 1)])
        self_attention = partial(self._cached_self_attention, state)
        cross_attention = partial(self._cached_cross_attention, state)
        (features,) = self._decoder(pack, rows, self_attention, cross_attention)
        state.position += 1
        return features

    def _row_multiple(self, device: torch.device) -> int:
        return row_multiple(device)

    def _inputs(self, side: str, embeddings: Sequence[Tensor]) -> tuple[Pack, Tensor]:
        pack, x = self._pack(side, [self._placed(x, 0, x.size(1)) for x in embeddings])
        return pack, pack.dropout(x, self.options.dropout)

    def _decoder(
        self, pack: Pack, y: Tensor, self_attention: Body, cross_attention: Body
    ) -> list[Tensor]:
        for layer in self._layers("decoder"):
            y = self._block(pack, layer, "self-attn", y, self_attention)
            y = self._block(pack, layer, "cross-attn", y, cross_attention)
            y = self._block(pack, layer, "ffn", y, self._feed_forward)
        return pack.split(self._final_norm(pack, layer, y))

    def _block(self, pack: Pack, layer: str, part: str, x: Tensor, body: Body) -> Tensor:
        """`body` with its output projection, residual connection, dropout and norm."""
        name, norm, post_norm = f"{layer}/{part}", f"{layer}/norm/{part}", self.options.post_norm

        def block(x: Tensor) -> Tensor:
            inner = body(pack, name, x if post_norm else pack.norm(norm, x))
            x = pack.dropout(pack.linear(f"{name}/out", inner), self.options.dropout, residual=x)
            return pack.norm(norm, x) if post_norm else x

        if self.options.checkpoint_activations and torch.is_grad_enabled():
            return recomputed(block, x, pack.randoms)
        return block(x)

    def _self_attention(
        self,
        side: str,
        masks: Sequence[Tensor | None],
        by: Tensor | None,
        pack: Pack,
        name: str,
        x: Tensor,
    ) -> Tensor:
        """Causal where there is no mask, which also hides padding on the right."""
        x = self._project(pack, name, "qkv", x)
        inputs = [(pack, x if by is None else rotate(for_attention(x), by))]
        return attend_together(inputs, self._heads(side), masks, self.options.attention_dropout)

    def _cross_attention(
        self, source: Pack, states: Tensor, masks: list[Tensor], pack: Pack, name: str, y: Tensor
    ) -> Tensor:
        inputs = [(pack, pack.linear(f"{name}/q", y))]
        inputs += [(source, self._project(source, name, "kv", states))]
        rate = self.options.attention_dropout
        return attend_together(inputs, self._heads("decoder"), masks, rate)

    def _cached_self_attention(
        self, state: DecoderState, pack: Pack, name: str, y: Tensor
    ) -> Tensor:
        (rows,) = pack.split(self._project(pack, name, "qkv", y))
        rows, heads = for_attention(rows).flatten(0, 1), self._heads("decoder")
        if self.options.rotary:
            by = turns(state.position, state.position + 1, y.size(1) // heads, y.device)
            rows = rotate(rows, by.expand(len(rows), -1))
        projected = rows.unflatten(1, (3, heads, 1, -1))
        queries, cache = projected[:, 0], projected[:, 1:]
        if name in state.by_beam:
            cache = torch.cat([state.by_beam[name], cache], dim=3)
        state.by_beam[name] = cache
        return pack.join([attend(queries, cache[:, 0], cache[:, 1], None)])

    def _cached_cross_attention(
        self, state: DecoderState, pack: Pack, name: str, y: Tensor
    ) -> Tensor:
        """The beams stand where positions would, so they share their keys."""
        (projected,), kept = pack.split(pack.linear(f"{name}/q", y)), state.by_sentence
        (queries,) = split_heads(projected, 1, self._heads("decoder"))
        keys, values = kept[f"{name}/keys"], kept[f"{name}/values"]
        layer = aligning_layer(Stack.of(self.options, "decoder").layers)
        if name == f"decoder/{layer}/cross-attn":
            state.attention = partial(_mean_of_heads, queries, keys, kept["mask"])
        return pack.join([attend(queries, keys, values, kept["mask"])])

    def _project(self, pack: Pack, name: str, roles: str, x: Tensor) -> Tensor:
        """Several of queries, keys and values in one product.

        A bias on keys shifts all of a query's scores alike, so its gradient is mere rounding
        error, which Adam would scale up into real steps. It is masked out, and stays zero.
        """
        mask = _all_but_keys(roles, self.options.width, x.device)

        def product(rows: Tensor, stretch: Stretch) -> Tensor:
            weight, bias = stretch.weights
            return F.linear(rows, weight, bias * mask)

        return pack.apply(product, x, f"{name}/{roles}_weight", f"{name}/{roles}_bias")

    def _feed_forward(self, pack: Pack, name: str, x: Tensor) -> Tensor:
        x = ACTIVATIONS[self.options.activation_fn](pack.linear(f"{name}/in", x))
        return pack.dropout(x, self.options.activation_dropout)

    def _final_norm(self, pack: Pack, last_layer: str, x: Tensor) -> Tensor:
        return x if self.options.post_norm else pack.norm(f"{last_layer}/norm/final", x)

    def _heads(self, side: str) -> int:
        return Stack.of(self.options, side).heads

    def _layers(self, side: str) -> list[str]:
        return [f"{side}/{index + 1}" for index in range(Stack.of(self.options, side).layers)]

    def _placed(self, x: Tensor, start: int, end: int) -> Tensor:
        if self.options.rotary:
            return x
        return x + sinusoids(start, end, self.options.width, x.device).to(x.dtype)

    def _turns(self, side: str, pack: Pack, parts: Sequence[Tensor]) -> Tensor | None:
        """With rotary positions, the factors for each row of the pack."""
        if not self.options.rotary:
            return None
        size = self.options.width // self._heads(side)
        return pack.join(
            [turns(0, x.size(1), size, x.device).expand(len(x), -1, -1) for x in parts]
        )


def _masks(paddings: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
    return [additive_mask(padding, dtype)[:, None, None, :] for padding in paddings]


def _mean_of_heads(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    scores = queries.float() @ keys.float().mT * keys.size(3) ** -0.5
    return (scores + mask).softmax(dim=3).mean(dim=1)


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
