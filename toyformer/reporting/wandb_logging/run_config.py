"""The config that a W&B run shows. Where a flag left a choice open, it has the value used."""

from collections.abc import Sequence
from typing import Any

from toyformer.config.validation import flatten, unflatten
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary


def model_config(settings: dict[str, Any], summary: ModelSummary) -> dict[str, Any]:
    """Return one model's settings, with the values that its training really used."""
    used = {"store": summary["store"], "dim": summary["dim"], "memories": summary["memories"]}
    if not (settings["charset"] or settings["text"] or settings["font"]):
        used["charset"] = "han"
    return settings | used


def comparison_config(
    settings: dict[str, Any], models: Sequence[Results[ModelSummary]]
) -> dict[str, Any]:
    """Return the command's own flags, and the settings on which all its models agree."""
    configs = [flatten(model_config(model.settings, model.summary)) for model in models]
    shared = {}
    for name, flag in flatten(settings).items():
        first, *others = (config.get(name, flag) for config in configs)
        if all(other == first for other in others):
            shared[name] = first
    return unflatten(shared)
