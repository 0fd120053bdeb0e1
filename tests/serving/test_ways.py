"""Each way that the page offers is the way that the API then takes."""

import asyncio

import pytest
from aiohttp.test_utils import TestClient, TestServer

from fairseq_mnmt import Translator
from fairseq_mnmt.data.store import Store
from fairseq_mnmt.decoding.dictionary import Dictionary
from fairseq_mnmt.decoding.recommendations import Advice, Recommendation, Way
from fairseq_mnmt.languages import Direction
from fairseq_mnmt.serving.app import make_app
from fairseq_mnmt.serving.fields import ServerSettings

DE_RU = {"source": "de", "target": "ru"}


@pytest.fixture(scope="module")
def translator(export, demo_data):
    translator = Translator.load(export)
    translator.model.dictionary = Dictionary.learn(Store(demo_data), [])
    return translator


@pytest.mark.parametrize(
    ("advice", "title", "how"),
    [
        (Advice.DICTIONARY, "By the dictionary", {"search": "dictionary"}),
        (Advice.HUB, "Through Turkish", {"pivot": "tr"}),
    ],
)
def test_the_recommended_way_comes_first(translator, german, advice, title, how):
    ways = {advice: Way(50, 10, 1, None), Advice.DIRECT: Way(5, 10, 1, "overlong")}
    known = Recommendation(Direction(**DE_RU), advice, ways, ["tr"], 10, "test", 50)
    translator.model.recommendations = {known.direction: known}

    async def ask():
        app = make_app(translator, ServerSettings(5, None, 1000, 4))
        async with TestClient(TestServer(app)) as client:
            offer = await (await client.get("/frontend/ways", params=DE_RU)).json()
            bodies = [DE_RU | {"q": german[:3]} | way["fields"] for way in offer["ways"]]
            return offer, [await (await client.post("/translate", json=x)).json() for x in bodies]

    offer, (best, direct) = asyncio.run(ask())
    assert [way["title"] for way in offer["ways"]] == [title, "Direct"]
    assert best == {"translatedText": translator.translate(german[:3], **DE_RU, **how)}
    assert direct["translatedText"] != best["translatedText"] and "overlong" in direct["warning"]
