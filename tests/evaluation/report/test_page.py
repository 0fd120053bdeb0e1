"""The page in a real browser."""

import base64
import csv
import re
import shutil
from dataclasses import replace

import pytest
from fake_systems import TEXT, FakeModel, private_metrics, run, seeds, write_lines, write_report
from lxml import html

from fairseq_mnmt.data.card import BudgetRow
from fairseq_mnmt.evaluation.metrics import Metric
from fairseq_mnmt.evaluation.options import Evaluation
from fairseq_mnmt.evaluation.review import ConfidenceCheck

pytestmark = pytest.mark.slow

MARKUP = '<!--<script></script><img src=x onerror="document.title=1">&amp; {{ 1 }}'
FORMULA = '=HYPERLINK("x", "y")'
NAME = "<i>$x^$ & _b"
STYLES = "(all, name) => all.map((each) => [each.textContent, getComputedStyle(each)[name]])"


def report(folder, text, *models, **settings):
    for language, lines in text.items():
        write_lines(folder / f"test.{language}", lines)
    settings.setdefault("testpref", [str(folder / "test")])
    write_report(*run(folder, *models, **settings), folder / "report")
    return folder / "report" / "index.html"


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    """A good system, and one that copies between German and French."""
    text = TEXT | {"de": [f"{TEXT['de'][0]} {MARKUP}", *TEXT["de"][1:]]}
    curve = [{"update": 1, "loss": 5, "bleu": 1, "bleu_zero_shot": 0}, {"update": 2, "loss": 4}]
    good = {"remedies": [MARKUP], "language_vectors": {"de": [1, 0], "en": [1, 1], "fr": [-1, 0]}}
    other = {
        "budget": [BudgetRow("de-en", 900, 300, 5, 1.0)],
        "language_vectors": {"de": [1, 0], "en": [1, 1], "fr": [0, 1]},
        "copies": "de-fr,fr-de",
    }
    models = [
        FakeModel(name, "en-de,en-fr", text=text, validations=curve, **facts)
        for name, facts in (("good", good), (NAME, other))
    ]
    with private_metrics():

        class Same(Metric, name="same"):
            title, lower_is_better = "% same", True

            def sentence(self, source, output, references):
                return 20 if source == output else -8

        return report(tmp_path_factory.mktemp("page"), text, *models)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Eleven languages, of which Hebrew runs from right to left, and two systems of two seeds."""
    codes = ["cs", "de", "fi", "fr", "gu", "kk", "lt", "ru", "tr"]
    text = {code: [f"{code} {line}" for line in TEXT["en"][:3]] for code in ["en", *codes]}
    text["he"] = [f"{word} קורא ספר בגינה היום." for word in ("האיש", "הילד", "המורה")]
    options = {"pairs": ",".join(f"en-{code}" for code in [*codes, "he"]), "text": text}
    runs = {"attn": seeds("a", 0.1, 0.5, **options), "cpg": seeds("c", 0.2, 0.5, **options)}
    only = [Evaluation.SUPERVISED, Evaluation.ZERO_SHOT]
    return report(tmp_path_factory.mktemp("many"), text, runs=runs, evaluations=only)


@pytest.fixture(scope="module")
def two_sets(tmp_path_factory):
    """Round French, on enough lines for recommendations. Only `news` has German."""
    folder = tmp_path_factory.mktemp("two_sets")
    text = {x: [f"{line} {n}" for n in range(2) for line in TEXT[x]] for x in ("de", "en", "fr")}
    text["en"][0], text["fr"][0] = FORMULA, "007"
    for code in ("en", "fr"):
        write_lines(folder / f"talks.{code}", text[code])
    models = [
        FakeModel(name, "fr-de,fr-en", text=text, **facts)
        for name, facts in {"1-2": {"drop": 0.2}, "=ñ": {"copies": "de-en,fr-de"}}.items()
    ]
    sets = {"news": str(folder / "test"), "talks": str(folder / "talks")}
    only = ["supervised", "zero-shot", "through-hub"]
    return report(folder, text, *models, testpref=sets, evaluations=only, limit=22)


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    content = download.value.path().read_bytes()
    assert content.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(content.decode("utf-8-sig").splitlines()))


def styles(page, selector, name):
    return page.eval_on_selector_all(selector, STYLES, name)


def open_cell(page, section, matrix, cell):
    page.locator(f"#{section} .matrix").nth(matrix).locator("button").nth(cell).click()
    page.wait_for_selector("#lines table")


def rows(page, selector):
    cells = "(all) => all.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return page.eval_on_selector_all(f"{selector} tr", cells)


def shown_lines(page):
    headings = page.locator("#lines tr:first-child th").all_text_contents()
    return [int(each.split()[1]) for each in headings]


def luminance(colour):
    values = [int(each) / 255 for each in re.findall(r"\d+", colour)]
    linear = [x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in values]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_the_page_opens_with_no_other_file(copier):
    page = html.parse(copier)
    addresses = page.xpath("//@src | //@href")
    assert addresses and all(address.startswith(("#", "data:")) for address in addresses)
    assert {MARKUP, NAME, "1,234,567", "900", "3.00"} <= set(page.xpath("//td/text()"))


def test_curves_that_coincide_differ_in_their_marks(copier):
    pictures = html.parse(copier).xpath("//*[@id='curves']/img")
    assert pictures[-1].get("alt").startswith("zero-shot validation BLEU")
    svg = base64.b64decode(pictures[0].get("src").split(",")[1]).decode()
    assert "stroke-dasharray" in svg and "fill-opacity: 0" in svg


def test_cells_are_marked_and_struck(visit, copier):
    page = visit(copier.as_uri())
    ours = "#round-trip .scroll:first-child button"  # de-en, de-fr, en-de, en-fr, fr-de and fr-en
    struck = [line == "line-through" for _, line in styles(page, ours, "textDecorationLine")]
    assert struck == [False, True, False, False, True, False]
    assert [x == "none" for _, x in styles(page, ours, "boxShadow")] == struck


def test_a_share_below_the_mark_stands_out(visit, copier):
    page = visit(copier.as_uri())
    assert not page.locator("#direct button.low").count()
    page.select_option("#measure", "language")
    assert page.locator("#direct button.low").all_text_contents() == ["0.0", "0.0"]


def test_a_plugins_metric_has_its_own_scale_and_column(visit, copier):
    page = visit(copier.as_uri())
    page.select_option("#measure", "same")
    assert page.text_content("#direct .scale") == "20 to -10"
    inks = styles(page, "#direct .matrix button", "color")
    assert {text for text, ink in inks if ink == "rgb(255, 255, 255)"} == {"-8.0"}
    open_cell(page, "direct", 1, 1)
    header, _, theirs, *_ = rows(page, "#scores")
    assert (header[4], theirs[4]) == ("% same ↓", "20.0 ±0.0")


def test_a_click_shows_system_beside_system_as_text(visit, copier):
    page = visit(copier.as_uri())
    open_cell(page, "round-trip", 1, 1)
    assert page.text_content("#route") == "German → French → German de → fr → de, test, 12 segments"
    source = f"{TEXT['de'][0]} {MARKUP}"
    assert rows(page, "#lines table:first-child") == [
        ["line 1", source, "source"],
        ["good", TEXT["fr"][0], "pivot"],
        ["good", source, "100.0"],
        [NAME, source, "pivot\noff target: de\ncopied"],
        [NAME, source, "100.0\ncopied"],
        ["", source, "reference"],
    ]
    assert page.locator("#direct caption").all_text_contents() == ["good", NAME]
    assert not page.locator("dialog img, main i:not(.legend i)").count()

    before = page.evaluate("scrollY")
    page.mouse.move(2, 2)
    page.mouse.wheel(0, 500)
    page.wait_for_timeout(200)  # Nothing is to happen, so a slow machine cannot fail this.
    assert page.evaluate("scrollY") == before
    page.click("dialog form button")
    assert not page.is_visible("dialog")


def test_lines_are_sorted_searched_and_filtered(visit, tmp_path):
    text = {code: [f"{line} {n}" for n in range(5) for line in TEXT[code]] for code in ("en", "de")}
    faults = {
        "a": {3: text["de"][3], 7: TEXT["de"][0], 58: f"{text['en'][58]} " * 4},
        "b": {3: text["de"][3], 7: TEXT["de"][0], 20: "The man"},
    }
    for name, lines in faults.items():
        outputs = [lines.get(row, line) for row, line in enumerate(text["en"])]
        write_lines(tmp_path / name / "de-en.txt", outputs)
    page = visit(report(tmp_path, text, tmp_path / "a", tmp_path / "b").as_uri())
    open_cell(page, "direct", 0, 0)
    assert page.text_content("#count") == "60 of 60 lines, the first 50 shown"
    page.click("#more")
    assert shown_lines(page) == list(range(1, 61))
    assert sum(int(row[1]) for row in rows(page, "#by-length")[1:]) == 60

    page.select_option("#order", "worst of a first")
    assert {*shown_lines(page)[:3]} == {4, 8, 59}
    for order, first in {"a furthest behind b": 59, "a furthest ahead of b": 21}.items():
        page.select_option("#order", order)
        assert shown_lines(page)[0] == first
    for fault, lines in {"offTarget": [4, 8], "copied": [4], "runaway": [59]}.items():
        page.select_option("#fault", fault)
        assert shown_lines(page) == lines
    assert page.text_content("#count") == "1 of 60 lines: runaway lines of a"
    assert page.locator("#lines mark").all_text_contents() == ["runaway"]
    page.select_option("#scope", "b")
    assert page.text_content("#count") == "0 of 60 lines: runaway lines of b"
    page.select_option("#fault", "")
    page.fill("#search", "ALTE mann trinkt mit uns wasser. 2")
    assert shown_lines(page) == [27]
    assert page.locator("#lines mark").all_text_contents() == ["alte Mann trinkt mit uns Wasser. 2"]
    assert page.text_content("#count").endswith("the reference or the output of b")

    page.fill("#search", "the man")  # Only b has it.
    for scope, lines in {"b": [21], "a": [], "any system": [21]}.items():
        page.select_option("#scope", scope)
        assert shown_lines(page) == lines
    page.fill("#search", "(.*")
    assert shown_lines(page) == []


def test_a_page_without_its_lines_says_so(visit, copier, tmp_path):
    page = visit(shutil.copy(copier, tmp_path / "alone.html").as_uri())
    page.locator("#direct .matrix button").first.click()
    page.wait_for_selector("#count:has-text('lines/de-en.12.js, which is not beside this page')")


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_one_figure_has_one_colour_and_can_be_read(visit, many, copier, theme):
    for path, selector in ((many, ".matrices .matrix button"), (copier, ".distances td span")):
        page = visit(path.as_uri(), color_scheme=theme)
        fills, inks = (styles(page, selector, name) for name in ("backgroundColor", "color"))
        assert len({tuple(each) for each in fills}) == len(dict(fills)) > 3
        for (_, fill), (_, ink) in zip(fills, inks, strict=True):
            darker, lighter = sorted(luminance(each) + 0.05 for each in (fill, ink))
            assert lighter / darker >= 4.5
    ((_, paper),) = styles(page, "body", "backgroundColor")
    assert (luminance(paper) < 0.1) == (theme == "dark")


@pytest.mark.parametrize("width", [360, 1100, 1280])
def test_it_fits_the_window(visit, many, copier, width):
    for path in (many, copier):
        page = visit(path.as_uri(), width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        box = page.locator("#measure").bounding_box()
        assert box["x"] + box["width"] <= width
        assert page.locator("#findings").bounding_box()["y"] < 300
        table = page.locator("#global table").first.bounding_box()
        assert width < 1100 or table["x"] + table["width"] <= width
    shrinkage = "(all) => all.map((each) => each.width / each.naturalWidth)"
    assert min(page.eval_on_selector_all("img", shrinkage)) > 0.9
    open_cell(page, "round-trip", 0, 0)
    assert page.eval_on_selector("dialog", "(it) => it.scrollWidth <= it.clientWidth")


def test_an_insignificant_gap_is_called_so_and_is_not_bold(visit, many, copier):
    page = visit(many.as_uri())
    assert "That is not significant" in page.text_content("#findings li")
    assert not page.locator(".paper b, .best").count()
    assert page.locator("#direct .matrix button").count() == 2 * 110
    assert visit(copier.as_uri()).locator(".paper:visible b").all_text_contents()[-1] == "100.0"


def test_right_to_left_text_starts_on_the_right(visit, many):
    page = visit(many.as_uri())
    open_cell(page, "direct", 0, 5)  # cs-he
    found = styles(page, "#lines table:first-child td:nth-child(2)", "direction")
    assert [direction for _, direction in found] == ["ltr", *["rtl"] * 5]


def test_recommendations_come_first_and_lead_to_their_evidence(visit, two_sets):
    page = visit(two_sets.as_uri())
    assert page.locator("h2").first.text_content() == "Recommendations"
    theirs = page.locator("#recommendations details:visible").nth(1)
    theirs.locator("summary").click(position={"x": 5, "y": 10})
    assert "go through French --pivot-lang fr (1)" in theirs.locator("summary").text_content()
    words = ["via fr", "direct", "direct", "direct", "no", "direct"]
    assert theirs.locator("button").all_text_contents() == words
    theirs.locator("button").first.click()
    assert "=ñ: go through French (--pivot-lang fr). The direct" in page.text_content("#advice")


def test_each_direction_has_its_floors_and_p(visit, two_sets):
    page = visit(two_sets.as_uri() + "?measure=chrf")
    marked = page.locator("#direct .matrix button.marked:visible")
    assert [x.get_attribute("title") for x in marked.all()] == [
        "German → English",
        "French → German",
    ]
    marked.first.click()
    found = {row[0]: row[1:] for row in rows(page, "#scores")}
    assert re.fullmatch(r"[\d.]+ ±[\d.]+, p = 0.001", found["1-2"][1])
    assert found["through French"][1] == "100.0, p = 0.001"
    assert found["=ñ"][1].startswith(f"{found['floor: copying'][1]} ±")
    assert "≤ copying" in found["=ñ"][-2]


def test_a_deviation_over_seeds_is_never_written_as_a_margin(visit, many):
    page = visit(many.as_uri())
    table = page.locator(".paper:visible").text_content()
    assert "(SD " in table and "±" not in table
    open_cell(page, "direct", 0, 0)
    assert re.fullmatch(r"[\d.]+ ±[\d.]+ \(SD [\d.]+\)", rows(page, "#scores")[1][1])


def test_the_verdict_and_its_table_follow_the_measure_and_the_test_set(visit, two_sets):
    page = visit(two_sets.as_uri())
    before = page.inner_text("#findings")
    assert "mean BLEU" in before and "chrF of" not in before
    table = page.locator(".paper:visible").text_content()
    page.select_option("#measure", "chrf")
    assert "mean chrF of" in page.inner_text("#findings")
    assert "BLEU" not in page.inner_text("#findings")
    assert page.locator(".paper:visible").text_content() != table

    assert page.locator("#direct .matrix button:visible").count() == 12
    assert page.is_visible("#through-english") and page.inner_text("h1").endswith("on news")
    page.select_option("#set", "talks")
    assert page.locator("#direct .matrix button:visible").all_text_contents()[2:] == ["100.0"] * 2
    assert "news" not in page.inner_text("#top") and page.inner_text("h1").endswith("on talks")
    assert not page.locator("#through-english, nav a:text('Through French')").first.is_visible()
    assert not page.is_visible("#through-english")


def test_the_address_holds_the_view(visit, two_sets):
    page = visit(two_sets.as_uri())
    page.select_option("#set", "talks")
    page.select_option("#measure", "chrf")
    page.click("nav a[href='#direct']")
    page.locator("#direct .matrix button:visible").nth(1).click()
    page.select_option("#order", "worst of 1-2 first")
    page.select_option("#scope", "any system")
    page.fill("#search", "a book & #")
    page.fill("#search", "sœur")
    other = visit(page.evaluate("location.href"))  # `page.url` learns of a change only later.
    other.wait_for_selector("#lines table")
    assert other.inner_text("body") == page.inner_text("body") and len(shown_lines(other)) == 6
    other.click("dialog form button")
    other.wait_for_function("location.href.endsWith('/index.html?set=talks&measure=chrf#direct')")
    stale = visit(two_sets.as_uri() + "?set=gone&measure=gone&cell=direct.xx-yy&system=gone")
    assert "mean BLEU" in stale.inner_text("#findings") and not stale.is_visible("dialog")


def test_downloads_keep_text_as_text(visit, two_sets):
    page = visit(two_sets.as_uri() + "?set=talks&measure=chrf")
    _, *body = downloaded(page, page.locator("#findings .download:visible"))
    assert [row[0] for row in body][:3] == ["'1-2", "'=ñ", "floor: copying"]
    assert body[1][1] == "100.0"
    matrix = downloaded(page, page.locator("#direct .download:visible"))
    shown = page.locator("#direct .matrix button:visible").first.text_content()
    assert matrix[1][:4] == ["en", "'1-2", "", shown] and "--limit" in matrix[0][-1]
    page.locator("#direct .matrix button:visible").first.click()
    lines = downloaded(page, page.get_by_text("Download these lines"))
    assert lines[1][:3] == ["1", "source", f"'{FORMULA}"] and lines[4][1:3] == ["reference", "'007"]
    assert downloaded(page, page.locator("dialog [value=scores]"))[2][0] == "'=ñ"


def test_every_table_has_a_download(visit, copier):
    page = visit(copier.as_uri())
    script = """(all) => all.filter((table) => {
        const part = table.closest("[data-metric], [data-set], section");
        return !(part.querySelector(".download")?.value in tables);
    }).length"""
    assert page.eval_on_selector_all("main table", script) == 0
    files = {path.name.removesuffix(".csv") for path in copier.parent.glob("tables/*.csv")}
    assert {x.get_attribute("value") for x in page.locator("#tables button").all()} == files


def test_selecting_text_leaves_the_lines_open_and_closing_returns_to_the_cell(visit, copier):
    page = visit(copier.as_uri())
    cell = page.locator("#direct .matrix button").nth(2)
    cell.evaluate("(it) => it.click()")  # As in browsers where a click gives a button no focus.
    page.locator("#lines td").first.hover()
    page.mouse.down()
    page.mouse.move(2, 400)
    page.mouse.up()
    assert page.is_visible("dialog") and page.evaluate("getSelection().toString()")
    page.fill("#search", "nothing has this")
    page.mouse.click(640, 670)  # in the empty part
    assert page.is_visible("dialog")
    page.keyboard.press("Escape")
    page.wait_for_function("(it) => document.activeElement === it", arg=cell.element_handle())
    page.keyboard.press("Enter")
    assert page.is_visible("dialog")
    page.mouse.click(2, 400)
    assert not page.is_visible("dialog")


def test_languages_stay_in_view_on_a_phone_and_all_columns_print(visit, many):
    page = visit(many.as_uri(), 360)
    frame = page.locator("#direct .scroll").first
    frame.scroll_into_view_if_needed()
    assert frame.evaluate("(it) => (it.scrollLeft = 999, it.scrollLeft)") > 50
    for name in (frame.locator("th[scope=row]").first, frame.locator("caption span")):
        assert name.bounding_box()["x"] == pytest.approx(frame.bounding_box()["x"], abs=1)

    page.set_viewport_size({"width": 680, "height": 720})
    page.wait_for_function("innerWidth === 680")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.wait_for_function("matchMedia('print').matches")
    edges = "(all) => all.map((each) => each.getBoundingClientRect().right)"
    assert 600 < max(page.eval_on_selector_all("main table:visible", edges)) <= 680
    assert page.is_visible("#global details table >> nth=0")


def test_a_limited_report_says_so_at_the_top_and_names_no_path(visit, two_sets):
    page = visit(two_sets.as_uri(), 360)
    assert "first 22 lines" in page.text_content("#caveat")
    assert page.locator("#caveat").bounding_box()["y"] < 250
    home = str(two_sets.parents[1]).encode()
    assert not [x for x in two_sets.parent.rglob("*") if x.is_file() and home in x.read_bytes()]


def test_the_lines_to_review_open_with_the_least_sure(visit, tmp_path):
    results, scored = run(tmp_path, FakeModel("a", "en-de"), evaluations="supervised")
    check = ConfidenceCheck(12, 0.5, 0.4, [(9, 0.125), (2, 0.5)])
    cells = [replace(cell, confidence=check) for cell in results.cells]
    write_report(replace(results, cells=cells), scored, tmp_path / "report")
    page = visit((tmp_path / "report/index.html").as_uri())
    open_cell(page, "review", 0, 0)
    assert shown_lines(page)[:3] == [9, 2, 1]
    assert rows(page, "#lines table:nth-child(2)")[1][2] == "100.0\nconfidence 0.50"
