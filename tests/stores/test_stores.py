"""Every store, through every awkward case, against its plain definition."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from tests.stores import definitions
from tests.stores.cases import (
    assert_same_with_gradients,
    causal_or_not,
    every_store,
    random_inputs,
    random_keep,
    store_for,
)
from toyformer import STORES, GatedStore, InputError, Memory, Store, load_glyphs, make_store
from toyformer.stores import name_of
from toyformer.stores.kernels import blocks
from toyformer.stores.learning import options_to_learn
from toyformer.stores.runtime.introspection import sums_over_memories
from toyformer.support.plugins import require_distinct_names

SOFTMAX = [
    name for name in STORES if make_store(name).family in ("softmax", "selective", "positions")
]


@every_store
@causal_or_not
@pytest.mark.parametrize(
    "tokens", [1, 65, *(pytest.param(n, marks=pytest.mark.slow) for n in (64, 130))]
)
def test_outputs_and_gradients_equal_the_definition(name, causal, tokens, whole_or_blockwise):
    q, k, v, s = inputs = random_inputs(tokens)
    found = store_for(name).recall(q, k, v, causal=causal, strength=s)
    assert_same_with_gradients(found, definitions.recall(name, *inputs, causal), inputs)


@every_store
@causal_or_not
def test_recall_is_weights_times_values(name, causal, whole_or_blockwise):
    q, k, v, s = random_inputs(70, batch=(1,))
    store, expected = store_for(name), definitions.recall(name, q, k, v, torch.ones_like(s), causal)
    assert_close(store.recall(q, k, v, causal=causal), expected)
    assert_close(store.weights(q, k, causal=causal) @ v, expected)


@every_store
@causal_or_not
@pytest.mark.parametrize("has_decay", [False, True])
def test_gradcheck_with_learned_options(name, causal, has_decay, monkeypatch):
    monkeypatch.setattr(blocks, "CPU_BLOCK_SIZE", 8)
    store = make_store(name)
    options = list(options_to_learn(store))
    learned = [torch.tensor(0.7).double().requires_grad_() for _ in options]

    def recall(q, k, v, s, keep, *learned):
        learned_store = store.with_options(**dict(zip(options, learned, strict=True)))
        return learned_store.recall(
            q, k, v, causal=causal, strength=s, keep=keep if has_decay else None
        )

    inputs = random_inputs(5, (1,), 3, 2)
    assert torch.autograd.gradcheck(
        recall, [*inputs, random_keep(inputs[3], high=0.9), *learned], fast_mode=True
    )


@every_store
@causal_or_not
def test_memories_of_strength_zero_are_not_there(name, causal, whole_or_blockwise):
    q, k, v, s = random_inputs(90)
    written = torch.arange(90) % 3 > 0
    found = store_for(name).recall(q, k, v, causal=causal, strength=s * written)
    q2, k2, v2 = (x[..., written, :] for x in (q, k, v))
    expected = store_for(name).recall(q2, k2, v2, causal=causal, strength=s[..., written])
    assert_close(found[..., written, :], expected)
    assert not causal or not found[..., 0, :].any()
    assert all(g.isfinite().all() for g in torch.autograd.grad(found.sum(), [q, k, v, s]))


@every_store
@given(tokens=st.integers(2, 140), at=st.floats(0, 1), seed=st.integers(0, 99))
@pytest.mark.slow
def test_the_future_does_not_move_the_past(name, tokens, at, seed):
    (q, k, v, _), (_, k2, v2, _) = (
        random_inputs(tokens, (), seed=seed),
        random_inputs(tokens, (), seed=seed + 1),
    )
    past = 1 + int(at * (tokens - 2))
    changed = torch.cat([k[:past], k2[past:]]), torch.cat([v[:past], v2[past:]])
    before, after = (store_for(name).recall(q, *x, causal=True) for x in [(k, v), changed])
    assert_close(before[:past], after[:past])


@every_store
@given(
    tokens=st.integers(1, 80), scale=st.floats(-3, 3), seed=st.integers(0, 99), causal=st.booleans()
)
@pytest.mark.slow
def test_recall_is_linear_in_the_values(name, tokens, scale, seed, causal):
    q, k, v, _ = random_inputs(tokens, (2,), seed=seed)
    parts = [
        store_for(name).recall(q, k, x, causal=causal) for x in (v, v.cos(), scale * v + v.cos())
    ]
    assert_close(scale * parts[0] + parts[1], parts[2])


@every_store
def test_batches_broadcast(name):
    q, k, v, _ = random_inputs(9)
    for keys, values in [(k[0, 0], v[0, 0]), (k[:, :1], v[0])]:
        expected = store_for(name).recall(q, keys.expand_as(k), values.expand_as(v))
        assert_close(store_for(name).recall(q, keys, values), expected)


@pytest.mark.parametrize("name", SOFTMAX)
@causal_or_not
def test_softmax_returns_the_value_that_all_share(name, causal, whole_or_blockwise):
    q, k, v, _ = random_inputs(40)
    same = v[..., :1, :].expand_as(v)
    assert_close(make_store(name).recall(q, k, same, causal=causal), same)


@every_store
@causal_or_not
@pytest.mark.parametrize("case", ["zero query", "one memory", "sharp"])
def test_finite_at_the_extremes(name, causal, case, whole_or_blockwise):
    store = store_for(name)
    q, k, v, _ = (x.float() for x in random_inputs(1 if case == "one memory" else 40))
    q = 0 * q if case == "zero query" else q
    store = store.with_defaults(beta=1000) if case == "sharp" else store
    output = store.recall(q, k, v, causal=causal)
    assert all(x.isfinite().all() for x in (output, *torch.autograd.grad(output.sum(), [q, k, v])))


@every_store
def test_no_memories_recall_zeros(name):
    q, k, v, _ = random_inputs(4)
    assert_close(make_store(name).recall(q, k[..., :0, :], v[..., :0, :]), torch.zeros_like(v))
    assert make_store(name).weights(q, k[..., :0, :]).shape == (2, 3, 4, 0)


@pytest.mark.parametrize("memories", [7, 8, 9])
def test_least_squares_is_the_pseudoinverse_of_deficient_keys_every_time(memories):
    q, k, v, _ = (x.detach().float() for x in random_inputs(memories, (), dim=8))
    k[1], k[2], k[3] = k[0], k[0], 0
    expected = q.double() @ torch.linalg.lstsq(k.double(), v.double(), driver="gelsd").solution
    for _ in range(200):
        assert_close(make_store("least-squares").recall(q, k, v), expected.float())


@pytest.mark.parametrize("case", ["equal up to rounding", "of low rank"])
def test_least_squares_takes_rounding_errors_for_no_direction(case):
    q, k, v, _ = (x.detach().float() for x in random_inputs(12, (), dim=16))
    repeated = torch.cat([k[:6], normalize(3 * k[:6])])
    k = repeated if case == "equal up to rounding" else normalize(k[:, :3] @ q[:3])
    expected, memory = q @ torch.linalg.pinv(k) @ v, Memory("least-squares")
    memory.write(k, v)
    for found in (make_store("least-squares").recall(q, k, v), memory.read(q)):
        assert_close(found, expected, rtol=1e-3, atol=1e-3)


def test_half_precision_weights_survive_a_beta_beyond_its_range():
    k = random_inputs(9)[1].half()
    assert_close(
        make_store("softmax:beta=70000").weights(k, k), torch.eye(9).half().expand(2, 3, 9, 9)
    )


def test_which_stores_forget_and_which_can_be_streamed():
    stores = {name: make_store(name) for name in STORES}
    forgetting = {"delta", *definitions.DECAYING, "window", "gla", "kda", "softmax-rope"}
    assert {name for name in STORES if stores[name].forgets} == forgetting
    not_summed = forgetting | {"least-squares", "random-features", "top-k"}
    assert {name for name in STORES if not sums_over_memories(stores[name])} == not_summed
    assert not sums_over_memories(type("Mine", (GatedStore,), {"recall": lambda *_: None})())


@pytest.mark.parametrize(
    ("spec", "causal"), [("least-squares", False), ("least-squares:ridge=0.1", True)]
)
def test_least_squares_in_bfloat16_with_near_equal_keys(spec, causal):
    q, k, v, _ = random_inputs(130)
    half = [x.bfloat16() for x in (q, normalize(k[..., :1, :] + 0.01 * k, dim=-1), v)]
    found = make_store(spec).recall(*half, causal=causal)
    expected = make_store(spec).recall(*(x.float() for x in half), causal=causal)
    assert found.dtype == torch.bfloat16
    assert_close(found.float(), expected, rtol=0.01, atol=0.01)


def test_causal_least_squares_with_a_tiny_ridge_or_none():
    q, k, v, _ = random_inputs(130)
    store = make_store("least-squares:ridge=1e-6")
    found = store.recall(q.float(), k.float(), v.float(), causal=True)
    assert_close(found.double(), store.recall(q, k, v, causal=True), rtol=1e-3, atol=1e-3)
    for spec in ("least-squares", "least-squares:ridge=0"):
        with pytest.raises(InputError, match="ridge above zero"):
            make_store(spec).recall(q, k, v, causal=True)


@causal_or_not
def test_delta_refuses_to_overflow(causal):
    q, k, v, _ = (x.float() for x in random_inputs(130))
    with pytest.raises(InputError, match="unit length"):
        make_store("delta").recall(q, 10 * k, v, causal=causal)


@every_store
def test_five_glyphs_come_back_recognisable(name):
    pixels = torch.tensor(load_glyphs(text="記憶山川木")["pixels"][:]).flatten(1) / 255
    keys = random_inputs(5, (), dim=64)[1].detach().float()
    centred = pixels - pixels.mean(0)
    likeness = make_store(name).recall(keys, keys, centred) @ normalize(centred).T
    assert likeness.argmax(-1).tolist() == [0, 1, 2, 3, 4]


class LargestTensor(TorchDispatchMode):
    numbers = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        if torch.is_tensor(result):
            self.numbers = max(self.numbers, result.numel())
        return result


@every_store
@causal_or_not
@pytest.mark.parametrize("has_decay", [False, True])
@pytest.mark.slow
def test_no_queries_by_memories_matrix_is_formed(name, causal, has_decay):
    q, k, v, s = (x.float() for x in random_inputs(2048, (1,)))
    saved = {}

    def count(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes() // 4
        return tensor

    with LargestTensor() as largest, torch.autograd.graph.saved_tensors_hooks(count, lambda x: x):
        output = store_for(name).recall(q, k, v, causal=causal, keep=s if has_decay else None)
    with largest:
        output.sum().backward()
    assert 0 < largest.numbers <= blocks.CPU_BLOCK_SIZE < 2048**2
    assert sum(saved.values()) < 2048**2 / 2


@causal_or_not
@pytest.mark.parametrize(
    "gate", [lambda s: s**3, lambda s: s, lambda s: (s > 0.2).float(), torch.relu_]
)
@pytest.mark.parametrize("batch", [(1,), (2, 2)])
def test_a_users_gate_gets_the_kernel(gate, batch, causal, whole_or_blockwise):
    store = type("Mine", (GatedStore,), {"gate": lambda self, similarity: gate(similarity)})()
    q, k, v, _ = random_inputs(70, batch)
    weights = gate(q @ k.mT).double()
    expected = (weights.tril() if causal else weights) @ v
    assert_same_with_gradients(store.recall(q, k, v, causal=causal), expected, [q, k, v])


@causal_or_not
@pytest.mark.parametrize(
    "parent", ["outer", "relu2", "swiglu", "exp3", "softmax", "softmax-su", "window"]
)
def test_a_subclass_of_a_built_in_uses_its_own_gate(parent, causal, whole_or_blockwise):
    own = {"gate": lambda self, similarity: similarity**3}
    store, plain = (type("Mine", (cls,), own)() for cls in (type(make_store(parent)), GatedStore))
    q, k, v, _ = random_inputs(70)
    found, expected = (s.recall(q, k, v, causal=causal) for s in (store, plain))
    assert_same_with_gradients(found, expected, [q, k, v])
    assert_close(store.weights(q, k), plain.weights(q, k))
    assert store.capacity(8) == plain.capacity(8)
    assert store.state_size(10**4, 5, 7) == 12 * 10**4
    memory = Memory(store)
    memory.write(k, v)
    assert_close(memory.read(q), plain.recall(q, k, v))


def test_two_classes_of_one_name_are_refused():
    first, second = (type("Mine", (GatedStore,), {}) for _ in range(2))
    require_distinct_names([first(), first(), first])
    with pytest.raises(InputError, match="two different classes are called Mine"):
        require_distinct_names([first(), second()])


def test_a_users_store_has_no_family_and_no_guessed_state_size():
    assert all(make_store(name).family for name in STORES)
    assert Store().family == GatedStore().family == ""
    assert math.isnan(Store().state_size(10, 4, 4))


def test_options_reach_the_gate():
    q, k, v, _ = random_inputs(9)
    expected = (q @ k.mT - 0.25).clamp(min=0) ** 1.5 @ v
    assert_close(make_store("relu:threshold=0.25:power=1.5").recall(q, k, v), expected)
    assert_close(
        make_store("delta:rate=0.5").recall(q, k, v),
        make_store("delta").recall(q, k, v, strength=torch.full((9,), 0.5)),
    )
    for spec in (
        "random-features:seed=1",
        "random-features:features=9",
        "exp3:beta=1",
        "softmax:beta=2",
    ):
        assert not torch.allclose(
            *(make_store(s).recall(q, k, v) for s in (spec, spec.split(":")[0]))
        )
        assert name_of(make_store(spec)) == spec


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ("sofmax", "did you mean softmax"),
        ("softmax:beta=0", "beta of softmax must be"),
        ("softmax:beta=1e39", "beta of softmax must be"),
        ("mamba2:keep=1.5", "keep of mamba2 must be a number at least 0 and at most 1"),
        ("window:size=2.5", "whole number"),
        ("top-k:k=0", "k of top-k"),
        ("softmax:beta=nan", "beta of softmax must be"),
        ("softmax:beta=hot", "beta of softmax must be"),
        ("softmax:beta", "name:option=value"),
        ("outer:beta=2", "no option 'beta'"),
        ("least-squares:ridge=-1", "ridge"),
        ("no_such_module.Store", "cannot import"),
        ("json.JSONDecoder", "not a subclass"),
    ],
)
def test_a_bad_name_says_why(spec, complaint):
    with pytest.raises(InputError, match=complaint):
        make_store(spec)


def test_bad_tensors_say_why():
    q, k, v, s = random_inputs(4)
    recall = make_store("relu").recall
    for complaint, call in {
        "dimension": lambda: recall(v, k, v),
        "4 keys and 3 values": lambda: recall(q, k, v[..., :3, :]),
        "a query for each": lambda: recall(q[..., :2, :], k, v, causal=True),
        "negative": lambda: recall(q, k, v, strength=-s),
        "broadcast": lambda: recall(q[:, :2], k, v),
        "must define recall": lambda: Store().recall(q, k, v),
        "must define gate": lambda: GatedStore().recall(q, k, v),
    }.items():
        with pytest.raises(InputError, match=complaint):
            call()


@every_store
@pytest.mark.parametrize("strength", [torch.nan, torch.inf])
def test_a_strength_that_is_no_number_is_refused(name, strength):
    q, k, v, s = random_inputs(3)
    with pytest.raises(InputError, match="strength cannot be negative, infinite or NaN"):
        make_store(name).recall(q, k, v, strength=torch.full_like(s, strength))
