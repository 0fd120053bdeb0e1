"""The models that checkpoints make."""

import os
import tempfile
from abc import abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.card import ModelCard, ModelSummary, StoredSearch
from fairseq_mnmt.data.profiles import merged
from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.conversion import Identities, convert, obstacle_in
from fairseq_mnmt.decoding.ctranslate import CTranslate2Decoder
from fairseq_mnmt.decoding.dictionary import joined
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import DICTIONARY, FLOAT32, METHODS, REVISE, TORCH
from fairseq_mnmt.decoding.search import Decoder
from fairseq_mnmt.decoding.torch_decoder import TorchDecoder
from fairseq_mnmt.errors import MnmtError, reporting_os_errors
from fairseq_mnmt.languages import Direction, languages_of
from fairseq_mnmt.models.network import Network
from fairseq_mnmt.stored import checksum

ENSEMBLE = "an ensemble"


class CheckpointModel(Model):
    """A model whose weights are in checkpoints, and so can go to either engine."""

    obstacle: str | None  # what keeps it from CTranslate2, if anything

    @abstractmethod
    def networks(self, direction: Direction) -> Sequence[Network]:
        """Those that translate the direction together."""

    def _build_decoder(self, direction: Direction, way: Direction) -> Decoder:
        networks = self.networks(direction)
        if self.engine.kind == TORCH:
            return _on_torch(networks, way)
        with (
            tempfile.TemporaryDirectory(prefix="mnmt-") as folder,
            reporting_os_errors(Path(folder).parent),
        ):
            convert(networks[0], way, Path(folder), self.engine.int8)
            source, target = map(networks[0].vocabulary.of, way)
            return CTranslate2Decoder(Path(folder), source, target, self.engine)

    def _build_sampler(self, direction: Direction, way: Direction) -> Decoder:
        if self.engine.kind_is_named:
            return super()._build_sampler(direction, way)
        device = str(self.engine.device)
        return _on_torch([network.to(device) for network in self.networks(direction)], way)

    def _placed(self, network: Network) -> Network:
        if self.engine.kind != TORCH:
            return network
        with self.engine.reporting_faults():
            return network.to(str(self.engine.device), getattr(torch, self.engine.precision))


class Ensemble(CheckpointModel):
    """One checkpoint, or several that translate together."""

    def __init__(self, checkpoints: Sequence[Checkpoint], engine: Engine) -> None:
        card = _ensemble_card(checkpoints)
        directions = [Direction(code, other) for code in card.languages for other in card.targets]
        networks = [checkpoint.network() for checkpoint in checkpoints]
        self.obstacle = ENSEMBLE if len(networks) > 1 else obstacle_in(networks[0])
        super().__init__(card, directions, engine.settle(self.obstacle))
        self._checkpoints = checkpoints
        self._networks = networks
        if self.engine.precision != FLOAT32:
            self.summary = self._summarize()  # It is of the weights before any rounding.
        self._networks = list(map(self._placed, networks))
        self._identities = Identities(self._networks[0])

    def identity(self, direction: Direction, way: Direction) -> Hashable:
        return self._identities.of(way)

    def networks(self, direction: Direction) -> Sequence[Network]:
        return self._networks

    def _summarize(self) -> ModelSummary:
        members = list(map(Checkpoint.summary, self._checkpoints, self._networks))
        return members[0] if len(members) == 1 else _sum(members, self.card, "ensemble")


class Pairwise(CheckpointModel):
    """A checkpoint for each direction, of which only those in use are in memory."""

    def __init__(self, checkpoints: Sequence[Checkpoint], engine: Engine) -> None:
        self._checkpoints = checkpoints
        self._by_direction = _by_direction(checkpoints)
        self._opened = {each.path: each.path.stat() for each in checkpoints}
        self._digests: dict[str, str] = {}
        directions = sorted(self._by_direction)
        cards = [checkpoint.card for checkpoint in checkpoints]
        card = ModelCard(
            cards[0].vocabulary,  # Only for reports: each direction decodes with its own.
            languages_of(directions),
            directions,
            targets=sorted({direction.target for direction in directions}),
            remedies=_remedies(cards),
            budget=[row for card in cards for row in card.budget],
            dictionary=joined(cards),
            identifier=merged(*(card.identifier for card in cards)),
            searches={
                str(direction): search
                for direction, member in sorted(self._by_direction.items())
                if (search := member.card.searches.get(str(direction)))
            },
        )
        self.obstacle = _first_obstacle(checkpoints)
        super().__init__(card, directions, engine.settle(self.obstacle))

    def networks(self, direction: Direction) -> Sequence[Network]:
        return [self._placed(self._read(self._by_direction[direction]).network())]

    def segmenters(self, direction: Direction) -> Sequence[Segmenter]:
        return list(map(self._by_direction[direction].card.vocabulary.of, direction))

    def can_revise(self, direction: Direction) -> bool:
        return self._by_direction[direction].card.can_revise

    def _build_decoder(self, direction: Direction, way: Direction) -> Decoder:
        decoder = super()._build_decoder(direction, way)
        if self.engine.kind == TORCH:  # It alone keeps the member's weights in memory.
            decoder.size += sum(x.nbytes for x in self._by_direction[direction].weights.values())
        return decoder

    def _summarize(self) -> ModelSummary:
        members = []
        for member in map(self._read, self._checkpoints):
            summary = member.summary(member.network())
            # The same weights make another system if they serve other directions.
            identity = f"{summary.fingerprint} {sorted(map(str, member.card.supervised))}"
            members.append(replace(summary, fingerprint=identity))
        return _sum(members, self.card, "pairwise")

    def _read(self, member: Checkpoint) -> Checkpoint:
        """A copy in memory, with the weights that it had the first time.

        A member is memory-mapped, so writing over its file changes its weights. Removing the file,
        or renaming another over it as training does, leaves them as they are.
        """
        changed = MnmtError(f"{member.path} was overwritten while in use. Start again.")
        if member.path.exists():  # Reading past the end of a shortened file would kill the process.
            then, now = self._opened[member.path], member.path.stat()
            is_same = (then.st_size, then.st_mtime_ns) == (now.st_size, now.st_mtime_ns)
            if os.path.samestat(then, now) and not is_same:
                raise changed
        weights = {name: tensor.clone() for name, tensor in member.state["model"].items()}
        digest = checksum(tensor.float().contiguous().numpy() for tensor in weights.values())
        if self._digests.setdefault(str(member.path), digest) != digest:
            raise changed
        return replace(member, state=member.state | {"model": weights})


