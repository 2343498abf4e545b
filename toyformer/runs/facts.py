"""A run's main settings in words, as its report lists them."""

import math
from pathlib import Path
from typing import Any

from toyformer.config import GlyphSource
from toyformer.runs.results import Results
from toyformer.runs.summary import real_keys_in
from toyformer.support.containers import deduplicate

_SETTING_TITLES = {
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
_COLUMN_TITLES = {"dim": "Key dimension", "similarity": "Query similarity", "seed": "Random seed"}


def describe_run(results: Results, runs: list[dict[str, Any]]) -> dict[str, str]:
    """Return the facts that a report lists, from the results and each run's dotted settings."""
    values = {title: [run.get(name) for run in runs] for name, title in _SETTING_TITLES.items()}
    if results.kind == "forgetting":  # This demo tests on random keys, whatever was trained on.
        values["Training scenario"] = values.pop("Scenario")
    has_glyph_flags = any(run.get(name) for run in runs for name in GlyphSource.model_fields)
    lacks_training_settings = results.task and not any("task" in run for run in runs)
    glyph_pictures = results.pictures.get("stored", results.pictures.get("sheet"))
    if (has_glyph_flags or glyph_pictures is not None) and not lacks_training_settings:
        values["Glyphs"] = [_describe_glyphs(run) for run in runs]
    if glyph_pictures is not None:
        values["Glyph size"] = ["{} × {} pixels".format(*glyph_pictures.shape[-2:])]
    values["Keys"] = [real_keys_in(results.summary).get("name")]
    for name, title in _COLUMN_TITLES.items():
        numbers = {number for number in results.table.get(name, []) if not math.isnan(number)}
        values[title] = [f"{number:.10g}" for number in sorted(numbers)]
    texts = {
        title: ", ".join(str(value) for value in deduplicate(run_values) if value is not None)
        for title, run_values in values.items()
    }
    return {title: text for title, text in texts.items() if text}


def _describe_glyphs(settings: dict[str, Any]) -> str:
    if settings.get("random_bitmaps"):
        return "random bitmaps"
    font, charset = (Path(settings.get(name) or "").name for name in ("font", "charset"))
    description = f"{charset or ('the' if font else 'han')} glyphs"
    if text := "".join(char for char in settings.get("text") or "" if char.isprintable()):
        description = f"the glyphs {text[:6]}"
        if len(text) > 6:
            description += "…"
    return description + (f" of {font}" if font else "")
