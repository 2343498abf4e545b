"""The two places where a transformer keeps memories: its context and its weights."""

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import normalize, rms_norm, silu

from toyformer.errors import InputError
from toyformer.model.learned import LearnedStore, TokenGate
from toyformer.stores import Store, make_store

Tokens = Float[Tensor, "batch tokens width"]
UNTIED_SWIGLU = "swiglu-untied"


class ContextMemory(nn.Module):
    """Each token writes a key and a value, and reads with a query. With `softmax`: attention.

    With `write_gate`, each token also learns how hard to write.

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
        # A query then matches its own key from the start. Else linear stores can stay at chance.
        self.key.load_state_dict(self.query.state_dict())

    def forward(self, x: Tokens, memories: int | None = None, *, first: int = 0) -> Tokens:
        """Causal, unless `memories` is given: then the first so many write, and all read them.

        Only the outputs of the tokens from `first` on are returned.
        """
        if memories is not None and not 0 <= memories <= x.shape[-2]:
            raise InputError(f"memories must be from 0 to the {x.shape[-2]} tokens, not {memories}")
        if memories is None:
            return self._read(x, x, causal=True)[..., first:, :]
        return self._read(x[..., first:, :], x[..., :memories, :], causal=False)

    def _read(self, readers: Tokens, writers: Tokens, causal: bool) -> Tokens:
        queries, keys = self._queries_and_keys(readers, writers)
        values = _split(self.value(writers), self.heads)
        # Only what is needed is passed, since a user's `recall` may not take the rest.
        options: dict[str, bool | Tensor] = {"causal": True} if causal else {}
        if self.strength is not None:
            options["strength"] = self.strength(writers).sigmoid().mT
        options |= {name: gate(writers).sigmoid().mT for name, gate in self.gates.items()}
        recalled = self.store().recall(queries, keys, values, **options)
        # Stores differ hugely in the size of what they return; only its direction is kept.
        output: Tokens = self.output(_join(rms_norm(recalled, recalled.shape[-1:], eps=1e-6)))
        return output

    def weights(self, readers: Tokens, writers: Tokens) -> Float[Tensor, "batch heads read write"]:
        """How much each writer counts in each reader's recall."""
        weights: Tensor = self.store().weights(*self._queries_and_keys(readers, writers))
        return weights

    def _queries_and_keys(self, readers: Tokens, writers: Tokens) -> tuple[Tensor, Tensor]:
        queries, keys = (
            _split(self.query(readers), self.heads),
            _split(self.key(writers), self.heads),
        )
        return normalize(queries, dim=-1), normalize(keys, dim=-1)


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
        queries = _split(self.query(x).reshape(-1, self.heads * self.keys.shape[-1]), self.heads)
        keys, values = self._by_head(self.keys), self._by_head(self.values)
        if self.store is None:
            assert self.gate_keys is not None
            gate = silu(queries @ self._by_head(self.gate_keys).mT)
            recalled = (gate * (queries @ keys.mT)) @ values
        else:
            store = self.store()
            keys = normalize(keys, dim=-1) if store.needs_unit_keys else keys
            recalled = store.recall(queries, keys, values)
        return _join(recalled).reshape(x.shape)

    def _by_head(self, rows: Tensor) -> Float[Tensor, "heads memories dim"]:
        return rows.view(self.heads, -1, rows.shape[-1])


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
