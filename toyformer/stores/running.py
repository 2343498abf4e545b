"""From a caller's tensors to a form's: one batch dimension, and at least float32."""

import contextlib
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from toyformer.errors import InputError
from toyformer.stores import checks, kernels
from toyformer.stores.base import Store, author_of, has_own_recall
from toyformer.stores.forms import ByOwnRecall, Form
from toyformer.stores.loop import ByLoop
from toyformer.stores.memories import Memories
from toyformer.stores.tensors import (
    Inputs,
    Keys,
    Queries,
    Recalled,
    State,
    Values,
    Weights,
    is_traced,
    moved,
    widened,
)
from toyformer.support.randomness import generator

TRIED = 16
"""The memories with which a rule is tried."""


def rule_form(store: Store) -> Form:
    """The form that runs the store's `gate`, `weigh` or `write`."""
    return kernels.form_for(store, kernels.ENABLED)


def form_of(store: Store) -> Form:
    """The form that gives what `store.recall` gives."""
    return ByOwnRecall(store) if has_own_recall(store) else rule_form(store)


def by_rule(
    store: Store,
    queries: Queries,
    keys: Keys,
    values: Values | None,
    causal: bool,
    given: dict[str, Any],
) -> Tensor:
    """`Store.recall` or, with no values, `Store.weights`: `answer`, with every argument checked."""
    checks.batch_shape(queries, keys, keys if values is None else values, causal)
    inputs = checks.checked_inputs(store, keys, given)
    has_no_rule = values is None and author_of(store) is Store
    form = form_of(store) if has_no_rule else rule_form(store)
    form.require_inputs(inputs)
    return answer(form, queries, keys, values, causal, inputs, checked=not is_traced())


@torch.no_grad()
def is_weighted_sum(store: Store, dim: int, value_dim: int, like: Tensor) -> bool:
    """Whether a recall is Σ w·v, with weights that do not depend on the values. Found by trying:

    if it is, then to multiply every value by a matrix is to multiply the recall by that matrix.
    """
    form, random = form_of(store), generator("trial")
    if type(form) not in (ByLoop, ByOwnRecall):
        return True
    sizes = (TRIED, dim), (TRIED, value_dim), (value_dim, value_dim)
    keys, values, matrix = (torch.randn(size, generator=random).to(like) for size in sizes)
    keys, matrix = normalize(keys, dim=-1), normalize(matrix, dim=0)
    inputs = {
        name: torch.full_like(keys if checks.is_per_channel(store, name) else keys[:, :1], 0.9)
        for name in store.token_inputs
    }
    expected = answer(form, keys, keys, values, False, inputs) @ matrix
    found = answer(form, keys, keys, values @ matrix, False, inputs)
    return not (found - expected).norm() > 1e-3 * expected.norm()


def has_formula_for_weights(store: Store) -> bool:
    """Whether `store.weights` is true to its recall, and cheaper than recalling an identity."""
    own = type(store).weights is not Store.weights
    return own or type(form_of(store)).weights is not Form.weights


def weights(store: Store, queries: Queries, keys: Keys, causal: bool, inputs: Inputs) -> Weights:
    """The weights in what `store.recall` gives. A user's `weights` is trusted to say."""
    if type(store).weights is Store.weights:
        return answer(form_of(store), queries, keys, None, causal, inputs)
    keywords: dict[str, Any] = checks.as_passed(store, inputs)
    if causal:
        keywords["causal"] = True
    return store.weights(queries, keys, **keywords)


