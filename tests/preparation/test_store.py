import json

import numpy as np
import pytest
from stores import packed

from fairseq_mnmt import __version__
from fairseq_mnmt.data.store import IDS, MANIFEST, OFFSETS, Store, StoreWriter, vocabulary_file
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import EOS, PAD, Vocabulary
from fairseq_mnmt.errors import MnmtError
from fairseq_mnmt.files import new_folder, replacing_file
from fairseq_mnmt.languages import Direction

EN_DE = Direction("en", "de")


@pytest.fixture
def folder(tmp_path):
    segmenter = train_segmenter(["aa bb"], 300)
    writer = StoreWriter(tmp_path, Vocabulary(segmenter, {"fr": train_segmenter(["cc"], 300)}))
    writer.add_table("train", EN_DE, packed([([4, 5, 6], [7])], [], [([], [8, 9])]))
    writer.add_table("mono", ["de"], packed([([10],)]))
    writer.add_table("valid", ["de", "en", "fr"], packed([([11], [12], [13, 14])]))
    writer.finish([EN_DE], {EN_DE: 0.5})
    return tmp_path


def test_a_store_gives_back_what_was_written(folder):
    store = Store(folder)
    assert (store.languages, store.directions) == (["de", "en", "fr"], [EN_DE])
    assert store.weights == {EN_DE: 0.5}
    assert store.vocabulary.of("fr") != store.vocabulary.of("de")
    german, english = store.bitext("train", EN_DE.reverse)
    assert (list(english), list(german)) == ([[4, 5, 6], []], [[7], [8, 9]])
    assert store.bitext("valid", Direction("fr", "de")).source[0] == [13, 14]
    assert store.bitext("train", Direction("fr", "de")) is None
    assert [list(column) for column in store.columns("mono", "de")] == [[[10]]]


def test_batches_are_closed_and_padded(folder):
    english = Store(folder).bitext("train", EN_DE).source
    assert english.lengths(np.array([1, 0])).tolist() == [1, 4]
    assert english.padded(np.array([1, 0])).tolist() == [[EOS, PAD, PAD, PAD], [4, 5, 6, EOS]]


@pytest.mark.parametrize("name", [IDS, OFFSETS, MANIFEST, vocabulary_file()])
def test_a_truncated_file_is_noticed(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-8])
    with pytest.raises(MnmtError, match="is damaged"):
        Store(folder)


def test_a_newer_format_or_another_folder_is_refused(folder):
    (folder / MANIFEST).write_text(json.dumps({"format_version": 99}))
    with pytest.raises(MnmtError, match="Upgrade"):
        Store(folder)
    with pytest.raises(MnmtError, match="mnmt prepare"):
        Store(folder / "elsewhere")


def test_the_manifest_names_its_release_and_its_types_are_checked(folder):
    manifest = json.loads((folder / MANIFEST).read_text())
    assert (manifest["format_version"], manifest["release"]) == (3, __version__)
    manifest["tables"][1]["lines"] = "1"
    (folder / MANIFEST).write_text(json.dumps(manifest))
    with pytest.raises(MnmtError, match=r"data.json is damaged .*tables\[1\].lines"):
        Store(folder)


def test_a_tables_checksum_follows_its_text_and_not_its_place(tmp_path):
    writer = StoreWriter(tmp_path, Vocabulary(train_segmenter(["aa bb"], 300)))
    for lines in ([([4, 5], [6])], [([4], [5, 6])], [([4, 5], [7])], [], [([4, 5], [6])]):
        writer.add_table("train", EN_DE, packed(lines))
    writer.finish([EN_DE])
    *unlike, again = Store(tmp_path).manifest.table_checksums
    assert len(set(unlike)) == 4 and again == unlike[0]


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing_file(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_a_live_runs_scratch_folder_is_left_alone(tmp_path):
    with new_folder(tmp_path / "data") as first:
        with pytest.raises(MnmtError, match="Another run"), new_folder(tmp_path / "data"):
            pass
        (first / "file").write_text("whole")
    assert (tmp_path / "data" / "file").read_text() == "whole"
