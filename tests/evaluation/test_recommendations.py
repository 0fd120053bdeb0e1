"""Floors, the rule that recommends a way, and how a model remembers it."""

import logging
from types import SimpleNamespace

import pytest
from fake_systems import (
    TEXT,
    FakeModel,
    FakeTranslator,
    run,
    write_lines,
    write_report,
    write_test_set,
)
from models_for_tests import untrained_checkpoint
from sacrebleu import corpus_bleu, corpus_chrf

from fairseq_mnmt import Translator, evaluate
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.recommendations import Advice, Recommendation, Way, carried, remember
from fairseq_mnmt.evaluation.recommend import Trial, recommend
from fairseq_mnmt.evaluation.report.tables import all_tables
from fairseq_mnmt.evaluation.report.text import findings, format_results
from fairseq_mnmt.languages import Direction, parse_directions

PAIRS = "de-en,de-fr"  # The hub is German.


@pytest.fixture(autouse=True)
def few_lines_are_enough(monkeypatch):
    monkeypatch.setattr("fairseq_mnmt.evaluation.score.LEAST_SEGMENTS", 3)


def changed(model, direction, change):
    """The model, with `change` applied to one direction's outputs."""
    translate = model.translate

    def other(lines, hop):
        outputs = translate(lines, hop)
        return list(map(change, outputs)) if str(hop) == direction else outputs

    model.translate = other
    return model


def judged(tmp_path, model, direction, **keywords):
    results, _ = run(tmp_path, model, evaluations=None, **keywords)
    route = Direction.parse(direction)
    (cell,) = (each for each in results.cells if each.route == route)
    found = {x.recommendation.direction: x.recommendation for x in results.recommendations}
    return results, cell.floors, found[route]


def test_a_copier_is_marked_and_sent_through_the_hub(tmp_path):
    results, floors, found = judged(tmp_path, FakeModel("a", PAIRS, copies="en-fr"), "en-fr")
    texts = TEXT["en"], [TEXT["fr"]]
    assert floors.scores["copying"]["chrf"] == pytest.approx(corpus_chrf(*texts).score)
    assert floors.scores["copying"]["bleu"] == pytest.approx(corpus_bleu(*texts).score)
    assert "≤ copying" in floors.marks
    assert (found.words, found.flags, found.failed) == (
        "go through German",
        "--pivot-lang de",
        True,
    )
    assert "translate directly (5), go through German (1)" in findings(results)[-1]
    assert all_tables(results)["direct.bleu"].rows[1][-1].marked
    assert "via de" in format_results(results, 80)
    assert "system" not in all_tables(results)["paper.bleu"].note  # It has no rival.


def test_fluent_output_that_ignores_its_source_is_of_no_use(tmp_path):
    model = changed(FakeModel("a", "de-fr"), "de-fr", lambda _: TEXT["fr"][0])
    _, floors, found = judged(tmp_path, model, "de-fr", metrics="bleu")
    assert floors.marks == ["≤ other line"]
    assert found.words == "do not use" and "do not rely" in found.warning()


def test_a_third_language_fails_though_it_beats_the_floors(tmp_path):
    french = dict(zip(TEXT["en"], TEXT["fr"], strict=True))
    mixed = {x: " ".join([*x.split()[1:3], *y.split()[3:]]) for x, y in french.items()}
    model = changed(FakeModel("a", "ru-en,ru-fr"), "ru-en", mixed.get)
    _, floors, found = judged(tmp_path, model, "ru-en", languages="ru,en")
    assert not floors.marks
    assert "wrong language" in found.warning()


def test_overlong_output_gains_nothing_by_its_length(tmp_path):
    def padded(line):
        return f"{' '.join(TEXT['fr'][:2])} {line}"

    _, floors, found = judged(tmp_path, changed(FakeModel("a", "de-fr"), "de-fr", padded), "de-fr")
    assert floors.marks == ["overlong"] and floors.length > 2
    assert floors.chrf > floors.highest() + 2
    assert found.advice is Advice.NONE


def test_the_dictionary_is_a_floor_and_a_way(tmp_path):
    model = FakeModel("a", "de-fr", drop=0.6)
    entries = {x[:-1]: y[:-1] for x, y in zip(TEXT["de"], TEXT["fr"], strict=True)}
    model.dictionary = Dictionary({"de-fr": entries, "fr-de": {}})
    results, floors, found = judged(tmp_path, model, "de-fr")
    assert floors.marks == ["≤ dictionary"] and floors.highest() == pytest.approx(100)
    assert (found.flags, found.failed) == ("--search dictionary", False)
    assert results.recommendations[1].recommendation.advice is Advice.DIRECT


@pytest.mark.parametrize("kind", ["pairwise", "dictionary"])
def test_a_system_with_no_direct_way_is_not_said_to_take_one(tmp_path, monkeypatch, kind):
    model = FakeModel("a", "en-de,en-fr")
    model.is_pairwise = kind == "pairwise"
    monkeypatch.setattr(FakeTranslator, "is_network", kind != "dictionary")
    results, _, found = judged(tmp_path, model, "de-fr")
    assert (found.words, found.brief, found.flags) == ("go through English", "via en", "")
    assert "chrF is 100.0 through English, against" in found.evidence
    assert "translate directly (4), go through English (2)" in findings(results)[-1]
    assert not results.pivot_comparisons and "a has no direct way" in results.notes[0]
    assert carried({found.direction: found}, parse_directions("de-en,en-fr"))


