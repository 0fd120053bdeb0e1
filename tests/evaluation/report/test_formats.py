import csv
import io
import shutil
import subprocess

import pytest
from fake_systems import FakeModel, run, seeds
from lxml import html
from markdown_it import MarkdownIt

from fairseq_mnmt.evaluation.report import formats
from fairseq_mnmt.evaluation.report.formats import Number, Table
from fairseq_mnmt.evaluation.report.tables import all_tables

TEXTS = ["a|b", "<b>x</b> &amp;", "*a* _b_ `c` ~~d~~", "[a](b) ![c](d)", "a\\|b\\", '"a",b', "猫"]
MARKED = Table(
    "Title",
    ["name", "score"],
    [["x_1", Number(1234.56, supervised=True)], ["y", Number(-2, 2, struck=True)], ["z", None]],
)


def column(texts):
    return Table("Title", ["text", "n"], [[text, Number(1)] for text in texts])


def test_markdown_renders_text_as_it_was():
    renderer = MarkdownIt().enable(["table", "strikethrough"])
    page = html.fromstring(renderer.render(formats.markdown(column([*TEXTS, "a\nb"]))))
    assert [cell.text for cell in page.xpath("//td[1]")] == [*TEXTS, "a b"]
    assert not page.xpath("//td/*")
    marked = html.fromstring(renderer.render(formats.markdown(MARKED)))
    assert marked.xpath("//td[2]/text() | //s/text()") == ["1,234.6*", "-2.00"]


def test_csv_has_bare_numbers_and_no_formulas():
    def read(table, index):
        return [row[index] for row in csv.reader(io.StringIO(formats.comma_separated(table)))][1:]

    assert read(column(TEXTS), 0) == TEXTS
    formulas = ["=1+1", "--flag", "@a", " +1"]
    assert read(column(formulas), 0) == [f"'{text}" for text in formulas]
    assert read(MARKED, 1) == ["1234.6", "-2.00", ""]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("50% & $5 #1", r"50\% \& \$5 \#1"),
        (r"\input{x}", r"\textbackslash{}input\{x\}"),
        ("[a] --b", "{[}a{]} -{}-b"),
        ("a^b~", r"a\textasciicircum{}b\textasciitilde{}"),
    ],
)
def test_latex_escapes_text(text, expected):
    assert f"\n{expected} & 1.0 \\\\\n" in formats.latex(column([text]))


def test_latex_marks_numbers():
    text = formats.latex(MARKED)
    assert all(part in text for part in (r"{tabular}{lr}", "1,234.6$^*$", r"\sout{-2.00}"))


def test_a_deviation_and_a_lead_are_in_every_format():
    rows = [["a", Number(30.04, deviation=0.26, best=True)], ["b", Number(9, best=False)]]
    table = Table("BLEU", ["system", "x"], rows)
    assert "**30.0 (SD 0.3)**" in formats.markdown(table)
    assert r"\textbf{30.0 (SD 0.3)}" in formats.latex(table)
    assert formats.comma_separated(table) == "system,x,x SD,x best\na,30.0,0.3,yes\nb,9.0,,no\n"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_every_table_compiles(tmp_path):
    copier = FakeModel(r"50%_&#$^~\x{[é", copies="de-fr")
    results, _ = run(tmp_path, copier, runs={"a": seeds("a", 0, 0.01)}, metrics=["bleu", "ter"])
    body = "\n".join(map(formats.latex, all_tables(results).values()))
    assert all(command in body for command in (r"\textbf", r"\sout", r"\downarrow"))
    packages = r"\usepackage{booktabs}\usepackage[normalem]{ulem}"
    text = rf"\documentclass{{article}}{packages}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(text, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]


def test_plain_text_is_aligned_and_drives_no_terminal():
    assert formats.plain(column(["猫", "\x1b[31m"])).splitlines()[1:] == [
        "text     n",
        "-----  ---",
        "猫     1.0",
        " [31m  1.0",
    ]
