"""Each recipe trains dozens of models. One of each kind is trained, and the rest are only noted."""

import json
import shutil
from itertools import combinations, permutations
from pathlib import Path

import pytest
from corpus_files import as_lines, segs

pytestmark = pytest.mark.slow

PAIRS_15 = ["en-cs", "en-de", "en-fr", "en-th", "en-vi"]
LANGUAGES_17 = ["de", "en", "it", "nl", "ro"]
ZERO_SHOT = {"de-nl", "nl-de", "it-ro", "ro-it"}
SUPERVISED_17 = {"-".join(pair) for pair in permutations(LANGUAGES_17, 2)} - ZERO_SHOT
SMALLER = ["--encoder-embed-dim", 16, "--max-update", 2]
LINES = 200


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_training_text(prefix, sides):
    talk = ["<url>http://example.org/talk</url>", "<talkid>1</talkid>", "<title>A talk</title>"]
    for code, lines in sides.items():
        write(Path(f"{prefix}.{code}"), as_lines(f" {line}" for line in [*talk, *lines]))


def write_xml(prefix, sides):
    for role, (code, lines) in zip(("src", "ref"), sides.items(), strict=False):
        talk = f'<doc docid="1" genre="lectures">\n<talkid>1</talkid>\n{segs(lines, " ")}</doc>'
        text = f'<?xml version="1.0"?>\n<mteval>\n<{role}set>\n{talk}\n</{role}set>\n</mteval>\n'
        write(Path(f"{prefix}.{code}.xml"), text)


@pytest.fixture(scope="module")
def corpus(generate, tmp_path_factory):
    """The archives of both years, unpacked into one folder."""
    folder = tmp_path_factory.mktemp("iwslt") / "my corpus"
    for pair in PAIRS_15:
        codes = pair.split("-")
        write_training_text(folder / pair / f"train.tags.{pair}", generate(LINES, *codes))
        for name in ("dev2010", "tst2012", "tst2013"):
            write_xml(folder / pair / f"IWSLT15.TED.{name}.{pair}", generate(3, *codes))
    multilingual = folder / "DeEnItNlRo-DeEnItNlRo"
    for codes in combinations(LANGUAGES_17, 2):
        test = generate(3, *codes)
        for source, target in permutations(codes):
            pair = f"{source}-{target}"
            write_training_text(multilingual / f"train.tags.{pair}", generate(LINES, *codes))
            write_xml(multilingual / f"IWSLT17.TED.dev2010.{pair}", generate(3, source, target))
            write_xml(folder / pair / f"IWSLT17.TED.tst2017.mltlng.{pair}", {source: test[source]})
    return folder


def scored(results, system, evaluation):
    cells = [c for c in results["cells"] if (c["system"], c["evaluation"]) == (system, evaluation)]
    return {"-".join(cell["route"]): Path(cell["test_set"]).name for cell in cells}


def trainings(outcome, folder, *flags):
    return {
        str(Path(command["--save-dir"]).relative_to(folder)): [command[flag] for flag in flags]
        for command in outcome.of("fairseq-train")
    }


def test_iwslt15_runs_to_the_report(run_script, corpus, training_lines, training_only, tmp_path):
    out = tmp_path / "my runs"
    run = out / "iwslt15-tiny/parallel-0.01"
    handle = training_only(run, "universal", "cpg")
    args = ["iwslt/iwslt15.sh", corpus, out, "tiny", *SMALLER]
    done = run_script(*args, handle=handle)
    assert done.status == 0, done.output
    for fraction, lines in [("1", 200), ("0.1", 20), ("0.01", 2)]:
        data = out / f"iwslt15-tiny/parallel-{fraction}/data"
        assert training_lines(data) == dict.fromkeys(PAIRS_15, lines)

    results = json.loads((run / "report/results.json").read_text())
    assert [system["name"] for system in results["systems"]] == ["universal", "cpg"]
    sets = scored(results, "cpg", "supervised")
    assert len(sets) == 10
    assert set(sets.values()) == {f"IWSLT15.TED.tst2013.{pair}" for pair in PAIRS_15}

    again = run_script(*args)
    assert again.of("mnmt", "prepare") == []
    assert again.of("fairseq-train") == done.of("fairseq-train")  # Each resumes its own run.


