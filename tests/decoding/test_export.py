import json
import shutil
from pathlib import Path

import ctranslate2
import pytest
import sentencepiece
from models_for_tests import ARCHS, summary_of, untrained_checkpoint

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.decoding.translator import is_model
from fairseq_mnmt.models.plain import Signal
from fairseq_mnmt.models.schemes import SCHEMES, Scheme

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "export"


def folders_of(export):
    return json.loads((export / "export.json").read_text())["directions"]


@pytest.mark.parametrize("arch", ARCHS)
def test_an_export_translates_as_its_checkpoint_does(mnmt, babbler, lines, tmp_path, arch):
    status, out, _ = mnmt("export", babbler(arch), "--destdir", tmp_path)
    assert status == 0 and len(out.splitlines()) == len(folders_of(tmp_path)) == 12
    assert is_model(tmp_path)
    models = [path for path in tmp_path.iterdir() if path.is_dir()]
    assert len(models) == (12 if arch == "mnmt_cpg" else 4)

    checkpoint, export = Translator.load(babbler(arch)), Translator.load(tmp_path)
    for source, target in (("de", "ru"), ("tr", "ru"), ("en", "de")):
        route = {"source": source, "target": target, "beam": 2}
        assert export.nbest(lines[:4], 2, **route) == checkpoint.nbest(lines[:4], 2, **route)
    exported, original = summary_of(tmp_path), summary_of(babbler(arch))
    assert exported.card == original.card
    assert exported.language_vectors == original.language_vectors


@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_attn"])
def test_plain_ctranslate2_serves_an_export(mnmt, trained, lines, tmp_path, arch):
    """As docs/serving.md shows it."""
    mnmt("export", trained(arch), "--destdir", tmp_path)
    folder = tmp_path / "to_en"
    source = sentencepiece.SentencePieceProcessor(f"{folder}/source.model")
    target = sentencepiece.SentencePieceProcessor(f"{folder}/target.model")
    pieces = source.encode(lines[:4], out_type=str)
    results = ctranslate2.Translator(str(folder)).translate_batch(pieces, beam_size=5)
    expected = Translator.load(trained(arch)).translate(lines[:4], source="de", target="en")
    assert [target.decode(result.hypotheses[0]) for result in results] == expected

    emittable = json.loads((folder / "target_vocabulary.json").read_text())
    assert not {"<s>", "<pad>", "<unk>", "<0x0A>", "<0x0D>"} & set(emittable)


def test_sources_whose_signals_differ_only_in_kind_get_a_folder_each(mnmt, tmp_path, monkeypatch):
    class BySource(Scheme):
        def signal(self, direction):
            kind = "source_offset" if direction.source == "de" else "target_start"
            return Signal(**{kind: self.bank.get("embedding")[5]})

    monkeypatch.setitem(SCHEMES, "by_source", BySource)
    model = untrained_checkpoint(tmp_path / "model.pt", "by_source")
    assert mnmt("export", model, "--destdir", tmp_path / "export")[0] == 0
    folders = folders_of(tmp_path / "export")
    assert folders["de-ru"] != folders["en-ru"]


def test_directions_can_be_chosen(mnmt, babbler, tmp_path):
    mnmt("export", babbler("mnmt_cpg"), "--destdir", tmp_path, "--directions", "deu-en,en-ru")
    assert folders_of(tmp_path) == {"de-en": "de_to_en", "en-ru": "en_to_ru"}
    translator = Translator.load(tmp_path)
    pivoted = translator.translate(["Hund"], source="de", target="ru", pivot="en")
    assert pivoted[0] and pivoted == translator.translate(["Hund"], source="de", target="ru")
    assert not translator.can_translate(("ru", "de"))
    with pytest.raises(MnmtError, match=r"lacks the direction ru-de\. It has de-en, en-ru"):
        translator.translate(["Hund"], source="ru", target="de")


def test_an_int8_export_is_smaller_and_equals_the_int8_flag(mnmt, trained, lines, tmp_path):
    model, route = trained("mnmt_attn"), {"source": "de", "target": "en"}
    for name, flags in (("exact", []), ("rounded", ["--int8"])):
        mnmt("export", model, "--destdir", tmp_path / name, "--directions", "de-en", *flags)
    exact, rounded = (tmp_path / name / "de_to_en" / "model.bin" for name in ("exact", "rounded"))
    assert rounded.stat().st_size < 0.6 * exact.stat().st_size
    export, checkpoint = Translator.load(tmp_path / "rounded"), Translator.load(model, int8=True)
    assert export.engine_name == "ctranslate2-int8"
    assert export.nbest(lines, 2, **route) == checkpoint.nbest(lines, 2, **route)


