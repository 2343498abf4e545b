"""The mathematics: every layer type as a key-value memory store, a file to a family."""

from toyformer.stores.base import Store
from toyformer.stores.gated import GatedStore
from toyformer.stores.memory import Memory
from toyformer.stores.registry import STORES, make_store, name_of

__all__ = [
    "STORES",
    "GatedStore",
    "Memory",
    "Store",
    "make_store",
    "name_of",
]
