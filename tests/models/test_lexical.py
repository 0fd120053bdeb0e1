"""A lexical start, on text whose languages are ciphers of one another."""

import networks
import numpy as np
import pytest
import torch
from torch.nn import functional as F

from fairseq_mnmt.data import word_alignment
from fairseq_mnmt.data.store import Bitext, IdColumn
from fairseq_mnmt.data.vocabulary import EOS, Vocabulary
from fairseq_mnmt.data.word_alignment import align
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.models import lexical
from fairseq_mnmt.models.network import Network

WORDS = 40
FIRST = {code: 10 + WORDS * n for n, code in enumerate(["de", "en", "fr", "ja", "ko", "zh"])}


def bitext(pair, lines=300):
    """Word n of a language is its piece `FIRST + n`. The target's neighbours are often swapped."""
    random = np.random.default_rng(list(str(pair).encode()))
    source = [random.integers(WORDS, size=random.integers(1, 12)) for _ in range(lines)]
    target = [x[np.argsort(np.arange(len(x)) + 3 * random.random(len(x)))] for x in source]
    sides = zip(pair, (source, target), strict=True)
    return Bitext(*(IdColumn.of([x + FIRST[code] for x in text]) for code, text in sides))


def started(pairs, seed=1, vocabulary=None, arch="mnmt_emb", **options):
    parallel = {pair: bitext(pair) for pair in map(Direction.parse, pairs.split())}
    torch.manual_seed(0)
    options |= {"model_size": "tiny"}
    network = Network(arch, options, vocabulary or networks.vocabulary(), sorted(FIRST))
    lexical.start_lexically(network, parallel, seed)
    return network


def likeness(network, first, second):
    """The cosines of each word with its translation, and with all other words."""
    rows = [network.embedding(x).detach()[FIRST[x] : FIRST[x] + WORDS] for x in (first, second)]
    cosines = F.normalize(rows[0]) @ F.normalize(rows[1]).T
    return cosines.diagonal(), cosines[~torch.eye(WORDS, dtype=torch.bool)]


def test_each_piece_is_most_often_aligned_with_its_translation():
    text = bitext(Direction("de", "fr"))
    source, target, counts = align(text, 10**6, seed=1)
    best = [target[source == piece][counts[source == piece].argmax()] for piece in set(source)]
    assert sorted(best) == list(range(FIRST["fr"], FIRST["fr"] + WORDS))
    assert counts[target - source == FIRST["fr"] - FIRST["de"]].sum() > 0.8 * len(text.source.ids)


def test_the_sample_is_bounded_and_seeded(monkeypatch):
    text, sizes = bitext(Direction("de", "fr"), lines=3000), []
    cells = word_alignment._cells
    monkeypatch.setattr(word_alignment, "_cells", lambda *x: sizes.append(x[0] @ x[1]) or cells(*x))
    first, same, other = (align(text, 5000, seed).counts.tolist() for seed in (1, 1, 2))
    assert first == same != other
    assert all(4800 < size <= 5000 for size in sizes)


@pytest.mark.parametrize("lines", [[[]], [[5] * 300]])
def test_text_with_nothing_to_align_keeps_the_embeddings_finite(lines):
    network, column = networks.network("mnmt_emb", shaken=False), IdColumn.of(lines)
    lexical.start_lexically(network, {Direction("de", "en"): Bitext(column, column)}, 1)
    assert network.embedding("de").isfinite().all()


@pytest.mark.parametrize("backbone", networks.BACKBONES)
@pytest.mark.parametrize(
    ("pairs", "alike", "unlike"),
    [
        ("en-de fr-en", "de-fr", "de-ja"),
        ("zh-ja zh-ko", "ja-ko", "ja-en"),  # no English
        ("en-de en-fr en-zh zh-ja zh-ko", "de-ko", None),  # two hubs
        ("de-fr ja-ko", "ja-ko", "de-ko"),  # no chain of pairs between them
    ],
)
def test_translations_start_alike_and_other_pieces_do_not(pairs, alike, unlike, backbone):
    network = started(pairs, backbone=backbone)
    translations, others = likeness(network, *Direction.parse(alike))
    assert translations.min() > 0.7 and others.abs().mean() < 0.1
    assert not unlike or likeness(network, *Direction.parse(unlike))[0].abs().mean() < 0.1
    length = float(network.embedding("de").detach().norm(dim=1).mean())
    assert length == pytest.approx(1 if backbone == "lstm" else 0.4, rel=0.02)


@pytest.mark.parametrize("arch", networks.ARCHS)
def test_an_untrained_model_already_favours_translations_of_its_source(arch):
    words, way = torch.arange(WORDS)[:, None], Direction("de", "en")
    source = F.pad((words + FIRST["de"]).expand(-1, 3), (0, 1), value=EOS)
    model = started("en-de", arch=arch, rotary=True).plain(way)
    logits = model.logits(source, source)[:, 0, FIRST["en"] : FIRST["en"] + WORDS]
    assert (logits.argmax(dim=1, keepdim=True) == words).float().mean() > 0.9


def test_a_language_with_a_table_of_its_own_starts_alike_too():
    shared = networks.vocabulary().shared
    network = started("en-de en-fr", vocabulary=Vocabulary(shared, {"fr": shared}))
    assert network.embedding("fr") is not network.embedding("de")
    assert likeness(network, "de", "fr")[0].min() > 0.7


def test_it_follows_the_seed_and_leaves_other_random_numbers_alone():
    states, tables = [], []
    for seed in (1, 1, 2):
        tables.append(started("en-de", seed).embedding("en"))
        states.append(torch.get_rng_state())
    assert torch.equal(tables[0], tables[1]) and not torch.equal(tables[0], tables[2])
    assert torch.equal(states[0], states[2])


def test_a_small_pair_with_the_hub_gives_way_to_a_large_one():
    sizes = {"en-de": 10**6, "en-fr": 10**5, "en-ja": 50, "de-fr": 10**7, "de-ja": 9000, "en-ko": 9}
    lines = {d: n for pair, n in sizes.items() for d in (Direction.parse(pair),)}
    rings = lexical._rings(lines | {d.reverse: n for d, n in lines.items()})
    assert [sorted(map(str, ring)) for ring in rings] == [["de-en", "fr-en", "ko-en"], ["ja-de"]]
