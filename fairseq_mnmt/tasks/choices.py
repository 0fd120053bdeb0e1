"""`--preset auto`: the settings that follow from the text, the hardware and the budget.

One dial, the number of updates that the budget allows, sets the model's size, and the rest follows
from those two. Nothing here is timed or depends on --arch, so equal facts give equal choices.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fairseq_mnmt.data.held_out_store import ONE_IN
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.options import SIZES, Size


@dataclass(frozen=True)
class Facts:
    lines: int  # of parallel text, summed over the trained directions
    tokens: int  # on the target side of those lines
    largest: int  # lines of one direction
    # These two are means over the directions.
    spare: float = 0.0  # the share of the target language's lines that are not in the pair
    new_words: float = 0.0  # the share of a new text's words that the pair's target side lacks
    languages: int = 2
    directions: int = 2  # that are trained
    zero_shot: int = 0  # other directions, which a pivot leads to
    is_weighted: bool = False  # The data has sampling weights.
    has_validation: bool = True
    can_hold_out: bool = True  # Corpora with settings of their own give no lines.
    vocabulary: int = 8000

    is_gpu: bool = False
    has_bfloat16: bool = False
    threads: int = 1  # of each worker
    workers: int = 1

    fine_tunes: Size | None = None  # the shape of the model that the run starts from
    is_imported: bool = False  # That model is NLLB or the like.


class Choice(NamedTuple):
    flag: str  # as in max_update
    value: Any
    reason: str

    def __str__(self) -> str:
        return spell(self.flag) + ("" if self.value is True else f" {self.value}")


class Scale(NamedTuple):
    """A --model-size, what it takes to be worth training, and its tokens in an update."""

    size: str
    least_tokens: int
    least_updates: int
    batch: int


SCALES = (
    Scale("tiny", 0, 0, 1680),
    Scale("small", 2_000_000, 8_000, 3360),
    Scale("base", 40_000_000, 10_000, 25_000),  # only on a GPU
)
# Where the numbers were tuned: so many updates of the first scale, on so many tokens.
TUNED_UPDATES, TUNED_TOKENS, TUNED_RATE = 3200, 2_600_000, 0.009
MINI_BATCH = 560  # tokens, unless an update would then have more than
MINI_BATCHES = 8
# Rough speeds in operations a second, in float32 and in bfloat16.
THREAD_SPEED, GPU_SPEED = (55e9, 80e9), (10e12, 60e12)
GPU_SECONDS = 0.05  # that an update takes, however small it is
DROPOUT_FROM_EPOCHS = {4: 0.1, 25: 0.2, 60: 0.3}
VALIDATION_SHARE = 0.04  # of a run's time
VALIDATION_COST = 2.5  # of a token, against one that is trained on: it is decoded too
HELD_OUT = 200  # lines of a pair, at most
SHARES = ["autoencode", "swap_words", "back_translate", "forward_translate"]
SHARES += ["back_translate_mono", "teach_sources", "teach_targets", "revise"]
# Between these shares of new words, lessons in revising the dictionary take over from the others.
FEW_NEW_WORDS, MANY_NEW_WORDS = 0.12, 0.25
OVERFITS = 8  # epochs, from which monolingual text is worth as much as it can be
DICTIONARY_SPEED, DICTIONARY_SECONDS = 130_000, 6  # tokens a second, and at most for a direction


def choose(facts: Facts, typed: Mapping[str, Any]) -> list[Choice]:
    """`typed` has the user's flags, by name. None of them is chosen, and the rest suit them."""
    run = _Run(facts, typed)
    for step in (_budget, _model, _batch, _dropout, _optimizer, _sampling, _lessons, _validation):
        step(run)
    return run.choices


