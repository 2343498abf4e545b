"""The figures `scaling` and `state`, and scaling.csv."""

import copy
import itertools
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

from tests.helpers import DATA, RELEASED, TINY, without_drawing
from tests.reporting.test_charts import legend, line, select
from tests.reporting.test_styles import texts_of
from toyformer import InputError
from toyformer.commands import report
from toyformer.config import Appearance
from toyformer.evaluation.ranking import rank_runs
from toyformer.evaluation.scaling import exponent_table
from toyformer.reporting.figures.figure import figure_style
from toyformer.reporting.figures.scaling import scaling_axes, scaling_chart
from toyformer.reporting.figures.styles import PHONE
from toyformer.reporting.view import TRAINED_MODELS
from toyformer.runs.folder import load_results
from toyformer.train import compare

MEMORIES = np.array([4, 16, 64, 256, 1024])
LAW = "law of the bare store"


@pytest.fixture
def model(trained_once):
    """Return a function that makes the results of a model with a given capacity and settings."""
    template = load_results(trained_once / "outer")

    def make(store, dim, capacity, seed=0, lr=1e-3, law=math.nan, **shape):
        run = copy.deepcopy(template)
        run.settings |= {"seed": seed, "lr": lr}
        run.settings["model"] |= {"context_store": store, "key_dim": dim, **shape}
        width = run.settings["model"]["width"]
        varied = {f"model.{name}": value for name, value in shape.items()}
        run.summary |= {"store": store, "dim": dim, "line": {"store": store, "varied": varied}}
        run.summary |= {"state_size": dim * width, "parameters": width**2 + dim}
        run.summary["capacity_predicted"] = law
        share = 1 / (1 + MEMORIES / capacity)
        curves = {"isr": np.sqrt(MEMORIES / capacity), "identified": share, "exact": share / 2}
        setting = {"store": store, "dim": dim, "seed": seed, "memories": MEMORIES}
        run.table = pd.DataFrame(setting | curves | {"isr_error": 0.0, "recalls": 1024})
        return run

    return make


@pytest.fixture
def two_laws(model):
    linear = [model("outer", d, 2 * d, law=d) for d in (16, 8, 32)]
    return linear + [model("relu2", d, d * d / 2, law=d**3 / 30) for d in (8, 16, 32)]


def draw(runs, style="screen", **selection):
    results = select(rank_runs(runs), **selection)
    with figure_style(Appearance(style=style)):
        return scaling_chart(results, *scaling_axes(results))


def points(figure, label):
    return line(figure.axes[0], label).get_xydata().round(6).tolist()


def exponents(runs, against="dim"):
    return exponent_table(select(rank_runs(runs)), against).set_index("store")


def test_each_store_is_one_line_with_its_exponent_and_its_law(two_laws):
    figure = draw(two_laws)
    assert points(figure, "outer") == [[8, 16], [16, 32], [32, 64]]
    assert points(figure, f"_{LAW}") == [[8, 8], [16, 16], [32, 32]]
    assert (figure.axes[0].get_xscale(), figure.axes[0].get_yscale()) == ("log", "log")
    assert legend(figure) == [
        "outer: exponent 1.00 ± 0.01 (law 1.00)",
        "relu2: exponent 2.00 ± 0.01 (law 3.00)",
        LAW,
    ]
    numbers = exponents(two_laws).loc["relu2", ["exponent", "error", "exponent_predicted"]]
    assert numbers.tolist() == pytest.approx([2, 0, 3], abs=1e-9)


def test_the_law_is_given_only_against_d(two_laws):
    assert legend(draw(two_laws, against="state"))[1:] == ["relu2: exponent 2.00 ± 0.01"]
    assert exponents(two_laws, "state")["exponent_predicted"].isna().all()


def test_an_error_bar_is_the_standard_error_over_seeds(model):
    runs = [model("outer", d, d * (2 + seed), seed) for d in (8, 16) for seed in (0, 1)]
    bars = draw(runs).axes[0].collections[0].get_segments()
    assert np.array(bars)[..., 1] == pytest.approx(np.array([[16, 24], [32, 48]]))
    shares = [run.table["identified"].mean() for run in runs[:2]]
    bar = draw(runs, measure="identified").axes[0].collections[0].get_segments()[0]
    assert bar[:, 1] == pytest.approx(shares, abs=1e-3)


