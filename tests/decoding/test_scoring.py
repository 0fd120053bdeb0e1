import math

import pytest

from fairseq_mnmt import MnmtError, Translator

DE_EN = {"source": "de", "target": "en"}


@pytest.mark.parametrize(
    "penalty", [{}, {"length_penalty": 0}, {"length_penalty": 0.6, "wu_penalty": True}]
)
@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_found_translation_gets_the_score_that_the_search_gave(
    trained, test_set, engine, penalty
):
    translator, german = Translator.load(trained("mnmt_attn"), engine=engine), test_set["de"][:20]
    found = [best for (best,) in translator.nbest(german, 1, **penalty, **DE_EN)]
    scores = translator.score(german, [each.text for each in found], **penalty, **DE_EN)
    # A search alone rules out an empty output, and shares out its small probability.
    assert scores == pytest.approx([each.score for each in found], abs=5e-3)


def test_the_right_translation_beats_another_lines(fluent, test_set):
    german, english = test_set["de"], test_set["en"]
    right, wrong = (fluent.score(german, x, **DE_EN) for x in (english, english[::-1]))
    assert all(a > b for a, b in zip(right, wrong, strict=True))


@pytest.mark.parametrize(
    "options", [{"arch": "mnmt_prepend"}, {"arch": "mnmt_cpg", "rotary": True}]
)
def test_the_engines_and_an_ensemble_of_copies_agree(babbler, lines, options):
    path, targets = babbler(**options), [*lines[:0:-1], ""]
    translators = [
        Translator.load(path),
        Translator.load(path, engine="torch"),
        Translator.load([path] * 2),
    ]
    first, *others = (each.score(lines, targets, **DE_EN) for each in translators)
    assert all(scores == pytest.approx(first, abs=1e-4) for scores in others)
    assert all(-30 < score < 0 for score in first)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_what_the_model_never_says_scores_low_but_finite(babbler, engine):
    translator = Translator.load(babbler(restrict_output=True), engine=engine)
    (said,) = translator.translate(["Hund"], raw=True, **DE_EN)
    targets = [said, "狗在草地上跑 😀", "dog", ""]
    likely, strange, unfounded, blank = translator.score(["Hund", "Hund", "", ""], targets, **DE_EN)
    assert -math.inf < unfounded < strange < likely < blank == 0
    assert translator.score([], [], **DE_EN) == []


@pytest.mark.parametrize(
    ("lines", "translations", "message"),
    [
        (["a", "b"], ["a"], "2 lines and 1 translations"),
        (["a", "b"], ["a", "q" * 2000], "Line 2 has 2,001 pieces"),
        (["a" + "\u0301\u0316" * 500_000], ["a"], "Line 1 has 1,000,001 characters"),
        (["a"], "a", "list of lines"),
    ],
    ids=range(4),
)
def test_bad_pairs_get_one_line(fluent, lines, translations, message):
    with pytest.raises(MnmtError, match=message):
        fluent.score(lines, translations, **DE_EN)


def test_the_command_prints_a_score_for_each_line(mnmt, trained, fluent, demo_corpus, test_set):
    command = ["score-pairs", trained("mnmt_attn"), "-s", "de", "-t", "en", "--lenpen", 0]
    _, out, _ = mnmt(*command, demo_corpus / "test.de", demo_corpus / "test.en")
    expected = fluent.score(test_set["de"], test_set["en"], length_penalty=0, **DE_EN)
    assert out.split() == [f"{score:.4f}" for score in expected]
    status, out, error = mnmt(*command, demo_corpus / "test.de", demo_corpus / "train.en-de.en")
    assert (status, out) == (1, "") and "Unequal numbers of lines" in error
