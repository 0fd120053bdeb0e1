import json
import os
import resource
import subprocess
import sys
import unicodedata
from itertools import combinations

import numpy as np
import pytest
from corpus_files import ROWS, WRITERS, any_line, as_lines, write_corpus_files, write_files
from hypothesis import given
from hypothesis import strategies as st
from stores import packed

from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data import blocks
from fairseq_mnmt.data.cleaning import SeenLines
from fairseq_mnmt.data.store import Store, StoreWriter
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import Vocabulary

NUMBERED = [(f"this is line {number}", f"das ist Zeile {number}") for number in range(1000)]
EN_DE = "--lang-pairs en-de --trainpref train"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus_files(tmp_path / "small", "plain", ROWS)


def prepare(flags, destination="data"):
    assert main(["prepare", *flags.split(), "--destdir", str(destination)]) == 0
    return Store(destination)


def text_of(store, split):
    """Each table of a split, decoded, as rows."""
    return [
        list(
            zip(
                *(
                    map(store.vocabulary.of(code).decode, ids)
                    for code, ids in table.columns.items()
                ),
                strict=True,
            )
        )
        for table in store.tables
        if table.split == split
    ]


def dropped(folder):
    lines = (folder / "data/dropped/en-de.jsonl").read_bytes().splitlines()
    return [(record["segment"], record["reason"]) for record in map(json.loads, lines)]


@pytest.mark.parametrize("file_format", WRITERS)
def test_each_format_becomes_a_store(tmp_path, file_format):
    write_corpus_files(tmp_path / "train", file_format, ROWS)
    store = prepare(EN_DE)
    assert text_of(store, "train") == [ROWS]
    assert store.directions == [("de", "en"), ("en", "de")]


@given(st.lists(st.tuples(any_line, any_line), max_size=8))
def test_any_text_survives_reading_encoding_and_decoding(tmp_path, tmp_path_factory, rows):
    rows = [*rows, *ROWS]
    write_corpus_files(tmp_path / "train", "plain", rows)
    flags = f"{EN_DE} --testpref train --skip-cleaning ratio,overlap,duplicate --vocab-size 300"
    store = prepare(flags, tmp_path_factory.mktemp("data"))
    rows = [tuple(unicodedata.normalize("NFC", text) for text in row) for row in rows]
    assert text_of(store, "test") == [[(de, en) for en, de in rows]]
    assert text_of(store, "train") == [[row for row in rows if all(map(str.strip, row))]]


def test_each_cleaning_step_is_counted_and_saved(tmp_path, capsys):
    chinese = (
        "This is the sentence that says a good deal in rather many letters.",
        "这句话用字很少。",
    )
    noise = [
        ("The side is empty.", " "),
        ("a" * 1001, "b" * 1000),
        ("Front stroke swimming race in the roped off lap areas.", "@@"),
        ("The cafe\u0301 is closed; come later.", ROWS[2][1]),
        ("It is held out. ", "Es ist anders."),
    ]
    write_corpus_files(tmp_path / "train", "plain", [*ROWS, *noise, chinese])
    valid = [("", "leer"), ("It is held out.", "x" * 2000), ("", "leer")]
    write_corpus_files(tmp_path / "valid", "tsv", valid)
    store = prepare(f"{EN_DE} --validpref valid")
    assert text_of(store, "train") == [[*ROWS, chinese]]
    assert text_of(store, "valid") == [[(de, en) for en, de in valid]]
    reasons = ["empty", "length", "ratio", "duplicate", "overlap"]
    assert dropped(tmp_path) == list(enumerate(reasons, start=5))
    row = " ".join(capsys.readouterr().out.splitlines()[2].split())
    assert row == "en-de 10 5 5 1 empty, 1 length, 1 ratio, 1 overlap, 1 duplicate"


@pytest.mark.parametrize("file_format", ["plain", "tsv", "csv", "jsonl", "tmx"])
def test_a_huge_line_is_dropped_and_shifts_nothing(tmp_path, file_format):
    rows = [*ROWS[:2], ('"a", ' * 200_000, "b"), *ROWS[2:]]
    write_corpus_files(tmp_path / "train", file_format, rows)
    assert text_of(prepare(EN_DE), "train") == [ROWS]
    assert dropped(tmp_path) == [(3, "length")]


