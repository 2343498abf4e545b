"""A comparison as the real W&B client sends it, held against the files in its folder."""

import hashlib
import io
import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.helpers import BIN, TINY, as_flags, leet, run
from toyformer import load_model
from toyformer.reporting.figures.glyph_images import enlarge_glyphs, tile_glyphs
from toyformer.runs.folder import load_results

pytestmark = pytest.mark.long

LAYERS = """
import toyformer

class Broken(toyformer.GatedStore):
    def gate(self, similarity):
        return similarity.sqrt()
"""
COMPARE = ["compare", *as_flags(TINY), "--jobs", 1]
HEADINGS = {
    **{name: name for name in ("score", "spread", "seeds", "identified", "exact", "lr")},
    "M at half identified": "half_identified",
    **{name: name for name in ("rank", "capacity", "capacity_error", "score_error")},
    "capacity, at least": "capacity_at_least",
    "bare store's capacity": "capacity_predicted",
    "params": "parameters",
    "state": "state_size",
    "steps/s": "steps_per_second",
    "most_memories": "most_memories",
}


def assert_ranking_is_the_saved_one(server, run_id, results):
    rows, files = server.table(run_id, "ranking")
    beside = server.runs[run_id].summary.get("ranking/pictures")  # where an offline run has them
    pictures = {}
    if beside:
        for path, caption in zip(beside["filenames"], beside["captions"], strict=True):
            label, _, caption = caption.rpartition(", ")
            pictures[label] = {"path": path, "caption": caption}
    for row, entry in zip(rows, results.summary["ranking"], strict=True):
        assert (row.pop("store"), row.pop("status")) == (entry["label"], entry["status"])
        if not entry["seeds"]:
            assert set(row.values()) == {None}
            continue
        picture = pictures[entry["label"]] if beside else row.pop("picture")
        count = int(picture["caption"].removeprefix("M = "))
        assert_is_drawn(files[picture["path"]], results.animation(entry["label"])[count])
        for heading, cell in row.items():
            saved = entry[HEADINGS[heading]]
            if not math.isfinite(saved):
                assert cell is None, heading
            else:
                assert cell == pytest.approx(saved, rel=1e-12), heading
        assert row.keys() == HEADINGS.keys()


def assert_is_drawn(png, glyphs):
    assert np.array_equal(
        Image.open(io.BytesIO(png)).convert("L"), enlarge_glyphs(tile_glyphs(glyphs))
    )


def assert_charts_are_the_saved_means(server, run_id, results):
    charts = server.runs[run_id].config["_wandb"]["visualize"]
    for y in ("isr", "identified", "exact", "train/loss", "val/loss"):
        table, x = (results.history, "step") if "loss" in y else (results.table, "memories")
        fields = charts[f"charts/{y}"]["panel_config"]["fieldSettings"]
        assert fields == {"x": x, "y": y, "stroke": "label"}
        rows, _ = server.table(run_id, f"charts/{y}_table")
        means = table.groupby(["label", x])[y].mean().dropna().to_dict()
        assert {(row["label"], row[x]): row[y] for row in rows} == pytest.approx(means)


def assert_each_line_has_its_curves(logged, results):
    for name, y in [("ISR", "isr"), ("Ident", "identified"), ("Val loss", "val/loss")]:
        table, x = (results.history, "step") if "loss" in y else (results.table, "memories")
        assert logged.axis_of(f"{name}/*") == x
        for label, rows in table.groupby("label"):
            means = rows.groupby(x)[y].mean()
            finite = means[np.isfinite(means)].to_dict()
            assert logged.curve(f"{name}/{label}", x) == pytest.approx(finite)


def assert_every_file_arrived(logged):
    """Each picture, animation and table that a row names is there, with the digest in its name."""
    entries = [entry for row in logged.history for entry in row.values() if isinstance(entry, dict)]
    for entry in entries:
        for path in entry.get("filenames") or [entry["path"]]:
            assert hashlib.sha256(logged.files[path]).hexdigest()[:20] in path


def assert_table_and_figures_arrived(server, run_id, results):
    rows, _ = server.table(run_id, "results")
    assert [row["identified"] for row in rows] == pytest.approx(list(results.table["identified"]))
    logged = server.runs[run_id]
    figures = [*results.folder.glob("*.png"), results.folder / "animation.gif"]
    assert len(figures) > 2
    for figure in figures:
        assert logged.files[logged.summary[f"figures/{figure.stem}"]["path"]] == figure.read_bytes()


