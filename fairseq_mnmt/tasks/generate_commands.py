"""`fairseq-generate` and `fairseq-interactive`: fairseq's flags and lines, around `Translator`.

Their own loops could open no export or folder, take no pivot, and would strip and escape text.
"""

import logging
import math
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.scoring import BaseScorer, build_scorer, register_scorer

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.decoding.options import AUTO, FLOAT32, Search
from fairseq_mnmt.decoding.route import Route, Translation
from fairseq_mnmt.decoding.translator import Translator
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.language_check import LanguageCheck, LanguageReport
from fairseq_mnmt.evaluation.metrics import Lines, choose_metrics, corpus_scores
from fairseq_mnmt.languages import match_language
from fairseq_mnmt.progress import progress
from fairseq_mnmt.tasks.generation import search_of

logger = logging.getLogger(__name__)

BLEU, PIVOT, ROUND_TRIP = SCORERS = ("mnmt_bleu", "mnmt_pivot", "mnmt_round_trip")
_CHUNK = 4096  # lines that are translated before any is printed
_LOG_LINE = "%(asctime)s | %(levelname)s | %(name)s | %(message)s"


@dataclass
class ScorerConfig(FairseqDataclass):
    """There are no flags: the target language decides the tokenizer."""


class MnmtScorer(BaseScorer):
    """The numbers of `mnmt evaluate`."""

    def __init__(self, cfg: ScorerConfig) -> None:
        super().__init__(cfg)
        self.language = ""  # that of the references
        self.language_checks: dict[str, LanguageReport] = {}

    def score(self) -> float:
        return corpus_scores(choose_metrics(["bleu"]), self._lines())["bleu"]

    def result_string(self) -> str:
        metrics = choose_metrics()
        scores = corpus_scores(metrics, self._lines())
        listed = ", ".join(f"{each.title} = {scores[each.name]:.2f}" for each in metrics)
        checks = (
            f"\nLanguage check of the {what}: {x}" for what, x in self.language_checks.items()
        )
        return f"{listed} (BLEU signature {metrics[0].signature(self.language)}){''.join(checks)}"

    def _lines(self) -> Lines:
        return Lines(tuple(self.pred), (tuple(self.ref),), self.language)


for _name in SCORERS:  # fairseq wants a class for each name.
    register_scorer(_name, dataclass=ScorerConfig)(type(_name, (MnmtScorer,), {}))


