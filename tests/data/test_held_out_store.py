"""A data folder as `fairseq-train --hold-out` sees it."""

import networks
import numpy as np
import pytest

from fairseq_mnmt.data.held_out_store import HeldOutStore
from fairseq_mnmt.data.mixture import Mixture, MixtureOptions
from fairseq_mnmt.data.store import TAGGED, PackedBlock, Store, StoreWriter, TableUse
from fairseq_mnmt.languages import Direction

DE, FR, CS = (Direction("en", code) for code in ("de", "fr", "cs"))


@pytest.fixture
def folder(tmp_path):
    """The pairs share their English, en-de has three corpora, and only en-cs has a set."""
    random, writer = np.random.default_rng(0), StoreWriter(tmp_path, networks.vocabulary())
    text = {
        code: [random.integers(10, 200, random.integers(3, 30)).tolist() for _ in range(400)]
        for code in ("en", "de", "fr", "cs")
    }

    def add(split, codes, lines, use=None):
        cells = [text[code][line] for line in lines for code in codes]
        writer.add_table(split, codes, [PackedBlock.of(cells)], use)

    add("train", DE, range(300), TableUse(["en-de"]))
    add("train", DE, range(250, 400), TableUse(["en-de"], "more", 2))
    add(TAGGED, DE, range(400), TableUse(["en-de"], "made"))
    add("train", FR, range(399, -1, -1))
    add("train", CS, range(390))
    add("mono", ["de"], range(400))
    add("valid", CS, range(390, 400))
    writer.finish([DE, FR, CS])
    return tmp_path


def lines_of(*texts):
    return {tuple(line) for text in texts for line in text}


def test_no_lesson_or_table_has_a_held_out_sentence_and_nothing_else_is_lost(folder):
    whole, store = Store(folder), HeldOutStore(folder, 12)
    sets = [store.bitext("valid", pair) for pair in (DE, FR)]
    assert [len(each.source) for each in sets] == [12, 12]
    held = lines_of(*sets[0], *sets[1])

    lessons = Mixture(store, MixtureOptions(), 0).lessons
    assert not held & lines_of(*(side for lesson in lessons for side in lesson.bitext))
    assert not held & lines_of(*store.bitext("train", DE))
    for before, after in zip(whole.tables[:-1], store.tables, strict=False):
        rows = [list(zip(*table.columns.values(), strict=True)) for table in (before, after)]
        assert rows[1] == [row for row in rows[0] if not held & lines_of(row)]


def test_pairs_give_up_mostly_the_same_sentences_and_at_most_one_line_in_twenty(folder):
    store = HeldOutStore(folder, 1000)
    german, french = (lines_of(store.bitext("valid", pair).source) for pair in (DE, FR))
    assert (len(german), len(french)) == (300 // 20, 400 // 20)  # none of a named corpus
    assert len(german & french) > 10


def test_a_given_set_is_kept_and_other_text_has_other_checksums(folder):
    stores = Store(folder), HeldOutStore(folder, 5), HeldOutStore(folder, 6)
    assert len({repr(list(x.bitext("valid", CS).source)) for x in stores}) == 1
    assert len({x.table_checksum(3) for x in stores}) == 3
    assert HeldOutStore(folder, 5).table_checksum(3) == stores[1].table_checksum(3)


def test_monolingual_text_is_unread_until_a_lesson_draws_from_it(folder):
    from fairseq_mnmt.training.objectives import Objectives

    mixture = Mixture(HeldOutStore(folder, 5), MixtureOptions(), 0)
    assert list(mixture.unread()) == ["de"]
    Objectives({"autoencode": 0.1}).supplement(mixture)
    assert not mixture.unread()
