"""What was run: the command that repeats it, and its main settings in words."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from toyformer import cli
from toyformer.errors import InputError
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings import GlyphSource
from toyformer.settings.validation import flatten
from toyformer.summary import Origin
from toyformer.support import console
from toyformer.support.containers import Keywords, distinct
from toyformer.workflow.resolving import flags_to_repeat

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


def origin_of(results: Results, command: str, models: Sequence[Results] = ()) -> Origin:
    """The commands that trained the `models` and then made these results, and their settings."""
    name = cli.full_name(command)
    flags = flags_to_repeat(cli.load(name).run.flags, results.settings)
    commands = []
    if "members" not in results.summary:  # a comparison trains its own
        for folder in distinct(map(_trained_in, models)):
            with contextlib.suppress(InputError):  # a comparison's own files may be damaged
                commands += saved_origin(files.load_results(folder))["commands"]
    commands.append(console.command_line(name, flags))
    # A test's flags take the place of the training's, as `evaluate --charset` does.
    tested = {"text": None} | flags if "charset" in flags else flags
    settings = [flatten(model.settings) | tested for model in models]
    facts = _facts(results, settings or [flatten(results.settings)])
    return Origin(commands=distinct(commands), facts=facts)


def saved_origin(run: Results) -> Origin:
    """The origin of a run that was opened. A version 1 summary need not hold one."""
    return run.summary.get("origin") or origin_of(run, files.command_of(run.folder))


def _trained_in(model: Results) -> Path:
    """The model's own folder or, if it is still inside its comparison, that one's."""
    parent = model.folder.resolve().parent
    return parent if model.summary.get("member") and files.holds_results(parent) else model.folder


def _facts(results: Results, runs: list[Keywords]) -> dict[str, str]:
    values = {title: [run.get(name) for run in runs] for name, title in _SETTINGS.items()}
    own_glyphs = any(run.get(name) for run in runs for name in GlyphSource.model_fields)
    unknown = "task" in results.summary and not any("task" in run for run in runs)
    pictured = results.pictures.get("stored", results.pictures.get("sheet"))
    if (own_glyphs or pictured is not None) and not unknown:
        values["Glyphs"] = [_glyphs(run) for run in runs]
    if pictured is not None:
        values["Glyph size"] = ["{} × {} pixels".format(*pictured.shape[-2:])]
    values["Keys"] = [results.summary.get("keys", {}).get("name")]
    for name, title in _COLUMNS.items():
        values[title] = sorted(set(results.table.get(name, [])))
    said = {
        title: ", ".join(str(value) for value in distinct(each) if value is not None)
        for title, each in values.items()
    }
    return {title: text for title, text in said.items() if text}


def _glyphs(run: Keywords) -> str:
    if run.get("random_bitmaps"):
        return "random bitmaps"
    font, charset = (Path(run.get(name) or "").name for name in ("font", "charset"))
    named = f"{charset or ('the' if font else 'han')} glyphs"
    if text := "".join(char for char in run.get("text") or "" if char.isprintable()):
        named = f"the glyphs {text[:6]}"
        if len(text) > 6:
            named += "…"
    return named + (f" of {font}" if font else "")
