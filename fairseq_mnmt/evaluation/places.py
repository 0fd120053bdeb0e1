"""Say where in a test set a line came from. A decoder knows only its number in a batch."""

import logging
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from fairseq_mnmt.evaluation.plan import Case

Place = Callable[[int], str]  # Words for the line at an index.

_DECODING_LOGGER = "fairseq_mnmt.decoding.route"
_LINE = re.compile(r"\bline (\d+)")


def place_among(cases: Sequence[Case], index: int, language: str) -> str:
    """For the cases' lines, one case after the other, as they stand in `language`."""
    for case in cases:
        if index < case.size:
            break
        index -= case.size
    source = case.route[0]
    side = source if language == source else f"{source} translated into {language}"
    return f"line {index + 1} of the test set {case.test_set.name} ({side})"


@contextmanager
def naming_places(place: Place) -> Iterator[None]:
    """Reword the warnings that decoding gives in this thread."""
    thread = threading.get_ident()

    def reword(record: logging.LogRecord) -> bool:
        if threading.get_ident() == thread:
            message = _LINE.sub(lambda found: place(int(found[1]) - 1), record.getMessage(), 1)
            record.msg, record.args = message, ()
        return True

    logger = logging.getLogger(_DECODING_LOGGER)
    logger.addFilter(reword)
    try:
        yield
    finally:
        logger.removeFilter(reword)
