"""The two places where a transformer keeps memories: its context and its weights."""

import operator

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import normalize, rms_norm, silu

from toyformer.errors import InputError
from toyformer.model.learned import LearnedStore, TokenGate
from toyformer.stores import Store, make_store
from toyformer.stores.shapes import described, widened
from toyformer.stores.states import Inputs, State, empty_state, require_state

Tokens = Float[Tensor, "batch tokens width"]
Mask = Bool[Tensor, "batch tokens"]
UNTIED_SWIGLU = "swiglu-untied"


class ContextMemory(nn.Module):
    """Each token writes a key and a value, and reads with a query. With `softmax`: attention.

    With `write_gate`, each token also learns how hard to write. With a store that fades, each
    token learns how much of the earlier memories to keep.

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
    ) -> None:
        super().__init__()
        _check_sizes(width, heads, key_dim=key_dim)
        self.heads = heads
        self.store = LearnedStore(make_store(store), key_dim, unit_keys=True)
        self.query = nn.Linear(width, heads * key_dim, bias=False)
        self.key = nn.Linear(width, heads * key_dim, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.strength = nn.Linear(width, heads) if write_gate else None
        self.gates = nn.ModuleDict(
            {
                name: TokenGate(width, heads, start)
                for name, start in self.store.base.token_inputs.items()
                if getattr(self.store.base, name, None) is None
            }
        )
        self.store.base.require_keywords(self.gates)
        # A query then matches its own key from the start. Else linear stores can stay at chance.
        self.key.load_state_dict(self.query.state_dict())

    def forward(
        self, x: Tokens, memories: int | None = None, *, mask: Mask | None = None, first: int = 0
    ) -> Tokens:
        """Causal, unless `memories` is given: then the first so many write, and all read them.

        Tokens that are False in `mask` neither write nor age the others, and their outputs are 0.
        Only the outputs of the tokens from `first` on are returned.
        """
        x, mask = self._checked(x, mask)
        if memories is None and mask is not None:
            # With the padding moved to the end, no token sees it, whatever the store's rule.
            order = (~mask).int().argsort(dim=-1, stable=True)[..., None]
            output = self._recall(x.take_along_dim(order, -2), None, None, 0)
            output = output.take_along_dim(order.argsort(-2), -2)[..., first:, :]
        else:
            output = self._recall(x, memories, mask, first)
        return _masked(output, None if mask is None else mask[..., first:])

    def step(
        self, x: Tokens, state: State | None = None, mask: Mask | None = None
    ) -> tuple[Tokens, State]:
        """Go on causally from a state, or from nothing: these tokens' outputs, and a new state.

        >>> layer, x = ContextMemory("mamba2", width=32), torch.randn(1, 5, 32)
        >>> _, state = layer.step(x[:, :4])
        >>> torch.allclose(layer.step(x[:, 4:], state)[0], layer(x)[:, 4:], atol=1e-4)
        True
        """
        x, mask = self._checked(x, mask)
        store, (queries, keys, inputs) = self.store(), self._projected(x, x, mask)
        values = widened(_split(self.value(x), self.heads))
        shapes, batch = store.state_shapes(keys.shape[-1], values.shape[-1]), keys.shape[:-2]
        if state is not None:
            require_state(state, shapes, batch)
        before = empty_state(shapes, batch, values) if state is None else tuple(state)
        if not x.numel():
            return self._output(values, x), before
        after = store.state_after(before, keys, values, inputs)
        if state is None:
            recalled = store.recall_in_layer(queries, keys, values, True, inputs)
        elif x.shape[-2] == 1:
            recalled = store.recall_from(after, queries)
        else:
            recalled = store.recall_after(before, queries, keys, values, inputs)
        return _masked(self._output(recalled, x), mask), after

    def weights(
        self, x: Tokens, memories: int | None = None, *, first: int = 0
    ) -> Float[Tensor, "batch heads readers writers"]:
        """How much each token counts in each recall of `forward`."""
        store, causal = self.store(), memories is None
        queries, keys, inputs = self._projected(*_readers_and_writers(x, memories, first), None)
        weights: Tensor = store.call(store.weights, queries, keys, causal=causal, **inputs)
        return weights[..., first:, :] if causal else weights

    def _recall(self, x: Tokens, memories: int | None, mask: Mask | None, first: int) -> Tokens:
        causal, (readers, writers) = memories is None, _readers_and_writers(x, memories, first)
        mask = None if mask is None else mask[..., :memories]
        queries, keys, inputs = self._projected(readers, writers, mask)
        values = widened(_split(self.value(writers), self.heads))
        output = self._output(
            self.store().recall_in_layer(queries, keys, values, causal, inputs), x
        )
        return output[..., first:, :] if causal else output

    def _projected(
        self, readers: Tokens, writers: Tokens, mask: Mask | None
    ) -> tuple[Tensor, Tensor, Inputs]:
        """Unit queries and keys, and each writer's numbers from 0 to 1: (..., heads, tokens)."""
        queries = _split(self.query(readers), self.heads)
        keys = _split(self.key(writers), self.heads)
        gates = {"strength": self.strength, **self.gates}
        inputs = {n: widened(g(writers)).sigmoid().mT for n, g in gates.items() if g is not None}
        if mask is not None:
            real = mask[..., None, :]
            inputs["strength"] = real * inputs.get(
                "strength", widened(keys.new_ones(keys.shape[:-1]))
            )
            if "keep" in inputs:
                inputs["keep"] = inputs["keep"].where(real, 1)
        return _unit(queries), _unit(keys), inputs

    def _output(self, recalled: Tensor, x: Tokens) -> Tokens:
        # Stores differ hugely in the size of what they return; only its direction is kept.
        direction = rms_norm(widened(recalled), recalled.shape[-1:], eps=1e-6)
        output: Tokens = self.output(_join(direction).to(x.dtype))
        return output

    def _checked(self, x: Tokens, mask: Mask | None) -> tuple[Tokens, Mask | None]:
        """The tokens with their padding, which may hold anything, set to zero."""
        width = self.value.in_features
        if x.ndim < 2 or x.shape[-1] != width:
            raise InputError(f"x must have shape (batch, tokens, {width}), not {described(x)}")
        if mask is None:
            return x, None
        if not isinstance(mask, Tensor) or mask.shape != x.shape[:-1]:
            raise InputError(
                f"mask must have shape {tuple(x.shape[:-1])}, one for each token of x, "
                f"not {described(mask)}"
            )
        if mask.is_floating_point():
            raise InputError("mask must hold True for a token and False for padding, not floats")
        return _masked(x, mask.bool()), mask.bool()


