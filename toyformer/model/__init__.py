"""A transformer whose layers are memory stores."""

from toyformer.model.layers import ContextMemory, WeightMemory
from toyformer.model.transformer import CausalModel, ContextModel, Transformer, WeightsModel

__all__ = [
    "CausalModel",
    "ContextMemory",
    "ContextModel",
    "Transformer",
    "WeightMemory",
    "WeightsModel",
]
