"""Text to ids and back. Our own vocabularies lose nothing after NFC."""

import base64
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sentencepiece import SentencePieceProcessor

from fairseq_mnmt.errors import needing

# fairseq's layout. Language tokens are not here: each is a parameter of its own.
BOS, PAD, EOS, UNK = range(4)
SPECIAL_PIECES = ("<s>", "<pad>", "</s>", "<unk>")
SPACE_MARK = "▁"

_WORTH_A_THREAD = 32  # lines; sentencepiece starts one for any list
_LINE_END = re.compile(r"[\r\n]|^<0x0[AD]>$")


class Segmenter:
    """A sentencepiece model, or a pretrained model's tokenizer. Ids never include EOS."""

    def __init__(self, model: bytes) -> None:
        """Raises RuntimeError if it is damaged, as sentencepiece does."""
        if not model:  # sentencepiece would load nothing, and fail on first use.
            raise RuntimeError("the vocabulary file is empty")
        self.model, self.is_pretrained = model, model.startswith(b"{")
        self._splitter = _pretrained(model) if self.is_pretrained else _SentencePieces(model)
        self.pieces = self._splitter.pieces  # by id, from the special ones on

    def __len__(self) -> int:
        return len(self.pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segmenter) and self.model == other.model

    def __hash__(self) -> int:
        return hash(self.model)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.pieces)}

    @cached_property
    def banned(self) -> list[int]:
        """Ids that decoding must never emit: markup, and anything that would end a line."""
        line_ends = [index for index, piece in enumerate(self.pieces) if _LINE_END.search(piece)]
        return [BOS, PAD, UNK, *line_ends]

    @cached_property
    def unknown(self) -> frozenset[int]:
        """The ids that spell a character with no piece of its own."""
        return frozenset(self.ids.get(_byte_piece(byte), UNK) for byte in range(256)) | {UNK}

    def encode(self, lines: Iterable[str], threads: int = 1) -> list[list[int]]:
        """A newline inside a line becomes a space."""
        return self._splitter.encode([line.replace("\n", " ") for line in lines], threads)

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, less any start, end and padding marks."""
        return self._splitter.decode([index for index in ids if index >= UNK])


@dataclass(frozen=True)
class Vocabulary:
    """The pieces that all languages share, and those of each language added after training.

    An added language has a segmenter, and so an embedding table, of its own. That leaves the
    segmentation and the output rows of the other languages exactly as they were.
    """

    shared: Segmenter
    added: Mapping[str, Segmenter] = field(default_factory=dict)

    def of(self, language: str) -> Segmenter:
        return self.added.get(language, self.shared)


class _SentencePieces:
    """A sentencepiece model, which gets text in NFC."""

    def __init__(self, model: bytes) -> None:
        self._processor = processor = SentencePieceProcessor(model_proto=model)
        ordinary = [
            index
            for index in range(len(processor))
            if not processor.is_control(index) and not processor.is_unknown(index)
        ]
        self.pieces = [*SPECIAL_PIECES, *processor.id_to_piece(ordinary)]

        # A user's own model may keep its special pieces elsewhere, so ids are mapped both ways.
        self._theirs = [processor.unk_id()] * len(SPECIAL_PIECES) + ordinary
        self._ours = [UNK] * len(processor)
        for ours, theirs in enumerate(ordinary, start=len(SPECIAL_PIECES)):
            self._ours[theirs] = ours
        self._same_ids = self._ours[UNK:] == list(range(UNK, len(processor)))

    def encode(self, texts: list[str], threads: int) -> list[list[int]]:
        texts = [unicodedata.normalize("NFC", text) for text in texts]
        rows = self._encode(texts, threads)
        for index, text in enumerate(texts):
            if SPACE_MARK in text:
                rows[index] = self._encode_space_marks(text)
        return rows

    def decode(self, ids: list[int]) -> str:
        return self._processor.decode([self._theirs[index] for index in ids])

    def _encode(self, texts: list[str], threads: int = 1) -> list[list[int]]:
        if len(texts) < _WORTH_A_THREAD:
            rows = [self._processor.encode(text) for text in texts]
        else:
            rows = self._processor.encode(texts, num_threads=threads)
        return rows if self._same_ids else [[self._ours[index] for index in row] for row in rows]

    def _encode_space_marks(self, text: str) -> list[int]:
        """Spell each literal U+2581 in bytes, since sentencepiece would read it as a space.

        A newline stands in for it, being the one character that no line holds.
        """
        stand_in, *spelling = (
            self._ours[self._processor.piece_to_id(_byte_piece(byte))]
            for byte in f"\n{SPACE_MARK}".encode()
        )
        if stand_in == UNK:  # A user's model with no byte pieces is lossy anyway.
            return self._encode([text])[0]
        row = self._encode([text.replace(SPACE_MARK, "\n")])[0]
        return [piece for index in row for piece in (spelling if index == stand_in else [index])]


class _Merges:
    """NLLB's kind: a tokenizer.json that has our ids, and no special tokens to find in text.

    NLLB's training text went through Moses's punctuation normaliser, so it has no pieces for curly
    quotes or dashes. Its published tokenizer leaves that step to the caller. M2M-100 had none.
    """

    def __init__(self, state: dict[str, Any]) -> None:
        with needing("tokenizers", "A model that comes from NLLB"):
            from tokenizers import Tokenizer
        from sacremoses import MosesPunctNormalizer  # Slow to import.

        loaded = Tokenizer.from_str(json.dumps(state))
        # From tokenizers 1.0, only a compiled one encodes.
        self._tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
        self.pieces = list(state["model"]["vocab"])
        self._between = _any_of(token["content"] for token in state["added_tokens"])
        # The two rules left out depend on the language. As for English, they would turn a French
        # 2 500 into 2.500, and move a German comma inside its quotes.
        moses = MosesPunctNormalizer(norm_numbers=False, norm_quote_commas=False)
        self._rules = [(re.compile(pattern), new) for pattern, new in moses.substitutions]

    def encode(self, texts: list[str], threads: int) -> list[list[int]]:
        return [self._tokenizer.encode(self._normalised(text)).ids for text in texts]

    def decode(self, ids: list[int]) -> str:
        return _joined([self.pieces[index] for index in ids])

    def _normalised(self, text: str) -> str:
        """A token that was added to the tokenizer stays: the model was trained further with it."""
        parts = self._between.split(text)
        for pattern, new in self._rules:
            parts[::2] = [pattern.sub(new, part) for part in parts[::2]]
        return "".join(parts).strip()


class _Dictionary:
    """M2M-100's kind: sentencepiece cuts the text between added tokens, and a list numbers it."""

    def __init__(self, sentencepiece: str, pieces: list[str], added: list[str]) -> None:
        self._processor = SentencePieceProcessor(model_proto=base64.b64decode(sentencepiece))
        self.pieces, self._added = pieces, set(added)
        self._ids = {piece: index for index, piece in enumerate(pieces) if index > UNK}
        self._between = _any_of(added)

    def encode(self, texts: list[str], threads: int) -> list[list[int]]:
        return [[self._ids.get(piece, UNK) for piece in self._split(text)] for text in texts]

    def decode(self, ids: list[int]) -> str:
        pieces = (self.pieces[index] for index in ids)
        return _joined([SPACE_MARK * (piece in self._added) + piece for piece in pieces])

    def _split(self, text: str) -> list[str]:
        return [
            piece
            for part in self._between.split(text)
            for piece in (
                [part] if part in self._added else self._processor.encode(part, out_type=str)
            )
        ]


def _pretrained(model: bytes) -> _Merges | _Dictionary:
    try:
        state = json.loads(model)
        return _Dictionary(**state) if "sentencepiece" in state else _Merges(state)
    except (KeyError, TypeError, ValueError) as error:
        raise RuntimeError(f"{type(error).__name__}: {error}") from error


def _any_of(tokens: Iterable[str]) -> re.Pattern[str]:
    """Its `split` gives the text between tokens at even places, and the tokens at odd ones."""
    longest_first = sorted(tokens, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


def _joined(pieces: Sequence[str]) -> str:
    return "".join(pieces).replace(SPACE_MARK, " ").removeprefix(" ")


def _byte_piece(byte: int) -> str:
    return f"<0x{byte:02X}>"