class WeightMemory(nn.Module):
    """A store whose keys and values are parameters. With `relu`: an MLP without biases.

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
        _check_sizes(width, heads, memories=memories, key_dim=dim)
        self.heads = heads
        self.query = nn.Identity() if key_dim is None else nn.Linear(width, heads * dim, bias=False)
        self.keys = nn.Parameter(torch.randn(heads * memories, dim) / dim**0.5)
        self.values = nn.Parameter(torch.randn(heads * memories, width // heads) / memories**0.5)
        self.gate_keys, self.store = None, None
        if store == UNTIED_SWIGLU:
            self.gate_keys = nn.Parameter(torch.randn_like(self.keys) / dim**0.5)
        else:
            chosen = make_store(store).with_defaults(length=memories)
            self.store = LearnedStore(chosen, dim, unit_keys=False)

    def forward(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... width"]:
        queries, values = self._queries(x), self._by_head(self.values)
        if self.store is None:
            recalled = self._untied_weights(queries) @ values
        else:
            recalled = self.store().recall_in_layer(queries, self._keys(), values, False, {})
        return _join(recalled).reshape(x.shape)

    def weights(self, x: Float[Tensor, "... width"]) -> Float[Tensor, "... heads memories"]:
        """How much of each row of `values` is added for each token: an MLP's hidden units."""
        if self.store is None:
            weights = self._untied_weights(self._queries(x))
        else:
            weights = self.store().weights(self._queries(x), self._keys())
        return weights.transpose(0, 1).reshape(*x.shape[:-1], self.heads, weights.shape[-1])

    def _untied_weights(self, queries: Tensor) -> Tensor:
        assert self.gate_keys is not None
        return silu(queries @ self._by_head(self.gate_keys).mT) * (queries @ self._keys().mT)

    def _queries(self, x: Tensor) -> Float[Tensor, "heads tokens dim"]:
        return _split(self.query(x).reshape(-1, self.heads * self.keys.shape[-1]), self.heads)

    def _keys(self) -> Float[Tensor, "heads memories dim"]:
        keys = self._by_head(self.keys)
        return _unit(keys) if self.store is not None and self.store.base.needs_unit_keys else keys

    def _by_head(self, rows: Tensor) -> Float[Tensor, "heads memories dim"]:
        return rows.view(self.heads, -1, rows.shape[-1])


def _readers_and_writers(x: Tokens, memories: int | None, first: int) -> tuple[Tokens, Tokens]:
    if memories is None:
        return x, x
    try:
        memories = (
            memories if isinstance(memories, int | torch.SymInt) else operator.index(memories)
        )
    except TypeError:
        raise InputError(
            "memories must be one whole number for the whole batch: "
            "for sequences of different lengths, pass mask too"
        ) from None
    if not 0 <= memories <= x.shape[-2]:
        raise InputError(f"memories must be from 0 to the {x.shape[-2]} tokens, not {memories}")
    return x[..., first:, :], x[..., :memories, :]


def _masked(x: Tokens, mask: Mask | None) -> Tokens:
    return x if mask is None else x.where(mask[..., None], 0)


def _unit(vectors: Tensor) -> Tensor:
    """Of length 1, in at least float32. A zero vector stays zero, and passes no gradient back."""
    vectors = widened(vectors)
    nonzero = vectors.detach().abs().amax(-1, keepdim=True).sign()
    return normalize(vectors + (1 - nonzero), dim=-1) * nonzero


def _split(x: Float[Tensor, "... tokens width"], heads: int) -> Float[Tensor, "... heads tokens d"]:
    return x.view(*x.shape[:-1], heads, x.shape[-1] // heads).transpose(-2, -3)


def _join(x: Float[Tensor, "... heads tokens d"]) -> Float[Tensor, "... tokens width"]:
    return x.transpose(-2, -3).flatten(-2)


def _check_sizes(width: int, heads: int, **others: int) -> None:
    for name, size in {"width": width, "heads": heads, **others}.items():
        if not size > 0:
            raise InputError(f"{name} must be above 0, not {size}")
    if width % heads:
        raise InputError(f"heads ({heads}) must divide width ({width})")
