"""Text with no markup."""

import re
from collections.abc import Iterator

from fairseq_mnmt.decoding.documents.pieces import Job, lines_of

_BULLET = re.compile(r"\s*(?:[-*+•]|\d{1,3}[.)])\s")


def rewrite_lines(text: str, job: Job) -> str:
    parts = re.split(r"(\r?\n)", text)
    return "".join(job.translate(part) if part.strip() else part for part in parts)


def rewrite_wrapped(text: str, job: Job) -> str:
    """Each paragraph or item of a list becomes one line."""
    return rewrite_lines("".join(_joined(lines_of(text))), job)


def _joined(lines: list[str]) -> Iterator[str]:
    is_open = False
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        line = line.lstrip() if is_open else line
        has_words = all(any(map(str.isalnum, each)) for each in (line, following))
        is_open = has_words and not _BULLET.match(following)
        yield f"{line.rstrip()} " if is_open else line
