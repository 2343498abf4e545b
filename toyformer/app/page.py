"""The Gradio page: one set of controls, and the picture that they drive."""

import html
import json
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from toyformer.app.choices import MODES, RANGES, STORE_LISTS, Choices
from toyformer.app.context import AppContext
from toyformer.app.tabs import TABS, selected_tab
from toyformer.app.text import MAX_TEXT_LENGTH

EMPTY_VIEW = '<div class="view"></div>'
"""page.js fills this empty element."""


def build_page(context: AppContext) -> gr.Blocks:
    """Build the page, on which any change redraws the picture and then rewrites the URL."""
    page = gr.Blocks(title="toyformer", analytics_enabled=False, fill_width=True)
    with page:
        gr.HTML(
            "<h1>toyformer: how transformer layers remember</h1>", js_on_load=None, elem_id="title"
        )
        tabs = [(name.capitalize(), name) for name in TABS]
        tab = gr.Radio(tabs, value="recall", label="View", container=False, elem_id="tab")
        with gr.Column(elem_id="layout"):
            gr.HTML(EMPTY_VIEW, elem_id="picture", js_on_load=None)
            with gr.Column(elem_id="controls"):
                doublings, controls = _build_controls(context, tab)
            gr.HTML(EMPTY_VIEW, elem_id="notes", js_on_load=None)
        query = gr.Textbox(visible=False)

        def restore(query: str) -> list[Any]:
            choices, warning = context.defaults.from_query(query, TABS, context.stores)
            if warning:
                gr.Warning(html.escape(warning), duration=None)
            values = vars(choices) | {name: list(getattr(choices, name)) for name in STORE_LISTS}
            slider = _build_log_slider(context, choices.tab, choices.memories)
            return [slider, *(values[name] for name in controls)]

        inputs, names = list(controls.values()), ", ".join(controls)
        restored = page.load(
            restore,
            query,
            [doublings, *inputs],
            js="() => location.search",
            show_progress="hidden",
        )
        start = f"startDrawing({{{names}}}, {json.dumps(_controls_by_view(context.defaults))})"
        restored.then(None, inputs, js=f"({names}) => {{ {start}; }}")
        for name, control in controls.items():
            control.change(None, control, js=f"{name} => {{ redraw({{{name}}}); }}")
    return page


def head_html() -> str:
    """Return the page's style and script, and an icon, without which each new URL requests one."""
    # CSS hides the controls that a view does not use. Gradio would forget their defaults.
    unused = ", ".join(
        f"#layout:not([data-controls~={name}]) #{name}" for name in Choices.__dataclass_fields__
    )
    return (
        f"<style>{_read_asset('page.css')}{unused} {{ display: none; }}</style>"
        f'<script>{_read_asset("page.js")}</script><link rel="icon" href="data:,">'
    )


def _controls_by_view(choices: Choices) -> dict[str, dict[str, str]]:
    """Return the names of the controls that each tab uses, in each mode."""
    return {
        tab: {mode: selected_tab(replace(choices, tab=tab, mode=mode)).controls for mode in MODES}
        for tab in TABS
    }


def _read_asset(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def _build_controls(context: AppContext, tab: gr.Radio) -> tuple[gr.Slider, dict[str, Any]]:
    """Create the slider of memories, and a control for each field of `Choices`."""
    defaults, size = context.defaults, context.glyphs.size
    with gr.Row(elem_id="memories"):
        doublings, memories = _build_memory_controls(context, tab)
    modes = [(label, name) for name, label in MODES.items()]
    controls = {
        "tab": tab,
        "memories": memories,
        "mode": gr.Radio(modes, value=defaults.mode, label="What to recall", elem_id="mode"),
        "text": gr.Textbox(
            defaults.text,
            label=f"Characters, from 1 to {MAX_TEXT_LENGTH}",
            max_lines=1,
            elem_id="text",
        ),
        "drawing": _build_drawing_pad("drawing", size, mark="Pen", unmark="Eraser", nib=1),
        "rubbed": _build_drawing_pad("rubbed", size, mark="Rub out", unmark="Put back", nib=2),
    }
    for name, (label, low, high, step) in RANGES.items():
        label += ", the inverse temperature" if name == "beta" else ""
        value = getattr(defaults, name)
        controls[name] = gr.Slider(low, high, value, step=step, label=label, elem_id=name)
    for name in STORE_LISTS:
        ticked = list(getattr(defaults, name))
        controls[name] = gr.CheckboxGroup(
            context.stores, value=ticked, label="Stores", elem_id=name
        )
    return doublings, controls


def _build_memory_controls(context: AppContext, tab: gr.Radio) -> tuple[gr.Slider, gr.Number]:
    """Create a slider that ends at the open tab's limit, and a box for the exact number."""
    defaults = context.defaults
    slider = _build_log_slider(context, defaults.tab, defaults.memories)
    count = gr.Number(defaults.memories, label="Exactly", precision=0, elem_id="exactly")
    limits = json.dumps({name: context.max_memories(name) for name in TABS})
    # The picture is asked for at once, and not after Gradio has changed the box.
    on_slide = f"""(doublings, tab) => {{
        const memories = Math.min({limits}[tab], Math.round(2 ** doublings));
        redraw({{memories}});
        return memories;
    }}"""
    slider.input(None, [slider, tab], count, js=on_slide)
    count.input(None, count, slider, js="count => Math.log2(Math.max(1, count))")
    tab.input(partial(_build_log_slider, context), [tab, count], slider, show_progress="hidden")
    return slider, count


def _build_log_slider(context: AppContext, tab: str, memories: int | None) -> gr.Slider:
    """Create a log2 slider, since the interesting counts may lie in a hundredth of the range."""
    limit = context.max_memories(tab)
    top = math.ceil(16 * math.log2(max(limit, 2))) / 16
    value = math.log2(max(memories or 1, 1))
    label = f"Memories, from 1 to {limit:,}"
    return gr.Slider(0, top, value, step=1 / 16, label=label, elem_id="doublings", buttons=[])


def _build_drawing_pad(name: str, size: int, **props: Any) -> gr.HTML:
    props |= {"html_template": _read_asset("pad.html"), "js_on_load": _read_asset("pad.js")}
    return gr.HTML("0", elem_id=name, size=size, marking=True, **props)
