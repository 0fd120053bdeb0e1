import gzip
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from collections import Counter
from pathlib import Path

import pytest
from corpus_files import as_lines, segs
from models_for_tests import shape

from fairseq_mnmt.data.store import Store
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

SCHEMES = ["prepend", "emb", "dec", "attn"]
BUDGET = {"en-cs": 10.7, "en-de": 8.3, "en-fi": 10.7, "en-gu": 3.9, "en-kk": 3.7, "en-lt": 11.2}
BUDGET |= {"en-ru": 15.6, "en-tr": 4.9, "en-zh": 18.1, "de-fr": 12.7}
TEST_SETS = dict.fromkeys(["cs", "de", "fi", "ru", "tr", "zh"], "newstest2018")
TEST_SETS |= dict.fromkeys(["gu", "kk", "lt"], "newsdev2019")
CWMT = ["casia2015/casia2015_ch", "casict2011/casict-A_ch", "casict2011/casict-B_ch"]
CWMT += ["casict2015/casict2015_ch", "datum2015/datum_ch", "neu2017/NEU_cn"]
CWMT += [f"datum2017/Book{number}_cn" for number in range(1, 21)]
LINES = 3  # In each corpus, as in offline_mtdata.py.


def as_tsv(sides, *more_cells):
    return as_lines("\t".join([*row, *more_cells]) for row in zip(*sides.values(), strict=True))


def as_archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


def dev_archive(generate):
    """With the sets of both directions, as WMT ships it."""
    files = {}
    years = [("newstest2017", code) for code, name in TEST_SETS.items() if name == "newstest2018"]
    for name, code in [*years, *((name, code) for code, name in TEST_SETS.items())]:
        sides = generate(LINES, "en", code)
        for pair in (("en", code), (code, "en")):
            for role, side in zip(("src", "ref"), pair, strict=True):
                text = f'<doc sysid="ref" docid="a">\n<p>\n{segs(sides[side])}</p>\n</doc>'
                path = f"dev/{name}-{''.join(pair)}-{role}.{side}.sgm"
                files[path] = f'<{role}set setid="{name}">\n{text}\n</{role}set>\n'
    for role, (code, lines) in zip(
        ("src", "tgt"), generate(LINES, "fr", "de").items(), strict=True
    ):
        files[f"dev/euelections_dev2019.fr-de.{role}.{code}"] = as_lines(lines)
    return as_archive(files)


def ted_archive():
    codes = ["en", "es", "fr", "ru", "zh-cn", "tr", "de", "cs", "lt", "fr-ca", "fi", "zh", "kk"]
    files = {}
    for part in ("train", "dev", "test"):
        row = ["talk", *(f"Text Text {part} Text {code} ." for code in codes)]
        gap = ["talk", *row[1:3], "__NULL__", *row[4:]]
        files[f"all_talks_{part}.tsv"] = as_lines(map("\t".join, [["talk_name", *codes], row, gap]))
    return as_archive(files)


def write_registered_corpora(folder, generate):
    """What a user must get by hand. The stand-in for CzEng's script drops block 2."""
    files = {"czeng/convert_czeng16_to_17.pl": "while (<STDIN>) { print unless /-b2-/ }\n"}
    for section in [*(f"{number:02}train" for number in range(98)), "98dtest", "99etest"]:
        rows = as_tsv(generate(2, "cs", "en")).splitlines()
        files[f"czeng/data.plaintext-format/{section}.gz"] = as_lines(
            f"news-b{block}-{section}-f1-s1\t0.9\t{row}" for block, row in enumerate(rows, start=1)
        )
    for code, lines in generate(LINES, "en", "ru").items():
        files[f"yandex/corpus.en_ru.1m.{code}"] = as_lines(lines)
    for name in CWMT:
        english, chinese = map(as_lines, generate(LINES, "en", "zh").values())
        files |= {f"cwmt/{name[:-2]}en.txt": english, f"cwmt/{name}.txt": chinese}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = text.encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)