class _Run:
    """What has been settled so far."""

    max_update: float  # infinite if there is no such limit, and likewise
    seconds: float
    scale: Scale
    shape: Size
    batch: float  # tokens in an update

    def __init__(self, facts: Facts, typed: Mapping[str, Any]) -> None:
        self.facts, self.typed, self.choices = facts, typed, list[Choice]()

    def pick(self, flag: str, value: Any, reason: str) -> Any:
        """The value that the run will have."""
        if flag not in self.typed:
            self.choices.append(Choice(flag, value, reason))
        return self.typed.get(flag, value)

    def count(self, flag: str, default: float = 0) -> Any:
        """A typed number. One that is out of range is refused later, by name."""
        return value if 0 < (value := self.typed.get(flag) or 0) < math.inf else default

    @property
    def has_end(self) -> bool:
        return min(self.max_update, self.seconds) < math.inf

    def updates_of(self, shape: Size, batch: float) -> int:
        """How many the budget allows, at the rough speed of this kind of hardware."""
        facts, (width, feed_forward, layers, _) = self.facts, shape
        weights = width * (layers * (12 * width + 4 * feed_forward) + facts.vocabulary)
        speed = (GPU_SPEED if facts.is_gpu else THREAD_SPEED)[facts.has_bfloat16] * facts.workers
        speed *= 1 if facts.is_gpu else facts.threads**0.8
        each = 6 * weights * batch / speed + GPU_SECONDS * facts.is_gpu
        updates = min(self.max_update, self.seconds / each)
        return max(round(updates), 1) if self.has_end else _default_updates(facts)

    @property
    def updates(self) -> int:
        return self.updates_of(self.shape, self.batch)

    @property
    def epochs(self) -> float:
        return self.updates * self.batch / self.facts.tokens

    @property
    def sparseness(self) -> float:
        """From 0 to 1: how little the network could do without the dictionary."""
        if self.facts.is_imported or self.typed.get("train_only") or self.typed.get("teacher"):
            return 0.0
        if "revise" in self.typed and not self.count("revise"):
            return 0.0
        rise = (self.facts.new_words - FEW_NEW_WORDS) / (MANY_NEW_WORDS - FEW_NEW_WORDS)
        return min(rise, 1.0) if rise > 0.2 else 0.0

    @property
    def length(self) -> str:
        is_exact = self.updates == self.max_update
        return f"{self.updates:,} updates" if is_exact else f"some {_round(self.updates):,} updates"


def _budget(run: _Run) -> None:
    run.max_update = run.count("max_update", math.inf)
    run.seconds = 3600 * run.count("stop_time_hours", math.inf)
    if not run.has_end and "max_update" not in run.typed:
        reason = f"the default for {run.facts.tokens:,} tokens; --stop-time-hours gives a time"
        run.max_update = run.pick("max_update", _default_updates(run.facts), reason)


def _default_updates(facts: Facts) -> int:
    updates = max(TUNED_UPDATES * (facts.tokens / TUNED_TOKENS) ** 0.75, 1500)
    hundred_epochs = max(100 * facts.tokens / SCALES[0].batch, 100)
    return _round(min(updates, hundred_epochs, 100_000 if facts.is_gpu else 20_000))


def _model(run: _Run) -> None:
    facts, run.scale, reason = run.facts, SCALES[0], "the largest that is chosen"
    for scale in SCALES[1:]:
        # To a GPU, a number of updates is no reason for a smaller model.
        is_hurried = run.seconds < math.inf or not facts.is_gpu
        if facts.tokens < scale.least_tokens:
            reason = f"{facts.tokens:,} tokens are too few for {scale.size}"
        elif scale is SCALES[-1] and not facts.is_gpu:
            reason = f"{scale.size} needs a GPU"
        elif is_hurried and run.updates_of(SIZES[scale.size], scale.batch) < scale.least_updates:
            reason = f"the budget is too short for {scale.size}"
        else:
            run.scale = scale
            continue
        break
    if facts.fine_tunes:
        run.shape = facts.fine_tunes
        return

    run.pick("arch", "mnmt_prepend", "all languages share all weights")
    size, width = run.scale.size, run.count("encoder_embed_dim") or run.count("decoder_embed_dim")
    if width:
        size = min(SIZES, key=lambda name: abs(math.log(SIZES[name].width / width)))
        reason = f"the nearest to a width of {width}"
    usual = SIZES.get(run.pick("model_size", size, reason), SIZES[size])
    layers = max(run.count(f"{side}_layers", usual.layers) for side in ("encoder", "decoder"))
    run.shape = usual._replace(width=width or usual.width, layers=layers)
    heads = (run.count(f"{side}_attention_heads", usual.heads) for side in ("encoder", "decoder"))
    has_even_heads = all(run.shape.width % (2 * each) == 0 for each in heads)
    if run.typed.get("backbone", "transformer") == "transformer" and has_even_heads:
        run.pick("rotary", True, "word order is learned sooner")
    run.pick("lexical_init", True, "pieces that translate each other start alike")
    copies = run.sparseness or run.count("revise")  # names, whatever their pieces
    if facts.zero_shot and facts.largest <= 200_000 and not copies:  # It reads no more lines.
        run.pick("restrict_output", True, "keeps zero-shot output in its language")


