"""Files as their publishers ship them."""

import pytest

from fairseq_mnmt.corpus.discovery import find_corpora
from fairseq_mnmt.corpus.testsets import read_for_scoring, read_segments, read_test_sets
from fairseq_mnmt.evaluation.suites import read_columns
from fairseq_mnmt.languages import Direction


@pytest.mark.parametrize(
    ("prefix", "pair", "count", "start"),
    [
        ("formats/sgm/newstest2019", "en-de", 75, "Walisische Ageordnete"),
        ("formats/wmt_xml/sample-src-ref", "en-ha", 1000, "Jeetandra"),
        ("formats/tmx/all", "en-zh", 3071, "这些症状"),
        ("formats/xliff/focus-ios.de", "en-de", 258, "Surf-Sitzung"),
        ("formats/xliff/focus-ios.gu-IN.xliff", "en-gu", 69, "આ તમને"),
        ("formats/ted_multi/all_talks_dev", "en-de", 4, "Als ich 11"),
        ("formats/iwslt/train.tags", "en-de", 9, "Vielen Dank, Chris."),
        ("formats/iwslt/train.tags", "en-it", 9, "Grazie mille"),
        ("formats/iwslt/IWSLT17.TED.dev2010", "en-de", 888, "Letztes Jahr"),
        ("formats/wmt_tsv/wikititles-v1", "en-gu", 11_670, "મુખપૃષ્ઠ"),
        ("formats/tatoeba_tsv/lit.txt", "en-lt", 2052, "Tęsk."),
        ("ntrex/newstest2019", "en-zh", 1997, "威尔士"),
    ],
)
def test_counts_for_training_and_for_testing(corpora, prefix, pair, count, start):
    pair = Direction.parse(pair)
    (corpus,) = find_corpora(str(corpora / prefix), pair, order=pair).for_pair(pair)
    rows = [r for r in corpus.rows(pair) if isinstance(r, tuple) and None not in r]
    assert len(rows) == count
    assert rows[0][1].startswith(start)
    (test_set,) = read_test_sets([corpus])
    assert test_set.segments[pair.target] == [target for _, target in rows]


@pytest.mark.parametrize("part", ["train", "dev", "test"])
def test_the_ted_table(corpora, part):
    path = corpora / f"formats/ted_multi/all_talks_{part}.tsv"
    rows = list(read_columns(path, ["en", "fr", "ru", "tr", "de", "cs", "lt", "fi"]))
    assert len(rows) == 4
    assert all(row[0] and "" in row and "NULL" not in "".join(row) for row in rows)


@pytest.mark.parametrize(
    ("hypothesis", "reference", "count"),
    [
        ("wmt_xml/sample-hyp.xml", "wmt_xml/sample-src-ref.xml", 1000),
        (
            "sgm/newstest2019.msft-WMT19-document-level.6808.en-de.sgm",
            "sgm/newstest2019-ende-ref.de.sgm",
            75,
        ),
    ],
)
def test_system_output_matches_its_references(corpora, hypothesis, reference, count):
    hypothesis, reference = corpora / "formats" / hypothesis, corpora / "formats" / reference
    outputs, (references,) = read_for_scoring(hypothesis, [reference], None)
    assert len(outputs) == len(references) == count
    assert outputs == read_segments(hypothesis, None, "hypothesis")
    assert references == read_segments(reference, None, "reference")
