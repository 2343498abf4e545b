"""Merging flags, config files and defaults into settings, and turning settings back into flags.

From lowest to highest priority, a setting comes from its default, the task's recipe or the model
that training starts from, the run that is resumed, `--config`, and the flags that were typed. Names
are dotted, as in `model.width`.
"""

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from toyformer.config import Recipe, Settings, validate_settings
from toyformer.config.recipe import RESULT_NEUTRAL_SETTINGS
from toyformer.config.validation import S, flatten, leaf_fields
from toyformer.config.yaml_files import find_config, read_config, recipes
from toyformer.errors import InputError
from toyformer.evaluation.saved_models import require_model
from toyformer.runs import folder as run_folder
from toyformer.runs import layout
from toyformer.support import console
from toyformer.support.devices import torchrun_size
from toyformer.tasks import task_class
from toyformer.training.variants import setting_name

_DISPLACED_SETTINGS = {
    "model.key_dim": ["dim"],
    "charset": ["text"],
    **{flag: ["dim", "keys_fingerprint"] for flag in ("keys", "tensor", "transpose")},
}
"""Typing one of these flags drops the listed settings of a file, which would conflict with it."""
_MULTI_VALUE_FLAGS = {
    "seeds": "seed",
    "lrs": "lr",
    "dims": "model.key_dim",
    "states": "model.key_dim",
}
"""Each of these flags of `compare` gives several values to the setting that it maps to."""


def resolve_settings(command: str, flags: type[S], explicit: dict[str, Any]) -> S:
    """Return the validated value of every flag. This reads files but writes none."""
    if explicit.get("dim") and explicit.get("model.key_dim"):
        raise InputError("--dim is short for --model.key_dim: give only one of them")
    saved: dict[str, Any] = {}
    if explicit.get("resume") and "resume" in flags.model_fields:
        saved = _read_resumed_settings(command, explicit)
    if explicit.get("config") is not None:
        saved |= _read_config_settings(command, flags, find_config(str(explicit["config"])))
    is_training = "task" in flags.model_fields
    # A saved config is complete, so it needs neither a recipe nor the model that it started from.
    if is_training and "format_version" not in saved:
        saved = _torchrun_settings() | inherited_settings(saved | explicit) | saved

    dropped = {"format_version", "command"}
    for name in explicit:
        dropped.update([name.partition(".")[0], *_DISPLACED_SETTINGS.get(name, [])])
    kept = {
        k: v for k, v in saved.items() if k not in dropped and k.partition(".")[0] not in explicit
    }
    settings = kept | explicit
    if is_training and settings.get("dim") is not None:
        settings["model.key_dim"] = settings["dim"]
    return validate_settings(flags, settings)


def inherited_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """Return a training's defaults: the settings of `start_from`, or else its task's recipe."""
    if settings.get("start_from"):
        start = Path(settings["start_from"]).expanduser()
        require_model(start)
        start_settings = run_folder.load_settings(start)
        return flatten(
            {
                k: v
                for k, v in start_settings.items()
                if k not in (*RESULT_NEUTRAL_SETTINGS, "tuning")
            }
        )
    task = str(settings.get("task", "context"))
    return read_config(recipes()[task]) if task in recipes() else {}


def _torchrun_settings() -> dict[str, Any]:
    return dict(zip(("trainer.devices", "trainer.num_nodes"), torchrun_size() or (), strict=False))


def _read_config_settings(command: str, flags: type[Settings], config: Path) -> dict[str, Any]:
    """Read the settings of `--config`, and refuse a blank value where one is needed."""
    settings = run_folder.load_config(config)
    for name, field in leaf_fields(flags):
        if settings.get(name) == "":
            if field.default is not None:
                raise InputError(f"{name} has no value in {config}: give one, or delete the line")
            settings[name] = None
    is_comparison = settings.get("command") == "compare" and run_folder.is_run(config.parent)
    if is_comparison and command == "train":
        require_model(config.parent)
    return settings


def _read_resumed_settings(command: str, explicit: dict[str, Any]) -> dict[str, Any]:
    """Read the settings of the run that `--resume` continues."""
    if explicit.get("out") is None:
        raise InputError("--resume needs --out, the folder of the run to resume")
    if explicit.get("overwrite"):
        raise InputError("--resume keeps a run and --overwrite replaces it: choose one")
    folder = Path(explicit["out"]).expanduser()
    if not run_folder.is_run(folder):
        if all(name.startswith(("out", "resume", "wandb.", "device")) for name in explicit):
            raise InputError(f"there is no run to resume in {folder}")
        console.warn(f"there is no run to resume in {folder}, so a new run is starting there")
        return {}  # This is the first start of a job that always passes --resume.
    run_folder.load_settings(folder)  # This refuses a truncated config.
    saved = run_folder.load_config(folder / layout.CONFIG)
    if saved.get("command") != command:
        raise InputError(f"{folder} is a run of {saved.get('command')}, not of {command}")
    return saved


def per_model_settings(settings: dict[str, Any]) -> dict[str, list[str]]:
    """Return each setting that `compare` sets per model, with the flags that set it."""
    flags_by_setting = defaultdict(list)
    for text in settings.get("vary", ()):
        flags_by_setting[setting_name(text)].append("vary")
    for flag, name in _MULTI_VALUE_FLAGS.items():
        if settings.get(flag):
            flags_by_setting[name].append(flag)
    if "seeds" in settings:
        flags_by_setting[f"model.{task_class(settings['task']).slot}"].append("stores")
    return flags_by_setting


def flags_to_repeat(flags: type[Settings], settings: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that reproduce these settings: those that differ from the defaults."""
    flat = flatten(settings)
    defaults = flags.model_construct().flat()
    if "task" in flat:
        with contextlib.suppress(InputError):  # A resumed run's `start_from` may be gone.
            defaults |= validate_settings(Recipe, inherited_settings(flat)).flat()
        del defaults["task"]  # The task selects the recipe, so it is always given.
    # The W&B flags describe one user's account, and the fingerprint is not a flag.
    omitted = {
        "keys_fingerprint",
        *flatten({"wandb": settings["wandb"]}),
        *per_model_settings(flat),
    }
    needed = {k: v for k, v in flat.items() if v != defaults.get(k) and k not in omitted}
    if "text" in needed and flat["text"] is None:  # `--text null` would mean those four letters.
        del needed["text"]
        needed["charset"] = flat["charset"]
    return needed
