"""Reading real keys from the files that people have, and refusing what cannot be keys."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize
from torch.testing import assert_close

from tests.helpers import TOYFORMER, run
from toyformer import InputError
from toyformer.data.keys import load_keys, notes_on_changed_keys, sampled_cosines

MATRIX = torch.randn(300, 12, generator=torch.Generator().manual_seed(0))
SMALL_MODEL = "hf://sentence-transformers/all-MiniLM-L6-v2/model.safetensors"


def saved(matrix, name="keys.npy"):
    np.save(name, matrix.numpy() if torch.is_tensor(matrix) else matrix)
    return name


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "<i2"])
@pytest.mark.parametrize("order", "CF")
def test_any_npy_of_numbers_gives_its_rows_as_unit_keys(dtype, order):
    whole = (100 * MATRIX).round()
    name = saved(whole.numpy().astype(dtype, order))
    before = Path(name).read_bytes()
    assert_close(load_keys(name).vectors, normalize(whole))
    assert_close(load_keys(name, transpose=True).vectors, normalize(whole.T))
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_the_scale_does_not_matter(scale):
    assert_close(load_keys(saved(MATRIX * scale)).vectors, normalize(MATRIX))


def test_a_lone_matrix_needs_no_name_and_several_are_listed():
    save_file({"wte": MATRIX.bfloat16(), "bias": torch.ones(3)}, "one.safetensors")
    assert_close(load_keys("one.safetensors").vectors, normalize(MATRIX.bfloat16().float()))
    save_file({"wte": MATRIX, "mlp": MATRIX[:5].clone(), "bias": torch.ones(3)}, "two.safetensors")
    assert len(load_keys("two.safetensors", "mlp")) == 5
    with pytest.raises(InputError, match=r"--tensor\n  mlp  5 × 12\n  wte  300 × 12$"):
        load_keys("two.safetensors")
    with pytest.raises(InputError, match=r"no tensor wet \(did you mean wte"):
        load_keys("two.safetensors", "wet")
    with pytest.raises(InputError, match=r"bias of two.safetensors has shape \(3,\)"):
        load_keys("two.safetensors", "bias")


def test_centring_removes_the_mean_and_whitening_the_long_directions():
    name = saved(MATRIX * torch.tensor([10] + [1] * 11) + 20)
    raw, centred, whitened = (
        sampled_cosines(load_keys(name, prepare=how), 1.0) for how in ("raw", "centred", "whitened")
    )
    assert len(raw) == 300 * 299 // 2
    assert raw.mean() > 0.9
    assert abs(centred.mean()) < 0.01 < 0.3 < centred.square().mean()
    assert whitened.square().mean() == pytest.approx(1 / 12, 0.05)


def test_whitening_invents_no_direction():
    flat = torch.cat([MATRIX[:, :4], MATRIX[:, :4] @ MATRIX[:4, :8]], 1)
    keys = load_keys(saved(flat), prepare="whitened").vectors
    assert torch.linalg.matrix_rank(keys, rtol=1e-2) == 4


def test_a_trial_draws_each_row_once_in_any_number_of_steps():
    keys = load_keys(saved(MATRIX))
    whole = keys.draw(0, 1, 0, 300)
    assert len(whole.unique(dim=0)) == 300
    assert_close(keys.draw(0, 1, 100, 120), whole[100:120])
    assert not torch.equal(keys.draw(0, 2, 0, 300), whole)


def with_rows(value):
    return MATRIX.index_fill(0, torch.tensor([7, 9]), value)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (0 * MATRIX, {}, "too few rows, besides any of zeros.*it has 0"),
        (with_rows(math.nan), {}, r"NaN or infinite \(2 of 300, first row 7\)"),
        (with_rows(math.inf).T, {"transpose": True}, "columns that are NaN or infinite"),
        (MATRIX[:1], {}, "too few rows.*it has 1, and needs 2"),
        (MATRIX[:0], {}, "too few rows.*it has 0"),
        (MATRIX[:12], {"prepare": "whitened"}, "too few rows.*it has 12, and needs 14"),
        (MATRIX[:, :1], {}, "dimension 1.*--transpose"),
        (torch.ones(40, 4), {"prepare": "centred"}, "once centred, some keys"),
        (torch.ones(40, 4), {"prepare": "whitened"}, "once whitened, some keys"),
        (MATRIX[0], {}, r"shape \(12,\)"),
        (MATRIX.cfloat(), {}, "cannot read keys.npy as a matrix"),
        ([["a", "b"]], {}, "cannot read keys.npy as a matrix"),
        (MATRIX, {"tensor": "x"}, "--tensor does not apply"),
    ],
)
def test_what_cannot_be_keys(matrix, options, message):
    with pytest.raises(InputError, match=message):
        load_keys(saved(matrix), **options)


@pytest.mark.parametrize("prepare", ["raw", "centred", "whitened"])
def test_rows_of_zeros_are_left_out_with_a_note(prepare):
    others = MATRIX[with_rows(0).any(1)]
    expected = load_keys(saved(others), prepare=prepare)
    assert (len(expected), expected.notes) == (298, [])
    rows = load_keys(saved(with_rows(0)), prepare=prepare)
    columns = load_keys(saved(with_rows(0).T), transpose=True, prepare=prepare)
    for keys, kind in [(rows, "rows"), (columns, "columns")]:
        assert_close(keys.vectors, expected.vectors)
        assert keys.notes == [f"Left out, since they are all zero: 2 of the {kind} of keys.npy."]
    assert notes_on_changed_keys(columns.record) == []


@pytest.mark.parametrize("scale", [1e-12, 1e-21, 1e-23, 1e-35])
def test_tiny_rows_are_keys(scale):
    matrix = MATRIX.clone()
    matrix[7:9] *= scale
    keys = load_keys(saved(matrix))
    assert_close(keys.vectors, normalize(MATRIX))
    assert keys.notes == []


@pytest.mark.parametrize(
    "kind", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn_x2", "int8", "uint8", "int32"]
)
def test_a_quantised_matrix_is_refused_by_its_type(kind):
    packed = torch.arange(1, 97, dtype=torch.uint8).view(6, 16).view(getattr(torch, kind))
    save_file({"weight": packed, "weight_scale": torch.ones(6)}, "model.safetensors")
    with pytest.raises(InputError, match=f"type torch.{kind}, as in a quantised model"):
        load_keys("model.safetensors")


@pytest.fixture
def index():
    """The index of a model with a layer in each of two shards."""
    Path("model").mkdir()
    shards = {f"layers.{n}.weight": f"model-0000{n}-of-00002.safetensors" for n in (1, 2)}
    for (tensor, shard), matrix in zip(shards.items(), MATRIX.split(200), strict=True):
        save_file({tensor: matrix}, f"model/{shard}")
    Path("model/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    return "model/model.safetensors.index.json"


def test_an_index_leads_to_the_one_shard_that_is_needed(index):
    Path("model/model-00001-of-00002.safetensors").unlink()
    keys = load_keys(index, "layers.2.weight")
    assert_close(keys.vectors, normalize(MATRIX[200:]))
    assert notes_on_changed_keys(keys.record) == []
    with pytest.raises(InputError, match=r"00001-of-00002.safetensors does not exist"):
        load_keys(index, "layers.1.weight")
    with pytest.raises(InputError, match=r"--tensor\n  layers.1.weight .*\n  layers.2.weight "):
        load_keys(index)
    with pytest.raises(InputError, match=r"did you mean layers\.2\.weight"):
        load_keys(index, "layer.2.weight")


def test_an_index_on_the_hub_fetches_only_that_shard(index, monkeypatch):
    fetched = []

    def download(model, file, revision, **_):
        fetched.append((model, revision, file))
        return f"model/{Path(file).name}"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert len(load_keys(f"hf://owner/name@v2/{index}", "layers.2.weight")) == 100
    files = [index, "model/model-00002-of-00002.safetensors"]
    assert fetched == [("owner/name", "v2", file) for file in files]


def test_a_tensor_in_another_shard_is_not_taken_for_a_slip(index):
    with pytest.raises(InputError, match=r"shards.*model\.safetensors\.index\.json") as refusal:
        load_keys("model/model-00001-of-00002.safetensors", "layers.2.weight")
    assert "did you mean" not in str(refusal.value)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"weight_map": 3}', '{"weight_map": {"w": 3}}'])
def test_a_damaged_index(index, text):
    Path(index).write_text(text)
    with pytest.raises(InputError, match=f"cannot read {index}"):
        load_keys(index, "w")


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_no_pickle_is_opened():
    saved(np.array([[Trap(), Trap()]]))
    torch.save(Trap(), "keys.pt")
    Path("renamed.safetensors").write_bytes(Path("keys.pt").read_bytes())
    for name in ("keys.npy", "keys.pt", "renamed.safetensors"):
        with pytest.raises(InputError, match=r"cannot read|pickles"):
            load_keys(name)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", ["keys.npy", "keys.safetensors"])
def test_a_file_that_is_missing_or_cut_short(name):
    with pytest.raises(InputError, match="does not exist"):
        load_keys(name)
    saved(MATRIX) if name.endswith("npy") else save_file({"wte": MATRIX}, name)
    whole = Path(name).read_bytes()
    for length in (0, 20, 1000):
        Path(name).write_bytes(whole[:length])
        with pytest.raises(InputError, match=f"cannot read {name}"):
            load_keys(name)


def test_a_record_tells_if_its_keys_have_changed_or_gone(monkeypatch):
    path = Path(saved(MATRIX)).absolute()
    record = load_keys("keys.npy", prepare="whitened").record
    monkeypatch.chdir("..")
    assert notes_on_changed_keys(record) == []
    saved(with_rows(1), path)
    assert "have changed" in notes_on_changed_keys(record)[0]
    path.unlink()
    assert "are gone" in notes_on_changed_keys(record)[0]
    uncached = notes_on_changed_keys(record | {"source": "hf://owner/model/model.safetensors"})[0]
    assert uncached.endswith("it is not in this machine's cache.")


def test_a_hub_address_is_checked_before_any_download():
    with pytest.raises(InputError, match="write it as hf://owner/model/file"):
        load_keys("hf://gpt2/model.safetensors")
    with pytest.raises(InputError, match="pickles"):
        load_keys("hf://owner/model/pytorch_model.bin")


@pytest.mark.slow
def test_no_network():
    offline = {"HF_HUB_OFFLINE": "1"}
    said = run(*TOYFORMER, "demo", "weights", "--keys", "hf://a/b/c.npy", env=offline, status=2)
    assert "the Hub cannot be reached" in said.stderr
    assert not Path("runs").exists()


@pytest.mark.slow
def test_a_real_model_from_the_hub():
    try:
        keys = load_keys(SMALL_MODEL, "encoder.layer.3.intermediate.dense.weight")
    except InputError as error:
        if os.environ.get("CI") or "cannot fetch" not in str(error):
            raise
        pytest.skip(str(error))
    assert keys.vectors.shape == (1536, 384)
    assert sampled_cosines(keys, 1.0).square().mean() > 1.5 / 384  # more alike than random keys
    assert notes_on_changed_keys(keys.record) == []
    with pytest.raises(InputError, match=r"embeddings.word_embeddings.weight  30522 × 384"):
        load_keys(SMALL_MODEL)
    with pytest.raises(InputError, match=r"cannot fetch.*absent\.safetensors"):
        load_keys(SMALL_MODEL.replace("model.", "absent."))
