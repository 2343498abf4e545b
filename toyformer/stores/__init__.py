"""Every layer type as a key-value memory store. Each store here is its rule, and the rule runs.

A list store (gated.py) keeps every key and value, and its rule gives their weights. A recurrent
store (recurrent.py) keeps a state of fixed size, and its rule writes and reads one memory.
`kernels/` gives the same numbers sooner, and `theory/` predicts them.
"""

from toyformer.stores import kernels, runtime, theory
from toyformer.stores.base import Store
from toyformer.stores.gated import GatedStore
from toyformer.stores.options import PerChannel
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.registry import STORES, make_store, name_of

__all__ = [
    "STORES",
    "GatedStore",
    "Memory",
    "PerChannel",
    "RecurrentStore",
    "Store",
    "kernels",
    "make_store",
    "name_of",
    "runtime",
    "theory",
]
