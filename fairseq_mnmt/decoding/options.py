"""The options of decoding, for every command and for `Translator`."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fairseq_mnmt.data.card import StoredSearch
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import REQUIRED, flag, flags_of, names_of

AUTO, CTRANSLATE2, TORCH = ENGINES = ("auto", "ctranslate2", "torch")
FLOAT32, FLOAT16, BFLOAT16 = PRECISIONS = ("float32", "float16", "bfloat16")
BEAM, REVISE, DICTIONARY = METHODS = ("beam", "revise", "dictionary")
MODEL_HELP = (
    "a checkpoint, a --save-dir, an export, a folder of one-direction checkpoints, "
    "a dictionary, or an ensemble such as a.pt:b.pt"
)

# An export has positions for this many pieces, on either side.
POSITIONS = 1024
# Time and memory grow with the beam, and translations get no better long before this.
MAX_BEAM = 1000
# Beyond this, a long hypothesis's penalty overflows float32.
_MAX_LENGTH_PENALTY = 10
# The default output limit follows the source's length, rounded up to a multiple of this. So lines
# have few limits, which CTranslate2 takes only one of at a time.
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

    search: str = flag(
        AUTO,
        "beam: the network; dictionary: the model's own; revise: the network corrects the "
        "dictionary's draft; auto: what training chose for the direction",
        choices=(AUTO, *METHODS),
    )
    beam: int = flag(5, f"beam width, up to {MAX_BEAM}; 1 is greedy", least=1, most=MAX_BEAM)


@dataclass(frozen=True, kw_only=True)
class LengthPenalty:
    title = "search"

    length_penalty: float | None = flag(
        None,
        "divide a log-probability by length ** X (default: what training chose, or 1)",
        names="--lenpen",
        least=-_MAX_LENGTH_PENALTY,
        most=_MAX_LENGTH_PENALTY,
    )
    wu_penalty: bool = flag(
        False, "divide by ((5 + length) / 6) ** X instead, as Wu et al. (2016) do"
    )

    @property
    def penalty(self) -> float:
        return 1.0 if self.length_penalty is None else self.length_penalty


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


@dataclass(frozen=True, kw_only=True)
class Search(Beam, LengthPenalty, OutputLimits, Sampling):
    """What a search is asked for, whichever engine runs it."""

    nbest: int = 1  # or the number of samples
    counts_from: int = 1  # The first line's number, so that its samples do not depend on that.
    banned: tuple[int, ...] = ()  # besides the ids that are always banned
    piece_scores: bool = False
    shortest: float = StoredSearch.shortest
    mends_loops: bool = False  # Search again, with repeats banned, where the output loops.
    # A user's caps on a batch. They never change a translation.
    max_lines: int | None = None
    max_pieces: int | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.nbest <= (MAX_BEAM if self.sampling else self.beam):
            most = f"{MAX_BEAM:,}" if self.sampling else f"--beam ({self.beam})"
            raise MnmtError(f"--nbest must be from 1 to {most}, not {self.nbest}.")
        for name, cap in (("--batch-size", self.max_lines), ("--max-tokens", self.max_pieces)):
            if cap is not None and cap < 0:
                raise MnmtError(f"{name} must be at least 1, not {cap}.")
        least = 0 if self.max_len_a else max(self.min_len, 1)
        if self.max_len_b is not None and self.max_len_b < least:
            raise MnmtError(f"--max-len-b must be at least {least}, not {self.max_len_b}.")
        if self.sampling and self.search == DICTIONARY:
            raise MnmtError("A dictionary has one translation of a line. Leave out --sampling.")
        for option in () if self.sampling else flags_of(Sampling):
            if option.name != "seed" and getattr(self, option.name) != option.default:
                raise MnmtError(f"{names_of(option)[0]} needs --sampling.")

    def following(self, stored: StoredSearch | None) -> "Search":
        """What training chose for a direction, wherever the user has not said otherwise."""
        if self.search == AUTO:
            method = stored.method if stored and not self.sampling else BEAM
            method = BEAM if method == DICTIONARY and self.limits else method
            return replace(self, search=method).following(stored)
        if not stored or self.sampling:
            return self
        is_open = self.length_penalty is None and not self.wu_penalty
        penalty = stored.length_penalty if is_open and self.search == stored.method else None
        penalty = penalty or self.length_penalty
        return replace(self, length_penalty=penalty, shortest=stored.shortest, mends_loops=True)

    @property
    def limits(self) -> list[str]:
        """The flags that the user has limited the output with."""
        given = (x for x in flags_of(OutputLimits) if getattr(self, x.name) != x.default)
        return [names_of(option)[0] for option in given]

    @property
    def width(self) -> int:
        """How many hypotheses a source has at once."""
        return self.nbest if self.sampling else self.beam

    def limit(self, source_pieces: int) -> int:
        """The most ids that a hypothesis may have."""
        if self.max_len_a is None and self.max_len_b is None:
            limit = output_limit(math.ceil(source_pieces / _LENGTH_STEP) * _LENGTH_STEP)
        else:
            extra = _MAX_LEN_B if self.max_len_b is None else self.max_len_b
            limit = int((self.max_len_a or 0) * source_pieces) + extra
        return min(max(limit, self.min_len, 1), POSITIONS - 1)


@dataclass(frozen=True, kw_only=True)
class Between:
    source: str = flag(REQUIRED, "language to translate from", "LANG", names="-s --source-lang")
    target: str = flag(REQUIRED, "language to translate into", "LANG", names="-t --target-lang")


@dataclass(frozen=True, kw_only=True)
class TranslateOptions(Between, Search):
    pivot: str | None = flag(None, "translate through this language", "LANG", names="--pivot-lang")
    raw: bool = flag(
        False, "give the model each line as it is, with no care for sentences, literals or case"
    )
    # The text layer checks it, since it may be a dict too.
    glossary: Annotated[Any, lambda _, value: value] = flag(
        None, "terms that must come out as given, in a corpus format", "FILE"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw and self.glossary is not None:
            raise MnmtError("--glossary does not work with --raw. Leave one of them out.")


@dataclass(frozen=True, kw_only=True)
class ScorePairsOptions(Between, LengthPenalty):
    pass


def output_limit(source_pieces: Any) -> Any:
    """The most pieces that a translation may have. Chinese into Gujarati needs this much room."""
    return 3 * source_pieces + 10
