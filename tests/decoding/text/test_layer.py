"""Real text through a model that knows only clean sentences."""

import json
from pathlib import Path

import pytest

from fairseq_mnmt import Translator, evaluate
from fairseq_mnmt.decoding.route import Route

DE_EN = {"source": "de", "target": "en"}
GERMAN = "Das Kind hat den alten Stuhl geputzt."
ENGLISH = "The child cleaned the old chair."
V1 = Path(__file__).parents[2] / "fixtures" / "v1"


@pytest.fixture(scope="module", params=["ctranslate2", "torch"])
def translate(request, trained):
    translator = Translator.load(trained("mnmt_attn"), engine=request.param)
    return lambda line, **options: translator.translate([line], **DE_EN | options)[0]


def test_clean_sentences_are_translated_as_raw_ones_are(fluent, test_set):
    assert fluent.nbest(test_set["de"], 2, **DE_EN) == fluent.nbest(
        test_set["de"], 2, raw=True, **DE_EN
    )


def test_every_sentence_of_a_line_comes_through(fluent, test_set):
    german, english = test_set["de"][:5], fluent.translate(test_set["de"][:5], **DE_EN)
    frame = "\t {} {}\n\n  - {}<br>{}  {} "
    assert fluent.translate([frame.format(*german)], **DE_EN) == [frame.format(*english)]
    assert fluent.translate([" ".join(german)], raw=True, **DE_EN) != [" ".join(english)]


def test_the_nth_best_of_a_line_joins_those_of_its_sentences(fluent, test_set):
    german, options = test_set["de"][:2], {"source": "de", "target": "ru", "pivot": "en"}
    (whole,) = fluent.nbest([" ".join(german)], 3, **options)
    for line, *parts in zip(whole, *fluent.nbest(german, 3, **options), strict=True):
        assert line.text == " ".join(each.text for each in parts)
        assert line.pivot_text == " ".join(each.pivot_text for each in parts)
        assert line.score == pytest.approx(sum(each.score for each in parts) / 2)


@pytest.mark.parametrize(
    "line", ["-", "...", " * * *", "\u200b", "7", "🙂", "<b>%s</b>", "www.a.org"]
)
def test_a_line_with_no_words_is_copied(translate, line):
    assert translate(line) == line


@pytest.mark.parametrize(
    ("german", "english"),
    [
        (GERMAN.upper(), ENGLISH.upper()),
        (GERMAN.title(), ENGLISH),
        ("Das\u00a0Kind  hat den al\u00adten Stuhl ge\u200bputzt.", ENGLISH),
        ("Das Kind hat den <b>alten</b> Stuhl geputzt.", "The child cleaned the <b>old</b> chair."),
        (
            "Das <a href='x'>Kind</a> hat den alten <i>Stuhl</i> <b>geputzt</b>.",
            "The <a href='x'>child</a> <b>cleaned</b> the old <i>chair</i>.",
        ),
        (
            "Das Kind hat den <b>alten <i>Stuhl</i></b> geputzt.",
            "The child cleaned the <b>old <i>chair</i></b>.",
        ),
        (f"<b>{GERMAN} {GERMAN}</b>", f"<b>{ENGLISH} {ENGLISH}</b>"),
        ("Das Kind hat den alten {size} Stuhl geputzt.", "The child cleaned the old {size} chair."),
        ("Das Kind '%1$s' hat den alten Stuhl geputzt.", "The child '%1$s' cleaned the old chair."),
        ("Das Kind 👧🎉 hat den alten Stuhl geputzt.", "The child 👧🎉 cleaned the old chair."),
        (
            "Das Kind <b>4827</b> hat den alten Stuhl geputzt.",
            "The child <b>4827</b> cleaned the old chair.",
        ),
        (
            "DAS KIND {name} HAT DEN <b>ALTEN</b> STUHL GEPUTZT.",
            "THE CHILD {name} CLEANED THE <b>OLD</b> CHAIR.",
        ),
        (f"{GERMAN} https://example.org/a?b=1", f"{ENGLISH} https://example.org/a?b=1"),
    ],
)
def test_the_text_round_a_literal_is_translated_as_if_it_were_clean(translate, german, english):
    assert translate(german) == english


def test_a_sentence_is_searched_once_if_the_model_cannot_copy_its_literal(fluent, monkeypatch):
    searched, translate = [], Route.translate
    monkeypatch.setattr(Route, "translate", lambda *x: searched.extend(x[1]) or translate(*x))
    fluent.translate([GERMAN.replace("Stuhl", "Stuhl www.alt.org")], **DE_EN)
    assert searched == ["www.alt.org", GERMAN]


def test_a_tag_follows_its_word_through_a_pivot(translate):
    options = {"target": "tr", "pivot": "en"}
    assert translate("Das Kind hat den <b>alten</b> Stuhl geputzt.", **options) == (
        "Çocuk <b>eski</b> sandalyeyi temizledi."
    )
    assert translate(GERMAN.upper(), **options) == "ÇOCUK ESKİ SANDALYEYİ TEMİZLEDİ."


@pytest.mark.parametrize("stored", ["export", "checkpoint.pt"])
def test_what_the_first_release_stored_gets_the_layer(stored):
    (text,) = Translator.load(V1 / stored).translate(["Der <b>Hund</b> hat %s."], **DE_EN)
    assert [text.count(each) for each in ("<b>", "</b>", "%s")] == [1, 1, 1]


def test_evaluate_is_raw_unless_asked_and_records_which(trained, test_set, tmp_path):
    for language in ("de", "en"):
        lines = [line.upper() for line in test_set[language][:20]]
        (tmp_path / f"test.{language}").write_text("\n".join(lines))

    def run(**options):
        options |= {
            "testpref": tmp_path / "test",
            "evaluations": "supervised",
            "languages": "de,en",
        }
        results = evaluate(trained("mnmt_attn"), destdir=tmp_path / "report", **options)
        (system,) = json.loads((tmp_path / "report" / "results.json").read_text())["systems"]
        return results.summaries[0].scores["bleu"].score, system["decoding"].get("real_text")

    (raw, raw_record), (real, real_record) = run(), run(real_text=True)
    assert (raw_record, real_record) == (None, True)
    assert raw < 5 and real > 70
