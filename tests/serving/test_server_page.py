"""The page in a browser, against one real server. The last test stops it."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from servers import serving, serving_rigged, until

from fairseq_mnmt import Translator
from fairseq_mnmt.decoding.recommendations import (
    Advice,
    Recommendation,
    Way,
    file_for,
    first_sound,
    remember,
)
from fairseq_mnmt.languages import Direction

MARKUP = '<img src=x onerror="document.title=1">'
SOUND, FAILED = Way(61.5, 12.0, 1.0, None), Way(9.5, 12.0, 1.0, "no better than a copy")


@pytest.fixture(scope="module")
def translator(export):
    return Translator.load(export)


@pytest.fixture(scope="module")
def server(export, translator, tmp_path_factory):
    """Its model remembers that de-ru needs the hub, and that tr-en is of no use."""
    folder = tmp_path_factory.mktemp("page")
    model = shutil.copytree(export, folder / "model")
    found = {
        Direction("de", "ru"): ({Advice.HUB: SOUND, Advice.DIRECT: FAILED}, ["en"]),
        Direction("tr", "en"): ({Advice.DIRECT: FAILED}, []),
    }
    known = {
        direction: Recommendation(direction, first_sound(ways), ways, pivots, 10.0, "test", 50)
        for direction, (ways, pivots) in found.items()
    }
    remember(file_for(model), translator.model.summary.fingerprint, known)
    with serving_rigged(model, folder) as process:
        yield process


@pytest.fixture
def page(visit, server):
    return visit(server.address, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="module")
def into(translator):
    def translate(target, *lines, source="de", pivot=None):
        return translator.translate(lines, source=source, target=target, pivot=pivot)

    return translate


def choose(page, source, target):
    page.select_option("#source", source)
    page.select_option("#target", target)


def chosen(page):
    return page.input_value("#source"), page.input_value("#target")


def test_text_is_detected_translated_rated_and_copied(page, server, into, translator, german):
    english = into("en", *german[:2])
    page.fill("#text", "{}\n\n{}".format(*german))
    expect(page.locator(".line")).to_have_text([english[0], "", english[1]])
    expect(page.locator("#detected")).to_have_text("Detected: German")
    shown = page.locator(".line").evaluate_all("all => all.map(x => x.dataset.confidence)")
    figures = translator.confidence(german[:2], english, source="de", target="en")
    assert shown[1] is None
    assert [int(x) / 100 for x in shown[::2]] == pytest.approx(figures, abs=0.01)

    page.evaluate("window.clipboard = navigator.clipboard")
    for _ in ("with the clipboard's API", "without, as over plain HTTP"):
        page.evaluate("clipboard.writeText('')")
        page.locator("article button").click()
        until(lambda: page.evaluate("clipboard.readText()"))
        assert page.evaluate("clipboard.readText()") == "{}\n\n{}".format(*english)
        page.evaluate("delete Navigator.prototype.clipboard")

    page.fill("#text", "Ο σκύλος τρέχει στο πάρκο.")
    expect(page.locator("#error")).to_contain_text("Choose one under From")
    page.fill("#text", english[0])
    expect(page.locator("#error")).to_contain_text("This is English already")
    loaded = page.evaluate("performance.getEntriesByType('resource').map(x => x.name)")
    assert loaded and all(url.startswith(server.address) for url in loaded)


def test_languages_and_text_stay_until_the_user_changes_them(page, server, into, german):
    choose(page, "de", "tr")
    page.select_option("#source", "ru")
    assert chosen(page) == ("ru", "tr")
    page.select_option("#source", "tr")
    assert chosen(page) == ("tr", "ru")

    choose(page, "de", "en")
    page.fill("#text", german[0])
    for leave in (page.reload, lambda: (page.goto(f"{server.address}/health"), page.go_back())):
        leave()
        expect(page.locator(".line")).to_have_text(into("en", german[0]))
        assert (*chosen(page), page.input_value("#text")) == ("de", "en", german[0])

    page.select_option("#source", "auto")
    page.fill("#text", german[1])
    page.click("#swap")  # before the new text's translation has come
    expect(page.locator("#text")).to_have_value(english := into("en", german[1])[0])
    assert chosen(page) == ("en", "de")
    expect(page.locator(".line")).to_have_text(into("de", english, source="en"))


def test_two_translations_come_with_advice_and_fit_a_phone(visit, server, into, german):
    page = visit(server.address, width=320)
    choose(page, "de", "ru")
    page.fill("#text", text := f"{german[0]} {MARKUP}")
    expect(page.locator(".line")).to_have_text([*into("ru", text, pivot="en"), *into("ru", text)])
    assert not page.locator("img").count() and page.title() == "Translate"
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    expect(page.locator("article h2")).to_have_text(["Through English", "Direct"])
    assert [each.is_visible() for each in page.locator(".badge").all()] == [True, False]
    expect(page.locator(".warning").last).to_contain_text(FAILED.fault)
    expect(page.locator(".warning").first).to_be_hidden()
    expect(page.locator("#advice")).to_contain_text("61.5 through English")

    page.select_option("#target", "tr")
    expect(page.locator("#advice")).to_contain_text("not been evaluated")
    expect(page.locator("#advice")).to_contain_text("Prefer the translation through English")
    choose(page, "tr", "en")
    expect(page.locator("#advice")).to_contain_text("do not use")
    expect(page.locator(".warning")).to_contain_text("Do not rely on this")
    expect(page.locator(".badge")).to_be_hidden()


def test_pasted_html_and_a_dropped_file_stay_whole(page, into, german):
    html = '<p class="Hund">{}</p>\n<script>\nHund < 1\n</script>\n<p>{}</p>'
    expected = html.format(*into("en", *german[:2]))
    page.fill("#text", html.format(*german))
    expect(page.locator(".line")).to_have_text(expected.split("\n"))
    expect(page.locator("article .note")).to_contain_text("least sure passage")

    def drop(name):
        script = "([name, text]) => { const x = new DataTransfer(); x.items.add(new File([text], name)); return x }"  # noqa: E501
        files = page.evaluate_handle(script, [name, html.format(*german)])
        page.dispatch_event("#languages", "drop", {"dataTransfer": files})

    drop("<b>.pdf")
    expect(page.locator("#file-name")).to_have_text("<b>.pdf")
    expect(page.locator("#error")).to_contain_text("Give one of .txt")
    drop("Größe.html")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download Größe.en.html").click()
    assert download.value.suggested_filename == "Größe.en.html"
    assert download.value.path().read_text() == expected
    page.set_input_files("#file", {"name": "a.txt", "mimeType": "", "buffer": german[0].encode()})
    expect(page.get_by_role("link")).to_have_text("Download a.en.txt")
    page.click("#remove")
    expect(page.locator(".line")).to_have_text(expected.split("\n"))


def test_typing_on_stops_the_servers_work_on_the_older_text(page, server, into, german):
    choose(page, "de", "en")
    page.fill("#text", "\n".join(stale := ["wait", *german[:20]]))
    until(lambda: stale in server.events("began"))
    page.fill("#text", german[0][:-3])
    page.keyboard.type(german[0][-3:])
    expect(page.locator(".line")).to_have_text(into("en", german[0]))
    server.go()
    until(lambda: stale in server.events("stopped") + server.events("finished"))
    assert stale not in server.events("finished")


def test_each_fault_gets_a_plain_message_and_a_way_on(page, server, export, into, german):
    error, retry = page.locator("#error"), page.get_by_role("button", name="Try again")
    page.route("**/languages", lambda route: route.fulfill(status=502, body="<h1>Proxy</h1>"))
    page.reload()
    page.fill("#text", german[0])
    expect(error).to_have_text("The server is not working (status 502).")
    expect(page.locator("#results")).to_have_attribute("aria-busy", "false")
    page.unroute("**/languages")
    retry.click()
    expect(page.locator(".line")).to_have_text(into("en", german[0]))
    expect(error).to_be_hidden()

    page.fill("#text", "🐕" * 5001)
    expect(error).to_contain_text("The limit is 5,000 characters. Shorten the text")
    expect(page.locator("#count")).to_have_text("5,001 / 5,000")
    expect(page.locator(".line")).to_have_count(0)

    server.kill(), server.wait()
    page.fill("#text", german[1])
    expect(error).to_contain_text("The server does not answer")
    with serving(export, "--port", urlsplit(server.address).port, "--api-key", "secret"):
        retry.click()
        expect(error).to_contain_text("needs an API key")
        page.fill("#key", "wrong")
        expect(error).to_have_text("Invalid API key.")
        page.fill("#key", "secret")
        expect(page.locator(".line")).to_have_text(into("en", german[1]))