def _on_torch(networks: Sequence[Network], direction: Direction) -> Decoder:
    source, target = map(networks[0].vocabulary.of, direction)
    return TorchDecoder([network.plain(direction) for network in networks], source, target)


def _first_obstacle(checkpoints: Sequence[Checkpoint]) -> str | None:
    unlike = {repr(each.options): each for each in checkpoints}.values()
    return next(filter(None, (obstacle_in(each.network()) for each in unlike)), None)


def _ensemble_card(checkpoints: Sequence[Checkpoint]) -> ModelCard:
    first, *others = checkpoints
    if not others:
        return first.card
    for other in others:
        refusal = f"{first.path} and {other.path} cannot form an ensemble"
        if other.card.languages != first.card.languages:
            ours, theirs = (", ".join(each.card.languages) for each in (first, other))
            raise MnmtError(f"{refusal}: one has the languages {ours} and the other {theirs}.")
        if other.card.vocabulary != first.card.vocabulary:
            raise MnmtError(f"{refusal}: their vocabularies differ. Train both on one data folder.")
    cards = [checkpoint.card for checkpoint in checkpoints]
    targets = [code for code in first.card.targets if all(code in card.targets for card in cards)]
    if not targets:
        raise MnmtError(f"{refusal}: no language is produced by every member.")
    supervised = dict.fromkeys(d for card in cards for d in card.supervised if d.target in targets)
    return replace(
        first.card,
        supervised=list(supervised),
        targets=targets,
        remedies=_remedies(cards),
        validations=[],
        dictionary=joined(cards),
        identifier=merged(*(x.identifier for x in cards)),
        searches=_ensemble_searches(cards),
    )


def _ensemble_searches(cards: Sequence[ModelCard]) -> dict[str, StoredSearch]:
    """In any order of the members. An ensemble is stronger, so the network gets the most say."""
    every = [each for card in cards for each in card.searches.items()]
    if not all(card.can_revise for card in cards):
        every = [(name, StoredSearch(DICTIONARY) if x.method == REVISE else x) for name, x in every]
    every.sort(key=lambda x: (x[0], -METHODS.index(x[1].method), x[1].length_penalty))
    return dict(every)


def _by_direction(checkpoints: Sequence[Checkpoint]) -> dict[Direction, Checkpoint]:
    owners: dict[Direction, Checkpoint] = {}
    for checkpoint in checkpoints:
        for direction in checkpoint.card.supervised:
            if direction in owners:
                raise MnmtError(
                    f"{owners[direction].path} and {checkpoint.path} both translate {direction}, "
                    "but a folder must hold one checkpoint for each direction. Name one file, or "
                    f"join paths with '{os.pathsep}' for an ensemble."
                )
            owners[direction] = checkpoint
    return owners


def _remedies(cards: Sequence[ModelCard]) -> list[str]:
    return list(dict.fromkeys(remedy for card in cards for remedy in card.remedies))


def _sum(members: Sequence[ModelSummary], card: ModelCard, kind: str) -> ModelSummary:
    """Several models as one system, which cost what they all did."""
    fingerprints = [kind, *sorted(member.fingerprint for member in members)]
    return ModelSummary(
        card=card,
        arch=f"{kind} {'+'.join(sorted({member.arch for member in members}))}",
        parameters=sum(member.parameters for member in members),
        updates=sum(member.updates for member in members),
        training_seconds=sum(member.training_seconds for member in members),
        language_vectors={},  # Those of different models share no space.
        fingerprint=checksum([" ".join(fingerprints)]),
        seed=members[0].seed if len({member.seed for member in members}) == 1 else None,
    )
