"""fairseq's own flags: each works, or is refused before any work is done, or is said to be idle."""

import shlex
import sys

import pytest
import torch
from fairseq import options
from models_for_tests import untrained_checkpoint

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.models.schemes import SCHEMES
from fairseq_mnmt.tasks.catalogue import IGNORED, REFUSED, WORKS_IN, Catalogue

TRAIN = "data --task mnmt --preset paper --arch mnmt_attn --max-update 1"
PARSERS = {
    "train": options.get_training_parser,
    "validate": options.get_validation_parser,
    "generate": options.get_generation_parser,
    "interactive": options.get_interactive_generation_parser,
}


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()


def parse(command, parser=options.get_training_parser):
    return options.parse_args_and_arch(parser(), shlex.split(command))


@pytest.mark.parametrize(
    "flags",
    [
        "--ddp-backend fully_sharded",
        "--ddp-backend slowmo",
        "--use-bmuf",
        "--zero-sharding os",
        "--model-parallel-size 2",
        "--tpu",
        "--store-ema",
        "--no-last-checkpoints",
        "--train-subset valid",
        "--valid-subset train",
        "--max-tokens 0",
        "--pass-tokens 0",
        "--batch-size 0",
        "--update-freq 0",
        "--log-interval 0",
        "--lr -1",
        "--seed -1",
        "--optimizer-overrides lr=1",
        "--distributed-backend nccl --cpu",
        "--patience 2 --disable-validation",
        "--tensorboard-logdir file/board",
        "--log-file file/log",
        "--finetune-from-model a.pt --reset-optimizer",
        "--continue-once a.pt --restore-file b.pt",
        "--max-epoch 2",
        "--profile --cpu",
        "--fp16 --bf16",
        "--lr abc",
        "--lr ''",
        "--max-update many",
        "--optimizer composite",
        "--optimizer adam --fp16-adam-stats --cpu --use-old-adam",
        "--adam-betas print(1),2 --optimizer adam",
        "--adam-eps 0.1",
        "--lr-scheduler pass_through",
        "--lr-scheduler inverse_sqrt --warmup-updates 0",
        "--lr-scheduler triangular",
        "--update2lr 3 --lr-scheduler manual",
    ],
)
def test_is_refused_by_name(flags):
    with pytest.raises(MnmtError, match=flags.split()[0]):
        parse(f"{TRAIN} {flags}")


@pytest.mark.parametrize("flag", ["--restore-file", "--finetune-from-model", "--continue-once"])
def test_a_missing_checkpoint_is_an_error(flag):
    with pytest.raises(MnmtError, match=r"^gone\.pt does not exist"):
        parse(f"{TRAIN} {flag} gone.pt")


def test_validating_asks_for_the_model():
    with pytest.raises(MnmtError, match=r"a\.pt does not exist"):
        parse("data --user-dir fairseq_mnmt --path a.pt", options.get_validation_parser)
    with pytest.raises(MnmtError, match="--path"):
        parse("data --task mnmt", options.get_validation_parser)


def test_saves_are_never_asynchronous():
    assert not parse(f"{TRAIN} --save-async").write_checkpoints_asynchronously


