"""Converting what version 1 of the format stored into version 2, in memory, as it is opened.

Three releases wrote version 1, each with more in it than the last. No other module knows that there
was such a version. Nothing here writes to a folder. The tables and formulas below describe what
those releases did, so they must not follow changes to the rest of the code.
"""

import contextlib
import dataclasses
import json
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from toyformer.config.validation import flatten
from toyformer.runs import layout
from toyformer.runs.facts import describe_run
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary, is_model_summary
from toyformer.support import console
from toyformer.support.files import safe_file_name

TRAINING_DEFAULTS: dict[str, Any] = {
    "charset": None,
    "text": None,
    "font": None,
    "face": 0,
    "size": None,
    "encoding": None,
    "task": "context",
    "steps": 2000,
    "lr": 1e-3,
    "optimizer": "adam",
    "weight_decay": 0.0,
    "seed": 0,
    "memories": None,
    "default_memories": None,
    "default_stores": None,
    "scenario": "all",
    "similarity": 1.0,
    "batch": 256,
    "train_memories": 128,
    "curriculum": 0.0,
    "flip": 0.3,
    "crowding": 0.0,
    "start_from": None,
    "warmup": 0.05,
    "decay": 0.5,
    "clip": 1.0,
    "random_bitmaps": False,
    "tuning": False,
    "char": None,
    "validate_every": 500,
    "checkpoint_every": 250,
    "device": "auto",
    "model.context_store": "softmax",
    "model.weight_store": "relu2",
    "model.width": 256,
    "model.depth": 1,
    "model.heads": 1,
    "model.key_dim": 16,
    "model.weight_memories": 256,
    "model.convolution": 2,
    "model.write_gate": None,
    "model.orthogonal": False,
    "model.head_start": True,
    "trainer.devices": 1,
    "trainer.num_nodes": 1,
    "trainer.precision": "32-true",
    "trainer.accumulate_grad_batches": 1,
}
"""Version 1 used these values for the settings that a training's config leaves out."""

_UNUSED_DEMO_DEFAULTS = (
    ("similarity", "1.0"),
    ("stores", "['outer', 'relu', 'relu2', 'softmax']"),
    ("stores", "['outer', 'least-squares', 'relu', 'relu2', 'swiglu', 'relu3', 'softmax']"),
)
"""The first release saved a demo's defaults even with `--run`, where they did not apply."""

_RANKING_FILES = (
    *(
        f"{figure}.{kind}"
        for figure in ("grid", "curves", "learning", "state", "long-context")
        for kind in ("png", "svg", "pdf")
    ),
    "animation.gif",
    "ranking.tex",
    "ranking.md",
)


EARLIER_ISR_NOTE = (
    "toyformer 0.1.0 measured this ISR and capacity by other definitions, so do not compare them "
    "with today's. Repeat the demo, or test the models again with toyformer evaluate."
)
MIXED_ISR_NOTE = (
    "Some of these models were tested by toyformer 0.1.0, whose ISR and capacity had other "
    "definitions. Those are left out, and the ranking goes by score. toyformer evaluate tests them "
    "all again."
)


def _is_version_1(saved: dict[str, Any]) -> bool:
    return str(saved.get("format_version")) == "1"


def _read_json(path: Path) -> dict[str, Any]:
    """Return the file's content, or an empty dict. The run's loader reports a damaged file."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _read_yaml(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError, yaml.YAMLError):
        return flatten(dict(yaml.safe_load(path.read_bytes())))
    return {}


def upgrade_config(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Upgrade the dotted settings of a config in `folder`. Its values may be typed, or text."""
    if not _is_version_1(config):
        return config
    config = config | {"format_version": 2}
    if config.get("command") in ("glyphs", "report"):
        config.pop("device", None)
    if config.get("wandb.mode") in ("off", False):
        config["wandb.mode"] = "disabled"
    if config.get("run") and str(config.get("dim")) == "64":
        config = {k: v for k, v in config.items() if (k, str(v)) not in _UNUSED_DEMO_DEFAULTS}
    if config.get("run") and config.get("command") == "recall":
        config.pop("trials", None)  # It was saved, though trained models do not use it.
    if "task" in config or config.get("command") in ("train", "compare"):
        config = TRAINING_DEFAULTS | config
        config.setdefault("model.residual_scale", _infer_residual_scale(config, folder))
    return config


