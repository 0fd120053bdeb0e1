"""`--scoring mnmt_bleu`, `mnmt_pivot` and `mnmt_round_trip`: the numbers of `mnmt evaluate`."""

from dataclasses import dataclass
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.scoring import BaseScorer, register_scorer

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.language_check import LanguageCheck, LanguageReport
from fairseq_mnmt.evaluation.metrics import Lines, choose_metrics, corpus_scores
from fairseq_mnmt.tasks.generating.output import Output

BLEU, PIVOT, ROUND_TRIP = ("mnmt_bleu", "mnmt_pivot", "mnmt_round_trip")


@dataclass
class ScorerConfig(FairseqDataclass):
    """There are no flags: the target language decides the tokenizer."""


@register_scorer(BLEU, dataclass=ScorerConfig)
class MnmtBleu(BaseScorer):
    ref: list[str]
    pred: list[Output]

    def add_string(self, ref: str, pred: Any) -> None:
        if not isinstance(pred, Output):
            raise MnmtError(f"--scoring {self.cfg._name} works only with --task mnmt.")
        super().add_string(ref, pred)

    def score(self) -> float:
        return corpus_scores(choose_metrics(["bleu"]), self._lines())["bleu"]

    def result_string(self) -> str:
        metrics, lines = choose_metrics(), self._lines()
        scores = corpus_scores(metrics, lines)
        listed = ", ".join(f"{each.title} = {scores[each.name]:.2f}" for each in metrics)
        return f"{listed} (BLEU signature {metrics[0].signature(lines.target_language)})"

    def _lines(self) -> Lines:
        return Lines(tuple(self.pred), (tuple(self.ref),), self.pred[0].setting.hops[-1].target)


@register_scorer(PIVOT, dataclass=ScorerConfig)
class MnmtPivot(MnmtBleu):
    """Source → pivot → target against the reference, with the language check of each hop."""

    def result_string(self) -> str:
        checks = [f"Language check of the {what}: {each}" for what, each in self.checks().items()]
        return "\n".join([super().result_string(), *checks])

    def checks(self) -> dict[str, LanguageReport]:
        setting = self.pred[0].setting
        first, second = setting.hops
        sources = [each.source for each in self.pred]
        pivots = [each.pivot_text or "" for each in self.pred]
        check = LanguageCheck(setting.languages)
        return {
            f"pivot, {first.target}": check.run(first, sources, pivots, setting.human_pivot_text),
            f"output, {second.target}": check.run(second, pivots, self.pred, self.ref),
        }


@register_scorer(ROUND_TRIP, dataclass=ScorerConfig)
class MnmtRoundTrip(MnmtPivot):
    """Source → pivot → source. The task gives the input as the reference."""
