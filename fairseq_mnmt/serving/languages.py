"""A model's languages as clients name them, and which of them a text is in."""

from collections import Counter
from functools import cached_property
from typing import Any

import numpy as np
from langcodes import Language

from fairseq_mnmt.corpus.identifier import Identifier, detected_as, known_languages
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import (
    is_same,
    match_language,
    resolve_language,
    standard_code,
    usual_variety,
)

_LONGEST_CODE = 64
# LibreTranslate takes the first, and lists the second.
_ALIASES = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}


class Languages:
    def __init__(self, translator: Translator) -> None:
        own = translator.languages
        usual = {code: _as_clients_expect(code) for code in own}
        counts = Counter(usual.values())
        self.public = {code: name if counts[name] == 1 else code for code, name in usual.items()}
        self._own = {name.lower(): code for code, name in self.public.items()}
        self._targets: dict[str, list[str]] = {code: [] for code in self.public.values()}
        for source, target in translator.directions:
            self._targets[self.public[source]].append(self.public[target])
        self.english = self.public.get(match_language("en", own) or "")

    @cached_property
    def listing(self) -> list[dict[str, Any]]:
        return [{"code": x, "name": _name(x), "targets": to} for x, to in self._targets.items()]

    @cached_property
    def first_choice(self) -> dict[str, Any]:
        """The languages that a page starts with."""
        ((target, _),) = Counter(x for to in self._targets.values() for x in to).most_common(1)
        return {
            "source": {"code": "auto", "name": "Detect language"},
            "target": {"code": target, "name": _name(target)},
        }

    def own(self, code: str) -> str:
        """The model's spelling of a client's code."""
        if len(code) > _LONGEST_CODE:
            raise MnmtError(f"A language's code has at most {_LONGEST_CODE} characters.")
        if code in self.public:
            return code
        if not match_language(code, self.public):
            code = _ALIASES.get(code.lower(), code)
        return self._own.get(code.lower()) or resolve_language(code, self.public, "the model")

    def detect(self, text: str) -> dict[str, Any]:
        """The likeliest of the model's languages, and its probability among them in percent."""
        if not self._by_class:
            raise MnmtError("None of the model's languages can be detected. Name the source.")
        (scores,) = self._identifier.scores([text])
        confidence = 100 / np.exp(scores - scores.max()).sum() if text.strip() else 0
        language = self._by_class[self._identifier.languages[scores.argmax()]]
        return {"confidence": round(float(confidence), 1), "language": language}

    @cached_property
    def _by_class(self) -> dict[str, str]:
        """Of two scripts of one language, langid means the usual one."""
        usual_last = sorted(
            self._targets, key=lambda code: usual_variety(code) == usual_variety(detected_as(code))
        )
        codes = {detected_as(code): code for code in usual_last}
        return {x: codes[detected_as(x)] for x in known_languages() if detected_as(x) in codes}

    @cached_property
    def _identifier(self) -> Identifier:
        return Identifier(self._by_class)


def _as_clients_expect(code: str) -> str:
    """`de`, where a model may say `deu_Latn`."""
    if (short := standard_code(code)) == "zh":
        return f"zh-{usual_variety(code).script}"
    return "pt-BR" if is_same(code, "pt-BR") else short


def _name(code: str) -> str:
    try:
        language = Language.get(code)
    except ValueError:
        return code
    return language.display_name() if language.is_valid() else code
