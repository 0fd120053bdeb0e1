"""`--hold-out` splits off sets whose sentences training never sees."""

import random
from itertools import chain
from pathlib import Path

import pytest
from corpus_files import as_lines, write_files

from fairseq_mnmt import MnmtError, prepare
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus.testsets import find_test_sets
from fairseq_mnmt.data import blocks, cleaning, preparation
from fairseq_mnmt.data.store import Store


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(blocks, "_BLOCK_CHARACTERS", 1)
    monkeypatch.setattr(cleaning, "looks_swapped", lambda *_: False)  # It would load langid.


def write(prefix, languages, numbers):
    """Lines with one number translate each other."""
    lines = {f"{prefix}.{c}": as_lines(f"{c} says {n}" for n in numbers) for c in languages}
    write_files(Path(), lines)


def write_pairs(**pairs):
    for name, numbers in pairs.items():
        write(f"train.{name.replace('_', '-')}", name.split("_"), numbers)
    return [name.replace("_", "-") for name in pairs]


def split(pairs, size=10, destdir="data", **flags):
    """Each split's tables, as text."""
    flags = {"trainpref": "train", "vocab_size": 300, "workers": 1} | flags
    summary = prepare(lang_pairs=pairs, hold_out=size, destdir=destdir, **flags)
    store, tables = Store(destdir), {"train": [], "mono": [], "valid": [], "test": []}
    for name, columns, _ in store.tables:
        text = {code: list(map(store.vocabulary.shared.decode, x)) for code, x in columns.items()}
        tables[name].append(text)
    kept = [len(next(iter(table.values()))) for table in tables["train"] + tables["mono"]]
    assert kept == [counts.kept for counts in summary.lines.values()]
    seen, valid, test = (
        sentences(x) for x in (tables["train"] + tables["mono"], tables["valid"], tables["test"])
    )
    assert not (seen & valid or seen & test or valid & test)
    return tables


def sentences(tables):
    return {line.strip() for table in tables for line in chain(*table.values())}


def shapes(tables):
    """The languages and the length of each table, all of whose rows are translations."""
    for table in tables:
        assert len({tuple(line.split()[-1] for line in lines) for lines in table.values()}) == 1
    return [(" ".join(sorted(table)), len(next(iter(table.values())))) for table in tables]


@pytest.mark.parametrize("pairs", ["en-de,en-fr,en-cs", "en-de,de-fr,fr-cs,cs-en"])
def test_aligned_files_give_aligned_sets(pairs):
    write("train", ["en", "de", "fr", "cs"], range(300))
    tables = split(pairs)
    assert shapes(tables["valid"]) == shapes(tables["test"]) == [("cs de en fr", 10)]
    assert {lines for _, lines in shapes(tables["train"])} == {280}
    (found,) = find_test_sets("data/test", ["en", "de", "fr", "cs"])
    assert [found.segments] == tables["test"]


def test_pairs_that_share_text_are_aligned_in_any_order_and_others_are_not():
    tables = split(write_pairs(en_de=range(300), fr_en=range(350, 50, -1), en_cs=range(900, 999)))
    assert shapes(tables["test"]) == [("de en fr", 10), ("cs en", 10)]
    found = find_test_sets("data/test", ["en", "de", "fr", "cs"])
    assert [each.segments for each in reversed(found)] == tables["test"]


def test_a_few_shared_phrases_do_not_become_the_sets():
    tables = split(write_pairs(en_de=range(1000), en_fr=range(970, 2000)))
    assert shapes(tables["test"]) == [("de en", 10), ("en fr", 10)]


def test_only_the_sets_that_a_pair_lacks_are_made():
    pairs = write_pairs(en_de=range(100), en_fr=range(100))
    write("valid.en-de", ["en", "de"], range(95, 105))
    write("test", ["en", "de", "fr"], range(3))
    tables = split(pairs, 20, validpref="valid", testpref="test")
    assert shapes(tables["valid"]) == [("de en", 10), ("en fr", 20)]
    assert shapes(tables["test"]) == [("de en fr", 3)]
    assert shapes(tables["train"]) == [("de en", 72), ("en fr", 72)]


@pytest.mark.parametrize("seed", range(8))
def test_no_sentence_leaks_from_any_mixture_of_pairs(seed, monkeypatch):
    """With repeats, other translations, padding, and text under the wrong language."""
    chance, learned = random.Random(seed), []
    pairs = chance.sample(["en-de", "en-fr", "de-fr", "cs-en", "en:pt-BR", "ru-cs"], 4)

    def line(code, number):
        code = "en" if chance.random() < 0.05 else code
        return f"{code} says {number + (chance.random() < 0.1)}" + " " * chance.randint(0, 1)

    for pair in pairs:
        numbers = [chance.randrange(400) for _ in range(chance.randint(150, 400))]
        for code in pair.split(":" if ":" in pair else "-"):
            write_files(Path(), {f"train.{pair}.{code}": as_lines(line(code, n) for n in numbers)})
    write("mono", ["en", "de", "cs"], range(400))
    train = preparation.train_segmenter
    monkeypatch.setattr(
        preparation, "train_segmenter", lambda x, size: learned.extend(x) or train(learned, size)
    )
    tables = split(pairs, 5, monopref="mono", keep_fraction=0.5, seed=seed)
    assert not sentences(tables["valid"] + tables["test"]) & set(map(str.strip, learned))
    store = Store("data")
    for name in ("valid", "test"):
        assert {len(store.bitext(name, pair).source) for pair in store.directions} == {5}


def test_only_the_seed_and_the_text_choose_the_lines():
    write("train", ["en", "de"], range(500))
    write("other", ["en", "de"], range(499, -1, -1))
    first = split("en-de")["test"]
    assert (
        split("de-en", destdir="b", trainpref="other", workers=2, keep_fraction=0.1)["test"]
        == first
    )
    assert split("en-de", destdir="c", seed=2)["test"] != first
    numbers = [int(line.split()[-1]) for line in first[0]["en"]]
    assert min(numbers) < 250 < max(numbers)


def test_the_report_counts_the_lines_and_says_how_to_evaluate(capsys):
    write_pairs(en_de=range(100))
    write("train.en-fr", ["en", "fr"], range(100))
    for name in ("valid", "test"):
        write(f"{name}.en-fr", ["en", "fr"], [name])
    flags = "--lang-pairs en-de,en-fr --trainpref train --validpref valid --testpref test"
    assert main(f"prepare {flags} --hold-out 10 --destdir data".split()) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "en-de 100 80 20 20 held out en-fr 100 80 20 20 overlap" in printed
    assert "test: 10 lines in en, de to evaluate: --testpref data/test" in printed
    assert len(Path("data/dropped/en-fr.jsonl").read_text().splitlines()) == 20


@pytest.mark.parametrize(
    ("size", "flags", "message"),
    [
        (34, {}, "--hold-out 34 is too much: en-de has 100 clean lines.* Give at most 33"),
        (10, {"trainpref": "few"}, "en-de has only 5 distinct lines to give"),
        (7, {"trainpref": "few"}, "en-de would keep 5 of 75 lines"),
        (0, {}, "--hold-out must be at least 1"),
        (5, {"skip_cleaning": ["overlap"]}, "cannot be used with --skip-cleaning overlap"),
    ],
)
def test_too_much_is_refused(size, flags, message):
    write("train", ["en", "de"], range(100))
    write("few", ["en"], range(75))
    write("few", ["de"], [n % 15 for n in range(75)])
    with pytest.raises(MnmtError, match=message):
        split("en-de", size, **flags)
    assert not list(Path().glob("*data*"))
