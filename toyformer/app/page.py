"""The Gradio page: one set of controls, and the picture that they drive."""

import html
import math
from pathlib import Path
from typing import Any

import gradio as gr

from toyformer.app import markup
from toyformer.app.choices import MODES, RANGES, STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.tabs import TABS

HERE = Path(__file__).parent
NO_PROGRESS: dict[str, Any] = {"show_progress": "hidden", "queue": False, "preprocess": False}
WATCH_WIDTH = """new ResizeObserver(() => {
    if (!props.value || props.value === element.clientWidth) return;
    props.value = element.clientWidth;
    trigger("change");
}).observe(element)"""
READ_ADDRESS = "() => [location.search, document.querySelector('#ruler').clientWidth]"
WRITE_ADDRESS = """notes => {
    const shown = new DOMParser().parseFromString(notes, "text/html");
    history.replaceState(null, "", shown.querySelector("[data-address]").dataset.address);
}"""


def build_page(context: AppContext) -> gr.Blocks:
    """Any change redraws the picture, and any picture rewrites the address."""
    page: gr.Blocks = gr.Blocks(title="toyformer", analytics_enabled=False, fill_width=True)
    with page:
        gr.HTML(
            "<h1>toyformer: how transformer layers remember</h1>", js_on_load=None, elem_id="title"
        )
        names = [(name.capitalize(), name) for name in TABS]
        tab = gr.Radio(names, value="recall", label="View", container=False, elem_id="tab")
        with gr.Column(elem_id="layout"):
            picture = gr.HTML(elem_id="picture", js_on_load=None)
            with gr.Column(elem_id="controls"):
                doublings, controls = _controls(context)
            notes = gr.HTML(elem_id="notes", js_on_load=None)
            # Its value is the picture's width, so that a chart's text is never scaled down.
            ruler = gr.HTML(0, html_template="", js_on_load=WATCH_WIDTH, elem_id="ruler")
        controls["tab"], address = tab, gr.Textbox(visible=False)

        def restore(address: str, width: int) -> list[Any]:
            choices, warning = context.defaults.from_address(address, TABS, context.stores)
            if warning:
                gr.Warning(html.escape(warning), duration=None)
            values = vars(choices) | {name: list(getattr(choices, name)) for name in STORE_LISTS}
            return [width, math.log2(choices.memories), *(values[name] for name in controls)]

        def show(width: int, *values: Any) -> tuple[str, str]:
            given = dict(zip(controls, values, strict=True))
            for name in STORE_LISTS:  # in the order of the boxes, not of the clicks
                given[name] = tuple(store for store in context.stores if store in given[name])
            return markup.show(context, Choices(**given), width)

        inputs = [ruler, *controls.values()]
        restored = [ruler, doublings, *controls.values()]
        page.load(restore, [address, ruler], restored, js=READ_ADDRESS, show_progress="hidden")
        # In a drag, only the latest position waits its turn.
        changes = [control.change for control in inputs]
        gr.on(changes, show, inputs, [picture, notes], trigger_mode="always_last", **NO_PROGRESS)
        notes.change(None, notes, js=WRITE_ADDRESS)
    return page


def stylesheet() -> str:
    """CSS hides the controls that a view does not use. Gradio would forget their defaults."""
    unused = ", ".join(
        f"#layout:not(:has([data-controls~={name}])) #{name}"
        for name in Choices.__dataclass_fields__
    )
    return (HERE / "page.css").read_text("utf-8") + unused + " { display: none; }"


def _controls(context: AppContext) -> tuple[gr.Slider, dict[str, Any]]:
    """The slider of memories, and a control for each field of `Choices` but the tab."""
    start, size = context.defaults, context.glyphs.size
    with gr.Row(elem_id="memories"):
        doublings, memories = _memories(start.memories, max(len(context.glyphs), 4096))
    modes = [(label, name) for name, label in MODES.items()]
    controls = {
        "memories": memories,
        "mode": gr.Radio(modes, value=start.mode, label="What to recall", elem_id="mode"),
        "text": gr.Textbox(start.text, label="Characters", max_lines=1, elem_id="text"),
        "drawing": _pad("drawing", size, mark="Pen", unmark="Eraser", nib=1),
        "rubbed": _pad("rubbed", size, mark="Rub out", unmark="Put back", nib=2),
    }
    for name in ("dim", "beta", "similarity"):
        label, low, high, step = RANGES[name]
        label += ", softmax's sharpness" if name == "beta" else ""
        value = getattr(start, name)
        controls[name] = gr.Slider(low, high, value, step=step, label=label, elem_id=name)
    for name in STORE_LISTS:
        ticked = list(getattr(start, name))
        controls[name] = gr.CheckboxGroup(
            context.stores, value=ticked, label="Stores", elem_id=name
        )
    return doublings, controls


def _memories(start: int, most: int) -> tuple[gr.Slider, gr.Number]:
    """A slider in doublings, since all the action may lie in a hundredth of the range."""
    top, label = math.ceil(16 * math.log2(most)) / 16, f"Memories, from 1 to {most:,}"
    slider = gr.Slider(
        0, top, math.log2(start), step=1 / 16, label=label, elem_id="doublings", buttons=[]
    )
    count = gr.Number(start, label="Exactly", precision=0, elem_id="exactly")
    slider.input(None, slider, count, js=f"x => Math.min({most}, Math.round(2 ** x))")
    count.input(None, count, slider, js=f"n => Math.log2(Math.min({most}, Math.max(1, n)))")
    return slider, count


def _pad(name: str, size: int, **props: Any) -> gr.HTML:
    template, script = ((HERE / file).read_text("utf-8") for file in ("pad.html", "pad.js"))
    props |= {"size": size, "marking": True}
    return gr.HTML("0", html_template=template, js_on_load=script, elem_id=name, **props)
