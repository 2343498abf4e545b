"""The two places where a transformer keeps memories: its context and its weights."""

import copy
from typing import NamedTuple, SupportsFloat

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import silu, threshold

from toyformer.errors import InputError
from toyformer.model import arguments
from toyformer.model.arguments import Mask, Tokens
from toyformer.model.learned import LearnedStore, TokenGate
from toyformer.model.norm import rms_norm
from toyformer.stores import ExtraKey, ExtraValue, PerChannel, Store, make_store
from toyformer.stores.runtime.batching import batched_recall
from toyformer.stores.runtime.decoding import DecodingState
from toyformer.stores.runtime.dispatch import backend_for, runs_arbitrary_rule
from toyformer.stores.runtime.recall_weights import recall_weights
from toyformer.stores.runtime.tensors import (
    Keys,
    Queries,
    Recalled,
    State,
    TokenInputs,
    Values,
    at_least_float32,
    to_like,
)

UNTIED_SWIGLU = "swiglu-untied"


class ProjectedMemories(NamedTuple):
    """What the tokens write, for each head and token."""

    keys: Keys
    values: Values
    inputs: TokenInputs


class ContextMemory(nn.Module):
    """A layer in which each token writes a key and a value, and reads with a query.

    With `softmax`, this is attention. With `write_gate`, the layer also learns a write strength
    for each token. With a store that decays, it learns each token's decay (`keep`). With
    `copy_queries=False`, no projection starts as a copy of another.

    >>> ContextMemory("relu2", width=32, heads=2)(torch.randn(1, 5, 32)).shape
    torch.Size([1, 5, 32])
    """

    def __init__(
        self,
        store: Store | str,
        width: int,
        *,
        heads: int = 1,
        key_dim: int = 16,
        write_gate: bool = False,
        copy_queries: bool = True,
    ) -> None:
        super().__init__()
        arguments.check_sizes(width, heads, key_dim=key_dim)
        store = make_store(store)
        self.heads = heads
        self.store = LearnedStore(store, key_dim, width // heads, in_context=True)
        self.query = nn.Linear(width, heads * key_dim, bias=False)
        self.key = nn.Linear(width, heads * key_dim, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.strength = nn.Linear(width, heads) if write_gate else None
        self.gates, self.extra_keys, self.extra_values = (nn.ModuleDict() for _ in range(3))
        for name, kind in store.token_inputs.items():
            if isinstance(kind, ExtraKey):
                self.extra_keys[name] = _projection_like(self.key, copy_queries)
            elif isinstance(kind, ExtraValue):
                self.extra_values[name] = _projection_like(self.value, copy_queries)
            elif not isinstance(kind, SupportsFloat):
                raise InputError(
                    f"{type(store).__name__}.token_inputs[{name!r}] must be a number, "
                    f"PerChannel(number), ExtraKey() or ExtraValue(), not {kind!r}"
                )
            elif getattr(store, name, None) is None:  # An option of that name would fix it.
                channels = key_dim if isinstance(kind, PerChannel) else 1
                self.gates[name] = TokenGate(width, heads * channels, kind)
        backend_for(store).require_inputs([*self.gates, *self.extra_keys, *self.extra_values])
        self.copy_queries = copy_queries
        if copy_queries:
            # Each query starts out matching its key. Otherwise linear stores can stay at chance.
            self.key.load_state_dict(self.query.state_dict())
        self.init_extra_projections()

    def init_extra_projections(self) -> None:
        """With `copy_queries`, make the extra keys and values start as the token's own."""
        if self.copy_queries:
            for extras, source in [(self.extra_keys, self.key), (self.extra_values, self.value)]:
                for projection in extras.values():
                    projection.load_state_dict(source.state_dict())

    # The layer has four steps: project, recall, normalise and output.

    def attend(self, readers: Tokens, writers: Tokens, causal: bool, mask: Mask | None) -> Recalled:
        """Store a memory for each of `writers`, and return what `readers` recall in each head."""
        queries = self.to_queries(readers)
        keys, values, inputs = self.to_memories(writers, mask)
        backend = backend_for(self.store())
        return batched_recall(backend, queries, keys, values, causal, inputs)

    def to_queries(self, x: Tokens) -> Queries:
        """Return a unit query for each head and token."""
        return _normalise(_split_heads(self.query(x), self.heads))

    def to_memories(self, x: Tokens, mask: Mask | None = None) -> ProjectedMemories:
        """Return a unit key, a value, and other inputs such as decay, per head and token."""
        keys = _normalise(_split_heads(self.key(x), self.heads))
        values = at_least_float32(_split_heads(self.value(x), self.heads))
        inputs = {}
        for name, gate in [("strength", self.strength), *self.gates.items()]:
            if gate is not None:
                inputs[name] = _split_heads(at_least_float32(gate(x)).sigmoid(), self.heads)
        if mask is not None:
            inputs = _mask_inputs(inputs, mask, keys)
        for name, projection in self.extra_keys.items():
            inputs[name] = _normalise(_split_heads(projection(x), self.heads))
        for name, projection in self.extra_values.items():
            inputs[name] = at_least_float32(_split_heads(projection(x), self.heads))
        return ProjectedMemories(keys, values, inputs)

    def to_output(self, recalled: Recalled, like: Tokens) -> Tokens:
        """Apply RMS norm and the output projection. Stores' recalls differ hugely in scale."""
        output: Tokens = self.output(to_like(_merge_heads(rms_norm(recalled)), like))
        return output

    # These are the ways to call the layer.

    def forward(
        self, x: Tokens, memories: int | None = None, *, mask: Mask | None = None, first: int = 0
    ) -> Tokens:
        """Attend causally, unless `memories` says how many tokens write for every token to read.

        Tokens that are False in `mask` neither write nor age the others, and their outputs are 0.
        Only the outputs of the tokens from `first` on are returned.
        """
        x, mask = arguments.validate_tokens(x, mask, self.value.in_features)
        if mask is not None and self._runs_arbitrary_rule():
            x = _fill_padding(x, mask)
        if memories is not None:
            writing = slice(arguments.validate_memory_count(memories, x))
            writers_mask = None if mask is None else mask[..., writing]
            recalled = self.attend(x[..., first:, :], x[..., writing, :], False, writers_mask)
        elif mask is None:
            recalled = self.attend(x, x, True, None)[..., first:, :]
        else:
            order = _order_with_padding_last(mask)
            x = x.take_along_dim(order, -2)
            recalled = self.attend(x, x, True, None)
            recalled = recalled.take_along_dim(order.argsort(-2)[..., None, first:, :], -2)
        output = self.to_output(recalled, x)
        return output if mask is None else output.where(mask[..., first:, None], 0)

    def step(
        self, x: Tokens, state: State | None = None, mask: Mask | None = None
    ) -> tuple[Tokens, State]:
        """Continue causally from a state, or from none, and return the outputs and a new state.

        >>> layer, x = ContextMemory("mamba2", width=32), torch.randn(1, 5, 32)
        >>> _, state = layer.step(x[:, :4])
        >>> torch.allclose(layer.step(x[:, 4:], state)[0], layer(x)[:, 4:], atol=1e-4)
        True
        """
        x, mask = arguments.validate_tokens(x, mask, self.value.in_features)
        if mask is not None and x.numel() and self._runs_arbitrary_rule():
            return self._step_with_padding_last(x, state, mask)
        keys, values, inputs = self.to_memories(x, mask)
        decoder = DecodingState(self.store(), keys.shape[:-2], keys, values, state)
        recalled = decoder.scan(self.to_queries(x), keys, values, inputs) if x.numel() else values
        output = self.to_output(recalled, x)
        return output if mask is None else output.where(mask[..., None], 0), decoder.state()

    def _step_with_padding_last(
        self, x: Tokens, state: State | None, mask: Mask
    ) -> tuple[Tokens, State]:
        """Find the outputs as `forward` does, and use the mask only for the new state.

        Padding then never reads an empty state, where a rule that divides by its state would give
        0 / 0. Although that output is discarded, it would put NaN in the gradients.
        """
        order = _order_with_padding_last(mask)
        x = _fill_padding(x, mask).take_along_dim(order, -2)
        keys, values, inputs = self.to_memories(x)
        decoder = DecodingState(self.store(), keys.shape[:-2], keys, values, state)
        decoder.backend.require_inputs(["strength"])
        output = self.to_output(decoder.preview(self.to_queries(x), keys, values, inputs), x)
        decoder.write(*self.to_memories(x, mask.take_along_dim(order[..., 0], -1)))
        output = output.take_along_dim(order.argsort(-2), -2)
        return output.where(mask[..., None], 0), decoder.state()

    def _runs_arbitrary_rule(self) -> bool:
        return runs_arbitrary_rule(backend_for(self.store.base))

    def weights(
        self, x: Tokens, memories: int | None = None, *, first: int = 0
    ) -> Float[Tensor, "batch heads readers writers"]:
        """Return each token's weight in each recall of `forward`."""
        store, queries = self.store(), self.to_queries(x)
        keys, _, inputs = self.to_memories(x[..., :memories, :])
        if memories is None:
            return recall_weights(store, queries, keys, True, inputs)[..., first:, :]
        return recall_weights(store, queries[..., first:, :], keys, False, inputs)

    def state_size(self, tokens: int) -> float:
        """Return how many numbers the layer keeps for one sequence of this length."""
        return self.heads * self.store.base.state_size(tokens, *self.store.sizes)


class WeightMemory(nn.Module):
    """A store whose keys and values are parameters. With `relu`, it is an MLP without biases.

    `swiglu-untied` is the usual SwiGLU, whose gate has keys of its own. With `key_dim`, a
    projection makes the queries; with `heads`, each slice of the width has its own memories.
    """

    def __init__(
        self,
        store: Store | str,
        width: int,
        memories: int,
        *,
        heads: int = 1,
        key_dim: int | None = None,
    ) -> None:
        super().__init__()
        dim = width // max(heads, 1) if key_dim is None else key_dim
        arguments.check_sizes(width, heads, memories=memories, key_dim=dim)
        self.heads = heads
        self.query = nn.Identity() if key_dim is None else nn.Linear(width, heads * dim, bias=False)
        self.keys = nn.Parameter(torch.randn(heads * memories, dim) / dim**0.5)
        self.values = nn.Parameter(torch.randn(heads * memories, width // heads) / memories**0.5)
        self.gate_keys, self.store = None, None
        if store == UNTIED_SWIGLU:
            self.gate_keys = nn.Parameter(torch.randn_like(self.keys) / dim**0.5)
        else:
            base_store = make_store(store).with_defaults(length=memories)
            self.store = LearnedStore(base_store, dim, width // heads, in_context=False)

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        queries, values = self._project_queries(x), self._split_rows_by_head(self.values)
        if self.store is None:
            recalled = self._untied_weights(queries) @ values
        else:
            backend = backend_for(self.store())
            recalled = batched_recall(backend, queries, self._head_keys(), values, False, {})
        return _merge_heads(recalled).reshape(x.shape)

    def weights(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... heads memories"]:
        """Return each token's weight on each row of `values`, which are an MLP's activations."""
        if self.store is None:
            weights = self._untied_weights(self._project_queries(x))
        else:
            weights = recall_weights(
                self.store(), self._project_queries(x), self._head_keys(), False, {}
            )
        return weights.transpose(0, 1).reshape(*x.shape[:-1], self.heads, weights.shape[-1])

    def _untied_weights(self, queries: Tensor) -> Tensor:
        assert self.gate_keys is not None
        return silu(queries @ self._split_rows_by_head(self.gate_keys).mT) * (
            queries @ self._head_keys().mT
        )

    def _project_queries(self, x: Tensor) -> Float[Tensor, "heads tokens dim"]:
        return _split_heads(self.query(x).reshape(-1, self.heads * self.keys.shape[-1]), self.heads)

    def _head_keys(self) -> Float[Tensor, "heads memories dim"]:
        keys = self._split_rows_by_head(self.keys)
        return (
            _normalise(keys) if self.store is not None and self.store.base.needs_unit_keys else keys
        )

    def _split_rows_by_head(self, rows: Tensor) -> Float[Tensor, "heads memories dim"]:
        return rows.view(self.heads, -1, rows.shape[-1])


def _projection_like(source: nn.Linear, is_copy: bool) -> nn.Linear:
    """Return a new projection. A copy draws no random numbers, so later layers start alike."""
    if is_copy:
        return copy.deepcopy(source)
    return nn.Linear(source.in_features, source.out_features, bias=False)


def _order_with_padding_last(mask: Mask) -> Tensor:
    """Return the order of the tokens in which none of them sees padding, whatever the rule."""
    return (~mask).int().argsort(dim=-1, stable=True)[..., None]


def _fill_padding(x: Tokens, mask: Mask) -> Tokens:
    """Replace padding by an ordinary token, since a rule may divide by what a zero key gives."""
    return x.where(mask[..., None], 1)


def _mask_inputs(inputs: TokenInputs, mask: Mask, keys: Keys) -> TokenInputs:
    """Give padding a write strength of 0 and no decay."""
    is_token = mask[..., None, :, None]
    masked = {name: x.where(is_token, 1) for name, x in inputs.items()}
    return masked | {"strength": is_token * inputs.get("strength", torch.ones_like(keys[..., :1]))}


def _normalise(vectors: Tensor) -> Tensor:
    """Scale vectors to length 1, in at least float32.

    `normalize` would give a zero vector, such as padding, a huge gradient. Here its length counts
    as infinite, so that it stays zero and so do its derivatives.
    """
    vectors = at_least_float32(vectors)
    squared_length = (vectors * vectors).sum(-1, keepdim=True)
    return vectors * threshold(squared_length, 1e-24, torch.inf).rsqrt()


def _split_heads(
    x: Float[Tensor, "... tokens width"], heads: int
) -> Float[Tensor, "... heads tokens d"]:
    *batch, tokens, width = x.shape
    if tokens == 1:  # Decoding takes this path, where the time of every call counts.
        return x.view(*batch, heads, 1, width // heads)
    return x.view(*batch, tokens, heads, width // heads).transpose(-2, -3)


def _merge_heads(x: Float[Tensor, "... heads tokens d"]) -> Float[Tensor, "... tokens width"]:
    return x.transpose(-2, -3).flatten(-2)