def test_the_backend_follows_the_hardware(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert parse(f"{TRAIN} --cpu").distributed_backend == "gloo"
    assert parse(f"{TRAIN} --distributed-world-size 2").distributed_backend == "nccl"
    with pytest.raises(MnmtError, match="has 2 GPUs, too few for 3 workers"):
        parse(f"{TRAIN} --distributed-world-size 3")


def test_every_flag_of_fairseq_is_classed():
    names = {action.dest for parser in PARSERS.values() for action in parser()._actions}
    working, ignored = WORKS_IN.keys(), IGNORED.keys()
    refused = {name for table in REFUSED.values() for name in table}
    assert names - working - ignored - refused == set()
    assert not working & ignored
    of_parts = {flag.name for flag in Catalogue(PARSERS["train"](), {}).values()}
    assert (working | ignored) - names - of_parts == {"wu_penalty"}  # which fairseq lacks


def notes(caplog):
    return [x.getMessage() for x in caplog.records if x.getMessage().startswith("ignored")]


@pytest.mark.parametrize(
    ("flags", "named", "values"),
    [
        ("--nval 1", "--max-valid-steps", {"max_valid_steps": None}),
        ("--stop-min-lr 1e-9", "--stop-min-lr", {"stop_min_lr": -1}),
        ("--lr 0.1,0.01", "first value of --lr", {"lr": [0.1]}),
        ("--lr-scheduler fixed --force-anneal 5", "--force-anneal", {}),
        ("--bpe fastbpe --bpe-codes codes", "--bpe, --bpe-codes", {"bpe": None}),
        ("--use-plasma-view", "--use-plasma-view", {"use_plasma_view": False}),
        ("--pivot-lang en --num-shards 2", "--pivot-lang, --num-shards", {}),
    ],
)
def test_is_said_to_be_ignored(caplog, flags, named, values):
    args = parse(f"{TRAIN} {flags}")
    (note,) = notes(caplog)
    assert named in note
    assert {name: getattr(args, name) for name in values} == values


def test_flags_that_work_get_no_note(caplog):
    parse(f"{TRAIN} --lr 0.1 --seed 2 --autoencode 0.1 --dropout 0 --momentum 0.5 --fp16")
    parse("data --task mnmt --path m -s de -t en --beam 2 --remove-bpe", PARSERS["generate"])
    sampling = "--sampling --sampling-topk 5 --temperature 0.8 --seed 3 --min-len 2"
    parse(f"data --task mnmt --path m -s de -t en {sampling}", PARSERS["interactive"])
    assert notes(caplog) == []


def test_other_commands_say_once_what_they_ignore(caplog):
    flags = f"data --task mnmt --path {untrained_checkpoint('m.pt')} --directions de-en --seed 3"
    parse(flags, PARSERS["validate"])
    options.parse_args_and_arch(PARSERS["validate"](), flags.split(), suppress_defaults=True)
    parse(f"{flags} -s de -t en", PARSERS["generate"])
    assert notes(caplog) == [
        "ignored: --directions, --seed (not used by fairseq-validate)",
        "ignored: --directions (not used by fairseq-generate)",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch mnmt_atn", "--arch: there is no 'mnmt_atn'. Did you mean 'mnmt_attn'?"),
        ("--arch zzz", f"--arch: there is no 'zzz'. Choose from {', '.join(sorted(SCHEMES))}."),
        ("--max-updates 3", "There is no flag --max-updates. Did you mean '--max-update'?"),
        ("--language-dim 4", "--language-dim goes only with --arch mnmt_cpg."),
        ("--cpu=perhaps", "--cpu is true or false, not 'perhaps'."),
    ],
)
def test_a_slip_gets_one_line(flags, message):
    with pytest.raises(MnmtError) as refusal:
        parse(f"{TRAIN} {flags}")
    assert str(refusal.value) == message


def test_a_scheme_is_known_by_its_registration(monkeypatch):
    monkeypatch.setitem(SCHEMES, "lstm", SCHEMES["mnmt_attn"])
    assert parse(f"{TRAIN} --arch lstm").arch == "lstm"
    with pytest.raises(MnmtError, match="Make a data folder with `mnmt prepare`"):  # as our task
        parse("data --arch lstm --max-update 1")


@pytest.mark.parametrize(
    ("command", "flags", "shown", "hidden"),
    [
        ("train", "", "--config --autoencode --language-dim --momentum --max-tokens", "--ema-fp32"),
        ("train", "--task mnmt --arch mnmt_cpg", "--language-dim --dropout", "--token-side"),
        ("train", "--task mnmt --optimizer adam", "--adam-eps", "--decay-fraction"),
        ("validate", "--task mnmt", "--valid-lines --path", "--autoencode"),
        ("generate", "--task mnmt", "--pivot-lang --beam --sampling-topk", "--prefix-size"),
        ("interactive", "--task mnmt", "--source-lang --buffer-size", "--gen-subset"),
        ("train", "--task translation", "--ema-fp32", "--autoencode"),
    ],
)
def test_help_shows_the_flags_that_work(capsys, monkeypatch, command, flags, shown, hidden):
    monkeypatch.setattr(sys, "argv", [f"fairseq-{command}"])
    with pytest.raises(SystemExit, match="0"):
        parse(f"--user-dir fairseq_mnmt {flags} --help", PARSERS[command])
    words = set(capsys.readouterr().out.replace(",", " ").split())
    assert set(shown.split()) <= words
    assert hidden not in words
