import pytest
from fake_systems import TEXT, FakeModel, run, sentencepiece_model, write_lines, write_test_set
from sacrebleu import corpus_bleu, corpus_chrf
from sentencepiece import SentencePieceProcessor

from fairseq_mnmt import score
from fairseq_mnmt.data.profiles import learn_identifier
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation import plan
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.report.formats import markdown
from fairseq_mnmt.evaluation.report.tables import all_tables
from fairseq_mnmt.evaluation.report.text import format_results

pytestmark = pytest.mark.slow


def cells(results, evaluation, system="a"):
    return {
        "-".join(cell.route): cell
        for cell in results.cells
        if (cell.evaluation, cell.system) == (evaluation, system)
    }


def summary(results, evaluation, system="a", unfiltered=False):
    key = evaluation, system, unfiltered
    (found,) = (s for s in results.summaries if (s.evaluation, s.system, s.unfiltered) == key)
    return found


def output(folder, route, system="a"):
    return (folder / "report" / "outputs" / system / f"{route}.txt").read_text().splitlines()


def test_a_perfect_translator_passes_everything(tmp_path):
    results, _ = run(tmp_path, FakeModel("a"))
    assert {(s.evaluation, s.directions, s.checks) for s in results.summaries} == {
        ("supervised", 6, 6),
        ("zero-shot", 6, 6),
        ("through-english", 6, 6),
        ("round-trip", 6, 12),
        ("parallel-pivot", 6, 6),
    }
    for entry in results.summaries + results.cells:
        assert {round(estimate.score, 6) for estimate in entry.scores.values()} == {100}
    assert {(cell.language.verdict, cell.struck) for cell in results.cells} == {("passed", False)}


