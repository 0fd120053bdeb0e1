"""Text to lines.

Only LF or CRLF ends a line, so U+2028, U+0085, a form feed or a lone CR can never shift one file
against another. CR ends lines only in a file whose first megabyte has no LF.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fairseq_mnmt.corpus.text import BOM, read_text

_LOOK_FOR_LF = 2**20  # characters


def read_lines(
    source: Path | BinaryIO, encoding: str | None = None, limit: int | None = None
) -> Iterator[str]:
    """Lines without their ends and byte-order marks. A pipe's come as soon as they have arrived.

    A line of more than `limit` characters is never held whole: it is cut, but stays too long.
    """
    return split_lines(read_text(source, encoding), limit)


def split_lines(pieces: Iterator[str], limit: int | None) -> Iterator[str]:
    return chain.from_iterable(_split(pieces, limit))


def one_line(segment: str) -> str:
    """A segment from XML, CSV or JSON, with a space for each newline in it."""
    return segment.replace("\r\n", " ").replace("\n", " ")


def _split(pieces: Iterator[str], limit: int | None) -> Iterator[list[str]]:
    head = _read_head(pieces)
    pieces = chain([head], pieces)
    if "\r" in head and "\n" not in head[:_LOOK_FOR_LF]:
        pieces = _cr_to_lf(pieces)
    held: list[str] = []  # A line so far. It is joined once, however many pieces it spans.
    size = 0
    for piece in pieces:
        if "\n" in piece:
            text = "".join([*held, piece])
            *lines, last = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
            # `cat` leaves marks in the middle of a file.
            yield [line.lstrip(BOM) for line in lines] if BOM in text else lines
            held, size = [last], len(last)
        elif limit is None or size <= limit + len(BOM + "\r"):
            held.append(piece)
            size += len(piece)
    if last := "".join(held).lstrip(BOM):
        yield [last.removesuffix("\r")]


def _read_head(pieces: Iterator[str]) -> str:
    """Enough text to tell what ends a line."""
    head = ""
    for piece in pieces:
        head += piece
        if "\n" in piece or len(head) >= _LOOK_FOR_LF:
            break
    return head


def _cr_to_lf(pieces: Iterator[str]) -> Iterator[str]:
    after_cr = False
    for piece in filter(None, pieces):
        text = piece.removeprefix("\n") if after_cr else piece
        after_cr = piece.endswith("\r")
        yield text.replace("\r\n", "\n").replace("\r", "\n")
