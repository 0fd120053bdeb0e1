"""The codes that users type, against all the languages of NLLB and M2M-100."""

import shutil

import pytest
from fake_systems import write_lines
from pretrained_models import M2M_CODES, NLLB_CODES, TEXT

from fairseq_mnmt import MnmtError, Translator, prepare
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.languages import resolve_language

KNOWN = {"nllb": NLLB_CODES, "m2m": M2M_CODES["m2m100"]}


def resolved(code, kind):
    try:
        return resolve_language(code, KNOWN[kind], "the model")
    except MnmtError as error:
        return str(error)


def test_each_code_of_nllb_is_found_without_its_script_or_is_offered():
    for code in NLLB_CODES:
        siblings = [other for other in NLLB_CODES if other[:3] == code[:3]]
        found = resolved(code[:3], "nllb")
        if len(siblings) > 1:
            assert found.endswith(f"Did you mean {' or '.join(siblings)}?")
        else:
            assert found == code
        if code != "sat_Beng":
            assert resolved(code.lower().replace("_", "-"), "nllb") == code


def test_each_code_of_m2m_finds_its_language_in_nllb_and_back():
    there = {code: resolved(code, "nllb") for code in KNOWN["m2m"]}
    lost = {code for code, found in there.items() if resolved(found, "m2m") != code}
    assert lost == {"br", "fy", "zh"}  # NLLB has no Breton or Frisian, and two Chinese.


@pytest.mark.parametrize(
    ("kind", "code", "match"),
    [
        ("nllb", "ps", "pbt_Arab"),
        ("nllb", "qu", "quy_Latn"),
        ("nllb", "ff", "fuv_Latn"),
        ("nllb", "ns", "nso_Latn"),
        ("nllb", "sat_Olck", "sat_Beng"),
        ("nllb", "ak", "aka_Latn"),
        ("nllb", "tw", "twi_Latn"),
        ("nllb", "ko-KR", "kor_Hang"),
        ("nllb", "zh-TW", "zho_Hant"),
        ("m2m", "nso", "ns"),
        ("m2m", "zho_Hans", "zh"),
    ],
)
def test_a_code_with_one_meaning_is_taken(kind, code, match):
    assert resolved(code, kind) == match


@pytest.mark.parametrize(
    ("kind", "code", "hint"),
    [
        ("nllb", "zh", "Did you mean zho_Hans or zho_Hant?"),
        ("nllb", "quz", "Did you mean quy_Latn?"),
        ("nllb", "sat-Beng", "Did you mean sat_Beng?"),
        ("nllb", "az-Arab", "Did you mean azb_Arab or azj_Latn?"),
        ("nllb", "uz-Cyrl", "Did you mean uzn_Latn?"),
        ("m2m", "ary_Arab", "Did you mean ar?"),
        ("m2m", "zh-Hant", "has zh, which is usually written in Hans, not Hant"),
        ("m2m", "zh-TW", "has zh, which is usually written in Hans, not Hant"),
        ("m2m", "sr-Latn", "has sr, which is usually written in Cyrl, not Latn"),
    ],
)
def test_any_other_is_refused_with_the_nearest(kind, code, hint):
    assert hint in resolved(code, kind)


def test_no_command_takes_one_script_for_another(published, tmp_path, capsys):
    folder, model = shutil.copytree(published("m2m"), tmp_path / "x"), tmp_path / "model.pt"
    command = ["import", str(folder), "--output", str(model), "--languages"]
    assert main([*command, "en,zh-Hant"]) == 1
    assert "Ask for zh" in capsys.readouterr().err
    assert main([*command, "en,zh-Hans"]) == 0
    with pytest.raises(MnmtError, match="Ask for zh"):
        Translator.load(model).translate(["A dog."], source="en", target="zh-Hant")

    write_lines(tmp_path / "train.eng", TEXT["en"])
    write_lines(tmp_path / "train.zh_Hant", [f"第{n}隻狗在公園裡跑。" for n in range(400)])
    options = {"trainpref": tmp_path / "train", "vocab_from": model, "workers": 1}
    data = prepare(destdir=tmp_path / "data", lang_pairs=["eng-zh_Hant"], **options)
    assert main(["info", str(data.destdir)]) == 0
    assert "en-zh_Hant" in capsys.readouterr().out
