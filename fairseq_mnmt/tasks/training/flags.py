"""Defaults and checks for a whole `fairseq-*` command line."""

import logging
import sys
from argparse import Namespace
from typing import Any

import torch

from fairseq_mnmt.checkpoints.checkpoint import CRITERION, Checkpoint
from fairseq_mnmt.checkpoints.save_dir import checkpoint_of
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks import launch
from fairseq_mnmt.tasks.resuming import DEFAULT_RESTORE_FILE, RESETS, Start
from fairseq_mnmt.tasks.training import limits

logger = logging.getLogger(__name__)

_TRAINING_DEFAULTS = {
    "criterion": CRITERION,
    "optimizer": "mnmt_muon",
    # The stream has no epochs, so without an interval nothing would be saved or validated.
    "save_interval_updates": 1000,
    "keep_interval_updates": 5,
}
_MUON_DEFAULTS = {"lr_scheduler": "mnmt_trapezoid", "lr": "0.003"}
# fairseq-validate would show each batch's raw statistics as it goes.
_VALIDATION_DEFAULTS = {"log_format": "simple", "log_interval": sys.maxsize}
_CPU_DEFAULTS = {"distributed_backend": "gloo", "distributed_world_size": 1}
_MAX_TOKENS = 2048
FAIRSEQ_PRECISIONS = ("fp16", "bf16", "amp", "memory_efficient_fp16", "memory_efficient_bf16")


def defaults(args: Namespace) -> dict[str, Any]:
    """What `--task mnmt` assumes where the user says nothing."""
    if args.task != "mnmt":
        _check_arch_is_not_ours(args)
        return {}
    _check_precisions(args)
    values: dict[str, Any] = {} if args.batch_size else {"max_tokens": _MAX_TOKENS}
    if _is_validating(args):
        return values | _VALIDATION_DEFAULTS
    if not _is_training(args):
        return values
    values |= standing_defaults(args)
    if not has_gpu(args):
        values |= _CPU_DEFAULTS
    values["maximize_best_checkpoint_metric"] = args.best_checkpoint_metric.startswith("bleu")
    _check_one_origin(args)
    if origin := Start.find(args):
        values |= origin.model_flags(args.arch)
    elif args.arch is None:
        raise MnmtError("Choose an architecture, such as --arch mnmt_attn.")
    return values


def standing_defaults(args: Namespace) -> dict[str, Any]:
    """Those of training that depend on neither the machine nor a checkpoint."""
    return _TRAINING_DEFAULTS | (_MUON_DEFAULTS if args.optimizer in (None, "mnmt_muon") else {})


def check(args: Namespace) -> None:
    """Refuse what cannot work, before any work is done."""
    if args.task != "mnmt":
        return
    if _is_training(args):
        _check_training(args)
    elif _is_validating(args):
        _check_validation(args)


def _check_training(args: Namespace) -> None:
    if args.arch not in SCHEMES:
        raise MnmtError(f"--task mnmt needs an architecture such as mnmt_attn, not {args.arch}.")
    if args.criterion != CRITERION:
        raise MnmtError(f"--task mnmt needs --criterion {CRITERION}, not {args.criterion}.")
    if args.source_lang or args.target_lang:
        raise MnmtError("-s and -t are for decoding. To train one direction: --directions de-en.")
    if args.max_epoch or len(args.update_freq) > 1 or args.lr_scheduler == "reduce_lr_on_plateau":
        raise MnmtError(
            "--task mnmt has no epochs, which --max-epoch, a list for --update-freq and "
            "reduce_lr_on_plateau need. Use --max-update."
        )
    if not (args.max_update or args.stop_time_hours or args.patience > 0):
        raise MnmtError("Training would never end. Give --max-update, or --patience.")
    if args.patience > 0 and args.disable_validation:
        raise MnmtError("--patience counts validations, so leave out --disable-validation.")
    if "train" in args.valid_subset.split(","):
        raise MnmtError("--valid-subset: validate on valid or test. fairseq-validate takes train.")
    _use_autocast(args)
    limits.check_values(args)
    _check_workers(args)
    limits.check_outputs(args)


def _check_one_origin(args: Namespace) -> None:
    given = [name for name in ("finetune_from_model", "continue_once") if getattr(args, name)]
    given += ["restore_file"] * (args.restore_file != DEFAULT_RESTORE_FILE)
    given += [name for name in RESETS if getattr(args, name) and args.finetune_from_model]
    if len(given) > 1:
        raise MnmtError(f"Give either {spell(given[0])} or {spell(given[1])}, not both.")


def _check_workers(args: Namespace) -> None:
    if not has_gpu(args):
        if args.profile:
            raise MnmtError("--profile is CUDA's profiler, which needs a GPU. Leave it out.")
        if args.distributed_backend == "nccl":
            raise MnmtError("--distributed-backend nccl needs GPUs. Leave it out, to use gloo.")
        return
    # With an address or a port, the workers may be on several machines.
    is_local = not (args.distributed_init_method or args.distributed_port > 0)
    here = args.distributed_world_size if is_local else 1
    wanted = int(args.device_id) + 1 if launch.is_launched() else here
    if wanted > (gpus := torch.cuda.device_count()):
        raise MnmtError(
            f"This machine has {gpus} GPUs, too few for {wanted} workers. Lower "
            "--distributed-world-size or torchrun's --nproc-per-node, or give --cpu."
        )


def _check_validation(args: Namespace) -> None:
    if not args.path:
        raise MnmtError("Name the model with --path.")
    if args.distributed_world_size > 1 or launch.is_launched():
        raise MnmtError("With --task mnmt, fairseq-validate takes only one worker.")
    _use_autocast(args)
    limits.check_values(args)
    args.path = str(checkpoint_of(args.path))
    Checkpoint.load(args.path)  # fairseq's own check for a missing file ends in a traceback.


def _is_training(args: Namespace) -> bool:
    return hasattr(args, "max_update")


def _is_validating(args: Namespace) -> bool:
    return hasattr(args, "path") and not hasattr(args, "beam")


def has_gpu(args: Namespace) -> bool:
    return torch.cuda.is_available() and not args.cpu


def _check_arch_is_not_ours(args: Namespace) -> None:
    """Another task would fail on something that looks unrelated."""
    if getattr(args, "arch", None) in SCHEMES:
        raise MnmtError(f"--arch {args.arch} works only with --task mnmt, not --task {args.task}.")


def _check_precisions(args: Namespace) -> None:
    """fairseq raises an error for these while it parses."""
    other = "--tpu" if args.tpu else "--bf16" if args.bf16 or args.memory_efficient_bf16 else None
    if other and (args.fp16 or args.memory_efficient_fp16) and not hasattr(args, "beam"):
        raise MnmtError(f"Give either --fp16 or {other}, not both.")


def _use_autocast(args: Namespace) -> None:
    """fairseq's own mixed precision crashes on a CPU, and on a GPU it moves idle languages."""
    if given := [name for name in FAIRSEQ_PRECISIONS if getattr(args, name)]:
        logger.info("%s is taken as --precision bfloat16", spell(given[0]))
        args.precision = "bfloat16"
        args.tpu = False  # --bf16 turns it on
        for name in given:
            setattr(args, name, False)