def test_lines_in_the_wrong_language_are_dropped_on_request(tmp_path):
    copied = ("The children are playing in the garden.",) * 2
    write_corpus_files(tmp_path / "train", "plain", [*ROWS, copied])
    assert text_of(prepare(f"{EN_DE} --check-language"), "train") == [ROWS]
    assert dropped(tmp_path) == [(5, "language")]


@pytest.mark.parametrize(
    ("rows", "warnings"),
    [
        (ROWS, []),
        ([(de, en) for en, de in ROWS], ["swapped"]),
        ([(en, de.replace(".", " .")) for en, de in ROWS], ["tokenised"]),
    ],
)
def test_odd_text_gets_a_warning(tmp_path, caplog, rows, warnings):
    write_corpus_files(tmp_path / "train", "plain", rows)
    prepare(EN_DE)
    assert [word for word in ("swapped", "tokenised") if f"looks {word}" in caplog.text] == warnings


def test_duplicates_are_found_across_blocks():
    prints = np.random.default_rng(1).integers(0, 3000, 5000).astype(np.uint64)
    seen = SeenLines()
    is_first = np.concatenate([seen.add(block) for block in np.array_split(prints, 37)])
    assert prints[is_first].tolist() == list(dict.fromkeys(prints.tolist()))


def test_the_result_does_not_depend_on_the_number_of_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_CHARACTERS", 1)
    write_corpus_files(tmp_path / "train", "plain", NUMBERED * 2)
    stores = [prepare(f"{EN_DE} --workers {count}", f"data{count}") for count in (1, 3)]
    assert text_of(stores[0], "train") == text_of(stores[1], "train") == [NUMBERED]
    assert stores[0].vocabulary == stores[1].vocabulary


def test_aligned_files_give_zero_shot_references_and_monolingual_text(tmp_path):
    for split in ("train", "valid"):
        write_files(tmp_path, {f"{split}.{c}": f"{split} {c}\n" for c in ("en", "de", "fr", "cs")})
    write_files(tmp_path, {"mono.de": "eins\n\nzwei\neins\n"})
    pairs = "--lang-pairs en-de,fr-en,de-en --one-way"
    store = prepare(f"{pairs} --trainpref train --validpref valid --monopref mono")
    assert store.directions == [("de", "en"), ("en", "de"), ("fr", "en")]
    assert text_of(store, "train") == [[("train en", "train de")], [("train fr", "train en")]]
    assert text_of(store, "valid") == [[("valid de", "valid en", "valid fr")]]
    assert text_of(store, "mono") == [[("eins",), ("zwei",)]]


def test_a_fraction_is_kept_and_the_rest_is_monolingual(tmp_path):
    write_corpus_files(tmp_path / "train", "plain", NUMBERED)
    store = prepare(f"{EN_DE} --keep-fraction 0.1")
    (kept,) = text_of(store, "train")
    rest = [row for row in NUMBERED if row not in kept]
    assert (len(kept), len(rest)) == (100, 900)
    assert text_of(store, "mono") == [[(de,) for _, de in rest], [(en,) for en, _ in rest]]

    (fewer,) = text_of(prepare(f"{EN_DE} --keep-fraction de-en=0.01,0.5", "fewer"), "train")
    (other,) = text_of(prepare(f"{EN_DE} --keep-fraction 0.1 --seed 2", "other"), "train")
    assert len(fewer) == 10
    assert set(fewer) < set(kept) != set(other)


def test_a_corpus_list_gives_weights(tmp_path):
    write_corpus_files(tmp_path / "more", "tmx", NUMBERED[:2])
    write_files(tmp_path, {"list.yaml": "pairs:\n  en-de: {train: [small, more.tmx], weight: 3}"})
    store = prepare("--corpus-list list.yaml")
    assert text_of(store, "train") == [ROWS + NUMBERED[:2]]
    assert store.weights == {("en", "de"): 1.5, ("de", "en"): 1.5}