def _batch(run: _Run) -> None:
    """A longer run gains from a less noisy gradient."""
    facts, least = run.facts, run.scale.batch
    wanted = SCALES[0].batch * (run.updates_of(run.shape, least) / TUNED_UPDATES) ** 0.5
    wanted = _within(least, wanted, 2 * least) / facts.workers
    sentences = run.count("batch_size", math.inf) * facts.tokens / facts.lines
    each = min(run.count("max_tokens", math.inf), sentences)
    if each < math.inf:
        count = min(wanted / each, 64)
    else:
        count = min(wanted / MINI_BATCH, MINI_BATCHES / facts.workers)
    # All but Muon learn slowly from one direction at a time.
    is_muon = run.typed.get("optimizer", "mnmt_muon") == "mnmt_muon" and not facts.is_imported
    fewest = math.ceil((1 if is_muon else min(facts.directions, 3)) / facts.workers)
    count = run.count("update_freq", max(round(count), fewest))
    is_typed = each < math.inf
    each = each if is_typed else _round(_within(least / 12, wanted / count, 8000))
    run.batch = each * count * facts.workers
    reason = f"{round(run.batch):,} tokens an update, for {run.length}"
    if not is_typed:
        run.pick("max_tokens", each, reason)
    run.pick("update_freq", count, reason)
    if facts.is_imported:
        run.pick("checkpoint_activations", True, "an imported model is large")


def _dropout(run: _Run) -> None:
    epochs = run.epochs
    dropout = max((x for start, x in DROPOUT_FROM_EPOCHS.items() if epochs >= start), default=0)
    if run.scale is SCALES[-1] or run.facts.is_imported:
        run.pick("dropout", 0.1, "as is usual for a large model")
    else:
        run.pick("dropout", dropout, f"the text is read some {_round(epochs):g} times")


