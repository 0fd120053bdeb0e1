"""The network of Platanios et al. (2018): a BiLSTM encoder and an attentional LSTM decoder.

The decoder's first layer asks the Bahdanau attention, and the layers above it read the answer, as
in Wu et al. (2016). No layer then waits for a later one, so each runs as one fused call.
"""

import warnings
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_sequence

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory, additive_mask
from fairseq_mnmt.models.backbones.dropout import Dropout
from fairseq_mnmt.models.backbones.layout import Layout, Rows, concatenate, send
from fairseq_mnmt.models.backbones.pack import Pack
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.models.precision import without_autocast
from fairseq_mnmt.models.slots import Layer, Slot

_Carried = dict[str, Tensor]

_ATTENTION = "decoder/1/cross-attn"
_TRANSFORMER_ONLY = (
    "encoder_ffn_embed_dim",
    "decoder_ffn_embed_dim",
    "encoder_attention_heads",
    "decoder_attention_heads",
    "post_norm",
    "rotary",
    "activation_fn",
    "attention_dropout",
    "activation_dropout",
)

# cuDNN wants one buffer of weights. A scheme's are separate tensors, so it has to copy them.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def _depths(options: ModelOptions) -> tuple[int, int]:
    """The paper's at every --model-size, which sets the width alone."""
    return options.encoder_layers or 1, options.decoder_layers or 2