@pytest.fixture(scope="module")
def serve(generate, tmp_path_factory):
    """Does the work of curl and mtdata, with no network."""
    published = {"dev.tgz": dev_archive(generate), "ted_talks.tar.gz": ted_archive()}
    tables = {
        f"{name}.gu-en": as_tsv(generate(LINES, "gu", "en"))
        for name in ("bible", "govin-clean", "opus", "wikipedia")
    }
    tables["kazakhtv.kk-en"] = as_tsv(generate(LINES, "kk", "en"), "page.kk", "page.en", "0.5")
    tables["news-commentary-v14-wmt19.en-kk"] = as_tsv(generate(LINES, "en", "kk"))
    published |= {f"{name}.tsv.gz": gzip.compress(text.encode()) for name, text in tables.items()}
    env = os.environ | {"MTDATA": str(tmp_path_factory.mktemp("mtdata"))}

    def handle(command):
        if command.name == "curl":
            content = published[command.args[-1].rpartition("/")[2]]
            (command.folder / command["--output"]).write_bytes(content)
            return 0
        mtdata = [sys.executable, Path(__file__).with_name("offline_mtdata.py"), *command.args]
        return subprocess.run(mtdata, cwd=command.folder, env=env).returncode

    return handle


@pytest.fixture(scope="module")
def corpus(run_script, serve, generate, tmp_path_factory):
    """A folder that fetch.sh has filled. mtdata refuses any id that is not in its index."""
    folder = tmp_path_factory.mktemp("wmt19") / "my corpus"
    write_registered_corpora(folder, generate)
    fetched = run_script("wmt19/fetch.sh", folder, handle=serve)
    assert fetched.status == 0, fetched.output
    return folder


@pytest.fixture
def copy(corpus, tmp_path):
    return shutil.copytree(corpus, tmp_path / "corpus")


def test_fetches_only_what_is_missing(run_script, serve, copy):
    assert run_script("wmt19/fetch.sh", copy).commands == []
    shutil.rmtree(copy / "en-tr")
    (copy / "opus.gu-en.tsv.gz").unlink()

    def break_off(command):
        return serve(command) + 1 if command.name == "curl" else 1

    broken = run_script("wmt19/fetch.sh", copy, handle=break_off)
    assert broken.status == 1
    assert "en-tr/train-parts: mtdata could not fetch all of OPUS-setimes" in broken.output
    assert "opus.gu-en.tsv.gz: it could not be fetched from" in broken.output
    assert not (copy / "en-tr").exists() and not (copy / "opus.gu-en.tsv.gz").exists()

    again = run_script("wmt19/fetch.sh", copy, handle=serve)
    assert again.status == 0
    assert [command.name for command in again.commands] == ["mtdata", "curl"]


def test_fetch_names_what_the_user_must_get(run_script, copy):
    lost = ["cwmt/datum2017/Book7_cn.txt", "yandex/corpus.en_ru.1m.en"]
    for name in [*lost, "czeng17.cs-en.tsv.gz", "czeng/data.plaintext-format/41train.gz"]:
        (copy / name).unlink()
    shutil.rmtree(copy / "dev")
    (copy / "dev.tgz").write_text("<html>Not found</html>")
    done = run_script("wmt19/fetch.sh", copy)
    assert done.status == 1
    for text in [*lost, "00train.gz to 97train.gz", "dev.tgz could not be unpacked"]:
        assert text in done.output
    assert not (copy / "czeng17.cs-en.tsv.gz").exists() and not (copy / "dev").exists()


