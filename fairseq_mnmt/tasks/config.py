"""The flags of all that we register, with those that plugins add, in the form that fairseq wants.

Checkpoints store them, so a field can never be removed.
"""

# ruff: noqa: RUF009, UP006, UP035 (fairseq needs `II` as a default, and `List` in this spelling)

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import MISSING, Field, dataclass, field, fields, make_dataclass
from typing import List, Optional

from fairseq.dataclass import FairseqDataclass, configs
from omegaconf import II

from fairseq_mnmt.data.mixture import MixtureOptions
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flag, spell
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.training.objectives import OBJECTIVES

AUTO = "auto"  # The command line supplies it, since a stored run with no preset was a plain one.
PLAIN = ("", "paper")


@dataclass
class TaskConfig(MixtureOptions, FairseqDataclass):
    data: Optional[str] = flag(None, "a folder made by `mnmt prepare`")
    preset: str = flag(
        "",
        "auto (the default) chooses settings for the data and the budget, paper chooses none, "
        "quick suits a small model and finetune a pretrained one; other flags win over it",
    )

    precision: str = flag(
        "auto", "float32, bfloat16, or auto: train in bfloat16 if the hardware has it"
    )
    pass_tokens: Optional[int] = flag(
        None,
        "run mini-batches together up to this many tokens (default: as suits the device)",
        least=1,
    )
    compile: str = flag("auto", "use torch.compile on a GPU: always, never, or auto: in long runs")
    lexical_init: bool = flag(False, "start pieces that translate each other with like embeddings")
    with_dictionary: bool = flag(
        False, "keep a dictionary in the model, and at the end choose each direction's search"
    )
    with_glossary: str = flag("", "add these terms to that dictionary, from a corpus format")
    train_only: str = flag("", "update only what these languages own, as in cs or cs,pl")
    hold_out: int = flag(
        0, "validate on up to this many training lines of each pair that has no set", least=0
    )
    valid_lines: int = flag(1000, "validate on at most this many lines of each direction")
    valid_zero_shot: bool = flag(False, "validate zero-shot directions too, outside the means")

    source_lang: Optional[str] = field(
        default=None, metadata={"help": "language to translate from", "argparse_alias": "-s"}
    )
    target_lang: Optional[str] = field(
        default=None, metadata={"help": "language to translate into", "argparse_alias": "-t"}
    )
    pivot_lang: Optional[str] = flag(None, "translate through this language")
    search: str = flag(AUTO, "beam, revise, dictionary, or auto: what training chose")

    # fairseq's own flags, which a task's configuration repeats.
    path: Optional[str] = II("common_eval.path")
    max_update: int = II("optimization.max_update")
    update_freq: List[int] = II("optimization.update_freq")
    save_dir: str = II("checkpoint.save_dir")
    save_interval_updates: int = II("checkpoint.save_interval_updates")
    restore_file: str = II("checkpoint.restore_file")
    finetune_from_model: Optional[str] = II("checkpoint.finetune_from_model")
    checkpoint_suffix: str = II("checkpoint.checkpoint_suffix")
    best_checkpoint_metric: str = II("checkpoint.best_checkpoint_metric")
    disable_validation: bool = II("dataset.disable_validation")


@dataclass
class CrossEntropyConfig(FairseqDataclass):
    label_smoothing: float = flag(
        0.1, "the probability that is spread over the wrong pieces", least=0, below=1
    )


@dataclass
class MuonConfig(FairseqDataclass):
    momentum: float = flag(0.9, "Muon's momentum", least=0, below=1)
    weight_decay: float = flag(0.0, "decoupled weight decay, on matrices and tables")
    embedding_lr_factor: float = flag(
        1.0, "the embeddings learn at --lr times this", least=0, below=math.inf
    )
    lr: List[float] = II("optimization.lr")


@dataclass
class TrapezoidConfig(FairseqDataclass):
    warmup_updates: int = flag(100, "updates over which the learning rate rises to --lr")
    decay_fraction: float = flag(
        0.6, "the last part of the budget, over which it falls to 0", least=0, most=1
    )
    lr: List[float] = II("optimization.lr")
    max_update: int = II("optimization.max_update")


_ALWAYS_THERE = [
    *(configs.CommonConfig, configs.DistributedTrainingConfig, configs.DatasetConfig),
    *(configs.OptimizationConfig, configs.CheckpointConfig, configs.EMAConfig),
    *(TaskConfig, CrossEntropyConfig, MuonConfig, TrapezoidConfig),
]


def model_config(arch: str) -> type:
    options = SCHEMES[arch].Options
    _check(f"The scheme '{arch}'", fields(options), _flags_of(_ALWAYS_THERE))
    return make_dataclass("ModelConfig", [], bases=(options, FairseqDataclass))


def task_config() -> type:
    """The task's own flags, and those of every objective."""
    taken = _flags_of([*_ALWAYS_THERE, *(scheme.Options for scheme in SCHEMES.values())])
    added: dict[str, Field] = {}
    for name, objective in OBJECTIVES.items():
        if not fields(objective):
            raise MnmtError(f"The objective '{name}' has no flag. Make it a dataclass with one.")
        _check(f"The objective '{name}'", fields(objective), taken | added)
        added |= {each.name: each for each in fields(objective)}
    own = [(name, each.type, copy(each)) for name, each in added.items()]
    return make_dataclass("TaskAndObjectivesConfig", own, bases=(TaskConfig,))


def _flags_of(groups: Iterable[type]) -> dict[str, Field]:
    return {each.name: each for group in groups for each in fields(group)}


def _check(owner: str, own: Iterable[Field], taken: dict[str, Field]) -> None:
    """fairseq would silently join two flags of one name, and let a flag mean its opposite."""
    for each in own:
        for is_wrong, problem in [
            (taken.get(each.name, each) is not each, "is taken. Rename it"),
            (each.default is MISSING, "needs a default"),
            (each.default is True, "could never be turned on. Give it a false default"),
            (isinstance(each.type, str), "needs a real type, not a string or a future annotation"),
        ]:
            if is_wrong:
                raise MnmtError(f"{owner} has the flag {spell(each.name)}, which {problem}.")
