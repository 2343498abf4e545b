"""Where a long `relu2` recall spends its time, and what other block sizes would give.

Run it as `python -m benchmarks.blocks`.
"""

import functools

import torch
from torch.nn.functional import scaled_dot_product_attention

from benchmarks.stores import long_inputs
from benchmarks.timing import median_seconds
from toyformer import make_store
from toyformer.stores.kernels import blocks

inputs = long_inputs()
recall = functools.partial(make_store("relu2").recall, *inputs)
with torch.profiler.profile() as profile:
    for _ in range(5):
        recall()
print(profile.key_averages().table(sort_by="self_cpu_time_total", row_limit=5))

for power in range(17, 21):
    blocks.CPU_BLOCK_SIZE = 2**power
    ours, peer = median_seconds(
        recall, functools.partial(scaled_dot_product_attention, *inputs), rounds=15
    )
    print(f"blocks of 2**{power} weights: {ours / peer:.2f} of SDPA's time")
