"""spBLEU, TER, other tokenizers and COMET."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from fake_systems import TEXT, FakeModel, run, sentencepiece_model, write_lines
from sacrebleu import corpus_bleu, corpus_ter

from fairseq_mnmt import MnmtError, score
from fairseq_mnmt.evaluation.metrics import builtin
from fairseq_mnmt.evaluation.options import Evaluation

OUTPUTS = [line.replace(" ", ", ", 1) for line in TEXT["de"][1:] + TEXT["de"][:1]]

# Answers as COMET 2.2's `comet-score` does, with the share of a reference's words that were found.
COMET = """
import argparse, json, pathlib
parser = argparse.ArgumentParser()
for flag in ("sources", "translations", "references", "model", "to_json"):
    parser.add_argument(f"--{flag}", type=pathlib.Path, required=True)
args, _ = parser.parse_known_args()
assert args.model.name != "missing", "no such model"
with open(f"{__file__}.calls", "a") as calls:
    calls.write("call ")
texts = (path.read_text().splitlines() for path in (args.translations, args.references))
shares = [len({*a.split()} & {*b.split()}) / len({*b.split()}) for a, b in zip(*texts, strict=True)]
args.to_json.write_text(json.dumps({str(args.translations): [{"COMET": x} for x in shares]}))
"""


@pytest.fixture
def comet(tmp_path):
    (tmp_path / "comet.py").write_text(COMET)
    return f"{sys.executable} {tmp_path / 'comet.py'}"


def test_spbleu_is_sacrebleus_with_its_model_or_a_given_one(tmp_path):
    """sacrebleu finds a model of ours where it would keep FLORES-200's."""
    (model := tmp_path / "models" / "flores200sacrebleuspm").parent.mkdir()
    model.write_bytes(sentencepiece_model())
    output, reference = (
        write_lines(tmp_path / "a", OUTPUTS),
        write_lines(tmp_path / "b", TEXT["de"]),
    )

    def printed(name, *flags):
        environment = os.environ | {"SACREBLEU": str(tmp_path)}
        return json.loads(
            subprocess.check_output([Path(sys.executable).with_name(name), *flags], env=environment)
        )

    theirs = printed("sacrebleu", reference, "-i", output, "-tok", "flores200", "-w", "4")
    ours = printed(
        "mnmt",
        "score",
        output,
        reference,
        "-t",
        "de",
        "--json",
        "--metrics",
        "spbleu",
    )
    assert ours["spbleu"] == pytest.approx(theirs["score"], abs=1e-4)
    assert ours["signatures"]["spbleu"] == theirs["signature"]
    given = score(output, reference, target_lang="de", metrics="spbleu", spm=model)
    assert given.scores["spbleu"] == ours["spbleu"]
    assert "tok:spm-" in given.signatures["spbleu"]


def test_ter_is_sacrebleus():
    references = [TEXT["de"], ["", *TEXT["de"][:-1]]]
    ours = score(OUTPUTS, *references, target_lang="de", metrics="ter").scores["ter"]
    assert ours == pytest.approx(corpus_ter(OUTPUTS, [TEXT["de"], [None, *TEXT["de"][:-1]]]).score)
    assert score(["猫在睡觉"], ["狗在睡觉"], target_lang="zh", metrics="ter").scores["ter"] == 25


@pytest.mark.parametrize("name", ["intl", "char", "none"])
def test_the_tokenizer_is_chosen(name):
    ours = score(OUTPUTS, TEXT["de"], target_lang="de", tokenize=name)
    assert ours.scores["bleu"] == pytest.approx(
        corpus_bleu(OUTPUTS, [TEXT["de"]], tokenize=name).score
    )
    assert f"tok:{name}" in ours.signatures["bleu"]


def test_a_score_that_is_not_sacrebleus_is_never_signed(monkeypatch):
    monkeypatch.setattr(builtin, "_tokens_13a", lambda lines: [line.split() for line in lines])
    with pytest.raises(MnmtError, match="signature would be false"):
        score([*OUTPUTS, "a"], [*TEXT["de"], "b"], target_lang="de")


def test_comet_starts_once_for_a_whole_run(tmp_path, comet):
    models = FakeModel("a", copies="de-ru"), FakeModel("b")
    only = [Evaluation.ZERO_SHOT]
    results, _ = run(tmp_path, *models, metrics=["comet"], comet_command=comet, evaluations=only)
    scores = {(x.system, x.route): x.scores["comet"].score for x in results.cells}
    assert scores.pop(("a", ("de", "ru"))) == 0
    assert set(scores.values()) == {100}
    assert (tmp_path / "comet.py.calls").read_text() == "call "


def test_comet_keeps_lines_aligned_and_says_why_it_failed(comet):
    given = {"target_lang": "de", "source": ["x", "y"], "metrics": "comet", "comet_command": comet}
    assert score(["a\u2028b", "c"], ["a b", "c d"], **given).scores["comet"] == 75
    with pytest.raises(MnmtError, match=r"gave no scores.*no such model"):
        score(["a", "c"], ["a", "c"], **given, comet_model="missing")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metrics": "comet", "comet_command": "no-such-command"}, "pip install unbabel-comet"),
        ({"tokenize": "14a"}, "--tokenize: '14a'"),
        ({"tokenize": "char", "metrics": "chrf"}, "--tokenize is for the metric bleu"),
        ({"spm": "model"}, "--spm is for the metric spbleu"),
    ],
)
def test_a_flag_that_cannot_work_is_refused(keywords, message):
    with pytest.raises(MnmtError, match=message):
        score(["a"], ["a"], target_lang="de", **keywords)
