"""What would cost more than its size is refused at once."""

import io
import json

import openpyxl
import pytest
from corpus_files import read_pairs

from fairseq_mnmt.errors import MnmtError

LONG = "x" * 1001
UNIT = "<trans-unit><source>a</source><target>b</target></trans-unit>"
SGML = f'<refset><doc docid="{LONG}"><seg>a</seg></doc></refset>'
VARIANTS = [f'<tuv lang="q{n}"><seg>a</seg></tuv>' for n in range(2001)]
CASES = {
    "xliff id": ({"t.xlf": f'<xliff><file original="{LONG}">{UNIT}</file></xliff>'}, "an id of"),
    "wmt id": ({"t.xml": f'<dataset><doc id="{LONG}"/></dataset>'}, "an id of over 1,000"),
    "sgml id": ({"t.en.sgm": SGML, "t.de.sgm": SGML}, "an id of over 1,000"),
    "json key": ({"t.jsonl": json.dumps({LONG: {"en": "a"}})}, "line 1: a key has over 1,000"),
    "columns": ({"t.tsv": "en\tde" + "\tnote" * 2000 + "\na\tb\n"}, "over 2,000 columns"),
    "languages": ({"t.tmx": f"<tmx><tu>{'</tu><tu>'.join(VARIANTS)}</tu></tmx>"}, "over 2,000"),
    "entry": ({"t.po": 'msgid ""\n' + '"a"\n' * 10_001 + 'msgstr "b"\n'}, "over 10,000 lines"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_file_past_a_limit_is_refused(tmp_path, case):
    files, message = CASES[case]
    with pytest.raises(MnmtError, match=message):
        read_pairs(tmp_path, files)


def with_stray_cell(place):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["en", "de"])
    book.active.append(["Yes", "Ja"])
    book.active[place] = "x"
    book.save(file)
    return {"t.xlsx": file.getvalue()}


def test_a_stray_cell_cannot_exhaust_memory(tmp_path):
    assert read_pairs(tmp_path, with_stray_cell("ZZ2")) == [("Yes", "Ja")]
    for place in ("ZZ100000", "XFD1048576"):
        with pytest.raises(MnmtError, match=r"t\.xlsx would take over 20\d MB.*stray cell"):
            read_pairs(tmp_path, with_stray_cell(place))
