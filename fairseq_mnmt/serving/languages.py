"""A model's languages as clients name them, and which of them a text is in."""

from collections import Counter
from functools import cached_property
from typing import Any

from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import (
    hub_of,
    is_same,
    language_name,
    match_language,
    resolve_language,
    standard_code,
    usual_variety,
)

UNKNOWN = "und"  # BCP 47's code for a language that is not determined
_LONGEST_CODE = 64
_LINES_READ = 16
# LibreTranslate takes the first, and lists the second.
_ALIASES = {"zh": "zh-Hans", "zt": "zh-Hant", "pb": "pt-BR"}


class Languages:
    def __init__(self, translator: Translator) -> None:
        self._model = translator.model
        usual = {code: _as_clients_expect(code) for code in translator.languages}
        counts = Counter(usual.values())
        self.public = {code: name if counts[name] == 1 else code for code, name in usual.items()}
        self._own = {name.lower(): code for code, name in self.public.items()}
        self._targets: dict[str, list[str]] = {code: [] for code in self.public.values()}
        for source, target in translator.directions:
            self._targets[self.public[source]].append(self.public[target])

    @cached_property
    def listing(self) -> list[dict[str, Any]]:
        return [
            {"code": x, "name": language_name(x), "targets": to} for x, to in self._targets.items()
        ]

    @cached_property
    def first_choice(self) -> dict[str, Any]:
        """The languages that a page starts with: any, into the hub."""
        targets = {target for _, target in self._model.directions}
        hub = hub_of(self._model.card.supervised or self._model.directions)
        target = self.public[hub if hub in targets else min(targets)]
        return {
            "source": {"code": "auto", "name": "Detect language"},
            "target": {"code": target, "name": language_name(target)},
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

    def detect(self, lines: list[str]) -> dict[str, Any]:
        """The likeliest of the model's languages, and its probability in percent."""
        identifier = self._model.identifier
        if not any(map(identifier.label, self.public)):
            raise MnmtError("None of the model's languages can be detected. Name the source.")
        # A document may open with lines in another language, and only a text's start is read.
        found, chance = identifier.detect(" ".join(lines[:: len(lines) // _LINES_READ + 1]))
        if not (code := found and match_language(found, self.public)):
            return {"confidence": 0.0, "language": UNKNOWN}
        return {"confidence": round(100 * chance, 1), "language": self.public[code]}


def _as_clients_expect(code: str) -> str:
    """`de`, where a model may say `deu_Latn`."""
    if (short := standard_code(code)) == "zh":
        return f"zh-{usual_variety(code).script}"
    return "pt-BR" if is_same(code, "pt-BR") else short
