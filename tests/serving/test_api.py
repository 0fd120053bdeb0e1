import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from libretranslate_aio import BadRequestError, LibreTranslate
from libretranslatepy import LibreTranslateAPI

from fairseq_mnmt import Translator
from fairseq_mnmt.cli.main import main

DE_EN = {"source": "de", "target": "en"}


@pytest.fixture(scope="module")
def translator(export):
    return Translator.load(export)


def post(address, body, route="/translate"):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with urlopen(
            Request(address + route, data, {"Content-Type": "application/json"})
        ) as answer:
            return answer.status, json.load(answer)
    except HTTPError as error:
        return error.code, json.load(error)


def test_a_real_client_works(address, translator, german):
    assert address.startswith("http://127.0.0.1:")
    client = LibreTranslateAPI(address)
    assert client.languages()[0] == {"code": "de", "name": "German", "targets": ["en", "ru", "tr"]}
    (found,) = client.detect(german[0])
    assert found["language"] == "de" and 90 < found["confidence"] <= 100
    (expected,) = translator.translate(german[:1], **DE_EN)
    assert client.translate(german[0], "de", "en") == expected
    assert client.translate(german[0], "auto", "en") == expected


def test_a_second_client_works(address, translator, german):
    expected = translator.translate(german[:2], **DE_EN)
    with LibreTranslate(address, timeout=120) as client:
        assert client.health()
        settings = client.frontend_settings()
        assert (settings.char_limit, settings.key_required) == (5000, False)
        assert (settings.language.source.code, settings.language.target.code) == ("auto", "en")
        assert client.translate(german[:2], "de", "en").translated_text == expected
        texts = [f"{german[0]}\n" * (5000 // (len(german[0]) + 1))] * 2  # Each is within the limit.
        assert len(client.translate(texts, "de", "en").translated_text) == 2


def test_a_file_is_translated_and_fetched(address, translator, german, tmp_path):
    page = "<h1>{}</h1>\r\n<p>{}</p>"
    (path := tmp_path / "Größe #1 {a}.HTML").write_bytes(page.format(*german).encode())
    with LibreTranslate(address, timeout=120) as client:
        assert ".html" in client.frontend_settings().supported_files_format
        urls = [client.translate_file(path, x, "en").translated_file_url for x in ("de", "auto")]
    assert len(set(urls)) == 2
    for url in urls:
        assert re.match(rf"{address}/download_file/[0-9a-f]{{32}}\.", url)
        with urlopen(url) as answer:
            assert answer.read().decode() == page.format(*translator.translate(german[:2], **DE_EN))
            assert answer.headers.get_content_type() == "application/octet-stream"
            assert answer.headers["Content-Disposition"].endswith(
                "filename*=UTF-8''Gr%C3%B6%C3%9Fe%20%231%20%7Ba%7D.en.HTML"
            )
    with pytest.raises(HTTPError, match="404"):
        urlopen(re.sub("[0-9a-f]{32}", "0" * 32, urls[0]))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("scan.pdf", b"%PDF", "Cannot translate scan.pdf. Give one of .txt"),
        ("broken.json", b'{"a": ', "^broken.json"),
        ("broken.docx", b"Hund", "^broken.docx"),
        ("long.txt", b"a" * 1_000_001, "the limit is 1,000,000"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_told_why(address, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with (
        LibreTranslate(address, timeout=120) as client,
        pytest.raises(BadRequestError, match=message),
    ):
        client.translate_file(tmp_path / name, "de", "en")


def test_a_text_in_no_known_language_is_undetermined(address):
    unknown = {"confidence": 0, "language": "und"}
    assert post(address, {"q": "Ο σκύλος τρέχει."}, "/detect") == (200, [unknown])
    answer = {"translatedText": "12 🐕", "detectedLanguage": unknown}
    assert post(address, {"q": "12 🐕", "source": "auto", "target": "en"}) == (200, answer)


def test_each_line_gets_its_confidence_when_asked(address, translator, german):
    lines = [german[0], "Hund Hund blau weil xq."]
    expected = translator.confidence(lines, translator.translate(lines, **DE_EN), **DE_EN)
    first, second = (pytest.approx(figure, abs=0.002) for figure in expected)
    for q, kind, figures in [
        ("{}\r\n\n{}".format(*lines), "text", [first, None, second]),
        (lines, "text", [[first], [second]]),
        ("<p>{}<p>{}".format(*lines), "html", [first, second]),
    ]:
        _, answer = post(address, DE_EN | {"q": q, "format": kind, "confidence": True})
        assert answer["confidence"] == figures


def test_no_site_may_call_it_by_default(address):
    urlopen(Request(f"{address}/languages", headers={"Origin": address})).close()
    with pytest.raises(HTTPError, match="403"):
        urlopen(Request(f"{address}/languages", headers={"Origin": "https://example.org"}))


def test_lists_lines_pivots_and_alternatives(address, translator, german):
    first, second = translator.translate(german[:2], **DE_EN)
    texts = [f"{german[0]}\r\n\n{german[1]}\n", ""]
    assert post(address, DE_EN | {"q": texts}) == (
        200,
        {"translatedText": [f"{first}\r\n\n{second}\n", ""]},
    )
    assert post(address, {"q": "x", "source": "de", "target": "deu"})[1] == {"translatedText": "x"}

    route = {"source": "de", "target": "ru", "pivot": "en"}
    best, *others = (each.text for each in translator.nbest(german[:1], 3, **route)[0])
    _, answer = post(address, route | {"q": german[0], "source": "auto", "alternatives": 2})
    assert answer.pop("detectedLanguage")["language"] == "de"
    assert answer == {"translatedText": best, "alternatives": others}


def test_html_keeps_its_markup(address, translator, german):
    first, second = translator.translate(german[:2], **DE_EN)
    page = '<!DOCTYPE html><H1 id=a>{}</H1>\n<script>Hund < 1</script><p><a href="?a>b">{}</a></p>'
    _, answer = post(address, DE_EN | {"q": page.format(*german), "format": "html"})
    assert answer == {"translatedText": page.format(first, second)}


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (DE_EN, 400, "missing q"),
        ({"q": "a", "source": "de"}, 400, "missing target"),
        ({"q": "a", "source": "de", "target": "xx"}, 400, "Unknown language 'xx'"),
        ({"q": "a", "source": ["de"], "target": "en"}, 400, "source must be a string"),
        (DE_EN | {"q": ["a", 1]}, 400, "list of strings"),
        (DE_EN | {"q": "\ud800"}, 400, "surrogate"),
        (DE_EN | {"q": "a", "format": "pdf"}, 400, "format"),
        (DE_EN | {"q": "a", "alternatives": -1}, 400, "alternatives"),
        (DE_EN | {"q": "a", "pivot": "en"}, 400, "must differ"),
        (DE_EN | {"q": ["a", "a" * 5001]}, 400, "5,001 characters, and the limit is 5,000"),
        (DE_EN | {"q": ["a" * 5000] * 201}, 400, "the limit is 1,000,000"),
        (DE_EN | {"q": "a" * 12_100_000}, 400, "may have 12,004,096 bytes"),
        (DE_EN | {"q": "a" * 70_000}, 400, "the limit is 5,000"),
        (DE_EN | {"q": ""}, 400, "missing q"),
        (DE_EN | {"q": []}, 400, "missing q"),
        (DE_EN | {"q": "a", "target": "x" * 999}, 400, "at most 64"),
        (DE_EN | {"q": ["a"] * 10_001}, 400, "the limit is 10,000"),
        (DE_EN | {"q": "a", "search": "revise"}, 400, "search: 'revise' is not one of"),
        (DE_EN | {"q": "a", "confidence": "perhaps"}, 400, "confidence"),
        (DE_EN | {"q": "Ο σκύλος τρέχει.", "source": "auto"}, 400, "none of the model's"),
        (b"[1", 400, "neither a form nor a JSON object"),
        (b"[1]", 400, "neither a form nor a JSON object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_told_why(address, body, status, message):
    found, answer = post(address, body)
    assert found == status and message in answer["error"]


def test_concurrent_requests_each_get_their_own_answer(address, translator, german):
    asked = [{"q": x, "source": "de", "target": t} for x in german[:20] for t in ("en", "ru", "xx")]
    with ThreadPoolExecutor(32) as pool:
        answers = [answer for _, answer in pool.map(lambda body: post(address, body), asked)]
    for offset, target in enumerate(("en", "ru")):
        expected = translator.translate(german[:20], source="de", target=target)
        assert [each["translatedText"] for each in answers[offset::3]] == expected


def test_a_key_is_needed_once_there_is_one(serve, german):
    address = serve("--api-key", "sésame").address
    for route in ("/translate", "/detect"):
        for key, status in ((None, 400), ("other", 403), ("sésame", 200)):
            assert post(address, DE_EN | {"q": "Hund", "api_key": key}, route)[0] == status
    assert post(address, DE_EN, "/translate_file") == (400, {"error": "Give an api_key."})
    assert LibreTranslateAPI(address, "sésame").translate(german[0], "de", "en")


def test_a_port_in_use_and_bad_flags_get_one_line(export, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for flags in (
            ["--port", port],
            ["--port", "70000"],
            ["--api-key", ""],
            ["--beam", "0"],
            ["--search", "revise", "--port", "0"],
            ["--timeout", "nan"],
            ["--allow-origin", "example.org"],
            ["--allow-origin", "https://example.org/page"],
        ):
            assert main(["serve", str(export), *flags]) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert flags[0] in line
