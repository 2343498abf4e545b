"""From what was typed to settings that stand by themselves, and from those back to flags.

Weakest first, a setting comes from its default, the task's recipe or the model that training starts
from, the run that is resumed, `--config`, and what was typed. Names are dotted: `model.width`.
"""

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from toyformer.config import Recipe, Settings, validated
from toyformer.config.recipe import INCIDENTAL
from toyformer.config.validation import S, flatten, leaves
from toyformer.config.yaml_files import find_config, read_config, recipes
from toyformer.errors import InputError
from toyformer.evaluation.saved_models import require_model
from toyformer.runs import folder as files
from toyformer.runs import layout
from toyformer.support import console
from toyformer.support.devices import torchrun_size
from toyformer.tasks import task_class
from toyformer.training.variants import setting_named

_DISPLACES = {
    "model.key_dim": ["dim"],
    "charset": ["text"],
    **{flag: ["dim", "keys_fingerprint"] for flag in ("keys", "tensor", "transpose")},
}
"""A typed flag, and the settings of a file that would otherwise override it or contradict it."""
_SEVERAL = {"seeds": "seed", "lrs": "lr", "dims": "model.key_dim", "states": "model.key_dim"}
"""The flags of `compare` that give one setting several values."""


def resolve(command: str, flags: type[S], typed: dict[str, Any]) -> S:
    """Every flag's value. Files are read here, and none is written."""
    if typed.get("dim") and typed.get("model.key_dim"):
        raise InputError("--dim is short for --model.key_dim: give only one of them")
    saved: dict[str, Any] = {}
    if typed.get("resume") and "resume" in flags.model_fields:
        saved = _resumed(command, typed)
    if typed.get("config") is not None:
        saved |= _configured(command, flags, find_config(str(typed["config"])))
    trains = "task" in flags.model_fields
    # A saved config is complete, so it needs neither a recipe nor the model that it started from.
    if trains and "format_version" not in saved:
        saved = _launched() | inherited(saved | typed) | saved

    dropped = {"format_version", "command"}
    for name in typed:
        dropped.update([name.partition(".")[0], *_DISPLACES.get(name, [])])
    kept = {k: v for k, v in saved.items() if k not in dropped and k.partition(".")[0] not in typed}
    chosen = kept | typed
    if trains and chosen.get("dim") is not None:
        chosen["model.key_dim"] = chosen["dim"]
    return validated(flags, chosen)


def inherited(chosen: dict[str, Any]) -> dict[str, Any]:
    """What a training gets without asking: its start's settings, or else its task's recipe."""
    if chosen.get("start_from"):
        start = Path(chosen["start_from"]).expanduser()
        require_model(start)
        own = files.load_settings(start)
        return flatten({k: v for k, v in own.items() if k not in (*INCIDENTAL, "tuning")})
    task = str(chosen.get("task", "context"))
    return read_config(recipes()[task]) if task in recipes() else {}


def _launched() -> dict[str, Any]:
    return dict(zip(("trainer.devices", "trainer.num_nodes"), torchrun_size() or (), strict=False))


def _configured(command: str, flags: type[Settings], config: Path) -> dict[str, Any]:
    settings = files.load_config(config)
    for name, field in leaves(flags):
        if settings.get(name) == "":
            if field.default is not None:
                raise InputError(f"{name} has no value in {config}: give one, or delete the line")
            settings[name] = None
    is_a_comparison = settings.get("command") == "compare" and files.is_run(config.parent)
    if is_a_comparison and command == "train":
        require_model(config.parent)
    return settings


def _resumed(command: str, typed: dict[str, Any]) -> dict[str, Any]:
    if typed.get("out") is None:
        raise InputError("--resume needs --out, the folder of the run to go on with")
    if typed.get("overwrite"):
        raise InputError("--resume keeps a run and --overwrite replaces it: choose one")
    folder = Path(typed["out"]).expanduser()
    if not files.is_run(folder):
        if all(name.startswith(("out", "resume", "wandb.", "device")) for name in typed):
            raise InputError(f"there is no run to resume in {folder}")
        console.warn(f"there is no run to resume in {folder}, so one starts there")
        return {}  # a job that is always started with --resume, on its first start
    files.load_settings(folder)  # which refuses a config that is cut short
    saved = files.load_config(folder / layout.CONFIG)
    if saved.get("command") != command:
        raise InputError(f"{folder} is a run of {saved.get('command')}, not of {command}")
    return saved


def superseded(settings: dict[str, Any]) -> dict[str, list[str]]:
    """The settings that `compare` chooses for each model, and the flags by which it does."""
    flags_of = defaultdict(list)
    for text in settings.get("vary", ()):
        flags_of[setting_named(text)].append("vary")
    for flag, name in _SEVERAL.items():
        if settings.get(flag):
            flags_of[name].append(flag)
    if "seeds" in settings:
        flags_of[f"model.{task_class(settings['task']).slot}"].append("stores")
    return flags_of


def flags_to_repeat(flags: type[Settings], settings: dict[str, Any]) -> dict[str, Any]:
    """Undo `resolve`: the settings that the command would not come to by itself."""
    own = flatten(settings)
    usual = flags.model_construct().flat()
    if "task" in own:
        with contextlib.suppress(InputError):  # a resumed run no longer needs its start
            usual |= validated(Recipe, inherited(own)).flat()
        del usual["task"]  # it chooses the recipe
    # W&B's flags are the sender's own account, and the fingerprint is no flag.
    unsaid = {"keys_fingerprint", *flatten({"wandb": settings["wandb"]}), *superseded(own)}
    chosen = {k: v for k, v in own.items() if v != usual.get(k) and k not in unsaid}
    if "text" in chosen and own["text"] is None:  # `--text null` would be four letters
        del chosen["text"]
        chosen["charset"] = own["charset"]
    return chosen
