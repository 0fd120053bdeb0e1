"""A model's files are overwritten, and no line may pass for another model's."""

import os
import shutil
from dataclasses import replace

import pytest
import torch
from fake_systems import write_lines
from models_for_tests import summary_of, untrained_checkpoint

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.decoding.model import Model
from fairseq_mnmt.languages import Direction


def member(path, direction, seed):
    """Fresh models all repeat one piece, so the seed also decides which."""
    checkpoint = Checkpoint.load(untrained_checkpoint(path, "mnmt_emb", seed))
    generator = torch.Generator().manual_seed(seed)
    weights = {
        name: torch.randn(x.shape, generator=generator) for name, x in checkpoint.weights.items()
    }
    direction = Direction.parse(direction)
    card = replace(checkpoint.card, supervised=[direction], targets=[direction.target])
    checkpoint.save_derived(path, weights, card)
    return path


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "test.en", ["the dog"])
    write_lines(tmp_path / "test.de", ["der Hund"])
    member(tmp_path / "pairwise/de-en.pt", "de-en", 1)
    member(tmp_path / "pairwise/en-de.pt", "en-de", 2)
    member(tmp_path / "other/en-de.pt", "en-de", 3)


@pytest.fixture
def outputs(tmp_path):
    def evaluate(model, destdir="report", *flags):
        """What the model wrote, or None if it was refused."""
        command = ["evaluate", model, "--testpref", "test", "--destdir", destdir, "--beam", "1"]
        if main([*command, "--evaluations", "supervised", *flags]):
            return None
        return (tmp_path / destdir / "outputs" / model / "en-de.txt").read_text()

    return evaluate


@pytest.fixture
def meanwhile(monkeypatch):
    """`meanwhile(change)` calls it once, when a model has been opened and starts to decode."""

    def arrange(change):
        decoder, changes = Model.decoder, [change]

        def after_the_change(*arguments):
            while changes:
                changes.pop()()
            return decoder(*arguments)

        monkeypatch.setattr(Model, "decoder", after_the_change)

    return arrange


def overwrite_unseen(source, target):
    """As `cp -p` does, where two files have one size and time."""
    before = target.stat()
    shutil.copyfile(source, target)
    os.utime(target, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert target.stat().st_size == before.st_size


@pytest.mark.parametrize(
    "overwrite", [shutil.copyfile, overwrite_unseen, lambda _, target: target.write_bytes(b"")]
)
def test_an_overwritten_member_leaves_no_line_in_the_cache(
    tmp_path, outputs, meanwhile, capsys, overwrite
):
    expected = outputs("pairwise", "clean", "--engine", "torch")
    path = tmp_path / "pairwise/en-de.pt"
    original = path.read_bytes()
    meanwhile(lambda: overwrite(tmp_path / "other/en-de.pt", path))
    disturbed = outputs("pairwise", "report", "--engine", "torch")
    path.write_bytes(original)
    assert outputs("pairwise", "report", "--engine", "torch") == expected
    assert disturbed is None
    assert "en-de.pt was overwritten" in capsys.readouterr().err


def test_training_may_replace_a_member(tmp_path, outputs, meanwhile):
    expected = outputs("pairwise", "clean", "--engine", "torch")
    meanwhile(lambda: (tmp_path / "other/en-de.pt").replace("pairwise/en-de.pt"))
    assert outputs("pairwise", "report", "--engine", "torch") == expected
    assert outputs("pairwise", "report", "--engine", "torch") not in (expected, None)


def test_a_translator_refuses_an_overwritten_member():
    translator = Translator.load("pairwise", engine="torch")
    shutil.copyfile("other/en-de.pt", "pairwise/en-de.pt")
    with pytest.raises(MnmtError, match="was overwritten"):
        translator.translate(["the dog"], source="en", target="de")


def test_members_that_swap_directions_are_another_system(tmp_path, outputs):
    before = outputs("pairwise", "report", "--engine", "torch")
    member(tmp_path / "pairwise/de-en.pt", "de-en", 2)
    member(tmp_path / "pairwise/en-de.pt", "en-de", 1)
    assert outputs("pairwise", "report", "--engine", "torch") not in (before, None)


def test_a_checkpoint_that_changes_as_it_is_loaded_keeps_its_fingerprint(monkeypatch):
    shutil.copyfile("pairwise/en-de.pt", "single")
    expected = summary_of("single").fingerprint
    network = Checkpoint.network

    def then_overwritten(checkpoint):
        loaded = network(checkpoint)
        shutil.copyfile("other/en-de.pt", checkpoint.path)
        return loaded

    monkeypatch.setattr(Checkpoint, "network", then_overwritten)
    assert Translator.load("single", precision="bfloat16").model.summary.fingerprint == expected


@pytest.mark.parametrize("when", ["before", "during"])
def test_an_export_with_anothers_weights_leaves_no_line_in_the_cache(
    tmp_path, outputs, meanwhile, when
):
    for name, source in {"ours": "pairwise", "theirs": "other"}.items():
        assert (
            main(["export", f"{source}/en-de.pt", "--destdir", name, "--directions", "en-de"]) == 0
        )
    expected = outputs("ours", "clean")
    (path,), (theirs,) = (tmp_path.glob(f"{name}/*/model.bin") for name in ("ours", "theirs"))
    original = path.read_bytes()
    if when == "before":
        shutil.copyfile(theirs, path)
    else:
        meanwhile(lambda: shutil.copyfile(theirs, path))
    assert outputs("ours") != expected
    path.write_bytes(original)
    assert outputs("ours") == expected
