"""`mnmt translate` and `Translator.translate_files`: which format, and where the output goes."""

import gzip
from pathlib import Path

import pytest
from documents_for_tests import docx, part_of, run

from fairseq_mnmt import MnmtError
from fairseq_mnmt.decoding.options import TranslateOptions

DE_EN = ("-s", "de", "-t", "en")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch, fluent):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fairseq_mnmt.cli.translate.open_model", lambda options: fluent)


@pytest.fixture
def pair(fluent, test_set):
    german = test_set["de"][0]
    return german, fluent.translate([german], source="de", target="en")[0]


def files_here():
    return sorted(str(path) for path in Path().rglob("*") if path.is_file())


def test_the_format_follows_from_the_name_or_the_flag(mnmt, pair):
    german, english = (f"<pre>a\n</pre><p>{each}</p>" for each in pair)
    wrapped = german.replace(" ", "\n", 1).encode()
    Path("PAGE.HTML").write_bytes(wrapped)
    Path("page.html.gz").write_bytes(gzip.compress(wrapped))
    for given in (["PAGE.HTML"], ["page.html.gz"], ["--format", "html"]):
        assert mnmt("translate", "m", *DE_EN, *given, stdin=wrapped)[:2] == (0, english)
    for given in (["PAGE.HTML", "--format", "text"], []):
        assert mnmt("translate", "m", *DE_EN, *given, stdin=wrapped)[1].count("\n") == 3


def test_a_model_carries_inline_marks(mnmt, pair):
    first, second, *rest = pair[0].split()
    Path("a.md").write_text(f"{first} [{second}](u) `code` {' '.join(rest)}\n")
    _, out, _ = mnmt("translate", "m", *DE_EN, "a.md")
    assert [out.count(each) for each in ("[", "](u)", "`code`")] == [1, 1, 1]
    assert pair[1].split()[-1] in out


def test_several_files_and_targets_keep_their_names_in_a_folder(fluent, pair):
    Path("site/more").mkdir(parents=True)
    Path("site/a.txt").write_text(f"{pair[0]}\n")
    Path("site/more/a.docx").write_bytes(docx(f"<w:p>{run(pair[0])}</w:p>"))
    files = ["site/a.txt", "site/more/a.docx"]
    written = fluent.translate_files(files, "out", source="de", target=["en", "ru"])
    names = [f"out/{code}/{name}" for code in ("en", "ru") for name in ("a.txt", "more/a.docx")]
    assert list(map(str, written)) == names and files_here() == names + files
    assert written[0].read_text() == f"{pair[1]}\n"
    assert run(pair[1]) in part_of(written[1].read_bytes())
    for output, name in [("one", "one"), ("new/", "new/a.txt"), ("out", "out/a.txt")]:
        assert fluent.translate_files(files[0], output, source="de", target="en") == [Path(name)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.xml", "give --format text"),
        ("a.md -o a.md", "overwrite a.md"),
        ("a.md -o link.md", "overwrite link.md"),
        ("a.md -o .", "overwrite a.md"),
        ("a.md -o terms.tsv --glossary terms.tsv", "overwrite terms.tsv"),
        ("a.md a.md -o out", "both become out/a.md"),
        ("a.md bad.json -o out", "bad.json, line 2: malformed JSON"),
        ("a.md gone.md -o out", "gone.md: No such file"),
        ("a.md bad.json -o a.xml", "a.xml is a file"),
        ("a.md bad.json", "give --output"),
        ("a.md -t en,ru", "Several targets"),
        ("a.md -t en,xx -o out", "Unknown language 'xx'"),
        ("-o out/", "name files"),
        ("a.md --nbest 2", "--nbest is for plain lines"),
        ("a.md --raw", "--raw is for plain lines"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(mnmt, arguments, message):
    texts = {"a.md": "Hund", "a.xml": "<a/>", "bad.json": "{\n", "terms.tsv": "de\ten\nHund\tdog\n"}
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("link.md").symlink_to("a.md")
    status, out, error = mnmt("translate", "m", *DE_EN, *arguments.split())
    assert (status, out) == (1, "") and message in error
    assert {x: Path(x).read_text() for x in files_here()} == texts | {"link.md": "Hund"}


@pytest.mark.parametrize("name", ["a.txt", "a.md"])
def test_a_run_that_fails_leaves_the_old_output(fluent, monkeypatch, name):
    def pipeline(lines, numbers):
        if "Kind" in lines:
            raise MnmtError("It failed.")
        return working(lines, numbers)

    working = fluent.pipeline(TranslateOptions(source="de", target="en"))
    monkeypatch.setattr(fluent, "pipeline", lambda *_, **__: pipeline)
    monkeypatch.setattr("fairseq_mnmt.decoding.documents.lines.CHUNK_LINES", 1)
    Path(name).write_text("Hund\n\nKind\n")
    Path("old").write_text("as it was")
    with pytest.raises(MnmtError, match="It failed"):
        fluent.translate_files(name, "old", source="de", target="en")
    assert files_here() == [name, "old"] and Path("old").read_text() == "as it was"


def test_progress_is_logged_and_a_warning_quotes_its_text(fluent, monkeypatch, caplog):
    monkeypatch.setattr("fairseq_mnmt.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    Path("a.md").write_text("Hund\n\nგამარჯობა\n")
    with caplog.at_level("INFO", "fairseq_mnmt"):
        fluent.translate_files("a.md", "b.md", source="de", target="en")
    assert '"გამარჯობა" of a.md has a sentence' in caplog.text
    assert "a.md: 2 of 2 texts" in caplog.messages
