"""The flags that every architecture takes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Optional

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import check_limits, flag


class Size(NamedTuple):
    width: int
    feed_forward: int
    layers: int
    heads: int


# Checkpoints store a size by name, so these numbers can never change.
SIZES = {
    "tiny": Size(128, 512, 2, 4),
    "small": Size(256, 1024, 3, 4),
    "base": Size(512, 2048, 6, 8),
    "big": Size(1024, 4096, 6, 16),
}
ENCODER, DECODER, EMBEDDED, BOTH = TOKEN_PLACES = ("encoder", "decoder", "embedding", "both")


def aligning_layer(layers: int) -> int:
    """The number of the decoder layer whose attention best shows where a word comes from."""
    return math.ceil(2 * layers / 3)


def count_flag(help: str, default: int | None = None, most: int = 1_000_000) -> Any:
    """Within this range, a model can be sized up quickly and without overflow."""
    return flag(default, help, least=1, most=most)


def affects_only_training(name: str) -> bool:
    return name.endswith("dropout") or name == "checkpoint_activations"


@dataclass
class ModelOptions:
    """A scheme subclasses this to add flags of its own. None means 'as --model-size says'."""

    backbone: str = flag("transformer", "transformer or lstm")
    model_size: str = flag(
        "base", "tiny, small, base or big; the flags below override it", choices=SIZES
    )
    encoder_embed_dim: Optional[int] = count_flag("width of the whole model")
    decoder_embed_dim: Optional[int] = count_flag("the same as --encoder-embed-dim")
    encoder_ffn_embed_dim: Optional[int] = count_flag("the encoder's feed-forward width")
    decoder_ffn_embed_dim: Optional[int] = count_flag("the decoder's feed-forward width")
    encoder_layers: Optional[int] = count_flag("number of encoder layers", most=1_000)
    decoder_layers: Optional[int] = count_flag("number of decoder layers", most=1_000)
    encoder_attention_heads: Optional[int] = count_flag("attention heads in the encoder")
    decoder_attention_heads: Optional[int] = count_flag("attention heads in the decoder")
    post_norm: bool = flag(False, "normalise after each residual sum, not before each block")
    rotary: bool = flag(False, "rotary positions in self-attention, in place of added sinusoids")
    activation_fn: str = flag("relu", "relu or gelu")
    dropout: float = flag(0.1, "dropout on embeddings and on each block's output", least=0, below=1)
    attention_dropout: float = flag(0.0, "dropout on attention weights", least=0, below=1)
    activation_dropout: float = flag(0.0, "dropout inside feed-forward blocks", least=0, below=1)
    restrict_output: bool = flag(
        False, "a language's softmax covers only the pieces that occur in its training text"
    )
    language_tokens: str = flag(
        "",
        "tokens that stay under any --arch, as fine-tuning sets them: the target's in the "
        "encoder, decoder or embedding, or both languages' as in NLLB",
        choices=TOKEN_PLACES,
    )
    checkpoint_activations: bool = flag(
        False, "save memory: compute each Transformer block again in the backward pass"
    )

    def check(self) -> None:
        check_limits(self, self)
        if len({self.encoder_embed_dim, self.decoder_embed_dim} - {None}) > 1:
            raise MnmtError(
                "--encoder-embed-dim and --decoder-embed-dim must be equal, since both sides share "
                "one embedding table."
            )

    @property
    def size(self) -> Size:
        return SIZES[self.model_size]

    @property
    def width(self) -> int:
        return self.encoder_embed_dim or self.decoder_embed_dim or self.size.width
