"""A multilingual model: embeddings, a backbone and a scheme."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fairseq_mnmt.data.vocabulary import SPECIAL_PIECES, Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.backbones.compiling import Compiler
from fairseq_mnmt.models.bank import EMBEDDING, SHARED, TOKEN, Bank, key, split_key
from fairseq_mnmt.models.options import BOTH, DECODER, EMBEDDED
from fairseq_mnmt.models.plain import PlainModel, Signal
from fairseq_mnmt.models.schemes import SCHEMES

OUTPUTS = "outputs"


class ParameterCounts(NamedTuple):
    total: int
    shared: int
    by_owner: dict[str, int]  # for each language or family that owns any
    active: int  # in the plain model of a direction, at most


class Network(Bank):
    """`options` holds the architecture's flags; any that it lacks keep their defaults."""

    compiler: Compiler | None = None  # for training on a GPU

    def __init__(
        self,
        arch: str,
        options: Mapping[str, Any],
        vocabulary: Vocabulary,
        languages: Sequence[str],
    ) -> None:
        super().__init__()
        scheme = SCHEMES[arch]
        names = [field.name for field in fields(scheme.Options)]
        self.options = scheme.Options(**{name: options[name] for name in names if name in options})
        self.options.check()
        self.arch, self.vocabulary, self.languages = arch, vocabulary, list(languages)
        self.backbone = scheme.backbone(self.options)

        width = self.options.width
        for owner, segmenter in {SHARED: vocabulary.shared, **vocabulary.added}.items():
            self.add(EMBEDDING, torch.randn(len(segmenter), width) * width**-0.5, owner)
        for language in self.languages if self.options.language_tokens else ():
            self.add(TOKEN, torch.randn(width) * width**-0.5, language)
        self.scheme = scheme(self.options, self.backbone.slots(self.options), self.languages, self)
        if self.options.restrict_output:
            for language in languages:
                is_special = torch.arange(len(vocabulary.of(language))) < len(SPECIAL_PIECES)
                self.register_buffer(key(OUTPUTS, language), is_special)
        self._output_ids: dict[str, Tensor] = {}
        self.register_load_state_dict_post_hook(lambda network, _: network._output_ids.clear())

    def plain(self, direction: Direction, training: bool = False) -> PlainModel:
        """The model for one direction. Gradients flow from it to this one's parameters."""
        return self.plains([direction], [torch.default_generator if training else None])[0]

    def plains(
        self, directions: Sequence[Direction], randoms: Sequence[torch.Generator | None]
    ) -> list[PlainModel]:
        """Models that can run together. They apply dropout if they are given random numbers."""
        distinct = list(dict.fromkeys(directions))
        weights = dict(zip(distinct, self.scheme.weights_together(distinct), strict=True))
        return [
            PlainModel(
                self.backbone(self.options, [weights[direction]], [random], self.compiler),
                self.signal(direction),
                self.embedding(direction.source),
                self.embedding(direction.target),
                self.output_ids(direction.target),
                self.get(TOKEN, direction.target) if self.marks_both_sides else None,
            )
            for direction, random in zip(directions, randoms, strict=True)
        ]

    def signal(self, direction: Direction) -> Signal:
        """The scheme's, with any token of --language-tokens."""
        signal, place = self.scheme.signal(direction), self.options.language_tokens
        if not place:
            return signal
        token = self.get(TOKEN, direction.source if place == BOTH else direction.target)
        if place == EMBEDDED:
            offset = signal.source_offset
            return signal._replace(source_offset=token if offset is None else token + offset)
        return signal._replace(**{"target_start" if place == DECODER else "source_token": token})

    @property
    def marks_both_sides(self) -> bool:
        return self.options.language_tokens == BOTH

    @property
    def device(self) -> torch.device:
        return self.get(EMBEDDING).device

    def embedding(self, language: str) -> Tensor:
        return self.get(EMBEDDING, language if language in self.vocabulary.added else SHARED)

    def output_ids(self, language: str) -> Tensor | None:
        """The ids that its softmax covers, if not all. Finding them waits for the device."""
        if not self.options.restrict_output:
            return None
        if (ids := self._output_ids.get(language)) is None:
            ids = self.get(OUTPUTS, language).nonzero().flatten()
        self._output_ids[language] = ids.to(self.device)
        return self._output_ids[language]

    def allow_outputs(self, language: str, ids: Tensor) -> None:
        """With --restrict-output, let a language's softmax cover these pieces too."""
        self.get(OUTPUTS, language)[ids.to(self.device)] = True
        self._output_ids.pop(language, None)

    def parameters_by_readiness(self) -> list[Tensor]:
        """Those that are trained, about in the order in which their gradients are complete."""
        places = {slot.name: place for place, slot in enumerate(self.scheme.slots, start=1)}
        named = sorted(self.named_parameters(), key=lambda x: -places.get(split_key(x[0])[0], 0))
        return [parameter for _, parameter in named if parameter.requires_grad]

    def train_only(self, languages: Collection[str]) -> None:
        """Freeze all but what these languages own alone."""
        for full_name, parameter in self.named_parameters():
            name, owner = split_key(full_name)
            # Such a token also marks the source, so it would change other languages' output.
            is_read = name == TOKEN and self.marks_both_sides and owner not in self.vocabulary.added
            parameter.requires_grad_(owner in languages and not is_read)
        if not any(parameter.requires_grad for parameter in self.parameters()):
            raise MnmtError(
                f"--train-only: {', '.join(languages)} owns no parameter of its own. Give it some, "
                "as with --arch mnmt_attn --private-rank 8."
            )

    @torch.no_grad()
    def parameter_counts(self) -> ParameterCounts:
        counts: dict[str, int] = {}
        for name, parameter in self.named_parameters():
            owner = split_key(name)[1]
            counts[owner] = counts.get(owner, 0) + parameter.numel()
        total, shared = sum(counts.values()), counts.pop(SHARED)
        # A direction out of the largest table uses the most, whatever its target.
        largest = max(self.languages, key=lambda language: len(self.embedding(language)))
        active = max(self._active(Direction(largest, target)) for target in self.languages)
        return ParameterCounts(total, shared, counts, active)

    def _active(self, direction: Direction) -> int:
        model = self.plain(direction)
        tensors = {model.source_embedding, model.target_embedding, *model.backbone.weights.values()}
        return sum(
            x.numel() for x in [*tensors, *model.signal, model.target_token] if x is not None
        )
