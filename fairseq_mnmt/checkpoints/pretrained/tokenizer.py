"""NLLB's and M2M-100's tokenizers as `transformers` reads them, and a `Segmenter` that agrees."""

import base64
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Set
from functools import cached_property
from pathlib import Path
from typing import Any

from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]
from transformers import M2M100Tokenizer, NllbTokenizer
from transformers.models.nllb.tokenization_nllb import FAIRSEQ_LANGUAGE_CODES
from transformers.tokenization_utils_base import LARGE_INTEGER

from fairseq_mnmt.checkpoints.pretrained.folder import reading
from fairseq_mnmt.data.vocabulary import SPECIAL_PIECES, Segmenter
from fairseq_mnmt.errors import MnmtError


class Tokenizer(ABC):
    language_token: re.Pattern[str]  # Its group is the code.

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    @staticmethod
    def open(folder: Path, owner: str) -> "Tokenizer":
        """By its files, since a config may name a class that the folder brings along."""
        found = {path.name for path in folder.iterdir()}
        if found.isdisjoint(["tokenizer.json", "sentencepiece.bpe.model"]):
            raise MnmtError(f"{owner} has neither tokenizer.json nor sentencepiece.bpe.model.")
        with reading(f"the tokenizer of {owner}"):
            if {"vocab.json", "sentencepiece.bpe.model"} <= found:
                tokenizer: Tokenizer = _M2M(M2M100Tokenizer.from_pretrained(folder))
            elif "tokenizer.json" in found:
                tokenizer = _Nllb(NllbTokenizer.from_pretrained(folder))
            else:
                tokenizer = _Nllb.of_pieces(folder)
        if getattr(tokenizer.theirs, "legacy_behaviour", False):
            raise MnmtError(
                f"{owner} sets legacy_behaviour, which puts the language after the source. Only "
                "models that have it in front can be imported."
            )
        if tuple(tokenizer.pieces[: len(SPECIAL_PIECES)]) != SPECIAL_PIECES:
            raise MnmtError(f"The tokenizer of {owner} does not start with {SPECIAL_PIECES}.")
        return tokenizer

    @cached_property
    def ids(self) -> dict[str, int]:
        """Of every token, in their order."""
        return dict(sorted(self._vocabulary().items(), key=lambda item: item[1]))

    @cached_property
    def languages(self) -> dict[str, int]:
        """The id of each code's token."""
        found = map(self.language_token.fullmatch, self.ids)
        return {each[1]: self.ids[each[0]] for each in found if each}

    @cached_property
    def pieces(self) -> list[str]:
        """The tokens that are text, in the order of our ids."""
        marks = {*self._language_tokens, "<mask>"}
        return [token for token in self.ids if token not in marks]

    @cached_property
    def added(self) -> list[Any]:
        """Those of `pieces` that are found in text before it is cut up."""
        text = set(self.pieces[len(SPECIAL_PIECES) :])
        return [x for _, x in sorted(self.theirs.added_tokens_decoder.items()) if x.content in text]

    def segmenter(self) -> Segmenter:
        return Segmenter(json.dumps(self._state(), ensure_ascii=False).encode())

    def trimmed(self, lines: Iterable[str], scratch: Path) -> "Tokenizer":
        """One that cuts these lines as before, and still has every single character."""
        segmenter = self.segmenter()
        used = {index for line in lines for index in segmenter.encode([line])[0]}
        # BPE reaches a piece only by way of its parts.
        kept = {part for index in used for part in _parts(segmenter.pieces[index])}
        kept.update(SPECIAL_PIECES, (piece for piece in self.pieces if len(piece) == 1))
        smaller = self._keeping(kept - {token.content for token in self.added}, scratch)
        smaller.add_tokens(self.added)
        return type(self)(smaller)

    def save(self, folder: Path, source: str, target: str | None, max_length: int) -> None:
        """For transformers 4 and 5. `max_length` serves if the tokenizer states none."""
        stated = self.theirs.model_max_length
        self.theirs.model_max_length = max_length if stated > LARGE_INTEGER else stated
        # M2M-100's class does not load with a language that was added to its own.
        settable = getattr(self.theirs, "lang_code_to_id", self.languages)
        if source in settable:
            self.theirs.src_lang = source
        self.theirs.save_pretrained(folder)

        config = _json_in(folder, "tokenizer_config")
        config["src_lang"] = self.theirs.src_lang
        config["tgt_lang"] = target if target in settable else None
        # Version 4 takes the newer name for a dictionary. Both read the older one.
        config["additional_special_tokens"] = config.pop("extra_special_tokens", [])
        (folder / "tokenizer_config.json").write_text(json.dumps(config, indent=2) + "\n")
        if state := _json_in(folder, "tokenizer"):  # Before 4.45, a merge had to be one string.
            state["model"]["merges"] = list(map(" ".join, state["model"]["merges"]))
            (folder / "tokenizer.json").write_bytes(json.dumps(state, ensure_ascii=False).encode())

    def _vocabulary(self) -> dict[str, int]:
        return self.theirs.get_vocab()

    def _numbered(self, kept: Set[str]) -> dict[str, int]:
        return {piece: n for n, piece in enumerate(filter(kept.__contains__, self.pieces))}

    @property
    def _language_tokens(self) -> list[str]:
        return list(filter(self.language_token.fullmatch, self.ids))

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """What `data/vocabulary.py` reads."""

    @abstractmethod
    def _keeping(self, kept: Set[str], scratch: Path) -> Any: ...