def _infer_residual_scale(config: dict[str, Any], folder: Path) -> bool | None:
    """Infer `model.residual_scale` for a config that lacks it.

    Version 1 scaled the blocks of every model with orthogonal initialisation, and otherwise only
    those of hybrids.
    """
    if str(config["model.orthogonal"]).lower() == "true":
        return True
    # If a comparison varies the initialisation, its models must match its config where they can.
    if any(item.startswith("model.orthogonal") for item in config.get("vary") or ()):
        return True
    varied = _read_json(folder / layout.SUMMARY).get("line", {}).get("varied", {})
    return True if "model.orthogonal" in varied and str(config["model.depth"]) == "1" else None


def upgrade_summary(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Upgrade the content of a folder's summary.json."""
    if not _is_version_1(summary):
        return summary
    summary = summary | {"format_version": 2, "isr_version": 1}
    if "films" in summary:
        summary["animations"] = summary.pop("films")
    if "text" in summary:
        summary.setdefault("words", [])
    if "ranking" in summary:
        summary["ranked_by"] = "score"
        for rank, row in enumerate(summary["ranking"], 1):
            row |= {"rank": rank, "score_error": row["spread"], "capacity_error": None}
            row.setdefault("capacity", None)
    if "wandb_id" in summary:
        summary.setdefault("logged_as", summary["wandb_id"])
    if "layers" in summary:  # Only the file that defines a layer was fingerprinted.
        summary["layers"] = {
            spec: {layer["file"]: layer["digest"]} for spec, layer in summary["layers"].items()
        }
    config = _read_yaml(folder / layout.CONFIG)
    if summary["status"] == "finished":
        model_headings = ["store", "memories", "identified", "exact"]
        summary.setdefault("headings", model_headings if summary["kind"] == "models" else [])
        if "store" in summary and "steps" in config:
            summary.setdefault("steps", config["steps"])
    else:
        summary["callbacks"] = _callback_names_in(folder / layout.CHECKPOINT)
    if "origin" not in summary:
        name = str(config.get("command"))
        is_demo = name not in ("train", "compare", "evaluate", "glyphs", "report")
        command = console.command_line(f"demo {name}" if is_demo else name, {"config": folder})
        summary["origin"] = {"commands": [command], "facts": {}}
    return summary


def _callback_names_in(checkpoint: Path) -> list[str]:
    """Return the callbacks that left a state in the checkpoint. Version 1 kept no other record."""
    with contextlib.suppress(Exception):  # Resuming reports an unreadable checkpoint.
        states = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)["callbacks"]
        return [key.partition("{")[0] for key in states if key != "Supervisor"]
    return []


def upgrade_results(results: Results) -> Results:
    """Fill in what can be derived only from a finished run's table and pictures."""
    if not results.origin["facts"]:
        results.origin["facts"] = describe_run(results, [flatten(results.settings)])
    if results.summary.get("isr_version") != 1:
        return results
    table = results.table
    if table.filter(["isr", "capacity"]).notna().any(axis=None):
        results.add_notes(EARLIER_ISR_NOTE)
    if "isr" in table and "isr_error" not in table:
        table["isr_error"] = math.nan
    if is_model_summary(results.summary):
        table["recalls"] = [_count_recalls(results.settings, m) for m in table["memories"]]
    if results.kind == "edit" and "exact_before" not in table:
        table[["exact_before", "edited_pixels"]] = math.nan
    if "target_share" in table and "others" not in table:  # No row summed the lighter memories.
        table["others"] = 0
    for name, curve in results.pictures.items():
        if name.startswith("age/") and len(curve) == 2:  # The ISR by age had no prediction.
            results.pictures[name] = np.vstack([curve, np.full(curve.shape[1], math.nan)])
    return results


def _count_recalls(settings: dict[str, Any], memories: int) -> int:
    """Return about how many recalls a model's evaluation made among this many memories."""
    if settings["task"] == "weights":
        return memories
    return max(1024, 4 * min(memories, 1024)) if settings["scenario"] == "all" else 256


def drop_incomparable_isr(runs: Sequence[Results[ModelSummary]]) -> list[Results[ModelSummary]]:
    """Return the runs of a ranking, without the earlier definition's ISR if any has today's."""
    if all(run.summary.get("isr_version") == 1 for run in runs if not run.table.empty):
        return list(runs)
    comparable = []
    for run in runs:
        if run.summary.get("isr_version") == 1 and not run.table.empty:
            table = run.table.drop(columns="isr_predicted", errors="ignore").assign(isr=math.nan)
            notes = [note for note in run.notes if note != EARLIER_ISR_NOTE]
            summary = run.summary | {"notes": [*notes, MIXED_ISR_NOTE]}
            summary["capacity_predicted"] = math.nan
            run = dataclasses.replace(run, table=table, summary=summary)
        comparable.append(run)
    return comparable


