import io
import unicodedata
from itertools import chain

import pytest
from corpus_files import ROWS, any_line
from hypothesis import example, given
from hypothesis import strategies as st
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from fairseq_mnmt.data.blocks import Spool, blocks_of
from fairseq_mnmt.data.card import ModelCard
from fairseq_mnmt.data.subwords import (
    MIN_SIZE,
    BlockEncoder,
    Sample,
    balanced,
    choose_size,
    is_lossless,
    samples_of,
    train_segmenter,
)
from fairseq_mnmt.data.vocabulary import BOS, EOS, PAD, SPECIAL_PIECES, UNK, Segmenter, Vocabulary
from fairseq_mnmt.errors import MnmtError

TEXT = list(chain.from_iterable(ROWS)) * 2


@pytest.fixture(scope="module")
def segmenter():
    return train_segmenter(TEXT, 330)


def users_segmenter(**options):
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT),
        model_writer=model,
        vocab_size=400,
        hard_vocab_limit=False,
        minloglevel=2,
        num_threads=1,
        **options,
    )
    return Segmenter(model.getvalue())


@given(any_line)
@example("  ▁a ▁ <s> <unk> <0x0A>\t\0 ")
def test_any_line_survives_encoding(segmenter, line):
    (ids,) = segmenter.encode([line])
    assert min(ids, default=UNK + 1) > UNK
    assert segmenter.decode([BOS, *ids, EOS, PAD]) == unicodedata.normalize("NFC", line)


def test_the_size_and_the_special_ids(segmenter):
    processor = SentencePieceProcessor(model_proto=segmenter.model)
    assert len(segmenter) == 330
    assert tuple(processor.id_to_piece([BOS, PAD, EOS, UNK])) == SPECIAL_PIECES


def test_line_ends_and_markup_are_banned(segmenter):
    banned = [segmenter.pieces[index] for index in segmenter.banned]
    assert banned == ["<s>", "<pad>", "<unk>", "<0x0A>", "<0x0D>"]


def test_the_same_text_gives_the_same_model(segmenter):
    assert train_segmenter(reversed(TEXT), 330) == segmenter


def test_a_size_too_large_shrinks_with_a_note(caplog):
    caplog.set_level("INFO", "fairseq_mnmt")
    size = len(train_segmenter(TEXT, 8000))
    assert f"only {size} of the 8,000 pieces" in caplog.text


@pytest.mark.parametrize(
    "line",
    ["".join(map(chr, range(0x4E00, 0x6000))) * 2, "".join(map(chr, range(0x4E00, 0x6000))), "a"],
    ids=["repeated characters", "each character once", "one letter"],
)
def test_any_alphabet_fits_any_size(line):
    small = train_segmenter([line], MIN_SIZE)
    assert len(small) <= MIN_SIZE
    assert small.decode(small.encode([line])[0]) == line


def test_no_text_is_refused():
    with pytest.raises(MnmtError, match="too little text"):
        train_segmenter(["", " "], 300)


def test_a_users_model_gets_our_special_ids(segmenter):
    theirs = users_segmenter()
    assert theirs.pieces[: len(SPECIAL_PIECES)] == list(SPECIAL_PIECES)
    assert theirs.decode(theirs.encode(TEXT)[0]) == TEXT[0]
    assert UNK in theirs.encode(["Я"])[0]
    assert is_lossless(segmenter)
    assert not is_lossless(theirs)


@pytest.fixture(scope="module")
def vocabularies(segmenter):
    lossless = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    return [
        Vocabulary(segmenter),
        Vocabulary(segmenter, {"de": train_segmenter(TEXT, 300)}),
        Vocabulary(users_segmenter()),
        Vocabulary(users_segmenter(**lossless)),
        Vocabulary(users_segmenter(**lossless, add_dummy_prefix=False)),
        Vocabulary(users_segmenter(**lossless, model_type="bpe", split_by_whitespace=False)),
    ]


