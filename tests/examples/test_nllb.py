"""The whole recipe, on a small model that `transformers` built and trained."""

import pytest
from corpus_files import as_lines
from pretrained_models import TEXT

pytestmark = pytest.mark.slow

BRIEF = ["--max-update", 4, "--warmup-updates", 1, "--lr", 0.01, "--valid-lines", 1]


def test_private_parts_change_only_their_language(run_script, published, tmp_path):
    model, corpus, out = published("nllb"), tmp_path / "my corpus", tmp_path / "out"
    corpus.mkdir()
    for split, rows in {"train": slice(16, None), "valid": slice(8), "test": slice(8, 16)}.items():
        for code in ("en", "ru"):
            (corpus / f"{split}.{code}").write_text(as_lines(TEXT[code][rows]))

    done = run_script("nllb/adapt.sh", model, corpus, "ru", out, *BRIEF, handle=lambda c: c.run())
    assert done.status == 0, done.output

    def changed(name):
        outputs = out / "report" / "outputs"
        files = sorted((outputs / "base").glob("*.txt"))
        return [x.stem for x in files if x.read_text() != (outputs / name / x.name).read_text()]

    assert changed("attn") == changed("dec") == ["eng_Latn-rus_Cyrl"]
    assert changed("shared") == ["eng_Latn-rus_Cyrl", "rus_Cyrl-eng_Latn"]


def test_a_missing_corpus_is_named(run_script, tmp_path):
    done = run_script("nllb/adapt.sh", "model", tmp_path / "nowhere", "kk", tmp_path)
    assert (done.status, done.commands) == (2, [])
    assert "nowhere is not a folder" in done.output
