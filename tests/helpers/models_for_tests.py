"""Trained and untrained models. torch is imported late, since many tests need none."""

from dataclasses import asdict
from functools import cache
from pathlib import Path

import fairseq_jobs

from fairseq_mnmt.corpus.generated import LANGUAGES, PAIRS, say, shuffled_meanings

ARCHS = ("mnmt_prepend", "mnmt_emb", "mnmt_dec", "mnmt_attn", "mnmt_cpg")
VOCAB_SIZE = 1000  # about one piece for each word, which is quickest to learn

_UNTRAINED_SHAPE = {
    "model_size": "tiny",
    "encoder_embed_dim": 16,
    "encoder_ffn_embed_dim": 32,
    "decoder_ffn_embed_dim": 32,
}


def shape(width, layers=1):
    """The flags for a model of this width."""
    flags = ["--model-size", "tiny", "--encoder-embed-dim", width]
    for side in ("encoder", "decoder"):
        flags += [f"--{side}-layers", layers, f"--{side}-ffn-embed-dim", 2 * width]
    return flags


def train(data, save_dir, *flags):
    """Run fairseq-train with the plugin, and return its last checkpoint.

    For its output, or for a run that should fail, see `fairseq_jobs.run`.
    """
    result = fairseq_jobs.run("train", data, "--save-dir", save_dir, *flags)
    assert result.returncode == 0, result.stderr
    return Path(save_dir, "checkpoint_last.pt")


def train_to_fluency(data, save_dir, arch):
    """About the cheapest run that learns the built-in corpus's supervised directions."""
    flags = ["--lr", 0.007, "--warmup-updates", 20, "--max-tokens", 512, "--max-update", 450]
    return train(data, save_dir, "--arch", arch, *shape(64), "--dropout", 0, *flags)


@cache
def small_vocabulary():
    """The same in every run. It is not that of the `demo_data` fixture."""
    from fairseq_mnmt.data.subwords import train_segmenter
    from fairseq_mnmt.data.vocabulary import Vocabulary

    meanings = shuffled_meanings(100, seed=1)
    lines = [say(meaning, language) for meaning in meanings for language in LANGUAGES]
    return Vocabulary(train_segmenter(lines, 400))


def untrained_checkpoint(path, arch="mnmt_attn", seed=1, **options):
    """Write random weights for the built-in languages. `options` are the architecture's flags."""
    import torch

    from fairseq_mnmt.data.card import ModelCard
    from fairseq_mnmt.models.network import Network

    languages = sorted(LANGUAGES)
    supervised = sorted(direction for pair in PAIRS for direction in (pair, pair.reverse))
    card = ModelCard(small_vocabulary(), languages, supervised, languages)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Network(arch, _UNTRAINED_SHAPE | options, card.vocabulary, languages)
    history = {"criterion_name": "MnmtCrossEntropy", "optimizer_name": "MnmtMuon"}
    state = {
        "args": None,
        "cfg": {
            "common": {"seed": seed},
            "model": {"_name": arch, **asdict(network.options)},
            "task": {"_name": "mnmt", "data": None, "path": None},
            "criterion": {"_name": "mnmt_cross_entropy"},
        },
        "model": {f"network.{name}": x for name, x in network.state_dict().items()},
        "criterion": None,
        "optimizer_history": [history | {"lr_scheduler_state": {"best": None}, "num_updates": 0}],
        "task_state": card.to_state(),
        "extra_state": {"previous_training_time": 0.0, "train_iterator": {"epoch": 1}},
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path)
    return Path(path)


def summary_of(path):
    from fairseq_mnmt import Translator

    return Translator.load(path, device="cpu").model.summary
