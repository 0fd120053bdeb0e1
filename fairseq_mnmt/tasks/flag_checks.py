"""What `--task mnmt` assumes of fairseq's flags, what it refuses, and which it finds idle."""

import ast
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from fairseq import optim
from fairseq.dataclass.utils import convert_namespace_to_omegaconf

from fairseq_mnmt.checkpoints.checkpoint import CRITERION, Checkpoint
from fairseq_mnmt.checkpoints.save_dir import checkpoint_of
from fairseq_mnmt.data.mixture import PARALLEL, Mixture, MixtureOptions
from fairseq_mnmt.data.store import TAGGED, Store
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import check_limits, spell, warn_ignored
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.catalogue import (
    IGNORED,
    PRECISION_FLAGS,
    REFUSED,
    RISING,
    Component,
    KnownFlag,
)
from fairseq_mnmt.tasks.config import PLAIN
from fairseq_mnmt.tasks.generate_commands import BLEU, PIVOT, ROUND_TRIP
from fairseq_mnmt.tasks.generation import SEARCH_OPTIONS, UNSET
from fairseq_mnmt.tasks.launch import is_launched
from fairseq_mnmt.tasks.resuming import DEFAULT_RESTORE_FILE, RESETS, Start
from fairseq_mnmt.tasks.tracebacks import COMMAND

logger = logging.getLogger(__name__)

STORED = "The resumed run"  # as the place where a flag was set
_PLAIN_BACKENDS = ("c10d", "legacy_ddp", "no_c10d")  # They do what the default does.
_POSITIVE = """max_tokens max_tokens_valid batch_size batch_size_valid update_freq log_interval
    distributed_world_size"""
_LEAST = dict.fromkeys(_POSITIVE.split(), 1) | {"max_update": 0, "lr": 0, "seed": 0}
_SEEDS = 2**32  # numpy takes no more
_PAIR = re.compile(r"[(\[ ]*[-+*/.\deE ]+,[-+*/.\deE ]+[,)\] ]*")


def refuse_unsupported(args: Namespace, parser: ArgumentParser, command: str) -> None:
    """Before fairseq's own parsing, which turns --tpu on for --bf16 and then refuses --fp16."""
    for name, reason in REFUSED[command].items():
        value = getattr(args, name, None)
        if value != parser.get_default(name) and value not in _PLAIN_BACKENDS:
            flag = f"{spell(name)} {value}" if name == "ddp_backend" else spell(name)
            raise MnmtError(f"{flag} is not supported by --task mnmt: {reason}. Leave it out.")
    if (args.fp16 or args.memory_efficient_fp16) and (args.bf16 or args.memory_efficient_bf16):
        raise MnmtError("Give either --fp16 or --bf16, not both.")


def defaults(args: Namespace, command: str) -> dict[str, Any]:
    """What holds where the user says nothing, given the general flags."""
    values: dict[str, Any] = {} if args.batch_size else {"max_tokens": 2048}
    if command == "validate":  # It would show each batch's raw statistics as it goes.
        return values | {"log_format": "simple", "log_interval": sys.maxsize}
    if command != "train":
        ours = {name: x.default for name, x in SEARCH_OPTIONS.items() if name in args}
        return values | {name: UNSET if x is None else x for name, x in ours.items()}
    values |= training_defaults(args)
    if not has_gpu(args):
        values |= {"distributed_backend": "gloo", "distributed_world_size": 1}
    values["maximize_best_checkpoint_metric"] = args.best_checkpoint_metric.startswith(RISING)
    if start := find_start(args):
        return values | start.model_flags(args.arch)
    if args.arch is None:
        raise MnmtError("Choose an architecture, such as --arch mnmt_attn.")
    return values


def find_start(args: Namespace) -> Start | None:
    given = [name for name in ("finetune_from_model", "continue_once") if getattr(args, name)]
    given += ["restore_file"] * (args.restore_file != DEFAULT_RESTORE_FILE)
    given += [name for name in RESETS if getattr(args, name) and args.finetune_from_model]
    if len(given) > 1:
        raise MnmtError(f"Give either {spell(given[0])} or {spell(given[1])}, not both.")
    return Start.find(args)


def training_defaults(args: Namespace) -> dict[str, Any]:
    """Those that depend on neither the machine nor a checkpoint."""
    values: dict[str, Any] = {"criterion": CRITERION, "optimizer": "mnmt_muon"}
    # The stream has no epochs, so without an interval nothing would be saved or validated.
    values |= {"save_interval_updates": 1000, "keep_interval_updates": 5}
    is_muon = args.optimizer in (None, "mnmt_muon")
    return values | ({"lr_scheduler": "mnmt_trapezoid", "lr": "0.003"} if is_muon else {})


