import gzip

import pytest
from corpus_files import ROWS, WRITERS, segs, write_corpus_files, write_files

from fairseq_mnmt.corpus.testsets import find_test_sets, read_for_scoring, read_segments
from fairseq_mnmt.errors import MnmtError


def found(folder, names, languages):
    """Each file holds its own name, so the result shows which file served which language."""
    write_files(folder, {name: name for name in names})
    sets = find_test_sets(str(folder / "t"), languages)
    return [{code: lines[0] for code, lines in test_set.segments.items()} for test_set in sets]


@pytest.mark.parametrize(
    "files",
    [
        {"en": "t.en", "de": "t.de"},
        {"en": "t.de-en.en", "de": "t.de-en.de"},
        {"en": "t.EN", "de": "t.ger.txt"},
        {"en": "t.en-US", "de": "t.de_DE"},
        {"eng": "t.en-de.en", "deu": "t.en-de.de"},
        {"en": "t.eng_Latn-deu_Latn.eng_Latn", "de": "t.eng_Latn-deu_Latn.deu_Latn"},
        {"en": "t.en-pt-BR.en", "pt-BR": "t.en-pt-BR.pt-BR"},
        {"en": "t.en:pt-BR.en", "pt-BR": "t.en:pt-BR.pt-BR"},
        {"pt": "t.pt", "pt-BR": "t.pt_br"},
        {"fr": "t.fr-CA", "ca": "t.ca"},
        {"en": "t-src.eng.txt", "zh": "t-ref.zho-CN.txt"},
        {"en": "t.en-de.src.en", "de": "t.en-de.ref.A.de"},
    ],
)
def test_names_that_a_prefix_finds(tmp_path, files):
    others = [
        "t2.en",
        "t.clean.en",
        "t.en.bak",
        "t.en-fi.en",
        "t.en-fi.tsv",
        "t.en-fi.txt",
        "t.log",
        "t.en-de.log",
    ]
    assert found(tmp_path, [*files.values(), *others], list(files)) == [files]


def test_each_pair_is_a_set_and_then_the_aligned_files(tmp_path):
    names = ["t.fr", "t.en", "t.de", "t.en-de.de", "t.en-de.en", "t.de-en.de", "t.de-en.en"]
    assert found(tmp_path, names, ["de", "en", "fr", "cs"]) == [
        {"de": "t.de-en.de", "en": "t.de-en.en"},
        {"en": "t.en-de.en", "de": "t.en-de.de"},
        {"de": "t.de", "en": "t.en", "fr": "t.fr"},
    ]


def test_an_unpacked_archive_counts_once(tmp_path):
    write_files(tmp_path, {"t.en.gz": gzip.compress(b"packed")})
    assert found(tmp_path, ["t.en", "t.de"], ["en", "de"]) == [{"en": "t.en", "de": "t.de"}]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "No file starts with that prefix"),
        (["t.en", "t.fr"], r"Found t\.en, t\.fr"),
        (["t.en-pt.en"], "has no 'pt' file beside it"),
        (["t.en", "t.pt-BR", "t.pt-PT"], "each could be 'pt'"),
        (["t.en", "t.en.txt", "t.pt"], "could be 'en'"),
    ],
)
def test_missing_or_ambiguous_files_are_refused(tmp_path, names, message):
    with pytest.raises(MnmtError, match=message):
        found(tmp_path, names, ["en", "pt"])


def test_a_test_set_is_never_filtered_or_normalised(tmp_path):
    write_files(tmp_path, {"t.en": "b\n\nb\n cafe\u0301 \nz\n\n\n", "t.de": "2\n1\n2\n3\n\n"})
    (test_set,) = find_test_sets(str(tmp_path / "t"), ["en", "de"])
    assert test_set.segments == {
        "en": ["b", "", "b", " cafe\u0301 ", "z"],
        "de": ["2", "1", "2", "3", ""],
    }


@pytest.mark.parametrize("file_format", WRITERS)
def test_each_format_gives_references(tmp_path, file_format):
    write_corpus_files(tmp_path / "t", file_format, ROWS)
    german_file = tmp_path / f"t{list(WRITERS[file_format](ROWS))[-1]}"
    assert read_segments(german_file, "deu", "reference") == [de for _, de in ROWS]


def wmt_xml(tag, documents):
    docs = "".join(
        f'<doc id="{key}"><src lang="en">{segs(["source"])}</src>'
        + (f'<{tag} lang="de">{segs([text])}</{tag}>' if text else "")
        + "</doc>"
        for key, text in documents.items()
    )
    return f"<dataset>{docs}</dataset>"


def test_output_is_aligned_with_references_by_id(tmp_path):
    hypothesis, reference = tmp_path / "hyp.xml", tmp_path / "ref.xml"
    reference.write_text(wmt_xml("ref", {"a": "A", "b": None, "c": "C"}))
    hypothesis.write_text(wmt_xml("hyp", {"c": "c", "b": "b", "a": "a"}))
    assert read_for_scoring(hypothesis, [reference], "de") == (["a", "c"], [["A", "C"]])

    hypothesis.write_text(wmt_xml("hyp", {"a": "a", "b": "b"}))
    with pytest.raises(MnmtError, match="the first being c/1"):
        read_for_scoring(hypothesis, [reference], "de")
    with pytest.raises(MnmtError, match="no <hyp> segments"):
        read_for_scoring(reference, [hypothesis], "de")


def test_plain_output_must_have_the_length_of_its_references(tmp_path):
    write_files(tmp_path, {"hyp": "a\n\n\n", "short": "a\n", "ref": "A\nB\n"})
    assert read_for_scoring(tmp_path / "hyp", [tmp_path / "ref"], "de") == (["a", ""], [["A", "B"]])
    with pytest.raises(MnmtError, match=r"short has 1, .*ref has 2"):
        read_for_scoring(tmp_path / "short", [tmp_path / "ref"], "de")
