"""`fairseq-train` on the built-in corpus."""

from statistics import fmean

import fairseq_jobs
import pytest
import sacrebleu
from models_for_tests import ARCHS, shape, summary_of, train

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

QUICK = [*shape(16), "--max-tokens", 128, "--valid-lines", 4]
SUPERVISED = ["de-en", "en-de", "en-ru", "en-tr", "ru-en", "tr-en"]


def bleu(translator, corpus, direction):
    source, target = ((corpus / f"test.{code}").read_text().splitlines() for code in direction)
    output = translator.translate(source, source=direction.source, target=direction.target, beam=1)
    return sacrebleu.corpus_bleu(output, [target]).score


@pytest.mark.parametrize("arch", ARCHS)
def test_learns_the_built_in_corpus(arch, trained, demo_corpus):
    translator = Translator.load(trained(arch))
    scores = [bleu(translator, demo_corpus, Direction.parse(name)) for name in SUPERVISED]
    assert fmean(scores) >= 90


def test_the_lstm_learns_with_generated_parameters(demo_data, demo_corpus, tmp_path):
    flags = ["--arch", "mnmt_cpg", "--backbone", "lstm", "--encoder-embed-dim", 48, "--dropout", 0]
    flags += ["--lr", 0.01, "--warmup-updates", 20, "--max-tokens", 512, "--max-update", 250]
    model = train(demo_data, tmp_path, *flags, "--directions", "de-en")
    assert bleu(Translator.load(model), demo_corpus, Direction("de", "en")) >= 80


def test_logs_each_direction_and_the_budget(demo_data, tmp_path):
    flags = ["--arch", "mnmt_shared", "--max-update", 4, "--update-freq", 20, "--valid-zero-shot"]
    flags += ["--log-format", "json", "--log-interval", 4, "--save-dir", tmp_path]
    output = fairseq_jobs.run("train", demo_data, *QUICK, *flags).stdout
    (training,), (validation,) = (fairseq_jobs.logged(output, t) for t in ("train_inner", "valid"))
    losses = [float(training[f"loss_{name}"]) for name in SUPERVISED]
    assert min(losses) < float(training["loss"]) < max(losses)
    for metric in ("loss", "bleu"):
        mean = fmean(float(validation[f"valid_{metric}_{name}"]) for name in SUPERVISED)
        assert float(validation[f"valid_{metric}"]) == pytest.approx(mean, abs=0.002)
    assert {"valid_bleu_zero_shot", "valid_bleu_de-ru"} <= validation.keys()

    budget = Checkpoint.load(tmp_path / "checkpoint_last.pt").card.budget
    assert sum(row.batches for row in budget) == 80
    assert sum(row.seen for row in budget) == pytest.approx(4 * float(training["bsz"]), abs=0.3)
    assert "% of budget" in output
    assert "saving every 1000 updates" in output


def test_validation_bleu_is_sacrebleus_on_the_text(trained, demo_corpus):
    path = trained("mnmt_emb")
    source, target = ((demo_corpus / f"valid.{c}").read_text().splitlines() for c in ("en", "ru"))
    output = Translator.load(path).translate(source, source="en", target="ru", beam=1)
    logged = Checkpoint.load(path).card.validations[-1]["bleu_en-ru"]
    assert logged == pytest.approx(sacrebleu.corpus_bleu(output, [target]).score, abs=0.001)


@pytest.mark.parametrize(("metric", "best"), [("loss", min), ("bleu", max)])
def test_either_mean_chooses_the_best_checkpoint(metric, best, demo_data, tmp_path):
    flags = ["--arch", "mnmt_attn", "--max-update", 60, "--save-interval-updates", 20]
    flags += ["--lr", 0.02, "--warmup-updates", 1, "--best-checkpoint-metric", metric]
    history = Checkpoint.load(train(demo_data, tmp_path, *QUICK, *flags)).card.validations
    assert len({entry[metric] for entry in history}) == 3
    expected = best(history, key=lambda entry: entry[metric])["update"]
    assert Checkpoint.load(tmp_path / "checkpoint_best.pt").updates == expected


