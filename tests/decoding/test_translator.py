import logging
import subprocess
import sys
import unicodedata
import weakref
from itertools import permutations

import pytest
import torch
from models_for_tests import small_vocabulary

from fairseq_mnmt import MnmtError, Translator
from fairseq_mnmt.checkpoints.checkpoint import Checkpoint
from fairseq_mnmt.checkpoints.derived import add_language
from fairseq_mnmt.data.subwords import train_segmenter
from fairseq_mnmt.data.vocabulary import BOS, EOS, PAD, UNK
from fairseq_mnmt.decoding.route import Translation, join_parts, split_line
from fairseq_mnmt.decoding.search import MAX_PIECES
from fairseq_mnmt.decoding.translator import warn_of_faults
from fairseq_mnmt.languages import Direction

ENGINES = ["torch", "ctranslate2"]
DE_EN = {"source": "de", "target": "en"}


def test_a_trained_model_translates_directly_and_through_a_pivot(fluent, test_set):
    english = fluent.translate(test_set["de"], **DE_EN)
    assert sum(a == b for a, b in zip(english, test_set["en"], strict=True)) >= 70
    found = fluent.nbest(test_set["de"], 2, source="de", target="ru", pivot="en")
    assert [best.pivot_text for best, _ in found] == english
    assert [best.text for best, _ in found] == fluent.translate(english, source="en", target="ru")
    assert all(best.score >= second.score for best, second in found)


def test_blank_lines_stay_empty_and_in_place(fluent, lines):
    first, second = fluent.translate(lines[:2], **DE_EN)
    given = ["", lines[0], " \t\u00a0", lines[1] + "\r\n", "\n"]
    assert fluent.translate(iter(given), **DE_EN) == ["", first, given[2], second, ""]
    assert fluent.translate(given, raw=True, **DE_EN) == ["", first, "", second, ""]
    assert fluent.translate(["", " "], source="de", target="ru", pivot="en", raw=True) == ["", ""]
    assert fluent.translate([], **DE_EN) == []


def test_input_is_normalised_and_codes_have_other_spellings(babbler):
    translator, line = Translator.load(babbler()), "Die Bären hören."
    decomposed = [unicodedata.normalize("NFD", line)]
    expected = translator.nbest([line], 1, **DE_EN)
    assert translator.nbest(decomposed, 1, source="deu", target="EN") == expected


def test_one_string_is_not_a_list_of_lines(fluent):
    with pytest.raises(TypeError, match="list of lines"):
        fluent.translate("Der Hund schläft.", **DE_EN)


def obsessed_with(ids):
    """Makes these the likeliest pieces at every step, the first most of all."""

    def change(weights, card):
        for name, x in weights.items():
            if "final" in name and "decoder" in name:
                x.fill_(1.0 if "bias" in name else 0.0)
            elif "embedding" in name:
                x[ids] = torch.linspace(3, 2, len(ids))[:, None]

    return change


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("restricted", [False, True])
def test_output_is_never_markup_a_line_end_or_blank(
    babbler, rewrite, tmp_path, engine, beam, restricted
):
    ids = small_vocabulary().shared.ids
    favourites = [
        BOS,
        PAD,
        UNK,
        ids["<0x0A>"],
        ids["<0x0D>"],
        EOS,
        ids["▁"],
        ids["<0x20>"],
        ids["e"],
    ]

    def change(weights, card):
        obsessed_with(favourites)(weights, card)
        for x in weights.values():
            if x.dtype == torch.bool:
                x[favourites], x[ids["<0x09>"]] = True, False

    path = rewrite(babbler(restrict_output=restricted), tmp_path / "obsessed.pt", change)
    assert Translator.load(path, engine=engine).translate(["Hund"], beam=beam, **DE_EN) == ["e"]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_diverged_model_is_named_as_such(babbler, rewrite, tmp_path, engine):
    def diverge(weights, card):
        for x in weights.values():
            x.fill_(torch.nan)

    path = rewrite(babbler(), tmp_path / "nan.pt", diverge)
    with pytest.raises(MnmtError, match="diverged"):
        Translator.load(path, engine=engine).translate(["Hund"], **DE_EN)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("engine", ENGINES)
