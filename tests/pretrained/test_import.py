import json
import re
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from fake_systems import write_lines
from pretrained_models import CODES, TEXT, Oracle, assert_same_function, make_model, make_tokenizer
from sacremoses import MosesPunctNormalizer

from fairseq_mnmt import Translator, evaluate, prepare
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.vocabulary import UNK
from fairseq_mnmt.decoding.search import Pair

pytestmark = pytest.mark.slow

both_kinds = pytest.mark.parametrize("kind", CODES)


def mnmt(*words):
    return main(list(map(str, words)))


def import_from(folder, *flags):
    assert mnmt("import", folder, "--output", folder.with_suffix(".pt"), *flags) == 0
    return folder.with_suffix(".pt")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@both_kinds
def test_it_is_the_same_function_and_so_is_what_is_written_back(
    kind, published, imported, tmp_path
):
    route = CODES[kind]["de"], CODES[kind]["en"]
    assert_same_function(imported(kind), published(kind), *route)
    assert (
        mnmt("export", imported(kind), "--format", "transformers", "--destdir", tmp_path / "x") == 0
    )
    assert_same_function(imported(kind), tmp_path / "x", *route)
    before, after = Oracle(published(kind)), Oracle(tmp_path / "x")
    assert after.tokenizer.get_vocab() == before.tokenizer.get_vocab()
    torch.testing.assert_close(after.model.state_dict(), before.model.state_dict(), rtol=0, atol=0)
    assert Checkpoint.load(import_from(tmp_path / "x")).card.pretrained.licence == "cc-by-nc-4.0"


@both_kinds
def test_real_text_in_eleven_languages_gets_the_same_ids(kind, corpora, tmp_path):
    texts = [path.read_text().splitlines() for path in (corpora / "ntrex").glob("*.txt")]
    assert len(texts) == 11
    sample = [x for lines in texts for x in lines[:150]]
    make_tokenizer(kind, tmp_path / "x", sample, 4000).save_pretrained(tmp_path / "x")
    make_model(4400).save_pretrained(tmp_path / "x")
    segmenter = Checkpoint.load(import_from(tmp_path / "x")).card.vocabulary.shared
    lines = [x for own in texts for x in own[::8]]
    ours = segmenter.encode(lines)
    if kind == "nllb":
        moses = MosesPunctNormalizer(norm_numbers=False, norm_quote_commas=False)
        lines = list(map(moses.normalize, lines))
    tokenizer = Oracle(tmp_path / "x").tokenizer
    ids = tokenizer.convert_tokens_to_ids(segmenter.pieces)
    theirs = tokenizer(lines, add_special_tokens=False).input_ids
    assert [[ids[x] for x in row] for row in ours] == theirs
    assert any(UNK in row for row in ours)


TYPESET = "„Der Hund“ – er sieht «die Katze»… (wirklich ) : it’s 2\u00a0500."
PLAIN = """"Der Hund" - er sieht "die Katze"... (wirklich): it's 2 500."""


@pytest.fixture(scope="module")
def punctuated(tmp_path_factory):
    """A folder of NLLB's kind that has pieces for plain punctuation only."""
    folder = tmp_path_factory.mktemp("punctuated") / "x"
    make_tokenizer("nllb", folder, TEXT["de"] + [PLAIN] * 50, 300).save_pretrained(folder)
    make_model(600).save_pretrained(folder)
    return folder


def test_nllb_reads_typeset_punctuation_as_plain(punctuated, tmp_path):
    checkpoint = import_from(punctuated, "--languages", "en,de")
    assert mnmt("export", checkpoint, "--destdir", tmp_path / "x") == 0
    route = {"source": "de", "target": "en"}
    for model in map(Translator.load, (checkpoint, tmp_path / "x")):
        typeset, plain = (
            (model.nbest([x], 1, **route, raw=True, max_len_b=5), model.score([x], [x], **route))
            for x in (TYPESET, PLAIN)
        )
        assert typeset == plain

    stored = []
    for name, line in (("typeset", TYPESET), ("plain", PLAIN)):
        for code in ("de", "en"):
            write_lines(tmp_path / f"{name}.{code}", [f"{x} {line}" for x in TEXT[code][:20]])
        options = {"trainpref": tmp_path / name, "vocab_from": checkpoint, "workers": 1}
        prepare(destdir=tmp_path / name, lang_pairs=["en-de"], **options)
        small = tmp_path / f"{name}.pt"
        flags = ["--languages", "en,de", "--keep-pieces-of", tmp_path / f"{name}.de"]
        assert mnmt("import", punctuated, "--output", small, *flags) == 0
        pieces = Checkpoint.load(small).card.vocabulary.shared.pieces
        stored.append((pieces, (tmp_path / name / "ids.bin").read_bytes()))
    assert stored[0] == stored[1]


