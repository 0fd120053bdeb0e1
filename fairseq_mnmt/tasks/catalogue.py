"""Every flag that a `fairseq-*` command could take, and whether it works with `--task mnmt`."""

from argparse import Action, ArgumentParser, ArgumentTypeError
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from fairseq import options
from fairseq.dataclass.utils import gen_parser_from_dataclass
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_REGISTRY

from fairseq_mnmt.checkpoints.checkpoint import CRITERION
from fairseq_mnmt.corpus.text import excerpt
from fairseq_mnmt.corpus.yaml_nodes import TRUTH
from fairseq_mnmt.errors import MnmtError, did_you_mean
from fairseq_mnmt.flags import spell
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.generation import OTHER_SEARCHES, SEARCH_FLAGS

KINDS = ("task", "arch", *REGISTRIES)
PATHS = {"data", "save_dir", "restore_file", "finetune_from_model", "continue_once"}
PATHS |= {"config", "teacher", "with_glossary", "log_file", "tensorboard_logdir"}
PRECISION_FLAGS = ("fp16", "bf16", "amp", "memory_efficient_fp16", "memory_efficient_bf16")
LATEST = "update"  # as --best-checkpoint-metric: the last checkpoint is the best
RISING = ("bleu", LATEST)  # Metrics that start so are maximised.
NO_DATA = "Name the data folder, which `mnmt prepare` makes."
_EXPECTED: dict[Any, str] = {int: "a whole number", float: "a number"}
_SHOWN = 60  # characters of a wrong value


def _by_flag(table: Mapping[str, str]) -> dict[str, str]:
    return {name: key for key, names in table.items() for name in names.split()}


# Each of fairseq's general flags works in some commands and is ignored in the others...
WORKS_IN = _by_flag({
    "train validate generate interactive":
        f"help user_dir task data cpu max_tokens batch_size precision {' '.join(PRECISION_FLAGS)}",
    "generate interactive":
        f"source_lang target_lang pivot_lang post_process {' '.join(SEARCH_FLAGS)}",
    "train generate interactive": "seed",
    "train validate generate": "no_progress_bar",
    "train validate":
        "log_format log_interval valid_subset valid_lines valid_zero_shot criterion device_id",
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
    "generate": "scoring score_reference quiet results_path gen_subset num_shards shard_id",
    "interactive": "input buffer_size",
})  # fmt: skip
# ...or no command has a use for it...
IGNORED = _by_flag({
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
    "no moving average is kept":
        "ema_decay ema_start_update ema_seed_model ema_update_freq ema_fp32",
    "training waits for each save": "write_checkpoints_asynchronously",
    "fairseq itself has no use for it here":
        "reset_logging suppress_crashes no_seed_provided anneal_eps",
})  # fmt: skip
# ...or it is refused, since to ignore it would give another result than was asked for.
_NEVER = {"it runs on CPUs and CUDA GPUs": "tpu", "a model is one file": "checkpoint_shard_count"}
_NOT_IN_TRAINING = _NEVER | {
    "workers average their exact gradients at every update": "ddp_comm_hook use_bmuf",
    "each worker holds the whole model and optimizer":
        "ddp_backend zero_sharding cpu_offload model_parallel_size pipeline_model_parallel",
    "training has no epochs, and ends at --max-update": "max_epoch",
    "`mnmt export` quantises a trained model": "quantization_config_path",
    "nothing would decode with that mean, and `mnmt average` makes one": "store_ema",
    "a run resumes from that name": "no_last_checkpoints",
    "the loss is a mean over pieces": "sentence_avg",
    "--directions picks from the data's one training set": "train_subset",
}  # fmt: skip
_NOT_IN_DECODING = _NEVER | {
    "its search has no such option": " ".join(OTHER_SEARCHES),
    "its models read and write plain text": "bpe tokenizer",
    "--precision chooses the precision": "amp",
    "--path alone says what the model is": "model_overrides checkpoint_suffix",
    "one process translates": "distributed_world_size",
}
_NOT_INTERACTIVE = {
    "only fairseq-generate takes it": "scoring quiet results_path num_shards score_reference"
}
REFUSED = {
    **dict.fromkeys(["train", "validate"], _by_flag(_NOT_IN_TRAINING)),
    "generate": _by_flag(_NOT_IN_DECODING),
    "interactive": _by_flag(_NOT_IN_DECODING | _NOT_INTERACTIVE),
}


