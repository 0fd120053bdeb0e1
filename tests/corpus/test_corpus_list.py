import pytest
from corpus_files import write_files

from fairseq_mnmt.corpus.inventory import read_corpus_list
from fairseq_mnmt.errors import MnmtError

FILES = {
    "p.en": "one\n",
    "p.no": "en\n",
    "p.de": "eins\n",
    "english": "two\n",
    "german": "zwei\n",
    "old.csv": "green;grün\n".encode("cp1252"),
}


def read(folder, text):
    write_files(folder, {**FILES, "list.yaml": text})
    return read_corpus_list(folder / "list.yaml")


def test_a_whole_list(tmp_path):
    plan = read(
        tmp_path,
        """
        format_version: 1
        pairs:
          en-de:
            weight: 3
            train:
              - p
              - {de: german, en: english}
              - {path: old.csv, encoding: cp1252}
          no-en: {train: p, weight: 1, one_way: true}
        monolingual:
          no: p.no
          de-CH: [german]
        valid: p
        test: [{en: english, de: german}]
        """,
    )
    rows = [row for corpus in plan.pairs[0].corpora for row in corpus.rows(["en", "de"])]
    assert rows == [("one", "eins"), ("two", "zwei"), ("green", "grün")]
    assert plan.weights == {("en", "de"): 1.5, ("de", "en"): 1.5, ("no", "en"): 1}
    assert plan.directions == list(plan.weights)
    assert [corpus.languages for corpus in plan.monolingual] == [("no",), ("de",)]
    assert [corpus.languages for corpus in plan.valid] == [("de", "en", "no")]
    assert [corpus.languages for corpus in plan.test] == [("en", "de")]


@pytest.mark.parametrize("columns", ["{de: 1, en: 3}", "[3, 1]", "'en=3,de=1'"])
def test_an_entry_names_its_columns(tmp_path, columns):
    write_files(tmp_path, {"wide.tsv": "eins\tun\tone\n"})
    (entry,) = read(tmp_path, f"pairs:\n en-de: [{{path: wide.tsv, columns: {columns}}}]").pairs
    assert list(entry.corpora[0].rows(["en", "de"])) == [("one", "eins")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("pairs: [", "line 1: malformed YAML"),
        ("- p", "expected 'key: value'"),
        ("valid: p", "'pairs' is missing"),
        ("pairs: {}", "at least one language pair"),
        ("pair: {en-de: p}", "unknown key 'pair'. Did you mean 'pairs'"),
        ("pairs:\n en-de:\n  train: p\n  wieght: 1", "line 4: .* Did you mean 'weight'"),
        ("pairs:\n en-de: p\n en-de: p", "line 3: 'en-de' is given twice"),
        ("pairs:\n en-de: p\n de-en: p", "de-en is given twice"),
        ("pairs:\n en-de:\n  - p\n  - q", "line 4: No files for en-de"),
        ("pairs:\n en-de: [{en: english, de: gone}]", "gone does not exist"),
        ("pairs:\n en-de: [{en: english}]", "a file for each language"),
        ("pairs:\n en-de: [{path: p, encoding: x}]", "'x' is not an encoding"),
        ("pairs:\n en-de: {train: p, weight: -1}", "not a number of 0 or more"),
        ("pairs:\n en-de: {train: p, weight: 0}", "above 0"),
        ("pairs:\n en-de: {train: p, one_way: maybe}", "neither true nor false"),
        ("pairs:\n en-de: {train: p, weight: 1}\n en-no: p", "for every pair, or for none"),
        ("pairs:\n en-de: ~no-such-user/train", "line 2: .* names no user's home"),
        pytest.param("pairs: " + "[" * 5000, "nested more than 20 deep", id="nesting"),
        ("pairs:\n en-de: [{path: p, columns: {fr: 1, de: 2}}]", "'fr' is not one of de, en"),
        ("pairs:\n en-de: [{path: p, columns: [1, 1]}]", "one column of its own"),
        ("format_version: 2\nfuture: 1", "Upgrade"),
    ],
)
def test_bad_lists_are_refused(tmp_path, text, message):
    with pytest.raises(MnmtError, match=message) as error:
        read(tmp_path, text)
    assert "list.yaml" in str(error.value)
