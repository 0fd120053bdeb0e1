"""A model with a dictionary: what each --search gives, and what it does by default."""

from dataclasses import replace

import pytest
from fairseq import checkpoint_utils
from fairseq.dataclass.configs import GenerationConfig
from models_for_tests import untrained_checkpoint

import fairseq_mnmt.tasks  # noqa: F401
from fairseq_mnmt import Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint, write_state
from fairseq_mnmt.checkpoints.derived import average
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.card import StoredSearch
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.vocabulary import EOS
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.drafting import RevisingDecoder
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.route import translate_encoded
from fairseq_mnmt.decoding.search import Hypothesis, Room
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training import choosing_searches
from fairseq_mnmt.training.choosing_searches import choose_searches

EN_DE = Direction("en", "de")
REVISING = {"remedies": ["--revise 0.5"]}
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

    def make(arch="mnmt_prepend", name="model.pt", **changes):
        saved = Checkpoint.load(trained(arch))
        card = replace(saved.card, **{"dictionary": dictionary.to_bytes()} | changes)
        write_state(saved.state | {"task_state": card.to_state()}, tmp_path / name)
        return tmp_path / name

    return make


class Scripted:
    """A network that gives these texts, best first, or `banning` if it may not repeat itself."""

    room, workers = Room(), 1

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
    lenient = Search().following(StoredSearch("revise", shortest=0.5))
    assert best(decoder, "The dog runs.", lenient) == "Der Hund"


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


@pytest.mark.parametrize(("lead", "method"), [(0.2, "dictionary"), (0.3, "beam")])
def test_a_network_must_lead_the_dictionary_by_more_than_chance(
    lead, method, model, store, monkeypatch
):
    def trials(*_):
        return {
            search: choosing_searches._Scores(*[10 + lead * (name == "beam")] * 2)
            for name, searches in choosing_searches._SEARCHES.items()
            for search in searches
        }

    monkeypatch.setattr(choosing_searches, "_try", trials)
    chosen = choose_searches(Translator.load(model()).model, store, "valid", 20, ["de"])
    assert chosen["en-de"].method == method


def test_validation_prefers_a_good_network_and_else_the_dictionary(model, store, caplog):
    fluent = Translator.load(path := model()).model
    chosen = choose_searches(fluent, store, "valid", 20, ["de"])
    assert chosen["en-de"].method == "beam" and "still matches or beats" not in caplog.text
    assert all("de" in Direction.parse(name) for name in chosen)

    saved = Checkpoint.load(path)
    flat = {name: x * 0.01 if x.is_floating_point() else x for name, x in saved.weights.items()}
    saved.save_derived(path.with_name("weak.pt"), flat, saved.card)
    weak = Translator.load(path.with_name("weak.pt")).model
    chosen = choose_searches(weak, store, "valid", 5, ["de"])
    assert {search.method for search in chosen.values()} == {"dictionary"}
    assert len(chosen) == 2 * (len(weak.card.languages) - 1)
    assert (
        "the dictionary alone still matches or beats the network in 2 of 2 directions"
        in caplog.text
    )


def test_a_draft_does_not_stand_against_a_limit(store):
    words, pieces = Dictionary({"en-de": {}, "de-en": {}}), store.vocabulary.shared
    decoder = RevisingDecoder(words, EN_DE, pieces, Scripted(pieces, ["Der"]))
    assert best(decoder, "The dog runs.", Search(search="revise", max_len_b=2)) == "Der"


def test_an_added_language_changes_no_route_between_the_others():
    def of(*pairs):
        ways = [way for x in map(Direction.parse, pairs) for way in (x, x.reverse)]
        return Dictionary({str(way): {"one": way.source} for way in ways})

    old, new = of("es-gn", "es-de"), of("cs-es", "cs-gn", "cs-de")
    both = Dictionary.from_bytes(Dictionary.from_bytes(old.to_bytes()).updated(new).to_bytes())
    assert old.routes.items() <= both.routes.items()
    assert both.translate("one", Direction("cs", "gn")) == "cs"


