"""From a checkpoint that shares all its weights to any scheme."""

from itertools import permutations

import pytest
import torch
from models_for_tests import train, untrained_checkpoint
from networks import loss, network, sentences

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.derived import inherited_options, is_shared, start_from
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.network import Network

SOURCES = [
    ("mnmt_prepend", {}),
    (
        "mnmt_prepend",
        {
            "token_side": "decoder",
            "backbone": "lstm",
            "encoder_ffn_embed_dim": None,
            "decoder_ffn_embed_dim": None,
        },
    ),
    ("mnmt_prepend", {"language_tokens": "both"}),
    ("mnmt_emb", {"rotary": True, "restrict_output": True}),
]
SCHEMES = [
    ("mnmt_emb", {}),
    ("mnmt_attn", {"families": "de+en"}),
    ("mnmt_dec", {"private_rank": 2}),
    ("mnmt_cpg", {}),
    ("mnmt_cpg", {"pure_generator": True, "generator_rank": 3}),
]


def converted(checkpoint, arch, **options):
    options = inherited_options(checkpoint, arch) | options
    made = Network(arch, options, checkpoint.card.vocabulary, checkpoint.card.languages)
    start_from(checkpoint, made)
    return made


@pytest.mark.parametrize(("source", "before"), SOURCES)
@pytest.mark.parametrize(("arch", "options"), SCHEMES)
def test_it_starts_as_exactly_the_same_function(source, before, arch, options, tmp_path):
    checkpoint = Checkpoint.load(untrained_checkpoint(tmp_path / "old.pt", source, **before))
    old, new = checkpoint.network(), converted(checkpoint, arch, **options)
    ids = sentences(4, 2), sentences(3, 5)
    for direction in map(Direction._make, permutations(old.languages, 2)):
        ours, theirs = (each.plain(direction).logits(*ids) for each in (new, old))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)


def test_what_would_be_another_function_is_refused(tmp_path):
    def checkpoint(arch):
        return Checkpoint.load(untrained_checkpoint(tmp_path / f"{arch}.pt", arch))

    assert not is_shared(checkpoint("mnmt_attn"))
    with pytest.raises(MnmtError, match="has no token"):
        converted(checkpoint("mnmt_emb"), "mnmt_prepend")
    with pytest.raises(MnmtError, match="cannot start as the same function"):
        converted(checkpoint("mnmt_prepend"), "mnmt_prepend", token_side="decoder")


def test_fairseq_train_starts_from_the_old_output(trained, demo_data, demo_corpus, tmp_path):
    flags = ["--arch", "mnmt_attn", "--lr", 0, "--max-update", 1, "--disable-validation"]
    new = train(demo_data, tmp_path, "--finetune-from-model", trained("mnmt_prepend"), *flags)
    assert Checkpoint.load(new).options["private"] == "attention"
    lines = (demo_corpus / "test.de").read_text().splitlines()[:20]
    ours, theirs = (
        Translator.load(x).nbest(lines, 2, source="de", target="ru")
        for x in (new, trained("mnmt_prepend"))
    )
    assert ours == theirs


def test_a_low_rank_part_is_the_shared_matrix_plus_a_product():
    made, name = network("mnmt_attn", private_rank=2), "decoder/1/cross-attn/kv_weight"
    german, french = (made.plain(Direction("en", x)).backbone.weights[name] for x in ("de", "fr"))
    assert torch.linalg.matrix_rank(german - made.get(name), atol=1e-4) == 2
    assert not torch.allclose(german, french)
    counts = [x.parameter_counts().by_owner["de"] for x in (made, network("mnmt_attn"))]
    assert counts[0] < counts[1] / 3


@pytest.mark.parametrize("attention_dropout", [0, 0.2])
def test_checkpointed_activations_give_the_same_gradient_and_keep_less(attention_dropout):
    found = []
    for recomputes in (False, True):
        rates = {"dropout": 0.3, "attention_dropout": attention_dropout, "activation_dropout": 0.2}
        made, kept = (
            network("mnmt_dec", checkpoint_activations=recomputes, private_rank=2, **rates),
            [],
        )
        with torch.autograd.graph.saved_tensors_hooks(
            lambda x, kept=kept: kept.append(x) or x, lambda x: x
        ):
            total = loss(made, Direction("de", "fr"), training=True)
        total.backward()
        found.append(([x.grad for x in made.parameters()], len(kept)))
    (plain, more), (recomputed, fewer) = found
    torch.testing.assert_close(recomputed, plain, rtol=0, atol=0)
    assert fewer < more / 2
