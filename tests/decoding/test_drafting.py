"""A model with a dictionary: what each --search gives, and what it does by default."""

from dataclasses import replace

import pytest

from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, write_state
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.card import StoredSearch
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import EOS
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.drafting import RevisingDecoder
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.route import translate_encoded
from fairseq_mnmt.decoding.search import Hypothesis
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training.choosing_searches import choose_searches

EN_DE = Direction("en", "de")
WAY = {"source": "en", "target": "de"}


@pytest.fixture(scope="module")
def store(demo_data):
    return Store(demo_data)


@pytest.fixture(scope="module")
def dictionary(store):
    return Dictionary.learn(store)


@pytest.fixture(scope="module")
def lines(demo_corpus):
    return (demo_corpus / "test.en").read_text().splitlines()[:8]


@pytest.fixture
def model(trained, dictionary, tmp_path):
    """`model(arch, **card)` is a trained checkpoint that has been given the dictionary."""

    def make(arch="mnmt_prepend", **changes):
        saved = Checkpoint.load(trained(arch))
        card = replace(saved.card, dictionary=dictionary.to_bytes(), **changes)
        write_state(saved.state | {"task_state": card.to_state()}, tmp_path / "model.pt")
        return tmp_path / "model.pt"

    return make


class Scripted:
    """A network that gives these texts, best first, or `banning` if it may not repeat itself."""

    batch_pieces, workers = 1000, 1

    def __init__(self, segmenter, texts, banning=()):
        self.source = self.target = segmenter
        self._texts, self._banning = texts, banning

    def search(self, batches, search):
        rows = self.target.encode(self._banning if search.no_repeat_ngram_size else self._texts)
        found = [Hypothesis([*ids, EOS], -1.0 - rank) for rank, ids in enumerate(rows)]
        return [found[: search.nbest] for batch in batches for _ in batch.sources]


def best(decoder, line, search):
    rows = decoder.source.encode([line])
    return translate_encoded(decoder, EN_DE, [line], rows, search, [1])[0][0].text


@pytest.mark.parametrize(
    ("revisions", "kept"),
    [
        (["Der Hund", "Der Hund rennt.", "Ein Hund rennt."], "Der Hund rennt."),
        (["Der Hund", "Der Hund läuft und läuft und läuft."], "Der Hund läuft."),
    ],
)
def test_a_revision_must_keep_the_length_of_the_draft(store, revisions, kept):
    words = Dictionary({"en-de": {"the": "der", "dog": "Hund", "runs": "läuft"}, "de-en": {}})
    pieces = store.vocabulary.shared
    decoder = RevisingDecoder(words, EN_DE, pieces, Scripted(pieces, revisions))
    assert best(decoder, "The dog runs.", Search(search="revise")) == kept


@pytest.mark.parametrize(
    ("line", "output", "is_mended"),
    [
        ("The dog runs.", "Der Hund Hund Hund Hund Hund.", True),
        ("The dog runs.", "Der Hund läuft läuft.", False),
        ("The dog dog dog dog dog.", "Der Hund Hund Hund Hund Hund.", False),
    ],
)
def test_repeats_are_banned_only_for_a_line_that_loops(store, line, output, is_mended):
    decoder = Scripted(store.vocabulary.shared, [output], banning=["Der Hund."])
    search = Search().following(StoredSearch("beam"))
    assert best(decoder, line, search) == ("Der Hund." if is_mended else output)
    assert best(decoder, line, Search().following(None)) == output


@pytest.mark.parametrize(
    ("asked", "stored", "method", "penalty"),
    [
        ({}, None, "beam", 1),
        ({}, StoredSearch("revise", 1.6), "revise", 1.6),
        ({"length_penalty": 1}, StoredSearch("beam", 1.6), "beam", 1),
        ({"length_penalty": 0}, StoredSearch("beam", 1.6), "beam", 0),
        ({"search": "beam"}, StoredSearch("revise", 1.6), "beam", 1),
        ({"sampling": True}, StoredSearch("dictionary"), "beam", 1),
        ({"min_len": 4}, StoredSearch("dictionary"), "beam", 1),
    ],
)
def test_a_flag_wins_over_the_stored_search(asked, stored, method, penalty):
    search = Search(**asked).following(stored)
    assert (search.search, search.penalty) == (method, penalty)
    assert search.following(stored) == search


def test_the_stored_search_is_the_default(model, trained, dictionary, lines):
    translator = Translator.load(model(searches={"en-de": StoredSearch("dictionary")}))
    drafts = [dictionary.translate(line, EN_DE) for line in lines]
    plain = Translator.load(trained("mnmt_prepend"))
    assert translator.translate(lines, **WAY) == drafts != plain.translate(lines, **WAY)
    assert translator.translate(lines, **WAY, search="beam") == plain.translate(lines, **WAY)
    assert "{name}" in translator.translate(["The dog sees {name}."], **WAY)[0]
    with pytest.raises(MnmtError, match="not trained with --revise"):
        translator.translate(lines, **WAY, search="revise")
    with pytest.raises(MnmtError, match="no dictionary for en-de"):
        plain.translate(lines, **WAY, search="dictionary")


@pytest.mark.parametrize("arch", ["prepend", "emb", "dec", "attn", "cpg"])
def test_an_export_of_one_direction_revises_as_its_checkpoint_does(model, lines, tmp_path, arch):
    searches = {"en-de": StoredSearch("revise", 1.3)}
    path, folder = (
        model(f"mnmt_{arch}", remedies=["--revise 0.5"], searches=searches),
        tmp_path / "x",
    )
    assert main(["export", str(path), "--directions", "en-de", "--destdir", str(folder)]) == 0
    checkpoint, export = map(Translator.load, (path, folder))
    assert export.translate(lines, **WAY) == checkpoint.translate(lines, **WAY, search="revise")
    assert export.directions == [("en", "de")]
    assert "search by revise in 1 of 1 directions" in (folder / "README.md").read_text()


def test_validation_prefers_a_good_network_and_else_the_dictionary(model, store, caplog):
    fluent = Translator.load(path := model()).model
    chosen = choose_searches(fluent, store, "valid", 20, ["de"])
    assert chosen["en-de"].method == "beam" and "still beats" not in caplog.text
    assert all("de" in Direction.parse(name) for name in chosen)

    saved = Checkpoint.load(path)
    flat = {name: x * 0.01 if x.is_floating_point() else x for name, x in saved.weights.items()}
    saved.save_derived(path.with_name("weak.pt"), flat, saved.card)
    weak = Translator.load(path.with_name("weak.pt")).model
    chosen = choose_searches(weak, store, "valid", 5, ["de"])
    assert {search.method for search in chosen.values()} == {"dictionary"}
    assert len(chosen) == 2 * (len(weak.card.languages) - 1)
    assert "the dictionary alone still beats the network in 2 of 2 directions" in caplog.text
