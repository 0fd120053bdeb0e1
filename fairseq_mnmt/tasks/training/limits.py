"""fairseq's own flags: those that cannot work with this task, and values that would crash."""

import ast
import os
import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from fairseq import optim
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.optim.lr_scheduler import build_lr_scheduler

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell
from fairseq_mnmt.tasks.command_line.catalogue import Part

_WHOLE_MODEL = "each worker holds the whole model and optimizer"
_EVERY_UPDATE = "workers average their exact gradients at every update"
_PLAIN_BACKENDS = ("pytorch_ddp", "c10d", "legacy_ddp", "no_c10d")

# A flag, the values that work, and why no other does.
UNSUPPORTED = [
    ("ddp_backend", _PLAIN_BACKENDS, f"{_WHOLE_MODEL}, and {_EVERY_UPDATE}"),
    ("ddp_comm_hook", ("none",), _EVERY_UPDATE),
    ("use_bmuf", (False,), _EVERY_UPDATE),
    ("zero_sharding", ("none",), _WHOLE_MODEL),
    ("cpu_offload", (False,), _WHOLE_MODEL),
    ("model_parallel_size", (1,), _WHOLE_MODEL),
    ("pipeline_model_parallel", (False,), _WHOLE_MODEL),
    ("checkpoint_shard_count", (1,), "a checkpoint is one file"),
    ("tpu", (False,), "it runs on CPUs and CUDA GPUs"),
    ("quantization_config_path", (None,), "`mnmt export` quantises a trained model"),
    ("store_ema", (False,), "nothing would decode with that mean, and `mnmt average` makes one"),
    ("no_last_checkpoints", (False,), "a run resumes from that name"),
    ("sentence_avg", (False,), "the loss is a mean over pieces"),
    ("train_subset", ("train",), "--directions picks from the data's one training set"),
]

_MINIMA = {
    "max_tokens": 1,
    "max_tokens_valid": 1,
    "batch_size": 1,
    "batch_size_valid": 1,
    "update_freq": 1,
    "pass_tokens": 1,
    "log_interval": 1,
    "save_interval": 1,
    "validate_interval": 1,
    "distributed_world_size": 1,
    "max_update": 0,
    "max_valid_steps": 0,
    "lr": 0,
    "seed": 0,
}
_SEEDS = 2**32  # numpy takes no more
# fairseq hands these to `eval`, and a file of flags may come from anyone.
_PAIRS = ("adam_betas", "adamax_betas", "lamb_betas", "adafactor_eps")
_PAIR = re.compile(r"[(\[ ]*[-+*/.\deE ]+,[-+*/.\deE ]+[,)\] ]*")


def check_values(args: Namespace) -> None:
    """For training and for validating. Each command has only some of the flags."""
    for name, working, reason in UNSUPPORTED:
        if (value := getattr(args, name, working[0])) not in working:
            flag = spell(name) if value is True else f"{spell(name)} {value}"
            raise MnmtError(f"--task mnmt cannot use {flag}: {reason}. Leave it out.")
    for name, least in _MINIMA.items():
        value = getattr(args, name, None)
        if isinstance(value, str):  # fairseq leaves a flag unparsed if another one is its default.
            value = _whole_number(spell(name), value)
        for number in value if isinstance(value, list) else [value]:
            if number is not None and not number >= least:
                raise MnmtError(f"{spell(name)} must be at least {least}, not {number}.")
    if args.seed >= _SEEDS:
        raise MnmtError(f"--seed must be below {_SEEDS}.")
    if getattr(args, "keep_interval_updates_pattern", None) == 0:
        raise MnmtError("--keep-interval-updates-pattern must be at least 1, not 0.")
    for name in ("optimizer_overrides", "model_overrides", "epoch2lr", "update2lr"):
        _check_dictionary(spell(name), getattr(args, name, "{}"))
    for name in _PAIRS:
        if isinstance(value := getattr(args, name, None), str) and not _PAIR.fullmatch(value):
            raise MnmtError(f"{spell(name)} must be two numbers, as in '(0.9, 0.98)'.")


def try_optimization(args: Namespace) -> None:
    """fairseq's optimizers and schedules check their flags late, and by assertions."""
    optimizer, schedule = Part("optimizer", args.optimizer), Part("lr_scheduler", args.lr_scheduler)
    if not (_is_stock(optimizer) or _is_stock(schedule)):
        return
    with _blaming(schedule):
        cfg = convert_namespace_to_omegaconf(args)
    weights = [torch.zeros(2, 2, requires_grad=True)]
    if _is_stock(optimizer):
        with _blaming(optimizer):
            built = optim.build_optimizer(cfg.optimizer, weights)
    else:
        built = optim.sgd.SGD(Namespace(lr=args.lr, momentum=0, weight_decay=0), weights)
    if _is_stock(schedule):
        with _blaming(schedule):
            build_lr_scheduler(cfg.lr_scheduler, built)


def _is_stock(part: Part) -> bool:
    return part.registered.__module__.startswith("fairseq.")


@contextmanager
def _blaming(part: Part) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".") or "an assertion fails"
        raise MnmtError(f"{part} cannot work with these flags: {cause}.") from None


def check_outputs(args: Namespace) -> None:
    """fairseq opens these only once training is under way."""
    if args.tensorboard_logdir:
        folder = Path(args.tensorboard_logdir).absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        if not _is_writable_folder(nearest):
            raise MnmtError(f"--tensorboard-logdir: cannot write to {args.tensorboard_logdir}.")
    if args.log_file:
        file = Path(args.log_file)
        # It may lie in the save folder, which fairseq would make just too late.
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.open("a").close()
        except OSError as error:
            raise MnmtError(f"--log-file: cannot write to {file}: {error.strerror}.") from None


def _whole_number(flag: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise MnmtError(f"{flag} must be a whole number, not '{text}'.") from None


def _is_writable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.W_OK)


def _check_dictionary(flag: str, text: str) -> None:
    try:
        is_dictionary = isinstance(ast.literal_eval(text), dict)
    except (SyntaxError, ValueError):
        is_dictionary = False
    if not is_dictionary:
        raise MnmtError(f"""{flag} must be a Python dictionary, as in "{{'name': 1}}".""")