def assert_model_arrived(files, model):
    for name in ("model.safetensors", "glyphs.parquet"):
        assert files[name] == (model.folder / name).read_bytes()
    download = Path(tempfile.mkdtemp(dir="."))
    for name, data in files.items():
        (download / name).write_bytes(data)
    assert load_model(download).draw("記").equal(load_model(model.folder).draw("記"))


def assert_summary_is_the_saved_one(logged, model):
    """Every number of ours, and no number for what was not measured."""
    last = model.table.iloc[-1].add_prefix("recall/")
    saved = {**model.summary, **last, **model.history.iloc[-1]}
    saved["memories"] = saved["capacity_more_than"] = last["recall/memories"]
    saved["capacity_less_than"] = model.table["memories"].min()
    saved["trainer/global_step"] = saved["steps"]
    numbers = {k: v for k, v in logged.items() if isinstance(v, int | float) and k[0] != "_"}
    del numbers["train/lr"], numbers["train/grad_norm"]  # which no file holds
    learned = {f"learned/{name}": x for name, x in model.summary.get("learned", {}).items()}
    assert {name: numbers.pop(name) for name in learned} == pytest.approx(learned)
    assert numbers == pytest.approx({name: saved[name] for name in numbers}, rel=1e-12)
    for name in ("identified", "exact"):
        assert numbers[f"test/{name}"] == pytest.approx(model.table[name].mean())
    for name in ("recall/isr", "capacity", "capacity_at_least", "state_size"):
        assert (name in numbers) == math.isfinite(saved[name])


def workspace(server):
    """The ids that the newest one selects, and the keys that it plots."""
    section = json.loads(server.views[-1]["spec"])["section"]
    (runs,) = section["runSets"]
    filters = runs["filters"]
    while "filters" in filters:
        (filters,) = filters["filters"]
    assert (filters["key"], filters["op"]) == ({"section": "run", "name": "name"}, "IN")
    keys = set()
    for part in section["panelBankConfig"]["sections"]:
        for panel in part["panels"]:
            config = panel["config"]
            keys.update(config.get("metrics", []), config.get("mediaKeys", []))
            keys.update(config[axis] for axis in ("xAxis", "yAxis") if axis in config)
    return set(filters["value"]), {key.removeprefix("summary:") for key in keys}


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_every_number_is_the_saved_one(server, program, mode):
    Path("my_layers.py").write_text(LAYERS)
    stores = ["outer", "softmax:beta=30", "none", "my_layers.Broken"]
    flags = ["--stores", *stores, "--seeds", 0, 1, "--wandb.mode", mode, "--out", "lr=3e-3+x"]
    # A model has a capacity only once it has learned to draw.
    learning = ["--charset", "han", "--steps", 100, "--lr", 0.003, "--batch", 64]
    learning += ["--model.width", 128]
    program(*COMPARE, *flags, *learning, env=server.environment())
    shutil.move("lr=3e-3+x", "moved")
    if mode == "offline":
        assert not server.runs
        Path("elsewhere").mkdir()
        run(BIN / "wandb", "sync", "../moved/wandb", env=server.environment(), cwd="elsewhere")
    assert bool(server.artifacts) == (mode == "online")
    for logged_run in server.runs.values():
        assert_every_file_arrived(logged_run)

    results = load_results(Path("moved"))
    (comparison_id,) = [
        name
        for name, logged_run in server.runs.items()
        if logged_run.fields["jobType"] == "compare"
    ]
    assert_ranking_is_the_saved_one(server, comparison_id, results)
    assert_charts_are_the_saved_means(server, comparison_id, results)
    assert_each_line_has_its_curves(server.runs[comparison_id], results)
    assert_table_and_figures_arrived(server, comparison_id, results)
    entries = {entry["label"]: entry for entry in results.summary["ranking"]}
    assert entries["my_layers.Broken"]["status"] == "diverged"
    assert math.isnan(entries["none"]["capacity_at_least"])
    assert entries["none"]["capacity"] == -math.inf
    assert entries["softmax:beta=30"]["capacity"] == math.inf
    assert entries["softmax:beta=30"]["capacity_at_least"] == 8

    members = [load_results(Path("moved", name)) for name in results.summary["members"]]
    models = {model.summary["logged_as"]: model for model in members if not model.table.empty}
    assert len(models) == 6
    about = {artifact["run"]: artifact["metadata"] for artifact in server.committed("model")}
    for run_id, model in models.items():
        logged = server.runs[run_id]
        assert_summary_is_the_saved_one(logged.summary, model)
        if mode == "offline":
            (path,) = Path("moved/wandb").glob(f"offline-run-*-{run_id}")
            assert_summary_is_the_saved_one(leet("summary", path)["summary"], model)
        assert logged.axis_of("recall/pictures") == "memories"
        pictures = logged.curve("recall/pictures", "memories")
        assert list(pictures) == TINY["memories"]
        for count, picture in pictures.items():
            drawn = model.animation(model.summary["store"])[count]
            assert_is_drawn(logged.files[picture["path"]], drawn)
        assert_table_and_figures_arrived(server, run_id, model)
        assert_model_arrived(server.models()[run_id], model)
        if mode == "online":
            assert about[run_id]["store"] == model.summary["store"]
            assert about[run_id]["test/score"] == model.summary["test/score"]
    for run_id in server.runs.keys() - {comparison_id, *models}:
        assert server.runs[run_id].summary["status"] == "diverged"
        assert not any(key.startswith(("test/", "capacity")) for key in server.runs[run_id].summary)

    if mode == "online":
        ids, keys = workspace(server)
        assert ids == models.keys()
        assert keys > {"capacity_at_least", "val/loss", "recall/isr", "recall/pictures"}
        learned = {f"learned/{n}" for m in models.values() for n in m.summary.get("learned", {})}
        assert keys > learned
        for run_id, model in models.items():
            absent = {"capacity_at_least"} if model.summary["capacity"] == -math.inf else set()
            absent |= learned - {f"learned/{name}" for name in model.summary.get("learned", {})}
            assert keys - server.runs[run_id].summary.keys() == absent