@pytest.mark.parametrize(("bleu", "advice"), [(21, Advice.DIRECT), (27, Advice.DICTIONARY)])
def test_a_gain_in_chrf_must_outweigh_a_loss_in_bleu(bleu, advice):
    def trial(chrf, bleu):
        certain = SimpleNamespace(value=chrf, p_value=lambda _: 0.0)
        return Trial(Way(chrf, 15, 1, None, {"bleu": bleu}), certain, 15, 1000)

    test = SimpleNamespace(route=["en", "cs"], test_set=SimpleNamespace(name="test"))
    trials = {Advice.DIRECT: trial(49, 28), Advice.DICTIONARY: trial(51, bleu)}
    assert recommend(test, trials).advice is advice


def test_half_of_the_evidence_recommends_nothing(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", PAIRS), evaluations="zero-shot")
    assert not results.recommendations
    assert not run(tmp_path, FakeModel("a", "de-fr"), limit=2)[0].recommendations
    assert not run(tmp_path, FakeModel("a", "de-fr"), search="beam")[0].recommendations


def test_another_systems_few_directions_are_compared_like_with_like(tmp_path):
    folder = write_lines(tmp_path / "theirs/de-fr.txt", TEXT["fr"]).parent
    results, _ = run(tmp_path, FakeModel("a", PAIRS, copies="de-en"), folder, evaluations=None)
    out_of = [x for x in results.groups if x.name == "from-de"]
    assert [(x.directions, x.scores["chrf"].score, x.floors.length) for x in out_of] == 2 * [
        (1, 100, 1)
    ]
    assert "p chrF against a" in all_tables(results)["directions"].headers


def test_a_report_tells_of_its_limit_and_not_of_its_authors_folders(tmp_path):
    home = tmp_path / "my home"
    prefixes = [write_test_set(home / code / "test", ["de", code]) for code in ("en", "fr")]
    model = FakeModel("a", PAIRS, remedies=["--teacher /somewhere/else/big.pt"])
    results, scored = run(home, model, testpref=prefixes, limit=5)
    write_report(results, scored, report := home / "report")
    assert set(results.test_sets) == {"en/test", "fr/test"}
    for path in filter(lambda x: x.is_file(), report.rglob("*")):
        assert not any(x in path.read_text() for x in (str(tmp_path), "my home", "/somewhere"))
    for path in report.glob("tables/direct.chrf.[mct]*"):
        assert "first 5 lines" in "".join(path.read_text().splitlines()[:4]), path
    assert format_results(results, 80).startswith("Only the first 5 lines")
    assert "Only the first 5 lines" in (report / "index.html").read_text()


FAILED = Recommendation(
    Direction("de", "ru"),
    Advice.HUB,
    {Advice.HUB: Way(40, 10, 1, None), Advice.DIRECT: Way(9, 10, 1, "mostly in a wrong language")},
    pivots=["en"],
    copying=5,
    test_set="test",
    segments=100,
)


def test_an_export_recommends_only_what_it_can_do():
    known = {FAILED.direction: FAILED}
    assert carried(known, parse_directions("de-ru,de-en,en-ru")) == known
    assert carried(known, parse_directions("de-ru"))[FAILED.direction].advice is Advice.NONE
    (routed,) = carried(known, parse_directions("de-en,en-ru")).values()
    assert (routed.failed, routed.words, routed.flags) == (False, "go through English", "")
    assert not carried(known, parse_directions("de-en"))


@pytest.mark.slow
def test_a_model_remembers_until_its_weights_change(tmp_path, caplog, monkeypatch):
    model = untrained_checkpoint(tmp_path / "run" / "checkpoint_last.pt")
    before, prefix = model.read_bytes(), tmp_path / "test"
    for code in ("de", "en"):
        write_lines(tmp_path / f"test.{code}", [line[:9] for line in TEXT[code][::3]])
    given = {"testpref": prefix, "destdir": tmp_path / "report", "beam": 1, "engine": "torch"}
    for limit in (None, 3):
        evaluate(model.parent, limit=limit, **given)
    translator = Translator.load(model, engine="torch")
    found = translator.recommendations
    assert [(x.advice, x.segments) for x in found.values()] == 2 * [(Advice.NONE, 4)]
    assert model.read_bytes() == before

    file, fingerprint = translator.model.recommendations_file, translator.model.summary.fingerprint
    remember(file, fingerprint, {FAILED.direction: FAILED})
    export = tmp_path / "export"
    assert (
        main(["export", str(model), f"--destdir={export}", "--directions=de-ru,de-en,en-ru"]) == 0
    )

    def said(path, *flags):
        caplog.clear()
        text = write_lines(tmp_path / "blank.txt", [""])
        assert main(["translate", str(path), str(text), "-s", "de", "-t", "ru", *flags]) == 0
        return " ".join(x.getMessage() for x in caplog.records if x.levelno == logging.WARNING)

    assert "Instead, go through English: give --pivot-lang en." in said(export)
    assert not said(export, "--pivot-lang", "eng")
    remember(file, "other weights", {FAILED.direction: FAILED})
    assert not Translator.load(model, engine="torch").recommendations
    (export / "recommendations.json").write_text("{")
    assert "is damaged" in said(export)

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("fairseq_mnmt.evaluation.recommend.remember", refuse)
    assert evaluate(model, **given).recommendations
    assert "only the report has the recommendations" in caplog.text
