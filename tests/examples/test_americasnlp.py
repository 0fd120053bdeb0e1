"""The AmericasNLP recipe, on generated text."""

import pytest
from corpus_files import as_lines

pytestmark = pytest.mark.slow

LANGUAGES = ["aym", "bzd", "cni", "gn", "hch", "nah", "oto", "shp", "tar"]


def test_dev_only_validates_and_other_systems_join_the_report(
    run_script, generate, training_lines, tmp_path
):
    (theirs := (corpus := tmp_path / "my corpus") / "theirs").mkdir(parents=True)
    texts = {"test": generate(2, "es", *LANGUAGES), "mono": generate(5, "aym")}
    for code in LANGUAGES:
        texts |= {f"train.es-{code}": generate(30, "es", code)}
        texts |= {f"dev.es-{code}": generate(2, "es", code)}
    for prefix, sides in texts.items():
        for code, lines in sides.items():
            (corpus / f"{prefix}.{code}").write_text(as_lines(lines))
    (theirs / "es-aym.txt").touch()

    def prepare_only(command):
        return command.run() if command.args[0] == "prepare" else 0

    done = run_script("americasnlp/run.sh", corpus, out := tmp_path / "out", handle=prepare_only)
    assert done.status == 0, done.output
    assert training_lines(out / "data") == {f"es-{code}": 30 for code in LANGUAGES}
    assert done.of("fairseq-train")[0]["--stop-time-hours"] == "1"
    assert done.of("mnmt", "evaluate")[0].args[1:3] == [f"ours={out}/model", str(theirs)]
