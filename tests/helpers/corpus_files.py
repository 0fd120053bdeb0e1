"""Generated parallel text, and a writer of it for each format that the readers know."""

import csv
import io
import json
import zipfile
from xml.sax.saxutils import escape

from hypothesis import strategies as st

from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.records import Skipped, parse_columns
from fairseq_mnmt.languages import Direction

ROWS = [
    ("Good morning, Anna.", "Guten Morgen, Anna."),
    ('He said "hello" twice.', "Er sagte zweimal „hallo“."),
    ("The café is closed; come later.", "Das Café ist zu; komm später."),
    ("Fish & chips <cheap>", "Fisch & Pommes <günstig>"),
]

# Characters that other tools take for line ends, delimiters or markup.
_AWKWARD = st.sampled_from(" \t\r\x0b\x0c\x1c\x85\u2028\u2029\u00a0\u200b\ufeff\u0301▁▅\"',;&<>\\")
# Any line: it has no LF, and neither starts with a byte-order mark nor ends like CRLF.
any_line = st.text(
    _AWKWARD | st.characters(codec="utf-8", exclude_characters="\n\0"), max_size=12
).map(lambda text: text.lstrip("\ufeff").rstrip("\r"))


def as_lines(lines):
    return "".join(f"{line}\n" for line in lines)


def _plain(rows):
    return {f".{code}": as_lines(side) for code, side in _sides(rows)}


def _sides(rows):
    return zip(("en", "de"), zip(*rows, strict=True), strict=True)


def _csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([("en", "de"), *rows])
    return {".csv": text.getvalue().replace("\r\n", "\n")}


def _json_lines(rows):
    records = ({"id": 1, "translation": {"en": en, "de": de}} for en, de in rows)
    return {".jsonl": as_lines(json.dumps(record, ensure_ascii=False) for record in records)}


def _tmx(rows):
    units = as_lines(
        f'<tu><tuv xml:lang="EN-US"><seg>{escape(en)}</seg></tuv>'
        f'<tuv xml:lang="de"><seg>{escape(de)}</seg></tuv></tu>'
        for en, de in rows
    )
    return {".tmx": f'<?xml version="1.0" encoding="UTF-8"?>\n<tmx><body>\n{units}</body></tmx>\n'}


def _translation_units(rows, start, end):
    return as_lines(
        f"{start.format(index)}<source>{escape(en)}</source><target>{escape(de)}</target>{end}"
        for index, (en, de) in enumerate(rows)
    )


def _xliff_1(rows):
    units = _translation_units(rows, '<trans-unit id="{}">', "</trans-unit>")
    return {
        ".xlf": '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file source-language="en" target-language="de"><body>\n{units}</body></file></xliff>\n'
    }


def _xliff_2(rows):
    units = _translation_units(rows, '<unit id="{}"><segment>', "</segment></unit>")
    return {".xliff": f'<xliff srcLang="en" trgLang="de"><file id="f">\n{units}</file></xliff>\n'}


def segs(lines, padding=""):
    return as_lines(
        f'<seg id="{number}">{padding}{escape(line)}{padding}</seg>'
        for number, line in enumerate(lines, start=1)
    )


def _wmt_xml(rows):
    en, de = (segs(side) for _, side in _sides(rows))
    sides = f'<src lang="en"><p>{en}</p></src><ref lang="de"><p>{de}</p></ref>'
    return {".xml": f'<dataset><doc id="d">{sides}</doc></dataset>\n'}


def _sgml(rows):
    return {
        f"-ende-{role}.{code}.sgm": f'<{role}set><DOC docid="d">\n{segs(side)}</doc></{role}set>\n'
        for role, (code, side) in zip(("src", "ref"), _sides(rows), strict=True)
    }


def _iwslt_xml(rows):
    start = '<?xml version="1.0"?>\n<mteval>\n<srcset>\n<doc docid="1">\n<title>Q&A</title>\n'
    return {
        f".en-de.{code}.xml": f"{start}{segs(side, ' ')}</doc>\n</srcset>\n</mteval>\n"
        for code, side in _sides(rows)
    }


def _train_tags(rows):
    talk = ['<doc docid="1">', "<url>http://example.org</url>", "<title>A talk</title>"]
    return {
        f".de-en.{code}": as_lines(f" {line}" for line in [*talk, *side, "</doc>"])
        for code, side in _sides(rows)
    }


# Each writer gives the content of each file, by the ending that follows the prefix.
WRITERS = {
    "plain": _plain,
    "tsv": lambda rows: {".de-en.tsv": as_lines(f"{de}\t{en}" for en, de in rows)},
    "csv": _csv,
    "jsonl": _json_lines,
    "tmx": _tmx,
    "xliff-1": _xliff_1,
    "xliff-2": _xliff_2,
    "wmt-xml": _wmt_xml,
    "sgml": _sgml,
    "iwslt-xml": _iwslt_xml,
    "train-tags": _train_tags,
}


def write_files(folder, files):
    """Write text or bytes by file name, exactly as given."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def write_corpus_files(prefix, file_format, rows):
    files = WRITERS[file_format](rows)
    write_files(prefix.parent, {prefix.name + ending: text for ending, text in files.items()})


def read_pairs(folder, files, prefix="t", pair="en-de", columns=None, encoding=None):
    """What `prepare` would read: each record's two sides, or else why it has none."""
    write_files(folder, files)
    pair = Direction.parse(pair)
    found = find_corpora(str(folder / prefix), pair, encoding, pair, parse_columns(columns))
    return [
        row.cause.value if isinstance(row, Skipped) else row
        for corpus in found.for_pair(pair)
        for row in corpus.rows(pair)
    ]


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


def workbook(**sheets):
    import openpyxl

    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(records):
    import pyarrow.parquet

    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), file)
    return file.getvalue()
