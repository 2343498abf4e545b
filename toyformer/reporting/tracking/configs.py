"""The settings that a W&B run shows: those that were used, where a flag left the choice open."""

from collections.abc import Sequence

from toyformer.results import Results
from toyformer.settings.validation import flatten, nest
from toyformer.summary import Summary
from toyformer.support.containers import Keywords


def model_config(settings: Keywords, summary: Summary) -> Keywords:
    """Those of one model."""
    used = {"store": summary["store"], "dim": summary["dim"], "memories": summary["memories"]}
    if not (settings["charset"] or settings["text"] or settings["font"]):
        used["charset"] = "han"
    return settings | used


def comparison_config(settings: Keywords, models: Sequence[Results]) -> Keywords:
    """The command's own flags, and the settings in which all its models agree."""
    configs = [flatten(model_config(model.settings, model.summary)) for model in models]
    shared = {}
    for name, flag in flatten(settings).items():
        first, *others = (config.get(name, flag) for config in configs)
        if all(other == first for other in others):
            shared[name] = first
    return nest(shared)