def check(
    args: Namespace, typed: Mapping[str, KnownFlag], parser: ArgumentParser, command: str
) -> None:
    """Refuse what cannot work, before any work is done, and name the flags that do nothing."""
    if command != "train" and not args.path:
        raise MnmtError("Name the model with --path.")
    _take_precision(args, is_decoding=command not in ("train", "validate"))
    if command in ("train", "validate"):
        _check_values(args)
    {"train": _check_training, "validate": _check_validation}.get(command, _check_decoding)(args)

    ignored = defaultdict(list)
    for name, flag in typed.items():
        if reason := flag.why_ignored(command):
            ignored[reason].append(spell(name))
            if not flag.components:  # fairseq might still act on it.
                setattr(args, name, parser.get_default(name))
    if command == "train":
        ignored[IGNORED["curriculum"]] += _for_later_epochs(args, typed)
        args.lr = args.lr[:1]
    if notes := [f"{', '.join(flags)} ({reason})" for reason, flags in ignored.items() if flags]:
        logger.warning("ignored: %s", "; ".join(notes))
    if command == "train":
        _try_optimization(args)
        # A default says nothing, since settings.yaml has them all. Nor does a preset's value.
        chosen = {name for name in typed if getattr(args, name, None) != parser.get_default(name)}
        places = {name: COMMAND.places.get(spell(name), "") for name in typed}
        chosen -= {name for name in typed if places[name].startswith(("--preset", STORED))}
        for is_idle, names, reason in _idle_rules(args):
            if is_idle:
                warn_ignored([name for name in names.split() if name in chosen], reason)
                chosen -= set(names.split())


def _take_precision(args: Namespace, is_decoding: bool) -> None:
    """fairseq's own mixed precision crashes on a CPU, and on a GPU it moves idle languages."""
    if not (given := [name for name in PRECISION_FLAGS if getattr(args, name)]):
        return
    precision = "float16" if is_decoding and args.fp16 else "bfloat16"
    if is_decoding and args.precision not in ("auto", precision):
        raise MnmtError(f"Give either --precision {args.precision} or --fp16 or --bf16, not both.")
    logger.info("%s is taken as --precision %s", spell(given[0]), precision)
    vars(args).update(dict.fromkeys([*given, "tpu"], False), precision=precision)


def _check_values(args: Namespace) -> None:
    """Those on which fairseq would crash. Each command has only some of the flags."""
    for kind in ("task", "criterion", "optimizer", "lr_scheduler"):
        chosen = Component(kind, getattr(args, kind))
        if chosen.name and chosen.config and not chosen.is_stock:
            check_limits(chosen.config, args)
    for name, least in _LEAST.items():
        value = getattr(args, name, None)
        if isinstance(value, str):  # fairseq leaves a flag unparsed if another one is its default.
            if not re.fullmatch(r"-?[\d_]+", value):
                raise MnmtError(f"{spell(name)} must be a whole number, not '{value}'.")
            value = int(value)
        for number in value if isinstance(value, list) else [value]:
            if number is not None and not number >= least:
                raise MnmtError(f"{spell(name)} must be at least {least}, not {number}.")
    if args.seed >= _SEEDS:
        raise MnmtError(f"--seed must be below {_SEEDS}.")
    for name in ("optimizer_overrides", "model_overrides", "epoch2lr", "update2lr"):
        with suppress(SyntaxError, ValueError):
            if isinstance(ast.literal_eval(getattr(args, name, "{}")), dict):
                continue
        raise MnmtError(f"""{spell(name)} must be a Python dictionary, as in "{{'name': 1}}".""")
    # fairseq hands these to `eval`, and a file of flags may come from anyone.
    for name in ("adam_betas", "adamax_betas", "lamb_betas", "adafactor_eps"):
        if isinstance(value := getattr(args, name, None), str) and not _PAIR.fullmatch(value):
            raise MnmtError(f"{spell(name)} must be two numbers, as in '(0.9, 0.98)'.")


