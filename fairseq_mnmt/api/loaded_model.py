"""A model as the evaluation sees it, which itself knows nothing of torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq_mnmt.decoding.options import FLOAT32, EngineOptions, TranslateOptions
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.evaluation.entrants import DecodingFlags
from fairseq_mnmt.evaluation.results import SystemFacts
from fairseq_mnmt.flags import from_keywords, to_keywords
from fairseq_mnmt.languages import Direction


class LoadedModel:
    """It decodes with this run's flags."""

    def __init__(self, path: Path, flags: DecodingFlags) -> None:
        self._translator = Translator.load(path, **to_keywords(EngineOptions, flags))
        model = self._translator.model
        summary, card = model.summary, model.card
        self._search: dict[str, Any] = {
            "beam": flags.beam,
            "length_penalty": flags.lenpen,
            "wu_penalty": flags.wu_penalty,
        }
        self._is_raw = not flags.real_text
        self.can_translate = self._translator.can_translate
        shared = card.vocabulary.shared
        self.segmentation = None if shared.is_pretrained else shared.model
        self.facts = SystemFacts(
            name=path.name,
            path=str(path),
            languages=card.languages,
            supervised=card.supervised,
            arch=summary.arch,
            parameters=summary.parameters,
            updates=summary.updates,
            training_seconds=summary.training_seconds,
            seed=summary.seed,
            pretrained=str(card.pretrained) if card.pretrained else None,
            supervised_is_known=not card.pretrained or card.pretrained.supervised_is_known,
            remedies=card.remedies,
            decoding={
                "weights": summary.fingerprint,
                "engine": model.engine.name,
                "device": flags.device,
                # These name the cache, so those that came later are left out at their defaults.
                **({} if flags.precision == FLOAT32 else {"precision": flags.precision}),
                **({"real_text": True} if flags.real_text else {}),
                **self._search,
            },
            budget=card.budget,
            validations=card.validations,
            language_vectors=summary.language_vectors,
        )

    def pivot_for(self, direction: Direction) -> str | None:
        first, *later = self._translator.route(*direction).hops
        return first.target if later else None

    def translate(self, lines: Sequence[str], direction: Direction) -> list[str]:
        keywords = {**direction._asdict(), "raw": self._is_raw, **self._search}
        # The scores show what loops cost, and a weak direction would warn of most of its lines.
        translate = self._translator.pipeline(from_keywords(TranslateOptions, keywords), warn=False)
        return [best.text for (best,) in translate(lines, 1)]
