"""What `fairseq-validate` hands over to."""

import ast
from typing import Any

import torch
from fairseq import checkpoint_utils, utils
from fairseq.dataclass.utils import merge_with_parent, overwrite_args_by_name
from omegaconf import OmegaConf

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.stream import BatchLimits
from fairseq_mnmt.tasks.config import CrossEntropyConfig, task_config
from fairseq_mnmt.tasks.log import logging_run


def validate(cfg: Any, override_args: Any = None) -> None:
    """The flags that were typed win over the checkpoint's."""
    utils.reset_logging()
    overrides = vars(override_args) if override_args else {}
    overrides |= ast.literal_eval(overrides.get("model_overrides", "{}"))
    state = Checkpoint.load(cfg.common_eval.path).state
    state["cfg"] = saved = OmegaConf.create(state["cfg"])
    overwrite_args_by_name(saved, overrides)
    # A trained model has no more use for the flags of an objective, which may not be installed.
    for flags, group in ((task_config(), saved.task), (CrossEntropyConfig, saved.criterion)):
        merge_with_parent(flags(), group, remove_missing=True)
    load = checkpoint_utils.load_model_ensemble_and_task
    (model,), _, task = load([cfg.common_eval.path], state=state)
    if torch.cuda.is_available() and not cfg.common.cpu:
        model.cuda(cfg.distributed_training.device_id)
    criterion = task.build_criterion(saved.criterion)
    limits = BatchLimits(cfg.dataset.max_tokens, cfg.dataset.batch_size)
    with logging_run(cfg, is_training=False) as log:
        for subset in cfg.dataset.valid_subset.split(","):
            scores = task.validate(criterion, task.validation_set(subset), limits, log.bars)
            log.validation(subset, scores, task.card.supervised)
