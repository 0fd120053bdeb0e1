"""`fairseq-train` with no preset: what it chooses reaches the run, and stays with it."""

import shlex
import shutil
import signal
import time
from dataclasses import replace
from functools import partial

import fairseq_jobs
import pytest
import yaml
from fairseq import options
from made_once import made_once
from models_for_tests import shape
from runs_for_tests import LAST, all_of, assert_same_run, signal_at, start_workers

from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.corpus.generated import say, shuffled_meanings
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.tasks import loop
from fairseq_mnmt.tasks.loop import MnmtTrainer

pytestmark = pytest.mark.slow

SMALL = [*shape(16), "--max-tokens", 48, "--update-freq", 2, "--valid-lines", 2, "--cpu"]
LOG = ["--log-format", "json", "--log-interval", 1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two pairs and monolingual text, with no validation set."""
    from fairseq_mnmt import prepare

    def make(folder):
        meanings = list(shuffled_meanings(300, seed=1))
        for name, part in {"train": meanings[:200], "mono": meanings[200:]}.items():
            for code in ("en", "de", "tr") if name == "train" else ("de",):
                (folder / f"{name}.{code}").write_text("".join(f"{say(x, code)}\n" for x in part))
        prefixes = {"trainpref": folder / "train", "monopref": folder / "mono"}
        prepare(lang_pairs="en-de,en-tr", vocab_size=400, destdir=folder / "data", **prefixes)

    return made_once(tmp_path_factory, "data_without_validation", make) / "data"


def train(*flags, **how):
    return fairseq_jobs.Job("train", "--user-dir", "fairseq_mnmt", *flags, **how).wait()


@pytest.fixture(scope="module")
def chosen(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chosen")
    done = train(data, *SMALL, "--max-update", 6, "--save-dir", folder)
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


@pytest.fixture
def parse(data, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)

    def parse(flags=""):
        words = [str(data), "--cpu", *shlex.split(flags)]
        args = options.parse_args_and_arch(options.get_training_parser(), words)
        assert "ignored" not in caplog.text
        return args

    return parse


def test_the_run_prints_and_stores_its_choices(chosen):
    folder, log = chosen
    saved, settings = Checkpoint.load(folder / LAST), (folder / "settings.yaml").read_text()
    for text in (log, settings, saved.run["choices"]):
        assert "--hold-out 200: the data has no validation set" in text
        assert "--max-tokens" not in text  # It was typed.
    assert "ignored" not in log
    assert (saved.arch, yaml.safe_load(settings)["preset"]) == ("mnmt_prepend", "auto")
    assert {row.available for row in saved.card.budget if row.name == "de-en"} == {190}
    assert Checkpoint.load(folder / "checkpoint_best.pt").updates == 6


def test_fairseq_validate_finds_the_held_out_lines(chosen, data):
    flags = ["--path", chosen[0], "--max-tokens", 48, "--log-format", "json", "--cpu"]
    (scores,) = fairseq_jobs.logged(fairseq_jobs.run("validate", data, *flags).stdout, "valid")
    trained = Checkpoint.load(chosen[0] / LAST).card.validations[-1]
    assert float(scores["valid_loss"]) == pytest.approx(trained["loss"], abs=0.01)


def test_a_stopped_run_and_a_repeated_one_end_the_same(chosen, data, tmp_path):
    flags = [data, *SMALL, "--max-update", 6, "--save-dir", tmp_path / "stopped"]
    assert train(*flags, before=signal_at(3)).returncode == 143
    done = train(data, "--cpu", "--save-dir", tmp_path / "stopped")
    assert "is a run with" not in done.stdout and "ignored" not in done.stdout, done.stdout
    done = train("--config", chosen[0] / "settings.yaml", "--save-dir", tmp_path / "repeated")
    assert done.returncode == 0, done.stderr
    for name in ("stopped", "repeated"):
        assert_same_run(tmp_path / name, chosen[0])


def test_a_run_that_goes_on_is_not_chosen_for_again(chosen, parse):
    stored = Checkpoint.load(chosen[0] / LAST).state["cfg"]
    args = parse(f"--save-dir {chosen[0]} --stop-time-hours 100 --patience 3")
    assert (args.max_update, args.lr, args.max_tokens) == (0, stored["optimization"]["lr"], 48)
    assert (args.encoder_embed_dim, args.best_checkpoint_metric) == (16, "loss")
    assert parse(f"--save-dir {chosen[0]} --distributed-world-size 2").update_freq == [1]


def test_a_lesson_that_is_ended_on_resuming_takes_its_flags_along(unbroken, parse):
    resume = f"--save-dir {unbroken('mnmt_attn').folder}"
    assert parse(resume).autoencode_noise == 0.2
    assert parse(f"{resume} --autoencode 0").autoencode_noise == 0


def test_a_run_of_an_earlier_release_stays_plain(parse, request):
    old = request.config.rootpath / "tests/fixtures/v1/checkpoint.pt"
    args, stored = parse(f"--restore-file {old}"), Checkpoint.load(old).state["cfg"]
    assert (args.preset, args.lexical_init, args.back_translate, args.hold_out) == ("", 0, 0, 0)
    assert (args.lr, args.arch) == (stored["optimization"]["lr"], stored["model"]["_name"])


def test_fine_tuning_takes_the_shape_of_its_model(unbroken, parse):
    args = parse(f"--finetune-from-model {unbroken('mnmt_attn').folder}")
    assert (args.arch, args.encoder_embed_dim) == ("mnmt_attn", 16)
    assert not (args.rotary or args.restrict_output or args.lexical_init)
    assert args.lr < parse().lr


@pytest.mark.parametrize(
    ("flags", "name", "value"),
    [
        ("--rotary=false", "rotary", False),
        ("--backbone lstm", "rotary", False),
        ("--optimizer adam", "lr_scheduler", "mnmt_trapezoid"),
        ("--optimizer sgd", "lr_scheduler", "fixed"),
        ("--lr-scheduler inverse_sqrt", "warmup_updates", 4000),
        ("--batch-size 8", "max_tokens", None),
        ("--disable-validation --no-save", "hold_out", 0),
        ("--max-update 0 --patience 2", "back_translate", 0),
        ("--directions en-de,de-en", "swap_words", 0),
        ("-a mnmt_cpg --stop-time-hours 1", "arch", "mnmt_cpg"),
    ],
)
def test_choices_suit_a_typed_flag(parse, flags, name, value):
    assert getattr(parse(flags), name, False) == value


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--max-tokens 0", "--max-tokens must be at least 1"),
        ("--update-freq 2,1", "has no epochs"),
        ("--max-update -1", "--max-update must be at least 0"),
        ("--max-updates 3", "no flag --max-updates"),
    ],
)
def test_a_bad_flag_is_named_as_ever(parse, flags, message):
    with pytest.raises(MnmtError, match=message):
        parse(flags)


def slowing_down(factor=1):
    """A clock on which an update takes 100 s up to the tenth, and 300 s from then on."""
    update, now = MnmtTrainer.update, [time.time()]

    def timed(trainer, batches):
        now[0] += factor * (100 if trainer.updates < 10 else 300)
        return update(trainer, batches)

    MnmtTrainer.update, time.time = timed, lambda: now[0]


def test_the_schedule_ends_with_the_time_though_the_run_slows_and_stops(data, tmp_path):
    flags = [data, *SMALL, *LOG, "--stop-time-hours", 1, "--save-dir", tmp_path, "--lr", 0.01]
    flags += ["--warmup-updates", 1, "--autoencode", 0.3, "--autoencode-end", 0.1]
    flags += ["--with-dictionary=false"]  # Choosing searches takes some of the time.
    log = train(*flags, before=all_of(slowing_down, signal_at(12))).stdout
    log += train(*flags, before=slowing_down).stdout
    rates = [float(entry["lr"]) for entry in fairseq_jobs.logged(log, "train_inner")]
    assert rates == sorted(rates, reverse=True) and rates[9] == 0.01 and rates[-1] < 0.001
    saved = Checkpoint.load(tmp_path / LAST)
    assert saved.updates == len(rates) and abs(saved.training_seconds - 3600) < 300  # one update
    assert any(row.batches for row in saved.card.budget if "back-translation" in row.name)
    assert 0 < sum(row.batches for row in saved.card.budget if "auto-enc" in row.name) <= 2 * 5
    assert "nothing to do" in train(*flags).stdout


def test_workers_with_unlike_clocks_end_together(data, tmp_path):
    flags = [*SMALL, "--preset", "auto", "--stop-time-hours", 1, "--save-dir", tmp_path]
    jobs = start_workers(data, flags, [partial(slowing_down, factor) for factor in (6, 10)])
    assert [job.wait().returncode for job in jobs] == [0, 0]
    assert Checkpoint.load(tmp_path / LAST).updates == 5  # of 800 s, their mean


def test_a_run_ends_by_choosing_its_searches(chosen):
    folder, log = chosen
    for name in (LAST, "checkpoint_best.pt"):
        searches = Checkpoint.load(folder / name).card.searches
        assert len(searches) == 6 and {x.method for x in searches.values()} == {"dictionary"}
    assert "the dictionary alone still matches or beats the network in 4 of 4 directions" in log
    assert "en-de monolingual back-translation" in log


def test_a_student_learns_every_direction_of_its_teacher(chosen, data, tmp_path):
    flags = [data, *SMALL, "--max-update", 2, "--with-dictionary=false", "--save-dir", tmp_path]
    saved, teacher = Checkpoint.load(chosen[0] / LAST), tmp_path.with_name("network_alone.pt")
    saved.save_derived(teacher, saved.weights, replace(saved.card, searches={}))
    done = train(*flags, "--teacher", teacher)
    assert done.returncode == 0, done.stderr
    rows = [row for row in Checkpoint.load(tmp_path / LAST).card.budget if "teacher" in row.name]
    assert len(rows) == 6 and sum(row.seen for row in rows)


def test_a_student_may_not_replace_its_teacher(chosen, data, tmp_path):
    folder = shutil.copytree(chosen[0], tmp_path / "run")
    done = train(data, "--cpu", "--save-dir", folder, "--teacher", folder, "--teach-targets", 0.1)
    assert "another --save-dir" in fairseq_jobs.refusal(done)
    assert "--teacher is in this run's" in done.stderr


def test_plain_fine_tuning_is_not_hidden_by_the_searches_of_its_base(chosen, data, tmp_path):
    flags = ["--finetune-from-model", chosen[0], "--directions", "en-de,de-en", "--max-update", 1]
    flags += ["--max-tokens", 48, "--disable-validation", "--cpu", "--save-dir", tmp_path]
    assert train(data, *flags, "--preset", "paper").returncode == 0
    searches = Checkpoint.load(tmp_path / LAST).card.searches
    assert sorted(searches) == ["de-tr", "en-tr", "tr-de", "tr-en"]


def ctrl_c_before_the_best_has_searches():
    copy = loop.copy_checkpoint

    def copy_or_stop(source, path):
        if source.name == LAST:
            signal.raise_signal(signal.SIGINT)
        copy(source, path)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    loop.copy_checkpoint = copy_or_stop


def test_one_language_is_renewed_with_its_terms_though_the_end_is_cut_short(chosen, data, tmp_path):
    (terms := tmp_path / "terms.csv").write_text("en,de,tr\nzyx,abc,qwe\n")
    flags = [data, "--finetune-from-model", chosen[0], "--train-only", "tr", "--max-update", 1]
    flags += ["--max-tokens", 48, "--valid-lines", 2, "--cpu", "--with-glossary", terms]
    flags += ["--save-dir", tmp_path / "run"]
    done = train(*flags, before=ctrl_c_before_the_best_has_searches)
    assert done.returncode == 130 and "Traceback" not in done.stderr, done.stderr
    assert train(*flags).returncode == 0
    card = Checkpoint.load(tmp_path / "run/checkpoint_best.pt").card
    assert len(card.searches) == 6
    words = Dictionary.from_bytes(card.dictionary)
    assert [words.translate("zyx", Direction("en", code)) for code in ("tr", "de")] == [
        "qwe",
        "zyx",
    ]


def test_fairseq_interactive_takes_a_search(chosen):
    flags = ["--path", chosen[0], "-s", "en", "-t", "de", "--cpu", "--search", "revise"]
    done = fairseq_jobs.run("interactive", "-", *flags, stdin="A dog.\n")
    assert "not trained with --revise" in fairseq_jobs.refusal(done)


def test_the_dictionary_teaches_alike_after_a_stop_and_other_text_is_noticed(data, tmp_path):
    from fairseq_mnmt import prepare

    flags = [*SMALL, "--max-update", 4, "--revise", 0.4, "--teach-sources", 0.3]
    flags += ["--directions", "en-de,de-en", "--save-dir"]
    assert train(data, *flags, tmp_path / "whole").returncode == 0
    assert train(data, *flags, tmp_path / "stopped", before=signal_at(2)).returncode == 143
    assert train(data, *flags, tmp_path / "stopped").returncode == 0
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")

    (tmp_path / "mono.de").write_text("Ein Satz.\n")
    prefixes = {"trainpref": data.parent / "train", "monopref": tmp_path / "mono"}
    prepare(lang_pairs="en-de,en-tr", vocab_from=data, destdir=tmp_path / "other", **prefixes)
    done = train(tmp_path / "other", *flags, tmp_path / "whole")
    assert "other text for" in fairseq_jobs.refusal(done)
