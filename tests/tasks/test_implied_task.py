"""What only this plugin can use implies `--task mnmt`."""

import pytest
from fairseq import options
from fairseq_jobs import Job, refusal
from runs_for_tests import LAST, SMALL

import fairseq_mnmt.tasks  # noqa: F401

pytestmark = pytest.mark.slow

PLUGIN = ["--user-dir", "fairseq_mnmt"]


def test_all_four_commands_work_without_it(demo_data, tmp_path):
    model = ["--path", tmp_path / LAST]
    direction = ["-s", "de", "-t", "en", "--beam", 1, "--max-len-a", 0, "--max-len-b", 2]
    training = [*SMALL, "--arch", "mnmt_attn", "--max-update", 1, "--save-dir", tmp_path]
    training += ["--update-freq", 1, "--lexical-init=false"]
    for command, words, sign in [
        ("train", [demo_data, *training], "done training"),
        ("validate", [demo_data, *model, "--valid-lines", 2], "bleu_de-en"),
        ("generate", [demo_data, *model, *direction, "--num-shards", 50], "H-0"),
        ("interactive", ["-", *model, *direction], "H-0"),
    ]:
        done = Job(command, *words, *PLUGIN, stdin="Hallo\n").wait()
        assert done.returncode == 0, done.stderr
        assert sign in done.stdout


@pytest.mark.parametrize("path", [".", "tests/fixtures/v1/checkpoint.pt:other.pt"])
def test_a_model_is_enough(path, request, monkeypatch):
    monkeypatch.chdir(request.config.rootpath)
    words = ["-", "--path", path, "-s", "en", "-t", "de"]
    parser = options.get_interactive_generation_parser()
    assert options.parse_args_and_arch(parser, words).task == "mnmt"


def test_a_dictionary_is_enough(tmp_path):
    (tmp_path / "words").write_text('{"format_version": 3, "dictionary": {}}')
    words = ["-", "--path", str(tmp_path / "words"), "-s", "en", "-t", "de"]
    parser = options.get_interactive_generation_parser()
    assert options.parse_args_and_arch(parser, words).task == "mnmt"


def test_a_data_folder_is_enough(demo_data, tmp_path):
    words = ["--cpu", demo_data, "--arch", "lstm", "--save-dir", tmp_path]
    assert "such as mnmt_attn, not lstm" in refusal(Job("train", *words, *PLUGIN).wait())