def test_a_given_vocabulary_brings_its_added_languages_and_its_spelling(tmp_path):
    shared, added = (train_segmenter(side * 2, 300) for side in zip(*ROWS, strict=True))
    (tmp_path / "old").mkdir()
    writer = StoreWriter(tmp_path / "old", Vocabulary(shared, {"de": added}))
    writer.add_table("mono", ["en"], packed([([4],)]))
    writer.finish([])
    store = prepare("--lang-pairs eng-ger --trainpref small --vocab-from old")
    assert store.directions == [("de", "en"), ("en", "de")]
    assert store.columns("train", "de")[0][0] == added.encode([ROWS[0][1]])[0]
    assert text_of(store, "train") == [ROWS]

    store = prepare(
        "--lang-pairs en-de --trainpref small --vocab-from old/vocab.model", "from-file"
    )
    assert store.vocabulary == Vocabulary(shared)


def test_110_pairs_need_few_open_files(tmp_path):
    languages = [f"q{a}{b}" for a in "ab" for b in "abcdefgh"]  # Codes for private use.
    pairs = [f"{a}-{b}" for a, b in combinations(languages, 2)][:110]
    write_files(tmp_path, {f"train.{code}": as_lines([code] * 2) for code in languages})
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 32, limits[1]))  # noqa: PTH208
    try:
        store = prepare(f"--lang-pairs {','.join(pairs)} --trainpref train --keep-fraction 0.5")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(store.directions) == 220


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--trainpref uneven", "uneven.en has 2, uneven.de has 1"),
        ("--trainpref empty", "there is no text for en-de"),
        ("--trainpref .", "is a folder"),
        ("--lang-pairs en-fr", "No files for en-fr"),
        ("--lang-pairs en-en", "one language twice"),
        ("--lang-pairs en-de,eng-de", "'en' and 'eng' are one language"),
        ("--validpref small", "--skip-cleaning overlap"),
        ("--monopref nothing", "No monolingual text"),
        ("--vocab-size 10", "--vocab-size must be at least"),
        ("--vocab-size 3000000000", "--vocab-size must be at most 1,000,000"),
        ("--columns en=1,fr=2", "--columns: 'fr' is not one of de, en"),
        ("--columns en=1,2", "one column of its own"),
        ("--vocab-from small.en", "is not a checkpoint, a data folder or a sentencepiece model"),
        ("--vocab-from empty.en", "is not a checkpoint, a data folder or a sentencepiece model"),
        ("--keep-fraction 10", "--keep-fraction: '10'"),
        ("--keep-fraction en-fr=0.1", "Unknown language 'fr'"),
        ("--skip-cleaning all", "'all' is not one of"),
        ("--max-ratio 0.5", "--max-ratio must be at least 1"),
        ("--workers 0", "--workers must be at least 1"),
        ("--corpus-list list.yaml", "--lang-pairs cannot be used with --corpus-list"),
        ("--destdir .", "already exists"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(tmp_path, capsys, flags, message):
    write_files(
        tmp_path, {"uneven.en": "a\nb\n", "uneven.de": "a\n", "empty.en": "", "empty.de": ""}
    )
    before = sorted(tmp_path.iterdir())
    command = f"prepare --lang-pairs en-de --trainpref small --destdir data {flags}"
    assert main(command.split()) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert sorted(tmp_path.iterdir()) == before


def test_a_killed_run_leaves_no_folder_and_the_next_clears_up(tmp_path):
    os.mkfifo(tmp_path / "train.en")
    write_files(tmp_path, {"train.de": "eins\n"})
    command = [sys.executable, "-c", "from fairseq_mnmt.cli.main import main; main()", "prepare"]
    # Opening the pipe waits until the command has begun to read it.
    with (
        subprocess.Popen([*command, *EN_DE.split(), "--destdir", "data"]) as process,
        (tmp_path / "train.en").open("w"),
    ):
        process.kill()
    assert {path.name[:13] for path in tmp_path.glob("*data*")} == {".data.partial", ".data.lock"}
    prepare("--lang-pairs en-de --trainpref small")
    assert [path.name for path in tmp_path.glob("*data*")] == ["data"]


def test_preparing_does_not_wait_for_torch():
    code = "import sys, fairseq_mnmt.cli.prepare; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