def test_a_bound_is_drawn_at_the_end_of_the_test_and_is_not_fitted(model):
    capacities = {2: 1, 8: 32, 16: 128, 64: 5000}
    runs = [model("relu2", d, capacity, law=d**2) for d, capacity in capacities.items()]
    figure = draw(runs)
    assert points(figure, "_upper bound") == [[2, 4]]
    assert points(figure, "_lower bound") == [[64, 1024]]
    assert np.isnan(points(figure, "relu2"))[:, 1].tolist() == [True, False, False, True]
    assert legend(figure)[0] == "relu2: exponent 2.00 (law 2.00)"
    assert {"lower bound", "upper bound"} < set(legend(figure))
    assert math.isnan(exponents(runs).loc["relu2", "error"])


def test_a_store_with_only_bounds_has_no_exponent_and_shows_no_distant_law(model):
    runs = [model("softmax", d, 1e6, law=1e8) for d in (8, 16, 32)]
    assert legend(draw(runs)) == ["softmax", "lower bound"]
    assert exponents(runs).drop(columns="against").isna().all(axis=None)


def test_lines_that_differ_in_more_than_size_are_not_joined(model):
    runs = [model("outer", d, d * heads, heads=heads) for d in (8, 16) for heads in (1, 2)]
    figure = draw(runs)
    assert points(figure, "outer (heads 1)") == [[8, 8], [16, 16]]
    assert points(figure, "outer (heads 2)") == [[8, 16], [16, 32]]


def test_merged_runs_with_other_steps_are_not_joined(model):
    runs = [model("outer", d, d) for d in (8, 16, 32)]
    runs[2].settings["steps"] = 7
    assert list(exponents(runs).index) == ["outer (steps 6)", "outer (d = 32)"]


def test_each_size_may_have_its_own_rate_but_two_rates_of_one_size_are_two_curves(model):
    tuned = [model("outer", 8, 8, lr=0.1), model("outer", 16, 16, lr=0.2)]
    assert list(exponents(tuned).index) == ["outer"]
    grid = [model("outer", d, d, lr=lr) for d in (8, 16) for lr in (0.1, 0.2)]
    assert list(exponents(grid).index) == ["outer (lr 0.1)", "outer (lr 0.2)"]


def test_a_grid_of_two_sizes_has_a_curve_for_each_value_of_the_other(model):
    runs = [model("outer", d, d, width=width) for d in (8, 16) for width in (32, 64)]
    assert list(exponents(runs).index) == ["outer (width 32)", "outer (width 64)"]
    assert list(exponents(runs, "parameters").index) == ["outer (d = 8)", "outer (d = 16)"]


def test_sizes_that_grow_in_step_form_one_curve(model):
    runs = [model("outer", d, d, width=4 * d) for d in (8, 16, 32)]
    assert exponents(runs, "state")["exponent"].to_dict() == pytest.approx({"outer": 0.5})


def test_the_default_axes_follow_what_was_varied(model):
    def axes(*runs):
        return scaling_axes(select(rank_runs(runs)))

    small, large = model("outer", 8, 8), model("outer", 16, 8)
    assert axes(small, large) == ("dim", "capacity")
    assert axes(small, model("outer", 8, 8, width=32)) == ("parameters", "capacity")
    assert axes(small, model("relu2", 8, 8)) is None
    windows = [model(f"window:size={size}", 8, size) for size in (8, 16)]
    windows[1].summary["state_size"] *= 2
    assert axes(*windows) == ("state", "capacity")
    assert points(draw(windows), "window") == [[128, 8], [256, 16]]
    small.summary["scenario"] = large.summary["scenario"] = "recent"
    assert axes(small, large) == ("dim", "identified")


def test_curves_are_chosen_named_and_coloured(two_laws):
    figure = draw(two_laws, stores="relu2", labels="relu2=$MLP$", colors="relu2=teal")
    assert [name.partition(":")[0] for name in legend(figure)] == ["$MLP$", LAW]
    assert to_hex(line(figure.axes[0], "$MLP$").get_color()) == "#008080"
    figure = draw(two_laws, stores=["relu2 (d = 8)", "relu2 (d = 32)", "outer"])
    assert legend(figure)[0] == "relu2: exponent 2.00 (law 3.00)"