class _Nllb(Tokenizer):
    language_token = re.compile(r"([a-z]{2,3}_[A-Z][a-z]{3})")

    @classmethod
    def of_pieces(cls, folder: Path) -> "_Nllb":
        """transformers 5 misplaces the tokens that an older release put after the pieces."""
        loaded = cls(NllbTokenizer.from_pretrained(folder))
        config = _json_in(folder, "special_tokens_map") | _json_in(folder, "tokenizer_config")
        stated = {x["content"]: int(n) for n, x in config.get("added_tokens_decoder", {}).items()}
        stated = _json_in(folder, "added_tokens") | stated
        if loaded.languages and config.get("extra_special_tokens") and not stated:
            return loaded
        tokens = [piece for piece, index in loaded.ids.items() if index < loaded.theirs.vocab_size]
        pieces = len(tokens)
        if pieces not in stated.values():
            tokens += [*FAIRSEQ_LANGUAGE_CODES, "<mask>"]
        tokens = list(dict.fromkeys([*tokens, *sorted(stated, key=stated.__getitem__)]))
        ids = {token: index for index, token in enumerate(tokens)}
        if not stated.items() <= ids.items():
            raise ValueError("its added tokens do not follow its pieces without a gap")
        languages = list(filter(cls.language_token.fullmatch, tokens[pieces:]))
        rebuilt = loaded._with(ids, languages)
        rebuilt.add_tokens([x for x in tokens[pieces:] if x not in (*languages, "<mask>")])
        return cls(rebuilt)

    def _state(self) -> dict[str, Any]:
        state = json.loads(self.theirs.backend_tokenizer.to_str())
        ids = self._numbered(set(self.pieces))
        added = {token.content for token in self.added}
        state["added_tokens"] = [
            each | {"id": ids[each["content"]]}
            for each in state["added_tokens"]
            if each["content"] in added
        ]
        ordinary = ids.keys() - SPECIAL_PIECES
        state["model"] |= {"vocab": ids, "merges": _merges_within(state, ordinary)}
        return state | dict.fromkeys(["post_processor", "truncation", "padding"])

    def _keeping(self, kept: Set[str], scratch: Path) -> Any:
        return self._with(self._numbered(kept), self._language_tokens)

    def _with(self, ids: dict[str, int], languages: list[str]) -> Any:
        backend = self.theirs.backend_tokenizer
        other = NllbTokenizer(
            vocab=ids,
            merges=_merges_within(json.loads(backend.to_str()), ids.keys()),
            src_lang=languages[0],
            extra_special_tokens=languages,
            legacy_behaviour=self.theirs.legacy_behaviour,
            model_max_length=self.theirs.model_max_length,
        )
        other.backend_tokenizer.normalizer = backend.normalizer
        return other


class _M2M(Tokenizer):
    language_token = re.compile(r"__([a-z]{2,3}(?:[-_][A-Za-z]+)?)__")

    def _vocabulary(self) -> dict[str, int]:
        return self.theirs.get_vocab() | self.theirs.lang_token_to_id

    def _state(self) -> dict[str, Any]:
        model = base64.b64encode(self.theirs.sp_model.serialized_model_proto()).decode()
        added = [token.content for token in self.added]
        return {"sentencepiece": model, "pieces": self.pieces, "added": added}

    def _keeping(self, kept: Set[str], scratch: Path) -> Any:
        model = ModelProto.FromString(self.theirs.sp_model.serialized_model_proto())
        dropped = self.ids.keys() - kept
        pieces = [each for each in model.pieces if each.piece not in dropped]
        model.ClearField("pieces")
        model.pieces.extend(pieces)
        model.DiscardUnknownFields()  # such as samples, which it would test itself on
        (scratch / "pieces").write_bytes(model.SerializeToString())
        (scratch / "ids").write_text(json.dumps(self._numbered(kept)))
        return M2M100Tokenizer(
            str(scratch / "ids"),
            str(scratch / "pieces"),
            language_codes=self.theirs.language_codes,
            additional_special_tokens=self._language_tokens,
            model_max_length=self.theirs.model_max_length,
        )


def _json_in(folder: Path, name: str) -> dict[str, Any]:
    path = folder / f"{name}.json"
    return json.loads(path.read_bytes()) if path.exists() else {}


def _parts(piece: str) -> set[str]:
    return {piece[start:end] for end in range(len(piece) + 1) for start in range(end)}


def _merges_within(state: dict[str, Any], pieces: Set[str]) -> list[Any]:
    merges = state["model"]["merges"]
    return [(a, b) for a, b in merges if a in pieces and b in pieces and a + b in pieces]
