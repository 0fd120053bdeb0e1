"""What fairseq asks of a task that translates: dictionaries, a BPE and a generator."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property, partial
from statistics import fmean
from typing import Any

import torch
from fairseq.data import Dictionary, LanguagePairDataset
from fairseq.dataclass.configs import GenerationConfig
from torch import Tensor

from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.vocabulary import EOS, SPECIAL_PIECES, UNK, Segmenter
from fairseq_mnmt.decoding import dictionary, route
from fairseq_mnmt.decoding.drafting import drafting
from fairseq_mnmt.decoding.model import revising
from fairseq_mnmt.decoding.options import BEAM, Search
from fairseq_mnmt.decoding.search import Decoder, Pair
from fairseq_mnmt.decoding.torch_decoder import TorchDecoder
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flags_of, from_keywords, names_of, spell
from fairseq_mnmt.languages import Direction, resolve_language

UNSET = -1000  # fairseq's config takes no None.
# The options of our search, by the names that fairseq would have for their flags.
SEARCH_OPTIONS = {names_of(each)[0][2:].replace("-", "_"): each for each in flags_of(Search)}
# --unkpen and --sacrebleu ask for what holds anyway.
SEARCH_FLAGS = {*SEARCH_OPTIONS, "nbest", "unnormalized", "unkpen", "sacrebleu"}
_DEFAULTS = asdict(GenerationConfig())
OTHER_SEARCHES = _DEFAULTS.keys() - SEARCH_FLAGS - {"score_reference", "no_seed_provided"}


def search_of(flags: dict[str, Any]) -> Search:
    """What fairseq's flags for generation ask of our search."""
    for name in sorted(OTHER_SEARCHES & flags.keys()):
        if flags[name] != _DEFAULTS[name]:
            raise MnmtError(f"{spell(name)} is not supported by --task mnmt. Leave it out.")
    keywords = {
        name: None if option.default is None and flags[name] in _unset(name) else flags[name]
        for name, option in SEARCH_OPTIONS.items()
        if name in flags
    }
    return from_keywords(Search, keywords | ({"lenpen": 0} if flags.get("unnormalized") else {}))


def _unset(name: str) -> tuple[int, ...]:
    return (UNSET,) if name == "lenpen" else (UNSET, -1)  # The latter is fairseq's own "no limit".


