"""Every model that is made from others can still identify their languages."""

import os
from dataclasses import replace

import pytest
from models_for_tests import untrained_checkpoint

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.profiles import learn_identifier
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow


@pytest.fixture
def lines(demo_corpus):
    return {
        x: (demo_corpus / f"valid.{x}").read_text().splitlines() for x in ("de", "en", "ru", "tr")
    }


@pytest.fixture
def members(lines, tmp_path):
    """Each was trained on one pair."""
    paths = []
    for pair in (Direction("de", "en"), Direction("ru", "tr")):
        paths.append(path := untrained_checkpoint(tmp_path / "pairwise" / f"{pair}.pt"))
        checkpoint, stored = Checkpoint.load(path), learn_identifier((x, lines[x]) for x in pair)
        card = replace(checkpoint.card, supervised=[pair], identifier=stored)
        checkpoint.save_derived(path, checkpoint.weights, card)
    return list(map(str, paths))


@pytest.mark.parametrize("kind", ["ensemble", "pairwise", "average", "export"])
def test_it_knows_the_languages_of_all(kind, members, lines, tmp_path):
    path = os.pathsep.join(members) if kind == "ensemble" else str(tmp_path / kind)
    if kind == "average":
        path += ".pt"
        assert main(["average", *members, "--output", path]) == 0
    if kind == "export":
        assert main(["export", str(tmp_path / "pairwise"), "--destdir", path]) == 0
    identifier = Translator.load(path).model.identifier
    assert identifier.classify([each[0] for each in lines.values()]) == list(lines)
    assert not identifier.by_langid
