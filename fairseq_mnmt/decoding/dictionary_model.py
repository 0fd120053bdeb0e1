"""A dictionary in a file of its own, which every command takes as it takes a model."""

import base64
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import regex

from fairseq_mnmt.corpus.corpora import Corpus
from fairseq_mnmt.data.card import ModelCard, ModelSummary
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.subwords import is_lossless, train_segmenter
from fairseq_mnmt.data.vocabulary import Segmenter, Vocabulary
from fairseq_mnmt.decoding.devices import CPU
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.drafting import DictionaryDecoder
from fairseq_mnmt.decoding.engine import Engine
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.decoding.options import FLOAT32
from fairseq_mnmt.decoding.search import Decoder
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction, languages_of
from fairseq_mnmt.stored import DamagedError, checksum, read_json, write_json

_REMEDY = "Copy it again, or make it again with `mnmt dictionary`."
_OWN_PIECES = 8000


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

    def _build_decoder(self, direction: Direction, way: Direction) -> Decoder:
        return DictionaryDecoder(self.dictionary, direction, *self.segmenters(direction))

    def _build_sampler(self, direction: Direction, way: Direction) -> Decoder:
        raise MnmtError("A dictionary has one translation of a line. Leave out --sampling.")