def answer(
    form: Form,
    queries: Queries,
    keys: Keys,
    values: Values | None,
    causal: bool,
    inputs: Inputs,
    checked: bool = False,
) -> Tensor:
    """The recall or, with no values, the weights."""
    compute = form.weights if values is None else form.recall
    width = keys.shape[-2] if values is None else values.shape[-1]
    values = keys if values is None else values
    written = keys, values, *inputs.values()
    batch = checks.shared_batch(queries, *written)
    shape = (*batch, queries.shape[-2], width)
    if keys.shape[-2] == 0 or 0 in shape:
        # Zeros, but ones that a gradient can pass through.
        return sum((x[..., :0].sum() for x in (queries, *written)), values.new_zeros(shape))
    if not causal and all(x.ndim == 2 for x in written):
        # The whole batch reads the same memories, as in an MLP: do not copy them.
        queries, batch = queries.flatten(0, -2), torch.Size()
    layout = Layout(form, batch, values, checked)
    with layout.in_full_precision():
        result = compute(layout.rows(queries), layout.memories(keys, values, inputs, causal))
    if result.numel() != math.prod(shape):  # a user's own `recall` has been checked already
        raise InputError(f"{form.name}.read must return one value, of length {width}")
    return result.reshape(shape).to(values.dtype)


class Layout:
    """Lays out tensors of the batch `batch` as a form wants them, in the precision of `like`."""

    def __init__(self, form: Form, batch: torch.Size, like: Tensor, checked: bool) -> None:
        self.form = form
        self.batch = batch
        self.inner = form.inner_batch(batch)
        self.like = widened(like)
        self.device = like.device.type
        self.checked = checked

    def rows(self, tensor: Tensor) -> Tensor:
        *batch, rows, columns = tensor.shape
        if tuple(batch) != self.batch:
            tensor = tensor.expand(*self.batch, rows, columns)
        return moved(tensor.reshape(*self.inner, rows, columns), self.like)

    def memories(self, keys: Keys, values: Values, inputs: Inputs, causal: bool) -> Memories:
        keys = self.rows(keys)
        inputs = self.form.with_usual_inputs(keys, {n: self.rows(x) for n, x in inputs.items()})
        causal_queries = keys.shape[-2] if causal else 0
        return Memories(keys, self.rows(values), inputs, causal_queries, self.checked)

    def in_full_precision(self) -> contextlib.AbstractContextManager[Any]:
        if self.device == "meta" or not torch.is_autocast_enabled(self.device):
            return contextlib.nullcontext()
        return torch.autocast(self.device, enabled=False)


class Remembering(Layout):
    """A state in a form's own layout."""

    def __init__(
        self,
        store: Store,
        batch: torch.Size,
        keys: Keys,
        values: Values,
        state: Any = None,
        checked: bool = False,
    ) -> None:
        """Go on from `state`, or else from nothing. Only the others' widths and type are used."""
        super().__init__(form_of(store), batch, values, checked)
        start = self.form.start(keys.shape[-1], values.shape[-1])
        if state is None:
            state = [moved(part, self.like).expand(*batch, *part.shape) for part in start]
        else:
            checks.require_state(state, start, batch)
        self.parts = _rebatched(map(widened, state), batch, self.inner)
        self.like = self.parts[0]

    def state(self) -> State:
        """The state, with the caller's batch dimensions."""
        return _rebatched(self.parts, self.inner, self.batch)

    def write(self, keys: Keys, values: Values, inputs: Inputs) -> None:
        with self.in_full_precision():
            self.parts = self.form.write(self.parts, self.memories(keys, values, inputs, False))
        self.like = self.parts[0]

    def read(self, queries: Queries) -> Recalled:
        """The queries' batch must be the state's, or broadcast to it."""
        with self.in_full_precision():
            recalled = self.form.read(self.parts, self.rows(queries))
        return moved(recalled, queries).reshape(*self.batch, *recalled.shape[-2:])

    def scan(self, queries: Queries, keys: Keys, values: Values, inputs: Inputs) -> Recalled:
        """Write each memory, and answer its query just after."""
        if keys.shape[-2] == 1:
            self.write(keys, values, inputs)
            return self.read(queries)
        memories = self.memories(keys, values, inputs, True)
        with self.in_full_precision():
            recalled = self.form.scan(self.parts, self.rows(queries), memories)
        self.write(keys, values, inputs)
        return moved(recalled, values).reshape(values.shape)


def _rebatched(state: Iterable[Tensor], old: tuple[int, ...], new: tuple[int, ...]) -> State:
    return tuple(part.reshape(*new, *part.shape[len(old) :]) for part in state)
