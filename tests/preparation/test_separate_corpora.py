"""A corpus with a weight, direction or tag of its own, from the list to the mini-batches."""

import json
from pathlib import Path

import pytest
from corpus_files import as_lines
from mixtures import mixture_of
from models_for_tests import shape, train

from fairseq_mnmt import MnmtError, prepare
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.data.held_out_store import HeldOutStore
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.data.stream import BatchLimits, BatchStream
from fairseq_mnmt.data.vocabulary import BOS
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.training.batch import read_draw

EN_DE, DE_EN = Direction("en", "de"), Direction("de", "en")
SIZES = {"real": 40, "own": 10, "made": 120}
BACK = "{path: made, direction: en-de, tag: true}"


def line(corpus, code, number):
    return f"{corpus} {code} {number}"


@pytest.fixture(autouse=True)
def corpora(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for corpus, size in SIZES.items():
        for code in ("en", "de", "fr"):
            write(f"{corpus}.{code}", [line(corpus, code, number) for number in range(size)])


def write(name, lines):
    Path(name).write_text(as_lines(lines))


def prepared(*pairs, more="", **flags):
    Path("list.yaml").write_text("".join(["pairs:", *(f"\n {x}" for x in pairs), f"\n{more}"]))
    prepare(corpus_list="list.yaml", destdir="data", vocab_size=300, workers=1, **flags)
    return Store("data")


def chances(store, **flags):
    return {x.name: chance for x, chance in mixture_of(store, 0, **flags).chances(0).items()}


def text(store, column):
    return list(map(store.vocabulary.shared.decode, column))


@pytest.mark.parametrize(
    ("train", "shares"),
    [
        ("real, {path: own, weight: 3}", {"": 1 / 4, " own": 3 / 4}),
        ("{path: real, weight: 1}, {path: own, weight: 4}", {" real": 1 / 5, " own": 4 / 5}),
        ("real, {path: made, direction: en-de}", {"": 1 / 4, " made": 3 / 4}),
        ("real, {path: made, tag: false}", {"": 1}),
        ("real, {en: own.en, de: own.de, weight: 1}", {"": 1 / 2, " own.en": 1 / 2}),
        ("{path: own, weight: 1}, {path: own, weight: 3}", {" own": 1 / 4, " own #2": 3 / 4}),
    ],
)
def test_corpora_divide_their_direction(train, shares):
    found = chances(prepared(f"en-de: [{train}]"), directions="en-de")
    assert found == pytest.approx({f"en-de parallel{name}": x for name, x in shares.items()})


@pytest.mark.parametrize(("corpus", "share"), [("own", 1 / 5), ("made", 1 / 2)])
def test_tagged_text_with_no_weight_does_not_swamp_real_text(corpus, share):
    store = prepared(f"en-de: [real, {{path: {corpus}, tag: true}}]")
    assert chances(store, directions="de-en")[f"de-en tagged {corpus}"] == pytest.approx(share)


def test_pair_weights_and_flags_still_set_each_directions_share():
    store = prepared(
        f"en-de: {{weight: 3, train: [real, {BACK}]}}", "en-fr: {weight: 1, train: real}"
    )

    def sixteenths(**flags):
        found = chances(store, **flags)
        names = ("en-de parallel", "en-de tagged made", "de-en parallel", "en-fr parallel")
        assert len(found) == 5
        return pytest.approx([16 * found[name] for name in names])

    assert sixteenths() == [3, 3, 6, 2]
    assert sixteenths(sampling_policy="uniform") == [2, 2, 4, 4]
    assert sixteenths(sampling_weights="en-de=1,en-fr=3") == [1, 1, 2, 6]
    assert sixteenths(sampling_policy="proportional") == [32 / 7, 32 / 7, 16 / 7, 16 / 7]


def test_a_corpus_may_go_against_a_one_way_pair():
    store = prepared("en-de: {one_way: true, train: [real, {path: own, direction: DEU-eng}]}")
    assert chances(store).keys() == {"en-de parallel", "de-en parallel own"}
    assert mixture_of(store, 0).supervised == [DE_EN, EN_DE]


def test_only_tagged_sources_are_marked_and_each_corpus_has_its_row(capsys):
    store = prepared(f"en-de: [real, {BACK}, {{path: own, weight: 1}}]")
    stream = BatchStream(mixture_of(store, 0), BatchLimits(None, 4), seed=1)
    for batch in map(read_draw, stream.next_update(40)):
        corpus = store.vocabulary.shared.decode(batch.target[0].tolist()).split()[0]
        marks = (batch.source == BOS).nonzero()[:, 1].tolist()
        assert marks == [0] * len(batch.source) * (corpus == "made")
        assert BOS not in batch.target
    rows = {row.name: row for row in stream.budget()}
    sizes = {name: row.available for name, row in rows.items()}
    assert sizes == {"de-en": 40, "de-en own": 10, "en-de tagged made": 120}
    assert all(row.seen for row in rows.values())
    assert main(["info", "data"]) == 0
    assert "train own (en-de, de-en, weight 1)" in capsys.readouterr().out


def test_what_learns_from_a_pair_gets_all_its_untagged_text():
    store = prepared(f"en-de: [{BACK}, {{path: own, weight: 2}}, real]", "en-fr: real")
    mixture = mixture_of(store, 0)
    for code, column in zip(DE_EN, mixture.parallel[DE_EN], strict=True):
        assert text(store, column) == [
            line(corpus, code, n) for corpus in ("real", "own") for n in range(SIZES[corpus])
        ]
    assert not any(
        "made" in x for each in mixture.monolingual().values() for x in text(store, each)
    )
    assert b"made" not in json.dumps(Dictionary.learn(store).entries).encode()


def test_a_direction_with_only_tagged_text_is_trained_but_zero_shot():
    store = prepared("en-de: real", "de-fr: [{path: made, direction: de-fr, tag: yes}]", hold_out=3)
    mixture = mixture_of(store, 0)
    assert "de-fr tagged made" in chances(store)
    assert mixture.supervised == store.directions == [DE_EN, EN_DE]
    assert mixture.targets == ["de", "en", "fr"]
    assert not store.columns("valid", "fr")
    with pytest.raises(MnmtError, match="Only tagged text"):
        mixture_of(store, 0, directions="de-fr")


def test_sets_never_come_from_it_and_it_is_cleaned_of_them():
    write("made.de", [*(line("real", "de", n) for n in range(40)), line("own", "de", 0), "", "neu"])
    write("made.en", [line("made", "en", n) for n in range(43)])
    store = prepared(f"en-de: [real, {BACK}]", more="test: own", hold_out=5, keep_fraction=0.5)
    valid = text(store, store.bitext("valid", EN_DE).source)
    assert [x.split()[0] for x in valid] == ["real"] * 5
    assert len(store.bitext("tagged", EN_DE).source) == 43 - 5 - 1 - 1
    dropped = list(map(json.loads, Path("data/dropped/en-de.jsonl").read_text().splitlines()))
    assert sorted(x["reason"] for x in dropped) == ["empty", *["overlap"] * 6]
    assert all("made.en" in x["corpus"] for x in dropped)


def test_training_holds_out_none_of_it_either():
    prepared(
        "en-de: [real, {path: made, direction: en-de}]", "en-fr: [{path: made, direction: en-fr}]"
    )
    store = HeldOutStore("data", 200)
    assert [x.split()[0] for x in text(store, store.bitext("valid", EN_DE).source)] == ["real"] * 2
    assert not store.columns("valid", "fr")
    assert len(store.bitext("train", EN_DE).source) == 38 + 120


@pytest.mark.slow
def test_a_run_with_no_flags_takes_a_list_with_no_plain_text():
    prepared(f"en-de: [{{path: real, weight: 1}}, {{path: own, weight: 1}}, {BACK}]")
    flags = [*shape(16), "--max-update", 2, "--max-tokens", 64, "--update-freq", 12]
    flags += ["--preset", "auto"]
    card = Checkpoint.load(train("data", "run", "--arch", "mnmt_emb", *flags)).card
    assert {"de-en real", "de-en own", "en-de tagged made"} <= {
        x.name for x in card.budget if x.seen
    }


def test_what_does_nothing_is_named(caplog):
    caplog.set_level("INFO", "fairseq_mnmt")
    prepared("en-de: [{path: real, weight: 2}]", hold_out=3)
    assert "the weight of real does nothing" in caplog.text
    assert "no validation set for en-de. --hold-out leaves" in caplog.text


@pytest.mark.parametrize(
    ("train", "message"),
    [
        ("real, {path: own, weight: 0}", "line 2: a corpus's weight must be above 0"),
        ("real, {path: own, weight: much}", "'much' is not a number"),
        ("real, {path: own, direction: en-fr}", "'en-fr' is neither en-de nor de-en"),
        ("real, {path: own, direction: forward}", "line 2: .*forward"),
        ("real, {path: own, tag: <BT>}", "write 'tag: true'"),
        ("real, {path: own, wieght: 1}", "Did you mean 'weight'"),
        ("real, {tag: true}", "either 'path' or a file for each language"),
        ("{path: own, tag: true}", "every corpus has a tag"),
        ("real]\nvalid: [{path: own, tag: true}", "line 3: unknown key 'tag'"),
    ],
)
def test_bad_settings_are_refused(train, message):
    with pytest.raises(MnmtError, match=message):
        prepared(f"en-de: [{train}]")
