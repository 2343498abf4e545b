"""A linear layer trained by SGD is an outer-product store of its training inputs.

For y = Wx, a step adds −η g xᵀ to W, where g is the loss's gradient at y. That is a write with
key x and value −ηg (Irie, Csordás and Schmidhuber, arXiv 2202.05798).
"""

import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from toyformer.data import memory_counts
from toyformer.errors import DivergedError
from toyformer.evaluation.evaluate import record_text
from toyformer.experiments.setup import Setup
from toyformer.runs.results import Ink, Results, to_ink
from toyformer.runs.summary import DemoSummary
from toyformer.stores import make_store
from toyformer.support.limits import require_memory
from toyformer.support.randomness import generator, noisy_queries

BATCH_SIZE = 32
FLIP_PROBABILITY = 0.1
TOP_K = 8


def measure_gradient(setup: Setup, steps: int, lr: float) -> Results:
    """Train a layer to clean noisy glyphs, then rebuild its output for the text as a recall.

    Each store reads the same keys and values; `error` is its relative distance from the layer.
    """
    glyphs, text = setup.glyphs_and_text()
    text_rows = glyphs.rows(text)
    pixels = glyphs.size**2
    require_memory(
        pixels * (4 * steps * BATCH_SIZE + 4 * pixels),
        f"training for {steps:,} steps",
        "use fewer --steps, or a smaller --size",
    )
    rng = generator("gradient", setup.seed)
    pool = glyphs.splits["train"] if len(glyphs.splits["train"]) else torch.arange(len(glyphs))
    train_rows = pool[torch.randint(len(pool), (steps, BATCH_SIZE), generator=rng)]
    centred = (glyphs.pixels - glyphs.mean).flatten(1)
    mean_norm = centred.norm(dim=-1).mean().clamp(min=1e-6)

    def noisy_inputs(rows: Tensor) -> Tensor:
        clean = glyphs.pixels[rows]
        flipped = torch.where(
            torch.rand(clean.shape, generator=rng) < FLIP_PROBABILITY, 1 - clean, clean
        )
        return normalize((flipped - glyphs.mean).flatten(-2), dim=-1).to(setup.device)

    queries = noisy_queries(rng, noisy_inputs(text_rows), setup.similarity)
    initial_weight = torch.randn(pixels, pixels, generator=rng).to(setup.device) * 0.1 / pixels**0.5
    keys = noisy_inputs(train_rows)
    values, outputs = _train(
        initial_weight, keys, (centred[train_rows] / mean_norm).to(initial_weight), lr, queries
    )
    keys = keys.flatten(0, 1)
    values = values.flatten(0, 1)

    def as_ink(vectors: Tensor) -> Ink:
        return to_ink((mean_norm * vectors.cpu()).view(-1, *glyphs.mean.shape) + glyphs.mean)

    results = Results[DemoSummary]("gradient")
    record_text(results, glyphs, text, [])
    rows = []
    for name, store in setup.make_stores().items():
        for step in sorted({*memory_counts.doubling_grid(1, steps), steps}):
            count = step * BATCH_SIZE
            output = outputs[step - 1]
            rebuilt = queries @ initial_weight.T + store.recall(
                queries, keys[:count], values[:count]
            )
            error = float((rebuilt - output).norm() / output.norm())
            conditions = {
                "store": name,
                "memories": count,
                **setup.condition_columns(),
                "dim": pixels,
            }
            rows.append(conditions | {"lr": lr, "error": error})
        results.pictures[f"rebuilt/{name}"] = as_ink(rebuilt)
    results.table = pd.DataFrame(rows)

    # A glyph's weight is its inputs' similarity to the query, times the length of what they wrote.
    weights = (make_store("outer").weights(queries, keys) * values.norm(dim=-1)).cpu()
    by_glyph = torch.zeros(len(text_rows), len(glyphs)).index_add_(1, train_rows.flatten(), weights)
    heaviest = by_glyph.topk(min(TOP_K, len(train_rows.unique())))
    results.pictures |= {
        "cue": as_ink(queries),
        "output": as_ink(outputs[-1]),
        "heaviest": to_ink(glyphs.pixels[heaviest.indices]),
        "shares": (heaviest.values / by_glyph.abs().sum(-1, keepdim=True).clamp(min=1e-30)).numpy(),
    }
    results.summary["heaviest"] = [
        "".join(glyphs.chars[i] for i in top) for top in heaviest.indices
    ]
    return results


def _train(
    initial_weight: Tensor, inputs: Tensor, targets: Tensor, lr: float, queries: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """Run plain SGD, and return −ηg for every input and the queries' outputs after each step."""
    weight = nn.Parameter(initial_weight.clone())
    optimiser = torch.optim.SGD([weight], lr=lr)
    values: list[Tensor] = []
    query_outputs = []
    for batch, target in zip(inputs, targets, strict=True):
        output = batch @ weight.T
        output.register_hook(lambda gradient: values.append(-lr * gradient))
        optimiser.zero_grad()
        torch.autograd.backward((output - target).square().sum(-1).mean() / 2)
        optimiser.step()
        query_outputs.append(queries @ weight.detach().T)
    if not query_outputs[-1].abs().max() < 1e6:
        raise DivergedError(f"the layer diverged at --lr {lr:g}: use a smaller one")
    return torch.stack(values), query_outputs
