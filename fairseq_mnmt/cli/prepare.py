"""`mnmt prepare`, whose output stays short for any number of corpora."""

import logging
import shlex
from collections import Counter
from collections.abc import Mapping

from tabulate import tabulate

from fairseq_mnmt import progress
from fairseq_mnmt.api.prepare import PrepareOptions, prepare_with
from fairseq_mnmt.data.cleaning import DROPPED_FOLDER, LineCounts, describe_dropped
from fairseq_mnmt.data.preparation import DataSummary
from fairseq_mnmt.errors import MOST_LISTED, listed

logger = logging.getLogger(__name__)

FULL_REPORT = "report.txt"  # In the data folder, if there was too much to print.
_MOST_ROWS, _ROWS_IN_BRIEF, _MOST_ALIKE = 30, 10, 15


class _BriefLog(logging.Handler):
    """Keeps every message, and passes on the first few that each line of code logs."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []
        self.left_out: Counter[int] = Counter()  # by level
        self._counts: Counter[tuple[str, int]] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        place = record.pathname, record.lineno
        if record.name != progress.__name__:
            self.messages.append(record.getMessage())
            self._counts[place] += 1
        if self._counts[place] > _MOST_ALIKE:
            self.left_out[record.levelno] += 1
        else:
            logging.getLogger().handle(record)


def run_prepare(options: PrepareOptions) -> None:
    log, ours = _BriefLog(), logging.getLogger("fairseq_mnmt")
    ours.addHandler(log)
    ours.propagate = False
    try:
        summary = prepare_with(options)
    finally:
        ours.removeHandler(log)
        ours.propagate = True
    if warnings := log.left_out[logging.WARNING]:
        logger.warning(f"warning: {FULL_REPORT} has {warnings:,} more warnings like those above.")
    brief, whole = _describe(summary, _MOST_ROWS), _describe(summary, None)
    if log.left_out or brief != whole:
        report = summary.destdir / FULL_REPORT
        report.write_text("\n".join([*log.messages, "", whole, ""]), "utf-8", "backslashreplace")
        brief += f"\nevery corpus, sample and count: {report}"
    print(brief)


def _describe(summary: DataSummary, most_rows: int | None) -> str:
    lines, folder = [_table(summary.lines, most_rows), ""], summary.destdir
    for split, sets in (("valid", summary.valid), ("test", summary.test)):
        if most_rows and len(sets) > most_rows:
            lines.append(f"{split}: {sum(x.lines for x in sets):,} lines in {len(sets):,} sets")
        else:
            most = MOST_LISTED if most_rows else None
            lines += [f"{split}: {x.lines:,} lines in {listed(x.languages, most)}" for x in sets]
    if summary.testpref:
        lines.append(f"to evaluate: --testpref {shlex.quote(str(summary.testpref))}")
    lines.append(f"vocabulary: {summary.vocab_size:,} pieces")
    if (folder / DROPPED_FOLDER).exists():
        lines.append(f"dropped lines: {folder / DROPPED_FOLDER}")
    return "\n".join([*lines, f"data folder: {folder}"])


def _table(texts: Mapping[str, LineCounts], most_rows: int | None) -> str:
    """Of many texts, those that lost the largest share, and the sum of all."""
    rows, heading = [_row(name, [counts]) for name, counts in texts.items()], "text"
    if most_rows and len(rows) > most_rows:
        rows.sort(key=lambda row: row[2] / row[1])
        rows[_ROWS_IN_BRIEF:] = [_row(f"all {len(texts):,}", list(texts.values()))]
        heading = "texts that lost most"
    return tabulate(rows, (heading, "read", "kept", "dropped", "why"), intfmt=",")


def _row(name: str, texts: list[LineCounts]) -> tuple[str, int, int, int, str]:
    read, kept = sum(text.read for text in texts), sum(text.kept for text in texts)
    moved = {
        "held out": sum(text.held_out for text in texts),
        "made monolingual": sum(text.made_monolingual for text in texts),
    }
    why = [describe_dropped(sum((Counter(text.dropped) for text in texts), Counter()))]
    why += [f"{count:,} {fate}" for fate, count in moved.items() if count]
    return name, read, kept, read - kept, "; ".join(filter(None, why))
