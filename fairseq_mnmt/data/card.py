"""What a trained model knows about itself, besides its weights."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from tabulate import tabulate

from fairseq_mnmt.data.vocabulary import Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction, resolve_language
from fairseq_mnmt.stored import from_stored, to_stored

MOST_ROWS = 40  # A longer table is summarised.
_AT_EACH_END = 5


@dataclass(frozen=True)
class BudgetRow:
    """What training has seen of a corpus, in both directions (Hokamp et al. 2019, Table 1)."""

    name: str  # "de-en", or "de-de auto-encoding"
    seen: int  # segments
    available: int  # segments
    batches: int
    share: float  # of all mini-batches, from 0 to 1

    @property
    def epochs(self) -> float:
        return self.seen / self.available


def format_budget(rows: Sequence[BudgetRow], whole: bool = False) -> str:
    """Of many rows, those with the most and the fewest epochs, unless it is to be `whole`."""
    if len(rows) > MOST_ROWS and not whole:
        rows = sorted(rows, key=lambda row: (-row.epochs, -row.share))
        others = rows[_AT_EACH_END:-_AT_EACH_END]
        sums = map(sum, zip(*(astuple(row)[1:] for row in others), strict=True))
        rest = BudgetRow(f"{len(others):,} others", *sums)
        rows = [*rows[:_AT_EACH_END], rest, *rows[-_AT_EACH_END:]]
    cells = [(row.name, row.seen, row.available, row.epochs, 100 * row.share) for row in rows]
    headers = ("pair", "seen", "available", "epochs", "% of budget")
    return tabulate(cells, headers, intfmt=",", floatfmt=("", "", "", ".2f", ".1f"))


@dataclass(frozen=True)
class Pretrained:
    """Where an imported model came from."""

    name: str
    revision: str | None
    licence: str | None
    supervised_is_known: bool
    # What `mnmt export --format transformers` needs besides the weights: compressed, by file name.
    files: dict[str, bytes] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        revision = f" at {self.revision[:8]}" if self.revision else ""
        return f"{self.name}{revision}, licence {self.licence or 'unknown'}"


@dataclass(frozen=True)
class StoredSearch:
    """How a direction is translated by default."""

    method: str  # a value of --search
    length_penalty: float = 1.0
    shortest: float = 1.0  # of a revision, against its draft


@dataclass
class ModelCard:
    """Stored in every checkpoint, so that decoding needs no training flag and no data folder."""

    vocabulary: Vocabulary
    languages: list[str]
    # Trained on parallel text. Any other direction is zero-shot, even with synthetic pairs.
    supervised: list[Direction]
    # The languages that the model has been trained to produce, by any objective.
    targets: list[str]
    # The flags that went beyond the papers' method, as a user would type them.
    remedies: list[str] = field(default_factory=list)
    budget: list[BudgetRow] = field(default_factory=list)
    # One entry a validation: "update", "seconds", "loss", "bleu", "loss_en-de", "bleu_en-de"...
    validations: list[dict[str, int | float]] = field(default_factory=list)
    # The package that defines its scheme, if a plugin does. It is only ever shown in a message.
    plugin: str | None = None
    pretrained: Pretrained | None = None
    # Learned from the training text, like the weights. Each is what its `to_bytes` gives.
    dictionary: bytes | None = field(default=None, repr=False)
    identifier: bytes | None = field(default=None, repr=False)
    searches: dict[str, StoredSearch] = field(default_factory=dict)  # by direction

    @property
    def drafted(self) -> str | None:
        """How many directions the dictionary has a hand in by default, if any."""
        counts = Counter(x.method for x in self.searches.values() if x.method != "beam")
        shares = (f"{name} in {count} of {len(self.searches)}" for name, count in counts.items())
        return f"{' and '.join(sorted(shares))} directions" if counts else None

    @property
    def can_revise(self) -> bool:
        return any(remedy.startswith("--revise ") for remedy in self.remedies)

    def direction(self, source: str, target: str) -> Direction:
        """The direction that a user's codes spell, if the model can translate it."""
        source = resolve_language(source, self.languages, "the model")
        target = resolve_language(target, self.languages, "the model")
        if target not in self.targets:
            raise MnmtError(
                f"The model never learned to produce '{target}', only {', '.join(self.targets)}. "
                f"Train it on a direction into {target}."
            )
        return Direction(source, target)

    def to_state(self) -> dict[str, Any]:
        """Plain values, which load under `weights_only=True`."""
        added = {language: each.model for language, each in self.vocabulary.added.items()}
        card = _StoredCard(**vars(self))
        card.vocabulary = _StoredVocabulary(self.vocabulary.shared.model, added)
        card.supervised = list(map(str, self.supervised))
        return to_stored(card)

    @staticmethod
    def from_state(state: Any, owner: object = "The model", remedy: str = "") -> "ModelCard":
        """Of any format version: an older one lacks only fields that have defaults."""
        card = from_stored(state, _StoredCard, owner, remedy)
        added = {language: Segmenter(model) for language, model in card.vocabulary.added.items()}
        vocabulary = Vocabulary(Segmenter(card.vocabulary.shared), added)
        supervised = list(map(Direction.parse, card.supervised))
        return replace(ModelCard(**vars(card)), vocabulary=vocabulary, supervised=supervised)


@dataclass
class _StoredVocabulary:
    shared: bytes
    added: dict[str, bytes]


@dataclass
class _StoredCard(ModelCard):
    vocabulary: _StoredVocabulary  # type: ignore[assignment]
    supervised: list[str]  # type: ignore[assignment]


@dataclass(frozen=True)
class ModelSummary:
    """What reports say about a model."""

    card: ModelCard
    arch: str
    parameters: int
    updates: int
    training_seconds: float
    language_vectors: dict[str, list[float]]  # empty if the scheme learns none
    fingerprint: str  # changes with anything that could change a translation
    seed: int | None = None  # of its training, if it had one
