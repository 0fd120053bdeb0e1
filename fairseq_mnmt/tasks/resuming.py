"""The checkpoint that a run starts from: which it is, what it passes on, and what may differ."""

import logging
import sys
import uuid
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from fairseq_mnmt.checkpoints import derived
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, fingerprint
from fairseq_mnmt.checkpoints.save_dir import RunFolder, checkpoint_of
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.mixture import Lesson
from fairseq_mnmt.data.profiles import merged
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import spell
from fairseq_mnmt.languages import languages_of
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import ModelOptions, affects_only_training
from fairseq_mnmt.stored import checksum

logger = logging.getLogger(__name__)

DEFAULT_RESTORE_FILE = "checkpoint_last.pt"
RESETS = ("reset_optimizer", "reset_lr_scheduler", "reset_dataloader", "reset_meters")
# All flags of these parts shape the model, so that a plugin's count too, but for a few.
_PARTS = ("model", "task", "criterion", "optimizer", "lr_scheduler")
_NOT_SHAPING = {
    *("_name", "data", "preset", "path", "source_lang", "target_lang", "pivot_lang", "directions"),
    *("save_dir", "save_interval_updates", "restore_file", "finetune_from_model", "update_freq"),
    *("pass_tokens", "checkpoint_activations", "compile", "tpu"),
    *("valid_lines", "valid_zero_shot", "search"),
}
_GENERAL = {
    "common": ("seed",),
    "optimization": ("lr", "max_update", "stop_time_hours", "clip_norm"),
    "dataset": ("max_tokens", "batch_size"),
    "checkpoint": ("patience", "optimizer_overrides"),
}


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint
    resets: frozenset[str] = frozenset()  # those of RESETS that apply

    @property
    def is_resumed(self) -> bool:
        """Or else fine-tuned, which counts updates from 0."""
        return "reset_optimizer" not in self.resets

    @classmethod
    def find(cls, flags: Any) -> "Start | None":
        """Given fairseq's parsed flags, or the group of its configuration for checkpoints."""
        folder = RunFolder(Path(flags.save_dir), flags.checkpoint_suffix)
        # A requeued job must go on, though its command says --restore-file or --reset-optimizer.
        own = None
        with suppress(MnmtError):  # A kill in its first save may have left it no last checkpoint.
            own = Checkpoint.load(folder.last) if folder.last.exists() else folder.newest()
        if own and own.run.get("command") == _command():
            return cls(own)._of_same_base(flags)

        resets = frozenset(name for name in RESETS if getattr(flags, name))
        if flags.restore_file != DEFAULT_RESTORE_FILE:
            suffixed = Path(flags.restore_file.replace(".pt", f"{folder.suffix}.pt"))  # as fairseq
            path = suffixed if suffixed.exists() else flags.restore_file
            start = cls(Checkpoint.load(path), resets)
        elif folder.last.is_file():
            start = cls(Checkpoint.load(folder.last), resets)._of_same_base(flags)
        elif flags.continue_once:
            start = cls(Checkpoint.load(flags.continue_once), resets)
        elif flags.finetune_from_model:
            base = checkpoint_of(flags.finetune_from_model)
            start = cls(Checkpoint.load(base), frozenset(RESETS))
        else:
            start = None
        if not flags.no_save:
            _check_nothing_is_overwritten(folder, start)
        return start

    def _of_same_base(self, flags: Any) -> "Start":
        """A run that is resumed under --finetune-from-model must have begun with that model."""
        if not (given := flags.finetune_from_model):
            return self
        if self.checkpoint.run.get("base") and Path(given).exists():
            base = Checkpoint.peek(checkpoint_of(given))
            is_same = fingerprint(base.path) == self.checkpoint.run["base"]
        else:
            saved = self.saved("checkpoint", "finetune_from_model")
            is_same = bool(saved) and Path(saved).resolve() == Path(given).resolve()
        if not is_same:
            raise MnmtError(
                f"{flags.save_dir} holds another run, which did not begin with the model in "
                f"{given}. Fine-tune into another --save-dir, or leave out --finetune-from-model "
                "to resume that run."
            )
        return self

    def model_flags(self, arch: str | None) -> dict[str, Any]:
        """So that the user need not repeat them."""
        arch = arch if arch and self._may_change_scheme else self.checkpoint.arch
        return derived.inherited_options(self.checkpoint, arch) | {"arch": arch}

    @property
    def _may_change_scheme(self) -> bool:
        return not self.is_resumed and derived.is_shared(self.checkpoint)

    def fill(self, network: Network) -> None:
        """Give it the weights, or their function. Refuse flags that change what they mean."""
        options = vars(network.options)
        if not (difference := self.checkpoint.differing_flag(network.arch, options)):
            self.checkpoint.fill(network)
            return
        if self._may_change_scheme:
            inherited = derived.inherited_options(self.checkpoint, network.arch)
            fixed = {x.name: inherited.get(x.name, x.default) for x in fields(ModelOptions)}
            changed = (x for x in fixed if options[x] != fixed[x] and not affects_only_training(x))
            if (name := next(changed, None)) is None:
                logger.info("starting %s as the function of %s", network.arch, self.checkpoint.path)
                derived.start_from(self.checkpoint, network)
                return
            difference = spell(name), fixed[name], options[name]
        flag, before, now = difference
        remedy = "Leave that flag out"
        if flag == "--arch" and not self.is_resumed:
            remedy += ": only a model that shares all its weights can take another scheme"
        raise self._refusal(f"has {flag} {before}, not {now}", remedy)

    def inherit(self, card: ModelCard, store: Store) -> ModelCard:
        """The card of a run that starts here, where a fresh run would have had `card`."""
        old = self.checkpoint.card
        if new := [code for code in card.languages if code not in old.languages]:
            raise self._refusal(
                f"knows {', '.join(old.languages)}, but not {', '.join(new)}",
                "Extend it with `mnmt add-language`",
            )
        if any(store.vocabulary.of(code) != old.vocabulary.of(code) for code in card.languages):
            raise self._refusal(
                f"has another vocabulary than {store.path}",
                f"Prepare the data with --vocab-from {self.checkpoint.path}",
            )
        return ModelCard(
            vocabulary=old.vocabulary,
            languages=old.languages,
            supervised=sorted({*old.supervised, *card.supervised}),
            targets=sorted({*old.targets, *card.targets}),
            remedies=list(dict.fromkeys(old.remedies + card.remedies)),
            validations=old.validations if self.is_resumed else [],
            pretrained=old.pretrained,
            dictionary=old.dictionary,
            searches=old.searches,
            identifier=merged(card.identifier, old.identifier),
        )

    def compare(self, run: dict[str, Any], cfg: Any) -> tuple[str, bool, bool]:
        """How this command differs, and whether the place in the data and the scores still hold."""
        if self.checkpoint.is_derived:
            raise self._cannot_resume("was made from other checkpoints, so it holds no run")
        other_data = self._other_data(run, cfg.common.seed)
        if other_data and not cfg.checkpoint.reset_dataloader:
            remedy = "To go on all the same, add --reset-dataloader"
            raise self._refusal(f"is a run with {other_data}", remedy)
        # An optimizer's state is a list with an entry for each trained parameter.
        for flag in ("optimizer", "lr_scheduler", "train_only"):
            group, name = ("task", flag) if flag == "train_only" else (flag, "_name")
            before, now = self.saved(group, name), getattr(cfg[group], name)
            if before != now and f"reset_{flag}" not in self.resets:
                raise self._cannot_resume(f"is a run with {spell(flag)} '{before}', not '{now}'")
        same_scores = self._scores_compare(cfg, run["validation"])
        other_scores = None if same_scores else "another validation set or score"
        found = dict.fromkeys(filter(None, [*self._other_flags(cfg), other_data, other_scores]))
        keeps_place = "reset_dataloader" not in self.resets and not other_data
        return "; ".join(found), keeps_place, same_scores and "reset_meters" not in self.resets

    def check_is_result(self, changed: str, folder: RunFolder) -> None:
        """For an ended run. Success must mean that the folder holds this command's model."""
        ended = f"{self.checkpoint.path} is a run that ends at update {self.checkpoint.updates:,}"
        further = "raise the limit that ends it: --max-update, --patience or --stop-time-hours."
        if changed:
            remedy = f"For a new run, give another --save-dir. To train this one further, {further}"
            raise MnmtError(f"{ended}, with {changed}. {remedy}")
        if not folder.holds(self.checkpoint.path):
            remedy = f"To go on, {further}"
            raise MnmtError(f"{ended}, so nothing would be saved in {folder.path}. {remedy}")

    def _other_data(self, now: dict[str, Any], seed: int) -> str | None:
        """What keeps the run from reading on where it stopped."""
        before = now | self.checkpoint.run
        for name in ("languages", "directions"):
            if list(before[name]) != list(now[name]):
                theirs, ours = ", ".join(before[name]), ", ".join(now[name])
                raise self._cannot_resume(f"is a run on the {name} {theirs}, not {ours}")
        for direction, lines in before["directions"].items():
            if lines != now["directions"][direction]:
                return f"{lines:,} lines of {direction}, not {now['directions'][direction]:,}"
        texts = {name: text for name, text in before["text"].items() if text}
        if lessons := [x for x, text in now["text"].items() if texts.get(x, text) != text]:
            return f"other text for {listed(lessons)}"
        if self.checkpoint.run.get("corpora", {}) != now["corpora"]:
            return "other weights, directions or tags for the corpora of a pair"
        if self.checkpoint.seed != seed:
            return f"--seed {self.checkpoint.seed}, not {seed}"
        return None

    def _other_flags(self, cfg: Any) -> Iterator[str]:
        """Those that would have given other weights."""
        before, now = _shaping_flags(self.checkpoint.state["cfg"]), _shaping_flags(cfg)
        if cfg.optimization.max_update == self.checkpoint.updates:  # It is to end where it stands.
            del now["--max-update"]
        for flag, value in now.items():
            if flag in before and _shown(before[flag]) != _shown(value) and before[flag] != value:
                yield f"{flag} {_shown(before[flag])}, not {_shown(value)}"

    def _scores_compare(self, cfg: Any, validation: str) -> bool:
        """Whether a score of this command means what one of the checkpoint's run did."""
        flags = [("checkpoint", f"{x}best_checkpoint_metric") for x in ("", "maximize_")]
        if cfg.checkpoint.best_checkpoint_metric.startswith("loss"):
            flags.append(("criterion", "label_smoothing"))
        if "validation" not in self.checkpoint.run:  # Then only its flags tell.
            flags += [("dataset", "valid_subset"), ("dataset", "disable_validation")]
            flags.append(("task", "valid_lines"))
        is_same_text = self.checkpoint.run.get("validation", validation) == validation
        return is_same_text and all(self.saved(*flag) == cfg[flag[0]][flag[1]] for flag in flags)

    def saved(self, group: str, flag: str) -> Any:
        return self.checkpoint.state["cfg"].get(group, {}).get(flag)

    def _refusal(self, problem: str, remedy: str) -> MnmtError:
        otherwise = ", or start afresh in another --save-dir" if self.is_resumed else ""
        return MnmtError(f"{self.checkpoint.path} {problem}. {remedy}{otherwise}.")

    def _cannot_resume(self, problem: str) -> MnmtError:
        return MnmtError(
            f"{self.checkpoint.path} {problem}. To start a new run from its weights, give it to "
            "--finetune-from-model, with another --save-dir."
        )


