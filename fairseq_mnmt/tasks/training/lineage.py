"""The checkpoint that a training run starts from, and what the run inherits from it."""

import hashlib
import logging
import sys
import uuid
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from omegaconf import DictConfig

from fairseq_mnmt.checkpoints import derived
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, fingerprint
from fairseq_mnmt.checkpoints.save_dir import RunFolder, checkpoint_of
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.mixture import Mixture
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.flags import spell
from fairseq_mnmt.languages import languages_of
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.models.options import ModelOptions, affects_only_training
from fairseq_mnmt.tasks.patches.trainer import Start
from fairseq_mnmt.tasks.training import changes

logger = logging.getLogger(__name__)

DEFAULT_RESTORE_FILE = "checkpoint_last.pt"
RESETS = ("reset_optimizer", "reset_lr_scheduler", "reset_dataloader", "reset_meters")


@dataclass(frozen=True)
class Origin:
    """fairseq loads such a checkpoint without a look at its languages or its vocabulary."""

    checkpoint: Checkpoint
    resets: frozenset[str] = frozenset()  # those of RESETS that apply

    @property
    def is_resumed(self) -> bool:
        """Or else fine-tuned: without the optimizer, fairseq counts updates from 0."""
        return "reset_optimizer" not in self.resets

    @classmethod
    def find(cls, flags: Any) -> "Origin | None":
        """The checkpoint to load, given fairseq's parsed flags or any part of its configuration."""
        if isinstance(flags, DictConfig):
            flags = _whole(flags).checkpoint
        folder = _folder_of(flags)
        if own := _saved_by_this_command(folder):
            return cls(own)._of_same_base(flags)

        resets = frozenset(name for name in RESETS if getattr(flags, name))
        if flags.restore_file != DEFAULT_RESTORE_FILE:
            # As fairseq has it.
            suffixed = Path(flags.restore_file.replace(".pt", f"{folder.suffix}.pt"))
            path = suffixed if suffixed.exists() else flags.restore_file
            origin = cls(Checkpoint.load(path), resets)
        elif folder.last.is_file():
            origin = cls(Checkpoint.load(folder.last), resets)._of_same_base(flags)
        elif flags.continue_once:
            origin = cls(Checkpoint.load(flags.continue_once), resets)
        elif flags.finetune_from_model:
            base = checkpoint_of(flags.finetune_from_model)
            origin = cls(Checkpoint.load(base), frozenset(RESETS))
        else:
            origin = None
        if not flags.no_save:
            _check_nothing_is_overwritten(folder, origin)
        return origin

    def _of_same_base(self, flags: Any) -> "Origin":
        """A run that is resumed under --finetune-from-model must have begun with that model."""
        if not (given := flags.finetune_from_model):
            return self
        if self.checkpoint.run.get("base") and Path(given).exists():
            base = Checkpoint.peek(checkpoint_of(given))
            is_same = fingerprint(base.path) == self.checkpoint.run["base"]
        else:
            saved = self._saved("checkpoint", "finetune_from_model")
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

    def changes_scheme(self, network: Network) -> bool:
        return bool(self.checkpoint.differing_flag(network.arch, vars(network.options)))

    def adopt(self, network: Network) -> None:
        """Refuse flags that change what the weights mean. Fill a network of another scheme."""
        options = vars(network.options)
        if not (difference := self.checkpoint.differing_flag(network.arch, options)):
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
        )

    def start(self, run: dict[str, Any], cfg: DictConfig) -> Start:
        """What the trainer is to take from the checkpoint, given `describe_run` and all flags."""
        checkpoint, path = self.checkpoint, self.checkpoint.path
        if not self.is_resumed:
            return Start(path, optimizer=False, schedule=False, stream=False, scores=False)
        if checkpoint.is_derived:
            raise self._cannot_resume("was made from other checkpoints, so it holds no run")
        other_data = self._other_data(run, cfg.common.seed)
        if other_data and not cfg.checkpoint.reset_dataloader:
            raise self._refusal(
                f"is a run with {other_data}", "To go on all the same, add --reset-dataloader"
            )
        self._check_same_optimizer(cfg)
        same_scores = changes.scores_compare(checkpoint, cfg, run["validation"])
        changed = list(changes.changed_flags(checkpoint, cfg))
        changed += [other_data] if other_data and other_data not in changed else []
        changed += [] if same_scores else ["another validation set or score"]
        if changed:
            logger.info("%s is a run with %s", path, "; ".join(changed))
        folder = _folder_of(cfg.checkpoint)
        keeps_scores = same_scores and "reset_meters" not in self.resets
        return Start(
            path,
            optimizer=True,
            schedule="reset_lr_scheduler" not in self.resets,
            stream="reset_dataloader" not in self.resets and not other_data,
            scores=keeps_scores,
            tidying=None if cfg.checkpoint.no_save else folder.plan(checkpoint, keeps_scores),
            refusal_if_finished=self._refusal_if_finished(changed, folder),
        )

    def _refusal_if_finished(self, changed: list[str], folder: RunFolder) -> str | None:
        """Success must mean that the folder holds the model that the command describes."""
        ended = f"{self.checkpoint.path} is a run that ends at update {self.checkpoint.updates:,}"
        further = "raise the limit that ends it: --max-update, --patience or --stop-time-hours."
        if changed:
            return (
                f"{ended}, with {'; '.join(changed)}. For a new run, give another --save-dir. To "
                f"train this one further, {further}"
            )
        if not folder.holds(self.checkpoint.path):
            return f"{ended}, so nothing would be saved in {folder.path}. To go on, {further}"
        return None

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
        if lessons := [x for x, text in now["text"].items() if before["text"].get(x, text) != text]:
            return f"other text for {listed(lessons)}"
        if self.checkpoint.seed != seed:
            return f"--seed {self.checkpoint.seed}, not {seed}"
        return None

    def _check_same_optimizer(self, cfg: DictConfig) -> None:
        """Its state is a list with an entry for each trained parameter."""
        for flag, before, now in [
            ("optimizer", self._saved("optimizer", "_name"), cfg.optimizer._name),
            ("lr_scheduler", self._saved("lr_scheduler", "_name"), cfg.lr_scheduler._name),
            ("train_only", self._saved("task", "train_only"), cfg.task.train_only),
        ]:
            if before != now and f"reset_{flag}" not in self.resets:
                raise self._cannot_resume(f"is a run with {spell(flag)} '{before}', not '{now}'")

    def _saved(self, group: str, flag: str) -> Any:
        return self.checkpoint.state["cfg"].get(group, {}).get(flag)

    def _refusal(self, problem: str, remedy: str) -> MnmtError:
        otherwise = ", or start afresh in another --save-dir" if self.is_resumed else ""
        return MnmtError(f"{self.checkpoint.path} {problem}. {remedy}{otherwise}.")

    def _cannot_resume(self, problem: str) -> MnmtError:
        return MnmtError(
            f"{self.checkpoint.path} {problem}. To start a new run from its weights, give it to "
            "--finetune-from-model, with another --save-dir."
        )


