"""The settings that a W&B run shows: those that were used, where a flag left the choice open."""

from collections.abc import Sequence
from typing import Any

from toyformer.config.validation import flatten, nest
from toyformer.runs.results import Results
from toyformer.runs.summary import ModelSummary


def model_config(settings: dict[str, Any], summary: ModelSummary) -> dict[str, Any]:
    """Those of one model."""
    used = {"store": summary["store"], "dim": summary["dim"], "memories": summary["memories"]}
    if not (settings["charset"] or settings["text"] or settings["font"]):
        used["charset"] = "han"
    return settings | used


def comparison_config(
    settings: dict[str, Any], models: Sequence[Results[ModelSummary]]
) -> dict[str, Any]:
    """The command's own flags, and the settings in which all its models agree."""
    configs = [flatten(model_config(model.settings, model.summary)) for model in models]
    shared = {}
    for name, flag in flatten(settings).items():
        first, *others = (config.get(name, flag) for config in configs)
        if all(other == first for other in others):
            shared[name] = first
    return nest(shared)
