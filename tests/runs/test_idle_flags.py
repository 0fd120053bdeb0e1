"""A flag that has nothing to act on says so, and validation leaves out lines that are too long."""

import shlex

import fairseq_jobs
import pytest
from fairseq import options
from fake_systems import TEXT, write_lines, write_test_set
from runs_for_tests import LAST, SMALL

from fairseq_mnmt import evaluate, prepare
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint

pytestmark = pytest.mark.slow

TRAIN = "data --preset paper --arch mnmt_attn --patience 2 --cpu"


def ignored(messages):
    return [x.split("ignored: ")[1].partition(" (")[0] for x in messages if "ignored: " in x]


def parse(command):
    options.parse_args_and_arch(options.get_training_parser(), shlex.split(command))


@pytest.mark.parametrize(
    ("flag", "idle", "working"),
    [
        ("--valid-lines 5", "--patience 0 --max-update 9 --disable-validation", ""),
        ("--keep-best-checkpoints 2", "--no-save", ""),
        ("--keep-interval-updates 2", "--save-interval-updates 0", ""),
        ("--decay-fraction 0.1", "", "--max-update 9"),
        ("--synthetic-pool 2", "", "--forward-translate 0.1 --max-update 9"),
        ("--mark-back-translation", "", "--back-translate 0.1 --max-update 9"),
        ("--swap-words-end 0.5", "", "--swap-words 0.1"),
        ("--pass-tokens 99", "", "--update-freq 2"),
        ("--bucket-cap-mb 5", "", "--distributed-world-size 2"),
    ],
)
def test_a_flag_that_needs_another(caplog, flag, idle, working):
    parse(f"{TRAIN} {flag} {working}")
    assert ignored(caplog.messages) == []
    parse(f"{TRAIN} {flag} {idle}")
    assert ignored(caplog.messages) == flag.split()[:1]


def test_defaults_and_a_presets_values_get_no_note(caplog):
    parse("data --preset quick --max-update 9 --back-translate 0 --disable-validation")
    parse(f"{TRAIN} --synthetic-start 0.5 --decay-fraction 0.6 --bucket-cap-mb 25")
    assert ignored(caplog.messages) == []


def prepared(folder, extra=(), **keywords):
    """Validation sets for each pair, and so none for de-fr."""
    for code in ("de", "fr"):
        for side in ("en", code):
            lines = TEXT[side][:2]
            write_lines(folder / f"valid.en-{code}.{side}", [lines[0], *extra, lines[1]])
    keywords = {"lang_pairs": "en-de,en-fr", "vocab_size": 340, "workers": 1} | keywords
    train = write_test_set(folder / "train", ["en", "de", "fr"], slice(2, None))
    prepare(trainpref=train, validpref=folder / "valid", destdir=folder / "data", **keywords)
    return folder / "data"


def test_prepare_names_flags_with_nothing_to_act_on(tmp_path, caplog):
    prepared(tmp_path / "a", seed=2, keep_fraction=0.9, max_ratio=4, one_way=True)
    assert ignored(caplog.messages) == []
    both_ways = {"lang_pairs": "en-de,de-en", "one_way": True}
    prepared(tmp_path, seed=2, max_ratio=4, skip_cleaning="ratio", columns="en=1,de=2", **both_ways)
    assert ignored(caplog.messages) == ["--seed", "--max-ratio", "--one-way", "--columns"]


def test_a_long_validation_line_and_flags_that_the_data_leaves_idle(tmp_path, caplog):
    flags = [*SMALL, "--arch", "mnmt_attn", "--max-update", 1, "--valid-lines", 9]
    flags += ["--valid-zero-shot", "--reset-meters"]
    flags += ["--sampling-policy", "uniform", "--sampling-temperature", 2]
    scores, logs = [], []
    for name, extra in {"plain": [], "long": ["xq " * 400]}.items():
        data, model = prepared(tmp_path / name, extra), tmp_path / name / "model"
        result = fairseq_jobs.run("train", data, *flags, "--save-dir", model)
        assert result.returncode == 0, result.stderr
        logs.append(result.stdout + result.stderr)
        scores.append(Checkpoint.load(model / LAST).card.validations[-1] | {"seconds": 0})
    assert scores[0] == scores[1]
    assert ["over 512 pieces: de-en line 2;" in log for log in logs] == [False, True]
    idle = {"--valid-zero-shot", "--sampling-temperature", "--reset-meters"}
    assert set(ignored(logs[0].splitlines())) == idle

    keywords = {"beam": 1, "lenpen": 2, "lang_pairs": "en-de", "limit": 1, "engine": "torch"}
    evaluate(model, testpref=tmp_path / "plain" / "valid", destdir=tmp_path / "report", **keywords)
    assert ignored(caplog.messages) == ["--lenpen", "--lang-pairs"]
