"""Adding a language, and fine-tuning, through the commands that a user types."""

import fairseq_jobs
import networks
import pytest
import sacrebleu
import torch
from models_for_tests import ARCHS, train, untrained_checkpoint

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.profiles import read_profiles
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models.bank import split_key

pytestmark = pytest.mark.slow

# The new language is Russian spelled in Greek letters, so none of its pieces is known.
GREEK = str.maketrans("абвгдезиклмнопрстуфх", "αβωγδεζικλμνοπρστυφχ")


@pytest.fixture(scope="module")
def text(demo_corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("greek")
    for split, old in {"train": "train.en-ru", "valid": "valid", "test": "test"}.items():
        (folder / f"{split}.en").write_text((demo_corpus / f"{old}.en").read_text())
        (folder / f"{split}.el").write_text(
            (demo_corpus / f"{old}.ru").read_text().translate(GREEK)
        )
    return folder


def mnmt(*arguments):
    return main(list(map(str, arguments)))


def add_greek(model, text, output, *flags):
    flags = ["--text", text / "valid.el", "--vocab-size", 450, *flags]
    assert mnmt("add-language", model, "el", "--output", output, *flags) == 0
    return output


def prepare(text, pair, model, folder):
    flags = ["--trainpref", text / "train", "--validpref", text / "valid", "--lang-pairs", pair]
    assert mnmt("prepare", *flags, "--vocab-from", model, "--destdir", folder) == 0
    return folder


@pytest.mark.parametrize(
    ("arch", "options"),
    [
        *((arch, {}) for arch in ARCHS),
        ("mnmt_attn", {"families": "de+ru", "restrict_output": True}),
        ("mnmt_cpg", {"generator_rank": 2}),
    ],
)
@pytest.mark.parametrize("like", [None, "ru"])
def test_old_directions_keep_their_plain_models(arch, options, like, text, tmp_path):
    path = untrained_checkpoint(tmp_path / "old.pt", arch, **options)
    add_greek(path, text, tmp_path / "new.pt", *(["--like", like] if like else []))
    old, new = (Checkpoint.load(tmp_path / name).network() for name in ("old.pt", "new.pt"))
    source, target = networks.sentences(5, 3), networks.sentences(4, 6)
    for direction in (Direction("en", "de"), Direction("ru", "tr")):
        logits = [network.plain(direction).logits(source, target) for network in (old, new)]
        assert torch.equal(*logits)

    greek, russian = new.plain(Direction("en", "el")), old.plain(Direction("en", "ru"))
    row = greek.target_embedding[new.vocabulary.of("el").ids["."]]
    assert torch.equal(row, russian.target_embedding[old.vocabulary.shared.ids["."]])
    if like:
        torch.testing.assert_close(greek.backbone.weights, russian.backbone.weights)


def test_a_new_language_is_learned_with_only_its_own_parameters(
    trained, text, demo_corpus, tmp_path
):
    base = trained("mnmt_attn")
    extended = add_greek(base, text, tmp_path / "extended.pt", "--like", "ru")
    data = prepare(text, "en-el", extended, tmp_path / "data")
    flags = ["--lr", 0.01, "--warmup-updates", 20, "--max-tokens", 512, "--max-update", 400]
    result = train(data, tmp_path, "--finetune-from-model", extended, "--train-only", "el", *flags)

    before, after = Checkpoint.load(extended).weights, Checkpoint.load(result).weights
    assert {split_key(name)[1] for name in after if not after[name].equal(before[name])} == {"el"}
    old, new = Translator.load(base), Translator.load(result)
    german = (demo_corpus / "test.de").read_text().splitlines()[:40]
    for target in ("en", "ru"):
        outputs = [model.translate(german, source="de", target=target) for model in (old, new)]
        assert outputs[0] == outputs[1]
    lines = {code: (text / f"test.{code}").read_text().splitlines() for code in ("en", "el")}
    for source, target in (("en", "el"), ("el", "en")):
        output = new.translate(lines[source], source=source, target=target, beam=1)
        assert sacrebleu.corpus_bleu(output, [lines[target]]).score > 70


def test_frozen_languages_keep_their_restricted_outputs(text, tmp_path):
    base = untrained_checkpoint(tmp_path / "old.pt", restrict_output=True)
    extended = add_greek(base, text, tmp_path / "extended.pt")
    data = prepare(text, "en-el", extended, tmp_path / "data")
    flags = ["--train-only", "el", "--max-update", 1, "--max-tokens", 64, "--disable-validation"]
    result = train(data, tmp_path / "model", "--finetune-from-model", extended, *flags)
    before, after = Checkpoint.load(extended).weights, Checkpoint.load(result).weights
    assert after["en/outputs"].equal(before["en/outputs"])
    assert after["el/outputs"].sum() > before["el/outputs"].sum()

    # The identifier first knows the text that was added, and then the longer training text.
    first, then = (read_profiles(Checkpoint.load(x).card.identifier) for x in (extended, result))
    assert (set(first), set(then)) == ({"el"}, {"el", "en"})
    assert then["el"].lines > first["el"].lines


def test_with_parallel_text_new_pieces_start_like_their_translations(trained, text, tmp_path):
    base = trained("mnmt_attn")
    lexical = add_greek(base, text, tmp_path / "a.pt", "--parallel", "EN", text / "train")
    spelled = add_greek(base, text, tmp_path / "b.pt")

    def likeness(path):
        network = Checkpoint.load(path).network()
        (greek,), (english,) = (
            network.embedding(code)[network.vocabulary.of(code).encode([word])[0][-1:]]
            for code, word in (("el", "книгу".translate(GREEK)), ("en", "book"))
        )
        return float(torch.cosine_similarity(greek, english, dim=0))

    assert likeness(lexical) > 0.8 > 0.5 > likeness(spelled)
    ours, theirs = (Checkpoint.load(path).weights for path in (lexical, spelled))
    assert [name for name in ours if not ours[name].equal(theirs[name])] == ["el/embedding"]


def test_fine_tuning_on_new_text_keeps_the_vocabulary_and_the_languages(
    trained, demo_corpus, tmp_path
):
    base = trained("mnmt_prepend")
    for split, old in {"train": "train.en-de", "valid": "valid"}.items():
        english, german = ((demo_corpus / f"{old}.{code}").read_text() for code in ("en", "de"))
        (tmp_path / f"{split}.en").write_text(english)
        (tmp_path / f"{split}.de").write_text(german.replace(".", "!"))
    data = prepare(tmp_path, "en-de", base, tmp_path / "data")
    flags = ["--warmup-updates", 5, "--max-tokens", 256, "--max-update", 80, "--lr", 0.006]
    result = train(data, tmp_path / "model", "--finetune-from-model", base.parent, *flags)

    old, new = Checkpoint.load(base).card, Checkpoint.load(result).card
    assert (new.vocabulary, new.supervised) == (old.vocabulary, old.supervised)
    statement = next(line for line in english.splitlines() if line.endswith("."))
    assert Translator.load(result).translate([statement], source="en", target="de")[0][-1] == "!"


def test_mistakes_are_named(text, demo_data, tmp_path, capsys):
    model = untrained_checkpoint(tmp_path / "old.pt")
    flags = ["--text", text / "valid.el", "--output", tmp_path / "new.pt"]
    for arguments, message in [
        (["de", *flags], "already has de"),
        (["el", *flags, "--like", "fr"], "Unknown language 'fr'"),
        (["el", *flags, "--output", model], "already exists"),
    ]:
        assert mnmt("add-language", model, *arguments) == 1
        assert message in capsys.readouterr().err
    assert not (tmp_path / "new.pt").exists()

    flags = ["--finetune-from-model", model, "--max-update", 1, "--save-dir", tmp_path]
    assert "--vocab-from" in fairseq_jobs.run("train", demo_data, *flags).stderr
