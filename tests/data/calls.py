"""Calls of the public interface, made once by `record.py` with release 103ae72 and again by tests.

Each function gives its results as tensors, by name. `given` is the release's `inputs.safetensors`.
"""

import torch

import toyformer

WIDTH, KEY_DIM = 8, 4
LAYERS = {
    "plain": {},
    "gated": {"heads": 2, "write_gate": True},
}
CUT = 9
"""The tokens that a saved decoding state has seen."""
SAMPLED = slice(None, None, 10)
"""Sequences are long enough for several chunks. A tenth of their outputs keeps the files small."""


def context_memory(store, kind):
    return toyformer.ContextMemory(store, WIDTH, key_dim=KEY_DIM, **LAYERS[kind])


def weight_memory(store):
    return toyformer.WeightMemory(store, WIDTH, 6, heads=2, key_dim=KEY_DIM)


def layer_outputs(layer, given):
    x, mask = given["x"], given["mask"]
    return {
        "causal": layer(x)[:, SAMPLED],
        "masked": layer(x, mask=mask)[:, SAMPLED],
        "stored first": layer(x[:, :40], memories=20, mask=mask[:, :40])[:, SAMPLED],
    }


def state_at_the_cut(layer, given):
    return layer.step(given["x"][:, :CUT], mask=given["mask"][:, :CUT])[1]


def decoded(layer, state, given):
    """Go on from the cut: by one token, and then by many."""
    x, mask = given["x"], given["mask"]
    one, state = layer.step(x[:, CUT : CUT + 1], state)
    many, _ = layer.step(x[:, CUT + 1 :], state, mask[:, CUT + 1 :])
    return {"one": one, "many": many[:, SAMPLED]}


def recalls(name, given):
    store = toyformer.make_store(name)
    queries, keys, values = given["queries"], given["keys"], given["values"]
    both = {"strength": given["strength"], "keep": given["keep"]}
    found = {
        "plain": store.recall(queries[:3], keys, values),
        "strength": store.recall(queries[:3], keys, values, strength=both["strength"]),
        "keep": store.recall(queries[:3], keys, values, keep=both["keep"]),
        "both": store.recall(queries[:3], keys, values, **both),
        "weights": store.weights(queries[:1], keys),
        "weights with both": store.weights(queries[:1], keys, **both),
    }
    if name != "least-squares":  # whose causal recall needs a ridge
        found["causal"] = store.recall(queries, keys, values, causal=True, **both)[SAMPLED]
        found["causal weights"] = store.weights(queries, keys, causal=True, **both)[70]
    return found


def memory_reads(name, given):
    memory = toyformer.Memory(name)
    queries, keys, values = given["queries"][:3], given["keys"], given["values"]
    memory.write(keys[:10], values[:10])
    early = memory.read(queries)
    memory.write(keys[10], values[10])
    memory.write(keys[11:], values[11:], strength=given["strength"][11:], keep=given["keep"][11:])
    return {"early": early, "late": memory.read(queries), "one": memory.read(queries[0])}


def predictions(name):
    store = toyformer.make_store(name)
    numbers = {
        "state_size": [store.state_size(count, 16, 8) for count in (1, 100, 10_000)],
        "isr": [store.predicted_isr(count, 16) for count in (1, 8, 100, 10_000)],
        "isr, noisy": [store.predicted_isr(100, 16, similarity=0.8)],
        "isr, with a mean": [store.predicted_isr(100, 16, mean_share=0.3)],
        "isr by age": [store.predicted_isr(100, 16, age=age) for age in (0, 5, 90)],
        "capacity": [store.capacity(16), store.capacity(16, similarity=0.8)],
    }
    return {"all": torch.tensor([n for row in numbers.values() for n in row], dtype=torch.float64)}


def model_outputs(folder):
    model = toyformer.load_model(folder)
    found = {"drawn": model.draw("記憶", memories=8, seed=1)}
    if folder != "own-module":  # which is no store, and so has no weights to look at
        found["weights"] = torch.tensor(model.inspect("記", memories=8, seed=1)["weight"].to_list())
    return found