def describe_run(task: Any, cfg: Any) -> dict[str, Any]:
    """What a resumed run is compared with. The card will not do: it has what ancestors learned."""
    start, mixture, store = task.start, task.mixture, task.store
    if start and start.is_resumed:
        birth = {name: start.checkpoint.run.get(name) for name in ("id", "base")}
    else:
        birth = {"id": uuid.uuid4().hex, "base": start and fingerprint(start.checkpoint.path)}
    table_of = {id(x): n for n, table in enumerate(store.tables) for x in table.columns.values()}

    @cache
    def all_of(language: str, splits: tuple[str, ...]) -> str:
        columns = (x for split in splits for x in store.columns(split, language))
        return checksum([store.table_checksum(table_of[id(x)]) for x in columns])

    def text_of(lesson: Lesson) -> str:
        if all(id(side) in table_of for side in lesson.bitext):
            return " ".join(store.table_checksum(table_of[id(side)]) for side in lesson.bitext)
        # Its lines were gathered from several tables.
        splits = ("train", "mono") if lesson.bitext.source is lesson.bitext.target else ("train",)
        return " ".join(all_of(language, splits) for language in lesson.direction)

    # Only the first subset decides on the best checkpoint, and its means leave zero-shot out.
    valid = getattr(next(iter(task.datasets.values()), None), "bitexts", {})
    if cfg.checkpoint.best_checkpoint_metric in ("loss", "nll_loss", "bleu"):
        valid = {d: bitext for d, bitext in valid.items() if d in task.card.supervised}
    rows = [(str(d), *(checksum([repr(list(x))]) for x in sides)) for d, sides in valid.items()]
    return birth | {
        "command": _command(),
        "languages": list(languages_of(lesson.direction for lesson in mixture.lessons)),
        "directions": dict(sorted((str(d), len(x.source)) for d, x in mixture.parallel.items())),
        "corpora": {x.name: round(share, 9) for x, share in mixture.corpus_shares.items()},
        "text": {lesson.name: text_of(lesson) for lesson in mixture.lessons},
        "validation": checksum([repr(sorted(rows))]),
    }


