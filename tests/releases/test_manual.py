"""The Python in the last release's manual still runs, with the assertions that it makes."""

import re
from pathlib import Path

import pytest

from tests.helpers import DATA, TINY
from toyformer.demos import recall
from toyformer.train import compare

_, *SECTIONS = re.split(r"^## ", (DATA / "3b163e1/manual.md").read_text("utf-8"), flags=re.M)
PAGES = dict(section.split("\n", 1) for section in SECTIONS)

pytestmark = [pytest.mark.slow, pytest.mark.long]


def run_page(page):
    """Save the blocks that are files, run the others, and return the names that they define."""
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", PAGES[page], re.M | re.S):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        else:
            exec(code, names)
    return names


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        ("tutorial", "near(recall('delta'), [0, 0, 1])"),
        ("own-model", "len(state) == 1"),
        ("figures", "len(weights) >= 64"),
        ("training", "(results.folder / 'model.safetensors').exists()"),
        ("keys", "np.load('my_keys.npy').shape == (2000, 32)"),
    ],
)
def test_a_page_runs(page, outcome):
    assert eval(outcome, run_page(page))


def test_the_reference_runs():
    assert run_page("reference")["pixels"].shape == (2, 16, 16)
    assert Path("grid.png").exists()


@pytest.mark.usefixtures("undrawn")
def test_a_panel_is_drawn_in_the_users_figure():
    compare.run(**TINY, stores=["outer", "softmax"], jobs=1, out="runs/seeds")
    legend = run_page("reports")["left"].get_legend()
    assert "Linear" in [text.get_text() for text in legend.get_texts()]
    assert Path("mine.pdf").exists()


@pytest.mark.usefixtures("undrawn")
def test_the_users_classes_recall_and_train():
    run_page("layers")
    run_page("choosing")
    stores = ["my_gates.Odd:power=5", "my_rules.InverseDistance", "my_recurrent.GatedDelta"]
    table = recall.run(stores=stores, scenario="my_scenarios.Oldest", memories=[4]).table
    assert table["identified"].min() > 0.9
    layers = [*stores, "my_ttt.Ttt", "my_layers.Gru"]
    table = compare.run(**TINY | {"steps": 2}, config="causal", stores=layers, jobs=1).table
    assert set(table.dropna(subset="exact")["store"]) == set(layers)
