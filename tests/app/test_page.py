"""The app in headless Chromium. One app and one browser serve all these tests."""

import base64
import io
import re
import shutil
import socket
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import browser
from tests.browser import slide
from tests.helpers import RELEASED, environment, need
from toyformer import STORES
from toyformer.app.choices import STORE_LISTS
from toyformer.app.tabs import TABS
from toyformer.commands import app
from toyformer.errors import InputError

pytestmark = pytest.mark.slow
expect.set_options(timeout=90_000)  # a page loads slowly while the other worker trains

SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("body *")]
    .filter(e => e.checkVisibility())
    .filter(e => [...e.childNodes].some(n => n instanceof Text && n.data.trim()))
    .map(e => parseFloat(getComputedStyle(e).fontSize)))"""
UNCOVERED = """element => {
    const box = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(box.x + box.width / 2, box.bottom - 2));
}"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """The app must start though a proxy is set: here, a port of ours that refuses every call."""
    need(browser.CHROMIUM, "Chromium")
    folder = tmp_path_factory.mktemp("models")
    for task in ("context", "causal", "weights"):
        shutil.copytree(RELEASED / task, folder / task)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        proxy = f"127.0.0.1:{refusing.getsockname()[1]}"
        env = {name: None for name in environment() if name.lower().endswith("_proxy")}
        env |= {"HTTP_PROXY": f"http://{proxy}", "ALL_PROXY": f"socks5://{proxy}"}
        with (
            browser.running_app("--run", folder, env=environment(env)) as address,
            browser.chromium() as chromium,
        ):
            yield address, chromium.new_context(has_touch=True)


@pytest.fixture
def visit(opened):
    address, context = opened
    page, trouble = context.new_page(), []
    page.set_default_timeout(90_000)
    page.on(
        "request", lambda r: r.url.startswith((address, "data:", "blob:")) or trouble.append(r.url)
    )
    page.on("pageerror", trouble.append)

    def visit(query="", width=1280, height=800, scheme="light"):
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=scheme)
        page.goto(f"{address}/?{query}")
        page.wait_for_selector("#picture .view > *", state="attached")
        return page

    yield visit
    page.close()
    assert not trouble


def card(page, name):
    return page.locator(f".card[data-name='{name}']")


def shows(page, text):
    expect(page.locator("#picture")).to_contain_text(text)


def isr(page, name):
    return float(re.search(r"ISR (\S+)", card(page, name).inner_text())[1])


def open_tab(page, name):
    page.locator("#tab").get_by_text(name.capitalize()).click()
    arrives(page, f"tab={name}")


def arrives(page, setting):
    """The address changes when the picture does."""
    expect(page).to_have_url(re.compile(rf"[?&]{setting}(&|$)"))


def flick(page, pad, start, end):
    """From one pixel to another, with no event in between."""
    box = page.locator(f"#{pad} .pad").bounding_box()
    for (x, y), then in [(start, page.mouse.down), (end, page.mouse.up)]:
        side = box["width"] / 16
        page.mouse.move(box["x"] + (x + 0.5) * side, box["y"] + (y + 0.5) * side)
        then()


def marks(pixels):
    return f"{sum(1 << 16 * y + x for x, y in pixels):x}"


def test_the_sliders_change_recall_and_the_address_restores_it(visit):
    page, ratios = visit(), []
    expect(page.locator("#stores label")).to_have_text(list(STORES))
    for doublings in (0, 4, 11, 14.375):
        slide(page, "Memories", doublings)
        arrives(page, f"memories={min(20991, round(2**doublings))}")
        ratios.append(isr(page, "relu2"))
    assert ratios == sorted(set(ratios))
    expect(card(page, "outer")).to_contain_text("recall fails")

    page.get_by_label("Exactly").fill("100")
    page.get_by_label("Characters").fill("<b>&{{x}} $")
    page.locator("#stores").get_by_label("delta", exact=True).check()
    for label, value in [("Key dimension", 32), ("β", 20), ("Query similarity", 0.9)]:
        slide(page, label, value)
    arrives(page, "similarity=0.9")
    expect(card(page, "softmax")).to_contain_text("taken for <b>&{{x}} $")
    expect(page.locator("#command")).to_contain_text(
        "--char '<b>&{{x}} $' --dim 32 --similarity 0.9 --memories 100 "
        "--stores outer least-squares delta relu relu2 softmax:beta=20"
    )
    address, before = page.url, page.locator("#picture .cards").inner_html()
    visit(urlsplit(address).query)
    assert page.locator("#picture .cards").inner_html() == before
    expect(page).to_have_url(address)
    expect(browser.slider(page, "Memories")).to_have_value("6.625")

    for mode in ("Rubbed out", "Typed"):
        page.get_by_label(mode).check()
        expect(page.locator("#dim")).to_be_visible(visible=mode == "Typed")
    page.locator("#dim").get_by_role("button").click()
    arrives(page, "dim=64")
    page.locator("#beta input[type=number]").fill("")
    shows(page, "β must be a number")


def test_the_pad_has_a_pen_an_eraser_and_undo_and_keeps_its_drawing(visit):
    page = visit("mode=drawn")
    shows(page, "Draw something")
    bar, stem = {(x, 2) for x in range(2, 14)}, {(8, y) for y in range(2, 14)}
    flick(page, "drawing", (2, 2), (13, 2))
    flick(page, "drawing", (8, 2), (8, 13))
    arrives(page, f"drawing={marks(bar | stem)}")
    expect(card(page, "softmax")).to_contain_text("taken for yours")
    for button, left in [
        ("Eraser", bar),
        ("Undo", bar | stem),
        ("Clear", []),
        ("Undo", bar | stem),
    ]:
        page.get_by_role("button", name=button).click()
        if button == "Eraser":
            flick(page, "drawing", (8, 3), (8, 15))
        arrives(page, f"drawing={marks(left)}")

    page.get_by_label("Rubbed out").check()
    expect(card(page, "cue")).to_be_visible()
    whole = card(page, "cue").locator("img").get_attribute("src")
    flick(page, "rubbed", (13, 0), (13, 15))
    expect(card(page, "cue").locator("img")).not_to_have_attribute("src", whole)
    expect(card(page, "softmax")).to_contain_text("no pixel wrong")
    page.get_by_label("Drawn").check()
    arrives(page, "mode=drawn")
    visit(urlsplit(page.url).query)
    expect(page.locator("#drawing .marked")).to_have_count(len(bar | stem))
    expect(page.locator("#rubbed .marked")).to_have_count(32)


def test_the_download_is_the_picture_with_its_captions(visit):
    page = visit("text=Q&stores=outer+softmax&memories=8&beta=2")  # an SVG names its Latin texts
    captions = page.locator(".card span").all_inner_texts()
    saved = {}
    for kind in ("PNG", "SVG"):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).click()
        saved[kind] = download.value.path()
    assert Image.open(saved["PNG"]).width > 500
    assert len(captions) == 6
    said = " ".join(re.findall("<!-- (.*?) -->", saved["SVG"].read_text("utf-8")))
    for caption in ["Among 8 memories", "β = 2", "outer", *captions]:
        assert caption in said
    refused = page.request.get(page.url.split("?")[0] + "picture.png?stores=my_module.Mine")
    assert (refused.status, "does not offer" in refused.text()) == (400, True)


@pytest.mark.parametrize("tab", TABS)
def test_each_tabs_download_states_its_conditions(visit, tab):
    stores = "&".join(f"{name}=softmax" for name in STORE_LISTS)
    page = visit(f"tab={tab}&{stores}&text=Q&memories=8&dim=4&similarity=0.5&beta=3")
    with page.expect_download() as download:
        page.get_by_role("link", name="SVG").click()
    said = " ".join(re.findall("<!-- (.*?) -->", download.value.path().read_text("utf-8")))
    expected = {
        "capacity": "(d = 2, 4; query similarity 0.5; β = √d)",
        "trained": "Among 8 memories (d = ",
    }
    assert expected.get(tab, "(d = 4; query similarity 0.5; β = 3)") in said


def test_a_slow_picture_is_marked_busy_and_a_failed_one_is_taken_away(visit):
    page, held_requests = visit(), []
    sign, link = page.get_by_text("Redrawing"), page.get_by_role("link", name="PNG")
    expect(sign).to_be_hidden()
    page.route("**/view", lambda route: held_requests.append(route))
    slide(page, "Memories", 4)
    expect(sign).to_be_visible()
    expect(page.locator("#picture .content")).to_have_css("opacity", "0.3")
    expect(link).to_have_css("pointer-events", "none")
    held_requests.pop().continue_()
    shows(page, "Among 16 memories")
    expect(sign).to_be_hidden()
    expect(link).to_have_css("pointer-events", "auto")

    slide(page, "Memories", 5)
    expect(sign).to_be_visible()
    held_requests.pop().abort()
    shows(page, "did not answer")
    expect(link).to_have_count(0)


@pytest.mark.long
@pytest.mark.parametrize("failure", ["connection", "server"])
def test_after_a_failed_request_the_controls_stay_and_the_next_change_tries_again(visit, failure):
    page = visit("stores=outer&weighed=outer")
    page.route("**/view", lambda r: r.abort() if failure == "connection" else r.fulfill(status=500))
    slide(page, "Memories", 4)
    shows(page, "did not answer")
    for name in ("memories", "mode", "text", "dim", "beta", "similarity", "stores"):
        expect(page.locator(f"#{name}")).to_be_visible()
    visit()  # The very first request fails too.
    shows(page, "did not answer")
    page.get_by_label("Drawn").check()
    expect(page.locator("#drawing .pad")).to_be_visible()
    page.get_by_label("Typed").check()

    page.unroute("**/view")
    slide(page, "Memories", 5)
    shows(page, "Among 32 memories")
    expect(page.locator("#picture .problem")).to_have_count(0)
    expect(page.get_by_role("link", name="PNG")).to_be_visible()


def test_the_verdict_counts_the_characters_that_are_recalled(visit):
    page = visit("text=記憶力&stores=window&memories=64")
    window = card(page, "window")
    for memories, verdict in [(64, "3 of 3"), (65, "2 of 3"), (66, "1 of 3"), (67, "0 of 3")]:
        page.get_by_label("Exactly").fill(str(memories))
        shows(page, f"Among {memories} memories")
        expect(window).to_contain_text(f"{verdict} recalled")
        expect(window).to_have_class("card" if memories == 64 else "card failing")


def test_a_character_that_the_font_lacks_gets_a_hint(visit):
    page = visit()
    page.get_by_label("Characters").fill("😀")
    expect(page.locator("#picture .problem")).to_contain_text(re.compile("😀.*--font"))


def test_capacity_measures_a_window_and_a_store_that_fades(visit):
    page = visit("tab=capacity&stores=forgetting-attention")
    page.locator("#stores").get_by_label("window", exact=True).check()
    shows(page, "window with β = √d = 8 holds 64 (predicted: 64)")
    fading = re.search(r"attention with .*? holds (\d+)", page.locator("#picture").inner_text())
    assert int(fading[1]) == pytest.approx(340, rel=0.05)
    expect(page.locator(".chart")).to_be_visible()


@pytest.mark.parametrize("size", [(568, 320), (740, 360), (844, 390)])
def test_on_a_phone_held_sideways_the_pad_and_the_picture_are_seen_together(visit, size):
    page = visit("mode=drawn&stores=softmax", *size)
    pad = page.locator("#drawing .pad")
    pad.evaluate("e => e.scrollIntoView({block: 'center'})")
    pad.tap(position={"x": 3, "y": 3})
    arrives(page, "drawing=1")
    for element in (pad, card(page, "softmax"), page.get_by_role("button", name="Clear")):
        expect(element).to_be_in_viewport(ratio=0.99)
        assert element.evaluate(UNCOVERED)
    box = pad.bounding_box()
    assert box["width"] == pytest.approx(box["height"], abs=1)
    assert box["width"] >= 160


@pytest.mark.long
def test_the_label_and_the_messages_give_the_tabs_own_limit(visit):
    page = visit("memories=5000")
    for tab, most in [("weights", "4,096"), ("recall", "20,991")]:
        open_tab(page, tab)
        expect(page.locator("#doublings")).to_contain_text(f"from 1 to {most}")
        page.get_by_label("Exactly").fill("0")
        shows(page, f"from 1 to {most}.")
        page.get_by_label("Exactly").fill("9999999")
        shows(page, f"Among {most} memories, the most")
        browser.slider(page, "Memories").press("Home")
        shows(page, "Among 1 memory")
        browser.slider(page, "Memories").press("End")
        arrives(page, f"memories={most.replace(',', '')}")


def test_clear_brings_back_the_pen_and_a_right_click_draws_nothing(visit):
    page = visit("mode=drawn&drawing=ff")
    for button in ("Eraser", "Clear"):
        page.get_by_role("button", name=button).click()
    page.locator("#drawing .pad").click(button="right")
    flick(page, "drawing", (0, 1), (1, 1))
    arrives(page, f"drawing={marks([(0, 1), (1, 1)])}")


def test_a_dark_phone_has_dark_charts_and_says_when_there_is_more(visit):
    page = visit("tab=forgetting&aged=outer+delta+softmax+mamba2+window", width=390, scheme="dark")
    address = page.locator(".chart").get_attribute("src")
    chart = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
    assert chart.convert("L").getpixel((0, 0)) < 40
    more = page.get_by_text("Scroll for more")
    expect(more).to_be_in_viewport()
    page.locator("#picture").evaluate("pane => pane.scrollTop = 9999")
    expect(more).to_be_hidden()


def test_context_causal_and_weights_models_draw_a_word(visit):
    page = visit("tab=trained&text=記憶&memories=4&dim=0")
    expect(page.get_by_text("asks for dim=0, which this app does not offer")).to_be_visible()
    expect(page.locator(".card")).to_have_count(4)
    scores = re.findall(r"score (\S+)", page.locator("#picture").inner_text())
    assert len(scores) == 3
    assert scores == sorted(scores, reverse=True)

    def pictures():
        return [image.get_attribute("src") for image in page.locator(".card img").all()]

    before, fixed = (
        pictures(),
        ["trained on" in text for text in page.locator(".card").all_inner_texts()],
    )
    slide(page, "Memories", 5)
    shows(page, "Among 32 memories")
    assert sum(fixed) == 1
    assert [old == new for old, new in zip(before, pictures(), strict=True)] == [True, *fixed[1:]]
    page.get_by_label("Characters").fill("hi there")
    shows(page, "never stored hiter")
    shows(page, re.compile(r"taken for \S\S \S{5}"))


def test_on_a_phone_every_tab_is_readable_and_seen_with_its_controls(visit):
    page = visit("mode=drawn&stores=outer+delta+softmax", width=390, scheme="dark")
    for control in (page.locator("#drawing .pad"), browser.slider(page, "Query similarity")):
        before = page.url
        control.evaluate("e => e.scrollIntoView({block: 'end'})")
        control.tap()
        expect(page).not_to_have_url(before)
        assert control.evaluate(UNCOVERED)
        assert card(page, "softmax").evaluate(UNCOVERED)
    assert parse_qs(urlsplit(page.url).query)["drawing"] != ["0"]

    red = page.locator(".failing span").first.evaluate("e => getComputedStyle(e).color")
    paper = page.locator("#picture").evaluate("e => getComputedStyle(e).backgroundColor")
    assert (luminance(red) + 0.05) / (luminance(paper) + 0.05) >= 4.5

    for name in TABS:
        open_tab(page, name)
        expect(page.locator("#picture img").first).to_be_in_viewport()
        expect(page.locator("#picture .problem")).to_have_count(0)
        assert page.evaluate(SMALLEST_TEXT) >= 11
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        for chart in page.locator(".chart").all():  # shown at the size that it was drawn for
            assert chart.bounding_box()["width"] == int(chart.get_attribute("width"))


def luminance(colour):
    """As the web's accessibility guidelines define it."""
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    red, green, blue = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--no-browser", "--charset", "kana", "--port", str(taken.getsockname()[1])]
        with pytest.raises(InputError, match="is in use"):
            app.run(**app.run.parse(flags))