def test_a_folder_and_its_export_search_as_each_member_does(model, lines, tmp_path):
    """Two members revise into one language, and the third has a vocabulary of its own."""
    members = {}
    for name, arch in {"en-de": "mnmt_attn", "tr-de": "mnmt_cpg"}.items():
        card = {"supervised": [Direction.parse(name)], "searches": {name: StoredSearch("revise")}}
        members[name] = model(arch, f"all/{name}.pt", **REVISING, **card)
    saved = Checkpoint.load(untrained_checkpoint(tmp_path / "untrained.pt"))
    words = Dictionary({"en-ru": {"the": "этот"}, "ru-en": {}}).to_bytes()
    own = {"supervised": [Direction("en", "ru")], "searches": {"en-ru": StoredSearch("dictionary")}}
    members["en-ru"] = tmp_path / "all/en-ru.pt"
    saved.save_derived(
        members["en-ru"], saved.weights, replace(saved.card, dictionary=words, **own)
    )

    assert main(["export", str(tmp_path / "all"), "--destdir", str(tmp_path / "export")]) == 0
    wholes = [Translator.load(tmp_path / name) for name in ("all", "export")]
    for name, path in members.items():
        way = dict(zip(("source", "target"), Direction.parse(name), strict=True))
        expected = Translator.load(path).nbest(lines[:3], 2, **way, raw=True)
        assert [x.nbest(lines[:3], 2, **way, raw=True) for x in wholes] == [expected] * 2
    for whole in wholes:
        with pytest.raises(MnmtError, match="not trained with --revise"):
            whole.translate(lines, source="en", target="ru", search="revise")


def test_an_ensemble_searches_alike_in_any_order(model):
    revise, alone, beam = (
        StoredSearch("revise"),
        StoredSearch("dictionary"),
        StoredSearch("beam", 2),
    )
    one = model(name="one.pt", **REVISING, searches={"en-de": revise, "de-en": alone})
    other = model(name="other.pt", dictionary=None, searches={"de-en": beam})
    for order in ([one, other], [other, one]):
        ensemble = Translator.load(order).model
        assert ensemble.card.searches == {"en-de": alone, "de-en": beam}
        assert EN_DE in ensemble.dictionary.routes


def test_a_mean_has_the_searches_of_its_run(model, tmp_path):
    searches = {"en-de": StoredSearch("dictionary")}
    members = [Checkpoint.load(model(name=f"checkpoint_1_{n}.pt")) for n in (1, 2)]
    model(name="checkpoint_last.pt", searches=searches)
    average(members, tmp_path / "mean.pt")
    assert Checkpoint.load(tmp_path / "mean.pt").card.searches == searches


@pytest.mark.parametrize("method", ["dictionary", "revise"])
def test_the_generator_for_fairseq_follows_the_stored_search(model, lines, method):
    path = model(**REVISING, searches={"en-de": StoredSearch(method, 1.3)})
    models, _, task = checkpoint_utils.load_model_ensemble_and_task([str(path)])
    task.cfg.source_lang, task.cfg.target_lang = EN_DE
    bpe, line = task.build_bpe(None), f"{lines[0]} Zyx"
    dataset = task.build_dataset_for_inference(
        *task.get_interactive_tokens_and_lengths([line], bpe.encode)
    )
    generator = task.build_generator(models, GenerationConfig())
    ((found, *_),) = task.inference_step(generator, models, dataset.collater([dataset[0]]))
    ((expected,),) = Translator.load(path, engine="torch").nbest([line], 1, **WAY, raw=True)
    assert bpe.decode(task.target_dictionary.string(found["tokens"])) == expected.text
    assert float(found["score"]) == pytest.approx(expected.score, abs=1e-4)


def test_a_direction_with_no_lines_keeps_its_search_or_follows_what_is_known(model, store):
    one_way = [EN_DE, Direction("en", "ru"), Direction("tr", "en")]
    stored = {"en-de": StoredSearch("dictionary")}
    weak = Translator.load(model(supervised=one_way, searches=stored)).model
    chosen = choose_searches(weak, store, None, 5, ["en", "de", "ru"], [*one_way, ("de", "ru")])
    drafted = {name for name, search in chosen.items() if search.method == "dictionary"}
    assert {"en-de", "tr-de", "ru-en"} <= drafted  # stored, by way of that, and never read
    assert not drafted & {"en-ru", "tr-ru", "de-ru"}  # trained, by way of that, and taught
