"""With the plugin loaded, fairseq's own tasks run as they do without it."""

import re
from argparse import Namespace
from functools import partial

import pytest
import torch
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_jobs import Job

import fairseq_mnmt.tasks  # noqa: F401
from fairseq_mnmt.errors import MnmtError

pytestmark = pytest.mark.slow

PLUGIN = ["--user-dir", "fairseq_mnmt"]
TEXT = "a b c\nc a\n"
PARSERS = [options.get_generation_parser, options.get_interactive_generation_parser]


def parse(make_parser, *flags):
    return options.parse_args_and_arch(make_parser(), list(map(str, flags)))


@pytest.mark.parametrize("make_parser", PARSERS)
@pytest.mark.parametrize("task", ["--task translation", "--task=translation"])
def test_the_default_task_is_taken_when_it_is_typed(make_parser, task):
    args = parse(make_parser, "data", *PLUGIN, *task.split(), "--sampling")
    assert (args.task, args.scoring, args.max_len_b) == ("translation", "bleu", 200)


@pytest.mark.parametrize("make_parser", PARSERS)
def test_another_model_keeps_the_default_task(make_parser, tmp_path):
    torch.save({"model": {}, "optimizer_history": []}, tmp_path / "model.pt")
    args = parse(make_parser, tmp_path, *PLUGIN, "--path", tmp_path / "model.pt")
    assert (args.task, args.scoring, args.max_len_b) == ("translation", "bleu", 200)


def test_our_scorers_need_our_task():
    with pytest.raises(MnmtError, match="--scoring mnmt_pivot works only with --task mnmt"):
        parse(PARSERS[0], "data", "--task", "translation", "--scoring", "mnmt_pivot")


def test_a_program_may_make_ours_its_default_task():
    make_parser = partial(options.get_generation_parser, default_task="mnmt")
    args = parse(make_parser, "data", *PLUGIN, "--path", "model.pt", "-s", "de", "-t", "en")
    assert (args.task, args.scoring) == ("mnmt", "mnmt_bleu")


@pytest.fixture(scope="module")
def stock(fairseq_extensions, tmp_path_factory):
    """A folder with raw data for fairseq's `translation` task, and an untrained model of it."""
    folder = tmp_path_factory.mktemp("stock")
    for language in ("de", "en"):
        (folder / f"dict.{language}.txt").write_text("a 1\nb 1\nc 1\n")
        (folder / f"test.de-en.{language}").write_text(TEXT)
    sizes = ["encoder-embed-dim", "decoder-embed-dim", "decoder-out-embed-dim"]
    flags = ["--arch", "lstm", *(f"--{size}=8" for size in sizes)]
    args = parse(options.get_training_parser, folder, *flags)
    torch.manual_seed(1)
    model = tasks.setup_task(convert_namespace_to_omegaconf(args).task).build_model(args)
    history = {"criterion_name": "", "optimizer_name": "", "lr_scheduler_state": {}}
    state = {
        "args": args,
        "model": model.state_dict(),
        "optimizer_history": [history | {"num_updates": 0}],
        "extra_state": {"train_iterator": {"epoch": 1}},
    }
    torch.save(state, folder / "model.pt")
    return folder


@pytest.mark.parametrize("command", ["generate", "interactive"])
def test_a_stock_model_translates_the_same(stock, command):
    flags = [stock, "--task", "translation", "--path", stock / "model.pt", "--dataset-impl", "raw"]
    flags += ["--cpu", "--num-workers", 0, "--beam", 2, "--min-len", 2, "--max-len-b", 4]
    allow_namespace = partial(torch.serialization.add_safe_globals, [Namespace])
    outputs = []
    for plugin in ([], PLUGIN):
        done = Job(command, *flags, *plugin, stdin=TEXT, before=allow_namespace).wait()
        assert done.returncode == 0, done.stderr
        outputs.append(re.findall(r"^(?:[STHDP]-|Generate ).*", done.stdout, re.MULTILINE))
    assert outputs[0] == outputs[1]
    assert sum(line.startswith("H-") for line in outputs[0]) == 2