def test_what_cannot_be_exported_gets_one_line_and_leaves_nothing(mnmt, babbler, tmp_path):
    cases = {
        "cannot run the lstm backbone": [babbler("mnmt_cpg", backbone="lstm")],
        "cannot run an ensemble": [f"{babbler()}:{babbler()}"],
        "is an export already": [FIXTURE],
        "Unknown language 'fr'": [babbler(), "--directions", "de-fr"],
        "--directions is empty": [babbler(), "--directions", ""],
    }
    for message, arguments in cases.items():
        status, _, error = mnmt("export", *arguments, "--destdir", tmp_path / "export")
        assert status == 1 and message in error and error.count("\n") == 1
        assert not any(tmp_path.iterdir())
    (tmp_path / "notes").write_text("mine")
    assert "already exists" in mnmt("export", babbler(), "--destdir", tmp_path)[2]


@pytest.mark.parametrize(
    "name",
    [
        "export.json",
        "vocab.model",
        "de_to_en/model.bin",
        "de_to_en/target.model",
        "de_to_en/config.json",
    ],
)
def test_a_truncated_export_is_named_as_damaged(tmp_path, name):
    export = Path(shutil.copytree(FIXTURE, tmp_path / "export"))
    (export / name).write_bytes((export / name).read_bytes()[:101])
    with pytest.raises(MnmtError, match="is damaged"):
        Translator.load(export).translate(["Hund"], source="de", target="en")


def test_a_change_to_any_file_of_a_new_export_is_noticed(mnmt, babbler, tmp_path):
    for name, seed in (("ours", 1), ("theirs", 2)):
        flags = ["--destdir", tmp_path / name, "--directions", "de-en,de-ru"]
        mnmt("export", babbler(seed=seed), *flags)
    export = tmp_path / "ours"
    files = [export / "vocab.model", *(export / "de_to_en").iterdir()]
    changes = [(file, file.read_bytes() + b" ") for file in files]
    for other in (export / "de_to_ru", tmp_path / "theirs" / "de_to_en"):
        changes.append((export / "de_to_en" / "model.bin", (other / "model.bin").read_bytes()))
    manifest = export / "export.json"
    changes.append((manifest, manifest.read_bytes().replace(b'"de_to_en"', b'"de_to_ru"')))
    assert len(changes) == 10
    for file, content in changes:
        original = file.read_bytes()
        file.write_bytes(content)
        with pytest.raises(MnmtError, match=rf"\({file.relative_to(export)} does not match its"):
            Translator.load(export).translate(["Hund"], source="de", target="en")
        file.write_bytes(original)
    shutil.rmtree(export / "de_to_ru")  # A direction needs no other's folder.
    assert Translator.load(export).translate(["Hund"], source="de", target="en")[0]


def test_an_export_tells_only_what_it_holds(mnmt, babbler, tmp_path):
    mnmt("export", babbler(), "--destdir", tmp_path, "--directions", "de-ru,de-en")
    translator = Translator.load(tmp_path)
    assert translator.languages == ["de", "en", "ru"]
    assert translator.directions == [("de", "en"), ("de", "ru")]
    assert translator.supervised_directions == [("de", "en")]


def test_a_newer_export_and_the_torch_engine_are_refused(tmp_path):
    (tmp_path / "export.json").write_text('{"format_version": 99}')
    with pytest.raises(MnmtError, match="Upgrade fairseq_mnmt"):
        Translator.load(tmp_path)
    with pytest.raises(MnmtError, match="only CTranslate2 runs"):
        Translator.load(FIXTURE, engine="torch")


def test_an_export_of_format_1_still_gives_the_same_output():
    """Never regenerate this fixture. A new format gets a new folder beside it."""
    expected = json.loads((FIXTURE / "expected.json").read_text())
    translator = Translator.load(FIXTURE)
    assert translator.translate(expected["de"], source="de", target="en") == expected["en"]
    assert summary_of(FIXTURE).arch == "mnmt_prepend"
