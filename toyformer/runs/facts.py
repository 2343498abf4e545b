"""A run's main settings in words, as its report lists them."""

from pathlib import Path
from typing import Any

from toyformer.config import GlyphSource
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in
from toyformer.support.containers import distinct

_SETTINGS = {
    "task": "Task",
    "scenario": "Scenario",
    "steps": "Training steps",
    "batch": "Batch size",
    "train_memories": "Most memories in training",
    "model.width": "Model width",
    "model.depth": "Model depth",
    "model.heads": "Heads",
    "trials": "Trials",
}
_COLUMNS = {"dim": "Key dimension", "similarity": "Query similarity", "seed": "Random seed"}


def describe_run(results: Results, runs: list[dict[str, Any]]) -> dict[str, str]:
    """The values that each fact takes in these results and in the dotted settings of `runs`."""
    values = {title: [run.get(name) for run in runs] for name, title in _SETTINGS.items()}
    own_glyphs = any(run.get(name) for run in runs for name in GlyphSource.model_fields)
    unknown = results.task and not any("task" in run for run in runs)
    pictured = results.pictures.get("stored", results.pictures.get("sheet"))
    if (own_glyphs or pictured is not None) and not unknown:
        values["Glyphs"] = [_glyphs(run) for run in runs]
    if pictured is not None:
        values["Glyph size"] = ["{} × {} pixels".format(*pictured.shape[-2:])]
    values["Keys"] = [real_keys_in(results.summary).get("name")]
    for name, title in _COLUMNS.items():
        values[title] = sorted(set(results.table.get(name, [])))
    said = {
        title: ", ".join(str(value) for value in distinct(each) if value is not None)
        for title, each in values.items()
    }
    return {title: text for title, text in said.items() if text}


def _glyphs(run: dict[str, Any]) -> str:
    if run.get("random_bitmaps"):
        return "random bitmaps"
    font, charset = (Path(run.get(name) or "").name for name in ("font", "charset"))
    named = f"{charset or ('the' if font else 'han')} glyphs"
    if text := "".join(char for char in run.get("text") or "" if char.isprintable()):
        named = f"the glyphs {text[:6]}"
        if len(text) > 6:
            named += "…"
    return named + (f" of {font}" if font else "")
