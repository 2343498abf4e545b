"""The Gradio page: which controls each tab has, and which view they drive."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gradio as gr

from toyformer.app.views import DRAWN, RUBBED, TYPED, Views
from toyformer.stores import STORES

HERE = Path(__file__).parent
PAD = """<div class="pad" style="--size: ${Math.sqrt(value.length)}">
${[...value].map(cell => `<i data-cell="${Number(cell)}"></i>`).join("")}</div>"""


def build_page(views: Views, chosen: Sequence[str]) -> gr.Blocks:
    """`chosen` are the stores ticked at first; they may include the user's own."""
    choices = list(dict.fromkeys([*STORES, *chosen]))
    page = gr.Blocks(title="toyformer", analytics_enabled=False, fill_width=True)
    with page:
        gr.Markdown("## toyformer: how transformer layers remember")
        with gr.Tab("Recall"):
            _recall_tab(views, choices, chosen, page.load)
        with gr.Tab("Weights") as tab:
            _weights_tab(views, choices, tab.select)
        with gr.Tab("Capacity") as tab:
            _capacity_tab(views, choices, chosen, tab.select)
        with gr.Tab("Trained models") as tab:
            _trained_tab(views, tab.select)
    return page


def serve(page: gr.Blocks, port: int | None, browser: bool) -> str:
    """Start serving to this machine alone, with nothing fetched from elsewhere. Returns the URL."""
    fonts: Any = {"font": ["system-ui", "sans-serif"], "font_mono": ["ui-monospace", "monospace"]}
    _, address, _ = page.launch(
        server_name="127.0.0.1",
        server_port=port,
        inbrowser=browser,
        share=False,
        quiet=True,
        prevent_thread_lock=True,
        ssr_mode=False,
        enable_monitoring=False,
        run_history=False,
        footer_links=[],
        theme=gr.themes.Base(primary_hue="sky", **fonts),
        css=(HERE / "page.css").read_text("utf-8"),
    )
    return address


def _drive(view: Callable[..., str], controls: list[Any], output: gr.HTML, opened: Any) -> None:
    """Redraw on opening and on any change. In a drag, only the latest position waits its turn."""
    triggers = [opened, *(control.change for control in controls)]
    gr.on(
        triggers,
        view,
        controls,
        output,
        trigger_mode="always_last",
        show_progress="hidden",
        queue=False,
        preprocess=False,
    )


def _memories(start: int, most: int) -> gr.Number:
    """A slider in doublings, since all the action may lie in a hundredth of the range."""
    start, top = min(start, most), math.ceil(16 * math.log2(max(most, 2))) / 16
    label = f"Memories, from 1 to {most:,}"
    slider = gr.Slider(
        0, top, math.log2(start), step=1 / 16, label=label, elem_classes="doublings", buttons=[]
    )
    count = gr.Number(start, label="Exactly", precision=0)
    slider.input(None, slider, count, js=f"x => Math.min({most}, Math.round(2 ** x))")
    count.input(None, count, slider, js=f"n => Math.log2(Math.min({most}, Math.max(1, n)))")
    return count


def _dimension() -> gr.Slider:
    return gr.Slider(2, 256, 64, step=1, label="Key dimension")


def _beta() -> gr.Slider:
    return gr.Slider(0.5, 32, 8, step=0.5, label="β", info="for the softmax and exp stores")


def _similarity() -> gr.Slider:
    return gr.Slider(0.1, 1, 1, step=0.01, label="Query similarity")


def _recall_tab(views: Views, choices: list[str], chosen: Sequence[str], opened: Any) -> None:
    with gr.Row():
        with gr.Column(scale=3):
            with gr.Row():
                memories = _memories(256, len(views.glyphs))
            output = gr.HTML(elem_id="recall")
            gr.Markdown(
                "ISR is interference over signal. Past 1 the picture is mostly other memories, "
                "though for a while its nearest glyph is still the right one."
            )
            stores = gr.CheckboxGroup(choices, value=list(chosen), label="Stores")
        with gr.Column(scale=1, min_width=280):
            mode = gr.Radio([TYPED, DRAWN, RUBBED], value=TYPED, label="What to recall")
            text = gr.Textbox(views.glyphs.showcase(), label="Character", max_lines=1)
            with gr.Column(visible=False) as drawing:
                script = (HERE / "pad.js").read_text("utf-8")
                blank = views.pad_for(DRAWN, "")
                pad = gr.HTML(blank, html_template=PAD, js_on_load=script, tool="pen")
                again = gr.Button("Start again", size="sm")
            dim, beta, similarity = _dimension(), _beta(), _similarity()

    def arrange(mode: str, text: str) -> list[Any]:
        # A rubbed-out glyph is its own key, so the keys' sliders have nothing to set.
        keyed = gr.update(visible=mode != RUBBED)
        fresh = gr.update(
            value=views.pad_for(mode, text), tool="rubber" if mode == RUBBED else "pen"
        )
        return [
            fresh,
            gr.update(visible=mode != TYPED),
            gr.update(visible=mode != DRAWN),
            keyed,
            dict(keyed),
        ]

    changed = [pad, drawing, text, dim, similarity]
    gr.on(
        [mode.change, text.change, again.click],
        arrange,
        [mode, text],
        changed,
        trigger_mode="always_last",
        show_progress="hidden",
    )
    _drive(views.recall, [mode, text, pad, stores, memories, dim, beta, similarity], output, opened)


def _weights_tab(views: Views, choices: list[str], opened: Any) -> None:
    with gr.Row():
        store = gr.Dropdown(choices, value="softmax", label="Store")
        memories, beta = _memories(64, 4096), _beta()
    output = gr.HTML(elem_id="weights")
    _drive(views.weights, [store, memories, beta], output, opened)


def _capacity_tab(views: Views, choices: list[str], chosen: Sequence[str], opened: Any) -> None:
    with gr.Row():
        with gr.Column(scale=3):
            output = gr.HTML(elem_id="capacity")
        with gr.Column(scale=1, min_width=280):
            similarity, dim = _similarity(), _dimension()
            stores = gr.CheckboxGroup(choices, value=list(chosen), label="Stores")
    _drive(views.capacity, [stores, dim, similarity], output, opened)


def _trained_tab(views: Views, opened: Any) -> None:
    if not views.models:
        gr.Markdown(
            "Start the app with a folder of trained models, such as the `runs/compare-...` that "
            "`make run` or `toyformer compare` leaves: `toyformer app --run FOLDER`."
        )
        return
    glyphs = next(iter(views.models.values()))[0].task.glyphs
    with gr.Row():
        text = gr.Textbox(
            "記憶" if "憶" in glyphs else glyphs.showcase(), label="Word", max_lines=1
        )
        memories = _memories(16, views.most_for_models())
    output = gr.HTML(elem_id="trained")
    _drive(views.trained, [text, memories], output, opened)