def test_the_tiny_scale_runs_to_the_report_after_a_stop(
    run_script, corpus, training_lines, training_only, tmp_path
):
    out = tmp_path / "my runs"
    args = ["wmt19/run.sh", corpus, out, "tiny", *shape(16), "--max-update", 2, "--valid-lines", 1]

    def stop_at_training(command):
        return 130 if command.name == "fairseq-train" else command.run()

    stopped = run_script(*args, handle=stop_at_training)
    assert (stopped.status, len(stopped.commands)) == (130, 2)
    done = run_script(*args, handle=training_only(out / "tiny", "prepend"))
    assert done.status == 0, done.output
    assert done.of("mnmt", "prepare") == []

    corpora = {"en-cs": 3, "en-de": 4, "en-fi": 4, "en-gu": 5, "en-kk": 3, "en-lt": 4, "en-ru": 4}
    corpora |= {"en-tr": 1, "en-zh": 3 + len(CWMT), "de-fr": 2}
    expected = {pair: number * LINES for pair, number in corpora.items()}
    expected["en-cs"] += 98  # CzEng
    assert training_lines(out / "tiny/data") == expected
    weights = Store(out / "tiny/data").weights
    assert {pair: 2 * weights[Direction.parse(pair)] for pair in BUDGET} == BUDGET

    results = json.loads((out / "tiny/report/results.json").read_text())
    (system,) = results["systems"]
    assert (system["name"], system["arch"], system["updates"]) == ("prepend", "mnmt_prepend", 2)
    assert results["langid_languages"] is None
    assert results["test_sets"]["ted"] == 2
    cells = results["cells"]
    # TED aligns 56 directions, of which 14 are supervised. No pivot is its own source.
    assert Counter(cell["evaluation"] for cell in cells) == {
        "supervised": 20,
        "zero-shot": 42,
        "round-trip": 110,
        "parallel-pivot": 89,
    }
    sets = {"-".join(cell["route"]): Path(cell["test_set"]).name for cell in cells}
    for code, name in TEST_SETS.items():
        routes = [f"en-{code}", f"{code}-en", f"{code}-fr-{code}", f"en-fr-{code}"]
        assert {sets[route] for route in routes} == {f"{name}-en{code}"}
    assert {sets[route] for route in ("de-fr", "fr-cs-fr", "de-cs-fr")} == {"euelections_dev2019"}


def test_the_paper_scale_has_the_papers_settings(run_script, corpus, tmp_path):
    done = run_script("wmt19/run.sh", corpus, tmp_path, "paper")
    assert done.status == 0
    prepare, *trainings, evaluate = done.commands
    assert prepare["--vocab-size"] == "32000"
    assert [command["--arch"] for command in trainings] == [f"mnmt_{name}" for name in SCHEMES]
    flags = ["--model-size", "--max-tokens", "--max-update", "--patience"]
    for command in trainings:
        assert [command[flag] for flag in flags] == ["base", "2048", "100000", None]
        assert int(command["--distributed-world-size"]) * int(command["--update-freq"]) == 8
    assert evaluate.args[1:5] == [f"{s}={tmp_path}/paper/{s}/checkpoint_last.pt" for s in SCHEMES]
    assert evaluate["--limit"] is None


@pytest.mark.parametrize(
    "name", ["czeng17.cs-en.tsv.gz", "cwmt/neu2017/NEU_cn.txt", "all_talks_test.tsv"]
)
def test_a_missing_file_stops_the_run_before_training(run_script, copy, tmp_path, capsys, name):
    (copy / name).unlink()
    done = run_script("wmt19/run.sh", copy, tmp_path, "paper", handle=lambda c: c.run())
    assert done.status == 1
    assert name in done.output + capsys.readouterr().err
    assert done.of("fairseq-train") == []


def test_an_edited_list_is_kept(run_script, corpus, tmp_path):
    run_script("wmt19/run.sh", corpus, tmp_path, "paper")
    (tmp_path / "paper/corpora.yaml").write_text("# mine\n")
    (prepare,) = run_script("wmt19/run.sh", corpus, tmp_path, "paper").of("mnmt", "prepare")
    assert Path(prepare["--corpus-list"]).read_text() == "# mine\n"


@pytest.mark.parametrize("script", ["wmt19/run.sh", "iwslt/iwslt15.sh", "iwslt/iwslt17.sh"])
@pytest.mark.parametrize("scale", [[], ["huge"]])
def test_a_recipe_needs_its_scale(run_script, tmp_path, script, scale):
    done = run_script(script, tmp_path, tmp_path / "out", *scale)
    assert (done.status, done.commands) == (2, [])
    assert "paper|tiny" in done.output
    assert not (tmp_path / "out").exists()
