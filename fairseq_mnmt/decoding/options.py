"""The options of decoding, for every command and for `Translator`."""

from dataclasses import dataclass

from fairseq_mnmt.flags import flag

AUTO, CTRANSLATE2, TORCH = ENGINES = ("auto", "ctranslate2", "torch")
FLOAT32, FLOAT16, BFLOAT16 = PRECISIONS = ("float32", "float16", "bfloat16")
MODEL_HELP = (
    "a checkpoint, a --save-dir, an export, a folder of one-direction checkpoints, "
    "or an ensemble such as a.pt:b.pt"
)

# An export has positions for this many pieces, on either side.
POSITIONS = 1024
# Time and memory grow with the beam, and translations get no better long before this.
MAX_BEAM = 1000
# Beyond this, a long hypothesis's penalty overflows float32.
_MAX_LENGTH_PENALTY = 10
# CTranslate2 has one output limit a batch. So that a line's limit does not depend on its
# neighbours, lengths are rounded up to a multiple of this, and a batch holds one such length.
_LENGTH_STEP = 8
# What fairseq takes for --max-len-b, if only --max-len-a is given.
_MAX_LEN_B = 200


@dataclass(frozen=True, kw_only=True)
class EngineOptions:
    title = "engine"

    engine: str = flag(
        AUTO, "ctranslate2, torch, or auto: the first that runs the model here", choices=ENGINES
    )
    int8: bool = flag(False, "faster, with 8-bit weights")
    precision: str = flag(FLOAT32, "float32, float16 or bfloat16", choices=PRECISIONS)
    device: str | None = flag(None, "cpu, cuda or cuda:N (default: a GPU if there is one)")
    memory_limit: int = flag(
        1024, "for the directions that stay loaded, which are at least two", "MB", least=0
    )


@dataclass(frozen=True, kw_only=True)
class Beam:
    title = "search"

    beam: int = flag(5, f"beam width, up to {MAX_BEAM}; 1 is greedy", least=1, most=MAX_BEAM)


@dataclass(frozen=True, kw_only=True)
class LengthPenalty:
    title = "search"

    length_penalty: float = flag(
        1.0,
        "divide a log-probability by length ** X",
        names="--lenpen",
        least=-_MAX_LENGTH_PENALTY,
        most=_MAX_LENGTH_PENALTY,
    )
    wu_penalty: bool = flag(
        False, "divide by ((5 + length) / 6) ** X instead, as Wu et al. (2016) do"
    )


@dataclass(frozen=True, kw_only=True)
class OutputLimits:
    title = "limits on a sentence's output, in pieces"

    no_repeat_ngram_size: int = flag(0, "repeat no run of N", least=0, most=POSITIONS)
    min_len: int = flag(1, "at least N", least=0, most=POSITIONS - 1)
    max_len_a: float | None = flag(
        None, "at most A times the source's, plus B", "A", least=0, most=POSITIONS
    )
    max_len_b: int | None = flag(
        None, f"given one of the two, A is 0 or B is {_MAX_LEN_B}", "B", least=0
    )


@dataclass(frozen=True, kw_only=True)
class Sampling:
    title = "sampling"

    sampling: bool = flag(False, "draw each piece at random, with no beam")
    top_k: int | None = flag(
        None, "from the K likeliest", "K", names="--sampling-topk --top-k", least=1
    )
    top_p: float | None = flag(
        None,
        "from the fewest whose probabilities add up to P",
        "P",
        names="--sampling-topp --top-p",
        least=0,
        most=1,
    )
    temperature: float = flag(1.0, "below 1 is tamer", "T", least=0.001, most=1000)
    seed: int = flag(1, "repeats the samples", least=0)
