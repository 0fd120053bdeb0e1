"""Blank lines and tabs in references, either of which could change a score in silence."""

from collections.abc import Iterator, Sequence

from fairseq_mnmt.errors import MnmtError


def check_blanks(name: str, references: Sequence[Sequence[str]]) -> Iterator[str]:
    """Refuse references that have no text, and give a note on lines that have no reference."""
    rows = enumerate(zip(*references, strict=True), start=1)
    blank = [number for number, row in rows if not any(map(str.strip, row))]
    if len(blank) == len(references[0]):
        raise MnmtError(f"{name}: every line is blank, so there is nothing to score against.")
    if blank:
        yield (
            f"{name}: {len(blank):,} of {len(references[0]):,} lines have no reference, the first "
            f"being line {blank[0]:,}. As in sacrebleu, they are scored against an empty one."
        )


def check_tabs(name: str, references: Sequence[str], twins: Sequence[str]) -> Iterator[str]:
    """Refuse a text with tabs in most lines, and give a note on one with a few.

    The fields could be references, or an id, a source and a reference, so they are not guessed at.
    Tabs that a line's twin has too, in the source or the output, belong to the text.
    """
    rows = enumerate(zip(references, twins, strict=True), start=1)
    tabbed = {n: line for n, (line, twin) in rows if line.count("\t") > twin.count("\t")}
    parted = [number for number, line in tabbed.items() if "\t" in line.strip()]
    if not parted:
        return
    found = (
        f"{name}: {len(parted):,} of {len(references):,} lines have a tab inside, the first being "
        f"line {parted[0]:,}."
    )
    if 2 * sum(map(_has_text, tabbed.values())) > sum(map(_has_text, references)):
        raise MnmtError(
            f"{found} If tabs separate references, give each a file of its own, as `cut -f1` and "
            "`cut -f2` do. If they are part of the text, change them to spaces."
        )
    yield f"{found} Each line is scored as one reference."


def _has_text(line: str) -> bool:
    return bool(line.strip())
