"""Redraw the manual's figures and rewrite its tables: `make figures [FLAGS="NAME..."]`.

Results are kept in runs/docs. Trained models there are reused unless their settings have changed.
"""

import math
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import nbformat
import pandas as pd
from nbclient import NotebookClient

from tests import browser
from tests.layer_capacity import layer_capacity
from toyformer import STORES, ContextMemory, load_model, make_store
from toyformer.commands.report import view_of
from toyformer.data.keys import RealKeys, load_keys, sampled_cosines
from toyformer.experiments.curves import isr_curves
from toyformer.experiments.setup import Setup
from toyformer.reporting.tables import Table, format_capacity, format_count
from toyformer.runs.folder import load_results
from toyformer.stores import theory
from toyformer.stores.theory.setting import Setting
from toyformer.tasks.context import ContextTask

DOCS = Path(__file__).parent
RUNS = DOCS.parent / "runs" / "docs"

GPT2 = "hf://openai-community/gpt2/model.safetensors"
UNDER_GPT2 = f"demo recall --keys {GPT2} --tensor wte.weight --stores outer relu2 softmax"

COMMANDS = {
    "forgetting": ("demo forgetting", ["grid.png", "curves.png", "animation.gif"]),
    "overwriting": ("demo recall --scenario overwrite", ["grid.png"]),
    "gpt2": (UNDER_GPT2, ["grid.png", "curves.png", "cosines.png"]),
    "whitened": (f"{UNDER_GPT2} --prepare whitened", ["grid.png"]),
    "recall": ("demo recall", ["grid.png", "curves.png", "animation.gif"]),
    "masked": (
        "demo recall --cue masked --stores outer relu3 softmax softmax:beta=64",
        ["grid.png"],
    ),
    "uncentred": ("demo recall --no-centre --stores outer relu relu2 softmax", ["grid.png"]),
    "interference": ("demo interference", ["linear.png", "powers.png", "series.png"]),
    "peak": (
        "demo interference --stores least-squares outer --similarity 0.8",
        ["interference.png"],
    ),
    "delta": ("demo interference --stores delta", ["age.png"]),
    "long-context": ("demo long-context", ["long-context.png"]),
    "capacity": ("demo capacity", ["capacity.png"]),
    "bars": ("demo weights", ["weights.png", "sum.png"]),
    "gradient": ("demo gradient --char 記憶", ["gradient.png"]),
    "one": ("train", ["grid.png"]),
    "stores": (f"compare --stores {' '.join(STORES)} --seeds 0 1 2", ["state.png"]),
    "recent": ("compare --config recent", []),
    "overwrite": ("compare --config overwrite", ["curves.png"]),
    "needles": ("compare --config needles", []),
    "hybrids": (
        "compare --config causal --stores mamba2 mamba2+softmax softmax+mamba2",
        [],
    ),
    "states": (
        "compare --config overwrite --stores delta mamba2 mesanet window --states 2k 4k 16k",
        [],
    ),
    "accuracy": ("report states --against state --measure identified", ["scaling.png"]),
    "ablation": (
        "compare --config causal --stores relu2 --vary model.heads=1,2 model.convolution=1,2",
        ["curves.png"],
    ),
    "scaling": (
        "compare --stores outer relu2 --dims 8 16 32 --seeds 0 1 --style paper",
        ["scaling.png"],
    ),
    "training-length": (
        "compare --stores relu2 --dims 8 16 32 --vary train_memories=32,128,512 --tuning",
        [],
    ),
    "long": ("compare --config long", []),
    "million": ("evaluate long --memories 1k 4k 16k 64k 256k 1M", ["long-context.png"]),
    "causal": ("compare --config causal --stores outer least-squares relu2 softmax", []),
    "weights": ("compare --config weights", ["grid.png"]),
    "inside": (
        "demo weights --run stores --stores outer relu2 softmax",
        ["weights.png", "sum.png"],
    ),
    "units": ("demo weights --run weights --stores relu2 --memories 512", ["weights.png"]),
    "held": ("compare --config weights --stores relu2 --memories 256 1024", []),
    "edit": ("demo edit --run held --char 記 --into 憶", ["grid.png"]),
    "weights-large": ("compare --config weights-large --stores relu2", []),
    "weights-random": ("compare --config weights-random --stores relu2", []),
}


def toyformer(name: str, words: list[str], figures: list[str]) -> None:
    RUNS.mkdir(parents=True, exist_ok=True)
    again = "--resume" if words[0] == "compare" else "--overwrite"
    flags = ["--out", str(RUNS / name), again, "--wandb.mode", "disabled"]
    subprocess.run([sys.executable, "-m", "toyformer", *words, *flags], check=True, cwd=RUNS)
    for figure in figures:
        shutil.copy(RUNS / name / figure, DOCS / "figures" / f"{name}-{figure}")


def default_models() -> None:
    """What `toyformer compare` draws: its five models are the first seeds among all the stores."""
    folders = [str(RUNS / "stores" / store) for store in ContextTask.stores]
    toyformer("compare", ["report", *folders], ["curves.png"])


