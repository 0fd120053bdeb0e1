"""Translation edit rate, with sacrebleu's own count of each line's edits."""

import numpy as np
from sacrebleu.metrics import TER

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.metrics.base import Lines
from fairseq_mnmt.evaluation.metrics.ngrams import ratio
from fairseq_mnmt.evaluation.metrics.signed import SignedMetric
from fairseq_mnmt.languages import usual_variety

# With no spaces to count, any difference would make a whole line one edit.
_SCRIPTS_BY_CHARACTER = {"Hans", "Hant", "Hani", "Jpan"}
# In a reference. Each of up to a thousand shifts costs its length times the output's.
_MAX_WORDS = 500


class Ter(SignedMetric, name="ter"):
    title = "TER"
    lower_is_better = True
    by_default = False

    def original(self, language: str) -> TER:
        by_character = usual_variety(language).script in _SCRIPTS_BY_CHARACTER
        return TER(normalized=by_character, asian_support=by_character)

    def count(self, lines: Lines) -> np.ndarray:
        ter = self.original(lines.target_language)
        for text in lines.references:
            for number, reference in zip(lines.numbers, text, strict=False):
                if (words := len(ter.tokenizer(reference).split())) > _MAX_WORDS:
                    raise MnmtError(
                        f"TER takes references of up to {_MAX_WORDS} words, and line {number:,} "
                        f"has {words:,}. Split it into sentences."
                    )
        rows = zip(lines.outputs, *lines.references, strict=True)
        scores = [ter.sentence_score(output, references) for output, *references in rows]
        return np.array([(each.num_edits, each.ref_length) for each in scores])

    def scores(self, totals: np.ndarray) -> np.ndarray:
        edits, words = totals[..., 0], totals[..., 1]
        return 100 * np.where(words > 0, ratio(edits, words), edits > 0)
