import gzip
import io
import os
import subprocess
import sys
import threading

import pytest

from fairseq_mnmt import Translator
from fairseq_mnmt.decoding.documents.lines import CHUNK_LINES, STANDARD_INPUT, for_each_chunk_of

DE_EN = ("-s", "de", "-t", "en")


def translated(path, lines, **options):
    return Translator.load(path).translate(lines, **{"source": "de", "target": "en"} | options)


def test_line_n_of_the_output_belongs_to_line_n_of_the_input(mnmt, babbler):
    lines = ["Hund", "", "a\u2028b\x0cc\x85d\re", "  ", "Katze"]
    text = "\ufeff" + "\r\n".join(lines)
    status, out, _ = mnmt("translate", babbler(), *DE_EN, stdin=text.encode())
    assert (status, out.split("\n")) == (0, [*translated(babbler(), lines), ""])
    assert mnmt("translate", babbler(), *DE_EN)[:2] == (0, "")


def test_flags_reach_the_search(mnmt, babbler, lines):
    flags = ["--pivot-lang", "ru", "--beam", 3, "--lenpen", 0.7, "--wu-penalty"]
    _, out, _ = mnmt("translate", babbler(), *DE_EN, *flags, stdin="\n".join(lines).encode())
    options = {"pivot": "ru", "beam": 3, "length_penalty": 0.7, "wu_penalty": True}
    assert out.split("\n")[:-1] == translated(babbler(), lines, **options)


def test_nbest_lines_have_a_number_a_score_and_the_text(mnmt, babbler):
    _, out, _ = mnmt("translate", babbler(), *DE_EN, "--nbest", 2, stdin=b"\nHund\n")
    (found,) = Translator.load(babbler()).nbest(["Hund"], 2, source="de", target="en")
    assert out == "1\t0.0000\t\n" + "".join(f"2\t{x.score:.4f}\t{x.text}\n" for x in found)


def test_another_encoding_must_be_named(mnmt, babbler):
    text = "Bären\n".encode("cp1252")
    status, _, error = mnmt("translate", babbler(), *DE_EN, stdin=text)
    assert status == 1 and "line 1" in error and "--encoding" in error
    _, out, _ = mnmt("translate", babbler(), *DE_EN, "--encoding", "cp1252", stdin=text)
    assert out == translated(babbler(), ["Bären"])[0] + "\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["-t", "fr"], "Unknown language 'fr'"), (["--nbest", 6], "--nbest must be from 1 to --beam")],
)
def test_mistakes_are_reported_before_any_input_arrives(mnmt, babbler, flags, message):
    status, out, error = mnmt("translate", babbler(), *DE_EN, *flags)
    assert (status, out, error.count("\n")) == (1, "", 1) and message in error


def test_a_large_input_comes_in_bounded_chunks_in_order(monkeypatch):
    stream = io.BytesIO("".join(f"line {number}\n" for number in range(1, 200_001)).encode())
    chunks = []

    def handle(lines, first_line):
        assert lines == [f"line {first_line + index}" for index in range(len(lines))]
        chunks.append((len(lines), stream.tell()))

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    for_each_chunk_of([STANDARD_INPUT], None, handle)
    sizes, positions = zip(*chunks, strict=True)
    assert sum(sizes) == 200_000 and 1000 < max(sizes) < 30_000
    assert positions[0] < positions[-1] / 5  # The first was handed over long before the end.


def test_each_line_is_answered_while_the_input_is_still_open(babbler):
    command = [sys.executable, "-c", "from fairseq_mnmt.cli.main import main; exit(main())"]
    with subprocess.Popen(
        [*command, "translate", babbler(), *DE_EN],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONUNBUFFERED": ""},
    ) as process:
        watchdog = threading.Timer(120, process.kill)  # Only a hang takes this long.
        watchdog.start()
        try:
            for line in ("", "Bären", "a"):
                process.stdin.write(f"{line}\n".encode())
                process.stdin.flush()
                assert process.stdout.readline().decode() == translated(babbler(), [line])[0] + "\n"
        finally:
            watchdog.cancel()
    assert process.returncode == 0


def test_files_are_translated_in_turn_and_numbered_on(mnmt, babbler, tmp_path):
    (tmp_path / "a").write_bytes(b"\xef\xbb\xbfHund\r\nKind")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"Katze\n"))
    files = [tmp_path / "a", "-", tmp_path / "b.gz"]
    _, out, _ = mnmt("translate", babbler(), *DE_EN, "--nbest", 1, *files, stdin=b"Tisch\n")
    rows = [line.split("\t", 2)[::2] for line in out.split("\n")[:-1]]
    expected = translated(babbler(), ["Hund", "Kind", "Tisch", "Katze"])
    assert rows == [[str(number), text] for number, text in enumerate(expected, start=1)]


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "No such file"), ("latin", "line 2: byte 0xE4"), ("", "Is a directory")],
)
def test_a_bad_file_is_named_before_any_output(mnmt, babbler, tmp_path, name, message):
    (tmp_path / "good").write_text("Hund\n")
    (tmp_path / "latin").write_bytes("Hund\nBären\n".encode("cp1252"))
    status, out, error = mnmt("translate", babbler(), *DE_EN, tmp_path / "good", tmp_path / name)
    assert (status, out) == (1, "") and str(tmp_path / name) in error and message in error


def test_a_long_file_logs_its_progress(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("fairseq_mnmt.progress._SECONDS_BETWEEN_LOG_LINES", 0)
    (tmp_path / "long").write_text("a\n" * 2 * CHUNK_LINES)
    with caplog.at_level("INFO", "fairseq_mnmt"):
        for_each_chunk_of([tmp_path / "long"], None, lambda lines, first_line: None)
    counts = ("2,048 of 4,096 lines", "4,096 of 4,096 lines")
    assert caplog.messages == [f"{tmp_path / 'long'}: {count}" for count in counts]


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--raw", {"raw": True}),
        ("--min-len 40 --no-repeat-ngram-size 2", {"min_len": 40, "no_repeat_ngram_size": 2}),
        ("--max-len-a 0.2 --max-len-b 1", {"max_len_a": 0.2, "max_len_b": 1}),
        ("--sampling --top-k 7 --seed 3", {"sampling": True, "top_k": 7, "seed": 3}),
        (
            "--sampling --top-p .9 --temperature 2",
            {"sampling": True, "top_p": 0.9, "temperature": 2},
        ),
    ],
)
def test_each_flag_is_a_keyword(mnmt, babbler, flags, options):
    lines = [" Der Hund schläft. Das Kind hat %s."]
    _, out, _ = mnmt("translate", babbler(), *DE_EN, *flags.split(), stdin=lines[0].encode())
    assert [out[:-1]] == translated(babbler(), lines, **options) != translated(babbler(), lines)
