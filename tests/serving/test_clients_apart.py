"""No client can harm another, or learn of it."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from http.client import HTTPResponse
from urllib.parse import urlsplit

import pytest
from servers import serving_rigged, until

from fairseq_mnmt import Translator

SITE = "https://mt.example.org"


@pytest.fixture(scope="module")
def rigged(export, tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            serving_rigged(export, tmp_path_factory.mktemp("rigged"), *flags)
        )


@pytest.fixture(scope="module")
def server(rigged):
    return rigged("--char-limit", 10**6, "--allow-origin", "https://MT.example.org:443/")


def request(line="GET /languages", body=b"", **headers):
    headers = {"Host": "localhost", "Content_Length": len(body)} | headers
    fields = "".join(f"{k.replace('_', '-')}: {v}\r\n" for k, v in headers.items() if v is not None)
    return f"{line} HTTP/1.1\r\n{fields}\r\n".encode() + body


def translation(q, **fields):
    body = json.dumps({"q": q, "source": "de", "target": "en"} | fields).encode()
    return request("POST /translate", body, Content_Type="application/json")


def send(address, data):
    connection = socket.create_connection(("127.0.0.1", urlsplit(address).port), timeout=120)
    connection.sendall(data)
    return connection


def read(connection):
    with connection, HTTPResponse(connection) as answer:
        answer.begin()
        body = answer.read()
    assert not body or answer.headers.get_content_type() == "application/json"
    answer.json = json.loads(body or "null")
    return answer


def ask(address, data):
    return read(send(address, data))


def test_a_request_that_fails_or_dawdles_leaves_its_batch_unharmed(server, export, german):
    expected = Translator.load(export).translate(german[:2], source="de", target="en")
    first = send(server.address, translation("wait"))
    for odd in ("poison", "wait"):
        # Batches are formed while the server waits for one that dawdles.
        for _ in range(20):
            hold, *three = (
                send(server.address, translation(q, target=target))
                for q, target in [("wait", "ru"), (german[0], "en"), (odd, "en"), (german[1], "en")]
            )
            assert [read(each).json["translatedText"] for each in three[::2]] == expected
            if odd == "poison":
                assert read(three[1]).status == 500
            hold.close(), three[1].close()
            if any(odd in lines and len(lines) > 1 for lines in server.events("began")):
                break
        else:
            pytest.fail("They never shared a batch.")
    server.go()
    assert read(first).status == 200


@pytest.mark.parametrize("kind", ["line", "lines", "html"])
def test_a_costly_request_lets_others_by_and_stops_when_its_client_leaves(server, german, kind):
    sentences = [f"{x} {y}".replace(".", "") for x in german[:80] for y in german[:80]]
    q = {"line": " ".join(sentences), "lines": sentences, "html": "<p>".join(sentences)}[kind]
    kind = "html" if kind == "html" else "text"
    assert len(str(q)) < 10**6  # the server's limit
    begun, ended = (len(server.events(x)) for x in ("began", "stopped"))
    with send(server.address, translation(q, alternatives=9, format=kind)):
        until(lambda: [x for x in server.events("began")[begun:] if len(str(x)) > 9999])
        for cheap in (german[0], german[:20], german[1]):
            assert ask(server.address, translation(cheap)).status == 200
    until(lambda: server.events("stopped")[ended:])


def test_stalled_connections_are_closed_and_a_patient_one_is_not(rigged):
    server = rigged("--timeout", 3)
    patient = send(server.address, translation("wait"))
    whole = translation("Hund")

    def stall(data, again):
        with send(server.address, data) as connection, suppress(ConnectionError):
            for _ in range(600 if again else 0):
                connection.sendall(again)
                time.sleep(0.1)
            assert not again
            while connection.recv(2**16):
                pass

    stalls = [(data, b"") for data in (b"", whole[:30], whole[:-5], request())]
    stalls += [(b"GET /", b"a"), (request("POST /translate", Content_Length=9999), b"a")]
    stalls += [(b"", request("GET /") * 200)]  # It never reads.
    with ThreadPoolExecutor(len(stalls)) as pool:
        list(pool.map(stall, *zip(*stalls, strict=True)))
    server.go()
    assert read(patient).status == 200


def test_a_full_queue_refuses_and_sigterm_lets_the_rest_finish(rigged):
    def is_closed():
        try:
            send(server.address, b"").close()
        except ConnectionError:
            return True

    server = rigged("--queue-limit", 1)
    first = send(server.address, translation("wait"))
    until(lambda: server.events("began"))
    assert ask(server.address, translation("Hund")).status == 429
    server.terminate()
    until(is_closed)
    server.go()
    assert read(first).json["translatedText"] and server.wait(120) == 0


def test_every_error_is_json_and_none_reaches_the_log(rigged):
    server = rigged("--api-key", "secret", "--allow-origin", "*")
    assert ask(server.address, request(Origin=SITE)).status == 200
    route, parts = "POST /translate?api_key=secret&q=secret", "multipart/form-data; boundary=b"
    part = b"--b\r\nContent-Disposition: %s\r\n\r\nsecret\r\n--b--\r\n"
    for status, data in [
        (400, request(route + "secret" * 2000)),
        (400, request(route, Cookie="secret" * 2000)),
        (400, b"secret secret\r\n\r\n"),
        (400, request("GET http://secret:secret/")),
        (400, request("GET http://[secret/")),
        (400, request(route, Content_Length="secret")),
        (400, request(route, b"secret\r\n", Content_Length=None, Transfer_Encoding="chunked")),
        (400, request(route, b"secret", Content_Encoding="gzip")),
        (400, request(route, b"secret", Content_Type="application/json; charset=secret")),
        (400, request(route, b"secret", Content_Type=parts)),
        (400, request(route, part % b"secret secret; =", Content_Type=parts)),
        (400, translation("secret")),
        (403, translation("secret", api_key="secrets")),
        (404, request("GET /secret")),
        (405, request("GET /translate?q=secret")),
        (417, request(route, Expect="secret")),
        (500, translation(["secret", "poison"], api_key="secret")),
    ]:
        answer = ask(server.address, data)
        assert (answer.status, list(answer.json)) == (status, ["error"]), data[:200]
    server.kill()
    log = server.stderr.read()
    assert "ValueError" in log and "secret" not in log


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("localhost:5000", None, 200),
        ("[::1]:5000", "http://[::1]:5000", 200),
        ("127.0.0.1:8000", "http://127.0.0.1:8000", 200),
        ("example.org", None, 403),
        ("example.org:5000", "http://example.org:5000", 403),
        ("localhost.example.org", None, 403),
        ("127.0.0.1.example.org", None, 403),
        ("localhost:5000", "https://example.org", 403),
        ("localhost:5000", "http://localhost:3000", 403),
        ("localhost:5000", "null", 403),
    ],
)
def test_only_its_own_page_may_call_it(server, host, origin, status):
    address = server.address
    assert ask(address, request(Host=host, Origin=origin)).status == status
    if status == 403:
        answer = ask(address, request("OPTIONS /translate", Host=host, Origin=origin))
        assert "--allow-origin" in answer.json["error"]
        assert "Access-Control-Allow-Origin" not in answer.headers


def test_a_flag_lets_a_site_or_a_proxy_in(server):
    address = server.address
    for line, status in (("OPTIONS /translate", 204), ("GET /languages", 200), ("GET /x", 404)):
        for host in ("127.0.0.1", "mt.example.org"):
            answer = ask(address, request(line, Host=host, Origin=SITE))
            assert (answer.status, answer.headers["Access-Control-Allow-Origin"]) == (status, SITE)
            if status == 204:
                assert "Content-Type" in answer.headers["Access-Control-Allow-Headers"]
    assert ask(address, request(Origin="http://mt.example.org")).status == 403
