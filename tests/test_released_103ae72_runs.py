"""The runs that release 103ae72 saved still open and repeat, and its manual's Python still runs."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml
from PIL import Image
from safetensors.torch import load_file
from torch.testing import assert_close

from tests.data import calls
from tests.helpers import DATA, TINY
from toyformer.commands import report
from toyformer.demos import recall
from toyformer.train import compare, train

RELEASE = DATA / "103ae72"
FINISHED = sorted(path.parent.name for path in RELEASE.glob("runs/*/results.csv"))
MODELS = sorted(path.parent.name for path in RELEASE.glob("runs/*/model.safetensors"))
COMPARISONS = ["varied", "states"]
ONE_OF_EACH_COMMAND = [
    *("hybrid", "varied", "evaluated", "glyphs", "recall-keys", "interference-keys"),
    *("long-context", "forgetting", "capacity", "weights", "gradient"),
]
_, *SECTIONS = re.split(r"^## ", (RELEASE / "manual.md").read_text("utf-8"), flags=re.M)
PAGES = dict(section.split("\n", 1) for section in SECTIONS)


@pytest.fixture(autouse=True)
def working_folder(own_folder):
    """The runs name each other, their keys and their classes from the folder that holds them."""
    shutil.copytree(RELEASE / "runs", ".", dirs_exist_ok=True)
    shutil.copy(DATA / "my_classes.py", ".")


def repeat(program, name):
    command = yaml.safe_load(Path(name, "config.yaml").read_text("utf-8"))["command"]
    group = [] if command in ("train", "compare", "evaluate", "glyphs") else ["demo"]
    program(*group, command, "--config", f"{name}/config.yaml", "--out", "again")


def assert_same_table(folder, name):
    """A later release may add columns."""
    expected = pd.read_csv(RELEASE / "runs" / name / "results.csv")
    found = pd.read_csv(Path(folder, "results.csv"))[expected.columns]
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-3, atol=1e-5)


def assert_same_models(folder, name):
    released = RELEASE / "runs" / name
    for path in released.rglob("model.safetensors"):
        found = load_file(folder / path.relative_to(released))
        assert_close(found, load_file(path), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_and_draws_the_same(name):
    saved = load_file(RELEASE / "models.safetensors")
    found = calls.model_outputs(name)
    assert_close(found, {part: saved[f"{name}/{part}"] for part in found}, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", FINISHED)
@pytest.mark.usefixtures("undrawn")
def test_a_run_repeats_from_its_config(name, program):
    repeat(program, name)
    assert_same_table("again", name)
    assert_same_models("again", name)


@pytest.mark.parametrize("name", FINISHED)
@pytest.mark.usefixtures("undrawn")
def test_a_report_has_a_runs_numbers(name):
    report.run(folders=name, out="report")
    assert_same_table("report", name)


def assert_drawn(folder):
    pictures = list(Path(folder).glob("*.png"))
    assert pictures
    for path in pictures:
        darkest, lightest = Image.open(path).convert("L").getextrema()
        assert darkest < lightest, path
    assert "<img" in Path(folder, "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", FINISHED)
@pytest.mark.long
def test_a_report_draws_a_run(name):
    report.run(folders=name, out="report")
    assert_drawn("report")


@pytest.mark.parametrize("name", ONE_OF_EACH_COMMAND)
@pytest.mark.slow
def test_each_command_draws_as_it_repeats(name, program):
    repeat(program, name)
    assert_drawn("again")


@pytest.mark.usefixtures("undrawn")
def test_a_stopped_run_ends_as_it_would_have(at_step):
    at_step(1, lambda: pytest.fail("it began again"))
    train.run(out="stopped", resume=True)
    assert_same_table("stopped", "scenario")
    assert_same_models("stopped", "scenario")


@pytest.mark.parametrize("name", COMPARISONS)
@pytest.mark.usefixtures("undrawn")
def test_a_finished_comparison_resumes_without_training(name, at_step):
    at_step(1, lambda: pytest.fail("a model was trained again"))
    compare.run(out=name, resume=True, jobs=1)
    assert_same_table(name, name)


@pytest.mark.parametrize("name", ["hybrid", "started", "own-store"])
@pytest.mark.usefixtures("undrawn")
def test_a_repeat_joins_the_line_of_its_run(name):
    train.run(config=name, seed=7, out="again")
    (line,) = report.run(folders=[name, "again"]).summary["ranking"]
    assert line["seeds"] == 2


def run_page(page):
    """Save the blocks that are files, and run the others. It gives the names that they define."""
    names = {}
    for code in re.findall(r"^```python\n(.*?)^```", PAGES[page], re.M | re.S):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code, "utf-8")
        else:
            exec(code, names)
    return names


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize(
    ("page", "outcome"),
    [
        ("tutorial", "recall('delta') == [0, 0, 1]"),
        ("own-model", "len(state) == 1"),
        ("figures", "len(weights) >= 64"),
        ("training", "results.summary['status'] == 'finished'"),
        ("keys", "np.load('my_keys.npy').shape == (2000, 32)"),
    ],
)
def test_a_page_of_the_manual_runs(page, outcome):
    assert eval(outcome, run_page(page))


@pytest.mark.slow
def test_the_reference_runs():
    assert run_page("reference")["pixels"].shape == (2, 16, 16)
    assert Path("grid.png").exists()


@pytest.mark.usefixtures("undrawn")
def test_the_manuals_own_figure():
    compare.run(**TINY, stores=["outer", "softmax"], jobs=1, out="runs/seeds")
    legend = run_page("reports")["left"].get_legend()
    assert "Linear" in [text.get_text() for text in legend.get_texts()]
    assert Path("mine.pdf").exists()


@pytest.mark.usefixtures("undrawn")
def test_the_manuals_own_classes():
    run_page("layers")
    run_page("choosing")
    stores = ["my_gates.Odd:power=5", "my_rules.InverseDistance"]
    table = recall.run(stores=stores, scenario="my_scenarios.Oldest", memories=[16]).table
    assert table["identified"].tolist() == [1, 1]
    layers = [*stores, "my_layers.RowKeeps"]
    ranking = compare.run(**TINY, config="causal", stores=layers, jobs=1).summary["ranking"]
    assert [line["status"] for line in ranking] == ["finished"] * 3
