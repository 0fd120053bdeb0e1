import asyncio
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from fairseq_mnmt.data.identifier import Identifier
from fairseq_mnmt.languages import Direction, languages_of
from fairseq_mnmt.serving import downloads
from fairseq_mnmt.serving.languages import Languages


def test_codes_are_short_where_that_is_unambiguous():
    codes = ["deu_Latn", "eng_Latn", "x1", "zho_Hans", "zho_Hant"]
    model = SimpleNamespace(identifier=Identifier(codes))
    languages = Languages(SimpleNamespace(languages=codes, directions=[codes[:2]], model=model))
    assert [each["code"] for each in languages.listing] == [
        "de",
        "en",
        "x1",
        "zh-Hans",
        "zh-Hant",
    ]
    assert languages.listing[0]["targets"] == ["en"]
    assert languages.detect(["这是一只在草地上跑的狗。"])["language"] == "zh-Hans"


@pytest.mark.parametrize(("served", "first"), [("aym-es es-gn gn-aym", "es"), ("es-gn", "gn")])
def test_a_page_starts_into_the_hub_if_it_can(served, first):
    directions, trained = (list(map(Direction.parse, x.split())) for x in (served, "aym-es es-gn"))
    model = SimpleNamespace(directions=directions, card=SimpleNamespace(supervised=trained))
    codes = languages_of(directions)
    languages = Languages(SimpleNamespace(languages=codes, directions=directions, model=model))
    assert languages.first_choice["target"]["code"] == first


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
    languages = Languages(SimpleNamespace(languages=codes, directions=[codes], model=None))
    assert [each["code"] for each in languages.listing] == listed
    assert list(map(languages.own, listed)) == codes
    assert {code: codes.index(languages.own(code)) for code in asked} == asked


@pytest.mark.parametrize(
    ("limit", "value", "kept"),
    [
        ("_MOST_FILES", 2, "bc"),
        ("_MOST_BYTES", 7, "bc"),
        ("_SECONDS_KEPT", 0, ""),
        (None, 0, "abc"),
    ],
)
def test_translated_files_do_not_pile_up(monkeypatch, limit, value, kept):
    async def left():
        store, found = downloads.Downloads(), ""
        headers = {"Host": "localhost", "X-Forwarded-Host": "a.test", "X-Forwarded-Proto": "https"}
        request = make_mocked_request("POST", "/", headers)
        addresses = {name: store.keep(request, name, b"123") for name in "abc"}
        await asyncio.sleep(0.001)
        for name, address in addresses.items():
            key = address.removeprefix("https://a.test/download_file/")
            with suppress(web.HTTPNotFound):
                await store.fetch(make_mocked_request("GET", "/", match_info={"key": key}))
                found += name
        return found

    if limit:
        monkeypatch.setattr(downloads, limit, value)
    assert asyncio.run(left()) == kept
