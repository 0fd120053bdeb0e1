import gc
import os
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
import quick_hydra
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from made_once import made_once
from models_for_tests import VOCAB_SIZE, train_to_fluency

from fairseq_mnmt.cli.doctor import OK, check_extensions
from fairseq_mnmt.cli.main import main
from fairseq_mnmt.corpus.generated import PAIRS, write_corpus

CORPORA = Path(__file__).resolve().parents[2] / "shared" / "data"
_PATIENCE = 120_000  # milliseconds in a browser; only a fault takes this long

quick_hydra.install()
gc.set_threshold(10_000)  # Python's 700 makes for many collections that find nothing.

# A property test gets the same examples in every run, however slow the machine is. Hypothesis
# would also draw on the constants of whichever modules the worker's earlier tests had imported.
providers.is_local_module_file = lambda _: False
settings.register_profile(
    "seeded",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    """Tests that need these fixtures are slow, whatever their file says."""
    if {"trained", "browser", "corpora"}.intersection(item.fixturenames):
        item.add_marker("slow")


def pytest_collection_modifyitems(items):
    """Slow files go first, so that the workers end together, on the quick ones."""
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    items.sort(key=lambda item: (-slow[item.path], item.path))


def pytest_collection_finish():
    gc.freeze()  # Each full collection would visit all that torch and fairseq have imported.


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora, which is not part of the project."""
    if not CORPORA.is_dir():
        pytest.skip("needs the real corpora in ../shared/data")
    return CORPORA


@pytest.fixture(scope="session")
def fairseq_extensions():
    """For a test that runs one of fairseq's own tasks."""
    if check_extensions().health != OK:
        pytest.skip("needs fairseq's compiled extensions; `mnmt doctor` says how to add them")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=_PATIENCE)
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None and os.environ.get("MNMT_NEEDS_BROWSER"):  # as .ci/run sets it
        pytest.fail("There is no chromium on PATH, so the pages cannot be tested.")
    if path is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser):
    """`visit(address, width)` is a page in the browser. Its scripts must raise no error."""
    errors, pages = [], []

    def open_page(address, width=1280, **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 720}, **options))
        page.set_default_timeout(_PATIENCE)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert errors == []


@pytest.fixture(scope="session")
def demo_corpus(tmp_path_factory):
    """The built-in corpus: train.en-de.en, train.en-de.de, ..., valid.LANG and test.LANG."""
    return made_once(tmp_path_factory, "demo_corpus", write_corpus)


@pytest.fixture(scope="session")
def demo_data(demo_corpus, tmp_path_factory):
    """The built-in corpus, prepared."""
    command = ["prepare", "--lang-pairs", ",".join(map(str, PAIRS))]
    for split in ("train", "valid", "test"):
        command += [f"--{split}pref", str(demo_corpus / split)]

    def prepare(folder):
        assert main([*command, "--vocab-size", str(VOCAB_SIZE), "--destdir", f"{folder}/data"]) == 0

    return made_once(tmp_path_factory, "demo_data", prepare) / "data"


@pytest.fixture(scope="session")
def trained(demo_data, tmp_path_factory):
    """`trained(arch)` is a checkpoint that has learned `demo_data`. Copy it before changing it."""

    def checkpoint(arch):
        def train(folder):
            train_to_fluency(demo_data, folder, arch)

        return made_once(tmp_path_factory, f"trained_{arch}", train) / "checkpoint_last.pt"

    return checkpoint


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    """`published(kind)` is a trained folder of `transformers`. Copy it before changing it."""
    from pretrained_models import write_trained

    return lambda kind: made_once(tmp_path_factory, kind, partial(write_trained, kind))
