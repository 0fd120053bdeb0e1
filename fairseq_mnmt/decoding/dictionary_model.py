"""A dictionary in a file of its own, which every command takes as it takes a model."""

import base64
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from fairseq_mnmt.corpus.corpora import Corpus
from fairseq_mnmt.data.card import ModelCard, ModelSummary
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.subwords import is_lossless, train_segmenter
from fairseq_mnmt.data.vocabulary import EOS, Segmenter, Vocabulary
from fairseq_mnmt.decoding.devices import CPU
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import FLOAT32, OutputLimits, Search
from fairseq_mnmt.decoding.search import BATCH_PIECES, Decoder, Hypothesis, Pair, SearchBatch
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import flags_of, names_of
from fairseq_mnmt.languages import Direction, languages_of
from fairseq_mnmt.stored import DamagedError, checksum, read_json, write_json

_REMEDY = "Copy it again, or make it again with `mnmt dictionary`."
_OWN_PIECES = 8000
_UNSAID = -3.0  # the log-probability of a piece that a translation lacks


@dataclass(frozen=True)
class _DictionaryFile:
    dictionary: Dictionary
    seconds: float
    vocabulary: str  # in base 64
    identifier: str = ""  # likewise


def write_dictionary(store: Store, glossary: Sequence[Corpus], path: Path) -> Dictionary:
    """Decoders speak in pieces, so the file has a vocabulary too, which must lose no text."""
    start = time.monotonic()
    dictionary, segmenter = Dictionary.learn(store, glossary), store.vocabulary.shared
    if store.vocabulary.added or not is_lossless(segmenter):
        words = (word for each in dictionary.entries.values() for word in each)
        segmenter = train_segmenter(words, _OWN_PIECES)
    parts = [base64.b64encode(x).decode() for x in (segmenter.model, store.identifier or b"")]
    write_json(path, _DictionaryFile(dictionary, time.monotonic() - start, *parts), indent=0)
    return dictionary


def is_dictionary(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(regex.match(rb'(?s)\s*\{.*"dictionary"', file.read(200)))


class DictionaryModel(Model):
    """It ignores the engine's flags, so that one command can open both it and a network."""

    is_network = False
    dictionary: Dictionary

    def __init__(self, path: Path) -> None:
        self._file = read_json(path, _DictionaryFile, _REMEDY)
        self.dictionary = self._file.dictionary
        try:
            vocabulary = Vocabulary(Segmenter(base64.b64decode(self._file.vocabulary)))
            identifier = base64.b64decode(self._file.identifier) or None
            trained = sorted(map(Direction.parse, self.dictionary.entries))
        except (MnmtError, RuntimeError, ValueError) as error:
            raise DamagedError(path, error, _REMEDY) from None
        card = ModelCard(vocabulary, languages_of(trained), trained, languages_of(trained))
        card.identifier = identifier
        engine = Engine("dictionary", False, FLOAT32, CPU, False, False, memory_limit=0)
        super().__init__(card, self.dictionary.routes, engine)

    def _summarize(self) -> ModelSummary:
        entries, terms = self.dictionary.entries, self.dictionary.terms
        size = sum(map(len, [*entries.values(), *terms.values()]))
        fingerprint = checksum([repr((entries, terms)), self._file.vocabulary])
        return ModelSummary(self.card, "dictionary", size, 0, self._file.seconds, {}, fingerprint)

    def _build_decoder(self, direction: Direction) -> Decoder:
        return _DictionaryDecoder(self.dictionary, direction, self.card.vocabulary.shared)

    def _build_sampler(self, direction: Direction) -> Decoder:
        raise MnmtError("A dictionary has one translation of a line. Leave out --sampling.")


class _DictionaryDecoder:
    batch_pieces, workers, size = BATCH_PIECES["cpu"], 1, 0

    def __init__(self, dictionary: Dictionary, direction: Direction, segmenter: Segmenter) -> None:
        self._dictionary, self._direction = dictionary, direction
        self.source = self.target = segmenter
        self.emittable = frozenset(range(len(segmenter)))

    def aimed(self, direction: Direction) -> Decoder:
        return self

    def search(self, batches: Sequence[SearchBatch], search: Search) -> Iterator[list[Hypothesis]]:
        for option in flags_of(OutputLimits):
            if getattr(search, option.name) != option.default:
                raise MnmtError(f"A dictionary does not search. Leave out {names_of(option)[0]}.")
        for source in (source for batch in batches for source in batch.sources):
            ids = [*self._translate(source.ids), EOS]
            yield [Hypothesis(ids, 0.0, [0.0] * len(ids) * search.piece_scores)]

    def score(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """Only whether it writes each piece, which tells the text layer where a word went."""
        rows = []
        for source, target in pairs:
            said = {*self._translate(source), EOS}
            rows.append([0.0 if index in said else _UNSAID for index in [*target, EOS]])
        return rows

    def _translate(self, ids: Sequence[int]) -> list[int]:
        text = self._dictionary.translate(self.source.decode(ids), self._direction)
        return self.target.encode([text])[0]
