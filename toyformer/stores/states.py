"""What a store keeps between writes: a tuple of tensors, which is never changed in place."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from toyformer.errors import InputError
from toyformer.stores.shapes import Column, Keys, PerMemory, Values, described

State = tuple[Tensor, ...]
StateShapes = list[tuple[int | tuple[int, ...] | None, int]]
"""The rows and columns of each tensor, after the batch. The rows are a number, a choice of numbers,
or None: either none, or one for each memory that is kept."""
Inputs = dict[str, PerMemory]
"""Those of `strength`, `keep` and a store's own per-token inputs that are in use."""


def empty_state(shapes: StateShapes, batch: Sequence[int], like: Tensor) -> State:
    """The state before any write."""
    return tuple(like.new_zeros(*batch, _choices(rows, 0)[0], width) for rows, width in shapes)


def require_state(state: object, shapes: StateShapes, batch: Sequence[int]) -> None:
    """Refuse a state that this store, with this batch, cannot have made."""
    if not isinstance(state, tuple | list) or not all(isinstance(x, Tensor) for x in state):
        given = described(state)
    else:
        found = [tuple(x.shape) for x in state]
        kept = found[0][-2] if found and len(found[0]) > 1 else 0
        if len(found) == len(shapes) and all(
            shape in [(*batch, count, width) for count in _choices(rows, kept)]
            for shape, (rows, width) in zip(found, shapes, strict=True)
        ):
            return
        given = str(found)
    named = [
        (*batch, " or ".join(map(str, _choices(r, 0))) if r else "tokens", w) for r, w in shapes
    ]
    wanted = str(named).replace("'", "")
    raise InputError(f"state must be a tuple of tensors of shapes {wanted}, not {given}")


def _choices(rows: int | tuple[int, ...] | None, kept: int) -> tuple[int, ...]:
    return (0, kept) if rows is None else rows if isinstance(rows, tuple) else (rows,)


def columns(inputs: Inputs, names: Iterable[str]) -> list[Column | None]:
    """These inputs with a row for each memory, as keys and values have."""
    return [inputs[name][..., None] if name in inputs else None for name in names]


def appended(state: State, keys: Keys, values: Values, *inputs: Column | None) -> State:
    """A state of keys, values and inputs, with more rows. An input has none until it is used."""
    earlier, added = state[0].shape[-2], keys.shape[-2]
    longer = []
    for old, new in zip(state, (keys, values, *inputs), strict=True):
        if new is not None:
            old = pad(old, (0, 0, 0, earlier), value=1) if old.shape[-2] < earlier else old
            old = torch.cat([old, new.expand(*old.shape[:-2], -1, -1)], -2)
        elif old.shape[-2]:
            old = pad(old, (0, 0, 0, added), value=1)
        longer.append(old)
    return tuple(longer)
