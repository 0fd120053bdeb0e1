"""What each of fairseq's general flags does with `--task mnmt`: it works, or is said to be ignored.

The rest are refused, by `training/limits.py` and `generating/flags.py`.
"""

import ast
import logging
from argparse import Namespace
from collections.abc import Collection, Iterator
from typing import Any

from fairseq_mnmt.flags import spell
from fairseq_mnmt.tasks.command_line.catalogue import KnownFlag

logger = logging.getLogger(__name__)

# Commands, and the flags that work in them. Elsewhere these are ignored.
_WORKING = {
    "train validate generate interactive": """
        help user_dir task data cpu max_tokens batch_size
        precision fp16 bf16 amp memory_efficient_fp16 memory_efficient_bf16""",
    "train generate interactive": "seed",
    "train validate generate": "log_format log_interval no_progress_bar",
    "train validate": "valid_subset valid_lines valid_zero_shot criterion device_id",
    "train": """
        config arch optimizer lr_scheduler lr update_ordered_indices_seed update_freq clip_norm
        max_update stop_time_hours patience empty_cache_freq profile
        disable_validation validate_interval_updates validate_after_updates max_tokens_valid
        batch_size_valid best_checkpoint_metric maximize_best_checkpoint_metric
        save_dir checkpoint_suffix no_save no_save_optimizer_state save_interval_updates
        keep_interval_updates keep_interval_updates_pattern keep_best_checkpoints
        restore_file finetune_from_model continue_once optimizer_overrides
        reset_optimizer reset_lr_scheduler reset_dataloader reset_meters
        log_file tensorboard_logdir wandb_project aim_repo aim_run_hash azureml_logging
        distributed_world_size distributed_rank distributed_backend distributed_init_method
        distributed_port distributed_no_spawn heartbeat_timeout bucket_cap_mb""",
    "validate": "model_overrides",
    "validate generate interactive": "path",
    # --sacrebleu and --unkpen ask for what holds anyway.
    "generate interactive": """
        source_lang target_lang pivot_lang beam nbest lenpen unnormalized unkpen sacrebleu
        post_process min_len max_len_a max_len_b no_repeat_ngram_size
        sampling sampling_topk sampling_topp temperature""",
    "generate": "scoring score_reference quiet results_path gen_subset num_shards shard_id",
    "interactive": "input buffer_size",
}
# Why, and the flags that no command has a use for.
_IGNORED = {
    "training has no epochs": """
        save_interval validate_interval keep_last_epochs no_epoch_checkpoints curriculum
        stop_min_lr skip_remainder_batch update_epoch_batch_itr""",
    "it would leave out whole directions; --valid-lines shortens each": "max_valid_steps",
    "validation draws nothing at random": "fixed_validation_seed",
    "--valid-subset names the sets": "combine_valid_subsets ignore_unused_valid_subsets",
    "the model's own vocabulary cuts and joins its text": "bpe tokenizer",
    "the task reads and batches its own data": """
        dataset_impl num_workers data_buffer_size grouped_shuffling fix_batches_to_gpus
        required_batch_size_multiple required_seq_len_multiple use_plasma_view plasma_path
        skip_invalid_size_inputs_valid_test""",
    "weights stay float32, and no loss is scaled": """
        fp16_no_flatten_grads fp16_init_scale fp16_scale_window fp16_scale_tolerance min_loss_scale
        threshold_loss_scale amp_batch_retries amp_init_scale amp_scale_window
        on_cpu_convert_precision""",
    "each worker holds the whole model, and the task averages their gradients": """
        ddp_backend find_unused_parameters gradient_as_bucket_view broadcast_buffers fast_stat_sync
        all_gather_list_size distributed_num_procs nprocs_per_node load_checkpoint_on_all_dp_ranks
        slowmo_momentum slowmo_base_algorithm localsgd_frequency no_reshard_after_forward
        fp32_reduce_scatter use_sharded_state not_fsdp_flatten_parameters pipeline_balance
        pipeline_devices pipeline_chunks pipeline_checkpoint pipeline_encoder_balance
        pipeline_encoder_devices pipeline_decoder_balance pipeline_decoder_devices""",
    "no moving average is kept": """
        ema_decay ema_start_update ema_seed_model ema_update_freq ema_fp32""",
    "training waits for each save": "write_checkpoints_asynchronously",
    "fairseq itself has no use for it here": """
        reset_logging suppress_crashes no_seed_provided anneal_eps""",
}
# Ignored flags on which fairseq would still act, and the values that keep it from doing so.
_HARMLESS: dict[str, Any] = {
    "max_valid_steps": None,
    "stop_min_lr": -1.0,  # It would end a run before its warm-up, or never.
    "combine_valid_subsets": None,
    "keep_last_epochs": -1,  # It would remove files that this run never wrote.
    "write_checkpoints_asynchronously": False,  # checkpoint_last.pt would never be written.
    "use_plasma_view": False,
    "bpe": None,
    "tokenizer": None,
    "distributed_init_method": None,
    "distributed_port": -1,
}

COMMANDS_OF = {
    name: commands.split() for commands, names in _WORKING.items() for name in names.split()
}
REASON_TO_IGNORE = {name: reason for reason, names in _IGNORED.items() for name in names.split()}


def why_ignored(flag: KnownFlag, command: str) -> str | None:
    name = flag.name
    if flag.parts and name not in COMMANDS_OF and name not in REASON_TO_IGNORE:
        # A part's flags share the fate of its choice. The task's others are for training.
        name = "arch" if flag.parts[0].kind == "task" else flag.parts[0].kind
    if command in COMMANDS_OF.get(name, ()):
        return None
    return REASON_TO_IGNORE.get(name, f"not used by fairseq-{command}")


def ignore(args: Namespace, typed: Collection[KnownFlag], command: str) -> None:
    """Say in one line which of the typed flags do nothing, and see to it that they do not."""
    by_reason: dict[str, list[str]] = {}
    for flag in typed:
        if reason := why_ignored(flag, command):
            by_reason.setdefault(reason, []).append(spell(flag.name))
            if flag.name in _HARMLESS:
                setattr(args, flag.name, _HARMLESS[flag.name])
    if command == "train":
        for what in _for_later_epochs(args, {flag.name for flag in typed}):
            by_reason.setdefault(REASON_TO_IGNORE["curriculum"], []).append(what)
        args.lr = args.lr[:1]
    if by_reason:
        notes = (f"{', '.join(flags)} ({reason})" for reason, flags in by_reason.items())
        logger.warning("ignored: %s", "; ".join(notes))


def _for_later_epochs(args: Namespace, typed: set[str]) -> Iterator[str]:
    """To fairseq's schedules, the whole run is epoch 1."""
    if len(args.lr) > 1:
        yield "all but the first value of --lr"
    anneals_from = getattr(args, "force_anneal", None)
    if anneals_from is None or anneals_from > 1:
        names = ["force_anneal", *["lr_shrink"] * (args.lr_scheduler == "fixed")]
        yield from (spell(name) for name in names if name in typed)
    if set(ast.literal_eval(getattr(args, "epoch2lr", "{}"))) - {"1"}:
        yield "all but epoch 1 of --epoch2lr"
