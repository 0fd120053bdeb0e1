import math
from collections import Counter

import pytest

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.cli.main import main

DE_EN = {"source": "de", "target": "en", "raw": True}
SAMPLING = DE_EN | {"sampling": True}


@pytest.fixture(scope="module")
def translator(babbler):
    return Translator.load(babbler())


def test_a_seed_repeats_a_sample_on_any_engine_and_beside_any_lines(babbler, translator, lines):
    samples = translator.translate(lines, seed=5, **SAMPLING)
    assert samples == translator.translate(lines, seed=5, **SAMPLING)
    on_torch = Translator.load(babbler(), engine="torch")
    assert samples[:3] == on_torch.translate(lines[:3], seed=5, **SAMPLING)
    assert samples == [first.text for first, *_ in translator.nbest(lines, 8, seed=5, **SAMPLING)]
    assert not set(samples) & set(translator.translate(lines, seed=6, **SAMPLING))


def test_equal_lines_get_samples_of_their_own(translator):
    assert len(set(translator.translate(["der Hund"] * 5, **SAMPLING))) == 5


@pytest.mark.parametrize("options", [{"top_k": 1}, {"top_p": 0}])
@pytest.mark.parametrize("backbone", ["transformer", "lstm"])
def test_the_narrowest_sampling_is_greedy_search(babbler, lines, backbone, options):
    translator = Translator.load(babbler(backbone=backbone))
    limits = {"no_repeat_ngram_size": 2, "min_len": 4}
    sampled = translator.nbest(lines, 1, **options, **limits, **SAMPLING)
    for (ours,), (greedy,) in zip(
        sampled, translator.nbest(lines, 1, beam=1, **limits, **DE_EN), strict=True
    ):
        assert (ours.text, ours.score) == (greedy.text, pytest.approx(greedy.score, abs=1e-4))


@pytest.mark.parametrize(
    ("options", "kept"), [({}, None), ({"top_k": 3}, 3), ({"temperature": 0.5, "top_k": 5}, 5)]
)
def test_pieces_are_drawn_by_their_probabilities(translator, options, kept):
    chances = first_pieces(translator, kept)
    weights = {x: p ** (1 / options.get("temperature", 1)) for x, p in chances.items()}
    counts = drawn(translator, **options)
    assert counts.keys() <= weights.keys()
    for piece, weight in weights.items():
        assert counts[piece] / 1000 == pytest.approx(weight / sum(weights.values()), abs=0.04)


def test_top_p_keeps_the_fewest_pieces_that_reach_it(translator):
    chances = first_pieces(translator, 3)
    top_p = sum(chances.values()) - min(chances.values()) / 2
    assert drawn(translator, top_p=top_p).keys() == chances.keys()


def first_pieces(translator, count):
    (found,) = translator.nbest(["Hund"], count or 400, beam=400, max_len_b=1, **DE_EN)
    return {each.pieces[0]: math.exp(each.score) for each in found}


def drawn(translator, **options):
    (found,) = translator.nbest(["Hund"], 1000, max_len_b=1, **options, **SAMPLING)
    return Counter(each.pieces[0] for each in found)


def test_what_only_ctranslate2_runs_is_refused(babbler, tmp_path):
    assert (
        main(["export", str(babbler()), "--destdir", str(tmp_path), "--directions", "de-en"]) == 0
    )
    for path, options in [
        (tmp_path, {}),
        (babbler(), {"int8": True}),
        (babbler(), {"engine": "ctranslate2"}),
    ]:
        with pytest.raises(MnmtError, match="--sampling needs torch"):
            Translator.load(path, **options).translate(["Hund"], **SAMPLING)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"top_k": 5}, "--sampling-topk needs --sampling"),
        ({"temperature": 0.5}, "--temperature needs --sampling"),
        ({"sampling": True, "top_k": 0}, "--sampling-topk must be at least 1"),
        ({"sampling": True, "top_p": 1.5}, "--sampling-topp must be at most 1"),
        ({"sampling": True, "temperature": math.nan}, "--temperature must be at least"),
        ({"sampling": True, "seed": None}, "seed must be a whole number"),
        ({"sampling": "no"}, "sampling must be True or False"),
        ({"min_len": 9, "max_len_b": 5}, "--max-len-b must be at least 9"),
        ({"no_repeat_ngram_size": -1}, "--no-repeat-ngram-size must be at least 0"),
        ({"topk": 5}, "no keyword 'topk'. Did you mean 'top_k'"),
    ],
)
def test_bad_options_get_one_line(translator, options, message):
    with pytest.raises(MnmtError, match=message):
        translator.translate(["Hund"], **options, **DE_EN)