def test_a_loop_and_a_cut_are_reported_by_line(
    babbler, rewrite, tmp_path, fluent, test_set, caplog, engine, raw
):
    path = rewrite(
        babbler(), tmp_path / "e.pt", obsessed_with([small_vocabulary().shared.ids["e"]])
    )
    Translator.load(path, engine=engine).translate(["", "Hund"], beam=1, raw=raw, **DE_EN)
    fluent.translate(test_set["de"], raw=raw, **DE_EN)
    fluent.translate(["", "", " ".join(test_set["de"][:2])], max_len_b=2, raw=raw, **DE_EN)
    assert [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING] == [
        "warning: line 2: the translation loops, so check it",
        "warning: line 3: the translation was cut off at the length limit",
    ]


@pytest.mark.parametrize(
    ("line", "output", "loops"),
    [
        ("x", "A man, a man, a man, a man, a man.", True),
        ("x", "The the the the", True),
        ("x", "He sits on a red bench on a red bench on a red bench.", True),
        ("x", "狗在跑狗在跑狗在跑狗在跑", True),
        ("x", "very very very good", False),
        ("x", "1 000 000 000 000 000 ------------------", False),
        ("Nein nein nein nein nein!", "No no no no no!", False),
    ],
)
def test_ordinary_repetition_is_no_loop(caplog, line, output, loops):
    warn_of_faults(1, line, Translation(output, 0.0))
    assert ("loops" in caplog.text) == loops


def test_an_over_long_line_is_translated_sentence_by_sentence(fluent, test_set, caplog):
    short = fluent.translate(test_set["de"], **DE_EN)
    translated = fluent.translate([test_set["de"][0], " ".join(test_set["de"])], raw=True, **DE_EN)
    assert translated == [short[0], " ".join(short)]
    (warning,) = [r.getMessage() for r in caplog.records if r.levelno == logging.WARNING]
    assert "line 2 " in warning and "in parts" in warning


@pytest.mark.parametrize(
    "line", ["Hund " * 900, "x" * 3000, "狗跑了。" * 200, "😀" * 300 + " " * 900]
)
def test_parts_are_short_and_lose_nothing_but_spaces(line):
    segmenter = small_vocabulary().shared
    rows = split_line(line, "de", segmenter)
    assert all(0 < len(ids) <= MAX_PIECES for ids in rows)
    texts = [segmenter.decode(ids) for ids in rows]
    assert "".join(texts).replace(" ", "") == line.replace(" ", "")


def test_parts_end_at_words_and_are_joined_as_the_language_is_written():
    segmenter = small_vocabulary().shared
    texts = [segmenter.decode(ids) for ids in split_line("Hunde " * 901, "de", segmenter)]
    assert join_parts(texts, "de").split(" ") == ["Hunde"] * 901
    assert join_parts(["一。", "二。"], "zh-CN") == "一。二。"


def test_neither_input_nor_output_is_cut_at_an_engines_own_limit(babbler, rewrite, tmp_path):
    segmenter, line = small_vocabulary().shared, "q" * (MAX_PIECES - 1)
    assert len(segmenter.encode([line])[0]) == MAX_PIECES
    path = rewrite(babbler(), tmp_path / "e.pt", obsessed_with([segmenter.ids["e"]]))
    translated = Translator.load(path).translate([line], beam=1, raw=True, **DE_EN)
    assert translated == ["e" * (3 * 256 + 10)]


@pytest.mark.parametrize("arch", ["mnmt_prepend", "mnmt_emb"])
def test_an_added_language_has_its_own_pieces_on_either_side(babbler, lines, tmp_path, arch):
    czech = ["Pes běží přes louku.", "Kočka spí."]
    path = tmp_path / "added.pt"
    add_language(Checkpoint.load(babbler(arch)), "cs", train_segmenter(czech, 300), "ru", path)
    checkpoint = Checkpoint.load(path)
    checkpoint.card.targets = checkpoint.card.languages
    checkpoint.save_derived(path, checkpoint.weights, checkpoint.card)
    own = checkpoint.card.vocabulary.of("cs")

    translators = [Translator.load(path, engine=engine) for engine in ENGINES]
    ours, theirs = (x.nbest(lines, 1, source="de", target="cs", raw=True) for x in translators)
    assert [best.text for (best,) in ours] == [best.text for (best,) in theirs]
    assert all(own.decode(own.ids[p] for p in best.pieces) == best.text for (best,) in ours)
    ours, theirs = (x.translate(czech, source="cs", target="de") for x in translators)
    assert ours == theirs


