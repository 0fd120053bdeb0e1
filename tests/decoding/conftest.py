import io
import sys
from functools import cache

import pytest
import torch
from models_for_tests import untrained_checkpoint

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus.generated import say, shuffled_meanings
from fairseq_mnmt.data.vocabulary import EOS, UNK
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.bank import EMBEDDING, SHARED, key

TABLE = key(EMBEDDING, SHARED)


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """These models are too small to gain from a second."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def lines():
    """German, from one word to a sentence."""
    sentences = [say(meaning, "de") for meaning in shuffled_meanings(4, seed=2)]
    return [*sentences, "Hund", "der Hund", "nicht heute", "Kind"]


@pytest.fixture(scope="session")
def rewrite():
    """`rewrite(old, new, change)` copies a checkpoint, after `change(weights, card)`."""

    def copy(old, new, change):
        checkpoint = Checkpoint.load(old)
        weights = {name: x.clone() for name, x in checkpoint.weights.items()}
        change(weights, checkpoint.card)
        checkpoint.save_derived(new, weights, checkpoint.card)
        return new

    return copy


@pytest.fixture(scope="session")
def babbler(tmp_path_factory, rewrite):
    """A random checkpoint whose output depends on its input, and ends at varied lengths.

    A fresh model only repeats one piece, and its languages' copies of a weight are still equal.
    """

    @cache
    def checkpoint(arch="mnmt_attn", seed=1, **options):
        generator = torch.Generator().manual_seed(seed)

        def shake(weights, card):
            for name, x in weights.items():
                if x.dtype == torch.bool:  # the pieces that --restrict-output allows
                    x |= torch.rand(x.shape, generator=generator) < 0.3
                elif name != TABLE:
                    x += 0.3 * torch.randn(x.shape, generator=generator)

        def make_ending_likely(weights, card):
            model = Checkpoint.load(path).network().plain(Direction("de", "en"))
            ids = torch.randint(UNK, len(model.target_embedding), (20, 10), generator=generator)
            features = model.features(ids, model.encode(ids)).flatten(0, 1)
            typical_best = (features @ model.output_projection.T).amax(dim=1).median()
            mean = features.mean(dim=0)
            weights[TABLE][EOS] = mean * typical_best / (mean @ mean)

        path = tmp_path_factory.mktemp("babbler") / "model.pt"
        if options.get("backbone") == "lstm":
            options |= {"encoder_ffn_embed_dim": None, "decoder_ffn_embed_dim": None}
        rewrite(untrained_checkpoint(path, arch, seed, **options), path, shake)
        return rewrite(path, path, make_ending_likely)

    return checkpoint


@pytest.fixture
def mnmt(monkeypatch, capsysbinary):
    """`mnmt(*arguments, stdin=b"")` gives the exit status, standard output and standard error."""

    def run(*arguments, stdin=b""):
        capsysbinary.readouterr()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(list(map(str, arguments)))
        out, err = capsysbinary.readouterr()
        return status, out.decode(), err.decode()

    return run


@pytest.fixture(scope="session")
def fluent(trained):
    """A translator that has learned the built-in corpus, which is all clean sentences."""
    return Translator.load(trained("mnmt_attn"))


@pytest.fixture(scope="session")
def test_set(demo_corpus):
    return {path.suffix[1:]: path.read_text().splitlines() for path in demo_corpus.glob("test.*")}