@pytest.mark.parametrize("name", ["checkpoint.pt", "export"])
def test_so_does_an_import_of_the_last_release(name):
    model = Translator.load(Path(__file__).parents[1] / "fixtures" / "v2" / name)
    typeset, plain = (
        model.score([x], ["Hund"], source="en", target="de")
        for x in ("A dog—a cat ", "A dog - a cat")
    )
    assert typeset == plain


def test_punctuation_that_was_added_to_the_tokenizer_stays(punctuated, tmp_path):
    copy = Oracle(punctuated)
    copy.tokenizer.add_tokens(["’"])
    for part in (copy.tokenizer, copy.model):
        part.save_pretrained(tmp_path / "x")
    segmenter = Checkpoint.load(import_from(tmp_path / "x")).card.vocabulary.shared
    (ids,) = segmenter.encode([TYPESET])
    assert segmenter.ids["’"] in ids and UNK not in ids


@both_kinds
@pytest.mark.parametrize("trimmed", [False, True])
def test_the_written_tokenizer_keeps_its_settings(kind, trimmed, published, tmp_path):
    folder, codes = shutil.copytree(published(kind), tmp_path / "x"), CODES[kind]
    edit_json(folder / "tokenizer_config.json", model_max_length=512)
    flags = ["--keep-pieces-of", write_lines(tmp_path / "text", TEXT["en"])] * trimmed
    export = ["export", import_from(folder, "--languages", "af,de,en,ru", *flags)]
    for name, flags, languages in (
        ("all", [], (codes["en"], None)),
        ("one", ["--directions", "ru-de"], (codes["ru"], codes["de"])),
    ):
        assert mnmt(*export, "--format", "transformers", "--destdir", tmp_path / name, *flags) == 0
        tokenizer = Oracle(tmp_path / name).tokenizer
        assert (tokenizer.src_lang, tokenizer.tgt_lang) == languages
        assert tokenizer.model_max_length == 512
        assert tokenizer.decode(tokenizer("a").input_ids[0]).strip("_") == languages[0]
        # transformers 4 fails on a list under the newer name.
        config = json.loads((tmp_path / name / "tokenizer_config.json").read_text())
        assert "extra_special_tokens" not in config
        assert len(config["additional_special_tokens"]) >= 100


def test_a_tokenizer_with_no_length_gets_the_models(imported, tmp_path):
    flags = ["--format", "transformers", "--destdir", tmp_path / "x"]
    assert mnmt("export", imported("nllb"), *flags) == 0
    assert Oracle(tmp_path / "x").tokenizer.model_max_length == 1024


