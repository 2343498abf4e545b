"""The app, in headless Chromium."""

import re
import socket

import pytest
from playwright.sync_api import expect

from tests import browser
from tests.browser import slide
from tests.helpers import TOYFORMER, need, run

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def opened(smoke_comparison):
    need(browser.CHROMIUM, "Chromium")
    with (
        browser.running_app("--run", smoke_comparison.folder) as address,
        browser.chromium() as chromium,
    ):
        yield address, chromium


@pytest.fixture
def page(opened):
    address, chromium = opened
    page, trouble = chromium.new_page(), []
    page.on(
        "request", lambda r: r.url.startswith((address, "data:", "blob:")) or trouble.append(r.url)
    )
    page.on("pageerror", trouble.append)
    page.goto(address)
    expect(page.locator("#recall")).to_contain_text("Among 256 memories")
    yield page
    page.close()
    assert not trouble


def card(page, name):
    return page.locator(f".card[data-name='{name}']:visible")


def isr(page, name):
    return float(re.search(r"ISR (\S+)", card(page, name).inner_text())[1])


def picture(page, name):
    return card(page, name).locator("img").get_attribute("src")


def redrawn(image, change):
    before = image.get_attribute("src")
    change()
    expect(image).not_to_have_attribute("src", before)


def drag_on_pad(page, start, end):
    box = page.locator(".pad").bounding_box()
    for (x, y), then in [(start, page.mouse.down), (end, page.mouse.up)]:
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=20)
        then()


def test_recall_decays_steadily_and_comes_back_the_same(page):
    first, ratios = picture(page, "relu2"), []
    for doublings in (0, 4, 7, 11, 14.375):
        slide(page, "Memories", doublings)
        expect(page.locator("#recall")).to_contain_text(
            f"Among {min(20991, round(2**doublings)):,} "
        )
        ratios.append(isr(page, "relu2"))
    assert ratios == sorted(set(ratios))
    expect(card(page, "outer")).to_contain_text("recall fails")
    expect(card(page, "softmax")).to_contain_text("recall workstaken for 記")
    page.get_by_label("Exactly").first.fill("256")
    expect(card(page, "relu2").locator("img")).to_have_attribute("src", first)


@pytest.mark.parametrize(
    ("label", "value"), [("Key dimension", 16), ("β", 2), ("Query similarity", 0.5)]
)
def test_the_other_sliders_make_recall_worse(page, label, value):
    before = isr(page, "softmax")
    redrawn(card(page, "softmax").locator("img"), lambda: slide(page, label, value))
    assert isr(page, "softmax") > 3 * before


def test_bad_input_gets_a_message_and_the_app_goes_on(page):
    for typed, said in [
        ("", "Type one character"),
        ("😀", "not in the font"),
        ("<", "taken for <"),
        ("Ω", "taken for Ω"),
    ]:
        page.get_by_role("textbox", name="Character").fill(typed)
        expect(page.locator("#recall")).to_contain_text(said)
    page.get_by_label("Exactly").first.fill("0")
    expect(page.locator("#recall")).to_contain_text("Memories must be from 1 to 20,991")


def test_a_drawing_is_stored_and_recalled(page):
    page.get_by_label("My own drawing").click()
    expect(page.locator("#recall")).to_contain_text("Draw something")
    drag_on_pad(page, (0.1, 0.1), (0.9, 0.9))
    expect(card(page, "softmax")).to_contain_text("taken for your drawing")
    page.get_by_role("button", name="Start again").click()
    expect(page.locator("#recall")).to_contain_text("Draw something")
    expect(page.locator(".pad i[data-cell='1']")).to_have_count(0)


def test_a_rubbed_out_glyph_is_completed(page):
    page.get_by_label("partly rubbed out").click()
    expect(page.locator(".pad i[data-cell='1']").first).to_be_visible()
    redrawn(card(page, "cue").locator("img"), lambda: drag_on_pad(page, (0.7, 0.1), (0.7, 0.9)))
    assert picture(page, "cue") != picture(page, "stored")
    expect(card(page, "softmax")).to_contain_text("recall workstaken for 記")


def test_the_weights_tab_says_when_recall_fails(page):
    page.get_by_role("tab", name="Weights").click()
    expect(page.locator("#weights")).to_contain_text("recall works")
    redrawn(page.locator("#weights img"), lambda: slide(page, "Memories", 8))
    redrawn(page.locator("#weights img"), lambda: slide(page, "β", 2))
    expect(page.locator("#weights .failing")).to_contain_text("Among 256 memories")


def test_the_capacity_tab_follows_the_similarity(page):
    page.get_by_role("tab", name="Capacity").click()
    expect(page.locator("#capacity")).to_contain_text("outer 65;")
    redrawn(page.locator("#capacity img"), lambda: slide(page, "Query similarity", 0.5))
    expect(page.locator("#capacity")).to_contain_text("outer 17;")


def test_trained_models_draw_a_word(page):
    page.get_by_role("tab", name="Trained models").click()
    expect(page.locator("#trained .card")).to_have_count(3)
    redrawn(card(page, "outer").locator("img"), lambda: slide(page, "Memories", 9))
    redrawn(card(page, "stored").locator("img"), lambda: page.get_by_label("Word").fill("山川"))
    page.get_by_label("Word").fill("😀")
    expect(page.locator("#trained")).to_contain_text("not in the font")


def test_the_page_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    expect(card(page, "softmax")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run(*TOYFORMER, "app", "--no-browser", "--port", taken.getsockname()[1], status=2)
    assert len(done.stderr.splitlines()) == 1
    assert "is in use" in done.stderr