def styles() -> None:
    """The figure for a paper and the dark slide of reports.md."""
    paper = "--style paper --stores outer relu2 --labels outer=Linear relu2=MLP --panels identified"
    toyformer("paper", ["report", "stores", *paper.split()], ["curves.png"])
    dark = ["--style", "dark", "--stores", *ContextTask.stores]
    toyformer("slide", ["report", "stores", *dark], ["curves.png"])


def screenshot() -> None:
    with browser.running_app() as address, browser.chromium() as chromium:
        page = chromium.new_page(viewport={"width": 1280, "height": 800})
        page.goto(address)
        page.wait_for_selector("#picture .card")
        browser.slide(page, "Memories", 9)
        page.wait_for_selector("text=Among 512 memories")
        page.screenshot(path=DOCS / "figures" / "app.png")


def printed(name: str, *dropped: str) -> Table:
    results = load_results(RUNS / name)
    header, rows = view_of(results).table(results)
    kept = [index for index, title in enumerate(header) if title not in dropped]
    return Table([header[i] for i in kept], [[row[i] for i in kept] for row in rows])


def shares(name: str, memories: list[int], digits: str = ".1%") -> Table:
    table = load_results(RUNS / name).table.query("memories in @memories")
    rows = []
    for label, own in table.groupby("label", sort=False):
        means = own.groupby("memories")[["identified", "exact"]].mean().to_numpy()
        rows.append([str(label), *(f"{a:{digits}} / {b:{digits}}" for a, b in means)])
    return Table(["identified / exact", *(f"M = {count:,}" for count in memories)], rows)


def with_ties_marked(cells: dict[str, str]) -> dict[str, str]:
    identified = {store: float(cell.partition("%")[0]) for store, cell in cells.items()}
    least = max(identified.values()) - 3
    return {s: f"**{cell}**" if identified[s] >= least else cell for s, cell in cells.items()}


def jobs() -> Table:
    """Each store's recall after 1,024 writes, under each scenario."""
    runs = {"all": "stores", "recent": "recent", "overwrite": "overwrite", "needles": "needles"}
    cells = [with_ties_marked(dict(shares(run, [1024])[1])) for run in runs.values()]
    ranking = load_results(RUNS / "recent").summary["ranking"]
    state = {entry["label"]: entry["state_size"] for entry in ranking}
    rows = [[s, f"{state[s]:,.0f}", *(each[s] for each in cells)] for s in cells[-1]]
    return Table(["store", "state", *(f"`{name}`" for name in runs)], rows)


def layers() -> Table:
    """Each trained layer's own capacity, beside its bare store's and its whole model's."""
    rows = []
    for store in [*ContextTask.stores, "random-features"]:
        folder = RUNS / "stores" / store
        model, summary = load_model(folder), load_results(folder).summary
        tested = min(model.task.memories), max(model.task.memories)
        law = format_count(summary["capacity_predicted"], "unlimited")
        own = format_capacity(layer_capacity(model), math.nan, *tested)
        whole = format_capacity(summary["capacity"], summary["capacity_error"], *tested)
        rows.append([store, law, own, whole])

    # The last model is that of `random-features`. Its keys were learned for the features of seed 0.
    (layer,) = model.transformer.layers(ContextMemory)
    layer.store.base = layer.store.base.with_options(seed=1)
    own = format_capacity(layer_capacity(model), math.nan, *tested)
    rows.append([f"{store}, given other features", law, own, ""])
    return Table(["capacity of", "the bare store", "the trained layer", "the whole model"], rows)


def training_length() -> Table:
    """The capacity of `relu2` on validation glyphs, by the most memories that it trained on."""
    folder, dims = RUNS / "training-length", (8, 16, 32)
    fits = pd.read_csv(folder / "scaling.csv", index_col="store")
    rows = []
    for count in (32, 128, 512):
        members = [folder / f"relu2-train_memories-{count}-d{dim}" for dim in dims]
        summaries = [load_results(member).summary for member in members]
        fit = fits.loc[f"relu2 (train_memories {count})"]
        rows.append(
            [
                f"trained on at most {count} memories",
                *(format_count(summary["capacity"]) for summary in summaries),
                f"{fit['exponent']:.2f} ± {fit['error']:.2f}",
                format_count(layer_capacity(load_model(members[-1]))),
            ]
        )
    law = [format_count(summary["capacity_predicted"]) for summary in summaries]
    rows.append(["the bare store's law", *law, f"{fit['exponent_predicted']:.2f}", law[-1]])
    sizes = [f"d = {dim}" for dim in dims]
    return Table(["capacity of `relu2`", *sizes, "exponent", "the layer alone, d = 32"], rows)


def lesson() -> None:
    """Run the lesson, and save what it shows but for the progress bars."""
    path = DOCS.parent / "demos" / "lesson.ipynb"
    notebook = nbformat.read(path, 4)
    with tempfile.TemporaryDirectory() as folder:
        NotebookClient(notebook, record_timing=False).execute(cwd=folder)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, path)