def test_a_copier_scores_100_and_strikes_the_direction_for_all(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", drop=0.2), FakeModel("b", copies="de-fr,fr-de"))
    copy = cells(results, "round-trip", "b")["de-fr-de"]
    assert copy.scores["bleu"].score == pytest.approx(100)
    assert (copy.language.verdict, copy.language.off_target) == ("failed", {"de": 100})
    assert copy.language.copied == 100
    assert cells(results, "round-trip")["de-fr-de"].language.verdict == "passed"
    struck = {(cell.system, "-".join(cell.route)) for cell in results.cells if cell.struck}
    assert struck == {(name, route) for name in "ab" for route in ("de-fr-de", "fr-de-fr")}

    pieces = SentencePieceProcessor(model_proto=sentencepiece_model())

    def concatenated_bleu(routes):
        hypotheses = [line for route in routes for line in output(tmp_path, route)]
        references = [line for route in routes for line in TEXT[route[:2]]]
        sides = [
            list(map(" ".join, pieces.encode(x, out_type=str))) for x in (hypotheses, references)
        ]
        return corpus_bleu(sides[0], sides[1:], tokenize="none", force=True).score

    kept = ["de-ru-de", "fr-ru-fr", "ru-de-ru", "ru-fr-ru"]
    for unfiltered, routes in ((False, kept), (True, [*kept, "de-fr-de", "fr-de-fr"])):
        found = summary(results, "round-trip", unfiltered=unfiltered)
        assert found.directions == len(routes)
        assert found.scores["global_bleu"].score == pytest.approx(concatenated_bleu(routes))
    assert [summary(results, "round-trip", name).failed_checks for name in "ab"] == [0, 2]
    assert summary(results, "zero-shot", "b").directions == 6


def test_if_all_are_struck_only_the_unfiltered_score_is_left(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", "en-de,en-fr", copies="de-fr,fr-de"))
    assert summary(results, "round-trip").scores == {}
    assert summary(results, "round-trip", unfiltered=True).directions == 2


def test_a_direction_is_kept_where_references_fail(tmp_path):
    prefix = write_test_set(tmp_path / "test")
    write_lines(tmp_path / "test.fr", TEXT["en"][:2] + TEXT["fr"][2:])
    results, _ = run(tmp_path, FakeModel("a", copies="de-fr"), testpref=[prefix])
    cell = cells(results, "round-trip")["de-fr-de"]
    assert (cell.language.verdict, cell.struck) == ("references fail too", False)
    assert summary(results, "round-trip").checks_without_verdict == 3


def test_scores_are_sacrebleus_on_the_kept_outputs(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", drop=0.3), FakeModel("b"))
    scores = []
    for route, cell in cells(results, "through-english").items():
        texts = output(tmp_path, route), [TEXT[route[-2:]]]
        scores.append(corpus_bleu(*texts).score)
        assert cell.scores["bleu"].score == pytest.approx(scores[-1])
        assert cell.scores["chrf++"].score == pytest.approx(corpus_chrf(*texts, word_order=2).score)
    mean = summary(results, "through-english").scores["bleu"]
    assert mean.score == pytest.approx(sum(scores) / 6)
    assert 0 < mean.margin < mean.score < 80
    assert summary(results, "through-english", "b").scores["bleu"].p_values["a"] < 0.01


def test_the_papers_layout(tmp_path):
    """A set for each pair and one aligned set; French is trained from German alone."""
    prefixes = [write_test_set(tmp_path / "ted" / "test", rows=slice(9))]
    for pair, size in (("de-en", 5), ("de-fr", 6), ("en-ru", 7)):
        write_test_set(tmp_path / "wmt" / f"test.{pair}", pair.split("-"), slice(-size, None))
    prefixes.append(str(tmp_path / "wmt" / "test"))
    model = FakeModel("a", "en-de,de-fr,en-ru")
    results, _ = run(tmp_path, model, testpref=prefixes)

    def sizes(evaluation):
        return {route: cell.segments for route, cell in cells(results, evaluation).items()}

    assert sorted(sizes("supervised").values()) == [5, 5, 6, 6, 7, 7]
    assert set(sizes("zero-shot").values()) == {9}
    assert set(sizes("through-english")) == {
        "de-en-ru",
        "ru-en-de",
        "en-de-fr",
        "fr-de-en",
        "fr-de-en-ru",
        "ru-en-de-fr",
    }
    assert sizes("parallel-pivot") == {
        "en-fr-de": 5,
        "en-ru-de": 5,
        "de-ru-fr": 6,
        "en-de-ru": 7,
        "en-fr-ru": 7,
    }
    assert summary(results, "parallel-pivot").directions == 4  # The hop fr-de is supervised.
    assert len(sizes("round-trip")) == 12
    assert cells(results, "round-trip")["de-ru-de"].test_set.endswith("wmt/test.de-en")
    assert all(cell.scores["chrf"].score == 100 for cell in results.cells)


def test_only_the_two_pivot_evaluations_have_a_default_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "PIVOT_SEGMENTS", 4)
    results, _ = run(tmp_path, FakeModel("a"))
    short = {cell.evaluation for cell in results.cells if cell.segments == 4}
    assert short == {"round-trip", "parallel-pivot"}
    results, _ = run(tmp_path, FakeModel("a"), limit=7)
    assert {cell.segments for cell in results.cells} == {7}


def test_chosen_languages_still_go_through_english(tmp_path):
    chosen = [Evaluation.THROUGH_HUB, Evaluation.SUPERVISED]
    results, _ = run(tmp_path, FakeModel("a"), languages=["deu", "fr"], evaluations=chosen)
    assert [cell.route for cell in results.cells] == [("de", "en", "fr"), ("fr", "en", "de")]
    assert results.langid_languages == ["de", "en", "fr", "ru"]
    assert results.notes == ["supervised: there is no direction to score for a."]


def test_a_model_without_english(tmp_path):
    results, _ = run(tmp_path, FakeModel("a", "de-fr,de-ru"), unrestricted_langid=True)
    assert set(cells(results, "parallel-pivot")) == {"de-ru-fr", "de-fr-ru"}
    assert set(cells(results, "through-english")) == {"fr-de-ru", "ru-de-fr"}
    assert [group.name for group in results.groups] == ["into-de", "from-de", "zero-shot"]
    tables = all_tables(results)
    assert tables["through-german.bleu"].title == "Through German: BLEU"
    assert "against-german" in tables
    assert (
        "english"
        not in (format_results(results, 80) + "".join(map(markdown, tables.values()))).lower()
    )
    assert results.langid_languages is None


def test_a_language_that_the_model_cannot_produce_is_only_a_source(tmp_path):
    model = FakeModel("a")
    model.targets.remove("ru")
    results, _ = run(tmp_path, model)
    assert "ru-de" in cells(results, "zero-shot")
    assert not any("ru" in cell.route[1:] for cell in results.cells)


def test_systems_are_compared_on_the_directions_they_share(tmp_path):
    results, _ = run(tmp_path, FakeModel("b", "eng-deu,eng-fra"), FakeModel("a", drop=0.2))
    assert len(cells(results, "supervised")) == 6
    assert [summary(results, "supervised", name).directions for name in "ab"] == [4, 4]
    assert list(summary(results, "zero-shot").scores["global_bleu"].p_values) == ["b"]
    assert (
        "supervised: the scores cover the 4 of 6 directions that all systems have." in results.notes
    )


def test_systems_that_share_no_direction_are_not_tested_against_each_other(tmp_path):
    prefixes = [write_test_set(tmp_path / code / "test", ["en", code]) for code in ("de", "fr")]
    results, _ = run(tmp_path, FakeModel("b", "en-de"), FakeModel("a", "en-fr"), testpref=prefixes)
    found = summary(results, "supervised")
    assert (found.directions, found.scores["bleu"].p_values) == (2, {})


def test_one_segmentation_serves_all_systems(tmp_path):
    models = FakeModel("a", drop=0.3), FakeModel("b", drop=0.3)
    models[1].segmentation = sentencepiece_model(200)
    (tmp_path / "spm.model").write_bytes(models[1].segmentation)
    only = {"evaluations": [Evaluation.SUPERVISED]}
    first, _ = run(tmp_path, *models, **only)
    second, _ = run(tmp_path, *reversed(models), **only)
    given, _ = run(tmp_path, *models, spm=tmp_path / "spm.model", **only)
    scores = [summary(r, "supervised").scores["global_bleu"].score for r in (first, second, given)]
    assert scores[0] != scores[1] == scores[2]
    assert "of a (120 pieces" in first.segmentation
    assert "spm.model (200 pieces" in given.segmentation


def test_another_normal_form_is_noted_or_else_normalized(tmp_path):
    prefix = write_test_set(tmp_path / "test", ["en", "fr"])
    write_lines(tmp_path / "test.fr", ["cafe\u0301", *TEXT["fr"][1:]])
    folder = write_lines(tmp_path / "x/en-fr.txt", ["caf\u00e9", *TEXT["fr"][1:]]).parent
    given = {"testpref": prefix, "evaluations": "supervised"}
    results, _ = run(tmp_path, folder, **given)
    assert "test in fr (1)" in results.notes[0] and "--normalize nfc" in results.notes[0]
    assert results.cells[0].scores["chrf"].score < 100
    results, _ = run(tmp_path, folder, normalize="nfc", **given)
    assert not results.notes
    assert {round(each.score, 6) for each in results.summaries[0].scores.values()} == {100}
    assert all(each.endswith("|unicode:nfc") for each in results.signatures["fr"].values())
    alone = score(folder / "en-fr.txt", tmp_path / "test.fr", target_lang="fr", normalize="nfc")
    assert (alone.scores["chrf"], alone.signatures) == (100, results.signatures["fr"])


def test_by_default_only_directions_without_references_get_stand_ins(tmp_path):
    def measured(**given):
        results, _ = run(tmp_path, FakeModel("a", "en-de,en-fr"), evaluations=None, **given)
        return {(cell.evaluation.flag, cell.supervised) for cell in results.cells}

    assert measured() == {("supervised", True), ("zero-shot", False), ("through-hub", False)}
    for code in ("de", "fr"):
        write_test_set(tmp_path / f"pairs.en-{code}", ["en", code])
    found = measured(testpref=tmp_path / "pairs")
    assert found == {("supervised", True), ("round-trip", False), ("parallel-pivot", False)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"languages": ["de", "xx"]}, "Unknown language 'xx'"),
        ({"languages": ["de"]}, "Nothing to evaluate for a"),
        ({"testpref": ["nowhere/test"]}, "nowhere"),
    ],
)
def test_bad_settings_are_refused_before_any_decoding(tmp_path, settings, message):
    model = FakeModel("a")
    with pytest.raises(MnmtError, match=message):
        run(tmp_path, model, **settings)
    assert not model.calls
    assert not (tmp_path / "report").exists()