def _optimizer(run: _Run) -> None:
    """Nothing is known of optimizers other than Muon and Adam, so they keep fairseq's defaults."""
    facts, width, tuned = run.facts, run.shape.width, "tuned on short runs"
    rate = TUNED_RATE * min(SIZES["tiny"].width / width, 1) ** 0.75
    rate *= min(TUNED_UPDATES / run.updates, 1) ** 0.25
    why, warmup = f"for a width of {width} and {run.length}", max(run.updates // 64, 50)
    if facts.fine_tunes and not run.typed.get("train_only"):  # Those weights are mostly new.
        rate, why = rate / 4, f"{why} of fine-tuning"
    if facts.is_imported:
        optimizer = run.pick("optimizer", "adam", "as the imported model was trained")
        rate, why = 0.0003, "gentle on an imported model"
        run.pick("clip_norm", 1, why)
    else:
        optimizer = run.pick("optimizer", "mnmt_muon", "it learns sooner than Adam")

    if optimizer == "mnmt_muon":
        run.pick("lr", _round(rate), why)
        if run.scale is SCALES[-1]:
            run.pick("momentum", 0.95, "as is usual for a large model")
        else:
            run.pick("momentum", 0.85, tuned)
        run.pick("weight_decay", 0.05, tuned)
        run.pick("embedding_lr_factor", 0.5, tuned)
    elif optimizer == "adam":
        run.pick("lr", _round(rate / 3), f"Adam's, {why}")
        run.pick("adam_betas", "(0.9, 0.98)", "as is usual for a Transformer")
        warmup *= 4
    else:
        return
    if run.typed.keys() & {"force_anneal", "lr_shrink"}:  # These are of fairseq's own schedules.
        return
    reason = "the rate rises, holds, and falls to 0 as the budget ends"
    if run.pick("lr_scheduler", "mnmt_trapezoid", reason) == "mnmt_trapezoid":
        run.pick("warmup_updates", min(warmup, run.updates // 5), reason)
        if run.has_end:
            run.pick("decay_fraction", 0.7, reason)


def _sampling(run: _Run) -> None:
    facts = run.facts
    is_settled = facts.is_weighted or run.typed.keys() & {"sampling_policy", "sampling_weights"}
    if facts.largest * facts.directions > 1.1 * facts.lines and not is_settled:
        run.pick("sampling_temperature", 5, "small pairs get nearly as many turns as large ones")


def _lessons(run: _Run) -> None:
    """Shares are of what the typed ones leave, so that there is always room for parallel text."""
    facts, typed = run.facts, run.typed
    if facts.is_imported:
        return
    seconds = min(facts.tokens / DICTIONARY_SPEED, facts.directions * DICTIONARY_SECONDS)
    if run.sparseness or seconds < 0.15 * run.seconds:
        run.pick("with_dictionary", True, "validation then picks how each direction is translated")
    room: float = max(1 - sum(run.count(flag) for flag in SHARES), 0)
    if typed.get("teacher") and not typed.keys() & {"teach_sources", "teach_targets"}:
        run.pick("teach_targets", _round(0.8 * room), "the model learns from --teacher")
    if typed.get("teacher") or typed.get("train_only"):
        return
    if run.sparseness:
        reason = f"{facts.new_words:.0%} of a new text's words are new, so the dictionary drafts"
        run.pick("revise", _round(0.65 * run.sparseness * room), reason)
        room *= 1 - run.sparseness

    # Word-for-word sources do, until the model can make better ones.
    mono = facts.spare * 0.6 * _within(0.25, run.epochs / OVERFITS, 1)
    mono = mono if mono >= 0.005 else 0
    spare = f"{facts.spare:.0%} of the target languages' text has no source"
    zero_shot = f"teaches the {facts.zero_shot:,} zero-shot directions"
    rest, turn = room * (1 - mono) * bool(facts.zero_shot), 1.0
    late = [("back_translate_mono", room * mono, spare), ("back_translate", 0.5 * rest, zero_shot)]
    shares = [run.pick(x, _round(share), why) for x, share, why in late if share and run.has_end]
    if any(shares):
        reason = "the model makes sources once it can translate"
        turn = run.pick("synthetic_start", _round(0.6 - 0.3 * mono), reason)
        run.pick("mark_back_translation", True, reason)
        run.pick("synthetic_pool", 20, reason)
    early = [("teach_sources", room * mono * (run.epochs >= OVERFITS or not run.has_end))]
    if "synthetic_directions" not in typed:  # It cannot teach all that back-translation can.
        early.append(("swap_words", 0.15 * rest))
    reason = "word-for-word sources do from the start"
    for flag, share in early:
        if share and run.pick(flag, _round(share), reason) and 0 < turn < 1:
            run.pick(f"{flag}_end", turn, reason)


def _validation(run: _Run) -> None:
    facts, typed = run.facts, run.typed
    validates, most = not typed.get("disable_validation"), 1000
    if validates and not facts.has_validation and typed.get("valid_subset", "valid") == "valid":
        reason = "the data has no validation set"
        if facts.largest >= ONE_IN and facts.can_hold_out and typed.get("hold_out") != 0:
            share = f"{reason}; a pair gives at most one line in {ONE_IN}"
            most = max(run.pick("hold_out", HELD_OUT, share), 1)
        elif not run.count("patience"):
            validates = not run.pick("disable_validation", True, f"{reason}, and none is held out")

    # How many lines of each direction the whole run has the time to validate on.
    directions = facts.languages * (facts.languages - 1) if typed.get("valid_zero_shot") else 0
    tokens = VALIDATION_SHARE * run.updates * run.batch / VALIDATION_COST
    lines = tokens * facts.lines / facts.tokens / (directions or facts.directions)
    times = _within(2, lines // run.count("valid_lines", 200), 20)
    reason = f"validating takes about {VALIDATION_SHARE:.0%} of the time, or less"
    interval = max(_round(run.updates / times), 100)
    if not typed.get("no_save") or validates:
        why = reason if validates else "little is lost in a crash"
        interval = run.pick("save_interval_updates", interval, why)
    if not validates:
        return
    intervals = [x for x in (interval, run.count("validate_interval_updates")) if x > 0]
    times = max(run.updates / min(intervals, default=math.inf), 1)
    run.pick("valid_lines", _round(_within(min(10, most), lines / times, most)), reason)
    if not typed.keys() & {"max_tokens", "batch_size", "batch_size_valid"}:
        run.pick("max_tokens_valid", 4000, reason)
    # The loss of a small set rises while translations still improve, and it sees nothing of the
    # zero-shot lessons, which come last.
    ranks = any(map(run.count, ["patience", "keep_best_checkpoints"]))
    decays = any(choice.flag == "decay_fraction" for choice in run.choices)
    if decays and not ranks and not typed.get("maximize_best_checkpoint_metric"):
        run.pick("best_checkpoint_metric", "update", "the rate falls to 0, so the last is the best")


def _within(least: float, value: float, most: float) -> float:
    return max(least, min(value, most))


def _round(value: float) -> Any:
    """To two digits, and from 10 up as a whole number."""
    rounded = float(f"{value:.2g}")
    return int(rounded) if rounded >= 10 or rounded.is_integer() else rounded


def format_choices(choices: list[Choice]) -> str:
    """A line for each reason, after the flags that it explains."""
    flags: dict[str, list[str]] = {}
    for choice in choices:
        flags.setdefault(choice.reason, []).append(str(choice))
    return "\n".join(f"  {' '.join(each)}: {reason}" for reason, each in flags.items())
