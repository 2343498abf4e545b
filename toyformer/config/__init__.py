"""Settings, which are validated alike whether they come from flags, keywords or a YAML file."""

from toyformer.config.appearance import Appearance
from toyformer.config.groups import GlyphSource, Wandb
from toyformer.config.recipe import ModelConfig, Recipe
from toyformer.config.validation import Settings, validate_settings

__all__ = [
    "Appearance",
    "GlyphSource",
    "ModelConfig",
    "Recipe",
    "Settings",
    "Wandb",
    "validate_settings",
]
