"""Flags of `fairseq-train` that work, but that other flags or the data leave nothing to act on."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from typing import Any

from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.flags import spell, warn_ignored
from fairseq_mnmt.tasks import launch
from fairseq_mnmt.tasks.patches import tracebacks
from fairseq_mnmt.tasks.resuming import RESETS
from fairseq_mnmt.tasks.training.flags import has_gpu

_OF_VALIDATION = """
    valid_subset valid_lines valid_zero_shot validate_interval_updates max_tokens_valid
    batch_size_valid best_checkpoint_metric maximize_best_checkpoint_metric keep_best_checkpoints"""
_OF_INTERVALS = "keep_interval_updates keep_interval_updates_pattern"


def report(args: Namespace, typed: Iterable[str], parser: ArgumentParser) -> None:
    """A default says nothing, since settings.yaml has them all. Nor does a preset's value."""
    places = tracebacks.COMMAND.places
    chosen = {
        name
        for name in typed
        if getattr(args, name, None) != parser.get_default(name)
        and not places.get(spell(name), "").startswith("--preset")
    }
    for is_idle, names, reason in _rules(args):
        if is_idle:
            warn_ignored([name for name in names.split() if name in chosen], reason)
            chosen -= set(names.split())


def report_for_data(cfg: Any, store: Store, mixture: Mixture, is_fresh: bool) -> None:
    """Those that are known to be idle only once the data and any checkpoint are open."""
    sampling = ("sampling_policy", "sampling_temperature")
    chosen = [name for name in sampling if cfg[name] != getattr(MixtureOptions, name)]
    has_weights = cfg.sampling_weights or (store.weights and not cfg.sampling_policy)
    if len(mixture.supervised) == 1:
        warn_ignored(chosen, "one direction is trained")
    elif has_weights or cfg.sampling_policy not in (None, "temperature"):
        warn_ignored({*chosen} & {"sampling_temperature"}, "needs --sampling-policy temperature")
    if is_fresh:
        saving = cfg._get_root().checkpoint
        names = [name for name in RESETS if saving[name]]
        names += ["optimizer_overrides"] * (saving.optimizer_overrides != "{}")
        warn_ignored(names, "no checkpoint is loaded")


def _rules(args: Namespace) -> Iterator[tuple[bool, str, str]]:
    """Whether some flags are idle, their names, and why."""
    yield args.disable_validation, _OF_VALIDATION, "there is no validation"
    saving = f"{_OF_INTERVALS} keep_best_checkpoints no_save_optimizer_state"
    yield args.no_save, saving, "nothing is saved"
    yield args.save_interval_updates <= 0, _OF_INTERVALS, "needs --save-interval-updates"
    yield args.keep_interval_updates <= 0, "keep_interval_updates_pattern", "all are kept"
    yield not args.max_update, "decay_fraction", "needs --max-update"
    yield not args.aim_repo, "aim_run_hash", "needs --aim-repo"

    is_translating = args.back_translate or args.forward_translate
    reason = "needs --back-translate or --forward-translate"
    yield not is_translating, "synthetic_start synthetic_pool", reason
    yield not args.back_translate, "mark_back_translation", "needs --back-translate"
    yield not args.swap_words, "swap_words_end", "needs --swap-words"

    is_single = args.update_freq[0] == 1 and not (is_translating and args.synthetic_pool > 1)
    yield is_single, "pass_tokens", "an update has one mini-batch; see --update-freq"
    yield not has_gpu(args), "empty_cache_freq", "no GPU is used"
    is_joining = launch.is_launched() or args.distributed_init_method or args.distributed_port > 0
    is_alone = args.distributed_world_size == 1 and not is_joining
    yield is_alone, "bucket_cap_mb", "there is one worker"
