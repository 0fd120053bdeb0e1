"""`fairseq_mnmt.score`, which `mnmt score` calls: one output against its references."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairseq_mnmt.corpus.corpora import Format, format_of, warn_if_no_table
from fairseq_mnmt.corpus.testsets import Role, _read_identified, find_test_sets, read_for_scoring
from fairseq_mnmt.errors import MnmtError, listed, reporting_os_errors
from fairseq_mnmt.evaluation.metrics import (
    Lines,
    check_blanks,
    check_tabs,
    choose_metrics,
    corpus_scores,
    count_unlike,
)
from fairseq_mnmt.evaluation.options import BUILT_IN, ScoreOptions
from fairseq_mnmt.flags import PathLike, from_keywords, keywords_from, warn_ignored

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scores:
    """Scores and signatures are by the metric's name."""

    scores: dict[str, float]
    signatures: dict[str, str]
    segments: int


@keywords_from(ScoreOptions)
def score(
    hypothesis: PathLike | Iterable[str], *references: PathLike | Iterable[str], **keywords: Any
) -> Scores:
    """Score a system's output against one or several references.

    A string or a path always names a file, and a list always holds lines. Each reference is an
    argument of its own. The keywords are the flags of `mnmt score`.

    >>> round(score(["Ein Hund läuft."], ["Ein Hund läuft."], target_lang="de").scores["bleu"])
    100
    >>> result = score("output.de", "reference-A.de", "reference-B.de", target_lang="de")
    """
    if not references:
        raise MnmtError("Give a reference after the output: score(output, reference, ...).")
    texts = {"hypothesis": hypothesis, "references": references}
    return score_with(from_keywords(ScoreOptions, keywords | texts))


def score_with(options: ScoreOptions) -> Scores:
    names = BUILT_IN if options.metrics is None else options.metrics
    if options.spm and "spbleu" not in names:
        raise MnmtError("--spm is for the metric spbleu. Add it to --metrics.")
    with reporting_os_errors():
        metrics, lines = choose_metrics(names, options), _checked_lines(options)
        _warn_of_idle_flags(options, any(metric.needs_source for metric in metrics))
        count = lines.reference_count
        signatures = {each.name: each.signature(options.target_lang, count) for each in metrics}
        return Scores(corpus_scores(metrics, lines), signatures, len(lines.outputs))


def _checked_lines(options: ScoreOptions) -> Lines:
    given = {"hypothesis": options.hypothesis}
    given |= {f"reference {n}": each for n, each in enumerate(options.references, 1)}
    given |= {} if options.source is None else {"source": options.source}
    names = [str(text) if isinstance(text, Path) else name for name, text in given.items()]
    texts = _read(options)
    if not texts[0]:
        raise MnmtError(f"{names[0]} is empty.")
    size = min(map(len, texts))
    for text, lines in zip(given.values(), texts, strict=True):
        # Only a file may go on with blank lines. In a list, every item is meant.
        if "".join(lines[size:]).strip() if isinstance(text, Path) else lines[size:]:
            lengths = ", ".join(f"{x} has {len(y):,}" for x, y in zip(names, texts, strict=True))
            raise MnmtError(f"Unequal numbers of lines: {lengths}. Line N must match in each.")
    outputs, *references = (tuple(lines[:size]) for lines in texts)
    sources = None if options.source is None else references.pop()
    notes = list(check_blanks(listed(names[1 : 1 + len(references)]), references))
    for name, reference in zip(names[1:], references, strict=False):
        notes += check_tabs(name, reference, outputs)
        if not options.normalize and (unlike := count_unlike(outputs, reference)):
            notes.append(
                f"{names[0]} and {name} differ in Unicode normal form in {unlike} of {size} "
                "segments. They are scored as they are, unless you give --normalize nfc."
            )
    for note in notes:
        logger.warning(f"warning: {note}")
    whole = Lines(outputs, tuple(references), options.target_lang, sources, options.source_lang)
    return whole.normalized(options.normalize)


def _read(options: ScoreOptions) -> Sequence[list[str]]:
    """The output, each reference and any source. Files may be aligned by their segments' ids."""
    language, source, reading = (
        options.target_lang,
        options.source,
        (options.encoding, options.columns),
    )

    def read(text: Path | list[str], role: Role = "reference") -> list[str]:
        if isinstance(text, list):
            return text
        return [line for _, line in _read_identified(text, language, role, *reading)]

    paths = [each for each in options.references if isinstance(each, Path)]
    if isinstance(options.hypothesis, Path) and len(paths) == len(options.references):
        if isinstance(source, Path) and format_of(source) is Format.SGML:
            paths, source = [*paths, source], None
        outputs, others = read_for_scoring(options.hypothesis, paths, language, *reading)
    else:
        outputs, others = (
            read(options.hypothesis, "hypothesis"),
            list(map(read, options.references)),
        )
    if isinstance(source, Path) and not format_of(source).has_one_language:
        if not options.source_lang:
            raise MnmtError(f"{source} holds several languages. Name the source's with -s.")
        test_set = find_test_sets(str(source), [options.source_lang, language], *reading)[0]
        source = test_set.segments[options.source_lang]
    return [outputs, *others, *([] if source is None else [read(source)])]


def _warn_of_idle_flags(options: ScoreOptions, needs_source: bool) -> None:
    if options.source and not needs_source:
        names = ["source", *["source_lang"] * bool(options.source_lang)]
        warn_ignored(names, "none of --metrics looks at the source")
    if options.source_lang and not options.source:
        warn_ignored(["source_lang"], "needs --source")
    paths = [
        x for x in (options.hypothesis, *options.references, options.source) if isinstance(x, Path)
    ]
    if options.encoding and not paths:
        warn_ignored(["encoding"], "no text is a file")
    warn_if_no_table(options.columns, paths)
