"""Both engines against a search that is written for clarity alone, and against each other."""

import math

import pytest
import torch
from models_for_tests import ARCHS, small_vocabulary

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.vocabulary import EOS
from fairseq_mnmt.decoding.options import Search, output_limit
from fairseq_mnmt.languages import Direction

pytestmark = pytest.mark.slow

DIRECTION = Direction("de", "en")
DE_EN = {"source": "de", "target": "en", "raw": True}
SCHEMES = [{"arch": arch} for arch in ARCHS] + [{"arch": "mnmt_prepend", "token_side": "decoder"}]
TRANSFORMERS = [
    *SCHEMES,
    *(scheme | {"post_norm": True} for scheme in SCHEMES),
    {"restrict_output": True},
    {"rotary": True, "arch": "mnmt_prepend"},
    {"rotary": True, "arch": "mnmt_cpg", "post_norm": True, "decoder_attention_heads": 2},
    {"activation_fn": "gelu", "encoder_layers": 1, "decoder_attention_heads": 2},
]
LSTMS = [scheme | {"backbone": "lstm"} for scheme in SCHEMES]


def named(options):
    return ",".join(str(key if value is True else value) for key, value in options.items())


def next_scores(models, banned, source, prefixes):
    """The mean probability of each next piece, with no cache: every prefix is decoded whole."""
    target = torch.tensor([[*prefix, EOS] for prefix in prefixes])
    members = []
    for model in models:
        memory = model.encode(torch.tensor([[*source, EOS]] * len(prefixes)))
        logits = model.features(target, memory)[:, -1] @ model.target_embedding.T
        if model.output_ids is not None:
            logits[:, ~torch.isin(torch.arange(logits.size(1)), model.output_ids)] = -torch.inf
        logits[:, banned if prefixes[0] else [*banned, EOS]] = -torch.inf
        members.append(logits.double().softmax(dim=1))
    return torch.stack(members).mean(dim=0).log()


@torch.no_grad()
def plain_search(paths, line, beam, penalty=lambda length: length):
    """Every finished (text, score), best first."""
    networks = [Checkpoint.load(path).network() for path in paths]
    models = [network.plain(DIRECTION) for network in networks]
    segmenter = networks[0].vocabulary.shared
    (source,) = segmenter.encode([line])
    limit = output_limit(math.ceil(len(source) / 8) * 8)
    alive, finished = [(0.0, [])], []
    while len(finished) < beam:
        scores = next_scores(models, segmenter.banned, source, [ids for _, ids in alive])
        candidates = [
            (total + row[piece].item(), [*ids, piece])
            for (total, ids), row in zip(alive, scores, strict=True)
            for piece in row.topk(beam + 1).indices.tolist()
        ]
        candidates.sort(reverse=True)
        finished += [
            (x, ids) for x, ids in candidates[:beam] if ids[-1] == EOS or len(ids) == limit
        ]
        alive = [(x, ids) for x, ids in candidates if ids[-1] != EOS][:beam]
    ranked = sorted(((x / penalty(len(ids)), ids) for x, ids in finished), reverse=True)
    return [(segmenter.decode(ids), pytest.approx(score, abs=1e-4)) for score, ids in ranked]


def pairs(found):
    return [(each.text, each.score) for each in found]