class Component(NamedTuple):
    """A choice that brings flags of its own, such as `--optimizer adam`."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{spell(self.kind)} {self.name}"

    @property
    def registered(self) -> Any:
        return _registry(self.kind)[self.name]

    @property
    def config(self) -> Any:
        """The dataclass of its flags. Some of fairseq's older components have none."""
        return getattr(self.registered, "__dataclass", None)

    @property
    def is_stock(self) -> bool:
        return self.registered.__module__.startswith("fairseq.")

    def actions(self) -> list[Action]:
        parser = ArgumentParser(add_help=False)
        if hasattr(self.registered, "add_args"):
            self.registered.add_args(parser)
        elif self.config:
            gen_parser_from_dataclass(parser, self.config())
        return parser._actions


class KnownFlag(NamedTuple):
    action: Action
    components: list[Component]  # those that bring it; none if the command itself does

    @property
    def name(self) -> str:
        return self.action.dest

    @property
    def is_switch(self) -> bool:
        return self.action.nargs == 0

    def why_ignored(self, command: str) -> str | None:
        name = self.name
        if self.components and name not in WORKS_IN and name not in IGNORED:
            # It shares the fate of its component's choice. The task's others are for training.
            name = "arch" if self.components[0].kind == "task" else self.components[0].kind
        if command in WORKS_IN.get(name, "").split():
            return None
        return IGNORED.get(name, f"not used by fairseq-{command}")

    def check(self, text: str) -> None:
        """Refuse a value that argparse would, but in one short line."""
        flag, action, shown = spell(self.name), self.action, excerpt(text, _SHOWN)
        if self.is_switch and text.lower() not in TRUTH:
            raise MnmtError(f"{flag} is true or false, not '{shown}'.")
        try:
            value = action.type(text) if callable(action.type) else text
        except (ArgumentTypeError, OverflowError, SyntaxError, TypeError, ValueError):
            value = []
        if value == []:
            raise MnmtError(f"{flag} takes {_EXPECTED.get(action.type, 'numbers')}, not '{shown}'.")
        if action.choices is not None and value not in action.choices:
            offered = sorted(SCHEMES if self.name == "arch" else map(str, action.choices))
            hint = did_you_mean(text, offered) or f" Choose from {', '.join(offered)}."
            raise MnmtError(f"{flag}: there is no '{shown}'.{hint}")


class Catalogue(dict[str, KnownFlag]):
    """By each of their spellings, and the data folder under `--data`.

    fairseq's parser learns a component's flags only once that is chosen. This has them all.
    """

    def __init__(self, parser: ArgumentParser, typed: Mapping[str, Any]) -> None:
        known = parser._option_string_actions
        if "--max-update" in known and "--config" not in known:
            text = "read flags from this YAML file; the command line wins over it"
            parser.add_argument("--config", metavar="FILE", help=text)
        for action in parser._actions:
            self.update(dict.fromkeys(action.option_strings, KnownFlag(action, [])))
        for component in self._components(typed):
            for action in component.actions():
                new = KnownFlag(action, [])
                for option in action.option_strings or [spell(action.dest)]:
                    flag = self.setdefault(option, new)
                    if (flag is new or flag.components) and component not in flag.components:
                        flag.components.append(component)

    @classmethod
    def of_training(cls, typed: Mapping[str, Any]) -> "Catalogue":
        return cls(options.get_training_parser(), typed)

    def why_unknown(self, option: str) -> str:
        """Why a command does not take this flag."""
        if option == "--data":
            return "The data folder comes first, with no --data before it."
        if option in self:
            return f"{option} goes only with {' or '.join(map(str, self[option].components))}."
        hint = did_you_mean(option.lower().lstrip("-"), (known.lstrip("-") for known in self))
        return f"There is no flag {excerpt(option, _SHOWN)}." + hint.replace("'", "'--", 1)

    def _components(self, typed: Mapping[str, Any]) -> Iterator[Component]:
        """Of each kind, the typed one comes first, since two may give a flag two types."""
        yield Component("task", "mnmt")
        for kind in (kind for kind in KINDS[1:] if spell(kind) in self):
            # Other tasks' models and criteria are many, and none of them can be used.
            usable = {"arch": [*SCHEMES], "criterion": [CRITERION]}.get(kind, _registry(kind))
            names = [str(typed.get(spell(kind))), *usable]
            yield from (Component(kind, name) for name in names if name in _registry(kind))


def _registry(kind: str) -> Mapping[str, Any]:
    special = {"task": TASK_REGISTRY, "arch": ARCH_MODEL_REGISTRY}
    return special[kind] if kind in special else REGISTRIES[kind]["registry"]


def typed_in(words: Sequence[str]) -> dict[str, str | None]:
    """Each option as it is spelled, and what would be its value if it took one. The last wins."""
    typed: dict[str, str | None] = {}
    for word, following in pairwise([*words, "--"]):
        if word == "--":
            break
        if word.startswith("-"):
            option, is_joined, value = word.partition("=")
            typed[option] = value if is_joined else None if following[:2] == "--" else following
    return typed
