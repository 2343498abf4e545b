"""A GPU's troubles, as far as a machine without one can show them."""

import runpy
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import TINY, as_flags
from toyformer import ContextMemory
from toyformer.demos import weights
from toyformer.errors import RunError
from toyformer.support import devices


@pytest.fixture
def first_gpu_is_full(monkeypatch):
    """Simulate two GPUs of which the first is full, and return the list of those tried."""
    tried, ones = [], torch.ones

    def allocate(*size, device=None, **options):
        if not str(device).startswith("cuda"):
            return ones(*size, device=device, **options)
        tried.append(torch.device(device).index or 0)
        if tried[-1] == 0:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return ones(*size)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", allocate)
    return tried


@pytest.fixture
def choose_device():
    """Return the function from a fresh copy of its module, which has not yet tried any GPU."""
    return runpy.run_path(devices.__file__)["choose_device"]


def as_torchruns_rank(rank, monkeypatch):
    sizes = {"LOCAL_WORLD_SIZE": 2, "WORLD_SIZE": 2}
    for name, value in (sizes | {"TORCHELASTIC_RUN_ID": "x", "LOCAL_RANK": rank}).items():
        monkeypatch.setenv(name, str(value))


def test_a_gpu_that_is_found_and_fails_is_left_for_the_cpu(first_gpu_is_full, choose_device):
    with pytest.warns(UserWarning, match="the GPU cannot be used"):
        assert choose_device("auto") == "cpu"


def test_a_rank_tries_only_its_own_gpu(first_gpu_is_full, choose_device, monkeypatch):
    as_torchruns_rank(1, monkeypatch)
    assert choose_device("auto") == "cuda"
    assert first_gpu_is_full == [1]


def test_a_rank_whose_gpu_fails_does_not_go_to_the_cpu_alone(
    first_gpu_is_full, choose_device, monkeypatch
):
    as_torchruns_rank(0, monkeypatch)
    with pytest.raises(RunError, match="free cuda:0 or use --device cpu"):
        choose_device("auto")


def test_the_first_rank_tells_those_that_it_starts_which_device_it_chose(tiny, monkeypatch):
    def start(module, folder, device, *_):
        raise RunError(f"started on {device}")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr("toyformer.training.distributed.start_module", start)
    with pytest.raises(RunError, match="started on cpu"):
        tiny(device="auto", trainer={"devices": 2})


def fail_with(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(weights, "measure_weights", fail)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory"),
        RuntimeError("MPS backend out of memory (MPS allocated: 8.9 GB, max allowed: 9.07 GB)"),
        RuntimeError("Invalid buffer size: 64.00 GB"),
        RuntimeError("std::bad_alloc"),
        MemoryError(),
    ],
    ids=repr,
)
def test_a_full_device_is_a_message(error, program, monkeypatch):
    fail_with(error, monkeypatch)
    said = program("demo", "weights", status=1)
    assert "error: out of memory" in said.err
    assert "--device cpu" in said.err


def test_another_failure_is_not_blamed_on_the_memory(monkeypatch):
    fail_with(RuntimeError("shapes cannot be multiplied"), monkeypatch)
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        weights.run()


@pytest.mark.parametrize("command", ["train", "compare"])
def test_float64_on_mps_is_refused(command, program, monkeypatch):
    monkeypatch.setattr(torch.mps, "device_count", lambda: 1)
    flags = as_flags(TINY | {"device": "mps", "trainer.precision": 64, "out": "x"})
    assert "MPS has no float64" in program(command, *flags, status=2).err
    assert not Path("x").exists()


def test_a_write_gate_leaves_fused_attention_a_width_that_cuda_accepts():
    widths = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if "scaled_dot_product" in operation.__name__:
                widths.extend(x.shape[-1] for x in args[:3])
            return operation(*args, **kwargs or {})

    layer = ContextMemory("softmax", 512, heads=8, key_dim=64, write_gate=True)
    with Watch():
        layer(torch.randn(1, 1024, 512))
    assert set(widths) == {72}