@given(st.lists(st.tuples(any_line, any_line)))
@example([("", " "), ("  a  b ", "▁ ▁")])
def test_blocks_get_the_ids_that_each_line_would(vocabularies, rows):
    rows = [*rows, *ROWS]
    for vocabulary in vocabularies:
        block = BlockEncoder(vocabulary)(next(blocks_of(rows, ["en", "de"])))
        cells = [
            vocabulary.of(language).encode([text])[0]
            for row in rows
            for language, text in zip(["en", "de"], row, strict=True)
        ]
        assert block.lengths.tolist() == list(map(len, cells))
        assert block.ids.tolist() == list(chain.from_iterable(cells))


def test_a_vocabulary_survives_a_checkpoint(vocabularies):
    card = ModelCard(vocabularies[1], ["de", "en"], [], ["de"])
    assert ModelCard.from_state(card.to_state()) == card


def test_languages_weigh_as_the_square_roots_of_their_sizes(tmp_path):
    large, small = Spool(tmp_path, ("en",)), Spool(tmp_path, ("gu",))
    large.append([(f"en {number}",) for number in range(1000)] * 2)
    small.append([(f"gu {number}",) for number in range(10)])
    languages = [line[:2] for line in balanced(samples_of([large, small]))]
    assert (languages.count("en"), languages.count("gu")) == (1000, 100)


LATIN, CYRILLIC = "abcdefghijklmnopqrstuvwxyz", "абвгдежзийклмнопрстуфхцчшщ"
HAN = "".join(map(chr, range(0x4E00, 0x4E00 + 2000)))


def chosen_size(*texts, monolingual=(), recurs=False):
    """Each language's text is its alphabet, and its length in characters.

    `monolingual` has the lengths with that text. The alphabet is one word, seen once or twice.
    """

    def samples(texts):
        copies = 1 + recurs
        return {i: Sample([x] * copies, n // copies // len(x)) for i, (x, n) in enumerate(texts)}

    return choose_size(samples(texts), samples(texts) | samples(monolingual))[0]


@pytest.mark.parametrize(
    ("texts", "recurs", "least", "most"),
    [
        ([(LATIN, 26)] * 2, False, MIN_SIZE, 400),
        ([(LATIN, 200_000)] * 2, False, 1000, 2000),
        ([(LATIN, 200_000), (HAN, 60_000)], False, 3500, 4500),
        ([(LATIN, 2_000_000)] * 4, False, 6000, 8000),
        ([(LATIN, 2_000_000)] * 4, True, 14_000, 16_000),
        ([(LATIN, 8_000_000), *[(LATIN, 450_000)] * 9], False, 4000, 6000),
        ([(LATIN, 600_000_000)] * 2, True, 32_000, 32_000),
        ([(LATIN, 600_000_000)] * 16, True, 64_000, 64_000),
    ],
)
def test_the_size_follows_the_text(texts, recurs, least, most):
    assert least <= chosen_size(*texts, recurs=recurs) <= most


@pytest.mark.parametrize(
    ("lines", "share"),
    [(["A dog, a dog.", "A cat"], 1 / 6), (["ગુજરાતી ગુજરાતી"], 0), (["?!"], 1)],
)
def test_the_share_of_words_that_occur_once(lines, share):
    assert Sample(lines).rare_share == share


def test_scripts_share_no_pieces():
    latin = (LATIN, 1_000_000)
    assert chosen_size(latin, (CYRILLIC, 1_000_000)) > 1.3 * chosen_size(latin, latin)


def test_monolingual_text_at_most_doubles_the_size_and_only_where_words_recur():
    pair, more = [(LATIN, 1_000_000)] * 2, [(LATIN, 10**9)] * 2
    size = chosen_size(*pair)
    assert chosen_size(*pair, monolingual=more) == size
    assert chosen_size(*pair, monolingual=[*more, (HAN, 10**9)]) == size + len(HAN)
    growth = chosen_size(*pair, monolingual=more, recurs=True) / chosen_size(*pair, recurs=True)
    assert 1.9 < growth <= 2


def test_a_side_that_pairs_repeat_counts_once(tmp_path):
    spools = [Spool(tmp_path, ("en", code)) for code in ("de", "fr")]
    for spool in spools:
        spool.append([(f"{number:04}", f"{number:04}") for number in range(100)])
    assert {each.characters for each in samples_of(spools).values()} == {400}