def start_of(task: Any) -> Start | None:
    """What a training task is to load, unless its network has its first weights already."""
    if not task.origin or task.origin.changes_scheme(task.network):
        return None
    return task.origin.start(task.run, _whole(task.cfg))


def describe_run(task: Any) -> dict[str, Any]:
    """What a resumed run is compared with. The card will not do: it has what ancestors learned."""
    cfg, origin = _whole(task.cfg), task.origin
    if origin and origin.is_resumed:
        birth = {name: origin.checkpoint.run.get(name) for name in ("id", "base")}
    else:
        birth = {
            "id": uuid.uuid4().hex,
            "base": origin and fingerprint(origin.checkpoint.path),
        }
    # Only the first subset decides on the best checkpoint, and its means leave zero-shot out.
    bitexts = task.datasets.get(cfg.dataset.valid_subset.split(",")[0], {})
    if cfg.checkpoint.best_checkpoint_metric in ("loss", "nll_loss", "bleu"):
        bitexts = {d: bitext for d, bitext in bitexts.items() if d in task.card.supervised}
    return {
        **birth,
        "command": _command(),
        **_data_of(task.mixture),
        "text": changes.text_checksums(task.mixture, task.store),
        "validation": changes.validation_checksum(bitexts, task.cfg.valid_lines),
    }


def _whole(part: DictConfig) -> Any:
    """fairseq hands a task only its own part of the configuration."""
    return part._get_root()


def _data_of(mixture: Mixture) -> dict[str, Any]:
    return {
        "languages": list(languages_of(lesson.direction for lesson in mixture.lessons)),
        "directions": dict(sorted((str(d), len(x.source)) for d, x in mixture.parallel.items())),
    }


def _folder_of(flags: Any) -> RunFolder:
    return RunFolder(Path(flags.save_dir), flags.checkpoint_suffix)


def _command() -> str:
    return hashlib.sha256(repr(sys.argv[1:]).encode()).hexdigest()


def _saved_by_this_command(folder: RunFolder) -> Checkpoint | None:
    """A requeued job must go on, though its command says --restore-file or --reset-optimizer.

    A kill in its first save may have left it no last checkpoint.
    """
    with suppress(MnmtError):
        checkpoint = Checkpoint.load(folder.last) if folder.last.exists() else folder.newest()
        if checkpoint and checkpoint.run.get("command") == _command():
            return checkpoint
    return None


def _check_nothing_is_overwritten(folder: RunFolder, origin: Origin | None) -> None:
    """Only the run that a folder holds may save there."""
    files = folder.files()
    if not files or (origin and origin.is_resumed and folder.holds(origin.checkpoint.path)):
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
