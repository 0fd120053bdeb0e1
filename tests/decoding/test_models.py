"""What may be named as MODEL: save directories, ensembles and the pairwise baseline."""

import shutil
from dataclasses import replace

import pytest
from models_for_tests import summary_of

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.decoding.translator import is_model
from fairseq_mnmt.languages import Direction, parse_directions

DE_EN = {"source": "de", "target": "en"}


def with_card(source, path, **changes):
    checkpoint = Checkpoint.load(source)
    checkpoint.save_derived(path, checkpoint.weights, replace(checkpoint.card, **changes))
    return path


@pytest.fixture
def pairwise(babbler, trained, tmp_path):
    """Three layouts, and two vocabularies."""
    members = {
        "de-en": (trained("mnmt_attn"), "first.pt"),
        "en-ru": (babbler(seed=2), "second/checkpoint_last.pt"),
        "en-de": (babbler(seed=3), "third/checkpoint_best.pt"),
    }
    for name, (source, file) in members.items():
        direction = Direction.parse(name)
        path = tmp_path / "pairwise" / file
        with_card(source, path, supervised=[direction], targets=[direction.target])
    shutil.copy(babbler(seed=4), path.with_name("checkpoint_last.pt"))
    return tmp_path / "pairwise"


def test_a_pairwise_folder_uses_each_directions_model(pairwise, trained, babbler, lines):
    translator = Translator.load(pairwise)
    english = translator.translate(lines, **DE_EN)
    assert english == Translator.load(trained("mnmt_attn")).translate(lines, **DE_EN)
    russian = Translator.load(babbler(seed=2)).translate(english, source="en", target="ru")
    assert translator.translate(lines, source="de", target="ru") == russian
    german = Translator.load(babbler(seed=3)).translate(english, source="en", target="de")
    assert translator.translate(lines, source="de", target="de", pivot="en") == german


def test_a_pairwise_folder_and_its_export_take_any_number_of_hops(babbler, mnmt, tmp_path):
    hops, lines = parse_directions("de-ru,ru-tr,tr-en"), ["Ein Hund, 12 Katzen. Siehe %s."]
    for hop in hops:
        with_card(babbler(), tmp_path / "chain" / f"{hop}.pt", supervised=[hop])
    assert mnmt("export", tmp_path / "chain", "--destdir", tmp_path / "export")[0] == 0
    whole, texts = Translator.load(babbler()), [lines]
    for source, target in hops:
        texts.append(whole.translate(texts[-1], source=source, target=target, raw=True, beam=1))
    for path, pivot in (("chain", None), ("export", None), (babbler(), "ru, tr")):
        translator = Translator.load(tmp_path / path)
        ((found,),) = translator.nbest(lines, 1, **DE_EN, pivot=pivot, raw=True, beam=1)
        assert [*found.pivots, found.text] == [text for (text,) in texts[1:]]
    ((found,),) = Translator.load(tmp_path / "export").nbest(lines, 1, **DE_EN, beam=1)
    assert len(found.pivots) == 2 and "12" in found.text and "%s" in found.text


def test_a_pairwise_folder_knows_what_it_lacks(pairwise):
    translator = Translator.load(pairwise)
    able = [("de", "en"), ("de", "ru")]
    unable = [("ru", "en"), ("ru", "de"), ("de", "de"), ("de", "tr")]
    assert [pair for pair in able + unable if translator.can_translate(pair)] == able
    with pytest.raises(MnmtError, match=r"lacks the direction ru-de\. It has de-en, en-de, en-ru"):
        translator.translate(["x"], source="ru", target="de")


def test_a_pairwise_summary_adds_up_its_members(pairwise, trained, babbler):
    summary = summary_of(pairwise)
    fluent, random = (summary_of(x) for x in (trained("mnmt_attn"), babbler()))
    assert summary.parameters == fluent.parameters + 2 * random.parameters
    assert (summary.arch, summary.updates) == ("pairwise mnmt_attn", fluent.updates)
    assert list(map(str, summary.card.supervised)) == ["de-en", "en-de", "en-ru"]
    (pairwise / "first.pt").unlink()
    assert summary_of(pairwise).fingerprint != summary.fingerprint


