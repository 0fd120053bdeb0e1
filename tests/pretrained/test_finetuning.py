import fairseq_jobs
import pytest
from fake_systems import write_lines
from models_for_tests import train
from pretrained_models import TEXT, assert_same_function

from fairseq_mnmt import Translator, prepare
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main

pytestmark = pytest.mark.slow

EN, DE, RU = "eng_Latn", "deu_Latn", "rus_Cyrl"
BRIEF = ["--preset", "finetune", "--max-tokens", 200, "--warmup-updates", 1, "--disable-validation"]


def data_for(model, folder, *codes):
    for code in ("en", *codes):
        write_lines(folder / f"train.{code}", TEXT[code])
    pairs = [f"en-{code}" for code in codes]
    options = {"trainpref": folder / "train", "vocab_from": model, "workers": 1}
    return prepare(destdir=folder / "data", lang_pairs=pairs, **options).destdir


@pytest.fixture(scope="module")
def data(imported, tmp_path_factory):
    return data_for(imported("nllb"), tmp_path_factory.mktemp("data"), "de", "ru")


def best(model, source, target):
    return Translator.load(model).nbest(TEXT[source][:8], 2, source=source, target=target)


@pytest.mark.parametrize(
    ("flags", "folder"),
    [
        ([], ""),
        (["--arch", "mnmt_emb"], f"to_{EN}"),
        (["--arch", "mnmt_attn", "--private-rank", 2], f"to_{EN}"),
        (["--arch", "mnmt_cpg"], f"{DE}_to_{EN}"),
    ],
)
def test_a_fine_tuned_model_is_written_back(flags, folder, imported, data, tmp_path):
    flags = [*BRIEF, *flags, "--lr", 0.002, "--max-update", 4]
    model = train(data, tmp_path / "run", "--finetune-from-model", imported("nllb"), *flags)
    assert best(model, "de", "en") != best(imported("nllb"), "de", "en")
    assert Checkpoint.load(model).card.pretrained.licence == "cc-by-nc-4.0"
    assert (
        main(["export", str(model), "--format", "transformers", "--destdir", f"{tmp_path}/x"]) == 0
    )
    assert_same_function(model, tmp_path / "x" / folder, DE, EN)


def test_a_tagged_corpus_is_trained_and_a_resume_notices_its_weight(imported, data, tmp_path):
    def prepared(weight):
        text = data.parent / "train"
        back = f"{{path: {text}, direction: ru-de, tag: true, weight: {weight}}}"
        write_lines(listing := tmp_path / "list.yaml", ["pairs:", f" de-ru: [{text}, {back}]"])
        folder = tmp_path / f"data{weight}"
        return prepare(corpus_list=listing, vocab_from=imported("nllb"), destdir=folder).destdir

    flags = ["--finetune-from-model", imported("nllb"), *BRIEF, "--update-freq", 4]
    model = train(prepared(1), run := tmp_path / "run", *flags, "--max-update", 1)
    rows = {row.name.split("/")[0]: row.batches for row in Checkpoint.load(model).card.budget}
    assert rows[f"{RU}-{DE} tagged {data.parent.name}"] == 1
    result = fairseq_jobs.run("train", prepared(2), *flags, "--max-update", 2, "--save-dir", run)
    assert "other weights, directions or tags" in fairseq_jobs.refusal(result)


def test_low_rank_training_of_one_language_leaves_the_others_and_resumes(imported, data, tmp_path):
    flags = ["--finetune-from-model", imported("nllb"), "--arch", "mnmt_dec", "--private-rank", 2]
    flags += [*BRIEF, "--train-only", "de", "--directions", "en-de,de-en"]
    train(data, tmp_path, *flags, "--max-update", 2)
    model = train(data, tmp_path, *flags, "--max-update", 4)
    assert Checkpoint.load(model).updates == 4
    for route in (("de", "en"), ("de", "ru"), ("en", "ru")):
        assert best(model, *route) == best(imported("nllb"), *route)
    assert best(model, "en", "de") != best(imported("nllb"), "en", "de")


def test_an_added_language_learns_characters_that_the_model_lacked(imported, tmp_path, caplog):
    text, added = write_lines(tmp_path / "text", TEXT["tr"]), tmp_path / "added.pt"
    assert "ğ" not in Checkpoint.load(imported("m2m")).card.vocabulary.shared.ids
    command = ["add-language", imported("m2m"), "tr", "--text", text, "--output", added]
    assert main([*map(str, command), "--vocab-size", "450", "--like", "de"]) == 0
    flags = ["--finetune-from-model", added, *BRIEF, "--train-only", "tr", "--directions", "en-tr"]
    flags += ["--arch", "mnmt_dec", "--lr", 0.01, "--dropout", 0, "--max-update", 60]
    model = train(data_for(added, tmp_path, "tr"), tmp_path / "run", *flags)
    assert set("".join(x.text for row in best(model, "en", "tr") for x in row)) & set("ğış")
    assert best(model, "de", "en") == best(imported("m2m"), "de", "en")

    assert (
        main(["export", str(model), "--format", "transformers", "--destdir", f"{tmp_path}/x"]) == 0
    )
    assert "its directions are left out" in caplog.text
    assert main(["export", str(model), "--destdir", f"{tmp_path}/y"]) == 0
    assert best(tmp_path / "y", "en", "tr") == best(model, "en", "tr")


def test_a_flag_that_would_change_the_function_is_refused(imported, data, tmp_path):
    flags = ["--finetune-from-model", imported("nllb"), "--arch", "mnmt_attn", "--rotary"]
    result = fairseq_jobs.run(
        "train", data, "--save-dir", tmp_path, *flags, *BRIEF, "--max-update", 1
    )
    assert result.returncode == 1 and "has --rotary False, not True" in result.stderr