def test_both_engines_and_an_export_search_and_score_alike(imported, tmp_path):
    assert mnmt("export", imported("nllb"), "--destdir", tmp_path / "x") == 0
    assert [path.name for path in (tmp_path / "x").iterdir() if path.is_dir()] == ["to_all"]
    models = [Translator.load(imported("nllb"), engine=x) for x in ("torch", "ctranslate2")]
    lines, found = TEXT["en"][:5], []
    for model in (*models, Translator.load(tmp_path / "x")):
        rows = [
            model.nbest(lines, 2, source="en", target=x, raw=True, min_len=3) for x in ("de", "ru")
        ]
        found.append([each for own in rows for row in own for each in row])
        (score,) = model.score(lines[:1], [found[-1][0].text], source="en", target="de")
        assert score == pytest.approx(found[0][0].score, abs=0.02)
    for other in found[1:]:
        assert [x.text for x in other] == [x.text for x in found[0]]
        assert [x.score for x in other] == pytest.approx([x.score for x in found[0]], abs=1e-4)
    decoders = [model.model.decoder(model.route("en", "de").direction) for model in models]
    pair = Pair(*decoders[0].source.encode([lines[0], found[0][0].text]))
    (ours,), (theirs,) = (decoder.attend([pair]) for decoder in decoders)
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    "layout", ["shards", "bin", "bin shards", "json only", "pieces", "pieces and ids", "half"]
)
def test_every_layout_gives_the_same_model(layout, published, imported, tmp_path):
    folder, model = (
        shutil.copytree(published("nllb"), tmp_path / "x"),
        Oracle(published("nllb")).model,
    )
    if layout == "json only":
        (folder / "sentencepiece.bpe.model").unlink()
    elif layout.startswith("pieces"):  # as transformers 4 saved them
        tokens = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
        stated = {each.pop("id"): each for each in tokens if "ids" in layout}
        (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": stated}))
        (folder / "tokenizer.json").unlink()
    else:
        (folder / "model.safetensors").unlink()
    if layout in ("shards", "half"):
        (model.half() if layout == "half" else model).save_pretrained(folder, max_shard_size="60KB")
    elif layout == "bin":
        torch.save(model.state_dict(), folder / "pytorch_model.bin")
    elif layout == "bin shards":
        files = {name: f"pytorch_model-{len(name) % 2}.bin" for name in model.state_dict()}
        for file in set(files.values()):
            torch.save(
                {k: x for k, x in model.state_dict().items() if files[k] == file}, folder / file
            )
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": files}))
    ours, expected = (
        Checkpoint.load(import_from(folder, "--languages", "en,de,ru")),
        Checkpoint.load(imported("nllb")),
    )
    tolerance = 2e-3 if layout == "half" else 0
    torch.testing.assert_close(
        ours.network().state_dict(), expected.weights, rtol=0, atol=tolerance
    )
    assert ours.card.vocabulary == expected.card.vocabulary


@both_kinds
@pytest.mark.parametrize("trimmed", [False, True])
def test_added_tokens_and_languages_come_along(kind, trimmed, published, tmp_path):
    copy, code = Oracle(published(kind)), {"nllb": "tyv_Cyrl", "m2m": "tyv"}[kind]
    copy.tokenizer.add_tokens(["Zebra", "<sep>"])
    copy.tokenizer.add_tokens([code if kind == "nllb" else f"__{code}__"], special_tokens=True)
    for part in (copy.tokenizer, copy.model):
        part.save_pretrained(tmp_path / "x")
    lines = ["Das Zebra sieht <sep> ein Zebra.", *TEXT["de"][:2]]
    flags = ["--keep-pieces-of", write_lines(tmp_path / "text", lines + TEXT["en"])] * trimmed
    checkpoint = import_from(tmp_path / "x", "--languages", f"de,en,{code}", *flags)
    assert code in Translator.load(checkpoint).languages
    assert mnmt("export", checkpoint, "--format", "transformers", "--destdir", tmp_path / "y") == 0
    for folder in ("y",) if trimmed else ("x", "y"):
        assert_same_function(
            checkpoint, tmp_path / folder, CODES[kind]["de"], CODES[kind]["en"], lines
        )


@both_kinds
def test_a_smaller_vocabulary_keeps_its_texts_pieces_and_every_character(
    kind, published, imported, tmp_path
):
    files = [write_lines(tmp_path / code, TEXT[code]) for code in ("en", "de")]
    folder = shutil.copytree(published(kind), tmp_path / "x")
    small = Checkpoint.load(import_from(folder, "--languages", "en,de", "--keep-pieces-of", *files))
    ours, whole = (
        small.card.vocabulary.shared,
        Checkpoint.load(imported(kind)).card.vocabulary.shared,
    )
    assert len(ours) < 0.8 * len(whole)

    def cut(segmenter, code):
        return [[segmenter.pieces[x] for x in row] for row in segmenter.encode(TEXT[code][:50])]

    assert cut(ours, "de") == cut(whole, "de")
    assert cut(ours, "ru") != cut(whole, "ru")
    assert {piece for piece in whole.pieces if len(piece) == 1} <= set(ours.pieces)
    assert_same_function(small.path, published(kind), CODES[kind]["de"], CODES[kind]["en"])


@both_kinds
def test_a_special_token_in_the_text_is_text(kind, imported):
    (ids,) = Checkpoint.load(imported(kind)).card.vocabulary.shared.encode(["a </s> <pad> __de__"])
    assert min(ids) >= UNK


def test_a_name_is_fetched_from_the_hub_without_code_or_spare_weights(
    published, tmp_path, monkeypatch
):
    asked, snapshot = [], shutil.copytree(published("m2m"), tmp_path / "0123456789")
    monkeypatch.setattr(
        "fairseq_mnmt.checkpoints.pretrained.folder.snapshot_download",
        lambda _, **x: asked.extend(x["allow_patterns"]) or snapshot,
    )
    assert mnmt("import", "someone/m2m", "--output", tmp_path / "model.pt") == 0
    card = Checkpoint.load(tmp_path / "model.pt").card
    assert str(card.pretrained) == "someone/m2m at 01234567, licence cc-by-nc-4.0"
    assert len(card.languages) == 100
    assert {pattern.rpartition(".")[2] for pattern in asked} == {
        "json",
        "model",
        "md",
        "safetensors",
    }


def test_the_report_says_that_supervised_directions_are_unknown(published, imported, tmp_path):
    for code in CODES["nllb"]:
        write_lines(tmp_path / f"test.{code}", TEXT[code][:2])
    settings = {"testpref": tmp_path / "test", "evaluations": "supervised,zero-shot", "beam": 1}
    results = evaluate(imported("nllb"), destdir=tmp_path / "a", **settings)
    assert "its supervised directions are unknown" in results.notes[0]
    assert "cc-by-nc-4.0" in (tmp_path / "a/tables/systems.csv").read_text()
    assert len(results.cells) == 6

    named = import_from(shutil.copytree(published("nllb"), tmp_path / "x"), "--lang-pairs", "en-de")
    results = evaluate(named, destdir=tmp_path / "b", **settings)
    assert not results.notes
    assert [each.directions for each in results.summaries] == [2, 4]


class Trap:
    def __reduce__(self):
        return print, ("code ran",)


def pickled_trap(folder):
    (folder / "model.safetensors").unlink()
    torch.save({"model.shared.weight": Trap()}, folder / "pytorch_model.bin")


def untied(folder):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    weights["lm_head.weight"] = weights["model.shared.weight"] + 1
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    edit_json(folder / "config.json", tie_word_embeddings=False)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda x: edit_json(
                x / "config.json", model_type="marian", architectures=["MarianMTModel"]
            ),
            "is a MarianMTModel",
        ),
        (lambda x: edit_json(x / "config.json", scale_embedding=False), "scale_embedding False"),
        (lambda x: edit_json(x / "config.json", encoder_layers=3), "lacks the tensor"),
        (lambda x: edit_json(x / "config.json", encoder_layers=1), "more layers than"),
        (lambda x: edit_json(x / "config.json", decoder_ffn_dim=7), "fc1.weight has the shape"),
        (
            lambda x: edit_json(x / "tokenizer_config.json", legacy_behaviour=True),
            "legacy_behaviour",
        ),
        (lambda x: (x / "config.json").unlink(), "config.json"),
        (lambda x: (x / "model.safetensors").unlink(), "has no weights"),
        (
            lambda x: (x / "model.safetensors").write_text("version https://git-lfs"),
            "model.safetensors",
        ),
        (lambda x: (x / "tokenizer.json").write_text("{"), "the tokenizer of"),
        (shutil.rmtree, "neither a folder nor a name"),
        (pickled_trap, "pytorch_model.bin"),
        (untied, "must be tied"),
    ],
)
def test_what_cannot_be_imported_gets_one_line(spoil, message, published, tmp_path, capsys):
    spoil(shutil.copytree(published("nllb"), tmp_path / "x"))
    capsys.readouterr()
    assert mnmt("import", tmp_path / "x", "--output", tmp_path / "model.pt") == 1
    printed = capsys.readouterr()
    assert message in printed.err.splitlines()[-1]
    assert not printed.out and not (tmp_path / "model.pt").exists()


@both_kinds
def test_the_readme_has_the_licence_and_its_code_runs(
    kind, imported, tmp_path, monkeypatch, capsys
):
    assert (
        mnmt("export", imported(kind), "--format", "transformers", "--destdir", tmp_path / "x") == 0
    )
    monkeypatch.chdir(tmp_path / "x")
    text = Path("README.md").read_text()
    assert "licence is `cc-by-nc-4.0`" in text
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    assert capsys.readouterr().out.strip()
