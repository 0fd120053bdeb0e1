"""An export's README, as the hub's own library reads it."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from huggingface_hub import ModelCard

from fairseq_mnmt import Translator
from fairseq_mnmt.data.card import Pretrained
from fairseq_mnmt.decoding.readme import readme
from fairseq_mnmt.decoding.recommendations import Advice, Recommendation, Way, remember
from fairseq_mnmt.languages import Direction

STORED = Path(__file__).parents[1] / "fixtures" / "v1" / "export"
DE_EN, DE_RU = Direction("de", "en"), Direction("de", "ru")
GOOD = Way(51.26, 17.0, 0.98, None, {"bleu": 30.04, "chrf": 51.26})
BAD = Way(9.0, 12.0, 1.7, "no better than copying", {"bleu": 0.1, "chrf": 11.0})


def card_of(directions=(DE_EN,), licence=None, origin=None):
    model = Translator.load(STORED).model
    model.card.pretrained = origin
    return ModelCard(readme(model, {"x": directions}, "x", licence, int8=False, tokens=False))


def test_it_has_the_scores_and_failures_of_what_was_exported(mnmt, babbler, tmp_path):
    path = shutil.copy(babbler(), tmp_path)
    model = Translator.load(path).model
    good = Recommendation(DE_EN, Advice.DIRECT, {Advice.DIRECT: GOOD}, [], 14.0, "a|`b\n---", 1000)
    ways = {Advice.HUB: GOOD, Advice.DIRECT: BAD}
    bad = replace(good, direction=DE_RU, advice=Advice.HUB, ways=ways, pivots=["en"])
    known = {DE_EN: good, DE_RU: bad, DE_EN.reverse: replace(good, direction=DE_EN.reverse)}
    remember(model.recommendations_file, model.summary.fingerprint, known)
    flags = ["--directions", "de-en,de-ru,en-ru", "--license", "CC BY-SA 4.0"]
    assert mnmt("export", path, "--destdir", tmp_path / "ours", *flags)[0] == 0

    card = ModelCard.load(tmp_path / "ours" / "README.md")
    data = card.data
    assert (data.language, data.license) == (["de", "en", "ru"], "cc-by-sa-4.0")
    assert (data.pipeline_tag, data.model_name) == ("translation", "ours")
    assert [(x.dataset_config, x.metric_type, x.metric_value) for x in data.eval_results] == [
        ("de-en", "bleu", 30.04),
        ("de-en", "chrf", 51.26),
        ("de-ru", "bleu", 0.1),
        ("de-ru", "chrf", 9.0),
    ]
    assert {
        "| `de-en` | `a b ---` | 1,000 | 30.0 | 51.3 | 0.98 | 14.0 | 17.0 | – "
        "| translate directly |",
        "| `de-ru` **failed** | `a b ---` | 1,000 | 0.1 | 9.0 | 1.70 | 14.0 | 12.0 | – "
        "| go through English: `--pivot-lang en` |",
        "- `de-ru`: the output is no better than copying.",
        "Never evaluated: `en-ru`.",
        "Its maker offers it under `CC BY-SA 4.0`.",
    } <= set(card.text.splitlines())


def test_nothing_is_guessed():
    card = card_of()
    assert card.data.license is None and card.data.eval_results is None
    assert "never evaluated" in card.text and "has stated none" in card.text


@pytest.mark.parametrize(
    ("given", "origin", "expected"),
    [
        ("Apache-2.0", None, ("apache-2.0", None)),
        ("Community: use #1\n---", None, ("other", "community-use-1")),
        ("社区许可", None, ("other", None)),
        (None, "cc-by-nc-4.0", ("cc-by-nc-4.0", None)),
        ("cc-by-nc-sa-4.0", "cc-by-nc-4.0", ("cc-by-nc-sa-4.0", None)),
    ],
)
def test_a_licence_is_one_that_the_hub_takes(given, origin, expected):
    card = card_of(licence=given, origin=origin and Pretrained("a/b", "12ab", origin, True))
    assert (card.data.license, card.data.license_name) == expected
    assert card.data.base_model == (origin and "a/b")
    assert (f"`{origin}`, and applies to this one too" in card.text) == bool(origin)


def test_its_header_has_only_iso_codes_and_its_text_has_all():
    codes = ["deu_Latn", "pt-BR", "no", "bzd", "zho_simpl", "qaa", "dialect2"]
    card = card_of([Direction("en", code) for code in codes])
    assert card.data.language == ["bzd", "de", "en", "no", "pt", "zh"]
    assert all(f"- `{code}`" in card.text for code in codes) and "`bzd`: Bribri" in card.text


def test_an_empty_licence_is_refused(mnmt, tmp_path):
    status, _, error = mnmt("export", "model.pt", "--destdir", tmp_path, "--license", " ")
    assert status == 1 and "--license is empty" in error
