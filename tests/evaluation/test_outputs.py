import logging
import re
import shutil
import weakref
from collections import Counter
from dataclasses import replace

import pytest
from fake_systems import TEXT, FakeModel, FakeTranslator, run, write_lines, write_test_set

from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.evaluation.options import EvaluateOptions, Evaluation
from fairseq_mnmt.evaluation.systems import name_runs
from fairseq_mnmt.flags import from_keywords

pytestmark = pytest.mark.slow


def names_of(arguments):
    options = from_keywords(EvaluateOptions, {"models": arguments, "testpref": "t", "destdir": "d"})
    return [each.name for each in name_runs(options.models)]


def decoded(model):
    return Counter((direction, line) for direction, lines in model.calls for line in lines)


def test_a_model_is_loaded_once_and_no_line_is_decoded_twice(tmp_path):
    model = FakeModel("a", drop=0.3)
    run(tmp_path, model)
    assert model.loads == 1
    assert set(decoded(model).values()) == {1}
    visits = Counter(direction for direction, _ in model.calls)
    assert max(visits.values()) == 2
    assert visits["en", "de"] == 1  # Direct, both round trips, pivots and all through English.


def test_a_pairwise_model_shares_its_hops_through_english(tmp_path):
    model = FakeModel("a", drop=0.3)
    model.is_pairwise = True
    results, _ = run(tmp_path, model)
    assert all("en" in direction for direction, _ in model.calls)
    assert set(decoded(model).values()) == {1}
    assert results.summaries[1].scores == results.summaries[2].scores


@pytest.mark.parametrize("pairwise", [False, True])
def test_warnings_follow_a_line_through_batches_and_pivots(tmp_path, monkeypatch, caplog, pairwise):
    monkeypatch.setattr("fairseq_mnmt.evaluation.decode.LINES_BETWEEN_SAVES", 5)
    model = FakeModel("a", "en-de,en-fr")
    model.is_pairwise = pairwise
    translate = model.translate

    def warn_of_one_line(lines, direction):
        if TEXT["en"][7] in lines:
            number = lines.index(TEXT["en"][7]) + 1
            logging.getLogger("fairseq_mnmt.decoding.route").warning("line %d is long", number)
        return translate(lines, direction)

    model.translate = warn_of_one_line
    evaluation = Evaluation.ZERO_SHOT if pairwise else Evaluation.THROUGH_HUB
    run(tmp_path, model, evaluations=[evaluation])
    (said,) = (message for message in caplog.messages if "is long" in message)
    assert re.fullmatch(
        r"line 8 of the test set test \((de|fr) translated into en\) is long \(and 1 more .*",
        said,
    )


def test_one_model_is_in_memory_at_a_time(tmp_path, monkeypatch):
    alive, load = weakref.WeakSet(), FakeTranslator.__init__

    def load_alone(translator, fake):
        assert not alive
        load(translator, fake)
        alive.add(translator)

    monkeypatch.setattr(FakeTranslator, "__init__", load_alone)
    results, _ = run(tmp_path, FakeModel("a", "en-de"), FakeModel("b", "en-de"))
    assert len(results.systems) == 2
    assert not alive


def test_an_interrupted_run_continues(tmp_path, monkeypatch):
    monkeypatch.setattr("fairseq_mnmt.evaluation.decode.LINES_BETWEEN_SAVES", 8)
    expected, _ = run(tmp_path / "whole", FakeModel("a", drop=0.3))
    model = FakeModel("a", drop=0.3)
    translate = model.translate

    def interrupted(lines, direction):
        if len(model.calls) == 9:
            raise KeyboardInterrupt
        return translate(lines, direction)

    model.translate = interrupted
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, model)
    model.translate = translate
    results, _ = run(tmp_path, model)
    assert replace(results, systems=expected.systems) == expected  # Its path is another.
    assert set(decoded(model).values()) == {1}


def test_outputs_are_reused_only_for_the_same_model_input_and_settings(tmp_path):
    def decode(weights, **settings):
        model = FakeModel("a", "en-de", fingerprint=weights)
        run(tmp_path, model, evaluations=[Evaluation.SUPERVISED], **settings)
        return decoded(model).total()

    assert decode("x", limit=5) == 10
    assert decode("x", limit=5) == 0
    assert decode("x", beam=1, limit=5) == 10
    assert decode("y", limit=5) == 10
    shifted = write_test_set(tmp_path / "test", rows=slice(2, 7))
    assert decode("x", testpref=[shifted]) == 4
    assert (tmp_path / "report/outputs/a/en-de.txt").read_text().splitlines() == TEXT["de"][2:7]

    for path in (tmp_path / "report" / "kept").glob("*/en.de.json"):
        path.write_text('{"cut')
    assert decode("x", limit=5) == 5


def test_only_a_line_feed_ends_an_output_line(tmp_path):
    model = FakeModel("a", "en-de")
    model.translate = lambda lines, _: ["\ufeffa\u2028b\x0cc\x85", *[""] * (len(lines) - 1)]
    _, (first, _) = run(tmp_path, model, evaluations=[Evaluation.SUPERVISED])
    assert first.runs[0].outputs.hypotheses(first.test) == ["\ufeffa\u2028b\x0cc\x85", *[""] * 11]


def test_an_earlier_runs_outputs_do_not_linger(tmp_path):
    run(tmp_path, FakeModel("a"))
    run(tmp_path, FakeModel("a", "en-de"), evaluations=[Evaluation.SUPERVISED])
    names = {path.name for path in (tmp_path / "report/outputs/a").iterdir()}
    assert names == {"en-de.txt", "de-en.txt"}


