"""Which flags `fairseq-generate` and `fairseq-interactive` refuse, and what they assume."""

from argparse import Namespace
from dataclasses import asdict, replace
from typing import Any

from fairseq.dataclass.configs import GenerationConfig
from omegaconf import DictConfig

from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import from_keywords, spell
from fairseq_mnmt.tasks.command_line.effects import COMMANDS_OF, REASON_TO_IGNORE
from fairseq_mnmt.tasks.generating.scorers import BLEU, PIVOT, ROUND_TRIP

# Our limits are not fairseq's, so even its default values must be noticed if they are typed.
_LENGTH_FLAGS = ("max_len_a", "max_len_b")
_NO_LIMIT = -1
_ACCEPTED = COMMANDS_OF.keys() | REASON_TO_IGNORE.keys()
_FAIRSEQ_DEFAULTS = asdict(GenerationConfig())
_PRECISIONS = {
    **dict.fromkeys(["fp16", "memory_efficient_fp16"], "float16"),
    **dict.fromkeys(["bf16", "memory_efficient_bf16"], "bfloat16"),
}

# Each flag that is refused, with the value that it has when it is not given.
REFUSED: dict[str, Any] = {
    **{name: value for name, value in _FAIRSEQ_DEFAULTS.items() if name not in _ACCEPTED},
    **dict.fromkeys(["bpe", "tokenizer"]),
    "amp": False,
    "model_overrides": "{}",
    "checkpoint_suffix": "",
    "checkpoint_shard_count": 1,
    "distributed_world_size": 1,
}
_REFUSED_IF_INTERACTIVE = {
    "scoring": "bleu",
    "quiet": False,
    "results_path": None,
    "num_shards": 1,
    "score_reference": False,
}
_REASONS = dict.fromkeys(["bpe", "tokenizer"], ", whose models read and write plain text")


def defaults(args: Namespace) -> dict[str, Any]:
    if not _is_ours(args):
        return {}
    # Later is too late: fairseq turns --tpu on for --bf16, and then raises an error for --fp16.
    if args.tpu:
        raise MnmtError("--tpu is not supported by --task mnmt. Leave it out.")
    if len(_precisions(args)) > 1:
        raise MnmtError("Give either --fp16 or --bf16, not both.")
    return dict.fromkeys(_LENGTH_FLAGS)


def check(args: Namespace) -> None:
    """Refuse what cannot work, before a model is loaded."""
    if not _is_ours(args):
        _check_nothing_is_to_be_translated(args)
        return
    is_interactive = hasattr(args, "buffer_size")
    for name, unset in (REFUSED | (_REFUSED_IF_INTERACTIVE if is_interactive else {})).items():
        if getattr(args, name, unset) != unset:
            where = " in fairseq-interactive" if name not in REFUSED else _REASONS.get(name, "")
            raise MnmtError(f"{spell(name)} is not supported by --task mnmt{where}. Leave it out.")
    _take_search(args)
    _take_precision(args)
    _check_route(args)
    if not 0 <= args.shard_id < args.num_shards:
        raise MnmtError(f"--shard-id must be from 0 to one below --num-shards ({args.num_shards}).")
    if is_interactive and (args.batch_size or 0) > max(args.buffer_size, 1):
        raise MnmtError("--batch-size cannot be larger than --buffer-size. Raise --buffer-size.")
    if args.scoring == "bleu":  # fairseq's default counts ids, which would be pieces and not words.
        args.scoring = BLEU


def search_of(command: DictConfig) -> Search:
    flags = command.generation
    keywords = {
        "beam": flags.beam,
        "length_penalty": 0.0 if flags.unnormalized else flags.lenpen,
        "no_repeat_ngram_size": flags.no_repeat_ngram_size,
        "min_len": flags.min_len,
        "sampling": flags.sampling,
        "temperature": flags.temperature,
        "seed": command.common.seed,
    }
    for name in ("max_len_a", "max_len_b", "sampling_topk", "sampling_topp"):
        keywords[name] = _given(flags[name])
    return replace(
        from_keywords(Search, keywords),
        nbest=flags.nbest,
        counts_from=0,  # as the S- lines do
        piece_scores=not command.common_eval.quiet,
        max_lines=command.dataset.batch_size,
        max_pieces=command.dataset.max_tokens,
    )


def _given(limit: Any) -> Any:
    return None if limit == _NO_LIMIT else limit


def _take_search(args: Namespace) -> None:
    for name in _LENGTH_FLAGS:
        if getattr(args, name) is None:
            setattr(args, name, _NO_LIMIT)  # fairseq's config takes no None.
    if args.sampling:  # There is no beam, and fairseq asserts that the two are equal.
        args.beam = args.nbest


def _is_ours(args: Namespace) -> bool:
    return args.task == "mnmt" and hasattr(args, "beam")


def _precisions(args: Namespace) -> set[str]:
    return {precision for name, precision in _PRECISIONS.items() if getattr(args, name)}


def _take_precision(args: Namespace) -> None:
    """Turn fairseq's flags into --precision, so that it neither casts models nor seeks a TPU."""
    given = _precisions(args) | ({args.precision} - {"auto"})
    if len(given) > 1:
        raise MnmtError(f"Give either --precision {args.precision} or --fp16 or --bf16, not both.")
    args.precision = given.pop() if given else "float32"
    vars(args).update(dict.fromkeys([*_PRECISIONS, "tpu"], False))


def _check_nothing_is_to_be_translated(args: Namespace) -> None:
    is_validation = args.task == "mnmt" and not hasattr(args, "max_update")
    if is_validation and (args.source_lang or args.target_lang or args.pivot_lang):
        raise MnmtError(
            "fairseq-validate takes no -s, -t or --pivot-lang: it reports every trained direction, "
            "and with --valid-zero-shot the others too."
        )


def _check_route(args: Namespace) -> None:
    if not args.path:
        raise MnmtError("Name the model with --path.")
    if args.scoring in (PIVOT, ROUND_TRIP) and not args.pivot_lang:
        raise MnmtError(f"--scoring {args.scoring} needs a pivot, as in --pivot-lang en.")
    if args.score_reference and (args.pivot_lang or args.sampling or args.nbest > 1):
        raise MnmtError(
            "--score-reference has no search. Leave out --pivot-lang, --sampling and --nbest."
        )
    if not args.source_lang or not (args.target_lang or args.scoring == ROUND_TRIP):
        raise MnmtError("Say which direction to translate, as in -s de -t fr.")
