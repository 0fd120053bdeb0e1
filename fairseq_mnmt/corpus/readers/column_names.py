"""`--columns`: the user's own word on which column of a table holds which language."""

from collections.abc import Collection, Iterable
from pathlib import Path

from fairseq_mnmt.corpus.formats import format_of
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.flags import warn_ignored
from fairseq_mnmt.languages import Direction, is_among, parse_code

# Each language, with its column's name or number. The language is "" where the pair gives it.
ColumnNames = tuple[tuple[str, str], ...]

COLUMNS_HELP = "where tables hold each language, by name or number: en=English,de=4"


def parse_columns(text: str | list[str] | None) -> ColumnNames:
    """Read `en=English,de=4` or `3,4`, or a list of what is between the commas."""
    if text is None:
        return ()
    parts = text.split(",") if isinstance(text, str) else text
    items = [part.split("=", 1) if "=" in part else ["", part] for part in parts]
    return check_columns((language, name) for language, name in items)


def check_columns(items: Iterable[tuple[str, str]]) -> ColumnNames:
    columns = tuple((language and parse_code(language), name.strip()) for language, name in items)
    languages, names = {language for language, _ in columns}, {name for _, name in columns}
    is_bare = languages == {""} and len(columns) <= 2
    is_labelled = "" not in languages and len(languages) == len(columns) > 0
    if "" in names or len(names) < len(columns) or not (is_bare or is_labelled):
        raise MnmtError("--columns: give each language one column of its own, as in en=3,de=4.")
    return columns


def check_languages(columns: ColumnNames, languages: Collection[str]) -> None:
    for language, _ in columns:
        if language and not is_among(language, languages):
            raise MnmtError(f"--columns: '{language}' is not one of {', '.join(languages)}.")


def warn_if_no_table(columns: ColumnNames, paths: Iterable[Path]) -> None:
    if columns and all(format_of(path).has_one_language for path in paths):
        warn_ignored(["columns"], "no file is a table")


def in_order(columns: ColumnNames, order: Direction | None) -> ColumnNames:
    """Give `3,4` the two languages of a pair, if there is one."""
    if order and [language for language, _ in columns] == ["", ""]:
        return tuple(zip(order, (name for _, name in columns), strict=True))
    return columns
