"""`Memory`: writes in any pieces give one recall, from a state of the stated size."""

import io
import pickle

import pytest
import torch
from torch.testing import assert_close

from tests.stores.cases import every_store, random_inputs, random_keep
from toyformer import InputError, Memory, make_store


def numbers_in(memory):
    """Count the numbers in all the tensors that pickling the memory would save."""
    tensors = {}

    class TensorCollector(pickle.Pickler):
        def persistent_id(self, obj):
            if torch.is_tensor(obj):
                tensors[id(obj)] = obj
                return id(obj)
            return None

    TensorCollector(io.BytesIO()).dump(memory)
    return sum(x.numel() for x in tensors.values())


@every_store
@pytest.mark.parametrize("split", [1, 2, 69])
def test_memories_written_in_two_parts(name, split):
    q, k, v, _ = random_inputs(70)
    memory = Memory(name)
    memory.write(k[..., :split, :], v[..., :split, :])
    assert_close(memory.read(q), make_store(name).recall(q, k[..., :split, :], v[..., :split, :]))
    memory.write(k[..., split:, :], v[..., split:, :])
    assert_close(memory.read(q), make_store(name).recall(q, k, v))
    assert len(memory) == 70


@every_store
def test_strength_and_keep_in_some_writes_only(name):
    q, k, v, s = random_inputs(60, (2,))
    store, memory = make_store(name), Memory(name)
    strength, keep = (s * (s > 0.4)).detach(), random_keep(s).detach()
    strength[:, :20] = strength[:, 40:] = 1
    keep[:, :10] = keep[:, 50:] = 0.8 if "keep" in store.token_inputs else 1
    for start in range(0, 60, 5):
        part = slice(start, start + 5)
        given = {"strength": strength[:, part]} if 20 <= start < 40 else {}
        given |= {"keep": keep[:, part]} if 10 <= start < 50 else {}
        memory.write(k[:, part], v[:, part], **given)
    assert_close(memory.read(q), store.recall(q, k, v, strength=strength, keep=keep))


@every_store
def test_a_memory_keeps_what_its_state_size_says(name):
    _, k, v, _ = random_inputs(40, batch=())
    memory = Memory(name)
    assert not memory.read(k).any()
    for key, value in zip(k, v, strict=True):
        memory.write(key, value)
        # Until its first read, a memory also holds the first value, for its dtype and device.
        first_value = len(value) if len(memory) == 1 else 0
        assert numbers_in(memory) <= memory.store.state_size(len(memory), 5, 7) + first_value
        memory.read(key)
        assert numbers_in(memory) == memory.store.state_size(len(memory), 5, 7)
    with pytest.raises(InputError, match="is now"):
        memory.write(v, k)


def test_which_states_stop_growing():
    sizes = {"outer": 35, "delta": 35, "least-squares": 60, "random-features": 140, "window": 60}
    sizes |= {"exp2": 6 * 7, "exp3": 21 * 7, "exp4": 56 * 7, "mesanet": 60, "relu2": 12_000}
    assert {name: make_store(name).state_size(1000, 5, 7) for name in sizes} == sizes


@every_store
def test_queries_broadcast_and_one_number_serves_a_whole_write(name):
    q, k, v, _ = random_inputs(9)
    for keys, values in [(k[0, 0], v[0, 0]), (k[0], v[0])]:
        memory = Memory(name)
        memory.write(keys[..., :0, :], values[..., :0, :])
        assert_close(memory.read(q), torch.zeros_like(v))
        memory.write(keys, values, keep=0.5)
        expected = make_store(name).recall(q, keys, values, keep=torch.full((9,), 0.5))
        assert_close(memory.read(q), expected)