class Lstm(Backbone):
    @classmethod
    def slots(cls, options: ModelOptions) -> list[Slot]:
        for name in _TRANSFORMER_ONLY:
            if getattr(options, name) != getattr(ModelOptions, name):
                raise MnmtError(f"{spell(name)} does not apply to --backbone lstm.")
        width, slots = options.width, []
        encoder_layers, decoder_layers = _depths(options)
        for number in range(1, encoder_layers + 1):
            inputs = width if number == 1 else 2 * width
            for way in ("forward", "backward"):
                slots += _lstm_slots(Layer("encoder", number), way, inputs, width)
        first, last = Layer("decoder", 1), Layer("decoder", decoder_layers)
        slots += first.linear("cross-attn", "q", width, width)
        slots += first.linear("cross-attn", "kv", 2 * width, 2 * width)
        slots.append(Slot("decoder", 1, "cross-attn", "score", (width,), spread=width**-0.5))
        for number in range(1, decoder_layers + 1):
            inputs = width if number == 1 else 2 * width
            slots += _lstm_slots(Layer("decoder", number), "forward", inputs, width)
        slots += Layer("encoder", encoder_layers).norm("final", 2 * width)
        return slots + last.linear("ffn", "out", width, 2 * width) + last.norm("final", width)

    def encode(self, source: Rows) -> Tensor:
        x, layout = source
        pack, drop, mirror = (
            Pack(self.members, layout.sizes),
            self._dropout(source),
            _mirror(layout),
        )
        for number in range(1, _depths(self.options)[0] + 1):
            x, name = drop(x), f"encoder/{number}/rnn"
            forward = _lstm(pack, layout, f"{name}/forward", x)
            backward = _lstm(pack, layout, f"{name}/backward", x.index_select(0, mirror))
            x = torch.cat([forward, backward.index_select(0, mirror)], dim=1)
        return pack.norm(f"encoder/{number}/norm/final", x)

    def decode(self, target: Rows, states: Rows) -> Tensor:
        x, source = states
        x = Pack(self.members, source.sizes).linear(f"{_ATTENTION}/kv", self._dropout(states)(x))
        read = [
            _read(kv, source.send(~real))
            for kv, real in zip(source.padded(x), source.real, strict=True)
        ]
        return self._decoder(target, read, state=None)

    def start(self, memory: Memory) -> DecoderState:
        projected = Pack([self.weights]).linear(f"{_ATTENTION}/kv", memory.states)
        return DecoderState(_read(projected, memory.padding))

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        state.position += 1
        beams = Rows(y.flatten(0, 1), Layout.tight([np.ones(y.shape[:2], bool)], y.device))
        return self._decoder(beams, [state.by_sentence], state).view(y.shape)

    def _decoder(
        self, target: Rows, read: Sequence[dict[str, Tensor]], state: DecoderState | None
    ) -> Tensor:
        (y, layout), carried = target, state.by_beam if state else None
        pack, drop = Pack(self.members, layout.sizes), self._dropout(target)
        y = _lstm(pack, layout, "decoder/1/rnn/forward", drop(y), carried)
        contexts, asked = [], layout.padded(pack.linear(f"{_ATTENTION}/q", y))
        for queries, kept, member in zip(asked, read, self.members, strict=True):
            pairs = (queries[:, :, None] + kept["keys"][:, None]).tanh_()
            scores = pairs @ member[f"{_ATTENTION}/score"] + kept["mask"]
            weights = scores.softmax(dim=2)
            contexts.append(weights @ kept["values"])
        if state:
            state.attention = weights.float
        context, last = layout.unpadded(contexts), _depths(self.options)[1]
        for number in range(2, last + 1):
            inputs = drop(torch.cat([y, context], dim=1))
            y = y + _lstm(pack, layout, f"decoder/{number}/rnn/forward", inputs, carried)
        y = pack.linear(f"decoder/{last}/ffn/out", drop(torch.cat([y, context], dim=1)))
        return pack.norm(f"decoder/{last}/norm/final", y)

    def _dropout(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        rate, sites = self.options.dropout, count()
        dropout = Dropout.of(rows.layout, self.randoms, [rate], rows.matrix.dtype)
        return lambda x: dropout(x, rate, next(sites))


def _read(projected: Tensor, padding: Tensor) -> dict[str, Tensor]:
    keys, values = projected.chunk(2, dim=2)
    return {"keys": keys, "values": values, "mask": additive_mask(padding, values.dtype)[:, None]}


def _mirror(layout: Layout) -> Tensor:
    """The rows that reverse each sentence."""
    lengths = np.concatenate(layout.lengths)
    first_and_last = 2 * lengths.cumsum() - lengths - 1
    return layout.send(first_and_last.repeat(lengths) - np.arange(lengths.sum()))


def _lstm(
    pack: Pack, layout: Layout, name: str, x: Tensor, carried: _Carried | None = None
) -> Tensor:
    """Stretch over whole sentences, or take one step from what is `carried`."""

    def layer(rows: Tensor, members: slice, weights: list[Tensor]) -> Tensor:
        weights = [*weights, torch.zeros_like(weights[2])]  # torch wants a second bias.
        rows = rows.to(weights[0].dtype)
        if carried is None:
            # A CPU's fused kernel takes only sentences of one length, and is faster even so.
            whole = _each_apart if rows.device.type == "cpu" else _all_together
            return whole(rows, Layout.tight(layout.real[members], x.device), weights)
        zeros = rows.new_zeros(len(rows), weights[1].size(1))
        before = [carried.get(f"{name}/{part}", zeros) for part in ("output", "cell")]
        carried[f"{name}/output"], carried[f"{name}/cell"] = torch.lstm_cell(rows, before, *weights)
        return carried[f"{name}/output"]

    names = [f"{name}_{role}" for role in ("input_weight", "state_weight", "input_bias")]
    with without_autocast(x.device):  # Not every CPU that has bfloat16 products has such an LSTM.
        return concatenate([layer(*run) for run in pack.runs(x, *names)])


def _each_apart(rows: Tensor, layout: Layout, weights: list[Tensor]) -> Tensor:
    outputs, training = [], torch.is_grad_enabled()
    for part in layout.padded(rows):
        before = [rows.new_zeros(1, len(part), weights[1].size(1))] * 2
        outputs.append(torch.lstm(part, before, weights, True, 1, 0, training, False, True)[0])
    return layout.unpadded(outputs)


def _all_together(rows: Tensor, layout: Layout, weights: list[Tensor]) -> Tensor:
    """The order of the steps follows from the lengths, so it is worked out on the host."""
    lengths = np.concatenate(layout.lengths).tolist()
    steps = pack_sequence(list(torch.arange(len(rows)).split(lengths)), enforce_sorted=False)
    order = send(steps.data, rows.device)
    before = [rows.new_zeros(1, len(lengths), weights[1].size(1))] * 2
    inputs, training = rows.index_select(0, order), torch.is_grad_enabled()
    output = torch.lstm(inputs, steps.batch_sizes, before, weights, True, 1, 0, training, False)[0]
    return output.index_select(0, order.argsort())


def _lstm_slots(layer: Layer, way: str, inputs: int, width: int) -> list[Slot]:
    gain = 3**-0.5  # torch's own starting scale
    return [
        *layer.linear("rnn", f"{way}_input", 4 * width, inputs, gain),
        layer.matrix("rnn", f"{way}_state_weight", 4 * width, width, gain),
    ]