def test_iwslt17_runs_to_the_report(run_script, corpus, training_lines, training_only, tmp_path):
    run = tmp_path / "my runs/iwslt17-tiny"
    handle = training_only(run, "pairwise/de-en", "pairwise/en-nl", "cpg-512-8")
    done = run_script("iwslt/iwslt17.sh", corpus, run.parent, "tiny", *SMALLER, handle=handle)
    assert done.status == 0, done.output
    pairs = [pair for pair in SUPERVISED_17 if pair[:2] < pair[3:]]
    assert training_lines(run / "data") == dict.fromkeys(pairs, LINES)

    results = json.loads((run / "report/results.json").read_text())
    assert scored(results, "pairwise", "zero-shot") == {"de-nl": "tst2017.de-nl"}
    assert set(scored(results, "cpg-512-8", "supervised")) == SUPERVISED_17
    assert set(scored(results, "cpg-512-8", "zero-shot")) == ZERO_SHOT
    assert len(results["systems"][-1]["language_vectors"]["ro"]) == 512


def test_iwslt15_compares_four_systems_at_three_sizes(run_script, corpus, tmp_path):
    done = run_script("iwslt/iwslt15.sh", corpus, tmp_path, "paper")
    share = str(6 / (6 + 10))
    expected = {}
    for fraction in ("1", "0.1", "0.01"):
        runs = {
            "universal": ["mnmt_prepend", None, None if fraction == "1" else share],
            "cpg-no-autoencoding": ["mnmt_cpg", None, None],
            "cpg": ["mnmt_cpg", None, share],
        }
        for pair in PAIRS_15:
            for direction in map("-".join, permutations(pair.split("-"))):
                runs[f"pairwise/{direction}"] = ["mnmt_prepend", direction, None]
        expected |= {f"parallel-{fraction}/{name}": flags for name, flags in runs.items()}
    folder = tmp_path / "iwslt15-paper"
    assert trainings(done, folder, "--arch", "--directions", "--autoencode") == expected
    for command in done.of("fairseq-train"):
        assert Path(command["--save-dir"]).is_relative_to(Path(command.args[0]).parent)
    assert [[Path(arg).name for arg in c.args[1:5]] for c in done.of("mnmt", "evaluate")] == 3 * [
        ["pairwise", "universal", "cpg-no-autoencoding", "cpg"]
    ]


def test_iwslt17_has_both_baselines_and_the_ablation(run_script, corpus, tmp_path):
    done = run_script("iwslt/iwslt17.sh", corpus, tmp_path, "paper")
    share = f"{5 / (5 + 16):.3}"
    expected = {"universal": ["mnmt_prepend", *[None] * 4]}
    expected["cpg-8"] = ["mnmt_cpg", None, share, "8", None]
    for size, rank in [("8", "4"), ("8", "2"), ("8", "1"), ("64", "8"), ("512", "8")]:
        expected[f"cpg-{size}-{rank}"] = ["mnmt_cpg", None, share, size, rank]
    (evaluate,) = done.of("mnmt", "evaluate")
    assert [Path(arg).name for arg in evaluate.args[1:9]] == ["pairwise", *expected]
    expected |= {f"pairwise/{d}": ["mnmt_prepend", d, *[None] * 3] for d in SUPERVISED_17}
    flags = ["--arch", "--directions", "--autoencode", "--language-dim", "--generator-rank"]
    assert trainings(done, tmp_path / "iwslt17-paper", *flags) == expected


@pytest.mark.parametrize("recipe", ["iwslt15", "iwslt17"])
def test_the_paper_scale_has_the_papers_settings(run_script, corpus, tmp_path, recipe):
    done = run_script(f"iwslt/{recipe}.sh", corpus, tmp_path, "paper")
    assert done.status == 0
    settings = {"--backbone": "lstm", "--model-size": "base", "--batch-size": "128"}
    settings |= {"--sampling-policy": "uniform", "--best-checkpoint-metric": "bleu"}
    for values in trainings(done, tmp_path, *settings).values():
        assert values == list(settings.values())
    for command in done.of("mnmt", "evaluate"):
        assert (command["--beam"], command["--lenpen"], command["--limit"]) == ("10", "0.6", None)
        assert "--wu-penalty" in command.args


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("iwslt15", "en-th/train.tags.en-th.th"),
        ("iwslt15", "en-vi/IWSLT15.TED.tst2013.en-vi.en.xml"),
        ("iwslt17", "DeEnItNlRo-DeEnItNlRo/train.tags.it-nl.nl"),
        ("iwslt17", "ro-it/IWSLT17.TED.tst2017.mltlng.ro-it.ro.xml"),
    ],
)
def test_a_missing_file_stops_the_run_before_training(
    run_script, corpus, tmp_path, capsys, recipe, name
):
    copy = shutil.copytree(corpus, tmp_path / "corpus")
    (copy / name).unlink()
    done = run_script(f"iwslt/{recipe}.sh", copy, tmp_path, "paper", handle=lambda c: c.run())
    assert done.status == 1
    assert name.removesuffix(".xml")[:-3] in done.output + capsys.readouterr().err
    assert done.of("fairseq-train") == []
