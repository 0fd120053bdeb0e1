"""Word alignment, from a network's attention or from a dictionary."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from fairseq_mnmt import Translator
from fairseq_mnmt.decoding import conversion, ctranslate
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.options import Search
from fairseq_mnmt.decoding.search import Pair
from fairseq_mnmt.decoding.text.alignment import Tokenized, _piece_spans, align
from fairseq_mnmt.decoding.text.words import word_spans
from fairseq_mnmt.languages import Direction

DE_EN = Direction("de", "en")
EXPORT = Path(__file__).parents[2] / "fixtures" / "v1" / "export"


def attention(path, engine="auto"):
    decoder = Translator.load(path, engine=engine).model.decoder(DE_EN)
    ids = sorted(decoder.emittable)[5:]
    return decoder.attend(
        [Pair(ids[:3], ids[4:9]), Pair(ids[2:9], ids[:2]), Pair(ids[:1], ids[:1])]
    )


def assert_same(first, second):
    assert [each.shape for each in first] == [(5, 3), (2, 7), (1, 1)]
    for ours, theirs in zip(first, second, strict=True):
        assert ours.min() > 0
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"arch": "mnmt_prepend", "decoder_layers": 3}], ids=str)
def test_both_engines_attend_alike(babbler, options):
    assert_same(*(attention(babbler(**options), engine) for engine in ("torch", "ctranslate2")))


@pytest.mark.slow
def test_an_lstm_attends_too(babbler):
    for weights in attention(babbler(backbone="lstm")):
        assert ((weights.sum(axis=1) > 0) & (weights.sum(axis=1) < 1)).all()  # EOS has the rest.


@pytest.mark.slow
def test_a_model_that_was_stored_with_one_head_attends_as_a_new_one(babbler, monkeypatch):
    path, stack = babbler("mnmt_prepend", decoder_layers=3), conversion._stack

    def as_before(kind, side, *others):
        spec = stack(kind, side, *others)
        if side == "decoder":
            spec.alignment_layer, spec.alignment_heads = np.int16(-1), np.int16(1)
        return spec

    monkeypatch.setattr(conversion, "_stack", as_before)
    assert_same(attention(path), attention(path, "torch"))


def test_a_stored_export_is_never_changed_and_opens_with_no_room_for_a_copy(tmp_path, monkeypatch):
    folder = shutil.copytree(EXPORT, tmp_path / "export") / "de_to_en"
    with ctranslate._aligning(folder) as copy:
        assert (copy / "model.bin").read_bytes() != (folder / "model.bin").read_bytes()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert len(attention(folder.parent)) == 3  # Opening it checks its checksums.


def test_pieces_are_found_in_their_text_even_when_spelt_in_bytes(fluent):
    segmenter, text = fluent.model.card.vocabulary.shared, "Der 🐕 und ☃☃ Hund"
    (ids,) = segmenter.encode([text])
    for index, (start, end) in zip(ids, _piece_spans(segmenter, ids), strict=True):
        if index not in segmenter.unknown:
            assert text[max(start, 0) : end].strip() == segmenter.decode([index]).strip()
    assert end == len(text)


def test_a_dictionary_aligns_repeated_words_and_those_of_a_phrase(trained):
    translator = Translator.load(trained("mnmt_attn"))
    entries = {"der": "le", "rote": "rouge", "Hund": "chien", "rote Hund": "chien rouge"}
    translator.model.dictionary = Dictionary({"de-en": entries | {"und so": "puis", "ja": ""}})
    texts = "ja der rote Hund und so der Hund", "le chien rouge puis le chien"
    chain = [Tokenized(text, word_spans(text)) for text in texts]
    (links,) = align(translator.route(*DE_EN), [chain], Search(search="dictionary"))
    assert links.argmax(axis=1).tolist() == [1, 3, 2, 4, 6, 7]
