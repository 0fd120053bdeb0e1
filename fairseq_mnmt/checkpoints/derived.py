"""Models made from checkpoints: their mean, one with another language, one of another scheme."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.profiles import learn_identifier, merged
from fairseq_mnmt.data.store import Bitext
from fairseq_mnmt.data.vocabulary import EOS, SPACE_MARK, UNK, Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError, listed
from fairseq_mnmt.languages import Direction, resolve_language
from fairseq_mnmt.models.bank import EMBEDDING, SHARED, TOKEN, key, split_key
from fairseq_mnmt.models.lexical import like_translations
from fairseq_mnmt.models.network import OUTPUTS, Network
from fairseq_mnmt.models.options import EMBEDDED, ModelOptions
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.models.schemes.base import VECTOR
from fairseq_mnmt.models.schemes.signals import Emb, Prepend

_DIRECTIONS_TRIED = 2


def average(checkpoints: Sequence[Checkpoint], output: Path) -> None:
    """Write the mean. Its flags and its history are those of the one with the most updates."""
    if len(checkpoints) < 2:
        raise MnmtError("Give at least two checkpoints to average, as in DIR/checkpoint_1_*.pt.")
    for other in checkpoints[1:]:
        _check_match(checkpoints[0], other)
    weights = [checkpoint.weights for checkpoint in checkpoints]
    means = {name: _mean([tensors[name] for tensors in weights]) for name in weights[0]}

    newest = max(checkpoints, key=lambda checkpoint: checkpoint.updates)
    cards = [checkpoint.card for checkpoint in checkpoints]
    # What any of them has been trained on is no longer zero-shot.
    card = replace(
        newest.card,
        supervised=sorted({direction for card in cards for direction in card.supervised}),
        targets=sorted({language for card in cards for language in card.targets}),
        remedies=list(dict.fromkeys(remedy for card in cards for remedy in card.remedies)),
        identifier=merged(newest.card.identifier, *(card.identifier for card in cards)),
    )
    # Only the end of a run chooses searches, and without them the mean might lose to any member.
    ends = chain(sorted(checkpoints, key=lambda x: -x.updates), _end_of_run(newest))
    if chosen := next(
        (x.card for x in ends if x.card.searches.keys() > card.searches.keys()), None
    ):
        card = replace(card, dictionary=chosen.dictionary, searches=chosen.searches)
    newest.save_derived(output, means, card)


def _end_of_run(checkpoint: Checkpoint) -> Iterator[Checkpoint]:
    """The last checkpoint of its run, if that lies beside it."""
    for path in checkpoint.path.parent.glob("checkpoint_last*.pt"):
        with suppress(MnmtError):
            if (last := Checkpoint.peek(path)).run.get("id", "") == checkpoint.run.get("id"):
                yield last


def _check_match(first: Checkpoint, other: Checkpoint) -> None:
    if difference := first.differing_flag(other.arch, other.options):
        flag, ours, theirs = difference
        problem = f"{flag} {theirs}, not {ours}"
    elif other.card.languages != first.card.languages:
        theirs, ours = (listed(c.card.languages) for c in (other, first))
        problem = f"the languages {theirs}, not {ours}"
        if theirs == ours:  # They differ only in those that are not shown.
            differing = sorted({*other.card.languages} ^ {*first.card.languages})
            problem = f"other languages (only one of them has {listed(differing)})"
    elif other.card.vocabulary != first.card.vocabulary:
        problem = "another vocabulary"
    elif _shapes(other) != _shapes(first):
        problem = "weights of other shapes"
    else:
        return
    raise MnmtError(
        f"{other.path} does not match {first.path}: it has {problem}. Average checkpoints of one "
        "run."
    )


def _shapes(checkpoint: Checkpoint) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in checkpoint.weights.items()}


def _mean(tensors: Sequence[Tensor]) -> Tensor:
    if tensors[0].dtype == torch.bool:  # the pieces that a language may emit
        return torch.stack(list(tensors)).any(dim=0)
    # In double precision, so that a weight which is the same in all stays exactly as it is.
    total = torch.zeros_like(tensors[0], dtype=torch.float64)
    for tensor in tensors:
        total += tensor
    return (total / len(tensors)).to(tensors[0].dtype)


def check_new(checkpoint: Checkpoint, language: str, like: str | None) -> str | None:
    """Refuse a language that the model has. Returns the model's spelling of `like`."""
    known = checkpoint.card.languages
    if language in known or language.lower() in known:
        raise MnmtError(f"{checkpoint.path} already has {language}.")
    return like and resolve_language(like, known, "for --like, the model")


