"""See how transformer layers remember.

These names are the public interface. Each is imported on first use, so that
`toyformer --help` does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from toyformer.errors import InputError

if TYPE_CHECKING:
    from toyformer.data.glyphs import load_glyphs
    from toyformer.data.scenarios import Scenario
    from toyformer.evaluation.saved_models import load_model
    from toyformer.model import ContextMemory, WeightMemory
    from toyformer.reporting.figures.user_axes import draw_panel
    from toyformer.stores import (
        STORES,
        ExtraKey,
        ExtraValue,
        GatedStore,
        Memory,
        PerChannel,
        RecurrentStore,
        Store,
        learned,
        make_store,
    )

__version__ = "0.2.0"
__all__ = [
    "STORES",
    "ContextMemory",
    "ExtraKey",
    "ExtraValue",
    "GatedStore",
    "InputError",
    "Memory",
    "PerChannel",
    "RecurrentStore",
    "Scenario",
    "Store",
    "WeightMemory",
    "draw_panel",
    "learned",
    "load_glyphs",
    "load_model",
    "make_store",
]

_MODULES = {
    "load_glyphs": "data.glyphs",
    "ContextMemory": "model",
    "WeightMemory": "model",
    "load_model": "evaluation.saved_models",
    "draw_panel": "reporting.figures.user_axes",
    "Scenario": "data.scenarios",
}
"""The module that defines each public name. Names that are not listed come from `stores`."""


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(importlib.import_module(f"toyformer.{_MODULES.get(name, 'stores')}"), name)
    if name in ("demos", "train"):
        return importlib.import_module(f"toyformer.{name}")
    raise AttributeError(f"module 'toyformer' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
