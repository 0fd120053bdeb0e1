import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU, CHRF, TER

from fairseq_mnmt import score
from fairseq_mnmt.evaluation import metrics
from fairseq_mnmt.evaluation.metrics import METRICS, Lines, builtin

WORDS = [
    "a",
    "a",
    "b",
    "ab",
    "(b)",
    "a,",
    ".",
    "3.5",
    "3-",
    "&amp;",
    "猫",
    "猫b",
    "😀",
    ".5",
    "5.",
    "1,a",
    "<skipped>",
    "\t",
    "\u00a0",
]
LINES = st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join)
TABLES = st.integers(2, 4).flatmap(
    lambda files: st.lists(st.tuples(*[LINES] * files), min_size=1, max_size=5)
)


@settings(max_examples=100)
@given(TABLES, st.sampled_from(["de", "zh"]))
def test_statistics_are_sacrebleus(table, language):
    hypotheses, *references = zip(*table, strict=True)
    lines = Lines(hypotheses, tuple(references), language)
    oracles = {"bleu": BLEU(trg_lang=language), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
    for name, oracle in oracles.items():
        rows = oracle._extract_corpus_statistics(hypotheses, references)
        assert METRICS[name]().statistics(lines).tolist() == rows


@settings(max_examples=100)
@given(TABLES, st.sampled_from(["de", "zh"]))
def test_scores_and_signatures_are_sacrebleus_with_none_for_a_blank(table, language):
    table = [[text.replace("\t", " ") for text in row] for row in table]
    table.append(["a b"] * len(table[0]))
    hypotheses, *references = zip(*table, strict=True)
    rows = [row[1:] for row in table]
    rows = [[x if x.strip() or not "".join(row).strip() else None for x in row] for row in rows]
    oracles = {"bleu": BLEU(trg_lang=language), "chrf": CHRF(), "chrf++": CHRF(word_order=2)}
    oracles["ter"] = TER(normalized=language == "zh", asian_support=language == "zh")
    result = score(hypotheses, *references, target_lang=language, metrics=list(oracles))
    for name, oracle in oracles.items():
        expected = oracle.corpus_score(hypotheses, list(zip(*rows, strict=True))).score
        assert result.scores[name] == pytest.approx(expected)
        assert result.signatures[name] == str(oracle.get_signature())


def test_bleu_statistics_add_up_over_batches():
    hypotheses = ["the cat sat on a mat", "", "it rains today, again"]
    references = ["the cat sat on the mat", "nothing", "it rains today, as ever"]
    first = metrics.bleu_statistics(hypotheses[:1], references[:1], "en")
    rest = metrics.bleu_statistics(hypotheses[1:], references[1:], "en")
    score = metrics.bleu_from_statistics(np.vstack([first, rest]).sum(axis=0).tolist())
    assert score == pytest.approx(BLEU().corpus_score(hypotheses, [references]).score)


def test_no_sentences_score_zero():
    assert metrics.bleu_statistics([], [], "en").shape == (0, 10)
    assert metrics.bleu_from_statistics([0] * 10) == 0


@pytest.mark.parametrize("spelling", ["zh", "zho", "zh-CN", "zh_Hans", "ZH", "cmn_Hans"])
def test_chinese_gets_its_tokenizer_however_it_is_spelled(spelling):
    assert "tok:zh" in builtin.Bleu().signature(spelling, 1)


@pytest.mark.parametrize(
    ("tokenizer", "codes"),
    [
        ("char", "th tha_Thai km lo my mya_Mymr shn bo dz"),
        ("zh", "yue wuu hak nan gan hsn cjy cdo lzh zho_trad zh-TW vi-Hani"),
        ("13a", "vi zh-Latn ja-Latn nan_Latn calv"),
    ],
)
def test_the_script_chooses_the_tokenizer(tokenizer, codes):
    for code in codes.split():
        assert f"tok:{tokenizer}|" in builtin.Bleu().signature(code, 1), code


def test_thai_scores_100_against_itself():
    lines = ["ฉันชอบอ่านหนังสือ"]
    assert score(lines, lines, target_lang="th").scores["bleu"] == pytest.approx(100)
    assert metrics.bleu_from_statistics(metrics.bleu_statistics(lines, lines, "tha")[0]) == 100


@pytest.mark.parametrize("language", ["ja", "ko"])
def test_without_mecab_bleu_is_over_characters(language, monkeypatch, caplog):
    monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)
    monkeypatch.setattr(builtin, "bleu_for_language", builtin.bleu_for_language.__wrapped__)
    assert metrics.bleu_statistics(["猫がいる"], ["猫がいた"], language)[0, :3].tolist() == [
        4,
        4,
        3,
    ]
    assert f"sacrebleu[{language}]" in caplog.text
    assert "tok:char" in builtin.Bleu().signature(language, 1)