def _command() -> str:
    return checksum([repr(sys.argv[1:])])


def _check_nothing_is_overwritten(folder: RunFolder, start: Start | None) -> None:
    """Only the run that a folder holds may save there."""
    files = folder.files()
    if not files or (start and start.is_resumed and folder.holds(start.checkpoint.path)):
        return
    remedy = "Give another --save-dir"
    if folder.last in files:
        Checkpoint.load(folder.last)  # If it is damaged, that is the news.
        remedy += ", or resume that run, without --restore-file and --reset-optimizer"
    elif newest := folder.newest():
        remedy += f", or resume that run with --restore-file {newest.path}"
    raise MnmtError(
        f"{folder.path} holds another run, which this one would overwrite: "
        f"{listed(path.name for path in files)}. {remedy}."
    )


def plain(group: Any) -> Any:
    """A group of flags as a dictionary. Older parts, such as sgd, have a Namespace for a config."""
    if isinstance(group, Namespace):
        return vars(group)
    if OmegaConf.is_config(group):
        return OmegaConf.to_container(group, resolve=True, enum_to_str=True)
    return group


def _shaping_flags(cfg: Any) -> dict[str, Any]:
    flags = {name: x for part in _PARTS for name, x in plain(cfg[part]).items()}
    # The Namespace of an older part has the whole command line in it.
    others = [cfg[x] for x in cfg if x not in _PARTS and isinstance(cfg[x], Mapping)]
    left_out = _NOT_SHAPING.union(*others)
    flags = {name: x for name, x in flags.items() if name not in left_out}
    flags |= {name: plain(cfg[group])[name] for group, names in _GENERAL.items() for name in names}
    flags["lr_scheduler"] = plain(cfg["lr_scheduler"])["_name"]
    batches = cfg["optimization"]["update_freq"][0]
    batches *= cfg["distributed_training"]["distributed_world_size"]
    return {spell(name): x for name, x in flags.items()} | {"workers times --update-freq": batches}


def _shown(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_shown, value))
    return "unset" if value in (None, "") else str(value)