@pytest.mark.parametrize("content", [b"", b"not a model"])
def test_a_bad_segmentation_is_refused(tmp_path, content):
    (tmp_path / "spm").write_bytes(content)
    with pytest.raises(MnmtError, match="not a sentencepiece model"):
        run(tmp_path, FakeModel("a"), spm=tmp_path / "spm")


def test_one_models_identifier_judges_every_system(tmp_path):
    text = {"en": TEXT["en"], "qaa": TEXT["de"], "qab": TEXT["fr"]}
    for code, lines in text.items():
        write_lines(tmp_path / f"test.{code}", lines)
    write_lines(tmp_path / "theirs" / "qaa-qab.txt", text["qaa"])
    flags = {"testpref": str(tmp_path / "test"), "evaluations": "supervised,zero-shot"}
    older = FakeModel("a", "en-qaa,en-qab", text=text)

    results, _ = run(tmp_path, older, **flags)
    assert [each.directions_checked for each in results.summaries] == [2, 0]
    assert "a: 2 of 6 directions have a language verdict" in format_results(results, 99)

    stored = learn_identifier([("eng", TEXT["en"]), *list(text.items())[1:]])
    newer = FakeModel("b", "eng-qaa,eng-qab", text=text, identifier=stored)
    results, _ = run(tmp_path, older, newer, runs={"c": [tmp_path / "theirs"]}, **flags)
    assert (results.learned_languages, results.langid_languages) == (list(text), [])
    assert "a: 6 of 6 directions have a language verdict, and 0 failed" in format_results(
        results, 99
    )
    assert cells(results, "zero-shot", "c")["qaa-qab"].language.off_target == {"qaa": 100}