def test_a_folder_of_outputs_scores_as_its_model_does(tmp_path):
    run(tmp_path, FakeModel("a", drop=0.3, copies="de-fr"))
    folder = shutil.copytree(tmp_path / "report/outputs/a", tmp_path / "b")
    results, _ = run(tmp_path, folder, FakeModel("a", drop=0.3, copies="de-fr"))
    assert [system.name for system in results.systems] == ["b", "a"]
    for theirs, ours in zip(results.cells[::2], results.cells[1::2], strict=True):
        assert (theirs.system, theirs.route, theirs.language) == ("b", ours.route, ours.language)
        assert ours.scores["bleu"].p_values == {"b": 1}


def test_folders_alone_need_no_model(tmp_path):
    write_lines(tmp_path / "x/news.en-de.hyp.Online-B.de", [*TEXT["de"], ""])
    write_lines(tmp_path / "x/news.en-de.src.en", TEXT["en"])
    write_lines(tmp_path / "x/de-fr.txt", TEXT["fr"])
    results, _ = run(tmp_path, tmp_path / "x")
    assert [(s.evaluation, s.directions) for s in results.summaries] == [("supervised", 2)]
    assert results.summaries[0].scores["global_bleu"].score == pytest.approx(100)
    assert "tokenizer" in results.segmentation
    results, _ = run(tmp_path, tmp_path / "x", lang_pairs="de-en")
    assert [cell.evaluation for cell in results.cells] == ["supervised", "zero-shot"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"notes.txt": 12}, "neither a model nor a folder of outputs"),
        ({"en-de.txt": 11}, "has 11 lines, but the test set test has 12"),
        ({"en-de.txt": 13}, "has 13 lines"),
        ({"en-de.txt": 12, "old.en-de.de": 12}, "both hold en-de"),
        ({"de-en-de.txt": 12}, "Put it in de-en-de.pivot.txt"),
    ],
)
def test_bad_folders_are_refused(tmp_path, files, message):
    for name, size in files.items():
        write_lines(tmp_path / "x" / name, (TEXT["de"] * 2)[:size])
    with pytest.raises(MnmtError, match=message):
        run(tmp_path, tmp_path / "x", limit=3)


def test_nobodys_files_are_overwritten(tmp_path):
    page = write_lines(tmp_path / "report/index.html", ["mine"])
    with pytest.raises(MnmtError, match="in the way"):
        run(tmp_path, FakeModel("a"))
    assert page.read_text() == "mine\n"
    (tmp_path / "report/kept").mkdir()
    kept = write_lines(tmp_path / "report/outputs/a/en-de.txt", TEXT["de"])
    with pytest.raises(MnmtError, match="would overwrite"):
        run(tmp_path, FakeModel("a"), runs={"b": [kept.parent]})
    assert kept.exists()


@pytest.mark.parametrize(
    ("arguments", "names"),
    [
        ("attn/checkpoint_last.pt", "attn"),
        ("attn/model/checkpoint_last.pt emb/model/checkpoint_last.pt", "attn emb"),
        ("attn/checkpoint_last.pt attn/checkpoint_best.pt", "attn attn-best"),
        ("1/attn.pt 2/attn.pt 2/emb.pt", "1-attn 2-attn emb"),
        ("1/checkpoint_last.pt:2/checkpoint_last.pt 1/checkpoint_last.pt", "1+2 1"),
        ("ours=attn.pt runs/lr=3.pt", "ours lr=3"),
    ],
)
def test_systems_get_short_distinct_names(tmp_path, monkeypatch, arguments, names):
    monkeypatch.chdir(tmp_path)
    for argument in arguments.split():
        for path in argument.removeprefix("ours=").split(":"):
            write_lines(tmp_path / path, [])
    assert names_of(arguments.split()) == names.split()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["a=.", "A=."], "Two systems"), (["..=."], "neither"), (["nowhere"], "does not exist")],
)
def test_bad_names_are_refused(arguments, message):
    with pytest.raises(MnmtError, match=message):
        names_of(arguments)


def test_spellings_line_up_but_varieties_do_not(tmp_path):
    prefix = write_test_set(tmp_path / "test", ["en", "de"])
    first = FakeModel("a", "en-de,en:pt-PT,en-zh")
    second = FakeModel("b", "en-deu,en:pt-BR,en-zh_Hans,en-zh_Hant")
    only = {"languages": "en,de", "evaluations": "supervised"}
    results, _ = run(tmp_path, first, second, testpref=prefix, **only)
    assert results.systems[1].languages == ["de", "en", "pt-BR", "zh_Hans", "zh_Hant"]


def test_a_later_system_changes_no_earlier_ones_text(tmp_path):
    write_test_set(tmp_path / "test.de-fr", ["de", "fr"], slice(5))
    write_test_set(tmp_path / "test.en-de", ["en", "de"], slice(7))
    models = FakeModel("a", "en-de"), FakeModel("b", "en-de,en-fr")
    results, _ = run(tmp_path, *models, testpref=tmp_path / "test", evaluations="round-trip")
    assert {cell.segments for cell in results.cells if cell.system == "a"} == {7}


def test_a_bad_last_system_is_refused_before_the_first_decodes(tmp_path):
    model = FakeModel("a")
    folder = write_lines(tmp_path / "x/en-de.txt", TEXT["de"][:5]).parent
    for last, message in ((FakeModel("b", "fi-cs"), "Nothing to"), (folder, "has 5 lines")):
        with pytest.raises(MnmtError, match=message):
            run(tmp_path, model, last)
    assert not model.calls
