"""What was run: the command that repeats it, and its main settings in words."""

import contextlib
import functools
import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toyformer import cli
from toyformer.errors import InputError
from toyformer.results import Results
from toyformer.runs import folder as files
from toyformer.settings import Appearance, GlyphSource, Recipe, validated
from toyformer.settings.recipe import INCIDENTAL
from toyformer.settings.validation import flatten, nest
from toyformer.settings.yaml_files import read_config, recipes
from toyformer.summary import Origin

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
_UNSAID = ("wandb.", "keys_fingerprint")
"""The first is the sender's own account, and the second is no flag."""
_COLUMNS = {"dim": "Key dimension", "similarity": "Query similarity", "seed": "Seeds"}


def origin_of(results: Results) -> Origin:
    """What `record_origin` found. Results that were never saved have none."""
    return results.summary.get("origin", Origin(commands=[], facts={}))


def record_origin(results: Results) -> None:
    """Note how these results were made, from their folder and the runs that they come from."""
    assert results.folder is not None
    if "origin" in results.summary:
        return
    command, changed = _typed(results.folder)
    wholes, behind = [], []
    for folder in _inputs(results):
        with contextlib.suppress(InputError):  # it may have gone
            theirs = flatten(files.load_settings(folder))
            if "members" not in results.summary:  # `evaluate` may change the glyphs, and more
                theirs |= ({"text": None} if "charset" in changed else {}) | changed
            behind.append(theirs)
            whole = folder.resolve().parent
            member = files.load_summary(folder).get("member") and files.holds_results(whole)
            wholes.append(whole if member else folder)
    commands = []
    for whole in dict.fromkeys(wholes):
        with contextlib.suppress(InputError):
            commands.append(command_line(*_typed(whole)))
    commands = list(dict.fromkeys([*commands, command_line(command, changed)]))
    facts = _facts(results, behind or [flatten(results.settings)])
    results.summary["origin"] = Origin(commands=commands, facts=facts)


def _inputs(results: Results) -> list[Path]:
    """The folders of the trained models that these results describe."""
    assert results.folder is not None
    with contextlib.suppress(InputError):
        if results.settings.get("run"):
            return files.find_runs(Path(results.settings["run"]).expanduser())
    members = [results.folder / name for name in results.summary.get("members", [])]
    return members or [Path(source) for source in results.summary.get("sources", [])]


def _facts(results: Results, runs: list[dict[str, Any]]) -> dict[str, str]:
    values = {title: [run.get(name) for run in runs] for name, title in _SETTINGS.items()}
    own_glyphs = any(run.get(name) for run in runs for name in GlyphSource.model_fields)
    unknown = "task" in results.summary and not any("task" in run for run in runs)
    if (own_glyphs or {"stored", "sheet"} & set(results.pictures)) and not unknown:
        values["Glyphs"] = [_glyphs(run) for run in runs]
    if (pictured := results.pictures.get("stored", results.pictures.get("sheet"))) is not None:
        values["Glyph size"] = ["{} × {} pixels".format(*pictured.shape[-2:])]
    values["Keys"] = [results.summary.get("keys", {}).get("name")]
    for name, title in _COLUMNS.items():
        values[title] = sorted(set(results.table.get(name, [])))
    said = {
        title: ", ".join(str(value) for value in dict.fromkeys(each) if value is not None)
        for title, each in values.items()
    }
    return {title: text for title, text in said.items() if text}


def _glyphs(run: dict[str, Any]) -> str:
    if run.get("random_bitmaps"):
        return "random bitmaps"
    font, charset = (Path(run.get(name) or "").name for name in ("font", "charset"))
    named = f"{charset or ('the' if font else 'han')} glyphs"
    if text := "".join(char for char in run.get("text") or "" if char.isprintable()):
        named = f"the glyphs {text[:6]}{'…' * (len(text) > 6)}"
    return named + (f" of {font}" if font else "")


def _typed(folder: Path) -> tuple[str, dict[str, Any]]:
    """A run's command, and the fewest flags that give its settings."""
    name = cli.full_name(str(read_config(folder / files.CONFIG).get("command")))
    saved = flatten(files.load_settings(folder))
    saved = {key: value for key, value in saved.items() if not key.startswith(_UNSAID)}
    undone = _unlike_its_start(saved)
    choices = [
        start | {k: v for k, v in saved.items() if k in undone or _differs(v, usual.get(k))}
        for start, usual in (_recipes() if "task" in saved else [({}, _defaults(name))])
    ]
    return name, min((flags for flags in choices if "task" not in flags), key=len, default=saved)


def _unlike_its_start(saved: dict[str, Any]) -> set[str]:
    """With --start-from, a flag that is left out gets that model's setting, not the recipe's."""
    with contextlib.suppress(InputError):  # it may have gone
        if saved.get("start_from"):
            start = flatten(files.load_settings(Path(saved["start_from"]).expanduser()))
            return {key for key in saved if start.get(key) != saved[key]} - set(INCIDENTAL)
    return set()


def _differs(value: Any, usual: Any) -> bool:
    return bool(value if usual is None and isinstance(value, list) else value != usual)


def _defaults(command: str) -> dict[str, Any]:
    return flatten(cli.load(command).run.flags.model_construct().model_dump(mode="json"))


@functools.cache
def _recipes() -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """The flag that names each recipe, and its settings. Asking `train` would import Lightning."""
    starts, default = [], Recipe().task
    for name, path in recipes().items():
        with contextlib.suppress(InputError):  # a file that a user added must not fail every run
            own = read_config(path)
            whole = read_config(recipes().get(own.get("task", default), path)) | own
            usual = validated(Recipe, nest(whole)).model_dump(mode="json")
            usual |= Appearance().model_dump()
            starts.append(({} if name == default else {"config": name}, flatten(usual)))
    return starts


def command_line(command: str, flags: Mapping[str, Any]) -> str:
    """`toyformer demo recall --stores outer relu2`, quoted for this system's shell."""
    # The folders go first: after a flag that takes a list, they would be read as part of it.
    words = ["toyformer", *command.split(), *map(str, flags.get("folders", ()))]
    for name, value in flags.items():
        if name == "folders":
            continue
        flag = name if "." in name else name.replace("_", "-")
        values = [
            "null" if each is None else str(each)
            for each in (value if isinstance(value, list | tuple) else [value])
        ]
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif any(each.startswith("-") for each in values):  # or it would be taken for a flag
            words += [f"--{flag}={each}" for each in values]
        else:
            words += [f"--{flag}", *values]
    return (subprocess.list2cmdline if sys.platform == "win32" else shlex.join)(words)