def test_the_picture_names_the_lines_that_it_leaves_out(model, two_laws):
    module, diverged = model("mine.Mixer", 8, 30), model("relu3", 8, 30)
    module.table["dim"] = module.summary["state_size"] = math.nan
    diverged.table, diverged.summary["status"] = pd.DataFrame(), "diverged"
    results = select(rank_runs([*two_laws, module, diverged]))
    figures = TRAINED_MODELS.draw(results, Appearance(style="paper"))
    for name, size in [("scaling", "key dimension"), ("state", "state size")]:
        remarks = [" ".join(text.split()) for text in legend(figures[name])[-2:]]
        assert remarks == [f"Not shown (no {size}): mine.Mixer", "Not shown (diverged): relu3"]


def test_an_earlier_capacity_is_neither_drawn_nor_fitted_beside_todays(two_laws):
    two_laws[0].summary["isr_version"] = 1
    figure = draw(two_laws, measure="capacity")
    assert points(figure, "outer") == [[8, 16], [32, 64]]
    assert legend(figure)[-1] == "Not shown (no capacity): outer (d = 16)"
    assert math.isnan(exponents(two_laws).loc["outer", "error"])


@pytest.mark.parametrize("style", ["screen", "paper", "slide", "dark", PHONE.style])
def test_no_text_is_cut_off_or_overlaps_in_any_style(style, model, two_laws):
    runs = [*two_laws, model("softmax", 8, 1e6), model("mine.Mixer", 8, 30)]
    runs[-1].table["dim"] = math.nan
    for run in runs:
        run.summary["parameters"] = 400_000 + 768 * run.summary["dim"]
    for axes in [{}, {"against": "parameters", "measure": "identified"}]:
        figure = draw(runs, style, **axes)
        boxes = [text.get_window_extent().padded(-1) for text in texts_of(figure)]
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))


@pytest.mark.slow
def test_accuracy_against_state_joins_each_stores_points():
    stores = ["delta", "window", "softmax"]
    with without_drawing():
        settings = TINY | {"memories": [16]}
        compare.run(**settings, stores=stores, states=[100, 250], jobs=1, out="cmp")
    flags = {"against": "state", "measure": "identified", "labels": "delta==delta"}
    results = report.run(folders="cmp", out="plot", **flags)
    shares = results.table.groupby("label")["identified"].mean().round(6)
    assert points(results.figures["scaling"], "window") == [
        [96, shares["window (state 100)"]],
        [224, shares["window (state 250)"]],
    ]
    for name in ("scaling", "state"):
        assert legend(results.figures[name])[:3] == ["=delta", "window", "softmax (reference)"]
        assert f'id="{name}-1"' in Path("plot/report.html").read_text("utf-8")
    header, first, *_ = Path("plot/scaling.csv").read_text("utf-8").splitlines()
    assert header == "store,against,exponent,error,exponent_predicted"
    assert first.startswith("'=delta,state,")


def test_a_file_of_the_users_is_not_replaced_by_the_exponents():
    Path("cmp").mkdir()
    Path("cmp/scaling.csv").write_text("mine")
    with pytest.raises(InputError, match=r"scaling\.csv"):
        compare.run(**TINY, stores="outer", dims=[4, 8], out="cmp", overwrite=True)


@pytest.mark.parametrize(
    ("folder", "flags", "message"),
    [
        (RELEASED / "weights", {"against": "state"}, "has a state size: use --against parameters"),
        (RELEASED / "demos/recall", {"measure": "exact"}, "--measure is for trained models"),
        (DATA / "103ae72/runs/hybrid", {"measure": "capacity"}, "use --measure identified"),
        (RELEASED / "comparison", {"against": "width"}, "dim.*state.*parameters"),
    ],
)
def test_axes_that_no_line_has_are_refused_before_anything_is_written(folder, flags, message):
    with pytest.raises(InputError, match=message):
        report.run(folders=folder, out="plot", **flags)
    assert not Path("plot").exists()