class PieceDictionary(Dictionary):
    def __init__(self, segmenter: Segmenter) -> None:
        super().__init__()
        for piece in segmenter.pieces[len(SPECIAL_PIECES) :]:
            self.add_symbol(piece, overwrite=True)  # Even a repeated piece keeps its id.

    def encode_line(self, line: str, line_tokenizer: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().encode_line(line, line_tokenizer or _split, *args, **kwargs)


def _split(pieces: str) -> list[str]:
    """Only at spaces: other white space may be part of a piece."""
    return pieces.split(" ") if pieces else []


class PieceBpe:
    """Cuts a source into pieces with spaces between them, and joins those of a target."""

    def __init__(self, source: Segmenter, target: Segmenter) -> None:
        self._source, self._target = source, target

    def encode(self, text: str) -> str:
        return " ".join(self._source.pieces[index] for index in self._source.encode([text])[0])

    def decode(self, pieces: str) -> str:
        return self._target.decode(self._target.ids.get(piece, UNK) for piece in _split(pieces))


class PieceGenerator:
    """The search of `mnmt translate --raw`, on tensors. Several models are an ensemble."""

    eos = EOS

    def __init__(
        self, card: ModelCard, search: Search, direction: Direction | None, scores_only: bool
    ) -> None:
        self._card, self._search = card, search
        self._direction, self._scores_only = direction, scores_only

    @cached_property
    def _words(self) -> dictionary.Dictionary | None:
        stored = self._card.dictionary
        return dictionary.Dictionary.from_bytes(stored) if stored else None

    def _segmenters(self, direction: Direction) -> list[Segmenter]:
        return list(map(self._card.vocabulary.of, direction))

    def _network(self, models: Sequence[Any], way: Direction) -> Decoder:
        return TorchDecoder([model.network.plain(way) for model in models], *self._segmenters(way))

    def generate(self, models: Sequence[Any], sample: Any, **limits: Any) -> list[list[dict]]:
        """Each row's hypotheses, best first."""
        if given := [name for name, value in limits.items() if value is not None]:
            raise MnmtError(f"The search of --task mnmt takes no {given[0]}.")
        if not (direction := sample["net_input"].get("direction", self._direction)):
            raise MnmtError("Say which direction: set task.cfg.source_lang and target_lang.")
        search = self._search.following(self._card.searches.get(str(direction)))
        if self._scores_only or search.search == BEAM:
            decoder = self._network(models, direction)
        else:
            reviser = partial(self._network, models, revising(direction))
            network = reviser if self._card.can_revise else None
            decoder = drafting(search.search, self._words, direction, self._segmenters, network)
        source, target = decoder.source, decoder.target
        rows = _rows(sample["net_input"]["src_tokens"])
        if self._scores_only:
            pairs = list(map(Pair, rows, _rows(sample["target"])))
            scored = zip(pairs, route.log_probabilities(decoder, pairs), strict=True)
            return [[_hypothesis(pair.target, fmean(steps), steps)] for pair, steps in scored]
        if search.sampling:  # As in fairseq, torch's seed decides the samples.
            search = replace(search, seed=int(torch.randint(2**31, ())))
        lines, numbers = list(map(source.decode, rows)), range(1, len(rows) + 1)
        return [
            [_hypothesis([target.ids[p] for p in x.pieces], x.score, x.piece_scores) for x in best]
            for best in route.translate_encoded(decoder, direction, lines, rows, search, numbers)
        ]


def _rows(padded: Tensor) -> list[list[int]]:
    return [[index for index in row if index >= UNK] for row in padded.tolist()]


def _hypothesis(ids: Sequence[int], score: float, steps: Sequence[float]) -> dict[str, Any]:
    return {
        "tokens": torch.tensor([*ids, EOS]),
        "score": torch.tensor(score),
        "positional_scores": torch.tensor(steps),
        "attention": None,
        "alignment": None,
    }


class Generating:
    """A part of the task. `source_lang` and `target_lang` in its config give the direction."""

    cfg: Any
    card: Any  # a `ModelCard`

    @property
    def source_dictionary(self) -> Dictionary:
        return self._dictionary_of(self._segmenter(self.cfg.source_lang))

    @property
    def target_dictionary(self) -> Dictionary:
        return self._dictionary_of(self._segmenter(self.cfg.target_lang))

    @cached_property
    def _dictionary_of(self) -> Callable[[Segmenter], Dictionary]:
        return cache(PieceDictionary)

    def build_bpe(self, _: Any = None) -> PieceBpe:
        return PieceBpe(*map(self._segmenter, (self.cfg.source_lang, self.cfg.target_lang)))

    def build_dataset_for_inference(self, rows: Any, lengths: Any, **_: Any) -> Any:
        return LanguagePairDataset(rows, lengths, self.source_dictionary)

    def build_generator(self, models: Any, args: Any, *_: Any, **__: Any) -> PieceGenerator:
        """It takes the config's direction, except for a sample that names its own."""
        if self.cfg.pivot_lang:
            raise MnmtError("A generator takes one hop. For a pivot, use `Translator`.")
        if any(model.network.vocabulary != self.card.vocabulary for model in models):
            raise MnmtError("These models cannot form an ensemble: their vocabularies differ.")
        flags = {name: getattr(args, name) for name in _DEFAULTS if hasattr(args, name)}
        if all(flags.get(name) == _DEFAULTS[name] for name in ("max_len_a", "max_len_b")):
            del flags["max_len_a"], flags["max_len_b"]  # Our default limit follows the source.
        if flags.get("lenpen") == _DEFAULTS["lenpen"]:
            del flags["lenpen"]  # Training may have chosen another.
        search, codes = search_of(flags), (self.cfg.source_lang, self.cfg.target_lang)
        return PieceGenerator(
            self.card,
            replace(search, nbest=search.beam, piece_scores=True),
            self.card.direction(*codes) if all(codes) else None,
            flags.get("score_reference", False),
        )

    def _segmenter(self, code: str | None) -> Segmenter:
        vocabulary, languages = self.card.vocabulary, self.card.languages
        return vocabulary.of(resolve_language(code, languages, "the model") if code else "")