def add_language(
    checkpoint: Checkpoint,
    language: str,
    segmenter: Segmenter,
    like: str | None,
    output: Path,
    parallel: tuple[str, Bitext] | None = None,
    text: Sequence[str] = (),
) -> None:
    """Write a checkpoint in which `language` has its own pieces and all that its scheme gives one.

    Those parameters start as copies of `like`'s, or else as the mean of all languages'. `parallel`
    is a language of the model and the new one's text beside it, for a lexical start. The
    language identifier learns it from `text`.
    """
    like, card = check_new(checkpoint, language, like), checkpoint.card
    vocabulary = Vocabulary(card.vocabulary.shared, {**card.vocabulary.added, language: segmenter})
    languages = sorted([*card.languages, language])
    old = checkpoint.network()
    weights = Network(checkpoint.arch, checkpoint.options, vocabulary, languages).state_dict()

    relatives = [like] if like else card.targets
    for name, owner in map(split_key, list(weights)):
        if owner != language:
            weights[key(name, owner)] = old.get(name, owner)
        elif name == EMBEDDING:
            weights[key(name, owner)] = _embeddings(segmenter, old, like or SHARED)
        elif name != OUTPUTS:
            weights[key(name, owner)] = _mean_of(old, name, relatives)
    identifier = merged(card.identifier, learn_identifier([(language, text)]))
    extended = replace(card, vocabulary=vocabulary, languages=languages, identifier=identifier)
    if parallel:
        (partner, bitext), table = parallel, key(EMBEDDING, language)
        weights[table] = like_translations(weights[table], old.embedding(partner), bitext)
    checkpoint.save_derived(output, weights, extended)


def _mean_of(network: Network, name: str, languages: list[str]) -> Tensor:
    """The mean of the parameter `name` over those who own one for any of `languages`."""
    found: list[Tensor] = []
    for full_name, parameter in network.named_parameters():
        other, owner = split_key(full_name)
        if other == name and not set(languages).isdisjoint(owner.split("+")):
            found.append(parameter)
    return torch.stack(found).mean(dim=0)


def _embeddings(new: Segmenter, network: Network, language: str) -> Tensor:
    """A piece that `language` has keeps its row. Another gets the mean row of its spelling."""
    old, table = network.vocabulary.of(language), network.embedding(language)
    rows = []
    for piece in new.pieces:
        ids = [old.ids[piece]] if piece in old.ids else _spelling(piece, old)
        rows.append(table[ids].mean(dim=0))
    return torch.stack(rows)


def _spelling(piece: str, segmenter: Segmenter) -> list[int]:
    """Longest matches from the left. `encode` would take every piece for the start of a word."""
    ids: list[int] = []
    while piece:
        end = next((n for n in range(len(piece), 0, -1) if piece[:n] in segmenter.ids), 0)
        if end:
            ids.append(segmenter.ids[piece[:end]])
        else:
            (encoded,) = segmenter.encode([piece[0]])
            ids += [index for index in encoded if segmenter.pieces[index] != SPACE_MARK] or encoded
        piece = piece[end or 1 :]
    return ids or [UNK]


def is_shared(checkpoint: Checkpoint) -> bool:
    """Whether one vector is all that a language has."""
    scheme, options = SCHEMES[checkpoint.arch], checkpoint.options
    has_one_vector = scheme is Prepend or (scheme is Emb and not options.get("language_tokens"))
    return has_one_vector and not options["private"]


def inherited_options(checkpoint: Checkpoint, arch: str) -> dict[str, Any]:
    """Another scheme gets only the backbone's, and the checkpoint's vectors as language tokens."""
    options = {name: x for name, x in checkpoint.options.items() if name != "_name"}
    if SCHEMES.get(arch) is SCHEMES[checkpoint.arch] or not is_shared(checkpoint):
        return options
    place = options.get("language_tokens") or options.get("token_side", EMBEDDED)
    if place == EMBEDDED and SCHEMES.get(arch) is Prepend:
        raise MnmtError(
            f"{checkpoint.path} has no token, and a new one would change its output. Choose "
            "another --arch."
        )
    common = {field.name for field in fields(ModelOptions)}
    return {name: options[name] for name in common & options.keys()} | {"language_tokens": place}


@torch.no_grad()
def start_from(checkpoint: Checkpoint, network: Network) -> None:
    """What the checkpoint lacks, such as a generator, must add nothing at its first values."""
    old = checkpoint.weights
    vectors_become_tokens = network.options.language_tokens != checkpoint.options.get(
        "language_tokens", ""
    )
    if vectors_become_tokens:
        old = {name.replace(f"/{VECTOR}", f"/{TOKEN}"): x for name, x in old.items()}
    for full_name, tensor in network.state_dict().items():
        name = split_key(full_name)[0]
        if (found := old.get(full_name, old.get(key(name, SHARED)))) is not None:
            tensor.copy_(found)
        elif name == VECTOR and isinstance(network.scheme, Emb):
            tensor.zero_()
    _check_same(checkpoint, network)


def _check_same(checkpoint: Checkpoint, network: Network) -> None:
    """A plugin's scheme may add what cannot start as nothing."""
    before, ids = checkpoint.network(), torch.tensor([[UNK + 1, UNK + 2, EOS]])
    for pair in islice(product(network.languages, repeat=2), _DIRECTIONS_TRIED):
        ours, theirs = (each.plain(Direction(*pair)).logits(ids, ids) for each in (network, before))
        if not torch.allclose(ours, theirs, atol=1e-4, equal_nan=True):
            raise MnmtError(
                f"{network.arch} with these flags cannot start as the same function as "
                f"{checkpoint.path}. Leave out the flags that change its input."
            )