def test_the_workspace_of_causal_models_plots_their_isr(server, program):
    flags = ["--task", "causal", "--stores", "softmax", "--validate-every", 3]
    program(*COMPARE, *flags, env=server.environment())
    (run_id,), keys = workspace(server)
    assert keys <= server.runs[run_id].summary.keys()
    assert keys > {"val/pictures", "recall/isr", "train/grad_norm"}
    assert any(key.startswith("learned/") for key in keys)


def test_after_a_resume_the_workspace_selects_the_runs_of_the_report(server, program):
    program(*COMPARE, "--stores", "outer", "relu", "delta", "--out", "x", env=server.environment())
    kept, retrained, left_out, _ = server.runs
    assert workspace(server)[0] == {kept, retrained, left_out}
    Path("x/relu/summary.json").write_text("damaged")
    again = ["compare", "--resume", "--out", "x", "--stores", "outer", "relu"]
    program(*again, env=server.environment())
    *_, new, ranking = server.runs
    assert server.runs[new].config["label"] == "relu"
    assert workspace(server)[0] == {kept, new}
    rows, _ = server.table(ranking, "results")
    shown = pd.read_csv("x/results.csv")
    assert {row["label"] for row in rows} == set(shown["label"]) == {"outer", "relu"}
    program(*again, env=server.environment())  # which has nothing to train
    assert len(server.views) == 3
    assert workspace(server)[0] == {kept, new}


@pytest.mark.usefixtures("undrawn")
def test_names_are_even_and_configs_hold_what_was_used(server, program):
    flags = ["--config", "smoke", "--steps", 2, "--scenario", "recent", "--jobs", 1]
    flags += ["--stores", "outer", "relu", "--seeds", 0, 1, "--lrs", 0.005]
    program("compare", *flags, env=server.environment())
    *models, comparison = server.runs.values()
    assert [model.fields["displayName"] for model in models] == [
        f"context-recent-{store}-seed{seed}" for store in ("outer", "relu") for seed in (0, 1)
    ]
    for logged_run in server.runs.values():
        used = logged_run.config["memories"], logged_run.config["charset"], logged_run.config["lr"]
        assert used == ([4, 16, 64], "han", 0.005)
    assert (comparison.config["stores"], comparison.config["seeds"]) == (["outer", "relu"], [0, 1])
    assert comparison.config["model"]["width"] == 64
    assert not {"seed", "store", "context_store"} & {
        *comparison.config,
        *comparison.config["model"],
    }
