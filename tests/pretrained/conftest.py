import pytest
from made_once import made_once

from fairseq_mnmt.cli.main import main


@pytest.fixture(scope="session")
def imported(published, tmp_path_factory):
    def checkpoint(kind):
        def make(folder):
            command = ["import", str(published(kind)), "--languages", "en,de,ru"]
            assert main([*command, "--output", str(folder / "model.pt")]) == 0

        return made_once(tmp_path_factory, f"imported_{kind}", make) / "model.pt"

    return checkpoint
