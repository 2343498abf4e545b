"""Run the benchmarks, and print their table as Markdown."""

import argparse
import platform

import torch

from benchmarks import app, commands, decoding, footprint, memory, stores, training
from toyformer.support.devices import choose_device

SUITES = {
    "long-recall": stores.long_recall,
    "causal": stores.causal,
    "chunked": stores.chunked,
    "forgetting": stores.forgetting,
    "forgetting-chunked": stores.forgetting_chunked,
    "channels": stores.channels,
    "decoding": decoding.decoding,
    "decoding-by-hand": decoding.against_hand_written,
    "memory": memory.memory,
    "training": training.training,
    "compare": commands.comparison,
    "footprint": footprint.footprint,
    "start-up": commands.start_up,
    "app": app.slider,
    "long-context": commands.long_context,
}

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)} (default: all)")
parser.add_argument("--device", default="auto")
flags = parser.parse_args()
if unknown := set(flags.suites) - set(SUITES):
    parser.error(f"unknown suites: {', '.join(unknown)}")
device = choose_device(flags.device)

print(
    f"{platform.machine()} {device}, {torch.get_num_threads()} threads, torch {torch.__version__}\n"
)
print("| Work | Peer | Ours | Peer's | Ratio | Target |\n|---|---|--:|--:|--:|--:|")
for suite in flags.suites or SUITES:
    for row in SUITES[suite](device):
        print(row.markdown(), flush=True)
