"""What PyTorch's users do to a layer, done to every registered store on every device present."""

import copy
import io
import itertools

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.func import functional_call, grad, jvp, stack_module_state, vmap
from torch.testing import assert_close

from toyformer import STORES, ContextMemory, WeightMemory
from toyformer.stores import linear
from toyformer.stores.kernels import blocks, chunks, series

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available(), *["mps"] * torch.mps.is_available()]
WIDTH, HEADS, KEY_DIM, TOKENS = 8, 2, 3, 21
CLOSE = {"rtol": 1e-4, "atol": 1e-4}

TRACED_FIRST = ("relu2", "softmax", "gated-deltanet")
"""Tracing takes seconds for each store, so `make test` leaves the others to `make test-long`."""

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop:UserWarning")
traced = pytest.mark.parametrize(
    "name",
    [
        name if name in TRACED_FIRST else pytest.param(name, marks=pytest.mark.long)
        for name in STORES
    ],
)


@pytest.fixture(params=STORES)
def name(request):
    return request.param


@pytest.fixture(params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    """Small blocks and chunks, so that a few tokens take the paths that thousands would."""
    torch.manual_seed(0)
    for module, name, size in [
        (blocks, "CPU_BLOCK_SIZE", 2**10),
        (blocks, "GPU_BLOCK_SIZE", 2**10),
        (blocks, "MAX_BLOCK_ROWS", 12),
        (blocks, "MIN_BLOCK_ROWS", 12),
        (chunks, "CHUNK_SIZE", 8),
    ]:
        monkeypatch.setattr(module, name, size)


def make_layer(name, device, write_gate=True, key_dim=KEY_DIM):
    layer = ContextMemory(name, WIDTH, heads=HEADS, key_dim=key_dim, write_gate=write_gate)
    with torch.no_grad():  # At initialisation, keys equal queries and gates are constant.
        for parameter in layer.parameters():
            parameter += 0.3 * torch.randn_like(parameter)
    return layer.to(device)


@pytest.fixture
def layer(name, device, several_blocks):
    return make_layer(name, device)


@pytest.fixture
def x(device, several_blocks):
    return torch.randn(3, TOKENS, WIDTH).to(device)


@pytest.fixture
def mask(device):
    """Padding on the left, padding on the right and in the middle, and nothing but padding."""
    place = torch.arange(TOKENS, device=device)
    return torch.stack([place >= 10, (place < 18) & (place % 4 != 1), place < 0])


def decode_in_pieces(layer, x, pieces, mask=None):
    outputs, state = [], None
    for start, end in itertools.pairwise([0, *itertools.accumulate(pieces)]):
        part = None if mask is None or mask[:, start:end].all() else mask[:, start:end]
        output, state = layer.step(x[:, start:end], state, mask=part)
        outputs.append(output)
    return torch.cat(outputs, 1), state


def gradients(layer, output):
    return torch.autograd.grad(output.float().sin().sum(), list(layer.parameters()))


@pytest.mark.parametrize("write_gate", [False, True])
@pytest.mark.parametrize("pieces", [[1] * TOKENS, [2, 0, 1, 17, 1], [11, 3, 7]], ids=len)
def test_decoding_in_any_pieces_is_one_pass(name, device, x, pieces, write_gate):
    layer = make_layer(name, device, write_gate)
    found, expected = decode_in_pieces(layer, x, pieces)[0], layer(x)
    assert_close(found, expected, **CLOSE)
    assert_close(gradients(layer, found), gradients(layer, expected), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("write_gate", [False, True])
@pytest.mark.slow
def test_padding_changes_nothing(name, device, x, mask, write_gate):
    layer, padded = make_layer(name, device, write_gate), x.where(mask[..., None], torch.nan)
    whole, stored = layer(padded, mask=mask), layer(padded, 15, mask=mask)
    causal = [
        whole,
        *(decode_in_pieces(layer, padded, p, mask)[0] for p in ([1] * TOKENS, [3, 1, 11, 6])),
    ]
    for row, real in enumerate(mask[:2]):
        for output in causal:
            assert_close(output[row, real], layer(x[row, real]), **CLOSE)
        assert_close(stored[row, real], layer(x[row, real], int(real[:15].sum())), **CLOSE)
    for output in (*causal, stored):
        assert not output[~mask].any()
        assert all(gradient.isfinite().all() for gradient in gradients(layer, output))


@torch.no_grad()
def test_a_state_has_the_stated_size_and_can_be_saved_and_branched(name, device, x):
    layer = make_layer(name, device, write_gate=False)
    for tokens in (1, 2, 20):
        state = layer.step(x[:, :tokens])[1]
        size = layer.store.base.state_size(tokens, KEY_DIM, WIDTH // HEADS)
        assert sum(part.numel() for part in state) == len(x) * HEADS * size
    torch.save(state, file := io.BytesIO())
    layer.step(-x[:, :1], state), layer.step(-x, state)
    assert_close(state, torch.load(io.BytesIO(file.getvalue())), rtol=0, atol=0)
    branched = tuple(part[[2, 2]] for part in state)
    assert_close(layer.step(x[[2, 2], 20:], branched)[0], layer(x)[[2, 2], 20:], **CLOSE)


@pytest.mark.parametrize("memories", [None, 15])
def test_weights_times_values_are_the_recall(layer, x, memories):
    values = layer.value(x[:, :memories]).unflatten(-1, (HEADS, -1)).transpose(1, 2)
    recalled = layer.weights(x, memories, first=4) @ values
    assert_close(layer.to_output(recalled, x), layer(x, memories, first=4), **CLOSE)


@pytest.mark.parametrize("memories", [None, 15])
@pytest.mark.slow
def test_first_and_second_derivatives(layer, x, mask, memories, device):
    if device == "mps":
        pytest.skip("gradcheck needs float64")
    names, parameters = zip(*layer.double().named_parameters(), strict=True)

    def call(x, *parameters):
        named = dict(zip(names, parameters, strict=True))
        return functional_call(layer, named, (x, memories), {"mask": mask})

    inputs = x.double().requires_grad_(), *parameters
    assert torch.autograd.gradcheck(call, inputs, fast_mode=True)
    # Fused attention has no second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


@pytest.mark.slow
def test_torch_func(name, device, layer, x, mask):
    model = torch.nn.ModuleList([layer, WeightMemory(name, WIDTH, 20).to(device)])
    model.forward = lambda x, mask: model[1](layer(x, mask=mask) + layer.step(x, None, mask)[0])

    def loss(parameters, x, mask):
        return functional_call(model, parameters, (x, mask)).sin().sum()

    parameters = dict(model.named_parameters())
    per_sample = vmap(grad(loss), (None, 0, 0))(parameters, x, mask)
    expected = gradients(model, model(x[1], mask[1]))
    assert_close([per_sample[n][1] for n in parameters], list(expected), rtol=1e-2, atol=1e-3)

    layers = [layer, make_layer(name, device)]
    both = vmap(lambda named: functional_call(layer, named, x))(stack_module_state(layers)[0])
    assert_close(both[1], layers[1](x), **CLOSE)

    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        slope = jvp(lambda x: layer(x).sum(), (x,), (x.cos(),))[1]
    assert_close(slope, (grad(lambda x: layer(x).sum())(x) * x.cos()).sum(), rtol=1e-3, atol=1e-2)


class EveryUse(torch.nn.Module):
    def __init__(self, name, device):
        super().__init__()
        self.context, self.weight = (
            make_layer(name, device),
            WeightMemory(name, WIDTH, 9).to(device),
        )

    def forward(self, x, mask):
        state = self.context.step(x[:, :2], None, mask[:, :2])[1]
        last = self.context.step(x[:, -1:], state)[0]
        return self.weight(self.context(x, mask=mask) + last)


def clear_constant_caches():
    linear._gaussian_pair.cache_clear()
    series._monomials.cache_clear()


@pytest.mark.slow
@traced
def test_export(name, device, x, mask):
    model = EveryUse(name, device)
    clear_constant_caches()
    exported = torch.export.export(model, (x, mask)).module()
    assert_close(exported(x.cos(), ~mask), model(x.cos(), ~mask), **CLOSE)


@pytest.mark.slow
@traced
def test_compile_as_one_graph(layer, x, mask):
    torch.compiler.reset()
    clear_constant_caches()
    found = torch.compile(layer, backend="aot_eager", fullgraph=True)(x, mask=mask)
    expected = layer(x, mask=mask)
    assert_close(found, expected, **CLOSE)
    assert_close(gradients(layer, found), gradients(layer, expected), rtol=1e-2, atol=1e-3)


@pytest.mark.slow
def test_fake_tensors_which_have_no_values_to_branch_on(name, device, x, mask):
    model = EveryUse(name, device)
    expected = copy.deepcopy(model)(x, mask)
    clear_constant_caches()
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        assert model(mode.from_tensor(x), mode.from_tensor(mask)).shape == x.shape
    assert_close(model(x, mask), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.slow
def test_half_precision_with_zero_vectors_for_padding(name, device, x, mask, dtype, autocast):
    model, x = EveryUse(name, device), x * mask[..., None]
    expected = model.context(x)
    model, x = (model, x) if autocast else (model.to(dtype), x.to(dtype))
    with torch.autocast(device, dtype, enabled=autocast):
        found, whole = model.context(x), model(x, torch.ones_like(mask))
    assert found.dtype == dtype
    assert (found - expected)[mask].abs().median() < 0.03
    assert all(y.isfinite().all() for y in (found, whole, *gradients(model, whole / 100)))


def test_the_output_can_be_added_to_in_place(name, device, x):
    for layer in (WeightMemory(name, WIDTH, 20).to(device), make_layer(name, device, False, 4)):
        output = layer(x)
        output += x
        assert_close(gradients(layer, output), gradients(layer, layer(x) + x))