def assert_same(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert pairs(ours) == [(x.text, pytest.approx(x.score, abs=1e-4)) for x in theirs]


@pytest.mark.parametrize("options", TRANSFORMERS + LSTMS, ids=named)
def test_cached_batched_search_equals_uncached_search_of_single_lines(babbler, lines, options):
    path = babbler(**options)
    batched = Translator.load(path, engine="torch").nbest(lines, 3, beam=3, **DE_EN)
    for index in (0, 5):
        assert pairs(batched[index]) == plain_search([path], lines[index], 3)[:3]


@pytest.mark.parametrize("beam", [1, 5])
@pytest.mark.parametrize("options", TRANSFORMERS, ids=named)
def test_the_engines_agree_on_random_models(babbler, lines, options, beam):
    translators = [Translator.load(babbler(**options), engine=e) for e in ("torch", "auto")]
    assert [each.engine_name for each in translators] == ["torch", "ctranslate2"]
    assert_same(*(each.nbest(lines, beam, beam=beam, **DE_EN) for each in translators))


def test_random_models_end_both_by_choice_and_at_the_limit(babbler, lines):
    """Otherwise the comparisons here would prove little."""
    models = [Translator.load(babbler(**options)) for options in SCHEMES]
    found = [x for model in models for n in (1, 5) for x in model.nbest(lines, 1, beam=n, **DE_EN)]
    lengths = {len(best.pieces) for (best,) in found}
    assert len(lengths) > 8
    assert lengths & {output_limit(length) for length in range(8, 64, 8)}


@pytest.mark.parametrize("arch", ARCHS)
def test_the_engines_agree_on_trained_models(trained, demo_corpus, arch):
    german = (demo_corpus / "test.de").read_text().splitlines()[:50]
    translators = [Translator.load(trained(arch), engine=e) for e in ("torch", "ctranslate2")]
    for beam, share in ((1, 1.0), (5, 0.99)):
        ours, theirs = (
            [y for t in ("en", "ru") for y in x.translate(german, source="de", target=t, beam=beam)]
            for x in translators
        )
        assert sum(a == b for a, b in zip(ours, theirs, strict=True)) >= share * len(ours)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
@pytest.mark.parametrize("beam", [1, 4])
def test_a_line_does_not_depend_on_its_neighbours(babbler, lines, engine, beam):
    translator = Translator.load(babbler("mnmt_prepend"), engine=engine)
    alone = [translator.nbest([line], beam, beam=beam, **DE_EN)[0] for line in lines]
    assert_same(translator.nbest(lines * 2, beam, beam=beam, **DE_EN), alone * 2)


@pytest.mark.parametrize("strength", [0.0, 0.6, 2.0])
@pytest.mark.parametrize("wu_penalty", [False, True])
def test_the_engines_agree_under_any_length_penalty(babbler, lines, strength, wu_penalty):
    options = {"length_penalty": strength, "wu_penalty": wu_penalty, **DE_EN}
    translators = [Translator.load(babbler(), engine=e) for e in ("torch", "ctranslate2")]
    assert_same(*(each.nbest(lines[3:], 2, **options) for each in translators))


@pytest.mark.parametrize(
    ("wu_penalty", "penalty"), [(False, lambda n: n**0.6), (True, lambda n: ((5 + n) / 6) ** 0.6)]
)
def test_length_penalties_follow_their_formulas(babbler, lines, wu_penalty, penalty):
    options = {"length_penalty": 0.6, "wu_penalty": wu_penalty, **DE_EN}
    found = Translator.load(babbler()).nbest(lines[4:6], 1, **options)
    assert list(map(pairs, found)) == [
        plain_search([babbler()], x, 5, penalty)[:1] for x in lines[4:6]
    ]


def test_an_ensemble_averages_probabilities(babbler, lines):
    paths = [babbler(), babbler("mnmt_cpg", seed=2), babbler("mnmt_emb", backbone="lstm")]
    found = Translator.load(paths).nbest(lines, 3, beam=3, **DE_EN)
    assert pairs(found[0]) == plain_search(paths, lines[0], 3)[:3]


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_piece_scores_add_up_to_the_score(trained, lines, engine):
    route = Translator.load(trained("mnmt_attn"), engine=engine).route("de", "en")
    search = Search(nbest=2, piece_scores=True)
    for found in route.translate(lines[:4], search, range(4)):
        for each in found:
            assert len(each.piece_scores) == len(each.pieces) + 1
            mean = sum(each.piece_scores) / len(each.piece_scores)
            assert mean == pytest.approx(each.score, abs=1e-3)


@pytest.mark.parametrize("engine", ["torch", "ctranslate2"])
def test_a_beam_may_be_wider_than_the_vocabulary(babbler, rewrite, tmp_path, engine):
    def allow_two_letters(weights, card):
        for x in weights.values():
            if x.dtype == torch.bool:
                x[4:] = False
                x[[card.vocabulary.shared.ids[letter] for letter in "ae"]] = True

    path = rewrite(babbler(restrict_output=True), tmp_path / "two.pt", allow_two_letters)
    (found,) = Translator.load(path, engine=engine).nbest(["Hund"], 8, beam=8, **DE_EN)
    assert len({each.text for each in found}) == len(found) > 2
    assert all(set(each.text) <= set("ae") and each.score > -100 for each in found)


def test_int8_translates_as_well(trained, demo_corpus):
    german = (demo_corpus / "test.de").read_text().splitlines()
    exact, rounded = (Translator.load(trained("mnmt_attn"), int8=flag) for flag in (False, True))
    assert rounded.engine_name == "ctranslate2-int8"
    ours, theirs = (x.nbest(german, 1, source="de", target="en") for x in (exact, rounded))
    assert sum(a.text == b.text for (a,), (b,) in zip(ours, theirs, strict=True)) >= 97
    assert [a.score for (a,) in ours] != [b.score for (b,) in theirs]


LIMITS = [
    {"no_repeat_ngram_size": 1},
    {"no_repeat_ngram_size": 3},
    {"min_len": 12},
    {"min_len": 50},
    {"max_len_b": 4},
    {"max_len_a": 0.5, "max_len_b": 1, "min_len": 3},
]


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("limits", LIMITS, ids=str)
def test_both_engines_keep_to_limits(babbler, lines, limits, beam):
    ours, theirs = (Translator.load(babbler(), engine=e) for e in ("torch", "ctranslate2"))
    found = ours.nbest(lines, beam, beam=beam, **limits, **DE_EN)
    assert_same(found, theirs.nbest(lines, beam, beam=beam, **limits, **DE_EN))
    assert found != ours.nbest(lines, beam, beam=beam, **DE_EN)
    least, size = limits.get("min_len", 1), limits.get("no_repeat_ngram_size")
    for source, best in zip(small_vocabulary().shared.encode(lines), found, strict=True):
        most = int(limits.get("max_len_a", 0) * len(source)) + limits.get("max_len_b", 1000)
        for pieces in (each.pieces for each in best):
            assert least <= len(pieces) <= max(most, least)
            if size:
                ngrams = list(zip(*(pieces[start:] for start in range(size)), strict=False))
                assert len(set(ngrams)) == len(ngrams)