def test_two_checkpoints_for_one_direction_are_refused(pairwise):
    shutil.copy(pairwise / "first.pt", pairwise / "again.pt")
    with pytest.raises(MnmtError, match=r"again\.pt and .*first\.pt both translate de-en"):
        Translator.load(pairwise)


def test_a_pairwise_folder_can_be_exported_and_evaluated(pairwise, mnmt, lines, demo_corpus):
    folder = pairwise.with_name("export")
    assert mnmt("export", pairwise, "--destdir", folder)[0] == 0
    ours, theirs = (Translator.load(x) for x in (pairwise, folder))
    route = {"source": "de", "target": "ru"}
    assert ours.translate(lines, **route) == theirs.translate(lines, **route)

    flags = ["--testpref", demo_corpus / "test", "--limit", 3, "--beam", 1]
    flags += ["--evaluations", "supervised,zero-shot", "--destdir", pairwise.with_name("report")]
    status, _, error = mnmt("evaluate", pairwise, *flags)
    assert status == 0, error


def test_a_save_directory_stands_for_its_best_or_else_its_last_checkpoint(babbler, tmp_path):
    shutil.copy(babbler(seed=4), tmp_path / "checkpoint_1_1000.pt")
    for seed, name in ((2, "checkpoint_last.pt"), (3, "checkpoint_best.pt")):
        shutil.copy(babbler(seed=seed), tmp_path / name)
        expected = summary_of(babbler(seed=seed)).fingerprint
        assert summary_of(tmp_path).fingerprint == expected


def test_models_are_told_from_folders_of_outputs(pairwise, babbler, tmp_path):
    outputs = tmp_path / "outputs"
    (outputs / "supervised").mkdir(parents=True)
    (outputs / "de-en.en").write_text("A dog.\n")
    assert all(map(is_model, [babbler(), pairwise, pairwise / "second", f"{babbler()}:{pairwise}"]))
    assert not is_model(outputs) and not is_model(tmp_path / "missing")
    with pytest.raises(MnmtError, match="holds no model"):
        Translator.load(outputs)
    with pytest.raises(MnmtError, match=r"missing\.pt does not exist"):
        Translator.load(tmp_path / "missing.pt")


def test_text_in_portuguese_is_not_a_folder_of_checkpoints(tmp_path):
    (tmp_path / "en-pt.pt").write_text("Um cão.\n")
    assert not is_model(tmp_path)


def test_an_ensemble_of_one_model_with_itself_is_that_model(babbler, lines):
    ensemble, single = Translator.load(f"{babbler()}:{babbler()}"), Translator.load(babbler())
    assert ensemble.engine_name == "torch"
    assert ensemble.translate(lines, **DE_EN) == single.translate(lines, **DE_EN)
    both, one = summary_of([babbler(), babbler()]), summary_of(babbler())
    assert both.parameters == 2 * one.parameters
    assert both.fingerprint != one.fingerprint


def test_an_ensemble_emits_only_what_every_member_may(babbler, lines):
    paths = [babbler(restrict_output=True, seed=seed) for seed in (1, 2)]
    networks = [Checkpoint.load(path).network() for path in paths]
    first, second = (set(x.plain(Direction("de", "en")).output_ids.tolist()) for x in networks)
    ids = networks[0].vocabulary.shared.ids
    found = Translator.load(paths).nbest(lines, 1, **DE_EN)
    assert {ids[piece] for (best,) in found for piece in best.pieces} <= first & second


def test_an_ensemble_refuses_members_that_do_not_match(babbler, pairwise, tmp_path):
    other = Vocabulary(train_segmenter(["other words altogether"], 280))
    cases = {
        "vocabularies differ": with_card(babbler(), tmp_path / "a.pt", vocabulary=other),
        "the other de, en": with_card(babbler(), tmp_path / "b.pt", languages=["de", "en"]),
        "no language is produced": with_card(babbler(), tmp_path / "c.pt", targets=[]),
        "cannot join an ensemble": pairwise,
    }
    for message, member in cases.items():
        with pytest.raises(MnmtError, match=message):
            Translator.load([babbler(), member])
