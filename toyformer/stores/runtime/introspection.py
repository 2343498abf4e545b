"""Finding out which parts of a store a subclass has defined for itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from toyformer.stores.base import Store


RULE_NAMES = {"gate", "weigh", "start", "write", "read", "learns_start"}


def defining_class(store: Store) -> type:
    """Return the most derived class that defines part of the rule, or `object` if none does.

    A kernel or a formula counts only if this very class names it, so a subclass with a rule of
    its own gets none that were made for its parent's.
    """
    for cls in type(store).__mro__:
        if not RULE_NAMES.isdisjoint(cls.__dict__):
            return cls
    return object


def has_custom_recall(store: Store) -> bool:
    """Return whether a subclass overrides `recall`. Layers and measurements then use that alone."""
    return type(store).recall is not type(store).builtin_recall


def has_custom_weigh(store: Store) -> bool:
    """Return whether the rule is a `weigh` with no kernel of its own. `gate` cannot stand in."""
    rule = vars(defining_class(store))
    return "weigh" in rule and rule.keys().isdisjoint({"builtin_kernel", "builtin_gate_kernel"})


def has_custom_weights(store: Store) -> bool:
    """Return whether a subclass overrides `weights`."""
    return type(store).weights is not type(store).builtin_weights


def sums_over_memories(store: Store) -> bool:
    """Return whether a recall is Σ gate(s)·v up to a normaliser, so that it can be streamed."""
    is_more_than_a_gate = store.forgets or has_custom_recall(store) or has_custom_weigh(store)
    return "gate" in vars(defining_class(store)) and not is_more_than_a_gate


def may_depend_on_order(store: Store) -> bool:
    """Return whether a memory's age may matter. A custom `recall` has to say that it does not."""
    return store.forgets or (has_custom_recall(store) and "forgets" not in vars(type(store)))
