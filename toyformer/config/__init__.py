"""Settings, checked in one way whether they come as flags, as keywords or from a YAML file."""

from toyformer.config.appearance import Appearance
from toyformer.config.groups import GlyphSource, Wandb
from toyformer.config.recipe import ModelConfig, Recipe
from toyformer.config.validation import Settings, validated

__all__ = [
    "Appearance",
    "GlyphSource",
    "ModelConfig",
    "Recipe",
    "Settings",
    "Wandb",
    "validated",
]
