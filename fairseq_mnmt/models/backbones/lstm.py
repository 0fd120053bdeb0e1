"""The network of Platanios et al. (2018): a BiLSTM encoder and an attentional LSTM decoder.

The decoder's first layer asks the Bahdanau attention, and the layers above it read the answer, as
in Wu et al. (2016). No layer then waits for a later one, so each runs as one fused call.
"""

import warnings
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_sequence

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.backbones.base import Backbone, DecoderState, Memory, additive_mask
from fairseq_mnmt.models.backbones.pack import Pack, Stretch, concatenate, cut
from fairseq_mnmt.models.options import ModelOptions
from fairseq_mnmt.models.precision import without_autocast
from fairseq_mnmt.models.slots import Layer, Slot

_Carried = dict[str, Tensor]
_Shapes = Sequence[tuple[int, int]]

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

    def encode(self, sources: Sequence[Tensor], paddings: Sequence[Tensor]) -> list[Tensor]:
        pack, x = self._pack("encoder", sources)
        mirror = _mirror(pack, paddings)
        for number in range(1, _depths(self.options)[0] + 1):
            x, name = pack.dropout(x, self.options.dropout), f"encoder/{number}/rnn"
            forward = _lstm(pack, f"{name}/forward", x)
            backward = _lstm(pack, f"{name}/backward", x.index_select(0, mirror))
            x = torch.cat([forward, backward.index_select(0, mirror)], dim=1)
        return pack.split(pack.norm(f"encoder/{number}/norm/final", x))

    def decode(self, targets: Sequence[Tensor], memories: Sequence[Memory]) -> list[Tensor]:
        return self._decoder(targets, self.start(memories), carried=None)

    def start(self, memories: Sequence[Memory]) -> list[DecoderState]:
        pack, x = self._pack("decoder", [memory.states for memory in memories])
        projected = pack.linear(f"{_ATTENTION}/kv", pack.dropout(x, self.options.dropout))
        states = []
        for part, memory in zip(pack.split(projected), memories, strict=True):
            keys, values = part.chunk(2, dim=2)
            mask = additive_mask(memory.padding, values.dtype)[:, None, :]
            states.append(DecoderState({"keys": keys, "values": values, "mask": mask}))
        return states

    def step(self, y: Tensor, state: DecoderState) -> Tensor:
        state.position += 1
        return self._decoder([y], [state], carried=state.by_beam)[0]

    def _decoder(
        self, targets: Sequence[Tensor], states: Sequence[DecoderState], carried: _Carried | None
    ) -> list[Tensor]:
        pack, y = self._pack("decoder", targets)
        dropout = partial(pack.dropout, rate=self.options.dropout)
        y = _lstm(pack, "decoder/1/rnn/forward", dropout(y), carried)
        context = self._attend(pack, y, states)
        last = _depths(self.options)[1]
        for number in range(2, last + 1):
            inputs = dropout(torch.cat([y, context], dim=1))
            y = y + _lstm(pack, f"decoder/{number}/rnn/forward", inputs, carried)
        y = pack.linear(f"decoder/{last}/ffn/out", dropout(torch.cat([y, context], dim=1)))
        return pack.split(pack.norm(f"decoder/{last}/norm/final", y))

    def _attend(self, pack: Pack, y: Tensor, states: Sequence[DecoderState]) -> Tensor:
        contexts = []
        projected = pack.split(pack.linear(f"{_ATTENTION}/q", y))
        for queries, state, member in zip(projected, states, self.members, strict=True):
            kept = state.by_sentence
            pairs = (queries[:, :, None] + kept["keys"][:, None]).tanh_()
            scores = pairs @ member.weights[f"{_ATTENTION}/score"] + kept["mask"]
            weights = scores.softmax(dim=2)
            state.attention = weights.float
            contexts.append(weights @ kept["values"])
        return pack.join(contexts)


def _mirror(pack: Pack, paddings: Sequence[Tensor]) -> Tensor:
    """The rows that reverse each sentence. Padding stays on the right, and affects nothing."""
    shifts = []
    for padding in paddings:
        positions = torch.arange(padding.size(1), device=padding.device)
        last = (~padding).sum(dim=1, keepdim=True) - 1
        shifts.append((last - 2 * positions).masked_fill_(padding, 0))
    shift = pack.join(shifts)
    return shift + torch.arange(len(shift), device=shift.device)


def _lstm(pack: Pack, name: str, x: Tensor, carried: _Carried | None = None) -> Tensor:
    """Stretch over whole sentences, or take one step from what is `carried`."""

    def layer(rows: Tensor, stretch: Stretch) -> Tensor:
        weights = [
            *stretch.weights,
            torch.zeros_like(stretch.weights[2]),
        ]  # torch wants a second bias.
        rows = rows.to(weights[0].dtype)
        if carried is None:
            # A CPU's fused kernel takes only sentences of one length, and is faster even so.
            whole = _each_apart if rows.device.type == "cpu" else _all_together
            return whole(rows, stretch.shapes, weights)
        zeros = rows.new_zeros(len(rows), weights[1].size(1))
        before = [carried.get(f"{name}/{part}", zeros) for part in ("output", "cell")]
        carried[f"{name}/output"], carried[f"{name}/cell"] = torch.lstm_cell(rows, before, *weights)
        return carried[f"{name}/output"]

    roles = ("input_weight", "state_weight", "input_bias")
    with without_autocast(x.device):  # Not every CPU that has bfloat16 products has such an LSTM.
        return pack.apply(layer, x, *(f"{name}_{role}" for role in roles))


def _each_apart(rows: Tensor, shapes: _Shapes, weights: list[Tensor]) -> Tensor:
    outputs, training = [], torch.is_grad_enabled()
    for part, shape in zip(
        cut(rows, [count * size for count, size in shapes]), shapes, strict=True
    ):
        before = [rows.new_zeros(1, shape[0], weights[1].size(1))] * 2
        output = torch.lstm(
            part.view(*shape, -1), before, weights, True, 1, 0, training, False, True
        )
        outputs.append(output[0].flatten(0, 1))
    return concatenate(outputs)


def _all_together(rows: Tensor, shapes: _Shapes, weights: list[Tensor]) -> Tensor:
    """The order of the steps follows from the shapes, so it is worked out on the host."""
    lengths = [length for sentences, length in shapes for _ in range(sentences)]
    steps = pack_sequence(list(torch.arange(len(rows)).split(lengths)), enforce_sorted=False)
    order = steps.data.to(rows.device, non_blocking=True)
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