def _check_training(args: Namespace) -> None:
    if args.arch not in SCHEMES:
        raise MnmtError(f"--task mnmt needs an architecture such as mnmt_attn, not {args.arch}.")
    if args.criterion != CRITERION:
        raise MnmtError(f"--task mnmt needs --criterion {CRITERION}, not {args.criterion}.")
    if args.source_lang or args.target_lang:
        raise MnmtError("-s and -t are for decoding. To train one direction: --directions de-en.")
    if len(args.update_freq) > 1 or args.lr_scheduler == "reduce_lr_on_plateau":
        raise MnmtError(
            "--task mnmt has no epochs, which reduce_lr_on_plateau or a list for --update-freq "
            "needs. Leave it out."
        )
    if not (args.max_update or args.stop_time_hours or args.patience > 0):
        raise MnmtError("Training would never end. Give --max-update, or --patience.")
    if args.patience > 0 and args.disable_validation:
        raise MnmtError("--patience counts validations, so leave out --disable-validation.")
    if "train" in args.valid_subset.split(","):
        raise MnmtError("--valid-subset: validate on valid or test. fairseq-validate takes train.")
    if args.keep_interval_updates_pattern == 0:
        raise MnmtError("--keep-interval-updates-pattern must be at least 1, not 0.")
    if not has_gpu(args) and args.profile:
        raise MnmtError("--profile is CUDA's profiler, which needs a GPU. Leave it out.")
    if not has_gpu(args) and args.distributed_backend == "nccl":
        raise MnmtError("--distributed-backend nccl needs GPUs. Leave it out, to use gloo.")
    here = 1 if _has_address(args) else args.distributed_world_size
    wanted = int(args.device_id) + 1 if is_launched() else here
    if has_gpu(args) and wanted > (gpus := torch.cuda.device_count()):
        raise MnmtError(
            f"This machine has {gpus} GPUs, too few for {wanted} workers. Lower "
            "--distributed-world-size or torchrun's --nproc-per-node, or give --cpu."
        )
    if args.tensorboard_logdir:  # It and the log file are opened only once training is under way.
        folder = Path(args.tensorboard_logdir).absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise MnmtError(f"--tensorboard-logdir: cannot write to {args.tensorboard_logdir}.")
    if file := args.log_file and Path(args.log_file):
        try:  # It may lie in the save folder, which is made later.
            file.parent.mkdir(parents=True, exist_ok=True)
            file.open("a").close()
        except OSError as error:
            raise MnmtError(f"--log-file: cannot write to {file}: {error.strerror}.") from None


def _check_validation(args: Namespace) -> None:
    if args.source_lang or args.target_lang or args.pivot_lang:
        raise MnmtError(
            "fairseq-validate takes no -s, -t or --pivot-lang: it reports every trained direction, "
            "and with --valid-zero-shot the others too."
        )
    if args.distributed_world_size > 1 or is_launched():
        raise MnmtError("With --task mnmt, fairseq-validate takes only one worker.")
    args.path = str(checkpoint_of(args.path))
    Checkpoint.load(args.path)


def _check_decoding(args: Namespace) -> None:
    if args.scoring in (PIVOT, ROUND_TRIP) and not args.pivot_lang:
        raise MnmtError(f"--scoring {args.scoring} needs a pivot, as in --pivot-lang en.")
    if args.score_reference and (args.pivot_lang or args.sampling or args.nbest > 1):
        raise MnmtError(
            "--score-reference has no search. Leave out --pivot-lang, --sampling and --nbest."
        )
    if not args.source_lang or not (args.target_lang or args.scoring == ROUND_TRIP):
        raise MnmtError("Say which direction to translate, as in -s de -t fr.")
    if not 0 <= args.shard_id < args.num_shards:
        raise MnmtError(f"--shard-id must be from 0 to one below --num-shards ({args.num_shards}).")
    if "buffer_size" in args and (args.batch_size or 0) > max(args.buffer_size, 1):
        raise MnmtError("--batch-size cannot be larger than --buffer-size. Raise --buffer-size.")
    if args.sampling:  # To fairseq, the beam is then the number of samples.
        args.beam = args.nbest
    if args.scoring == "bleu":  # fairseq's default counts ids, which would be pieces and not words.
        args.scoring = BLEU


def _try_optimization(args: Namespace) -> None:
    """fairseq's optimizers and schedules check their flags late, and by assertions."""
    optimizer, schedule = (Component(x, getattr(args, x)) for x in ("optimizer", "lr_scheduler"))
    if not (optimizer.is_stock or schedule.is_stock):
        return
    weights, blamed = [torch.zeros(2, 2, requires_grad=True)], schedule
    try:
        cfg = convert_namespace_to_omegaconf(args)
        built = optim.sgd.SGD(Namespace(lr=args.lr, momentum=0, weight_decay=0), weights)
        if (blamed := optimizer).is_stock:
            built = optim.build_optimizer(cfg.optimizer, weights)
        if (blamed := schedule).is_stock:
            optim.lr_scheduler.build_lr_scheduler(cfg.lr_scheduler, built)
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "an assertion fails"
        raise MnmtError(f"{blamed} cannot work with these flags: {cause}.") from None


