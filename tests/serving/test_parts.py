from types import SimpleNamespace

import pytest

from fairseq_mnmt.serving.languages import Languages
from fairseq_mnmt.serving.markup import joined, passages_of


@pytest.mark.parametrize(
    ("page", "lines"),
    [
        (
            "<p>A <b>big</b>\n dog.</p>\n<p>A cat.<br>Two</p>",
            ["A <x2>big</x2> dog.", "A cat.", "Two"],
        ),
        ("Run <code>a <i>b</i></code> now<img src=x>", ["Run <x1/> now<x3/>"]),
        ('<div translate="no"><div>a</div>b</div>c<!-- d -->', ["c"]),
        ("<style>p { a: b }</style><pre>a\n b", []),
        ("1 &lt; 2 &amp; &lt;x1&gt;", ["1 &lt; 2 &amp; &lt;x1&gt;"]),
        ("a</i> b <i>c", ["a<x1/> b <x3>c"]),
        ("", []),
        ("<![odd]>a<!-->b<![CDATA[ > ]]>c<?x?>d<!-- e", ["a", "b", "c", "d"]),
        ("<SCRIPT>'<script><p>'</Script >a<script src=x />b", ["a", "b"]),
        ("<p title='translate=no >'>a<p CLASS = 'x notranslate'>b</p>c", ["a", "c"]),
    ],
)
def test_html_is_cut_into_lines_and_comes_back(page, lines):
    passages = passages_of(page, is_html=True)
    assert [each.line for each in passages if each.line] == lines
    assert joined(passages, (each.line for each in passages)) == page.replace("</b>\n ", "</b> ")


def test_a_translation_never_becomes_markup():
    passages = passages_of("caf&eacute; <b>x</b>", is_html=True)
    assert passages[0].line == "café <x1>x</x1>"
    assert (
        joined(passages, iter(["<x1><script></x1> & <x7>"]))
        == "<b>&lt;script&gt;</b> &amp; &lt;x7&gt;"
    )


def test_codes_are_short_where_that_is_unambiguous():
    codes = ["deu_Latn", "eng_Latn", "x1", "zho_Hans", "zho_Hant"]
    languages = Languages(SimpleNamespace(languages=codes, directions=[("deu_Latn", "eng_Latn")]))
    assert [each["code"] for each in languages.listing] == [
        "de",
        "en",
        "x1",
        "zh-Hans",
        "zh-Hant",
    ]
    assert languages.listing[0]["targets"] == [languages.english] == ["en"]
    assert languages.detect("这是一只在草地上跑的狗。")["language"] == "zh-Hans"


@pytest.mark.parametrize(
    ("codes", "listed", "asked"),
    [
        ("zho_Hans zho_Hant", "zh-Hans zh-Hant", {"zh": 0, "ZH-HANS": 0, "zt": 1, "zh-TW": 1}),
        ("zh-CN zh-TW", "zh-Hans zh-Hant", {"zh": 0, "zt": 1}),
        ("zh zh_TW", "zh-Hans zh-Hant", {"zh": 0, "zt": 1}),
        ("pt pt_BR", "pt pt-BR", {"pt": 0, "pb": 1, "pt-br": 1}),
        ("por_Latn zh", "pt zh-Hans", {"pb": 0, "zh": 1}),
        ("pt-BR zho_Hant", "pt-BR zh-Hant", {"pt": 0, "PB": 0, "zh": 1}),
        ("pb pt-BR", "pb pt-BR", {"pb": 0}),
    ],
)
def test_libretranslates_codes_are_listed_and_taken(codes, listed, asked):
    codes, listed = codes.split(), listed.split()
    languages = Languages(SimpleNamespace(languages=codes, directions=[codes]))
    assert [each["code"] for each in languages.listing] == listed
    assert list(map(languages.own, listed)) == codes
    assert {code: codes.index(languages.own(code)) for code in asked} == asked
