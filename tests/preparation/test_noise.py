"""`prepare` drops copies, swapped pairs and unrelated ones, and keeps what it cannot judge."""

import json
import random
import runpy
from pathlib import Path

import pytest
from corpus_files import as_lines

from fairseq_mnmt import prepare
from fairseq_mnmt.corpus.generated import say, shuffled_meanings
from fairseq_mnmt.data import blocks, noise

SCRIPT = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts/planted_noise.py"))


def generated(count, seed=1, letters=("abcdefghijklm", "nopqrstuvwxyz"), space=" "):
    """Lines of made-up words, each with one translation, drawn by Zipf's law."""
    chance = random.Random(1)
    words = [["".join(chance.choices(x, k=4)) for _ in range(300)] for x in letters]
    chance.seed(seed)
    weights = [1 / rank for rank in range(3, 303)]
    lines = [chance.choices(range(300), weights, k=chance.randint(6, 12)) for _ in range(count)]
    return [
        (" ".join(words[0][i] for i in line), space.join(words[1][i] for i in line))
        for line in lines
    ]


@pytest.fixture
def dropped(tmp_path):
    """`dropped(*corpora)` gives the reason for each line that goes, by its corpus and its index."""

    def run(*corpora, name="data", **flags):
        for number, rows in enumerate(corpora):
            (tmp_path / f"{number}.tsv").write_text(as_lines(["xa\txb", *map("\t".join, rows)]))
        files = [f"{number}.tsv" for number in range(len(corpora))]
        (tmp_path / "list.yaml").write_text(json.dumps({"pairs": {"xa-xb": {"train": files}}}))
        folder = tmp_path / name
        summary = prepare(
            corpus_list=tmp_path / "list.yaml", vocab_size=300, destdir=folder, **flags
        )
        lines = [x for path in folder.glob("dropped/*") for x in path.read_text().splitlines()]
        found = {}
        for record in map(json.loads, lines):
            place = int(Path(record["corpus"]).stem), record["segment"] - 1
            assert tuple(record["translation"].values()) == corpora[place[0]][place[1]]
            found[place] = record["reason"]
        counts = summary.lines["xa-xb"]
        assert counts.read - counts.kept == sum(counts.dropped.values()) == len(found)
        return found

    return run


@pytest.mark.parametrize(
    "spelling",
    [{}, {"letters": ("abcdefghijklm", [*map(chr, range(0x4E00, 0x5200))]), "space": ""}],
)
def test_planted_pairs_are_listed_with_their_corpus_and_number(dropped, spelling):
    rows = generated(1000, **spelling)
    planted = SCRIPT["plant"](rows, 0.02, seed=1)
    first = [rows[0], rows[0], ("", "x"), *rows[1:500]]
    expected = {(0, x + 2) if x < 500 else (1, x - 500): kind for x, kind in planted.items()}
    found = dropped(first, rows[500:])
    assert (found.pop((0, 1)), found.pop((0, 2))) == ("duplicate", "empty")
    assert found.items() <= expected.items()
    assert len(found) >= 0.9 * len(expected)


def test_the_step_can_be_skipped(dropped):
    SCRIPT["plant"](rows := generated(300), 0.02, seed=1)
    assert dropped(rows, skip_cleaning="noise") == {}
    assert dropped(rows, name="cleaned")


def test_workers_change_nothing(dropped, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "_BLOCK_CHARACTERS", 10_000)
    monkeypatch.setattr(noise, "_BYTES_AT_ONCE", 50_000)
    monkeypatch.setattr(noise, "MOST_CELLS", 40_000)
    planted = SCRIPT["plant"](rows := generated(1500), 0.02, seed=1)
    one, two = (dropped(rows, name=str(count), workers=count) for count in (1, 2))
    assert one == two and len(one) > 0.8 * len(planted)
    assert (tmp_path / "1/ids.bin").read_bytes() == (tmp_path / "2/ids.bin").read_bytes()


def test_names_codes_and_short_strings_may_be_the_same_on_both_sides(dropped):
    rows = generated(500)
    words = rows[0][0].split()
    same = [words[0], " ".join(words[:4]).title(), "OK", "%s: %d", "12:30 - 14:00", "ffmpeg -i x"]
    assert dropped([*rows, *zip(same, same, strict=True)]) == {}


def test_close_varieties_keep_their_equal_lines(dropped):
    english = [say(meaning, "en") for meaning in shuffled_meanings(500, seed=1)]
    assert dropped([(line, line.replace("neighbour", "neighbor")) for line in english]) == {}


def test_a_tiny_corpus_loses_nothing(dropped):
    SCRIPT["plant"](rows := generated(150), 0.02, seed=1)
    assert dropped(rows) == {}


def test_a_corpus_that_does_not_align_is_kept_with_a_warning(dropped, caplog):
    sources, targets = zip(*generated(1000), strict=True)
    assert dropped(list(zip(sources[1:], targets, strict=False))) == {}
    assert "align too poorly" in caplog.text


def test_a_corpus_is_not_dropped_because_a_larger_one_is_swapped(dropped, caplog):
    assert dropped(generated(250), [row[::-1] for row in generated(750, seed=2)]) == {}
    assert "the other way round" in caplog.text
