"""`fairseq_mnmt.prepare`, and the command over it."""

import errno
import inspect
import logging
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest
from corpus_files import ROWS, as_lines, write_corpus_files, write_files

from fairseq_mnmt import MnmtError, prepare
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data import cleaning
from fairseq_mnmt.data.blocks import Spool
from fairseq_mnmt.data.store import Store

EN_DE = {"lang_pairs": ["en-de"], "trainpref": Path("train"), "destdir": "data"}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus_files(tmp_path / "train", "plain", [*ROWS, ROWS[0]])


def test_the_result_is_plain_and_nothing_is_printed(capsys):
    handlers = logging.getLogger().handlers.copy()
    summary = prepare(**EN_DE, hold_out=1, vocab_size=280)
    one_line = [{"languages": ["en", "de"], "lines": 1}]
    counts = {"read": 5, "kept": 2, "dropped": {"duplicate": 1}, "held_out": 2}
    assert asdict(summary) == {
        "destdir": Path("data"),
        "languages": ["de", "en"],
        "directions": ["de-en", "en-de"],
        "vocab_size": 280,
        "lines": {"en-de": counts | {"made_monolingual": 0}},
        "valid": one_line,
        "test": one_line,
        "testpref": Path("data/test"),
    }
    assert not capsys.readouterr().out
    assert logging.getLogger().handlers == handlers


def test_a_chosen_size_is_explained_and_stored(caplog):
    caplog.set_level("INFO", "fairseq_mnmt")
    size = prepare(**EN_DE).vocab_size
    reason = Store("data").manifest.vocab_size_reason
    assert reason.startswith("2 languages with a median of ")
    assert f"a vocabulary of {size} pieces, for {reason}" in caplog.text
    prepare(**EN_DE | {"destdir": "given"}, vocab_size=280)
    assert not Store("given").manifest.vocab_size_reason


@pytest.mark.parametrize(
    ("columns", "keep_fraction"),
    [({"en": "a, b", "de": 2}, {"en-de": 0.5}), ([3, 2], 0.5), ("3,2", ["de-en=0.5"])],
)
def test_lists_dicts_and_strings_give_the_commands_folder(columns, keep_fraction):
    rows = (f"More text\t{de}\t{en}" for en, de in ROWS)
    write_files(Path(), {"t.tsv": as_lines(["source\ttarget\ta, b", *rows])})
    prepare(**EN_DE | {"trainpref": "t"}, columns=columns, keep_fraction=keep_fraction)
    flags = "--lang-pairs en-de --trainpref t --columns 3,2 --keep-fraction 0.5 --destdir same"
    assert main(["prepare", *flags.split()]) == 0
    assert Path("data/SHA256SUMS").read_text() == Path("same/SHA256SUMS").read_text()


@pytest.mark.parametrize("name", inspect.signature(prepare).parameters)
@pytest.mark.parametrize("value", [object(), b"en-de", [None], "=,=\0"])
def test_a_wrong_value_of_any_keyword_is_bad_input(name, value):
    others = {"destdir": "data"} if name == "corpus_list" else EN_DE
    with pytest.raises(MnmtError):
        prepare(**others | {name: value})
    assert not list(Path().glob("*data*"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"vocab_size": "300"}, "vocab_size must be a whole number, not '300'"),
        ({"hold_out": True}, "hold_out must be a whole number"),
        ({"max_ratio": float("nan")}, "--max-ratio must be at least 1"),
        ({"workers": 10**6}, "--workers must be at most 1,024"),
        ({"vocab_size": 300, "vocab_from": "x"}, "cannot be used with --vocab-from"),
        ({"vocab_from": "nothing"}, "nothing: No such file"),
        ({"destdir": "train.en/data"}, "cannot write train.en/data: Not a directory"),
        ({"trainpref": "~no-such-user/train"}, "No files for en-de"),
    ],
)
def test_errors_name_the_keyword_or_the_path(keywords, message):
    with pytest.raises(MnmtError, match=message):
        prepare(**EN_DE | keywords)


def test_a_full_disk_names_the_folder(monkeypatch):
    def append(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Spool, "append", append)
    with pytest.raises(MnmtError, match=r"^data: No space left on device"):
        prepare(**EN_DE)


UNGUARDED = """
import asyncio, multiprocessing, sys
from concurrent.futures import ThreadPoolExecutor
from fairseq_mnmt import prepare
from fairseq_mnmt.data import blocks

multiprocessing.set_start_method("forkserver")  # As in Python 3.14.
blocks._BLOCK_CHARACTERS = 1
print("started", flush=True)

def run(name):
    summary = prepare(lang_pairs="en-de", trainpref="many", destdir=name, workers=2, hold_out=5)
    return summary.lines["en-de"].kept

async def in_a_notebook():
    sys.stdout = None
    return run("a")

kept = [asyncio.run(in_a_notebook()), ThreadPoolExecutor().submit(run, "b").result()]
with multiprocessing.get_context("fork").Pool(1) as pool:
    kept.append(pool.apply(run, ["c"]))
print(kept, "torch" in sys.modules, file=sys.__stdout__)
"""


def test_workers_start_without_a_main_guard_and_from_a_loop_a_thread_or_a_pool():
    rows = [(f"this is line {number}", f"das ist Zeile {number}") for number in range(400)]
    write_corpus_files(Path("many"), "plain", rows)
    Path("script.py").write_text(UNGUARDED)
    done = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=200
    )
    assert (done.stdout, done.stderr) == ("started\n[390, 390, 390] False\n", "")


def test_what_is_printed_for_200_languages_stays_short(capsys, caplog, monkeypatch):
    monkeypatch.setattr(cleaning, "looks_swapped", lambda *_: False)  # It would load langid.
    codes = [f"q{a}{b}" for a in "abcdefghij" for b in "abcdefghijklmnopqrst"]
    write_files(Path(), {f"t.{c}": as_lines(f"{c} {n} ." for n in "abcd") for c in codes})
    write_files(Path(), {"t.qjt": "one\ntwo\nthree\n\n"})
    pairs = ",".join(f"qaa-{code}" for code in codes[1:])
    assert main(f"prepare --lang-pairs {pairs} --trainpref t --hold-out 1 --destdir d".split()) == 0
    table = capsys.readouterr().out.splitlines()
    printed = table + "\n".join(caplog.messages).splitlines()
    assert len(printed) < 100
    assert max(map(len, printed)) < 200
    assert table[2].split()[:4] == ["qaa-qjt", "4", "1", "3"]
    assert " ".join(table[12].split()) == "all 199 796 397 399 1 empty; 398 held out"
    assert "382 more warnings" in caplog.text
    report = Path("d/report.txt").read_text()
    assert all(f"  {code}: {code} a ." in report for code in codes[:-1])
    assert report.count(" 2 held out") == 199


def test_a_folder_gives_its_vocabulary_though_it_holds_portuguese_text():
    write_files(
        Path(),
        {
            f"x.{code}": as_lines(x)
            for code, x in zip(("en", "pt"), zip(*ROWS, strict=True), strict=True)
        },
    )
    text = {"lang_pairs": "en-pt", "trainpref": "x"}
    old = prepare(**text, hold_out=1, vocab_size=280, destdir="old")
    assert list(old.destdir.glob("*.pt"))
    assert prepare(**text, vocab_from="old", destdir="new").vocab_size == old.vocab_size


def test_a_save_folder_gives_its_vocabulary(trained, demo_data):
    data = prepare(**EN_DE, vocab_from=trained("mnmt_attn").parent)
    assert (data.destdir / "vocab.model").read_bytes() == (demo_data / "vocab.model").read_bytes()
