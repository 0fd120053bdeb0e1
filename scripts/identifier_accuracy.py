"""How often a data folder's language identifier is right.

python scripts/identifier_accuracy.py DATA de=test.de fr=test.fr none=finnish.txt
"""

import sys
from pathlib import Path

from tabulate import tabulate

from fairseq_mnmt.corpus.text import read_lines
from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.data.store import Store


def main(data: str, *files: str) -> None:
    store, rows = Store(data), []
    identifier = Identifier([], store.identifier)
    for language, _, path in (each.partition("=") for each in files):
        lines = list(filter(str.strip, read_lines(Path(path))))
        found = [code or "none" for code in identifier.classify(lines)]
        shares = [100 * found.count(code) / len(lines) for code in (language, "none")]
        rows.append((Path(path).name, len(lines), *shares))
    print(tabulate(rows, ("file", "lines", "% right", "% none of these"), floatfmt=".1f"))
    print(f"{len(store.identifier or b''):,} bytes, for {len(identifier.languages)} languages")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
