"""Settings, checked in one way whether they come as flags, as keywords or from a YAML file."""

from toyformer.settings.appearance import Appearance
from toyformer.settings.groups import GlyphSource, Wandb
from toyformer.settings.recipe import ModelConfig, Recipe
from toyformer.settings.validation import Settings, validated

__all__ = [
    "Appearance",
    "GlyphSource",
    "ModelConfig",
    "Recipe",
    "Settings",
    "Wandb",
    "validated",
]
