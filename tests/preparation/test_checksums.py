"""A data folder that is not as it was prepared does not open."""

import hashlib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

from fairseq_mnmt.data import store
from fairseq_mnmt.data.store import (
    IDS,
    MANIFEST,
    OFFSETS,
    PackedBlock,
    Store,
    StoreWriter,
    checked_files,
    vocabulary_file,
)
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.languages import Direction

EN_DE = Direction("en", "de")
LETTERS = "etaoinshr", "enisratdh"
ADDED = vocabulary_file("de")


def write_store(folder, seed):
    """Two seeds give like text, and vocabularies of one size."""
    chance = random.Random(seed)
    sides = [["".join(chance.choices(f"{own}  ", k=40)) for _ in range(200)] for own in LETTERS]
    english, german = (train_segmenter(lines, 330) for lines in sides)
    rows = zip(english.encode(sides[0]), german.encode(sides[1]), strict=True)
    writer = StoreWriter(folder, Vocabulary(english, {"de": german}))
    writer.add_table("train", EN_DE, [PackedBlock.of([cell for row in rows for cell in row])])
    writer.finish([EN_DE])
    return folder


def forget_checksums(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    del manifest["checksums"]
    (folder / MANIFEST).write_text(json.dumps(manifest | {"format_version": 1}))


def overwrite(path, start, data):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(data)


@pytest.fixture(params=["with checksums", "without"])
def folder(request, tmp_path):
    write_store(tmp_path, 1)
    if request.param == "without":
        forget_checksums(tmp_path)
    assert len(Store(tmp_path).bitext("train", EN_DE).source) == 200
    return tmp_path


@pytest.mark.parametrize("name", [vocabulary_file(), ADDED])
def test_another_folders_vocabulary(folder, tmp_path_factory, name):
    other = write_store(tmp_path_factory.mktemp("other"), 2)
    assert len(Store(other).vocabulary.of("de")) == len(Store(folder).vocabulary.of("de"))
    shutil.copy(other / name, folder)
    with pytest.raises(MnmtError, match=f"is damaged .*{name}"):
        Store(folder)


@pytest.mark.parametrize("name", [IDS, OFFSETS])
@pytest.mark.parametrize("is_whole", [True, False])
def test_a_zeroed_file(folder, name, is_whole):
    size = (folder / name).stat().st_size
    overwrite(folder / name, *((0, bytes(size)) if is_whole else (800, bytes(16))))
    with pytest.raises(MnmtError, match=f"is damaged .*{name}"):
        Store(folder)


def test_one_changed_id(tmp_path):
    ids = np.fromfile(write_store(tmp_path, 1) / IDS, "<u2")
    ids[1000] ^= 1
    ids.tofile(tmp_path / IDS)
    with pytest.raises(MnmtError, match=f"{IDS} is not the file that was prepared"):
        Store(tmp_path)


def test_a_hole_between_the_spots_is_found_when_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SPOT_BYTES", 8)
    monkeypatch.setattr(store, "_SPOTS", 2)
    overwrite(write_store(tmp_path, 1) / IDS, 800, bytes(200))
    english = Store(tmp_path).bitext("train", EN_DE).source
    with pytest.raises(MnmtError, match=f"part of {IDS} is zeroed"):
        english.padded(np.arange(200))


def test_opening_reads_a_fixed_part_of_a_huge_file(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.write(b"start")
        file.seek(2**33 - 3)
        file.write(b"end")
    read = b"".join(store.spots(tmp_path / "huge"))
    assert (len(read), read[:5], read[-3:]) == (2**24, b"start", b"end")


def test_every_byte_can_be_checked_with_sha256sum(tmp_path):
    files = checked_files(Store(write_store(tmp_path, 1)).vocabulary)
    names = [MANIFEST, *files, store.IDENTIFIER]
    assert (tmp_path / store.FULL_CHECKSUMS).read_text().splitlines() == [
        f"{hashlib.sha256((tmp_path / name).read_bytes()).hexdigest()}  {name}" for name in names
    ]


def test_a_folder_of_the_first_release_is_checked_too(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/v1/data", tmp_path / "data")
    assert Store(tmp_path / "data").manifest.checksums is None
    shutil.copy(write_store(tmp_path, 1) / vocabulary_file(), tmp_path / "data")
    with pytest.raises(MnmtError, match="is damaged"):
        Store(tmp_path / "data")
