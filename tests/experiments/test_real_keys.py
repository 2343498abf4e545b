"""The demos with keys from a file."""

from pathlib import Path

import numpy as np
import pytest

from toyformer import InputError
from toyformer.commands import report
from toyformer.demos import forgetting, interference, recall, weights

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def anisotropic_keys(own_folder):
    """Keys that share a direction, as token embeddings do."""
    np.save("keys.npy", np.random.default_rng(0).normal(0.6, 1, (3000, 48)))


@pytest.mark.parametrize(
    ("prepare", "similarity", "worse"), [("raw", 1, 2.05), ("raw", 0.6, 1.45), ("whitened", 1, 1)]
)
def test_the_keys_own_cosines_predict_their_isr(prepare, similarity, worse):
    flags = {"prepare": prepare, "similarity": similarity, "memories": [256]}
    results = interference.run(keys="keys.npy", stores="outer,relu,least-squares", **flags)
    table = results.table
    np.testing.assert_allclose(table["isr"][:2], table["isr_predicted"][:2], rtol=0.1)
    assert table["isr_predicted"][0] / table["isr_random"][0] == pytest.approx(worse, 0.05)
    assert np.isnan(table["isr_predicted"][2])  # its formula holds for random keys alone
    assert "cosines" in results.figures


@pytest.mark.parametrize(
    ("demo", "flags"), [(recall, {}), (weights, {}), (forgetting, {"ages": [0], "trials": 40})]
)
def test_each_demo_takes_keys(demo, flags):
    results = demo.run(keys="keys.npy", stores="outer", memories=[256], **flags)
    (row,) = results.table.itertuples()
    assert row.dim == results.settings["dim"] == 48
    assert row.isr == pytest.approx(row.isr_predicted, 0.3)
    assert row.isr > 1.4 * row.isr_random
    assert "cosines" in results.figures


@pytest.mark.usefixtures("undrawn")
def test_a_run_says_that_rows_of_zeros_were_left_out():
    np.save("padded.npy", np.pad(np.load("keys.npy"), [(0, 72), (0, 0)]))
    padded = weights.run(keys="padded.npy", stores="outer")
    assert padded.table.equals(weights.run(keys="keys.npy", stores="outer").table)
    assert "all zero: 72 of the rows" in padded.notes[0]


def test_a_run_says_if_its_keys_have_changed_or_gone():
    first = weights.run(keys="keys.npy", stores="outer", memories=[8])
    config = Path("sent.yaml")
    config.write_bytes((first.folder / "config.yaml").read_bytes())
    again = weights.run(config=config)
    assert (again.table.equals(first.table), again.notes) == (True, [])
    np.save("other.npy", np.load("keys.npy")[:, :20])
    assert weights.run(config=config, keys="other.npy").notes == []
    np.save("keys.npy", np.load("keys.npy")[::-1])
    assert "have changed" in weights.run(config=config).notes[0]
    assert "have changed" in report.run(folders=first.folder).notes[0]
    Path("keys.npy").unlink()
    gone = report.run(folders=first.folder)
    assert ("are gone" in gone.notes[0], "cosines" in gone.figures) == (True, True)
    with pytest.raises(InputError, match=r"keys\.npy does not exist"):
        weights.run(config=config)


@pytest.mark.parametrize(
    ("demo", "flags", "message"),
    [
        (recall, {"dim": 64}, "--dim is 64, but the keys in keys.npy have dimension 48"),
        (recall, {"memories": [4096]}, "there are only 3,000 keys"),
        (interference, {"memories": [4096]}, "there are only 3,000 keys"),
        (weights, {"memories": [4096]}, "there are only 3,000 keys"),
        (forgetting, {"memories": [4096]}, "there are only 3,000 keys"),
        (recall, {"cue": "masked"}, "--keys does not apply with --cue"),
        (weights, {"run": "somewhere"}, "--keys does not apply with --run"),
        (weights, {"keys": None, "prepare": "centred"}, "--prepare does not apply without --keys"),
    ],
)
def test_what_does_not_go_with_keys(demo, flags, message):
    with pytest.raises(InputError, match=message):
        demo.run(**{"keys": "keys.npy"} | flags)
    assert not Path("runs").exists()
