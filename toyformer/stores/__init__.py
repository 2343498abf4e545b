"""Every layer type as a key-value memory store. The files in this folder hold the rules.

A list store (gated.py) keeps every key and value, and its rule gives their weights. A recurrent
store (recurrent.py) keeps a state of fixed size, and its rule writes and reads one memory.

`runtime/` runs a rule on batches. A built-in rule usually runs through its kernel in `kernels/`,
which gives the same numbers faster. `theory/` predicts how well a rule recalls.
"""

from toyformer.stores import kernels, runtime, theory
from toyformer.stores.base import Store
from toyformer.stores.gated import GatedStore
from toyformer.stores.learning import learned
from toyformer.stores.options import ExtraKey, ExtraValue, PerChannel
from toyformer.stores.recurrent import RecurrentStore
from toyformer.stores.registry import STORES, make_store, name_of
from toyformer.stores.runtime.memory import Memory

__all__ = [
    "STORES",
    "ExtraKey",
    "ExtraValue",
    "GatedStore",
    "Memory",
    "PerChannel",
    "RecurrentStore",
    "Store",
    "kernels",
    "learned",
    "make_store",
    "name_of",
    "runtime",
    "theory",
]