@pytest.mark.parametrize(
    "flags",
    [
        ["--optimizer", "adam", "--lr-scheduler", "inverse_sqrt", "--warmup-updates", 2],
        ["--optimizer", "nag", "--lr", 0.3, "--clip-norm", 1],
        ["--optimizer", "adafactor", "--lr-scheduler", "mnmt_trapezoid", "--warmup-updates", 2],
        ["--optimizer", "sgd", "--lr", 0.3, "--max-tokens-valid", 64, "--batch-size-valid", 2],
        ["--bf16", "--post-norm", "--warmup-updates", 2],
        ["--restrict-output", "--autoencode", 0.3, "--warmup-updates", 2],
    ],
)
def test_other_optimizers_and_settings_lower_the_loss(flags, demo_data, tmp_path):
    steps = ["--arch", "mnmt_dec", "--max-update", 20, "--validate-interval-updates", 10]
    model = train(demo_data, tmp_path, *QUICK, *steps, "--lr", 0.01, *flags)
    first, last = Checkpoint.load(model).card.validations
    assert last["loss"] < first["loss"]


@pytest.mark.parametrize(("update_freq", "is_warned"), [(1, True), (2, False)])
def test_adam_on_one_direction_an_update_gets_a_warning(
    update_freq, is_warned, demo_data, tmp_path
):
    flags = ["--arch", "mnmt_emb", "--optimizer", "adam", "--update-freq", update_freq]
    result = fairseq_jobs.run(
        "train", demo_data, *QUICK, *flags, "--max-update", 1, "--save-dir", tmp_path
    )
    assert result.returncode == 0
    assert ("only one direction" in result.stdout) == is_warned


def test_remedies_teach_directions_that_stay_zero_shot(demo_data, demo_corpus, tmp_path):
    remedies = "--autoencode 0.1 --autoencode-noise 0.2 --forward-translate 0.5"
    flags = ["--arch", "mnmt_prepend", *shape(64, 2), "--dropout", 0, "--max-tokens", 384]
    flags += ["--max-update", 600, "--warmup-updates", 20, "--restrict-output", *remedies.split()]
    translator = Translator.load(train(demo_data, tmp_path, *flags))
    card = summary_of(tmp_path).card
    assert list(map(str, card.supervised)) == SUPERVISED
    assert " ".join(card.remedies) == f"{remedies} --synthetic-start 0.5 --restrict-output"
    assert bleu(translator, demo_corpus, Direction("de", "ru")) > 50


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--task", "translation"], "works only with --task mnmt"),
        (["--max-update", 0], "would never end"),
        (["--max-epoch", 3], "has no epochs"),
        (["--criterion", "cross_entropy"], "needs --criterion mnmt_cross_entropy"),
        (["-s", "de", "-t", "en"], "--directions de-en"),
        (["--best-checkpoint-metric", "ter"], "--best-checkpoint-metric: 'ter'"),
        (["--valid-subset", "dev"], "no 'dev' set"),
        (["--max-tokens-valid", "many"], "--max-tokens-valid must be a whole number"),
        (["--precision", "half"], "--precision: 'half'"),
        (["--train-only", "xx"], "Unknown language 'xx'"),
    ],
)
def test_a_mistake_gets_one_line(flags, message, demo_data, tmp_path):
    usual = [
        "--arch",
        "mnmt_emb",
        "--max-update",
        1,
        "--save-dir",
        tmp_path,
        "--model-size",
        "tiny",
    ]
    result = fairseq_jobs.run("train", demo_data, *usual, *flags)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.glob("*.pt"))


def test_info_describes_a_model_and_a_data_folder(trained, demo_data, tmp_path, capsys):
    path = trained("mnmt_attn")
    counts = Checkpoint.load(path).network().parameter_counts()
    assert main(["info", str(path)]) == 0
    shown = capsys.readouterr().out
    facts = ["mnmt_attn --model-size tiny", ", ".join(SUPERVISED), "6 directions", "% of budget"]
    facts += [f"{counts.shared:,}", f"de {counts.by_owner['de']:,}", f"{counts.active:,} in one"]
    assert [fact for fact in facts if fact not in shown] == []

    assert main(["info", str(demo_data)]) == 0
    assert "languages     de, en, ru, tr" in capsys.readouterr().out
    assert main(["info", str(tmp_path)]) == 1
    assert "neither a model nor" in capsys.readouterr().err