def generate(cfg: Any) -> BaseScorer:
    cfg = convert_namespace_to_omegaconf(cfg) if isinstance(cfg, Namespace) else cfg
    with ExitStack() as stack:
        out = sys.stdout
        if folder := cfg.common_eval.results_path:
            Path(folder).mkdir(parents=True, exist_ok=True)
            path = Path(folder, f"generate-{cfg.dataset.gen_subset}.txt")
            out = stack.enter_context(path.open("w", buffering=1, encoding="utf-8"))
        level = os.environ.get("LOGLEVEL", "INFO").upper()
        logging.basicConfig(format=_LOG_LINE, datefmt="%Y-%m-%d %H:%M:%S", level=level, stream=out)
        route, search = _open(cfg)
        numbers, sources, references, human_pivots = _read_shard(cfg, route)
        advance = None
        if not cfg.common.no_progress_bar and (cfg.common_eval.quiet or not out.isatty()):
            advance = stack.enter_context(progress("translating", len(numbers)))

        outputs, pivots, pieces, started = [], [], 0, time.perf_counter()
        for start in range(0, len(numbers), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            if cfg.generation.score_reference:
                scored = route.score(sources[chunk], references[chunk], search, numbers[start])
                found = [[each] for each in scored]
            else:
                found = route.translate(sources[chunk], search, numbers[chunk])
            for row, best in enumerate(found, start):
                outputs.append(best[0].text)
                pivots.append(best[0].pivot_text or "")
                pieces += len(best[0].pieces) + 1
                if not cfg.common_eval.quiet:
                    print(f"S-{numbers[row]}\t{sources[row]}", file=out)
                    if references:
                        print(f"T-{numbers[row]}\t{references[row]}", file=out)
                    out.writelines(_hypothesis_lines(cfg, numbers[row], best))
            if advance:
                advance(len(found))
        seconds = time.perf_counter() - started
        logger.info(f"Translated {len(numbers):,} sentences ({pieces:,} tokens) in {seconds:.1f}s")

        scorer = build_scorer(BLEU if _scoring(cfg) == "bleu" else cfg.scoring, None)
        scorer.language = route.hops[-1].target
        if _scoring(cfg) in (PIVOT, ROUND_TRIP):
            second, card = route.hops[-1], route.model.card
            check = LanguageCheck(card.languages, card.identifier)
            first = route.hops[0]._replace(target=second.source)
            scorer.language_checks = {
                f"pivot, {first.target}": check.run(first, sources, pivots, human_pivots),
                f"output, {second.target}": check.run(second, pivots, outputs, references),
            }
        if references:
            for reference, output in zip(references, outputs, strict=True):
                scorer.add_string(reference, output)
            title = f"Generate {cfg.dataset.gen_subset} with beam={cfg.generation.beam}"
            print(f"{title}: {scorer.result_string()}", file=out)
    return scorer


def interactive(cfg: Any) -> None:
    cfg = convert_namespace_to_omegaconf(cfg) if isinstance(cfg, Namespace) else cfg
    path = cfg.interactive.input
    if path != "-" and not Path(path).exists():
        raise MnmtError(f"--input: {path} does not exist.")
    route, search = _open(cfg)
    logger.info("Type the input sentence and press return:")
    lines, numbers = read_lines(sys.stdin.buffer if path == "-" else Path(path)), range(0)
    while chunk := list(islice(lines, max(cfg.interactive.buffer_size, 1))):
        numbers, started = range(numbers.stop, numbers.stop + len(chunk)), time.perf_counter()
        found = route.translate(chunk, search, numbers)
        seconds = (time.perf_counter() - started) / len(chunk)
        for number, line, best in zip(numbers, chunk, found, strict=True):
            print(f"S-{number}\t{line}\nW-{number}\t{seconds:.3f}\tseconds")
            sys.stdout.writelines(_hypothesis_lines(cfg, number, best))
        sys.stdout.flush()  # A program at the other end of a pipe may be waiting for its answer.


def _open(cfg: Any) -> tuple[Route, Search]:
    search = replace(
        search_of({**cfg.generation, "seed": cfg.common.seed, "search": cfg.task.search}),
        nbest=cfg.generation.nbest,
        counts_from=0,  # as the S- lines do
        piece_scores=not cfg.common_eval.quiet,
        max_lines=cfg.dataset.batch_size,
        max_pieces=cfg.dataset.max_tokens,
    )
    task, path, device = cfg.task, cfg.common_eval.path, "cpu" if cfg.common.cpu else None
    logger.info("loading model(s) from %s", path)
    precision = FLOAT32 if task.precision == AUTO else task.precision
    translator = Translator.load(path, device=device, precision=precision)
    logger.info("NOTE: hypothesis and token scores are output in base 2")
    target = task.source_lang if _scoring(cfg) == ROUND_TRIP else task.target_lang
    return translator.route(task.source_lang, target, task.pivot_lang), search


def _scoring(cfg: Any) -> str:
    return getattr(cfg.scoring, "_name", cfg.scoring)


def _read_shard(cfg: Any, route: Route) -> tuple[range, list[str], list[str], list[str]]:
    """Its lines' numbers, sources and any references, and any human text in the pivot language.

    They are text, and so serve a model with any vocabulary.
    """
    store, split = Store(cfg.task.data or ""), cfg.dataset.gen_subset
    shard, shards = cfg.dataset.shard_id, cfg.dataset.num_shards
    # As in `mnmt evaluate`, a pair's own lines go before those aligned across languages.
    tables = sorted((x.columns for x in store.tables if x.split == split), key=lambda x: len(x) > 2)
    # The data folder may spell a language otherwise than the model does. For a round trip, -t only
    # chooses among the source's test sets.
    first, last = route.hops[0], route.hops[-1]
    source, pivot, target, partner = (
        match_language(code, store.languages) or code
        for code in (first.source, *last, cfg.task.target_lang or last.target)
    )

    def read(code: str, among: list[Any]) -> tuple[range, list[str]]:
        column = next((table[code] for table in among if code in table), ())
        numbers = range(len(column) * shard // shards, len(column) * (shard + 1) // shards)
        return numbers, [store.vocabulary.of(code).decode(column[number]) for number in numbers]

    own = sorted((x for x in tables if source in x), key=lambda x: partner not in x)[:1]
    if not own:
        raise MnmtError(
            f"{store.path} has no '{split}' text in {first.source}. "
            "Choose another --gen-subset, or give your own text to `mnmt translate`."
        )
    (numbers, sources), (_, references) = read(source, own), read(target, own)
    if not numbers:
        raise MnmtError(f"Shard {shard} of '{split}' has no lines.")
    if not references:
        problem = f"{store.path} has no '{split}' references for {first.source} in {last.target}"
        if _scoring(cfg) == PIVOT or cfg.generation.score_reference:
            flag = f"--scoring {PIVOT}" if _scoring(cfg) == PIVOT else "--score-reference"
            raise MnmtError(f"{problem}, which {flag} needs.")
        logger.info("%s, so there will be no score", problem)
    human_pivots = read(pivot, own + tables)[1][: len(numbers)] if first != last else []
    return numbers, sources, references, human_pivots


def _hypothesis_lines(cfg: Any, number: int, best: Sequence[Translation]) -> Iterator[str]:
    for each in best:
        score = each.score / math.log(2)
        pieces = each.text if cfg.common_eval.post_process else " ".join(each.pieces)
        steps = " ".join(f"{step / math.log(2):.4f}" for step in each.piece_scores)
        yield f"H-{number}\t{score}\t{pieces}\nD-{number}\t{score}\t{each.text}\n"
        yield f"P-{number}\t{steps}\n"
