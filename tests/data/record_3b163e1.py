"""Make the folder 3b163e1. It was run once, here, with the Python of that release's checkout."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import torch
from lightning.pytorch.callbacks import LambdaCallback
from record import GLYPHS, SMALL, SOME, flattened, of_a_store, stop_half_way
from safetensors.torch import load_file, save_file

import toyformer
from toyformer import cli
from toyformer.train import train

HERE = Path(__file__).resolve().parent
OUT = HERE / "3b163e1"
PRIMED = "my_learned_start.Primed"
CURVES = "--validate-every 4"
RUNS = {
    "comparison": f"compare {SMALL} {CURVES} --stores outer gated-deltanet --jobs 1",
    "own-comparison": f"compare {SMALL} {CURVES} --stores {PRIMED} --jobs 1",
    "own-store": f"train {SMALL} {CURVES} --model.context_store {PRIMED}",
    "hybrid": f"train --config causal {SMALL} {CURVES} --model.context_store mamba2+softmax",
    "held": f"train --config weights {GLYPHS} --steps 60 --batch 32 --device cpu "
    "--model.width 16 --model.weight_memories 32",
    "edit": "demo edit --run held --char あ --into い",
    "capacity": f"demo capacity {SOME} --dims 4 8 --limit 64 --trials 2",
    "forgetting": f"demo forgetting {GLYPHS} {SOME} --memories 12 --ages 0 3 10 --trials 4",
    "report": "report comparison capacity",
}
WHOLE = "own-comparison"
KEPT = {".yaml", ".csv", ".json", ".safetensors", ".parquet", ".py"}


def is_kept(path):
    if "wandb" in path.parts or path.parts[0] == "resumed" or not path.is_file():
        return False
    checkpointed = path.parts[0] in ("stopped", "comparison")
    return (
        path.parts[0] == WHOLE or path.suffix in KEPT or (checkpointed and path.suffix == ".ckpt")
    )


def record_runs():
    for name, line in RUNS.items():
        cli.main([*line.split(), "--out", name])
    stopper = LambdaCallback(on_train_batch_start=stop_half_way)
    with contextlib.suppress(KeyboardInterrupt):
        train.run(config="hybrid", out="stopped", callbacks=[stopper])
    train.run(out=shutil.copytree("stopped", "resumed"), resume=True)
    drawn = {
        path.parent.as_posix(): toyformer.load_model(path.parent).draw("あい", seed=1).contiguous()
        for path in Path().rglob("model.safetensors")
    }
    save_file(drawn, OUT / "drawn.safetensors")
    for path in filter(is_kept, Path().rglob("*")):
        (OUT / "runs" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, OUT / "runs" / path)


@torch.no_grad()
def record_stores():
    """Only the stores of which the folder 103ae72 has no layers."""
    torch.manual_seed(0)
    given = load_file(HERE / "103ae72/inputs.safetensors")
    earlier = {name.split("/")[0] for name in load_file(HERE / "103ae72/stores.safetensors")}
    stores = [store for store in [*toyformer.STORES, PRIMED] if store not in earlier]
    found = {store: of_a_store(store, given) for store in stores}
    save_file(flattened(found), OUT / "stores.safetensors")


def record_manual():
    root = Path(toyformer.__file__).parent.parent
    sections = ["# The Python in the manual of release 3b163e1\n"]
    for page in [root / "README.md", *sorted(root.glob("docs/*.md"))]:
        if blocks := re.findall(r"^```python\n.*?^```\n", page.read_text("utf-8"), re.M | re.S):
            sections += [f"## {page.stem}\n", *blocks]
    (OUT / "manual.md").write_text("\n".join(sections), "utf-8")


if __name__ == "__main__":
    os.environ["WANDB_MODE"] = "disabled"
    torch.set_num_threads(1)
    OUT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_manual()
        record_runs()
        record_stores()