@pytest.mark.parametrize(
    ("arch", "limit", "models", "kept"),
    [("mnmt_cpg", 0, 12, 2), ("mnmt_cpg", 9999, 12, 12), ("mnmt_attn", 9999, 4, 4)],
)
def test_models_are_converted_once_and_stay_within_the_limit(babbler, arch, limit, models, kept):
    model = Translator.load(babbler(arch), device="cpu", memory_limit=limit).model
    directions = [Direction(*pair) for pair in permutations(model.card.languages, 2)]
    decoders = {model.identity(each, each): weakref.ref(model.decoder(each)) for each in directions}
    assert len(decoders) == models
    assert sum(each() is not None for each in decoders.values()) == kept
    assert (
        model.decoder(directions[-2]) is decoders[model.identity(directions[-2], directions[-2])]()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "fr"}, "Unknown language 'fr': the model has de, en, ru, tr"),
        ({"source": "fr"}, "Unknown language 'fr'"),
        ({"pivot": "fr"}, "Unknown language 'fr'"),
        ({"pivot": "eng"}, "--pivot-lang en must differ"),
        ({"target": "tr"}, "never learned to produce 'tr'"),
        ({"pivot": "tr"}, "never learned to produce 'tr'"),
        ({"beam": 0}, "--beam must be at least 1"),
        ({"length_penalty": float("nan")}, "--lenpen must be"),
    ],
)
def test_bad_requests_get_one_line(babbler, rewrite, tmp_path, options, message):
    path = rewrite(babbler(), tmp_path / "m.pt", lambda _, card: card.targets.remove("tr"))
    translator = Translator.load(path)
    with pytest.raises(MnmtError, match=message):
        translator.translate(["Hund"], **DE_EN | options)
    assert translator.can_translate(("tr", "ru")) and not translator.can_translate(("ru", "tr"))


def test_it_tells_its_languages_and_directions(babbler, rewrite, tmp_path):
    path = rewrite(babbler(), tmp_path / "m.pt", lambda _, card: card.targets.remove("tr"))
    translator = Translator.load(path)
    assert translator.languages == ["de", "en", "ru", "tr"]
    pairs = permutations(translator.languages, 2)
    assert translator.directions == [pair for pair in pairs if pair[1] != "tr"]
    assert {type(direction) for direction in translator.directions} == {tuple}
    supervised = [("de", "en"), ("en", "de"), ("en", "ru"), ("ru", "en"), ("tr", "en")]
    assert translator.supervised_directions == supervised


def test_a_pairwise_folders_directions_include_those_through_english(babbler, rewrite, tmp_path):
    for direction in (Direction("de", "en"), Direction("en", "ru")):
        only = [direction]
        rewrite(
            babbler(),
            tmp_path / f"{direction}.pt",
            lambda _, card, only=only: setattr(card, "supervised", only),
        )
    translator = Translator.load(tmp_path)
    assert translator.directions == [("de", "en"), ("de", "ru"), ("en", "ru")]
    assert translator.supervised_directions == [("de", "en"), ("en", "ru")]


def test_the_lstm_stays_on_torch_and_says_so(babbler, caplog):
    path = babbler("mnmt_cpg", backbone="lstm")
    with caplog.at_level(logging.INFO, "fairseq_mnmt"):
        assert Translator.load(path).engine_name == "torch"
    assert "decoding with torch" in caplog.text
    for options in ({"engine": "ctranslate2"}, {"int8": True}):
        with pytest.raises(MnmtError, match="cannot run the lstm backbone"):
            Translator.load(path, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "onnx"}, "--engine: 'onnx' is not one of"),
        ({"engine": "torch", "int8": True}, "--int8 needs CTranslate2"),
        ({"precision": "half"}, "--precision: 'half' is not one of"),
        ({"device": "gpu"}, "--device: 'gpu' is not"),
        ({"device": "cuda:99"}, "--device cuda:99: torch finds"),
    ],
)
def test_bad_engines_get_one_line(babbler, options, message):
    with pytest.raises(MnmtError, match=message):
        Translator.load(babbler(), **options)


def test_translating_does_not_import_fairseq(babbler):
    code = (
        "import sys; from fairseq_mnmt import Translator; "
        "assert Translator.load(sys.argv[1]).translate(['Hund'], source='de', target='en')[0]; "
        "assert 'fairseq' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, babbler()], check=True)


def test_every_directions_decoder_gets_all_of_torchs_threads(babbler):
    model = Translator.load(babbler(), device="cpu").model
    torch.set_num_threads(2)
    try:
        workers = [model.decoder(Direction("de", target)).workers for target in ("en", "ru", "tr")]
        assert workers == [2, 2, 2]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
