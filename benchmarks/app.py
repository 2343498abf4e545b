"""The time from moving the app's slider to seeing the new picture in the browser."""

import statistics
from collections.abc import Iterator

from benchmarks.timing import Row
from tests import browser

MOVE_AND_WAIT = """(slider, doublings) => new Promise(done => {
    const start = performance.now(), wanted = Math.round(2 ** doublings).toLocaleString("en");
    slider.value = doublings;
    slider.dispatchEvent(new Event("input", {bubbles: true}));
    const look = () => document.querySelector("#picture").textContent.includes(wanted)
        ? requestAnimationFrame(() => done((performance.now() - start) / 1000))
        : setTimeout(look, 2);
    look();
})"""


def slider(device: str) -> Iterator[Row]:
    if browser.CHROMIUM is None:
        print("The app's benchmark is skipped: Chromium is not installed.")
        return
    with browser.running_app("--device", device) as address, browser.chromium() as chromium:
        page = chromium.new_page()
        page.goto(address)
        page.wait_for_selector("#picture .card")
        times = []
        for doublings in [10, 11] * 11:
            page.wait_for_timeout(200)
            times.append(browser.slider(page, "Memories").evaluate(MOVE_AND_WAIT, doublings))
    yield Row(
        "the app: slider to picture, 2,048 memories",
        "the aim",
        statistics.median(times[1::2]),
        0.2,
        1,
    )
