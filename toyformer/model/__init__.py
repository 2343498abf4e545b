"""A transformer whose layers are memory stores."""

from toyformer.model.layers import ContextMemory, WeightMemory
from toyformer.model.transformer import Transformer

__all__ = ["ContextMemory", "Transformer", "WeightMemory"]