def _for_later_epochs(args: Namespace, typed: Mapping[str, KnownFlag]) -> Iterator[str]:
    """To fairseq's schedules, the whole run is epoch 1."""
    if len(args.lr) > 1:
        yield "all but the first value of --lr"
    anneals_from = getattr(args, "force_anneal", None)
    if anneals_from is None or anneals_from > 1:
        names = ["force_anneal", *["lr_shrink"] * (args.lr_scheduler == "fixed")]
        yield from (spell(name) for name in names if name in typed)
    if set(ast.literal_eval(getattr(args, "epoch2lr", "{}"))) - {"1"}:
        yield "all but epoch 1 of --epoch2lr"


def _idle_rules(args: Namespace) -> Iterator[tuple[bool, str, str]]:
    """Whether other flags leave some nothing to act on, the names of those, and why."""
    validating = """valid_subset valid_lines valid_zero_shot validate_interval_updates
        max_tokens_valid batch_size_valid best_checkpoint_metric maximize_best_checkpoint_metric"""
    yield args.disable_validation, f"{validating} keep_best_checkpoints", "there is no validation"
    keeping = "keep_interval_updates keep_interval_updates_pattern"
    saving = f"{keeping} keep_best_checkpoints no_save_optimizer_state"
    yield args.no_save, saving, "nothing is saved"
    yield args.save_interval_updates <= 0, keeping, "needs --save-interval-updates"
    yield args.keep_interval_updates <= 0, "keep_interval_updates_pattern", "all are kept"
    is_timed = args.stop_time_hours > 0 and args.preset not in PLAIN
    yield not (args.max_update or is_timed), "decay_fraction", "needs --max-update"
    yield not args.aim_repo, "aim_run_hash", "needs --aim-repo"
    is_translating = args.back_translate or args.forward_translate or args.back_translate_mono
    reason = "needs --back-translate, --back-translate-mono or --forward-translate"
    yield not is_translating, "synthetic_start synthetic_pool", reason
    makes_sources = args.back_translate or args.back_translate_mono or args.teach_sources
    reason = "needs --back-translate, --back-translate-mono or --teach-sources"
    yield not makes_sources, "mark_back_translation", reason
    yield not args.swap_words, "swap_words_end", "needs --swap-words"
    yield not args.teach_sources, "teach_sources_end", "needs --teach-sources"
    is_taught = args.teach_sources or args.teach_targets
    yield not is_taught, "teacher", "needs --teach-sources or --teach-targets"
    is_single = args.update_freq[0] == 1 and not (is_translating and args.synthetic_pool > 1)
    yield is_single, "pass_tokens", "an update has one mini-batch; see --update-freq"
    yield not has_gpu(args), "empty_cache_freq compile", "no GPU is used"
    has_others = args.distributed_world_size > 1 or is_launched() or _has_address(args)
    yield not has_others, "bucket_cap_mb", "there is one worker"


def report_for_data(cfg: Any, store: Store, mixture: Mixture, is_fresh: bool) -> None:
    """Name the flags that are known to be idle only once the data and any checkpoint are open."""
    sampling = ("sampling_policy", "sampling_temperature")
    chosen = [name for name in sampling if cfg[name] != getattr(MixtureOptions, name)]
    has_weights = cfg.sampling_weights or (store.weights and not cfg.sampling_policy)
    if len({x.direction for x in mixture.lessons if x.kind in (PARALLEL, TAGGED)}) == 1:
        warn_ignored(chosen, "one direction is trained")
    elif has_weights or cfg.sampling_policy not in (None, "temperature"):
        warn_ignored({*chosen} & {"sampling_temperature"}, "needs --sampling-policy temperature")
    if unused := [f"{code} ({len(text):,} lines)" for code, text in mixture.unread().items()]:
        logger.warning(
            f"no lesson reads the monolingual text of {listed(unused)}. --teach-sources, "
            "--back-translate-mono or --autoencode would."
        )
    if is_fresh:
        saving = cfg._get_root().checkpoint
        names = [name for name in RESETS if saving[name]]
        names += ["optimizer_overrides"] * (saving.optimizer_overrides != "{}")
        warn_ignored(names, "no checkpoint is loaded")


def has_gpu(args: Namespace) -> bool:
    return torch.cuda.is_available() and not args.cpu


def _has_address(args: Namespace) -> bool:
    """If so, the workers may be on several machines."""
    return bool(args.distributed_init_method or args.distributed_port > 0)