def upgrade_weights(weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Upgrade a model's state dict, in which a block's residual scale was called `volume`."""
    old_name = re.compile(r"^((?:transformer\.)?blocks\.\d+)\.volume\.")
    return {old_name.sub(r"\1.residual_scale.", key): value for key, value in weights.items()}


def upgrade_checkpoint(checkpoint: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a Lightning checkpoint of a training with these settings."""
    if "format_version" in checkpoint:
        return checkpoint
    checkpoint["state_dict"] = upgrade_weights(checkpoint["state_dict"])
    checkpoint.setdefault("curves", ([], []))
    checkpoint["callbacks"]["Supervisor"].setdefault("stopped_early", False)
    if not checkpoint.get("lr_schedulers"):  # The learning rate was set without a scheduler.
        step, steps = checkpoint["global_step"], settings["steps"]
        warmup = (step + 1) / max(settings["warmup"] * steps, 1)
        decay = (steps - step) / max(settings["decay"] * steps, 1)
        groups = checkpoint["optimizer_states"][0]["param_groups"]
        for group, lr_factor in zip(groups, (1, 10), strict=True):
            group["lr"] = lr_factor * settings["lr"] * min(warmup, 1, decay)
        checkpoint["lr_schedulers"] = [{"last_epoch": step, "lr_lambdas": []}]
    return checkpoint


def derive_seen_glyphs(
    folder: Path, start: Path, seen_fingerprints: Callable[[Path], set[str]]
) -> set[str]:
    """Return what seen.txt would hold for a model that started from `start` and wrote none."""
    if (start / layout.SUMMARY).exists():
        return seen_fingerprints(start)
    console.warn(f"{folder} started from {start}, which is gone: it may have seen other glyphs too")
    return set()


def infer_manifest(folder: Path) -> list[str]:
    """Return the names that a version 1 run's manifest would list, or none for other folders."""
    config, summary = _read_yaml(folder / layout.CONFIG), _read_json(folder / layout.SUMMARY)
    if not (_is_version_1(config) and "command" in config and "wandb.mode" in config):
        if not (_is_version_1(summary) and "toyformer" in summary.get("versions", ())):
            return []
        config = {"command": "train" if "store" in summary else None}
    command = config["command"]
    written = [
        layout.CONFIG,
        layout.SUMMARY,
        layout.TABLE,
        layout.PICTURES,
        *summary.get("files", []),
    ]
    written += [f"{layout.LAYERS}/{layer['file']}" for layer in summary.get("layers", {}).values()]
    if not summary.get("member"):
        written.append(layout.REPORT)
    if command in ("train", "glyphs"):
        written.append(layout.GLYPHS)
    if command == "train":
        written += [layout.MODEL, layout.CHECKPOINT]
    if config.get("start_from"):
        written.append(layout.SEEN)
    if command in ("train", "compare", "report"):
        written.append(layout.HISTORY)
    if command in ("train", "compare") and "files" not in summary:
        # Resuming a finished run dropped the list of its figures from its summary.
        written += _RANKING_FILES if (folder / layout.TABLE).exists() else ()
    written = [name for name in written if (folder / name).exists()]
    written += [f"{name}/" for name in summary.get("members", [])]
    for subfolder in (*folder.glob("*/"), *folder.glob("tuning/*/")):
        if command in ("compare", "report") and _has_generated_name(subfolder):
            written.append(f"{subfolder.relative_to(folder).as_posix()}/")
    return written


def _has_generated_name(folder: Path) -> bool:
    """Return whether toyformer gave a member's folder its name. A user's copy has another."""
    summary, config = _read_json(folder / layout.SUMMARY), _read_yaml(folder / layout.CONFIG)
    if "store" not in summary:
        return bool(summary.get("member") and re.fullmatch(r"section-\d+", folder.name))
    variant = summary.get("line", {"store": summary["store"], "varied": {}})
    varied = [f"{name.rpartition('.')[2]}-{value}" for name, value in variant["varied"].items()]
    stem = "-".join(map(safe_file_name, [variant["store"], *varied]))
    suffixes = (
        f"-state{variant.get('state')}",
        f"-d{summary['dim']}",
        f"-m{summary['memories'][0]}",
        f"-seed{config.get('seed')}",
        f"-lr{config.get('lr', 0):g}",
    )
    pattern = re.escape(stem) + "".join(f"({re.escape(suffix)})?" for suffix in suffixes)
    return bool(summary.get("member") and re.fullmatch(pattern, folder.name))
