"""An export's README, what it imports, and the shortlists that stored ones may have."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fairseq_mnmt import Translator
from fairseq_mnmt.cli.main import main


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("handed") / "export"
    command = ["export", trained("mnmt_attn"), "--destdir", folder]
    assert main(list(map(str, command))) == 0
    return folder


@pytest.mark.parametrize(
    ("version", "source", "target"), [("v1", "de", "en"), ("v2", "eng_Latn", "deu_Latn")]
)
def test_a_stored_shortlist_is_not_used(tmp_path, version, source, target):
    """With one, a line's output would depend on its neighbours."""
    stored = Path(__file__).parents[1] / "fixtures" / version / "export"
    folder = shutil.copytree(stored, tmp_path / "export") / f"{source}_to_{target}"
    pieces = json.loads((folder / "target_vocabulary.json").read_text())
    (folder / "vmap.txt").write_text(f"\t{pieces[-10]}\n")
    lines, route = ["Der Hund.", "The dog sleeps."], {"source": source, "target": target}
    found, expected = (Translator.load(x).nbest(lines, 2, **route) for x in (folder.parent, stored))
    assert found == expected


def test_an_export_translates_without_torch_or_fairseq(exported):
    program = (
        "import sys; from fairseq_mnmt.cli.main import main; main(sys.argv[1:]);"
        "assert not {'torch', 'fairseq', 'transformers'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", program, "translate", exported, "-s", "de", "-t", "en"]
    environment = {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        command, input="Hund 12\n", capture_output=True, text=True, env=environment
    )
    assert done.returncode == 0, done.stderr
    assert "12" in done.stdout


def test_the_readme_says_what_it_is_and_its_code_runs(exported, monkeypatch, capsys):
    text = (exported / "README.md").read_text()
    assert all(x in text for x in ("`ru`: Russian", "450 updates", "from scratch", "`to_ru`"))
    monkeypatch.chdir(exported)
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    assert capsys.readouterr().out.strip()