def published() -> Table:
    points = pd.read_csv(DOCS.parent / "tests/data/published_isr.csv")
    runs = {"short": "interference", "long": "long-context"}
    ours = pd.concat(load_results(RUNS / run).table.assign(experiment=e) for e, run in runs.items())
    both = points.merge(
        ours, "left", on=["experiment", "store", "memories"], suffixes=("_post", "")
    )
    assert both["isr"].notna().all()
    both["off"] = (both["isr"] / both["isr_post"] - 1).abs()
    rows = []
    for title, chosen in [("M ≥ 256", "memories >= 256"), ("M < 256", "memories < 256")]:
        some = both.query(f"isr_post > 0 and {chosen}")
        worst = some.loc[some["off"].idxmax()]
        rows.append(
            [
                title,
                str(len(some)),
                f"{worst['off']:.1%} (`{worst['store']}`, M = {worst['memories']:,})",
            ]
        )
    zeros = both.query("isr_post == 0")
    rows.append(["where the post has 0", str(len(zeros)), f"{zeros['isr'].max():.0e}"])
    return Table(["Points", "How many", "Largest deviation"], rows)


def gpt2_keys(*preparations: str) -> Iterator[tuple[str, RealKeys]]:
    matrices = {"embeddings": ("wte.weight", False), "MLP": ("h.6.mlp.c_fc.weight", True)}
    for name, (tensor, transpose) in matrices.items():
        for prepare in preparations:
            yield f"{name}, {prepare}", load_keys(GPT2, tensor, transpose, prepare)


def key_capacity() -> Table:
    stores = [make_store("outer"), make_store("relu2")]
    rows = [["random", "0.00", *(f"{store.capacity(768):,.0f}" for store in stores)]]
    for name, keys in gpt2_keys("raw", "centred", "whitened"):
        cosines = sampled_cosines(keys, 1.0)
        # ISR² grows as M − 1, so its value for two memories gives the M at which it is 1.
        held = [
            1 + theory.isr(store, Setting(2, keys.dim, sample=cosines)) ** -2 for store in stores
        ]
        rows.append([name, f"{cosines.mean():z.2f}", *(f"{count:,.0f}" for count in held)])
    return Table(["Keys", "Mean cosine", "Capacity of `outer`", "of `relu2`"], rows)


def key_isr() -> Table:
    names, rows = ["outer", "relu2", "softmax"], []
    for label, keys in gpt2_keys("raw", "whitened"):
        setup = Setup(names, dim=keys.dim, trials=20, queries=200, keys=keys)
        for name, (measured,) in isr_curves(setup, [1024]).items():
            predicted = setup.predicted_isr(name, 1024)
            rows.append([f"`{name}`", label, f"{predicted:.3g}", f"{measured.value:.3g}"])
    header = ["Store", "Keys", "Predicted median", "Measured median"]
    return Table(header, sorted(rows, key=lambda row: row[0]))


TABLES: dict[str, Callable[[], Table]] = {
    "published": published,
    "forgetting": lambda: printed("forgetting"),
    "key-capacity": key_capacity,
    "key-isr": key_isr,
    "capacity": lambda: printed("capacity"),
    "compare": lambda: printed("compare", "lr", "params", "steps/s"),
    "stores": lambda: printed("stores", "lr", "params", "steps/s"),
    "layers": layers,
    "training-length": training_length,
    "jobs": jobs,
    "edit": lambda: printed("edit"),
    "hybrids": lambda: shares("hybrids", [8, 64, 256, 1024]),
    "million": lambda: shares("million", [2**10, 2**14, 2**16, 2**18, 2**20], ".2%"),
    "causal": lambda: shares("causal", [8, 64, 256, 1024]),
    "weights": lambda: shares("weights", [256, 512, 1024, 2048]),
    "weights-large": lambda: printed("weights-large", "M at half\nidentified", "state", "steps/s"),
    "weights-random": lambda: printed(
        "weights-random", "M at half\nidentified", "state", "steps/s"
    ),
}


def markdown(marker: re.Match[str]) -> str:
    if not (RUNS / marker[1]).exists() and marker[1] in COMMANDS:
        return marker[0]  # its command was not among those named
    header, rows = TABLES[marker[1]]()
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    table = "".join(
        f"| {' | '.join(' '.join(cell.split()) for cell in line)} |\n" for line in lines
    )
    return f"<!-- table: {marker[1]} -->\n\n{table}\n<!-- end -->"


def tables() -> None:
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        text = page.read_text("utf-8")
        page.write_text(
            re.sub(r"<!-- table: (\S+) -->.*?<!-- end -->", markdown, text, flags=re.S), "utf-8"
        )


if __name__ == "__main__":
    others = {
        "compare": default_models,
        "styles": styles,
        "app": screenshot,
        "lesson": lesson,
        "tables": tables,
    }
    for name in sys.argv[1:] or [*COMMANDS, *others]:
        if name in COMMANDS:
            toyformer(name, COMMANDS[name][0].split(), COMMANDS[name][1])
        else:
            others[name]()
