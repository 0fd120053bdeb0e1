"""A line that is too long to translate whole, in parts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from fairseq_mnmt.data.vocabulary import Segmenter
from fairseq_mnmt.decoding.text.sentences import sentence_ends, spaces_sentences

MAX_PIECES = 256
# A longer line is never encoded whole: NFC takes time by the square of a run of combining marks.
MAX_CHARACTERS = 32 * MAX_PIECES


def split(line: str, language: str, segmenter: Segmenter) -> list[list[int]]:
    """The ids of each sentence. One that is still too long is halved, at a space if it has any."""
    bounds = pairwise([0, *sentence_ends(line, language), len(line)])
    return [ids for start, end in bounds for ids in _halves(line[start:end], segmenter)]


def _halves(text: str, segmenter: Segmenter) -> Iterator[list[int]]:
    if not (text := text.strip()):
        return
    (ids,) = segmenter.encode([text])
    if len(ids) <= MAX_PIECES:
        yield ids
        return
    middle = len(text) // 2
    space = text.find(" ", middle, middle + middle // 2)
    cut = middle if space < 0 else space
    yield from _halves(text[:cut], segmenter)
    yield from _halves(text[cut:], segmenter)


def join(texts: Sequence[str], language: str) -> str:
    if len(texts) == 1:
        return texts[0]
    return (" " if spaces_sentences(language) else "").join(texts)
